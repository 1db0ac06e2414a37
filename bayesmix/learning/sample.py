"""The rows that a structure is learned on, in an order that depends on their cells alone."""

from collections.abc import Sequence

import numpy as np

from bayesmix.families.arrays import Rows
from bayesmix.families.base import Variable

TO_SEARCH = 16_000
"""The cells in a sample for the full search. A pass over them takes about as long as the calls that make it up."""

TO_SCREEN = 1_000_000
"""The cells in a sample that shows whether the stated model holds, which takes few passes."""

_LEAST_ROWS, _MOST_ROWS = 1000, 50_000


def _key(variables: Sequence[Variable], values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A scrambled number for each row, the same in any units, any coding of levels and any order of the columns."""
    key = np.zeros(len(weights))
    for variable in variables:
        cells = values[variable.position]
        if variable.levels:
            codes = np.nan_to_num(cells, nan=variable.levels).astype(int)
            place = np.bincount(codes, weights)[codes] / weights.sum()
        else:
            place = np.nan_to_num((cells - np.nanmin(cells)) / (np.nanmax(cells) - np.nanmin(cells)), nan=-1)
        key += np.sin(1 + 1000 * place)
    return key.round(8)


def learning_sample(variables: Sequence[Variable], rows: Rows, cells: int, seed: int) -> Rows:
    """All of a short table, and a systematic sample of a long one, in proportion to the weights."""
    values, weights = rows
    order = np.argsort(_key(variables, values, weights), kind="stable")
    size = np.clip(cells // len(variables), _LEAST_ROWS, _MOST_ROWS)
    if len(weights) <= size:
        return values[:, order], weights[order]
    points = (np.arange(size) + np.random.default_rng(seed).random()) * weights.sum() / size
    drawn, counts = np.unique(np.searchsorted(weights[order].cumsum(), points), return_counts=True)
    return values[:, order[drawn.clip(max=len(order) - 1)]], counts * min(weights.sum() / size, 1.0)
