"""Columns with a share of their rows at one value, and normal elsewhere: spending, cigarettes a day."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from bayesmix.families.arrays import Array, Parameters, namespace, pytree
from bayesmix.families.base import Entry, Family, Site, Variates
from bayesmix.families.categorical import Categorical
from bayesmix.families.normal import Normal
from bayesmix.families.prior import Prior


def _apart(cells: Array, spike: Array) -> Array:
    """Each column as two: whether a cell is at the spike, and then its value if it is not."""
    xp = namespace(cells, spike)
    at_spike = cells == spike[:, None]
    return xp.concatenate([xp.where(xp.isnan(cells), np.nan, at_spike), xp.where(at_spike, np.nan, cells)])


@pytree
class Hurdle(Family):
    """A two-level categorical `gate` and a normal `rest`, each of which does its own work."""

    kind = "hurdle"
    least_distinct = 3
    spike: Array
    gate: Categorical
    rest: Normal

    @classmethod
    def build(cls, columns: Array, values: Array, weights: Array, pooled: bool) -> Sequence["Hurdle"]:
        def commonest(cells: Array) -> float:
            distinct, inverse = np.unique(cells[~np.isnan(cells)], return_inverse=True)
            return distinct[np.bincount(inverse, weights[~np.isnan(cells)]).argmax()]

        spike, inner = np.array([commonest(values[column]) for column in columns]), np.arange(len(columns))
        (rest,) = Normal.build(inner + len(columns), _apart(values[columns], spike), weights, pooled)
        return [cls(columns, spike, Categorical(inner, 2), rest)]

    @classmethod
    def restore(cls, columns: Array, constants: Parameters, levels: tuple[int, ...], pooled: bool, number: int) -> Self:
        inner = np.arange(len(columns))
        rest = Normal.restore(inner + len(columns), constants, levels, pooled, number)
        return cls(columns, constants["spike"].reshape(len(columns)), Categorical(inner, 2), rest)

    def constants(self) -> Parameters:
        return {"spike": self.spike} | self.rest.constants()

    def apart(self, values: Array) -> Array:
        return _apart(values[self.columns], self.spike)

    def halves(self, statistics: Array) -> list[tuple[Family, Array]]:
        return [(self.gate, statistics[..., : self.gate.width]), (self.rest, statistics[..., self.gate.width :])]

    @property
    def width(self) -> int:
        return self.gate.width + self.rest.width

    def n_parameters(self, k: int) -> int:
        return self.gate.n_parameters(k) + self.rest.n_parameters(k)

    def features(self, values: Array) -> Array:
        apart = self.apart(values)
        return namespace(apart).concatenate([self.gate.features(apart), self.rest.features(apart)])

    def constant(self, values: Array) -> Array:
        return self.rest.constant(self.apart(values))

    def natural(self, parameters: Parameters) -> Array:
        blocks = [self.gate.natural(parameters), self.rest.natural(parameters)]
        return namespace(*blocks).concatenate(blocks, -1)

    def m_step(self, statistics: Array, previous: Parameters, prior: Prior | None, active: Array) -> Parameters:
        gate, rest = (half.m_step(own, previous, prior, active) for half, own in self.halves(statistics))
        return gate | rest

    def gamma_shapes(self, statistics: Array, prior: Prior, active: Array) -> Parameters:
        gate, rest = (half.gamma_shapes(own, prior, active) for half, own in self.halves(statistics))
        return gate | rest

    def draw(
        self, statistics: Array, previous: Parameters, prior: Prior, active: Array, variates: Variates
    ) -> Parameters:
        gate, rest = (half.draw(own, previous, prior, active, variates) for half, own in self.halves(statistics))
        return rest | gate

    def log_evidence(self, statistics: Array, previous: Parameters, prior: Prior) -> Array:
        return sum(half.log_evidence(own, previous, prior) for half, own in self.halves(statistics))

    def declare(self, site: Site, prior: Prior, active: Array) -> Parameters:
        return self.gate.declare(site, prior, active) | self.rest.declare(site, prior, active)

    def free(self, parameters: Parameters, statistics: Array) -> Parameters:
        gate, rest = (half.free(parameters, own) for half, own in self.halves(statistics))
        return gate | rest

    def constrain(self, parameters: Parameters) -> Parameters:
        return self.gate.constrain(parameters)

    def simulate(self, parameters: Parameters, clusters: Array, rng: np.random.Generator) -> Array:
        at_spike = self.gate.simulate(parameters, clusters, rng)
        return np.where(at_spike, self.spike[:, None], self.rest.simulate(parameters, clusters, rng))

    def expected(self, parameters: Parameters, responsibilities: Array) -> Array:
        share = parameters["probabilities"][..., 1]
        return (share * self.spike + (1 - share) * self.rest.moments(parameters)[0]).T @ responsibilities

    def rows_behind_entries(self, statistics: Array) -> Array:
        gate, rest = (half.rows_behind_entries(own) for half, own in self.halves(statistics))
        return np.concatenate([gate[..., ::2], rest], -1)

    def entries(self) -> list[Entry]:
        shares = [Entry(column, "share", at=spike) for column, spike in zip(self.columns, self.spike, strict=True)]
        return shares + [Entry(column, parameter) for parameter in ("mean", "sd") for column in self.columns]

    def profile(self, parameters: Parameters) -> Array:
        blocks = [parameters["probabilities"][..., 1], self.rest.profile(parameters)]
        return namespace(*blocks).concatenate(blocks, -1)

    def residuals(self, parameters: Parameters, values: Array) -> Array:
        return self.rest.residuals(parameters, self.apart(values))

    def rows_behind_variances(self, statistics: Array) -> Array:
        return self.rest.rows_behind_variances(statistics[..., self.gate.width :])

    def on_floor(self, parameters: Parameters) -> Array:
        return self.rest.on_floor(parameters)
