"""Columns that copy each other and rows that are repeated. Both make a table seem to have more clusters."""

from collections.abc import Hashable, Iterable

import numpy as np
import pandas as pd

from bayesmix.table.schema import Schema

_ROWS = 1000  # enough to tell a copy from a strong association
_LEAST_ROWS = 20  # below this, columns agree by chance
_BLOCK = 500  # columns compared at a time
_COPY = 0.999  # a rank correlation this high is a change of unit, with rounding


def _same_levels(values: np.ndarray, positions: list[int]) -> list[tuple[int, int]]:
    """Pairs of categorical columns that divide the rows in the same way."""
    first: dict[bytes, int] = {}
    pairs = [(first.setdefault(pd.factorize(values[j])[0].astype(np.int16).tobytes(), j), j) for j in positions]
    return [(a, b) for a, b in pairs if a != b]


def _same_order(values: np.ndarray, positions: list[int]) -> list[tuple[int, int]]:
    """Pairs of columns that rank the rows in the same or the opposite order."""
    sample = pd.DataFrame(values[positions, :: max(values.shape[1] // _ROWS, 1)].T)
    at_median = sample == sample.median()
    ranks = sample.mask(at_median & (at_median.mean() > 0.5)).rank(pct=True).to_numpy().T  # a heap would agree anyway
    seen = np.isfinite(ranks).astype(float)
    centred = np.nan_to_num(ranks - np.nansum(ranks, 1, keepdims=True) / np.maximum(seen.sum(1, keepdims=True), 1))
    pairs = []
    for start in range(0, len(positions), _BLOCK):
        block = slice(start, start + _BLOCK)
        norms = np.sqrt((centred[block] ** 2 @ seen.T) * (seen[block] @ centred.T**2))
        copies = (np.abs(centred[block] @ centred.T) > _COPY * norms) & (seen[block] @ seen.T >= _LEAST_ROWS)
        pairs += [(positions[start + a], positions[b]) for a, b in np.argwhere(copies) if start + a < b]
    return pairs


def copied_columns(schema: Schema, values: np.ndarray) -> list[tuple[int, int]]:
    if values.shape[1] < _LEAST_ROWS:
        return []
    columns = schema.columns
    categorical = [position for position, column in enumerate(columns) if column.levels]
    ordered = [position for position, column in enumerate(columns) if len(column.levels) != 2]
    return sorted({*_same_levels(values, categorical), *_same_order(values, ordered)})


def notes_on_copies(
    schema: Schema, copies: Iterable[tuple[int, int]], modelled: Iterable[tuple[Hashable, Hashable]]
) -> list[str]:
    names, together = list(schema.types), set(map(frozenset, modelled))
    pairs = [(names[a], names[b]) for a, b in copies if {names[a], names[b]} not in together]
    if not pairs:
        return []
    named = "; ".join(f"{b!r} copies {a!r}" for a, b in pairs[:5])
    return [
        f"Column {named}{'; ...' if len(pairs) > 5 else ''}, but for coding or rounding. The model takes them for "
        "independent evidence, which adds clusters. Name each copy in `exclude`."
    ]


def repeated_rows(schema: Schema, values: np.ndarray, repeats: np.ndarray) -> list[str]:
    """`values` are the distinct rows, and `repeats` how often each stands in the table."""
    share = 1 - len(repeats) / repeats.sum()
    if len(repeats) < _LEAST_ROWS or share < 0.25:
        return []
    numeric = [values[j] for j, column in enumerate(schema.columns) if column.type == "normal"]
    collision = np.prod([(pd.Series(cells).value_counts(True, dropna=False) ** 2).sum() for cells in numeric])
    has_fine_values = any(len(np.unique(cells)) > 0.9 * len(cells) for cells in numeric)
    if np.gcd.reduce(repeats) == 1 and not (has_fine_values or collision * repeats.sum() < 0.01):
        return []
    return [
        f"{share:.0%} of the rows repeat another row exactly, which chance does not explain. Each counts as new "
        "evidence, which adds clusters. If they are duplicates, drop them."
    ]
