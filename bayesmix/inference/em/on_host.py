"""EM for one start in NumPy: the way for a model that is fitted once, and would not repay its compilation."""

from collections.abc import Callable

import jax
import numpy as np

from bayesmix.families.arrays import Array, ByClusterAndRow, Parameters, Rows, Statistics, side_by_side
from bayesmix.families.base import EStep, ExponentialFamily, Family
from bayesmix.families.prior import Prior
from bayesmix.inference.em.ascent import extrapolate
from bayesmix.inference.em.search import Optimum
from bayesmix.inference.interrupts import checkpoint
from bayesmix.model.density import Density
from bayesmix.model.mixture import Mixture, Theta, reorder

_MOST_PASSES = 2000
_SETTLING = 4  # M-steps in which missing cells find their place, before any row may move


class _Prepared:
    """A family with some rows, of which those that `natural @ features` serves have their features worked out."""

    def __init__(self, family: Family, values: np.ndarray) -> None:
        self.family, self.apart = (
            family,
            np.asarray(family.is_partial(values)) | (not isinstance(family, ExponentialFamily)),
        )
        self.features, self.constant = family.features(values) * ~self.apart, family.constant(values)
        self.partial = values[:, self.apart]

    def e_step(self, parameters: Parameters, k: int) -> EStep:
        log_density = np.tile(self.constant, (k, 1))
        if isinstance(self.family, ExponentialFamily):
            log_density += self.family.natural(parameters) @ self.features
        if not self.partial.size:
            return log_density, lambda shares: shares @ self.features.T
        log_density[:, self.apart], of_partial = self.family.e_step(parameters, self.partial)
        return log_density, lambda shares: shares @ self.features.T + of_partial(shares[:, self.apart])


def estimates_in(mixture: Mixture, prior: Prior | None, rows: Rows, responsibilities: ByClusterAndRow) -> Theta:
    """The parameters of given clusters, with a little noise if the model has any."""
    (values, weights), active = rows, np.ones(len(responsibilities), bool)
    shares = (responsibilities + 1e-6) * weights
    blocks = mixture.split(mixture.started(shares @ mixture.features(values).T))
    blocks["membership"] = (shares * weights / shares.sum(0)) @ mixture.membership.features(values).T
    theta = mixture.m_step(side_by_side([*blocks.values()]), {}, prior, active, rows)
    with_gaps = [_Prepared(family, values) for family in mixture.families if family.is_partial(values).any()]
    for _ in range(_SETTLING):
        blocks |= {own.family.name: own.e_step(theta[own.family.name], len(active))[1](shares) for own in with_gaps}
        theta = mixture.m_step(side_by_side([*blocks.values()]), theta, prior, active, rows)
    return theta


class HostRows:
    """Rows that are ready for many E-steps, in pieces that have alike gaps."""

    def __init__(self, mixture: Mixture, rows: Rows, k: int) -> None:
        self.mixture, (self.values, self.weights), self.active = mixture, rows, np.ones(k, bool)
        by_gaps = np.argsort(np.isnan(self.values).sum(0), kind="stable")
        pieces = [by_gaps[piece] for piece in Density(mixture, {}).slices(len(by_gaps))]
        self.pieces = [(self.values[:, piece], self.weights[piece]) for piece in pieces]
        self.prepared = [[_Prepared(family, values) for family in mixture.families] for values, _ in self.pieces]

    def e_step(self, theta: Theta) -> tuple[Statistics, float]:
        """The statistics, and the log-likelihood less its constant."""
        mixture, active = self.mixture, self.active
        statistics: Array = np.zeros((len(active), mixture.width))
        total = -float((mixture.log_normaliser(theta, self.values, active) * self.weights).sum())
        for piece, families in zip(self.pieces, self.prepared, strict=True):
            steps = [own.e_step(theta[own.family.name], len(active)) for own in families]
            sums, fitted = mixture.e_step(theta, active, *piece, steps)
            statistics, total = statistics + sums, total + float(fitted)
        return statistics, total


def with_momentum[P](
    e_step: Callable[[P], tuple[Statistics, float]], m_step: Callable[[Statistics, P], P], theta: P, tol: float
) -> tuple[P, Statistics, float, bool]:
    """Where EM goes from `theta`: the parameters, their statistics and objective, and whether it converged."""
    statistics, objective = e_step(theta)
    earlier, age, converged = statistics, 0, False
    for _ in range(_MOST_PASSES):
        checkpoint()
        trial = m_step(extrapolate(statistics, earlier, np.array(age)), theta)
        reached, value = e_step(trial)
        gain = value - objective
        if gain >= 0 or age == 0:
            theta, earlier, statistics, objective = trial, statistics, reached, value
        if converged := age == 0 and not gain >= max(tol, 1e-13 * abs(objective)):
            break
        age = age + 1 if gain >= tol * (age + 1) else 0
    return theta, statistics, objective, bool(converged)


def ascend_on_host(mixture: Mixture, prior: Prior | None, rows: Rows, theta: Theta, tol: float) -> Optimum:
    """The optimum that EM with momentum reaches from `theta`, as one start."""
    prepared = HostRows(mixture, rows, Density(mixture, theta).k)

    def e_step(theta: Theta) -> tuple[Statistics, float]:
        statistics, total = prepared.e_step(theta)
        with jax.enable_x64(True):
            return statistics, total + (float(mixture.log_prior(theta, prior, prepared.active)) if prior else 0)

    def m_step(statistics: Statistics, previous: Theta) -> Theta:
        return mixture.m_step(statistics, previous, prior, prepared.active, rows)

    theta, statistics, objective, converged = with_momentum(e_step, m_step, theta, tol)
    order = np.argsort(-statistics[:, 0], kind="stable")
    return Optimum(reorder(theta, order), np.asarray(statistics)[order], objective, converged, 1, 1)
