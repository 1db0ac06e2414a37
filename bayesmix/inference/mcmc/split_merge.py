"""A Metropolis move that splits one cluster or merges two, after Jain and Neal (2004).

An empty component drawn from the prior seldom catches a row, so without this a chain that has too few clusters
keeps too few. A short EM on the rows concerned gives the probabilities of a split. It sees only those rows,
never their present labels, so the same probabilities serve for the split and for the merge that undoes it.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from bayesmix.families.arrays import Array, Statistics
from bayesmix.inference.blocks import Blocks, Pass, accumulate
from bayesmix.inference.em.starts import toward
from bayesmix.model.mixture import Mixture

_LAUNCH_STEPS = 8


def _launch(mixture: Mixture, chosen: Blocks, whole: Array, uniforms: Array) -> Array:
    """Natural parameters (chains, 2, width) for cutting the chosen rows in two. `whole` is their statistics."""
    average = (whole / whole[:, :1])[:, None]
    position = jnp.floor(uniforms * whole[:, :1])  # of two anchors among the chosen rows
    ends = chosen.weights.sum(-1).cumsum(0)[..., None]
    block = (ends <= position).sum(0)
    within = position - jnp.where(ends <= position, ends, 0).max(0)
    row = (chosen.weights[block, np.arange(len(whole))[:, None]].cumsum(-1) <= within[..., None]).sum(-1)
    anchors = mixture.features(chosen.values[block.ravel(), :, row.ravel()].T).T.reshape(len(whole), 2, -1)
    both = np.ones((len(whole), 2), bool)

    def natural(statistics: Statistics) -> Array:
        return mixture.natural(mixture.m_step(statistics, {}, None, both), both)

    def step(_: int, statistics: Statistics) -> Array:
        # One average row on each side keeps every allocation possible.
        return average + accumulate(mixture, chosen, natural(statistics), jnp.float32).statistics

    return natural(jax.lax.fori_loop(0, _LAUNCH_STEPS, step, toward(average, anchors, 0.5)))


def split_or_merge(
    mixture: Mixture, blocks: Blocks, allocated: Pass, log_posterior: Callable[[Array], Array], key: Array
) -> Array:
    """The statistics (chains, clusters, width) after one move in each chain."""
    statistics, labels = jnp.asarray(allocated.statistics), allocated.labels
    chains, k, _ = statistics.shape
    for_choices, for_rows = jax.random.split(key)
    uniforms = jax.random.uniform(for_choices, (chains, k + 4))
    filled, splitting = statistics[..., 0] > 0, uniforms[:, k] < 0.5
    count = filled.sum(-1)
    first = (uniforms[:, :k] * filled).argmax(-1)
    others = filled & (np.arange(k) != first[:, None])
    second = jnp.where(splitting, filled.argmin(-1), (uniforms[:, :k] * others).argmax(-1))

    in_second = labels == second[:, None]
    chosen = blocks._replace(weights=blocks.weights[:, None] * ((labels == first[:, None]) | in_second), noise=None)
    pair = (np.arange(chains)[:, None], jnp.stack([first, second], 1))
    whole = statistics[pair].sum(1)
    natural = _launch(mixture, chosen, whole, uniforms[:, k + 1 : k + 3])

    def side(odds: list[Array], total: Array, block: Array) -> Array:
        drawn = jax.random.uniform(jax.random.fold_in(for_rows, block), total.shape) * total < odds[1]
        return jnp.where(splitting[:, None], drawn, in_second[block])

    halves, log_total, _ = accumulate(mixture, chosen, natural, jnp.float64, side)
    log_cut = jnp.logaddexp((natural * halves).sum((1, 2)), (natural * halves[:, ::-1]).sum((1, 2))) - log_total
    split, merged = statistics.at[pair].set(halves), statistics.at[pair].set(jnp.stack([whole, 0 * whole], 1))
    scores = log_posterior(jnp.stack([split, merged]))
    # With m clusters after the split, it picks one of m - 1 clusters, and the merge one of m (m - 1) / 2 pairs.
    log_ratio = scores[0] - scores[1] + jnp.log(2 / (count + splitting)) - log_cut
    possible = jnp.where(splitting, count < k, count > 1) & (halves[..., 0] > 0).all(-1)
    accepted = possible & (jnp.log(uniforms[:, -1]) < jnp.where(splitting, log_ratio, -log_ratio))
    return jnp.where(accepted[:, None, None], jnp.where(splitting[:, None, None], split, merged), statistics)
