"""Categorical columns, coded from 0."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from bayesmix.families.arrays import Array, Parameters, choose, log_gamma_integral, namespace, normalise, pytree, static
from bayesmix.families.base import Entry, Family, Site, Variates, free_probabilities
from bayesmix.families.prior import Prior


@pytree
class Categorical(Family):
    """One-hot features of columns that have the same number of levels, with a Dirichlet prior."""

    kind = "categorical"
    is_discrete = True
    levels: int = static()

    @classmethod
    def build(cls, columns: Array, values: Array, weights: Array, pooled: bool) -> Sequence["Categorical"]:
        levels = np.array([int(np.nanmax(values[column])) + 1 for column in columns])
        return [cls(columns[levels == count], int(count)) for count in np.unique(levels)]

    @classmethod
    def restore(cls, columns: Array, constants: Parameters, levels: tuple[int, ...], pooled: bool, number: int) -> Self:
        (count,) = set(levels)
        return cls(columns, count)

    @property
    def name(self) -> str:
        return f"categorical{self.levels}"

    @property
    def width(self) -> int:
        return len(self.columns) * self.levels

    def n_parameters(self, k: int) -> int:
        return k * len(self.columns) * (self.levels - 1)

    def features(self, values: Array) -> Array:
        return (values[self.columns][:, None] == np.arange(self.levels)[:, None]).reshape(self.width, -1)

    def natural(self, parameters: Parameters) -> Array:
        return namespace(parameters["probabilities"]).log(self.profile(parameters))

    def counts(self, statistics: Array) -> Array:
        """The statistics as (..., clusters, columns, levels)."""
        return statistics.reshape(*statistics.shape[:-1], len(self.columns), self.levels)

    def m_step(self, statistics: Array, previous: Parameters, prior: Prior | None, active: Array) -> Parameters:
        return {"probabilities": normalise(self.counts(statistics) + (prior.levels - 1 if prior else 0))}

    def gamma_shapes(self, statistics: Array, prior: Prior, active: Array) -> Parameters:
        return {"probabilities": self.counts(statistics) + prior.levels}

    def draw(
        self, statistics: Array, previous: Parameters, prior: Prior, active: Array, variates: Variates
    ) -> Parameters:
        return {"probabilities": normalise(variates.gammas["probabilities"])}

    def log_evidence(self, statistics: Array, previous: Parameters, prior: Prior) -> Array:
        def log_beta(concentration: Array) -> Array:
            return log_gamma_integral(concentration).sum(-1) - log_gamma_integral(concentration.sum(-1))

        before = prior.levels * np.ones(self.levels)
        return (log_beta(before + self.counts(statistics)) - log_beta(before)).sum((-2, -1))

    def declare(self, site: Site, prior: Prior, active: Array) -> Parameters:
        from bayesmix.families.distributions import dist

        concentration = prior.levels * np.ones((len(active), len(self.columns), self.levels))
        return {"probabilities": site("probabilities", dist.Dirichlet(concentration))}

    def free(self, parameters: Parameters, statistics: Array) -> Parameters:
        return {"probabilities": free_probabilities(parameters["probabilities"], self.counts(statistics))}

    def constrain(self, parameters: Parameters) -> Parameters:
        probabilities = parameters["probabilities"]
        return parameters | {"probabilities": probabilities / probabilities.sum(-1, keepdims=True)}

    def expected(self, parameters: Parameters, responsibilities: Array) -> Array:
        return np.array(
            [(column @ responsibilities).argmax(0) for column in parameters["probabilities"].transpose(1, 2, 0)]
        )

    def simulate(self, parameters: Parameters, clusters: Array, rng: np.random.Generator) -> Array:
        return np.array([choose(column[clusters], rng) for column in parameters["probabilities"].swapaxes(0, 1)])

    def rows_behind_entries(self, statistics: Array) -> Array:
        return self.counts(statistics).sum(-1).repeat(self.levels, -1)

    def entries(self) -> list[Entry]:
        return [Entry(column, "probability", level) for column in self.columns for level in range(self.levels)]

    def profile(self, parameters: Parameters) -> Array:
        probabilities = parameters["probabilities"]
        return probabilities.reshape(*probabilities.shape[:-2], self.width)
