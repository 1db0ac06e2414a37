"""Excel and OpenDocument workbooks."""

import re
import warnings
from bisect import bisect
from collections.abc import Callable, Iterable, Iterator
from math import prod
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
from python_calamine import CalamineSheet, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from bayesmix.errors import DataError, check_limit, listing
from bayesmix.io.contents import Contents, Options
from bayesmix.io.grid import find_table
from bayesmix.io.sheet import Sheet
from bayesmix.table.source import Percentage

OPTIONS = ("header", "names", "footer", "sheet", "decimal")

_TOO_LARGE = "Empty cells count, up to the last that is filled. Delete any stray one, or save the table as CSV."
_FORMAT_ROWS = 200  # formats are slow to read, so a sheet with no percentage in this many rows is taken to have none


def _choose_sheet(book: CalamineWorkbook, path: Path, wanted: str | None) -> tuple[CalamineSheet, list[str]]:
    if wanted is not None and wanted not in book.sheet_names:
        raise DataError(f"{path.name} has no sheet {wanted!r}. Its sheets are {listing(book.sheet_names, 20)}.")
    shown = [
        sheet.name
        for sheet in book.sheets_metadata
        if sheet.visible == SheetVisibleEnum.Visible and sheet.typ == SheetTypeEnum.WorkSheet
    ]
    has_merges = path.suffix.casefold() != ".ods"
    sheets = {
        name: book.get_sheet_by_name(name, load_merged_cells=has_merges) for name in ([wanted] if wanted else shown)
    }
    sizes = {name: sheet.height * sheet.width for name, sheet in sheets.items()}
    if not any(sizes.values()):
        raise DataError(f"{path.name} has no cells in the sheets {listing(sheets, 20)}. Name another in `sheet`.")
    tables = [name for name in sheets if sizes[name] * 5 >= max(sizes.values())]  # a cover or a codebook is far smaller
    if len(tables) > 1:
        raise DataError(f"{path.name} has tables in the sheets {listing(tables, 20)}. Choose one with `sheet`.")
    others = [name for name in book.sheet_names if name != tables[0] and sizes.get(name, 1) and not wanted]
    return sheets[tables[0]], [f"Read the sheet {tables[0]!r}, and not {listing(others)}."] if others else []


def _percent_cells(path: Path, sheet: str) -> Iterator[tuple[int, int]]:
    """The row and column, from 0, of each number that is shown as a percentage. Only Excel's XML formats say."""
    if path.suffix.casefold() not in (".xlsx", ".xlsm"):
        return
    from openpyxl import load_workbook

    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):  # of features that it would not save
        cells = load_workbook(file, read_only=True, data_only=True, keep_links=False)[sheet]
        cells.reset_dimensions()  # some programs state them wrongly
        found = False
        for number, row in enumerate(cells.iter_rows()):
            if number > _FORMAT_ROWS and not found:
                return
            for cell in row:
                if type(cell.value) in (int, float) and "%" in re.sub(r'"[^"]*"|\\.', "", cell.number_format):
                    found = True
                    yield cell.row - 1, cell.column - 1


def _plain(cell: object) -> object:
    if isinstance(cell, CellError):
        return cell.value
    return int(cell) if type(cell) is float and cell.is_integer() and abs(cell) < 2**53 else cell


def _narrowed(cells: pd.Series) -> pd.Series:
    """A column of one kind of cell, in the dtype for that kind."""
    kinds = set(map(type, cells[cells != ""]))
    if kinds <= {str}:
        return cells.astype(str)
    return cells if kinds & {str, Percentage} else cells.mask(cells == "").infer_objects()


def _columns(rows: list[list[Any]]) -> dict[int, list[object]]:
    """By position. Of each run of empty columns only the first is kept, so a stray cell far out costs nothing."""
    columns, follows_empty = {}, False
    for position, cells in enumerate(zip(*rows, strict=True)):
        is_empty = cells.count("") == len(cells)
        if not (is_empty and follows_empty):
            columns[position] = [_plain(cell) for cell in cells]
        follows_empty = is_empty
    return columns


def _as_sheet(columns: Iterable[list[object]], text_of: Callable[[object], str]) -> Sheet:
    return Sheet.of([[pa.array(map(text_of, cells), pa.large_string())] for cells in columns])


def read(path: Path, options: Options) -> Contents:
    with CalamineWorkbook.from_path(path) as book:
        sheet, notes = _choose_sheet(book, path, options.sheet)
        check_limit("cells in a workbook", prod(1 + last for last in sheet.end or ()), _TOO_LARGE)
        rows: list[list[Any]] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
        ranges = [] if path.suffix.casefold() == ".ods" else sheet.merged_cell_ranges
    for row, column in list(_percent_cells(path, sheet.name)):
        rows[row][column] = Percentage(f"{100 * rows[row][column]:.12g}")
    columns = _columns(rows)
    del rows
    places = list(columns)
    merged = [
        ((a + 1, bisect(places, left) - 1), (b + 1, bisect(places, right) - 1))
        for (a, left), (b, right) in ranges or ()
    ]
    strings = _as_sheet(columns.values(), lambda cell: cell if isinstance(cell, str) else "")
    try:
        found = find_table(_as_sheet(columns.values(), str), options, merged=merged, strings=strings, places=places)
    except DataError as error:
        raise DataError(" ".join([str(error), *notes])) from None
    cells = pd.DataFrame({j: columns[places[j]] for j in found.positions.values()}, strings.index, dtype=object).loc[
        found.rows
    ]
    for (top, left), (bottom, right) in merged:
        if top in cells.index and left in cells.columns:
            cells.loc[top:bottom, left:right] = cells.loc[top, left]
    return found.contents(lambda position, name: _narrowed(cells[position]).rename(name), notes)
