"""One pass over the rows, in blocks that stay in cache: the step that EM and Gibbs spend their time in."""

from collections.abc import Callable, Iterator
from functools import partial, reduce
from math import ceil
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np

from bayesmix.families.arrays import Active, Array, ByRow, Features, Natural, Rows, Statistics, Values, computed_once
from bayesmix.inference.runtime import on_accelerator
from bayesmix.model.mixture import Mixture, Theta

LONG = 16_384
"""A table with more distinct rows than this is long: its passes, not its starts, decide the time."""

_NOISE = 2  # the feature that counts noise in a linear model, after the size and the rows that are kept
_GRAIN = 4096  # rows are padded to a multiple of this at least


def spare_width(k: int) -> int:
    """The number of clusters that a kernel for `k` carries, so that neighbouring K share it."""
    return 4 * ceil(k / 4)


def fixed_size_slices(n: int, size: int) -> Iterator[tuple[slice, Array]]:
    """Cover `n` rows in slices, each with `size` positions to take. The last row pads the last, so none recompiles."""
    for start in range(0, n, size):
        yield slice(start, min(start + size, n)), np.arange(start, start + size).clip(max=n - 1)


def noise_of(mixture: Mixture, values: Values) -> ByRow | None:
    return mixture.noise.log_density(values) - mixture.constant(values) if mixture.noise else None


def _patterns(covariates: Array, values: np.ndarray, weights: np.ndarray) -> Rows:
    """Padded with zero weight to one of a few sizes."""
    _, first, pattern = np.unique(values[covariates], return_index=True, return_inverse=True, axis=1)
    padding = 0, -len(first) % max(64, 2 ** (len(first).bit_length() - 3))
    return values[:, np.pad(first, padding, "edge")], np.pad(np.bincount(pattern, weights), padding)


class Linear(Protocol):
    """A model whose log-density in a cluster is `natural @ features`."""

    def features(self, values: Values, dtype: Any) -> Features: ...


class Blocks(NamedTuple):
    """Rows padded with zero weight to one of a few sizes, so that a new table seldom compiles.

    Only the blocks that hold rows are visited, so the padding costs no time. The first `used` take the linear pass,
    and those from there to `end` the mixture's own E-step.
    """

    values: Array  # (blocks, columns, rows in a block)
    weights: Array  # (blocks, rows in a block)
    used: Array
    end: Array | None = None
    noise: Array | None = None  # as the weights: the noise's log-density, less the families' constant
    patterns: tuple[Values, ByRow] | None = None  # for EM: a row for each pattern of any covariates, and its weight

    @classmethod
    def of(cls, values: Values, weights: ByRow, noise: ByRow | None = None, apart: Array | None = None) -> "Blocks":
        """`apart` lists the rows that need the mixture's own E-step."""
        size = 2048 if on_accelerator() else 512 if len(weights) > LONG else 128
        apart = np.zeros(0, int) if apart is None else apart
        linear = np.delete(np.arange(len(weights)), apart)
        used = ceil(len(linear) / size)
        end = used + ceil(len(apart) / size)
        grain = max(_GRAIN // size, 2 ** (end.bit_length() - 3))
        # Padding repeats a real row, whose log-density is sure to be finite.
        rows = np.full((grain * ceil(end / grain), size), -1)
        rows.flat[: len(linear)], rows.flat[used * size : used * size + len(apart)] = linear, apart
        padded = np.zeros((len(rows), len(values), size))
        for column, cells in enumerate(values):
            padded[:end, column] = cells[rows[:end]]
        blocks = cls(
            values=padded,
            weights=np.where(rows < 0, 0.0, weights[rows]),
            used=np.array(used),
            end=np.array(end) if len(apart) else None,
            noise=None if noise is None else noise[rows],
        )
        with jax.enable_x64(True):
            return jax.device_put(blocks, may_alias=True)

    @classmethod
    def for_em(cls, mixture: Mixture, values: np.ndarray, weights: np.ndarray) -> "Blocks":
        """Rows with as many gaps stand together, since a block costs as much as its row with the most."""
        apart = np.flatnonzero(mixture.needs_e_step(values))
        apart = apart[np.argsort(np.isnan(values[:, apart]).sum(0), kind="stable")]
        blocks = cls.of(values, weights, noise_of(mixture, values), apart)
        if mixture.membership.conjugate:
            return blocks
        with jax.enable_x64(True):
            return blocks._replace(patterns=jax.device_put(_patterns(mixture.membership.columns, values, weights)))

    @property
    def is_long(self) -> bool:
        return self.weights.size > LONG

    @property
    def rows(self) -> tuple[Values, ByRow]:
        """The values as (columns, rows), and the weights."""
        return self.values.swapaxes(0, 1).reshape(self.values.shape[1], -1), self.weights.ravel()


type Label = Callable[[list[Array], Array, Array], Array]
"""From a block's unnormalised responsibilities, their totals and its number, to a cluster for each row."""


class Pass(NamedTuple):
    statistics: Array  # (batch, clusters, width)
    log_total: Array  # (batch,): the sum over rows of log sum exp(natural @ features)
    labels: Array  # (blocks, batch, rows in a block), or None if rows were shared


def accumulate(mixture: Linear, blocks: Blocks, natural: Natural, dtype: Any, label: Label | None = None) -> Pass:
    """Allocate every row under a batch of natural parameters (batch, clusters, width).

    Rows are shared by their responsibilities, or each put in the cluster that `label` gives, which for
    noise is one past the last. The weights may have a batch axis before their last.
    Arithmetic within a block is in `dtype`, and across blocks in float64.
    """
    (batch, k, width), size = natural.shape, blocks.weights.shape[-1]
    eta = natural.swapaxes(0, 1).reshape(k * batch, width).astype(dtype)

    def add(block: Array, sums: tuple[Any, ...]) -> tuple[Any, ...]:
        features = mixture.features(blocks.values[block], dtype)
        weights = blocks.weights[block].astype(dtype)
        logits = jnp.matmul(eta, features, precision="highest").reshape(k, batch, size)
        # Unrolled over the clusters, the softmax fuses into loops along the rows, which vectorise.
        flat = [] if blocks.noise is None else [(natural[:, :1, _NOISE] + blocks.noise[block]).astype(dtype)]
        peak = computed_once(reduce(jnp.maximum, [*logits, *flat]))
        odds = jnp.exp((logits - peak).astype(dtype if label is None else jnp.float32))  # enough for a draw
        noise_odds = [jnp.exp((logit - peak).astype(odds.dtype)) for logit in flat]
        total = reduce(jnp.add, [*odds, *noise_odds])
        if label is None:
            labels, allocation = None, odds * (weights / total)
        else:
            labels = sums[2].at[block].set(label([*odds, *noise_odds], total, block).astype(jnp.int32))
            allocation = jnp.where(labels[block] == np.arange(k, dtype=np.int32)[:, None, None], weights, 0)
        statistics = jnp.matmul(allocation.reshape(k * batch, size), features.T, precision="highest")
        noise = sums[3] + noise_odds[0] * (weights / total) if flat and label is None else None
        return sums[0] + statistics, sums[1] + (peak + jnp.log(total)) * weights, labels, noise

    labels = None if label is None else jnp.zeros((len(blocks.values), batch, size), jnp.int32)
    by_row = jnp.zeros((batch, size))
    empty = jnp.zeros((k * batch, width)), by_row, labels, None if blocks.noise is None or label else by_row
    statistics, log_totals, labels, noise = jax.lax.fori_loop(0, blocks.used, add, empty)
    statistics = statistics.reshape(k, batch, width).swapaxes(0, 1)
    if noise is not None:
        replaced = noise.sum(-1)[:, None, None] * jnp.exp(natural[..., :1])
        statistics += replaced * np.isin(np.arange(width), [0, _NOISE])
    return Pass(statistics, log_totals.sum(-1), labels)


def accumulate_apart(mixture: Mixture, blocks: Blocks, theta: Theta, active: Active) -> tuple[Statistics, Array]:
    """The statistics and log-totals of the rows that the linear pass left out, for a batch of parameters."""

    def add(block: Array, sums: tuple[Array, Array]) -> tuple[Array, Array]:
        e_step = partial(mixture.e_step, values=blocks.values[block], weights=blocks.weights[block])
        return jax.tree.map(jnp.add, sums, jax.vmap(e_step)(theta, active))

    empty = jnp.zeros((*active.shape, mixture.width)), jnp.zeros(len(active))
    return jax.lax.fori_loop(blocks.used, blocks.end, add, empty)
