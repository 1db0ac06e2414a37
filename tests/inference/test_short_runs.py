import jax
import numpy as np
import pytest

import bayesmix as bm
from bayesmix.fitting import short_runs
from bayesmix.model.density import Density


def with_gaps(table):
    return table.mask(np.random.default_rng(0).random(table.shape) < 0.1)


@pytest.mark.parametrize(
    "options",
    [
        {"noise": True},
        pytest.param({"direct_effects": [("c1", "x1"), ("x1", "x2")], "noise": True}, marks=pytest.mark.long),
    ],
)
def test_chains_in_numpy_have_the_kernels_posterior(make, monkeypatch, options):
    table = with_gaps(make(k=2))
    table.loc[:5, "x2"] = np.linspace(-40, 40, 6)
    fit = bm.fit(table, 2, **options)

    def summaries():
        draws = short_runs.short_run(fit, None, 0, 4000)
        total = np.hstack(list(draws.log_likelihoods(fit.rows().values))).sum(1)
        return total.mean(), total.std(), draws.theta["noise"]["share"].mean()

    on_host = summaries()
    monkeypatch.setattr(short_runs, "_FEW_ROWS", 0)
    assert (np.abs(np.subtract(on_host, summaries())) < [0.6, 0.4, 0.002]).all()


def test_pointwise_likelihoods_are_each_draws(make):
    fit = bm.fit(with_gaps(make()), 3, noise=True)
    draws, values = short_runs.short_run(fit, None, 0, 100), fit.rows().values
    each = [
        Density(fit.mixture, jax.tree.map(lambda a, n=n: a[n], draws.theta)).log_likelihoods(values) for n in (0, 99)
    ]
    np.testing.assert_allclose(np.hstack(list(draws.log_likelihoods(values)))[[0, 99]], each)
