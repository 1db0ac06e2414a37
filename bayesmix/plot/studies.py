"""Figures of a simulation study."""

import numpy as np
from matplotlib.figure import Figure

from bayesmix.plot.canvas import BLUE, ORANGE, panels, plain
from bayesmix.study import paper
from bayesmix.study.results import Results

_TITLES = {"fit": "The true K recovered", "overfit": "Too many clusters chosen", "underfit": "Too few clusters chosen"}


def against_paper(results: Results, outcome: str = "fit") -> Figure:
    """Figure 1 ("fit"), 2 ("overfit") or 3 ("underfit") of Fonseca (2018), ours beside the published one."""
    ours = 100 * results.rates(outcome=outcome).sort_values("rate", ascending=False, kind="stable")
    published = paper.published().T["overall", outcome].reindex(ours.index)
    figure, (axis,) = panels(1, 1, (9.5, 4))
    x = np.arange(len(ours))
    label = f"This run: {len(results.records):,} data sets, with 95% Monte Carlo intervals"
    axis.bar(x - 0.2, ours["rate"], 0.4, yerr=1.96 * ours["mcse"], color=BLUE, label=label, error_kw={"linewidth": 1})
    axis.bar(x + 0.2, published, 0.4, color=ORANGE, label="Fonseca (2018), Table 3")
    axis.set_xticks(x, [plain(name) for name in ours.index], fontsize=9)
    axis.set(ylabel="Percent of data sets", ylim=(0, 100))
    axis.set_title(_TITLES[outcome], loc="left")
    axis.grid(axis="y", alpha=0.3)
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    return figure
