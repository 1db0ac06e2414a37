"""Data augmentation (Tanner and Wong, 1987) for rows that lack some of a set of dependent columns.

Their missing cells are drawn afresh in each sweep, given the parameters alone, and the rows then count as complete.
"""

from itertools import count
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np

from bayesmix.families.arrays import IMPOSSIBLE, Active, Array, Values, choose, pytree, static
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
class Gaps:
    """The partial rows, which must be the first in the sampler's blocks."""

    values: Values
    families: tuple[str, ...] = static()  # of which they lack a part

    @classmethod
    def of(cls, mixture: Mixture, partial: np.ndarray) -> Self | None:
        names = tuple(family.name for family in mixture.families if family.is_partial(partial).any())
        return cls(partial, names) if names else None

    def filled(self, mixture: Mixture, blocks: Blocks, theta: Theta, active: Active, key: Array) -> Blocks:
        """The blocks of one chain. Whether each of these rows is noise is drawn too, and holds for the sweep."""
        rng, values = _Generator(key), jnp.asarray(self.values)
        responsibilities, _ = mixture.posterior(theta, values, active)
        kept = responsibilities.sum(0)
        clusters = choose((responsibilities / (kept + 1e-300)).T, rng)
        for family in (family for family in mixture.families if family.name in self.families):
            drawn, cells = family.draw_missing(theta[family.name], self.values, clusters, rng), values[family.columns]
            is_drawn = jnp.isnan(cells) & family.is_partial(self.values)
            values = values.at[family.columns].set(jnp.where(is_drawn, drawn, cells))

        block, row = np.divmod(np.arange(values.shape[1]), blocks.weights.shape[1])
        blocks = blocks._replace(values=jnp.asarray(blocks.values).at[block, :, row].set(values.T))
        if blocks.noise is None:
            return blocks
        return blocks._replace(
            weights=jnp.asarray(blocks.weights).at[block, row].set(rng.random(kept.shape) < kept),
            noise=jnp.asarray(blocks.noise).at[block, row].set(IMPOSSIBLE),
        )
