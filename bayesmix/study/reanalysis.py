"""The Bayesian reanalysis of a study: the posterior of each selector's rate over the design's cells."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import logit

from bayesmix.errors import check_whole
from bayesmix.study.results import Results

if TYPE_CHECKING:
    import xarray as xr

_CHAINS = 4


def _weights(strata: np.ndarray, draws: int, rng: np.random.Generator) -> np.ndarray:
    """The Bayesian bootstrap (Rubin, 1981) within each stratum, as (draws, data sets).

    With a concentration of 1 - 2/n on each of n data sets, a mean's posterior variance is its unbiased s^2 / n.
    """
    sizes = np.bincount(strata)[strata]
    gammas = rng.gamma(np.maximum(1 - 2 / sizes, 1 / 3), size=(draws, len(strata))) + 1e-300
    return gammas * sizes / pd.DataFrame(gammas.T).groupby(strata).transform("sum").to_numpy().T


def _strata(design: pd.DataFrame) -> np.ndarray:
    """The cells. Where one has under three data sets, the levels of K, which makes the intervals too wide."""
    cells = design.groupby(list(design), sort=False).ngroup().to_numpy()
    return cells if np.bincount(cells).min() >= 3 else pd.factorize(design["k"])[0]


def _means(weights: np.ndarray, outcomes: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return weights @ np.nan_to_num(outcomes) / (weights @ ~np.isnan(outcomes))


def _predicted(
    design: pd.DataFrame, outcomes: np.ndarray, earlier: np.ndarray, draws: int, rng: np.random.Generator
) -> np.ndarray:
    """The rates of as many new data sets as are not `earlier`, given those that are."""
    strata = _strata(design[earlier])
    weights, counts = _weights(strata, draws, rng), np.zeros((draws, len(strata)))
    for own in strata == np.arange(strata.max() + 1)[:, None]:
        counts[:, own] = rng.multinomial(max(round(own.mean() * (~earlier).sum()), 1), weights[:, own] / own.sum())
    return _means(counts, outcomes[earlier])


def recovery(results: Results, *, outcome: str = "fit", draws: int = 500, seed: int = 0) -> "xr.DataTree":
    """The posterior of each selector's rate, or mean measure, over the design's cells, for new data sets.

    Each cell has a distribution of its own over all the selectors' outcomes together, of which no form is assumed.

    Args:
        results: A study.
        outcome: As in `Results.rates`.
        draws: In each of four chains. They are independent.
        seed: Seeds the draws.

    Returns:
        A DataTree for ArviZ. `posterior` has `recovery_rate`; `best`, whose mean is the probability of having the
        highest; and the `effect` of each level against its factor's first, on the logit or on the measure. With two
        or more replications, `posterior_predictive` has the `rate` of the later half of them, predicted from the
        earlier half alone, and `observed_data` what it was.

    Examples:
        >>> import bayesmix as bm
        >>> results = bm.study.load("results/fonseca2018-posterior")  # in a clone
        >>> bm.study.recovery(results)["posterior"]["recovery_rate"].shape[:2]
        (4, 500)
    """
    import xarray as xr

    check_whole("draws", draws)
    table, rng = results.outcomes(outcome), np.random.default_rng(seed)
    outcomes, index = table.to_numpy(float), table.index.to_frame(index=False)
    design = index[results.factors]
    weights = _weights(_strata(design), _CHAINS * draws, rng)
    rates = _means(weights, outcomes)
    is_best = rates >= np.nanmax(rates, 1, keepdims=True) - 1e-12

    def at(rows: pd.Series) -> np.ndarray:
        means, half = _means(weights[:, rows], outcomes[rows]), 0.5 / rows.sum()
        return logit(means.clip(half, 1 - half)) if (table.dtypes == "bool").all() else means

    effects = {
        f"{name} = {level}": at(levels == level) - at(levels == levels.iloc[0])
        for name, levels in design.items()
        for level in levels.unique()[1:]
    }
    coords = {"chain": range(_CHAINS), "draw": range(draws), "criterion": list(table.columns)}

    def drawn(array: np.ndarray, *dims: str) -> tuple[tuple[str, ...], np.ndarray]:
        return ("chain", "draw", *dims, "criterion"), array.reshape(_CHAINS, draws, *array.shape[1:])

    variables = {
        "recovery_rate": drawn(rates),
        "best": drawn(is_best / is_best.sum(1, keepdims=True)),
        "effect": drawn(np.reshape([*effects.values()], (len(effects), *rates.shape)).swapaxes(0, 1), "term"),
    }
    groups = {"posterior": xr.Dataset(variables, coords | {"term": list(effects)}, {"outcome": outcome})}
    if not (earlier := (index["replication"] <= (index["replication"].max() + 1) // 2).to_numpy()).all():
        observed = {"rate": ("criterion", table[~earlier].mean().to_numpy(float))}
        groups["posterior_predictive"] = xr.Dataset(
            {"rate": drawn(_predicted(design, outcomes, earlier, len(rates), rng))}, coords
        )
        groups["observed_data"] = xr.Dataset(observed, {"criterion": coords["criterion"]})
    return xr.DataTree.from_dict(groups)
