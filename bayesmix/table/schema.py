"""How a table's columns are read, kept so that new rows are read the same way."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesmix.errors import DataError, listing
from bayesmix.families import FAMILIES
from bayesmix.families.base import Entry
from bayesmix.table.cells import Cells, Level, as_level


def as_frame(data: object) -> pd.DataFrame:
    """The user's table as a DataFrame with one name for each column."""
    if isinstance(data, str) or hasattr(data, "__fspath__"):
        raise DataError(f"Expected a table, not the path {str(data)!r}. Read the file first, with `bm.read_table`.")
    data = data.to_frame().T if isinstance(data, pd.Series) and data.index.dtype == "str" else data  # a single row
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

    def encode(self, cells: Cells, strict: bool = True) -> np.ndarray:
        """Numbers as they are and levels by position, with NaN for a missing cell."""
        if self.type == "categorical":
            return cells.codes(self.levels, strict)
        values, family = cells.numbers() if strict else cells.parsed[0], FAMILIES[self.type]
        if not strict:
            finite = np.where(np.isinf(values), np.nan, values)
            return np.where(family.rejects(finite), np.nan, finite)
        if (rejected := family.rejects(values)).any():
            raise DataError(
                f"Column {self.name!r} has {listing(map(as_level, np.unique(values[rejected])))} in rows "
                f"{cells.rows(rejected)}, but the type {self.type!r} takes {family.takes}. Correct them or change "
                "the type."
            )
        return values

    @property
    def terms(self) -> list[str]:
        """The names of this column's terms in a regression."""
        return [f"{self.name}: {level}" for level in self.levels[1:]] or [str(self.name)]

    def decode(self, values: np.ndarray) -> np.ndarray | pd.Categorical:
        if not self.levels:
            return values
        return pd.Categorical.from_codes(np.nan_to_num(values, nan=-1).astype(int), pd.Index(self.levels))


@dataclass(frozen=True, repr=False)
class Schema:
    """The modelled columns in the table's order, their structure, and the reason for each column left out."""

    columns: tuple[Column, ...]
    left_out: tuple[tuple[Hashable, str], ...] = ()
    variance: str = "varying"
    correlated: tuple[tuple[Hashable, ...], ...] = ()
    covariates: tuple[Column, ...] = ()
    frequencies: Hashable = None  # the columns that held these, if columns did
    weights: Hashable = None
    others: tuple[Column, ...] = ()  # what was declared of unmodelled columns; the name None stands for any

    @property
    def types(self) -> dict[Hashable, str]:
        """The type of each modelled column, in the form that `types=` takes."""
        return {column.name: column.type for column in self.columns}

    @property
    def stored(self) -> tuple[Column, ...]:
        """The rows of an array of values: the modelled columns, and then the covariates."""
        return self.columns + self.covariates

    @property
    def width(self) -> int:
        return len(self.stored)

    @property
    def groups(self) -> list[np.ndarray]:
        """The positions of each correlated group's columns."""
        return [np.flatnonzero([column.name in group for column in self.columns]) for group in self.correlated]

    @property
    def terms(self) -> list[str]:
        """The terms of the regression of membership on the covariates."""
        return ["intercept", *(term for column in self.covariates for term in column.terms)]

    def encode(self, data: object, strict: bool = True) -> np.ndarray:
        """A table's cells as (columns, rows). Unless `strict`, whatever the model cannot take counts as missing."""
        frame = as_frame(data)
        require(frame, [column.name for column in self.stored], "which the model uses")
        values = np.empty((self.width, len(frame)))
        for position, column in enumerate(self.stored):
            values[position] = column.encode(Cells(frame[column.name], column.missing), strict)
        for group in [] if strict else self.groups:
            values[np.ix_(group, np.isnan(values[group]).any(0))] = np.nan
        self.check_groups(values, frame.index)
        return values

    def check_groups(self, values: np.ndarray, index: pd.Index) -> None:
        for names, group in zip(self.correlated, self.groups, strict=True):
            gaps = np.isnan(values[group])
            if (partial := gaps.any(0) & ~gaps.all(0)).any():
                raise DataError(
                    f"Rows {listing(index[partial][:6].tolist())} have only some of the correlated columns "
                    f"{listing(names)}. Make the whole group missing in those rows, fill them, or do not "
                    "correlate these columns."
                )

    def decode(self, values: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame({column.name: column.decode(row) for column, row in zip(self.stored, values, strict=True)})

    def label(self, entry: Entry) -> tuple[Hashable, Level]:
        """The column's name, and the parameter's name or the level."""
        column = self.columns[entry.column]
        if entry.other >= 0:
            return column.name, column.levels[
                entry.other
            ] if column.levels else f"{entry.parameter} with {self.columns[entry.other].name}"
        return column.name, entry.parameter if entry.at is None else f"{entry.parameter} at {as_level(entry.at)}"

    def to_frame(self) -> pd.DataFrame:
        """How each column was read."""
        grouped = {name: f"correlated group {i + 1}" for i, group in enumerate(self.correlated) for name in group}
        rows = [(c.name, c.type, grouped.get(c.name) or listing(c.levels, 6)) for c in self.columns]
        rows += [(c.name, "covariate", listing(c.levels, 6)) for c in self.covariates]
        rows += [(name, role, "") for role in ("frequencies", "weights") if (name := getattr(self, role)) is not None]
        rows += [(name, "left out", reason) for name, reason in self.left_out]
        return pd.DataFrame(rows, columns=["column", "read as", "detail"]).set_index("column")

    def __repr__(self) -> str:
        return self.to_frame().to_string()

    def _repr_html_(self) -> str:
        return self.to_frame().to_html()
