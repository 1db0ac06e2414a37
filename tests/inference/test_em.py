import jax
import numpy as np
import pytest

import bayesmix as bm
from bayesmix.fitting.estimation import fit_each_k
from bayesmix.fitting.settings import Settings
from bayesmix.fitting.specifying import specify
from bayesmix.inference.em.queue import complete


@pytest.mark.parametrize("tol", [1e-3, 1e-6])
@pytest.mark.parametrize("seed", range(4))
def test_one_more_plain_step_gains_less_than_the_tolerance(make, tol, seed):
    for k, fit in bm.select(make(seed, separation="ill"), starts=3, tol=tol).fits.items():
        (values, weights), mixture = fit.table.distinct, fit.mixture
        statistics = fit.density.responsibilities(values) * weights @ mixture.features(values).T
        stepped = mixture.m_step(statistics, fit.theta, None, np.ones(k, bool), (values, weights))
        assert -1e-9 < mixture.posterior(stepped, values)[1] @ weights - fit.log_likelihood < 1.5 * tol


def test_other_sizes_and_k_compile_nothing(make):
    compiled = []
    bm.select(make(n=500), range(1, 9))

    def listener(event, *_, **__):
        compiled.append(event)

    jax.monitoring.register_event_duration_secs_listener(listener)
    bm.select(make(1, n=1777, missing=0.1), range(2, 7), starts=7).best.predict()
    assert not [event for event in compiled if "compile" in event]
    jax.jit(lambda x: x + 1)(1.0)
    jax.monitoring.unregister_event_duration_listener(listener)
    assert [event for event in compiled if "compile" in event]


def test_tables_stacked_as_on_an_accelerator_give_the_same_fits(make):
    tables = [specify(make(seed, n=n)) for seed, n in enumerate([200, 300, 500])]
    stacked, alone = (
        complete([fit_each_k(*t, [1, 2, 3], Settings(starts=10)) for t in tables], stacked=s) for s in (True, False)
    )
    for first, second in zip(stacked, alone, strict=True):
        np.testing.assert_allclose(first.table["log_likelihood"], second.table["log_likelihood"], atol=1e-4)
        assert first.choices.equals(second.choices)
