"""Whether a structure makes sense for some columns, and whether a table's rows can estimate it."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

import numpy as np

from bayesmix.errors import DataError, listing
from bayesmix.families import FAMILIES
from bayesmix.families.arrays import Array
from bayesmix.families.base import Variable, positions
from bayesmix.families.transforms import KINDS, MOST_BEND
from bayesmix.model.logit import regression_terms
from bayesmix.model.mixture import FEW_ROWS
from bayesmix.model.structure import Structure

_LINKABLE = ("normal", "categorical")


def check_structure(structure: Structure, types: Mapping[Hashable, str]) -> None:
    """Refuse a structure that the modelled columns, which have these `types`, cannot have."""
    if structure.variance not in ("varying", "equal"):
        raise DataError(f"variance must be 'varying' or 'equal', not {structure.variance!r}.")
    for keyword, names in structure.names.items():
        if absent := [name for name in names if name not in types]:
            raise DataError(f"`{keyword}` takes modelled columns that vary, and {absent[0]!r} is not one.")
        if keyword in ("correlated", "direct_effects") and (odd := [n for n in names if types[n] not in _LINKABLE]):
            raise DataError(
                f"`{keyword}` takes normal and categorical columns, and {odd[0]!r} is {types[odd[0]]}. If it can be "
                "taken as one of those, say so in `types`."
            )
    _check_groups(structure, types)
    _check_effects(structure, types)
    _check_transforms(structure, types)
    _check_single_columns(structure, types)
    if types.keys() <= {*structure.common}:
        raise DataError("Every modelled column is `common`, so nothing is left to form clusters. Fit with k=1 instead.")


def _check_groups(structure: Structure, types: Mapping[Hashable, str]) -> None:
    grouped = structure.names["correlated"]
    if any(len(group) < 2 for group in structure.correlated) or len(set(grouped)) < len(grouped):
        raise DataError("Each `correlated` group needs two or more columns, and a column can be in one group only.")
    for group in structure.correlated:
        by_type = {types[name]: name for name in group}
        if len(by_type) > 1:
            raise DataError(
                f"A `correlated` group has one type, but {by_type['categorical']!r} is categorical and "
                f"{by_type['normal']!r} is normal. Join them in `direct_effects`, or change a type in `types`."
            )
        if len({name in structure.common for name in group}) > 1:
            raise DataError(f"Of the `correlated` group {listing(group)}, all columns or none must be `common`.")


def _check_effects(structure: Structure, types: Mapping[Hashable, str]) -> None:
    for pair, count in Counter(map(frozenset, structure.dependent_pairs)).items():
        if len(pair) < 2:
            raise DataError(f"{listing(pair)} cannot have a direct effect on itself.")
        if count > 1:
            raise DataError(
                f"The dependence of {listing(sorted(pair, key=str))} is stated twice. Give it once, in `correlated` "
                "or in `direct_effects`."
            )
    regressions: TopologicalSorter[Hashable] = TopologicalSorter()
    for parent, child in structure.direct_effects:
        if types[parent] == types[child] == "normal":
            regressions.add(child, parent)
    try:
        regressions.prepare()
    except CycleError as error:
        raise DataError(
            f"The `direct_effects` run in a circle: {listing(error.args[1], 10)}. The second column of a pair is "
            "regressed on the first, so turn one pair round."
        ) from None


def _check_transforms(structure: Structure, types: Mapping[Hashable, str]) -> None:
    for name, transform in structure.transforms.items():
        if transform not in KINDS[1:] and not (isinstance(transform, float) and abs(transform) <= MOST_BEND):
            raise DataError(
                f"Column {name!r} has the unknown transform {transform!r}. Choose {listing(KINDS[1:], 9)}, or a bend "
                f"between -{MOST_BEND} and {MOST_BEND}."
            )
        if not FAMILIES[types[name]].has_variance:
            raise DataError(
                f"Column {name!r} is {types[name]}, so it cannot be transformed. If it can be taken as normal, say so "
                "in `types`."
            )


def _check_single_columns(structure: Structure, types: Mapping[Hashable, str]) -> None:
    grouped = structure.names["correlated"]
    for name in structure.equal_variances:
        if not FAMILIES[types[name]].can_share_spread or name in grouped:
            raise DataError(f"`equal_variances` takes columns with a variance in no group, and {name!r} is not one.")
    if odd := [name for name in structure.overdispersed if types[name] != "poisson"]:
        raise DataError(f"`overdispersed` takes Poisson columns, and {odd[0]!r} is {types[odd[0]]}. Say so in `types`.")
    for name in structure.varying_slopes:
        kinds = {types[parent] for parent, child in structure.direct_effects if child == name}
        if kinds != {"normal"} or types[name] != "normal" or name in grouped or name in structure.common:
            raise DataError(
                f"`varying_slopes` takes normal columns whose parents in `direct_effects` are all normal, and that are "
                f"neither in a group nor common. {name!r} is not one."
            )


def check_rows(
    structure: Structure, variables: Sequence[Variable], values: np.ndarray, levels: Mapping[Hashable, Sequence[object]]
) -> None:
    """Refuse dependence that these rows cannot show. `levels` has each column's, for the messages."""
    named = {variable.name: variable for variable in variables}
    for a, b in structure.dependent_pairs:
        if np.isnan(values[named[a].position] + values[named[b].position]).all():
            raise DataError(f"No row has both {a!r} and {b!r}, so their dependence cannot be estimated.")
        for first, second in ((named[a], named[b]), (named[b], named[a])):
            if skipped := _levels_that_skip(first, second, values):
                where = listing(levels[first.name][level] for level in skipped)
                raise DataError(
                    f"No row has {second.name!r} where {first.name!r} is {where}, "
                    "so their dependence cannot be estimated. For a skipped question, leave the two independent, or "
                    "give the skipped answers a level of their own. Merge a rare level with another."
                )
    for child in dict.fromkeys(named[b].position for _, b in structure.direct_effects if not named[b].levels):
        parents = [named[a] for a, b in structure.direct_effects if named[b].position == child]
        cells = values[[child, *positions(parents)]]
        terms = regression_terms(cells[1:, ~np.isnan(cells).any(0)], tuple(parent.levels for parent in parents))
        if terms.shape[1] > len(terms) and _are_collinear(terms):
            raise DataError(
                f"The direct effects of {listing(parent.name for parent in parents)} on {variables[child].name!r} "
                "cannot be told apart: in the rows that have it, one parent is constant or repeats the others."
            )


def _levels_that_skip(first: Variable, second: Variable, values: np.ndarray) -> list[int]:
    """The levels of one column at which the other is never observed. A rare one does no harm in a joint table."""
    if not first.levels:
        return []
    known, has_second = ~np.isnan(values[first.position]), ~np.isnan(values[second.position])
    codes = values[first.position, known].astype(int)
    rows, with_second = (np.bincount(codes, weights, first.levels) for weights in (None, has_second[known]))
    return np.flatnonzero((with_second == 0) & (rows >= (FEW_ROWS if second.levels else 1))).tolist()


def _are_collinear(terms: Array) -> bool:
    reach = np.ptp(terms, 1, keepdims=True)
    return not reach.all() or np.linalg.eigvalsh(np.atleast_2d(np.corrcoef(terms / reach)))[0] < 1e-10
