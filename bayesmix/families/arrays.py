"""What lets one formula serve NumPy on the host and JAX in a kernel.

Every eager JAX call on a new shape compiles, so host code passes NumPy arrays and stays in NumPy.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from importlib import import_module
from operator import add
from typing import Annotated, Any, Protocol, dataclass_transform

import jax
import numpy as np

type Array = np.ndarray | jax.Array
"""NumPy's on the host, and JAX's in a kernel."""

# The shapes that recur. A leading "..." is a batch of starts, chains or draws.
type Values = Annotated[Array, "columns, rows"]
"""A table's cells: numbers as given, levels by position, and NaN where missing."""

type Features = Annotated[Array, "width, rows"]

type Statistics = Annotated[Array, "..., clusters, width"]
"""Features summed over each cluster's rows."""

type Natural = Annotated[Array, "..., clusters, width"]

type Active = Annotated[Array, "..., clusters"]
"""False for the spare clusters that let one kernel serve every K."""

type ByRow = Annotated[Array, "..., rows"]

type ByClusterAndRow = Annotated[Array, "..., clusters, rows"]

type Rows = tuple[np.ndarray, np.ndarray]
"""Values and their weights, on the host."""

type Profile = Annotated[Array, "..., clusters, entries"]

type Parameters = dict[str, Array]
"""Arrays whose first axis after any batch axes is the cluster. One that clusters share has length 1 there."""

TINY = 1e-12
"""The least expected count, which keeps the logarithm of an estimate on the boundary finite."""

IMPOSSIBLE = -1e30
"""Stands for log 0 where it may be multiplied by 0."""


def static(**options: Any) -> Any:
    """Mark a field of a `pytree` as fixed at compile time."""
    return field(metadata={"static": True}, **options)


@dataclass_transform(frozen_default=True, field_specifiers=(static,))
def pytree[T](cls: type[T]) -> type[T]:
    """Make a frozen dataclass that can be passed to a compiled function."""
    return jax.tree_util.register_dataclass(dataclass(frozen=True, eq=False)(cls))


def namespace(*arrays: Array | float) -> Any:
    """`jax.numpy` if any argument is a JAX array, and NumPy otherwise."""
    return jax.numpy if any(isinstance(array, jax.Array) for array in arrays) else np


def special(*arrays: Array | float) -> Any:
    """The special functions that go with `namespace`."""
    return import_module("scipy.special" if namespace(*arrays) is np else "jax.scipy.special")


def side_by_side(blocks: Sequence[Array]) -> Array:
    """Join arrays on their last axis. One that the clusters share is repeated for each."""
    xp, leading = namespace(*blocks), np.broadcast_shapes(*(block.shape[:-1] for block in blocks))
    return xp.concatenate([xp.broadcast_to(block, (*leading, block.shape[-1])) for block in blocks], -1)


def outer(a: Array, b: Array) -> Array:
    return a[..., :, None] * b[..., None, :]


def symmetric(upper: Array, d: int) -> Array:
    """Matrices (..., d, d) from their upper triangles, row by row."""
    index = np.zeros((d, d), int)
    index[np.triu_indices(d)] = np.arange(upper.shape[-1])
    return upper[..., np.maximum(index, index.T)]


def upper_triangle(matrices: Array) -> Array:
    i, j = np.triu_indices(matrices.shape[-1])
    return matrices[..., i, j]


def computed_once(array: Array) -> Array:
    """In a kernel, keeps a costly array from being worked out again in each expression that uses it."""
    return array if namespace(array) is np else jax.lax.optimization_barrier(array)


def add_up(arrays: Iterable[Array]) -> Array:
    """The sum of one or more arrays."""
    return reduce(add, arrays)


def normalise(counts: Array) -> Array:
    """Probabilities in proportion to `counts` along the last axis, none exactly zero."""
    counts = namespace(counts).maximum(counts, TINY)
    return counts / counts.sum(-1, keepdims=True)


def softmax[A: Array](logits: A, axis: int) -> tuple[A, A]:
    """Probabilities along `axis`, and the logarithm of their normaliser."""
    xp = namespace(logits)
    peak = logits.max(axis, keepdims=True)
    odds = xp.exp(logits - peak)
    normaliser = odds.sum(axis, keepdims=True)
    return odds / normaliser, (peak + xp.log(normaliser)).squeeze(axis)


def log_gamma_integral(shape: Array | float, rate: Array | float = 1.0) -> Array:
    """The logarithm of the integral of x^(shape - 1) exp(-rate x), in JAX."""
    return jax.lax.lgamma(1.0 * shape) - shape * jax.numpy.log(rate)


def entropy(responsibilities: np.ndarray) -> np.ndarray:
    """Each row's -sum tau log tau over the clusters, which are on the first axis."""
    return -(responsibilities * np.log(np.maximum(responsibilities, 1e-300))).sum(0)


class Random(Protocol):
    """NumPy's generator, or what stands in for it in a kernel."""

    def random(self, size: tuple[int, ...], /) -> Array: ...

    def standard_normal(self, size: tuple[int, ...], /) -> Array: ...


def choose(probabilities: Array, rng: Random) -> np.ndarray:
    """Draw an index along the last axis."""
    uniform = rng.random(probabilities.shape[:-1])
    below = namespace(probabilities).cumsum(probabilities, -1)[..., :-1]
    return (below < uniform[..., None]).sum(-1)
