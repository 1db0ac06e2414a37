"""How each normal column depends on the cluster, given its parents: four forms, and the estimates under each."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from bayesmix.families.arrays import TINY, outer
from bayesmix.learning import costs
from bayesmix.model.mixture import FEW_ROWS

_RIDGE = 1e-9  # of a parent's squares, which keeps a slope finite where the parent is constant


class Form(IntEnum):
    COMMON = 0
    EQUAL_VARIANCE = 1
    OWN_VARIANCE = 2
    OWN_SLOPES = 3


class Local(NamedTuple):
    """Each column's moments with its parents, which stand before it. A column with fewer has zeros."""

    rows: np.ndarray  # (clusters, d)
    means: np.ndarray  # (clusters, d, terms)
    scatter: np.ndarray  # (clusters, d, terms, terms)


class Estimates(NamedTuple):
    """Each is (forms, clusters, d, ...), or lacks the first axis once the forms are chosen."""

    weights: np.ndarray  # that take a column's terms to its residual: minus the slopes, and then 1
    location: np.ndarray
    variance: np.ndarray
    squares: np.ndarray


def _least_squares(scatter: np.ndarray) -> np.ndarray:
    among = scatter[..., :-1, :-1]
    slopes = np.linalg.solve(among + (_RIDGE * among + TINY) * np.eye(among.shape[-1]), scatter[..., :-1, -1:])
    return np.concatenate([-slopes[..., 0], np.ones((*scatter.shape[:-2], 1))], -1)


def _squares(weights: np.ndarray, scatter: np.ndarray) -> np.ndarray:
    return np.maximum(np.einsum("...i,...ij,...j->...", weights, scatter, weights), 0)


def estimate(local: Local, least: np.ndarray, wanted: np.ndarray) -> Estimates:
    """The estimates in the `wanted` forms, and zeros in the others. `least` (clusters, d) bounds the variances."""
    rows, means, scatter = local
    total = rows.sum(0)
    found = Estimates(np.zeros((len(Form), *means.shape)), *np.zeros((3, len(Form), *rows.shape)))
    pooled = _least_squares(scatter.sum(0))
    for form in wanted:
        centres, about, weights = means, scatter, pooled
        if form == Form.COMMON:
            centres = (rows[..., None] * means).sum(0) / total[:, None]
            about = scatter + rows[..., None, None] * outer(means - centres, means - centres)
            weights = _least_squares(about.sum(0))
        elif form == Form.OWN_VARIANCE:
            variance = np.maximum(_squares(pooled, scatter) / rows, least)
            weights = _least_squares((scatter / variance[..., None, None]).sum(0))
        elif form == Form.OWN_SLOPES:
            weights = _least_squares(scatter)
        found.weights[form], found.location[form] = weights, (weights * centres).sum(-1)
        found.squares[form] = squares = _squares(weights, about)
        is_shared = form <= Form.EQUAL_VARIANCE
        found.variance[form] = np.maximum(
            *((squares.sum(0) / total, least.max(0)) if is_shared else (squares / rows, least))
        )
    return found


def n_parameters(k: int, slopes: np.ndarray) -> np.ndarray:
    """Of each column in each form, as (forms, d)."""
    return np.array([2 + slopes, k + 1 + slopes, 2 * k + slopes, k * (2 + slopes)])


def scores(local: Local, found: Estimates, slopes: np.ndarray) -> np.ndarray:
    """Each column's penalised fit in each form. A cluster needs rows for whatever it is to have of its own."""
    k, n, smallest = len(local.rows), local.rows.sum(0).max(), local.rows.min(0)
    fit = -(local.rows * np.log(found.variance) + found.squares / found.variance).sum(1) / 2
    score = fit - costs.parameter(n) * n_parameters(k, slopes)
    score[Form.OWN_VARIANCE, smallest < FEW_ROWS] = -1e100
    score[Form.OWN_SLOPES, (smallest < FEW_ROWS + 2 * slopes) | (slopes == 0) | (k == 1)] = -1e200
    score[Form.OWN_VARIANCE] += 1e-6 * (k == 1)  # with one cluster, the forms are the same model
    return score
