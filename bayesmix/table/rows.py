"""A table as the engine takes it: the rows that count, and their weights."""

import hashlib
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from bayesmix.errors import DataError, check_limit
from bayesmix.frozen import Frozen, freeze
from bayesmix.table.design import SurveyDesign
from bayesmix.table.repetition import copied_columns, notes_on_copies, repeated_rows
from bayesmix.table.schema import Schema


@dataclass(frozen=True, eq=False)
class Table(Frozen):
    """The rows that a model is fitted to: those with a positive weight, an observed cell and every covariate."""

    _frame: pd.DataFrame
    positions: np.ndarray  # where the rows used are in `frame`
    values: np.ndarray  # (columns, rows), NaN where missing
    design: SurveyDesign
    schema: Schema
    notes: tuple[str, ...]
    weightless: tuple[np.ndarray, np.ndarray] | None = None  # the positions and frequencies of rows of weight 0
    dropped: tuple[tuple[str, float], ...] = ()  # why rows do not enter the fit, and how many

    @classmethod
    def of_values(cls, schema: Schema, values: np.ndarray) -> Self:
        """Simulated rows, which have no frame behind them."""
        ones = np.ones(values.shape[1])
        return cls(pd.DataFrame(), np.arange(len(ones)), values, SurveyDesign(ones, ones), schema, ())

    def among(self, rows: np.ndarray) -> "Table":
        """Some of its rows, with the weights and the design that they have here."""
        return Table(self._frame, self.positions[rows], self.values[:, rows], self.design.among(rows), self.schema, ())

    @property
    def frame(self) -> pd.DataFrame:
        """Every row and column, as given. pandas copies on write, so edits to this do not reach the table."""
        return self._frame.copy(deep=False)

    @property
    def n(self) -> float:
        """The n of every criterion."""
        return float(self.weights.sum())

    @cached_property
    def respondents(self) -> float:
        """The rows of the fit, and those that lack only a positive weight. Mplus scales the weights to this."""
        if not self.weightless:
            return float(self.frequencies.sum())
        positions, frequencies = self.weightless
        values = self.schema.encode(self._frame.iloc[positions], strict=False)
        usable = ~self.schema.is_empty(values) & ~np.isnan(values[len(self.schema.columns) :]).any(0)
        return float(self.frequencies.sum() + frequencies @ usable)

    @property
    def frequencies(self) -> np.ndarray:
        return self.design.frequencies

    @property
    def weights(self) -> np.ndarray:
        return self.design.weights

    def repeats(self, purpose: str) -> np.ndarray:
        """As `by_frequency`, for methods that take every row for a draw from the model."""
        if self.design.is_complex:
            raise DataError(
                f"{purpose} cannot use survey weights, strata or sampling units: such rows are not independent draws "
                "from the model, so its stated uncertainty would be wrong. The criteria, the standard errors, the "
                "residuals and the VLMR test allow for the design."
            )
        return self.by_frequency(purpose)

    def by_frequency(self, purpose: str) -> np.ndarray:
        """Each row's position, as many times as its frequency."""
        check_limit("rows for simulation", self.frequencies.sum(), f"{purpose} treats each row singly: use a sample.")
        return np.repeat(np.arange(len(self.frequencies)), self.frequencies.astype(int))

    @cached_property
    def _repeated(self) -> tuple[Iterable[tuple[int, int]], Iterable[str]]:
        distinct, repeats = merge_rows(self.values, np.ones(len(self.weights)))
        return freeze(
            (copied_columns(self.schema, self.values), repeated_rows(self.schema, distinct, repeats.astype(int)))
        )

    def repetitions(self, modelled: Iterable[tuple[Hashable, Hashable]]) -> list[str]:
        """Notes on rows that repeat others, and on columns that do unless their dependence is `modelled`."""
        copies, on_rows = self._repeated
        return [*notes_on_copies(self.schema, copies, modelled), *on_rows]

    @cached_property
    def digest(self) -> str:
        """The same for tables with the same modelled cells and design, in any order of rows and columns."""
        order = np.argsort([str(column.name) for column in self.schema.columns])
        rows = pd.util.hash_pandas_object(pd.DataFrame(self.values[order].T, copy=False), index=False).to_numpy()
        total = (rows * pd.util.hash_array(self.weights.astype(np.float32))).sum()
        labels = sorted(repr((column.name, column.levels)) for column in self.schema.stored)
        stages = self.design.stages and self.design.stages.counts(self.frequencies)
        return hashlib.sha256(repr((total, labels, stages)).encode()).hexdigest()[:16]

    @cached_property
    def distinct(self) -> tuple[np.ndarray, np.ndarray]:
        """The values and weights with identical rows merged."""
        return freeze(merge_rows(self.values, self.weights))


def merge_rows(values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Keep the first of each set of identical rows, with the weight of them all."""
    groups = np.zeros(len(weights), int)
    for column in values:
        codes, distinct = pd.factorize(column, use_na_sentinel=False)
        groups, found = pd.factorize(groups * len(distinct) + codes)
        if len(found) == len(weights):
            return values, weights
    return values[:, np.unique(groups, return_index=True)[1]], np.bincount(groups, weights)
