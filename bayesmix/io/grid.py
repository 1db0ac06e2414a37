"""Finds the table in a sheet of cells: its header, its rows of data, and its decimal mark."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayesmix.errors import DataError, listing
from bayesmix.io.contents import Contents, Options
from bayesmix.io.footer import find_footer, subtotal_notes
from bayesmix.io.header import Head, Header, find_header
from bayesmix.io.sheet import Sheet
from bayesmix.table import numbers
from bayesmix.table.numbers import Marks
from bayesmix.table.source import Written

type Range = tuple[tuple[int, int], tuple[int, int]]
"""The first and the last cell of a merged range, each as its row's number and its column's position."""

_HEAD = 200  # rows searched for the header
_SAMPLE_CELLS = 40_000  # cells searched for the decimal mark


class Found(NamedTuple):
    """Where a sheet's table is. The last two fields have an entry for each column that is used."""

    rows: pd.Index
    marks: Marks
    notes: list[str]
    positions: dict[str, int]  # by the column's name
    under_question: list[bool]

    def contents(self, cells_of: Callable[[int, str], pd.Series], notes: list[str]) -> Contents:
        """Given what takes a column's position and name to its cells, and the reader's own notes."""
        columns = zip(self.positions.items(), self.under_question, strict=True)
        return Contents(
            {name: Written(cells_of(j, name), self.marks, under_question=under) for (name, j), under in columns},
            notes + self.notes,
        )


def _check_widths(sheet: Sheet, first: int, rows: pd.Index) -> None:
    """Refuse rows of a text file that have lost or gained a separator, since their cells may have shifted."""
    top, body, columns = sheet.only(pd.Index([first])), sheet.only(rows), np.arange(sheet.width)
    short = body.lacks(columns[top.is_filled(columns)[0]][-1:]).any(1)
    long = body.is_filled(columns[top.lacks(columns)[0]]).any(1)
    for fault, where in (("fewer", short), ("more", long)):
        if where.any():
            raise DataError(
                f"Rows {listing(rows[where])} have {fault} cells than row {first}. Look there for a lost separator, "
                "or for one inside a cell that is not in quotation marks."
            )


def _marks(body: Sheet, decimal: str | None, separator: str | None) -> Marks:
    """The decimal mark that the user gave, or that the sheet's text shows, or that its format usually has."""
    if decimal:
        return Marks(decimal, "the user")
    custom = Marks("." if separator == "," else None, doubts_point=separator == ";")
    cells = body[: max(_SAMPLE_CELLS // body.width, 20)].to_numpy()
    codes, shapes = numbers.shapes_of(cells.ravel())
    codes, readable = codes.reshape(cells.shape), numbers.readable_with(shapes)
    is_number = numbers.is_number(shapes).to_numpy()[codes]
    is_numeric = is_number.sum(0) > (cells != "").sum(0) / 2

    def shown_in(columns: np.ndarray) -> set[str]:
        return numbers.shown_by(readable.iloc[np.unique(codes[:, columns])])

    has_points = separator == "," and "." in shown_in(is_numeric)
    assumed, with_commas = Marks(".", "the file") if has_points else custom, shapes.str.contains(",").to_numpy()
    for position in np.flatnonzero(is_numeric & with_commas[codes].any(0) & (separator != ";")):
        is_numeric[position] = not numbers.is_option_list(pa.array([*filter(None, cells[:, position])]), assumed)
    shown = shown_in(is_numeric)
    return Marks(shown.pop(), "the file") if len(shown) == 1 else Marks(doubts_point=True) if shown else custom


def _header(text: Sheet, given: tuple[int, ...] | None, merged: Sequence[Range]) -> tuple[Header, pd.Index, list[str]]:
    """The header, the numbers of its rows, and a note if the row under it may belong to it."""
    if empty := [row for row in given or () if row not in text.index]:
        raise DataError(f"Row {empty[0]} is empty, so it cannot be the `header`.")
    start = text.index.get_loc(given[0]) if given else 0
    head = Head(text[start : start + _HEAD])
    header = find_header(head, None if given is None else [head.cells.index.get_loc(row) for row in given])
    rows, after = head.cells.index[header.rows], max(header.rows, default=-1) + 1
    if given is None and len(rows) == 1 and any(a == b == rows[0] and left < right for (a, left), (b, right) in merged):
        return _header(text, (rows[0], head.cells.index[after]), merged)
    if given is None and after < len(head.text) and head.is_odd(after):
        odd = head.cells.index[after]
        return header, rows, [f"No cell of row {odd} recurs. If it is not data, give the `header` as {rows[0]},{odd}."]
    return header, rows, []


def _equal(names: np.ndarray, cells: pa.Array, columns: np.ndarray) -> pa.Array:
    own = pa.array(names[columns], cells.type)
    return pc.equal(cells, own.take(np.arange(len(cells)) % len(own)))


def _header_again(body: Sheet, header: Sheet) -> list[int]:
    """The rows that repeat the header, as joined files have. Some name must be no value of its column."""
    again = []
    for names in map(header.row, range(len(header))):
        rows = body.rows_where_all(partial(_equal, names.to_numpy()))
        words = names[~numbers.is_number(names) & (names != "")] if len(rows) else names[:0]
        again += list(rows) if any((body.column(j) == word).sum() == len(rows) for j, word in words.items()) else []
    return again


def _names(header: Header, used: list[int], places: Sequence[int], given: tuple[str, ...] | None) -> list[str]:
    if given is not None and len(given) != len(used):
        raise DataError(f"`names` has {len(given)} names, and the file has {len(used)} columns.")
    names = list(given or (header.names[position] or f"Unnamed {places[position] + 1}" for position in used))
    if repeated := pd.Index(names)[pd.Index(names).duplicated()].unique().tolist():
        raise DataError(f"The header has {listing(repeated)} more than once. Rename those columns.")
    return names


def _notes(asides: dict[int, str], empty: int) -> list[str]:
    passed = [f"row {row} ({what})" for row, what in sorted(asides.items())[:10]]
    passed += [f"{len(asides) - 10:,} more such rows"] if len(asides) > 10 else []
    passed += [f"{empty:,} empty among the rows of data"] if empty else []
    return [f"Passed over in the file: {'; '.join(passed)}."] if passed else []


def find_table(
    sheet: Sheet,
    options: Options,
    separator: str | None = None,
    *,
    merged: Sequence[Range] = (),
    strings: Sheet | None = None,
    places: Sequence[int] = (),
) -> Found:
    """A text file has a `separator`. A workbook has the rest: `strings` are its cells that are text, and `places`
    where the sheet's columns stand in it.
    """
    empty = sheet.rows_where_all(lambda cells, _: pc.match_substring_regex(cells, "^([-=_:]{3,})?$"))
    if len(text := sheet.drop(empty)) < (1 if options.header == () else 2):
        raise DataError("The file has no rows of data under a header.")

    header, header_rows, notes = _header(text, options.header, merged)
    titles = text.index[text.index < min(header_rows, default=0)]
    asides = dict.fromkeys(titles, "a title") | dict.fromkeys(header_rows[1:], "a further header")
    body = text[text.index > max(header_rows, default=0)]
    asides |= dict.fromkeys(again := _header_again(body, text.only(header_rows)), "the header again")
    named = np.flatnonzero([bool(name) for name in header.names])
    across = [top for (top, left), (_, right) in merged if len(named) > 1 and left <= named[0] and right >= named[-1]]
    asides |= dict.fromkeys(headings := [row for row in across if row in body.index], "a heading")
    if len(body := body.drop([*again, *headings])) <= (options.footer or 0):
        raise DataError("The file has no rows of data under a header.")
    marks = _marks(body if strings is None else strings.only(body.index), options.decimal, separator)
    if options.footer is None:
        footer = find_footer(body, marks)
    else:
        footer = dict.fromkeys(body.index[len(body) - options.footer :], "the footer")
    data = body[: len(body) - len(footer)]
    if separator:
        first = header_rows[-1 if header.under_question.any() else 0] if len(header_rows) else data.index[0]
        _check_widths(sheet, first, data.index)

    is_named = [bool(name) and len(header_rows) > 0 for name in header.names]
    used = [j for j in range(sheet.width) if is_named[j] or data.is_filled(np.array([j])).any()]
    names = _names(header, used, places or range(sheet.width), options.names)
    notes += subtotal_notes(data) if options.footer is None else []
    notes[:0] = _notes(asides | footer, ((empty > data.index[0]) & (empty < data.index[-1])).sum())
    return Found(data.index, marks, notes, dict(zip(names, used, strict=True)), header.under_question[used].tolist())
