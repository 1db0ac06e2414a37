"""The structures that the search may visit, given a table's rows and what the user has stated."""

from collections.abc import Collection, Hashable, Iterator
from dataclasses import dataclass, field, replace
from graphlib import TopologicalSorter
from itertools import product
from math import ceil
from typing import Self

import numpy as np

from bayesmix.families.arrays import Rows
from bayesmix.families.base import Variable, positions
from bayesmix.families.transforms import LEARNED
from bayesmix.learning.blocks import Block, OfFamily
from bayesmix.learning.counts import Count
from bayesmix.learning.forms import Form
from bayesmix.learning.graph import Graph
from bayesmix.learning.levels import Levels
from bayesmix.learning.parents import Links
from bayesmix.model.membership import Proportions
from bayesmix.model.mixture import FEW_ROWS
from bayesmix.model.noise import Noise
from bayesmix.model.specification import Specification
from bayesmix.model.structure import Structure

_WIDEST = 40  # numeric columns in one graph, whose cost grows with their square
_MOST_LEVELS = 12  # of a categorical column that is linked
_MOST_CONTRASTS = 60
_MOST_COPIES = 3  # the rows may multiply by this, to be summed over their missing parents
_LEAST_OBSERVED = 0.3  # share of the rows, in a column that is linked


@dataclass(frozen=True, eq=False)
class Copies:
    """A copy of each row for every way to fill in its missing categorical parents. The graphs see these."""

    rows: np.ndarray  # of which each is a copy, in order
    starts: np.ndarray  # where each row's copies begin
    filled: np.ndarray  # (levels, copies): those that were filled in

    @property
    def are_rows(self) -> bool:
        return len(self.rows) == len(self.starts)


@dataclass(frozen=True, eq=False)
class Space:
    """Every column is in a graph or among the levels, or else in a block, such as its family in the user's model."""

    variables: tuple[Variable, ...]
    stated: Structure
    values: np.ndarray
    weights: np.ndarray
    graphs: list[Graph]
    levels: Levels
    copies: Copies
    blocks: tuple[Block, ...]
    flat: np.ndarray | None  # the noise's log-density, unless there can be none
    _pairs: dict[tuple[int, int], Block] = field(default_factory=dict)

    @classmethod
    def of(
        cls, variables: tuple[Variable, ...], stated: Structure, sample: Rows, without: Collection[Hashable] = ()
    ) -> Self:
        """`variables` are measured for noise, and with a learned transform wherever one may be."""
        values, weights = sample
        kept = _keep_their_family(variables, stated)
        searched = [variable for variable in variables if variable.name not in without]
        numeric = [v for v in searched if v.name not in kept and not v.levels]
        discrete = [v for v in searched if v.name not in kept and v.type != "normal"]
        levels = _levels(discrete, stated, values, weights)
        parents = _possible_parents(discrete if any(v.type == "normal" for v in numeric) else [], stated, values)
        copies, completed = _copies(parents, levels, values)
        graphs = [
            _graph(alike, parents if number == 0 else [], stated, completed, len(variables))
            for number, alike in enumerate(_parts(numeric, stated, values))
        ]
        blocks: tuple[Block, ...] = (
            *_families([v for v in variables if v.name in kept and v.type != "poisson"], stated, values),
            *(_count(v, stated, values, len(variables)) for v in variables if v.type == "poisson"),
        )
        has_noise = stated.noise or any(not variable.levels for variable in variables)
        flat = np.asarray(Noise.of(searched).log_density(values)) if has_noise else None
        return cls(variables, stated, values, weights, graphs, levels, copies, blocks, flat)

    @property
    def n(self) -> float:
        return float(self.weights.sum())

    @property
    def candidates(self) -> int:
        """The pairs of columns."""
        return len(self.variables) * (len(self.variables) - 1) // 2

    def with_only(self, block: Block) -> Self:
        """With one block in place of the graphs and the levels."""
        levels = _levels([], self.stated, self.values, self.weights)
        copies, _ = _copies([], levels, self.values)
        return replace(self, graphs=[], levels=levels, copies=copies, blocks=(*self.blocks, block))

    def pair(self, pair: tuple[int, int]) -> Block:
        """Two of the `levels` columns with a direct effect."""
        if pair not in self._pairs:
            a, b = (self.variables[self.levels.positions[member]] for member in pair)
            (self._pairs[pair],) = _families(
                [a, b], replace(self.stated, direct_effects=((a.name, b.name),)), self.values
            )
        return self._pairs[pair]


def _families(variables: list[Variable], stated: Structure, values: np.ndarray) -> tuple[OfFamily, ...]:
    structure = replace(stated.among({variable.name for variable in variables}), noise=False)
    mixture = Specification(tuple(variables), structure, Proportions(np.zeros(0, int))).mixture
    return tuple(OfFamily(family, values) for family in mixture.families)


def _count(variable: Variable, stated: Structure, values: np.ndarray, candidates: int) -> Count:
    (poisson,), (wider,) = (
        _families([v], stated, values) for v in (variable, replace(variable, type="negative_binomial"))
    )
    return Count(poisson, wider, candidates)


def _keep_their_family(variables: tuple[Variable, ...], stated: Structure) -> set[Hashable]:
    """Columns of other types, and those tied to a stated group or to a stated pair of categorical columns."""
    types = {variable.name: variable.type for variable in variables}
    joined = {*stated.names["correlated"], *(b for _, b in stated.direct_effects if types[b] == "categorical")}
    others = {name for name, kind in types.items() if kind not in ("normal", "hurdle", "categorical")}
    return others.union(*(component for component in stated.components if component & joined))


def _levels(variables: list[Variable], stated: Structure, values: np.ndarray, weights: np.ndarray) -> Levels:
    def indicators(variable: Variable) -> np.ndarray:
        cells = values[variable.position]
        if variable.levels:
            return cells == np.arange(variable.levels)[:, None]
        return np.array([cells == variable.constants["spike"], cells != variable.constants["spike"]]) & ~np.isnan(cells)

    stacked = np.vstack([np.zeros((0, len(weights))), *map(indicators, variables)])
    membership = np.eye(len(variables)).repeat([variable.levels or 2 for variable in variables], 1)
    skips = membership @ (stacked @ (membership @ stacked).T == 0) > 0  # a level at which the other is never observed
    linkable = np.array([0 < variable.levels <= _MOST_LEVELS for variable in variables], bool)
    common = np.array([variable.name in stated.common for variable in variables], bool)
    may_pair = np.outer(linkable, linkable) & ~skips & ~skips.T
    return Levels(positions(variables), stacked, membership, weights, common, may_pair)


def _possible_parents(variables: list[Variable], stated: Structure, values: np.ndarray) -> list[Variable]:
    """The stated categorical parents, and as many others as are cheap, those with the fewest gaps first."""
    required = {parent for parent, _ in stated.direct_effects}
    parents, copies = list[Variable](), np.ones(values.shape[1])
    for variable in sorted(
        variables, key=lambda v: (v.name not in required, np.isnan(values[v.position]).sum(), v.levels)
    ):
        more = copies * np.where(np.isnan(values[variable.position]), variable.levels, 1)
        contrasts = sum(parent.levels - 1 for parent in parents) + variable.levels - 1
        is_cheap = 0 < variable.levels <= _MOST_LEVELS and more.mean() <= _MOST_COPIES and contrasts <= _MOST_CONTRASTS
        if is_cheap or variable.name in required:
            parents, copies = [*parents, variable], more
    return parents


def _copies(parents: list[Variable], levels: Levels, values: np.ndarray) -> tuple[Copies, np.ndarray]:
    """With the copies' values."""
    rows, completed = np.arange(values.shape[1]), values
    for parent in parents:
        if (missing := np.isnan(completed[parent.position])).any():
            repeats = np.where(missing, parent.levels, 1)
            rows, completed = rows.repeat(repeats), completed.repeat(repeats, 1)
            completed[parent.position, missing.repeat(repeats)] = np.tile(np.arange(parent.levels), missing.sum())
    columns, places = np.nonzero(levels.membership)
    owner, level = levels.positions[columns], places - np.searchsorted(columns, columns)
    filled = np.isnan(values[owner][:, rows]) & (completed[owner] == level[:, None])
    return Copies(rows, np.unique(rows, return_index=True)[1], 1.0 * filled), completed


def _parts(numeric: list[Variable], stated: Structure, values: np.ndarray) -> Iterator[list[Variable]]:
    """A wide table's numeric columns in several graphs: those alike together, and stated links in the first."""
    if len(numeric) <= _WIDEST:
        yield from [numeric] if numeric else []
        return
    from scipy.cluster.hierarchy import leaves_list, linkage

    cells = values[positions(numeric)]
    centred = np.nan_to_num(cells - np.nanmedian(cells, 1, keepdims=True))
    centred /= np.linalg.norm(centred, axis=1, keepdims=True) + 1e-300
    apart = 1 - np.abs(centred @ centred.T)[np.triu_indices(len(numeric), 1)]
    linked = set(stated.names["direct_effects"])
    ordered = sorted(
        (numeric[j] for j in leaves_list(linkage(apart.clip(0), "average"))), key=lambda v: v.name not in linked
    )
    size = max(ceil(len(ordered) / ceil(len(ordered) / _WIDEST)), len(linked))
    yield from (ordered[start : start + size] for start in range(0, len(ordered), size))


def _graph(
    numeric: list[Variable], parents: list[Variable], stated: Structure, values: np.ndarray, columns: int
) -> Graph:
    spikes = np.array([[variable.constants.get("spike", np.nan)] for variable in numeric])
    cells = np.where(values[positions(numeric)] == spikes, np.nan, values[positions(numeric)])
    indicators = [1.0 * (values[parent.position] == np.arange(parent.levels)[:, None]) for parent in parents]
    contrasts = [np.linalg.qr((own[1:] - own[1:].mean(1, keepdims=True)).T)[0].T for own in indicators]
    terms = [*numeric, *(parent for parent, own in zip(parents, contrasts, strict=True) for _ in own)]

    observed = 1.0 * ~np.isnan(cells)
    linkable = np.array([v.type == "normal" for v in numeric]) & (observed.mean(1) >= _LEAST_OBSERVED)
    seen = [
        (observed @ own.T).min(1, keepdims=True).repeat(len(c), 1) >= 1
        for own, c in zip(indicators, contrasts, strict=True)
    ]
    allowed = np.hstack([(observed @ observed.T >= FEW_ROWS) & linkable, *seen]) & linkable[:, None]
    allowed[[variable.name in stated.varying_slopes for variable in numeric], len(numeric) :] = False
    effects = set(stated.direct_effects)
    required = np.reshape(
        [(parent.name, child.name) in effects for child, parent in product(numeric, terms)], allowed.shape
    )
    sorter: TopologicalSorter[Hashable] = TopologicalSorter()
    for parent, child in stated.direct_effects:
        sorter.add(child, parent)
    depth = {name: place for place, name in enumerate(sorter.static_order())}
    links = Links(
        allowed=(allowed | required) & (np.eye(len(numeric), len(terms)) == 0),
        required=required,
        depth=np.array([depth.get(variable.name, np.inf) for variable in numeric]),
        owner=positions(terms),
        candidates=columns * (columns - 1) // 2,
    )
    return Graph(
        variables=numeric,
        cells=cells,
        contrasts=np.vstack([cells[:0], *contrasts]) * cells.shape[1] ** 0.5,
        links=links,
        allowed_forms=np.array([_allowed_forms(variable, stated) for variable in numeric]).T,
        may_bend=np.array([variable.transform == LEARNED and variable.bend is None for variable in numeric]),
        given=np.zeros(len(numeric), bool),
        must_bend=np.array([variable.name in stated.transforms for variable in numeric]),
    )


def _allowed_forms(variable: Variable, stated: Structure) -> list[bool]:
    name, children = variable.name, [child for _, child in stated.direct_effects]
    if name in stated.common:
        return [form == Form.COMMON for form in Form]
    if name in stated.varying_slopes:
        return [form == Form.OWN_SLOPES for form in Form]
    if stated.variance == "equal" or name in stated.equal_variances:
        return [form == Form.EQUAL_VARIANCE for form in Form]
    # A hurdle's gate has its own form, and a stated effect is the same in every cluster.
    return [variable.type == "normal", True, True, name not in children]
