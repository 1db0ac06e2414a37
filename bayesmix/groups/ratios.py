"""Likelihood-ratio tests between the models of known groups, and their correction for a survey design."""

from collections.abc import Hashable

import numpy as np
from scipy.special import chdtrc, fdtrc

from bayesmix.fitting.design_effects import point_at, trace_and_rank
from bayesmix.fitting.result import Fit
from bayesmix.groups.models import Models
from bayesmix.inference.derivatives import row_scores
from bayesmix.inference.em.across_groups import maximum_when_shared, statistics_of
from bayesmix.inference.em.on_host import HostRows
from bayesmix.model.membership import Proportions
from bayesmix.model.specification import Specification
from bayesmix.table.design import SurveyDesign

_TOL = 1e-4  # in log-likelihood, which is enough for a test


def ratio_test(gain: float, added: int, design: SurveyDesign, effect: float) -> dict[str, float]:
    """Twice the gain, over the design effect of the added parameters (Rao and Scott, 1984)."""
    statistic = max(2 * gain, 0) / effect
    p_value = (
        fdtrc(added, added * design.freedom, statistic / max(added, 1)) if design.stages else chdtrc(added, statistic)
    )
    return {"statistic": statistic, "df": added, "p_value": p_value if added else np.nan}


def _ratio(larger: np.ndarray, smaller: np.ndarray) -> float:
    """Of the trace to the rank that the larger model adds."""
    trace, rank = larger - smaller
    return float(trace / rank) if min(trace, rank) > 0 else 1.0


def effect_on_profiles(models: Models) -> float:
    """The design effect of what the free model adds, at the invariant estimates, which keeps it positive."""
    fit, table = models.invariant, models.invariant.rows()
    if not table.design.is_complex:
        return 1.0
    point = point_at(fit.mixture, fit.optimum)
    apart = [
        trace_and_rank(table.design.among(rows), row_scores(point, table.values[:, rows])) for rows in models.members
    ]
    return _ratio(np.sum(apart, 0), trace_and_rank(table.design, row_scores(point, table.values)))


def effect_on_proportions(models: Models) -> float:
    """The same for what the invariant model adds, at the pooled estimates."""
    fit, table = models.pooled, models.invariant.rows()
    if not table.design.is_complex:
        return 1.0
    point, shares = point_at(fit.mixture, fit.optimum), fit.density.responsibilities(table.values)
    residuals = (shares - np.outer(fit.theta["membership"]["proportions"], shares.sum(0))).T[:, 1:]

    def with_added(rows: slice, scores: np.ndarray) -> np.ndarray:
        return np.hstack(
            [scores, *(residuals[rows] * (table.values[-1, rows, None] == g) for g in range(1, len(models.free)))]
        )

    larger = ((rows, with_added(rows, scores)) for rows, scores in row_scores(point, table.values[:-1]))
    return _ratio(
        trace_and_rank(table.design, larger), trace_and_rank(table.design, row_scores(point, table.values[:-1]))
    )


def _n_parameters(fit: Fit, names: set[Hashable]) -> int:
    """Of the profiles of some columns."""
    variables = tuple(variable for variable in fit.specification.variables if variable.name in names)
    mixture = Specification(variables, fit.structure.among(names), Proportions(np.zeros(0, int))).mixture
    return sum(family.n_parameters(fit.k) for family in mixture.families)


def by_column(models: Models, effect: float) -> dict[Hashable, dict[str, float]]:
    """Each column held equal across the groups while all others are free, so that their differences do not count.

    Columns that depend on each other are tested together.
    """
    pooled, design, positions = models.pooled, models.invariant.rows().design, list(models.pooled.schema.types)
    groups = [HostRows(fit.mixture, fit.rows().distinct, fit.k) for fit in models.free]
    statistics, totals = zip(
        *(rows.e_step(fit.theta) for rows, fit in zip(groups, models.free, strict=True)), strict=True
    )
    tied, tests = {name: names for names in pooled.structure.components for name in names}, {}
    for names in dict.fromkeys(frozenset(tied.get(name, [name])) for name in positions):
        columns = sorted(map(positions.index, names))
        shared = statistics_of(pooled.mixture, pooled.theta, pooled.rows().distinct, columns)
        gain = sum(totals) - maximum_when_shared(groups, np.array(statistics), shared, _TOL)
        label = positions[columns[0]] if len(names) == 1 else " & ".join(str(positions[j]) for j in columns)
        tests[label] = ratio_test(gain, (len(groups) - 1) * _n_parameters(pooled, set(names)), design, effect)
    return tests
