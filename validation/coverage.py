"""How often do the 95% intervals of `standard_errors` and `three_step` hold the true values?"""

import numpy as np
import pandas as pd
from scipy.special import softmax

import bayesmix as bm

TABLES, N = 400, 1000
SLOPES = np.array([[0.0, 0.0], [-0.6, 0.8], [-1.2, -0.8]])  # of each cluster's log-odds: intercept, covariate
MEANS = np.array([[0.0, 0.0], [2.0, 1.0], [0.5, -2.0]])
RATES, YES = np.array([2.0, 4.0, 1.0]), np.array([0.3, 0.7, 0.6])
OUTCOME, RELAPSE = np.array([0.0, 1.0, -0.5]), np.array([0.3, 0.5, 0.7])
MODEL = {"columns": ["x1", "x2", "count", "yes"], "types": {"count": "poisson"}}


def draw(rng):
    covariate = rng.normal(size=N)
    chances = softmax(SLOPES @ [np.ones(N), covariate], 0)
    z = (chances.cumsum(0)[:-1] < rng.random(N)).sum(0)
    table = pd.DataFrame(MEANS[z] + rng.normal(size=(N, 2)), columns=["x1", "x2"]).assign(
        count=rng.poisson(RATES[z]), yes=rng.random(N) < YES[z], covariate=covariate,
        outcome=OUTCOME[z] + rng.normal(size=N), relapse=rng.random(N) < RELAPSE[z],
        weight=rng.exponential(size=N) + 0.3,
    )  # fmt: skip
    return table.assign(x1=table["x1"].mask(rng.random(N) < 0.1))


def truth(fit):
    """The true values under the fit's cluster numbers."""
    found = fit.profiles.xs("mean", level="parameter").to_numpy().T
    order = ((found[:, None] - MEANS) ** 2).sum(-1).argmin(1)
    by_cluster = {
        ("x1", "mean"): MEANS[:, 0], ("x2", "mean"): MEANS[:, 1], ("x1", "sd"): np.ones(3), ("x2", "sd"): np.ones(3),
        ("count", "rate"): RATES, ("yes", True): YES, ("outcome", "mean"): OUTCOME, ("relapse", True): RELAPSE,
        ("(membership)", "intercept"): SLOPES[:, 0] - SLOPES[order[0], 0],
        ("(membership)", "covariate"): SLOPES[:, 1] - SLOPES[order[0], 1],
    }  # fmt: skip
    return {
        (*name, cluster + 1): values[true] for name, values in by_cluster.items() for cluster, true in enumerate(order)
    }


def covered(table, fit):
    values = truth(fit)
    return np.mean([row.lower <= values[row.Index] <= row.upper for row in table.itertuples() if row.Index in values])


def trial(seed):
    data, found = draw(np.random.default_rng([2027, seed])), {}
    fits = {
        "sandwich": bm.fit(data, 3, **MODEL),
        "sandwich, survey weights": bm.fit(data, 3, weights="weight", **MODEL),
        "one-step regression": bm.fit(data, 3, covariates=["covariate"], **MODEL),
    }
    for name, fit in fits.items():
        found[name] = covered(bm.standard_errors(fit), fit)
    found["observed information"] = covered(bm.standard_errors(fits["sandwich"], method="hessian"), fits["sandwich"])
    for method, weighted in (("bch", False), ("ml", False), (None, True)):
        fit = fits["sandwich, survey weights" if weighted else "sandwich"]
        result = bm.three_step(fit, ["covariate"], ["outcome", "relapse"], method=method)
        label = "default, survey weights" if weighted else method.upper()
        found[f"three-step {label}: covariate"] = covered(pd.concat({"(membership)": result.coefficients}), fit)
        for outcome in ("outcome", "relapse"):
            found[f"three-step {label}: {outcome}"] = covered(result.outcomes.loc[[outcome]], fit)
    return found


if __name__ == "__main__":
    bm.keep_compiled_code()
    with bm.study.pool() as executor:
        shares = pd.DataFrame(executor.map(trial, range(TABLES)))
    print(f"{TABLES} tables of {N} rows\n", (100 * shares.agg(["mean", "sem"]).T).round(1))
