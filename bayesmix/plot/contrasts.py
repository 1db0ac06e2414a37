"""The estimates that a figure of the profiles draws, each beside that of the whole table."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from bayesmix.families.arrays import TINY
from bayesmix.families.entries import Entry
from bayesmix.fitting.result import Fit


class Contrast(NamedTuple):
    """A mean, a rate or a probability in each cluster."""

    place: int  # among the rows of the profiles
    entry: Entry
    title: str
    detail: str
    estimates: np.ndarray
    centre: float  # of the whole table
    spread: float
    strength: float  # the mean squared distance of the clusters

    def standardised(self, values: np.ndarray) -> np.ndarray:
        return (values - self.centre) / self.spread


def contrasts(fit: Fit) -> list[Contrast]:
    """A column with two levels gives only its second."""
    profile, proportions, entries, titles = (
        fit.profiles.to_numpy(),
        fit.evidence.proportions,
        fit.entries,
        fit.schema.titles,
    )
    of_column: dict[int, dict[str, np.ndarray]] = defaultdict(dict)
    for entry, row in zip(entries, profile, strict=True):
        of_column[entry.column][entry.quantity.name] = row
    found = []
    for place, (entry, row) in enumerate(zip(entries, profile, strict=True)):
        is_first_of_two = entry.level == 0 and len(fit.schema.columns[entry.column].levels) == 2
        if not entry.quantity.variance or is_first_of_two:
            continue
        (name, detail), within = fit.schema.label(entry), entry.quantity.variance(row, of_column[entry.column])
        shares = np.where(known := ~np.isnan(row), proportions, 0) / (proportions @ known + TINY)
        offset = np.nan_to_num(row - (centre := shares @ np.nan_to_num(row)))
        spread = np.sqrt(shares @ (np.nan_to_num(within) + offset**2)) + TINY * abs(centre) + 1e-300
        words = titles.get(name, str(name)), str(entry.caption or detail)
        found.append(Contrast(place, entry, *words, row, centre, spread, proportions @ (offset / spread) ** 2))
    return found
