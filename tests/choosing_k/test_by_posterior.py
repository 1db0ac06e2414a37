import re
import warnings

import arviz as az
import numpy as np
import pandas as pd
import pytest

import bayesmix as bm
from bayesmix.choosing_k.advice import advice
from bayesmix.choosing_k.loo import Loo
from bayesmix.choosing_k.verdict import by_resampling
from bayesmix.inference.mcmc.psis import leave_one_out

KS = range(1, 5)


@pytest.mark.long
def test_loo_equals_arviz_with_frequencies(table):
    counts = np.arange(300) % 3 + 1
    theirs, ours = {}, {}
    with warnings.catch_warnings(action="ignore"):
        for k in (2, 3):
            tree = bm.sample(bm.fit(table, k, frequencies=counts), draws=250, thin=1)
            theirs[str(k)] = az.loo(tree, pointwise=True, reff=1.0)
            once = counts.cumsum() - 1
            ours[k] = np.array(leave_one_out(tree["log_likelihood"]["rows"].values.reshape(1000, -1)[:, once]))
            np.testing.assert_allclose(ours[k], [theirs[str(k)].elpd_i[once], theirs[str(k)].pareto_k[once]], atol=1e-8)
        compared = az.compare(theirs, round_to="none").sort_index()
    found = Loo(ours, counts).table
    np.testing.assert_allclose(found[["elpd", "se", "dse"]], compared[["elpd", "se", "dse"]], atol=1e-6)
    assert bm.loo(bm.select(table, KS, frequencies=counts)).table["elpd"][3] == pytest.approx(found["elpd"][3], abs=2)


def test_a_constant_row_has_its_own_density():
    assert leave_one_out(np.full((200, 1), -3.0))[0] == pytest.approx(-3.0)


def test_confident_on_a_clear_table(check):
    assert (check.k, check.confident, check.candidates, check.suspects) == (3, True, [3], [])
    assert repr(check).startswith("K = 3, with confidence.")
    assert check.table["posterior"].idxmax() == 3


@pytest.mark.parametrize(
    ("fault", "columns"),
    [({"correlation": 0.5}, {"x1", "x2"}), ({"skew": 1.0}, {"x1"})],
)
def test_the_verdict_is_about_the_learned_fit(make, fault, columns):
    selection = bm.select(make(n=800, k=2, **fault))
    check = bm.cross_check(selection, progress=False)
    assert (check.verdict, check.fit, check.misfit, check.stable) == (
        "K = 2, with confidence.",
        selection.best,
        True,
        [1, 2],
    )
    assert check.posterior.mode > 2
    assert set(check.suspects) == columns
    assert "Give " not in " ".join(check.reasons)


@pytest.mark.long
def test_a_log_normal_column_gives_no_confidence_in_many_clusters():
    rng, second = np.random.default_rng(0), np.arange(1000) % 2
    table = pd.DataFrame(rng.standard_normal((1000, 3)) + 3.5 * second[:, None])
    table[0] = np.exp(0.7 * table[0])
    check = bm.cross_check(bm.select(table, criterion="BIC"), progress=False)
    assert (check.k, max(check.candidates) <= 3) == (2, True)
    assert f"BIC chooses {check.selection.best.k}" in " ".join(check.reasons)


def test_clusters_that_slice_one_heap_are_not_stable():
    rng = np.random.default_rng(1)
    table = pd.DataFrame(rng.standard_normal((400, 2)) + 12 * (np.arange(400) < 100)[:, None])
    check = bm.cross_check(bm.select(table, [3]), progress=False)
    heaps = [set(check.fit.predict()[rows]) for rows in (slice(100), slice(100, None))]
    assert check.stability[[*max(heaps, key=len)]].min() < 0.85 < check.stability[min(heaps, key=len).pop()]


@pytest.mark.parametrize("ks", [[2], [1, 2]])
@pytest.mark.long
def test_misfit_is_named_at_the_top_of_the_range(make, ks):
    check = bm.cross_check(bm.select(make(n=800, k=2, correlation=0.8), ks), progress=False)
    assert (check.misfit, check.suspects[:2], check.candidates) in [
        (True, pair, [2]) for pair in (["x1", "x2"], ["x2", "x1"])
    ]
    assert "the search finds no" not in " ".join(check.reasons)


def test_advice_suits_the_columns(make):
    fit = bm.fit(make(n_poisson=1), 1, types={"p1": "poisson"}, transforms={"x2": "asinh"})
    pairs = [("x1", "c1"), ("x1", "p1"), ("x1", None), ("x2", None), ("p1", None)]
    remedies = [re.findall("direct effect|Leave one|transform|negative binomial", advice(fit, *pair)) for pair in pairs]
    assert remedies == [["direct effect"], ["Leave one"], ["transform"], [], ["negative binomial"]]


@pytest.mark.long
def test_the_posterior_over_k_under_a_structure(make):
    table = make(n=600, k=2, correlation=0.6, outliers=0.02, missing=0.03)
    assert bm.posterior_k(table, max_k=8, draws=500).mode > 2
    structure = {"direct_effects": [("x1", "x2")], "noise": True, "transforms": {"x1": "learned"}}
    assert bm.posterior_k(table, max_k=4, **structure).mode == 2


def test_doubt_on_a_faint_table(make):
    check = bm.cross_check(bm.select(make(n=200, k=6, separation="ill")), progress=False)
    assert not check.confident
    assert "cannot be told apart" in check.verdict


def test_a_range_that_is_too_short(table):
    check = bm.cross_check(bm.select(table, range(1, 3)), progress=False)
    assert not check.confident
    assert not check.misfit
    assert "Widen `k`" in " ".join(check.reasons)


@pytest.mark.long
def test_frequencies_give_the_verdict_of_repeated_rows(table):
    counts = np.arange(300) % 2 + 1
    first = bm.cross_check(bm.select(table, KS, frequencies=counts), progress=False)
    second = bm.cross_check(bm.select(table.loc[table.index.repeat(counts)], KS), progress=False)
    assert first.verdict == second.verdict
    np.testing.assert_allclose(first.table["posterior"], second.table["posterior"], atol=0.1)


def test_the_penguins_are_three_with_confidence_unless_a_check_fails():
    lesson = bm.select(bm.datasets.penguins(), exclude=["species"]).lesson
    assert [by_resampling(lesson, 0, failed).candidates for failed in (False, True)] == [[3], [2, 3]]
