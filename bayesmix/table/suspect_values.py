"""Values that are likely to be errors, or codes for a missing cell that the user has not declared."""

import re

import numpy as np

from bayesmix.errors import DataError, listing
from bayesmix.table.cells import Cells
from bayesmix.table.levels import as_level, key

_CODE = re.compile(r"-[1-9]|-?(9+[5-9]|8{2,}|7{2,}|6{2,}|9{2,}\.9+)|-1{2,}|-100+|[89]")
"""How survey programs and codebooks write "refused", "not asked" and the like."""


def _looks_like_code(value: float) -> bool:
    return bool(_CODE.fullmatch(f"{float(np.float32(value)):.7g}" if value % 1 else f"{value:.0f}"))


def _codes_at_top(distinct: np.ndarray, counts: np.ndarray, sign: int) -> np.ndarray:
    """The values at the top of a sorted column that look like codes, and that a wide gap parts from the rest."""
    candidates = 0
    while candidates < min(len(distinct) - 2, 9) and _looks_like_code(sign * distinct[-1 - candidates]):
        candidates += 1
    for size in range(candidates, 0, -1):
        rest, rows = distinct[:-size], counts[-size:].sum()
        gap, span = distinct[-size] - rest[-1], np.ptp(rest)
        only_negatives = sign < 0 and rest[-1] <= 0 < distinct[-size]
        is_far = gap >= span / 2 or only_negatives or (rows >= 5 and gap >= span / 10)
        if rows >= 2 and is_far and gap >= 3 * np.diff(rest[-6:]).max():
            return sign * distinct[-size:]
    return distinct[:0]


def undeclared_codes(cells: Cells, frequencies: np.ndarray) -> np.ndarray:
    """Numbers such as -9 or 999 that recur, far from the other values. Among words, they need only recur."""
    values, words = cells.parsed
    known = ~np.isnan(values)
    distinct, inverse = np.unique(values[known], return_inverse=True)
    counts = np.bincount(inverse, frequencies[known], len(distinct))
    if words.any():
        all_codes = all(_looks_like_code(value) and (value < -1 or value > 90) for value in distinct)
        return distinct if all_codes and counts.sum() >= 2 else distinct[:0]
    low = _codes_at_top(-distinct[::-1], counts[::-1], -1)
    return np.concatenate([low[::-1], _codes_at_top(distinct[len(low) :], counts[len(low) :], 1)])


def check_codes(cells: Cells, frequencies: np.ndarray) -> list[str]:
    """Stop at likely codes for a missing cell. An 8 or a 9 is often a real score, so it gets a note."""
    if cells.is_category and not cells.written.labels:
        return []
    if not len(codes := undeclared_codes(cells, frequencies)):
        return []
    labels = {key(code): f" ({label})" for code, label in cells.written.labels}
    shown = ", ".join(f"{code:.10g}{labels.get(code, '')}" for code in np.round(codes, 3))
    finding = (
        f"Column {cells.name!r} has {shown} in rows {cells.rows(np.isin(cells.parsed[0], codes))}, apart from its "
        "other values. If that is a code for a missing cell, list it in `missing`."
    )
    if np.isin(codes, [8, 9]).all():
        return [finding]
    raise DataError(f"{finding} If it is a real value, give the column's type in `types`.")


def far_value_notes(cells: Cells, distinct: np.ndarray) -> list[str]:
    """A note on up to three values so far from the rest that they are likely to be errors."""
    if len(distinct) < 3:
        return []
    low, high = np.quantile(distinct, [0.2, 0.8])
    far = distinct[np.abs(distinct - (low + high) / 2) > 10 * (high - low)]
    if not 1 <= len(far) <= 3:
        return []
    return [
        f"Column {cells.name!r} has {listing(map(as_level, far))} in rows {cells.rows(np.isin(cells.parsed[0], far))}, "
        "far from its other values. Correct it if it is an error, or list it in `missing` if it is a code."
    ]
