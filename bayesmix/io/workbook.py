"""Excel and OpenDocument workbooks."""

from pathlib import Path

import pandas as pd
from python_calamine import CalamineWorkbook

from bayesmix.errors import DataError, listing
from bayesmix.io.grid import as_table
from bayesmix.table.cells import as_level


def _text(cell: object) -> str:
    """A fourth decimal keeps a stored 1.234 from passing for a thousand among numbers typed with decimal commas."""
    text = str(as_level(cell))
    return text + "0" if isinstance(cell, float) and text[-4:-3] == "." and "e" not in text else text


def read(path: Path, header: int | None, sheet: str | None, decimal: str | None) -> pd.DataFrame:
    with CalamineWorkbook.from_path(path) as book:
        if sheet is not None and sheet not in book.sheet_names:
            raise DataError(f"{path.name} has no sheet {sheet!r}. Its sheets are {listing(book.sheet_names, 20)}.")
        sheets = {
            name: book.get_sheet_by_name(name, load_merged_cells=False)
            for name in ([sheet] if sheet else book.sheet_names)
        }
        sizes = {name: cells.height * cells.width for name, cells in sheets.items()}
        # A cover or a codebook is far smaller than the data.
        tables = [name for name in sheets if sizes[name] * 5 >= max(sizes.values())]
        if len(tables) > 1 and any(sizes.values()):
            raise DataError(f"{path.name} has tables in the sheets {listing(tables, 20)}. Choose one with `sheet`.")
        rows = sheets[tables[0]].to_python(skip_empty_area=False)
    table = as_table(
        pd.DataFrame([[_text(cell) for cell in row] for row in rows], dtype=str), header, decimal, usual=""
    )
    if sum(map(bool, sizes.values())) > 1:
        table.attrs["notes"].append(f"Read the sheet {tables[0]!r}, which is by far the largest.")
    return table
