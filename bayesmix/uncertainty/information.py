"""`standard_errors` and `covariance`: by the sandwich, or from the observed information alone."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesmix.errors import DataError
from bayesmix.families.base import LEAST_COUNT
from bayesmix.fitting.curvature import curvature
from bayesmix.fitting.estimation import with_rows
from bayesmix.fitting.result import Fit
from bayesmix.uncertainty.wald import intervals

MEMBERSHIP = "(membership)"


def _estimates(fit: Fit) -> pd.DataFrame:
    """In the order of `Curvature.reported`, each with its interval's scale and the rows that it is a share of."""
    rows: list[tuple[object, ...]]
    if fit.schema.covariates:
        coefficients = fit.coefficients.stack().items()
        rows = [(MEMBERSHIP, term, cluster, value, "plain", np.nan) for (term, cluster), value in coefficients]
    else:
        rows = [(MEMBERSHIP, "proportion", *share, "probability", np.nan) for share in fit.proportions.items()]
    if (groups := fit.schema.groups) and len(fit.schema.covariates) == 1:
        sizes = np.bincount(fit.rows().values[-1].astype(int), fit.rows().weights)
        for size, (group, shares) in zip(sizes, fit.group_proportions.iterrows(), strict=True):
            rows += [(groups.name, group, *share, "probability", size) for share in shares.items()]
    if fit.structure.noise:
        rows.append((MEMBERSHIP, "proportion", "noise", fit.noise_share, "probability", fit.n))
    for entry, (label, profile) in zip(fit.entries, fit.profiles.iterrows(), strict=True):
        by_cluster = zip(fit.clusters, profile, fit.n * fit.evidence.proportions, strict=True)
        rows += [(*label, cluster, value, entry.quantity.scale, size) for cluster, value, size in by_cluster]
    table = pd.DataFrame(rows, columns=["column", "parameter", "cluster", "estimate", "scale", "rows"], dtype=object)
    return table.astype({"estimate": float, "rows": float}).set_index(["column", "parameter", "cluster"])


class Spread(NamedTuple):
    """A fit's estimates, whose covariance is `jacobian @ of_free @ jacobian.T`."""

    estimates: pd.DataFrame
    jacobian: np.ndarray
    of_free: np.ndarray
    errors: np.ndarray  # NaN on the boundary

    @classmethod
    def of(cls, fit: Fit, method: str = "sandwich") -> "Spread":
        if (method := str(method).casefold()) not in ("sandwich", "hessian"):
            raise DataError(f"method must be 'sandwich' or 'hessian', not {method!r}.")
        if method == "hessian" and fit.rows().design.is_complex:
            raise DataError("The Hessian's standard errors ignore the survey design. Use the sandwich.")
        found, estimates = curvature(fit), _estimates(fit)
        of_free, (exact, jacobian) = found.sandwich if method == "sandwich" else found.inverse, found.reported()
        errors = np.sqrt(np.maximum(((jacobian @ of_free) * jacobian).sum(1), 0))
        rows_behind = np.minimum(exact, 1 - exact) * estimates["rows"]
        bounded = (estimates["scale"] == "probability") & (rows_behind <= LEAST_COUNT)
        boundary = ~np.isfinite(estimates["estimate"]) | bounded | (errors == 0)
        return cls(estimates, jacobian, of_free, np.where(boundary, np.nan, errors))


def standard_errors(fit: Fit, *, method: str = "sandwich", level: float = 0.95, data: object = None) -> pd.DataFrame:
    """Each estimate with its standard error and interval, indexed by column, parameter and cluster.

    The proportions, or the covariates' coefficients against the first cluster, are under the column "(membership)",
    with any share of noise as the cluster "noise". Each group's proportions are under the column of the groups. An
    estimate on the `boundary` has no standard error, and the others are conditional on it.

    Args:
        fit: A maximum-likelihood fit.
        method: "sandwich", which holds where the model does not and allows for a survey design, as Mplus's MLR does.
            Or "hessian", the inverse of the observed information, as in Latent GOLD.
        level: The level of the intervals. With strata or sampling units they are Student's.
        data: The table, for a loaded fit.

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
    estimates, _, _, errors = Spread.of(fit, method)
    scales, freedom = estimates["scale"].tolist(), fit.rows().design.freedom
    table = intervals(estimates["estimate"].to_numpy(), errors, scales, level, freedom)
    result = pd.DataFrame(table | {"boundary": np.isnan(errors)}, estimates.index)
    result.attrs = {"origin": fit.origin, "method": method.casefold(), "level": level}
    return result


def covariance(fit: Fit, *, method: str = "sandwich", data: object = None) -> pd.DataFrame:
    """The covariance of the estimates of `standard_errors`, whose keywords these are.

    It is singular, since probabilities add up to 1. An estimate on the boundary counts as fixed, and has zeros.

    Returns:
        A square table, with the index of `standard_errors` on both sides.

    Raises:
        DataError: As `standard_errors` does.

    Examples:
        >>> import bayesmix as bm
        >>> bm.covariance(bm.fit(bm.datasets.penguins(), 2, columns=["bill_length_mm", "body_mass_g"])).shape
        (10, 10)
    """
    estimates, jacobian, of_free, errors = Spread.of(with_rows(fit, data), method)
    jacobian = np.where(np.isnan(errors)[:, None], 0, jacobian)
    return pd.DataFrame(jacobian @ of_free @ jacobian.T, estimates.index, estimates.index)
