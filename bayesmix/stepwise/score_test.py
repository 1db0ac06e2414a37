"""Score tests that clusters do not differ in a covariate, for when a Wald test cannot be trusted.

A Wald test needs finite estimates, and rows enough behind each to estimate its variance. A score test needs only the
fit without the effect, under which each row's assignment has a known distribution. That gives the score's variance,
and lets the rows of a sparse level be simulated where a normal approximation would fail.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import null_space
from scipy.special import chdtrc

from bayesmix.families.arrays import choose
from bayesmix.model.separation import sum_over_rows
from bayesmix.stepwise.regression import Regression
from bayesmix.table.design import SurveyDesign
from bayesmix.uncertainty.wald import jacobian

_LEAST_SHARE = 0.2
"""If the other rows give less than this of the score's variance, the test is of the sparse rows alone."""

_REPLICATES, _BATCH = 4000, 250


def rows_alike(terms: np.ndarray, weights: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
    """How many rows are like each one in a column: one over its leverage. For a level, its effective count."""
    design = np.vstack([np.ones(terms.shape[1]), terms])
    sensitivity = np.linalg.pinv((design * weights) @ design.T) @ design
    variance = SurveyDesign(frequencies, weights).variance_of_total([(slice(None), design.T)])
    return 1 / (sensitivity * (variance @ sensitivity)).sum(0)


@dataclass(frozen=True)
class ScoreTests:
    """Of a regression by ML, whose rows have a `design` and whose `errors` have a covariance."""

    regression: Regression
    design: SurveyDesign
    errors: np.ndarray
    errors_covariance: np.ndarray

    def _effect_of_stages(self, terms: np.ndarray) -> float:
        """On the variance of the score. A few rows cannot show that strata lower it."""
        staged, singly = (
            np.trace(own.variance_of_total([(slice(None), terms)])) for own in (self.design, self.design.singly)
        )
        return max(staged / (singly + 1e-300), 1.0)

    def test(self, hypothesis: np.ndarray, sparse: np.ndarray) -> tuple[float, int, float]:
        """The statistic, its degrees of freedom and its p-value, for `hypothesis @ beta.ravel() == 0`."""
        regression, nuisance = self.regression, null_space(hypothesis)
        design, weights, frequencies = regression.features, regression.weights, self.design.frequencies
        beta = regression.solve(self.errors, nuisance)[0]
        probabilities = regression.probabilities(beta)
        joint = probabilities[:, None] * self.errors[..., None]  # (true, assigned, rows)
        chances = joint.sum(0)
        residuals = joint / (chances + 1e-300) - probabilities[:, None]
        covariances = np.einsum("an,jan,kan->jkn", chances, residuals, residuals)

        information = sum_over_rows(covariances * weights, design)
        inverse = np.linalg.pinv(nuisance.T @ information @ nuisance, 1e-10, hermitian=True)
        efficient = hypothesis - hypothesis @ information @ nuisance @ inverse @ nuisance.T

        def score(errors: np.ndarray) -> np.ndarray:
            return efficient @ (weights @ regression.equations(beta, errors))

        def variance(rows: np.ndarray) -> np.ndarray:
            return efficient @ sum_over_rows(covariances * rows * weights**2 / frequencies, design) @ efficient.T

        through_errors = jacobian(score, self.errors)
        smooth = variance(~sparse) + through_errors @ self.errors_covariance @ through_errors.T
        spreads, axes = np.linalg.eigh(smooth + variance(sparse))
        if not (kept := spreads > 1e-9 * np.abs(information).max()).any():
            return np.nan, 0, np.nan
        whiten = (axes[:, kept] / np.sqrt(spreads[kept])).T
        effect = self._effect_of_stages(regression.equations(beta, self.errors) @ (whiten @ efficient).T)
        statistic, freedom = float(np.sum((whiten @ score(self.errors)) ** 2) / effect), int(kept.sum())
        if not sparse.any():
            return statistic, freedom, float(chdtrc(freedom, statistic))

        rows = np.repeat(np.flatnonzero(sparse), frequencies[sparse].astype(int))
        terms = np.einsum("kan,pn->nakp", residuals[1:, :, rows], (design * weights / frequencies)[:, rows])
        terms = terms.reshape(len(rows), len(chances), -1) @ (whiten @ efficient).T
        observed, rest = statistic, whiten @ smooth @ whiten.T
        if np.linalg.eigvalsh(rest)[-1] < _LEAST_SHARE:  # the other rows would only break the ties at random
            observed, rest = (
                np.sum(terms[np.arange(len(rows)), regression.assigned[rows]].sum(0) ** 2) / effect,
                0 * rest,
            )
        simulated = _simulate(terms, chances[:, rows].T, rest)
        return statistic, freedom, (1 + (simulated >= observed - 1e-6).sum()) / (1 + len(simulated))


def _simulate(terms: np.ndarray, chances: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """Squared lengths of a normal vector plus one of `terms` (rows, assignments, df) for each row, by its chance."""
    rng, statistics = np.random.default_rng(0), []
    for _ in range(_REPLICATES // _BATCH):
        assigned = choose(np.broadcast_to(chances, (_BATCH, *chances.shape)), rng)
        scores = np.eye(chances.shape[1])[assigned].reshape(_BATCH, -1) @ terms.reshape(-1, len(covariance))
        scores += rng.multivariate_normal(np.zeros(len(covariance)), covariance, _BATCH, "ignore", method="eigh")
        statistics.append((scores**2).sum(1))
    return np.concatenate(statistics)
