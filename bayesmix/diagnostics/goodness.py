"""G-squared and chi-squared for a table of categories, whose cells may be missing at random.

With missing cells, the model is set against the saturated one, which EM fits to the same incomplete rows (Fuchs,
1982). What is left, between the saturated model and each pattern's own table, tests whether cells are missing
completely at random. The model does not assume that they are. As in Mplus, both statistics are split in this way,
although only G-squared keeps its distribution if they are not.
"""

from functools import cache

import numpy as np
from scipy import sparse

from bayesmix.model.density import Density

MOST_COMPLETIONS = 50_000
"""The most ways in all to fill the missing cells of a table's distinct rows, for the saturated model."""

_TOLERANCE = 1e-7
_MOST_STEPS = 5000


def count_completions(values: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """The number of ways to fill each row's missing cells."""
    return np.exp(np.minimum(np.log(levels) @ np.isnan(values), 600)).round()


def _completions(values: np.ndarray, levels: np.ndarray) -> sparse.csr_array:
    """Which complete rows could lie behind each of the given ones, as (rows, complete rows)."""
    owners, filled = np.arange(values.shape[1]), values
    for column, count in enumerate(levels):
        copies = np.where(np.isnan(filled[column]), count, 1)
        owners, filled = owners.repeat(copies), filled.repeat(copies, 1)
        gaps = np.isnan(filled[column])
        filled[column, gaps] = np.arange(gaps.sum()) % count
    which = np.unique(filled, axis=1, return_inverse=True)[1]
    return sparse.csr_array((np.ones(len(owners)), (owners, which.ravel())))


def _saturated(behind: sparse.csr_array, counts: np.ndarray) -> np.ndarray:
    """The maximum-likelihood probabilities of the complete rows."""
    back, probabilities = behind.T.tocsr(), np.full(behind.shape[1], 1 / behind.shape[1])
    last = -np.inf
    for _ in range(_MOST_STEPS):
        fitted = behind @ probabilities
        if (log_likelihood := counts @ np.log(fitted)) - last < _TOLERANCE:
            break
        probabilities, last = probabilities * (back @ (counts / fitted)) / counts.sum(), log_likelihood
    return probabilities


def _statistics(counts: np.ndarray, log_expected: np.ndarray) -> np.ndarray:
    """G-squared and chi-squared, from the cells that hold rows."""
    log_ratio = np.log(counts) - log_expected
    return np.array([2 * counts @ log_ratio, counts @ np.expm1(np.minimum(log_ratio, 600))])


def goodness(density: Density, values: np.ndarray, counts: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """The two statistics of distinct rows for the model, and then the two for missing completely at random."""
    pattern = np.unique(np.isnan(values), axis=1, return_inverse=True)[1].ravel()
    log_totals = np.log(np.bincount(pattern, counts))[pattern]
    together = _statistics(counts, log_totals + density.log_likelihoods(values))
    if not np.isnan(values).any():
        return np.append(together, [0.0, 0.0])
    behind = _completions(values, levels)
    mcar = _statistics(counts, log_totals + np.log(behind @ _saturated(behind, counts)))
    return np.append(np.maximum(together - mcar, 0), mcar)


def degrees_of_freedom(values: np.ndarray, levels: np.ndarray, n_parameters: int) -> np.ndarray:
    """Those of `goodness`. The saturated model has a parameter for each set of columns that some row has together."""
    patterns = np.unique(~np.isnan(values), axis=1)
    free_cells = np.exp(np.minimum(np.log(levels) @ patterns, 600)).round() - 1
    saturated = free_cells.max() if patterns.all(0).any() else _estimable(patterns.T, levels)
    return np.repeat([saturated - n_parameters, free_cells.sum() - saturated], 2)


def _estimable(patterns: np.ndarray, levels: np.ndarray) -> float:
    """The log-linear terms that lie within some pattern (patterns, columns), without the constant."""

    @cache
    def terms(column: int, alive: frozenset[int]) -> float:
        if not alive or column == len(levels):
            return float(bool(alive))
        having = frozenset(pattern for pattern in alive if patterns[pattern, column])
        return terms(column + 1, alive) + (levels[column] - 1) * terms(column + 1, having)

    return terms(0, frozenset(range(len(patterns)))) - 1


def skipped_question(values: np.ndarray, counts: np.ndarray, levels: np.ndarray) -> tuple[int, int] | None:
    """A column, and another that no row has at one of its levels, although chance would give it ten such rows."""
    observed = ~np.isnan(values) * counts
    for column, count in enumerate(levels):
        at_level = values[column] == np.arange(count)[:, None]
        expected = np.outer(at_level @ counts, observed.sum(1) / counts.sum())
        if len(never := np.argwhere((at_level @ observed.T == 0) & (expected >= 10))):
            return column, int(never[0, 1])
    return None
