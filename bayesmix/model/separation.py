"""Separation in a multinomial logit: directions in which the coefficients run off to infinity.

It happens when some rows, such as all those with one level of a covariate, have no member of a cluster (Albert and
Anderson, 1984). Coefficients here are (clusters - 1, terms) against the first cluster, and a direction is one of
them laid end to end.
"""

import numpy as np

from bayesmix.families.base import LEAST_COUNT

_UNLIKELY = 1e-3  # a row's probability of a cluster that may be on its way to zero
_ROWS = 8192  # at a time


def sum_over_rows(by_cluster: np.ndarray, design: np.ndarray) -> np.ndarray:
    """The sum over rows of a matrix (clusters, clusters, rows) times the outer product of the row's terms."""
    later = range(1, len(by_cluster))
    return np.block([[(design * by_cluster[a, b]) @ design.T for b in later] for a in later])


def information(probabilities: np.ndarray, design: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The information in rows whose clusters have these probabilities (clusters, rows)."""
    covariances = probabilities[:, None] * (np.eye(len(probabilities))[..., None] - probabilities)
    return sum_over_rows(covariances * weights, design)


def reach(directions: np.ndarray, design: np.ndarray) -> np.ndarray:
    """The most that a unit step along each direction (a column) changes any row's log-odds."""
    by_term = directions.T.reshape(-1, len(design))
    pieces = (design[:, start : start + _ROWS] for start in range(0, design.shape[1], _ROWS))
    most = [np.abs(by_term @ piece).max(1) for piece in pieces]
    return np.max(most, 0).reshape(directions.shape[1], -1).max(1)


def flat_directions(probabilities: np.ndarray, design: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """An orthonormal basis of the directions that move only probabilities which stand for no rows at all."""
    possible = probabilities > _UNLIKELY
    if possible.all():
        return np.zeros(((len(probabilities) - 1) * len(design), 0))
    eigenvalues, axes = np.linalg.eigh(information(possible / possible.sum(0), design, np.ones(len(weights))))
    unseen = axes[:, eigenvalues < 1e-13 * len(weights) * len(axes)]
    if not unseen.size:
        return unseen
    counts, turns = np.linalg.eigh(unseen.T @ information(probabilities, design, weights) @ unseen)
    directions = unseen @ turns
    return directions[:, counts < LEAST_COUNT * reach(directions, design) ** 2]


def is_moved(jacobian: np.ndarray, flat: np.ndarray) -> np.ndarray:
    """Which linear functions (rows) of the coefficients change along some flat direction."""
    return np.linalg.norm(jacobian @ flat, axis=1) > 1e-6 * np.linalg.norm(jacobian, axis=1)
