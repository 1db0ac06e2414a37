"""CSV files that a spreadsheet opens as what they are."""

from contextlib import suppress

import numpy as np
import pandas as pd

from bayesmix.errors import DataError
from bayesmix.fitting.result import Fit
from bayesmix.table.cells import Cells
from bayesmix.table.frames import numbered
from bayesmix.table.levels import as_level
from bayesmix.table.numbers import PLAIN, is_number, readable_with, shapes_of, shown_by
from bayesmix.table.source import FORMULA, Written, as_written


def _as_text(cell: object) -> str:
    return str(
        cell.tolist()
        if isinstance(cell, np.ndarray)
        else cell.decode(errors="backslashreplace")
        if isinstance(cell, bytes)
        else cell
    )


def _inert(column: pd.Series) -> pd.Series:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe, and whole numbers lose their ".0"."""
    if pd.api.types.is_float_dtype(column):
        known = column.dropna()
        return column.astype("Int64") if ((known % 1 == 0) & (known.abs() < 2**53)).all() else column
    if pd.api.types.is_numeric_dtype(column) or column.dtype.kind == "M":
        return column
    text = column if column.dtype == "str" else column.astype(object).map(_as_text, na_action="ignore").astype(str)
    suspects = text[text.str.match(FORMULA) & (text != "-") & ~text.str.fullmatch(PLAIN)]
    formulas = suspects.index[~is_number(suspects.str.strip())]
    return text.mask(text.index.isin(formulas), "'" + text) if len(formulas) else text


def to_csv(table: pd.DataFrame, *, index: bool = True) -> str:
    flat = table.reset_index(allow_duplicates=True, drop=not index)
    safe = pd.concat([_inert(flat.iloc[:, j]) for j in range(flat.shape[1])], axis=1)
    header = _inert(pd.Series([str(name) for name in flat], dtype=str)).tolist()
    # The writer quotes a carriage return only if its lines end with one. Outside quotation marks, those then go.
    parts = safe.to_csv(index=False, header=header, lineterminator="\r\n").split('"')
    parts[::2] = [part.replace("\r\n", "\n") for part in parts[::2]]
    return '"'.join(parts)


def _unambiguous(column: Written) -> pd.Series:
    """The cells as written, unless they are all like `5,791`, whose decimal comma only their own file could show.

    Those are written as 5.7910, which no reader can take for thousands.
    """
    if column.marks.decimal != "," or column.cells.dtype != "str" or not column.cells.str.contains("[.,]").any():
        return column.cells
    with suppress(DataError):
        cells = Cells(column)
        if (
            not shown_by(readable_with(shapes_of(column.cells.str.strip())[1]))
            and cells.is_numeric
            and not cells.notation.unit
        ):
            numbers = pd.Series(cells.parsed[0], column.cells.index, name=cells.name)
            return numbers.map("{:.4f}".format, na_action="ignore") if (numbers % 1 > 0).any() else numbers
    return column.cells


def _given_back(column: Written) -> pd.Series:
    """The cells, with the reasons that SPSS gives for the missing ones."""
    if column.reasons is None or column.reasons.isna().all():
        return _unambiguous(column)
    text = column.cells.astype(object).map(lambda cell: str(as_level(cell)), na_action="ignore")
    return text.astype("str").fillna(column.reasons)


def with_clusters(fit: Fit, frame: pd.DataFrame) -> pd.DataFrame:
    """The user's rows as their file had them, each followed by its cluster and its probabilities.

    No column of theirs is replaced.
    """
    clusters, probabilities, noise = fit.classify(frame)
    probabilities = probabilities.assign(noise=noise.array) if fit.structure.noise else probabilities
    added = probabilities.round(6).add_prefix("probability_")
    added.insert(0, "cluster", clusters.array)
    while added.columns.isin(frame.columns).any():
        added = added.add_prefix("new_")
    rows = numbered(frame)
    return pd.concat([*(_given_back(as_written(rows, name)) for name in rows), added.set_axis(rows.index)], axis=1)
