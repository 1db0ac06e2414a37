"""The sampler over K: a mixture of finite mixtures, by telescoping.

Frühwirth-Schnatter, Malsiner-Walli and Grün (2021), "Generalized mixtures of finite mixtures and telescoping
sampling". Each sweep draws the number of components given the partition, and adds or drops empty ones.
"""

from functools import partial
from typing import ClassVar

import jax
import numpy as np
from scipy.special import gammaln

from bayesmix.families.arrays import Active, Array, Statistics, log_gamma_integral, pytree
from bayesmix.inference.mcmc.gibbs import Gibbs, State
from bayesmix.inference.mcmc.split_merge import split_or_merge
from bayesmix.model.mixture import Theta

CONCENTRATION = 1.0
"""Of the proportions' Dirichlet prior. At 4, a surplus cluster is so slow to empty that chains stick."""


def log_prior_of_k(k: Array) -> Array:
    """K - 1 is beta-negative-binomial(1, 4, 3), which has mean 1 and a long tail."""
    from scipy.stats import betanbinom

    return betanbinom.logpmf(k - 1, 1, 4, 3)


def arrangements(max_k: int, width: int) -> Array:
    """The logarithm of p(K) times the ways to label the filled clusters, with a row for each number of those from 1."""
    k = np.arange(1, width + 1)
    filled = k[:, None]
    ways = gammaln(k + 1) - gammaln(np.maximum(k - filled, 0) + 1)
    return np.where((filled <= k) & (k <= max_k), log_prior_of_k(k) + ways, -np.inf)


@pytree
class Telescoping(Gibbs):
    """Gibbs in which the number of components is drawn too. Its draws are the number of filled clusters."""

    move_every: ClassVar[int] = 10  # sweeps between split-merge moves, each of which costs about three sweeps
    arrangements: Array

    @property
    def sample_field(self) -> str:
        return "filled"

    def partition(self, state: State, key: Array) -> tuple[Statistics, Active, float]:
        for_rows, for_move, for_k = jax.random.split(key, 3)
        allocated = self.allocate(state, for_rows)
        statistics = jax.lax.cond(
            state.sweeps % self.move_every == 0,
            lambda: split_or_merge(
                self.mixture, self.blocks, allocated, partial(self.log_posterior, state.theta), for_move
            ),
            lambda: allocated.statistics,
        )
        filled = statistics[..., 0] > 0
        count = filled.sum(-1)
        k = 1 + jax.random.categorical(for_k, self._log_weights_of_k(statistics[..., 0]))
        return statistics, filled | ((~filled).cumsum(-1) <= (k - count)[..., None]), CONCENTRATION

    def _log_weights_of_k(self, sizes: Array) -> Array:
        """log p(K | partition) up to a constant, for K from 1. Rows that are noise are in no cluster."""
        total = CONCENTRATION * np.arange(1, sizes.shape[-1] + 1)
        of_rows = gammaln(total) - log_gamma_integral(total + sizes.sum(-1, keepdims=True))
        return self.arrangements[jax.numpy.maximum((sizes > 0).sum(-1), 1) - 1] + of_rows

    def log_posterior(self, theta: Theta, statistics: Statistics) -> Array:
        """Of a partition, up to a constant, given the hyperparameters in `theta`."""
        sizes, families = statistics[..., 0], self.by_family(statistics)
        evidence = sum(family.log_evidence(block, theta[family.name], self.prior) for family, block in families)
        rising = log_gamma_integral(sizes + CONCENTRATION) - gammaln(CONCENTRATION)
        return evidence + jax.nn.logsumexp(self._log_weights_of_k(sizes), -1) + rising.sum(-1)
