"""Intervals and tests from estimates that are near normal."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import chdtrc, fdtrc, stdtr, stdtrit

from bayesmix.errors import DataError
from bayesmix.families.entries import Scale

_AS_NORMAL = 1e15  # degrees of freedom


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
    estimates: np.ndarray, errors: np.ndarray, scales: Sequence[Scale], level: float, freedom: float
) -> dict[str, np.ndarray]:
    """Wald intervals, in a form that keeps each bounded kind of estimate inside its bounds."""
    if not 0 < level < 1:
        raise DataError(f"level must lie between 0 and 1, such as 0.95, not {level!r}.")
    half = stdtrit(min(freedom, _AS_NORMAL), (1 + level) / 2) * np.array([[-1.0], [1.0]]) * errors
    limits = estimates + half
    with np.errstate(all="ignore"):
        for scale, bounded in _LIMITS.items():
            limits = np.where(np.array(scales) == scale, bounded(estimates, half), limits)
    return {"estimate": estimates, "se": errors, "lower": limits[0], "upper": limits[1]}


def holm(p_values: np.ndarray) -> np.ndarray:
    """Holm's (1979) adjustment for their number."""
    order, adjusted = np.argsort(p_values), np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)


def jacobian(function: Callable[[np.ndarray], np.ndarray], at: np.ndarray) -> np.ndarray:
    """By central differences, as (outputs, entries of `at`). These functions are small, smooth and of order 1."""
    steps = 1e-6 * np.eye(at.size).reshape(at.size, *at.shape)
    return np.array([np.ravel(function(at + step) - function(at - step)) / 2e-6 for step in steps]).T


@dataclass(frozen=True)
class Estimate:
    """An array of estimates, with the covariance of its entries laid end to end."""

    value: np.ndarray
    covariance: np.ndarray
    freedom: float = np.inf  # of the covariance, under a survey design

    def map(self, function: Callable[[np.ndarray], np.ndarray]) -> "Estimate":
        """The delta method."""
        with np.errstate(all="ignore"):
            slope = jacobian(function, self.value)
            return Estimate(function(self.value), slope @ self.covariance @ slope.T, self.freedom)

    def on_boundary(self, where: np.ndarray, limits: np.ndarray) -> "Estimate":
        """With some entries at their `limits`, where they have no error."""
        fixed = np.ravel(where)
        covariance = np.where(fixed[:, None] | fixed, np.nan, self.covariance)
        return Estimate(np.where(where, limits, self.value), covariance, self.freedom)

    def table(self, index: pd.Index, scales: Sequence[Scale], level: float) -> pd.DataFrame:
        errors = np.sqrt(np.maximum(self.covariance.diagonal(), 0))
        return pd.DataFrame(
            intervals(self.value.ravel(), errors, scales, level, self.freedom) | {"boundary": np.isnan(errors)}, index
        )

    def log_odds(self, index: pd.Index, level: float) -> pd.DataFrame:
        table = self.table(index, ["plain"] * len(index), level)
        with np.errstate(over="ignore"):
            odds_ratio, lower, upper = np.exp(table[["estimate", "lower", "upper"]].to_numpy().T)
        p_value = 2 * stdtr(min(self.freedom, _AS_NORMAL), -np.abs(table["estimate"] / table["se"]))
        boundary = table.pop("boundary")
        return table.assign(p_value=p_value, odds_ratio=odds_ratio, or_lower=lower, or_upper=upper, boundary=boundary)

    def test(self, contrast: np.ndarray, rows: float | None = None) -> tuple[float, int, float]:
        """Wald's statistic for `contrast @ value == 0`, its degrees of freedom and its p-value.

        If the covariance rests on few `rows`, the statistic is referred to F, as Student's t would be. So it
        is with few sampling units (Korn and Graubard, 1990).
        """
        gap = self.map(contrast.__matmul__)
        statistic = gap.value.ravel() @ np.linalg.pinv(gap.covariance, hermitian=True) @ gap.value.ravel()
        freedom = gap.value.size
        if self.freedom < (rows or np.inf):
            left = self.freedom - freedom + 1
            return statistic, freedom, fdtrc(freedom, left, statistic * left / (freedom * self.freedom))
        if rows is None:
            return statistic, freedom, chdtrc(freedom, statistic)
        return statistic, freedom, fdtrc(freedom, rows - 1, statistic / freedom * (rows - 1) / rows)
