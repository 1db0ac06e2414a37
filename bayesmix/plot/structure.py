"""Figures of the rows in two dimensions, and of the dependence within the clusters."""

import numpy as np
from matplotlib.figure import Figure

from bayesmix.families.arrays import TINY
from bayesmix.fitting import naming
from bayesmix.fitting.description import between_clusters, links
from bayesmix.fitting.estimation import with_rows
from bayesmix.fitting.result import Fit
from bayesmix.model.density import NOISE, most_probable
from bayesmix.plot.style import GREY, panels, plain, series_style

_MOST_POINTS = 3000
_MOST_COLUMNS = 30
_ROWS_FOR_A_COLUMN = 10  # with more columns than this allows, any groups at all could be drawn apart
_RIDGE = 0.02  # of a number's variance within the clusters
_BLUR = 0.25  # added to a level's, or a category that never varies within a cluster would draw each as one point


def _scores(fit: Fit, values: np.ndarray, responsibilities: np.ndarray) -> tuple[np.ndarray, list[int]]:
    """The most telling columns as numbers (scores, rows), and whose each is. A gap is drawn at its cluster's mean."""
    most = int(np.clip(values.shape[1] // _ROWS_FOR_A_COLUMN, 2, _MOST_COLUMNS))
    telling, innovations = set(between_clusters(fit).index[:most]), fit.density.innovations(values, 0)
    scores, owners = [], []
    for position, (column, cells) in enumerate(zip(fit.schema.columns, innovations, strict=False)):
        if column.name in telling and not np.isnan(cells).all():
            own = 1.0 * (cells == np.arange(len(column.levels))[:, None]) if column.levels else cells[None]
            own, seen = np.nan_to_num(own), ~np.isnan(cells)
            means = own @ responsibilities.T / (responsibilities @ seen + TINY)
            own = np.where(seen, own, means @ responsibilities)
            scores.append((own - own.mean(1, keepdims=True)) / (1.0 if column.levels else own.std() + TINY))
            owners += [position] * len(own)
    return np.vstack(scores), owners


def _discriminant_coordinates(scores: np.ndarray, shares: np.ndarray, is_level: np.ndarray) -> np.ndarray:
    """The two directions that best separate the clusters. Where they give fewer, the widest within them follows."""
    means = shares @ scores.T / (shares.sum(1, keepdims=True) + TINY)
    centre = shares.sum(1) @ means / shares.sum()
    between = ((means - centre).T * shares.sum(1)) @ (means - centre) / shares.sum()
    within = np.atleast_2d(np.cov(scores, aweights=shares.sum(0) + TINY, bias=True)) - between
    spread = np.maximum(within.diagonal(), 1e-2 * between.diagonal() + 1e-6)
    whitening = np.linalg.inv(np.linalg.cholesky(within + np.diag(np.where(is_level, _BLUR, _RIDGE * spread))))
    widest = within / (spread + _BLUR * is_level) @ within
    directions = np.linalg.eigh(whitening @ (between + 1e-6 * widest) @ whitening.T)[1][:, ::-1]
    return np.pad(directions.T @ whitening @ scores, [(0, 1), (0, 0)])[:2]


def projection(fit: Fit, *, data: object = None) -> Figure:
    """The rows in the two directions that best separate the clusters.

    Each axis names the columns that it follows most closely. At most 3,000 distinct rows are drawn.

    Returns:
        A Matplotlib figure.

    Raises:
        DataError: If the fit has no rows and `data` is not its table.

    Examples:
        >>> import bayesmix as bm
        >>> figure = bm.plot.projection(bm.fit(bm.datasets.penguins(), 3))
    """
    fit, rng = with_rows(fit, data), np.random.default_rng(0)
    values, weights = fit.rows().distinct
    drawn = rng.permutation(len(weights))[:_MOST_POINTS]
    values, weights = values[:, drawn], weights[drawn]
    responsibilities = fit.density.responsibilities(values)
    scores, owners = _scores(fit, values, responsibilities)
    is_level = np.array([bool(fit.schema.columns[position].levels) for position in owners])
    across, up = _discriminant_coordinates(scores, responsibilities * weights, is_level)
    assigned = most_probable(responsibilities)

    figure, (axis,) = panels(1, 1, (7.0, 4.8))
    areas = 16 * np.sqrt(weights / np.median(weights)).clip(0.3, 12) * min(1, (500 / len(weights)) ** 0.4)
    for cluster, share in enumerate(fit.evidence.proportions):
        own = assigned == cluster
        label = f"{plain(naming.title(fit.clusters[cluster]), 22, 2)} ({share:.0%})"
        axis.scatter(across[own], up[own], s=areas[own], alpha=0.7, linewidths=0, label=label, **series_style(cluster))
    if (is_noise := assigned == NOISE).any():
        axis.scatter(across[is_noise], up[is_noise], s=16, color=GREY, marker="x", linewidths=0.8, label="Outliers")
    for coordinate, side in zip((across, up), (axis.xaxis, axis.yaxis), strict=True):
        closeness = np.abs(scores @ coordinate) / (np.linalg.norm(scores, axis=1) + TINY)
        nearest = list(dict.fromkeys(owners[score] for score in np.argsort(-closeness)))[:2]
        names = " and ".join(plain(fit.schema.titles[fit.schema.columns[position].name], 30) for position in nearest)
        side.set_label_text(f"Mostly {names}" if coordinate.any() else "", fontsize=9)
    figure.legend(loc="outside right upper", frameon=False, fontsize=9)
    return figure


def dependence(fit: Fit, most: int = 25, *, data: object = None) -> Figure:
    """The `most` strongest pairs that the fit links, with their rank correlation in each cluster.

    Where a category is involved, it is the size of the correlation with its most telling level.

    Returns:
        A Matplotlib figure.

    Raises:
        DataError: If the fit has no rows and `data` is not its table.

    Examples:
        >>> import bayesmix as bm
        >>> figure = bm.plot.dependence(bm.select(bm.datasets.penguins(), range(1, 5)).best)
    """
    found = links(with_rows(fit, data))
    shown = found[:most]
    figure, (axis,) = panels(1, 1, (7.5, 1.2 + 0.26 * max(len(shown), fit.k, 2)))
    correlations = np.reshape(
        [link.correlations if link.is_numeric else abs(link.correlations) for link in shown], (-1, fit.k)
    )
    for cluster, own in enumerate(correlations.T):
        label = plain(naming.title(fit.clusters[cluster]), 22, 2)
        axis.scatter(own, range(len(shown)), s=28, alpha=0.85, label=label, **series_style(cluster))
    titles = {name: plain(title, 26) for name, title in fit.schema.titles.items()}
    axis.set_yticks(
        range(len(shown)), [f"{titles[link.first]} and {titles[link.second]}" for link in shown], fontsize=8.5
    )
    axis.axvline(0, color=GREY, linewidth=0.8)
    axis.grid(axis="y", alpha=0.3)
    axis.set(xlim=(-1.05 if (correlations < 0).any() else -0.05, 1.05), ylim=(max(len(shown), 1) - 0.5, -0.5))
    cut = f": the {most} strongest of {len(found)} pairs" if len(found) > most else ""
    axis.set_xlabel(f"Correlation within a cluster{cut}" if found else "No columns are linked", fontsize=9)
    if found and fit.k > 1:
        figure.legend(loc="outside right upper", frameon=False, fontsize=9)
    return figure
