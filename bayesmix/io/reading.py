"""`read_table`: the reader for a file's format, and its cells as numbers and text."""

import re
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesmix.errors import DataError, check_limit, check_whole
from bayesmix.files import Location
from bayesmix.io.contents import Contents, Options
from bayesmix.table.cells import BLANKS, Cells
from bayesmix.table.frames import as_list
from bayesmix.table.source import Source, Written

_READERS = {
    **dict.fromkeys((".sav", ".zsav", ".por", ".dta", ".sas7bdat", ".xpt"), "labelled"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), "workbook"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
}
"""The module for each extension. It has `read` and the `OPTIONS` that apply, and is imported when it is needed."""

_CODE = r"0\d+|\+\d{7,}|\d{16,}"  # leading zeros and more digits than a float holds must be given back as they were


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


def _as_text(series: pd.Series) -> pd.Series:
    text = series.astype(str).str.strip()
    return text.mask(text.str.lower().isin(BLANKS))


def _typed(column: Written) -> pd.Series:
    """Numbers if every cell is one, booleans for a tick box, and otherwise text, with NaN for a missing cell."""
    cells, series = Cells(column), column.cells
    if cells.tick is not None:
        return pd.Series(cells.distinct[0] >= 0, series.index)
    if series.dtype not in ("str", object):
        return series
    if cells.has_spelling(_CODE):
        return _as_text(series)
    values, words = cells.parsed
    if cells.is_numeric or (np.isnan(values).all() and not words.any()):
        is_whole = (values % 1 == 0).all() and (np.abs(values) < 2**53).all()
        return pd.Series(values.astype(int) if is_whole else values, series.index)
    text = _as_text(series)
    if series.dtype == object and not words.any():
        return series.mask(text.isna())
    if cells.notation.decimal and not cells.notation.unit:  # the file's decimal mark is known only here
        return text.mask(
            np.isfinite(values) & text.str.contains("[.,]"), pd.Series(values, text.index).map("{:.15g}".format)
        )
    return text


def read_file(path: Location, options: Options, *, typed: bool, row_numbers: bool) -> pd.DataFrame:
    """A file as a DataFrame that carries its `Source`. Unless `typed`, its cells are as they were written."""
    path = Path(path).expanduser()
    contents, has_text_numbers = _contents(path, options)
    columns = contents.columns
    frame = pd.DataFrame({name: _typed(c) if typed and has_text_numbers else c.cells for name, c in columns.items()})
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
