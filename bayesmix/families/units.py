"""The way between a user's numbers and the standardised ones on which normal columns are modelled."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from bayesmix.families.arrays import Array, ByRow, Values, computed_once, namespace, pytree
from bayesmix.families.base import Variable, gather
from bayesmix.families.transforms import Transforms, named_only

_RESOLUTION = 1e-11  # the least variance, relative to the squared mean, that sums of squares resolve in float64
_FARTHEST = 1e100  # in standard deviations, so that the square of a wild new value stays finite
_NODES, _NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(40)  # enough for a log-normal's sd at a sigma of 3


class ColumnPriors(NamedTuple):
    """What the user believes of some columns, standardised. All three are zero for a column without its own prior."""

    mean: Array
    variance: Array  # within a cluster
    kappa: Array


@pytree
class Units:
    """Each column is mapped by any transform, centred and scaled. `floor` is its least standardised sd."""

    centre: Array
    scale: Array
    floor: Array
    transforms: Transforms | None = None
    means: Array | None = None  # of the clusters, if their locations are intercepts and so say nothing of that
    priors: ColumnPriors | None = None

    @staticmethod
    def measure(variable: Variable, cells: np.ndarray, weights: np.ndarray) -> dict[str, float]:
        """A column's median, its standard deviation, and the least one that a cluster may have, relative to that.

        The likelihood is unbounded on tied values, so the floor grows with the gaps between the distinct
        values and with the heap on the commonest one.
        """
        distinct, inverse = np.unique(named_only(variable.transform, cells), return_inverse=True)
        shares = np.bincount(inverse, weights)
        shares /= shares.sum()
        median = distinct[np.searchsorted(shares.cumsum(), 0.5 - 1e-9)]
        reach = np.ptp(distinct)  # dividing by it first keeps the squares of extreme units finite
        offsets = (distinct - median) / reach
        sd = reach * np.sqrt(shares @ (offsets - shares @ offsets) ** 2)
        heap = shares.max() * len(distinct)
        floor = min(np.median(np.diff(distinct)) * max(1 / 2, heap / 6) / sd, 1 / 2)
        constants = {"centre": median, "scale": sd, "floor": floor}
        return constants | Transforms.measure(cells) if variable.transform else constants

    @classmethod
    def of(cls, variables: Sequence[Variable]) -> Self:
        transforms = Transforms.of(variables) if any(variable.transform for variable in variables) else None
        units = cls(gather(variables, "centre"), gather(variables, "scale"), gather(variables, "floor"), transforms)
        mean, mean_sd, sd = (gather(variables, f"prior_{key}", np.nan) for key in ("mean", "mean_sd", "sd"))
        return units if np.isnan(mean).all() else replace(units, priors=units._standardised(mean, mean_sd, sd))

    def _standardised(self, mean: np.ndarray, mean_sd: np.ndarray, sd: np.ndarray) -> ColumnPriors:
        """A transform stretches the standard deviations by its slope at the mean."""
        cells = mean[:, None]
        log_slope = self.transforms.log_slope(self._known(cells, self.transforms))[0] if self.transforms else 0.0
        variance = (sd * np.exp(log_slope) / self.scale) ** 2
        return ColumnPriors(self.standardise(cells)[1][:, 0], *np.nan_to_num([variance, (sd / mean_sd) ** 2]))

    @property
    def prior_mean(self) -> Array:
        return self.priors.mean if self.priors else np.zeros(len(self.centre))

    def _known(self, cells: Values, transforms: Transforms) -> Array:
        """The cells as (rows, columns), with a valid number in each gap, so that no derivative is NaN."""
        xp = namespace(cells, transforms.start)
        return xp.where(xp.isnan(cells.T), transforms.start, cells.T)

    def standardise(self, cells: Values) -> tuple[Values, Values]:
        """Which cells are observed, and their standardised values, zero elsewhere."""
        observed = ~namespace(cells).isnan(cells)
        if self.transforms:
            cells = computed_once(self.transforms.forward(self._known(cells, self.transforms)).T)
        xp, x = namespace(cells), (cells - self.centre[:, None]) / self.scale[:, None]
        return observed, xp.where(observed, xp.clip(x, -_FARTHEST, _FARTHEST), 0.0)

    def constant(self, cells: Values) -> ByRow:
        """The logarithm of the Jacobian of `standardise`, with the normal density's own constant."""
        xp = namespace(cells, self.scale)
        observed = ~xp.isnan(cells)
        constant = -(xp.log(self.scale) + np.log(2 * np.pi) / 2) @ observed
        if self.transforms:
            constant = constant + (self.transforms.log_slope(self._known(cells, self.transforms)) * observed.T).sum(-1)
        return constant

    def restore(self, x: Array) -> Array:
        """Standardised values (..., columns) in the user's units."""
        mapped = self.centre + self.scale * x
        return self.transforms.inverse(mapped) if self.transforms else mapped

    def moments(self, means: Array, variances: Array, shares: Array) -> tuple[Array, Array]:
        """The mean and sd in the user's units of standardised normals, mixed by `shares` along the first axis."""
        xp = namespace(means, variances, shares)
        if not self.transforms:
            mean = (shares * means).sum(0)
            return self.restore(mean), self.scale * (shares * (variances + (means - mean) ** 2)).sum(0) ** 0.5
        nodes, weights = (array.reshape(-1, *[1] * means.ndim) for array in (_NODES, _NODE_WEIGHTS))
        x, masses = self.restore(means + xp.sqrt(variances) * nodes), shares * weights / weights.sum()
        mean = (masses * x).sum((0, 1))
        return mean, self.scale * (masses * ((x - mean) / self.scale) ** 2).sum((0, 1)) ** 0.5

    def least_variance(self, location: Array) -> Array:
        """The smallest standardised variance allowed at these means.

        A transform spreads rounded values apart at its steep end, where a cluster could otherwise sit on one.
        """
        xp, floor = namespace(location, self.floor), self.floor
        if self.transforms:
            means = location if self.means is None else self.means
            gap = self.transforms.resolution_at(self.centre + self.scale * means) / self.scale
            floor = xp.maximum(floor, gap / 2)
        return xp.maximum(floor**2, _RESOLUTION * location**2)
