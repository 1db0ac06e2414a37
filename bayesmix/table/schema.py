"""How a table's columns are read, kept so that new rows are read the same way."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesmix.errors import DataError, listing
from bayesmix.families.base import Entry
from bayesmix.table.cells import Cells, Level


def as_frame(data: object) -> pd.DataFrame:
    """The user's table as a DataFrame with one name for each column."""
    if isinstance(data, str) or hasattr(data, "__fspath__"):
        raise DataError(f"Expected a table, not the path {str(data)!r}. Read the file first, with `bm.read_table`.")
    try:
        frame = data if isinstance(data, pd.DataFrame) else pd.DataFrame(data)
    except (TypeError, ValueError) as error:
        raise DataError(f"Expected a DataFrame or a two-dimensional array: {error}") from None
    if frame.columns.nlevels > 1:
        raise DataError("The table has several header rows. Give each column a single name.")
    if frame.columns.has_duplicates:
        repeated = frame.columns[frame.columns.duplicated()].unique()
        raise DataError(f"More than one column is called {listing(repeated)}. Rename them.")
    return frame


def require(frame: pd.DataFrame, names: list[Hashable], purpose: str) -> None:
    """Refuse names that are not columns of the table."""
    if absent := [name for name in names if name not in frame.columns]:
        raise DataError(
            f"The table has no column {listing(absent)}, {purpose}. Its columns are {listing(frame.columns, 20)}."
        )


@dataclass(frozen=True)
class Column:
    """One column of a model. `levels` is empty unless it is categorical."""

    name: Hashable
    type: str
    levels: tuple[Level, ...] = ()
    missing: tuple[Level, ...] = ()

    def encode(self, cells: Cells) -> np.ndarray:
        """Numbers as they are and levels by position, with NaN for a missing cell."""
        return cells.codes(self.levels) if self.levels else cells.numbers()

    def decode(self, values: np.ndarray) -> np.ndarray | pd.Categorical:
        if not self.levels:
            return values
        return pd.Categorical.from_codes(np.nan_to_num(values, nan=-1).astype(int), pd.Index(self.levels))


@dataclass(frozen=True, repr=False)
class Schema:
    """The modelled columns in the table's order, and the reason for each column left out."""

    columns: tuple[Column, ...]
    left_out: tuple[tuple[Hashable, str], ...] = ()

    @property
    def types(self) -> dict[Hashable, str]:
        """The type of each modelled column, in the form that `types=` takes."""
        return {column.name: column.type for column in self.columns}

    def encode(self, data: object) -> np.ndarray:
        """A table's cells as (columns, rows)."""
        frame = as_frame(data)
        require(frame, [column.name for column in self.columns], "which the model uses")
        values = np.empty((len(self.columns), len(frame)))
        for position, column in enumerate(self.columns):
            values[position] = column.encode(Cells(frame[column.name], column.missing))
        return values

    def decode(self, values: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame({column.name: column.decode(row) for column, row in zip(self.columns, values, strict=True)})

    def label(self, entry: Entry) -> tuple[Hashable, Level]:
        """The column's name, and the parameter's name or the level."""
        column = self.columns[entry.column]
        return column.name, column.levels[entry.other] if column.levels else entry.parameter

    def to_frame(self) -> pd.DataFrame:
        """How each column was read."""
        rows = [(column.name, column.type, listing(map(str, column.levels), 8)) for column in self.columns]
        rows += [(name, "left out", reason) for name, reason in self.left_out]
        return pd.DataFrame(rows, columns=["column", "read as", "detail"]).set_index("column")

    def __repr__(self) -> str:
        return self.to_frame().to_string()

    def _repr_html_(self) -> str:
        return self.to_frame().to_html()
