"""How much more a parameter's estimate varies under a survey design than in a simple sample of the effective size."""

from collections.abc import Iterator
from math import ceil

import numpy as np

from bayesmix.families.arrays import TINY
from bayesmix.inference.derivatives import Point, free_entries, row_scores
from bayesmix.inference.em.search import Optimum
from bayesmix.model.density import Density
from bayesmix.model.mixture import Mixture
from bayesmix.table.design import SurveyDesign, Terms
from bayesmix.table.rows import Table

_MOST_ENTRIES = 1000  # of a larger model, this many spread over it give the mean design effect


def point_at(mixture: Mixture, optimum: Optimum) -> Point:
    """In the parameters that are off the boundary."""
    return Point.of(
        mixture, optimum.theta, optimum.statistics, free_entries(mixture, optimum.theta, optimum.statistics)
    )


def whitening(information: np.ndarray) -> np.ndarray:
    """A matrix W (entries, rank) with W' information W = I, which leaves out the directions that are flat."""
    unit = np.sqrt(information.diagonal()) + 1e-100
    eigenvalues, axes = np.linalg.eigh(information / np.outer(unit, unit))
    return axes[:, eigenvalues > 1e-9] / np.sqrt(eigenvalues[eigenvalues > 1e-9]) / unit[:, None]


def trace_and_rank(design: SurveyDesign, scores: Terms) -> np.ndarray:
    """The trace of the inverse information times the design's variance of the score, and the parameters behind it.

    The information is the scores' outer product. So the two are equal without a design, also if the model fails.
    """
    information = np.zeros((1, 1))

    def added_up() -> Iterator[tuple[slice, np.ndarray]]:
        nonlocal information
        for rows, block in scores:
            information = information + (block.T * design.weights[rows]) @ block
            yield rows, block

    variance = design.variance_of_total(added_up())
    axes = whitening(information)
    return np.array([np.sum(axes * (variance @ axes)), axes.shape[1]])


def _by_clusters_weights(table: Table, mixture: Mixture, optimum: Optimum) -> float:
    """The design effect that the weights of each cluster's rows imply if the model holds (Kish, 1965)."""
    shares = Density(mixture, optimum.theta).responsibilities(table.values) * table.weights
    effects = shares @ (table.weights / table.frequencies) / (shares.sum(1) + TINY)
    return 1 + (mixture.per_cluster + 1) * (effects - 1).sum() / mixture.n_parameters(len(shares))


def design_effect(table: Table, mixture: Mixture, optimum: Optimum) -> float:
    """The mean over a fit's parameters.

    A cluster can bend to a few heavy rows, whose scores then vanish. So the effect is at least what the weights imply.
    """
    if not table.design.is_complex:
        return 1.0
    point = point_at(mixture, optimum)
    point = point._replace(free=point.free[:: ceil((len(point.free) + 1) / _MOST_ENTRIES)])
    trace, rank = trace_and_rank(table.design, row_scores(point, table.values))
    return float(max(trace / rank if trace > 0 else 1.0, _by_clusters_weights(table, mixture, optimum)))
