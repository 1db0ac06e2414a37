"""Against what Mplus and Latent GOLD printed."""

import json
import os
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayesmix as bm

FOLDER = Path(os.environ.get("BAYESMIX_REFERENCE", ""), "commercial")
CASES = {case["id"]: case for case in json.loads((FOLDER / "expected.json").read_bytes())} if FOLDER.is_dir() else {}
SINGLE = [name for name, case in CASES.items() if "group" not in case]


@cache
def selected(file):
    """Up to the largest K of any case on this file."""
    case = max((case for case in CASES.values() if case["file"] == file), key=lambda case: case["k"])
    shares_spread = "shared by all" in case["model"] or "one alpha" in case["model"]
    return bm.select(
        pd.read_csv(FOLDER / file),
        range(1, case["k"] + 1),
        criterion="BIC",
        columns=list(case["columns"]),
        types=case["columns"],
        variance="equal" if shares_spread else "varying",
        correlated=case.get("dependent_pairs"),
        weights=case.get("weight"),
        safeguards="vlmr" not in file,
    )


def in_their_order(fit, proportions):
    return fit.clusters[np.abs(np.subtract.outer(proportions, fit.proportions.to_numpy())).argmin(1)]


def assert_errors(found, printed):
    """Within 2%, or the printed figure's rounding. Mplus prints 0 on the boundary."""
    np.testing.assert_allclose(np.nan_to_num(found), printed, rtol=0.02, atol=5.1e-4)


def assert_normal_columns(errors, clusters, case):
    for column, means in case["means"].items():
        mean, sd = (errors.loc[column, parameter].loc[clusters] for parameter in ("mean", "sd"))
        np.testing.assert_allclose(mean["estimate"], means["estimate"], atol=2e-3)
        assert_errors(mean["se"], means["se"])
        assert_errors(2 * sd["estimate"] * sd["se"], case["variances"][column]["se"])


@pytest.mark.parametrize("name", SINGLE)
def test_likelihood_parameters_and_criteria(name):
    case = CASES[name]
    row, prefix = selected(case["file"]).table.loc[case["k"]], "mplus_" if "weight" in case else ""
    assert row[f"{prefix}log_likelihood"] == pytest.approx(case["log_likelihood"], abs=0.01)
    assert row["n_parameters"] == case["n_parameters"]
    for criterion, value in case.get("criteria", {}).items():
        assert row[prefix + criterion.upper()] == pytest.approx(value, abs=0.02)


@pytest.mark.parametrize("name", [name for name in SINGLE if "vlmr" in CASES[name]])
def test_vlmr(name):
    case, printed = CASES[name], CASES[name]["vlmr"]
    found = bm.vlmr(selected(case["file"]), k=case["k"], form=case["program"]).table.loc[case["k"]]
    if "weight" in case:
        found = found.filter(like="mplus_").rename(lambda name: name.removeprefix("mplus_"))
    assert found[["mean", "sd"]].tolist() == pytest.approx([printed["mean"], printed["sd"]], rel=0.02)
    assert found["adjusted_statistic"] == pytest.approx(printed["adjusted_value"], abs=0.02)
    assert found[["p_value", "adjusted_p_value"]].tolist() == pytest.approx(
        [printed["p"], printed["adjusted_p"]], abs=1e-3
    )


@pytest.mark.filterwarnings("ignore::pandas.errors.PerformanceWarning")
@pytest.mark.parametrize(
    "name", [name for name in SINGLE if "se_type" in CASES[name] and "doubtful" not in CASES[name]]
)
def test_standard_errors(name):
    case = CASES[name]
    fit = selected(case["file"])[case["k"]]
    errors = bm.standard_errors(fit, method="sandwich" if case["program"] == "Mplus" else "hessian")
    clusters = in_their_order(fit, case["proportions"])
    if printed := case.get("proportions_se", case.get("proportions_se_derived_not_printed")):
        assert_errors(errors.loc["(membership)", "proportion"].loc[clusters, "se"], printed)
    for column, printed in case.get("probability_of_larger_code", {}).items():
        assert_errors(errors.loc[column, fit.schema.levels[column][-1]].loc[clusters, "se"], printed["se"])
    if "means" in case:
        assert_normal_columns(errors, clusters, case)
    for term, printed in case.get("coefficients", {}).items():
        if term.startswith("k.alpha["):
            assert_errors(errors.loc[("k", "dispersion", clusters[int(term[-2]) - 1]), "se"], printed["se"])
        if term.startswith("o") and "class_effect" in term:
            column, covariance = term.split(".")[0], bm.covariance(fit, method="hessian")
            cells = [
                (column, level, clusters[c]) for c in (0, int(term[-2]) - 1) for level in fit.schema.levels[column][:2]
            ]
            gradient = np.array([1, -1, -1, 1]) / errors.loc[cells, "estimate"].to_numpy()
            assert_errors(np.sqrt(gradient @ covariance.loc[cells, cells].to_numpy() @ gradient), printed["se"])


def test_r3step(reference):
    fit, printed = selected("cheating.csv")[2], CASES["cheating_r3step"]["r3step"]
    found = bm.three_step(fit, ["gpa"], types={"gpa": "normal"}).coefficients
    assert found["estimate"].tolist() == pytest.approx(
        [printed[term]["estimate"] for term in ("intercept", "slope")], abs=2e-3
    )
    assert found["se"].iloc[1] > printed["slope"]["se"]


@pytest.mark.filterwarnings("ignore::pandas.errors.PerformanceWarning")
def test_groups(reference):
    result = bm.invariance(pd.read_csv(FOLDER / "groups_wm.csv"), 3, groups="group")
    free, invariant = CASES["groups_configural"], CASES["groups_invariant"]
    for model, case in {"free": free, "invariant": invariant}.items():
        printed = case["conditional_on_group_derived"]
        assert result.table.loc[model, list(printed)].tolist() == pytest.approx(list(printed.values()), abs=0.01)
    clusters = result.invariant.profiles.loc["verbal_wm", "mean"].sort_values().index
    np.testing.assert_allclose(
        result.invariant.group_proportions[clusters], invariant["proportions_by_group"], atol=1e-3
    )
    assert_normal_columns(bm.standard_errors(result.invariant), clusters, invariant)
    for group, fit in result.free.items():
        assert_normal_columns(bm.standard_errors(fit), clusters, free["by_group"][str(group)])
    shift = bm.standard_errors(result.invariant.with_reference(clusters[-1])).loc["(membership)", "group: 2"]
    assert (-shift.loc[clusters[:2], "estimate"]).tolist() == pytest.approx(
        invariant["class_logit_shift_in_group_1"]["estimate"], abs=2e-3
    )
    assert_errors(shift.loc[clusters[:2], "se"], invariant["class_logit_shift_in_group_1"]["se"])
