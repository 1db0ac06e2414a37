import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from bayesmix.uncertainty.chi_squares import upper_tail
from bayesmix.uncertainty.wald import holm


@given(st.integers(4, 300), st.floats(0.05, 20), st.floats(1e-3, 1e3))
def test_equal_weights_give_a_chi_square_far_into_its_tail(freedom, times_the_mean, weight):
    x = times_the_mean * freedom
    assert upper_tail(weight * x, np.full(freedom, weight)) == pytest.approx(stats.chi2.sf(x, freedom), 1e-4, 1e-300)


@given(st.integers(2, 30), st.integers(2, 30), st.floats(0.1, 10))
def test_weights_of_both_signs_give_an_f(first, second, ratio):
    weights = np.repeat([1 / first, -ratio / second], [first, second])
    assert upper_tail(0.0, weights) == pytest.approx(stats.f.sf(ratio, first, second), 1e-4)


def test_holm():
    assert holm(np.array([0.04, 0.01, 0.03, 0.6])).tolist() == pytest.approx([0.09, 0.04, 0.09, 0.6])
