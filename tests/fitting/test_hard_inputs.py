"""Inputs that have broken other mixture packages."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bayesmix as bm

KS = range(1, 5)


def assert_same(found, expected, shift=0.0):
    np.testing.assert_allclose(
        found.table["log_likelihood"][:3], expected.table["log_likelihood"][:3] + shift, atol=2e-3
    )
    assert found.table["n_parameters"].equals(expected.table["n_parameters"])
    assert found.best.k == expected.best.k


def noted(result, *words):
    return any(all(word in note for word in words) for note in result.notes)


@pytest.mark.parametrize(
    "recode",
    [
        lambda x: x - 1,
        lambda x: x**3,
        lambda x: -x,
        lambda x: x.astype(float),
        lambda x: x.astype(str),
        lambda x: x.map(dict(enumerate("zebra?", 1))),
        lambda x: pd.Categorical(x, [9, 5, 4, 3, 2, 1]),
    ],
)
def test_coding_of_levels(table, selection, recode):
    assert_same(bm.select(table.assign(c1=recode(table["c1"].astype(int))), KS), selection)


def test_booleans_and_unequal_numbers_of_levels(table):
    flag = table["c1"].astype(int) > 2
    fits = [bm.fit(table[["c2"]].assign(c1=x, c3=table["c1"]), 2) for x in (flag, flag * 1, flag.astype("boolean"))]
    assert {fit.n_parameters for fit in fits} == {1 + 2 * (1 + 4 + 4)}
    assert np.ptp([fit.log_likelihood for fit in fits]) < 1e-4


@pytest.mark.parametrize(("shift", "scale"), [(1e9, 1), (0, 1e-9), (0, 1e9), (0, 1e200)])
def test_units(table, selection, shift, scale):
    moved = bm.select(table.assign(x1=table["x1"] * scale + shift), KS)
    assert_same(moved, selection, -300 * np.log(scale))
    assert moved.best.predict().equals(selection.best.predict())


def test_float32(table, selection):
    assert_same(bm.select(table.astype({"x1": "float32"}), KS), selection)


@given(st.integers(0, 2**32), st.floats(1e-6, 1e6), st.floats(-1e3, 1e3))
def test_order_and_units_change_nothing(make, selection, seed, scale, shift):
    rng = np.random.default_rng(seed)
    table = make().sample(frac=1, random_state=rng).sample(frac=1, axis=1, random_state=rng)
    fit = bm.fit(table.assign(x2=(table["x2"] + shift) * scale), 3)
    assert fit.log_likelihood == pytest.approx(selection[3].log_likelihood - 300 * np.log(scale), abs=1e-3)


@pytest.mark.parametrize("prior", [None, bm.Prior()])
@pytest.mark.parametrize("distance", [1e3, 1e5])
def test_tight_clusters_far_apart(table, prior, distance):
    cluster, noise = np.arange(300) % 3, np.random.default_rng(0).normal(size=300)
    x = cluster * distance + noise * (1 + cluster / 2)
    found = bm.fit(table.assign(x1=x), 3, prior=prior).profiles.loc["x1"].T.sort_values("mean")
    np.testing.assert_allclose(found["sd"], pd.Series(x).groupby(cluster).std(ddof=0), rtol=0.04 if prior else 1e-4)


@pytest.mark.parametrize("value", [99999, 999999999])
def test_one_wild_value(table, value):
    ages = np.random.default_rng(0).integers(20, 80, 300)
    ages[17] = value
    selection = bm.select(table.assign(x1=ages), KS)
    assert np.isfinite(selection.table["log_likelihood"]).all()
    assert noted(selection, "'x1'", str(value), "17")


@pytest.mark.parametrize("better", ["categorical", "hurdle"])
def test_tied_values_declared_normal(table, better):
    rng = np.random.default_rng(0)
    tied = rng.integers(1, 6, 300) if better == "categorical" else rng.lognormal(size=300) * (rng.random(300) > 0.4)
    selection = bm.select(table.assign(x1=tied), types={"x1": "normal"})
    likelihoods = selection.table["log_likelihood"]
    assert np.isfinite(likelihoods).all()
    assert (likelihoods.diff().dropna() > -2e-3).all()
    assert noted(selection, "'x1'", f"Try the type '{better}'")


@given(st.integers(0, 1000), st.integers(8, 60), st.sampled_from([None, 1, 3]))
def test_likelihood_never_falls_as_k_grows(make, seed, n, starts):
    data = make(n=2000, separation="ill").groupby(["c1", "c2"], observed=True).head(1)  # every level is present
    data = pd.concat([data, make(seed, n=n)]).round({"x1": 0})
    likelihoods = bm.select(data, types={"x1": "normal"}, starts=starts, seed=seed).table["log_likelihood"]
    assert (likelihoods.diff().dropna() > -2e-3).all()


def test_constant_and_empty_columns(table, selection):
    found = bm.select(table.assign(one=1.5, word="yes", nothing=np.nan, none=None), KS)
    assert_same(found, selection)
    assert noted(found, "'one' (constant)", "'word' (constant)", "'nothing' (empty)", "'none' (empty)")


def test_row_with_every_cell_missing(table, selection):
    found = bm.select(table.reindex(range(302)), KS)
    assert_same(found, selection)
    assert found.best.n == 300
    np.testing.assert_allclose(found.best.predict_proba().loc[301], found.best.proportions)
    assert found.best.predict().isna().tolist() == [False] * 300 + [True] * 2


def test_two_thousand_items():
    rng = np.random.default_rng(0)
    cluster = np.arange(100) < 60
    fit = bm.fit(pd.DataFrame(rng.random((100, 2000)) < np.where(cluster, 0.3, 0.7)[:, None]), 2, starts=4)
    assert -2000 * 100 * np.log(2) < fit.log_likelihood < 0
    assert (fit.predict() == np.where(cluster, 1, 2)).all()


def test_k_above_the_distinct_rows():
    data = pd.DataFrame({"a": list("xxyy") * 5, "b": list("pqqq") * 5})
    with pytest.raises(bm.DataError, match="only 3 distinct rows"):
        bm.fit(data, 4)
    selection = bm.select(data, KS)
    assert selection.table.index.tolist() == [1, 2, 3]
    assert noted(selection, "only 3 distinct rows")


def test_every_output_is_from_the_best_start(make):
    from scipy.stats import norm

    data = make(separation="ill")
    fit = bm.fit(data, 4, starts=30)
    assert fit.optimum.starts_at_best < 30
    joint = fit.proportions.to_numpy() * np.ones((300, 1))
    for name in ("1", "2"):
        joint *= norm.pdf(data[[f"x{name}"]], *fit.profiles.loc[f"x{name}"].to_numpy())
        joint *= fit.profiles.loc[f"c{name}"].loc[data[f"c{name}"].tolist()].to_numpy()
    assert np.log(joint.sum(1)).sum() == pytest.approx(fit.log_likelihood)
    np.testing.assert_allclose(fit.predict_proba(), joint / joint.sum(1, keepdims=True), atol=1e-9)
    np.testing.assert_allclose(fit.predict_proba().mean(), fit.proportions, atol=1e-4)


def test_frequencies_are_repeated_rows(table):
    counts = np.random.default_rng(0).integers(0, 4, 300)
    repeated = bm.select(table.loc[table.index.repeat(counts)], KS)
    for counted in (bm.select(table, KS, frequencies=counts), bm.select(table.assign(f=counts), KS, frequencies="f")):
        pd.testing.assert_frame_equal(counted.table, repeated.table, rtol=1e-6)


def test_scale_of_weights(table):
    weights = np.random.default_rng(0).exponential(size=300)
    found = bm.select(table, KS, weights=1000 * weights)
    assert_same(found, bm.select(table, KS, weights=weights))
    assert found.best.n == pytest.approx(weights.sum() ** 2 / (weights**2).sum())


@pytest.mark.long
def test_weights_cost_what_their_effective_size_costs(make):
    weighted = plain = 0
    for seed in range(40):
        data, weights = make(seed, n=600, separation=0.85), np.random.default_rng(seed).exponential(size=600)
        weighted += bm.select(data, KS, weights=weights).choices[["AIC3", "BIC"]] == 3
        plain += bm.select(data[:300], KS).choices[["AIC3", "BIC"]] == 3
    assert (plain > 25).all()
    assert (abs(weighted - plain) <= 8).all()  # three errors of a difference of counts near 90% of 40


def test_a_real_small_cluster_is_found(make):
    data = make(k=2)
    data.loc[:5, ["x1", "x2"]] = 30 + np.random.default_rng(0).normal(size=(6, 2))
    best = bm.select(data).best
    assert best.k == 3
    assert best.predict().eq(3).to_numpy().nonzero()[0].tolist() == list(range(6))


@pytest.mark.parametrize("seed", range(5))
def test_noise_gives_no_tiny_cluster(seed):
    selection = bm.select(pd.DataFrame(np.random.default_rng(seed).normal(size=(100, 4))), criterion="BIC")
    assert selection.best.k == 1
    assert not selection.by("AIC3").tiny_clusters


@pytest.mark.parametrize(
    ("keyword", "value", "message"),
    [
        ("weights", -1, "'w' are negative in rows 3, 7"),
        ("weights", np.nan, "'w' are missing in rows 3, 7"),
        ("weights", np.inf, "'w' is infinite in rows 3, 7"),
        ("frequencies", 0.5, "'w' are not whole in rows 3, 7"),
        ("columns", -np.inf, "'w' is infinite in rows 3, 7"),
    ],
)
def test_bad_weights_and_values(table, keyword, value, message):
    with pytest.raises(bm.DataError, match=message):
        bm.fit(table.assign(w=np.where(table.index.isin([3, 7]), value, 1.0)), 2, **{keyword: "w"})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": [1, 2]}, "for 300 rows"),
        ({"k": []}, "empty"),
        ({"k": [0]}, "at least 1"),
        ({"k": [2.5]}, "whole number"),
        ({"k": range(1, 10**12)}, "limit is 50 clusters"),
        ({"starts": 0}, "starts"),
        ({"tol": -1}, "tol"),
        ({"criterion": "DIC"}, "no criterion 'DIC'"),
        ({"columns": ["x9"]}, "no column 'x9'"),
        ({"types": {"x1": "gamma"}}, "unknown type"),
        ({"types": {"x1": "poisson"}}, "takes whole numbers"),
        ({"variance": "same"}, "'varying' or 'equal'"),
        ({"correlated": [["x1"]]}, "two or more"),
        ({"prior": bm.Prior(levels=0.5)}, "no mode"),
    ],
)
def test_bad_settings(table, options, message):
    with pytest.raises(bm.DataError, match=message):
        bm.select(table, **options)


def test_limits_on_the_table():
    with pytest.raises(bm.DataError, match="limit is 500 levels"):
        bm.fit(pd.DataFrame({"a": np.arange(600)}), 2, types={"a": "categorical"})
    with pytest.raises(bm.DataError, match="limit is 10,000 columns"):
        bm.fit(np.zeros((2, 10_001)), 2)
    with pytest.raises(bm.DataError, match="limit is 20,000,000 rows"):
        bm.fit(pd.DataFrame(index=range(20_000_001)), 2)


def test_minimum_at_the_largest_k(table):
    assert noted(bm.select(table, range(1, 3), criterion="BIC"), "BIC", "largest K tried, 2", "range is too short")
    assert noted(bm.select(table, range(1, 3)), "largest K tried, 2")


def test_scoring_any_batch(table, selection):
    fit, full = selection[3], selection[3].predict_proba(table)
    for batch in (
        table[table["c1"] == 2],
        table.iloc[[41]],
        table.iloc[::-1, ::-1].assign(extra="x"),
        table.astype(str),
        table[:0],
        table.rename(columns=str.upper),
    ):
        pd.testing.assert_frame_equal(fit.predict_proba(batch), full.loc[batch.index])


def test_scoring_a_new_level(table, selection):
    with pytest.raises(bm.DataError, match="'c2' has 'maybe' in rows 0"):
        selection[3].predict(table.assign(c2="maybe"))


def test_scoring_a_row_that_no_cluster_allows():
    fit = bm.fit(pd.DataFrame({"a": list("xy") * 20, "b": list("pq") * 20}), 2)
    np.testing.assert_allclose(fit.predict_proba(pd.DataFrame({"a": ["x"], "b": ["q"]})).sum(axis=1), 1)


def test_minimum_at_the_smallest_k(table):
    assert noted(bm.select(table, [3, 4]), "AIC3", "smallest K tried, 3")
