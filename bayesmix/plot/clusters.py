"""Figures of the clusters themselves."""

from collections import defaultdict
from itertools import pairwise
from math import ceil

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from bayesmix.families.arrays import TINY
from bayesmix.fitting.estimation import with_rows
from bayesmix.fitting.result import Fit
from bayesmix.fitting.selection import Selection
from bayesmix.model.density import NOISE, most_probable
from bayesmix.plot.style import BLUE, GREY, ORANGE, panels, plain, shaded_table


def _contrasts(fit: Fit) -> pd.DataFrame:
    """The rows of the profile plot: labels, figures, and each cluster's distance from the whole in its sd."""
    profile, proportions, entries = fit.profiles.to_numpy(), fit.evidence.proportions, fit.entries
    of_column: dict[int, dict[str, np.ndarray]] = defaultdict(dict)
    for entry, row in zip(entries, profile, strict=True):
        of_column[entry.column][entry.quantity.name] = row
    rows = []
    for entry, row in zip(entries, profile, strict=True):
        is_first_of_two = entry.level == 0 and len(fit.schema.columns[entry.column].levels) == 2
        if not entry.quantity.variance or is_first_of_two:
            continue
        (name, detail), is_share = fit.schema.label(entry), entry.quantity.scale == "probability"
        within = entry.quantity.variance(row, of_column[entry.column])
        shares = np.where(known := ~np.isnan(row), proportions, 0) / (proportions @ known + TINY)
        offset = np.nan_to_num(row - shares @ np.nan_to_num(row))
        spread, size = np.sqrt(shares @ (np.nan_to_num(within) + offset**2)), np.abs(np.nan_to_num(row)).max()
        digits = int(np.clip(2 - np.floor(np.log10(spread + 1e-300) + 0.3), 0, 20))
        form = ".0%" if is_share else f",.{digits}f" if digits < 6 and size < 1e7 else ".3g"
        label = f"{plain(name, 34)}: {plain(entry.caption or detail, 22)}"
        rows.append(
            (
                label,
                ["" if np.isnan(value) else f"{value:{form}}" for value in row],
                offset / (spread + TINY * size + 1e-300),
            )
        )
    return pd.DataFrame(rows, columns=["label", "texts", "distances"])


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
    rows = _contrasts(fit)
    strength = rows["distances"].map(lambda distances: fit.evidence.proportions @ distances**2)
    shown = rows.loc[strength.nlargest(most).index.sort_values()]
    width = 0.07 * shown["label"].str.len().max() + 0.62 * fit.k + 0.5
    figure, (axis,) = panels(1, 1, (max(width, 5.0), 1.5 + 0.22 * len(shown)))
    mesh = shaded_table(axis, np.stack(shown["distances"]), np.array(shown["texts"].tolist()), "PuOr_r", (-2.5, 2.5))
    axis.set_xticks(range(fit.k), [f"{cluster}\n{share:.0%}" for cluster, share in fit.proportions.items()], fontsize=9)
    axis.set_yticks(range(len(shown)), shown["label"], fontsize=8.5)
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
    for cluster, axis in enumerate(axes):
        own = assigned == cluster
        axis.set_visible(cluster < fit.k)
        axis.hist(
            certainty[own].clip(max=1),
            20,
            range=(0, 1),
            weights=weights[own] / (weights[own].sum() + TINY),
            color=BLUE,
        )
        mean = f"mean {np.average(certainty[own], weights=weights[own]):.2f}" if own.any() else "no rows"
        axis.set_title(f"Cluster {cluster + 1}: {mean}", loc="left", fontsize=9)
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
            axis.text(
                x, level, cluster, ha="center", va="center_baseline", fontsize=8.5, color="black" if chosen else "white"
            )
    labels = [f"K = {k}" for k in selection]
    if len(fits) > 1:
        labels[list(selection).index(selection.stated.k)] += f"\n({selection.criterion})"
    axis.set_yticks(range(len(fits)), labels, fontsize=9)
    axis.set(xticks=[], ylim=(len(fits) - 0.5, -0.5))
    axis.spines[:].set_visible(False)
    axis.tick_params(length=0)
    return figure
