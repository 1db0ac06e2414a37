"""`criterion="auto"` as users meet it."""

import pickle
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_wine
from sklearn.metrics import adjusted_rand_score

import bayesmix as bm

KS = range(1, 6)


def ari(labels, fit):
    return adjusted_rand_score(labels, fit.predict().fillna(0))


def clusters(n=500, k=2, seed=0, apart=4.0):
    """Clusters in which x and y rise together, and income is log-normal."""
    rng = np.random.default_rng(seed)
    labels, e = rng.integers(k, size=n), rng.standard_normal((4, n))
    columns = {
        "x": apart * labels + e[0],
        "y": 0.8 * e[0] + 0.6 * e[1] - labels,
        "income": np.exp(0.5 * labels + 0.8 * e[2]),
        "idle": e[3],
        "kind": np.where(rng.random(n) < 0.3 + 0.2 * labels, "a", "b"),
    }
    return pd.DataFrame(columns), labels


@pytest.fixture(scope="module")
def penguins():
    table = bm.datasets.penguins()
    return bm.select(table, exclude=["species"]), table


@pytest.fixture(scope="module")
def learned():
    return bm.select(clusters()[0], KS)


def test_the_penguins_are_three_species(penguins):
    selection, table = penguins
    assert (selection.best.k, selection.choices["BIC"]) == (3, 7)
    assert ari(table["species"], selection.best) > 0.95
    assert ("sex", "body_mass_g") in selection.best.structure.direct_effects


def test_a_short_range_finds_the_same_clusters(penguins):
    selection, table = penguins
    assert ari(selection.best.predict().fillna(0), bm.select(table, range(1, 5), exclude=["species"]).best) == 1


def test_the_wines_are_three_cultivars():
    table, labels = load_wine(return_X_y=True, as_frame=True)
    assert ari(labels, bm.select(table).best) > 0.85


def test_crabs_lie_along_minor_axes(reference):
    table = pd.read_csv(reference.parent / "real" / "crabs.csv")
    best = bm.select(table, exclude=["group"]).best
    assert best.k == 4
    assert ari(table["group"], best) > 0.8


def test_the_tables_stay_the_stated_models(learned):
    named = bm.select(clusters()[0], KS, criterion="BIC")
    assert learned.table.equals(named.table)
    assert learned.by("BIC").log_likelihood == named.best.log_likelihood
    assert (named.learned, named.best.structure, learned[2].structure) == (None, bm.Structure(), bm.Structure())
    assert learned.best.k == 2 < named.best.k


def test_the_learned_selection_has_the_best_fit_and_every_k(learned):
    assert list(learned.learned) == list(KS)
    assert learned.learned.best is learned.learned[2] is learned.best
    assert bm.compare({"stated": learned, "learned": learned.learned}).index[0] == ("learned", 2)
    assert "With a structure learned at each K" in str(learned.learned)


def test_the_best_fit_is_the_maximum_under_its_structure(learned, tmp_path):
    table, best = clusters()[0], learned.best
    again = bm.fit(table, 2, structure=best.structure)
    assert (again.log_likelihood, again.n_parameters) == (
        pytest.approx(best.log_likelihood, abs=1e-3),
        best.n_parameters,
    )
    assert bm.fit(table, 2, structure="learned").structure.dependent_pairs == best.structure.dependent_pairs
    best.save(tmp_path / "model.json")
    far = table.assign(income=table["income"] * 3 - 2)
    assert bm.load(tmp_path / "model.json").predict_proba(far).equals(best.predict_proba(far))
    assert np.isfinite(best.predict_proba(far)).all(axis=None)
    assert pickle.loads(pickle.dumps(learned)).best.log_likelihood == best.log_likelihood


def test_where_the_model_holds_best_is_its_fit_at_aic3s_k(make):
    selection = bm.select(make(n=600, k=4, separation=0.65, n_noise=2))
    assert selection.learned is None
    assert selection.best is selection.by("AIC3")
    assert "finds no further dependence" in selection.summary


def test_the_answer_in_words(learned, penguins):
    assert learned.summary.startswith(
        "2 clusters. Within a cluster, 'x' and 'y' rise together. 'income' is skewed. Criteria"
    )
    assert "The clusters differ most in 'x'" in learned.summary
    assert "hardly at all in 'idle'" in learned.summary
    assert "differ by 'sex'" in penguins[0].summary
    assert "2 clusters." in learned._repr_html_()


def test_one_skewed_dependent_cluster_is_no_clusters():
    """AIC3 adds a small cluster to about one such table in twenty, and the answer must then hedge."""
    selections = [bm.select(clusters(k=1, seed=seed)[0], KS) for seed in range(5)]
    assert sum(selection.summary.startswith("No clusters") for selection in selections) >= 4
    assert all("No clusters" in selection.summary and selection.choices["BIC"] > 1 for selection in selections)


def test_units_and_order_change_nothing(penguins):
    selection, table = penguins
    changed = table.assign(body_mass_g=table["body_mass_g"] / 453.6, bill_depth_mm=1e6 + 1000 * table["bill_depth_mm"])
    best = bm.select(changed.sample(frac=1, random_state=1).iloc[:, ::-1], exclude=["species"]).best
    assert set(best.structure.direct_effects) == set(selection.best.structure.direct_effects)
    assert best.structure.transforms == pytest.approx(selection.best.structure.transforms, abs=2e-3)
    np.testing.assert_allclose(best.predict_proba().sort_index(), selection.best.predict_proba(), atol=2e-3)


def test_frequencies_are_repeated_rows():
    table, counts = clusters(300)[0], np.arange(300) % 2 + 1
    weighted, repeated = bm.select(table, KS, frequencies=counts), bm.select(table.loc[table.index.repeat(counts)], KS)
    assert weighted.best.structure == repeated.best.structure
    assert weighted.best.log_likelihood == pytest.approx(repeated.best.log_likelihood)


STATED = {
    "a link turned round": {"direct_effects": [("y", "x"), ("kind", "idle")]},
    "slopes that vary": {"structure": bm.Structure(direct_effects=(("x", "y"),), varying_slopes=("y",))},
    "a group": {"correlated": [["x", "y"]]},
    "transforms": {"transforms": {"income": "log", "idle": "asinh"}},
    "a transform to estimate": {"transforms": {"income": "learned"}},
    "noise and common columns": {"noise": True, "common": ["kind", "income"]},
    "equal variances": {"variance": "equal"},
    "covariates": {"covariates": ["kind"]},
    "a prior": {"prior": bm.Prior()},
    "weights": {"weights": np.linspace(1, 3, 500)},
}


@pytest.mark.parametrize("name", STATED)
def test_what_is_stated_is_kept(name):
    table, labels = clusters()
    selection = bm.select(table, range(1, 4), starts=4, **STATED[name])
    best, stated = selection.best, selection[2]
    assert best.structure != stated.structure
    for keyword in ("correlated", "direct_effects", "common", "varying_slopes"):
        assert set(getattr(stated.structure, keyword)) <= set(getattr(best.structure, keyword))
    assert stated.structure.transforms.items() <= best.structure.transforms.items()
    assert (best.structure.variance, best.settings, best.n) == (stated.structure.variance, stated.settings, stated.n)
    assert best.structure.noise >= stated.structure.noise
    assert (best.k, best.schema.terms) == (2, stated.schema.terms)
    assert ari(labels, best) > 0.9


AWKWARD = {
    "missing cells": lambda table, rng: table.mask(rng.random(table.shape) < 0.1),
    "ties": lambda table, rng: table.assign(
        x=table["x"].round(), y=(2 * table["y"]).round(), income=table["income"].round(1)
    ),
    "a total": lambda table, rng: table.assign(total=table["x"] + 2 * table["y"] - table["idle"]),
    "a copy in other units": lambda table, rng: table.assign(copy=table["x"] * 2.54),
    "a product": lambda table, rng: table.assign(product=(table["x"] + 10) * (table["idle"] + 10)),
    "counts": lambda table, rng: table.assign(count=rng.poisson(30, len(table))),
}


@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_columns_add_no_cluster(name):
    table, labels = clusters()
    types = {"count": "poisson"} if name == "counts" else None
    best = bm.select(AWKWARD[name](table, np.random.default_rng(1)), KS, types=types).best
    assert best.k == 2
    assert ari(labels, best) > 0.8


def test_more_columns_than_rows():
    rng = np.random.default_rng(2)
    labels, factors = np.arange(60) % 2, rng.standard_normal((60, 45)).repeat(2, 1)
    table = factors + 0.4 * rng.standard_normal((60, 90)) + 1.5 * labels[:, None] * rng.standard_normal(90)
    best = bm.select(pd.DataFrame(table), range(1, 4)).best
    assert (best.k, ari(labels, best)) == (2, 1)
    assert len(best.structure.direct_effects) > 20


def test_a_category_that_names_the_clusters_is_not_an_effect():
    table, labels = clusters(apart=8.0)
    assert ari(labels, bm.select(table.assign(kind=np.where(labels, "a", "b")), KS).best) > 0.99


def test_clusters_far_apart_hide_none_that_are_near():
    table, labels = clusters(900, 3, apart=5.0)
    table.loc[labels == 2, ["x", "y"]] += 500
    assert ari(labels, bm.select(table, KS).best) > 0.9


def test_a_long_table_learns_on_a_sample_and_fits_every_row():
    table, labels = clusters(20_000)
    selection = bm.select(table, range(1, 4))
    assert (selection.best.k, selection.best.n) == (2, 20_000)
    assert ari(labels, selection.best) > 0.95
    assert "learned on a sample of 3,200 rows" in " ".join(selection.notes)


def test_what_takes_a_selection_takes_the_stated_model_or_the_learned_one(learned):
    stated, nested = (bm.blrt(selection, k=[2], replicates=19) for selection in (learned, learned.learned))
    assert stated.table["p_value"][2] == 0.05 < nested.table["p_value"][2]
    assert bm.predictive_checks(learned.best).failures.empty


def test_the_estimator_chooses_k():
    table, labels = clusters()
    model = bm.MixedMixture(5, criterion="auto").fit(table)
    assert (model.n_components_, model.predict_proba(table).shape) == (2, (500, 2))
    assert adjusted_rand_score(labels, model.labels_) > 0.9
    assert bm.MixedMixture([3, 4], criterion="BIC").fit(table).n_components_ in (3, 4)


def test_the_figures(learned):
    (axis, *_), (links, *_) = bm.plot.projection(learned.best).axes, bm.plot.dependence(learned.best).axes
    first, second = (points.get_offsets()[:, 0] for points in axis.collections)
    assert len(first) + len(second) == 500
    assert abs(first.mean() - second.mean()) > 4 * first.std()
    assert [label.get_text() for label in links.get_yticklabels()] == ["x and y"]
    assert [points.get_offsets()[0, 0] for points in links.collections] == pytest.approx([0.79, 0.79], abs=0.07)


def test_the_study_of_real_tables_scores_a_folder(tmp_path, monkeypatch):
    table, labels = clusters(200)
    table.assign(group=labels).to_csv(tmp_path / "mine.csv", index=False)
    monkeypatch.setattr("shutil.which", lambda program: None)  # without R, wherever the test runs
    study = runpy.run_path(Path(__file__).parents[2] / "studies" / "real_tables.py")
    summary = study["summary"](study["scores"](tmp_path, range(1, 4)))
    assert list(summary.index) == ["bayesmix", "bayesmix, BIC", "scikit-learn mixture", "k-means"]
    assert summary.loc["bayesmix", "all"] > 0.9
    assert summary.loc["bayesmix", "exact_k"] == 1


def test_two_modes_in_one_column_are_clusters_and_not_a_shape():
    rng = np.random.default_rng(3)
    labels, e = np.arange(300) % 2, rng.standard_normal((2, 300))
    assert ari(labels, bm.select(pd.DataFrame({"x": e[0] + 5 * labels, "y": e[0] + e[1]}), KS).best) > 0.95


@pytest.mark.parametrize("columns", [12, 30])
def test_a_factor_behind_many_columns_is_not_sliced_into_clusters(columns):
    rng = np.random.default_rng(4)
    labels = np.arange(600) % 2
    shift = np.resize([1.5, -1.5], columns)  # across the factor, and over 5 sd in all
    table = rng.normal(size=(600, 1)) + rng.normal(size=(600, columns)) + labels[:, None] * shift
    assert ari(labels, bm.select(pd.DataFrame(table)).best) > 0.95
