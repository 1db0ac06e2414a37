"""How each normal column depends on the cluster, given its parents: four forms, and the estimates under each."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from bayesmix.families.arrays import outer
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
    if scatter.shape[-1] == 1:
        return np.ones(scatter.shape[:-1])
    among = scatter[..., :-1, :-1]
    slopes = np.linalg.solve(among + (_RIDGE * among + (among <= 0)) * np.eye(among.shape[-1]), scatter[..., :-1, -1:])
    return np.concatenate([-slopes[..., 0], np.ones((*scatter.shape[:-2], 1))], -1)


def _squares(weights: np.ndarray, scatter: np.ndarray) -> np.ndarray:
    return np.maximum((weights[..., None, :] @ scatter @ weights[..., None])[..., 0, 0], 0)


def _in_form(form: Form, local: Local, least: np.ndarray) -> Estimates:
    (rows, means, scatter), total = local, local.rows.sum(0)
    if form == Form.COMMON:
        centres = (rows[..., None] * means).sum(0) / total[:, None]
        means, scatter = centres, scatter + rows[..., None, None] * outer(means - centres, means - centres)
    weights = _least_squares(scatter if form == Form.OWN_SLOPES else scatter.sum(0))
    if form == Form.OWN_VARIANCE:
        weights = _least_squares(
            (scatter / np.maximum(_squares(weights, scatter) / rows, least)[..., None, None]).sum(0)
        )
    squares = _squares(weights, scatter)
    variance = np.maximum(squares.sum(0) / total, least.max(0))
    if form >= Form.OWN_VARIANCE:
        # A few rows can always be found that lie close together, so a tiny cluster gains nothing by being tight.
        floor = np.where(rows < FEW_ROWS, variance, least)
        variance = np.maximum(squares / rows, floor)
    return Estimates(weights, (weights * means).sum(-1), variance, squares)


def estimate(local: Local, least: np.ndarray, chosen: np.ndarray | None = None) -> Estimates:
    """Estimates in every form, or only in each column's `chosen` one. `least` (clusters, d) bounds the variances."""
    found = Estimates(np.zeros((len(Form), *local.means.shape)), *np.zeros((3, len(Form), *local.rows.shape)))
    for form in Form if chosen is None else map(Form, set(chosen.tolist())):
        columns = slice(None) if chosen is None else chosen == form
        own = _in_form(form, Local(*(array[:, columns] for array in local)), least[:, columns])
        for whole, part in zip(found, own, strict=True):
            whole[form][:, columns] = part
    return found


def n_parameters(k: int, slopes: np.ndarray) -> np.ndarray:
    """Of each column in each form, as (forms, d)."""
    return np.array([2 + slopes, k + 1 + slopes, 2 * k + slopes, k * (2 + slopes)])


def scores(local: Local, found: Estimates, slopes: np.ndarray) -> np.ndarray:
    """Each column's penalised fit in each form. A cluster needs rows to have slopes of its own."""
    k, n, smallest = len(local.rows), local.rows.sum(0).max(), local.rows.min(0)
    fit = -(local.rows * np.log(found.variance) + found.squares / found.variance).sum(1) / 2
    score = fit - costs.parameter(n) * n_parameters(k, slopes)
    score[Form.OWN_SLOPES, (smallest < FEW_ROWS + 2 * slopes) | (slopes == 0) | (k == 1)] = -1e200
    score[Form.OWN_VARIANCE] += 1e-6 * (k == 1)  # with one cluster, the forms are the same model
    return score
