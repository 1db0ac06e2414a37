"""The inverse of covariance matrices whose eigenvalues are raised to 1."""

import jax
import numpy as np

from bayesmix.families.arrays import Array, namespace

_LARGE = 8  # from this size on, Cholesky factors are enough cheaper than eigenvalues to repay their compilation


def _by_eigenvalues(matrices: Array) -> Array:
    xp = namespace(matrices)
    eigenvalues, axes = xp.linalg.eigh(matrices)
    return (axes / xp.maximum(eigenvalues, 1.0)[..., None, :]) @ axes.swapaxes(-1, -2)


def _by_cholesky(matrices: Array) -> Array:
    """For a stack in a kernel. The few matrices that reach the floor are then done again, one at a time."""
    jnp, identity = jax.numpy, np.eye(matrices.shape[-1])
    roots = jax.lax.linalg.triangular_solve(
        jnp.linalg.cholesky(matrices), jnp.broadcast_to(identity, matrices.shape), left_side=True, lower=True
    )
    on_floor = jnp.isnan(jnp.linalg.cholesky(matrices - identity)[:, -1, -1])

    def redo_one(state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        inverses, left = state
        first = left.argmax()
        return inverses.at[first].set(_by_eigenvalues(matrices[first])), left.at[first].set(False)

    return jax.lax.while_loop(lambda state: state[1].any(), redo_one, (roots.mT @ roots, on_floor))[0]


def inverse_above_one(matrices: Array) -> Array:
    if isinstance(matrices, np.ndarray) or (d := matrices.shape[-1]) < _LARGE:
        return _by_eigenvalues(matrices)
    return _by_cholesky(matrices.reshape(-1, d, d)).reshape(matrices.shape)
