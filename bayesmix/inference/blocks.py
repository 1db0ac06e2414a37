"""One pass over the rows, in blocks that stay in cache: the step that EM and Gibbs spend their time in."""

from collections.abc import Callable, Iterator
from functools import reduce
from math import ceil
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from bayesmix.families.arrays import Array
from bayesmix.inference.runtime import on_accelerator
from bayesmix.model.mixture import Mixture

LONG = 16_384
"""A table with more distinct rows than this is long: its passes, not its starts, decide the time."""

_GRAIN = 4096  # rows are padded to a multiple of this at least


def spare_width(k: int) -> int:
    """The number of clusters that a kernel for `k` carries, so that neighbouring K share it."""
    return 4 * ceil(k / 4)


def fixed_size_slices(n: int, size: int) -> Iterator[tuple[slice, Array]]:
    """Cover `n` rows in slices, each with `size` positions to take. The last row pads the last, so none recompiles."""
    for start in range(0, n, size):
        yield slice(start, min(start + size, n)), np.arange(start, start + size).clip(max=n - 1)


class Blocks(NamedTuple):
    """Rows padded with zero weight to one of a few sizes, so that a new table seldom compiles.

    Only the first `used` blocks are visited, so the padding costs no time.
    """

    values: Array  # (blocks, columns, rows in a block)
    weights: Array  # (blocks, rows in a block)
    used: Array

    @classmethod
    def of(cls, values: Array, weights: Array) -> "Blocks":
        size = 2048 if on_accelerator() else 512 if len(weights) > LONG else 128
        used = ceil(len(weights) / size)
        grain = max(_GRAIN // size, 2 ** (used.bit_length() - 3))
        capacity = grain * ceil(used / grain)

        def pad(row: Array) -> Array:
            return np.pad(row, (0, capacity * size - len(row))).reshape(capacity, size)

        padded = np.empty((capacity, len(values), size))
        for column, row in enumerate(values):
            padded[:, column] = pad(row)
        with jax.enable_x64(True):
            return jax.device_put(cls(padded, pad(weights.astype(float)), np.int64(used)), may_alias=True)

    @property
    def is_long(self) -> bool:
        return self.weights.size > LONG

    @property
    def rows(self) -> tuple[Array, Array]:
        """The values as (columns, rows), and the weights."""
        return self.values.swapaxes(0, 1).reshape(self.values.shape[1], -1), self.weights.ravel()


type Label = Callable[[Array, Array, Array], Array]
"""From a block's unnormalised responsibilities, their totals and its number, to a cluster for each row."""


class Pass(NamedTuple):
    statistics: Array  # (batch, clusters, width)
    log_total: Array  # (batch,): the sum over rows of log sum exp(natural @ features)
    labels: Array  # (blocks, batch, rows in a block), or None if rows were shared


def accumulate(mixture: Mixture, blocks: Blocks, natural: Array, dtype: Any, label: Label | None = None) -> Pass:
    """Allocate every row under a batch of natural parameters (batch, clusters, width).

    Rows are shared by their responsibilities, or each put in the cluster that `label` gives. The weights may
    have a batch axis before their last. Arithmetic within a block is in `dtype`, and across blocks in float64.
    """
    (batch, k, width), size = natural.shape, blocks.weights.shape[-1]
    eta = natural.swapaxes(0, 1).reshape(k * batch, width).astype(dtype)

    def add(block: Array, sums: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        features = mixture.features(blocks.values[block], dtype)
        weights = blocks.weights[block].astype(dtype)
        logits = jnp.matmul(eta, features, precision="highest").reshape(k, batch, size)
        # Unrolled over the clusters, the softmax fuses into loops along the rows, which vectorise.
        peak = reduce(jnp.maximum, logits)
        odds = jnp.exp((logits - peak).astype(dtype if label is None else jnp.float32))  # enough for a draw
        total = reduce(jnp.add, odds)
        if label is None:
            labels, allocation = None, odds * (weights / total)
        else:
            labels = sums[2].at[block].set(label(odds, total, block).astype(jnp.int32))
            allocation = jnp.where(labels[block] == np.arange(k, dtype=np.int32)[:, None, None], weights, 0)
        statistics = jnp.matmul(allocation.reshape(k * batch, size), features.T, precision="highest")
        return sums[0] + statistics, sums[1] + (peak + jnp.log(total)) * weights, labels

    labels = None if label is None else jnp.zeros((len(blocks.values), batch, size), jnp.int32)
    empty = jnp.zeros((k * batch, width)), jnp.zeros((batch, size)), labels
    statistics, log_totals, labels = jax.lax.fori_loop(0, blocks.used, add, empty)
    return Pass(statistics.reshape(k, batch, width).swapaxes(0, 1), log_totals.sum(-1), labels)
