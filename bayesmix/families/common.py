"""Columns that do not depend on the cluster: any family, with one set of parameters for all of them."""

from typing import overload

import numpy as np

from bayesmix.families.arrays import (
    Active,
    Array,
    ByClusterAndRow,
    ByRow,
    Features,
    Natural,
    Parameters,
    Profile,
    Random,
    Statistics,
    Values,
    namespace,
    pytree,
)
from bayesmix.families.base import ConjugateFamily, EStep, ExponentialFamily, Family, Site, Variates
from bayesmix.families.entries import Entry
from bayesmix.families.prior import Prior


def _pooled(statistics: Statistics) -> Statistics:
    return statistics.sum(-2, keepdims=True)


def _one(active: Active) -> Active:
    return namespace(active).ones((*active.shape[:-1], 1), bool)


@pytree
class Common(Family):
    """The inner family sees a single cluster that holds every row. Its results broadcast over the real ones."""

    inner: Family

    @property
    def name(self) -> str:
        return f"common_{self.inner.name}"

    @property
    def width(self) -> int:
        return self.inner.width

    def n_parameters(self, k: int) -> int:
        return self.inner.n_parameters(1)

    def features(self, values: Values) -> Features:
        return self.inner.features(values)

    def log_density(self, parameters: Parameters, values: Values) -> ByClusterAndRow:
        return self.inner.log_density(parameters, values)

    def constant(self, values: Values) -> ByRow:
        return self.inner.constant(values)

    def is_partial(self, values: Values) -> ByRow:
        return self.inner.is_partial(values)

    def e_step(self, parameters: Parameters, values: Values) -> EStep:
        return self.inner.e_step(parameters, values)

    def m_step(self, statistics: Statistics, previous: Parameters, prior: Prior | None, active: Active) -> Parameters:
        return self.inner.m_step(_pooled(statistics), previous, prior, _one(active))

    def declare(self, site: Site, prior: Prior, active: Active) -> Parameters:
        return self.inner.declare(site, prior, _one(active))

    def free(self, parameters: Parameters, statistics: Statistics) -> Parameters:
        return self.inner.free(parameters, _pooled(statistics))

    def constrain(self, parameters: Parameters) -> Parameters:
        return self.inner.constrain(parameters)

    def simulate(self, parameters: Parameters, clusters: np.ndarray, rng: np.random.Generator) -> Values:
        return self.inner.simulate(parameters, np.zeros_like(clusters), rng)

    def draw_missing(self, parameters: Parameters, values: Values, clusters: np.ndarray, rng: Random) -> Values:
        return self.inner.draw_missing(parameters, values, 0 * clusters, rng)

    def guess_missing(self, parameters: Parameters, values: Values, responsibilities: ByClusterAndRow) -> Values:
        return self.inner.guess_missing(parameters, values, np.ones_like(responsibilities[:1]))

    def entries(self) -> list[Entry]:
        return self.inner.entries()

    def profile(self, parameters: Parameters) -> Profile:
        return self.inner.profile(parameters)

    def rows_behind_entries(self, statistics: Statistics) -> Profile:
        return self.inner.rows_behind_entries(_pooled(statistics))

    def on_floor(self, parameters: Parameters, statistics: Statistics) -> Array:
        return self.inner.on_floor(parameters, _pooled(statistics))

    def residuals(self, parameters: Parameters, values: Values) -> dict[int, ByClusterAndRow]:
        return self.inner.residuals(parameters, values)

    def innovations(self, parameters: Parameters, values: Values) -> Values:
        return self.inner.innovations(parameters, values)


@pytree
class CommonExponential(Common, ExponentialFamily):
    inner: ExponentialFamily

    def natural(self, parameters: Parameters) -> Natural:
        return self.inner.natural(parameters)


@pytree
class CommonConjugate(CommonExponential, ConjugateFamily):
    inner: ConjugateFamily

    @property
    def n_normals(self) -> int:
        return self.inner.n_normals

    def gamma_shapes(self, statistics: Statistics, prior: Prior, active: Active) -> Parameters:
        return self.inner.gamma_shapes(_pooled(statistics), prior, _one(active))

    def draw(
        self, statistics: Statistics, previous: Parameters, prior: Prior, active: Active, variates: Variates
    ) -> Parameters:
        variates = variates._replace(normals=variates.normals[..., :1, :])
        return self.inner.draw(_pooled(statistics), previous, prior, _one(active), variates)

    def log_evidence(self, statistics: Statistics, previous: Parameters, prior: Prior) -> Array:
        return self.inner.log_evidence(_pooled(statistics), previous, prior)


@overload
def in_common(family: ConjugateFamily) -> CommonConjugate: ...
@overload
def in_common(family: Family) -> Common: ...
def in_common(family: Family) -> Common:
    """The family without a cluster effect, in the same tier."""
    if isinstance(family, ConjugateFamily):
        return CommonConjugate(family.columns, family)
    if isinstance(family, ExponentialFamily):
        return CommonExponential(family.columns, family)
    return Common(family.columns, family)
