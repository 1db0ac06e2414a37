import numpy as np
import pandas as pd
import pytest

import bayesmix as bm


@pytest.fixture(scope="module")
def data():
    """The larger cluster of one group is the smaller of the other, and `shifted` differs between them."""
    rng, group = np.random.default_rng(0), np.arange(800) % 2
    cluster = rng.random(800) < np.where(group, 0.75, 0.3)
    normal = {name: 3 * cluster + rng.normal(size=800) for name in ("x", "shifted")}
    table = pd.DataFrame(normal).assign(yes=rng.random(800) < 0.2 + 0.6 * cluster, sex=np.array(["f", "m"])[group])
    return table.assign(shifted=table["shifted"] + 0.8 * group)


@pytest.fixture(scope="module")
def result(data):
    return bm.invariance(data, 2, groups="sex")


def test_the_three_models_are_ordinary_fits(data, result):
    apart = [bm.fit(rows.drop(columns="sex"), 2).log_likelihood for _, rows in data.groupby("sex")]
    expected = [
        sum(apart),
        bm.fit(data, 2, covariates=["sex"]).log_likelihood,
        bm.fit(data, 2, exclude=["sex"]).log_likelihood,
    ]
    assert result.table.index.tolist() == ["free", "invariant", "pooled"]
    assert result.table["log_likelihood"].tolist() == pytest.approx(expected, abs=1e-3)
    assert result.table["n_parameters"].tolist() == [22, 12, 11]
    assert result.table["statistic"].iloc[1:].tolist() == pytest.approx(-2 * np.diff(expected), abs=1e-2)


def test_clusters_are_matched_whatever_their_size(result):
    first, second = result.free.values()
    assert first.proportions.idxmax() != second.proportions.idxmax()
    np.testing.assert_allclose(first.profiles.loc["x"], second.profiles.loc["x"], atol=0.3)


def test_a_columns_test_is_that_of_splitting_the_others_by_group(data, result):
    split = {f"{name} {sex}": data[name].where(data["sex"] == sex) for name in ("shifted", "yes") for sex in "fm"}
    held = bm.fit(data[["x", "sex"]].assign(**split), 2, groups="sex", starts=40)
    free = result.table.loc["free"]
    expected = [2 * (free["log_likelihood"] - held.log_likelihood), free["n_parameters"] - held.n_parameters]
    assert result.columns.loc["x", ["statistic", "df"]].tolist() == pytest.approx(expected, abs=5e-3)
    assert result.differing == ["shifted"]


def test_dependent_columns_are_tested_together(data):
    columns = bm.invariance(data, 2, groups="sex", correlated=[["x", "shifted"]]).columns
    assert columns["df"].to_dict() == {"x & shifted": 10, "yes": 2}


def test_copies_within_a_unit_add_nothing(data):
    copied = data.loc[data.index.repeat(3)]
    once = bm.invariance(data, 2, groups="sex", psu=np.arange(800))
    three = bm.invariance(copied.reset_index(drop=True), 2, groups="sex", psu=copied.index.to_numpy())
    np.testing.assert_allclose(three.table["scaling"], 3 * once.table["scaling"], rtol=0.2)
    assert three.table.loc["pooled", "p_value"] == pytest.approx(once.table.loc["pooled", "p_value"], 0.05)


def test_what_cannot_be_compared(data):
    with pytest.raises(bm.DataError, match="No row whose 'sex' is 'm' has 'x'"):
        bm.invariance(data.assign(x=data["x"].where(data["sex"] == "f")), 2, groups="sex")
    with pytest.raises(bm.DataError, match="Name the column"):
        bm.invariance(data, 2, exclude=["sex"])
    with pytest.raises(bm.DataError, match="without covariates"):
        bm.invariance(data, 2, groups="sex", covariates=["yes"])


def test_few_rows_in_a_group_scale_the_statistic_down(make):
    table = make(n=240, separation="ill").assign(group=np.arange(240) % 2)
    assert bm.invariance(table, 3, groups="group").table.loc["invariant", "scaling"] > 1.1
