"""How often do the tests of `three_step` reject for a column that is unrelated to the clusters and has a rare level?

Each table has a level of 3 to 10 rows in 400, beside one to three common levels. It also has a real covariate.
"""

import numpy as np
import pandas as pd

import bayesmix as bm

TABLES, N, SEED = 500, 400, 2029
SCENARIOS = {
    "2 clusters, well separated": {"k": 2, "separation": "well"},
    "2 clusters, ill separated": {"k": 2, "separation": "ill"},
    "3 clusters, separation 0.85": {"k": 3, "separation": 0.85},
    "3 clusters, one of 8%": {"k": 3, "separation": "well", "smallest": 0.08},
    "3 clusters, survey weights": {"k": 3, "separation": "well"},
}


def draw(rng, scenario):
    population = bm.study.population(rng, n_normal=3, n_categorical=2, levels=3, **SCENARIOS[scenario])
    values, clusters = population.draw(N, rng)
    group = rng.choice(list("bcd")[: rng.integers(1, 4)], N)
    group[rng.choice(N, rng.integers(3, 11), replace=False)] = rng.choice(["a", "z"])  # the reference level, or not
    weights = rng.lognormal(0, 0.5, N) if "weights" in scenario else 1.0
    return population.schema.decode(values).assign(group=group, real=rng.normal(clusters / 2), w=weights)


def rejections(tests, single):
    """The overall test, the pairs of clusters, and the single terms. A withheld p-value does not reject."""
    rejected = tests.loc["group", "p_value"] < 0.05
    return {
        "overall": rejected["all"],
        "pairs": rejected.drop("all").mean(),
        "terms": (single["p_value"] < 0.05).mean(),
    }


def trial(job):
    scenario, number = job
    data = draw(np.random.default_rng([SEED, list(SCENARIOS).index(scenario), number]), scenario)
    fit, found = bm.fit(data, SCENARIOS[scenario]["k"], exclude=["group", "real"], weights="w"), {}
    for method in ("ml", "bch"):
        for label, covariates in (("covariate", ["group"]), ("beside a real one", ["group", "real"])):
            result = bm.three_step(fit, covariates, method=method)
            found[label, method] = rejections(result.tests, result.coefficients.filter(like="group", axis=0))
        result = bm.three_step(fit, outcomes=["group"], method=method)
        found["outcome", method] = rejections(result.tests, result.odds_ratios)
    return pd.DataFrame(found).T.astype(float)


if __name__ == "__main__":
    bm.keep_compiled_code()
    with bm.study.pool() as executor:
        for scenario in SCENARIOS:
            trials = pd.concat(executor.map(trial, [(scenario, number) for number in range(TABLES)]))
            print(
                f"\n{scenario}: percent of {TABLES} tables",
                100 * trials.groupby(level=[0, 1], sort=False).mean().round(3),
                sep="\n",
            )
