"""Random mixtures with a chosen separation, and tables drawn from them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import softmax

from bayesmix.errors import DataError, check_whole
from bayesmix.families.arrays import Array, Parameters, entropy
from bayesmix.families.base import Family
from bayesmix.families.categorical import Categorical
from bayesmix.families.membership import Proportions
from bayesmix.families.mixture import Mixture, Theta
from bayesmix.families.normal import Normal
from bayesmix.table.schema import Column, Schema

SEPARATIONS = {"well": 0.97, "ill": 0.70}
"""The relative entropies that the named separations stand for."""

_CALIBRATION_ROWS = 4000

type _Recipe = tuple[Family, Callable[[float], Parameters]]
"""A family, and its parameters as a function of the distance between the clusters."""


@dataclass(frozen=True, eq=False)
class Population:
    """A mixture with known parameters."""

    schema: Schema
    mixture: Mixture
    theta: Theta

    def draw(self, n: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Values as (columns, rows), and each row's cluster from 0."""
        return self.mixture.simulate(self.theta, np.zeros((len(self.schema.columns), n)), rng)

    def relative_entropy(self, n: int, rng: np.random.Generator) -> float:
        """1 - EN / (n log K) at the true parameters, over `n` new rows."""
        responsibilities = self.mixture.posterior(self.theta, self.draw(n, rng)[0])[0]
        return 1 - entropy(responsibilities).sum() / (n * np.log(len(responsibilities)))


def _normal(rng: np.random.Generator, k: int, columns: Array) -> _Recipe:
    d = len(columns)
    directions, sd = rng.standard_normal((k, d)), np.exp(rng.uniform(-0.25, 0.25, (k, d)))
    family = Normal(columns, np.zeros(d), np.ones(d), np.zeros(d))
    return family, lambda distance: {"location": distance * directions, "precision": sd**-2}


def _categorical(rng: np.random.Generator, k: int, columns: Array, levels: int) -> _Recipe:
    directions = rng.standard_normal((k, len(columns), levels))
    return Categorical(columns, levels), lambda distance: {
        "probabilities": 0.98 * softmax(0.7 * distance * directions, -1) + 0.02 / levels
    }


def population(
    rng: np.random.Generator,
    *,
    k: int,
    separation: float | str,
    n_normal: int = 0,
    n_categorical: int = 0,
    levels: int = 5,
    concentration: float = 20.0,
) -> Population:
    """Draw a mixture's parameters, and move its clusters apart until it has the relative entropy asked for.

    Args:
        rng: The source of every random choice.
        k: The number of clusters.
        separation: A relative entropy between 0 and 1, or "well" (0.97) or "ill" (0.70).
        n_normal: The number of normal columns, named x1, x2 and so on.
        n_categorical: The number of categorical columns, named c1, c2 and so on.
        levels: The number of levels of each categorical column.
        concentration: The proportions are Dirichlet with this concentration.
    """
    check_whole("k", k)
    target = SEPARATIONS.get(separation) if isinstance(separation, str) else separation
    if target is None or not 0 < target < 1:
        raise DataError(f"separation must be 'well', 'ill' or a number between 0 and 1, not {separation!r}.")
    proportions = rng.dirichlet(np.full(k, concentration))
    columns: list[Column] = []

    def add(prefix: str, count: int, kind: str, labels: tuple[int, ...] = ()) -> Array:
        columns.extend(Column(f"{prefix}{number + 1}", kind, labels) for number in range(count))
        return np.arange(len(columns) - count, len(columns))

    recipes = [
        _normal(rng, k, add("x", n_normal, "normal")),
        _categorical(rng, k, add("c", n_categorical, "categorical", tuple(range(1, levels + 1))), levels),
    ]
    recipes = [recipe for recipe in recipes if len(recipe[0].columns)]
    if not recipes:
        raise DataError("A population needs at least one column.")
    mixture = Mixture(Proportions(np.zeros(0, int)), tuple(family for family, _ in recipes))

    def at(distance: float) -> Population:
        theta = {family.name: parameters(distance) for family, parameters in recipes}
        return Population(Schema(tuple(columns)), mixture, {"membership": {"proportions": proportions}} | theta)

    common = rng.integers(2**63)  # the same rows at every distance make the entropy a smooth function of it

    def excess(log_distance: float) -> float:
        return at(np.exp(log_distance)).relative_entropy(_CALIBRATION_ROWS, np.random.default_rng(common)) - target

    if k == 1:
        return at(1.0)
    try:
        return at(np.exp(brentq(excess, -5.0, 7.0, xtol=1e-3)))
    except ValueError:
        raise DataError(f"No distance between these {k} clusters gives a relative entropy of {target}.") from None


def generate(rng: np.random.Generator, *, n: int, **mixture: object) -> pd.DataFrame:
    """A table of `n` rows from a new `population`, which takes the other keywords."""
    drawn = population(rng, **mixture)  # type: ignore[arg-type]
    return drawn.schema.decode(drawn.draw(n, rng)[0])
