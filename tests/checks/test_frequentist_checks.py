import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesmix as bm

KS = range(1, 5)


def test_blrt_stops_at_the_true_k(selection):
    result = bm.blrt(selection, replicates=19, progress=False)
    assert result.k == 3
    assert result.table["p_value"].tolist()[:2] == [0.05, 0.05]
    np.testing.assert_allclose(result.table["statistic"], 2 * selection.table["log_likelihood"].diff()[1:])


def test_replicates_keep_the_missing_cells(make):
    from bayesmix.fitting.bootstrap import bootstrap

    def missing_cells(rows, seed):
        yield from ()
        return np.isnan(rows[0]) @ rows[1]

    fit = bm.fit(make(missing=0.2), 2)
    assert (bootstrap(fit, missing_cells, 3, 0, False) == np.isnan(fit.table.values).sum(1)).all()


def test_residuals_find_the_copied_item(make):
    table = bm.residuals(bm.fit(make(n=600, copying=0.4), 3), replicates=39, progress=False).table
    assert table.index[table["adjusted_p_value"] <= 0.05].tolist() == [("c1", "c2")]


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


@pytest.mark.parametrize("method", ["bch", "ml"])
def test_three_step_with_certain_clusters_is_plain_statistics(table, method):
    rng = np.random.default_rng(0)
    second = np.arange(300) >= 180
    data = table.assign(
        x1=table["x1"] + 100 * second,
        y=rng.normal(second / 2),
        g=np.where(rng.random(300) < 0.3 + 0.3 * second, "b", "a"),
    )
    data.loc[:9, "y"] = np.nan
    result = bm.three_step(bm.fit(data, 2, exclude=["y", "g"]), ["g"], ["y", "g"], method=method)
    y = data["y"].groupby(second)
    np.testing.assert_allclose(
        result.outcomes.xs("mean", level="parameter")[["estimate", "se"]].T, [y.mean(), y.sem(ddof=0)], rtol=1e-5
    )
    counts = pd.crosstab(second, data["g"]).to_numpy()
    expected = [stats.contingency.odds_ratio(counts, kind="sample").statistic, (1 / counts).sum() ** 0.5]
    for row in (result.coefficients.iloc[1], result.odds_ratios.iloc[0]):
        assert row[["odds_ratio", "se"]].tolist() == pytest.approx(expected, rel=1e-5)
    assert result.tests["wald"]["y"]["all"] == pytest.approx(
        y.mean().diff().iloc[1] ** 2 / (y.sem(ddof=0) ** 2).sum(), rel=1e-5
    )


def test_frequencies_in_the_checks(table):
    counts = np.arange(300) % 3
    data = table.assign(y=np.sin(np.arange(300)))
    fits = (
        bm.fit(data, 3, exclude=["y"], frequencies=counts),
        bm.fit(data.loc[data.index.repeat(counts)], 3, exclude=["y"]),
    )
    for result in (
        bm.standard_errors,
        lambda f: bm.three_step(f, ["y"], ["y"]).tests,
        lambda f: bm.residuals(f, replicates=9, progress=False).table,
        bm.classification,
    ):
        pd.testing.assert_frame_equal(*map(result, fits), rtol=1e-4)


def test_three_step_refuses_an_indicator(selection):
    with pytest.raises(bm.DataError, match="formed from 'x1'"):
        bm.three_step(selection.best, outcomes=["x1"])


def test_compare_finds_the_structure_and_refuses_other_rows(make):
    data = make(n=600, correlation=0.6)
    plain = bm.select(data, KS)
    assert bm.compare({"plain": plain, "pair": bm.select(data, KS, correlated=[["x1", "x2"]])}).index[0] == ("pair", 3)
    for other, reason in [(data[1:], "different rows"), (data.assign(x1=2 * data["x1"]), "values of 'x1'")]:
        with pytest.raises(bm.DataError, match=reason):
            bm.compare({"plain": plain, "other": bm.select(other, KS)})


def test_separation_with_certain_clusters_is_eta_squared(table):
    second = np.arange(300) >= 180
    data = table.assign(x1=table["x1"] + 100 * second, x2=table["x2"] + second)
    fit = bm.fit(data, 2)
    assert bm.separation(fit)["x2"] == pytest.approx(np.corrcoef(second, data["x2"])[0, 1] ** 2)
    np.testing.assert_allclose(bm.classification(fit), [[1, 0, 180], [0, 1, 120]], atol=1e-9)


def test_calibrate_corrects_the_optimism_of_a_fit(make):
    selection = bm.select(make(k=2, missing=0.1), range(1, 4), criterion="AIC3")
    result = bm.calibrate(selection, k=[2, 3], sizes=[2], replications=20, progress=False)
    real, spurious = (result.table.loc[k, 300, "AIC3"] for k in (2, 3))
    assert real["rate"] > 0.8
    assert spurious["rate"] < spurious["uncorrected"]
    assert result.rows_needed["likely"]["BIC"] == 300
    assert len(bm.plot.calibration(result).axes[0].containers) == 3


@pytest.mark.parametrize("missing", [[999], {"age": 999}])
def test_three_step_reads_columns_as_the_fit_was_told_to(table, missing):
    data = table.assign(age=np.where(table.index % 10, 40 + table.index % 23, 999), region=table.index % 3)
    fit = bm.fit(data, 3, columns=list(table), missing=missing, types={"region": "categorical"})
    result = bm.three_step(fit, ["region"], ["age"])
    assert result.outcomes["estimate"].max() < 63
    assert result.coefficients.index.unique("term").tolist() == ["intercept", "region: 1", "region: 2"]
