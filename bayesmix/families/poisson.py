"""Counts."""

from collections.abc import Sequence

import numpy as np

from bayesmix.families.arrays import (
    TINY,
    Active,
    Array,
    ByClusterAndRow,
    ByRow,
    Features,
    Natural,
    Parameters,
    Profile,
    Statistics,
    Values,
    log_gamma_integral,
    namespace,
    pytree,
    special,
)
from bayesmix.families.base import LEAST_COUNT, ConjugateFamily, Family, Site, Variable, Variates, gather, positions
from bayesmix.families.entries import Entry, Quantity
from bayesmix.families.prior import Prior

RATE = Quantity("rate", "log", variance=lambda rate, others: rate + others.get("dispersion", 0) * rate**2)


@pytree
class Counts(Family):
    """Columns with a rate in each cluster, which has a gamma prior whose mean is the column's."""

    is_discrete = True
    takes = "whole numbers from 0"
    prior_keys = ("rate", "rate_sd")
    average: Array  # the prior mean of the rates
    prior_shape: Array | None = None  # zero for a column without a prior of its own

    @classmethod
    def rejects(cls, cells: np.ndarray) -> np.ndarray:
        return (cells < 0) | (cells % 1 > 0)

    @classmethod
    def measure(cls, variable: Variable, cells: np.ndarray, weights: np.ndarray) -> dict[str, float]:
        return {"average": cells @ weights / weights.sum()}

    @staticmethod
    def priors_of(variables: Sequence[Variable]) -> tuple[Array, Array | None]:
        """The `average` and the `prior_shape`."""
        rate, sd = gather(variables, "prior_rate", 0.0), gather(variables, "prior_rate_sd", 1.0)
        return np.where(rate > 0, rate, gather(variables, "average")), (rate / sd) ** 2 if rate.any() else None

    def gamma_prior(self, prior: Prior | None) -> tuple[Array | float, Array]:
        """Its shape and rate. A vanishing prior leaves an empty cluster at the average."""
        shape: Array | float = prior.count_shape if prior else TINY
        if prior and self.prior_shape is not None:
            shape = self.prior_shape + shape * (self.prior_shape == 0)
        return shape, shape / self.average

    def observed(self, values: Values) -> tuple[Values, Values]:
        """Which cells are observed, and their counts, zero elsewhere."""
        xp, counts = namespace(values), values[self.columns]
        return ~xp.isnan(counts), xp.nan_to_num(counts)

    def constant(self, values: Values) -> ByRow:
        return -special(values).gammaln(self.observed(values)[1] + 1).sum(0)

    def declare(self, site: Site, prior: Prior, active: Active) -> Parameters:
        from bayesmix.families.distributions import dist

        return {"rate": site("rate", dist.Gamma(*self.gamma_prior(prior)).expand((len(active), len(self.columns))))}

    def guess_missing(self, parameters: Parameters, values: Values, responsibilities: ByClusterAndRow) -> Values:
        return (parameters["rate"].T @ responsibilities).round()


@pytree
class Poisson(Counts, ConjugateFamily):
    """Features 1 and x."""

    kind = "poisson"

    @classmethod
    def build(cls, variables: Sequence[Variable], pooled: bool) -> Sequence["Poisson"]:
        return [cls(positions(variables), *cls.priors_of(variables))]

    @property
    def width(self) -> int:
        return 2 * len(self.columns)

    def n_parameters(self, k: int) -> int:
        return k * len(self.columns)

    def features(self, values: Values) -> Features:
        return namespace(values).concatenate(self.observed(values))

    def natural(self, parameters: Parameters) -> Natural:
        xp = namespace(parameters["rate"])
        return xp.concatenate([-parameters["rate"], xp.log(parameters["rate"])], -1)

    def update(self, statistics: Statistics, prior: Prior | None) -> tuple[Array, Array]:
        """The shape and rate of the gamma posterior."""
        (rows, total), (shape, rate) = namespace(statistics).split(statistics, 2, -1), self.gamma_prior(prior)
        return shape + total, rate + rows

    def m_step(self, statistics: Statistics, previous: Parameters, prior: Prior | None, active: Active) -> Parameters:
        shape, rate = self.update(statistics, prior)
        return {"rate": namespace(shape).maximum(shape - (prior is not None), TINY) / rate}

    def gamma_shapes(self, statistics: Statistics, prior: Prior, active: Active) -> Parameters:
        return {"rate": self.update(statistics, prior)[0]}

    def draw(
        self, statistics: Statistics, previous: Parameters, prior: Prior, active: Active, variates: Variates
    ) -> Parameters:
        return {"rate": (variates.gammas["rate"] + TINY) / self.update(statistics, prior)[1]}

    def log_evidence(self, statistics: Statistics, previous: Parameters, prior: Prior) -> Array:
        after, before = self.update(statistics, prior), self.update(0 * statistics, prior)
        return (log_gamma_integral(*after) - log_gamma_integral(*before)).sum((-2, -1))

    def free(self, parameters: Parameters, statistics: Statistics) -> Parameters:
        return {"rate": statistics[:, len(self.columns) :] > LEAST_COUNT}

    def simulate(self, parameters: Parameters, clusters: np.ndarray, rng: np.random.Generator) -> Values:
        return rng.poisson(parameters["rate"][clusters]).T

    def entries(self) -> list[Entry]:
        return [Entry(column, RATE) for column in self.columns]

    def profile(self, parameters: Parameters) -> Profile:
        return parameters["rate"]

    def residuals(self, parameters: Parameters, values: Values) -> dict[int, ByClusterAndRow]:
        """Anscombe's, whose variance is near 1 at rates above 1, and lower below."""
        counts, rates = values[self.columns][:, None], parameters["rate"].T[..., None]
        return dict(zip(self.columns, 2 * (np.sqrt(counts + 3 / 8) - np.sqrt(rates + 1 / 8)), strict=True))
