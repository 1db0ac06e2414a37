"""The tables of a three-step analysis: for the covariates together, and for each outcome."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from bayesmix.errors import DataError, listing
from bayesmix.families.base import LEAST_COUNT
from bayesmix.families.entries import MEAN, SD
from bayesmix.model.logit import Logit
from bayesmix.model.separation import information
from bayesmix.stepwise.regression import Regression
from bayesmix.stepwise.score_test import ScoreTests, rows_alike
from bayesmix.stepwise.second_step import Assignment
from bayesmix.stepwise.third_step import CategoricalOutcome, NumericOutcome
from bayesmix.table.columns import Reading, require_independent
from bayesmix.uncertainty.wald import Estimate

_FEW_ROWS = 10  # too few for a normal approximation
_MANY_ROWS = 30  # in a cluster, from which the variance of an outcome's mean is as good as known


@dataclass
class Findings:
    """Rows for each of a result's tables, by the table's name, and notes."""

    tables: dict[str, pd.DataFrame]
    notes: list[str] = field(default_factory=list)


def labels(**levels: Iterable[Any]) -> pd.Index:
    labels = [pd.Index(list(level), dtype=object) for level in levels.values()]
    return pd.MultiIndex.from_product(labels, names=list(levels))


def _contrasts(clusters: pd.Index) -> dict[str, np.ndarray]:
    """That all clusters are alike, and that each pair is."""
    k = len(clusters)
    pairs = {f"{clusters[a]} v {clusters[b]}": np.eye(k)[[a]] - np.eye(k)[b] for a, b in combinations(range(k), 2)}
    return {"all": np.eye(k)[1:] - np.eye(k)[0]} | pairs


def _tests(name: Hashable, statistic: str, results: dict[str, tuple[float, int, float]]) -> pd.DataFrame:
    table = pd.DataFrame(list(results.values()), labels(column=[name], clusters=results), [statistic, "df", "p_value"])
    return table.reindex(columns=["wald", "score", "df", "p_value"])


def wald_tests(name: Hashable, by_cluster: Estimate, clusters: pd.Index) -> pd.DataFrame:
    return _tests(name, "wald", {label: by_cluster.test(c) for label, c in _contrasts(clusters).items()})


def _score_tests(name: Hashable, design: "Design", span: np.ndarray, sparse: np.ndarray) -> pd.DataFrame:
    tests, k = design.score_tests, design.step.fit.k
    terms, results = np.eye(len(tests.regression.features))[span], {}
    for label, contrast in _contrasts(design.step.fit.clusters).items():
        of_classes = contrast @ np.eye(k, len(tests.errors))
        results[label] = tests.test(np.kron(of_classes[:, 1:], terms), sparse)
    return _tests(name, "score", results)


@dataclass(frozen=True)
class Design:
    """Some columns as the terms of a regression, on the rows that have them all."""

    step: Assignment
    logit: Logit
    known: np.ndarray
    regression: Regression  # by ML

    @classmethod
    def of(cls, step: Assignment, readings: list[Reading]) -> "Design":
        values = np.array([reading.values for reading in readings])
        if not (known := ~np.isnan(values).any(0)).any():
            raise DataError(f"No row has all of the covariates {listing(r.column.name for r in readings)}.")
        levels = tuple(len(reading.column.levels) for reading in readings)
        logit = Logit.build(np.arange(len(readings)), levels, values[:, known], step.fit.rows().weights[known])
        return cls(
            step, logit, known, step.relation(Regression, np.asarray(logit.features(values[:, known])), known, "ml")
        )

    @property
    def score_tests(self) -> ScoreTests:
        design = self.step.fit.rows().design.among(self.known)
        return ScoreTests(self.regression, design, self.step.errors, self.step.errors_covariance)

    def _rows_alike(self, span: np.ndarray) -> np.ndarray:
        frequencies = self.step.fit.rows().frequencies[self.known]
        return rows_alike(self.regression.features[span], self.regression.weights, frequencies)

    def sparse(self, span: np.ndarray) -> np.ndarray:
        """The rows of a column's levels of which few are expected in the smallest cluster. Numbers have none."""
        weights = self.regression.weights
        if any(len(np.unique(term)) > 2 for term in self.regression.features[span]):
            return np.zeros(len(weights), bool)
        smallest = (self.step.responsibilities[: self.step.fit.k, self.known] @ weights).min() / weights.sum()
        return self._rows_alike(span) * smallest < _FEW_ROWS

    def unseen_variance(self, beta: np.ndarray, spans: list[np.ndarray]) -> np.ndarray:
        """The variance that the score should have in rows with an extreme number.

        The fit bends to such a row, so its own residual, on which the sandwich rests, is near zero.
        """
        numeric = [span for span in spans if not self.sparse(span).any()]
        extreme = np.any([self._rows_alike(span) < _FEW_ROWS for span in numeric], 0)
        weights = extreme * self.regression.weights**2 / self.step.fit.rows().frequencies[self.known]
        return information(self.regression.probabilities(beta), self.regression.features, weights)


def relate_covariates(step: Assignment, readings: list[Reading], method: str, level: float) -> Findings:
    design, columns = Design.of(step, readings), [reading.column for reading in readings]
    terms, logit, notes = ["intercept", *(term for column in columns for term in column.terms)], design.logit, []
    require_independent(design.regression.features, terms)
    regression = replace(design.regression, method=method)
    beta, settled = regression.solve(step.errors)
    if method == "bch" and (not settled or regression.flat_directions(beta).size):
        notes.append("BCH has no finite solution for the covariates, so they were corrected by ML instead.")
        beta, settled = (regression := design.regression).solve(step.errors)
    notes += [] if settled else ["The estimates for the covariates did not settle."]

    spans = np.split(np.arange(1, len(terms)), np.cumsum([len(column.terms) for column in columns])[:-1])
    found = step.estimate(regression, design.known, beta, design.unseen_variance(beta, spans))
    every = found.map(lambda beta: np.pad(beta, [(1, 0), (0, 0)])[: step.fit.k])
    infinite = logit.moved_by(regression.flat_directions(beta))[: step.fit.k - 1]
    shown = every.map(lambda beta: np.transpose(logit.contrasts({"coefficients": beta})))
    shown = shown.on_boundary(infinite.T, logit.limits({"coefficients": every.value}, infinite).T)
    coefficients = shown.log_odds(labels(term=terms, cluster=step.fit.clusters[1:]), level)

    tests = []
    for column, span in zip(columns, spans, strict=True):
        if (sparse := design.sparse(span)).any() or infinite[:, span].any():
            tests.append(_score_tests(column.name, design, span, sparse))
        else:
            tests.append(wald_tests(column.name, every.map(partial(np.take, indices=span, axis=1)), step.fit.clusters))
    return Findings({"coefficients": coefficients, "tests": pd.concat(tests)}, notes)


def _unsettled(reading: Reading, settled: bool) -> list[str]:
    return [] if settled else [f"The estimates for {reading.column.name!r} did not settle."]


def rows_by_cluster(step: Assignment, reading: Reading) -> np.ndarray:
    """How many of the rows assigned to each cluster have an outcome, which must be some in each."""
    rows = step.marks[: step.fit.k] @ (step.fit.rows().frequencies * ~np.isnan(reading.values))
    if rows.min() < 2:
        cluster = step.fit.clusters[rows.argmin()]
        raise DataError(
            f"Under two rows of cluster {cluster} have the outcome {reading.column.name!r}, so the clusters "
            "cannot be compared on it."
        )
    return rows


def relate_categorical_outcome(step: Assignment, reading: Reading, method: str, level: float) -> Findings:
    column, clusters, design = reading.column, step.fit.clusters, Design.of(step, [reading])
    rows = rows_by_cluster(step, reading)
    indicators = 1.0 * (reading.values[design.known] == np.arange(len(column.levels))[:, None])
    relation = step.relation(CategoricalOutcome, indicators, design.known, method)
    beta, settled = relation.solve(step.errors)
    found = step.estimate(relation, design.known, beta).map(lambda beta: beta[: len(clusters), 1:])

    # A level that no row assigned to a cluster has leaves nothing from which to estimate an error.
    empty = (found.value * rows[:, None] < LEAST_COUNT) | (
        step.marks[: len(clusters), design.known] @ indicators.T == 0
    )
    fixed = empty | (empty.sum(1, keepdims=True) == len(column.levels) - 1)
    index = labels(column=[column.name], parameter=column.levels, cluster=clusters)
    outcomes = (
        found.map(np.transpose).on_boundary(fixed.T, found.value.T).table(index, ["probability"] * len(index), level)
    )

    def log_odds_ratios(logs: np.ndarray) -> np.ndarray:
        odds = logs[:, 1:] - logs[:, :1]
        return (odds[1:] - odds[0]).T

    with np.errstate(invalid="ignore"):
        limits = log_odds_ratios(np.where(empty, -np.inf, 0.0))
    ratios = found.map(lambda shares: log_odds_ratios(np.log(np.where(empty, 1.0, shares))))
    index = labels(column=[column.name], level=column.levels[1:], cluster=clusters[1:])
    odds_ratios = ratios.on_boundary(limits != 0, limits).log_odds(index, level)

    # That an outcome is alike in two clusters is that it does not predict which of them a row is in.
    span = np.arange(1, len(column.levels))
    if (sparse := design.sparse(span)).any() or empty.any():
        tests = _score_tests(column.name, design, span, sparse)
    else:
        tests = wald_tests(column.name, found.map(lambda shares: shares[:, 1:]), clusters)
    return Findings({"outcomes": outcomes, "odds_ratios": odds_ratios, "tests": tests}, _unsettled(reading, settled))


def relate_numeric_outcome(step: Assignment, reading: Reading, method: str, level: float) -> Findings:
    name, known, rows = reading.column.name, ~np.isnan(reading.values), rows_by_cluster(step, reading)
    y = reading.values[known]
    relation = step.relation(NumericOutcome, ((y - y.mean()) / y.std()) ** np.array([[1], [2]]), known, method)
    beta, settled = relation.solve(step.errors)
    found = step.estimate(relation, known, beta).map(lambda beta: beta[: step.fit.k])

    def mean_and_sd(beta: np.ndarray) -> np.ndarray:
        mean, mean_square = beta[:, 1], beta[:, 2]
        sd = np.sqrt(mean_square - mean**2)
        return y.std() * np.array([mean, sd])

    moments = found.map(mean_and_sd)
    index = labels(column=[name], parameter=["mean", "sd"], cluster=step.fit.clusters)
    shown = replace(moments, value=moments.value + np.array([[y.mean()], [0]]))

    means, results = found.map(lambda beta: beta[:, 1:2]), {}
    for label, contrast in _contrasts(step.fit.clusters).items():
        fewest = rows[contrast.any(0)].min()
        results[label] = means.test(contrast, rows=fewest if fewest < _MANY_ROWS else None)
    tables = {
        "outcomes": shown.table(index, [q.scale for q in (MEAN, SD) for _ in rows], level),
        "tests": _tests(name, "wald", results),
    }
    return Findings(tables, _unsettled(reading, settled))
