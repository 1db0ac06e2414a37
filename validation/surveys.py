"""Are intervals, tests and the choice of K right under a survey design, and between known groups?"""

import sys

import numpy as np
import pandas as pd
from scipy.special import chdtrc, softmax

import bayesmix as bm

TABLES = {"between_groups": 1600, "with_weights": 400, "under_design": 400}
STRATA, UNITS, ROWS = 15, 4, 25  # the units in a stratum, and the rows in a unit
MEANS = np.array([[0.0, 0.0], [2.5, 1.0], [0.5, -2.5]])
YES = np.array([[0.2, 0.3, 0.8, 0.7], [0.8, 0.3, 0.2, 0.4], [0.6, 0.8, 0.5, 0.2]])
OUTCOME, SHARES = np.array([0.0, 1.0, -0.5]), np.array([0.45, 0.35, 0.2])
COLUMNS = ["x1", "x2", "a", "b", "c", "d"]
DESIGN = {"weights": "weight", "strata": "stratum", "psu": "unit"}


def rows_of(clusters, rng, shifts=0.0):
    normal = MEANS[clusters] + np.sqrt(1 - np.var(shifts)) * rng.normal(size=(len(clusters), 2)) + shifts
    return pd.DataFrame(np.hstack([normal, rng.random((len(clusters), 4)) < YES[clusters]]), columns=COLUMNS)


def drawn(chances, rng):
    return (chances.cumsum(1)[:, :-1] < rng.random((len(chances), 1))).sum(1)


def two_stage(rng):
    """Units differ in their clusters' shares and in their means. The third cluster is sampled at twice the rate."""
    unit = np.arange(STRATA * UNITS).repeat(2 * ROWS)
    clusters = drawn(rng.dirichlet(8 * SHARES, STRATA * UNITS)[unit], rng)
    table = rows_of(clusters, rng, 0.3 * rng.normal(size=(STRATA * UNITS, 2))[unit])
    age, chance = rng.normal(size=len(unit)) + 0.5 * (clusters == 1), np.where(clusters == 2, 0.8, 0.4)
    outcome = OUTCOME[clusters] + 0.5 * age + 0.3 * rng.normal(size=STRATA * UNITS)[unit] + rng.normal(size=len(unit))
    table = table.assign(age=age, outcome=outcome, group=rng.integers(2, size=STRATA * UNITS)[unit])
    table = table.assign(stratum=unit // UNITS, unit=unit, weight=rng.lognormal(0, 0.3, len(unit)) / chance)
    return table[rng.random(len(unit)) < chance]


def covered(table, truth):
    return np.mean([table.loc[name, "lower"] <= value <= table.loc[name, "upper"] for name, value in truth.items()])


def under_design(seed):
    data = two_stage(np.random.default_rng([1, seed]))
    selection = bm.select(data, range(1, 5), columns=COLUMNS, criterion="AIC3", **DESIGN)
    fit, ignoring = selection[3], bm.fit(data, 3, columns=COLUMNS, weights="weight")
    means = fit.profiles.xs("mean", level="parameter").to_numpy().T
    true = dict(enumerate(((means[:, None] - MEANS) ** 2).sum(-1).argmin(1), 1))
    shares = {("(membership)", "proportion", k): SHARES[j] for k, j in true.items()}
    profiles = {(name, "mean", k): MEANS[j, i] for i, name in enumerate(COLUMNS[:2]) for k, j in true.items()}
    profiles |= {(name, 1, k): YES[j, i] for i, name in enumerate(COLUMNS[2:]) for k, j in true.items()}
    outcomes = {("outcome", "mean", k): OUTCOME[j] + 0.25 * (j == 1) for k, j in true.items()}
    adjusted = {
        ("outcome", "mean", k): OUTCOME[j] + 0.5 * np.average(data["age"], weights=data["weight"])
        for k, j in true.items()
    }
    errors, groups = bm.standard_errors(fit), bm.invariance(data, 3, groups="group", columns=COLUMNS, **DESIGN)
    return {
        "covered: proportions": covered(errors, shares),
        "covered: profiles": covered(errors, profiles),
        "covered: proportions, with the weights alone": covered(bm.standard_errors(ignoring), shares),
        "covered: three-step means": covered(bm.three_step(fit, outcomes=["outcome"]).outcomes, outcomes),
        "covered: adjusted means": covered(
            bm.three_step(fit, outcomes=["outcome"], adjust_for=["age"]).outcomes, adjusted
        ),
        "AIC3 is right": selection.best.k == 3,
        "rejected: a pair's residual": (bm.residuals(fit, replicates=99, seed=seed).table["p_value"] <= 0.05).mean(),
        "rejected: invariance": groups.table.loc["invariant", "p_value"] <= 0.05,
        "rejected: equal proportions": groups.table.loc["pooled", "p_value"] <= 0.05,
        "rejected: some column's invariance": bool(groups.differing),
    }


def with_weights(seed):
    """Log-normal weights about halve the effective size, so the unweighted table has half the rows."""
    rng = np.random.default_rng([2, seed])
    data = bm.study.generate(rng, n=1000, k=3, n_normal=2, n_categorical=2, separation="well")
    weighted = bm.select(data, range(1, 6), weights=rng.lognormal(0, 0.85, 1000), progress=False)
    unweighted = bm.select(data.sample(round(weighted.best.n), random_state=seed), range(1, 6), criterion="AIC3")
    return {
        "AIC3 is right": weighted.by("AIC3").k == 3,
        "the default is right": weighted.best.k == 3,
        "AIC3 is right without weights": unweighted.best.k == 3,
    }


def between_groups(seed):
    """The groups have the same profiles and their own proportions."""
    rng, group = np.random.default_rng([3, seed]), np.arange(1000) % 2
    data = rows_of(drawn(softmax(np.log(SHARES) + np.outer(group, [0, -0.5, 0.7]), 1), rng), rng).assign(group=group)
    result = bm.invariance(data, 3, groups="group")
    found = {
        "rejected: invariance": result.table.loc["invariant", "p_value"] <= 0.05,
        "rejected: invariance, unscaled": chdtrc(*result.table.loc["invariant", ["df", "statistic"]]) <= 0.05,
        "rejected: some column's invariance": bool(result.differing),
    }
    if seed % 4 == 0:
        shifted = bm.invariance(data.assign(x2=data["x2"] + 0.5 * group), 3, groups="group")
        found["a shift of half an sd is found in its column alone"] = shifted.differing == ["x2"]
    return found


if __name__ == "__main__":
    bm.keep_compiled_code()
    with bm.study.pool() as executor:
        for name in sys.argv[1:] or TABLES:
            shares = pd.DataFrame(executor.map(globals()[name], range(TABLES[name]))).astype(float)
            print(f"\n{name}, {len(shares)} tables\n", (100 * shares.agg(["mean", "sem"]).T).round(1), flush=True)
