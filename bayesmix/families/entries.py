"""What a family says about its estimates, so that tables, plots and intervals need know no family."""

from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple

import numpy as np

type Scale = Literal["plain", "log", "probability", "correlation"]
"""The form of an interval, which keeps it inside the estimate's range."""


class Quantity(NamedTuple):
    """A kind of estimate.

    `variance` takes the estimate, and the other estimates of its column by name, to the variance of one row about
    it. The profile plot shades by that, and draws no quantity that lacks it.
    """

    name: str
    scale: Scale = "plain"
    variance: Callable[[np.ndarray, Mapping[str, np.ndarray]], np.ndarray] | None = None
    dimension: str = ""  # in a posterior's DataTree; by default one of its own


def binomial_variance(probability: np.ndarray, others: Mapping[str, np.ndarray]) -> np.ndarray:
    return probability * (1 - probability)


MEAN = Quantity("mean", variance=lambda mean, others: others["sd"] ** 2, dimension="feature")
SD = Quantity("sd", "log", dimension="feature")
PROBABILITY = Quantity("probability", "probability", binomial_variance, "level")


type Cell = tuple[tuple[int, int], ...]
"""Of a table of several columns: the position and the level of each."""


class Term(NamedTuple):
    """A numeric column, or one level of a categorical one, by position."""

    column: int
    level: int | None = None


class Entry(NamedTuple):
    """Names one row of the profiles."""

    column: int
    quantity: Quantity
    words: str = ""  # its label, if not the quantity's name. `other` or `cell` follows the words
    level: int | None = None  # whose own name is then the label
    other: Term | None = None
    cell: Cell = ()
    caption: str = ""  # in a figure, if the label alone would mislead there
