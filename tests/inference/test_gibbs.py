"""Geweke's (2004) test of whole sweeps, for the steps that belong to no family: noise, gaps and the moves over K."""

from dataclasses import replace

import jax
import numpy as np
import numpyro
import pytest
from jax.flatten_util import ravel_pytree
from scipy import stats

import bayesmix as bm
from bayesmix.fitting.specifying import specify
from bayesmix.inference.mcmc import gibbs, telescoping
from bayesmix.model.density import Density

STRUCTURE = bm.Structure(
    direct_effects=(("c1", "x1"), ("x1", "x2"), ("c2", "c3")),
    varying_slopes=("x2",),
    transforms={"x1": 1.5},
    noise=True,
)
PRIOR = bm.Prior(proportions=1.0, noise_odds=4.0, kappa_shape=4.0, kappa_rate=4.0, coefficient_sd=0.7)
COUNT, WIDTH, SWEEPS = 1500, 3, 40


def joint_draws(mixture, ks, template):
    """Parameters from NumPyro's prior, with `ks` clusters, and a table given each."""
    active, rng = np.arange(WIDTH) < ks[:, None], np.random.default_rng(0)
    declare = lambda: mixture.declare(numpyro.sample, PRIOR, np.ones(WIDTH, bool))  # noqa: E731
    keys = jax.random.split(jax.random.key(0), COUNT)
    theta = jax.device_get(jax.jit(jax.vmap(lambda key: numpyro.handlers.seed(declare, key)()))(keys))
    shares = theta["membership"]["proportions"] * active + 1e-12
    theta["membership"]["proportions"] = shares / shares.sum(1, keepdims=True)
    each = (jax.tree.map(lambda array, i=i: array[i], theta) for i in range(COUNT))
    return theta, active, [Density(mixture, own).simulate(template, rng)[0] for own in each]


@pytest.mark.parametrize("over_k", [False, True])
@pytest.mark.long
def test_sweeps_keep_the_joint_distribution(make, monkeypatch, over_k):
    monkeypatch.setattr(telescoping.Telescoping, "move_every", 1)
    mixture = specify(make(n_normal=2, n_categorical=3, levels=2), structure=STRUCTURE)[1].mixture
    # The noise keeps its density outside its range, so it is a distribution only if that holds all the rows.
    reach = 25.0 * ~mixture.noise.is_discrete
    mixture = replace(mixture, noise=replace(mixture.noise, least=0 - reach, greatest=np.maximum(reach, 1)))
    template = np.zeros((5, 8))
    template[[0, 1, 2, 3, 0], [0, 1, 2, 3, 2]] = np.nan
    of_k = np.exp(telescoping.log_prior_of_k(np.arange(1, WIDTH + 1)))
    ks = 1 + np.random.default_rng(1).choice(WIDTH, COUNT, p=of_k / of_k.sum()) if over_k else np.full(COUNT, WIDTH)
    kind, further = (telescoping.Telescoping, {"arrangements": telescoping.arrangements(WIDTH, WIDTH)})
    kind, further = (kind, further) if over_k else (gibbs.Gibbs, {})

    def reached(rows):
        sampler, values, theta, active, key = rows
        state = gibbs.State(*jax.tree.map(lambda a: a[None], (theta, active, active.sum())), np.array(0), key)
        state = jax.lax.fori_loop(0, SWEEPS, lambda _, state: sampler.sample(state), state)
        ends = (theta, active), jax.tree.map(lambda a: a[0], (state.theta, state.active))
        return [summaries(*end, values) for end in ends]

    def summaries(theta, active, values):
        """Those that do not depend on the clusters' labels."""
        shares = theta["membership"]["proportions"]
        means = jax.tree.map(lambda array: jax.numpy.tensordot(shares, array, 1) if len(array) > 1 else array, theta)
        return ravel_pytree([means, active.sum(), mixture.posterior(theta, values, active)[1]])[0]

    with jax.enable_x64(True):
        theta, active, tables = joint_draws(mixture, ks, template)
        samplers = [kind.on(mixture, PRIOR, values, np.zeros(1), **further) for values in tables]
        rows = jax.tree.map(lambda *arrays: np.stack(arrays), *samplers)
        keys = np.random.default_rng(2).integers(2**32, size=(COUNT, 2), dtype=np.uint32)
        before, after = jax.jit(lambda rows: jax.lax.map(reached, rows))((rows, np.array(tables), theta, active, keys))
    before, after = np.asarray(before).round(6), np.asarray(after).round(6)
    moves = before.std(0) > 1e-5
    assert (before != after)[:, moves].mean() > 0.8
    p_values = [stats.ks_2samp(a, b).pvalue for a, b in zip(before.T[moves], after.T[moves], strict=True)]
    assert min(p_values) * len(p_values) > 0.01
