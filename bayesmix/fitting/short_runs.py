"""The short runs that the checks of a fit share."""

from collections.abc import Iterator
from math import ceil
from operator import itemgetter
from typing import NamedTuple

import jax
import numpy as np

from bayesmix.families.prior import Prior
from bayesmix.fitting.result import Fit
from bayesmix.fitting.sampling import by_nuts, chains_at, gibbs_kernel, under_prior
from bayesmix.inference.blocks import spare_width
from bayesmix.inference.mcmc import gibbs
from bayesmix.inference.mcmc.draws import pointwise
from bayesmix.inference.mcmc.on_host import run_on_host
from bayesmix.model.density import Density
from bayesmix.model.mixture import Theta, reorder

_WARMUP = 200
_FEW_ROWS = 1000  # up to which a run in NumPy ends sooner than a kernel compiles


class Draws(NamedTuple):
    """A fit's posterior draws, with the chains pooled, the spare clusters kept and the labels as they fell."""

    fit: Fit
    theta: Theta
    active: np.ndarray

    def spaced(self, count: int) -> list[Density]:
        """`count` draws from all along the chains, without the spare clusters."""
        picks = np.linspace(0, len(jax.tree.leaves(self.theta)[0]) - 1, count).astype(int)
        kept = np.flatnonzero(self.active)
        thetas = (reorder(jax.tree.map(itemgetter(pick), self.theta), kept) for pick in picks)
        return [Density(self.fit.mixture, theta) for theta in thetas]

    def log_likelihoods(self, values: np.ndarray) -> Iterator[np.ndarray]:
        """Of each row under each draw, as (draws, rows) for one block of rows at a time."""
        return pointwise(self.fit.mixture, self.theta, self.active, values)


def short_run(fit: Fit, prior: Prior | None, seed: int, draws: int = 1000) -> Draws:
    """Chains from the fit, for quantities that do not depend on the clusters' labels. NUTS needs half the draws."""
    fit, prior = under_prior(fit, prior)
    active = np.ones(fit.k, bool)
    if fit.is_conjugate and fit.n <= _FEW_ROWS:
        sampler, state = chains_at(gibbs_kernel(fit, prior=prior), fit.optimum.statistics, fit.k, 4, seed)
        values = fit.rows().values[:, fit.rows().repeats("Posterior sampling")]
        theta = run_on_host(sampler, state, values, _WARMUP, ceil(draws / 4))
    elif fit.is_conjugate:
        sampler, state = chains_at(gibbs_kernel(fit, prior=prior), fit.optimum.statistics, spare_width(fit.k), 4, seed)
        state, _ = gibbs.run(sampler, state, gibbs.CHUNK)
        state, theta = gibbs.run(sampler, state, ceil(draws / 4))
        active = np.asarray(state.active[0])
    else:
        fit.rows().repeats("Posterior sampling")
        theta = by_nuts(fit, prior, 2, _WARMUP, ceil(draws / 4), seed)(1)[0]
    return Draws(fit, jax.tree.map(lambda array: array.reshape(-1, *array.shape[2:]), theta), active)
