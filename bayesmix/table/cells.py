"""One column's cells, cleaned: what is missing, what is a number, and which spellings are one level."""

import re
import unicodedata
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from bayesmix.errors import DataError, listing
from bayesmix.table import numbers

type Level = str | int | float | bool

BLANKS = frozenset({"", "na", "n/a", "#n/a", ".", "nan", "<na>", "null", "#null!"})
"""Text that means a missing cell in any column, in lower case. `None` is not here: it is often a real answer."""

NUMERIC_BLANKS = frozenset({"-", "--", "\u2013", "\u2014", "?", ".."})
"""Text that means a missing cell in a column whose other cells are all numbers."""

_PLAIN_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)")


def as_level(value: object) -> Level:
    """A cell as a plain Python value, with whole numbers as integers."""
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, int | np.integer):
        return int(value)
    if isinstance(value, float | np.floating):  # through text, so that a float32 keeps the digits that it shows
        return int(value) if float(value).is_integer() else float(str(value))
    return str(value).strip()


def key(value: object) -> str | float:
    """What two spellings of one level have in common: 1, 1.0 and "1", or "Male" and "male. "."""
    text = " ".join(unicodedata.normalize("NFKC", str(as_level(value))).casefold().split())
    return float(text) if _PLAIN_NUMBER.fullmatch(text) else text.rstrip(".") or text


@dataclass(frozen=True)
class Cells:
    """A column, with the user's codes for a missing cell."""

    series: pd.Series
    missing: tuple[Level, ...] = ()

    @property
    def name(self) -> Hashable:
        return self.series.name

    @property
    def has_number_dtype(self) -> bool:
        return pd.api.types.is_any_real_numeric_dtype(self.series)

    @property
    def is_category(self) -> bool:
        return isinstance(self.series.dtype, pd.CategoricalDtype)

    def rows(self, where: np.ndarray) -> str:
        """The first rows of a mask, for a message."""
        return listing(self.series.index[where][:6].tolist())

    @cached_property
    def distinct(self) -> tuple[np.ndarray, list[Level]]:
        """Each cell's index into the distinct spellings, or -1 if it is missing, and those spellings."""
        try:
            codes, found = pd.factorize(self.series, sort=self.is_category)
        except TypeError:
            raise DataError(f"Column {self.name!r} holds lists or other containers. Leave it out.") from None
        spellings = [as_level(value) for value in np.asarray(found, None if self.has_number_dtype else object)]
        blanks = {key(code) for code in self.missing} | ({""} if self.is_category else BLANKS)
        kept = np.array([key(spelling) not in blanks for spelling in spellings], bool)
        renumbered = np.append(np.where(kept, kept.cumsum() - 1, -1), -1)
        return renumbered[codes], [spelling for spelling, keep in zip(spellings, kept, strict=True) if keep]

    @cached_property
    def parsed(self) -> tuple[np.ndarray, np.ndarray]:
        """Each cell as a number or NaN, and which cells hold something else."""
        if self.has_number_dtype:
            values, words = self.series.to_numpy(float, na_value=np.nan), np.zeros(len(self.series), bool)
        else:
            codes, spellings = self.distinct
            text = pd.Series([str(int(s) if isinstance(s, bool) else s) for s in spellings], dtype=str)
            read = numbers.parse(text, self.name)
            written = np.array([isinstance(spelling, str) for spelling in spellings], bool)
            read = np.where(written, read, [np.nan if isinstance(s, str) else s for s in spellings])
            values = np.append(read, np.nan)[codes]
            words = np.append(np.isnan(read) & ~text.isin(NUMERIC_BLANKS), False)[codes]
        if coded := [code for code in map(key, self.missing) if isinstance(code, float)]:
            coded += np.array(coded).astype(np.float32).tolist() if self.series.dtype == np.float32 else []
            values = np.where(np.isin(values, coded), np.nan, values)
        return values, words

    def gaps(self) -> np.ndarray:
        """Which cells are missing."""
        return np.isnan(self.parsed[0]) if self.is_numeric and not self.is_category else self.distinct[0] < 0

    def numbers(self) -> np.ndarray:
        """The cells as finite numbers or NaN, or a `DataError` that names those that are neither."""
        values, words = self.parsed
        if words.any():
            raise DataError(
                f"Column {self.name!r} should hold numbers, but has {listing(map(str, self.series[words].unique()))} "
                f"in rows {self.rows(words)}. Correct them, list them in `missing`, "
                "or make the column categorical with `types`."
            )
        if np.isinf(values).any():
            raise DataError(
                f"Column {self.name!r} is infinite in rows {self.rows(np.isinf(values))}. "
                "Correct those cells or make them missing."
            )
        return values

    def _spellings(self) -> tuple[np.ndarray, list[Level]]:
        """As `distinct`, but text that is all numbers counts as those numbers."""
        if self.is_category or self.series.dtype == bool or not self.is_numeric:
            return self.distinct
        return (self if self.has_number_dtype else Cells(pd.Series(self.numbers()))).distinct

    @property
    def is_numeric(self) -> bool:
        """Whether every cell that is not missing is a number."""
        if self.has_number_dtype:
            return True
        values, words = self.parsed
        return not (words.any() or np.isnan(values).all() or any(isinstance(s, bool) for s in self.distinct[1]))

    def levels(self) -> dict[Level, list[Level]]:
        """The levels in order, each with all its spellings. A level takes its commonest spelling."""
        codes, spellings = self._spellings()
        if self.is_category:
            return {spelling: [spelling] for spelling in spellings}
        groups: dict[str | float, list[Level]] = {}
        for index in np.argsort(-np.bincount(codes[codes >= 0], minlength=len(spellings)), kind="stable"):
            groups.setdefault(key(spellings[index]), []).append(spellings[index])
        return {
            groups[name][0]: groups[name] for name in sorted(groups, key=lambda name: (isinstance(name, str), name))
        }

    def codes(self, levels: Sequence[Level], strict: bool = True) -> np.ndarray:
        """Each cell's position in `levels`, or NaN. A cell that is none of them is a `DataError` if `strict`."""
        exact = {repr(level): code for code, level in reversed(list(enumerate(levels)))}
        loose = {key(level): code for code, level in enumerate(levels)}
        cells, spellings = self._spellings()
        known = np.array([exact.get(repr(s), loose.get(key(s), -1)) for s in spellings] + [np.nan], float)
        if strict and (unseen := known[cells] == -1).any():
            raise DataError(
                f"Column {self.name!r} has {listing(spellings[i] for i in np.flatnonzero(known == -1))} in rows "
                f"{self.rows(unseen)}, and the model knows only the levels {listing(levels, 8)}. "
                "Recode those cells, or make them missing."
            )
        return np.where(known < 0, np.nan, known)[cells]
