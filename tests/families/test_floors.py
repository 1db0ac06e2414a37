import numpy as np

from bayesmix.families.floors import inverse_above_one
from bayesmix.inference.runtime import kernel


def test_a_kernel_raises_small_eigenvalues_and_no_others():
    rng = np.random.default_rng(0)
    axes = np.linalg.qr(rng.normal(size=(2, 3, 9, 9)))[0]
    eigenvalues = rng.uniform(2, 50, (2, 3, 1, 9))
    eigenvalues[0, 1, 0, :2], eigenvalues[1, 2, 0, 4] = (0.0, 0.5), 0.99
    expected = (axes / np.maximum(eigenvalues, 1)) @ axes.mT
    for function in (inverse_above_one, kernel()(inverse_above_one)):
        np.testing.assert_allclose(function((axes * eigenvalues) @ axes.mT), expected, atol=1e-10)
