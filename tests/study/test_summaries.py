import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import bayesmix as bm
from bayesmix.study import paper


def test_the_published_table_gives_the_rank_statistics():
    test = paper.rank_test(paper.published())
    assert test.rank_sums.tolist() == [89.5, 91.5, 128.5, 102.5, 109, 70.5, 64, 48, 26.5, 55, 73]
    assert (test.statistic, test.critical_difference) == pytest.approx((62.19, 25.02), abs=0.005)
    assert test.monte_carlo_p_value < 0.001


@given(st.integers(0, 1000))
def test_rank_and_paired_tests_against_scipy(seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.integers(5, size=(30, 4)))
    assert bm.study.friedman(table, permutations=9).statistic == pytest.approx(
        stats.friedmanchisquare(*table.to_numpy().T).statistic
    )
    hits = table > [0, 1, 2, 2]
    columns, rows = hits.sum(), hits.sum(axis=1)
    assert bm.study.cochran(hits).statistic == pytest.approx(
        3 * (4 * (columns**2).sum() - rows.sum() ** 2) / (4 * rows.sum() - (rows**2).sum())
    )
    pairs = bm.study.mcnemar(hits).sort_values("p_value")
    assert pairs["p_value"].tolist() == pytest.approx(
        [stats.binomtest(a, a + b).pvalue for a, b in pairs.iloc[:, :2].to_numpy()]
    )
    assert pairs["holm_p_value"].tolist() == pytest.approx(
        (pairs["p_value"] * np.arange(6, 0, -1)).cummax().clip(upper=1).tolist()
    )


@given(st.integers(0, 1000), st.integers(2, 6), st.floats(0.3, 0.99))
def test_the_generator_hits_the_entropy_on_fresh_rows(seed, k, target):
    rng = np.random.default_rng(seed)
    population = bm.study.population(rng, k=k, n_normal=2, n_categorical=2, separation=target)
    # A row's relative entropy lies in [0, 1], so four errors of a mean of 4,000 and of 40,000 rows are under 0.034.
    assert population.relative_entropy(40_000, rng) == pytest.approx(target, abs=0.034)


def test_distortions(make):
    def noise(**distortion):
        return make(n=50_000, k=1, **distortion)

    assert noise(correlation=0.5)[["x1", "x2"]].corr().iloc[0, 1] == pytest.approx(0.5, abs=0.02)
    assert noise(skew=0.5)["x1"].skew() == pytest.approx(stats.lognorm(0.5).stats("s"), abs=0.2)
    assert noise(tails=10)["x2"].kurt() == pytest.approx(1, abs=0.3)
    assert noise(missing=0.2).isna().mean(axis=None) == pytest.approx(0.2, abs=0.01)


def invented(rates, replications):
    """Results in which each selector hits at a known rate, and otherwise chooses one too few."""
    rng, factors = (
        np.random.default_rng(0),
        {"n": [400, 1200], "k": [2, 4], "n_normal": [2], "n_categorical": [2], "separation": ["ill"]},
    )
    records = [
        {
            "cell": cell,
            "replication": number,
            "rows": [{"criterion": name, "chosen": cell["k"] - (rng.random() > rate)} for name, rate in rates.items()],
        }
        for cell, number in bm.study.Design(factors, replications).data_sets()
    ]
    return bm.study.Results.of({"factors": factors, "replications": replications, "selectors": rates}, records)


def test_claims_follow_the_results():
    verdicts = paper.claims(invented(dict.fromkeys(paper.CRITERIA, 0.6) | {"AIC3": 0.95, "NEC": 0.1, "AICu": 0.3}, 50))[
        "verdict"
    ]
    assert (
        verdicts[["AIC3 is the best overall", "NEC underfits most", "L underfits more often than it overfits"]]
        .eq("holds")
        .all()
    )
    assert verdicts[["AIC3 and AICu are the best two", "AIC almost never underfits"]].eq("does not hold").all()
    assert verdicts["AIC overfits most"] == "undecided"


@pytest.mark.parametrize(("replications", "verdict"), [(3, "undecided"), (2000, "holds")])
def test_no_difference_holds_only_once_it_is_shown(replications, verdict):
    verdicts = paper.claims(invented(dict.fromkeys(paper.CRITERIA, 0.9), replications))["verdict"]
    of_likeness = [
        "AIC3 and AICu perform alike",
        "Sample size has little influence",
        "AWE and NEC almost never overfit",
    ]
    assert verdicts[of_likeness].tolist() == [verdict] * 3


def by_cell(seed):
    """A selector that is nearly always right in one cell, and seldom in the other."""
    rng = np.random.default_rng(seed)
    rows = [(k, number, k - (rng.random() > chance)) for k, chance in ((2, 0.95), (4, 0.1)) for number in range(1, 21)]
    return bm.study.Results.from_table(
        pd.DataFrame(rows, columns=["k", "replication", "chosen"]).assign(criterion="one"), ["k"]
    )


def test_errors_are_those_of_running_the_same_cells_again():
    rates = pd.concat(by_cell(seed).rates() for seed in range(150))
    exact = np.sqrt(20 * (0.95 * 0.05 + 0.1 * 0.9)) / 40
    assert np.sqrt((rates["mcse"] ** 2).mean()) == pytest.approx(exact, 0.08)
    posterior = bm.study.recovery(by_cell(0), draws=2000)["posterior"]["recovery_rate"]
    assert [posterior.mean(), posterior.std()] == pytest.approx(rates.iloc[0, :2].tolist(), 0.03)


def test_the_predictive_check_can_fail():
    def is_predicted(results):
        posterior = bm.study.recovery(results)
        lower, upper = posterior["posterior_predictive"]["rate"].quantile([0.005, 0.995])
        return bool(lower <= posterior["observed_data"]["rate"].item() <= upper)

    table = by_cell(0).table
    drifting = table.assign(chosen=table["chosen"].where(table["replication"] <= 10, 1))
    assert [is_predicted(bm.study.Results.from_table(own, ["k"])) for own in (table, drifting)] == [True, False]


def test_the_reanalysis_recovers_known_rates():
    rates = {"good": 0.9, "fair": 0.6, "poor": 0.3}
    posterior = bm.study.recovery(invented(rates, 50), draws=200)["posterior"].to_dataset()
    mean, sd = posterior.mean(("chain", "draw")), posterior.std(("chain", "draw"))
    assert (abs(mean["recovery_rate"] - list(rates.values())) < 3 * sd["recovery_rate"]).all()
    assert mean["best"].values.tolist() == [1, 0, 0]


def test_summaries_of_the_posterior():
    def record(number, probabilities, members, confident):
        row = {"probabilities": probabilities, "credible_set": members, "confident": confident, "misfit": False}
        rows = [
            {"criterion": "BIC", "chosen": 2},
            {"criterion": "posterior", "chosen": np.argmax(probabilities) + 1} | row,
        ]
        return {"cell": {"k": 2}, "replication": number, "rows": rows}

    records = [
        record(1, [0, 1, 0], [2], True),
        record(2, [0.7, 0.3, 0], [1, 2], False),
        record(3, [0, 0, 1], [3], True),
    ]
    results = bm.study.Results.of(
        {"factors": {"k": [2]}, "replications": 3, "selectors": ["BIC", "posterior"]}, records
    )
    assert bm.study.trust(results)["mean"].tolist() == pytest.approx([2 / 3, 4 / 3, 2 / 3, 1 / 2, 0, 1 / 3, 0])
    assert bm.study.agreement(results)["agrees"]["BIC"] == pytest.approx(1 / 3)
    assert bm.study.reliability(results)["true"]["0.95 to 1"] == 0.5
