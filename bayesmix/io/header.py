"""Finds the rows that name a sheet's columns. A row that could be data is never taken for one of them."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesmix.errors import DataError, listing
from bayesmix.table.cells import BLANKS, NUMERIC_BLANKS
from bayesmix.table.levels import NO_ANSWER
from bayesmix.table.numbers import is_number

_IMPORT_ID = re.compile(r'\{"ImportId".*|QID\d+\S*')  # Qualtrics's third row
_NO_SUBHEADING = ("", "Response", "Open-Ended Response")  # SurveyMonkey's second row, under a plain question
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

    cells: pd.DataFrame

    @cached_property
    def text(self) -> np.ndarray:
        return self.cells.to_numpy(object)

    @cached_property
    def filled(self) -> np.ndarray:
        return self.text != ""

    @cached_property
    def numeric(self) -> np.ndarray:
        codes, distinct = pd.factorize(self.text.ravel())
        return is_number(pd.Series(distinct, dtype=str)).to_numpy()[codes].reshape(self.text.shape)

    def is_tick_box(self, row: int) -> np.ndarray:
        """Which columns hold, below a row, only its text and empty cells."""
        same, empty = self.text[row + 1 :] == self.text[row], ~self.filled[row + 1 :]
        return (same | empty).all(0) & same.any(0) & (empty.any(0) | (len(same) < _LEAST_ROWS)) & self.filled[row]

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


def _find_names(head: Head) -> int:
    """The first row that spans the table, unless a fuller row of names follows it."""
    widths = head.filled.sum(1)
    row, fullest = int(np.flatnonzero(widths > widths.max() / 2)[0]), int(widths.argmax())
    for above in range(min(row + 1, 10)):
        if _has_subheadings(head, above):
            return above
    is_narrow = widths[row] + (not head.filled[row, 0]) < widths[fullest]
    if is_narrow and fullest < len(widths) - 1 and not head.like_data(fullest).any():
        row = fullest
    steps = np.diff(pd.to_numeric(head.text[row][head.numeric[row]], errors="coerce"))
    counts_up = len(steps) > 1 and (steps == 1).all()  # numbered columns and years make a header too
    rest_counts_up = counts_up and head.like_data(row).all() and (head.text[row + 1 :] == head.text[row]).any(0).all()
    if head.like_data(row).sum() > widths[row] / 2 and (rest_counts_up or not counts_up):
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
    cells, below = head.text[row], head.text[row + 1 :]
    if any(
        re.search(r"\d", cell) and shape_of(cell) == shape_of(last) for cell, last in zip(cells, below[-1], strict=True)
    ):
        return False
    no_evidence = BLANKS | NUMERIC_BLANKS | {"none"}
    worded = np.array(
        [not (c.lower() in no_evidence or NO_ANSWER.fullmatch(c.lower()) or re.match(r"[<>]? ?\d", c)) for c in cells]
    )
    numbers = head.numeric[row + 1 :].sum(0)
    blanks = np.isin(below, [*no_evidence, "NA", "N/A"]).sum(0)
    of_numbers = (numbers >= _LEAST_ROWS) & (numbers + blanks >= len(below) - 1)
    asks = [
        cell.endswith("?") or (len(name) > 1 and name in cell.split()) for cell, name in zip(cells, names, strict=True)
    ]
    if (worded & of_numbers).sum() >= 2 or sum(asks & worded) > max(len(cells) / 2, 1):
        return True
    words = np.vectorize(lambda cell: len(cell.split()))(head.text[row:])
    are_sentences = (words[0] >= 3) & (words[0] > np.median(words[1:], 0)) & worded
    if ask and len(below) >= 2 * _LEAST_ROWS and are_sentences.sum() > max(0.8 * len(cells), 1):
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
