"""The sampler over K against an exact sum over every partition, written without the package's formulas."""

from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import factorial, gammaln, logsumexp

import bayesmix as bm
from bayesmix.fitting.specifying import specify
from bayesmix.inference.mcmc import telescoping

DATA = pd.DataFrame({"x": [0.0, 0.4, 1.1, 6.0, 6.3, np.nan, 9.5], "c": list("aabbcca")})
MAX_K = 4


def partitions(n):
    if n == 0:
        yield []
        return
    for rest in partitions(n - 1):
        yield [*rest, (n - 1,)]
        yield from ([*rest[:i], (*block, n - 1), *rest[i + 1 :]] for i, block in enumerate(rest))


def exact_probabilities(prior):
    normal = specify(DATA, types={"x": "normal"})[1].mixture.families[0].units
    x, n = ((DATA["x"] - normal.centre[0]) / normal.scale[0]).to_numpy(), len(DATA)
    # The hyperparameters are integrated by the midpoint rule in their logarithms.
    midpoints = [
        np.exp(low + (high - low) * (np.arange(50) + 0.5) / 50)
        for low, high in ((2 * np.log(normal.floor[0]), 3.5), (-13, 1))
    ]
    spread, kappa = np.array(list(product(*midpoints))).T
    log_weight = (
        stats.gamma.logpdf(spread, 0.5, scale=2)
        + stats.expon.logpdf(kappa, scale=1 / prior.kappa_rate)
        + np.log(spread * kappa)
    )

    @cache
    def log_block(block):
        seen, a = x[list(block)][~np.isnan(x[list(block)])], prior.precision_shape
        m, shape = len(seen), np.eye(len(seen)) + 1 / kappa[:, None, None]  # the rows are multivariate t
        distance = np.linalg.inv(shape) @ seen @ seen
        numeric = gammaln(a + m / 2) - gammaln(a) - m / 2 * np.log(2 * np.pi * spread) - np.linalg.slogdet(shape)[1] / 2
        counts = [(DATA["c"][list(block)] == level).sum() for level in "abc"]
        labels = stats.dirichlet_multinomial.logpmf(counts, np.ones(3), len(block)) - np.log(
            factorial(len(block)) / factorial(counts).prod()
        )
        return numeric - (a + m / 2) * np.log1p(distance / (2 * spread)) + labels + gammaln(len(block) + 1)

    totals = np.zeros(MAX_K)
    for blocks in (blocks for blocks in partitions(n) if len(blocks) <= MAX_K):
        k = np.arange(len(blocks), MAX_K + 1)
        ways = (
            stats.betanbinom.pmf(k - 1, 1, 4, 3)
            * factorial(k)
            / factorial(k - len(blocks))
            * factorial(k - 1)
            / factorial(k + n - 1)
        )
        totals[len(blocks) - 1] += ways.sum() * np.exp(logsumexp(log_weight + sum(map(log_block, blocks))))
    return totals / totals.sum()


@pytest.mark.parametrize("move_every", [10, 1])
@pytest.mark.long
def test_posterior_over_k_matches_enumeration(monkeypatch, move_every):
    """With a split or merge in every sweep, an error in that move would show."""
    monkeypatch.setattr(telescoping.Telescoping, "move_every", move_every)
    telescoping.jax.clear_caches()
    result = bm.posterior_k(DATA, max_k=MAX_K, types={"x": "normal"}, draws=72_000)
    batches = (result.draws.reshape(60, -1, 1) == np.arange(1, MAX_K + 1)).mean(1)
    exact = exact_probabilities(bm.Prior())
    assert exact.min() > 0.02
    assert stats.sem(batches).max() < 0.01
    np.testing.assert_array_less(abs(result.probabilities - exact), 4 * stats.sem(batches))
    telescoping.jax.clear_caches()


def test_credible_set_and_diagnosis():
    draws = np.array([[2] * 90 + [3] * 10] * 2 + [[3] * 96 + [5] * 4] * 2)
    result = bm.PosteriorK(draws, 5)
    assert (result.mode, result.credible_set(0.5), result.credible_set(0.98), result.credible_set(0.99)) == (
        3,
        [3],
        [2, 3],
        [2, 3, 5],
    )
    assert result.disagreement == pytest.approx(0.9)
    assert "disagree" in repr(result)
