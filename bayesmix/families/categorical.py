"""Categorical columns, coded from 0."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Self

import numpy as np

from bayesmix.families.arrays import (
    Active,
    Array,
    ByClusterAndRow,
    Features,
    Natural,
    Parameters,
    Profile,
    Statistics,
    Values,
    choose,
    log_gamma_integral,
    namespace,
    normalise,
    pytree,
    static,
)
from bayesmix.families.base import (
    ConjugateFamily,
    ExponentialFamily,
    Site,
    Variable,
    Variates,
    free_probabilities,
    gather,
    positions,
)
from bayesmix.families.entries import PROBABILITY, Entry
from bayesmix.families.prior import Prior, of_level


def log_beta(concentration: Array) -> Array:
    """The logarithm of a Dirichlet distribution's normaliser, in JAX."""
    return log_gamma_integral(concentration).sum(-1) - log_gamma_integral(concentration.sum(-1))


def prior_counts(variables: Sequence[Variable]) -> np.ndarray | None:
    """Those of the columns' own priors, with zeros elsewhere, or None if no column has one."""
    most = max((variable.levels for variable in variables), default=0)
    counts = np.array([gather(variables, of_level(place), 0.0) for place in range(most)]).T
    return counts if counts.any() else None


def concentration(prior: Prior, own: Array | None, levels: int) -> Array:
    """The Dirichlet prior's counts: a column's `own` where it has them."""
    return prior.levels * np.ones(levels) if own is None else own + prior.levels * (own == 0)


@pytree
class OneHot(ExponentialFamily):
    """Columns that have the same number of levels, with a feature for each level."""

    is_discrete = has_levels = True
    density_of = "levels"
    levels: int = static()

    @classmethod
    @abstractmethod
    def of(cls, variables: Sequence[Variable]) -> "OneHot":
        """The family of some columns that have as many levels."""

    @classmethod
    def build(cls, variables: Sequence[Variable], pooled: bool) -> Sequence["OneHot"]:
        counts = sorted({variable.levels for variable in variables})
        return [cls.of([variable for variable in variables if variable.levels == count]) for count in counts]

    @property
    def name(self) -> str:
        return f"{self.prefix}{self.kind}{self.levels}"

    @property
    def width(self) -> int:
        return len(self.columns) * self.levels

    @abstractmethod
    def probabilities(self, parameters: Parameters) -> Array:
        """As (..., clusters, columns, levels)."""

    def features(self, values: Values) -> Features:
        return (values[self.columns][:, None] == np.arange(self.levels)[:, None]).reshape(self.width, -1)

    def counts(self, statistics: Statistics) -> Array:
        """The statistics as (..., clusters, columns, levels)."""
        return statistics.reshape(*statistics.shape[:-1], len(self.columns), self.levels)

    def guess_missing(self, parameters: Parameters, values: Values, responsibilities: ByClusterAndRow) -> Values:
        by_column = self.probabilities(parameters).transpose(1, 2, 0)
        return np.array([(column @ responsibilities).argmax(0) for column in by_column])

    def simulate(self, parameters: Parameters, clusters: np.ndarray, rng: np.random.Generator) -> Values:
        return np.array([choose(column[clusters], rng) for column in self.probabilities(parameters).swapaxes(0, 1)])

    def rows_behind_entries(self, statistics: Statistics) -> Profile:
        return self.counts(statistics).sum(-1).repeat(self.levels, -1)

    def entries(self) -> list[Entry]:
        return [Entry(column, PROBABILITY, level=level) for column in self.columns for level in range(self.levels)]

    def profile(self, parameters: Parameters) -> Profile:
        probabilities = self.probabilities(parameters)
        return probabilities.reshape(*probabilities.shape[:-2], self.width)


@pytree
class Categorical(OneHot, ConjugateFamily):
    """Free probabilities in each cluster, with a Dirichlet prior."""

    kind = "categorical"
    prior_counts: Array | None = None  # (columns, levels), zero for a column without a prior of its own

    @classmethod
    def of(cls, variables: Sequence[Variable]) -> Self:
        return cls(positions(variables), variables[0].levels, prior_counts(variables))

    def _concentration(self, prior: Prior) -> Array:
        return concentration(prior, self.prior_counts, self.levels)

    def n_parameters(self, k: int) -> int:
        return k * len(self.columns) * (self.levels - 1)

    def probabilities(self, parameters: Parameters) -> Array:
        return parameters["probabilities"]

    def natural(self, parameters: Parameters) -> Natural:
        return namespace(parameters["probabilities"]).log(self.profile(parameters))

    def m_step(self, statistics: Statistics, previous: Parameters, prior: Prior | None, active: Active) -> Parameters:
        return {"probabilities": normalise(self.counts(statistics) + (self._concentration(prior) - 1 if prior else 0))}

    def gamma_shapes(self, statistics: Statistics, prior: Prior, active: Active) -> Parameters:
        return {"probabilities": self.counts(statistics) + self._concentration(prior)}

    def draw(
        self, statistics: Statistics, previous: Parameters, prior: Prior, active: Active, variates: Variates
    ) -> Parameters:
        return {"probabilities": normalise(variates.gammas["probabilities"])}

    def log_evidence(self, statistics: Statistics, previous: Parameters, prior: Prior) -> Array:
        before = self._concentration(prior)
        return (log_beta(before + self.counts(statistics)) - log_beta(before)).sum((-2, -1))

    def declare(self, site: Site, prior: Prior, active: Active) -> Parameters:
        from bayesmix.families.distributions import dist

        counts = self._concentration(prior) * np.ones((len(active), len(self.columns), 1))
        return {"probabilities": site("probabilities", dist.Dirichlet(counts))}

    def free(self, parameters: Parameters, statistics: Statistics) -> Parameters:
        return {"probabilities": free_probabilities(parameters["probabilities"], self.counts(statistics))}

    def constrain(self, parameters: Parameters) -> Parameters:
        probabilities = parameters["probabilities"]
        return parameters | {"probabilities": probabilities / probabilities.sum(-1, keepdims=True)}
