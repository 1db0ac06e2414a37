"""Data augmentation (Tanner and Wong, 1987) for rows that lack some of a set of dependent columns.

Their missing cells are drawn afresh in each sweep, given the parameters alone, and the rows then count as complete.
"""

from itertools import count
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np

from bayesmix.families.arrays import IMPOSSIBLE, Active, Array, ByRow, Random, Values, choose, namespace, pytree, static
from bayesmix.inference.blocks import Blocks
from bayesmix.model.mixture import Mixture, Theta


class _Generator:
    """As much of NumPy's generator as the families need to draw missing cells, for use in a kernel."""

    def __init__(self, key: Array) -> None:
        self.keys = (jax.random.fold_in(key, number) for number in count())

    def random(self, size: tuple[int, ...]) -> Array:
        return jax.random.uniform(next(self.keys), size)

    def standard_normal(self, size: tuple[int, ...]) -> Array:
        return jax.random.normal(next(self.keys), size)


@pytree
class PartialRows:
    """The partial rows, which must be the first in the sampler's blocks."""

    values: Values
    families: tuple[str, ...] = static()  # of which they lack a part

    @classmethod
    def of(cls, mixture: Mixture, partial: np.ndarray) -> Self | None:
        names = tuple(family.name for family in mixture.families if family.is_partial(partial).any())
        return cls(partial, names) if names else None

    def drawn(self, mixture: Mixture, theta: Theta, active: Active, rng: Random) -> tuple[Values, ByRow]:
        """One chain's completed rows, and which are not noise. That holds for the sweep."""
        responsibilities, _ = mixture.posterior(theta, self.values, active)
        xp, values, kept = namespace(responsibilities), self.values, responsibilities.sum(0)
        clusters = choose((responsibilities / (kept + 1e-300)).T, rng)
        for family in (family for family in mixture.families if family.name in self.families):
            cells = family.draw_missing(theta[family.name], self.values, clusters, rng)
            is_own = np.arange(len(values))[:, None] == family.columns
            is_drawn = xp.isnan(values) & is_own.any(1)[:, None] & family.is_partial(self.values)
            values = xp.where(is_drawn, cells[is_own.argmax(1)], values)
        return values, rng.random(kept.shape) < kept

    def filled(self, mixture: Mixture, blocks: Blocks, theta: Theta, active: Active, key: Array) -> Blocks:
        """The blocks of one chain."""
        values, kept = self.drawn(mixture, theta, active, _Generator(key))
        block, row = np.divmod(np.arange(values.shape[1]), blocks.weights.shape[1])
        blocks = blocks._replace(values=jnp.asarray(blocks.values).at[block, :, row].set(values.T))
        if blocks.noise is None:
            return blocks
        return blocks._replace(
            weights=jnp.asarray(blocks.weights).at[block, row].set(kept),
            noise=jnp.asarray(blocks.noise).at[block, row].set(IMPOSSIBLE),
        )
