"""Intervals and tests from estimates that are near normal."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.special import chdtrc, ndtr, ndtri

from bayesmix.errors import DataError
from bayesmix.families.arrays import Array


def _wilson(p: Array, half: Array) -> Array:
    """Wilson's interval, at the number of rows that would give this standard error."""
    pull = half**2 / (p * (1 - p))
    return np.where(pull > 0, (p + pull / 2 + np.sign(half) * np.sqrt(half**2 + pull**2 / 4)) / (1 + pull), p + half)


_LIMITS = {
    **dict.fromkeys(["proportion", "probability", "share"], _wilson),
    **dict.fromkeys(["sd", "rate"], lambda x, half: x * np.exp(half / x)),
    "correlation": lambda r, half: np.tanh(np.arctanh(r) + half / (1 - r**2)),
}


def intervals(estimates: Array, errors: Array, kinds: list[str], level: float) -> dict[str, Array]:
    """Wald intervals, in a form that keeps each bounded kind of estimate inside its bounds."""
    if not 0 < level < 1:
        raise DataError(f"level must lie between 0 and 1, such as 0.95, not {level!r}.")
    half = ndtri((1 + level) / 2) * np.array([[-1.0], [1.0]]) * errors
    limits = estimates + half
    with np.errstate(all="ignore"):
        for kind, bounded in _LIMITS.items():
            limits = np.where(np.array(kinds) == kind, bounded(estimates, half), limits)
    return {"estimate": estimates, "se": errors, "lower": limits[0], "upper": limits[1]}


def jacobian(function: Callable[[Array], Array], at: Array) -> Array:
    """By central differences, as (outputs, entries of `at`). These functions are small, smooth and of order 1."""
    steps = 1e-6 * np.eye(at.size).reshape(at.size, *at.shape)
    return np.array([np.ravel(function(at + step) - function(at - step)) / 2e-6 for step in steps]).T


@dataclass(frozen=True)
class Estimate:
    """An array of estimates, with the covariance of its entries laid end to end."""

    value: Array
    covariance: Array

    def map(self, function: Callable[[Array], Array]) -> "Estimate":
        """The delta method."""
        with np.errstate(all="ignore"):
            slope = jacobian(function, self.value)
            return Estimate(function(self.value), slope @ self.covariance @ slope.T)

    def table(self, index: pd.Index, kinds: list[str], level: float) -> pd.DataFrame:
        errors = np.sqrt(np.maximum(self.covariance.diagonal(), 0))
        return pd.DataFrame(intervals(self.value.ravel(), errors, kinds, level), index)

    def log_odds(self, index: pd.Index, level: float) -> pd.DataFrame:
        table = self.table(index, ["log-odds"] * len(index), level)
        table["estimate"] = table["estimate"].where(table["se"].notna())
        ratios = np.exp(table[["estimate", "lower", "upper"]].clip(upper=700)).set_axis(
            ["odds_ratio", "or_lower", "or_upper"], axis=1
        )
        return table.assign(p_value=2 * ndtr(-np.abs(table["estimate"] / table["se"]))).join(ratios)

    def tests(self, name: Hashable) -> pd.DataFrame:
        """That the rows of `value`, one for each cluster, are equal."""
        k = len(self.value)
        contrasts = {"all": np.eye(k)[1:] - np.eye(k)[0]}
        contrasts |= {f"{a + 1} v {b + 1}": np.eye(k)[[a]] - np.eye(k)[b] for a, b in combinations(range(k), 2)}
        rows = {}
        for label, contrast in contrasts.items():
            gap = self.map(contrast.__matmul__)
            statistic = gap.value.ravel() @ np.linalg.pinv(gap.covariance, hermitian=True) @ gap.value.ravel()
            rows[name, label] = (statistic, gap.value.size, chdtrc(gap.value.size, statistic))
        return pd.DataFrame(
            list(rows.values()),
            pd.MultiIndex.from_tuples(rows, names=["column", "clusters"]),
            ["wald", "df", "p_value"],
        )
