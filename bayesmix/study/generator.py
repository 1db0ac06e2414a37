"""Random mixtures with a chosen separation, and tables drawn from them."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import softmax

from bayesmix.errors import DataError, check_whole
from bayesmix.families.arrays import Parameters, entropy
from bayesmix.families.base import Family
from bayesmix.families.categorical import Categorical
from bayesmix.families.correlated import Correlated
from bayesmix.families.hurdle import Hurdle
from bayesmix.families.normal import Normal
from bayesmix.families.poisson import Poisson
from bayesmix.families.units import Units
from bayesmix.model.density import Density
from bayesmix.model.membership import Proportions
from bayesmix.model.mixture import Mixture, Theta
from bayesmix.study.distortions import Distortion
from bayesmix.study.truth import DataSet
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

    @property
    def k(self) -> int:
        return len(self.theta["membership"]["proportions"])

    @property
    def density(self) -> Density:
        return Density(self.mixture, self.theta)

    @property
    def proportions(self) -> pd.Series:
        """As a fit's."""
        return pd.Series(
            self.theta["membership"]["proportions"], pd.RangeIndex(1, self.k + 1, name="cluster"), name="proportion"
        )

    @property
    def profiles(self) -> pd.DataFrame:
        """As a fit's."""
        index = pd.MultiIndex.from_tuples(map(self.schema.label, self.mixture.entries()), names=["column", "parameter"])
        return pd.DataFrame(self.mixture.profile(self.theta).T, index, self.proportions.index)

    def draw(self, n: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Values as (columns, rows), and each row's cluster from 0."""
        return self.density.simulate(np.zeros((len(self.schema.columns), n)), rng)

    def relative_entropy(self, n: int, rng: np.random.Generator) -> float:
        """1 - EN / (n log K) at the true parameters, over `n` new rows."""
        responsibilities = self.density.responsibilities(self.draw(n, rng)[0])
        return 1 - entropy(responsibilities).sum() / (n * np.log(len(responsibilities)))


def _units(d: int, centre: float = 0.0) -> Units:
    return Units(np.full(d, centre), np.ones(d), np.zeros(d))


def _normal(rng: np.random.Generator, k: int, columns: np.ndarray, pooled: bool, noise: int = 0) -> _Recipe:
    """The last `noise` columns are standard normal in every cluster."""
    d, telling = len(columns), np.arange(len(columns)) < len(columns) - noise
    directions = rng.standard_normal((k, d)) * telling
    sd = np.exp(rng.uniform(-0.25, 0.25, (1 if pooled else k, d)) * telling)
    family = Normal(columns, _units(d), pooled)
    return family, lambda distance: {"location": distance * directions, "precision": sd**-2}


def _correlated(rng: np.random.Generator, k: int, columns: np.ndarray, pooled: bool) -> _Recipe:
    """One factor with loadings between -0.8 and 0.8 joins the columns of each cluster."""
    d, (_, independent) = len(columns), _normal(rng, k, columns, pooled)
    inverse_sd = np.sqrt(independent(0.0)["precision"])
    loadings = rng.uniform(-0.8, 0.8, inverse_sd.shape)
    products = loadings[:, None] * loadings[..., None]
    correlation = np.where(np.eye(d), 1.0, products)
    precision = np.linalg.inv(correlation) * inverse_sd[:, None] * inverse_sd[..., None]
    family = Correlated(columns, _units(d), pooled)
    return family, lambda distance: independent(distance) | {"precision": precision}


def _poisson(rng: np.random.Generator, k: int, columns: np.ndarray) -> _Recipe:
    """Rates around 3, whose square roots are as far apart as a normal column's means."""
    directions = rng.standard_normal((k, len(columns)))
    return Poisson(columns, np.full(len(columns), 3.0)), lambda distance: {
        "rate": (3**0.5 + distance * directions / 2) ** 2 + 0.1
    }


def _hurdle(rng: np.random.Generator, k: int, columns: np.ndarray, pooled: bool) -> _Recipe:
    """A spike at 0, and values around 10 elsewhere."""
    d = len(columns)
    (gate, shares), (rest, moments) = _categorical(rng, k, np.arange(d), 2), _normal(rng, k, d + np.arange(d), pooled)
    family = Hurdle(columns, np.zeros(d), gate, replace(rest, units=_units(d, 10.0)))  # type: ignore[arg-type, call-arg]
    return family, lambda distance: shares(distance) | moments(distance)


def _categorical(rng: np.random.Generator, k: int, columns: np.ndarray, levels: int) -> _Recipe:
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
    n_poisson: int = 0,
    n_hurdle: int = 0,
    n_grouped: int = 0,
    n_noise: int = 0,
    levels: int = 5,
    variance: str = "varying",
    concentration: float = 20.0,
    smallest: float = 0.0,
) -> Population:
    """Draw a mixture's parameters, and move its clusters apart until it has the relative entropy asked for.

    Args:
        rng: The source of every random choice.
        k: The number of clusters.
        separation: A relative entropy between 0 and 1, or "well" (0.97) or "ill" (0.70).
        n_normal: The number of normal columns, named x1, x2 and so on.
        n_categorical: The number of categorical columns, named c1, c2 and so on.
        n_poisson: The number of counts, named p1 and so on.
        n_hurdle: The number of hurdle columns, named h1 and so on.
        n_grouped: The number of normal columns in a correlated group, named g1 and so on.
        n_noise: The number of further normal columns that are the same in every cluster.
        levels: The number of levels of each categorical column.
        variance: "varying" or "equal" across the clusters.
        concentration: The proportions are Dirichlet with this concentration.
        smallest: If not 0, the proportion of the last cluster.

    Returns:
        A mixture with known parameters, for `calibrate(truth=...)`.

    Raises:
        DataError: If it has no column, or no distance gives that separation.

    Examples:
        >>> import numpy as np
        >>> import bayesmix as bm
        >>> rng = np.random.default_rng(0)
        >>> round(float(bm.study.population(rng, k=2, n_normal=2, separation=0.8).relative_entropy(10_000, rng)), 1)
        0.8
    """
    check_whole("k", k)
    target = SEPARATIONS.get(separation) if isinstance(separation, str) else separation
    if target is None or not 0 < target < 1:
        raise DataError(f"separation must be 'well', 'ill' or a number between 0 and 1, not {separation!r}.")
    proportions = rng.dirichlet(np.full(k, concentration))
    if smallest and k > 1:
        proportions = np.append((1 - smallest) * proportions[:-1] / proportions[:-1].sum(), smallest)
    columns: list[Column] = []
    pooled = variance == "equal"

    def add(prefix: str, count: int, kind: str, labels: tuple[int, ...] = ()) -> np.ndarray:
        columns.extend(Column(f"{prefix}{number + 1}", kind, labels) for number in range(count))
        return np.arange(len(columns) - count, len(columns))

    recipes = [
        _normal(rng, k, add("x", n_normal + n_noise, "normal"), pooled, n_noise),
        _categorical(rng, k, add("c", n_categorical, "categorical", tuple(range(1, levels + 1))), levels),
        _poisson(rng, k, add("p", n_poisson, "poisson")),
        _hurdle(rng, k, add("h", n_hurdle, "hurdle"), pooled),
        _correlated(rng, k, add("g", n_grouped, "normal"), pooled),
    ]
    schema = Schema(tuple(columns))
    recipes = [recipe for recipe in recipes if len(recipe[0].columns)]
    if not recipes:
        raise DataError("A population needs at least one column.")
    mixture = Mixture(Proportions(np.zeros(0, int)), tuple(family for family, _ in recipes))

    def at(distance: float) -> Population:
        theta: Theta = {"membership": {"proportions": proportions}}
        theta |= {family.name: parameters(distance) for family, parameters in recipes}
        return Population(schema, mixture, theta)

    common = rng.integers(2**63)  # the same rows at every distance make the entropy a smooth function of it

    def excess(log_distance: float) -> float:
        return at(np.exp(log_distance)).relative_entropy(_CALIBRATION_ROWS, np.random.default_rng(common)) - target

    if k == 1:
        return at(1.0)
    try:
        return at(np.exp(brentq(excess, -5.0, 7.0, xtol=1e-3)))
    except ValueError:
        raise DataError(f"No distance between these {k} clusters gives a relative entropy of {target}.") from None


def generate(rng: np.random.Generator, *, n: int, **settings: Any) -> pd.DataFrame:
    """A table of `n` rows from a new mixture. The other keywords are those of `population` and `Distortion`.

    Returns:
        A DataFrame.

    Raises:
        DataError: As `population` does.

    Examples:
        >>> import numpy as np
        >>> import bayesmix as bm
        >>> rng = np.random.default_rng(0)
        >>> data = bm.study.generate(rng, n=300, k=3, n_normal=2, n_categorical=2, separation="well")
        >>> list(data)
        ['x1', 'x2', 'c1', 'c2']
    """
    return generate_with_truth(rng, n=n, **settings).table


def generate_with_truth(rng: np.random.Generator, *, n: int, **settings: Any) -> DataSet:
    """The same table as `generate`, with each row's cluster from 1, and its `population` as the parameters.

    Returns:
        A `DataSet`.

    Raises:
        DataError: As `population` does.

    Examples:
        >>> import numpy as np
        >>> import bayesmix as bm
        >>> drawn = bm.study.generate_with_truth(np.random.default_rng(0), n=300, k=3, n_normal=2, separation="well")
        >>> drawn.labels.shape, drawn.parameters.profiles.shape
        ((300,), (4, 3))
    """
    distortion = Distortion(**{f.name: settings.pop(f.name) for f in fields(Distortion) if f.name in settings})
    drawn = population(rng, **settings)
    values, clusters = drawn.draw(n, rng)
    factor = rng.standard_normal(n) if distortion.factor else np.zeros(n)
    for family in drawn.mixture.families:
        own = drawn.theta[family.name]
        if type(family) is Normal and distortion != Distortion():
            mean, sd = (moment[clusters].T for moment in family.moments(own))
            z = distortion.with_factor((values[family.columns] - mean) / sd, factor)
            values[family.columns] = mean + sd * distortion.residuals(z, rng)
        elif type(family) is Categorical and distortion.factor:
            values[family.columns] = distortion.levels(np.asarray(own["probabilities"])[clusters], factor, rng)
    categorical = [position for position, column in enumerate(drawn.schema.columns) if column.levels]
    return DataSet(drawn.schema.decode(distortion.cells(values, categorical, rng)), clusters + 1, drawn)
