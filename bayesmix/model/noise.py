"""A flat component that takes outliers (Banfield and Raftery, 1993). It is not a cluster.

Every row has a cluster, and is then replaced by noise with one probability. So a row of noise adds to the clusters'
sizes in proportion to their probabilities, and to no family's statistics.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from bayesmix.families import FAMILIES
from bayesmix.families.arrays import (
    TINY,
    Active,
    Array,
    ByRow,
    Features,
    Natural,
    Parameters,
    Statistics,
    Values,
    namespace,
    pytree,
)
from bayesmix.families.base import LEAST_COUNT, Part, Site, Variable, gather, positions
from bayesmix.families.prior import Prior
from bayesmix.families.transforms import NAMED, Transforms

_FIRST_SHARE = 0.05  # EM cannot leave a share of zero


@pytree
class Noise(Part):
    """Uniform over each column's levels, counts or range, after any named transform. A spike has half the weight.

    The density keeps its value outside the range, so that a new row far from every cluster is noise. The two features
    count the rows that are in a cluster, and those that are noise.
    """

    least: Array
    greatest: Array
    is_discrete: Array
    spike: np.ndarray  # NaN for a column without one
    transforms: Transforms

    @staticmethod
    def measure(cells: np.ndarray) -> dict[str, float]:
        return {"least": cells.min(), "greatest": cells.max()}

    @classmethod
    def of(cls, variables: Sequence[Variable]) -> Self:
        transforms = Transforms.of([v if v.transform in NAMED else replace(v, transform="") for v in variables])
        least, greatest = (transforms.forward(gather(variables, end)) for end in ("least", "greatest"))
        is_discrete = np.array([FAMILIES[variable.type].is_discrete for variable in variables])
        return cls(positions(variables), least, greatest, is_discrete, gather(variables, "spike", np.nan), transforms)

    @property
    def name(self) -> str:
        return "noise"

    @property
    def width(self) -> int:
        return 2

    def n_parameters(self, k: int) -> int:
        return 1

    def features(self, values: Values) -> Features:
        return namespace(values).ones(values.shape[-1]) * np.array([[1.0], [0.0]])

    def natural(self, parameters: Parameters) -> Natural:
        xp, share = namespace(parameters["share"]), parameters["share"]
        return xp.stack([xp.log1p(-share), xp.log(share)], -1)

    def log_density(self, values: Values) -> ByRow:
        cells = values[self.columns].T
        xp = namespace(cells, self.least)
        elsewhere = ~xp.isnan(cells) & (cells != self.spike)
        slope = self.transforms.log_slope(xp.where(elsewhere, cells, self.transforms.start))
        flat = xp.where(elsewhere, slope - xp.log(self.greatest - self.least + self.is_discrete), 0.0)
        return (flat - np.log(2) * (~xp.isnan(cells) & ~xp.isnan(self.spike))).sum(-1)

    def m_step(self, statistics: Statistics, previous: Parameters, prior: Prior | None, active: Active) -> Parameters:
        counts = statistics.sum(-2) + (np.array([1.0, 0.0]) * (prior.noise_odds - 1) if prior else 0.0)
        return {"share": namespace(counts).clip(counts[..., 1:] / counts.sum(-1, keepdims=True), TINY, 1 - TINY)}

    def started(self, statistics: Statistics) -> Statistics:
        """The statistics, with some noise wherever they have next to none."""
        fresh = statistics.sum(-1, keepdims=True) * np.array([1 - _FIRST_SHARE, _FIRST_SHARE])
        return np.where(statistics[..., 1:].sum(-2, keepdims=True) < LEAST_COUNT, fresh, statistics)

    def declare(self, site: Site, prior: Prior, active: Active) -> Parameters:
        from bayesmix.families.distributions import dist

        return {"share": site("share", dist.Beta(1.0, prior.noise_odds).expand((1,)))}

    def free(self, parameters: Parameters, statistics: Statistics) -> Parameters:
        return {"share": statistics[:, 1:].sum(0) > LEAST_COUNT}

    def simulate(self, n: int, rng: np.random.Generator) -> Values:
        uniform, gate = rng.random((2, n, len(self.columns)))
        x = self.least + uniform * (self.greatest - self.least + self.is_discrete)
        x = np.where(self.is_discrete, np.floor(x), self.transforms.inverse(x))
        return np.where(~np.isnan(self.spike) & (gate < 0.5), self.spike, x).T
