"""`fit` and `select`: maximum likelihood and MAP."""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from itertools import islice
from typing import Unpack

import numpy as np

from bayesmix.errors import LIMITS, DataError, check_limit, check_whole
from bayesmix.families.prior import Prior
from bayesmix.families.transforms import LEARNED
from bayesmix.fitting.assembly import assemble, tiny_penalty, totals
from bayesmix.fitting.criteria import AUTO, criterion_named
from bayesmix.fitting.learned import learn, overturn
from bayesmix.fitting.result import Fit
from bayesmix.fitting.selection import Selection
from bayesmix.fitting.settings import Settings, checked
from bayesmix.fitting.specifying import Groups, ModelOptions, TransformsByColumn, specify
from bayesmix.inference.em.optima import find_optima
from bayesmix.inference.em.queue import Task, complete
from bayesmix.inference.em.search import Optimum
from bayesmix.model.column_priors import with_column_priors
from bayesmix.model.specification import Specification
from bayesmix.model.structure import Structure
from bayesmix.table.declarations import Levels, Missing, Types
from bayesmix.table.frames import as_frame
from bayesmix.table.prepare import reread
from bayesmix.table.rows import Table
from bayesmix.table.sampling import Subpopulation
from bayesmix.table.weights import PerRow


def select(
    data: object,
    k: Iterable[int] | int = range(1, 9),
    *,
    criterion: str = AUTO,
    columns: Iterable[Hashable] | None = None,
    exclude: Iterable[Hashable] | None = None,
    types: Types | str = None,
    missing: Missing = None,
    levels: Levels = None,
    frequencies: PerRow = None,
    weights: PerRow = None,
    strata: PerRow = None,
    psu: PerRow = None,
    subpopulation: Subpopulation = None,
    variance: str = "varying",
    correlated: Groups = None,
    direct_effects: Groups = None,
    transforms: TransformsByColumn = None,
    noise: bool = False,
    common: Iterable[Hashable] | None = None,
    structure: Structure | str | None = None,
    covariates: Iterable[Hashable] | None = None,
    groups: Hashable = None,
    prior: Prior | None = None,
    starts: int | None = None,
    tol: float = 1e-6,
    safeguards: bool = True,
    seed: int = 0,
    progress: bool = True,
) -> Selection:
    """Fit a mixture for each number of clusters, and compare them by every criterion.

    Args:
        data: A DataFrame. Missing cells are left out of the likelihood.
        k: The numbers of clusters to try.
        criterion: What chooses `Selection.best`. "auto" looks for dependence, skew and outliers that the stated model
            lacks, and chooses K with them. A named criterion, such as "BIC", learns nothing.
        columns: The columns to model. By default, all but identifiers, dates and free text.
        exclude: Columns to leave out, such as a known grouping or an outcome.
        types: The type of some columns, as in `{"age": "normal"}`: "normal", "categorical", "ordinal",
            "poisson", "negative_binomial" or "hurdle". The rest are inferred. One type alone is that of every
            modelled column.
        missing: Codes or value labels that mean missing: a list, or a dict by column, with None for every column.
        levels: The order of some columns' levels, as in `{"pain": ["none", "mild", "severe"]}`. Levels that are not
            named follow. A named level is never read as missing, so this also keeps an answer such as "NA".
        frequencies: A column name or an array of counts. The result is that of repeating the rows.
        weights: A column name or an array of survey weights. They are rescaled to add up to Kish's
            effective size, which is the n of every criterion.
        strata: A column name or an array with each row's stratum.
        psu: The same for its primary sampling unit, which may be numbered afresh in each stratum.
        subpopulation: The rows to fit, while the others still count in the design: a column name or an array that is
            true for them, or the levels to keep, as in `{"sex": "female"}`.
        variance: Whether variances and dispersions are "varying" or "equal" across the clusters.
        correlated: Groups of columns that depend on each other within a cluster: `[["sbp", "dbp"]]`. Normal columns
            get a full covariance, and categorical ones a joint table.
        direct_effects: Pairs of columns whose association is the same in every cluster: `[("sex", "height")]`.
            Two categorical columns are log-linear. A normal column is regressed on a categorical one, and of two
            normal columns the second on the first.
        transforms: What makes a column normal, as in `{"income": "log"}`: "log", "log1p", "sqrt", "logit", "asinh"
            or "learned". One name alone is that of every normal and hurdle column.
        noise: Whether to add a flat component for outliers. It is not a cluster, and does not count in `k`.
        common: Columns that do not depend on the cluster.
        structure: The `structure` of another fit, in place of the six keywords before this one. With "learned",
            every fit has a structure of its own, learned on top of those keywords.
        covariates: Columns that predict membership. Rows that lack one are left out.
        groups: A column of known groups, which have the same profiles and their own proportions.
        prior: None for maximum likelihood, or a `Prior` for the posterior mode.
        starts: None for the adaptive search, or a number of random starts, each run to the tolerance.
        tol: EM stops when a plain step gains less than this in total log-likelihood.
        safeguards: False turns off the stated model's floor under variances and its penalty for tiny clusters, to
            reproduce another program's optimum. A start whose variance collapses then counts as failed.
        seed: Seeds the starts.
        progress: Whether to show a progress bar, if learning takes long.

    Returns:
        A `Selection`, with a fit for each K that could be fitted.

    Raises:
        DataError: If the table or a keyword cannot be used, or no K can be fitted.

    Examples:
        >>> import bayesmix as bm
        >>> selection = bm.select(bm.datasets.penguins(), exclude=["species"])
        >>> selection.best.k, selection.by("BIC").k
        (3, 7)
    """
    settings, ks = checked(Settings(prior, starts, tol, seed)), candidates(k)
    criterion = AUTO if str(criterion).casefold() == AUTO else criterion_named(criterion)
    learns_all = isinstance(structure, str) and structure == LEARNED
    table, specification = specify(
        data,
        columns=columns,
        exclude=exclude,
        types=types,
        missing=missing,
        levels=levels,
        frequencies=frequencies,
        weights=weights,
        strata=strata,
        psu=psu,
        subpopulation=subpopulation,
        variance=variance,
        correlated=correlated,
        direct_effects=direct_effects,
        transforms=transforms,
        noise=noise,
        common=common,
        structure=None if learns_all else structure,
        covariates=covariates,
        groups=groups,
        safeguards=safeguards,
    )
    (stated,) = complete([fit_each_k(table, specification, ks, settings, criterion)])
    if learns_all:
        return stated.with_fits_of(learn(stated.fits, progress))
    return _screened(stated, progress) if criterion == AUTO else stated


def _screened(selection: Selection, progress: bool) -> Selection:
    """With one K there is nothing to choose, or to learn."""
    lesson = overturn(selection.fits, selection.by("AIC3").k, progress) if len(selection) > 1 else None
    return replace(selection, criterion=AUTO, lesson=lesson)


def automatic(selection: Selection, progress: bool = False) -> Selection:
    """A selection as `criterion="auto"` would have made it."""
    if selection.chosen or selection.criterion != AUTO:
        selection = replace(selection, chosen=None, relabelled=None)
    if selection.criterion == AUTO or selection.lesson:
        return replace(selection, criterion=AUTO)
    return _screened(selection, progress)


def with_one_structure(selection: Selection) -> Selection:
    """A learned selection, refitted with the structure of its best fit at every K so that the fits are nested."""
    if not selection.is_learned:
        return selection
    best = selection.best
    (refitted,) = complete([fit_each_k(best.rows(), best.specification, list(selection), best.settings, "AIC3")])
    if refitted[best.k].log_likelihood < best.log_likelihood:
        refitted = replace(refitted, fits={**refitted.fits, best.k: best})
    return refitted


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
    """Fit a mixture of `k` clusters. The keywords are those of `select`. Only `structure="learned"` learns one.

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
    if not np.isclose(totals(table, [fit.density])[0, 0], fit.log_likelihood, 1e-7, 1e-4):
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


def _too_many(table: Table, ks: list[int]) -> dict[int, str]:
    distinct = len(table.distinct[1])
    reason = f"The table has only {distinct} distinct rows, so it cannot have more than {distinct} clusters."
    return {k: f"{reason} Ask for a smaller `k`." for k in ks if k > distinct}


def search_each_k(
    table: Table, specification: Specification, ks: list[int], settings: Settings
) -> Task[dict[int, Optimum]]:
    """The optima at these K, and at any smaller ones that the search needs."""
    if len(failures := _too_many(table, ks)) == len(ks):
        raise DataError(failures[ks[0]])
    mixture = with_column_priors(specification, settings.prior, table.schema.levels, needs_mode=True).mixture
    wanted, (prior, starts, tol, seed) = [k for k in ks if k not in failures], vars(settings).values()
    return (yield from find_optima(mixture, prior, table.distinct, wanted, starts=starts, tol=tol, seed=seed))


def selection_of(
    table: Table,
    specification: Specification,
    ks: list[int],
    settings: Settings,
    optima: dict[int, Optimum],
    criterion: str = "BIC",
) -> Selection:
    specification = with_column_priors(specification, settings.prior, table.schema.levels, needs_mode=True)
    fits, failures = assemble(table, specification, optima, settings), _too_many(table, ks)
    for k in optima.keys() - fits.keys():
        failures[k] = f"At K = {k}, no start reached a finite likelihood. Look for extreme values in the table."
    if 1 not in fits or not any(k in fits for k in ks):
        raise DataError(next(iter(failures.values())))
    penalties = {k: tiny_penalty(fit) for k, fit in fits.items()}
    return Selection({k: fits[k] for k in ks if k in fits}, criterion, failures, penalties)


def fit_each_k(
    table: Table, specification: Specification, ks: list[int], settings: Settings, criterion: str = "BIC"
) -> Task[Selection]:
    """The work of `select` on a prepared table, as a task that can run beside others."""
    optima = yield from search_each_k(table, specification, ks, settings)
    return selection_of(table, specification, ks, settings, optima, criterion)
