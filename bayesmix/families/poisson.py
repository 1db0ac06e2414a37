"""Counts."""

from collections.abc import Sequence
from typing import Self

import jax
import numpy as np

from bayesmix.families.arrays import TINY, Array, Parameters, log_gamma_integral, namespace, pytree
from bayesmix.families.base import LEAST_COUNT, Entry, Family, Site, Variates
from bayesmix.families.prior import Prior


@pytree
class Poisson(Family):
    """Features 1 and x, with a gamma prior whose mean is the column's."""

    kind = "poisson"
    is_discrete = True
    takes = "whole numbers from 0"
    average: Array

    @classmethod
    def rejects(cls, values: Array) -> Array:
        return (values < 0) | (values % 1 > 0)

    @classmethod
    def build(cls, columns: Array, values: Array, weights: Array, pooled: bool) -> Sequence["Poisson"]:
        counts = values[columns]
        return [cls(columns, np.nan_to_num(counts) @ weights / (~np.isnan(counts) @ weights))]

    @classmethod
    def restore(cls, columns: Array, constants: Parameters, levels: tuple[int, ...], pooled: bool, number: int) -> Self:
        return cls(columns, constants["average"].reshape(len(columns)))

    def constants(self) -> Parameters:
        return {"average": self.average}

    @property
    def width(self) -> int:
        return 2 * len(self.columns)

    def n_parameters(self, k: int) -> int:
        return k * len(self.columns)

    def features(self, values: Array) -> Array:
        counts = values[self.columns]
        xp = namespace(counts)
        return xp.concatenate([~xp.isnan(counts), xp.nan_to_num(counts)])

    def constant(self, values: Array) -> Array:
        from scipy.special import gammaln

        xp = namespace(values)
        return -(gammaln if xp is np else jax.lax.lgamma)(xp.nan_to_num(values[self.columns]) + 1).sum(0)

    def natural(self, parameters: Parameters) -> Array:
        xp = namespace(parameters["rate"])
        return xp.concatenate([-parameters["rate"], xp.log(parameters["rate"])], -1)

    def update(self, statistics: Array, prior: Prior) -> tuple[Array, Array]:
        """The shape and rate of the gamma posterior."""
        rows, total = namespace(statistics).split(statistics, 2, -1)
        return prior.count_shape + total, prior.count_shape / self.average + rows

    def m_step(self, statistics: Array, previous: Parameters, prior: Prior | None, active: Array) -> Parameters:
        # Maximum likelihood is the limit of a vanishing prior, which leaves an empty cluster at the average.
        shape, rate = self.update(statistics, prior or Prior(count_shape=TINY))
        return {"rate": namespace(shape).maximum(shape - (prior is not None), TINY) / rate}

    def gamma_shapes(self, statistics: Array, prior: Prior, active: Array) -> Parameters:
        return {"rate": self.update(statistics, prior)[0]}

    def draw(
        self, statistics: Array, previous: Parameters, prior: Prior, active: Array, variates: Variates
    ) -> Parameters:
        return {"rate": (variates.gammas["rate"] + TINY) / self.update(statistics, prior)[1]}

    def log_evidence(self, statistics: Array, previous: Parameters, prior: Prior) -> Array:
        after, before = self.update(statistics, prior), self.update(0 * statistics, prior)
        return (log_gamma_integral(*after) - log_gamma_integral(*before)).sum((-2, -1))

    def declare(self, site: Site, prior: Prior, active: Array) -> Parameters:
        from bayesmix.families.distributions import dist

        return {"rate": site("rate", dist.Gamma(*self.update(np.zeros((len(active), self.width)), prior)))}

    def free(self, parameters: Parameters, statistics: Array) -> Parameters:
        return {"rate": statistics[:, len(self.columns) :] > LEAST_COUNT}

    def simulate(self, parameters: Parameters, clusters: Array, rng: np.random.Generator) -> Array:
        return rng.poisson(parameters["rate"][clusters]).T

    def expected(self, parameters: Parameters, responsibilities: Array) -> Array:
        return (parameters["rate"].T @ responsibilities).round()

    def rows_behind_entries(self, statistics: Array) -> Array:
        return statistics[..., : len(self.columns)]

    def entries(self) -> list[Entry]:
        return [Entry(column, "rate") for column in self.columns]

    def profile(self, parameters: Parameters) -> Array:
        return parameters["rate"]

    def residuals(self, parameters: Parameters, values: Array) -> Array:
        """Anscombe's, whose variance is near 1 at rates above 1, and lower below."""
        return 2 * (np.sqrt(values[self.columns] + 3 / 8) - np.sqrt(parameters["rate"][..., None] + 1 / 8))
