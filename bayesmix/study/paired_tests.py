"""Tests of whether selectors differ."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from bayesmix.uncertainty.monte_carlo import error_over_cells
from bayesmix.uncertainty.wald import holm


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
    ranks = table.dropna().rank(axis=1).to_numpy()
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
    """Cochran's Q for hits with a row for each data set. It is Friedman's statistic, so any measure will do.

    Returns:
        The `statistic` and its `p_value`.

    Examples:
        >>> import bayesmix as bm
        >>> results = bm.study.load("results/fonseca2018-posterior")  # in a clone
        >>> bool(bm.study.cochran(results.outcomes()).p_value < 0.001)
        True
    """
    statistic = float(_rank_statistic(hits.dropna().astype(float).rank(axis=1).to_numpy()))
    return Cochran(statistic, stats.chi2.sf(statistic, hits.shape[1] - 1))


def mcnemar(hits: pd.DataFrame) -> pd.DataFrame:
    """The exact paired test of each pair of selectors, with Holm's correction over all the pairs.

    For a measure it is the sign test, of the data sets on which each scored higher.

    Returns:
        For each pair, the data sets that only one got right, and the p-values.

    Examples:
        >>> import bayesmix as bm
        >>> results = bm.study.load("results/fonseca2018-posterior")  # in a clone
        >>> list(bm.study.mcnemar(results.outcomes()[["AIC3", "BIC"]]))
        ['only_first', 'only_second', 'p_value', 'holm_p_value']
    """
    pairs = list(combinations(hits.columns, 2))
    only = np.reshape([((hits[a] > hits[b]).sum(), (hits[b] > hits[a]).sum()) for a, b in pairs], (-1, 2))
    p_values = np.minimum(2 * stats.binom.cdf(only.min(1), only.sum(1), 0.5), 1)
    return pd.DataFrame(
        {"only_first": only[:, 0], "only_second": only[:, 1], "p_value": p_values, "holm_p_value": holm(p_values)},
        pd.MultiIndex.from_tuples(pairs, names=["first", "second"]),
    )


def differences(outcomes: pd.DataFrame) -> pd.DataFrame:
    """Each pair of selectors' mean difference on the same data sets, with the design's cells fixed.

    Returns:
        For each pair, the first less the second, its Monte Carlo standard error, and the p-values of their ratio.

    Examples:
        >>> import bayesmix as bm
        >>> results = bm.study.load("results/fonseca2018-posterior")  # in a clone
        >>> list(bm.study.differences(results.outcomes()[["AIC3", "BIC"]]))
        ['difference', 'mcse', 'p_value', 'holm_p_value']
    """
    values, pairs = outcomes.astype(float), list(combinations(outcomes.columns, 2))
    gaps = [(values[a] - values[b]).dropna() for a, b in pairs]
    means, errors = np.reshape([(gap.mean(), error_over_cells(gap)) for gap in gaps], (-1, 2)).T
    p_values = 2 * stats.norm.sf(np.abs(means) / (errors + 1e-12))
    return pd.DataFrame(
        {"difference": means, "mcse": errors, "p_value": p_values, "holm_p_value": holm(p_values)},
        pd.MultiIndex.from_tuples(pairs, names=["first", "second"]),
    )
