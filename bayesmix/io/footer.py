"""Finds the totals and footnotes that close a sheet. A row that could be data is never taken for one."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa

from bayesmix.errors import DataError, listing
from bayesmix.io.header import shape_of
from bayesmix.table.cells import Cells
from bayesmix.table.levels import NO_ANSWER
from bayesmix.table.numbers import Marks, is_number, parse
from bayesmix.table.source import Written

_MOST_ROWS = 10
_TOTAL = re.compile(r"(grand |sub)?(totals?|sum|summe|gesamt|totaal|totale)\W*", re.IGNORECASE)
_SUMMARY = re.compile(r"(mean|average|avg|median|min|max|sd|std|count|moyenne|mittelwert)\W*", re.IGNORECASE)
_NOTE = re.compile(
    r"(sources?|notes?|quelle|fuente|generated|exported|printed|copyright|page \d|end of)\b.|[*©†#(].* ", re.IGNORECASE
)


def _sums_up(row: pd.Series, above: pd.DataFrame, marks: Marks) -> bool:
    """Whether most of a row's numbers are the sum or the mean of their column, as nearly as rounding allows."""
    agreements = []
    for position, cell in row[is_number(row)].head(10).items():
        try:
            values = Cells(Written(above[position], marks)).parsed[0]
            (stated,), _ = parse(pa.array([cell]), position, marks)
        except DataError:
            continue
        if np.isfinite(values).sum() > 2:
            is_mean = stated not in values and np.isclose(stated, np.nanmean(values), 2e-3, 0.005)
            agreements.append(is_mean or np.isclose(stated, np.nansum(values), 2e-3, 0.005))
    return sum(agreements) > len(agreements) / 2


def _kind(row: pd.Series, above: pd.DataFrame, marks: Marks, stands_apart: bool) -> str | None:
    """What a closing row is, if it is not data."""
    written = row[row != ""]
    label, column = written.iloc[0], above[written.index[0]]
    if (column == label).any():
        return None
    sample = column[column != ""].head(200)
    if is_number(written.head(1)).all() or shape_of(label) in set(sample.map(shape_of)):
        return None
    is_out_of_place = sample.empty or sample.str.contains(r"\d").all()  # words in a column of numbers or codes
    if _TOTAL.fullmatch(label) or _SUMMARY.fullmatch(label):
        if is_out_of_place or stands_apart or _sums_up(written[1:], above, marks):
            return "a total"
        if is_number(written[1:]).all() and (_TOTAL.fullmatch(label) or sample.is_unique):
            raise DataError(
                f"Row {row.name} may be a total or data: {listing(written)}. Give the number of closing rows that are "
                "not data as `footer`, or 0 to keep them all."
            )
    if len(written) == 1 < len(row) and written.index[0] == row.index[0]:
        is_long = len(label.split()) >= max(5, 2 * sample.str.count(" ").max() + 2 if len(sample) else 0)
        is_phrase = " " in label and not NO_ANSWER.fullmatch(label.lower())
        if _NOTE.match(label) or is_long or (is_phrase and (is_out_of_place or stands_apart)):
            return "a footnote"
    return None


def find_footer(body: pd.DataFrame, marks: Marks, is_short: pd.Series) -> dict[int, str]:
    """What each closing row is, by its number. `is_short` marks the rows of a text file that lack separators."""
    footer: dict[int, str] = {}
    gaps = np.diff(body.index) > 1
    has_regular_rows = gaps[:-_MOST_ROWS].sum() == 0 and len(gaps) > _MOST_ROWS
    for position in range(len(body) - 1, max(len(body) - 1 - _MOST_ROWS, 0), -1):
        stands_apart = (has_regular_rows and gaps[position - 1]) or is_short[body.index[position]]
        if not (kind := _kind(body.iloc[position].astype(str), body.iloc[:position], marks, stands_apart)):
            break
        footer[body.index[position]] = kind
    return footer
