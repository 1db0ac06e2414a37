"""Outcomes adjusted for covariates: a regression on the clusters and the covariates, weighted by BCH."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bayesmix.errors import DataError
from bayesmix.families.arrays import softmax
from bayesmix.stepwise.relations import Design, Findings, labels, rows_by_cluster, wald_tests
from bayesmix.stepwise.second_step import Assignment
from bayesmix.stepwise.third_step import Relation
from bayesmix.table.columns import Reading, require_independent

_MOST_STEPS = 25  # of Newton's method, which needs under ten unless an estimate is infinite


@dataclass(frozen=True)
class Adjusted(Relation):
    """Linear in a number, and a multinomial logit for levels. The `features` are the centred covariates.

    The parameters are (classes and then terms, responses): an intercept for each class, and slopes that they share.
    """

    responses: np.ndarray  # a number, or the indicators of all levels but the first
    has_levels: bool

    def log_joint(self, beta: np.ndarray) -> np.ndarray:
        raise DataError("Outcomes are adjusted for covariates by BCH. Leave `method` out, or make it 'bch'.")

    def predicted(self, beta: np.ndarray) -> np.ndarray:
        """Each row's expected responses if it were in each class, as (classes, responses, rows)."""
        intercepts, slopes = np.split(beta, [-len(self.features)])
        linear = intercepts[..., None] + slopes.T @ self.features
        return softmax(np.pad(linear, [(0, 0), (1, 0), (0, 0)]), 1)[0][:, 1:] if self.has_levels else linear

    def terms(self, beta: np.ndarray, shares: np.ndarray) -> np.ndarray:
        residuals = shares[:, None] * (self.responses - self.predicted(beta))
        return np.moveaxis(np.concatenate([residuals, self.features[:, None] * residuals.sum(0)]), -1, 0)

    def solve(self, errors: np.ndarray) -> tuple[np.ndarray, bool]:
        beta = np.zeros((len(errors) + len(self.features), len(self.responses)))
        for _ in range(_MOST_STEPS):
            step = np.linalg.pinv(self.slope(beta, errors), 1e-14) @ (self.weights @ self.equations(beta, errors))
            beta = beta - step.reshape(beta.shape) / max(np.abs(step).max() / 2, 1)
            if np.abs(step).max() < 1e-7:
                return beta, np.linalg.cond(self.slope(beta, errors)) < 1e8
        return beta, False


def relate_adjusted_outcome(
    step: Assignment, reading: Reading, covariates: list[Reading], method: str, level: float
) -> Findings:
    column, clusters = reading.column, step.fit.clusters
    design = Design.of(step, [own._replace(values=own.values + 0 * reading.values) for own in covariates])
    terms, y = [term for own in covariates for term in own.column.terms], reading.values[design.known]
    require_independent(design.regression.features, ["intercept", *terms])
    rows_by_cluster(step, reading._replace(values=np.where(design.known, reading.values, np.nan)))
    centre, unit = (0.0, 1.0) if column.levels else (y.mean(), y.std())
    responses = 1.0 * (y == np.arange(1, len(column.levels))[:, None]) if column.levels else (y[None] - centre) / unit
    plain = design.regression
    relation = Adjusted(plain.features[1:], plain.assigned, plain.weights, method, responses, bool(column.levels))
    beta, settled = relation.solve(step.errors)
    if not settled:
        raise DataError(
            f"{column.name!r} has no finite adjusted estimates: some level is too rare in a cluster, or at a level of "
            "a covariate. Merge rare levels, or adjust for fewer columns."
        )
    found = step.estimate(relation, design.known, beta)

    def margins(beta: np.ndarray) -> np.ndarray:
        """What each cluster would average if its covariates were those of all rows."""
        means = np.average(relation.predicted(beta)[: len(clusters)], -1, relation.weights).T
        return np.vstack([1 - means.sum(0), means]) if column.levels else unit * means

    means, index = (
        found.map(margins),
        labels(column=[column.name], parameter=column.levels or ["mean"], cluster=clusters),
    )
    means = replace(means, value=means.value + centre)
    intercepts = found.map(lambda beta: beta[: len(clusters)])
    slopes = found.map(lambda beta: unit * beta[-len(terms) :].T / design.logit.scale)
    of_slopes = labels(column=[column.name], parameter=column.levels[1:] or ["mean"], term=terms)
    tables: dict[str, pd.DataFrame] = {
        "outcomes": means.table(index, ["probability" if column.levels else "plain"] * len(index), level),
        "adjustments": slopes.log_odds(of_slopes, level)[["estimate", "se", "lower", "upper", "p_value"]],
        "tests": wald_tests(column.name, intercepts, clusters),
    }
    if column.levels:
        index = labels(column=[column.name], level=column.levels[1:], cluster=clusters[1:])
        tables["odds_ratios"] = intercepts.map(lambda logits: (logits[1:] - logits[0]).T).log_odds(index, level)
    return Findings(tables)
