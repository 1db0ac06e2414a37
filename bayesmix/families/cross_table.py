"""Categorical columns that depend on each other within a cluster, through the probabilities of their table's cells."""

from abc import abstractmethod
from collections.abc import Sequence
from itertools import combinations
from math import prod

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
    choose,
    namespace,
    normalise,
    outer,
    pytree,
    side_by_side,
    static,
)
from bayesmix.families.base import ConjugateFamily, EStep, ExponentialFamily, Site, Variates, has_part_of
from bayesmix.families.categorical import Categorical
from bayesmix.families.entries import PROBABILITY, Cell, Entry, Quantity
from bayesmix.families.prior import Prior

JOINT_PROBABILITY = Quantity("joint_probability", "probability")


@pytree
class CrossTable(ExponentialFamily):
    """The features say which columns are observed, and then the row's cell. A partial row is summed over its cells."""

    levels: tuple[int, ...] = static()
    number: int = static()

    @abstractmethod
    def probabilities(self, parameters: Parameters) -> Array:
        """Of the cells, as (..., clusters, cells)."""

    @property
    def n_cells(self) -> int:
        return prod(self.levels)

    @property
    def width(self) -> int:
        return len(self.levels) + self.n_cells

    @property
    def codes(self) -> np.ndarray:
        """Each column's level in each cell, as (columns, cells)."""
        return np.indices(self.levels).reshape(len(self.levels), self.n_cells)

    def levels_in(self, cells: Array) -> Values:
        """Each column's level in some cells."""
        return namespace(cells).asarray(self.codes)[:, cells]

    def margin(self, members: Sequence[int]) -> np.ndarray:
        """What adds the cells up to the table of some of the columns, as (cells, that table's cells)."""
        shape = [self.levels[member] for member in members]
        return 1.0 * (np.ravel_multi_index(tuple(self.codes[list(members)]), shape)[:, None] == np.arange(prod(shape)))

    def cells_of(self, members: Sequence[int]) -> list[Cell]:
        """The cells of `margin`."""
        codes = np.ndindex(*(self.levels[member] for member in members))
        return [tuple(zip(self.columns[list(members)], levels, strict=True)) for levels in codes]

    def counts(self, statistics: Statistics) -> Array:
        return statistics[..., len(self.levels) :]

    def compatible(self, values: Values) -> Array:
        """Which cells each row could be in, as (cells, rows)."""
        cells = values[self.columns][:, None]
        return ((cells == self.codes[..., None]) | namespace(cells).isnan(cells)).all(0)

    def is_partial(self, values: Values) -> ByRow:
        return has_part_of(values[self.columns])

    def features(self, values: Values) -> Features:
        xp, compatible = namespace(values), self.compatible(values)
        observed = ~xp.isnan(values[self.columns])
        return xp.concatenate([observed, compatible * (observed.any(0) / compatible.sum(0))])

    def natural(self, parameters: Parameters) -> Natural:
        probabilities = self.probabilities(parameters)
        return side_by_side([np.zeros(len(self.levels)), namespace(probabilities).log(probabilities)])

    def e_step(self, parameters: Parameters, values: Values) -> EStep:
        probabilities, compatible = self.probabilities(parameters), self.compatible(values)
        total, observed = probabilities @ compatible, ~namespace(values).isnan(values[self.columns])

        def statistics(shares: ByClusterAndRow) -> Statistics:
            return side_by_side(
                [shares @ observed.T, probabilities * ((shares * observed.any(0) / total) @ compatible.T)]
            )

        return namespace(total).log(total), statistics

    def _given(self, parameters: Parameters, values: Values) -> Array:
        """The probabilities of the cells given a row's observed levels, as (clusters, cells, rows)."""
        joint = self.probabilities(parameters)[..., None] * self.compatible(values)
        return joint / joint.sum(1, keepdims=True)

    def most_probable(self, cells: Array, responsibilities: ByClusterAndRow) -> Values:
        """Each column's most probable level, from each cluster's probabilities of the cells (clusters, cells, rows)."""
        mixed = (cells * responsibilities[:, None]).sum(0)
        guesses = [(self.margin([member]).T @ mixed).argmax(0) for member in range(len(self.levels))]
        return np.reshape(guesses, (len(self.levels), mixed.shape[1]))

    def draw_cells(self, parameters: Parameters, clusters: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        cells, probabilities = np.zeros(len(clusters), int), self.probabilities(parameters)
        for cluster, own in enumerate(probabilities):
            rows = clusters % len(probabilities) == cluster
            cells[rows] = rng.choice(self.n_cells, rows.sum(), p=normalise(own.astype(float)))
        return cells

    def simulate(self, parameters: Parameters, clusters: np.ndarray, rng: np.random.Generator) -> Values:
        return self.levels_in(self.draw_cells(parameters, clusters, rng))

    def draw_missing(self, parameters: Parameters, values: Values, clusters: np.ndarray, rng: Random) -> Values:
        given = self._given(parameters, values)
        own, rows = clusters % len(given), np.arange(len(clusters))
        return self.levels_in(choose(given[own, :, rows], rng))

    def guess_missing(self, parameters: Parameters, values: Values, responsibilities: ByClusterAndRow) -> Values:
        return self.most_probable(self._given(parameters, values), responsibilities)

    @property
    def groups(self) -> Sequence[Sequence[int]]:
        """The columns whose joint table is shown."""
        return [range(len(self.levels))]

    def entries(self) -> list[Entry]:
        singly = [
            Entry(column, PROBABILITY, level=level)
            for column, count in zip(self.columns, self.levels, strict=True)
            for level in range(count)
        ]
        cells = [cell for group in self.groups for cell in self.cells_of(group)]
        return singly + [Entry(max(cell)[0], JOINT_PROBABILITY, "probability of", cell=cell) for cell in cells]

    def profile(self, parameters: Parameters) -> Profile:
        shown = [*([member] for member in range(len(self.levels))), *self.groups]
        return self.probabilities(parameters) @ np.hstack([np.zeros((self.n_cells, 0)), *map(self.margin, shown)])

    def dependence(self, parameters: Parameters) -> dict[tuple[int, int], Array]:
        probabilities, excess = self.probabilities(parameters), {}
        for a, b in combinations(range(len(self.levels)), 2):
            table = (probabilities @ self.margin([a, b])).reshape(-1, self.levels[a], self.levels[b])
            excess[self.columns[a], self.columns[b]] = table - outer(table.sum(2), table.sum(1))
        return excess


@pytree
class Joint(CrossTable, ConjugateFamily):
    """A correlated group: a free table in each cluster, which is one categorical column with a level for each cell."""

    @property
    def name(self) -> str:
        return f"correlated{self.number}"

    @property
    def cells(self) -> Categorical:
        return Categorical(np.zeros(1, int), self.n_cells)

    def probabilities(self, parameters: Parameters) -> Array:
        return self.cells.profile(parameters)

    def n_parameters(self, k: int) -> int:
        return self.cells.n_parameters(k)

    def m_step(self, statistics: Statistics, previous: Parameters, prior: Prior | None, active: Active) -> Parameters:
        return self.cells.m_step(self.counts(statistics), previous, prior, active)

    def gamma_shapes(self, statistics: Statistics, prior: Prior, active: Active) -> Parameters:
        return self.cells.gamma_shapes(self.counts(statistics), prior, active)

    def draw(
        self, statistics: Statistics, previous: Parameters, prior: Prior, active: Active, variates: Variates
    ) -> Parameters:
        return self.cells.draw(self.counts(statistics), previous, prior, active, variates)

    def log_evidence(self, statistics: Statistics, previous: Parameters, prior: Prior) -> Array:
        return self.cells.log_evidence(self.counts(statistics), previous, prior)

    def declare(self, site: Site, prior: Prior, active: Active) -> Parameters:
        return self.cells.declare(site, prior, active)

    def free(self, parameters: Parameters, statistics: Statistics) -> Parameters:
        return self.cells.free(parameters, self.counts(statistics))

    def constrain(self, parameters: Parameters) -> Parameters:
        return self.cells.constrain(parameters)
