"""How cleanly a fit classifies its rows, and which columns do the work."""

import numpy as np
import pandas as pd

from bayesmix.families.arrays import TINY
from bayesmix.fitting.estimation import with_rows
from bayesmix.fitting.result import Fit


def classification(fit: Fit, *, data: object = None) -> pd.DataFrame:
    """The average posterior probabilities: a row for the cluster assigned, a column for each cluster.

    The diagonal is near 1 where assignment is sure. `rows` is the number assigned, with their weights.
    """
    values, weights = with_rows(fit, data).rows().distinct
    responsibilities = fit.mixture.responsibilities(fit.theta, values)
    totals = (np.eye(fit.k)[responsibilities.argmax(0)].T * weights) @ responsibilities.T
    table = pd.DataFrame(totals, fit.clusters.rename("assigned"), fit.clusters)
    return table.div(table.sum(axis=1), axis=0).assign(rows=table.sum(axis=1).round().astype(int))


def separation(fit: Fit, *, data: object = None) -> pd.Series:
    """The share of each column's variation that lies between the clusters, largest first.

    It is eta squared for a numeric column, and Goodman and Kruskal's tau for a categorical one.
    """
    values, weights = with_rows(fit, data).rows().distinct
    shares = fit.mixture.responsibilities(fit.theta, values) * weights
    explained = {}
    for column, cells in zip(fit.schema.columns, values, strict=False):
        seen = ~np.isnan(cells)
        between = total = 0.0
        for score in (cells == level for level in range(len(column.levels))) if column.levels else [cells]:
            centred = np.where(seen, score - np.average(score[seen], weights=weights[seen]), 0)
            between += ((shares @ centred) ** 2 / (shares @ seen + TINY)).sum()
            total += weights @ centred**2
        explained[column.name] = between / total
    return (
        pd.Series(explained, name="between_clusters").rename_axis("column").sort_values(ascending=False, kind="stable")
    )
