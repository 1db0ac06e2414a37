"""The line profile plot of the latent class literature, turned on its side so that long labels can be read."""

from collections.abc import Callable
from itertools import groupby
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bayesmix.fitting import naming
from bayesmix.fitting.estimation import with_rows
from bayesmix.fitting.result import Fit
from bayesmix.plot.contrasts import Contrast, contrasts
from bayesmix.plot.style import GREY, Picture, plain, series_style
from bayesmix.table.levels import Level, along_scale, key
from bayesmix.uncertainty import wald
from bayesmix.uncertainty.information import Spread

_MOST_PANELS = 8
_LABEL = 44  # characters in a line

type Point = np.ndarray
"""An estimate, and its lower and upper limit, as (3, clusters)."""


class Panel(NamedTuple):
    title: str
    points: list[Point]
    limits: tuple[float, float] | None


class Band(NamedTuple):
    """Panels side by side, which share their rows."""

    labels: list[str]
    panels: list[Panel]
    axis_label: str


type Combine = Callable[[list[Contrast], np.ndarray], Point]
"""Gives a weighted sum of some estimates."""


def _combiner(fit: Fit, intervals: bool, method: str, level: float) -> Combine:
    spread = Spread.of(fit, method) if intervals else None
    of_profiles = spread and spread.jacobian[-len(fit.entries) * fit.k :].reshape(len(fit.entries), fit.k, -1)

    def combine(terms: list[Contrast], weights: np.ndarray) -> Point:
        estimates = weights @ [term.estimates for term in terms]
        if spread is None or of_profiles is None:
            return np.array([estimates] * 3)
        jacobian = np.tensordot(weights, of_profiles[[term.place for term in terms]], 1)
        errors = np.sqrt(((jacobian @ spread.of_free) * jacobian).sum(1).clip(0))
        scales = [terms[0].entry.quantity.scale if len(terms) == 1 else "plain"] * fit.k
        limits = wald.intervals(estimates, errors, scales, level, fit.rows().design.freedom)
        return np.array([estimates, limits["lower"], limits["upper"]])

    return combine


def _most_telling(fit: Fit, most: int) -> list[list[Contrast]]:
    """By column, in the table's order."""
    columns = [list(own) for _, own in groupby(contrasts(fit), lambda contrast: contrast.entry.column)]
    ranked = sorted(columns, key=lambda own: -max(contrast.strength for contrast in own))
    rows = np.cumsum([1 if len(own) <= _MOST_PANELS else len(own) for own in ranked])
    return sorted(ranked[: max((rows <= most).sum(), 1)], key=lambda own: own[0].entry.column)


def _scales(fit: Fit, columns: list[list[Contrast]]) -> dict[tuple[Level, ...], list[int]]:
    """The columns that share a set of levels. One that lacks some of them joins the others."""
    levels = {own[0].entry.column: fit.schema.columns[own[0].entry.column].levels for own in columns}
    scales: dict[tuple[Level, ...], list[int]] = {}
    for position in sorted(levels, key=lambda position: -len(levels[position])):
        if 2 < len(own := levels[position]) <= _MOST_PANELS:
            wider = (scale for scale in scales if tuple(level for level in scale if level in own) == own)
            scales.setdefault(next(wider, own), []).append(position)
    return {scale: sorted(positions) for scale, positions in scales.items() if len(positions) > 1}


def _of_scale(fit: Fit, scale: tuple[Level, ...], items: list[list[Contrast]], combine: Combine) -> Band:
    """A panel for each level, after one for the mean score if the levels have an order."""
    columns, keys = [fit.schema.columns[own[0].entry.column] for own in items], [key(level) for level in scale]
    by_level = [
        {column.levels[c.entry.level]: c for c in own if c.entry.level is not None}
        for column, own in zip(columns, items, strict=True)
    ]
    blank = np.full((3, fit.k), np.nan)
    panels = [
        Panel(
            plain(level, 12, 2),
            [combine([own[level]], np.ones(1)) if level in own else blank for own in by_level],
            (0, 1),
        )
        for level in scale
    ]
    is_numbered = not any(isinstance(level, str) for level in scale)
    if is_numbered or along_scale(keys) in (keys, keys[::-1]) or all(column.type == "ordinal" for column in columns):
        scores = dict(
            zip(scale, np.array(scale, float) if is_numbered else np.arange(1.0, len(scale) + 1), strict=True)
        )
        means = [combine(list(own.values()), np.array([scores[level] for level in own])) for own in by_level]
        low, high = min(scores.values()), max(scores.values())
        panels.insert(0, Panel(f"Mean score\n({low:g} to {high:g})", means, (low, high)))
    return Band([plain(own[0].title, _LABEL, 2) for own in items], panels, "Probability of each answer")


def _bands(fit: Fit, columns: list[list[Contrast]], combine: Combine) -> list[Band]:
    bands, left = [], {own[0].entry.column: own for own in columns}
    for scale, positions in _scales(fit, columns).items():
        bands.append(_of_scale(fit, scale, [left.pop(position) for position in positions], combine))
    singles = [contrast for own in left.values() for contrast in own]
    if shares := [c for c in singles if c.entry.quantity.scale == "probability"]:
        labels = [f"{plain(c.title, _LABEL - 8, 2)}: {plain(c.detail, 22)}" for c in shares]
        bands.append(Band(labels, [Panel("", [combine([c], np.ones(1)) for c in shares], (0, 1))], "Probability"))
    if means := [c for c in singles if c.entry.quantity.scale != "probability"]:
        points = [c.standardised(combine([c], np.ones(1))) for c in means]
        unit = "Standard deviations from the mean of the whole table"
        bands.append(Band([plain(c.title, _LABEL, 2) for c in means], [Panel("", points, None)], unit))
    return bands


def _draw(axis: Axes, panel: Panel, k: int) -> None:
    points = np.array(panel.points)
    for cluster in range(k):
        rows, style = np.arange(len(points)) + 0.4 * (cluster - (k - 1) / 2) / k, series_style(cluster)
        estimates, lower, upper = points[..., cluster].T
        axis.plot(estimates, rows, label="line", linewidth=1, markersize=3, clip_on=False, in_layout=False, **style)
        if (lower < upper).any():
            bars = np.abs([estimates - lower, upper - estimates])
            axis.errorbar(
                estimates, rows, xerr=bars, fmt="none", color=style["color"], linewidth=0.8, capsize=2, capthick=0.6
            )
    if panel.limits:
        axis.set_xlim(panel.limits)
    else:
        axis.axvline(0, color=GREY, linewidth=0.8, linestyle=":")
    axis.set_title(panel.title, fontsize=8.5)
    axis.spines[["top", "right"]].set_visible(False)
    axis.grid(alpha=0.25)
    axis.tick_params(labelsize=8)
    axis.tick_params(axis="y", length=0)


def profile_lines(
    fit: Fit,
    *,
    intervals: bool = False,
    method: str = "sandwich",
    level: float = 0.95,
    most: int = 80,
    data: object = None,
) -> Figure:
    """A line for each cluster through its probabilities and standardised means.

    Items that share a scale get a panel for each level, and one for their mean score.

    Args:
        fit: Any fit.
        intervals: Whether to draw each estimate's interval.
        method: That of `standard_errors`.
        level: The level of the intervals.
        most: About the most rows to draw. Of more, the columns in which the clusters differ most are kept.
        data: The table, for the intervals of a loaded fit.

    Returns:
        A Matplotlib figure.

    Raises:
        DataError: If `intervals` are asked of a fit that has no standard errors.

    Examples:
        >>> import bayesmix as bm
        >>> figure = bm.plot.profile_lines(bm.fit(bm.datasets.penguins(), 2))
    """
    fit = with_rows(fit, data) if intervals else fit
    columns = _most_telling(fit, most)
    bands = _bands(fit, columns, _combiner(fit, intervals, method, level))
    heights = [0.75 + 0.3 * bool(band.panels[0].title) + 0.3 * len(band.labels) for band in bands]
    labels = [f"{plain(naming.title(cluster), 28)} ({share:.0%})" for cluster, share in fit.proportions.items()]
    width = max(7.5, 3.8 + 0.85 * max(len(band.panels) for band in bands))
    figure = Picture(figsize=(width, sum(heights) + 0.25 * (1 + fit.k // 3)), layout="constrained")
    for band, part in zip(
        bands, figure.subfigures(len(bands), height_ratios=heights, squeeze=False)[:, 0], strict=True
    ):
        is_narrow = [len(band.panels) > 1 and panel.limits == (0, 1) for panel in band.panels]
        axes = part.subplots(1, len(is_narrow), sharey=True, squeeze=False, width_ratios=2.0 - np.array(is_narrow))[0]
        for axis, panel, narrow in zip(axes, band.panels, is_narrow, strict=True):
            _draw(axis, panel, fit.k)
            axis.xaxis.set_major_locator(MaxNLocator(2 if narrow else 6, steps=[1, 2, 5, 10]))
            axis.xaxis.set_major_formatter("{x:g}")
        axes[0].set_yticks(range(len(band.labels)), band.labels, fontsize=8)
        axes[0].set_ylim(len(band.labels) - 0.5, -0.5)
        axes[len(axes) // 2].set_xlabel(band.axis_label, fontsize=9)
    cut = f"The {len(columns)} columns that differ most" if len(columns) < len(fit.schema.columns) else None
    figure.legend(
        axes[0].get_legend_handles_labels()[0],
        labels,
        loc="outside upper center",
        ncols=min(fit.k, int(width / 2.4)),
        frameon=False,
        fontsize=9,
        title=cut,
    )
    return figure
