"""How far a table is from a mixture's assumptions: dependence within clusters, and the shape of numeric columns.

The posterior predictive checks and the bootstrapped residuals both use these statistics.
"""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np

from bayesmix.errors import check_limit
from bayesmix.families.arrays import TINY, Array
from bayesmix.families.mixture import Theta
from bayesmix.fitting.result import Fit

_LARGEST_RESIDUAL = 4.0  # one outlier should not decide a test of shape
_SHRINKAGE = 20  # rows added to each cluster, so that a small one's noisy moments count for little


class Pairs(NamedTuple):
    """The pairs of columns that a model takes to be independent within a cluster."""

    first: Array
    second: Array
    freedom: Array


def pairs_of(fit: Fit) -> Pairs:
    columns = fit.schema.columns
    check_limit("columns for checks of pairs", len(columns), "Name fewer in `columns`.")
    modelled = {pair for group in fit.schema.groups for pair in combinations(group, 2)}
    pairs = [pair for pair in combinations(range(len(columns)), 2) if pair not in modelled]
    first, second = np.array(pairs, int).reshape(-1, 2).T
    freedom = np.array([max(len(column.levels) - 1, 1) for column in columns])
    return Pairs(first, second, freedom[first] * freedom[second])


def dependence(fit: Fit, values: Array, weights: Array, least_expected: float = TINY) -> Array:
    """A chi-squared for each pair of columns, as a matrix. `weights` is each row's weight in each cluster.

    Take each cell's indicators, or its number, less its cluster's mean. Summed over the rows, their products are
    the observed less the expected two-way table, or the covariance left within the clusters. For two
    categorical columns this is Pearson's statistic, and for two numeric ones n times the squared correlation.
    """
    columns = fit.schema.columns
    widths = [len(column.levels) or 1 for column in columns]
    owner = np.repeat(np.arange(len(columns)), widths)
    level = np.concatenate([np.arange(len(c.levels)) if c.levels else [np.nan] for c in columns])[:, None]
    numeric = np.isnan(level)
    slices = list(fit.mixture.slices(values.shape[1], len(owner)))

    def scored(rows: slice) -> tuple[Array, Array]:
        cells = values[owner, rows]
        return np.where(numeric, np.nan_to_num(cells), cells == level), ~np.isnan(cells)

    totals, counts = np.sum([weights[:, rows] @ np.array(scored(rows)).mT for rows in slices], 0)
    excess, expected = np.zeros((2, len(owner), len(owner)))
    for shares, mean, count in zip(weights, totals / (counts + TINY), counts + TINY, strict=True):
        products, both = np.zeros_like(excess), np.zeros((len(columns), len(columns)))
        for rows in slices:
            scores, seen = scored(rows)
            centred, observed = (scores - mean[:, None]) * seen, ~np.isnan(values[: len(columns), rows])
            products += (centred * shares[rows]) @ centred.T
            both += (observed * shares[rows]) @ observed.T
        spread = np.where(numeric[:, 0], products.diagonal() / count, mean)
        excess += products
        expected += both[np.ix_(owner, owner)] * np.outer(spread, spread)
    least = np.where(numeric | numeric.T, np.finfo(float).tiny, least_expected)
    starts = np.cumsum([0, *widths[:-1]])
    return np.add.reduceat(np.add.reduceat(excess**2 / np.maximum(expected, least), starts, 0), starts, 1)


def residuals_of(fit: Fit, theta: Theta, values: Array) -> Iterator[tuple[int, Array]]:
    """Each numeric column's position, and its residuals (clusters, rows) with NaN where there is none."""
    for family in fit.mixture.families:
        if (residuals := family.residuals(theta[family.name], values)) is not None:
            yield from zip(family.columns, residuals.swapaxes(0, 1), strict=True)


def shape(residuals: Array, weights: Array) -> float:
    """Neyman's smooth statistic of a column's residuals: their variance, skewness and kurtosis in each cluster."""
    weights = weights * ~np.isnan(residuals)
    r = np.clip(np.nan_to_num(residuals), -_LARGEST_RESIDUAL, _LARGEST_RESIDUAL)
    square = r * r
    hermite = ((square - 1) / 2**0.5, r * (square - 3) / 6**0.5, (square * (square - 6) + 3) / 24**0.5)
    return float(sum(((weights * term).sum(1) ** 2 / (weights.sum(1) + _SHRINKAGE)).sum() for term in hermite))
