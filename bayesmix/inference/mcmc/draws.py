"""What is done with posterior draws as arrays: NUTS, relabelling, and the pointwise log-likelihood."""

from collections.abc import Callable, Iterator
from operator import itemgetter
from typing import Any

import jax
import numpy as np
from scipy.optimize import linear_sum_assignment

from bayesmix.families.arrays import Active, Array, ByClusterAndRow, Statistics, Values
from bayesmix.inference.blocks import fixed_size_slices
from bayesmix.inference.runtime import kernel
from bayesmix.model.density import Density
from bayesmix.model.mixture import Mixture, Theta, as_sites, reorder

_ROWS = 256


def nuts_chain(model: Callable[..., Any], start: Theta, warmup: int, draws: int) -> Callable[[Array], Any]:
    """One chain as a kernel of its key, which returns the sites and which draws diverged. Chains can share it."""
    from numpyro import infer

    @kernel()
    def chain(key: jax.Array) -> tuple[dict[str, Array], Array]:
        sampler = infer.NUTS(model, init_strategy=infer.init_to_value(values=as_sites(start)))
        mcmc = infer.MCMC(sampler, num_warmup=warmup, num_samples=draws, progress_bar=False)
        mcmc.run(jax.random.wrap_key_data(key))
        return mcmc.get_samples(), mcmc.get_extra_fields()["diverging"]

    return chain


def _in_best_order(draws: Theta, matches: Callable[[Theta], Array]) -> Theta:
    """The order that minimises the Kullback-Leibler divergence of a draw's responsibilities from a fit's.

    That is an assignment problem (Stephens, 2000). For each of a chain's draws, `matches` gives the log-density of
    each cluster of the fit under each cluster of the draw.
    """
    chains = (jax.tree.map(itemgetter(chain), draws) for chain in range(len(jax.tree.leaves(draws)[0])))
    orders = [[linear_sum_assignment(match, maximize=True)[1] for match in matches(chain)] for chain in chains]
    return reorder(draws, np.array(orders))


def relabel(mixture: Mixture, draws: Theta, active: Active, pivot: Statistics) -> Theta:
    """Give each draw the cluster order of a fit, and drop the spare clusters. The fit's statistics are all it needs."""
    return _in_best_order(draws, lambda chain: pivot @ mixture.natural(chain, active)[:, : len(pivot)].swapaxes(1, 2))


@kernel()
def _matches(mixture: Mixture, chain: Theta, values: Values, shares: ByClusterAndRow) -> Array:
    active = np.ones(len(shares), bool)
    return jax.lax.map(lambda theta: shares @ mixture.log_joint(theta, values, active).T, chain)


def relabel_by_rows(pivot: Density, draws: Theta, values: np.ndarray, weights: np.ndarray) -> Theta:
    """As `relabel`, for any model. A sample of the rows is enough to tell the clusters apart."""
    rows = np.random.default_rng(0).permutation(len(weights))[: 4 * _ROWS]
    shares = pivot.responsibilities(values[:, rows]) * weights[rows]
    return _in_best_order(draws, lambda chain: _matches(pivot.mixture, chain, values[:, rows], shares))


@kernel()
def _pointwise(mixture: Mixture, draws: Theta, active: Active, values: Values) -> Array:
    return jax.lax.map(lambda theta: mixture.posterior(theta, values, active)[1], draws, batch_size=10)


def pointwise(mixture: Mixture, draws: Theta, active: Active, values: Values) -> Iterator[np.ndarray]:
    """Each row's log-likelihood under draws (draws, ...), as (draws, rows) for one block of rows at a time."""
    for rows, picked in fixed_size_slices(values.shape[1], _ROWS):
        yield _pointwise(mixture, draws, active, values[:, picked])[:, : rows.stop - rows.start]
