import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesmix as bm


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


@pytest.mark.parametrize("missing", [[999], {"age": 999}])
def test_three_step_reads_columns_as_the_fit_was_told_to(table, missing):
    data = table.assign(age=np.where(table.index % 10, 40 + table.index % 23, 999), region=table.index % 3)
    fit = bm.fit(data, 3, columns=list(table), missing=missing, types={"region": "categorical"})
    result = bm.three_step(fit, ["region"], ["age"])
    assert result.outcomes["estimate"].max() < 63
    assert result.coefficients.index.unique("term").tolist() == ["intercept", "region: 1", "region: 2"]


@pytest.mark.parametrize("method", ["bch", "ml"])
def test_noise_among_the_clusters_does_not_leak_into_their_estimates(method):
    rng = np.random.default_rng(0)
    kind = rng.choice(3, 4000, p=[0.5, 0.35, 0.15])
    x = np.where(kind == 2, rng.uniform(-8, 12, (2, 4000)), 4 * kind + rng.standard_normal((2, 4000)))
    other = {
        "score": np.array([0, 2, 10])[kind] + rng.standard_normal(4000),
        "yes": rng.random(4000) < np.array([0.2, 0.5, 0.95])[kind],
    }
    other["age"] = np.array([0, 1, -3])[kind] + rng.standard_normal(4000)
    fit = bm.fit(pd.DataFrame({"x": x[0], "y": x[1], **other}), 2, columns=["x", "y"], noise=True)
    result = bm.three_step(fit, ["age"], ["score", "yes"], method=method)
    rows = pd.concat(
        [result.outcomes.loc["score"].loc["mean"], result.outcomes.iloc[-2:], result.coefficients.loc["age"]]
    )
    assert (abs(rows["estimate"] - [0, 2, 0.2, 0.5, 1]) < 3 * rows["se"]).all()
    assert list(result.classification_errors) == [1, 2, "noise"]
    assert set(result.tests.index.get_level_values("clusters")) == {"all", "1 v 2"}
