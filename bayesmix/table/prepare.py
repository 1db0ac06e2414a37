"""From a DataFrame and the user's keywords to a `Table`."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import TypedDict

import numpy as np
import pandas as pd

from bayesmix.errors import DataError, check_limit, listing
from bayesmix.table.columns import Reading, read_external, read_modelled
from bayesmix.table.declarations import Declarations, Levels, Missing, Types, check_type
from bayesmix.table.design import SurveyDesign
from bayesmix.table.exclusion import reason_to_leave_out, survey_records
from bayesmix.table.frames import as_frame, as_list, numbered, require, under_names
from bayesmix.table.rows import Table
from bayesmix.table.sampling import Sample, Subpopulation, notes_on
from bayesmix.table.schema import Column, Schema
from bayesmix.table.weights import PerRow, checked_weights, effective, read_weights


class TableOptions(TypedDict, total=False):
    """The keywords that describe a table. `bm.select` documents them."""

    columns: Iterable[Hashable] | None
    exclude: Iterable[Hashable] | None
    types: Types | str
    missing: Missing
    levels: Levels
    frequencies: PerRow
    weights: PerRow
    strata: PerRow
    psu: PerRow
    subpopulation: Subpopulation
    covariates: Iterable[Hashable] | None
    groups: Hashable


@dataclass
class _Rows:
    """The rows of a frame that may enter a fit, with a count of those that may not, by reason."""

    frame: pd.DataFrame
    frequencies: np.ndarray
    survey_weights: np.ndarray
    sample: Sample
    positions: np.ndarray = field(init=False)
    weightless: np.ndarray = field(init=False)
    notes: list[str] = field(default_factory=list)
    dropped: list[tuple[str, float]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.positions = np.arange(len(self.frame))
        if uncounted := (self.frequencies == 0).sum():
            self.notes.append(f"Rows with a frequency of 0 do not enter the fit: {uncounted:,}.")
            self.positions = np.flatnonzero(self.frequencies)
        self.drop(~self.sample.inside[self.positions], "outside the subpopulation")
        self.weightless = self.positions[self.survey_weights[self.positions] == 0]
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
            self.dropped.append((reason, self.counts[where].sum()))
            self.positions = self.positions[~where]

    def table(self, schema: Schema, values: np.ndarray, notes: list[str]) -> Table:
        """The table of those kept rows that have a modelled cell."""
        self.notes += notes
        self.drop(empty := schema.is_empty(values), "with every modelled cell missing")
        values = values[:, ~empty] if empty.any() else values
        if not len(self.positions):
            raise DataError("The table has no rows that the model can use.")
        weights = effective(self.counts, self.survey_weights[self.positions])
        design = SurveyDesign(self.counts, weights, self.sample.stages(self.frequencies, self.positions))
        self.notes += notes_on(design.stages, self.counts)
        weightless = (self.weightless, self.frequencies[self.weightless]) if len(self.weightless) else None
        return Table(
            self.frame, self.positions, values, design, schema, tuple(self.notes), weightless, tuple(self.dropped)
        )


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


def _unused_options(schema: Schema, declared: Declarations, excluded: list[Hashable]) -> list[str]:
    accounted_for = {*schema.needed, *excluded, *dict(schema.left_out)}
    idle = [column.name for column in declared.columns if column.type and column.name not in accounted_for]
    return [f"A type was given for {listing(idle)}, which `columns` leaves out of the model."] if idle else []


def prepare(
    data: object,
    needed: Mapping[str, list[Hashable]] | None = None,
    *,
    columns: Iterable[Hashable] | None = None,
    exclude: Iterable[Hashable] | None = None,
    types: Types | str = None,
    missing: Missing = None,
    levels: Levels = None,
    frequencies: PerRow = None,
    weights: PerRow = None,
    strata: PerRow = None,
    psu: PerRow = None,
    subpopulation: Subpopulation = None,
    covariates: Iterable[Hashable] | None = None,
    groups: Hashable = None,
) -> Table:
    """Read a table for fitting. `bm.select` documents the keywords.

    `needed` has the columns that other keywords name, by keyword. They are not left out on a guess.
    """
    frame, needed, excluded = as_frame(data), needed or {}, as_list(exclude)
    names = list(dict.fromkeys(frame.columns if columns is None else as_list(columns)))
    predictors, known_groups = list(dict.fromkeys(as_list(covariates))), as_list(groups)
    if len(known_groups) > 1 or any(name in predictors for name in known_groups):
        raise DataError("`groups` takes one column that is not among the `covariates`. To cross two, join them in one.")
    check_limit("rows", len(frame), "Fit a random sample, and predict the other rows.")
    check_limit("columns", len(names), "Name fewer in `columns`.")
    check_limit("cells", len(frame) * len(names), "Fit a random sample, and predict the other rows.")
    for keyword, given in {
        "columns": names,
        "exclude": excluded,
        "covariates": predictors,
        "groups": known_groups,
        **needed,
    }.items():
        require(frame, given, f"named in `{keyword}`")
    usual_type = ""
    if isinstance(types, str):
        check_type(types, "`types`")
        usual_type, types = types, None
    declared = Declarations.of(frame, types, missing, levels, usual_type)

    counts, frequency_column = read_weights(frame, frequencies, "frequencies", declared)
    survey_weights, weight_column = read_weights(frame, weights, "weights", declared)
    rows = _Rows(frame, counts, survey_weights, Sample.of(frame, strata, psu, subpopulation))
    if rows.counts.sum() < 2:
        whole = "The table" if subpopulation is None else "The subpopulation"
        raise DataError(f"{whole} has under two rows" + (" whose weight is above zero." if len(frame) > 1 else "."))
    roles = dict.fromkeys(predictors, "covariate") | dict.fromkeys(known_groups, "group")
    predictors += known_groups
    for name in predictors:
        rows.drop(declared[name].cells(rows.kept()).gaps(), f"that lack the {roles[name]} {name!r}")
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
        notes.extend(() if reading.column.name in needed.get("transforms", ()) else reading.far)

    taken = {*predictors, *(column.name for column in (frequency_column, weight_column) if column)}
    taken |= {name for keyword, name, _ in rows.sample.sampling if keyword != "subpopulation" or columns is None}
    names = [name for name in names if name not in taken]
    reasons = {name: "excluded" for name in names if name in excluded}
    asked_for = {*chain(*needed.values()), *(() if columns is None else names)}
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
        store(read_external(declared[name], declared[name].cells(rows.kept()), rows.counts, roles[name]))

    read = {column.name for column in stored}
    others = tuple(column for column in declared.columns if column.name not in read)
    schema = Schema(
        columns=modelled,
        left_out=left_out,
        covariates=tuple(stored[len(modelled) :]),
        frequencies=frequency_column,
        weights=weight_column,
        declared=others,
        has_groups=bool(known_groups),
        sampling=rows.sample.sampling,
    )
    schema.finish(values[: len(stored)])
    notes += declared.unmatched(numbered(frame)) + _unused_options(schema, declared, excluded)
    rows.notes[:0] = frame.attrs.get("notes", [])
    return rows.table(schema, values[: len(stored)], notes)


def reread(data: object, schema: Schema) -> Table:
    """Read a table as a saved model read its own."""
    frame = under_names(as_frame(data), schema.needed)
    frequencies, survey_weights = (
        checked_weights(column.cells(numbered(frame)), keyword) if column else np.ones(len(frame))
        for keyword, column in (("frequencies", schema.frequencies), ("weights", schema.weights))
    )
    rows = _Rows(frame, frequencies, survey_weights, Sample.as_fitted(frame, schema.sampling))
    for column in schema.covariates:
        lacking = np.isnan(column.encode(column.cells(rows.kept()), strict=False))
        rows.drop(lacking, f"that lack the covariate {column.name!r}")
    return rows.table(schema, schema.encode(rows.kept()), [])
