"""Values that are likely to be errors, or codes for a missing cell that the user has not declared."""

import re
from collections.abc import Hashable

import numpy as np
import pandas as pd

from bayesmix.errors import DataError, listing
from bayesmix.table.cells import Cells
from bayesmix.table.levels import as_level

_CODE = re.compile(r"-[1-9]|-?(9+[5-9]|8{2,}|7{2,}|6{2,}|9{2,}\.9+)|-(\d)\2+|-100+|[789]")
"""How survey programs and codebooks write "refused", "not asked" and the like."""


def looks_like_code(value: float) -> bool:
    return bool(_CODE.fullmatch(f"{float(np.float32(value)):.7g}" if value % 1 else f"{value:.0f}"))


def _codes_at_top(distinct: np.ndarray, counts: np.ndarray, sign: int) -> np.ndarray:
    """The values at the top of a sorted column that look like codes, and that a wide gap parts from the rest."""
    candidates = 0
    while candidates < min(len(distinct) - 2, 9) and looks_like_code(sign * distinct[-1 - candidates]):
        candidates += 1
    for size in range(candidates, 0, -1):
        rest, most = distinct[:-size], counts[-size:].max()
        gap, span = distinct[-size] - rest[-1], np.ptp(rest)
        only_negatives = sign < 0 and rest[-1] <= 0 < distinct[-size]
        is_far = gap >= span / 2 or only_negatives or (most >= 5 and gap >= span / 10)
        # A skewed column has wide gaps of its own, but no heap beyond them, and no -9 if it has nothing else below 0.
        is_plain = (only_negatives and distinct[-size] >= 7) or (most >= 5 and gap >= span / 2 and len(rest) > 10)
        if is_plain or (is_far and gap >= 3 * np.diff(rest[-6:]).max()):
            return sign * distinct[-size:]
    return distinct[:0]


def _suspects(distinct: np.ndarray, counts: np.ndarray, among_words: bool) -> tuple[np.ndarray, bool]:
    """The numbers that may be codes, and whether that is sure enough to stop for."""
    if among_words:
        are_codes = all(looks_like_code(value) and (value < -1 or value > 90) for value in distinct)
        codes = distinct if are_codes else distinct[:0]
    else:
        low = _codes_at_top(-distinct[::-1], counts[::-1], -1)
        codes = np.concatenate([low[::-1], _codes_at_top(distinct[len(low) :], counts[len(low) :], 1)])
    if not len(codes) and 4 <= len(distinct) <= 12 and distinct[:3].tolist() == [-1, 1, 2]:
        return distinct[:1], False
    recurs = counts[np.isin(distinct, codes)].max(initial=0) >= 2
    is_worth_a_note = recurs or (len(distinct) <= 12 and (codes < 0).all())
    return codes if is_worth_a_note else codes[:0], recurs and not np.isin(codes, [7, 8, 9]).all()


def check_codes(cells: Cells, frequencies: np.ndarray) -> list[str]:
    """Stop at numbers such as -9 or 999 that recur, far from the other values. Those that may be real get a note."""
    if cells.is_category and not cells.written.labels:
        return []
    values, words = cells.parsed
    known = ~np.isnan(values)
    distinct, inverse = np.unique(values[known], return_inverse=True)
    codes, is_sure = _suspects(distinct, np.bincount(inverse, frequencies[known], len(distinct)), bool(words.any()))
    if not len(codes):
        return []
    labels = {code: label for code, label in cells.written.labels if code in codes.tolist()}
    shown = (f"{code:.10g}" + (f" ({labels[code]})" if code in labels else "") for code in np.round(codes, 3).tolist())
    finding = (
        f"Column {cells.name!r} has {', '.join(shown)} in rows {cells.rows(np.isin(values, codes))}, apart from its "
        "other values. If that is a code for a missing cell, list it in `missing`."
    )
    are_answers = len(labels) == len(codes) and all(
        label.lower().startswith(("other", "none")) for label in labels.values()
    )
    if is_sure and not are_answers:
        raise DataError(f"{finding} If it is a real value, give the column's type in `types`.")
    return [finding]


def refuse_new_codes(name: Hashable, values: np.ndarray, low: float, high: float, index: pd.Index) -> None:
    """Stop at a code that recurs among new rows, beyond all that a model's clusters could give."""
    distinct, counts = np.unique(values[(values < low) | (values > high)], return_counts=True)
    if codes := [value for value in distinct[counts >= 2] if looks_like_code(value)]:
        raise DataError(
            f"Column {name!r} has {listing(map(as_level, codes))} in rows "
            f"{listing(index[np.isin(values, codes)][:6].tolist())}, far from every cluster. If that is a code for a "
            "missing cell, empty those cells, or list it in `missing` when fitting."
        )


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
