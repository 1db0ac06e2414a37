"""From a DataFrame and the user's keywords to a `Table`."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any, TypedDict

import numpy as np
import pandas as pd

from bayesmix.errors import DataError, check_limit, listing
from bayesmix.families.mixture import Mixture
from bayesmix.table.cells import Cells
from bayesmix.table.columns import (
    Missing,
    Reading,
    as_list,
    cells_of,
    codes_of,
    read_column,
    read_predictor,
    require_independent,
)
from bayesmix.table.detection import reason_to_leave_out
from bayesmix.table.rows import Table, build_mixture
from bayesmix.table.schema import Column, Schema, as_frame, require
from bayesmix.table.weights import PerRow, effective, is_name, read_weights

type Groups = Iterable[Iterable[Hashable]] | None


class TableOptions(TypedDict, total=False):
    """The keywords that describe a table. `bm.select` documents them."""

    columns: Iterable[Hashable] | None
    exclude: Iterable[Hashable] | None
    types: Mapping[Hashable, str] | None
    missing: Missing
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


def _assemble(
    frame: pd.DataFrame,
    schema: Schema,
    values: np.ndarray,
    per_row: tuple[np.ndarray, np.ndarray, np.ndarray],
    notes: list[str],
    mixture: Mixture | None = None,
) -> Table:
    """Drop the rows that say nothing. `per_row` has the positions, frequencies and survey weights of the values."""
    positions, counts, survey = per_row
    if (empty := np.isnan(values[: len(schema.columns)]).all(0)).any():
        notes.append(f"Rows with every modelled cell missing do not enter the fit: {counts[empty].sum():,.0f}.")
        values, positions, counts, survey = values[:, ~empty], positions[~empty], counts[~empty], survey[~empty]
    weights = effective(counts, survey)
    mixture = mixture or build_mixture(schema, values, weights)
    return Table(frame, positions, values, counts, weights, schema, mixture, tuple(notes))


def prepare(
    data: object,
    *,
    columns: Iterable[Hashable] | None = None,
    exclude: Iterable[Hashable] | None = None,
    types: Mapping[Hashable, str] | None = None,
    missing: Missing = None,
    frequencies: PerRow = None,
    weights: PerRow = None,
    variance: str = "varying",
    correlated: Groups = None,
    covariates: Iterable[Hashable] | None = None,
) -> Table:
    """Read a table for fitting. `bm.select` documents the keywords."""
    frame = as_frame(data).copy(deep=False)  # pandas copies on write, so later edits do not reach this
    groups, predictors = _groups(correlated), list(dict.fromkeys(as_list(covariates)))
    grouped = [name for group in groups for name in group]
    types = dict.fromkeys(grouped, "normal") | dict(types or {})
    held: list[Any] = [given if is_name(given) else None for given in (frequencies, weights)]
    names = list(dict.fromkeys(frame.columns if columns is None else as_list(columns)))
    check_limit("rows", len(frame), "Fit a random sample, and predict the other rows.")
    check_limit("columns", len(names), "Name fewer in `columns`.")
    check_limit("cells", len(frame) * len(names), "Fit a random sample, and predict the other rows.")
    by_column = list(missing) if isinstance(missing, Mapping) else []
    named = {
        "columns": names,
        "exclude": (excluded := as_list(exclude)),
        "correlated": grouped,
        "types": list(types),
        "missing": by_column,
        "covariates": predictors,
    }
    for keyword, given in named.items():
        require(frame, given, f"named in `{keyword}`")
    if variance not in ("varying", "equal"):
        raise DataError(f"variance must be 'varying' or 'equal', not {variance!r}.")

    counts, survey = read_weights(frame, frequencies, "frequencies"), read_weights(frame, weights, "weights")
    kept, notes = (counts > 0) & (survey > 0), list(frame.attrs.get("notes", []))
    if counts[kept].sum() < 2:
        raise DataError("The table has under two rows" + (" with a positive weight." if len(frame) > 1 else "."))
    for name in predictors:
        if (lacking := kept & np.isnan(read_predictor(cells_of(frame, name, missing), types.get(name)).values)).any():
            notes.append(f"Rows that lack the covariate {name!r} do not enter the fit: {counts[lacking].sum():,.0f}.")
            kept &= ~lacking
    if not kept.any():
        raise DataError(f"No row has all of the covariates {listing(predictors)}.")
    used = frame if kept.all() else frame[kept]

    # Each reading gives up its values to one array at once, so that a long table is not held twice.
    values, left_out = np.empty((len(names) + len(predictors), len(used))), []
    stored: list[Column] = []

    def store(reading: Reading) -> None:
        values[len(stored)] = reading.values
        stored.append(reading.column)
        notes.extend(reading.notes)

    for name in (name for name in names if name not in (*held, *predictors)):
        cells = cells_of(used, name, missing)
        asked_for = columns is not None or name in types
        if not (
            reason := "excluded" if name in excluded else None if asked_for else reason_to_leave_out(cells, counts)
        ):
            reading = read_column(cells, types.get(name), counts[kept])
            if not (reason := reading.flaw):
                store(reading)
        left_out += [(name, reason)] if reason else []
    modelled, reasons = tuple(stored), "; ".join(f"{name!r} ({reason})" for name, reason in left_out)
    if not modelled:
        raise DataError(f"No column can be modelled. Left out: {reasons or 'none'}. Name the ones to use in `columns`.")
    notes += [f"Left out of the model: {reasons}."] if left_out else []
    for name in predictors:
        store(read_predictor(cells_of(used, name, missing), types.get(name)))

    unmodelled = [name for name in dict.fromkeys([*types, *by_column]) if name not in {c.name for c in stored}]
    others = tuple(Column(name, types.get(name, ""), (), codes_of(name, missing)) for name in [*unmodelled, None])
    schema = Schema(
        modelled, tuple(left_out), variance, groups, tuple(stored[len(modelled) :]), held[0], held[1], others
    )
    if unfit := [name for name in grouped if schema.types.get(name) != "normal"]:
        raise DataError(f"`correlated` takes modelled normal columns that vary, and {listing(unfit)} is not one.")
    schema.check_groups(values, used.index)
    table = _assemble(frame, schema, values[: len(stored)], (np.flatnonzero(kept), counts[kept], survey[kept]), notes)
    require_independent(table.mixture.membership.features(table.values), schema.terms)
    return table


def reread(data: object, schema: Schema, mixture: Mixture) -> Table:
    """Read a table as a saved model read its own."""
    frame = as_frame(data).copy(deep=False)
    counts, survey = (
        read_weights(frame, schema.frequencies, "frequencies"),
        read_weights(frame, schema.weights, "weights"),
    )
    kept = (counts > 0) & (survey > 0)
    for column in schema.covariates:
        require(frame, [column.name], "which the model uses")
        kept &= ~np.isnan(column.encode(Cells(frame[column.name], column.missing), strict=False))
    if not kept.any():
        raise DataError("The table has no rows that the model can use.")
    return _assemble(
        frame, schema, schema.encode(frame[kept]), (np.flatnonzero(kept), counts[kept], survey[kept]), [], mixture
    )
