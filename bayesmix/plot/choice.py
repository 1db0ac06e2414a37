"""Figures about the choice of K."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from bayesmix.fitting.criteria import criterion_named
from bayesmix.fitting.selection import Selection
from bayesmix.plot.style import BLUE, GREY, ORANGE, SKY, panels, series_style

if TYPE_CHECKING:
    from bayesmix.calibration import Calibration
    from bayesmix.choosing_k.cross_check import CrossCheck


def _over_k(axis: Axes, title: str) -> None:
    axis.xaxis.set_major_locator(MaxNLocator(12, integer=True))
    axis.set_xlabel("Number of clusters")
    axis.set_title(title, loc="left", fontsize=10)
    axis.grid(axis="y", alpha=0.3)


def _draw_criteria(axis: Axes, selection: Selection, names: Iterable[str] | None) -> None:
    scores, choices = selection.scores, selection.choices
    shown = dict.fromkeys(
        map(criterion_named, names or [selection.leading_criterion, "BIC", "AIC3", "ICL-BIC", "SABIC"])
    )
    drawn = scores[[name for name in shown if name in choices]]
    if mixes_scales := len(drawn.columns) > 1 and bool({"NEC", "L", "MML"} & set(drawn)):
        drawn = drawn - drawn.min()
    for index, (name, values) in enumerate(drawn.items()):
        style = series_style(index)
        axis.plot(values, label=f"{name}: {choices[name]}", markersize=4, linewidth=1.2, **style)
        axis.scatter(choices[name], values[choices[name]], 130, facecolors="none", edgecolors=style["color"])
    axis.ticklabel_format(axis="y", style="plain", useOffset=False)
    axis.set_ylabel("Distance from the best K" if mixes_scales else "Value")
    axis.legend(loc="upper center", bbox_to_anchor=(0.5, -0.18), ncols=3, frameon=False, fontsize=9)
    _over_k(axis, "Criteria (lowest is chosen)")


def criteria(selection: Selection, names: Iterable[str] | None = None) -> Figure:
    """The criteria over K, with the penalty for tiny clusters, on a linear axis where an elbow shows.

    Returns:
        A Matplotlib figure.

    Raises:
        DataError: If a name is no criterion.

    Examples:
        >>> import bayesmix as bm
        >>> selection = bm.select(bm.datasets.penguins(), range(1, 4))
        >>> figure = bm.plot.criteria(selection, ["BIC", "AIC3"])
    """
    figure, (axis,) = panels(1, 1, (6.4, 4.4))
    _draw_criteria(axis, selection, names)
    return figure


def cross_check(check: "CrossCheck") -> Figure:
    """The criteria, each K's support beside the posterior, and LOO, under the verdict.

    Returns:
        A Matplotlib figure.

    Examples:
        >>> import numpy as np
        >>> import bayesmix as bm
        >>> rng = np.random.default_rng(0)
        >>> data = bm.study.generate(rng, n=300, k=3, n_normal=2, n_categorical=2, separation="well")
        >>> selection = bm.select(data, range(1, 5))
        >>> figure = bm.plot.cross_check(bm.cross_check(selection))
    """
    figure, (left, middle, right) = panels(1, 3, (11, 4.2))
    _draw_criteria(left, check.selection, None)
    table, is_resampled = check.table, bool(check.judged.lesson)
    priors = {
        "tighter prior": ("tighter prior", SKY),
        "posterior": ("main prior", BLUE),
        "looser prior": ("looser prior", ORANGE),
    }
    bars = {"support": ("resamples", BLUE), "posterior": ("posterior", GREY)} if is_resampled else priors
    for place, (name, (label, colour)) in enumerate(bars.items()):
        width = 0.8 / len(bars)
        middle.bar(table.index - 0.4 + width * (place + 0.5), table[name], width, color=colour, label=label)
    middle.set(ylabel="Share" if is_resampled else "Probability", ylim=(0, 1.15))
    middle.legend(frameon=False, fontsize=8, ncols=3, loc="upper center", columnspacing=0.8, handlelength=1)
    _over_k(middle, "The choice, and the stated model's posterior" if is_resampled else "Posterior over K")
    loo = check.loo.table
    right.errorbar(loo.index, loo["elpd_diff"], loo["dse"], color=BLUE, marker="o", markersize=4)
    right.axhline(0, color=GREY, linewidth=1, linestyle=":")
    right.set_yscale("symlog", linthresh=10)
    right.yaxis.set_major_formatter("{x:,.0f}")
    right.set_ylabel("elpd less the best, ± 1 error")
    _over_k(right, f"LOO (chooses {check.loo.k})")
    figure.suptitle(check.verdict, x=0.01, ha="left", fontsize=12)
    return figure


def calibration(result: "Calibration", names: Iterable[str] = ("BIC", "AIC3", "ICL-BIC")) -> Figure:
    """How often each criterion finds the chosen K as the table grows, with 90% intervals.

    Returns:
        A Matplotlib figure.

    Raises:
        DataError: If a name is no criterion.

    Examples:
        >>> import numpy as np
        >>> import bayesmix as bm
        >>> rng = np.random.default_rng(0)
        >>> data = bm.study.generate(rng, n=300, k=3, n_normal=2, n_categorical=2, separation="well")
        >>> selection = bm.select(data, range(1, 5))
        >>> figure = bm.plot.calibration(bm.calibrate(selection, k=[3], sizes=[0.5], replications=10))
    """
    figure, (axis,) = panels(1, 1, (6.4, 3.8))
    for index, name in enumerate(map(criterion_named, names)):
        rates = result.table.loc[result.k].xs(name, level="criterion")
        bars = np.abs(rates[["lower", "upper"]].to_numpy().T - rates["rate"].to_numpy())
        axis.errorbar(
            rates.index * 1.04 ** (index - 1), rates["rate"], bars, label=name, elinewidth=1, **series_style(index)
        )
    axis.set(
        xscale="log",
        xlabel=f"Rows (the table has {result.n:,})",
        ylabel=f"K = {result.k} recovered",
        ylim=(-0.03, 1.03),
    )
    axis.set_xticks(rates.index, [f"{n:,}" for n in rates.index])
    axis.minorticks_off()
    axis.yaxis.set_major_formatter(PercentFormatter(1))
    axis.legend(frameon=False)
    return figure
