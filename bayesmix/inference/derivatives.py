"""Derivatives of a mixture by automatic differentiation, in the entries of its parameters laid end to end."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from bayesmix.families.arrays import Active, Array, Statistics, Values
from bayesmix.inference.blocks import fixed_size_slices, spare_width
from bayesmix.inference.runtime import kernel
from bayesmix.model.logit import Logit
from bayesmix.model.mixture import Mixture, Theta

_ROWS = 512
_DIRECTIONS = 16  # in one call of the kernel


def free_entries(mixture: Mixture, theta: Theta, statistics: Statistics) -> Theta:
    """Masks of the entries that are free parameters, observed, and off the boundary."""
    blocks = mixture.split(statistics)
    return {part.name: part.free(theta[part.name], blocks[part.name]) for part in mixture.bent(theta).parts}


class Point(NamedTuple):
    """Where to differentiate. The parameters have spare clusters, so that neighbouring K share their kernels."""

    mixture: Mixture
    theta: Theta
    active: Active
    free: np.ndarray  # the positions of the entries to differentiate by

    @classmethod
    def of(cls, mixture: Mixture, theta: Theta, statistics: Statistics, masks: Theta) -> Self:
        k, spare = len(statistics), spare_width(len(statistics))
        active = np.arange(spare) < k
        padded = mixture.bent(theta).m_step(statistics[np.arange(spare) % k], {}, None, active)
        padded, free = jax.tree.map(np.array, padded), jax.tree.map(lambda array: np.zeros(array.shape, bool), padded)
        for part, own in padded.items():
            for name, array in own.items():
                array[:k], free[part][name][:k] = theta[part][name], masks[part].get(name, False)
        return cls(mixture, padded, active, np.flatnonzero(laid_flat(free)))


def laid_flat(masks: Theta) -> np.ndarray:
    return np.concatenate([mask.ravel() for mask in jax.tree.leaves(masks)])


class Derivatives(NamedTuple):
    """Of some rows. The last axis of each runs over the free entries."""

    scores: np.ndarray  # (rows, entries)
    hessian: np.ndarray  # of the weighted log-likelihood
    crossed: np.ndarray  # of responsibilities @ (weights * marks)', as (clusters, marks, entries)


def _moved(mixture: Mixture, theta: Theta, flat: jax.Array) -> Theta:
    return mixture.constrain(ravel_pytree(theta)[1](flat))


@kernel()
def _along(point: Point, values: Values, weights: Array, marks: Array) -> tuple[Array, Array, Array]:
    def total(flat: jax.Array) -> tuple[Array, tuple[Array, Array]]:
        responsibilities, fitted = point.mixture.posterior(
            _moved(point.mixture, point.theta, flat), values, point.active
        )
        return fitted @ weights, (fitted, responsibilities @ (weights * marks).T)

    flat = ravel_pytree(point.theta)[0]
    _, along = jax.linearize(jax.grad(total, has_aux=True), flat)
    hessian, (scores, crossed) = jax.vmap(along)(jax.nn.one_hot(point.free, len(flat)))
    return scores, hessian, crossed


def differentiate(point: Point, values: Values, weights: Array, marks: Array) -> Iterator[tuple[slice, Derivatives]]:
    """The derivatives of one block of rows at a time. `marks` is any (marks, rows) array, held fixed."""
    count, k, spare_marks = len(point.free), point.active.sum(), len(point.active) + 1 - len(marks)
    batches = [point._replace(free=point.free[picked]) for _, picked in fixed_size_slices(count, _DIRECTIONS)]
    for rows, picked in fixed_size_slices(len(weights), _ROWS):
        used = rows.stop - rows.start
        block = values[:, picked], weights[picked] * (np.arange(_ROWS) < used)
        found = [_along(batch, *block, np.pad(marks[:, picked], [(0, spare_marks), (0, 0)])) for batch in batches]
        scores, hessian, crossed = (np.concatenate(arrays)[:count] for arrays in zip(*found, strict=True))
        crossed = np.moveaxis(crossed[:, :k, : len(marks)], 0, -1)
        yield rows, Derivatives(scores[:, :used].T, hessian[:, point.free], crossed)


@kernel()
def _scores(mixture: Mixture, theta: Theta, active: Active, values: Values) -> Array:
    def of_row(flat: jax.Array, row: Array) -> Array:
        return mixture.posterior(_moved(mixture, theta, flat), row[:, None], active)[1][0]

    return jax.vmap(jax.grad(of_row), (None, 1))(ravel_pytree(theta)[0], values)


def row_scores(point: Point, values: Values) -> Iterator[tuple[slice, np.ndarray]]:
    """Only the scores (rows, entries) of each block of rows, at the cost of a few passes in all."""
    for rows, picked in fixed_size_slices(values.shape[1], _ROWS):
        scores = _scores(point.mixture, point.theta, point.active, values[:, picked])
        yield rows, scores[: rows.stop - rows.start, point.free]


@kernel()
def reported(mixture: Mixture, theta: Theta, order: Array) -> tuple[Array, Array]:
    """The membership's estimates, any groups' proportions and noise, and the profiles, flat, with their Jacobian."""

    def estimates(flat: jax.Array) -> Array:
        moved, membership = _moved(mixture, theta, flat), mixture.membership
        own = moved["membership"]
        noise = moved["noise"]["share"] if mixture.noise else jnp.zeros(0)
        if not isinstance(membership, Logit):
            first = [own["proportions"] * (1 - noise.sum())]
        else:
            by_level = [membership.by_level(own) * (1 - noise.sum())] if membership.has_only_groups else []
            first = [membership.contrasts(own).T, *by_level]
        return jnp.concatenate([block.ravel() for block in (*first, noise, mixture.profile(moved, order).T)])

    flat = ravel_pytree(theta)[0]
    return estimates(flat), jax.jacfwd(estimates)(flat)
