"""What a file said that a DataFrame of numbers and categories cannot: the cells as written, and value labels."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesmix.table.levels import Labels, Level
from bayesmix.table.numbers import Marks

FORMULA = r"\s*[=+\-@]|[\t\r]"
"""How text begins that a spreadsheet would run. It is written after an apostrophe, which reading removes."""


class Percentage(float):
    """A number that a workbook shows as a percentage: 12 for 12%."""

    def __str__(self) -> str:
        return f"{float(self):.12g}%"


@dataclass(frozen=True)
class Written:
    """One column as its file has it."""

    cells: pd.Series
    marks: Marks = field(default_factory=Marks)
    labels: Labels = ()
    missing: tuple[Level, ...] = ()  # the codes that the file declares missing, whose cells are already empty
    reasons: pd.Series | None = None  # what those cells held, such as "Refused", by the rows of `cells`
    under_question: bool = False  # one of several columns under a single heading, as tick boxes are
    title: str = ""  # its variable label

    def take(self, rows: slice | np.ndarray, like: pd.Series) -> Self:
        """Some of its rows, with the index and the name of another column."""
        reasons = None if self.reasons is None else self.reasons.iloc[rows].set_axis(like.index)
        return replace(self, cells=self.cells.iloc[rows].set_axis(like.index).rename(like.name), reasons=reasons)


class Source(str):
    """A file's format in words, which carries the file's columns in a DataFrame's `attrs["source"]`.

    pandas copies `attrs` at every step and writes them into Parquet and pickle files. As a string this costs
    nothing to copy, and only the words are ever stored, so that a column that the user dropped stays dropped.
    """

    columns: Mapping[Hashable, Written]
    read: pd.DataFrame  # what the user was given

    @classmethod
    def of(cls, words: str, columns: Mapping[Hashable, Written], read: pd.DataFrame) -> Self:
        source = cls(words)
        source.columns, source.read = columns, read.copy(deep=False)
        return source

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)


def as_written(frame: pd.DataFrame, name: Hashable) -> Written:
    """A column as its file had it, or as it is if it is from no file or the user has changed it."""
    given, source = frame[name], frame.attrs.get("source")
    if not isinstance(source, Source):
        return Written(given)
    position = frame.columns.get_loc(name)
    was_renamed = name not in source.columns
    if was_renamed and position >= len(source.columns):
        return Written(given)
    original = source.read.columns[position] if was_renamed else name
    column, read = source.columns[original], source.read[original]
    if given.equals(read):
        return column.take(slice(None), given)
    rows = read.index.get_indexer(given.index) if given.index.dtype == read.index.dtype else None
    if rows is not None and (rows >= 0).all() and given.equals(read.iloc[rows]):
        return column.take(rows, given)
    if was_renamed or not _holds_only(given, read):
        return Written(given)
    if column.labels or column.missing:
        cells = given
    else:  # the rows were sorted, renumbered or blanked, so each value takes its first spelling
        first = (~read.duplicated() & read.notna()).to_numpy()
        cells = given.map(pd.Series(column.cells[first].array, read[first].array))
    return replace(column, cells=cells.set_axis(given.index).rename(name), reasons=None)


def _holds_only(given: pd.Series, read: pd.Series) -> bool:
    same_kind = isinstance(given.dtype, pd.CategoricalDtype) == isinstance(read.dtype, pd.CategoricalDtype)
    is_plain = given.dtype != object and (given.dtype == bool) == (read.dtype == bool)
    return same_kind and is_plain and bool(given.dropna().isin(read).all())
