"""From a DataFrame and the user's keywords to the arrays and the mixture that the engine takes."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TypedDict

import numpy as np
import pandas as pd

from bayesmix.errors import DataError, check_limit, listing
from bayesmix.families import FAMILIES
from bayesmix.families.membership import Proportions
from bayesmix.families.mixture import Mixture
from bayesmix.table.cells import Cells, Level, as_level
from bayesmix.table.detection import far_values, infer_type, is_date, reason_to_leave_out
from bayesmix.table.schema import Column, Schema, as_frame, require
from bayesmix.table.weights import PerRow, effective, is_name, read_weights

type Codes = Iterable[Level] | Level
type Missing = Codes | Mapping[Hashable, Codes] | None


class TableOptions(TypedDict, total=False):
    """The keywords that describe a table. `bm.select` documents them."""

    columns: Iterable[Hashable] | None
    types: Mapping[Hashable, str] | None
    missing: Missing
    frequencies: PerRow
    weights: PerRow


@dataclass(frozen=True, eq=False)
class Table:
    """The rows that a model is fitted to: those with a positive weight and at least one observed cell."""

    frame: pd.DataFrame  # every row and column, as given
    positions: np.ndarray  # where the rows used are in `frame`
    values: np.ndarray  # (columns, rows), NaN where missing
    frequencies: np.ndarray
    weights: np.ndarray  # frequencies times rescaled survey weights
    schema: Schema
    mixture: Mixture
    notes: tuple[str, ...]

    @property
    def n(self) -> float:
        """The n of every criterion."""
        return float(self.weights.sum())

    @property
    def has_survey_weights(self) -> bool:
        return not np.allclose(self.weights, self.frequencies)

    @cached_property
    def distinct(self) -> tuple[np.ndarray, np.ndarray]:
        """The values and weights with identical rows merged."""
        return merge_rows(self.values, self.weights)


def merge_rows(values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Keep the first of each set of identical rows, with the weight of them all."""
    groups = np.zeros(len(weights), int)
    for column in values:
        codes, distinct = pd.factorize(column, use_na_sentinel=False)
        groups, found = pd.factorize(groups * len(distinct) + codes)
        if len(found) == len(weights):
            return values, weights
    return values[:, np.unique(groups, return_index=True)[1]], np.bincount(groups, weights)


def as_list[T](given: Iterable[T] | T | None) -> list[T]:
    """One item or several, as a list."""
    if given is None:
        return []
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]  # type: ignore[list-item]


def cells_of(frame: pd.DataFrame, name: Hashable, missing: Missing) -> Cells:
    codes = missing.get(name) if isinstance(missing, Mapping) else missing
    return Cells(frame[name], tuple(as_level(code) for code in as_list(codes) if not pd.isna(code)))


def read_column(cells: Cells, declared: str | None) -> tuple[Column, np.ndarray, list[str]]:
    """A column's description, its values, and what the user should know about it."""
    name, notes = cells.name, []
    if declared is not None and declared not in FAMILIES:
        raise DataError(f"Column {name!r} has the unknown type {declared!r}. The types are {listing(FAMILIES)}.")
    if declared != "categorical" and is_date(cells):
        raise DataError(
            f"Column {name!r} holds dates or times. Turn it into a number, such as an age, or leave it out."
        )
    if cells.has_number_dtype:
        cells.numbers()
    kind = declared or infer_type(cells)
    if kind == "categorical":
        check_limit("levels", len(cells.distinct[1]), f"Group the levels of column {name!r}, or leave it out.")
        levels = cells.levels()
        notes += [
            f"In column {name!r}, {listing(spellings)} were read as one level."
            for spellings in levels.values()
            if len(spellings) > 1
        ]
        column = Column(name, kind, tuple(levels), cells.missing)
        return column, column.encode(cells), notes
    values = cells.numbers()
    if not is_constant(values):
        if declared == "normal" and (better := infer_type(Cells(pd.Series(values)))) != kind:
            notes.append(f"Column {name!r} has many tied values, which a normal fits badly. Try the type {better!r}.")
        if len(far := far_values(values)):
            notes.append(
                f"Column {name!r} has {listing(map(as_level, far))} in rows {cells.rows(np.isin(values, far))}, far from "
                "its other values. Correct it if it is an error, or list it in `missing` if it is a code."
            )
    return Column(name, kind, (), cells.missing), values, notes


def is_constant(values: np.ndarray) -> bool:
    return not np.fmin.reduce(values) < np.fmax.reduce(values)


def build_mixture(schema: Schema, values: np.ndarray, weights: np.ndarray) -> Mixture:
    kinds = np.array([column.type for column in schema.columns])
    families = [
        family
        for kind, cls in FAMILIES.items()
        if kind in kinds
        for family in cls.build(np.flatnonzero(kinds == kind), values, weights, False)
    ]
    return Mixture(Proportions(np.zeros(0, int)), tuple(families))


def prepare(
    data: object,
    *,
    columns: Iterable[Hashable] | None = None,
    types: Mapping[Hashable, str] | None = None,
    missing: Missing = None,
    frequencies: PerRow = None,
    weights: PerRow = None,
) -> Table:
    """Read a table for fitting. `bm.select` documents the keywords."""
    frame = as_frame(data).copy(deep=False)  # pandas copies on write, so later edits do not reach this
    types = dict(types or {})
    reserved = [given for given in (frequencies, weights) if is_name(given)]
    names = list(dict.fromkeys(frame.columns if columns is None else as_list(columns)))
    check_limit("rows", len(frame), "Fit a random sample, and predict the other rows.")
    check_limit("columns", len(names), "Name fewer in `columns`.")
    require(frame, names, "named in `columns`")
    require(frame, list(types), "named in `types`")
    require(frame, list(missing) if isinstance(missing, Mapping) else [], "named in `missing`")

    counts, survey = read_weights(frame, frequencies, "frequencies"), read_weights(frame, weights, "weights")
    positions = np.flatnonzero((counts > 0) & (survey > 0))
    if not len(positions):
        raise DataError("The table has no rows" + (" with a positive weight." if len(frame) else "."))
    used = frame if len(positions) == len(frame) else frame.iloc[positions]

    modelled, left_out, notes = [], [], []
    values = np.empty((len(names), len(used)))
    for name in (name for name in names if name not in reserved):
        cells = cells_of(used, name, missing)
        if columns is not None or name in types or not (reason := reason_to_leave_out(cells)):
            column, row, remarks = read_column(cells, types.get(name))
            reason = ("empty" if np.isnan(row).all() else "constant") if is_constant(row) else None
        if reason:
            left_out.append((name, reason))
        else:
            values[len(modelled)] = row
            modelled.append(column)
            notes += remarks
    reasons = "; ".join(f"{name!r} ({reason})" for name, reason in left_out)
    if not modelled:
        raise DataError(f"No column can be modelled. Left out: {reasons or 'none'}. Name the ones to use in `columns`.")
    if left_out:
        notes.insert(0, f"Left out of the model: {reasons}.")

    values = values[: len(modelled)]
    if (empty := np.isnan(values).all(0)).any():
        notes.append(
            f"Rows with every modelled cell missing do not enter the fit: {counts[positions][empty].sum():,.0f}."
        )
        values, positions = values[:, ~empty], positions[~empty]
    schema = Schema(tuple(modelled), tuple(left_out))
    row_weights = effective(counts[positions], survey[positions])
    mixture = build_mixture(schema, values, row_weights)
    return Table(frame, positions, values, counts[positions], row_weights, schema, mixture, tuple(notes))
