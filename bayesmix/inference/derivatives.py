"""Derivatives of a mixture by automatic differentiation, in the entries of its parameters laid end to end."""

from collections.abc import Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from bayesmix.families.arrays import Array, Statistics, Values
from bayesmix.inference.blocks import fixed_size_slices
from bayesmix.inference.runtime import kernel
from bayesmix.model.logit import Logit
from bayesmix.model.mixture import Mixture, Theta

_ROWS = 512


class Derivatives(NamedTuple):
    """Of some rows. The last axis of each runs over the entries of theta."""

    scores: np.ndarray  # (rows, entries)
    hessian: np.ndarray  # of the weighted log-likelihood
    crossed: np.ndarray  # of responsibilities @ (weights * marks)', as (clusters, marks, entries)


def _moved(mixture: Mixture, theta: Theta, flat: jax.Array) -> Theta:
    return mixture.constrain(ravel_pytree(theta)[1](flat))


@kernel()
def _of_block(
    mixture: Mixture, theta: Theta, values: Values, weights: Array, marks: Array
) -> tuple[Array, Array, Array]:
    def total(flat: jax.Array) -> tuple[Array, tuple[Array, Array]]:
        responsibilities, fitted = mixture.posterior(_moved(mixture, theta, flat), values)
        return fitted @ weights, (fitted, responsibilities @ (weights * marks).T)

    flat = ravel_pytree(theta)[0]
    _, along = jax.linearize(jax.grad(total, has_aux=True), flat)
    hessian, (scores, crossed) = jax.lax.map(along, jnp.eye(len(flat)), batch_size=16)
    return scores.T, hessian, jnp.moveaxis(crossed, 0, -1)


def differentiate(
    mixture: Mixture, theta: Theta, values: Values, weights: Array, marks: Array
) -> Iterator[tuple[slice, Derivatives]]:
    """The derivatives of one block of rows at a time. `marks` is any (marks, rows) array, held fixed."""
    for rows, picked in fixed_size_slices(len(weights), _ROWS):
        count = rows.stop - rows.start
        scores, hessian, crossed = _of_block(
            mixture, theta, values[:, picked], weights[picked] * (np.arange(_ROWS) < count), marks[:, picked]
        )
        yield rows, Derivatives(scores[:count], hessian, crossed)


@kernel()
def reported(mixture: Mixture, theta: Theta, order: Array) -> tuple[Array, Array]:
    """The membership's estimates, any share of noise, and the profiles, flat, with their Jacobian."""

    def estimates(flat: jax.Array) -> Array:
        moved, membership = _moved(mixture, theta, flat), mixture.membership
        own = moved["membership"]
        noise = moved["noise"]["share"] if mixture.noise else jnp.zeros(0)
        first = membership.contrasts(own).T if isinstance(membership, Logit) else own["proportions"] * (1 - noise.sum())
        return jnp.concatenate([first.ravel(), noise, mixture.profile(moved, order).T.ravel()])

    flat = ravel_pytree(theta)[0]
    return estimates(flat), jax.jacfwd(estimates)(flat)


def free_entries(mixture: Mixture, theta: Theta, statistics: Statistics) -> Theta:
    """Masks of the entries that are free parameters, observed, and off the boundary."""
    blocks = mixture.split(statistics)
    return {part.name: part.free(theta[part.name], blocks[part.name]) for part in mixture.bent(theta).parts}
