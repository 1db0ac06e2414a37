"""`standard_errors`: from the observed information, or the sandwich under survey weights."""

from dataclasses import replace
from typing import NamedTuple

import jax
import numpy as np
import pandas as pd
from scipy.linalg import qr

from bayesmix.errors import DataError, check_limit
from bayesmix.families.arrays import Array
from bayesmix.families.base import LEAST_COUNT
from bayesmix.fitting.estimation import with_rows
from bayesmix.fitting.result import Fit
from bayesmix.inference.derivatives import differentiate, free_entries, reported
from bayesmix.inference.em.optima import polish
from bayesmix.inference.em.queue import complete
from bayesmix.inference.em.search import SAME_OPTIMUM
from bayesmix.model.logit import Logit
from bayesmix.uncertainty.formulas import variance_of_total
from bayesmix.uncertainty.wald import intervals

_MOST_GAIN = 0.5
"""A fit that is this far below its optimum may be a standard error away from it."""


class Curvature(NamedTuple):
    """What the log-likelihood's derivatives give, in the free entries of a fit's parameters."""

    fit: Fit  # taken on to its exact optimum
    free: Array
    inverse: Array  # of the observed information
    meat: Array  # the covariance of the weighted score
    crossed: Array  # see `Derivatives`
    scores: Array  # (rows, free), if they were asked for


def _at_optimum(fit: Fit) -> Fit:
    (optimum,) = complete([polish(fit.mixture, fit.rows().distinct, fit.optimum)])
    if (gain := optimum.objective - fit.optimum.objective) > _MOST_GAIN:
        raise DataError(
            f"At K = {fit.k} the fit is {gain:.1f} short of the nearest maximum of the log-likelihood, so it has no "
            "standard errors. Fit again with a smaller `tol` or more `starts`."
        )
    return replace(fit, optimum=optimum) if gain > -SAME_OPTIMUM else fit


def _free_entries(fit: Fit) -> Array:
    """As `free_entries`, with one coefficient held fixed for each direction in which they are infinite."""
    masks = free_entries(fit.mixture, fit.theta, fit.optimum.statistics)
    if isinstance(logit := fit.mixture.membership, Logit) and fit.k > 1:
        flat = logit.flat_directions(fit.theta["membership"], *fit.rows().distinct)
        free = masks["membership"]["coefficients"].copy()
        free[1:].flat[qr(flat.T, mode="r", pivoting=True)[1][: flat.shape[1]]] = False
        masks["membership"]["coefficients"] = free
    return np.concatenate([mask.ravel() for mask in jax.tree.leaves(masks)])


def curvature(fit: Fit, marks: Array = None) -> Curvature:
    """Differentiate a maximum-likelihood fit. With `marks`, keep each row's score too."""
    if fit.settings.prior is not None:
        raise DataError("Standard errors are for maximum-likelihood fits. For a fit with a prior, use `sample`.")
    check_limit("parameters for standard errors", fit.n_parameters, "Use `sample`, whose cost grows more slowly.")
    fit = _at_optimum(fit)
    table, free = fit.rows(), _free_entries(fit)
    information, meat, crossed, scores = 0.0, 0.0, 0.0, []
    given = np.zeros((fit.k, len(table.weights))) if marks is None else marks
    for rows, block in differentiate(fit.mixture, fit.theta, table.values, table.weights, given):
        own = block.scores[:, free]
        information -= block.hessian[np.ix_(free, free)]
        meat += variance_of_total(own, table.weights[rows], table.frequencies[rows])
        crossed += block.crossed[..., free]
        scores += [] if marks is None else [own]

    unit = np.sqrt(np.abs(np.diagonal(information))) + 1e-150
    eigenvalues, axes = np.linalg.eigh(information / np.outer(unit, unit))
    if not fit.identified or eigenvalues.min(initial=1.0) < 1e-8:
        raise DataError(
            f"At K = {fit.k} the likelihood is flat in some direction, so the estimates have no standard errors. "
            "Use fewer clusters, or `sample`."
        )
    inverse = (axes / eigenvalues) @ axes.T / np.outer(unit, unit)
    return Curvature(fit, free, inverse, meat, crossed, np.concatenate(scores) if scores else None)


def standard_errors(fit: Fit, *, level: float = 0.95, data: object = None) -> pd.DataFrame:
    """Each estimate with its standard error and interval, indexed by column, parameter and cluster.

    The proportions, or the covariates' coefficients against cluster 1, are under the column "(membership)". An
    estimate on the `boundary` has no standard error, and the others are conditional on it. Survey weights give
    sandwich errors, for rows sampled independently: strata and sampling units are not taken into account.

    Returns:
        A table with the columns `estimate`, `se`, `lower`, `upper` and `boundary`.

    Raises:
        DataError: For a fit with a prior, one that is short of its optimum, and one whose likelihood is flat.

    Examples:
        >>> import numpy as np
        >>> import bayesmix as bm
        >>> rng = np.random.default_rng(0)
        >>> data = bm.study.generate(rng, n=300, k=3, n_normal=2, n_categorical=2, separation="well")
        >>> errors = bm.standard_errors(bm.fit(data, 3))
        >>> errors["se"]["(membership)"].round(2).tolist()
        [0.03, 0.03, 0.03]
    """
    fit = with_rows(fit, data)
    found = curvature(fit)
    covariance = found.inverse @ found.meat @ found.inverse if fit.rows().has_survey_weights else found.inverse
    exact, jacobian = reported(fit.mixture, found.fit.theta, fit.mixture.entry_order())
    jacobian = jacobian[:, found.free]
    errors = np.sqrt(np.maximum(((jacobian @ covariance) * jacobian).sum(1), 0))

    if fit.schema.covariates:
        rows = [
            ("(membership)", term, cluster, "coefficient") for term in fit.schema.terms for cluster in fit.clusters[1:]
        ]
    else:
        rows = [("(membership)", "proportion", cluster, "proportion") for cluster in fit.clusters]
    rows += [(*fit.schema.label(e), cluster, e.parameter) for e in fit.mixture.entries() for cluster in fit.clusters]  # type: ignore[misc]
    labels = pd.DataFrame(rows, columns=["column", "parameter", "cluster", "kind"], dtype=object)
    sizes = fit.optimum.statistics[labels["cluster"].to_numpy(int) - 1, 0]
    bounded = labels["kind"].isin(["probability", "share"]) & (np.minimum(exact, 1 - exact) * sizes <= LEAST_COUNT)
    membership = fit.coefficients if fit.schema.covariates else fit.proportions
    estimates = np.concatenate([membership.to_numpy().ravel(), fit.profiles.to_numpy().ravel()])
    if isinstance(logit := fit.mixture.membership, Logit) and fit.k > 1:
        flat = logit.flat_directions(found.fit.theta["membership"], *fit.rows().distinct)
        errors[: membership.size][logit.moved_by(flat).T.ravel()] = 0
    boundary = ~np.isfinite(estimates) | bounded.to_numpy() | (errors == 0)
    table = intervals(estimates, np.where(boundary, np.nan, errors), labels["kind"].tolist(), level)
    result = pd.DataFrame(table | {"boundary": boundary}, pd.MultiIndex.from_frame(labels.drop(columns="kind")))
    result.attrs["origin"] = fit.origin
    return result
