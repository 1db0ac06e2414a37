"""What is done with posterior draws as arrays: NUTS, relabelling, and what they say of the rows."""

from collections.abc import Callable, Iterator
from operator import itemgetter
from typing import Any

import jax
import numpy as np
from scipy.optimize import linear_sum_assignment

from bayesmix.families.arrays import Active, Array, ByClusterAndRow, Natural, Statistics, Values
from bayesmix.families.prior import Prior
from bayesmix.inference.blocks import fixed_size_slices
from bayesmix.inference.interrupts import checkpoint
from bayesmix.inference.runtime import kernel
from bayesmix.model.density import Density
from bayesmix.model.mixture import Mixture, Theta, as_sites, reorder

_ROWS = 256
_DRAWS = 32  # at a time, so that their logits stay in cache


def nuts_chain(model: Callable[..., Any], start: Theta, warmup: int, draws: int) -> Callable[[Array, int], Any]:
    """One chain as a kernel of its key and its thinning, which returns the sites and which draws diverged."""
    from numpyro import infer

    @kernel()
    def chain(key: jax.Array, thin: int) -> tuple[dict[str, Array], Array]:
        sampler = infer.NUTS(model, init_strategy=infer.init_to_value(values=as_sites(start)))

        def step(_: int, carried: tuple[Any, Array]) -> tuple[Any, Array]:
            state = sampler.sample(carried[0], (), {})
            return state, carried[1] | (state.diverging & (state.i > warmup))

        def one_draw(state: Any, steps: Array) -> tuple[Any, Any]:
            state, diverged = jax.lax.fori_loop(0, steps, step, (state, False))
            return state, (state.z, diverged)

        first = sampler.init(jax.random.wrap_key_data(key), warmup, None, (), {})
        _, (unconstrained, diverged) = jax.lax.scan(one_draw, first, thin + warmup * (np.arange(draws) == 0))
        return jax.lax.map(sampler.postprocess_fn((), {}), unconstrained), diverged

    return chain


def _in_best_order(draws: Theta, matches: Callable[[Theta], Array]) -> Theta:
    """The order that minimises the Kullback-Leibler divergence of a draw's responsibilities from a fit's.

    That is an assignment problem (Stephens, 2000). For each of a chain's draws, `matches` gives the log-density of
    each cluster of the fit under each cluster of the draw.
    """
    chains = (jax.tree.map(itemgetter(chain), draws) for chain in range(len(jax.tree.leaves(draws)[0])))
    orders = [[linear_sum_assignment(match, maximize=True)[1] for match in matches(chain)] for chain in chains]
    return reorder(draws, np.array(orders))


def relabel(mixture: Mixture, draws: Theta, active: Active, pivot: Statistics) -> Theta:
    """Give each draw the cluster order of a fit, and drop the spare clusters. The fit's statistics are all it needs."""
    return _in_best_order(draws, lambda chain: pivot @ mixture.natural(chain, active)[:, : len(pivot)].swapaxes(1, 2))


@kernel()
def _matches(mixture: Mixture, chain: Theta, values: Values, shares: ByClusterAndRow) -> Array:
    active = np.ones(len(shares), bool)
    return jax.lax.map(lambda theta: shares @ mixture.log_joint(theta, values, active).T, chain)


def relabel_by_rows(pivot: Density, draws: Theta, values: np.ndarray, weights: np.ndarray) -> Theta:
    """As `relabel`, for any model. A sample of the rows is enough to tell the clusters apart."""
    rows = np.random.default_rng(0).permutation(len(weights))[: 4 * _ROWS]
    shares = pivot.responsibilities(values[:, rows]) * weights[rows]
    return _in_best_order(draws, lambda chain: _matches(pivot.mixture, chain, values[:, rows], shares))


@kernel("part")
def _posteriors(mixture: Mixture, draws: Theta, active: Active, values: Values, part: int) -> Array:
    return jax.lax.map(lambda theta: mixture.posterior(theta, values, active)[part], draws, batch_size=10)


def _by_blocks(mixture: Mixture, draws: Theta, active: Active, values: Values, part: int) -> Iterator[np.ndarray]:
    """One part of `Mixture.posterior` under every draw, for one block of rows at a time."""
    for rows, picked in fixed_size_slices(values.shape[1], _ROWS):
        yield _posteriors(mixture, draws, active, values[:, picked], part)[..., : rows.stop - rows.start]


def _log_sum_exp(logits: np.ndarray) -> np.ndarray:
    """Over the first axis. It overwrites the logits."""
    logits -= (peak := logits.max(0))
    return peak + np.log(np.exp(logits, out=logits).sum(0))


def _linear_pointwise(mixture: Mixture, draws: Theta, natural: Natural, values: np.ndarray) -> np.ndarray:
    """In NumPy. `natural` is (clusters, draws, width)."""
    checkpoint()
    features, constant, noise = mixture.features(values), mixture.constant(values), mixture.noise
    pieces = (natural[:, start : start + _DRAWS] for start in range(0, natural.shape[1], _DRAWS))
    fitted = np.concatenate([_log_sum_exp(np.asarray(piece @ features)) for piece in pieces]) + constant
    return np.logaddexp(fitted, noise.natural(draws["noise"])[..., 1] + noise.log_density(values)) if noise else fitted


def pointwise(mixture: Mixture, draws: Theta, active: Active, values: np.ndarray) -> Iterator[np.ndarray]:
    """Each row's log-likelihood under draws (draws, ...), as (draws, rows) for one block of rows at a time."""
    if mixture.obstacle_to_gibbs or mixture.needs_e_step(values).any():
        return _by_blocks(mixture, draws, active, values, 1)
    natural = mixture.natural(draws, active).swapaxes(0, 1)[active]
    slices = fixed_size_slices(values.shape[1], _ROWS)
    return (_linear_pointwise(mixture, draws, natural, values[:, rows]) for rows, _ in slices)


def responsibilities(mixture: Mixture, draws: Theta, active: Active, values: Values) -> Iterator[np.ndarray]:
    """As `pointwise`, but (draws, clusters, rows)."""
    return _by_blocks(mixture, draws, active, values, 0)


@kernel("k")
def log_priors(mixture: Mixture, prior: Prior, draws: Theta, k: int) -> dict[str, Array]:
    """Each site's, for draws (draws, ...)."""
    return jax.vmap(lambda theta: mixture.log_priors(theta, prior, np.ones(k, bool)))(draws)


@kernel("k", "count")
def from_prior(mixture: Mixture, prior: Prior, key: jax.Array, k: int, count: int) -> Theta:
    """Independent draws, as (count, ...)."""
    from numpyro import handlers, sample

    def one(key: Array) -> Theta:
        return handlers.seed(mixture.declare, key)(sample, prior, np.ones(k, bool))

    return jax.vmap(one)(jax.random.split(jax.random.wrap_key_data(key), count))
