"""`read_table`: an analyst's file as a DataFrame."""

from pathlib import Path

import pandas as pd

from bayesmix.errors import DataError, check_limit
from bayesmix.files import Location
from bayesmix.io import delimited, labelled, workbook


def _parquet(path: Path) -> pd.DataFrame:
    frame = pd.read_parquet(path)
    return frame.reset_index(drop=frame.index.names == [None]).rename(lambda row: row + 1)


def read_table(
    path: Location,
    *,
    header: int | None = None,
    sheet: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    row_numbers: bool = False,
) -> pd.DataFrame:
    """Read a CSV, TSV, Excel, OpenDocument, SPSS, Stata or Parquet file.

    Titles, empty rows and totals are passed over, and `attrs["notes"]` says so. Value labels become ordered
    categories, and user-missing codes are missing. `docs/files.md` has the rules.

    Args:
        path: The file. Its extension gives the format, and an unknown one is read as delimited text.
        header: The number of the row that holds the names, from 1, if it is not to be detected.
        sheet: The sheet of a workbook that holds several tables.
        separator: The separator of a text file, if it is not to be detected.
        decimal: "." or ",", for numbers that could be read either way.
        encoding: The encoding of a text file that is neither Unicode nor Windows-1252.
        row_numbers: Whether to index the rows as a spreadsheet shows them, rather than from 0.
    """
    path = Path(path).expanduser()
    if not path.is_file():
        raise DataError(f"There is no file {str(path)!r}.")
    if decimal not in (None, ".", ","):
        raise DataError(f"decimal must be '.' or ',', not {decimal!r}.")
    check_limit("bytes in a file", path.stat().st_size, "Save fewer rows or columns, or pass a DataFrame.")
    suffix = path.suffix.casefold()
    try:
        if suffix in labelled.READERS:
            frame = labelled.read(path)
        elif suffix in (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"):
            frame = workbook.read(path, header, sheet, decimal)
        elif suffix in (".parquet", ".pq"):
            frame = _parquet(path)
        else:
            frame = delimited.read(path, header, separator, decimal, encoding)
    except (DataError, MemoryError):
        raise
    except Exception as error:  # each library has its own classes for a damaged file
        raise DataError(f"{path.name} cannot be read as a {suffix or 'text'} file: {error}") from error
    return frame if row_numbers else frame.reset_index(drop=True)
