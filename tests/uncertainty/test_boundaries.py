import numpy as np
import pandas as pd

import bayesmix as bm


def test_errors_near_a_boundary_do_not_depend_on_the_search(reference):
    data = pd.read_csv(reference / "commercial" / "bully.csv")
    first, second = (bm.standard_errors(bm.select(data, ks)[4]) for ks in ([4], range(1, 9)))
    assert first["boundary"].equals(second["boundary"])
    np.testing.assert_allclose(first["se"], second["se"], rtol=0.01)


def test_errors_do_not_depend_on_the_tolerance():
    rng = np.random.default_rng(3)
    chances = np.array([[0.0, 0.9, 0.8, 0.7, 0.8], [0.7, 0.2, 0.3, 0.0, 0.3]])[np.arange(400) % 2]
    items = rng.random((400, 5)) < chances
    rough, exact = (bm.standard_errors(bm.fit(items, 2, tol=tol, starts=5)) for tol in (1e-2, 1e-10))
    assert exact["boundary"].any()
    np.testing.assert_allclose(rough["se"], exact["se"], rtol=0.01)
