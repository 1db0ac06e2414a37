"""A factorial design, and the seed of each of its data sets."""

import hashlib
import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from bayesmix.errors import DataError, check_whole
from bayesmix.study.generator import generate
from bayesmix.table.frames import as_list

OWN_COLUMNS = ("replication", "criterion", "chosen", "error")
"""Those that every table of results has, after its factors."""

type Cell = dict[str, Any]
"""One level of each factor."""


@dataclass(frozen=True)
class Design:
    """Every combination of the factors' levels, each replicated.

    Attributes:
        factors: The levels of each factor, as numbers or text. The factor `k` is the true number of clusters.
        replications: The number of data sets in each cell.
        generate: Called as `generate(rng, **cell)`, it returns a DataFrame, or with the truth a `DataSet` or a tuple
            of its fields.

    Examples:
        >>> len(Design({"n": [400, 1200], "k": [2, 4], "n_normal": 3, "separation": "ill"}, 5).data_sets())
        20
    """

    factors: Mapping[str, Iterable[Any] | Any]
    replications: int = 5
    generate: Callable[..., Any] = generate

    def __post_init__(self) -> None:
        check_whole("replications", self.replications)
        levels = {
            name: list(
                dict.fromkeys(level.item() if isinstance(level, np.generic) else level for level in as_list(given))
            )
            for name, given in self.factors.items()
        }
        if "k" not in levels or not all(levels.values()):
            raise DataError("A design needs the factor `k`, the true number of clusters, and a level for every factor.")
        if taken := {*OWN_COLUMNS} & levels.keys():
            raise DataError(f"The results have a column {taken.pop()!r} of their own. Rename that factor.")
        if not all(isinstance(level, str | int | float) for given in levels.values() for level in given):
            raise DataError("A factor's levels must be numbers or text, so that they can be saved.")
        object.__setattr__(self, "factors", levels)

    def data_sets(self) -> list[tuple[Cell, int]]:
        """Each data set's cell and replication, which counts from 1."""
        cells = [dict(zip(self.factors, levels, strict=True)) for levels in product(*self.factors.values())]
        return [(cell, replication) for cell in cells for replication in range(1, self.replications + 1)]


def identity(cell: Cell, replication: int) -> str:
    """Names a data set, whatever else the design holds."""
    return json.dumps([cell, replication], sort_keys=True)


def generator_of(cell: Cell, replication: int, seed: int) -> np.random.Generator:
    """A data set's own random numbers, which depend on neither the other data sets nor the order of work."""
    return np.random.default_rng([seed, int.from_bytes(hashlib.sha256(identity(cell, replication).encode()).digest())])
