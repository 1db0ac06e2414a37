"""EM for groups that each have their own parameters, apart from those of some columns."""

from collections.abc import Sequence

import numpy as np

from bayesmix.families.arrays import Rows, Statistics
from bayesmix.inference.em.on_host import HostRows, with_momentum
from bayesmix.model.mixture import Mixture, Theta, all_active


def statistics_of(mixture: Mixture, theta: Theta, rows: Rows, columns: Sequence[int]) -> np.ndarray:
    """Which statistics belong to some columns: those that are left when every other cell is missing."""
    alone = np.full_like(rows[0], np.nan)
    alone[list(columns)] = rows[0][list(columns)]
    blocks = mixture.split(HostRows(mixture, (alone, rows[1]), len(all_active(theta))).e_step(theta)[0])
    of_families = {family.name for family in mixture.families}
    return np.concatenate([block.any(0) & (name in of_families) for name, block in blocks.items()])


def maximum_when_shared(groups: Sequence[HostRows], start: Statistics, shared: np.ndarray, tol: float) -> float:
    """The log-likelihood, less its constant, if the groups pool the `shared` statistics.

    `start` has the statistics (groups, clusters, statistics) of clusters that match across the groups.
    """
    mixture, active = groups[0].mixture, groups[0].active

    def m_step(statistics: Statistics, previous: list[Theta]) -> list[Theta]:
        pooled = np.where(shared, statistics.sum(0), statistics)
        return [mixture.m_step(own, last, None, active) for own, last in zip(pooled, previous, strict=True)]

    def e_step(thetas: list[Theta]) -> tuple[Statistics, float]:
        statistics, totals = zip(*map(HostRows.e_step, groups, thetas), strict=True)
        return np.array(statistics), sum(totals)

    return with_momentum(e_step, m_step, m_step(start, [{} for _ in groups]), tol)[2]
