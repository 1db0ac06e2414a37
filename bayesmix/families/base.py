"""The contract between the engine and a column type, in three tiers.

- A `Family` has a log-density, an M-step, a simulator and a profile. That is enough for every function of a fit.
- An `ExponentialFamily` adds natural parameters, and EM's pass over the rows becomes two matrix products.
- A `ConjugateFamily` adds a Gibbs step. Other models are sampled by NUTS.

The same formulas run on NumPy on the host and on JAX in a kernel. Those that take statistics, and `natural` and
`profile`, allow leading batch axes. Those that take rows have one set of parameters.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np
import scipy

from bayesmix.families.arrays import (
    Active,
    Array,
    ByClusterAndRow,
    ByRow,
    Features,
    Natural,
    Parameters,
    Profile,
    Statistics,
    Values,
    namespace,
    pytree,
    static,
)
from bayesmix.families.entries import Entry
from bayesmix.families.prior import Prior

type Site = Callable[[str, Any], Array]
"""Given a parameter's name and its prior as a NumPyro distribution, returns the parameter's value."""

type EStep = tuple[ByClusterAndRow, Callable[[ByClusterAndRow], Statistics]]
"""Some rows' log-density, and what gives their statistics once each row's weight in each cluster is known."""

LEAST_COUNT = 0.01
"""An estimate that stands for fewer expected rows than this is on the boundary."""

LEAST_ROWS = 0.5
"""A cluster with fewer expected rows than this in a column has not observed it."""


@dataclass(frozen=True)
class Variable:
    """A column as the model knows it."""

    position: int
    name: Hashable
    type: str
    levels: int = 0
    transform: str = ""
    constants: Mapping[str, float] = field(default_factory=dict)  # what `Family.measure` found
    bend: float | None = None  # of a learned transform that is not to be estimated again


def positions(variables: Sequence[Variable]) -> np.ndarray:
    return np.array([variable.position for variable in variables], int)


def gather(variables: Sequence[Variable], name: str, default: float | None = None) -> np.ndarray:
    """One of the constants, for each variable."""
    return np.array([v.constants[name] if default is None else v.constants.get(name, default) for v in variables])


class Variates(NamedTuple):
    """A family's random numbers for one sweep: the gammas and the normals that it asked for."""

    gammas: Parameters
    normals: Array  # (..., clusters, n_normals)


@pytree
class Part(ABC):
    """What has parameters in a mixture: a family, the membership model, the noise or the learned transforms."""

    columns: np.ndarray  # positions in the table

    @property
    @abstractmethod
    def name(self) -> str:
        """The prefix of this part's NumPyro sites, unique in a mixture."""

    @property
    @abstractmethod
    def width(self) -> int:
        """The number of features."""

    @abstractmethod
    def n_parameters(self, k: int) -> int:
        """The number of free parameters with `k` clusters."""

    @abstractmethod
    def features(self, values: Values) -> Features:
        """What each row adds to its cluster's statistics, as far as that is known without parameters."""

    @abstractmethod
    def declare(self, site: Site, prior: Prior, active: Active) -> Parameters:
        """State the prior, one `site` call for each parameter."""

    def free(self, parameters: Parameters, statistics: Statistics) -> Parameters:
        """Masks of the entries to differentiate by: none that the others fix, and none on a boundary."""
        return {name: np.ones(array.shape, bool) for name, array in parameters.items()}

    def constrain(self, parameters: Parameters) -> Parameters:
        """Make parameters valid again after their free entries have moved."""
        return parameters


@pytree
class Family(Part):
    """A block of columns. Unless it overrides `rows_behind_entries`, its first features say which are observed."""

    kind: ClassVar[str]
    takes: ClassVar[str] = "numbers"
    is_discrete: ClassVar[bool] = False
    least_distinct: ClassVar[int] = 2
    has_levels: ClassVar[bool] = False
    is_ordered: ClassVar[bool] = False  # whether the order of its levels matters
    has_variance: ClassVar[bool] = False  # so that a transform can make it normal
    can_share_spread: ClassVar[bool] = False  # under `variance="equal"`
    density_of: ClassVar[str] = "numbers"  # likelihoods of a column compare only if this is the same
    prior_keys: ClassVar[tuple[str, ...]] = ()  # of a single column's prior, each a constant named "prior_" and that
    prefix: str = static(default="", kw_only=True)  # tells apart two families of one kind

    @classmethod
    def rejects(cls, cells: np.ndarray) -> np.ndarray:
        """Which of a column's values are not what this family `takes`."""
        return np.zeros(len(cells), bool)

    @classmethod
    def measure(cls, variable: Variable, cells: np.ndarray, weights: np.ndarray) -> dict[str, float]:
        """What `build` needs to know of a column's observed cells, such as their scale. A saved model keeps it."""
        return {}

    @classmethod
    def build(cls, variables: Sequence[Variable], pooled: bool) -> Sequence["Family"]:
        """The families for some columns of this type. `pooled` asks for variances shared by the clusters."""
        return [cls(positions(variables))]

    @classmethod
    def notes(cls, variable: Variable) -> list[str]:
        """What a reader of this column's profile should know."""
        return []

    @property
    def name(self) -> str:
        return self.prefix + self.kind

    @abstractmethod
    def log_density(self, parameters: Parameters, values: Values) -> ByClusterAndRow:
        """Of each row's observed cells, in the user's units."""

    def constant(self, values: Values) -> ByRow:
        """The term of `log_density` that EM leaves out, since it changes no estimate."""
        return namespace(values).zeros(values.shape[-1])

    def is_partial(self, values: Values) -> ByRow:
        """Which rows lack some of a set of dependent columns, so that their statistics depend on the parameters."""
        return np.zeros(values.shape[-1], bool)

    def e_step(self, parameters: Parameters, values: Values) -> EStep:
        """Override this if the sums that the M-step needs depend on the parameters, and so are not of `features`."""
        return self.log_density(parameters, values), lambda shares: shares @ self.features(values).T

    @abstractmethod
    def m_step(self, statistics: Statistics, previous: Parameters, prior: Prior | None, active: Active) -> Parameters:
        """Parameters that fit the statistics better than the `previous` ones, which are empty at a start."""

    @abstractmethod
    def simulate(self, parameters: Parameters, clusters: np.ndarray, rng: np.random.Generator) -> Values:
        """Draw these columns for rows in the given clusters."""

    def draw_missing(self, parameters: Parameters, values: Values, clusters: np.ndarray, rng: Any) -> Values:
        """As `simulate`, given the rows' observed cells. Only the missing cells of the result are used.

        A conjugate family that can have partial rows must do this in a kernel too, where `rng` is only a `Random`.
        """
        return self.simulate(parameters, clusters, rng)

    @abstractmethod
    def guess_missing(self, parameters: Parameters, values: Values, responsibilities: ByClusterAndRow) -> Values:
        """The best guess at these columns. Only the missing cells of the result are used."""

    @abstractmethod
    def entries(self) -> list[Entry]:
        """The names of the last axis of `profile`."""

    @abstractmethod
    def profile(self, parameters: Parameters) -> Profile:
        """The estimates in the user's units."""

    def rows_behind_entries(self, statistics: Statistics) -> Profile:
        """The expected rows from which each entry of `profile` is estimated."""
        order = self.columns.tolist()
        return statistics[..., [order.index(entry.column) for entry in self.entries()]]

    def rows_behind_variances(self, statistics: Statistics) -> Array:
        """The expected rows from which each variance is estimated, as (..., clusters, variances)."""
        return statistics[..., :0]

    def on_floor(self, parameters: Parameters, statistics: Statistics) -> Array:
        """Whether each cluster's spread in each column ended on its floor, as (clusters or 1, columns)."""
        return np.zeros((1, len(self.columns)), bool)

    def residuals(self, parameters: Parameters, values: Values) -> dict[int, ByClusterAndRow]:
        """For each column that has a shape to check, numbers that are near standard normal in a row's own cluster."""
        return {}

    def innovations(self, parameters: Parameters, values: Values) -> Values:
        """What checks of dependence use: a normal column's transform less its direct effects in the first cluster."""
        return values[self.columns]

    def dependence(self, parameters: Parameters) -> dict[tuple[int, int], Array]:
        """For two categorical columns that are not independent, their table less the product of its margins."""
        return {}


@pytree
class ExponentialFamily(Family):
    """A row that is not partial has the log-density `natural @ features + constant`. Others need `e_step`."""

    @abstractmethod
    def natural(self, parameters: Parameters) -> Natural:
        """The natural parameters of each cluster."""

    def log_density(self, parameters: Parameters, values: Values) -> ByClusterAndRow:
        is_partial = self.is_partial(values)
        if namespace(is_partial) is np and not is_partial.any():  # a kernel cannot know that when it is compiled
            return self.natural(parameters) @ self.features(values) + self.constant(values)
        return self.e_step(parameters, values)[0]


@pytree
class ConjugateFamily(ExponentialFamily):
    """Given the statistics and some of its parameters, the others have a posterior in closed form."""

    @property
    def n_normals(self) -> int:
        """The standard normal variates that `draw` needs for each cluster."""
        return self.width

    @abstractmethod
    def gamma_shapes(self, statistics: Statistics, prior: Prior, active: Active) -> Parameters:
        """The shapes of the unit-rate gamma variates that `draw` needs. A sweep draws all of them in one call."""

    @abstractmethod
    def draw(
        self, statistics: Statistics, previous: Parameters, prior: Prior, active: Active, variates: Variates
    ) -> Parameters:
        """The Gibbs step: the clusters given the `previous` hyperparameters, then new hyperparameters."""

    @abstractmethod
    def log_evidence(self, statistics: Statistics, previous: Parameters, prior: Prior) -> Array:
        """The log-probability of allocated rows, without `constant`. JAX only.

        It is given those of the `previous` parameters that `draw` reads, and the others are integrated out.
        """


def has_part_of(cells: Values) -> ByRow:
    """Which rows have some of these columns, but not all."""
    gaps = namespace(cells).isnan(cells)
    return gaps.any(0) & ~gaps.all(0)


def free_probabilities(probabilities: Array, counts: Array) -> Array:
    """The free entries of distributions along the last axis: all off the boundary but the largest."""
    return (
        (counts > LEAST_COUNT)
        & (counts.sum(-1, keepdims=True) > LEAST_ROWS)
        & (np.arange(probabilities.shape[-1]) != probabilities.argmax(-1)[..., None])
    )


def identified_by(design: np.ndarray, inside: Array) -> np.ndarray:
    """As many terms of a log-linear model as the cells that are `inside` can identify, chosen by a pivoted QR.

    `design` is (clusters, cells, terms), and `inside` (clusters, cells) marks those off the boundary.
    """
    design = design * inside[..., None]
    centres = design.sum(1, keepdims=True) / np.maximum(inside.sum(1), 1)[:, None, None]
    triangle, pivots = scipy.linalg.qr((design - centres)[inside], mode="r", pivoting=True)
    return np.isin(np.arange(design.shape[-1]), pivots[: (np.abs(triangle.diagonal()) > 1e-8).sum()])
