"""Conjugate Gibbs sampling at a fixed K, as a NumPyro kernel whose chains share each pass over the rows."""

from collections.abc import Callable
from functools import partial
from itertools import accumulate as running
from math import ceil
from typing import Any, NamedTuple, Self, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from numpyro.infer.mcmc import MCMCKernel

from bayesmix.families.arrays import Active, Array, Statistics, Values, normalise, pytree
from bayesmix.families.base import ConjugateFamily, Variates
from bayesmix.families.prior import Prior
from bayesmix.inference.blocks import Blocks, Pass, accumulate
from bayesmix.inference.mcmc.variates import gamma
from bayesmix.inference.runtime import kernel
from bayesmix.model.mixture import Mixture, Theta, as_sites

CHUNK = 250
"""The number of draws that one kernel call returns."""


class State(NamedTuple):
    """A batch of chains. `filled` is the number of clusters that held rows in the last sweep."""

    theta: Theta
    active: Active
    filled: Array
    sweeps: Array
    rng_key: Array


@pytree
class Gibbs(MCMCKernel):
    """Alternates between each row's cluster and the parameters. Every row must have weight 1."""

    mixture: Mixture
    prior: Prior
    blocks: Blocks
    start: Array  # statistics (clusters, width), all zero for a spare cluster

    @classmethod
    def on(cls, mixture: Mixture, prior: Prior, values: Values, start: Array, **further: Any) -> Self:
        return cls(mixture, prior, Blocks.of(values, np.ones(values.shape[1])), start, **further)

    @property
    def sample_field(self) -> str:
        return "theta"

    def postprocess_fn(self, model_args: Any, model_kwargs: Any) -> Callable[[Theta], dict[str, Array]]:
        return as_sites

    def by_family(self, statistics: Statistics) -> list[tuple[ConjugateFamily, Statistics]]:
        blocks = self.mixture.split(statistics)
        return [(cast(ConjugateFamily, family), blocks[family.name]) for family in self.mixture.families]

    def state_at(self, statistics: Statistics, rng_key: Array) -> State:
        """Chains at the conditional mode given some statistics."""
        active = statistics[..., 0] > 0
        theta = self.mixture.m_step(statistics, {}, self.prior, active)
        return State(theta, active, active.sum(-1), np.array(0), rng_key)

    def init(self, rng_key: Array, num_warmup: int, init_params: Any, model_args: Any, model_kwargs: Any) -> State:
        if not jax.config.read("jax_enable_x64"):
            raise RuntimeError("The Gibbs kernel needs float64. Run it inside `with jax.enable_x64(True):`.")
        keys = jax.random.key_data(rng_key)
        return self.state_at(np.broadcast_to(self.start, keys.shape[:-1] + self.start.shape), keys.reshape(-1)[:2])

    def partition(self, state: State, key: Array) -> tuple[Statistics, Active, float]:
        """Draw the rows' clusters. Returns their statistics, which clusters exist, and their prior concentration."""
        return (
            self.allocate(state, key).statistics.reshape(*state.active.shape, -1),
            state.active,
            self.prior.proportions,
        )

    def allocate(self, state: State, key: Array) -> Pass:
        natural = self.mixture.natural(state.theta, state.active)
        batch = natural.reshape(-1, *natural.shape[-2:])
        return accumulate(self.mixture, self.blocks, batch, jnp.float64, partial(draw_labels, key))

    def sample(self, state: State, model_args: Any = (), model_kwargs: Any = None) -> State:
        # Philox takes half the time of JAX's default generator on a processor.
        key = jax.random.wrap_key_data(jax.random.key_data(state.rng_key).reshape(-1)[:2], impl="philox4x32")
        for_rows, for_gammas, for_normals = jax.random.split(jax.random.fold_in(key, state.sweeps), 3)
        statistics, active, concentration = self.partition(state, for_rows)
        sizes, families = statistics[..., 0], self.by_family(statistics)
        shapes = [family.gamma_shapes(block, self.prior, active) for family, block in families]
        flat, unflatten = ravel_pytree([sizes + concentration, *shapes])
        weights, *gammas = unflatten(gamma(for_gammas, flat))
        normals = [block for _, block in self.by_family(jax.random.normal(for_normals, statistics.shape, jnp.float32))]
        theta = {"membership": {"proportions": normalise(weights * active)}}
        for (family, block), variates in zip(families, map(Variates, gammas, normals), strict=True):
            theta[family.name] = family.draw(block, state.theta[family.name], self.prior, active, variates)
        return State(theta, active, (sizes > 0).sum(-1), state.sweeps + 1, state.rng_key)


def draw_labels(key: Array, odds: Array, total: Array, block: Array) -> Array:
    """Draw a cluster for each row of a block, by inverting the cumulative odds."""
    uniform = jax.random.uniform(jax.random.fold_in(key, block), total.shape, jnp.float32) + 2.0**-25
    return sum((below < total * uniform).astype(jnp.int32) for below in running(odds[:-1])) + jnp.zeros(
        total.shape, jnp.int32
    )


@kernel("field")
def advance(sampler: Gibbs, state: State, thin: int, field: str) -> tuple[State, Any]:
    """Run `CHUNK` times `thin` sweeps, and keep a field of every `thin`th state, as (draws, chains, ...)."""

    def one_draw(state: State, _: None) -> tuple[State, Any]:
        state = jax.lax.fori_loop(0, thin, lambda _, state: sampler.sample(state), state)
        return state, getattr(state, field)

    return jax.lax.scan(one_draw, state, length=CHUNK)


def run(sampler: Gibbs, state: State, draws: int, thin: int = 1) -> tuple[State, Any]:
    """The state after at least `draws` more draws, and the last `draws` of them, as (chains, draws, ...)."""
    chunks = []
    for _ in range(ceil(draws / CHUNK)):
        state, kept = advance(sampler, state, thin, sampler.sample_field)
        chunks.append(kept)
    return state, jax.tree.map(lambda *arrays: np.concatenate(arrays)[-draws:].swapaxes(0, 1), *chunks)


def key_from(seed: int, *stream: int) -> Array:
    """The bits of a key, made without compiling anything."""
    return np.random.SeedSequence([seed, *stream]).generate_state(2)
