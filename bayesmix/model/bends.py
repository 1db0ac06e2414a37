"""The parameters of the learned transforms, which every cluster shares."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np

from bayesmix.families.arrays import Active, Array, Features, Parameters, Statistics, Values, pytree
from bayesmix.families.base import Part, Site
from bayesmix.families.prior import Prior
from bayesmix.families.transforms import Transforms

INSIDE = 0.999
"""The share of its limit that an estimated bend may reach. NUTS cannot start on the limit itself."""


@pytree
class Bends(Part):
    """EM holds these fixed, so they have no statistics. `inference/em/bending.py` estimates them around it."""

    limit: Array
    current: Array  # those at which the mixture's transforms stand

    @property
    def name(self) -> str:
        return "transforms"

    @property
    def width(self) -> int:
        return 0

    def n_parameters(self, k: int) -> int:
        return len(self.columns)

    def features(self, values: Values) -> Features:
        return values[:0]

    def m_step(self, statistics: Statistics, previous: Parameters, prior: Prior | None, active: Active) -> Parameters:
        return {"bend": self.current + np.zeros((*active.shape[:-1], 1, 1))}

    def declare(self, site: Site, prior: Prior, active: Active) -> Parameters:
        from bayesmix.families.distributions import dist

        return {"bend": site("bend", dist.Uniform(-self.limit[None], self.limit[None]))}

    def free(self, parameters: Parameters, statistics: Statistics) -> Parameters:
        return {"bend": np.abs(parameters["bend"]) < INSIDE**2 * self.limit}

    def at_limit(self, parameters: Parameters) -> np.ndarray:
        """The positions of the columns whose bend is on its limit."""
        return self.columns[~self.free(parameters, np.zeros(0))["bend"][0]]

    def apply[T](self, tree: T, bend: Array) -> T:
        """Anything that holds transforms, with them at `bend`, which is (..., 1, columns)."""

        def is_bent(node: Any) -> bool:
            return isinstance(node, Transforms | Bends)

        def bent(node: Any) -> Any:
            if isinstance(node, Transforms):
                is_learned = self.columns[:, None] == node.position
                own = bend @ is_learned + node.bend * ~is_learned.any(0)
                return replace(node, bend=own[0] if own.ndim == 2 else own)
            return replace(node, current=bend) if isinstance(node, Bends) else node

        return jax.tree.map(bent, tree, is_leaf=is_bent)
