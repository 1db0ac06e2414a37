import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

import bayesmix as bm


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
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
