"""Estimating the learned transforms: quasi-Newton steps on the profile likelihood of their bends, with EM inside."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import scipy

from bayesmix.families.arrays import Array, Rows, Statistics
from bayesmix.families.prior import Prior
from bayesmix.inference.em.queue import run_alone
from bayesmix.inference.em.record import SAME_OPTIMUM
from bayesmix.inference.em.search import ROUGH_TOL, Optimum, Search
from bayesmix.inference.em.starts import duplicated
from bayesmix.inference.runtime import in_threads
from bayesmix.model.bends import INSIDE
from bayesmix.model.density import Density
from bayesmix.model.mixture import Mixture, Theta

_STEP = 1e-6  # of the finite differences
_MOST_REFITS = 60

_CURVATURE = 0.04
"""Of the log-likelihood in a bend, for each row, at the high end of the usual. It keeps the first step short: a long
one would land past the maximum, where the likelihood is flat."""


def _at(bend: Array) -> Theta:
    return {"transforms": {"bend": bend[None]}}


@dataclass(frozen=True)
class Bending:
    """The search for the bends of a mixture that has some. Each K has its own."""

    mixture: Mixture
    prior: Prior | None
    rows: Rows

    def _refit(self, bend: np.ndarray, statistics: Statistics, tol: float) -> Optimum:
        search = Search(self.mixture.bent(_at(bend)), self.prior, self.rows, [len(statistics)], tol, 0)
        return run_alone(search.rerun(statistics))

    def _objective(self, optimum: Optimum) -> float:
        """With the Jacobian, which EM leaves out."""
        values, weights = self.rows
        return optimum.objective + float(self.mixture.bent(optimum.theta).constant(values) @ weights)

    def _score(self, optimum: Optimum) -> float:
        active, n = np.ones(len(optimum.statistics), bool), self.rows[1].sum()
        return self._objective(optimum) - float(self.mixture.tiny_penalty(optimum.statistics, active, n))

    def _gradient(self, theta: Theta) -> np.ndarray:
        """At an optimum of the other parameters, the profile's gradient is the likelihood's with them held fixed."""
        (values, weights), (bend,) = self.rows, theta["transforms"]["bend"]
        points = [bend, *(bend + _STEP * np.eye(len(bend)))]
        here, *moved = (Density(self.mixture, theta | _at(point)).log_likelihoods(values) for point in points)
        return (moved - here) @ weights / _STEP

    def maximise(self, start: Optimum, tol: float) -> Optimum:
        """The nearest maximum in all the parameters. It keeps the counts of starts that led to `start`."""
        assert self.mixture.bends
        curvature = _CURVATURE * self.rows[1].sum()
        reached: list[tuple[float, Optimum]] = []

        def best() -> Optimum:
            return max(reached, key=lambda pair: pair[0])[1] if reached else start

        def loss(bend: np.ndarray) -> tuple[float, np.ndarray]:
            optimum = self._refit(bend, best().statistics, tol)
            reached.append((np.nan_to_num(self._objective(optimum), nan=-np.inf), optimum))
            return -reached[-1][0] / curvature, -self._gradient(optimum.theta) / curvature

        limit, size = INSIDE * self.mixture.bends.limit, max(abs(self._objective(start)), curvature)
        options = {"ftol": tol / size, "gtol": tol**0.5 / curvature, "maxfun": _MOST_REFITS}
        (bend,) = start.theta["transforms"]["bend"]
        result = scipy.optimize.minimize(
            loss, bend, jac=True, method="L-BFGS-B", bounds=scipy.optimize.Bounds(-limit, limit), options=options
        )
        converged = best().converged and result.nfev < _MOST_REFITS
        return best()._replace(converged=converged, starts=start.starts, starts_at_best=start.starts_at_best)

    def first_guesses(self) -> list[Mixture]:
        """The columns as they are, and as normal as they can be made in one cluster.

        A skewed column hides clusters from the first, and the second may bend real clusters together.
        """
        search = Search(self.mixture, self.prior, self.rows, [1], ROUGH_TOL, 0)
        whole = self.maximise(run_alone(search.rerun(search.random([1], 1)[0][0])), ROUGH_TOL)
        return [self.mixture, self.mixture.bent(whole.theta)]

    def best_of(self, searched: Sequence[dict[int, Optimum]], tol: float) -> dict[int, Optimum]:
        """At each K, the best maximum from the optima at fixed bends. The likelihood never falls as K grows."""

        def best_at(k: int) -> Optimum:
            rough = [self.maximise(optima[k], max(tol, ROUGH_TOL)) for optima in searched]
            return self.maximise(max(rough, key=self._score), tol)

        ks = sorted(searched[0])
        found = dict(zip(ks, in_threads(best_at, ks), strict=True))
        for lower, k in pairwise(ks):
            if not self.prior and self._objective(found[k]) < self._objective(found[lower]) - SAME_OPTIMUM / 10:
                (statistics,) = duplicated(found[lower].statistics, k)
                found[k] = self.maximise(found[k]._replace(theta=found[lower].theta, statistics=statistics), tol)
        return found
