"""Intervals and tests from estimates that are near normal."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import chdtrc, fdtrc, ndtr, ndtri

from bayesmix.errors import DataError
from bayesmix.families.entries import Scale


def _wilson(p: np.ndarray, half: np.ndarray) -> np.ndarray:
    """Wilson's interval, at the number of rows that would give this standard error."""
    pull = half**2 / (p * (1 - p))
    return np.where(pull > 0, (p + pull / 2 + np.sign(half) * np.sqrt(half**2 + pull**2 / 4)) / (1 + pull), p + half)


_LIMITS = {
    "probability": _wilson,
    "log": lambda x, half: x * np.exp(half / x),
    "correlation": lambda r, half: np.tanh(np.arctanh(r) + half / (1 - r**2)),
}


def intervals(
    estimates: np.ndarray, errors: np.ndarray, scales: Sequence[Scale], level: float
) -> dict[str, np.ndarray]:
    """Wald intervals, in a form that keeps each bounded kind of estimate inside its bounds."""
    if not 0 < level < 1:
        raise DataError(f"level must lie between 0 and 1, such as 0.95, not {level!r}.")
    half = ndtri((1 + level) / 2) * np.array([[-1.0], [1.0]]) * errors
    limits = estimates + half
    with np.errstate(all="ignore"):
        for scale, bounded in _LIMITS.items():
            limits = np.where(np.array(scales) == scale, bounded(estimates, half), limits)
    return {"estimate": estimates, "se": errors, "lower": limits[0], "upper": limits[1]}


def jacobian(function: Callable[[np.ndarray], np.ndarray], at: np.ndarray) -> np.ndarray:
    """By central differences, as (outputs, entries of `at`). These functions are small, smooth and of order 1."""
    steps = 1e-6 * np.eye(at.size).reshape(at.size, *at.shape)
    return np.array([np.ravel(function(at + step) - function(at - step)) / 2e-6 for step in steps]).T


@dataclass(frozen=True)
class Estimate:
    """An array of estimates, with the covariance of its entries laid end to end."""

    value: np.ndarray
    covariance: np.ndarray

    def map(self, function: Callable[[np.ndarray], np.ndarray]) -> "Estimate":
        """The delta method."""
        with np.errstate(all="ignore"):
            slope = jacobian(function, self.value)
            return Estimate(function(self.value), slope @ self.covariance @ slope.T)

    def on_boundary(self, where: np.ndarray, limits: np.ndarray) -> "Estimate":
        """With some entries at their `limits`, where they have no error."""
        fixed = np.ravel(where)
        covariance = np.where(fixed[:, None] | fixed, np.nan, self.covariance)
        return Estimate(np.where(where, limits, self.value), covariance)

    def table(self, index: pd.Index, scales: Sequence[Scale], level: float) -> pd.DataFrame:
        errors = np.sqrt(np.maximum(self.covariance.diagonal(), 0))
        return pd.DataFrame(
            intervals(self.value.ravel(), errors, scales, level) | {"boundary": np.isnan(errors)}, index
        )

    def log_odds(self, index: pd.Index, level: float) -> pd.DataFrame:
        table = self.table(index, ["plain"] * len(index), level)
        with np.errstate(over="ignore"):
            odds_ratio, lower, upper = np.exp(table[["estimate", "lower", "upper"]].to_numpy().T)
        p_value, boundary = 2 * ndtr(-np.abs(table["estimate"] / table["se"])), table.pop("boundary")
        return table.assign(p_value=p_value, odds_ratio=odds_ratio, or_lower=lower, or_upper=upper, boundary=boundary)

    def test(self, contrast: np.ndarray, rows: float | None = None) -> tuple[float, int, float]:
        """Wald's statistic for `contrast @ value == 0`, its degrees of freedom and its p-value.

        If the covariance rests on few `rows`, the statistic is referred to F, as Student's t would be.
        """
        gap = self.map(contrast.__matmul__)
        statistic = gap.value.ravel() @ np.linalg.pinv(gap.covariance, hermitian=True) @ gap.value.ravel()
        freedom = gap.value.size
        if rows is None:
            return statistic, freedom, chdtrc(freedom, statistic)
        return statistic, freedom, fdtrc(freedom, rows - 1, statistic / freedom * (rows - 1) / rows)
