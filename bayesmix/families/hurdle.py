"""Columns with a share of their rows at one value, and normal elsewhere: spending, cigarettes a day."""

from collections.abc import Sequence
from dataclasses import replace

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
    Statistics,
    Values,
    add_up,
    namespace,
    pytree,
    side_by_side,
)
from bayesmix.families.base import ConjugateFamily, Site, Variable, Variates, gather, positions
from bayesmix.families.categorical import Categorical
from bayesmix.families.entries import MEAN, SD, Entry, Quantity, binomial_variance
from bayesmix.families.normal import Normal
from bayesmix.families.prior import Prior

SHARE = Quantity("share", "probability", binomial_variance)


def commonest(cells: np.ndarray, weights: np.ndarray) -> float:
    distinct, inverse = np.unique(cells, return_inverse=True)
    return distinct[np.bincount(inverse, weights).argmax()]


def _written(number: float) -> str:
    return str(int(number) if number % 1 == 0 else float(number))


@pytree
class Hurdle(ConjugateFamily):
    """A two-level categorical `gate` and a normal `rest`, each of which does its own work."""

    kind = "hurdle"
    least_distinct = 3
    has_variance = can_share_spread = True
    prior_keys = Normal.prior_keys
    density_of = "a spike and numbers"
    spike: np.ndarray
    gate: Categorical
    rest: Normal

    @classmethod
    def measure(cls, variable: Variable, cells: np.ndarray, weights: np.ndarray) -> dict[str, float]:
        elsewhere = cells != (spike := commonest(cells, weights))
        return {"spike": spike} | Normal.measure(variable, cells[elsewhere], weights[elsewhere])

    @classmethod
    def build(cls, variables: Sequence[Variable], pooled: bool) -> Sequence["Hurdle"]:
        inner, (rest,) = np.arange(len(variables)), Normal.build(variables, pooled)
        rest = replace(rest, columns=inner + len(variables))
        return [cls(positions(variables), gather(variables, "spike"), Categorical(inner, 2), rest)]

    @classmethod
    def notes(cls, variable: Variable) -> list[str]:
        heap = _written(variable.constants["spike"])
        return [
            f"Column {variable.name!r} has a heap at {heap}, so it is a hurdle: its mean and sd are of the values "
            f"other than {heap}."
        ]

    def apart(self, values: Values) -> Values:
        """Each column as two: whether a cell is at the spike, and then its value if it is not."""
        cells = values[self.columns]
        xp, at_spike = namespace(cells, self.spike), cells == self.spike[:, None]
        return xp.concatenate([xp.where(xp.isnan(cells), np.nan, at_spike), xp.where(at_spike, np.nan, cells)])

    def halves(self, statistics: Statistics) -> list[tuple[ConjugateFamily, Statistics]]:
        return [(self.gate, statistics[..., : self.gate.width]), (self.rest, statistics[..., self.gate.width :])]

    @property
    def width(self) -> int:
        return self.gate.width + self.rest.width

    def n_parameters(self, k: int) -> int:
        return self.gate.n_parameters(k) + self.rest.n_parameters(k)

    def features(self, values: Values) -> Features:
        apart = self.apart(values)
        rest = self.rest.features(apart)
        return namespace(rest).concatenate([self.gate.features(apart), rest])

    def constant(self, values: Values) -> ByRow:
        return self.rest.constant(self.apart(values))

    def natural(self, parameters: Parameters) -> Natural:
        return side_by_side([self.gate.natural(parameters), self.rest.natural(parameters)])

    def m_step(self, statistics: Statistics, previous: Parameters, prior: Prior | None, active: Active) -> Parameters:
        gate, rest = (half.m_step(own, previous, prior, active) for half, own in self.halves(statistics))
        return gate | rest

    def gamma_shapes(self, statistics: Statistics, prior: Prior, active: Active) -> Parameters:
        gate, rest = (half.gamma_shapes(own, prior, active) for half, own in self.halves(statistics))
        return gate | rest

    def draw(
        self, statistics: Statistics, previous: Parameters, prior: Prior, active: Active, variates: Variates
    ) -> Parameters:
        gate, rest = (half.draw(own, previous, prior, active, variates) for half, own in self.halves(statistics))
        return rest | gate

    def log_evidence(self, statistics: Statistics, previous: Parameters, prior: Prior) -> Array:
        return add_up(half.log_evidence(own, previous, prior) for half, own in self.halves(statistics))

    def declare(self, site: Site, prior: Prior, active: Active) -> Parameters:
        return self.gate.declare(site, prior, active) | self.rest.declare(site, prior, active)

    def free(self, parameters: Parameters, statistics: Statistics) -> Parameters:
        gate, rest = (half.free(parameters, own) for half, own in self.halves(statistics))
        return gate | rest

    def constrain(self, parameters: Parameters) -> Parameters:
        return self.gate.constrain(parameters)

    def simulate(self, parameters: Parameters, clusters: np.ndarray, rng: np.random.Generator) -> Values:
        at_spike = self.gate.simulate(parameters, clusters, rng)
        return np.where(at_spike, self.spike[:, None], self.rest.simulate(parameters, clusters, rng))

    def guess_missing(self, parameters: Parameters, values: Values, responsibilities: ByClusterAndRow) -> Values:
        share = parameters["probabilities"][..., 1]
        return (share * self.spike + (1 - share) * self.rest.moments(parameters)[0]).T @ responsibilities

    def rows_behind_entries(self, statistics: Statistics) -> Profile:
        gate, rest = (half.rows_behind_entries(own) for half, own in self.halves(statistics))
        return np.concatenate([gate[..., ::2], rest], -1)

    def entries(self) -> list[Entry]:
        heaps = list(zip(self.columns, map(_written, self.spike), strict=True))
        return [
            *(Entry(column, SHARE, f"share at {heap}") for column, heap in heaps),
            *(Entry(column, MEAN, caption=f"mean if not {heap}") for column, heap in heaps),
            *(Entry(column, SD) for column in self.columns),
        ]

    def profile(self, parameters: Parameters) -> Profile:
        return side_by_side([parameters["probabilities"][..., 1], self.rest.profile(parameters)])

    def residuals(self, parameters: Parameters, values: Values) -> dict[int, ByClusterAndRow]:
        return dict(zip(self.columns, self.rest.residuals(parameters, self.apart(values)).values(), strict=True))

    def rows_behind_variances(self, statistics: Statistics) -> Array:
        return self.rest.rows_behind_variances(statistics[..., self.gate.width :])

    def on_floor(self, parameters: Parameters, statistics: Statistics) -> Array:
        return self.rest.on_floor(parameters, statistics[..., self.gate.width :])
