"""Gibbs sampling at a fixed K, as a NumPyro kernel whose chains share each pass over the rows."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import accumulate as running
from math import ceil
from typing import Any, NamedTuple, Self, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from numpyro.infer.mcmc import MCMCKernel

from bayesmix.errors import DataError, listing
from bayesmix.families.arrays import Active, Array, Statistics, namespace, normalise, pytree
from bayesmix.families.base import ConjugateFamily, Variates
from bayesmix.families.prior import Prior
from bayesmix.inference.blocks import Blocks, Pass, accumulate, noise_of
from bayesmix.inference.mcmc.gaps import PartialRows
from bayesmix.inference.mcmc.variates import gamma
from bayesmix.inference.numpyro_model import mixture_model
from bayesmix.inference.runtime import kernel
from bayesmix.model.mixture import Mixture, Theta, as_sites, from_sites

CHUNK = 250
"""The number of draws that one kernel call returns."""

_MOST_IN_FLOAT32 = 1e3  # natural parameters up to this leave a row's log-odds right to about 0.001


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
    gaps: PartialRows | None
    n: Array
    start: Array  # statistics (clusters, width), all zero for a spare cluster

    @classmethod
    def on(cls, mixture: Mixture, prior: Prior, values: np.ndarray, start: Array, **further: Any) -> Self:
        is_partial, n = np.asarray(mixture.needs_e_step(values)), values.shape[1]
        gaps, values = PartialRows.of(mixture, values[:, is_partial]), values[:, np.argsort(~is_partial, kind="stable")]
        blocks = Blocks.of(values, np.ones(n), noise_of(mixture, values))
        if gaps:  # each sweep copies the blocks, so those that only pad are dropped
            blocks = jax.tree.map(lambda array: np.asarray(array)[: int(blocks.used)] if array.ndim else array, blocks)
        return cls(mixture, prior, blocks, gaps, np.array(n), start, **further)

    @property
    def model(self) -> Callable[..., Theta]:
        """The same model in NumPyro, which `az.from_numpyro` asks for."""
        values, weights = jax.device_get(self.blocks).rows
        return mixture_model(self.mixture, self.prior, len(self.start), values[:, weights > 0], weights[weights > 0])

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
        state = self.state_at(np.broadcast_to(self.start, keys.shape[:-1] + self.start.shape), keys.reshape(-1)[:2])
        sites = as_sites(state.theta)
        if unknown := (init_params or {}).keys() - sites.keys():
            raise DataError(f"`init_params` has {listing(sorted(unknown))}, but the sites are {listing(sites, 50)}.")
        given = {site: jnp.broadcast_to(1.0 * value, sites[site].shape) for site, value in (init_params or {}).items()}
        return state._replace(theta=from_sites(sites | given))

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
        rough, exact = (
            partial(accumulate, self.mixture, self.blocks, batch, dtype, partial(draw_labels, key))
            for dtype in (jnp.float32, jnp.float64)
        )
        if not self.blocks.is_long:
            return exact()
        return jax.lax.cond((jnp.abs(natural) * state.active[..., None]).max() < _MOST_IN_FLOAT32, rough, exact)

    def sample(self, state: State, model_args: Any = (), model_kwargs: Any = None) -> State:
        # Philox takes half the time of JAX's default generator on a processor.
        key = jax.random.wrap_key_data(jax.random.key_data(state.rng_key).reshape(-1)[:2], impl="philox4x32")
        key = jax.random.fold_in(key, state.sweeps)
        return self._sweep_with_gaps(self.gaps, state, key) if self.gaps else self._sweep(state, key)

    def _sweep_with_gaps(self, gaps: PartialRows, state: State, key: Array) -> State:
        """Each chain fills the gaps in its own way, so the chains do not share a pass."""

        def of_chain(theta: Theta, active: Active, key: Array) -> tuple[Any, ...]:
            for_gaps, for_sweep = jax.random.split(key)
            filled = replace(self, blocks=gaps.filled(self.mixture, self.blocks, theta, active, for_gaps))
            theta, active = jax.tree.map(lambda array: array[None], (theta, active))
            reached = filled._sweep(state._replace(theta=theta, active=active), for_sweep)
            return jax.tree.map(lambda array: array[0], reached[:3])

        chains = state.active.shape[:-1]
        each = jax.vmap(of_chain) if chains else of_chain
        theta, active, filled = each(state.theta, state.active, jax.random.split(key, chains))
        return State(theta, active, filled, state.sweeps + 1, state.rng_key)

    @property
    def n_normals(self) -> int:
        """That each cluster needs in a sweep."""
        return sum(cast(ConjugateFamily, family).n_normals for family in self.mixture.families)

    def gamma_shapes(self, statistics: Statistics, active: Active, concentration: float) -> list[Any]:
        """Of a sweep's gamma variates: for the proportions, any noise, and each family."""
        xp, kept = namespace(statistics), statistics[..., 0].sum(-1)
        of_noise = xp.stack([1 + self.n - kept, self.prior.noise_odds + kept], -1) if self.mixture.noise else None
        shapes = [family.gamma_shapes(block, self.prior, active) for family, block in self.by_family(statistics)]
        return [statistics[..., 0] + concentration, of_noise, *shapes]

    def parameters(
        self, statistics: Statistics, previous: Theta, active: Active, gammas: list[Any], normals: Array
    ) -> Theta:
        """A draw given the rows' clusters, from standard variates."""
        (weights, noise, *gammas), families = gammas, self.by_family(statistics)
        shares = namespace(normals).split(normals, np.cumsum([family.n_normals for family, _ in families])[:-1], -1)
        theta = {"membership": {"proportions": normalise(weights * active)}}
        if self.mixture.noise:
            theta["noise"] = {"share": normalise(noise)[..., :1]}
        for (family, block), variates in zip(families, map(Variates, gammas, shares), strict=True):
            theta[family.name] = family.draw(block, previous[family.name], self.prior, active, variates)
        return theta

    def _sweep(self, state: State, key: Array) -> State:
        for_rows, for_gammas, for_normals = jax.random.split(key, 3)
        statistics, active, concentration = self.partition(state, for_rows)
        shapes, unflatten = ravel_pytree(self.gamma_shapes(statistics, active, concentration))
        normals = jax.random.normal(for_normals, (*active.shape, self.n_normals), jnp.float32)
        theta = self.parameters(statistics, state.theta, active, unflatten(gamma(for_gammas, shapes)), normals)
        return State(theta, active, (statistics[..., 0] > 0).sum(-1), state.sweeps + 1, state.rng_key)


def draw_labels(key: Array, odds: list[Array], total: Array, block: Array) -> Array:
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
