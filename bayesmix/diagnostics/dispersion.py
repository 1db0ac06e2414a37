"""Whether fewer clusters would do if counts could vary more than the Poisson allows, which no structure can say."""

from collections.abc import Hashable

import numpy as np

from bayesmix.families import FAMILIES
from bayesmix.families.arrays import TINY
from bayesmix.fitting.result import Fit
from bayesmix.fitting.selection import Selection

_COST = 6.0  # in AIC3, for a dispersion in one cluster
_MARGIN = 10.0  # the best of many K and columns gains a little by chance


def _savings(fit: Fit) -> dict[Hashable, float]:
    """The deviance that each count would save with a variance of its own in each cluster."""
    values, weights = fit.rows().distinct
    shares, savings = fit.density.responsibilities(values) * weights, {}
    for position, residuals in fit.density.residuals(values).items():
        if FAMILIES[(column := fit.schema.columns[position]).type].is_discrete:
            rows = (shares * ~np.isnan(residuals)).sum(1) + TINY
            variance = np.maximum(np.nansum(shares * residuals**2, 1) / rows, 1)
            savings[column.name] = np.maximum(rows * (variance - 1 - np.log(variance)) - _COST, 0).sum()
    return savings


def overdispersed(selection: Selection, k: int) -> tuple[int, list[Hashable]]:
    """The least K that beats `k` once counts may spread more, with those counts. Without any, it is `k`."""
    if not any(FAMILIES[column.type].is_discrete and not column.levels for column in selection.schema.columns):
        return k, []
    scores = selection.scores["AIC3"]
    for smaller in (size for size in selection if size < k):
        savings = _savings(selection[smaller])
        if scores[smaller] - sum(savings.values()) + _MARGIN < min(scores[k], scores[smaller]):
            return smaller, [name for name, saving in savings.items() if saving > max(savings.values()) / 4]
    return k, []
