"""Counts that vary more than the Poisson allows: the variance is rate + dispersion times rate squared."""

from collections.abc import Sequence

import numpy as np

from bayesmix.families.arrays import (
    TINY,
    Active,
    Array,
    ByClusterAndRow,
    Features,
    Parameters,
    Profile,
    Statistics,
    Values,
    namespace,
    pytree,
    side_by_side,
    special,
    static,
)
from bayesmix.families.base import LEAST_COUNT, EStep, Site, Variable, positions
from bayesmix.families.entries import Entry, Quantity
from bayesmix.families.poisson import RATE, Counts
from bayesmix.families.prior import Prior

DISPERSION = Quantity("dispersion", "log")

_LEAST_EXCESS = 1e-5  # of the variance over the Poisson's, below which rounding would swamp the dispersion's score


@pytree
class NegativeBinomial(Counts):
    """The dispersion has no sufficient statistic, so each E-step also takes a step of scoring in it.

    The statistics are the rows, the sums of x and x squared, and then the dispersion that the step proposes times a
    weight, and that weight. At a start the last two are zero, and the moments stand in.
    """

    kind = "negative_binomial"
    can_share_spread = True
    pooled: bool = static(default=False)

    @classmethod
    def build(cls, variables: Sequence[Variable], pooled: bool) -> Sequence["NegativeBinomial"]:
        return [cls(positions(variables), *cls.priors_of(variables), pooled)]

    @property
    def width(self) -> int:
        return 5 * len(self.columns)

    @property
    def _least(self) -> Array:
        return _LEAST_EXCESS / namespace(self.average).clip(self.average, 1, 1e4)

    def n_parameters(self, k: int) -> int:
        return len(self.columns) * (k + (1 if self.pooled else k))

    def features(self, values: Values) -> Features:
        observed, x = self.observed(values)
        return namespace(x).concatenate([observed, x, x * x, 0 * x, 0 * x])

    def log_density(self, parameters: Parameters, values: Values) -> ByClusterAndRow:
        (observed, x), rate, size = self.observed(values), parameters["rate"][..., None], self._size(parameters)
        xp, log_gamma = namespace(x, rate), special(x, rate).gammaln
        total, odds = x + size, rate / size
        terms = log_gamma(total) - log_gamma(size) + xp.log(odds) * x - xp.log1p(odds) * total
        return (terms * observed).sum(-2) + self.constant(values)

    def _size(self, parameters: Parameters) -> Array:
        return 1 / (parameters["dispersion"][..., None] + TINY)

    def e_step(self, parameters: Parameters, values: Values) -> EStep:
        (observed, x), rate, size = self.observed(values), parameters["rate"][..., None], self._size(parameters)
        xp, digamma = namespace(x, rate), special(x, rate).digamma

        def statistics(shares: ByClusterAndRow) -> Statistics:
            residual = xp.divide(x - rate, rate + size)
            score = (digamma(size) - digamma(x + size) + xp.log1p(rate / size) + residual) * size**2
            # Near the information, and larger at a surprising count, so that no step overshoots.
            reach = xp.reciprocal(size) + xp.reciprocal(rate)
            weight = (1 / 2 + reach * abs(score)) / reach**2
            working = [(term * observed * shares[:, None]).sum(-1) for term in (weight / size + score, weight)]
            return side_by_side([shares @ xp.concatenate([observed, x, x * x]).T, *working])

        return self.log_density(parameters, values), statistics

    def _pool(self, per_cluster: Array) -> Array:
        return per_cluster.sum(-2, keepdims=True) if self.pooled else per_cluster

    def m_step(self, statistics: Statistics, previous: Parameters, prior: Prior | None, active: Active) -> Parameters:
        xp = namespace(statistics)
        rows, total, squares, proposed, weight = xp.split(statistics, 5, -1)
        fitted = self._pool(total**2 / (rows + TINY))
        excess, weight = self._pool(squares - total) - fitted, self._pool(weight)
        proposed = self._pool(proposed) - (prior.dispersion_rate if prior else 0)
        by_moments, by_scoring = xp.divide(excess, fitted + TINY), proposed / (weight + TINY)
        dispersion = xp.maximum(xp.where(weight > TINY, by_scoring, by_moments), self._least)

        # With a gamma prior, the rate's mode is the root of a quadratic. Without, this is the mean.
        shape, prior_rate = self.gamma_prior(prior)
        extra = shape - 1 if prior else shape
        count, linear = xp.maximum(total + extra, TINY), rows + prior_rate - dispersion * extra
        rate = 2 * count / (linear + xp.sqrt(linear**2 + 4 * prior_rate * dispersion * count))
        return {"rate": rate, "dispersion": dispersion}

    def declare(self, site: Site, prior: Prior, active: Active) -> Parameters:
        from bayesmix.families.distributions import dist

        shape = (1 if self.pooled else len(active), len(self.columns))
        dispersion = site("dispersion", dist.Exponential(prior.dispersion_rate).expand(shape))
        return super().declare(site, prior, active) | {"dispersion": dispersion}

    def free(self, parameters: Parameters, statistics: Statistics) -> Parameters:
        has_counts = statistics[:, len(self.columns) : 2 * len(self.columns)] > LEAST_COUNT
        is_dispersed = (self._pool(has_counts) > 0) & (parameters["dispersion"] > 2 * self._least)
        return {"rate": has_counts, "dispersion": is_dispersed}

    def simulate(self, parameters: Parameters, clusters: np.ndarray, rng: np.random.Generator) -> Values:
        rate, size = np.broadcast_arrays(parameters["rate"], self._size(parameters)[..., 0])
        return rng.poisson(rng.gamma(size[clusters], (rate / size)[clusters])).T

    def entries(self) -> list[Entry]:
        return [Entry(column, quantity) for quantity in (RATE, DISPERSION) for column in self.columns]

    def profile(self, parameters: Parameters) -> Profile:
        return side_by_side([parameters["rate"], parameters["dispersion"]])

    def residuals(self, parameters: Parameters, values: Values) -> dict[int, ByClusterAndRow]:
        """On the scale that steadies the variance (Anscombe, 1948). At no dispersion they are the Poisson's."""
        counts, rates, size = values[self.columns], parameters["rate"][..., None], self._size(parameters)
        observed, expected = (counts + 3 / 8) / size, (rates + 1 / 8) / size
        gaps = np.arcsinh(np.sqrt(observed)) - np.arcsinh(np.sqrt(expected))
        return dict(zip(self.columns, (2 * np.sqrt(size) * gaps).swapaxes(0, 1), strict=True))
