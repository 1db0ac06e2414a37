"""Inference at the edges: separation, sparse levels, boundaries, and cells missing at random."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesmix as bm

SECOND = np.arange(300) >= 180


@pytest.fixture(scope="module")
def certain(make):
    """Two clusters that leave no doubt, and a column whose level "c" the second lacks."""
    data = make()
    group = np.where(SECOND, np.resize(list("ab"), 300), np.resize(list("aabc"), 300))
    return data.assign(x1=data["x1"] + 100 * SECOND, group=group)


def log_odds_ratio(data):
    counts = pd.crosstab(SECOND, data["group"])[["a", "b"]].to_numpy()
    return [np.log(stats.contingency.odds_ratio(counts, kind="sample").statistic), (1 / counts).sum() ** 0.5]


@pytest.mark.parametrize("method", ["ml", "bch"])
def test_an_infinite_estimate_in_three_steps(certain, method):
    result = bm.three_step(bm.fit(certain, 2, exclude=["group"]), ["group"], ["group"], method=method)
    for table in (result.coefficients.iloc[1:], result.odds_ratios):
        finite, infinite = table.iloc[0], table.iloc[1]
        assert finite[["estimate", "se"]].tolist() == pytest.approx(log_odds_ratio(certain), rel=1e-4)
        assert (infinite["estimate"], infinite["boundary"]) == (-np.inf, True)
        assert infinite[["se", "p_value", "lower", "upper"]].isna().all()
    pearson = stats.chi2_contingency(pd.crosstab(SECOND, certain["group"]))
    np.testing.assert_allclose(
        result.tests[["score", "df", "p_value"]], [[pearson.statistic, 2, pearson.pvalue]] * 4, 1e-4
    )


@pytest.mark.parametrize("weights", [None, 1 + np.arange(300) % 2 / 1e6])
def test_an_infinite_estimate_in_one_step(certain, tmp_path, weights):
    fit = bm.fit(certain, 2, covariates=["group"], weights=weights)
    fit.save(tmp_path / "model.json")
    assert bm.load(tmp_path / "model.json").coefficients.loc["group: c", 2] == -np.inf
    assert any("'group: c' are infinite" in note for note in fit.notes)
    errors = bm.standard_errors(fit).loc["(membership)"].droplevel("cluster")
    assert errors["boundary"].tolist() == errors["se"].isna().tolist() == [False, False, True]
    assert errors.loc["group: b", ["estimate", "se"]].tolist() == pytest.approx(log_odds_ratio(certain), rel=1e-3)


def test_an_empty_reference_level_makes_every_contrast_infinite(certain):
    fit = bm.fit(certain, 2, exclude=["group"])
    result = bm.three_step(fit, ["group"], levels={"group": ["c"]})
    assert result.coefficients["estimate"].tolist() == [-np.inf, np.inf, np.inf]


def test_a_number_that_separates_the_clusters(certain):
    data = certain.assign(z=np.arange(300) + np.sin(np.arange(300)) / 4, wild=np.append(np.cos(np.arange(299)), 1e5))
    fit = bm.fit(data, 2, exclude=["group", "z", "wild"])
    result = bm.three_step(fit, ["z"])
    assert result.coefficients["boundary"].all()
    assert result.tests["p_value"].max() < 1e-20
    assert not bm.three_step(fit, ["wild"]).coefficients["boundary"].any()


def test_a_rare_level_has_its_exact_p_value(certain):
    """All four rows of a level are in the cluster of 40%, which happens with the probability 0.4 ** 4."""
    data = certain.assign(rare=np.arange(300) >= 296)
    tests = bm.three_step(bm.fit(data, 2, exclude=["group", "rare"]), ["rare"]).tests
    assert tests["p_value"].iloc[0] == pytest.approx(0.4**4, abs=4 * (0.4**4 / 4000) ** 0.5)


def test_the_tests_of_a_rare_level_keep_their_size(make):
    rng, data = np.random.default_rng(0), make(n=400, separation=0.85)
    rare = {f"g{number}": rng.permutation(400) < 4 for number in range(100)}
    data = pd.concat([data, pd.DataFrame(rare)], axis=1)
    fit = bm.fit(data, 3, exclude=rare)
    p_values = [bm.three_step(fit, [name]).tests["p_value"].iloc[0] for name in rare]
    assert np.sum(np.less(p_values, 0.05)) <= stats.binom.isf(0.001, 100, 0.05)
    assert min(p_values) > 1e-4


def test_an_outcome_coded_1_to_4_is_categorical_and_shown(certain):
    data = certain.assign(race=np.arange(300) * 7 % 4 + 1)
    result = bm.three_step(bm.fit(data, 2, exclude=["group", "race"]), outcomes=["race"])
    assert result.outcomes.index.unique("parameter").tolist() == [1, 2, 3, 4]
    assert "categorical: 1, 2, 3, 4" in repr(result)


def test_an_outcome_that_a_cluster_lacks(certain):
    data = certain.assign(y=np.where(SECOND, np.nan, np.cos(np.arange(300))))
    with pytest.raises(bm.DataError, match="Under two rows of cluster 2"):
        bm.three_step(bm.fit(data, 2, exclude=["group", "y"]), outcomes=["y"])


def test_cells_missing_at_random_do_not_reject_a_true_model():
    rng = np.random.default_rng(0)
    items = (rng.random((1500, 5)) < np.where(rng.random(1500) < 0.5, 0.8, 0.2)[:, None]).astype(float)
    items[(items[:, 0] == 1) & (rng.random(1500) < 0.5), 4] = np.nan
    overall = bm.residuals(bm.fit(items, 2), replicates=99).overall
    assert overall["df"].tolist() == [20, 20, 15, 15]
    assert overall.loc["G-squared", ["asymptotic_p_value", "p_value"]].min() > 0.01
    assert overall.loc["MCAR G-squared", "asymptotic_p_value"] < 1e-10
    assert np.isnan(overall.loc["chi-squared", "p_value"])


@pytest.mark.parametrize("k", [2, 3, 4])
def test_the_fit_and_mcar_tests_are_those_of_mplus(reference, k):
    cases = json.loads((reference / "commercial" / "expected.json").read_bytes())
    case = next(case for case in cases if case["id"] == f"bully_k{k}")
    overall = bm.residuals(bm.fit(pd.read_csv(reference / "commercial" / "bully.csv"), k), replicates=1).overall
    expected = [case[test][kind] for test in ("fit_test", "mcar_test") for kind in ("likelihood_ratio", "pearson")]
    np.testing.assert_allclose(overall[["statistic", "df"]], [[e["value"], e["df"]] for e in expected], atol=0.02)


def test_errors_near_a_boundary_do_not_depend_on_the_search(reference):
    data = pd.read_csv(reference / "commercial" / "bully.csv")
    first, second = (bm.standard_errors(bm.select(data, ks)[4]) for ks in ([4], range(1, 9)))
    assert first["boundary"].equals(second["boundary"])
    np.testing.assert_allclose(first["se"], second["se"], rtol=0.01)


def test_errors_do_not_depend_on_the_tolerance():
    rng = np.random.default_rng(3)
    chances = np.array([[0.0, 0.9, 0.8, 0.7, 0.8], [0.7, 0.2, 0.3, 0.0, 0.3]])[np.arange(400) % 2]
    items = rng.random((400, 5)) < chances
    rough, exact = (bm.standard_errors(bm.fit(items, 2, tol=tol, starts=5)) for tol in (1e-2, 1e-10))
    assert exact["boundary"].any()
    np.testing.assert_allclose(rough["se"], exact["se"], rtol=0.01)


def test_a_skipped_question_leaves_no_overall_test(make):
    data = make(n_normal=0, n_categorical=5, levels=2, k=2, separation=0.4)
    result = bm.residuals(bm.fit(data.assign(c2=data["c2"].mask(data["c1"] == 1)), 2), replicates=1)
    assert result.overall.empty
    assert "'c2' is always missing at some level of 'c1'" in result.notes[0]


@pytest.mark.parametrize("extreme", [100, 10_000, -10_000])
def test_one_extreme_number_makes_no_effect_and_hides_none(selection, extreme):
    fit, rng = selection[3], np.random.default_rng(0)

    def p_values(effect):
        values = rng.normal(effect * (fit.predict() == 1))
        values[np.flatnonzero(fit.predict() == (1 if extreme > 0 else 2))[0]] = extreme
        result = bm.three_step(fit, ["v"], data=fit.rows().frame.assign(v=values))
        assert not any("settle" in note for note in result.notes)
        return [result.tests["p_value"].iloc[0], *result.coefficients.loc["v", "p_value"]]

    assert np.min([p_values(0) for _ in range(10)]) > 0.001
    assert p_values(1)[0] < 1e-4
