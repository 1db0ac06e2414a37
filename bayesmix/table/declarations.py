"""What the user says about columns in `types`, `missing` and `levels`, and whether it matches the table."""

from collections.abc import Hashable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Self

import pandas as pd

from bayesmix.errors import DataError, listing
from bayesmix.families import FAMILIES
from bayesmix.table.cells import Cells
from bayesmix.table.frames import as_list, require
from bayesmix.table.levels import Level, as_level
from bayesmix.table.schema import Column

type Codes = Iterable[Level] | Level
type Missing = Codes | Mapping[Hashable, Codes] | None
type Types = Mapping[Hashable, str] | None
type Levels = Mapping[Hashable, Codes] | None


def _codes(given: object) -> tuple[Level, ...]:
    return tuple(as_level(code) for code in as_list(given) if not pd.isna(code))


def check_type(kind: object, of: str) -> None:
    if not isinstance(kind, str) or kind not in FAMILIES:
        raise DataError(f"{of} has the unknown type {kind!r}. The types are {listing(FAMILIES)}.")


@dataclass(frozen=True)
class Declarations:
    """A `Column` for each name that the user mentioned. The name None has the missing codes of every column."""

    columns: tuple[Column, ...] = ()

    @classmethod
    def of(cls, frame: pd.DataFrame, types: Types, missing: Missing, levels: Levels, usual: str = "") -> Self:
        """`usual` is any type that was given for every modelled column."""
        for keyword, given in (("types", types), ("levels", levels)):
            if not isinstance(given, Mapping | None):
                raise DataError(f"`{keyword}` takes a dict with columns' names as its keys, not {given!r}.")
        types, levels = dict(types or {}), dict(levels or {})
        codes: dict[Hashable, object] = dict(missing) if isinstance(missing, Mapping) else {None: missing}
        for keyword, names in (("types", [*types]), ("missing", codes.keys() - {None}), ("levels", [*levels])):
            require(frame, names, f"named in `{keyword}`")
        for name, kind in types.items():
            check_type(kind, f"Column {name!r}")
            if name in levels and not FAMILIES[kind].has_levels:
                raise DataError(f"Column {name!r} has `levels`, so it cannot have the type {kind!r}.")
        with_levels = usual if usual and FAMILIES[usual].has_levels else "categorical"
        types |= {name: with_levels for name in levels if name not in types}
        return cls(
            tuple(
                Column(name, types.get(name, ""), _codes(levels.get(name)), _codes(codes.get(name)))
                for name in dict.fromkeys([*types, *codes])
            )
        )

    @cached_property
    def _by_name(self) -> dict[Hashable, Column]:
        merged: dict[Hashable, Column] = {}
        for column in self.columns:
            earlier = merged.get(column.name, Column(column.name))
            kind, levels = column.type or earlier.type, column.levels if column.type else earlier.levels
            merged[column.name] = Column(column.name, kind, levels, earlier.missing + column.missing)
        return merged

    def __getitem__(self, name: Hashable) -> Column:
        """All that was declared of one column. Of two types, the later holds."""
        column, everywhere = self._by_name.get(name, Column(name)), self._by_name.get(None, Column(None))
        return replace(column, missing=tuple(dict.fromkeys(everywhere.missing + column.missing)))

    def unmatched(self, frame: pd.DataFrame) -> list[str]:
        """Notes on the codes and levels that no cell holds, which are likely to be slips."""

        @cache
        def cells_of(name: Hashable) -> Cells:
            return self[name].cells(frame)

        def occurs(code: Level, name: Hashable) -> bool:
            with suppress(DataError):  # a column that cannot be read is refused if it is used
                return cells_of(name).holds(code)
            return False

        absent: dict[tuple[str, Level], list[Hashable]] = {}
        for column in self.columns:
            names = frame.columns if column.name is None else [column.name]
            for keyword, codes in (("missing", column.missing), ("levels", column.levels)):
                for code in codes:
                    if not any(occurs(code, name) for name in names):
                        absent.setdefault((keyword, code), []).append(column.name)
        return [
            f"`{keyword}` names {code!r}, which occurs nowhere in {'the table' if None in names else listing(names)}."
            for (keyword, code), names in absent.items()
        ]
