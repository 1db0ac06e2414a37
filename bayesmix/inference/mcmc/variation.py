"""The partition nearest to some drawn ones in variation of information (Meila, 2007).

Everything is worked out from tables of counts, so time and memory grow in proportion to the rows.
"""

from itertools import combinations

import numpy as np
from scipy.special import xlogy

_LEAST_WEIGHT = 1e-6  # a row that stands for none still goes where it would cost least


def _n_log_n(counts: np.ndarray) -> np.ndarray:
    return xlogy(counts, np.maximum(counts, 1e-300))


def _tables(drawn: np.ndarray, groups: np.ndarray, weights: np.ndarray, size: int) -> np.ndarray:
    """The rows in each group of the estimate and of each drawn partition, as (draws, groups, groups)."""
    return np.array([np.bincount(groups * size + own, weights, size**2) for own in drawn]).reshape(-1, size, size)


def _loss(tables: np.ndarray) -> float:
    """n times the mean variation of information, less what does not depend on the estimate."""
    return float(_n_log_n(tables[0].sum(1)).sum() - 2 * _n_log_n(tables).sum((1, 2)).mean())


def _costs(tables: np.ndarray, drawn: np.ndarray, groups: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """What each row would add to the loss in each group (groups, rows), if the other rows stayed."""
    is_own = (groups == np.arange(tables.shape[1])[:, None]) * weights

    def added(counts: np.ndarray) -> np.ndarray:
        return _n_log_n(counts - is_own + weights) - _n_log_n(counts - is_own)

    shared = sum(added(table[:, own]) for table, own in zip(tables, drawn, strict=True))
    return added(tables[0].sum(1, keepdims=True)) - 2 * shared / len(drawn)


def _moved(tables: np.ndarray, drawn: np.ndarray, groups: np.ndarray, weights: np.ndarray) -> np.ndarray | None:
    """The groups with the rows moved that gain by it, or as many of those as still gain together."""
    costs = _costs(tables, drawn, groups, weights)
    gains = costs[groups, np.arange(len(groups))] - costs.min(0)
    movers = np.argsort(-gains, kind="stable")[: np.count_nonzero(gains > 1e-3 * weights)]
    while len(movers):
        trial = groups.copy()
        trial[movers] = costs.argmin(0)[movers]
        if _loss(_tables(drawn, trial, weights, tables.shape[1])) < _loss(tables):
            return trial
        movers = movers[: len(movers) // 2]
    return None


def _merged(tables: np.ndarray, groups: np.ndarray, k: int) -> np.ndarray | None:
    """The groups with the two clusters joined that gain most by it."""
    best, least = None, _loss(tables) - 1e-9
    for first, second in combinations(range(k), 2):
        joined = tables.copy()
        joined[:, first], joined[:, second] = tables[:, first] + tables[:, second], 0
        if (loss := _loss(joined)) < least:
            best, least = np.where(groups == second, first, groups), loss
    return best


def least_variation(drawn: np.ndarray, start: np.ndarray, weights: np.ndarray, k: int) -> np.ndarray:
    """A local minimum, by merges and moves from the `start`. Groups count from 0, and group `k` is the noise."""
    groups, weights = start, np.maximum(weights, _LEAST_WEIGHT)
    while True:
        tables = _tables(drawn, groups, weights, k + 1)
        if (better := _moved(tables, drawn, groups, weights)) is None and (
            better := _merged(tables, groups, k)
        ) is None:
            return groups
        groups = better
