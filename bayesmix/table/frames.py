"""The user's table as a DataFrame, whatever library it came from."""

from collections.abc import Hashable, Iterable
from typing import Any

import pandas as pd
import pyarrow as pa

from bayesmix.errors import DataError, listing
from bayesmix.table.levels import key


def as_list(given: object) -> list[Any]:
    """One item or several, as a list."""
    if given is None:
        return []
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str | bytes) else [given]


def _from_arrow(column: pa.ChunkedArray) -> pd.Series:
    """In NumPy's and pandas's own types. Whole numbers with gaps stay whole, since a float would merge long ones."""
    if pa.types.is_dictionary(column.type):
        values = pa.large_string() if pa.types.is_string_view(column.type.value_type) else column.type.value_type
        column = column.cast(pa.dictionary(pa.int32(), values, column.type.ordered))
    if pa.types.is_integer(column.type) and column.null_count:
        whole = pd.UInt64Dtype() if pa.types.is_uint64(column.type) else pd.Int64Dtype()
        return column.to_pandas(types_mapper=lambda _: whole)
    return column.to_pandas()


def from_arrow(table: pa.Table) -> pd.DataFrame:
    frame = pd.DataFrame(dict(enumerate(map(_from_arrow, table.columns))), pd.RangeIndex(len(table)))
    return frame.set_axis(table.column_names, axis=1)


def as_frame(data: object) -> pd.DataFrame:
    """The user's table as a DataFrame with one name for each column. Their later edits do not reach it."""
    if isinstance(data, str) or hasattr(data, "__fspath__"):
        raise DataError(f"Expected a table, not the path {str(data)!r}. Read the file first, with `bm.read_table`.")
    if isinstance(data, pd.Series):
        data = data.to_frame().T.infer_objects() if data.index.dtype == "str" else data.to_frame()  # a row or a column
    try:
        if isinstance(data, pd.DataFrame):
            frame = data.copy(deep=False)  # pandas copies on write
        else:
            frame = from_arrow(pa.table(data)) if hasattr(data, "__arrow_c_stream__") else pd.DataFrame(data)
    except (TypeError, ValueError) as error:
        raise DataError(f"Expected a pandas, Polars or Arrow table, or a two-dimensional array: {error}") from None
    if frame.columns.nlevels > 1:
        raise DataError("The table has several header rows. Give each column a single name.")
    if frame.columns.has_duplicates:
        repeated = frame.columns[frame.columns.duplicated()].unique()
        raise DataError(f"More than one column is called {listing(repeated)}. Rename them.")
    for name, dtype in frame.dtypes.items():
        if isinstance(dtype, pd.ArrowDtype):
            frame[name] = _from_arrow(pa.chunked_array([pa.array(frame[name])], dtype.pyarrow_dtype)).set_axis(
                frame.index
            )
    return frame


def numbered(frame: pd.DataFrame) -> pd.DataFrame:
    """With rows that a note can name. An index of names or identifiers gives way to positions, from 0."""
    return frame if frame.index.name is None and frame.index.dtype.kind in "iu" else frame.reset_index(drop=True)


def require(frame: pd.DataFrame, names: Iterable[Hashable], purpose: str) -> None:
    """Refuse names that are not columns of the table."""
    if absent := [name for name in names if name not in frame.columns]:
        raise DataError(
            f"The table has no column {listing(absent)}, {purpose}. Its columns are {listing(frame.columns, 20)}."
        )


def under_names(frame: pd.DataFrame, names: list[Hashable]) -> pd.DataFrame:
    """The table with a model's columns under its `names`, which a new file may spell in another case or spacing."""
    if absent := [name for name in names if name not in frame.columns]:
        spellings = pd.Series(frame.columns, [key(name) for name in frame.columns], object)
        spellings = spellings[~spellings.index.duplicated(keep=False) & ~spellings.isin(names)]
        frame = frame.rename(columns={spellings[key(name)]: name for name in absent if key(name) in spellings})
    require(frame, names, "which the model uses")
    return frame
