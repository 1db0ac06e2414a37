import pickle
import subprocess
import sys
from copy import deepcopy
from dataclasses import is_dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import root
from scipy.special import expit

import bayesmix as bm


def test_clusters_are_numbered_largest_first(selection):
    assert selection.best.k == 3
    assert selection.best.proportions.is_monotonic_decreasing
    assert selection.best.profiles.columns.tolist() == [1, 2, 3]


def test_results_do_not_change_under_the_user(table):
    table.index = [f"r{row}" for row in range(300)]
    fit = bm.fit(table, 3)
    before, proportions = fit.predict_proba(), fit.proportions
    table.loc[:, "x1"], proportions[:] = 0.0, 0.0
    assert fit.predict_proba().equals(before)
    assert before.index[0] == "r0"
    assert fit.proportions.sum() == pytest.approx(1)
    with pytest.raises(AttributeError):
        fit.optimum = None


def arrays_and_containers(value):
    if isinstance(value, np.ndarray | dict | list):
        yield value
    inside = value.values() if isinstance(value, dict) else value if isinstance(value, tuple | list) else ()
    for item in vars(value).values() if is_dataclass(value) else inside:
        yield from arrays_and_containers(item)


@pytest.mark.parametrize("copied", [lambda result: result, deepcopy, lambda result: pickle.loads(pickle.dumps(result))])
def test_nothing_inside_a_result_can_be_changed(check, copied):
    stored = Path(__file__).parents[1] / "stored" / "format1"
    results = [
        check,
        bm.blrt(check.selection, k=1, replicates=19),
        bm.load(stored / "model.json"),
        bm.study.load(stored),
    ]
    parts = [part for result in results for part in arrays_and_containers(copied(result))]
    assert len(parts) > 100
    for part in parts:
        with pytest.raises((TypeError, ValueError), match=r"read-only|cannot be changed"):
            part[0] = 0


def test_tables_that_a_result_gives_out_are_copies(selection):
    fit, before = selection.best, selection.best.predict_proba()
    frame = fit.rows().frame
    frame["x1"] = 0.0
    fit.theta["normal"].clear()
    assert fit.predict_proba().equals(before)


def test_the_same_seed_gives_the_same_result(table, selection):
    assert bm.select(table, range(1, 5)).table.equals(selection.table)


def test_simulated_rows_give_the_model_back(selection):
    fit = selection[3]
    rows = fit.simulate(40_000, cluster="truth")
    again = bm.fit(rows, 3, exclude=["truth"])  # long enough to be searched on a sample first
    np.testing.assert_allclose(again.profiles, fit.profiles, atol=0.05)
    assert (again.predict() == rows["truth"]).mean() > 0.95
    assert again.log_likelihood == pytest.approx(bm.fit(rows, 3, exclude=["truth"], starts=4).log_likelihood, abs=1e-3)


def test_a_rare_distant_cluster_survives_the_sample(selection):
    rows = selection[3].simulate(40_000)
    rows.loc[:11, ["x1", "x2"]] = 100 + np.random.default_rng(0).normal(size=(12, 2))
    assert (bm.fit(rows, 4).predict() == 4).sum() == 12


def test_display_keeps_labels_as_text(table):
    selection = bm.select(table.rename(columns={"x1": "<script>"}), range(1, 5))
    for result in (selection, selection.best, selection.schema):
        assert "<script>" in repr(result)
        assert "&lt;script&gt;" in result._repr_html_()
        assert "<script>" not in result._repr_html_()


def test_a_plain_fit_loads_little_and_changes_no_setting():
    program = """
import sys, bayesmix as bm
assert "jax" not in sys.modules and "pandas" not in sys.modules
import jax
before = dict(jax.config.values)
bm.fit(bm.datasets.penguins(), 2)
assert dict(jax.config.values) == before
assert not {"arviz", "matplotlib", "sklearn", "numpyro"} & set(sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_imputation(make):
    whole = make(n=1000).astype({"c2": str})
    gaps = whole.assign(
        x1=whole["x1"].mask(whole.index % 5 == 0, -99),
        c1=whole["c1"].mask(whole.index % 7 == 0),
        c2=whole["c2"].mask(whole.index % 11 == 0),
    )
    fit = bm.fit(gaps, 3, missing=[-99])
    filled, lost = fit.impute(), gaps["x1"] == -99
    assert filled.dtypes.equals(gaps.dtypes)
    assert not filled.isna().any(axis=None)
    assert filled["x1"][~lost].equals(whole["x1"][~lost])
    np.testing.assert_allclose(filled["x1"][lost], (fit.predict_proba() @ fit.profiles.T["x1", "mean"])[lost])
    best_level = (fit.predict_proba() @ fit.profiles.loc["c1"].T).idxmax(axis=1)
    assert (filled["c1"].astype(int) == best_level)[gaps["c1"].isna()].all()
    assert fit.impute(draw=True)["x1"][lost].std() == pytest.approx(whole["x1"].std(), rel=0.15)


@pytest.mark.parametrize("seed", range(2))
def test_a_rare_nearby_cluster_is_found_in_a_long_table(seed):
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(100_000, 4)) + np.outer(rng.random(100_000) < 0.5, [4, 0, 0, 0])
    rows[:60] = rng.normal([2, 3, 3, 3], 0.7, (60, 4))
    best = bm.select(rows, range(1, 4)).best
    assert best.k == 3
    assert (best.predict()[:60] == 3).mean() > 0.7


def test_rows_left_out_of_a_fit_are_still_scored(table):
    data = table.assign(
        c1=table["c1"].astype(str).mask(table.index == 0, "other"), c2=table["c2"].mask(table.index == 1)
    )
    fit = bm.fit(data, 3, weights=np.minimum(np.arange(300), 2.0))
    np.testing.assert_allclose(fit.predict_proba(data)[:1], fit.predict_proba(data[:1].assign(c1=None)), rtol=1e-12)
    assert fit.impute()["c1"][0] == "other"
    assert len(bm.three_step(fit, ["new"], data=data.assign(new=np.sin(np.arange(300)))).coefficients) == 4


def test_a_cluster_that_skipped_a_question_gets_no_invented_answer(table):
    second = np.arange(300) >= 180
    data = table.assign(x1=table["x1"] + 100 * second, x2=table["x2"].mask(second), c2=table["c2"].mask(second))
    fit = bm.fit(data, 2)
    assert not fit.tiny_clusters + fit.floored_columns
    assert fit.profiles.isna().sum().tolist() == [0, 2 + 5]
    assert "cluster 2 has no rows with 'x2', 'c2'" in fit.notes[0]
    assert fit.impute().equals(data)
    assert bm.standard_errors(fit)["se"]["x2"].isna().tolist() == [False, True] * 2
    assert [text.get_text() for text in bm.plot.profiles(fit).axes[0].texts].count("") == 1 + 5


def test_covariates_on_a_long_table():
    rng = np.random.default_rng(0)
    z, rare = rng.normal(size=50_000), np.arange(50_000) % 500 == 1
    second = rng.random(50_000) < 1 / (1 + np.exp(1 - z - rare))
    data = pd.DataFrame({"x": rng.normal(20 * second), "z": z, "rare": rare})
    design = np.column_stack([np.ones(50_000), z, rare])
    plain = root(lambda beta: (second - expit(design @ beta)) @ design, [-1, 1, 1]).x
    np.testing.assert_allclose(bm.fit(data, 2, covariates=["z", "rare"]).coefficients[2], plain, atol=1e-3)


def test_a_selection_is_a_collection_of_k(selection):
    assert (list(selection), len(selection), 2 in selection, 9 in selection) == ([1, 2, 3, 4], 4, True, False)
