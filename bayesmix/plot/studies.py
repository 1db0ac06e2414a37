"""Figures of a simulation study."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bayesmix.errors import DataError
from bayesmix.plot.style import BLUE, GREY, ORANGE, SKY, panels, plain, shaded_table
from bayesmix.study import paper
from bayesmix.study.results import Results

_TITLES = {"fit": "The true K recovered", "overfit": "Too many clusters chosen", "underfit": "Too few clusters chosen"}


def _title(outcome: str) -> str:
    return _TITLES.get(outcome, "Mean adjusted Rand index" if outcome == "ari" else f"Mean {plain(outcome)}")


def against_paper(results: Results, outcome: str = "fit") -> Figure:
    """Figure 1 ("fit"), 2 ("overfit") or 3 ("underfit") of Fonseca (2018), ours beside the published one.

    Any other measure is drawn alone.

    Returns:
        A Matplotlib figure.

    Examples:
        >>> import bayesmix as bm
        >>> results = bm.study.load("results/fonseca2018-posterior")  # in a clone
        >>> figure = bm.plot.against_paper(results, "overfit")
    """
    is_published = outcome in _TITLES
    ours = (100 if is_published else 1) * results.rates(outcome=outcome).sort_values(
        "rate", ascending=False, kind="stable"
    )
    figure, (axis,) = panels(1, 1, (9.5, 4))
    x = np.arange(len(ours))
    label = f"This run: {len(results.records):,} data sets, with 95% Monte Carlo intervals"
    axis.bar(
        x - 0.2 * is_published,
        ours["rate"],
        0.4,
        yerr=1.96 * ours["mcse"],
        color=BLUE,
        label=label,
        error_kw={"linewidth": 1},
    )
    if is_published:
        published = paper.published().T["overall", outcome].reindex(ours.index)
        axis.bar(x + 0.2, published, 0.4, color=ORANGE, label="Fonseca (2018), Table 3")
        axis.set(ylabel="Percent of data sets", ylim=(0, 100))
    axis.set_xticks(x, [plain(name) for name in ours.index], fontsize=9)
    axis.set_title(_title(outcome), loc="left")
    axis.grid(axis="y", alpha=0.3)
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    return figure


def recovery(posterior: Any) -> Figure:
    """ArviZ's forest plot of the recovery rates from `bm.study.recovery`, best first.

    Returns:
        A Matplotlib figure.

    Examples:
        >>> import bayesmix as bm
        >>> results = bm.study.load("results/fonseca2018-posterior")  # in a clone
        >>> figure = bm.plot.recovery(bm.study.recovery(results))  # doctest: +SKIP
    """
    import arviz as az
    from matplotlib import pyplot

    rates = posterior["posterior"].to_dataset()[["recovery_rate"]]
    ranked = rates.sortby(-rates["recovery_rate"].mean(("chain", "draw")))
    size = {"figsize": (7, 1.2 + 0.3 * ranked.sizes["criterion"]), "layout": "constrained"}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Dataset.to_array is deprecated")  # ArviZ's own call
        forest = az.plot_forest(
            ranked, combined=True, labels=["criterion"], ci_probs=(0.5, 0.95), backend="matplotlib", figure_kwargs=size
        )
    figure = forest.viz["figure"].item()
    figure.axes[-1].set_xlabel(
        f"{_title(posterior['posterior'].attrs.get('outcome', 'fit'))}, with 50% and 95% intervals"
    )
    figure.axes[-1].grid(axis="x", alpha=0.3)
    pyplot.close(figure)
    return figure


def recovery_check(posterior: Any) -> Figure:
    """The rates of the later replications, and what `bm.study.recovery` predicts for them from the earlier ones alone.

    Returns:
        A Matplotlib figure.

    Raises:
        DataError: If the study has one replication.

    Examples:
        >>> import bayesmix as bm
        >>> results = bm.study.load("results/fonseca2018-posterior")  # in a clone
        >>> figure = bm.plot.recovery_check(bm.study.recovery(results))
    """
    if "observed_data" not in posterior.children:
        raise DataError("The predictive check needs a study with two or more replications.")
    observed = posterior["observed_data"]["rate"].to_series().sort_values()
    predicted = posterior["posterior_predictive"]["rate"].sel(criterion=observed.index.tolist())
    limits, rows = predicted.quantile([0.025, 0.975], ("chain", "draw")).to_numpy(), np.arange(len(observed))
    figure, (axis,) = panels(1, 1, (7, 1.4 + 0.28 * len(observed)))
    axis.hlines(rows, limits[0], limits[1], color=SKY, linewidth=6, label="Predicted, 95% interval")
    axis.scatter(observed, rows, 18, "black", zorder=3, label="Observed")
    axis.set_yticks(rows, [plain(name) for name in observed.index], fontsize=9)
    axis.set_xlabel(f"{_title(posterior['posterior'].attrs['outcome'])}, in the later replications")
    axis.grid(axis="x", alpha=0.3)
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    return figure


def reliability(table: pd.DataFrame) -> Figure:
    """The calibration of the posterior over K, from `bm.study.reliability`.

    Returns:
        A Matplotlib figure.

    Examples:
        >>> import bayesmix as bm
        >>> results = bm.study.load("results/fonseca2018-posterior")  # in a clone
        >>> figure = bm.plot.reliability(bm.study.reliability(results))
    """
    figure, (axis,) = panels(1, 1, (4.6, 4.4))
    axis.plot([0, 1], [0, 1], color=GREY, linewidth=1, linestyle=":")
    axis.errorbar(table["stated"], table["true"], 1.96 * table["mcse"], color=BLUE, marker="o")
    axis.set(xlabel="Posterior probability of a K", ylabel="Share that were true, with 95% intervals")
    return figure


def scenarios(results: Results, by: str, selectors: Sequence[str] | None = None, *, outcome: str = "fit") -> Figure:
    """The recovery rate of each selector at each level of one factor, in percent, or another outcome.

    Returns:
        A Matplotlib figure.

    Examples:
        >>> import bayesmix as bm
        >>> results = bm.study.load("results/fonseca2018-posterior")  # in a clone
        >>> figure = bm.plot.scenarios(results, "separation")
    """
    rates, (scale, form) = results.rates(by, outcome), (100, "{:.0f}") if outcome in _TITLES else (1, "{:.2f}")
    best_first = results.outcomes(outcome).mean().sort_values(ascending=False, kind="stable").index
    table = scale * rates["rate"].unstack(sort=False)[list(selectors or best_first)]
    limits = (0, 115) if outcome in _TITLES else (min(table.min(axis=None), 0), 1.15 * table.abs().max(axis=None))
    figure, (axis,) = panels(1, 1, (3.2 + 0.56 * table.shape[1], 1.6 + 0.27 * len(table)))
    shaded_table(
        axis, table.to_numpy(), table.map(form.format, na_action="ignore").fillna("").to_numpy(), "Blues", limits
    )
    axis.set_xticks(range(table.shape[1]), [plain(name, 20) for name in table], rotation=40, ha="left", fontsize=9)
    axis.set_yticks(range(len(table)), [plain(level) for level in table.index], fontsize=9)
    unit, error = ", in percent" if scale > 1 else "", form.format(scale * rates["mcse"].max())
    figure.supxlabel(f"{_title(outcome)}{unit}. Standard errors are at most {error}.", fontsize=9)
    return figure
