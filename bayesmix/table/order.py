"""Whether the levels of an ordinal column stand in an order that its model can rest on."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

from bayesmix.errors import DataError, listing
from bayesmix.table.cells import Cells
from bayesmix.table.levels import NO_ANSWER, Level, along_scale, key
from bayesmix.table.suspect_values import looks_like_code


def _off_the_scale(numbers: Sequence[float]) -> list[float]:
    """Codes such as 8 and 9 after 1 to 5, or -1 before them."""
    runs = np.split(numbers, np.flatnonzero(np.diff(numbers) > 1.5 * np.median(np.diff(numbers))) + 1)
    scale = max(runs, key=len)
    return [float(code) for run in runs if run is not scale and all(map(looks_like_code, run)) for code in run]


def _check_numbers(cells: Cells, numbers: list[float]) -> list[str]:
    if codes := _off_the_scale(numbers):
        raise DataError(
            f"Column {cells.name!r} is ordinal, but has {listing(f'{code:g}' for code in codes)} apart from its other "
            "levels. List a code for no answer in `missing`. If it is on the scale, name all the levels in `levels`."
        )
    if np.allclose(steps := np.diff(numbers), steps[0]):
        return []
    return [
        f"The levels of the ordinal column {cells.name!r} are taken as equal steps, although their numbers are not."
    ]


def check_order(cells: Cells, levels: tuple[Level, ...]) -> list[str]:
    """Refuse levels whose order is only the alphabet's, and answers that are on no scale. Returns any notes."""
    keys, named = [key(level) for level in levels], {key(level) for level in cells.known_levels}
    named |= {key(side) for pair in cells.written.labels if named & {*map(key, pair)} for side in pair}
    if named:
        if unplaced := [level for level in levels if key(level) not in named]:
            raise DataError(
                f"Column {cells.name!r} is ordinal, but `levels` gives no place to {listing(unplaced)}. Name each "
                "level there, or list it in `missing`."
            )
        return []
    if no_answers := [level for level in levels if NO_ANSWER.fullmatch(str(key(level)))]:
        raise DataError(
            f"Column {cells.name!r} is ordinal, but {listing(no_answers)} is on no scale. List it in `missing`, or "
            "give it a place in `levels`."
        )
    codes = {key(label): key(code) for code, label in cells.written.labels}
    numbers = [number for name in keys if not isinstance(number := codes.get(name, name), str)]
    if len(numbers) == len(keys) and all(a < b for a, b in pairwise(numbers)):
        return _check_numbers(cells, numbers)
    is_stated = isinstance(dtype := cells.series.dtype, pd.CategoricalDtype) and dtype.ordered
    if is_stated or along_scale(keys) in (keys, keys[::-1]):
        return []
    raise DataError(
        f"Column {cells.name!r} is ordinal, but the order of {listing(levels, 8)} is not known. Give it in `levels`."
    )
