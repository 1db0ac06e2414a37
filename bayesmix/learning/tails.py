"""A column with a long tail in every cluster, which no transform of the whole column removes.

Its residual is Johnson's (1949) S_U, written as (sinh(t z + a) - sinh a) / (t cosh a) for a standard normal z. That is
normal as the tail t goes to 0, symmetric at a skew a of 0, and log-normal with sigma t as a grows. It always has one
mode, so it cannot stand in for two clusters.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayesmix.families.arrays import TINY
from bayesmix.learning.blocks import Step

_FIRST_STEPS = 8
_HALVINGS = 4
_TAILS = (0.05, 1.5)
_MOST_SKEW = 3.0  # where tanh is 0.995
_FIRST_TAIL = 0.5


class _Point(NamedTuple):
    """The parameters in a row: k medians, k logarithms of scales, the logarithm of the tail, and the skew."""

    theta: np.ndarray
    log_density: np.ndarray
    scores: np.ndarray  # (clusters, 4, rows): the derivatives in a cluster's median and scale, and in the shape


@dataclass(frozen=True, eq=False)
class Tail:
    """The clusters have their own medians and scales, and share the shape. The normal's constant is left out."""

    name: Hashable
    x: np.ndarray  # standardised, and zero in the gaps
    observed: np.ndarray
    least_scale: float

    def n_parameters(self, k: int) -> int:
        return 2 * k + 2

    def _at(self, theta: np.ndarray) -> _Point:
        medians, log_scales = theta[:-2].reshape(2, -1, 1)
        log_scales = np.maximum(log_scales, np.log(self.least_scale))
        tail, skew = np.clip(np.exp(theta[-2]), *_TAILS), np.clip(theta[-1], -_MOST_SKEW, _MOST_SKEW)
        slope = tail * np.cosh(skew) / np.exp(log_scales)
        offset = slope * (self.x - medians)
        y = offset + np.sinh(skew)
        cosh = np.sqrt(1 + y * y)
        z = (np.arcsinh(y) - skew) / tail
        log_density = np.log(slope / tail / cosh) - z * z / 2
        in_y = -(z / tail + y / cosh) / cosh
        in_skew = z / tail + np.tanh(skew) + in_y * (offset * np.tanh(skew) + np.cosh(skew))
        scores = np.stack([-in_y * slope, -in_y * offset - 1, in_y * offset + z * z, in_skew], 1)
        theta = np.concatenate([medians[:, 0], log_scales[:, 0], [np.log(tail), skew]])
        return _Point(theta, log_density * self.observed, scores)

    def _start(self, shares: np.ndarray) -> _Point:
        order = np.argsort(self.x, kind="stable")
        below = shares[:, order].cumsum(1) / shares.sum(1, keepdims=True)
        lower, median, upper = (self.x[order][(below >= share).argmax(1)] for share in (0.16, 0.5, 0.84))
        skew = np.sign(shares.sum(1) @ (upper + lower - 2 * median)) / 2
        return self._at(np.concatenate([median, np.log((upper - lower) / 2 + TINY), [np.log(_FIRST_TAIL), skew]]))

    def _improve(self, point: _Point, shares: np.ndarray) -> _Point:
        """A step by the outer product of the scores (Berndt, Hall, Hall and Hausman, 1974), halved until it gains."""
        k, weighted = len(shares), point.scores * shares[:, None]
        places = np.column_stack([np.arange(k), k + np.arange(k), np.full(k, 2 * k), np.full(k, 2 * k + 1)])
        gradient, information = np.bincount(places.ravel(), weighted.sum(2).ravel()), np.eye(2 * k + 2)
        np.add.at(information, (places[:, :, None], places[:, None]), weighted @ point.scores.mT)
        at_limit = self._at_limit(point.theta, gradient)
        information[at_limit, at_limit] = 1 / TINY
        step = np.linalg.solve(information, gradient)
        for _ in range(_HALVINGS):
            trial = self._at(point.theta + step)
            if np.vdot(shares, trial.log_density - point.log_density) >= 0:
                return trial
            step /= 2
        return point

    def _at_limit(self, theta: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        k = len(theta) // 2 - 1
        least = np.repeat([-np.inf, np.log(self.least_scale), np.log(_TAILS[0]), -_MOST_SKEW], [k, k, 1, 1])
        most = np.repeat([np.inf, np.log(_TAILS[1]), _MOST_SKEW], [2 * k, 1, 1])
        return np.flatnonzero(np.where(gradient > 0, theta > most - 1e-9, theta < least + 1e-9))

    def gain(self, shares: np.ndarray, step: Step) -> float:
        """Over a normal column in the same clusters."""
        shares = (shares + TINY) * self.observed
        rows = shares.sum(1)
        variances = shares @ self.x**2 / rows - (shares @ self.x / rows) ** 2
        return float(np.vdot(shares, step.log_density) + rows @ (1 + np.log(variances + TINY)) / 2)

    def step(self, shares: np.ndarray, last: Step | None) -> Step:
        shares = (shares + TINY) * self.observed
        point = last.estimates if last else self._start(shares)
        for _ in range(1 if last else _FIRST_STEPS):
            point = self._improve(point, shares)
        return Step(point, point.log_density)
