import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesmix as bm


def test_standard_errors_of_one_cluster_have_closed_forms(table):
    table = table.assign(p=np.random.default_rng(0).poisson(3, 300))
    found = bm.standard_errors(bm.fit(table, 1, types={"p": "poisson"}), method="hessian").droplevel("cluster").T
    count, sd = (table["c1"] == 2).sum(), table["x1"].std(ddof=0)
    assert [found["x1", "mean"]["se"], found["x1", "sd"]["se"]] == pytest.approx([sd / 300**0.5, sd / 600**0.5])
    assert found["p", "rate"]["se"] == pytest.approx((table["p"].mean() / 300) ** 0.5)
    assert found["c1", 2][["lower", "upper"]].tolist() == pytest.approx(
        stats.binomtest(count, 300).proportion_ci(method="wilson")
    )


def test_standard_error_of_a_correlation(table):
    row = bm.standard_errors(bm.fit(table[["x1", "x2"]], 1, correlated=[["x1", "x2"]]), method="hessian").iloc[3]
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


def test_the_sandwich_allows_for_long_tails():
    x = np.random.default_rng(0).standard_t(6, 500)
    fit, squares = bm.fit(pd.DataFrame({"x": x}), 1), (x - x.mean()) ** 2
    found = bm.standard_errors(fit)["se"]["x"]["sd"][1]
    assert found == pytest.approx(squares.std() / np.sqrt(500) / (2 * x.std()))
    assert found > bm.standard_errors(fit, method="hessian")["se"]["x"]["sd"][1]


@pytest.mark.parametrize("method", ["sandwich", "hessian"])
def test_the_covariance_holds_the_errors(selection, method):
    errors, covariance = bm.standard_errors(selection[3], method=method), bm.covariance(selection[3], method=method)
    assert covariance.index.equals(errors.index)
    np.testing.assert_allclose(np.sqrt(np.diagonal(covariance)), errors["se"].fillna(0))
    np.testing.assert_allclose(covariance.to_numpy()[:3].sum(0), 0, atol=1e-12)  # the proportions add up to 1
