"""How cleanly a fit classifies its rows, and which columns do the work."""

import numpy as np
import pandas as pd

from bayesmix.errors import listing
from bayesmix.fitting.description import between_clusters
from bayesmix.fitting.estimation import with_rows
from bayesmix.fitting.result import FAR, Fit
from bayesmix.model.density import NOISE, most_probable, noise_probability


def classification(fit: Fit, *, data: object = None) -> pd.DataFrame:
    """The average posterior probabilities: a row for the cluster assigned, a column for each cluster.

    The diagonal is near 1 where assignment is sure. `rows` is the number assigned, with their weights. Any noise
    has a last row and column.

    Returns:
        A table with a row for each cluster assigned.

    Raises:
        DataError: If the fit has no rows and `data` is not its table.

    Examples:
        >>> import bayesmix as bm
        >>> fit = bm.fit(bm.datasets.penguins(), 2)
        >>> int(bm.classification(fit)["rows"].sum())
        344
    """
    values, weights = with_rows(fit, data).rows().distinct
    responsibilities = fit.density.responsibilities(values)
    assigned, outcomes = most_probable(responsibilities), fit.clusters
    if fit.structure.noise:
        responsibilities = np.vstack([responsibilities, noise_probability(responsibilities)])
        outcomes = pd.Index([*fit.clusters, "noise"], name="cluster")
    totals = (np.eye(len(outcomes))[np.where(assigned == NOISE, fit.k, assigned)].T * weights) @ responsibilities.T
    table = pd.DataFrame(totals, outcomes.rename("assigned"), outcomes)
    return table.div(table.sum(axis=1), axis=0).assign(rows=table.sum(axis=1).round().astype(int))


def separation(fit: Fit, *, data: object = None) -> pd.Series:
    """The share of each column's variation that lies between the clusters, largest first.

    It is eta squared for a numeric column, and Goodman and Kruskal's tau for a categorical one.

    Returns:
        A Series with the columns' names as its index.

    Raises:
        DataError: If the fit has no rows and `data` is not its table.

    Examples:
        >>> import bayesmix as bm
        >>> fit = bm.fit(bm.datasets.penguins(), 2)
        >>> bm.separation(fit).index[0]
        'flipper_length_mm'
    """
    return between_clusters(with_rows(fit, data))


def unusual_rows(fit: Fit, frame: pd.DataFrame) -> list[str]:
    """Notes on rows to be scored that are empty, or have a value far from every cluster."""
    values, notes = fit.encode(frame), []
    if (empty := fit.schema.is_empty(values)).any():
        notes.append(
            f"Rows {listing(frame.index[empty].tolist())} have none of the model's columns, and get no cluster: "
            f"{empty.sum():,} in all."
        )
    far = np.zeros(values.shape, bool)
    for rows in fit.density.slices(len(frame), fit.k * len(values)):
        for position, residuals in fit.density.residuals(values[:, rows]).items():
            far[position, rows] = np.abs(residuals).min(0) > FAR
    for column, where in zip(fit.schema.columns, far, strict=False):
        if where.any():
            notes.append(
                f"In rows {listing(frame.index[where].tolist())}, {column.name!r} is far from every cluster. Check it."
            )
    return notes
