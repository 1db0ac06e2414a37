"""A count that the user has stated to be Poisson, and that the search may find to be negative binomial."""

from dataclasses import dataclass

import numpy as np

from bayesmix.families.arrays import TINY
from bayesmix.learning import costs
from bayesmix.learning.blocks import OfFamily, Step


@dataclass(frozen=True, eq=False)
class Count:
    """At each step it takes the family that fits the clusters better, once the dispersions are paid for."""

    poisson: OfFamily
    wider: OfFamily
    candidates: int  # the columns

    @property
    def position(self) -> int:
        return int(self.poisson.family.columns[0])

    def n_parameters(self, k: int) -> int:
        return self.poisson.n_parameters(k)

    def _rough_gain(self, shares: np.ndarray, rates: np.ndarray) -> float:
        """By the normal approximation, which spares most steps the negative binomial's gamma functions."""
        squares = (self.poisson.values[self.position] - rates) ** 2 / (rates + TINY)
        rows = (shares * ~np.isnan(squares)).sum(1) + TINY
        variance = np.maximum(np.nansum(shares * squares, 1) / rows, 1)
        return float(rows @ (variance - 1 - np.log(variance)) / 2)

    def step(self, shares: np.ndarray, last: Step | None) -> Step:
        plain, added = (
            self.poisson.step(shares, None),
            self.wider.n_parameters(len(shares)) - self.n_parameters(len(shares)),
        )
        cost = costs.discovery(shares.sum(), self.candidates, added)
        if self._rough_gain(shares, plain.estimates[0]["rate"]) < cost / 2:
            return plain
        wider = self.wider.step(shares, last if last and last.added else None)
        return wider._replace(added=added) if np.sum(shares * (wider.log_density - plain.log_density)) > cost else plain
