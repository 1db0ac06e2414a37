"""What is done with posterior draws as arrays: NUTS, relabelling, and the pointwise log-likelihood."""

from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from scipy.optimize import linear_sum_assignment

from bayesmix.families.arrays import Array
from bayesmix.inference.blocks import fixed_size_slices
from bayesmix.inference.runtime import kernel
from bayesmix.model.mixture import Mixture, Theta, as_sites, reorder

_ROWS = 256


def nuts_chain(model: Callable[..., Any], start: Theta, warmup: int, draws: int) -> Callable[[Array], Any]:
    """One chain as a kernel of its key, which returns the sites and which draws diverged. Chains can share it."""
    from numpyro import infer

    @kernel()
    def chain(key: Array) -> tuple[dict[str, Array], Array]:
        sampler = infer.NUTS(model, init_strategy=infer.init_to_value(values=as_sites(start)))
        mcmc = infer.MCMC(sampler, num_warmup=warmup, num_samples=draws, progress_bar=False)
        mcmc.run(jax.random.wrap_key_data(key))
        return mcmc.get_samples(), mcmc.get_extra_fields()["diverging"]

    return chain


def relabel(mixture: Mixture, draws: Theta, active: Array, pivot: Array) -> Theta:
    """Give each draw the cluster order of a fit, whose statistics are `pivot`, and drop the spare clusters.

    The order minimises the Kullback-Leibler divergence of the draw's responsibilities from the fit's
    (Stephens, 2000). That is an assignment problem in the statistics, and needs no pass over the rows.
    """

    def orders(chain: int) -> list[Array]:
        natural = mixture.natural(jax.tree.map(lambda array: array[chain], draws), active)[:, : len(pivot)]
        return [linear_sum_assignment(match, maximize=True)[1] for match in pivot @ natural.swapaxes(1, 2)]

    return reorder(draws, np.array([orders(chain) for chain in range(len(jax.tree.leaves(draws)[0]))]))


@kernel()
def _pointwise(mixture: Mixture, draws: Theta, active: Array, values: Array) -> Array:
    return jax.lax.map(lambda theta: mixture.posterior(theta, values, active)[1], draws, batch_size=10)


def pointwise(mixture: Mixture, draws: Theta, active: Array, values: Array) -> Iterator[Array]:
    """Each row's log-likelihood under draws (draws, ...), as (draws, rows) for one block of rows at a time."""
    for rows, picked in fixed_size_slices(values.shape[1], _ROWS):
        yield _pointwise(mixture, draws, active, values[:, picked])[:, : rows.stop - rows.start]
