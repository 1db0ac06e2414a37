import numpy as np
import pytest
from scipy import stats

import bayesmix as bm
from bayesmix.diagnostics.discrepancies import association


def test_dependence_in_one_cluster_is_the_textbook_statistic(table):
    fit = bm.fit(table, 1)
    left = association(fit, fit.density, fit.table.values, np.ones((1, 300)))
    found, counts = left.chi_squared(), stats.contingency.crosstab(table["c1"], table["c2"]).count
    assert left.deviance(300)[2, 3] == pytest.approx(stats.chi2_contingency(counts, lambda_=0).statistic)
    assert found[0, 1] == pytest.approx(300 * stats.pearsonr(table["x1"], table["x2"]).statistic ** 2)
    assert found[2, 3] == pytest.approx(stats.chi2_contingency(counts).statistic)
    assert found[0, 2] == pytest.approx(300 * table.groupby("c1")["x1"].transform("mean").var() / table["x1"].var())


@pytest.mark.parametrize(
    ("fault", "columns"),
    [({}, set()), ({"correlation": 0.5}, {"x1", "x2"}), ({"skew": 1.0}, {"x1"}), ({"copying": 0.5}, {"c1", "c2"})],
)
def test_predictive_checks_name_the_columns(make, fault, columns):
    assert set(bm.predictive_checks(bm.fit(make(n=600, k=2, missing=0.05, **fault), 2)).columns) == columns
