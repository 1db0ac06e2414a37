"""Numbers as people write them: `1,234.5`, `1.234,5`, `12%`, `$40`, `70 kg`."""

import re
from collections.abc import Hashable

import numpy as np
import pandas as pd

from bayesmix.errors import DataError, listing

_UNIT = r"[$€£¥₹%]"
_SUFFIX = r"(?<=[0-9])( [^\W\d_]{1,8}|kg|[cmk]m|°[CF])$"  # a unit, if a whole column has no other
_GROUPERS = " \u00a0\u202f'\u2019"


def _pattern(decimal: str) -> str:
    point, group = re.escape(decimal), f"[{_GROUPERS}{',' if decimal == '.' else '.'}]"
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{2,3}})*{group}[0-9]{{3}})"
    return rf"[+-]?(?:{whole}(?:{point}[0-9]*)?|{point}[0-9]+)(?:[eE][+-]?[0-9]+)?"


def _bare(text: pd.Series) -> pd.Series:
    """Without units, and with a plain minus sign for the typographer's and the accountant's."""
    text = text.str.replace(rf"[ \xa0]*{_UNIT}[ \xa0]*", "", regex=True).str.replace("\u2212", "-")
    return text.str.replace(r"^\((.*[.,].*)\)$", r"-\1", regex=True)


def _read(bare: pd.Series, decimal: str) -> pd.Series:
    digits = bare.where(bare.str.fullmatch(_pattern(decimal)))
    digits = digits.str.replace(f"[{_GROUPERS}{',' if decimal == '.' else '.'}]", "", regex=True)
    return digits.str.replace(decimal, ".").astype(float)


def decimal_marks(text: pd.Series) -> set[str]:
    """The decimal marks that some cell can only be read with."""
    bare = _bare(text)
    point, comma = (bare.str.fullmatch(_pattern(decimal)) for decimal in ".,")
    return {mark for mark, only in ((".", point & ~comma), (",", comma & ~point)) if only.any()}


def parse(text: pd.Series, column: Hashable, decimal: str | None = None) -> np.ndarray:
    """Read one column's distinct texts as numbers, with NaN for those that are not.

    The column's own cells settle the decimal mark where they can, and `decimal` where they cannot.
    """
    if text.str.fullmatch(r"-?[0-9]+(\.[0-9]+)?").all() and decimal != ",":  # the usual case, and much the quickest
        return text.astype(float).to_numpy()
    suffixes = text.str.extract(_SUFFIX, expand=False).dropna()
    has_unit = len(suffixes) > len(text) / 2 and suffixes.nunique() == 1
    bare = _bare(text.str.replace(_SUFFIX, "", regex=True) if has_unit else text)
    point, comma = _read(bare, "."), _read(bare, ",")
    if point.count() != comma.count():
        numbers = point if point.count() > comma.count() else comma
    else:
        numbers = comma if decimal == "," else point
        unclear = text[point.notna() & comma.notna() & bare.str.contains(",")]
        if decimal is None and len(unclear) and point.count() > len(text) / 2:
            raise DataError(
                f"In column {column!r}, the comma in {listing(unclear, 3)} may mark decimals or thousands. "
                "Say which mark is the decimal one (`decimal` when reading a file), or remove the separators."
            )
    units = set(text[numbers.notna()].str.extract(f"({_UNIT})", expand=False).dropna())
    if "%" in units and ((numbers.fillna(0) != 0) & ~text.str.contains("%")).any():
        raise DataError(f"Column {column!r} mixes percentages with plain numbers. Write them all one way.")
    if len(units) > 1:
        raise DataError(f"Column {column!r} mixes the units {listing(sorted(units))}. Convert it to one of them.")
    return numbers.to_numpy(float, na_value=np.nan)
