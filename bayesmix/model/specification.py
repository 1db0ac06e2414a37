"""From columns and a structure to the mixture that models them."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Self, cast

import numpy as np

from bayesmix.errors import check_limit, listing
from bayesmix.families import FAMILIES
from bayesmix.families.base import Family, Variable, positions
from bayesmix.families.categorical import prior_counts
from bayesmix.families.common import in_common
from bayesmix.families.correlated import Correlated
from bayesmix.families.cross_table import Joint
from bayesmix.families.log_linear import Factor, LogLinear
from bayesmix.families.normal import Normal
from bayesmix.families.regression import Regression
from bayesmix.families.transforms import LEARNED, Transforms
from bayesmix.families.units import Units
from bayesmix.frozen import Frozen, freeze
from bayesmix.model.bends import Bends
from bayesmix.model.membership import Membership
from bayesmix.model.mixture import Mixture
from bayesmix.model.noise import Noise
from bayesmix.model.structure import Structure

type _Variables = list[Variable]

_COLLAPSED = 1e-5  # a cluster's standard deviation, as a share of the column's


def _measured(variable: Variable, column: np.ndarray, weights: np.ndarray, noise: bool) -> Variable:
    order = np.flatnonzero(~np.isnan(column))
    if not variable.levels:
        order = order[np.argsort(column[order])]  # each measure sorts the cells, which is then quick
    cells, weights = column[order], weights[order]
    constants = FAMILIES[variable.type].measure(variable, cells, weights)
    elsewhere = cells != constants.get("spike", np.nan)
    if noise:
        constants |= Noise.measure(cells[elsewhere])
    if variable.bend is not None or (noise and variable.transform == LEARNED):
        constants |= Transforms.without_strays(cells[elsewhere], weights[elsewhere])
    return replace(variable, constants={name: float(value) for name, value in constants.items()})


def _levels(variables: _Variables) -> tuple[int, ...]:
    levels = tuple(variable.levels for variable in variables)
    remedy = (
        f"The categorical columns {listing(v.name for v in variables)} are all joined. Join fewer, or merge levels."
    )
    check_limit("cells in a joint table", min(prod(levels), 10**18), remedy)
    return levels


@dataclass(frozen=True, eq=False)
class Specification(Frozen):
    """A model for any number of clusters: the modelled columns, their structure, and the model of membership."""

    variables: tuple[Variable, ...]
    structure: Structure
    membership: Membership
    safeguards: bool = True  # the floor under variances, and the penalty for tiny clusters

    @classmethod
    def measured(
        cls,
        variables: Sequence[Variable],
        structure: Structure,
        membership: Membership,
        values: np.ndarray,
        weights: np.ndarray,
    ) -> Self:
        """With each variable's constants taken from a table's rows."""
        measured = (_measured(v, values[v.position], weights, structure.noise) for v in variables)
        return cls(tuple(measured), structure, membership)

    def without_safeguards(self) -> Self:
        """With the floors so low that only a variance that has collapsed reaches them."""
        variables = [
            replace(v, constants={**v.constants, "floor": _COLLAPSED}) if "floor" in v.constants else v
            for v in self.variables
        ]
        return replace(self, variables=tuple(variables), safeguards=False)

    @cached_property
    def mixture(self) -> Mixture:
        families = [*self._dependent(), *self._independent()]
        noise = Noise.of(self.variables) if self.structure.noise else None
        bends = None
        if learned := [
            variable for variable in self.variables if variable.transform == LEARNED and variable.bend is None
        ]:
            bends = Bends(positions(learned), Transforms.of(learned).most_bend, np.zeros((1, len(learned))))
        stated_bends = sum(variable.bend is not None for variable in self.variables)
        return freeze(Mixture(self.membership, tuple(families), noise, bends, stated_bends, self.safeguards))

    @property
    def _pooled(self) -> bool:
        return self.structure.variance == "equal"

    def _among(self, names: Sequence[Hashable] | set[Hashable]) -> _Variables:
        return [variable for variable in self.variables if variable.name in names]

    def _is_common(self, variables: _Variables) -> bool:
        return variables[0].name in self.structure.common

    def _groups(self, variables: _Variables) -> Iterator[tuple[int, _Variables]]:
        """The correlated groups among some variables, each with its number."""
        for number, names in enumerate(self.structure.correlated, 1):
            if group := [variable for variable in variables if variable.name in names]:
                yield number, group

    def _singles(self, variables: _Variables) -> list[_Variables]:
        """The variables that are in no group: those with their own parameters, equal variances, and the common ones."""
        grouped = set(self.structure.names["correlated"])
        side_of = dict.fromkeys(self.structure.equal_variances, 1) | dict.fromkeys(self.structure.common, 2)
        sides = ([v for v in variables if v.name not in grouped and side_of.get(v.name, 0) == i] for i in range(3))
        return [side for side in sides if side]

    def _build(self, alike: _Variables) -> Sequence[Family]:
        """The families of some single variables of one type and side."""
        family_type = FAMILIES[alike[0].type]
        if alike[0].name in self.structure.equal_variances and not self._is_common(alike):
            return [replace(family, prefix="pooled_") for family in family_type.build(alike, True)]
        return family_type.build(alike, self._pooled)

    def _independent(self) -> Iterator[Family]:
        dependent = set().union(*self.structure.components)
        for side in self._singles([variable for variable in self.variables if variable.name not in dependent]):
            for kind in FAMILIES:
                if alike := [variable for variable in side if variable.type == kind]:
                    families = self._build(alike)
                    yield from map(in_common, families) if self._is_common(side) else families

    def _dependent(self) -> Iterator[Family]:
        linked = 0
        for names in self.structure.components:
            variables = self._among(names)
            if effects := [pair for pair in self.structure.direct_effects if pair[0] in names]:
                table = self._table([v for v in variables if v.levels], effects, linked := linked + 1)
                yield table if len(table.columns) == len(variables) else self._regression(variables, table, effects)
            else:
                ((number, group),) = self._groups(variables)
                family = (
                    Joint(positions(group), _levels(group), number) if group[0].levels else self._normal(group, number)
                )
                yield in_common(family) if self._is_common(group) else family

    def _normal(self, group: _Variables, number: int) -> Correlated:
        return Correlated(positions(group), Units.of(group), self._pooled, number)

    def _table(self, variables: _Variables, effects: Sequence[tuple[Hashable, Hashable]], number: int) -> LogLinear:
        place = {variable.name: index for index, variable in enumerate(variables)}
        margins = [group for _, group in self._groups(variables)]
        margins += [[variable] for side in self._singles(variables) for variable in side]
        factors = [Factor(tuple(place[v.name] for v in margin), self._is_common(margin)) for margin in margins]
        factors += [Factor((place[a], place[b]), shared=True, is_effect=True) for a, b in effects if b in place]
        return LogLinear(positions(variables), _levels(variables), number, tuple(factors), prior_counts(variables))

    def _regression(
        self, variables: _Variables, table: LogLinear, effects: Sequence[tuple[Hashable, Hashable]]
    ) -> Regression:
        normal = [variable for variable in variables if not variable.levels]
        blocks: list[tuple[_Variables, Normal]] = [(g, self._normal(g, number)) for number, g in self._groups(normal)]
        blocks += [(side, cast(Normal, self._build(side)[0])) for side in self._singles(normal)]
        normal = [variable for members, _ in blocks for variable in members]
        place = {variable.name: index for index, variable in enumerate(normal)}
        varying = self.structure.varying_slopes
        effects = sorted(((a, b) for a, b in effects if b in place), key=lambda effect: effect[1] in varying)

        parents = self._among({parent for parent, _ in effects})
        indicators = [(parent, level) for parent in parents for level in range(1, parent.levels)]
        terms = [*normal, *(parent for parent, _ in indicators)]
        slopes = [(place[b], index) for a, b in effects for index, term in enumerate(terms) if term.name == a]
        codes = dict(zip(table.columns, table.codes, strict=True))
        return Regression(
            columns=np.append(positions(normal), table.columns),
            units=Units.of(normal),
            blocks=tuple(block for _, block in blocks),
            table=table,
            children=np.array([child for child, _ in slopes]),
            parents=np.array([parent for _, parent in slopes]),
            indicators=np.array([(parent.position, level) for parent, level in indicators], int).reshape(-1, 2),
            design=np.array([codes[v.position] == level for v, level in indicators], float).reshape(-1, table.n_cells),
            common=tuple(self._is_common(members) for members, _ in blocks),
            n_varying=sum(child in varying for _, child in effects),
        )
