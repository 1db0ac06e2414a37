"""Likelihood-ratio tests between the models of known groups, and their corrections."""

from collections.abc import Hashable

import numpy as np
from scipy.special import chdtrc, fdtrc

from bayesmix.fitting.design_effects import trace_and_rank
from bayesmix.fitting.groups.models import Models
from bayesmix.fitting.result import Fit
from bayesmix.inference.derivatives import row_scores
from bayesmix.inference.em.across_groups import maximum_when_shared, statistics_of
from bayesmix.inference.em.on_host import HostRows
from bayesmix.inference.em.optima import refit
from bayesmix.inference.em.queue import Task, complete
from bayesmix.model.membership import Proportions
from bayesmix.model.specification import Specification
from bayesmix.table.design import SurveyDesign

_TOL = 1e-4  # in log-likelihood, which is enough for a test
_REPLICATES = 50
_AMPLE = 200  # rows for each parameter, in every group


def ratio_test(gain: float, added: int, design: SurveyDesign, scaling: float) -> dict[str, float]:
    """Twice the gain is referred to chi-squared once it is divided by the `scaling`, or with few units to F."""
    scaled = max(2 * gain, 0) / scaling
    p_value = fdtrc(added, added * design.freedom, scaled / max(added, 1)) if design.stages else chdtrc(added, scaled)
    return {"statistic": max(2 * gain, 0), "df": added, "scaling": scaling, "p_value": p_value if added else np.nan}


def bartlett_factor(models: Models) -> float:
    """The mean of the free model's statistic over its degrees of freedom, on tables drawn from the invariant one.

    With few rows in a group's cluster it is well above 1 (Rocke, 1989).
    """
    fit, plain, groups = models.invariant, models.pooled.mixture, len(models.free)
    if min(own.rows().frequencies.sum() for own in models.free) > _AMPLE * fit.n_parameters:
        return 1.0
    template, rng = fit.rows().values[:, fit.rows().by_frequency("The test")], np.random.default_rng(fit.settings.seed)
    ungrouped = fit.optimum._replace(statistics=np.delete(fit.optimum.statistics, range(1, groups), 1))

    def statistic(seed: int) -> Task[float]:
        values, weights = fit.density.simulate(template, np.random.default_rng(seed))[0], np.ones(template.shape[1])
        gain = -(yield from refit(fit.mixture, None, (values, weights), fit.optimum, _TOL)).objective
        for own in values[-1] == np.arange(groups)[:, None]:
            gain += (yield from refit(plain, None, (values[:-1, own], weights[own]), ungrouped, _TOL)).objective
        return 2 * gain

    added = groups * (models.pooled.n_parameters - plain.stated_bends) + plain.stated_bends - fit.n_parameters
    return float(np.mean(complete([statistic(int(seed)) for seed in rng.integers(2**31, size=_REPLICATES)])) / added)


def _ratio(larger: np.ndarray, smaller: np.ndarray) -> float:
    """Of the trace to the rank that the larger model adds."""
    trace, rank = larger - smaller
    return float(trace / rank) if min(trace, rank) > 0 else 1.0


def effect_on_profiles(models: Models) -> float:
    """The design effect of what the free model adds, at the invariant estimates (Rao and Scott, 1984)."""
    fit, table = models.invariant, models.invariant.rows()
    if not table.design.is_complex:
        return 1.0
    point = fit.point
    apart = [
        trace_and_rank(table.design.among(rows), row_scores(point, table.values[:, rows])) for rows in models.members
    ]
    return _ratio(np.sum(apart, 0), trace_and_rank(table.design, row_scores(point, table.values)))


def effect_on_proportions(models: Models) -> float:
    """The same for what the invariant model adds, at the pooled estimates."""
    fit, table = models.pooled, models.invariant.rows()
    if not table.design.is_complex:
        return 1.0
    point, shares = fit.point, fit.density.responsibilities(table.values)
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


def by_column(models: Models, scaling: float) -> dict[Hashable, dict[str, float]]:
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
        tests[label] = ratio_test(gain, (len(groups) - 1) * _n_parameters(pooled, set(names)), design, scaling)
    return tests
