import numpy as np
import pytest

import bayesmix as bm

KS = range(1, 5)


@pytest.mark.parametrize("seed", range(3))
def test_the_search_widens_only_a_count_that_varies_too_much(seed, tmp_path):
    rng = np.random.default_rng(seed)
    rates = np.array([[0.1, 0.2, 1, 0.5], [1.5, 1, 0.1, 2.5]])[np.arange(800) % 2]
    poisson = bm.select(rng.poisson(rates), KS, types="poisson")
    assert poisson.learned is None

    counts = np.column_stack([rng.negative_binomial(3, 0.2, 800), rng.poisson(3, (800, 3))])
    wider = bm.select(counts, KS, types="poisson")
    assert (wider.best.k, wider.best.structure.overdispersed) == (1, (0,))
    assert wider.by("BIC").k > 1
    assert wider.best.profiles.loc[(0, "dispersion"), 1] == pytest.approx(1 / 3, abs=0.07)
    wider.best.save(tmp_path / "model.json")
    assert bm.load(tmp_path / "model.json").profiles.equals(wider.best.profiles)
