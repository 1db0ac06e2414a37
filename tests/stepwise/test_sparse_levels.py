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


@pytest.mark.long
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
