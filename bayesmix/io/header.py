"""Finds the rows that name a sheet's columns. A row that could be data is never taken for one of them."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesmix.errors import DataError, listing
from bayesmix.io.sheet import Sheet
from bayesmix.table.cells import BLANKS, NUMERIC_BLANKS
from bayesmix.table.levels import NO_ANSWER
from bayesmix.table.numbers import is_number

_IMPORT_ID = re.compile(r'\{"ImportId".*|QID\d+\S*')  # Qualtrics's third row
_NO_SUBHEADING = ("", "Response", "Open-Ended Response")  # SurveyMonkey's second row, under a plain question
_BLANKS = BLANKS | NUMERIC_BLANKS
_NO_NUMBER = re.compile(r"[-<>]? ?\d.*|none|n\.?d\.?|bdl|<? ?lo[dq]|absent|pending|\.[a-z]|#.+")
_UNIT = re.compile(
    r"[(\[].*[)\]]|.*[%°/$€£].*|[kcmµun]?[gmls]|mmhg|bpm|lbs?|in|ft|eur|usd|gbp|chf|(year|yr|month|day|hour|min|sec|point|unit)s?",
    re.IGNORECASE,
)
_LEAST_ROWS = 5  # that show a column to be one of numbers


class Header(NamedTuple):
    names: list[str]  # "" where a column has none
    rows: list[int]  # positions in the head, the first of which has the names
    under_question: np.ndarray  # which columns share a heading


def shape_of(text: str) -> str:
    """What identifiers and dates of one kind have in common: "P012" and "P7" are both "P0"."""
    return re.sub(r"\d+", "0", text)


@dataclass(frozen=True)
class Head:
    """The first rows of a sheet that are not empty, as stripped text."""

    cells: Sheet

    @cached_property
    def text(self) -> np.ndarray:
        return self.cells.to_numpy()

    @cached_property
    def filled(self) -> np.ndarray:
        return self.text != ""

    @cached_property
    def numeric(self) -> np.ndarray:
        return is_number(pd.Series(self.text.ravel(), dtype=object)).to_numpy().reshape(self.text.shape)

    def is_tick_box(self, row: int) -> np.ndarray:
        """Which columns hold, below a row, only its text and empty cells."""
        same, empty = self.text[row + 1 :] == self.text[row], ~self.filled[row + 1 :]
        return (same | empty).all(0) & same.any(0) & (empty.any(0) | (len(same) < _LEAST_ROWS)) & self.filled[row]

    def worded(self, row: int) -> np.ndarray:
        """Which of a row's cells are words that a column of numbers would not hold."""
        cells = [cell.lower() for cell in self.text[row]]
        return np.array(
            [not (cell in _BLANKS or NO_ANSWER.fullmatch(cell) or _NO_NUMBER.fullmatch(cell)) for cell in cells]
        )

    def names_numbers(self, row: int) -> np.ndarray:
        """Which of a row's cells are such words, above numbers. One more row of words may lie between."""
        numbers = self.numeric[row + 1 :].sum(0)
        blanks = np.isin(self.text[row + 1 :], [*_BLANKS, "NA", "N/A"]).sum(0)
        return self.worded(row) & (numbers >= _LEAST_ROWS) & (numbers + blanks >= len(self.text) - row - 2)

    def is_odd(self, row: int) -> bool:
        """Whether no cell of a row recurs in a table of labels that otherwise do."""
        below = self.text[row + 1 :]
        if len(below) < 4 * _LEAST_ROWS or self.filled[row].sum() < 2 or self.like_data(row).any():
            return False
        return all(len(set(column)) <= len(below) / 4 for column in below.T)

    def like_data(self, row: int) -> np.ndarray:
        """Which of a row's cells are numbers, or recur in a different row below."""
        same = self.text[row + 1 :] == self.text[row]
        recurs = same[~same.all(1)].any(0) & ~self.is_tick_box(row)
        return self.filled[row] & (self.numeric[row] | recurs)


def _has_subheadings(head: Head, row: int) -> bool:
    """Whether a row has headings that span columns, and the next row only what tells those columns apart."""
    if row + 2 >= len(head.text) or head.filled[row].sum() < 2 or head.like_data(row + 1).any():
        return False
    top, below, used = head.filled[row], head.filled[row + 1], head.filled.any(0)
    spanned = ~top & used & (top.cumsum() > 0)
    first_under_heading = np.append(spanned[1:], False)
    if not spanned.any() or not below[spanned | first_under_heading].all():
        return False
    subheadings = head.text[row + 1][used]
    can_stand_alone = len({*subheadings} - {*_NO_SUBHEADING}) == len(subheadings)
    return not can_stand_alone or bool(head.is_tick_box(row + 1).any())


def _either(head: Head, row: int, other: int) -> DataError:
    first, second = head.cells.index[[row, other]]
    return DataError(f"The names may be in row {first} or in row {second}. Give the number of their row as `header`.")


def _after_titles(head: Head) -> int:
    """The first row after comments, and after any block that an empty row parts from names over numbers."""
    start = 0
    while start + 2 < len(head.text) and head.text[start, 0].startswith("# ") and not head.like_data(start + 1).any():
        start += 1
    for row in map(int, np.flatnonzero(np.diff(head.cells.index[:10]) > 1) + 1):
        spans = head.filled[row].sum() >= head.filled[:row].sum(1).max()
        if row > start and spans and head.names_numbers(row).any() and not head.like_data(row).any():
            return row
    return start


def _find_names(head: Head) -> int:
    """The first row that spans the table, unless a fuller row of names follows it."""
    widths = head.filled.sum(1) * (np.arange(len(head.text)) >= (start := _after_titles(head)))
    row, fullest = int(np.flatnonzero(widths > widths.max() / 2)[0]), int(widths.argmax())
    for above in range(start, min(row + 1, start + 10)):
        if _has_subheadings(head, above):
            return above
    is_narrow = widths[row] + (not head.filled[row, 0]) < widths[fullest]
    if is_narrow and fullest < len(widths) - 1 and not head.like_data(fullest).any():
        stands_apart = head.cells.index[fullest] - head.cells.index[fullest - 1] > 1
        if not (stands_apart or head.names_numbers(fullest).any()):
            raise _either(head, row, fullest)
        row = fullest
    steps = np.diff(pd.to_numeric(head.text[row][head.numeric[row]], errors="coerce"))
    counts_up = len(steps) > 1 and (steps == 1).all()  # numbered columns and years make a header too
    if head.like_data(row).sum() > widths[row] / 2 and not counts_up:
        raise DataError(
            f"Row {head.cells.index[row]} looks like data, not column names: {listing(head.text[row])}. If these are "
            "the names, give its number as `header`. If the file has none, give 0 as the `header`, and the `names`."
        )
    return row


def _is_import_ids(head: Head, row: int) -> bool:
    if row >= len(head.text):
        return False
    marks = [bool(_IMPORT_ID.fullmatch(cell)) for cell in head.text[row]]
    return (
        sum(marks) > len(marks) / 3
        and not head.like_data(row).any()
        and not any(map(_IMPORT_ID.fullmatch, head.text[-1]))
    )


def _is_further_header(head: Head, row: int, names: list[str], ask: bool) -> bool:
    """Whether a row under the names holds units or questions. If only the user can say, `ask` them."""
    if _is_import_ids(head, row) or _is_import_ids(head, row + 1):
        return True
    if row + 1 >= len(head.text) or head.like_data(row).any():
        return False
    if {*head.text[row]} <= {*_NO_SUBHEADING}:
        return True
    cells, below = head.text[row], head.text[row + 1 :]
    if any(
        re.search(r"\d", cell) and shape_of(cell) == shape_of(last) for cell, last in zip(cells, below[-1], strict=True)
    ):
        return False
    worded, over_numbers = head.worded(row), head.names_numbers(row)
    asks = [
        cell.endswith("?") or (len(name) > 1 and name in cell.split()) for cell, name in zip(cells, names, strict=True)
    ]
    if sum(asks & worded) > max(len(cells) / 2, 1):
        return True
    words = np.vectorize(lambda cell: len(cell.split()))(head.text[row:])
    if over_numbers.sum() >= 2:
        stand_alone = not head.filled[row][~over_numbers].any() and len({*cells[over_numbers]}) > 1
        if (
            stand_alone
            or any(_UNIT.fullmatch(cell) for cell in cells[over_numbers])
            or words[0][over_numbers].max() > 2
        ):
            return True
    are_sentences = (words[0] >= 3) & (words[0] > np.median(words[1:], 0)) & worded
    if ask and (
        over_numbers.sum() >= 2 or (len(below) >= 2 * _LEAST_ROWS and are_sentences.sum() > max(0.8 * len(cells), 1))
    ):
        first, number = head.cells.index[row - 1], head.cells.index[row]
        raise DataError(
            f"Row {number} may hold the questions or an answer to them: {listing(cells, 3)}. Give the `header` as "
            f"{first},{number} to pass over it, or as {first} to keep it."
        )
    return False


def _named(head: Head, rows: list[int]) -> Header:
    """The names of the first row, joined to those of the second if its headings span columns."""
    names = [" ".join(name.split()) for name in head.text[rows[0]]]
    spanned = ~head.filled[rows[0]] & (head.filled[rows[0]].cumsum() > 0) & head.filled[rows[min(1, len(rows) - 1)]]
    if not spanned.any():
        return Header(names, rows, spanned)
    headings = pd.Series(names).replace("", None).ffill().fillna("")
    subheadings = [" ".join(name.split()) for name in head.text[rows[1]]]
    names = [
        name if subheading in _NO_SUBHEADING else f"{heading}: {subheading}".removeprefix(": ")
        for name, heading, subheading in zip(names, headings, subheadings, strict=True)
    ]
    return Header(names, rows, spanned | np.append(spanned[1:], False))


def find_header(head: Head, given: list[int] | None) -> Header:
    """The header, from the positions `given` for it or else from the sheet."""
    if given == []:
        width = head.text.shape[1]
        return Header([f"V{number + 1}" for number in range(width)], [], np.zeros(width, bool))
    rows = given or [_find_names(head)]
    if len(rows) > 1:
        return _named(head, rows)
    header = _named(head, [*rows, rows[0] + 1] if _has_subheadings(head, rows[0]) else rows)
    while len(header.rows) < 3 and _is_further_header(head, header.rows[-1] + 1, header.names, ask=given is None):
        header.rows.append(header.rows[-1] + 1)
    return header
