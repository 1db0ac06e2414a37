"""Reading the strata, the sampling units and the subpopulation of a survey."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from bayesmix.errors import DataError, listing
from bayesmix.table.cells import Cells
from bayesmix.table.design import Stages
from bayesmix.table.frames import as_list, numbered, require
from bayesmix.table.levels import Level, as_level, key
from bayesmix.table.schema import Column, Sampling
from bayesmix.table.weights import PerRow, cells_of_array, is_name

type Subpopulation = PerRow | Mapping[Hashable, object]

_INSIDE, _OUTSIDE = (True, 1, "yes"), (False, 0, "no")


def _cells(frame: pd.DataFrame, given: PerRow, keyword: str) -> Cells:
    """The codes in `missing` are not applied, since 99 can be a stratum."""
    if not is_name(given):
        return cells_of_array(frame, given, keyword)
    require(frame, [given], f"named in `{keyword}`")
    return Column(given, "categorical").cells(numbered(frame))


def _identifiers(cells: Cells) -> np.ndarray:
    """From 0, or -1 for a missing cell. Spellings such as "North" and "north" are one."""
    codes, spellings = cells.distinct
    return np.append(pd.factorize(np.array([*map(key, spellings)], object))[0], -1)[codes]


def _among(cells: Cells, levels: tuple[Level, ...]) -> np.ndarray:
    return ~np.isnan(cells.codes(levels, strict=False))


def _inside(frame: pd.DataFrame, subpopulation: Subpopulation) -> np.ndarray:
    inside = np.ones(len(frame), bool)
    if isinstance(subpopulation, Mapping):
        for name, levels in subpopulation.items():
            cells, wanted = _cells(frame, name, "subpopulation"), tuple(map(as_level, as_list(levels)))
            if absent := [level for level in wanted if not _among(cells, (level,)).any()]:
                raise DataError(
                    f"`subpopulation` names {listing(absent)}, but column {name!r} has {listing(cells.distinct[1], 8)}."
                )
            inside &= _among(cells, wanted)
    elif subpopulation is not None:
        cells = _cells(frame, subpopulation, "subpopulation")
        if not (_among(cells, _INSIDE + _OUTSIDE) | (cells.distinct[0] < 0)).all():
            raise DataError(
                f"`subpopulation` takes true or false for each row, but {cells.name!r} has "
                f"{listing(cells.distinct[1])}. Name the levels to keep too."
            )
        inside = _among(cells, _INSIDE)
    return inside


@dataclass(frozen=True)
class Sample:
    """Of every row of a frame, since those outside a fit still show how many units were drawn."""

    inside: np.ndarray  # the subpopulation
    identifiers: dict[str, Cells]  # of the strata and the units, by keyword
    sampling: Sampling

    @classmethod
    def of(cls, frame: pd.DataFrame, strata: PerRow, psu: PerRow, subpopulation: Subpopulation) -> Self:
        given = {"strata": strata, "psu": psu, "subpopulation": subpopulation}
        given = {keyword: value for keyword, value in given.items() if value is not None}
        sampling: list[tuple[str, Hashable, tuple[Level, ...]]] = []
        for keyword, value in given.items():
            if keyword == "subpopulation" and isinstance(value, Mapping):
                sampling += [(keyword, name, tuple(map(as_level, as_list(own)))) for name, own in value.items()]
            else:
                sampling.append((keyword, value if is_name(value) else None, ()))
        identifiers = {name: _cells(frame, value, name) for name, value in given.items() if name != "subpopulation"}
        return cls(_inside(frame, subpopulation), identifiers, tuple(sampling))

    @classmethod
    def as_fitted(cls, frame: pd.DataFrame, sampling: Sampling) -> Self:
        if arrays := [keyword for keyword, name, _ in sampling if name is None]:
            raise DataError(
                f"This model's `{arrays[0]}` was an array, which `data` does not hold. Fit again with it as a column."
            )
        names = {keyword: name for keyword, name, _ in sampling}
        by_levels = {name: levels for _, name, levels in sampling if levels}
        return cls.of(frame, names.get("strata"), names.get("psu"), by_levels or names.get("subpopulation"))

    def stages(self, frequencies: np.ndarray, fitted: np.ndarray) -> Stages | None:
        """For the rows at the positions `fitted`. Units are numbered within their stratum."""
        if not self.identifiers:
            return None
        codes = {keyword: _identifiers(cells) for keyword, cells in self.identifiers.items()}
        for keyword, own in codes.items():
            if (lacking := (own < 0) & np.isin(np.arange(len(own)), fitted)).any():
                cells = self.identifiers[keyword]
                raise DataError(f"The {keyword} in {cells.name!r} are missing in rows {cells.rows(lacking)}.")
        strata, units = codes.get("strata", np.zeros(len(frequencies), int)), codes.get("psu")
        counted = np.all([own >= 0 for own in codes.values()], 0) & (frequencies > 0)
        if units is None:
            drawn: np.ndarray = np.bincount(strata[counted], frequencies[counted])
        else:
            units = pd.factorize(strata * (units.max() + 2) + units)[0]
            drawn = np.bincount(strata[counted][np.unique(units[counted], return_index=True)[1]])
        stages = Stages(strata, units, drawn).among(fitted)
        if (drawn[stages.strata] < 2).all():
            raise DataError(
                "No stratum has two sampling units, so no variance can be estimated. Are `strata` and `psu` swapped?"
            )
        return stages


def notes_on(stages: Stages | None, frequencies: np.ndarray) -> list[str]:
    """What makes a design's variances rough."""
    if not stages:
        return []
    (strata, units), notes = stages.counts(frequencies), []
    if lonely := (stages.drawn[np.unique(stages.strata)] == 1).sum():
        notes.append(
            f"Strata with a single sampling unit: {lonely:,}. Their units are compared with the whole sample, which "
            "makes the errors a little too large. If rows were removed, put them back and use `subpopulation`."
        )
    if units - strata < 10:
        notes.append(f"The design leaves only {units - strata} degrees of freedom, so its variances are rough.")
    return notes
