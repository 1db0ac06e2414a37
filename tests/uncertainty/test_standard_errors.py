import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesmix as bm


def test_standard_errors_of_one_cluster_have_closed_forms(table):
    table = table.assign(p=np.random.default_rng(0).poisson(3, 300))
    found = bm.standard_errors(bm.fit(table, 1, types={"p": "poisson"})).droplevel("cluster").T
    count, sd = (table["c1"] == 2).sum(), table["x1"].std(ddof=0)
    assert [found["x1", "mean"]["se"], found["x1", "sd"]["se"]] == pytest.approx([sd / 300**0.5, sd / 600**0.5])
    assert found["p", "rate"]["se"] == pytest.approx((table["p"].mean() / 300) ** 0.5)
    assert found["c1", 2][["lower", "upper"]].tolist() == pytest.approx(
        stats.binomtest(count, 300).proportion_ci(method="wilson")
    )


def test_standard_error_of_a_correlation(table):
    row = bm.standard_errors(bm.fit(table[["x1", "x2"]], 1, correlated=[["x1", "x2"]])).iloc[3]
    assert row.name[1] == "correlation with x2"
    assert row["se"] == pytest.approx((1 - table["x1"].corr(table["x2"]) ** 2) / 300**0.5)


def test_the_sandwich_of_a_weighted_mean(table):
    w = np.random.default_rng(0).exponential(size=300)
    residual = table["x1"] - np.average(table["x1"], weights=w)
    found = bm.standard_errors(bm.fit(table, 1, weights=w))["se"]["x1"]["mean"][1]
    assert found == pytest.approx(np.linalg.norm(w * residual) / w.sum())


def test_boundaries_are_marked_and_flat_likelihoods_refused(reference):
    table = bm.standard_errors(bm.fit(pd.read_csv(reference / "carcinoma.csv"), 2))
    assert table["boundary"].equals((table["estimate"] - 0.5).abs() > 0.499)
    assert table["se"].isna().equals(table["boundary"])
    with pytest.raises(bm.DataError, match="flat"):
        bm.standard_errors(bm.fit(pd.read_csv(reference / "values.csv"), 3))
