"""The prior of a column's spread."""

from typing import Any

import jax
import jax.numpy as jnp
from jax.scipy.special import gammaincc
from numpyro.distributions import Distribution, Gamma, constraints

from bayesmix.families.arrays import Array


class BoundedGamma(Distribution):
    """A gamma distribution above `low`.

    NumPyro's truncated gamma needs TensorFlow Probability to draw. The bound here cuts off little mass, so
    rejection serves.
    """

    arg_constraints: dict[str, Any] = {}  # noqa: RUF012
    pytree_data_fields = ("concentration", "rate", "low")

    def __init__(self, concentration: Array, rate: Array, low: Array) -> None:
        self.concentration, self.rate, self.low = concentration, rate, low
        super().__init__(batch_shape=jnp.shape(low), validate_args=False)

    @property
    def support(self) -> Any:
        return constraints.greater_than(self.low)

    def log_prob(self, value: Array, intermediates: Any = None) -> Array:
        mass = gammaincc(self.concentration, self.rate * self.low)
        return Gamma(self.concentration, self.rate).log_prob(value) - jnp.log(mass)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Array:
        shape = sample_shape + self.batch_shape

        def retry(state: tuple[Array, Array]) -> tuple[Array, Array]:
            key, fresh = jax.random.split(state[0])
            proposal = jax.random.gamma(fresh, self.concentration, shape) / self.rate
            return key, jnp.where(state[1] > self.low, state[1], proposal)

        return jax.lax.while_loop(lambda state: (state[1] <= self.low).any(), retry, (key, jnp.zeros(shape)))[1]
