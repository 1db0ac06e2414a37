"""How a table's rows were sampled, and the one sandwich that every covariance under that design uses."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import reduce
from typing import Self

import numpy as np
import scipy

type Terms = Iterable[tuple[slice, np.ndarray]]
"""Each row's term (rows, entries) of a weighted total, one block of rows at a time."""


def _sums(groups: np.ndarray, count: int, weights: np.ndarray, block: np.ndarray) -> np.ndarray:
    return scipy.sparse.csr_array((weights, (groups, np.arange(len(groups)))), (count, len(groups))) @ block


def _signs(counts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Sums of so many random signs."""
    return 2 * rng.binomial(counts.astype(int), 0.5) - counts


@dataclass(frozen=True, eq=False)
class Stages:
    """Strata, in each of which primary sampling units were drawn with replacement."""

    strata: np.ndarray  # each row's, from 0
    units: np.ndarray | None  # each row's, from 0 across the strata, or None if rows were drawn singly
    drawn: np.ndarray  # the units in each stratum of the whole sample, also those with no row in the fit

    def among(self, rows: np.ndarray) -> Self:
        return replace(self, strata=self.strata[rows], units=None if self.units is None else self.units[rows])

    def counts(self, frequencies: np.ndarray) -> tuple[int, int]:
        """The strata and the units that hold rows."""
        return len(np.unique(self.strata)), int(frequencies.sum()) if self.units is None else len(np.unique(self.units))

    def variance_of_total(self, terms: Terms, frequencies: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """That of the units' totals about their stratum's mean. A stratum's only unit is taken about zero."""
        others = np.maximum(self.drawn - 1, 1)
        factors, centring = self.drawn / others, (self.drawn > 1) / others
        if self.units is None:
            squares, totals = np.zeros((2, 1, 1))
            scales = factors[self.strata] * weights**2 / frequencies
            for rows, block in terms:
                squares = squares + (block.T * scales[rows]) @ block
                totals = totals + _sums(self.strata[rows], len(self.drawn), weights[rows], block)
        else:
            _, first, units = np.unique(self.units, return_index=True, return_inverse=True)
            by_unit = reduce(np.add, (_sums(units[rows], len(first), weights[rows], block) for rows, block in terms))
            squares = (by_unit.T * factors[self.strata[first]]) @ by_unit
            totals = _sums(self.strata[first], len(self.drawn), np.ones(len(first)), by_unit)
        return squares - (totals.T * centring) @ totals

    def random_signs(self, frequencies: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """For each row, its unit's sign about the mean sign of the stratum, scaled as in `variance_of_total`."""
        rows = np.arange(len(frequencies))
        _, first, units = np.unique(rows if self.units is None else self.units, return_index=True, return_inverse=True)
        counts, strata = frequencies if self.units is None else np.ones(len(first)), self.strata[first]
        sums, absent = _signs(counts, rng), self.drawn - np.bincount(strata, counts, len(self.drawn))
        means = (np.bincount(strata, sums, len(self.drawn)) + _signs(absent, rng)) / np.maximum(self.drawn, 1)
        factors = np.sqrt(self.drawn / np.maximum(self.drawn - 1, 1))
        return ((sums / counts - (means * (self.drawn > 1))[strata]) * factors[strata])[units]


@dataclass(frozen=True, eq=False)
class SurveyDesign:
    """A row of frequency f is f rows, each with a share of its weight. Without `stages`, rows are independent."""

    frequencies: np.ndarray
    weights: np.ndarray  # frequencies times survey weights, which add up to the effective size
    stages: Stages | None = None

    @property
    def is_weighted(self) -> bool:
        return not np.allclose(self.weights, self.frequencies)

    @property
    def is_complex(self) -> bool:
        """Whether the rows are anything other than independent draws from the model."""
        return self.is_weighted or self.stages is not None

    @property
    def freedom(self) -> float:
        """The degrees of freedom of a variance: the units less the strata."""
        if not self.stages:
            return np.inf
        strata, units = self.stages.counts(self.frequencies)
        return max(units - strata, 1)

    def among(self, rows: np.ndarray) -> "SurveyDesign":
        """Of a subpopulation."""
        return SurveyDesign(self.frequencies[rows], self.weights[rows], self.stages and self.stages.among(rows))

    def variance_of_total(self, terms: Terms) -> np.ndarray:
        if self.stages:
            return self.stages.variance_of_total(terms, self.frequencies, self.weights)
        squares = self.weights**2 / self.frequencies
        return reduce(np.add, ((block.T * squares[rows]) @ block for rows, block in terms))

    def random_change(self, rng: np.random.Generator) -> np.ndarray:
        """Of the weights, under which any weighted total has its `variance_of_total`."""
        if self.stages:
            return self.weights * self.stages.random_signs(self.frequencies, rng)
        return self.weights * _signs(self.frequencies, rng) / self.frequencies

    @property
    def singly(self) -> "SurveyDesign":
        """With the same weights, as if the rows had been drawn one by one."""
        return SurveyDesign(self.frequencies, self.weights)


def sandwich(bread: np.ndarray, meat: np.ndarray) -> np.ndarray:
    """The covariance of a root of estimating equations, from the inverse of their slope and their variance."""
    return bread @ meat @ bread.T
