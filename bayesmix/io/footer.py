"""Finds the totals and footnotes that close a sheet. A row that could be data is never taken for one."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa

from bayesmix.errors import DataError, listing
from bayesmix.io.header import shape_of
from bayesmix.io.sheet import Sheet
from bayesmix.table.cells import Cells
from bayesmix.table.levels import NO_ANSWER
from bayesmix.table.numbers import Marks, is_number, parse
from bayesmix.table.source import Written

_MOST_ROWS = 10
_SAMPLE = 200  # rows that show what a column holds
_TOTAL = re.compile(r"(grand |sub)?(totals?|sum|summe|gesamt|totaal|totale)\W*(\(.*\))?", re.IGNORECASE)
_SUMMARY = re.compile(r"(mean|average|avg|median|min|max|sd|std\.?( ?dev)?|count|moyenne|mittelwert)\W*", re.IGNORECASE)
_NOTE = re.compile(
    r"(sources?|notes?|quelle|fuente|generated|exported|printed|copyright|page \d|end of)\b.|[*©†#(].* ", re.IGNORECASE
)


def _share_that_sums_up(row: pd.Series, above: Sheet, marks: Marks, *, or_averages: bool) -> float:
    """Of a row's numbers, the share that are their column's sum, or mean, as nearly as rounding allows."""
    agreements = []
    for position, cell in row[is_number(row)].head(5).items():
        try:
            values = Cells(Written(above.column(position), marks)).parsed[0]
            (stated,), _ = parse(pa.array([cell]), position, marks)
        except DataError:
            continue
        if len(values := values[np.isfinite(values)]) > (2 if or_averages else 9):
            summaries = [values.sum(), values.mean()] if or_averages else [values.sum()]
            stands_out = stated not in values if or_averages else abs(stated) > 2 * np.abs(values).max()
            agreements.append(bool(stands_out and np.isclose(stated, summaries, 2e-3, 0.005).any()))
    return float(np.mean(agreements)) if agreements else 0.0


def _is_total(written: pd.Series, above: Sheet, marks: Marks, stands_apart: bool) -> bool:
    labels = written[~is_number(written)]
    position = next((j for j, label in labels.items() if _TOTAL.fullmatch(label) or _SUMMARY.fullmatch(label)), None)
    if position is None:
        could_be = len(labels) <= 1 and (len(written) < above.width or len(labels) == 1)
        return could_be and _share_that_sums_up(written, above, marks, or_averages=False) > 0.5
    label, column = labels[position], above.column(position)
    if (column == label).any():
        return False
    follows_one = (
        bool(_TOTAL.fullmatch(column.iloc[-1]) or _SUMMARY.fullmatch(column.iloc[-1]))
        and column.iloc[-1:].isin(column.iloc[:-1]).sum() == 0
    )
    if (
        _holds_codes(column)
        or stands_apart
        or follows_one
        or _share_that_sums_up(written, above, marks, or_averages=True) > 0.5
    ):
        return True
    if len(labels) == 1 and (_TOTAL.fullmatch(label) or column.head(_SAMPLE).is_unique):
        raise DataError(
            f"Row {written.name} may be a total or data: {listing(written)}. Give the number of closing rows that are "
            "not data as `footer`, or 0 to keep them all."
        )
    return False


def _holds_codes(column: pd.Series) -> bool:
    """Whether plain words would be out of place in a column, which is empty or has a digit in every cell."""
    sample = column.head(_SAMPLE)
    return bool(
        (sample.str.contains(r"\d") | (sample == "") | sample.str.fullmatch(_SUMMARY.pattern, case=False)).all()
    )


def _is_footnote(written: pd.Series, above: Sheet, stands_apart: bool) -> bool:
    text, column = written.iloc[0], above.column(0)
    if len(written) > 1 or above.width == 1 or written.index[0] != column.name or (column == text).any():
        return False
    sample = column.head(_SAMPLE)
    if is_number(written).all() or shape_of(text) in set(sample.map(shape_of)):
        return False
    is_long = len(text.split()) >= max(5, 2 * sample.str.count(" ").max() + 2)
    is_phrase = " " in text and not NO_ANSWER.fullmatch(text.lower())
    return bool(_NOTE.match(text) or is_long or (is_phrase and (stands_apart or _holds_codes(column))))


def find_footer(body: Sheet, marks: Marks) -> dict[int, str]:
    """What each closing row is, by its number."""
    footer: dict[int, str] = {}
    gaps = np.diff(body.index) > 1
    has_regular_rows = gaps[:-_MOST_ROWS].sum() == 0 and len(gaps) > _MOST_ROWS
    for position in range(len(body) - 1, max(len(body) - 1 - _MOST_ROWS, 0), -1):
        lacks_separators = body[position : position + 1].lacks(np.array([min(1, body.width - 1)])).item()
        stands_apart = (has_regular_rows and gaps[position - 1]) or lacks_separators
        row, above = body.row(position), body[:position]
        if _is_total(row[row != ""], above, marks, stands_apart):
            footer[row.name] = "a total"
        elif _is_footnote(row[row != ""], above, stands_apart):
            footer[row.name] = "a footnote"
        else:
            break
    return footer


def subtotal_notes(body: Sheet) -> list[str]:
    """A note on rows among the data that call themselves a total."""
    rows = body.index[body.column(0).str.fullmatch(_TOTAL.pattern, case=False)]
    return [f"Rows {listing(rows)} are read as data. If they are totals, delete them."] if len(rows) else []
