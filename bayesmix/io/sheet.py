"""A rectangle of text in one Arrow array, so that a wide file takes no more calls than a narrow one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

_TEXT = pd.StringDtype("pyarrow", na_value=np.nan)


def _stripped(cells: pa.Array) -> pa.Array:
    return pc.utf8_trim_whitespace(cells.fill_null(""))


@dataclass(frozen=True)
class Sheet:
    """Some rows of a file. Only `written` keeps the spaces around a cell, and only `lacks` tells null from empty."""

    cells: pa.Array  # of the whole file, column after column
    width: int
    index: pd.Index  # the numbers of the rows that are left, from 1

    @classmethod
    def of(cls, columns: Sequence[Sequence[pa.Array]]) -> Self:
        """From each column's pieces."""
        cells = pa.concat_arrays([piece for column in columns for piece in column])
        return cls(cells, len(columns), pd.RangeIndex(1, len(cells) // len(columns) + 1))

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, positions: slice | np.ndarray) -> Self:
        return replace(self, index=self.index[positions])

    def only(self, rows: pd.Index) -> Self:
        return replace(self, index=rows)

    def drop(self, rows: Sequence[int] | pd.Index) -> Self:
        return self.only(self.index.drop(rows))

    @cached_property
    def _height(self) -> int:
        return len(self.cells) // self.width

    @cached_property
    def _span(self) -> slice | None:
        """Where the rows stand, if none is missing between them."""
        is_whole = len(self) and self.index[-1] - self.index[0] == len(self) - 1
        return slice(self.index[0] - 1, self.index[-1]) if is_whole else None

    def _column(self, position: int) -> pa.Array:
        whole = self.cells.slice(position * self._height, self._height)
        return whole[self._span] if self._span else whole.take(self.index.to_numpy() - 1)

    def _block(self, columns: np.ndarray) -> pa.Array:
        """Row after row."""
        return self.cells.take(np.add.outer(self.index.to_numpy() - 1, columns * self._height).ravel())

    def _series(self, cells: pa.Array, name: object) -> pd.Series:
        return pd.Series(pd.arrays.ArrowStringArray(cells, dtype=_TEXT), self.index, name=name, copy=False)

    def written(self, position: int, name: str) -> pd.Series:
        cells = self._column(position)
        return self._series(cells.fill_null("") if cells.null_count else cells, name)

    def column(self, position: int) -> pd.Series:
        return self._series(_stripped(self._column(position)), position)

    def to_numpy(self) -> np.ndarray:
        return _stripped(self._block(np.arange(self.width))).to_numpy(zero_copy_only=False).reshape(-1, self.width)

    def row(self, position: int) -> pd.Series:
        return pd.Series(self[np.array([position])].to_numpy()[0], name=self.index[position], dtype=str)

    def lacks(self, columns: np.ndarray) -> np.ndarray:
        """Which rows end before each of these columns, as (rows, columns)."""
        return self._block(columns).is_null().to_numpy(zero_copy_only=False).reshape(len(self), len(columns))

    def is_filled(self, columns: np.ndarray) -> np.ndarray:
        """Which cells of these columns hold anything, as (rows, columns)."""
        return (pc.binary_length(_stripped(self._block(columns))).to_numpy() > 0).reshape(len(self), len(columns))

    def rows_where_all(self, test: Callable[[pa.Array, np.ndarray], pa.Array]) -> pd.Index:
        """The rows whose every cell passes a test, which is given some columns' cells and those columns' positions.

        Few rows do, so the later columns are asked only about those that are left.
        """
        left, done = self, 0
        while len(left) and done < self.width:
            columns = np.arange(done, done := min(4 * done + 1, self.width))
            passes = test(_stripped(left._block(columns)), columns).to_numpy(zero_copy_only=False)
            left = left[passes.reshape(len(left), -1).all(1)]
        return left.index
