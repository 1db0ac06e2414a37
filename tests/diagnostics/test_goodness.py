import json

import numpy as np
import pandas as pd
import pytest

import bayesmix as bm


def test_cells_missing_at_random_do_not_reject_a_true_model():
    rng = np.random.default_rng(0)
    items = (rng.random((1500, 5)) < np.where(rng.random(1500) < 0.5, 0.8, 0.2)[:, None]).astype(float)
    items[(items[:, 0] == 1) & (rng.random(1500) < 0.5), 4] = np.nan
    overall = bm.residuals(bm.fit(items, 2), replicates=99).overall
    assert overall["df"].tolist() == [20, 20, 15, 15]
    assert overall.loc["G-squared", ["asymptotic_p_value", "p_value"]].min() > 0.01
    assert overall.loc["MCAR G-squared", "asymptotic_p_value"] < 1e-10
    assert np.isnan(overall.loc["chi-squared", "p_value"])


@pytest.mark.parametrize("k", [2, 3, 4])
def test_the_fit_and_mcar_tests_are_those_of_mplus(reference, k):
    cases = json.loads((reference / "commercial" / "expected.json").read_bytes())
    case = next(case for case in cases if case["id"] == f"bully_k{k}")
    overall = bm.residuals(bm.fit(pd.read_csv(reference / "commercial" / "bully.csv"), k), replicates=1).overall
    expected = [case[test][kind] for test in ("fit_test", "mcar_test") for kind in ("likelihood_ratio", "pearson")]
    np.testing.assert_allclose(overall[["statistic", "df"]], [[e["value"], e["df"]] for e in expected], atol=0.02)


def test_a_skipped_question_leaves_no_overall_test(make):
    data = make(n_normal=0, n_categorical=5, levels=2, k=2, separation=0.4)
    result = bm.residuals(bm.fit(data.assign(c2=data["c2"].mask(data["c1"] == 1)), 2), replicates=1)
    assert result.overall.empty
    assert "'c2' is always missing at some level of 'c1'" in result.notes[0]
