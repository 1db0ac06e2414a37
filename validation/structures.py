"""With structures together and cells missing: do the 95% intervals hold the true values, also in three-step?"""

import numpy as np
import pandas as pd
from scipy.special import expit

import bayesmix as bm

TABLES, N = 300, 1000
SHARE, NOISE, SLOPE, OF_SEX, SIGMA, LOG_ODDS = 0.35, 0.05, 0.6, 1.0, 0.6, 1.2
DIFFERENCE = 1.0  # of the outcome, in its sd. Rows that are noise are 2 lower than the first cluster
MODEL = {
    "columns": ["x", "y", "income", "sex", "a", "b"],
    "direct_effects": [("x", "y"), ("sex", "y"), ("a", "b")],
    "transforms": {"income": "learned"},
    "common": ["sex"],
    "noise": True,
    "starts": 4,
}
TRUTH = {
    ("(membership)", "proportion", 2): SHARE * (1 - NOISE),
    ("(membership)", "proportion", "noise"): NOISE,
    ("x", "mean", 2): 2.5,
    ("y", "mean", 2): 1 + SLOPE * 2.5 + OF_SEX / 2,
    ("y", "sd", 2): np.sqrt(1 + SLOPE**2 + OF_SEX**2 / 4),
    ("y", "slope on x", 2): SLOPE,
    ("y", "slope on sex: 1", 2): OF_SEX,
    ("income", "mean", 2): np.exp(1 + SIGMA**2 / 2),
    ("a & b", "log odds ratio of 1 & 1", 2): LOG_ODDS,
}


def draw(rng):
    second, sex, e = rng.random(N) < SHARE, rng.integers(2, size=N), rng.standard_normal((4, N))
    x, a = 2.5 * second + e[0], rng.random(N) < 0.3 + 0.4 * second
    b = rng.random(N) < expit(-1 + second + LOG_ODDS * a)
    y, income = second + SLOPE * x + OF_SEX * sex + e[1], np.exp(second + SIGMA * e[2])
    table = pd.DataFrame({"x": x, "y": y, "income": income, "sex": sex, "a": a, "b": b}, dtype=float)
    is_noise = rng.random(N) < NOISE
    table.loc[is_noise, ["x", "y", "income"]] = rng.uniform([-8, -8, 0], [10, 12, 30], (is_noise.sum(), 3))
    table.loc[is_noise, ["a", "b"]] = rng.integers(2, size=(is_noise.sum(), 2))
    outcome = np.where(is_noise, -2, DIFFERENCE * second) + e[3]
    return table.mask(rng.random(table.shape) < 0.1).assign(outcome=outcome)


def trial(seed):
    fit = bm.fit(draw(np.random.default_rng([2027, seed])), 2, **MODEL)
    rows = bm.standard_errors(fit).loc[list(TRUTH)].assign(truth=list(TRUTH.values()))
    outcomes = bm.three_step(fit, outcomes=["outcome"]).outcomes.iloc[:2].assign(truth=[0, DIFFERENCE])
    rows = pd.concat([rows, outcomes])
    covered = (rows["lower"] <= rows["truth"]) & (rows["truth"] <= rows["upper"])
    return pd.DataFrame({"covered, %": 100 * covered, "bias": rows["estimate"] - rows["truth"], "se": rows["se"]})


if __name__ == "__main__":
    bm.keep_compiled_code()
    with bm.study.pool() as executor:
        trials = pd.concat(executor.map(trial, range(TABLES)))
    print(f"{TABLES} tables of {N} rows\n", trials.groupby(level=[0, 1, 2], sort=False).mean().round(3).to_string())
