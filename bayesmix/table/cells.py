"""One column's cells, cleaned: what is missing, what is a number, and which spellings are one level."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from bayesmix.errors import DataError, listing
from bayesmix.table import numbers
from bayesmix.table.distinct import Distinct
from bayesmix.table.levels import Level, in_order, key
from bayesmix.table.numbers import Notation
from bayesmix.table.source import Percentage, Written

BLANKS = frozenset({"", "na", "n/a", "#n/a", ".", "nan", "<na>", "null", "#null!"})
"""Text that means a missing cell in any column, in lower case. `None` is not here: it is often a real answer."""

NUMERIC_BLANKS = frozenset({"-", "--", "\N{EN DASH}", "\N{EM DASH}", "?", "..", "*"})
"""Text that means a missing cell in a column whose other cells are all numbers."""

_TICKS = frozenset({"x", "✓", "✔", "checked", "selected", "ticked"})


@dataclass(frozen=True)
class Cells:
    """A column, with what the user or a fitted model says about it."""

    written: Written
    missing: tuple[Level, ...] = ()
    known_levels: tuple[Level, ...] = ()  # never blank, even if spelled "NA"
    expects_numbers: bool = False

    @property
    def series(self) -> pd.Series:
        return self.written.cells

    @property
    def name(self) -> Hashable:
        return self.series.name

    @cached_property
    def has_number_dtype(self) -> bool:
        return pd.api.types.is_any_real_numeric_dtype(self.series)

    @property
    def is_category(self) -> bool:
        return isinstance(self.series.dtype, pd.CategoricalDtype)

    def rows(self, where: np.ndarray) -> str:
        """The first rows of a mask, for a message."""
        return listing(self.series.index[where][:6].tolist())

    @cached_property
    def _found(self) -> Distinct:
        return Distinct.of(self.series)

    def _keys_of(self, codes: Sequence[Level]) -> set[str | float]:
        """Codes' keys. A value label and its code stand for each other, and a fraction for its float32 too."""
        keys = {key(code) for code in codes}
        keys |= {key(side) for pair in self.written.labels if keys & set(map(key, pair)) for side in pair}
        rounded = [k for k in keys if not isinstance(k, str) and abs(k) < 1e38]
        return keys | {float(np.float32(k)) for k in rounded if k % 1 or self.series.dtype == np.float32}

    @cached_property
    def _missing_keys(self) -> set[str | float]:
        return self._keys_of(self.missing)

    @cached_property
    def _is_coded(self) -> np.ndarray:
        """Which distinct values the user listed as missing."""
        return self._found.among(self._missing_keys)

    @cached_property
    def _is_kept(self) -> np.ndarray:
        blanks = {""} if self.is_category else BLANKS - {str(level).lower() for level in self.known_levels}
        return ~self._found.spelled(blanks) & ~self._is_coded

    def blank_words(self) -> tuple[list[Level], np.ndarray]:
        """The words such as "NA" that were read as missing without being named, and the rows that hold them."""
        worded = self._found.spelled({"na", "n/a", "nan", "null"}) & ~self._is_kept & ~self._is_coded
        return self._found.values(worded), self._found.by_row(worded, False)

    @cached_property
    def distinct(self) -> tuple[np.ndarray, list[Level]]:
        """Each cell's index into the distinct spellings, or -1 if it is missing, and those spellings."""
        kept = self._is_kept
        return self._found.by_row(np.where(kept, kept.cumsum() - 1, -1), -1), self._found.values(kept)

    @cached_property
    def _as_numbers(self) -> tuple[np.ndarray, np.ndarray, Notation]:
        """Each cell as a number or NaN, which cells are words, and how the numbers are written."""
        if self.has_number_dtype:
            return self.series.to_numpy(float, na_value=np.nan), np.zeros(len(self.series), bool), Notation(unit="")
        found, marks, notation = self._found, self.written.marks, Notation(unit="")
        is_text = self._is_kept & found.is_text & ~found.spelled(NUMERIC_BLANKS - set(self.known_levels))
        text, values = found.text.filter(is_text), np.where(self._is_kept, found.numbers, np.nan)
        if len(text) and (self.expects_numbers or not numbers.is_option_list(text, marks)):
            values[is_text], notation = numbers.parse(text, self.name, marks)
        if self.written.labels and np.isnan(values[is_text]).any():
            codes = {key(label): code for code, label in self.written.labels if not isinstance(code, str)}
            values[is_text] = [codes.get(key(t), x) for t, x in zip(text.to_pylist(), values[is_text], strict=True)]
        if self.series.dtype == object and any(isinstance(cell, Percentage) for cell in self.series):
            plain = [
                cell
                for cell in self.series
                if type(cell) in (int, float) and cell and key(cell) not in self._missing_keys
            ]
            if plain or (len(text) and notation.unit == ""):
                raise DataError(f"Column {self.name!r} mixes percentages with plain numbers. Format them all one way.")
            notation = notation._replace(unit="%")
        return found.by_row(values, np.nan), found.by_row(is_text & np.isnan(values), False), notation

    @property
    def notation(self) -> Notation:
        return self._as_numbers[2]

    @cached_property
    def parsed(self) -> tuple[np.ndarray, np.ndarray]:
        """Each cell as a number or NaN, and which cells hold something else."""
        values, words, _ = self._as_numbers
        if coded := [code for code in self._missing_keys if not isinstance(code, str)]:
            values = np.where(np.isin(values, coded), np.nan, values)
        return values, words

    def holds(self, code: Level) -> bool:
        """Whether some cell is this code or level."""
        keys = self._keys_of([code])
        if not self.has_number_dtype and self._found.among(keys).any():
            return True
        return bool(np.isin(self._as_numbers[0], [k for k in keys if not isinstance(k, str)]).any())

    def has_spelling(self, pattern: str) -> bool:
        """Whether some cell is text that matches a regular expression."""
        return bool(pc.any(pc.match_substring_regex(self._found.text, f"^(?:{pattern})$")).as_py())

    def first_spellings(self, count: int) -> list[Level]:
        """The first of the distinct spellings, for a quick look at a long column."""
        return self._found.values(self._is_kept & (self._is_kept.cumsum() <= count))

    def gaps(self) -> np.ndarray:
        """Which cells are missing."""
        if self.tick is not None:
            return np.zeros(len(self.series), bool)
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

    @cached_property
    def is_numeric(self) -> bool:
        """Whether every cell that is not missing is a number."""
        if self.has_number_dtype:
            return True
        values, words = self.parsed
        return not (words.any() or np.isnan(values).all() or self._found.is_boolean.any())

    @cached_property
    def tick(self) -> Level | None:
        """What a ticked cell holds, if the column is a tick box whose other cells are empty."""
        if self.is_category or (self.has_number_dtype and not self.written.under_question) or self._is_kept.sum() != 1:
            return None
        codes, (spelling,) = self.distinct
        is_own_name = isinstance(key(spelling), str) and re.search(
            rf"(^|\W){re.escape(str(spelling))}\W*$", str(self.name)
        )
        is_box = self.written.under_question or is_own_name or key(spelling) in _TICKS
        return spelling if is_box and (codes < 0).any() else None

    def _as_levels(self, as_numbers: bool) -> tuple[np.ndarray, list[Level]]:
        """As `distinct`, but text that is all numbers may count as those numbers."""
        if not as_numbers or self.is_category or self.has_number_dtype or not self.is_numeric:
            return self.distinct
        if np.nanmax(np.abs(self.numbers())) >= 2**53:  # too many digits for a float to tell apart
            return self.distinct
        return Cells(Written(pd.Series(self.numbers()))).distinct

    def _case_matters(self, spellings: list[Level]) -> bool:
        """Whether the user named levels that differ only in spelling, or they are genotypes: AA, Aa and aa."""
        are_genotypes = len({*map(key, spellings)}) == 1 and all(
            re.fullmatch(r"(?i)([a-z])\1", str(s)) for s in spellings
        )
        return are_genotypes or len({*map(key, self.known_levels)}) < len({*self.known_levels})

    def levels(self) -> dict[Level, list[Level]]:
        """The levels in order, each with all its spellings. A level takes its commonest spelling."""
        codes, spellings = self._as_levels(as_numbers=True)
        if self.is_category:
            levels = {spelling: [spelling] for spelling in spellings}
        elif self._case_matters(spellings):
            levels = {spelling: [spelling] for spelling in sorted(set(spellings), key=str)}
        else:
            groups: dict[str | float, list[Level]] = {}
            for index in np.argsort(-np.bincount(codes[codes >= 0], minlength=len(spellings)), kind="stable"):
                groups.setdefault(key(spellings[index]), []).append(spellings[index])
            levels = {groups[name][0]: groups[name] for name in in_order(groups)}
        ranks = {name: rank for rank, level in enumerate(self.known_levels) for name in self._keys_of([level])}
        exact = {repr(level): rank for rank, level in enumerate(self.known_levels)}
        last = len(self.known_levels)
        return dict(sorted(levels.items(), key=lambda item: exact.get(repr(item[0]), ranks.get(key(item[0]), last))))

    def codes(self, levels: Sequence[Level], strict: bool = True) -> np.ndarray:
        """Each cell's position in `levels`, or NaN. A cell that is none of them is a `DataError` if `strict`."""
        exact = {repr(level): code for code, level in reversed(list(enumerate(levels)))}
        loose = {key(level): code for code, level in enumerate(levels)}
        cells, spellings = self._as_levels(as_numbers=not any(isinstance(level, str) for level in levels))
        known = [exact.get(repr(spelling), loose.get(key(spelling), -1)) for spelling in spellings]
        if -1 in known and self.written.labels:  # one table may have the labels, and the other their codes
            other = {key(a): key(b) for pair in self.written.labels for a, b in (pair[::-1], pair)}
            translated = [loose.get(other.get(key(spelling), key(spelling)), -1) for spelling in spellings]
            known = min(known, translated, key=lambda positions: positions.count(-1))
        positions = np.array([*known, np.nan], float)
        if strict and (unseen := positions[cells] == -1).any():
            raise DataError(
                f"Column {self.name!r} has {listing(spellings[i] for i in np.flatnonzero(positions == -1))} in rows "
                f"{self.rows(unseen)}, and the model knows only the levels {listing(levels, 8)}. "
                "Recode those cells, or make them missing."
            )
        return np.where(positions < 0, np.nan, positions)[cells]
