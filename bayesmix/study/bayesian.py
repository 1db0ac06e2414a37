"""The posterior checks as selectors, and how they fared in a study."""

from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from bayesmix.choosing_k.cross_check import CrossCheck, cross_check
from bayesmix.errors import DataError
from bayesmix.fitting.selection import Selection
from bayesmix.study.results import Results
from bayesmix.uncertainty.monte_carlo import error_over_cells


@lru_cache(maxsize=1)
def _checked(selection: Selection) -> CrossCheck:
    return cross_check(selection, seed=selection.stated.settings.seed, progress=False)


def posterior_mode(selection: Selection) -> tuple[int, dict[str, Any]]:
    """The posterior's mode, with its probabilities and the cross-check's verdict as measures."""
    check = _checked(selection)
    return check.posterior.mode, {
        "probabilities": check.posterior.probabilities.round(4),
        "credible_set": check.posterior.credible_set(),
        "verdict": check.k,
        "candidates": check.candidates,
        "confident": check.confident,
        "misfit": check.misfit,
        "suspects": check.suspects,
    }


def loo_choice(selection: Selection) -> int:
    return _checked(selection).loo.k


POSTERIOR_SELECTORS: dict[str, Any] = {"posterior": posterior_mode, "LOO": loo_choice}
"""Selectors for `run` that share one cross-check of each data set."""


def _posterior_rows(results: Results) -> pd.DataFrame:
    table = results.table
    if "probabilities" not in table:
        raise DataError("These results have no posterior. Run the study with `POSTERIOR_SELECTORS`.")
    return table[table["probabilities"].notna()]


def _with_error(events: pd.Series) -> tuple[float, float, int]:
    values = events.astype(float)
    return values.mean(), error_over_cells(values), len(values)


def trust(results: Results) -> pd.DataFrame:
    """The coverage and size of the 95% credible sets, and how often the cross-check is confident and right.

    Returns:
        A table of means with their Monte Carlo errors.

    Raises:
        DataError: If the study ran without `POSTERIOR_SELECTORS`.

    Examples:
        >>> import bayesmix as bm
        >>> results = bm.study.load("results/fonseca2018-posterior")  # in a clone
        >>> list(bm.study.trust(results))
        ['mean', 'mcse', 'data_sets']
    """
    rows = _posterior_rows(results)
    rows = rows.set_index([*results.factors, "replication"], drop=False)
    # In studies of format 1, the verdict's K is the posterior's mode, and is not stored apart.
    confident, right = rows["confident"].astype(bool), rows.get("verdict", rows["chosen"]) == rows["k"]
    covered = pd.Series([k in members for k, members in zip(rows["k"], rows["credible_set"], strict=True)], rows.index)
    measures = {
        "the 95% credible set holds the true K": covered,
        "members of the 95% credible set": rows["credible_set"].map(len),
        "confident": confident,
        "right where confident": right[confident],
        "right where not confident": right[~confident],
        "confident of a wrong K": confident & ~right,
        "says that the model does not fit": rows["misfit"],
    }
    summary = {name: _with_error(events) for name, events in measures.items()}
    return pd.DataFrame.from_dict(summary, orient="index", columns=["mean", "mcse", "data_sets"]).rename_axis("measure")


def reliability(results: Results) -> pd.DataFrame:
    """The calibration of p(K): among the K given about the same probability, the share that were true.

    Returns:
        A table with a row for each range of probabilities.

    Raises:
        DataError: If the study ran without `POSTERIOR_SELECTORS`.

    Examples:
        >>> import bayesmix as bm
        >>> results = bm.study.load("results/fonseca2018-posterior")  # in a clone
        >>> list(bm.study.reliability(results))
        ['stated', 'true', 'mcse', 'count']
    """
    rows = _posterior_rows(results)
    stated = np.array(rows["probabilities"].tolist())
    true = np.arange(1, stated.shape[1] + 1) == rows["k"].to_numpy()[:, None]
    pairs = pd.DataFrame({"stated": stated.ravel(), "true": true.ravel()})
    bins = pd.cut(pairs["stated"], [0, 0.01, 0.05, 0.2, 0.4, 0.6, 0.8, 0.95, 1], include_lowest=True).rename(
        "probability"
    )
    summary = {
        f"{max(span.left, 0):g} to {span.right:g}": (group["stated"].mean(), *_with_error(group["true"]))
        for span, group in pairs.groupby(bins, observed=True)
    }
    return pd.DataFrame.from_dict(summary, orient="index", columns=["stated", "true", "mcse", "count"]).rename_axis(
        "probability"
    )


def agreement(results: Results) -> pd.DataFrame:
    """How often each selector chose the posterior's mode, and how often it was right when it did and did not.

    Returns:
        A table with a row for each selector.

    Examples:
        >>> import bayesmix as bm
        >>> results = bm.study.load("results/fonseca2018-posterior")  # in a clone
        >>> list(bm.study.agreement(results))
        ['agrees', 'right_if_agrees', 'right_if_not']
    """
    chosen, hits = results.chosen.drop(columns="posterior"), results.outcomes().drop(columns="posterior").astype(float)
    agrees = chosen.eq(results.chosen["posterior"], axis=0)
    columns = {"agrees": agrees, "right_if_agrees": hits.where(agrees), "right_if_not": hits.mask(agrees)}
    return pd.DataFrame({name: events.mean() for name, events in columns.items()}).sort_values(
        "agrees", ascending=False
    )
