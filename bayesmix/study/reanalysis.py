"""The Bayesian reanalysis of a study: a logistic model of which selector hit on which data set."""

import jax
import numpy as np
import numpyro
import pandas as pd
import xarray as xr
from numpyro import distributions as dist
from numpyro import infer
from scipy.special import expit

from bayesmix.families.arrays import add_up
from bayesmix.study.results import Results

_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(31)


def _model(contrasts: np.ndarray, hits: np.ndarray) -> None:
    """logit P(hit) = selector + the design's effects, shared and by selector, + the data set's own ease."""
    (data_sets, selectors), terms = hits.shape, contrasts.shape[1]
    skill = numpyro.sample("skill", dist.Normal(0, 3).expand([selectors]))
    shared = numpyro.sample("shared", dist.Normal(0, 2).expand([terms]))
    interaction_sd = numpyro.sample("interaction_sd", dist.HalfNormal(1))
    interaction = numpyro.sample("interaction", dist.Normal().expand([terms, selectors]))
    effect = numpyro.deterministic("effect", shared[:, None] + interaction_sd * interaction)
    data_set_sd = numpyro.sample("data_set_sd", dist.HalfNormal(2))
    ease = numpyro.sample("ease", dist.Normal().expand([data_sets, 1]))
    numpyro.sample("hits", dist.BernoulliLogits(skill + contrasts @ effect + data_set_sd * ease), obs=hits)


def recovery(results: Results, *, draws: int = 500, seed: int = 0) -> xr.DataTree:
    """The posterior of each selector's recovery rate over the design's cells, for new data sets.

    Its variables are `recovery_rate`; `best`, which is 1 for the selector with the highest rate in a draw, so
    that its mean is the probability of being the best; each `effect` on the logit; and `data_set_sd`.

    Returns:
        A DataTree for ArviZ.

    Examples:
        >>> import bayesmix as bm
        >>> results = bm.study.load("results/fonseca2018-posterior")  # in a clone
        >>> posterior = bm.study.recovery(results)  # doctest: +SKIP
    """
    hits = results.outcomes()
    design = hits.index.to_frame(index=False)[results.factors].astype(str)
    indicators = pd.get_dummies(design, prefix_sep=" = ", drop_first=True, dtype=float)
    contrasts = (indicators - indicators.mean()).to_numpy()
    mcmc = infer.MCMC(
        infer.NUTS(_model),
        num_warmup=400,
        num_samples=draws,
        num_chains=4,
        chain_method="vectorized",
        progress_bar=False,
    )
    mcmc.run(jax.random.key(seed), contrasts, hits.to_numpy(np.float32))
    sites = jax.device_get(mcmc.get_samples(True))

    cells = sites["skill"][..., None, :] + np.unique(contrasts, axis=0) @ sites["effect"]
    spread = sites["data_set_sd"][..., None, None]
    rates = add_up(
        w * expit(cells + spread * x).mean(-2) for x, w in zip(_NODES, _WEIGHTS / _WEIGHTS.sum(), strict=True)
    )
    sample = ("chain", "draw")
    variables = {
        "recovery_rate": ((*sample, "criterion"), rates),
        "best": ((*sample, "criterion"), (rates == rates.max(-1, keepdims=True)).astype(float)),
        "effect": ((*sample, "term", "criterion"), sites["effect"]),
        "data_set_sd": (sample, sites["data_set_sd"]),
    }
    coords = {
        "chain": range(4),
        "draw": range(draws),
        "criterion": list(hits.columns),
        "term": list(indicators.columns),
    }
    diverging = xr.Dataset({"diverging": (sample, np.asarray(mcmc.get_extra_fields(True)["diverging"]))})
    return xr.DataTree.from_dict({"posterior": xr.Dataset(variables, coords), "sample_stats": diverging})
