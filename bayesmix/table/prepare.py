"""From a DataFrame and the user's keywords to a `Table`."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import TypedDict

import numpy as np
import pandas as pd

from bayesmix.errors import DataError, check_limit, listing
from bayesmix.model.mixture import Mixture
from bayesmix.table.columns import Reading, read_external, read_modelled, require_independent
from bayesmix.table.declarations import Declarations, Levels, Missing, Types, check_type
from bayesmix.table.exclusion import reason_to_leave_out, survey_records
from bayesmix.table.frames import as_frame, as_list, numbered, require, under_names
from bayesmix.table.rows import Table, build_mixture
from bayesmix.table.schema import Column, Schema
from bayesmix.table.weights import PerRow, checked_weights, effective, read_weights

type Groups = Iterable[Iterable[Hashable]] | None


class TableOptions(TypedDict, total=False):
    """The keywords that describe a table. `bm.select` documents them."""

    columns: Iterable[Hashable] | None
    exclude: Iterable[Hashable] | None
    types: Types | str
    missing: Missing
    levels: Levels
    frequencies: PerRow
    weights: PerRow
    variance: str
    correlated: Groups
    covariates: Iterable[Hashable] | None


def _groups(correlated: Groups) -> tuple[tuple[Hashable, ...], ...]:
    given = as_list(correlated)
    flat = given and all(isinstance(name, str | int) for name in given)
    groups = tuple(tuple(as_list(group)) for group in ([given] if flat else given))
    names = [name for group in groups for name in group]
    if any(len(group) < 2 for group in groups) or len(set(names)) < len(names):
        raise DataError("Each `correlated` group needs two or more columns, and a column can be in one group only.")
    return groups


@dataclass
class _Rows:
    """The rows of a frame that may enter a fit, with a count of those that may not, by reason."""

    frame: pd.DataFrame
    frequencies: np.ndarray
    survey_weights: np.ndarray
    positions: np.ndarray = field(init=False)
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.positions = np.arange(len(self.frame))
        if uncounted := (self.frequencies == 0).sum():
            self.notes.append(f"Rows with a frequency of 0 do not enter the fit: {uncounted:,}.")
            self.positions = np.flatnonzero(self.frequencies)
        self.drop(self.survey_weights[self.positions] == 0, "with a weight of 0")

    @property
    def counts(self) -> np.ndarray:
        return self.frequencies[self.positions]

    def kept(self) -> pd.DataFrame:
        frame = numbered(self.frame)
        return frame if len(self.positions) == len(frame) else frame.iloc[self.positions]

    def drop(self, where: np.ndarray, reason: str) -> None:
        if where.any():
            self.notes.append(f"Rows {reason} do not enter the fit: {self.counts[where].sum():,.0f}.")
            self.positions = self.positions[~where]

    def table(self, schema: Schema, values: np.ndarray, notes: list[str], mixture: Mixture | None = None) -> Table:
        """The table of those kept rows that have a modelled cell."""
        self.notes += notes
        self.drop(empty := schema.is_empty(values), "with every modelled cell missing")
        values = values[:, ~empty] if empty.any() else values
        if not len(self.positions):
            raise DataError("The table has no rows that the model can use.")
        weights = effective(self.counts, self.survey_weights[self.positions])
        mixture = mixture or build_mixture(schema, values, weights)
        return Table(self.frame, self.positions, values, self.counts, weights, schema, mixture, tuple(self.notes))


def _modelled(
    rows: _Rows, names: list[Hashable], declared: Declarations, asked_for: set[Hashable], usual_type: str
) -> Iterator[tuple[Hashable, Reading | str]]:
    """Each column's reading, or the reason to leave it out."""
    frame, counts, records = rows.kept(), rows.counts, survey_records(rows.frame.columns)
    for name in names:
        column = replace(declared[name], type=declared[name].type or usual_type)
        cells, guess = column.cells(frame), name not in asked_for and not declared[name].type
        if guess and (reason := "a survey tool's record" if name in records else reason_to_leave_out(cells, counts)):
            yield name, reason
        else:
            reading = read_modelled(column, cells, counts)
            yield name, reading.flaw or reading


def _check_groups(schema: Schema) -> None:
    for name in (name for group in schema.correlated for name in group):
        if name not in schema.types:
            raise DataError(f"`correlated` takes modelled normal columns that vary, and {name!r} is not one.")
        if schema.types[name] != "normal":
            raise DataError(
                f"`correlated` takes normal columns, and {name!r} is {schema.types[name]}. If it can be taken as "
                "normal, say so in `types`."
            )


def _unused_options(schema: Schema, declared: Declarations, excluded: list[Hashable]) -> list[str]:
    accounted_for = {*schema.needed, *excluded, *dict(schema.left_out)}
    idle = [column.name for column in declared.columns if column.type and column.name not in accounted_for]
    notes = [f"A type was given for {listing(idle)}, which `columns` leaves out of the model."] if idle else []
    if schema.variance == "equal" and not {"normal", "hurdle"} & {*schema.types.values()}:
        notes.append("`variance` is 'equal', but no modelled column has a variance.")
    return notes


def prepare(
    data: object,
    *,
    columns: Iterable[Hashable] | None = None,
    exclude: Iterable[Hashable] | None = None,
    types: Types | str = None,
    missing: Missing = None,
    levels: Levels = None,
    frequencies: PerRow = None,
    weights: PerRow = None,
    variance: str = "varying",
    correlated: Groups = None,
    covariates: Iterable[Hashable] | None = None,
) -> Table:
    """Read a table for fitting. `bm.select` documents the keywords."""
    frame, groups, excluded = as_frame(data), _groups(correlated), as_list(exclude)
    names = list(dict.fromkeys(frame.columns if columns is None else as_list(columns)))
    grouped, predictors = [name for group in groups for name in group], list(dict.fromkeys(as_list(covariates)))
    check_limit("rows", len(frame), "Fit a random sample, and predict the other rows.")
    check_limit("columns", len(names), "Name fewer in `columns`.")
    check_limit("cells", len(frame) * len(names), "Fit a random sample, and predict the other rows.")
    for keyword, given in {
        "columns": names,
        "exclude": excluded,
        "correlated": grouped,
        "covariates": predictors,
    }.items():
        require(frame, given, f"named in `{keyword}`")
    if variance not in ("varying", "equal"):
        raise DataError(f"variance must be 'varying' or 'equal', not {variance!r}.")
    usual_type = ""
    if isinstance(types, str):
        check_type(types, "`types`")
        usual_type, types = types, None
    declared = Declarations.of(frame, types, missing, levels)

    counts, frequency_column = read_weights(frame, frequencies, "frequencies", declared)
    survey_weights, weight_column = read_weights(frame, weights, "weights", declared)
    rows = _Rows(frame, counts, survey_weights)
    if rows.counts.sum() < 2:
        raise DataError("The table has under two rows" + (" whose weight is above zero." if len(frame) > 1 else "."))
    for name in predictors:
        rows.drop(declared[name].cells(rows.kept()).gaps(), f"that lack the covariate {name!r}")
        if not len(rows.positions):
            raise DataError(f"No row has all of the covariates {listing(predictors)}.")

    # Each reading gives up its values to one array at once, so that a long table is not held twice.
    values = np.empty((len(names) + len(predictors), len(rows.positions)))
    stored: list[Column] = []
    notes: list[str] = []

    def store(reading: Reading) -> None:
        values[len(stored)] = reading.values
        stored.append(reading.column)
        notes.extend(reading.notes)

    taken = {*predictors, *(column.name for column in (frequency_column, weight_column) if column)}
    names = [name for name in names if name not in taken]
    reasons = {name: "excluded" for name in names if name in excluded}
    asked_for = {*grouped, *(() if columns is None else names)}
    for name, outcome in _modelled(rows, [n for n in names if n not in reasons], declared, asked_for, usual_type):
        if isinstance(outcome, str):
            reasons[name] = outcome
        else:
            store(outcome)
    modelled, left_out = tuple(stored), tuple((name, reasons[name]) for name in names if name in reasons)
    in_words = "; ".join(f"{name!r} ({reason})" for name, reason in left_out)
    if not modelled:
        raise DataError(
            f"No column can be modelled. Left out: {in_words or 'none'}. Name the ones to use in `columns`."
        )
    notes += [f"Left out of the model: {in_words}."] if left_out else []
    for name in predictors:
        store(read_external(declared[name], declared[name].cells(rows.kept()), rows.counts, "covariate"))

    read = {column.name for column in stored}
    others = tuple(column for column in declared.columns if column.name not in read)
    schema = Schema(
        modelled, left_out, variance, groups, tuple(stored[len(modelled) :]), frequency_column, weight_column, others
    )
    _check_groups(schema)
    schema.finish(values[: len(stored)], rows.kept().index)
    notes += declared.unmatched(numbered(frame)) + _unused_options(schema, declared, excluded)
    rows.notes[:0] = frame.attrs.get("notes", [])
    table = rows.table(schema, values[: len(stored)], notes)
    require_independent(table.mixture.membership.features(table.values), schema.terms)
    return table


def reread(data: object, schema: Schema, mixture: Mixture) -> Table:
    """Read a table as a saved model read its own."""
    frame = under_names(as_frame(data), schema.needed)
    frequencies, survey_weights = (
        checked_weights(column.cells(numbered(frame)), keyword) if column else np.ones(len(frame))
        for keyword, column in (("frequencies", schema.frequencies), ("weights", schema.weights))
    )
    rows = _Rows(frame, frequencies, survey_weights)
    for column in schema.covariates:
        lacking = np.isnan(column.encode(column.cells(rows.kept()), strict=False))
        rows.drop(lacking, f"that lack the covariate {column.name!r}")
    return rows.table(schema, schema.encode(rows.kept()), [], mixture)
