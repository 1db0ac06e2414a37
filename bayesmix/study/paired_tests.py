"""Tests of whether selectors differ."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats


class Friedman(NamedTuple):
    """Friedman's test with the correction for ties, and Conover's comparisons of the rank sums."""

    statistic: float
    p_value: float  # from the chi-squared distribution
    monte_carlo_p_value: float
    rank_sums: pd.Series
    critical_difference: float

    @property
    def differences(self) -> pd.DataFrame:
        """The row's rank sum less the column's."""
        sums = self.rank_sums
        return pd.DataFrame(np.subtract.outer(sums.to_numpy(), sums.to_numpy()), sums.index, sums.index)


class Cochran(NamedTuple):
    statistic: float
    p_value: float


def _rank_statistic(ranks: np.ndarray) -> np.ndarray:
    """Friedman's statistic of (..., blocks, treatments). It is 0 where every block is one tie."""
    centred = ranks - (ranks.shape[-1] + 1) / 2
    between, total = (centred.sum(-2) ** 2).sum(-1), (centred**2).sum((-2, -1))
    return (ranks.shape[-1] - 1) * between / np.maximum(total, 1e-12)


def friedman(table: pd.DataFrame, *, alpha: float = 0.05, permutations: int = 9999, seed: int = 0) -> Friedman:
    """Rank the columns within each row, the largest highest, and test whether the columns differ.

    Returns:
        The `statistic`, its p-values, the `rank_sums` and their `critical_difference`.

    Examples:
        >>> import bayesmix as bm
        >>> bm.study.friedman(bm.study.paper.published().iloc[3:]).rank_sums.idxmax()
        'AIC3'
    """
    ranks = table.rank(axis=1).to_numpy()
    blocks, treatments = ranks.shape
    statistic = float(_rank_statistic(ranks))
    shuffled = np.random.default_rng(seed).permuted(np.broadcast_to(ranks, (permutations, *ranks.shape)), axis=-1)
    monte_carlo = (1 + (_rank_statistic(shuffled) >= statistic - 1e-9).sum()) / (1 + permutations)
    sums, freedom = ranks.sum(0), (blocks - 1) * (treatments - 1)
    residual = (ranks**2).sum() - (sums**2).sum() / blocks
    critical = stats.t.isf(alpha / 2, freedom) * np.sqrt(2 * blocks * residual / freedom)
    p_value = stats.chi2.sf(statistic, treatments - 1)
    return Friedman(statistic, p_value, monte_carlo, pd.Series(sums, table.columns), critical)


def cochran(hits: pd.DataFrame) -> Cochran:
    """Cochran's Q for hits with a row for each data set. It is Friedman's statistic of binary data.

    Returns:
        The `statistic` and its `p_value`.

    Examples:
        >>> import bayesmix as bm
        >>> results = bm.study.load("results/fonseca2018-posterior")  # in a clone
        >>> bool(bm.study.cochran(results.outcomes()).p_value < 0.001)
        True
    """
    statistic = float(_rank_statistic(hits.astype(int).rank(axis=1).to_numpy()))
    return Cochran(statistic, stats.chi2.sf(statistic, hits.shape[1] - 1))


def mcnemar(hits: pd.DataFrame) -> pd.DataFrame:
    """The exact paired test of each pair of selectors, with Holm's correction over all the pairs.

    Returns:
        For each pair, the data sets that only one got right, and the p-values.

    Examples:
        >>> import bayesmix as bm
        >>> results = bm.study.load("results/fonseca2018-posterior")  # in a clone
        >>> list(bm.study.mcnemar(results.outcomes()[["AIC3", "BIC"]]))
        ['only_first', 'only_second', 'p_value', 'holm_p_value']
    """
    pairs = list(combinations(hits.columns, 2))
    only = np.array([((hits[a] & ~hits[b]).sum(), (hits[b] & ~hits[a]).sum()) for a, b in pairs])
    p_values = np.minimum(2 * stats.binom.cdf(only.min(1), only.sum(1), 0.5), 1)
    order = np.argsort(p_values)
    holm = np.empty(len(pairs))
    holm[order] = np.minimum(np.maximum.accumulate(p_values[order] * np.arange(len(pairs), 0, -1)), 1)
    return pd.DataFrame(
        {"only_first": only[:, 0], "only_second": only[:, 1], "p_value": p_values, "holm_p_value": holm},
        pd.MultiIndex.from_tuples(pairs, names=["first", "second"]),
    )
