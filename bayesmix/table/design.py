"""How a table's rows were sampled, and the one sandwich that every covariance under that design uses."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce

import numpy as np

type Terms = Iterable[tuple[slice, np.ndarray]]
"""Each row's term (rows, entries) of a weighted total, one block of rows at a time."""


@dataclass(frozen=True, eq=False)
class SurveyDesign:
    """Rows that were sampled independently. A row of frequency f is f rows, each with a share of its weight."""

    frequencies: np.ndarray
    weights: np.ndarray  # frequencies times survey weights, which add up to the effective size

    @property
    def is_weighted(self) -> bool:
        return not np.allclose(self.weights, self.frequencies)

    def variance_of_total(self, terms: Terms) -> np.ndarray:
        squares = self.weights**2 / self.frequencies
        return reduce(np.add, ((block.T * squares[rows]) @ block for rows, block in terms))


def sandwich(bread: np.ndarray, meat: np.ndarray) -> np.ndarray:
    """The covariance of a root of estimating equations, from the inverse of their slope and their variance."""
    return bread @ meat @ bread.T
