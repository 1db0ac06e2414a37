"""A report's tables as an Excel workbook, with numbers as numbers and text as text."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
from openpyxl import Workbook
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
from openpyxl.styles import Alignment, Font
from openpyxl.worksheet.worksheet import Worksheet

from bayesmix.report.methods import references
from bayesmix.report.parts import Section, Table
from bayesmix.report.wording import Wording, is_p_value

_P_VALUE = '[<0.001]"< 0.001";0.000'
_BOLD, _WRAPPED = Font(bold=True), Alignment(wrap_text=True, vertical="top")


def _put(sheet: Worksheet, row: int, column: int, value: object, form: str = "General") -> None:
    if pd.isna(value) or value == "":
        return
    cell = sheet.cell(row, column)
    if isinstance(value, float | int | np.number) and not isinstance(value, bool) and np.isfinite(value):
        cell.value, cell.number_format = value, form
    else:
        cell.value = ILLEGAL_CHARACTERS_RE.sub(" ", str(value))
        cell.data_type = "s"  # or text that starts with "=" would be a formula
        width = sheet.column_dimensions[cell.column_letter]
        width.width = max(width.width, min(len(cell.value) + 2, 60))


def _number_form(name: object, column: pd.Series) -> str:
    if is_p_value(name):
        return _P_VALUE
    size = column.abs().max() if pd.api.types.is_float_dtype(column) else 0
    return "#,##0.0" if size >= 1000 else "0.000" if size >= 0.01 else "General"


def _append(sheet: Worksheet, top: int, table: pd.DataFrame, wording: Wording) -> None:
    worded, left = wording.table(table), table.index.nlevels
    names = [*worded.index.names, *(", ".join(map(str, name)) if isinstance(name, tuple) else name for name in worded)]
    forms = ["General"] * left + [_number_form(*column) for column in table.items()]
    for column, name in enumerate(names, 1):
        _put(sheet, top, column, name)
        sheet.cell(top, column).font = _BOLD
    for row, (label, *values) in enumerate(worded.itertuples(name=None), top + 1):
        for column, (value, form) in enumerate(
            zip([*(label if left > 1 else [label]), *values], forms, strict=True), 1
        ):
            _put(sheet, row, column, value, form)


def write_workbook(sections: list[Section], methods: str, wording: Wording, path: Path) -> None:
    """A sheet for each table, or for the tables of one result with their captions, and then the methods."""
    book = Workbook()
    book.remove(book.worksheets[0])
    for section in sections:
        for before, part in pairwise(["", *section.parts]):
            if isinstance(part, Table) and len(part.values):
                top = book[part.sheet].max_row + 2 if part.sheet in book else 1
                sheet = book[part.sheet] if part.sheet in book else book.create_sheet(part.sheet)
                if is_captioned := isinstance(before, str) and before.endswith(":"):
                    _put(sheet, top, 1, wording.prose(str(before)))
                _append(sheet, top + is_captioned, part.values, wording)
    sheet = book.create_sheet("Methods")
    for row, line in enumerate([methods, *references(methods)], 1):
        _put(sheet, row, 1, wording.prose(line))
        sheet.cell(row, 1).alignment = _WRAPPED
    sheet.column_dimensions["A"].width = 140
    book.save(path)
