"""Whether fewer clusters explain a table as well, once a few columns may be skewed or dependent.

Surplus clusters absorb misfit, so the checks at the chosen K can pass although the model is wrong. The same
misfit is plain at a smaller K. There, one EM step toward a relaxed model bounds that model's likelihood from below.
"""

from collections.abc import Hashable
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import minimum_spanning_tree

from bayesmix.diagnostics.discrepancies import association, pairs_of
from bayesmix.families import FAMILIES
from bayesmix.families.arrays import TINY
from bayesmix.fitting.result import Fit
from bayesmix.fitting.selection import Selection
from bayesmix.inference.runtime import in_threads

_PENALTY = 3.0  # AIC3's, for each parameter
_MARGIN = 10.0  # the best of many relaxations gains a little by chance
_BENDS = np.array(list(product([-2.0, -1.5, -1.0, -0.7, -0.4, 0.0, 0.4, 0.7, 1.0, 1.5, 2.0], [0.02, 0.15, 1.0])))


class Rival(NamedTuple):
    """A relaxed model, with its AIC3 and roughly its BIC. `relaxed` lists columns' shapes and pairs, best first."""

    k: int
    score: float
    bic: float
    relaxed: list[tuple[Hashable, Hashable]]


def _shape_gain(residuals: np.ndarray, weights: np.ndarray, is_discrete: bool) -> float:
    """The deviance saved in one cluster's column by a freer shape.

    For counts that is overdispersion. Otherwise it is Johnson's transformation, asinh((r - centre) / width).
    """
    kept = ~np.isnan(residuals) & (weights > 1e-6)
    r, w = residuals[kept], weights[kept]
    if (rows := w.sum()) < 20 or np.ptp(r) == 0:
        return 0.0

    def log_variance(x: np.ndarray) -> float:
        return np.log(w @ (x - w @ x / rows) ** 2 / rows + TINY)

    if is_discrete:
        excess = max(log_variance(r), 0.0)
        return rows * (np.expm1(excess) - excess)
    # A bend narrower than the gaps between rounded values would gain by heaping density on them.
    bends = np.maximum(_BENDS, [-np.inf, np.median(np.diff(np.unique(r)))])
    bent = (-rows * log_variance(np.arcsinh((r - c) / h)) - w @ np.log((r - c) ** 2 + h**2) for c, h in bends)
    return max(bent) + rows * log_variance(r)


def relax(fit: Fit) -> Rival:
    """Relax whichever assumptions of a fit gain more than they cost."""
    values, weights = fit.rows().distinct
    shares = fit.density.responsibilities(values) * weights
    names, pairs = [column.name for column in fit.schema.columns], pairs_of(fit)
    gains: dict[tuple[Hashable, Hashable], float] = {}
    for position, residuals in fit.density.residuals(values).items():
        if names[position] not in fit.floored_columns:
            discrete = FAMILIES[fit.schema.columns[position].type].is_discrete
            bent = np.array([_shape_gain(r, share, discrete) for r, share in zip(residuals, shares, strict=True)])
            gains[names[position], None] = np.maximum(bent - 2 * _PENALTY, 0).sum()

    # Gains from dependence add up along a tree of pairs (Chow and Liu, 1968).
    deviance = association(fit, fit.density, values, shares).deviance(fit.n)[pairs.first, pairs.second]
    costs = np.zeros((len(names), len(names)))
    costs[pairs.first, pairs.second] = np.minimum(
        _PENALTY * pairs.freedom + 2 * np.log(len(deviance) or 1) - deviance, 0
    )
    tree = minimum_spanning_tree(costs).tocoo()
    gains |= {(names[a], names[b]): -cost for a, b, cost in zip(tree.row, tree.col, tree.data, strict=True)}

    largest = max(gains.values(), default=0.0)
    relaxed = sorted((what for what in gains if gains[what] > largest / 4), key=lambda what: -gains[what])
    scores = fit.criteria - sum(gains.values())
    return Rival(fit.k, scores["AIC3"], scores["BIC"], relaxed)


def best_rival(selection: Selection, k: int) -> Rival | None:
    """The most frugal relaxed model with fewer clusters that clearly beats the plain one at `k`, if any does."""
    rivals = in_threads(relax, [fit for size, fit in selection.fits.items() if size < k])
    plain = selection.scores["AIC3"]
    winners = [rival for rival in rivals if rival.relaxed and rival.score + _MARGIN < min(plain[k], plain[rival.k])]
    return min(winners, key=lambda rival: rival.bic, default=None)
