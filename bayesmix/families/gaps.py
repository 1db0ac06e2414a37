"""Dependent normal columns of which a row has only some: the missing ones are integrated out, exactly.

The mean may depend on the cell of a table of categorical columns, which can be missing too. That is the E-step of the
general location model (Little and Schluchter, 1985). Everything here is standardised, and for one set of parameters.
"""

from typing import NamedTuple

import jax
import numpy as np

from bayesmix.families.arrays import Array, ByClusterAndRow, Random, Values, add_up, choose, namespace, softmax
from bayesmix.families.units import Units


def _covariance_of_missing(precision: Array, gaps: Values) -> tuple[Array, ByClusterAndRow]:
    """The inverse of each row's block of missing columns, zero elsewhere, and the block's log-determinant.

    The block is bordered with one missing column at a time, for all rows at once.
    """
    xp, (d, rows) = namespace(precision, gaps), gaps.shape
    rank, most = gaps.cumsum(0) - 1, gaps.sum(0).max(initial=0)

    def border(step: int, state: tuple[Array, Array]) -> tuple[Array, Array]:
        covariance, log_determinant = state
        unit = 1.0 * (gaps & (rank == step))
        column = precision @ unit
        direction = unit - (covariance * column[:, None]).sum(2)
        pivot = (direction * column).sum(1) + (1 - unit.sum(0))  # 1 in a row that has no further gap
        update = (direction / pivot[:, None])[:, :, None] * direction[:, None]
        return covariance + update, log_determinant + xp.log(pivot)

    state = xp.zeros((len(precision), d, d, rows)), xp.zeros((len(precision), rows))
    if namespace(gaps) is np:
        for step in range(most):
            state = border(step, state)
        return state
    # A fixed number of steps, of which some are skipped, can be differentiated in reverse.
    return jax.lax.fori_loop(0, d, lambda step, s: jax.lax.cond(step < most, border, lambda _, s: s, step, s), state)


class Completion(NamedTuple):
    """What is known of rows' missing cells in each cluster, given their observed ones."""

    log_density: ByClusterAndRow  # of the observed cells, without the constant
    cells: Array  # (clusters, cells, rows): the probability of each
    means: Array  # (clusters, cells, columns, rows), in which an observed value stands as it is
    covariance: Array  # (clusters or 1, columns, columns, rows), zero for an observed value

    def moments(self, shares: ByClusterAndRow, design: Array) -> Array:
        """The expected sums of products of 1, the columns, and the indicators (indicators, cells) of a row's cell."""
        xp, weights = namespace(self.means, shares), shares[:, None] * self.cells
        k, cells, _, rows = self.means.shape
        indicators = xp.broadcast_to(design.T[..., None], (k, cells, len(design), rows))
        terms = xp.concatenate([xp.ones((k, cells, 1, rows)), self.means, indicators], 2)
        products = ((terms * weights[:, :, None]) @ terms.swapaxes(-1, -2)).sum(1)
        unexplained = (self.covariance * shares[:, None, None]).sum(-1)
        return products + xp.pad(unexplained, [(0, 0), (1, len(design)), (1, len(design))])

    def expected(self, units: Units, responsibilities: ByClusterAndRow) -> Values:
        """Each column's expected value in the user's units."""
        variances = np.maximum(self.covariance.diagonal(0, 1, 2), 0)
        by_cell = self.means.transpose(1, 0, 3, 2), variances, self.cells.swapaxes(0, 1)[..., None]
        return np.einsum("krj,kr->jr", units.moments(*by_cell)[0], responsibilities)

    def draw(self, units: Units, clusters: np.ndarray, rng: Random) -> tuple[Array, Values]:
        """Each row's cell, and its columns in the user's units."""
        rows, clusters = np.arange(len(clusters)), clusters % len(self.cells)
        cells = choose(self.cells[clusters, :, rows], rng)
        covariance = self.covariance[clusters % len(self.covariance), :, :, rows]
        is_observed = covariance.diagonal(0, 1, 2) == 0
        roots = namespace(covariance).linalg.cholesky(
            covariance + is_observed[..., None] * np.eye(covariance.shape[-1])
        )
        steps = (roots @ rng.standard_normal((*is_observed.shape, 1)))[..., 0]
        return cells, units.restore(self.means[clusters, cells, :, rows] + steps * ~is_observed).T


def condition(means: Array, precision: Array, observed: Values, x: Values, log_cells: Array) -> Completion:
    """Condition on rows' observed values.

    `means` is (clusters, cells, columns) and `precision` (clusters or 1, columns, columns). `log_cells` broadcasts to
    (clusters, cells, rows), and is the log-probability of each cell that a row could be in.
    """
    xp = namespace(means, precision, x)
    covariance, log_determinant = _covariance_of_missing(precision, ~observed)
    deviations = (x - means[..., None]) * observed
    pull = precision[:, None] @ deviations
    deviations = deviations - add_up(covariance[:, None, :, j] * pull[:, :, None, j] for j in range(len(x)))
    volume = xp.linalg.slogdet(precision)[1][:, None] - log_determinant
    distance = (deviations * (precision[:, None] @ deviations)).sum(2)
    cells, log_density = softmax(log_cells + (volume[:, None] - distance) / 2, 1)
    return Completion(log_density, cells, means[..., None] + deviations, covariance)


def draw_normal(precision: Array, clusters: np.ndarray, rng: np.random.Generator) -> Array:
    """Rows (rows, columns) around zero, each with the precision of its cluster."""
    x = rng.standard_normal((len(clusters), precision.shape[-1]))
    for cluster, root in enumerate(np.linalg.cholesky(np.linalg.inv(precision))):
        own = clusters % len(precision) == cluster
        x[own] = x[own] @ root.T
    return x
