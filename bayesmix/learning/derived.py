"""Columns that others nearly fix, such as a total, a ratio or an area.

What little of them is left is rounding and curvature, which clusters would model at a great gain in likelihood. So
they take no part in the search, and are common to the clusters given their parents.
"""

from dataclasses import replace

import numpy as np

from bayesmix.learning.candidate import begin, climb, structure_of
from bayesmix.learning.space import Space
from bayesmix.model.structure import Structure

_ROUNDS = 20  # the transforms that make a product into a sum are found slowly


def derived_columns(space: Space, finest: np.ndarray) -> Structure:
    """Those columns as `common`, with their transforms and numeric parents.

    Clusters that lie far apart also make columns look alike, so the relation must hold within the `finest` clusters.
    """
    whole = climb(space, begin(space, np.ones((1, len(space.weights)))), _ROUNDS)
    stated = {name for names in space.stated.names.values() for name in names}
    found = []
    for graph, state in zip(space.graphs, whole.graphs, strict=True):
        shares = (finest * space.weights)[:, space.copies.rows]
        is_fixed = graph.is_fixed(state) & (state.variance[0] <= graph.least(state.scale, shares).min(0) * (1 + 1e-6))
        found += [v.name for v, fixed in zip(graph.variables, is_fixed, strict=True) if fixed and v.name not in stated]
    learned, numeric = structure_of(space, whole), {v.name for v in space.variables if not v.levels}
    return Structure(
        direct_effects=tuple((a, b) for a, b in learned.direct_effects if b in found and a in numeric),
        transforms={name: bend for name, bend in learned.transforms.items() if name in found},
        common=tuple(found),
    )


def with_derived(structure: Structure, derived: Structure) -> Structure:
    return replace(
        structure,
        direct_effects=structure.direct_effects + derived.direct_effects,
        transforms={**structure.transforms, **derived.transforms},
        common=structure.common + derived.common,
    )
