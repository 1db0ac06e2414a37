"""Categorical columns with direct effects: a log-linear model whose associations are the same in every cluster."""

from collections.abc import Sequence
from itertools import combinations
from math import prod
from typing import NamedTuple

import numpy as np

from bayesmix.families.arrays import (
    TINY,
    Active,
    Array,
    Parameters,
    Profile,
    Statistics,
    namespace,
    normalise,
    pytree,
    side_by_side,
    static,
)
from bayesmix.families.base import LEAST_COUNT, LEAST_ROWS, ConjugateFamily, Site, Variates, identified_by
from bayesmix.families.categorical import concentration, log_beta
from bayesmix.families.cross_table import CrossTable
from bayesmix.families.entries import Entry, Quantity
from bayesmix.families.prior import Prior

LOG_ODDS_RATIO = Quantity("log_odds_ratio")

_CYCLES = 2  # of proportional fitting in one M-step, which the next carries on


class Factor(NamedTuple):
    """A table over some of the columns: one column, a correlated group, or the pair of a direct effect."""

    members: tuple[int, ...]
    shared: bool = False  # by the clusters
    is_effect: bool = False


@pytree
class LogLinear(CrossTable, ConjugateFamily):
    """A cell's probability is in proportion to the product of its factors, each with a Dirichlet prior.

    The factors overlap in their margins, so they are not identified one by one. The cells' probabilities are.
    """

    factors: tuple[Factor, ...] = static()
    prior_counts: Array | None = None  # as in `Categorical`

    @property
    def name(self) -> str:
        return f"linked{self.number}"

    @property
    def named(self) -> dict[str, Factor]:
        return {f"factor{number}": factor for number, factor in enumerate(self.factors, 1)}

    @property
    def groups(self) -> Sequence[Sequence[int]]:
        return [factor.members for factor in self.factors if len(factor.members) > 1 and not factor.is_effect]

    def n_parameters(self, k: int) -> int:
        """Each set of columns within a factor is a term, which counts k times if a cluster's own factor has it."""
        copies: dict[tuple[int, ...], int] = {}
        for members, shared, _ in self.factors:
            for size in range(1, len(members) + 1):
                for term in combinations(sorted(members), size):
                    copies[term] = max(copies.get(term, 1), 1 if shared else k)
        return sum(count * prod(self.levels[member] - 1 for member in term) for term, count in copies.items())

    @property
    def _tied(self) -> dict[str, Factor]:
        """The effects, and the factors that share a column with one. Each of the others is a margin by itself."""
        linked = {member for factor in self.factors if factor.is_effect for member in factor.members}
        return {name: factor for name, factor in self.named.items() if linked & {*factor.members}}

    def _product(self, tables: Parameters, factors: dict[str, Factor]) -> Array:
        by_cell = (tables[name][..., self.margin(factor.members).argmax(1)] for name, factor in factors.items())
        return prod(by_cell, start=np.ones((1, self.n_cells)))

    def _concentration(self, factor: Factor, prior: Prior) -> Array:
        cells, (first, *others) = self.margin(factor.members).shape[1], factor.members
        own = None if others or self.prior_counts is None else self.prior_counts[first, :cells]
        return concentration(prior, own, cells)

    def probabilities(self, parameters: Parameters) -> Array:
        product = self._product(parameters, self.named)
        return product / product.sum(-1, keepdims=True)

    def _total(self, factor: Factor, counts: Array) -> Array:
        """Counts (..., clusters, cells), added up to a factor's table."""
        total = counts @ self.margin(factor.members)
        return total.sum(-2, keepdims=True) if factor.shared else total

    def m_step(self, statistics: Statistics, previous: Parameters, prior: Prior | None, active: Active) -> Parameters:
        """Iterative proportional fitting (Deming and Stephan, 1940), with the prior's counts added to both sides."""
        xp, counts = namespace(statistics), self.counts(statistics)
        extra = {name: self._concentration(f, prior) - 1 if prior else np.zeros(1) for name, f in self.named.items()}
        rows = counts.sum(-1, keepdims=True) + TINY
        observed = {name: self._total(factor, counts) + extra[name] + TINY for name, factor in self.named.items()}
        tables = {name: previous.get(name, normalise(xp.ones_like(total))) for name, total in observed.items()}
        for name, factor in [*self.named.items()] * _CYCLES:
            fitted = self._total(factor, rows * self.probabilities(tables))
            scaled = observed[name] / (fitted / tables[name] + extra[name].sum())
            tables[name] = normalise(scaled / scaled.sum(-1, keepdims=True))
        return tables

    def gamma_shapes(self, statistics: Statistics, prior: Prior, active: Active) -> Parameters:
        counts = self.counts(statistics)
        shapes = {name: self._total(f, counts) + self._concentration(f, prior) for name, f in self.named.items()}
        for name, factor in self._tied.items():
            shapes[f"{name}_scale"] = 0 * shapes[name][..., :1] + self._concentration(factor, prior).sum()
        return shapes | {"exposure": counts.sum(-1, keepdims=True) + TINY}

    def draw(
        self, statistics: Statistics, previous: Parameters, prior: Prior, active: Active, variates: Variates
    ) -> Parameters:
        """Bayesian proportional fitting (Gelman and others, 1995).

        A Dirichlet table times a scale from its prior is a table of gammas. Given a gamma exposure for each cluster,
        the counts are then Poisson, and each factor is conjugate given the others.
        """
        gammas, tied = variates.gammas, self._tied
        tables = {name: previous[name] * gammas[f"{name}_scale"] for name in tied}
        # The factors that are not tied add the same multiple to every total, which cancels.
        exposure = gammas["exposure"] / self._product(tables, tied).sum(-1, keepdims=True)
        for name, factor in tied.items():
            expected = self._total(factor, exposure * self._product(tables, tied))
            tables[name] = gammas[name] / (1 + expected / tables[name]) + TINY**2
        drawn = {name: tables.get(name, gammas[name]) for name in self.named}
        return {name: normalise(table / table.sum(-1, keepdims=True)) for name, table in drawn.items()}

    def log_evidence(self, statistics: Statistics, previous: Parameters, prior: Prior) -> Array:
        counts, tied = self.counts(statistics), self._product(previous, self._tied)
        apart = [factor for name, factor in self.named.items() if name not in self._tied]
        cells_apart = prod(self.margin(factor.members).shape[1] for factor in apart)
        total = (counts * namespace(counts).log(cells_apart * tied / tied.sum(-1, keepdims=True))).sum((-2, -1))
        for factor in apart:
            before = self._concentration(factor, prior)
            total += (log_beta(before + self._total(factor, counts)) - log_beta(before)).sum(-1)
        return total

    def declare(self, site: Site, prior: Prior, active: Active) -> Parameters:
        from bayesmix.families.distributions import dist

        copies = {name: np.ones((1 if factor.shared else len(active), 1)) for name, factor in self.named.items()}
        return {n: site(n, dist.Dirichlet(copies[n] * self._concentration(f, prior))) for n, f in self.named.items()}

    def free(self, parameters: Parameters, statistics: Statistics) -> Parameters:
        counts, k = self.counts(statistics), len(statistics)
        rows = counts.sum(-1, keepdims=True)
        inside = (rows > LEAST_ROWS) & ((counts > LEAST_COUNT) | (rows * self.probabilities(parameters) > LEAST_COUNT))
        designs = []
        for factor in self.factors:
            margin = self.margin(factor.members)
            inside = inside & (self._total(factor, counts) > LEAST_COUNT)[:, margin.argmax(1)]
            designs.append(np.kron(np.ones((k, 1)) if factor.shared else np.eye(k), margin).reshape(*counts.shape, -1))
        chosen = identified_by(np.asarray(side_by_side([np.zeros((k, 1, 0)), *designs])), inside)
        masks = np.split(chosen, np.cumsum([own.shape[-1] for own in designs]))
        return {name: mask.reshape(parameters[name].shape) for name, mask in zip(self.named, masks, strict=False)}

    def constrain(self, parameters: Parameters) -> Parameters:
        return {name: parameters[name] / parameters[name].sum(-1, keepdims=True) for name in self.named}

    def _corners(self, factor: Factor, table: Array) -> list[Array]:
        """The four cells behind each odds ratio against the first levels: two on the diagonal, and two off it."""
        table = table.reshape(*table.shape[:-1], -1, self.levels[factor.members[1]])
        corners = table[..., 1:, 1:], table[..., :1, :1], table[..., 1:, :1], table[..., :1, 1:]
        return [corner.reshape(*table.shape[:-2], -1) for corner in namespace(table).broadcast_arrays(*corners)]

    def entries(self) -> list[Entry]:
        cells = [cell for factor in self.factors if factor.is_effect for cell in self.cells_of(factor.members)]
        return super().entries() + [
            Entry(max(cell)[0], LOG_ODDS_RATIO, "log odds ratio of", cell=cell)
            for cell in cells
            if all(level for _, level in cell)
        ]

    def profile(self, parameters: Parameters) -> Profile:
        blocks = [super().profile(parameters)]
        for name, factor in self.named.items():
            if factor.is_effect:
                a, b, c, d = self._corners(factor, namespace(parameters[name]).log(parameters[name]))
                blocks.append(a + b - c - d)
        return side_by_side(blocks)

    def rows_behind_entries(self, statistics: Statistics) -> Profile:
        """An odds ratio is finite if some cluster has rows in both cells of each diagonal (Mantel and Haenszel)."""
        behind = [super().rows_behind_entries(statistics)[..., : len(super().entries())]]
        for factor in (factor for factor in self.factors if factor.is_effect):
            a, b, c, d = self._corners(factor, self.counts(statistics) @ self.margin(factor.members))
            on, off = (np.minimum(*diagonal).sum(-2, keepdims=True) for diagonal in ((a, b), (c, d)))
            behind.append(np.minimum(on, off))
        return side_by_side(behind)
