"""A graded trait behind all the columns, such as severity, with the same effects in every cluster.

It is standard normal, and summed over at a few points (Bock and Aitkin, 1981). It moves a numeric column's mean and a
level's logit in proportion. With one cluster this is the model of Moustaki (1996), and with more a factor mixture.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesmix.families.arrays import TINY, softmax
from bayesmix.learning.blocks import Step
from bayesmix.learning.forms import Form
from bayesmix.learning.levels import Levels

_NODES, _MASSES = np.polynomial.hermite_e.hermegauss(7)
_Z, _LOG_MASSES = _NODES[:, None], np.log(_MASSES / _MASSES.sum())[:, None]
_FIRST_STEPS = 4
_SLOPE_PRECISION = 1 / 16  # of a ridge that keeps a rare level's slope finite


class _Estimates(NamedTuple):
    means: np.ndarray  # (clusters, d)
    variances: np.ndarray
    loadings: np.ndarray  # (d,)
    logits: np.ndarray  # (clusters, levels)
    slopes: np.ndarray  # (levels,)


@dataclass(frozen=True, eq=False)
class Trait:
    x: np.ndarray  # (d, rows): the numeric columns, standardised, and zero in the gaps
    observed: np.ndarray
    constant: np.ndarray  # (rows,)
    least: np.ndarray  # (d,): variances
    forms: np.ndarray
    levels: Levels
    common: np.ndarray  # of the levels' columns

    @cached_property
    def _features(self) -> np.ndarray:
        return np.vstack([self.observed, self.x, self.x**2, self.levels.indicators])

    @cached_property
    def _same_column(self) -> np.ndarray:
        return self.levels.membership.T @ self.levels.membership

    def n_parameters(self, k: int) -> int:
        numeric = np.select([self.forms == Form.COMMON, self.forms == Form.EQUAL_VARIANCE], [2, k + 1], 2 * k) + 1
        return int(numeric.sum() + self.levels.freedom @ (np.where(self.common, 1, k) + 1))

    def _probabilities(self, logits: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        """As (clusters, nodes, levels)."""
        odds = np.exp(logits[:, None] + _Z * slopes)
        return odds / (odds @ self._same_column)

    def _sums(self, shares: np.ndarray) -> list[np.ndarray]:
        """The rows that have each numeric column, its sum, its sum of squares, and the counts of the levels."""
        return np.split(shares @ self._features.T + TINY, len(self.x) * np.arange(1, 4), -1)

    def _start(self, shares: np.ndarray) -> _Estimates:
        """The effects lie along the leading axis of the correlations between the columns' residuals."""
        (rows, sums, squares, counts), d = self._sums(shares), len(self.x)
        means, probabilities = sums / rows, counts / (counts @ self._same_column)
        variances, weights = np.maximum(squares / rows - means**2, self.least), shares.sum(0) + TINY
        seen = np.vstack([self.observed, self._same_column @ self.levels.indicators])
        expected = np.hstack([means, probabilities]).T @ (shares / weights) * seen
        sd = np.sqrt(shares.sum(1) @ np.hstack([variances, probabilities]) / weights.sum())
        residuals = (np.vstack([self.x, self.levels.indicators]) - expected) / sd[:, None]
        correlations = (residuals * weights) @ residuals.T / weights.sum() * (1 - np.eye(len(sd)))
        correlations[d:, d:] *= 1 - self._same_column
        roots, axes = np.linalg.eigh(correlations)
        axis = axes[:, -1] * np.sqrt(max(roots[-1], 0))
        return _Estimates(means, variances, (axis * sd)[:d], np.log(probabilities), (axis / sd)[d:].clip(-2, 2))

    def _e_step(self, found: _Estimates) -> Step:
        means, variances = found.means[:, None] + _Z * found.loadings, found.variances[:, None]
        slope, log_levels = means / variances, np.log(self._probabilities(found.logits, found.slopes) + TINY**2)
        of_numbers = np.broadcast_arrays(-(np.log(variances) + slope * means) / 2, slope, -0.5 / variances)
        natural = np.concatenate([*of_numbers, log_levels], 2)
        at_nodes, log_density = softmax(natural @ self._features + _LOG_MASSES, 1)
        return Step((found, at_nodes), log_density + self.constant)

    def _of_numbers(
        self, last: _Estimates, rows: np.ndarray, sums: np.ndarray, squares: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        total, is_common = rows.sum(1), self.forms == Form.COMMON
        trait, mean = (rows * _Z).sum(1) / total, sums.sum(1) / total
        products, spread = (sums * _Z).sum(1) - total * trait * mean, (rows * _Z**2).sum(1) - total * trait**2
        loadings = (products / last.variances).sum(0) / (spread / last.variances + TINY).sum(0)
        means = mean - loadings * trait
        means = np.where(is_common, np.average(means, 0, total), means)
        at_nodes = means[:, None] + _Z * loadings
        left = (squares - 2 * at_nodes * sums + at_nodes**2 * rows).sum(1)
        variances = np.where(self.forms <= Form.EQUAL_VARIANCE, left.sum(0) / total.sum(0), left / total)
        return means, np.maximum(variances, self.least), loadings

    def _of_levels(self, last: _Estimates, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Proportional fitting of the logits, and then a Newton step in each slope."""
        rows, is_common = counts @ self._same_column, self.common @ self.levels.membership > 0
        odds = np.exp(last.logits)
        odds = np.where(is_common, odds.mean(0), odds)
        observed, expected = counts.sum(1), (rows * self._probabilities(np.log(odds), last.slopes)).sum(1) + TINY**2
        odds *= np.where(is_common, observed.sum(0) / expected.sum(0), observed / expected)
        logits = np.log(odds / (odds @ self._same_column) + TINY**2)
        fitted = rows * self._probabilities(logits, last.slopes)
        gradient = ((counts - fitted) * _Z).sum((0, 1)) - _SLOPE_PRECISION * last.slopes
        return logits, last.slopes + (gradient / ((fitted * _Z**2).sum((0, 1)) + _SLOPE_PRECISION)).clip(-1, 1)

    def step(self, shares: np.ndarray, last: Step | None) -> Step:
        step = last or self._e_step(self._start(shares))
        for _ in range(1 if last else _FIRST_STEPS):
            found, at_nodes = step.estimates
            rows, sums, squares, counts = self._sums(at_nodes * shares[:, None])
            numbers, levels = self._of_numbers(found, rows, sums, squares), self._of_levels(found, counts)
            step = self._e_step(_Estimates(*numbers, *levels))
        return step
