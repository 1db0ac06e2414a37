"""The transforms in the search, judged within the clusters and given the other columns.

A grid finds which columns need one. Columns that rise together must also bend together, which steps in one column at
a time would never find, so a Gauss-Newton step then moves all the bends at once.
"""

import numpy as np

from bayesmix.families.arrays import TINY
from bayesmix.learning import costs
from bayesmix.learning.graph import Graph, Scale, State

_STEP = 1e-4  # of the finite differences
_LONGEST = 1.0  # step, beyond which the likelihood is far from quadratic
_SETTLED = 0.03


class _Clusters:
    """What the bends are judged against: a graph's estimates, and each row's weight in each cluster."""

    def __init__(self, graph: Graph, state: State, shares: np.ndarray) -> None:
        self.graph, self.scale, self.shares, self.weights = graph, state.scale, shares, shares.sum(0)
        self.x, self.counts = state.scale.terms[: graph.d], graph.observed @ shares.T + TINY
        pulled = state.weights[..., : graph.d].mT / state.variance[:, None]
        self.precision = pulled @ state.weights[..., : graph.d]
        self.pull = pulled @ (state.residuals * shares[:, None]) * graph.observed

    def within(self, columns: np.ndarray) -> np.ndarray:
        means = columns @ self.shares.T / self.counts
        return (columns - means @ (self.shares / (self.weights + TINY))) * self.graph.observed

    def fit_in_place(self, columns: np.ndarray, jacobians: np.ndarray) -> np.ndarray:
        """The log-likelihood, less a constant, if a column alone took other values (options, d, rows).

        Its means and its scale are estimated again, and all else is held.
        """
        own, rows = self.precision.diagonal(0, 1, 2).T, self.counts.sum(1)
        others = self.pull - own.T[..., None] * self.x * self.shares[:, None]
        sums = columns @ self.shares.T
        squares = (own * np.maximum(columns**2 @ self.shares.T - sums**2 / self.counts, 0)).sum(-1) + TINY
        products = (columns * others.sum(0)).sum(-1) - (sums / self.counts * others.sum(2).T).sum(-1)
        stretch = (np.sqrt(products**2 + 4 * squares * rows) - products) / (2 * squares) + TINY
        return rows * np.log(stretch) - stretch**2 * squares / 2 - stretch * products + jacobians @ self.weights

    def newton(self) -> tuple[np.ndarray, np.ndarray]:
        """The gradient in the bends, and their curvature by the constructed variable of Atkinson (1973)."""
        nudged = self.graph.scaled(self.scale.bends + _STEP)
        direction = (nudged.terms[: self.graph.d] - self.x) / _STEP
        jacobian = (nudged.jacobians - self.scale.jacobians) / _STEP
        gradient = jacobian @ self.weights - (self.pull.sum(0) * direction).sum(1)
        shape, x = self.within(direction), self.within(self.x)
        shape -= x * ((shape * x) @ self.weights / (x**2 @ self.weights + TINY))[:, None]
        curvature = np.tensordot(self.shares.sum(1) / self.weights.sum(), self.precision, 1)
        curvature *= (shape * self.weights) @ shape.T
        return gradient, curvature + np.diag(self.within(jacobian) ** 2 @ self.weights + TINY)


def _step(gradient: np.ndarray, curvature: np.ndarray, moving: np.ndarray) -> np.ndarray:
    step = np.zeros(len(moving))
    step[moving] = np.linalg.solve(curvature[np.ix_(moving, moving)], gradient[moving])
    return step.clip(-_LONGEST, _LONGEST)


def rebend(graph: Graph, state: State, shares: np.ndarray, candidates: int) -> Scale:
    """The columns at better bends. One that gains less than it costs returns to zero."""
    if not graph.may_bend.any():
        return state.scale
    clusters, (grid, columns, jacobians), bends = _Clusters(graph, state, shares), graph.grid, state.scale.bends
    cost = np.where(graph.must_bend, 0.0, costs.discovery(shares.sum(), candidates))
    fits = clusters.fit_in_place(
        np.concatenate([columns, clusters.x[None]]), np.concatenate([jacobians, state.scale.jacobians[None]])
    )
    options = np.vstack([grid, bends])
    gains = fits - fits[-1] - cost * (options != 0) + cost * (bends != 0)
    best = options[gains.argmax(0), np.arange(graph.d)]
    jumps = graph.may_bend & (gains.max(0) > np.where(best == 0, 0, cost))

    gradient, curvature = clusters.newton()
    together = _step(gradient, curvature, graph.may_bend & ~jumps)
    moving = graph.may_bend & ~jumps & ((bends != 0) | (together**2 * curvature.diagonal() / 2 > cost))
    moved = np.where(
        moving, (bends + _step(gradient, curvature, moving)).clip(-graph.most_bend, graph.most_bend), bends
    )
    moved = np.where(jumps, best, moved)
    return state.scale if np.abs(moved - bends).max() < _SETTLED else graph.scaled(moved)
