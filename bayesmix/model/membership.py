"""The probability of each cluster before a row's modelled cells are seen."""

from abc import abstractmethod
from typing import ClassVar

import numpy as np

from bayesmix.families.arrays import (
    IMPOSSIBLE,
    Active,
    Array,
    ByClusterAndRow,
    ByRow,
    Features,
    Natural,
    Parameters,
    Statistics,
    Values,
    namespace,
    normalise,
    pytree,
)
from bayesmix.families.base import Part, Site, free_probabilities
from bayesmix.families.prior import Prior


@pytree
class Membership(Part):
    """A model of membership. Its first feature is 1, so a cluster's first statistic is its size."""

    conjugate: ClassVar[bool] = True

    @property
    def name(self) -> str:
        return "membership"

    @abstractmethod
    def natural(self, parameters: Parameters) -> Natural:
        """Each cluster's coefficients on the features."""

    def log_probabilities(self, parameters: Parameters, values: Values, active: Active) -> ByClusterAndRow:
        logits = self.natural(parameters) @ self.features(values) - self.log_normaliser(parameters, values, active)
        return namespace(logits, active).where(active[:, None], logits, IMPOSSIBLE)

    @abstractmethod
    def log_normaliser(self, parameters: Parameters, values: Values, active: Active) -> Array:
        """What to subtract from `natural @ features` to get log-probabilities; broadcasts to (..., rows)."""

    @abstractmethod
    def m_step(
        self,
        statistics: Statistics,
        previous: Parameters,
        prior: Prior | None,
        active: Active,
        rows: tuple[Values, ByRow] | None,
    ) -> Parameters:
        """The M-step. `rows` holds the values and weights, for a model with no closed form."""


@pytree
class Proportions(Membership):
    """The same proportions for every row, with a Dirichlet prior."""

    @property
    def width(self) -> int:
        return 1

    def n_parameters(self, k: int) -> int:
        return k - 1

    def features(self, values: Values) -> Features:
        return namespace(values).ones((1, values.shape[-1]))

    def natural(self, parameters: Parameters) -> Natural:
        proportions = parameters["proportions"]
        return namespace(proportions).log(proportions)[..., None]

    def log_normaliser(self, parameters: Parameters, values: Values, active: Active) -> Array:
        return np.zeros(1)

    def m_step(
        self,
        statistics: Statistics,
        previous: Parameters,
        prior: Prior | None,
        active: Active,
        rows: tuple[Values, ByRow] | None,
    ) -> Parameters:
        return {"proportions": normalise((statistics[..., 0] + (prior.proportions - 1 if prior else 0)) * active)}

    def declare(self, site: Site, prior: Prior, active: Active) -> Parameters:
        from bayesmix.families.distributions import dist

        # A concentration of 1 on the spare clusters changes the density by a constant only.
        return {"proportions": site("proportions", dist.Dirichlet(1 + (prior.proportions - 1) * active))}

    def free(self, parameters: Parameters, statistics: Statistics) -> Parameters:
        return {"proportions": free_probabilities(parameters["proportions"], statistics[:, 0])}

    def constrain(self, parameters: Parameters) -> Parameters:
        return {"proportions": parameters["proportions"] / parameters["proportions"].sum()}
