"""Finds the table in a sheet of cells: its header, its rows of data, and its decimal mark."""

from collections.abc import Callable, Hashable, Iterable

import numpy as np
import pandas as pd
import pyarrow as pa

from bayesmix.errors import DataError, listing
from bayesmix.io.contents import Contents, Options
from bayesmix.io.footer import find_footer, subtotal_notes
from bayesmix.io.header import Head, Header, find_header
from bayesmix.table import numbers
from bayesmix.table.numbers import Marks
from bayesmix.table.source import FORMULA, Written

type Range = tuple[tuple[int, int], tuple[int, int]]
"""The first and the last cell of a merged range, each as its row's number and its column's position."""

_HEAD = 200  # rows searched for the header
_SAMPLE_CELLS = 100_000  # cells searched for the decimal mark


def _by_column(grid: pd.DataFrame, function: Callable[[pd.Series], pd.Series]) -> pd.DataFrame:
    return pd.DataFrame({position: function(column) for position, column in grid.items()})


def _without_guards(column: pd.Series) -> pd.Series:
    """Without the apostrophes that keep a spreadsheet from running text as a formula."""
    if column.dtype != "str" or not column.str.startswith("'").any():
        return column
    return column.str.replace(f"^'({FORMULA})", r"\1", regex=True)


def _rows_where_all(text: pd.DataFrame, test: Callable[[pd.Series], pd.Series]) -> pd.Index:
    """The rows whose every cell passes a test. Few do, so each column is asked only about those that are left."""
    rows = text.index
    for _, column in text.items():
        if (rows := rows[test(column[rows])]).empty:
            break
    return rows


def _check_widths(grid: pd.DataFrame, first: int, rows: pd.Index) -> None:
    """Refuse rows of a text file that have lost or gained a separator, since their cells may have shifted."""
    top = grid.loc[first]
    short = grid.loc[rows, top[top.fillna("").str.strip() != ""].index[-1]].isna()
    beyond = grid.loc[rows, top.isna()].fillna("")
    long = (beyond != "").any(axis=1) if beyond.shape[1] else short & False
    for fault, where in (("fewer", short), ("more", long)):
        if where.any():
            raise DataError(
                f"Rows {listing(rows[where])} have {fault} cells than row {first}. Look there for a lost separator, "
                "or for one inside a cell that is not in quotation marks."
            )


def _marks(body: pd.DataFrame, decimal: str | None, separator: str | None) -> Marks:
    """The decimal mark that the user gave, or that the sheet's text shows, or that its format usually has."""
    if decimal:
        return Marks(decimal, "the user")
    custom = Marks("." if separator == "," else None, doubts_point=separator == ";")
    head = body.head(max(_SAMPLE_CELLS // body.shape[1], 20))
    cells = pd.Series(head.to_numpy(object).ravel(), dtype=object, index=list(head.columns) * len(head))
    cells = cells[[isinstance(cell, str) and cell != "" for cell in cells]].astype(str).str.strip()
    cells = cells[(numbers.is_number(cells).groupby(level=0).transform("mean") > 0.5).to_numpy()]
    with_commas = [] if separator == ";" else cells.index[cells.str.contains(",")].unique()
    has_points = separator == "," and "." in numbers.marks_shown(cells.reset_index(drop=True))
    assumed = Marks(".", "the file") if has_points else custom
    lists = [position for position in with_commas if numbers.is_option_list(pa.array(cells.loc[[position]]), assumed)]
    shown = numbers.marks_shown(cells.drop(lists).reset_index(drop=True))
    return Marks(shown.pop(), "the file") if len(shown) == 1 else Marks(doubts_point=True) if shown else custom


def _header(
    text: pd.DataFrame, given: tuple[int, ...] | None, merged: list[Range]
) -> tuple[Header, pd.Index, list[str]]:
    """The header, the numbers of its rows, and a note if the row under it may belong to it."""
    if empty := [row for row in given or () if row not in text.index]:
        raise DataError(f"Row {empty[0]} is empty, so it cannot be the `header`.")
    start = text.index.get_loc(given[0]) if given else 0
    head = Head(text.iloc[start : start + _HEAD])
    header = find_header(head, None if given is None else [head.cells.index.get_loc(row) for row in given])
    rows, after = head.cells.index[header.rows], max(header.rows, default=-1) + 1
    if given is None and len(rows) == 1 and any(a == b == rows[0] and left < right for (a, left), (b, right) in merged):
        return _header(text, (rows[0], head.cells.index[after]), merged)
    if given is None and after < len(head.text) and head.is_odd(after):
        odd = head.cells.index[after]
        return header, rows, [f"No cell of row {odd} recurs. If it is not data, give the `header` as {rows[0]},{odd}."]
    return header, rows, []


def _header_again(body: pd.DataFrame, header: pd.DataFrame) -> list[int]:
    """The rows that repeat the header, as joined files have. Some name must be no value of its column."""
    again = []
    for _, names in header.iterrows():
        rows = _rows_where_all(body, lambda column, names=names: column == names[column.name])  # type: ignore[misc]
        words = names[~numbers.is_number(names.astype(str)) & (names != "")] if len(rows) else names[:0]
        again += list(rows) if any((body[j] == word).sum() == len(rows) for j, word in words.items()) else []
    return again


def _names(header: Header, used: list[int], given: tuple[str, ...] | None) -> list[str]:
    if given is not None and len(given) != len(used):
        raise DataError(f"`names` has {len(given)} names, and the file has {len(used)} columns.")
    names = list(given or (header.names[position] or f"Unnamed {position + 1}" for position in used))
    if repeated := pd.Index(names)[pd.Index(names).duplicated()].unique().tolist():
        raise DataError(f"The header has {listing(repeated)} more than once. Rename those columns.")
    return names


def _fill(cells: pd.DataFrame, merged: Iterable[Range]) -> None:
    for (top, left), (bottom, right) in merged:
        if top in cells.index and left in cells.columns:
            cells.loc[top:bottom, left:right] = cells.loc[top, left]


def _notes(asides: dict[int, str], empty: int) -> list[str]:
    passed = [f"row {row} ({what})" for row, what in sorted(asides.items())[:10]]
    passed += [f"{len(asides) - 10:,} more such rows"] if len(asides) > 10 else []
    passed += [f"{empty:,} empty among the rows of data"] if empty else []
    return [f"Passed over in the file: {'; '.join(passed)}."] if passed else []


def find_table(grid: pd.DataFrame, options: Options, separator: str | None, merged: Iterable[Range] = ()) -> Contents:
    """The table in a grid indexed by row number. NaN is a cell that a row lacks. A workbook has no separator."""
    grid = _by_column(grid, _without_guards)
    text = _by_column(grid, lambda column: column.fillna("").astype(str).str.strip())
    empty = _rows_where_all(text, lambda column: column.str.fullmatch(r"([-=_:]{3,})?"))
    if len(text := text.drop(empty)) < (1 if options.header == () else 2):
        raise DataError("The file has no rows of data under a header.")

    header, header_rows, notes = _header(text, options.header, merged := list(merged))
    titles = text.index[text.index < min(header_rows, default=0)]
    asides = dict.fromkeys(titles, "a title") | dict.fromkeys(header_rows[1:], "a further header")
    body = text.loc[max(header_rows, default=0) + 1 :]
    asides |= dict.fromkeys(again := _header_again(body, text.loc[header_rows]), "the header again")
    named = np.flatnonzero([bool(name) for name in header.names])
    across = [top for (top, left), (_, right) in merged if len(named) > 1 and left <= named[0] and right >= named[-1]]
    asides |= dict.fromkeys(headings := [row for row in across if row in body.index], "a heading")
    if (body := body.drop([*again, *headings])).empty or len(body) <= (options.footer or 0):
        raise DataError("The file has no rows of data under a header.")
    marks = _marks(grid.loc[body.index[:_SAMPLE_CELLS]], options.decimal, separator)
    if options.footer is None:
        footer = find_footer(body, marks, grid.iloc[:, min(1, grid.shape[1] - 1)].isna())
    else:
        footer = dict.fromkeys(body.index[len(body) - options.footer :], "the footer")
    rows = body.index[: len(body) - len(footer)]
    if separator:
        _check_widths(
            grid, header_rows[-1 if header.under_question.any() else 0] if len(header_rows) else rows[0], rows
        )

    is_named = [bool(name) and len(header_rows) > 0 for name in header.names]
    used = [j for j in grid.columns if is_named[j] or (body[j].iloc[: len(rows)] != "").any()]
    cells = grid.loc[rows, used]
    _fill(cells, merged)
    columns: dict[Hashable, Written] = {
        name: Written(cells[j].fillna("").rename(name), marks, under_question=bool(header.under_question[j]))
        for name, j in zip(_names(header, used, options.names), used, strict=True)
    }
    notes += subtotal_notes(body.iloc[: len(rows)]) if options.footer is None else []
    return Contents(columns, _notes(asides | footer, ((empty > rows[0]) & (empty < rows[-1])).sum()) + notes)
