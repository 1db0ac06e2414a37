"""How a table's columns are read, kept so that new rows are read the same way."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from bayesmix.errors import DataError, listing
from bayesmix.families import FAMILIES
from bayesmix.families.entries import Entry
from bayesmix.table.cells import Cells
from bayesmix.table.frames import as_frame, numbered, under_names
from bayesmix.table.levels import Labels, Level, as_level, key
from bayesmix.table.numbers import Notation, check_unit
from bayesmix.table.source import as_written

type Sampling = tuple[tuple[str, Hashable, tuple[Level, ...]], ...]
"""For the strata, the units and the subpopulation: the keyword, the column or None for an array, and any levels."""


@dataclass(frozen=True)
class Column:
    """How one column is read. Before a fit, it holds what the user declared, and its type may be ""."""

    name: Hashable
    type: str = ""
    levels: tuple[Level, ...] = ()  # empty unless its type has levels
    missing: tuple[Level, ...] = ()
    labels: Labels = ()
    notation: Notation = field(default_factory=Notation)
    tick: Level | None = None  # for a tick box, what stands for True. An empty cell is then False
    title: str = ""  # the variable label of SPSS, Stata or SAS

    @property
    def has_levels(self) -> bool:
        """Whether its type is one with levels."""
        return bool(self.type) and FAMILIES[self.type].has_levels

    def cells(self, frame: pd.DataFrame) -> Cells:
        """This column of a table, to be read with these codes, labels and decimal mark."""
        written = as_written(frame, self.name)
        written = replace(written, marks=written.marks.with_model(self.notation), labels=written.labels or self.labels)
        missing = {*map(key, self.missing)}
        coded = tuple(side for pair in self.labels if missing & {*map(key, pair)} for side in pair)
        numeric = bool(self.type and not self.has_levels) or any(isinstance(level, float) for level in self.levels)
        return Cells(written, self.missing + coded, self.levels, numeric)

    def encode(self, cells: Cells, strict: bool = True) -> np.ndarray:
        """Numbers as they are and levels by position, with NaN for a missing cell."""
        if self.tick is not None:
            positions = cells.codes((False, True, self.tick), strict)
            return np.nan_to_num(positions).clip(max=1)
        if self.notation.unit is not None:
            check_unit(self.name, self.notation, cells.notation, cells.parsed[0])
        if self.has_levels:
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

    @property
    def detail(self) -> str:
        """The levels, the unit and the missing codes, in words."""
        details = ["ticked or empty"] if self.tick is not None else [listing(self.levels, 6)] if self.levels else []
        details += [f"in {self.notation.unit}"] if self.notation.unit else []
        details += ["decimal comma"] if self.notation.decimal == "," else []
        details += [f"missing: {listing(self.missing)}"] if self.missing else []
        return "; ".join(details)

    def decode(self, values: np.ndarray) -> np.ndarray | pd.Categorical:
        if not self.levels:
            return values
        return pd.Categorical.from_codes(np.nan_to_num(values, nan=-1).astype(int), pd.Index(self.levels))


def titles_of(columns: Sequence[Column]) -> dict[Hashable, str]:
    """Each column's variable label, or else its name. A label that two share is followed by the name."""
    uses = Counter(column.title or str(column.name) for column in columns)
    return {
        c.name: str(c.name) if not c.title else c.title if uses[c.title] == 1 else f"{c.title} ({c.name})"
        for c in columns
    }


def describe(role: str, column: Column) -> tuple[Hashable, str, str]:
    """A row of the table that says how columns were read, for a column that is not modelled."""
    kind = "categorical" if column.levels else "numeric"
    return column.name, role, f"{kind}: {column.detail}" if column.detail else kind


def as_description(rows: list[tuple[Hashable, str, str]]) -> pd.DataFrame:
    return pd.DataFrame(rows, columns=["column", "read as", "detail"]).set_index("column")


@dataclass(frozen=True, repr=False)
class Schema:
    """The modelled columns in the table's order, and the reason for each column left out."""

    columns: tuple[Column, ...]
    left_out: tuple[tuple[Hashable, str], ...] = ()
    covariates: tuple[Column, ...] = ()
    frequencies: Column | None = None  # the columns that held these, if columns did
    weights: Column | None = None
    declared: tuple[Column, ...] = ()  # of the other columns; the name None stands for any
    has_groups: bool = False  # the last of the covariates then holds them
    sampling: Sampling = ()

    @property
    def groups(self) -> Column | None:
        """The column of known groups."""
        return self.covariates[-1] if self.has_groups else None

    @property
    def types(self) -> dict[Hashable, str]:
        """The type of each modelled column, in the form that `types=` takes."""
        return {column.name: column.type for column in self.columns}

    @property
    def stored(self) -> tuple[Column, ...]:
        """The rows of an array of values: the modelled columns, and then the covariates."""
        return self.columns + self.covariates

    @property
    def needed(self) -> list[Hashable]:
        """The names of every column that a fit reads, with those of its frequencies and its survey design."""
        names = [column.name for column in (*self.stored, self.frequencies, self.weights) if column]
        return list(dict.fromkeys([*names, *(name for _, name, _ in self.sampling if name is not None)]))

    @property
    def titles(self) -> dict[Hashable, str]:
        """What to call each stored column in a report."""
        return titles_of(self.stored)

    @property
    def levels(self) -> dict[Hashable, tuple[Hashable, ...]]:
        """Each modelled column's levels, which for a numeric one are none."""
        return {column.name: column.levels for column in self.columns}

    @property
    def width(self) -> int:
        return len(self.stored)

    @property
    def terms(self) -> list[str]:
        """The terms of the regression of membership on the covariates."""
        return ["intercept", *(term for column in self.covariates for term in column.terms)]

    def encode(self, data: object, strict: bool = True) -> np.ndarray:
        """A table's cells as (columns, rows). Unless `strict`, whatever the model cannot take counts as missing."""
        frame = under_names(numbered(as_frame(data)), [column.name for column in self.stored])
        values = np.empty((self.width, len(frame)))
        for position, column in enumerate(self.stored):
            values[position] = column.encode(column.cells(frame), strict)
        self.finish(values)
        return values

    def finish(self, values: np.ndarray) -> None:
        """Empty tick boxes are no answer in a row that has no other answer."""
        boxes = np.array([column.tick is not None for column in self.columns])
        if boxes.any() and not boxes.all():
            modelled = values[: len(boxes)]
            modelled[:, np.isnan(modelled[~boxes]).all(0) & ~modelled[boxes].any(0)] = np.nan

    def is_empty(self, values: np.ndarray) -> np.ndarray:
        """Which rows have every modelled cell missing."""
        return np.isnan(values[: len(self.columns)]).all(0)

    def decode(self, values: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame({column.name: column.decode(row) for column, row in zip(self.stored, values, strict=True)})

    def label(self, entry: Entry) -> tuple[Hashable, Level]:
        """The column's name, and the parameter's name or the level."""
        column, words = self.columns[entry.column], entry.words or entry.quantity.name
        if entry.cell:
            names = " & ".join(str(self.columns[position].name) for position, _ in entry.cell)
            return names, f"{words} {' & '.join(str(self.columns[c].levels[level]) for c, level in entry.cell)}"
        if entry.other:
            other, level = self.columns[entry.other.column], entry.other.level
            return column.name, f"{words} {other.name}" + ("" if level is None else f": {other.levels[level]}")
        return column.name, words if entry.level is None else column.levels[entry.level]

    def to_frame(self) -> pd.DataFrame:
        """How each column was read."""
        rows = [(column.name, column.type, column.detail) for column in self.columns]
        rows += [describe("groups" if column is self.groups else "covariate", column) for column in self.covariates]
        rows += [describe(role, column) for role in ("frequencies", "weights") if (column := getattr(self, role))]
        rows += [(name, keyword, listing(levels)) for keyword, name, levels in self.sampling if name is not None]
        return as_description(rows + [(name, "left out", reason) for name, reason in self.left_out])

    def __repr__(self) -> str:
        return self.to_frame().to_string()

    def _repr_html_(self) -> str:
        return self.to_frame().to_html()
