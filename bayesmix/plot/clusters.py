"""Figures of the clusters themselves."""

from itertools import pairwise
from math import ceil

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from bayesmix.families.arrays import TINY
from bayesmix.fitting import naming
from bayesmix.fitting.estimation import with_rows
from bayesmix.fitting.result import Fit
from bayesmix.fitting.selection import Selection
from bayesmix.model.density import NOISE, most_probable
from bayesmix.plot.contrasts import Contrast, contrasts
from bayesmix.plot.style import BLUE, GREY, ORANGE, panels, plain, shaded_table


def _texts(contrast: Contrast) -> list[str]:
    digits = int(np.clip(2 - np.floor(np.log10(contrast.spread) + 0.3), 0, 20))
    form = f",.{digits}f" if digits < 6 and np.abs(np.nan_to_num(contrast.estimates)).max() < 1e7 else ".3g"
    form = ".0%" if contrast.entry.quantity.scale == "probability" else form
    return ["" if np.isnan(value) else f"{value:{form}}" for value in contrast.estimates]


def profiles(fit: Fit, most: int = 100) -> Figure:
    """Each cluster's means and shares, shaded by their distance from those of the whole table.

    A column with two levels shows one. Of more than `most` rows, those in which the clusters differ most are kept.

    Returns:
        A Matplotlib figure.

    Examples:
        >>> import bayesmix as bm
        >>> fit = bm.fit(bm.datasets.penguins(), 2)
        >>> figure = bm.plot.profiles(fit)
    """
    rows = contrasts(fit)
    shown = sorted(sorted(rows, key=lambda row: -row.strength)[:most], key=lambda row: row.place)
    labels = [f"{plain(row.title, 44)}: {plain(row.detail, 22)}" for row in shown]
    names = [f"{plain(cluster, 11, 2)}\n{share:.0%}" for cluster, share in fit.proportions.items()]
    width = 0.07 * max(map(len, labels)) + (0.95 if fit.clusters.dtype.kind != "i" else 0.62) * fit.k + 0.5
    figure, (axis,) = panels(1, 1, (max(width, 5.0), 1.5 + 0.22 * len(shown)))
    distances = np.nan_to_num([row.standardised(row.estimates) for row in shown])
    mesh = shaded_table(axis, distances, np.array([*map(_texts, shown)]), "PuOr_r", (-2.5, 2.5))
    axis.set_xticks(range(fit.k), names, fontsize=9)
    axis.set_yticks(range(len(shown)), labels, fontsize=8.5)
    noise = f" ({fit.noise_share:.1%} are noise)" if fit.structure.noise else ""
    axis.set_title(f"Cluster, and its share of the rows{noise}", fontsize=9)
    bar = figure.colorbar(
        mesh, location="bottom", fraction=0.2 / figure.get_figheight(), pad=0.1 / figure.get_figheight(), aspect=25
    )
    cut = f"\nThe {most} of {len(rows)} rows that differ most" if len(rows) > most else ""
    bar.set_label(f"Standard deviations from the whole table{cut}", fontsize=8)
    bar.ax.tick_params(labelsize=8)
    return figure


def membership(fit: Fit, *, data: object = None) -> Figure:
    """How sure the assignments are: for each cluster, the probability that its rows have of belonging to it.

    Returns:
        A Matplotlib figure.

    Raises:
        DataError: If the fit has no rows and `data` is not its table.

    Examples:
        >>> import bayesmix as bm
        >>> fit = bm.fit(bm.datasets.penguins(), 2)
        >>> figure = bm.plot.membership(fit)
    """
    values, weights = with_rows(fit, data).rows().distinct
    responsibilities = fit.density.responsibilities(values)
    assigned, certainty = most_probable(responsibilities), responsibilities.max(0)
    columns = min(fit.k, 4 if fit.k > 6 else 3)
    rows = ceil(fit.k / columns)
    figure, axes = panels(rows, columns, (max(2.2 * columns, 4), 0.6 + 1.6 * rows), sharex=True, sharey=True)
    for axis in axes[fit.k :]:
        axis.set_visible(False)
    for cluster, (name, axis) in enumerate(zip(fit.clusters, axes, strict=False)):
        own = assigned == cluster
        axis.hist(
            certainty[own].clip(max=1),
            20,
            range=(0, 1),
            weights=weights[own] / (weights[own].sum() + TINY),
            color=BLUE,
        )
        mean = f"mean {np.average(certainty[own], weights=weights[own]):.2f}" if own.any() else "no rows"
        axis.set_title(f"{plain(naming.title(name), 18)}: {mean}", loc="left", fontsize=9)
        axis.yaxis.set_major_formatter(PercentFormatter(1))
    figure.supxlabel("Probability of the assigned cluster", fontsize=10)
    figure.supylabel("Share of its rows", fontsize=10)
    return figure


def splits(selection: Selection) -> Figure:
    """How rows move between clusters from each K to the next. Widths and areas show the shares of the rows.

    Returns:
        A Matplotlib figure.

    Examples:
        >>> import bayesmix as bm
        >>> selection = bm.select(bm.datasets.penguins(), range(1, 4))
        >>> figure = bm.plot.splits(selection)
    """
    values, weights = selection.stated.rows().distinct
    fits, weights = list(selection.fits.values()), weights / weights.sum()
    figure, (axis,) = panels(1, 1, (max(6.4, 0.5 * fits[-1].k), 0.6 + 0.6 * len(fits)))
    assigned = {fit.k: most_probable(fit.density.responsibilities(values)) for fit in fits}
    places = {fits[0].k: np.arange(fits[0].k) - (fits[0].k - 1) / 2}
    for level, (upper, lower) in enumerate(pairwise(assigned)):
        kept = (assigned[upper] != NOISE) & (assigned[lower] != NOISE)
        moves = (assigned[upper] * lower + assigned[lower])[kept]
        flows = np.bincount(moves, weights[kept], upper * lower).reshape(upper, lower)
        # Each cluster goes under the ones that its rows come from, so that few lines cross.
        places[lower] = np.argsort(np.argsort(places[upper] @ flows / (flows.sum(0) + TINY))) - (lower - 1) / 2
        for a, b in np.argwhere(flows > 0.005):
            line = {"linewidth": 0.4 + 22 * flows[a, b], "color": GREY, "alpha": 0.4, "solid_capstyle": "butt"}
            axis.plot([places[upper][a], places[lower][b]], [level, level + 1], zorder=1, **line)
    for level, fit in enumerate(fits):
        chosen = fit.k == selection.stated.k and len(fits) > 1
        axis.scatter(
            places[fit.k],
            np.full(fit.k, level),
            150 + 800 * fit.evidence.proportions,
            ORANGE if chosen else BLUE,
            zorder=2,
        )
        for cluster, x in zip(fit.clusters, places[fit.k], strict=True):
            if isinstance(cluster, str):
                box = {"facecolor": "white", "edgecolor": "none", "alpha": 0.85, "pad": 1}
                axis.text(x, level + 0.28, plain(cluster, 12, 2), ha="center", va="top", fontsize=7.5, bbox=box)
                continue
            axis.text(
                x, level, cluster, ha="center", va="center_baseline", fontsize=8.5, color="black" if chosen else "white"
            )
    labels = [f"K = {k}" for k in selection]
    if len(fits) > 1:
        labels[list(selection).index(selection.stated.k)] += "\n(chosen)"
    axis.set_yticks(range(len(fits)), labels, fontsize=9)
    axis.set(xticks=[], ylim=(len(fits) - 0.5, -0.5))
    axis.spines[:].set_visible(False)
    axis.tick_params(length=0)
    return figure
