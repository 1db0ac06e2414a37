import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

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


def test_saving_and_loading(table, tmp_path):
    table = table.assign(
        id=[f"secret{row}" for row in range(300)], w=np.arange(300) % 3 + 1.0, c2=table["c2"].map("é{}".format)
    )
    fit = bm.fit(table, 3, weights="w", missing={"x1": [-99]})
    fit.save(tmp_path / "model.json")
    loaded, new = bm.load(tmp_path / "model.json"), table.assign(x1=-99)
    assert "secret" not in (tmp_path / "model.json").read_text()
    assert loaded.predict_proba(new).equals(fit.predict_proba(new))
    assert loaded.profiles.equals(fit.profiles)
    assert loaded.criteria.equals(fit.criteria)
    with pytest.raises(bm.DataError, match="no rows"):
        loaded.predict()
    assert bm.classification(loaded, data=table).equals(bm.classification(fit))
    with pytest.raises(bm.DataError, match="not the table"):
        bm.classification(loaded, data=table[:200])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:300], "damaged"),
        (lambda text: "[]", "not a bayesmix model"),
        (lambda text: text.replace('"format": 1', '"format": 2'), "Upgrade"),
        (lambda text: text.replace('"Normal"', '"Popen"'), "damaged"),
        (lambda text: text.replace('"levels": 5', '"levels": 4'), "damaged"),
    ],
)
def test_damaged_models(selection, tmp_path, damage, message):
    selection.best.save(path := tmp_path / "model.json")
    path.write_text(damage(path.read_text()))
    with pytest.raises(bm.DataError, match=message):
        bm.load(path)


def test_format_1_still_opens():
    """The stored model has every kind of part. Never write these files again: add new ones for a new format."""
    folder = Path(__file__).parents[1] / "stored" / "format1"
    rows, fit = pd.read_csv(folder / "scored.csv"), bm.load(folder / "model.json")
    np.testing.assert_allclose(fit.predict_proba(rows), rows.filter(like="probability"), atol=1e-6)
    assert json.loads((folder / "model.json").read_bytes())["format"] == 1
    assert bm.study.load(folder).chosen.shape == (2, 13)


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
