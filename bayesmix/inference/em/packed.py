"""One EM kernel for most tables: their layout and structure are arrays padded to a few sizes, and not code.

It serves maximum likelihood without covariates, for independent normal, categorical, hurdle and Poisson columns with
any equal variances, transforms, common columns and noise. The features are worked out beforehand, and the parameters
are the statistics whose M-step they are. Other models are compiled as they stand, and so are long or wide tables,
which repay it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from bayesmix.families.arrays import (
    IMPOSSIBLE,
    TINY,
    Active,
    Array,
    ByRow,
    Features,
    Natural,
    Statistics,
    Values,
    pytree,
)
from bayesmix.families.base import Family, Variable
from bayesmix.families.categorical import Categorical
from bayesmix.families.common import Common
from bayesmix.families.hurdle import Hurdle
from bayesmix.families.normal import Normal
from bayesmix.families.poisson import Poisson
from bayesmix.families.prior import Prior
from bayesmix.families.transforms import KINDS, Transforms
from bayesmix.families.units import Units
from bayesmix.inference.blocks import LONG, Blocks, noise_of
from bayesmix.inference.em.ascent import Ascent
from bayesmix.model.mixture import Mixture, Theta

WIDTHS = (16, 32, 64, 128, 256)


class _Piece(NamedTuple):
    """A family that is not made of others, with the positions of its features among the mixture's."""

    family: Family
    features: Array
    is_common: bool


def _pieces(family: Family, features: Array, is_common: bool = False) -> Iterator[_Piece]:
    if isinstance(family, Common):
        yield from _pieces(family.inner, features, True)
    elif type(family) is Hurdle:
        yield from (_Piece(half, own, is_common) for half, own in family.halves(features))
    else:
        yield _Piece(family, features, is_common)


@pytree
class _PooledByColumn(Normal):
    is_pooled: Array = field(kw_only=True)

    def pool(self, per_cluster: Array) -> Array:
        return jnp.where(self.is_pooled, per_cluster.sum(-2, keepdims=True), per_cluster)

    def least(self, location: Array) -> Array:
        least = self.units.least_variance(location)
        return jnp.where(self.is_pooled, least.max(-2, keepdims=True), least)


@pytree
class _Columns:
    """The columns of one type side by side. Spare ones copy these, and add nothing to the natural parameters."""

    family: Normal | Poisson
    sources: Array  # for each of the family's features, the packed one
    placement: Array  # (the family's features, packed features)

    def natural(self, statistics: Statistics, active: Active) -> Natural:
        return self.family.natural(self.family.m_step(statistics[..., self.sources], {}, None, active)) @ self.placement


@pytree
class Packed:
    """What the EM kernel needs of a mixture. Its features are the rows' values."""

    numeric: tuple[_Columns, ...]
    same_column: Array  # (width, width): which features are levels of one column, or the two counts of the noise
    is_common: Array

    def features(self, values: Values, dtype: Any) -> Features:
        return values.astype(dtype)

    def natural(self, theta: Theta, active: Active) -> Natural:
        own, is_size = theta["packed"]["statistics"], np.arange(len(self.is_common)) == 0
        pooled = own.sum(-2, keepdims=True)
        statistics = jnp.where(self.is_common, pooled, own)
        counts = jnp.maximum(statistics, TINY)
        totals = jnp.where(
            self.same_column.diagonal() > 0, counts @ self.same_column, jnp.where(is_size, pooled, counts)
        )
        natural = jnp.log(counts / totals) + sum(columns.natural(statistics, active) for columns in self.numeric)
        return jnp.where(~active[..., None] & is_size, IMPOSSIBLE, natural)

    def m_step(
        self, statistics: Statistics, previous: Theta, prior: None, active: Active, rows: tuple[Values, ByRow] | None
    ) -> Theta:
        return {"packed": {"statistics": statistics}}


def _side_by_side[T](trees: list[T], size: int) -> T:
    return jax.tree.map(lambda *arrays: np.resize(np.concatenate(arrays), size), *trees)


def _normal(normals: list[Any], size: int) -> Normal:
    def with_transforms(units: Units) -> Units:
        transforms = units.transforms or Transforms.of([Variable(0, "", "")] * len(units.scale))
        return replace(units, transforms=replace(transforms, kinds=KINDS[1:]))

    units = [normal.units for normal in normals] or [Units(np.zeros(1), np.ones(1), np.ones(1))]
    units = list(map(with_transforms, units)) if any(own.transforms for own in units) else units
    is_pooled = np.resize([normal.pooled for normal in normals for _ in normal.columns] or [False], size)
    return _PooledByColumn(np.arange(size), _side_by_side(units, size), is_pooled=is_pooled)


def _columns(family: Any, pieces: list[_Piece], places: np.ndarray, width: int) -> _Columns:
    size = len(family.columns)
    per_column = family.width // size
    used = np.hstack([np.zeros((per_column, 0), int), *(places[p.features].reshape(per_column, -1) for p in pieces)])
    sources = np.pad(used, [(0, 0), (0, size - used.shape[1])])
    placement = (sources[..., None] == np.arange(width)) & (np.arange(size) < used.shape[1])[:, None]
    return _Columns(family, sources.ravel(), 1.0 * placement.reshape(-1, width))


def _places(features: Features, numeric: list[_Piece]) -> np.ndarray:
    """Where each feature stands when the columns without gaps share the one that says so."""
    observed = [feature for p in numeric if not p.is_common for feature in p.features[: len(p.family.columns)]]
    first, *copies = [feature for feature in observed if features[feature].all()] or [0]
    places = np.cumsum(~np.isin(np.arange(len(features)), copies)) - 1
    places[copies] = places[first]
    return places


@dataclass(frozen=True)
class Packing:
    """A table in the packed form, and the way there and back for its starts."""

    mixture: Mixture
    packed: Packed
    blocks: Blocks
    places: np.ndarray  # of each of the mixture's features among the packed ones

    @classmethod
    def of(cls, mixture: Mixture, prior: Prior | None, values: Values, weights: ByRow) -> Self | None:
        """None if the model or the table's size does not allow it."""
        positions = mixture.split(np.arange(mixture.width))
        pieces = [piece for family in mixture.families for piece in _pieces(family, positions[family.name])]
        normal, poisson, levels = ([p for p in pieces if type(p.family) is t] for t in (Normal, Poisson, Categorical))
        is_plain = len(normal + poisson + levels) == len(pieces) and mixture.membership.conjugate and not prior
        if not is_plain or len(weights) > LONG or mixture.width > WIDTHS[-1]:
            return None
        places = _places(features := mixture.features(values), normal + poisson)
        width = next(width for width in WIDTHS if width > places.max())
        packed_features, same_column, is_common = (
            np.zeros((width, len(weights))),
            np.zeros((width, width)),
            np.zeros(width, bool),
        )
        packed_features[places] = features

        noise = [_Piece(Categorical(np.zeros(1), 2), positions["noise"], True)] if mixture.noise else []
        for piece in pieces + noise:
            is_common[places[piece.features]] = piece.is_common
        for piece in levels + noise:
            for column in places[piece.features].reshape(len(piece.family.columns), -1):
                same_column[np.ix_(column, column)] = 1.0
        numeric = [_columns(_normal([p.family for p in normal], width // 2), normal, places, width)]
        if poisson:
            numeric.append(_columns(_side_by_side([p.family for p in poisson], width), poisson, places, width))
        blocks = Blocks.of(packed_features, weights, noise_of(mixture, values))
        return cls(mixture, Packed(tuple(numeric), same_column, is_common), blocks, places)

    def pack(self, starts: Ascent) -> Ascent:
        statistics = np.zeros((*starts.active.shape, len(self.packed.is_common)))
        statistics[..., self.places] = starts.statistics
        return starts._replace(theta={"packed": {"statistics": statistics}}, statistics=statistics)

    def unpack(self, reached: Ascent) -> Ascent:
        theta = self.mixture.m_step(reached.theta["packed"]["statistics"][..., self.places], {}, None, reached.active)
        return reached._replace(theta=theta, statistics=reached.statistics[..., self.places])
