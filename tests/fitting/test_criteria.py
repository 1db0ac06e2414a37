from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bayesmix as bm
from bayesmix.fitting.criteria import CRITERIA, Evidence

EVIDENCE = Evidence(-500.0, 100.0, 9, 4, 12.0, np.array([0.75, 0.25]), {1: -560.0})


@pytest.mark.parametrize(
    ("name", "value"),
    {
        "AIC": 1018,
        "AIC3": 1027,
        "AICc": 1020,
        "AICu": 1030.5361,
        "BIC": 1041.4465,
        "CAIC": 1050.4465,
        "CLC": 1024,
        "ICL-BIC": 1065.4465,
        "NEC": 0.2,
        "AWE": 1133.8931,
        "MML": 512.2534,
        "L": 500 + 4.5 * np.log(75 * 25 / 144) + np.log(100 / 12) + 10,
        "SABIC": 1013.0223,
    }.items(),
)
def test_worked_example(name, value):
    assert CRITERIA[name](EVIDENCE) == pytest.approx(value, abs=1e-4)


def test_undefined_values():
    assert CRITERIA["AICc"](EVIDENCE._replace(n=10)) == CRITERIA["AICu"](EVIDENCE._replace(n=10)) == np.inf
    assert CRITERIA["NEC"](EVIDENCE._replace(smaller={1: -500.0})) == np.inf
    assert np.isnan([CRITERIA[name](EVIDENCE._replace(p=11)) for name in ("MML", "sBIC")]).all()


@given(st.lists(st.floats(0, 40), min_size=0, max_size=5), st.integers(2, 12), st.integers(30, 5000))
def test_singular_bic_against_the_quadratic_in_long_arithmetic(gains, r, n):
    from decimal import localcontext

    likelihoods = dict(enumerate(np.cumsum([-300.0, *gains]).tolist(), 1))
    k, roots = len(likelihoods), []
    with localcontext(prec=250):
        for i in likelihoods:
            rates = [min(j * r + j - 1 + (r + 1) / 2 * (i - j), i * r + j - 1) / 2 for j in range(1, i + 1)]
            terms = [Decimal(likelihoods[i] - rate * np.log(n)).exp() for rate in rates]
            b, c = sum(roots) - terms[-1], sum(t * root for t, root in zip(terms, roots, strict=False))
            roots.append((-b + (b * b + 4 * c).sqrt()) / 2)
        expected = float(-2 * roots[-1].ln())
    evidence = Evidence(likelihoods.pop(k), n, k * r + k - 1, r, 0.0, np.full(k, 1 / k), likelihoods)
    assert CRITERIA["sBIC"](evidence) == pytest.approx(expected)


def test_criteria_that_need_smaller_k_get_them(table, selection):
    assert bm.fit(table, 3).criteria.to_dict() == pytest.approx(selection[3].criteria.to_dict(), abs=0.02)
    sparse = bm.select(table, [3, 4], starts=5)
    assert sparse.table["NEC"][3] == pytest.approx(selection.table["NEC"][3], abs=1e-4)
    with pytest.raises(bm.DataError, match="every smaller K"):
        sparse.by("sbic")


def test_tiny_clusters_change_the_choice_and_not_the_table(make):
    selection = bm.select(make(n=60), starts=20)
    table, r = selection.table, selection.best.evidence.r
    assert table["tiny_clusters"].any()
    np.testing.assert_allclose(table["AIC"], -2 * table["log_likelihood"] + 2 * table["n_parameters"])
    np.testing.assert_allclose(selection.scores["AIC"] - table["AIC"], table["tiny_clusters"] * (r + 1) * np.log(60))
