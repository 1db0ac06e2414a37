"""Reading one column: its type, its values, and what the user should know about it."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesmix.errors import DataError, check_limit, listing
from bayesmix.families import FAMILIES
from bayesmix.table.cells import Cells, Level, as_level
from bayesmix.table.detection import far_values, infer_type, is_date
from bayesmix.table.schema import Column

type Codes = Iterable[Level] | Level
type Missing = Codes | Mapping[Hashable, Codes] | None


class Reading(NamedTuple):
    column: Column
    values: np.ndarray
    notes: list[str]

    @property
    def flaw(self) -> str | None:
        """Why the column says nothing, if it does not."""
        if np.fmin.reduce(self.values) < np.fmax.reduce(self.values):
            return None
        return "empty" if np.isnan(self.values).all() else "constant"


def as_list(given: object) -> list[Any]:
    """One item or several, as a list."""
    if given is None:
        return []
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def codes_of(name: Hashable, missing: Missing) -> tuple[Level, ...]:
    codes = missing.get(name) if isinstance(missing, Mapping) else missing
    return tuple(as_level(code) for code in as_list(codes) if not pd.isna(code))


def cells_of(frame: pd.DataFrame, name: Hashable, missing: Missing) -> Cells:
    return Cells(frame[name], codes_of(name, missing))


def _far_notes(cells: Cells, distinct: np.ndarray) -> list[str]:
    if len(distinct) < 3 or not len(far := far_values(distinct)):
        return []
    return [
        f"Column {cells.name!r} has {listing(map(as_level, far))} in rows {cells.rows(np.isin(cells.parsed[0], far))}, "
        "far from its other values. Correct it if it is an error, or list it in `missing` if it is a code."
    ]


def read_column(cells: Cells, declared: str | None, frequencies: np.ndarray | None) -> Reading:
    """Read a column as the type declared, or else inferred. `frequencies` is None for a column not modelled."""
    name = cells.name
    if declared is not None and declared not in FAMILIES:
        raise DataError(f"Column {name!r} has the unknown type {declared!r}. The types are {listing(FAMILIES)}.")
    if declared != "categorical" and is_date(cells):
        raise DataError(
            f"Column {name!r} holds dates or times. Turn it into a number, such as an age, or leave it out."
        )
    if cells.has_number_dtype:
        cells.numbers()  # infinite values are refused whatever the type
    kind = declared or infer_type(cells, frequencies)
    if kind == "categorical":
        check_limit("levels", len(cells.distinct[1]), f"Group the levels of column {name!r}, or leave it out.")
        levels = cells.levels()
        notes = [
            f"In column {name!r}, {listing(same)} were read as one level." for same in levels.values() if len(same) > 1
        ]
        notes += _far_notes(cells, np.array(list(levels), float)) if cells.has_number_dtype else []
        column = Column(name, kind, tuple(levels), cells.missing)
        return Reading(column, column.encode(cells), notes)

    column = Column(name, kind, (), cells.missing)
    reading = Reading(column, values := column.encode(cells), [])
    if reading.flaw:
        return reading
    distinct = np.unique(values[~np.isnan(values)])
    if len(distinct) < FAMILIES[kind].least_distinct:
        raise DataError(f"Column {name!r} has too few different values for the type {kind!r}. Make it categorical.")
    if (
        declared == "normal"
        and frequencies is not None
        and (better := infer_type(Cells(pd.Series(values)), frequencies)) != kind
    ):
        reading.notes.append(
            f"Column {name!r} has many tied values, which a normal fits badly. Try the type {better!r}."
        )
    return reading._replace(notes=reading.notes + _far_notes(cells, distinct))


def read_predictor(cells: Cells, declared: str | None) -> Reading:
    """Read a covariate or an outcome, which is a number wherever its cells are, unless declared categorical."""
    numeric = cells.is_numeric and not cells.is_category and declared != "categorical"
    kind = "normal" if numeric else declared or infer_type(cells, None)
    reading = read_column(cells, kind if kind == "categorical" else "normal", None)
    if reading.flaw:
        raise DataError(f"Column {cells.name!r} is {reading.flaw}, so it cannot be related to the clusters.")
    return reading


def require_independent(design: np.ndarray, names: list[str]) -> None:
    """Refuse standardised regression terms (terms, rows) of which one is a combination of the others."""
    eigenvalues, axes = np.linalg.eigh(design @ design.T / design.shape[1])
    if eigenvalues[0] < 1e-10:
        involved = [name for name, weight in zip(names, axes[:, 0], strict=True) if abs(weight) > 1e-4]
        raise DataError(f"The covariates {listing(involved)} repeat one another. Leave one out.")
