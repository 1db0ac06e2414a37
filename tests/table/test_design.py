import numpy as np
import pandas as pd
import pytest

import bayesmix as bm

TWO_STAGE = {"weights": "w", "strata": "stratum", "psu": "unit"}


@pytest.fixture
def sample():
    rng = np.random.default_rng(5)
    stratum, unit = np.arange(240) % 3, np.arange(240) % 5
    y = rng.normal(size=240) + rng.normal(size=(3, 5))[stratum, unit]
    columns = {
        "y": y.round(3),
        "yes": y + rng.normal(size=240) > 0,
        "adult": (rng.random(240) < 0.7) & (stratum + unit > 0),
    }
    return pd.DataFrame(columns).assign(stratum=stratum, unit=unit, w=rng.lognormal(0, 0.6, 240).round(3))


def fitted(data, k=1, **design):
    return bm.fit(data, k, columns=["y", "yes"], **design)


# From R's survey 4.5: the errors of svymean(~y + yes), and y's lower limit by confint with df = degf(design).
@pytest.mark.parametrize(
    ("design", "expected"),
    [
        (TWO_STAGE, [0.20163404, 0.05919950, -0.64388224]),
        ({"weights": "w", "strata": "stratum"}, [0.09715042, 0.03785697, -0.39594807]),
        ({"weights": "w", "psu": "unit"}, [0.26060376, 0.07293174, -0.92811146]),
        (TWO_STAGE | {"subpopulation": "adult"}, [0.22233735, 0.06508050, -0.75409267]),
        ({"weights": "w", "psu": np.arange(240)}, [0.10131979, 0.03880834, -0.40415326]),
    ],
)
def test_errors_of_one_cluster_are_those_of_the_survey_package(sample, design, expected):
    errors = bm.standard_errors(fitted(sample, **design))
    mean, share = errors.iloc[1], errors.iloc[-1]
    assert [mean["se"], share["se"], mean["lower"]] == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize(
    "design",
    [
        TWO_STAGE | {"subpopulation": "adult"},
        {"strata": "stratum", "frequencies": np.arange(240) % 3 + 1},
        {"weights": "w"},
    ],
)
def test_random_changes_of_the_weights_have_the_designs_variance(sample, design):
    table, rng = fitted(sample, **design).rows(), np.random.default_rng(0)
    totals = [table.design.random_change(rng) @ table.values[0] for _ in range(4000)]
    assert np.var(totals) == pytest.approx(
        table.design.variance_of_total([(slice(None), table.values[:1].T)]).item(), 0.07
    )


def test_copies_within_a_unit_add_nothing(make):
    data = make()
    copied = data.loc[data.index.repeat(4)]
    once = bm.select(data, [2, 3], psu=np.arange(300), criterion="AIC3")
    four = bm.select(copied.reset_index(drop=True), [2, 3], psu=copied.index.to_numpy(), criterion="AIC3")
    np.testing.assert_allclose(four.table["AIC3"], 4 * once.table["AIC3"], rtol=2e-3)
    np.testing.assert_allclose(bm.standard_errors(four[3])["se"], bm.standard_errors(once[3])["se"], rtol=1e-2)
    np.testing.assert_allclose(bm.vlmr(four).table[["mean", "sd"]], 4 * bm.vlmr(once).table[["mean", "sd"]], rtol=2e-2)
    np.testing.assert_allclose(*(bm.residuals(own[3]).table["p_value"] for own in (once, four)), atol=0.02)
    with pytest.raises(bm.DataError, match="ignore the survey design"):
        bm.standard_errors(four[3], method="hessian")


def test_a_heavy_row_buys_no_cluster():
    rng = np.random.default_rng(3)
    data = bm.study.generate(rng, n=1000, k=3, n_normal=2, n_categorical=2, separation="well")
    selection = bm.select(data, range(1, 5), weights=rng.lognormal(0, 0.85, 1000), criterion="AIC3")
    table = selection.table
    assert (3 * table["n_parameters"] - 2 * table["log_likelihood"]).idxmin() == 4
    assert selection.best.k == 3


def test_residuals_find_a_dependent_pair_under_a_design(make):
    data = make(n=600)
    data["x3"] = data["x1"] + np.random.default_rng(0).normal(size=600) * data["x1"].std()
    pairs = bm.residuals(bm.fit(data, 3, psu=np.arange(600) // 5)).table
    assert pairs.index[pairs["adjusted_p_value"] <= 0.05].tolist() == [("x1", "x3")]


def test_a_saved_model_keeps_its_design(sample, tmp_path):
    fit = fitted(sample, **TWO_STAGE, subpopulation={"adult": True})
    fit.save(tmp_path / "model.json")
    loaded = bm.load(tmp_path / "model.json")
    assert loaded.criteria.equals(fit.criteria)
    pd.testing.assert_frame_equal(bm.standard_errors(loaded, data=sample), bm.standard_errors(fit))


@pytest.mark.parametrize(
    ("design", "message"),
    [
        ({"strata": "unit", "psu": "unit"}, "No stratum has two"),
        ({"psu": [None] + [1, 2] * 119 + [1]}, "missing in rows"),
        ({"subpopulation": "unit"}, "true or false"),
        ({"subpopulation": {"unit": 7}}, "names 7"),
        ({"strata": "region"}, "region"),
    ],
)
def test_a_design_that_cannot_be_used(sample, design, message):
    with pytest.raises(bm.DataError, match=message):
        fitted(sample, **design)
