import pickle

import numpy as np
import pytest
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

import bayesmix as bm


@parametrize_with_checks([bm.MixedMixture()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_grid_search_in_a_pipeline_with_a_rare_level(table, selection):
    table = table.astype({"c1": str})
    pipeline = make_pipeline(FunctionTransformer(), bm.MixedMixture())
    rare = table.assign(c2=table["c2"].astype(str).replace("5", "4").mask(table.index == 0, "once"))
    search = GridSearchCV(pipeline, {"mixedmixture__n_components": [1, 2, 3]}, cv=3).fit(rare)
    assert search.best_params_ == {"mixedmixture__n_components": 3}
    model = bm.MixedMixture(3).fit(table)
    np.testing.assert_array_equal(model.labels_, selection[3].predict() - 1)
    assert model.score(table) * 300 == pytest.approx(selection[3].log_likelihood)


def test_columns_with_numbers_for_names(table):
    data = table.astype(float).set_axis([1, 2, 3, 4], axis=1)
    options = {"columns": [1, 3], "types": {3: "normal"}}
    model = bm.MixedMixture(2, **options).fit(data)
    assert model.model_.log_likelihood == bm.fit(data, 2, **options).log_likelihood
    np.testing.assert_array_equal(model.predict(data[[4, 3, 2, 1]]), model.labels_)
    np.testing.assert_array_equal(model.predict(data.to_numpy()), model.labels_)


def test_a_pickle_holds_no_rows(table):
    data = table.assign(name=[f"secret{row}" for row in range(300)])
    model = bm.MixedMixture(3).fit(data)
    pickled = pickle.dumps(model)
    assert b"secret" not in pickled
    assert sum(value.tobytes() in pickled for value in data["x1"].to_numpy()) == 1  # the median, which is the centre
    np.testing.assert_array_equal(pickle.loads(pickled).predict(data), model.labels_)
    assert len(model.model_.predict()) == 300


def test_bic_is_scikit_learns(make):
    data = make(n_normal=4, n_categorical=0)
    theirs = GaussianMixture(3, covariance_type="diag", n_init=5, tol=1e-10, reg_covar=0, random_state=0).fit(data)
    ours, other = bm.MixedMixture(3).fit(data), data[:100]
    assert [ours.bic(other), ours.aic(other)] == pytest.approx([theirs.bic(other), theirs.aic(other)], abs=0.01)


@pytest.mark.parametrize(("keyword", "scale"), [("frequencies", 1), ("weights", 0.7)])
def test_sample_weight(table, keyword, scale):
    weights = np.arange(300) % 3 * scale
    model = bm.MixedMixture(3).fit(table, sample_weight=weights)
    assert model.bic(table, weights) == pytest.approx(bm.fit(table, 3, **{keyword: weights}).criteria["BIC"])


def test_an_empty_row_has_no_label(table):
    model = bm.MixedMixture(3).fit(data := table.reindex(range(301)))
    assert model.labels_[300] == model.predict(data)[300] == -1
