"""Against values computed by poLCA, mclust, VarSelLCM, StepMix and scikit-learn."""

import json
import os
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayesmix as bm

FOLDER = os.environ.get("BAYESMIX_REFERENCE")
CASES = {case["id"]: case for case in json.loads(Path(FOLDER, "expected.json").read_bytes())} if FOLDER else {}


def fitted(reference, name):
    case, options = CASES[name], CASES[name]["options"]
    return bm.fit(
        pd.read_csv(reference / case["file"]),
        case["k"],
        columns=list(case["columns"]),
        types=case["columns"] | dict.fromkeys(options.get("covariates", ()), "normal"),
        variance=options.get("variance", "varying"),
        correlated=[list(case["columns"])] if options.get("covariance") == "full" else None,
        covariates=options.get("covariates"),
    )


@pytest.mark.parametrize("name", CASES)
def test_likelihood_and_parameter_count(reference, name):
    fit, case = fitted(reference, name), CASES[name]
    assert fit.log_likelihood == pytest.approx(case["log_likelihood"], abs=0.01)
    assert (fit.n_parameters, fit.n) == (case["n_parameters"], case["n_rows"])
    assert fit.criteria["BIC"] == pytest.approx(case["bic"], abs=0.02)
    if "g2" in case:
        overall = bm.residuals(fit, replicates=1, progress=False).overall
        assert overall["statistic"].tolist() == pytest.approx([case["g2"], case["x2"]], abs=0.02)
        assert overall["df"].iloc[0] == case["residual_df"]


def test_profiles_are_in_the_users_units(reference):
    fit, expected = fitted(reference, "heart_poisson_k2"), CASES["heart_poisson_k2"]["parameters"]
    np.testing.assert_allclose(fit.proportions, expected["shares"], atol=1e-3)
    for name, parameters in expected["columns"].items():
        values = np.transpose(parameters["probabilities"]) if "levels" in parameters else list(parameters.values())
        np.testing.assert_allclose(fit.profiles.loc[name], values, rtol=1e-3, atol=1e-3)


def test_identification(reference):
    assert "not identified" in " ".join(fitted(reference, "values_k3").notes)
    assert fitted(reference, "carcinoma_k3").identified
    assert not bm.fit(pd.read_csv(reference / "values.csv"), 4).identified


def test_hessian_standard_errors(reference):
    errors, expected = (
        bm.standard_errors(fitted(reference, "values_k2"), method="hessian")["se"],
        CASES["values_k2"]["hessian_standard_errors"],
    )
    np.testing.assert_allclose(errors["(membership)"], expected["shares"], atol=1e-4)
    for name, values in expected["probabilities"].items():
        np.testing.assert_allclose(errors[name].unstack().T, values, atol=1e-4)


def test_one_step_regression(reference):
    expected = CASES["cheating_GPA_k2"]["class_regression"]
    fit = fitted(reference, "cheating_GPA_k2")
    np.testing.assert_allclose(fit.coefficients.T, expected["coefficients"], atol=0.005)
    np.testing.assert_allclose(
        [bm.standard_errors(fit, method="hessian")["se"]["(membership)"]],
        expected["hessian_standard_errors"],
        atol=0.005,
    )
    assert "lack the covariate 'GPA' do not enter the fit: 4" in fit.notes[0]
    assert len(fit.predict()) == 319


def true_order(fit):
    """Our cluster for each of the file's classes."""
    return pd.crosstab(fit.table.frame["true_class"], fit.predict()).to_numpy().argmax(1)


def against_first(coefficients, order):
    every = np.pad(coefficients.to_numpy().T, [(1, 0), (0, 0)])[order]
    return every[1:] - every[0]


def test_one_step_estimates_match_stepmix(reference):
    case = CASES["threestep_k3"]
    fit = fitted(reference, "threestep_one_step_covariate_k3")
    np.testing.assert_allclose(
        against_first(fit.coefficients, true_order(fit)), case["class_regression"]["one_step"], atol=0.005
    )
    fit = fitted(reference, "threestep_one_step_distal_k3")
    expected = list(case["distal"]["one_step"].values())
    np.testing.assert_allclose(fit.profiles.loc["distal"].iloc[:, true_order(fit)], expected, atol=0.005)


@pytest.mark.parametrize("method", ["bch", "ml"])
def test_three_step_matches_stepmix(reference, method):
    fit, case = fitted(reference, "threestep_k3"), CASES["threestep_k3"]
    result, order = bm.three_step(fit, ["covariate"], ["distal"], method=method), true_order(fit)
    coefficients = result.coefficients["estimate"].unstack().loc[["intercept", "covariate"]]
    np.testing.assert_allclose(against_first(coefficients, order), case["class_regression"][method], atol=0.005)
    moments = result.outcomes["estimate"].unstack().iloc[:, order]
    np.testing.assert_allclose(moments, list(case["distal"][method].values()), atol=0.005)
    np.testing.assert_allclose(
        result.classification_errors.iloc[order, order], case["classification_matrix"]["values"], atol=1e-3
    )
    assert fit.entropy == pytest.approx(case["relative_entropy"], abs=1e-3)


def test_scikit_learn_reaches_the_same_fit(make):
    from sklearn.mixture import GaussianMixture

    data = make(n_normal=4, n_categorical=0)
    theirs = GaussianMixture(3, covariance_type="diag", n_init=5, tol=1e-10, reg_covar=0, random_state=0).fit(data)
    fit = bm.fit(data, 3)
    assert fit.criteria[["BIC", "AIC"]].tolist() == pytest.approx([theirs.bic(data), theirs.aic(data)], abs=1e-3)
    np.testing.assert_allclose(
        fit.predict_proba(), theirs.predict_proba(data)[:, np.argsort(-theirs.weights_)], atol=1e-3
    )


def test_stepmix_reaches_the_same_fit_with_missing_cells(make):
    data = make(missing=0.1)
    with warnings.catch_warnings(action="ignore"):
        from stepmix import StepMix

        coded = data.astype(float) - [0, 0, 1, 1]
        parts = {"x": {"model": "gaussian_diag_nan", "n_columns": 2}, "c": {"model": "categorical_nan", "n_columns": 2}}
        theirs = StepMix(3, measurement=parts, n_init=5, abs_tol=1e-10, random_state=0, progress_bar=0).fit(coded)
        assert bm.fit(data, 3).log_likelihood == pytest.approx(theirs.score(coded) * len(data), abs=0.01)
