"""`standard_errors`: from the observed information, or the sandwich under survey weights."""

import numpy as np
import pandas as pd

from bayesmix.families.base import LEAST_COUNT
from bayesmix.fitting.curvature import curvature
from bayesmix.fitting.estimation import with_rows
from bayesmix.fitting.result import Fit
from bayesmix.table.design import sandwich
from bayesmix.uncertainty.wald import intervals

_MEMBERSHIP = "(membership)"


def _estimates(fit: Fit) -> pd.DataFrame:
    """In the order of `Curvature.reported`, each with its interval's scale and the rows that it is a share of."""
    rows: list[tuple[object, ...]]
    if fit.schema.covariates:
        coefficients = fit.coefficients.stack().items()
        rows = [(_MEMBERSHIP, term, cluster, value, "plain", np.nan) for (term, cluster), value in coefficients]
    else:
        rows = [(_MEMBERSHIP, "proportion", *share, "probability", np.nan) for share in fit.proportions.items()]
    if fit.structure.noise:
        rows.append((_MEMBERSHIP, "proportion", "noise", fit.noise_share, "probability", fit.n))
    for entry, (label, profile) in zip(fit.entries, fit.profiles.iterrows(), strict=True):
        by_cluster = zip(fit.clusters, profile, fit.n * fit.evidence.proportions, strict=True)
        rows += [(*label, cluster, value, entry.quantity.scale, size) for cluster, value, size in by_cluster]
    table = pd.DataFrame(rows, columns=["column", "parameter", "cluster", "estimate", "scale", "rows"], dtype=object)
    return table.astype({"estimate": float, "rows": float})


def standard_errors(fit: Fit, *, level: float = 0.95, data: object = None) -> pd.DataFrame:
    """Each estimate with its standard error and interval, indexed by column, parameter and cluster.

    The proportions, or the covariates' coefficients against cluster 1, are under the column "(membership)",
    with any share of noise as the cluster "noise". An estimate on the `boundary` has no standard error, and the
    others are conditional on it. Survey weights give sandwich errors, for rows sampled independently: strata and
    sampling units are not taken into account.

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
    covariance = sandwich(found.inverse, found.meat) if fit.rows().design.is_weighted else found.inverse
    exact, jacobian = found.reported()
    errors = np.sqrt(np.maximum(((jacobian @ covariance) * jacobian).sum(1), 0))

    rows = _estimates(fit)
    estimates = rows["estimate"].to_numpy()
    bounded = (rows["scale"] == "probability") & (np.minimum(exact, 1 - exact) * rows["rows"] <= LEAST_COUNT)
    boundary = ~np.isfinite(estimates) | bounded.to_numpy() | (errors == 0)
    table = intervals(estimates, np.where(boundary, np.nan, errors), rows["scale"].tolist(), level)
    index = pd.MultiIndex.from_frame(rows[["column", "parameter", "cluster"]])
    result = pd.DataFrame(table | {"boundary": boundary}, index)
    result.attrs["origin"] = fit.origin
    return result
