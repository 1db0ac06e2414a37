"""Sets of columns whose model the search estimates apart from the graphs and the levels."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from bayesmix.families.base import Family


class Step(NamedTuple):
    """Where a step of EM has left a block."""

    estimates: Any  # in whatever form the block's next step needs
    log_density: np.ndarray  # (clusters, rows)
    added: int = 0  # parameters beyond the block's own number, which it has found worth their cost


class Block(Protocol):
    def n_parameters(self, k: int) -> int: ...

    def step(self, shares: np.ndarray, last: Step | None) -> Step:
        """Better estimates than the `last`, given each row's weight in each cluster."""


@dataclass(frozen=True, eq=False)
class OfFamily:
    """One of the model's own families, on the search's rows."""

    family: Family
    values: np.ndarray

    @cached_property
    def _features(self) -> np.ndarray:
        return np.asarray(self.family.features(self.values), float)

    def n_parameters(self, k: int) -> int:
        return self.family.n_parameters(k)

    def step(self, shares: np.ndarray, last: Step | None) -> Step:
        previous, summed = last.estimates if last else ({}, None)
        statistics = summed(shares) if summed else shares @ self._features.T
        parameters = self.family.m_step(statistics, previous, None, np.ones(len(shares), bool))
        log_density, summed = self.family.e_step(parameters, self.values)
        return Step((parameters, summed), np.asarray(log_density))
