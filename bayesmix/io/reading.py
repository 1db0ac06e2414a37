"""`read_table`: the reader for a file's format, and its cells as numbers and text."""

import re
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path
from typing import Any

import pandas as pd

from bayesmix.errors import DataError, check_limit, check_whole
from bayesmix.files import Location
from bayesmix.io import dtypes
from bayesmix.io.contents import Contents, Options
from bayesmix.table.frames import as_list
from bayesmix.table.source import Source

_READERS = {
    **dict.fromkeys((".sav", ".zsav", ".por", ".dta", ".sas7bdat", ".xpt"), "labelled"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), "workbook"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
}
"""The module for each extension. It has `read` and the `OPTIONS` that apply, and is imported when it is needed."""


def checked_options(
    header: Iterable[int] | int | None = None, names: Iterable[str] | str | None = None, **others: Any
) -> Options:
    rows = [int(row) for row in re.findall(r"\d+", header)] if isinstance(header, str) else as_list(header)
    for row in rows:
        check_whole("header", row, 0)
    if header is not None and (not rows or rows != sorted(set(rows)) or (0 in rows and len(rows) > 1)):
        raise DataError(f"header must be a row's number, rising numbers, or 0 if there is none, not {header!r}.")
    if names is not None and header is None:
        raise DataError("With `names`, give the `header` too: 0 if the file has none, or the row that they replace.")
    listed = re.split(r"\s*,\s*" if "," in names else r"\s+", names.strip()) if isinstance(names, str) else names
    options = Options(
        None if header is None else tuple(filter(None, rows)), None if listed is None else tuple(listed), **others
    )
    check_whole("footer", options.footer or 0, 0)
    if options.decimal not in (None, ".", ","):
        raise DataError(f"decimal must be '.' or ',', not {options.decimal!r}.")
    return options._replace(separator="\t") if options.separator in ("tab", r"\t") else options


def _contents(path: Path, options: Options) -> tuple[Contents, bool]:
    """A file's contents, and whether its format leaves numbers as text."""
    if not path.is_file():
        raise DataError(f"There is no file {str(path)!r}.")
    check_limit("bytes in a file", path.stat().st_size, "Save fewer rows or columns, or pass a DataFrame.")
    suffix = path.suffix.casefold()
    reader = import_module(f"bayesmix.io.{_READERS.get(suffix, 'delimited')}")
    try:
        contents: Contents = reader.read(path, options)
    except (DataError, MemoryError):
        raise
    except UnicodeDecodeError as error:
        raise DataError(f"{path.name} is not in the `encoding` given: {error}.") from None
    except Exception as error:  # each library has its own classes for a damaged file
        raise DataError(f"{path.name} cannot be read as a {suffix or 'text'} file: {error}") from error
    for name, value in options._asdict().items():
        if value is not None and name not in reader.OPTIONS:
            contents.notes.append(f"`{name}` does not apply to a {suffix or 'text'} file, and was not used.")
    return contents, "decimal" in reader.OPTIONS


def read_file(path: Location, options: Options, *, typed: bool, row_numbers: bool) -> pd.DataFrame:
    """A file as a DataFrame that carries its `Source`. Unless `typed`, its cells are as they were written."""
    path = Path(path).expanduser()
    contents, has_text_numbers = _contents(path, options)
    columns = contents.columns
    cells = {name: dtypes.typed(c) if typed and has_text_numbers else c.cells for name, c in columns.items()}
    frame = pd.DataFrame(cells, next((column.cells.index for column in columns.values()), None), copy=False)
    if not row_numbers:
        frame = frame.reset_index(drop=True)
    frame.attrs = {"notes": contents.notes, "source": Source.of(path.suffix.casefold() or "text", columns, frame)}
    return frame


def read_table(
    path: Location,
    *,
    header: Iterable[int] | int | None = None,
    names: Iterable[str] | str | None = None,
    footer: int | None = None,
    sheet: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    row_numbers: bool = False,
) -> pd.DataFrame:
    """Read a CSV, TSV, Excel, OpenDocument, SPSS, Stata, SAS or Parquet file.

    Titles, empty rows and totals are passed over, and `attrs["notes"]` says so. Value labels become ordered
    categories, and user-missing codes are missing. `docs/files.md` has the rules.

    Args:
        path: The file. Its extension gives the format, and an unknown one is read as delimited text.
        header: The number of the row that holds the names, from 1, if it is not to be detected; the numbers of
            several such rows; or 0 if there is none.
        names: The columns' names, if the file has none or they are to be replaced.
        footer: The number of closing rows that are not data, if they are not to be detected.
        sheet: The sheet of a workbook that holds several tables.
        separator: The separator of a text file, if it is not to be detected.
        decimal: "." or ",", for numbers that could be read either way.
        encoding: The encoding of text that is neither Unicode nor Windows-1252.
        row_numbers: Whether to index the rows as a spreadsheet shows them, rather than from 0.

    Returns:
        A DataFrame. While a column stays as it was read, a fit also sees its codes, units and original text.

    Raises:
        DataError: If the file is damaged, or can be read in two ways. The message names the keyword that settles it.

    Examples:
        >>> import bayesmix as bm
        >>> bm.read_table("bayesmix/datasets/penguins.csv").shape  # in a clone
        (344, 7)
    """
    options = checked_options(
        header, names, footer=footer, sheet=sheet, separator=separator, decimal=decimal, encoding=encoding
    )
    return read_file(path, options, typed=True, row_numbers=row_numbers)
