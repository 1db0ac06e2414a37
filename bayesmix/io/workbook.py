"""Excel and OpenDocument workbooks."""

import re
import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import cast

import pandas as pd
from python_calamine import CalamineSheet, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from bayesmix.errors import DataError, listing
from bayesmix.io.contents import Contents, Options
from bayesmix.io.grid import find_table
from bayesmix.table.source import Percentage

OPTIONS = ("header", "names", "footer", "sheet", "decimal")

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


def read(path: Path, options: Options) -> Contents:
    with CalamineWorkbook.from_path(path) as book:
        sheet, notes = _choose_sheet(book, path, options.sheet)
        rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
        merged = [] if path.suffix.casefold() == ".ods" else sheet.merged_cell_ranges
    for row, column in list(_percent_cells(path, sheet.name)):
        rows[row][column] = Percentage(f"{100 * cast(float, rows[row][column]):.12g}")
    grid = pd.DataFrame([[_plain(cell) for cell in row] for row in rows], range(1, len(rows) + 1), dtype=object)
    try:
        table = find_table(grid, options, None, [((a + 1, left), (b + 1, right)) for (a, left), (b, right) in merged])
    except DataError as error:
        raise DataError(" ".join([str(error), *notes])) from None
    columns = {name: replace(column, cells=_narrowed(column.cells)) for name, column in table.columns.items()}
    return Contents(columns, notes + table.notes)
