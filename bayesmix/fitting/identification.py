"""Whether a model of categorical columns alone has parameters that its cell probabilities determine."""

import numpy as np

from bayesmix.families.arrays import choose


def free_cells(levels: list[int]) -> float:
    """One less than the number of response patterns."""
    return float(np.exp(min(np.log(levels).sum(), 700)).round()) - 1


def is_identified(levels: list[int], k: int) -> bool:
    """Whether the Jacobian of the cell probabilities has full rank at a generic point (Goodman, 1974)."""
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
