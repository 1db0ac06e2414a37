"""The contract between the engine and a column type.

A part of the mixture is an exponential family with a conjugate prior. It turns cells into features T, all
zero where a cell is missing, and parameters into natural parameters eta, so that a row's log-density in a
cluster is `eta @ T + constant`. The statistics are the features summed over a cluster's rows.

Shapes: `values` is (columns of the table, rows), features are (width, rows), statistics and natural
parameters are (..., clusters, width). `active` (..., clusters) is False for the spare clusters that let one
kernel serve every K. Leading axes are a batch of starts, chains or draws.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from bayesmix.families.arrays import Array, Parameters, namespace, pytree
from bayesmix.families.prior import Prior

type Site = Callable[[str, Any], Array]
"""Given a parameter's name and its prior as a NumPyro distribution, returns the parameter's value."""


LEAST_COUNT = 0.01
"""An estimate that stands for fewer expected rows than this is on the boundary."""


LEAST_ROWS = 0.5
"""A cluster with fewer expected rows than this in a column has not observed it."""


class Entry(NamedTuple):
    """Names one row of the profiles."""

    column: int
    parameter: str
    other: int = -1  # a level's code, or the position of a second column
    at: float | None = None  # the value that a share refers to


class Variates(NamedTuple):
    """A family's random numbers for one sweep: the gammas it asked for, and normals shaped as its statistics."""

    gammas: Parameters
    normals: Array


@pytree
class Part(ABC):
    """What the column families and the membership model have in common."""

    kind: ClassVar[str]
    columns: Array

    @classmethod
    @abstractmethod
    def restore(cls, columns: Array, constants: Parameters, levels: tuple[int, ...], pooled: bool, number: int) -> Self:
        """The part with these `constants`, given each column's number of levels and its place in the mixture."""

    def constants(self) -> Parameters:
        """What was measured on the table to build this part, under the names that a saved model gives it."""
        return {}

    @property
    def stored_as(self) -> str:
        return self.kind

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
    def features(self, values: Array) -> Array:
        """The features of each row."""

    @abstractmethod
    def natural(self, parameters: Parameters) -> Array:
        """The natural parameters of each cluster."""

    @abstractmethod
    def declare(self, site: Site, prior: Prior, active: Array) -> Parameters:
        """State the prior, one `site` call for each parameter."""

    @abstractmethod
    def free(self, parameters: Parameters, statistics: Array) -> Parameters:
        """Masks of the entries to differentiate by: none that the others fix, and none on a boundary."""

    def constrain(self, parameters: Parameters) -> Parameters:
        """Make parameters valid again after their free entries have moved."""
        return parameters


@pytree
class Family(Part):
    """A block of columns of one type."""

    takes: ClassVar[str] = "numbers"
    is_discrete: ClassVar[bool] = False
    least_distinct: ClassVar[int] = 2

    @classmethod
    def rejects(cls, values: Array) -> Array:
        """Which of a column's values are not what this family `takes`."""
        return np.zeros(len(values), bool)

    @classmethod
    @abstractmethod
    def build(cls, columns: Array, values: Array, weights: Array, pooled: bool) -> Sequence["Family"]:
        """The families for these columns of a table. `pooled` asks for variances shared by the clusters."""

    @property
    def name(self) -> str:
        return self.kind

    def constant(self, values: Array) -> Array:
        """The term of each row's log-density that no parameter enters."""
        return namespace(values).zeros(values.shape[-1])

    @abstractmethod
    def m_step(self, statistics: Array, previous: Parameters, prior: Prior | None, active: Array) -> Parameters:
        """The M-step. `previous` supplies the hyperparameters, and is empty at a start."""

    @abstractmethod
    def gamma_shapes(self, statistics: Array, prior: Prior, active: Array) -> Parameters:
        """The shapes of the unit-rate gamma variates that `draw` needs. A sweep draws all of them in one call."""

    @abstractmethod
    def draw(
        self, statistics: Array, previous: Parameters, prior: Prior, active: Array, variates: Variates
    ) -> Parameters:
        """The Gibbs step: the clusters given the `previous` hyperparameters, then new hyperparameters."""

    @abstractmethod
    def log_evidence(self, statistics: Array, previous: Parameters, prior: Prior) -> Array:
        """The log-probability of allocated rows given the hyperparameters, without `constant`. JAX only."""

    @abstractmethod
    def simulate(self, parameters: Parameters, clusters: Array, rng: np.random.Generator) -> Array:
        """Draw these columns for rows in the given clusters."""

    @abstractmethod
    def expected(self, parameters: Parameters, responsibilities: Array) -> Array:
        """The best guess at these columns for rows with the given responsibilities (clusters, rows)."""

    @abstractmethod
    def entries(self) -> list[Entry]:
        """The names of the last axis of `profile`."""

    @abstractmethod
    def profile(self, parameters: Parameters) -> Array:
        """The parameters in the user's units, as (..., clusters, entries)."""

    @abstractmethod
    def rows_behind_entries(self, statistics: Array) -> Array:
        """The expected rows from which each entry of `profile` is estimated."""

    def residuals(self, parameters: Parameters, values: Array) -> Array | None:
        """(clusters, columns, rows), near standard normal in a row's own cluster. None if there is no shape."""
        return None

    def rows_behind_variances(self, statistics: Array) -> Array:
        """The expected rows from which each variance is estimated, as (..., clusters, variances)."""
        return statistics[..., :0]

    def on_floor(self, parameters: Parameters) -> Array:
        """Whether each cluster's spread in each column ended on its floor. It may lack the cluster axis."""
        return np.zeros((1, len(self.columns)), bool)


def free_probabilities(probabilities: Array, counts: Array) -> Array:
    """The free entries of distributions along the last axis: all off the boundary but the largest."""
    return (
        (counts > LEAST_COUNT)
        & (counts.sum(-1, keepdims=True) > LEAST_ROWS)
        & (np.arange(probabilities.shape[-1]) != probabilities.argmax(-1)[..., None])
    )
