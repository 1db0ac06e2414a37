"""The derivatives of a fit's log-likelihood at its exact optimum, from which every standard error is made."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import qr

from bayesmix.errors import DataError, check_limit
from bayesmix.fitting.result import Fit
from bayesmix.inference.derivatives import Point, differentiate, free_entries, laid_flat, reported
from bayesmix.inference.em.optima import polish
from bayesmix.inference.em.queue import complete
from bayesmix.inference.em.record import SAME_OPTIMUM
from bayesmix.model.logit import Logit
from bayesmix.model.mixture import Theta
from bayesmix.table.design import sandwich

_MOST_GAIN = 0.5
"""A fit that is this far below its optimum may be a standard error away from it."""


@dataclass(frozen=True, eq=False)
class Curvature:
    """What the log-likelihood's derivatives give, in the free entries of a fit's parameters."""

    fit: Fit  # taken on to its exact optimum
    point: Point
    free: np.ndarray  # which of the fit's entries those are
    flat: np.ndarray  # the directions in which the covariates' coefficients are infinite
    inverse: np.ndarray  # of the observed information
    meat: np.ndarray  # the covariance of the weighted score, under the table's design
    crossed: np.ndarray  # see `Derivatives`
    scores: np.ndarray  # (rows, free), or no rows if they were not asked for

    @property
    def sandwich(self) -> np.ndarray:
        return sandwich(self.inverse, self.meat)

    def reported(self) -> tuple[np.ndarray, np.ndarray]:
        """The membership's estimates, any share of noise and the profiles, flat, with their Jacobian."""
        mixture = self.fit.mixture
        estimates, jacobian = reported(mixture, self.fit.theta, mixture.entry_order())
        jacobian = jacobian[:, self.free]
        if isinstance(mixture.membership, Logit) and self.flat.size:
            jacobian[np.flatnonzero(mixture.membership.moved_by(self.flat).T)] = 0
        return estimates, jacobian


def _at_optimum(fit: Fit) -> Fit:
    (optimum,) = complete([polish(fit.mixture, fit.rows().distinct, fit.optimum)])
    if (gain := optimum.objective - fit.optimum.objective) > _MOST_GAIN:
        raise DataError(
            f"At K = {fit.k} the fit is {gain:.1f} short of the nearest maximum of the log-likelihood, so it has no "
            "standard errors. Fit again with a smaller `tol` or more `starts`."
        )
    return replace(fit, optimum=optimum) if gain > -SAME_OPTIMUM else fit


def _free_entries(fit: Fit) -> tuple[Theta, np.ndarray]:
    """As `free_entries`, with one coefficient held fixed for each flat direction. Returns those directions too."""
    masks = free_entries(fit.mixture, fit.theta, fit.optimum.statistics)
    flat: np.ndarray = np.zeros((0, 0))
    if isinstance(logit := fit.mixture.membership, Logit) and fit.k > 1:
        flat = logit.flat_directions(fit.theta["membership"], *fit.rows().distinct)
        free = np.array(masks["membership"]["coefficients"])
        free[1:].flat[qr(flat.T, mode="r", pivoting=True)[1][: flat.shape[1]]] = False
        masks["membership"]["coefficients"] = free
    return masks, flat


def _inverse(fit: Fit, information: np.ndarray) -> np.ndarray:
    unit = np.sqrt(np.abs(np.diagonal(information))) + 1e-150
    eigenvalues, axes = np.linalg.eigh(information / np.outer(unit, unit))
    if not fit.identified or eigenvalues.min(initial=1.0) < 1e-8:
        raise DataError(
            f"At K = {fit.k} the likelihood is flat in some direction, so the estimates have no standard errors. "
            "Use fewer clusters, or `sample`."
        )
    return (axes / eigenvalues) @ axes.T / np.outer(unit, unit)


def curvature(fit: Fit, marks: np.ndarray | None = None) -> Curvature:
    """Differentiate a maximum-likelihood fit. With `marks`, keep each row's score too."""
    if fit.settings.prior is not None:
        raise DataError("Standard errors are for maximum-likelihood fits. For a fit with a prior, use `sample`.")
    check_limit("parameters for standard errors", fit.n_parameters, "Use `sample`, whose cost grows more slowly.")
    fit = _at_optimum(fit)
    table, (masks, flat) = fit.rows(), _free_entries(fit)
    point, free = Point.of(fit.mixture, fit.theta, fit.optimum.statistics, masks), laid_flat(masks)
    given = np.zeros((0, len(table.weights))) if marks is None else marks
    information, crossed = np.zeros((free.sum(), free.sum())), np.zeros((fit.k, len(given), free.sum()))
    kept = [np.zeros((0, free.sum()))]

    def scores() -> Iterator[tuple[slice, np.ndarray]]:
        """Each block's scores. The other derivatives are added up on the way."""
        for rows, block in differentiate(point, table.values, table.weights, given):
            information[:] -= block.hessian
            crossed[:] += block.crossed
            kept.extend([] if marks is None else [block.scores])
            yield rows, block.scores

    meat = table.design.variance_of_total(scores())
    return Curvature(fit, point, free, flat, _inverse(fit, information), meat, crossed, np.concatenate(kept))
