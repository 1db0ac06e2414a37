"""How far a table is from a mixture's assumptions: dependence within clusters, and the shape of numeric columns.

The posterior predictive checks and the bootstrapped residuals both use these statistics.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from bayesmix.errors import check_limit
from bayesmix.families.arrays import TINY
from bayesmix.fitting.result import Fit
from bayesmix.model.density import Density

_LARGEST_RESIDUAL = 4.0  # one outlier should not decide a test of shape
_SHRINKAGE = 20  # rows added to each cluster, so that a small one's noisy moments count for little


class Pairs(NamedTuple):
    """The pairs of columns whose dependence within a cluster has no parameter of its own."""

    first: np.ndarray
    second: np.ndarray
    freedom: np.ndarray


def pairs_of(fit: Fit) -> Pairs:
    columns = fit.schema.columns
    check_limit("columns for checks of pairs", len(columns), "Name fewer in `columns`.")
    modelled = set(map(frozenset, fit.structure.dependent_pairs))
    pairs = [
        (a, b) for a, b in combinations(range(len(columns)), 2) if {columns[a].name, columns[b].name} not in modelled
    ]
    first, second = np.array(pairs, int).reshape(-1, 2).T
    freedom = np.array([max(len(column.levels) - 1, 1) for column in columns])
    return Pairs(first, second, freedom[first] * freedom[second])


class Association(NamedTuple):
    """What is left between each two scores within the clusters. A score is a level's indicator, or a number.

    For two levels, `excess` is the observed less the `expected` count. Where a number is involved it is the
    sum of products about the clusters' means, and `expected` is that sum's variance under independence.
    """

    excess: np.ndarray
    expected: np.ndarray
    of_levels: np.ndarray
    starts: np.ndarray  # where each column's scores begin

    def _by_column(self, terms: np.ndarray) -> np.ndarray:
        return np.add.reduceat(np.add.reduceat(terms, self.starts, 0), self.starts, 1)

    def chi_squared(self, least_expected: float = TINY) -> np.ndarray:
        """For each pair of columns: Pearson's statistic, or for numbers n times the squared correlation."""
        least = np.where(self.of_levels, least_expected, np.finfo(float).tiny)
        return self._by_column(self.excess**2 / np.maximum(self.expected, least))

    def deviance(self, n: float) -> np.ndarray:
        """For each pair of columns, what modelling its dependence would save."""
        expected = np.where(self.of_levels, self.expected, 0) + TINY
        observed = np.maximum(np.where(self.of_levels, self.excess, 0) + expected, TINY)
        of_tables = self._by_column(2 * (observed * np.log(observed / expected) - observed + expected))
        of_numbers = -n * np.log1p(-np.minimum(self.chi_squared() / n, 0.99))
        return np.where(self.of_levels[np.ix_(self.starts, self.starts)], of_tables, of_numbers)


def association(fit: Fit, density: Density, values: np.ndarray, weights: np.ndarray) -> Association:
    """What `density` leaves. `weights` (clusters, rows) is each row's weight in each cluster."""
    columns = fit.schema.columns
    widths = [len(column.levels) or 1 for column in columns]
    owner = np.repeat(np.arange(len(columns)), widths)
    level = np.concatenate([np.arange(len(c.levels)) if c.levels else [np.nan] for c in columns])[:, None]
    numeric = np.isnan(level)
    slices = density.slices(values.shape[1], len(owner))

    def scored(innovations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        cells = innovations[owner]
        return np.where(numeric, np.nan_to_num(cells), cells == level), ~np.isnan(cells)

    excess, expected = np.zeros((2, len(owner), len(owner)))
    for cluster, shares in enumerate(weights):
        if cluster == 0 or fit.structure.varying_slopes:
            innovations = density.innovations(values, cluster)
        total, count = np.sum([np.array(scored(innovations[:, rows])) @ shares[rows] for rows in slices], 0)
        mean = total / (count := count + TINY)
        products, both = np.zeros_like(excess), np.zeros((len(columns), len(columns)))
        for rows in slices:
            scores, seen = scored(innovations[:, rows])
            centred, observed = (scores - mean[:, None]) * seen, ~np.isnan(innovations[: len(columns), rows])
            products += (centred * shares[rows]) @ centred.T
            both += (observed * shares[rows]) @ observed.T
        spread = np.where(numeric[:, 0], products.diagonal() / count, mean)
        implied = np.zeros_like(excess)  # through other columns of a log-linear table
        for (a, b), tables in density.dependence.items():
            implied[np.ix_(owner == a, owner == b)] = tables[cluster]
        pairs, implied = both[np.ix_(owner, owner)], implied + implied.T
        excess += products - pairs * implied
        expected += pairs * (np.outer(spread, spread) + implied)
    return Association(excess, expected, ~(numeric | numeric.T), np.cumsum([0, *widths[:-1]]))


def shape(residuals: np.ndarray, weights: np.ndarray) -> float:
    """Neyman's smooth statistic of a column's residuals: their variance, skewness and kurtosis in each cluster."""
    weights = weights * ~np.isnan(residuals)
    r = np.clip(np.nan_to_num(residuals), -_LARGEST_RESIDUAL, _LARGEST_RESIDUAL)
    square = r * r
    hermite = ((square - 1) / 2**0.5, r * (square - 3) / 6**0.5, (square * (square - 6) + 3) / 24**0.5)
    return float(sum(((weights * term).sum(1) ** 2 / (weights.sum(1) + _SHRINKAGE)).sum() for term in hermite))
