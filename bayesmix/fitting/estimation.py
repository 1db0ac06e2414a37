"""`fit` and `select`: maximum likelihood and MAP."""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from itertools import islice
from typing import Unpack

import numpy as np

from bayesmix.errors import LIMITS, DataError, check_limit, check_whole
from bayesmix.families.arrays import entropy
from bayesmix.families.prior import Prior
from bayesmix.fitting.criteria import Evidence, criterion_named
from bayesmix.fitting.result import Fit
from bayesmix.fitting.selection import Selection
from bayesmix.fitting.settings import Settings, checked
from bayesmix.fitting.specifying import Groups, ModelOptions, TransformsByColumn, specify
from bayesmix.inference.em.optima import find_optima
from bayesmix.inference.em.queue import Task, complete
from bayesmix.inference.runtime import in_threads
from bayesmix.model.density import Density, noise_probability
from bayesmix.model.logit import Logit
from bayesmix.model.specification import Specification
from bayesmix.model.structure import Structure
from bayesmix.table.declarations import Levels, Missing, Types
from bayesmix.table.frames import as_frame
from bayesmix.table.prepare import reread
from bayesmix.table.rows import Table
from bayesmix.table.weights import PerRow


def select(
    data: object,
    k: Iterable[int] | int = range(1, 9),
    *,
    criterion: str = "BIC",
    columns: Iterable[Hashable] | None = None,
    exclude: Iterable[Hashable] | None = None,
    types: Types | str = None,
    missing: Missing = None,
    levels: Levels = None,
    frequencies: PerRow = None,
    weights: PerRow = None,
    variance: str = "varying",
    correlated: Groups = None,
    direct_effects: Groups = None,
    transforms: TransformsByColumn = None,
    noise: bool = False,
    common: Iterable[Hashable] | None = None,
    structure: Structure | None = None,
    covariates: Iterable[Hashable] | None = None,
    prior: Prior | None = None,
    starts: int | None = None,
    tol: float = 1e-6,
    seed: int = 0,
) -> Selection:
    """Fit a mixture for each number of clusters, and compare them by every criterion.

    Args:
        data: A DataFrame. Missing cells are left out of the likelihood.
        k: The numbers of clusters to try.
        criterion: The criterion behind `Selection.best`.
        columns: The columns to model. By default, all but identifiers, dates and free text.
        exclude: Columns to leave out, such as a known grouping or an outcome.
        types: The type of some columns, as in `{"age": "normal"}`: "normal", "categorical", "poisson" or
            "hurdle". The rest are inferred. One type alone is that of every modelled column.
        missing: Codes or value labels that mean missing: a list, or a dict by column, with None for every column.
        levels: The order of some columns' levels, as in `{"pain": ["none", "mild", "severe"]}`. Levels that are not
            named follow. A named level is never read as missing, so this also keeps an answer such as "NA".
        frequencies: A column name or an array of counts. The result is that of repeating the rows.
        weights: A column name or an array of survey weights. They are rescaled to add up to Kish's
            effective size, which is the n of every criterion.
        variance: Whether variances are "varying" or "equal" across the clusters.
        correlated: Groups of columns that depend on each other within a cluster: `[["sbp", "dbp"]]`. Normal columns
            get a full covariance, and categorical ones a joint table.
        direct_effects: Pairs of columns whose association is the same in every cluster: `[("sex", "height")]`.
            Two categorical columns are log-linear. A normal column is regressed on a categorical one, and of two
            normal columns the second on the first.
        transforms: What makes a column normal, as in `{"income": "log"}`: "log", "log1p", "sqrt", "logit", "asinh"
            or "learned". One name alone is that of every normal and hurdle column.
        noise: Whether to add a flat component for outliers. It is not a cluster, and does not count in `k`.
        common: Columns that do not depend on the cluster.
        structure: The `structure` of another fit, in place of the six keywords before this one.
        covariates: Columns that predict membership. Rows that lack one are left out.
        prior: None for maximum likelihood, or a `Prior` for the posterior mode.
        starts: None for the adaptive search, or a number of random starts, each run to the tolerance.
        tol: EM stops when a plain step gains less than this in total log-likelihood.
        seed: Seeds the starts.

    Returns:
        A `Selection`, with a fit for each K that could be fitted.

    Raises:
        DataError: If the table or a keyword cannot be used, or no K can be fitted.

    Examples:
        >>> import bayesmix as bm
        >>> selection = bm.select(bm.datasets.penguins(), k=range(1, 9))
        >>> selection.best.k
        6
    """
    settings, ks, criterion = checked(Settings(prior, starts, tol, seed)), candidates(k), criterion_named(criterion)
    table, specification = specify(
        data,
        columns=columns,
        exclude=exclude,
        types=types,
        missing=missing,
        levels=levels,
        frequencies=frequencies,
        weights=weights,
        variance=variance,
        correlated=correlated,
        direct_effects=direct_effects,
        transforms=transforms,
        noise=noise,
        common=common,
        structure=structure,
        covariates=covariates,
    )
    return complete([fit_each_k(table, specification, ks, settings, criterion)])[0]


def fit(
    data: object,
    k: int,
    *,
    prior: Prior | None = None,
    starts: int | None = None,
    tol: float = 1e-6,
    seed: int = 0,
    **options: Unpack[ModelOptions],
) -> Fit:
    """Fit a mixture of `k` clusters. The keywords are those of `select`.

    Returns:
        A `Fit`.

    Raises:
        DataError: As `select` does, and if the table has fewer distinct rows than `k`.

    Examples:
        >>> import bayesmix as bm
        >>> bm.fit(bm.datasets.penguins(), k=2).n_parameters
        27
    """
    check_whole("k", k)
    return select(data, [k], prior=prior, starts=starts, tol=tol, seed=seed, **options)[k]


def with_rows(fit: Fit, data: object) -> Fit:
    """A fit that has its table: itself, or a loaded fit with the `data` that it was fitted to."""
    if not isinstance(fit, Fit):
        raise DataError(f"Expected a fit, such as `selection.best`, not a {type(fit).__name__}.")
    if data is None:
        fit.rows()
        return fit
    if fit.table and len(frame := as_frame(data)) == len(fit.table.frame):  # its weights may have been an array
        values = fit.schema.encode(frame.iloc[fit.table.positions])
        if np.array_equal(values, fit.table.values, equal_nan=True):
            return replace(fit, table=replace(fit.table, _frame=frame))
    table = reread(data, fit.schema)
    if not np.isclose(_totals(table, [fit.density])[0, 0], fit.log_likelihood, 1e-7, 1e-4):
        raise DataError(
            "`data` is not the table that this model was fitted to. Give the same rows, with any weights or "
            "frequencies in the column that held them."
        )
    return replace(fit, table=table)


def candidates(k: Iterable[int] | int) -> list[int]:
    """The numbers of clusters asked for, in order."""
    ks = list(islice(k, 100 * LIMITS["clusters"])) if isinstance(k, Iterable) else [k]
    if not ks:
        raise DataError("`k` is empty. Give the numbers of clusters to try, such as range(1, 9).")
    for value in ks:
        check_whole("Each k", value)
    check_limit("clusters", max(ks), "Ask for a smaller `k`.")
    return sorted({int(value) for value in ks})


def fit_each_k(
    table: Table, specification: Specification, ks: list[int], settings: Settings, criterion: str = "BIC"
) -> Task[Selection]:
    """The work of `select` on a prepared table, as a task that can run beside others."""
    distinct = len(table.distinct[1])
    reason = f"The table has only {distinct} distinct rows, so it cannot have more than {distinct} clusters."
    failures = {k: f"{reason} Ask for a smaller `k`." for k in ks if k > distinct}
    if len(failures) == len(ks):
        raise DataError(failures[ks[0]])
    wanted = [k for k in ks if k not in failures]
    mixture = specification.mixture
    optima = yield from find_optima(
        mixture,
        settings.prior,
        table.distinct,
        wanted,
        starts=settings.starts,
        tol=settings.tol,
        seed=settings.seed,
    )
    fits: dict[int, Fit] = {}
    penalties = {}
    densities = [Density(mixture, optimum.theta) for optimum in optima.values()]
    totals = _totals(table, densities)
    for (k, optimum), density, (log_likelihood, doubt) in zip(optima.items(), densities, totals, strict=True):
        if not np.isfinite(log_likelihood):
            failures[k] = f"At K = {k}, no start reached a finite likelihood. Look for extreme values in the table."
            continue
        sizes = optimum.statistics[:, 0]
        proportions = optimum.theta["membership"].get("proportions", sizes / sizes.sum()) * (1 - density.noise_share)
        smaller = {j: fit.log_likelihood for j, fit in fits.items()}
        p, r = mixture.n_parameters(k), mixture.per_cluster
        evidence = Evidence(float(log_likelihood), table.n, p, r, float(doubt), np.asarray(proportions), smaller)
        fits[k] = Fit(
            table.schema, specification, optimum, evidence, settings, table, _infinite(table, density, settings)
        )
        penalties[k] = float(mixture.tiny_penalty(optimum.statistics, np.ones(k, bool), table.n))
    if 1 not in fits or not any(k in fits for k in ks):
        raise DataError(next(iter(failures.values())))
    return Selection({k: fits[k] for k in ks if k in fits}, criterion, failures, penalties)


def _infinite(table: Table, density: Density, settings: Settings) -> np.ndarray:
    """Which coefficients of the covariates have run off to infinity. A prior keeps them all finite."""
    logit, own = density.mixture.membership, density.theta["membership"]
    if not isinstance(logit, Logit):
        return np.zeros((0, 0), bool)
    if settings.prior or len(own["coefficients"]) == 1:
        return np.zeros(logit.contrasts(own).shape, bool)
    return logit.moved_by(logit.flat_directions(own, *table.distinct))


def _totals(table: Table, densities: list[Density]) -> np.ndarray:
    """The log-likelihood and the entropy of each fit. In the entropy, noise is one more outcome."""
    values, weights = table.distinct

    def terms(density: Density, rows: slice) -> tuple[np.ndarray, np.ndarray]:
        responsibilities, fitted = density.posterior(values[:, rows])
        of_noise = entropy(noise_probability(responsibilities)[None]) if density.noise_share else 0.0
        return fitted, entropy(responsibilities) + of_noise

    def of_rows(rows: slice) -> np.ndarray:
        return np.array([terms(density, rows) for density in densities]) @ weights[rows]

    return np.sum(in_threads(of_rows, densities[0].slices(len(weights))), 0)
