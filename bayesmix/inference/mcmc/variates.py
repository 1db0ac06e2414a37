"""Gamma variates for a whole sweep in one loop. JAX's own sampler loops over the elements, and compiles slowly."""

import jax
import jax.numpy as jnp

from bayesmix.families.arrays import Array


def _log_uniform(key: Array, shape: tuple[int, ...]) -> Array:
    return jnp.log(1 - jax.random.uniform(key, shape, jnp.float32))


def gamma(key: Array, shape: Array) -> jax.Array:
    """Unit-rate gamma variates, by the rejection method of Marsaglia and Tsang (2000)."""
    d = jnp.where(shape < 1, shape + 1, shape) - 1 / 3

    def attempt(state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        tries, drawn = state
        angle, radius, uniform = _log_uniform(jax.random.fold_in(key, tries), (3, *shape.shape))
        normal = (jnp.sqrt(-2 * radius) * jnp.cos(2 * jnp.pi * jnp.exp(angle))).astype(d.dtype)  # Box and Muller
        cube = (1 + normal / jnp.sqrt(9 * d)) ** 3
        accepted = (cube > 0) & (uniform < normal**2 / 2 + d * (1 - cube + jnp.log(cube)))
        return tries + 1, jnp.where((drawn < 0) & (accepted | jnp.isnan(d)), d * cube, drawn)

    drawn = jax.lax.while_loop(lambda state: (state[1] < 0).any(), attempt, (jnp.array(1), -jnp.ones_like(d)))[1]
    return drawn * jnp.where(shape < 1, jnp.exp(_log_uniform(jax.random.fold_in(key, 0), shape.shape) / shape), 1.0)
