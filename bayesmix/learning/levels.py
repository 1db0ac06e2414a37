"""Categorical columns in the search: which are common, and which pairs depend on each other."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesmix.families.arrays import TINY
from bayesmix.learning import costs


@dataclass(frozen=True, eq=False)
class Levels:
    """Categorical columns, and the gates of hurdle columns, as indicators of their levels."""

    positions: np.ndarray  # of the columns in the table
    indicators: np.ndarray  # (levels, rows)
    membership: np.ndarray  # (columns, levels): which are whose
    weights: np.ndarray
    stated_common: np.ndarray
    may_pair: np.ndarray  # (columns, columns)

    @cached_property
    def freedom(self) -> np.ndarray:
        return self.membership.sum(1) - 1

    @cached_property
    def _together(self) -> np.ndarray:
        return (self.indicators * self.weights) @ self.indicators.T

    def _probabilities(self, counts: np.ndarray) -> np.ndarray:
        return counts / (counts @ self.membership.T @ self.membership)

    def counts(self, shares: np.ndarray) -> np.ndarray:
        return shares @ self.indicators.T + TINY

    def log_probabilities(self, counts: np.ndarray, common: np.ndarray) -> np.ndarray:
        return np.log(self._probabilities(np.where(common @ self.membership > 0, counts.sum(0), counts)))

    def choose_common(self, counts: np.ndarray) -> np.ndarray:
        """The columns whose differences between the clusters gain less than they cost."""
        ratios = self._probabilities(counts) / self._probabilities(counts.sum(0))
        gain = self.membership @ (counts * np.log(ratios)).sum(0)
        return gain < costs.AIC3 * (len(counts) - 1) * self.freedom

    def pair_gains(self, counts: np.ndarray) -> np.ndarray:
        """What each pair of columns would gain by one association for all the clusters."""
        own, observed, probabilities = self.membership, self._together + TINY, self._probabilities(counts)
        expected = (probabilities.T * counts.sum(1)) @ probabilities
        for _ in range(2):  # to the margins of the rows that have both columns
            expected = (expected * ((observed @ own.T) / (expected @ own.T) @ own)).T
        return own @ (observed * np.log(observed / expected) - observed + expected) @ own.T

    def choose_pairs(self, counts: np.ndarray, taken: np.ndarray, candidates: int) -> list[tuple[int, int]]:
        """Pairs that depend on each other within the clusters, strongest first, with no column in two.

        A web of links would absorb what the clusters should carry. `taken` columns are left out.
        """
        is_open = np.triu(self.may_pair & ~taken & ~taken[:, None], 1)
        if not is_open.any():
            return []
        gain = self.pair_gains(counts)
        cost = costs.discovery(self.weights.sum(), candidates, np.outer(self.freedom, self.freedom))
        net, pairs = np.where(is_open, gain - cost, 0), []
        while net.max() > 0:
            a, b = np.unravel_index(net.argmax(), net.shape)
            pairs.append((int(a), int(b)))
            net[[a, b]] = net[:, [a, b]] = 0
        return pairs
