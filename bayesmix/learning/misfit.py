"""What is still wrong with a candidate: columns of another shape, and categorical pairs that still depend."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, ndtr

from bayesmix.families.arrays import TINY
from bayesmix.learning import costs
from bayesmix.learning.candidate import Candidate, on_copies
from bayesmix.learning.space import Space

_BINS = 24
_ALPHA = 0.01  # for all the pairs together


class Misfit(NamedTuple):
    faults: int
    tailed: np.ndarray  # which of the graphs' columns
    gain: float  # in log-likelihood, if the columns at fault could have any shape in each cluster


def _shape(residuals: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The squared skewness and the kurtosis along the last axis."""
    square, rows = residuals * residuals, shares.sum(-1) + TINY
    second, third, fourth = ((shares * power).sum(-1) / rows for power in (square, square * residuals, square * square))
    return third**2 / (second**3 + TINY), fourth / (second**2 + TINY)


def _has_tail(residuals: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Kurtosis less squared skewness is 3 for a normal, and falls toward 1 with two modes (Pearson, 1916).

    Two modes are two clusters, and no fault of shape.
    """
    squared_skewness, kurtosis = _shape(residuals, shares)
    return kurtosis - squared_skewness > 3


def long_tailed(space: Space, candidate: Candidate) -> np.ndarray:
    """The graphs' columns whose kurtosis is significantly too high, once the noise is given back to the clusters."""
    responsibilities = candidate.responsibilities + TINY**2
    shares = on_copies(space, responsibilities / responsibilities.sum(0) * space.weights, candidate.among_copies)
    found = [np.zeros(0, bool)]
    for graph, state in zip(space.graphs, candidate.graphs, strict=True):
        standardised, own = state.residuals / np.sqrt(state.variance)[..., None], shares[:, None] * graph.observed
        _, kurtosis = _shape(np.hstack([*standardised]), np.hstack([*own]))
        found.append(ndtr((3 - kurtosis) * np.sqrt(own.sum((0, 2)) / 24)) < _ALPHA)
    return np.concatenate(found)


def _shape_gains(space: Space, candidate: Candidate) -> np.ndarray:
    """What a histogram of each column's residuals gains beyond chance, in the clusters where they have a tail."""
    shares, gains = on_copies(space, candidate.responsibilities * space.weights, candidate.among_copies), []
    for graph, state in zip(space.graphs, candidate.graphs, strict=True):
        # Each value is spread over its rounding interval, or ties alone would make a shape.
        spread = np.sqrt(state.least)[..., None] * (2 * (np.arange(shares.shape[1]) * (5**0.5 - 1) / 2 % 1) - 1)
        bins = (ndtr((state.residuals + spread) / np.sqrt(state.variance)[..., None]) * _BINS).clip(max=_BINS - 1)
        cells = bins.astype(int) + _BINS * np.arange(candidate.k * graph.d).reshape(candidate.k, graph.d, 1)
        counts = np.bincount(cells.ravel(), (shares[:, None] * graph.observed).ravel(), candidate.k * graph.d * _BINS)
        counts = counts.reshape(candidate.k, graph.d, _BINS) + TINY
        excess = (counts * np.log(counts / counts.mean(2, keepdims=True))).sum(2) - (_BINS - 3) / 2
        gains.append((excess * _has_tail(state.residuals, shares[:, None] * graph.observed)).sum(0) * ~graph.given)
    return np.concatenate([[], *gains])


def _dependent_pairs(space: Space, candidate: Candidate) -> int:
    levels = space.levels
    tested = np.triu(levels.may_pair, 1)
    tested[tuple(np.reshape(candidate.pairs, (-1, 2)).astype(int).T)] = False
    if not tested.any():
        return 0
    gains = levels.pair_gains(levels.counts(candidate.responsibilities * space.weights))
    p_values = chdtrc(np.outer(levels.freedom, levels.freedom), 2 * gains.clip(0))[tested]
    return int((p_values < _ALPHA / len(p_values)).sum())


def misfit(space: Space, candidate: Candidate) -> Misfit:
    net = _shape_gains(space, candidate) - costs.discovery(space.n, len(space.variables))
    return Misfit(int((net > 0).sum()) + _dependent_pairs(space, candidate), net > 0, float(net.clip(0).sum()))
