"""Ways in which real tables break the model, applied to generated rows."""

from dataclasses import dataclass

import numpy as np
from scipy import stats


@dataclass(frozen=True)
class Distortion:
    """What is wrong with a generated table. The defaults leave it as the model says.

    Attributes:
        correlation: The correlation, within every cluster, among the first `n_correlated` normal columns.
        n_correlated: How many normal columns the correlation joins.
        factor: The share of the variance within a cluster that one factor explains, in every normal column and in
            the normal score of which each categorical column is a cut.
        skew: The first normal column is log-normal within each cluster, with this sigma.
        tails: Every normal column that is not skewed has Student's t distribution with this many degrees of freedom.
        copying: The probability that the second categorical column repeats the first.
        outliers: The share of rows in which one normal cell is moved by 5 to 10 standard deviations.
        missing: The share of cells that are missing, completely at random.

    Skewed and heavy-tailed columns keep each cluster's mean and standard deviation.
    """

    correlation: float = 0.0
    n_correlated: int = 2
    skew: float = 0.0
    tails: float = np.inf
    copying: float = 0.0
    outliers: float = 0.0
    missing: float = 0.0
    factor: float = 0.0

    def residuals(self, z: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Distort standard normal residuals (normal columns, rows)."""
        z = z.copy()
        if self.correlation:
            joined = z[: self.n_correlated]
            joined[:] = np.linalg.cholesky(self.correlation + (1 - self.correlation) * np.eye(len(joined))) @ joined
        if self.skew:
            z[0] = np.expm1(self.skew * z[0] - self.skew**2 / 2) / np.sqrt(np.expm1(self.skew**2))
        if np.isfinite(self.tails):
            unskewed = z[1:] if self.skew else z
            unskewed[:] = stats.t.ppf(stats.norm.cdf(unskewed), self.tails) * np.sqrt(1 - 2 / self.tails)
        if self.outliers:
            rows = np.flatnonzero(rng.random(z.shape[1]) < self.outliers)
            z[rng.integers(len(z), size=len(rows)), rows] += rng.choice([-1, 1], len(rows)) * rng.uniform(
                5, 10, len(rows)
            )
        return z

    def with_factor(self, z: np.ndarray, factor: np.ndarray) -> np.ndarray:
        """Standard normal scores (columns, rows) that share the factor, and are still standard normal."""
        return np.sqrt(self.factor) * factor + np.sqrt(1 - self.factor) * z

    def levels(self, probabilities: np.ndarray, factor: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Levels with these probabilities (rows, columns, levels), as cuts of normal scores that share the factor."""
        uniform = stats.norm.cdf(self.with_factor(rng.standard_normal(probabilities.shape[1::-1]), factor))
        return (probabilities.cumsum(2)[..., :-1] < uniform.T[..., None]).sum(2).T

    def cells(self, values: np.ndarray, categorical: list[int], rng: np.random.Generator) -> np.ndarray:
        """Distort a table's values (columns, rows)."""
        values = values.copy()
        if self.copying:
            first, second = categorical[:2]
            is_copied = rng.random(values.shape[1]) < self.copying
            values[second, is_copied] = values[first, is_copied]
        if self.missing:
            values[rng.random(values.shape) < self.missing] = np.nan
        return values
