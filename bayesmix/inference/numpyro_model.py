"""The mixture as a NumPyro model."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import numpyro

from bayesmix.families.arrays import Array
from bayesmix.families.distributions import dist
from bayesmix.families.prior import Prior
from bayesmix.model.density import Density
from bayesmix.model.mixture import Mixture, Theta


class RowDistribution(dist.Distribution):
    """The distribution of a table's rows, with the clusters summed out.

    A value is (rows, columns): numbers in the user's units, levels by position, and NaN for a missing cell.
    """

    arg_constraints: dict[str, Any] = {}  # noqa: RUF012
    support = dist.constraints.real_vector
    pytree_data_fields = ("mixture", "theta", "template")

    def __init__(self, mixture: Mixture, theta: Theta, template: np.ndarray) -> None:
        """New rows take their covariates and missing cells from `template`, which is (columns, rows)."""
        self.mixture, self.theta, self.template = mixture, theta, template
        super().__init__(template.shape[1:], template.shape[:1], validate_args=False)

    def log_prob(self, value: Array, intermediates: Any = None) -> Array:
        if value.ndim > 2:
            return jax.vmap(self.log_prob)(value)
        return self.mixture.posterior(self.theta, value.T)[1]

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Array:
        dtype = jax.dtypes.canonicalize_dtype(float)

        def on_host(seed: Array, theta: Theta) -> Array:
            rng, theta = np.random.default_rng(np.asarray(seed)), jax.tree.map(np.asarray, theta)
            draws = [Density(self.mixture, theta).simulate(self.template, rng)[0].T for _ in np.ndindex(sample_shape)]
            # Passed as 32-bit words, since the thread that runs a callback may not have float64 enabled.
            return np.ascontiguousarray(np.reshape(draws, (*self.shape(sample_shape), 1)), dtype).view(np.uint32)

        words = jax.ShapeDtypeStruct((*self.shape(sample_shape), dtype.itemsize // 4), np.uint32)
        seed = jax.random.bits(key, (2,), np.uint32)
        drawn = jax.pure_callback(on_host, words, seed, self.theta, vmap_method="sequential")
        return jax.lax.bitcast_convert_type(drawn, dtype).reshape(self.shape(sample_shape))


def mixture_model(
    mixture: Mixture, prior: Prior, k: int, values: np.ndarray, weights: np.ndarray
) -> Callable[..., Theta]:
    """The NumPyro model of a table's values (columns, rows) with `k` clusters."""

    def model(observed: bool = True) -> Theta:
        """Condition on the table, or with `observed=False` draw a new one like it. Returns the parameters."""
        theta = mixture.declare(numpyro.sample, prior, np.ones(k, bool))
        numpyro.deterministic("profiles", mixture.profile(theta).T)
        with numpyro.plate("row", len(weights)), numpyro.handlers.scale(scale=weights):
            numpyro.sample("rows", RowDistribution(mixture, theta, values), obs=values.T if observed else None)
        return theta

    return model
