"""Whether a model of categorical columns alone has parameters that its cell probabilities determine."""

from dataclasses import replace

import jax
import numpy as np

from bayesmix.families.arrays import choose
from bayesmix.families.categorical import Categorical
from bayesmix.families.cross_table import Joint
from bayesmix.families.ordinal import Ordinal
from bayesmix.inference.derivatives import Point, row_scores
from bayesmix.model.mixture import Mixture
from bayesmix.model.specification import Specification


def free_cells(levels: list[int]) -> float:
    """One less than the number of response patterns."""
    return float(np.exp(min(np.log(levels).sum(), 600)).round()) - 1


def _categorical_part(specification: Specification) -> Specification:
    kept = [variable for variable in specification.variables if variable.levels]
    structure = specification.structure.among({variable.name for variable in kept})
    variables = tuple(replace(variable, position=position) for position, variable in enumerate(kept))
    return Specification(variables, structure, specification.membership)


def is_identified(specification: Specification, k: int) -> bool:
    """Whether the Jacobian of the cell probabilities has full rank at a generic point (Goodman, 1974).

    A covariate or a numeric column identifies the clusters, unless that column is common.
    """
    common = specification.structure.common
    if len(specification.membership.columns) or any(
        not v.levels and v.name not in common for v in specification.variables
    ):
        return True
    specification = _categorical_part(specification)
    mixture, levels = specification.mixture, [variable.levels for variable in specification.variables]
    # A correlated group is one column with a level for each cell, and a common column tells nothing.
    free = [family.n_cells for family in mixture.families if isinstance(family, Joint)]
    free += [family.levels for family in mixture.families if isinstance(family, Categorical) for _ in family.columns]
    ordinal = [family for family in mixture.families if isinstance(family, Ordinal)]
    if not (mixture.noise or specification.structure.direct_effects or ordinal):
        return _of_independent_columns(free, k)
    if mixture.n_parameters(k) > free_cells(levels):
        return False
    free += [family.levels for family in ordinal for _ in family.columns]  # the clusters' rows have Vandermonde's rank
    return _meets_kruskal(free, k + bool(mixture.noise)) or _has_full_rank(mixture, levels, k)


def _has_full_rank(mixture: Mixture, levels: list[int], k: int) -> bool:
    rng, count = np.random.default_rng(0), mixture.n_parameters(k)
    patterns = 1.0 * rng.integers(levels, size=(20 * count, len(levels))).T
    statistics = mixture.started(rng.gamma(5.0, size=(k, mixture.width)))
    theta = mixture.m_step(statistics, {}, None, np.ones(k, bool))
    point = Point.of(mixture, theta, statistics, jax.tree.map(lambda array: np.ones(array.shape, bool), theta))
    scores = np.concatenate([block for _, block in row_scores(point, patterns)])
    return bool(np.linalg.matrix_rank(scores, rtol=1e-11) >= count)


def _of_independent_columns(levels: list[int], k: int) -> bool:
    n_parameters = k * (sum(levels) - len(levels) + 1) - 1
    if k == 1 or _meets_kruskal(levels, k):
        return True
    if n_parameters > free_cells(levels) or len(levels) < 3:
        return False
    rng = np.random.default_rng(0)
    rows = 20 * n_parameters
    profiles = [rng.dirichlet(np.full(count, 5.0), k) for count in levels]
    patterns = [choose(np.full((rows, count), 1 / count), rng) for count in levels]
    joint = np.prod([profile[:, cells] for profile, cells in zip(profiles, patterns, strict=True)], 0)
    responsibilities = (joint / joint.sum(0)).T
    features = np.concatenate([np.eye(count)[cells] for count, cells in zip(levels, patterns, strict=True)], 1)
    # These are the scores of the unnormalised model, whose one extra direction is the total probability.
    scores = (responsibilities[:, :, None] * features[:, None]).reshape(rows, -1)
    return bool(np.linalg.matrix_rank(scores) > n_parameters)


def _meets_kruskal(levels: list[int], k: int) -> bool:
    """A sufficient condition on a split of the columns in three (Allman, Matias and Rhodes, 2009)."""
    cells = [1, 1, 1]
    for count in sorted(levels, reverse=True):
        cells[cells.index(min(cells))] = min(min(cells) * count, k)
    return sum(cells) >= 2 * k + 2
