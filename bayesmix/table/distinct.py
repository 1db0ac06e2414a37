"""A column's distinct values, as text and as numbers. Each is examined once, however many rows hold it."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayesmix.errors import DataError
from bayesmix.table.levels import Level, as_level, key
from bayesmix.table.numbers import plain_numbers


@dataclass(frozen=True)
class Distinct:
    codes: np.ndarray  # each row's value, or -1 if its cell is empty
    text: pa.Array  # stripped, and null for a value that is not text
    typed: list[Level] | None  # every value, unless all are text

    @classmethod
    def of(cls, series: pd.Series) -> Self:
        """In the order in which they first occur, or for a pandas category in its own."""
        try:
            codes, found = pd.factorize(series.array, sort=isinstance(series.dtype, pd.CategoricalDtype))
        except TypeError:
            raise DataError(f"Column {series.name!r} holds lists or other containers. Leave it out.") from None
        if isinstance(found.dtype, pd.StringDtype):
            text = pa.array(found, pa.large_string())
            return cls(
                codes,
                pc.utf8_trim_whitespace(text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text),
                None,
            )
        typed = [as_level(value) for value in np.asarray(found, None if found.dtype.kind == "f" else object)]
        return cls(codes, pa.array([v if isinstance(v, str) else None for v in typed], pa.large_string()), typed)

    @cached_property
    def is_text(self) -> np.ndarray:
        return self.text.is_valid().to_numpy(zero_copy_only=False)

    @cached_property
    def is_boolean(self) -> np.ndarray:
        return np.array([isinstance(value, bool) for value in self.typed] if self.typed else False)

    @cached_property
    def numbers(self) -> np.ndarray:
        """The values that are not text, and NaN for those that are."""
        return np.array([np.nan if isinstance(v, str) else v for v in self.typed] if self.typed else np.nan, float)

    def values(self, where: np.ndarray) -> list[Level]:
        return [self.typed[i] for i in np.flatnonzero(where)] if self.typed else self.text.filter(where).to_pylist()

    def by_row(self, by_value: np.ndarray, empty: float) -> np.ndarray:
        return np.append(by_value, empty)[self.codes]

    def spelled(self, words: Collection[str]) -> np.ndarray:
        """Which values are one of some lower-case words."""
        if not self.is_text.any():
            return self.is_text
        return pc.is_in(pc.utf8_lower(self.text), pa.array(words, pa.large_string())).to_numpy(zero_copy_only=False)

    def among(self, keys: set[str | float]) -> np.ndarray:
        """Which values have one of these keys."""
        if not keys:
            return np.zeros(len(self.text), bool)
        plain = np.where(self.is_text, plain_numbers(self.text), self.numbers)
        among, worded = np.isin(plain, [k for k in keys if not isinstance(k, str)]), np.isnan(plain) | self.is_boolean
        among[worded] = [key(value) in keys for value in self.values(worded)]
        return among
