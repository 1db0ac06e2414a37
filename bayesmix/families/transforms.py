"""Increasing maps after which a column is normal: named ones, and one with a parameter to learn.

The learned map is a shifted logarithm. With u the column scaled to [0, 1], it is log(1 + (exp(t) - 1) u) / t, whose
*bend* t is the logarithm of its slope at the least value over its slope at the greatest. So t = 0 changes nothing,
t > 0 shortens a right tail and t < 0 a left one, in any units. Outside [0, 1] it goes on in a straight line, so every
number has a density. It is then scaled to leave the quartiles in place, so that t moves the clusters little.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from bayesmix.families.arrays import Array, namespace, pytree, static
from bayesmix.families.base import Variable, gather

type _Formula = Callable[[Any, Array], Array]
"""Takes NumPy or JAX, and numbers."""

LEARNED = "learned"

MOST_BEND = 25.0  # beyond which exp(-t) - 1 keeps too few digits of exp(-t)
_THIN = 0.2  # a stretch of values with under this share of the density between the quartiles may be strays
_MOST_STRAYS = 0.1  # of the rows


class Transform(NamedTuple):
    forward: _Formula
    inverse: _Formula
    log_slope: _Formula
    words: str
    above: float = -np.inf
    below: float = np.inf

    @property
    def takes(self) -> str:
        return f"numbers above {self.above:g}" + (f" and below {self.below:g}" if self.below < np.inf else "")


NAMED = {
    "log": Transform(lambda xp, x: xp.log(x), lambda xp, y: xp.exp(y), lambda xp, x: -xp.log(x), "a logarithm", 0),
    "log1p": Transform(
        lambda xp, x: xp.log1p(x), lambda xp, y: xp.expm1(y), lambda xp, x: -xp.log1p(x), "a logarithm of one more", -1
    ),
    "sqrt": Transform(
        lambda xp, x: xp.sqrt(x), lambda xp, y: y * y, lambda xp, x: -xp.log(4 * x) / 2, "a square root", 0
    ),
    "logit": Transform(
        lambda xp, x: xp.log(x / (1 - x)),
        lambda xp, y: xp.exp(-xp.logaddexp(0.0, -y)),
        lambda xp, x: -xp.log(x * (1 - x)),
        "a logit",
        0,
        1,
    ),
    "asinh": Transform(
        lambda xp, x: xp.arcsinh(x),
        lambda xp, y: xp.sinh(y),
        lambda xp, x: -xp.log(xp.hypot(x, 1.0)),
        "an inverse hyperbolic sine",
    ),
}

KINDS = ("", *NAMED, LEARNED)


def rejected_by(transform: str, cells: np.ndarray) -> np.ndarray:
    """Which values lie outside a transform's domain."""
    if transform not in NAMED:
        return np.zeros(len(cells), bool)
    return (cells <= NAMED[transform].above) | (cells >= NAMED[transform].below)


def named_only(transform: str, cells: np.ndarray) -> np.ndarray:
    """A column after its named transform. A learned one, before it is learned, changes nothing."""
    return np.asarray(NAMED[transform].forward(np, cells)) if transform in NAMED else cells


@pytree
class Transforms:
    """A map for each of some columns, which are on the last axis of every argument."""

    kind: Array  # a position in KINDS
    position: Array  # of the column in the table
    start: Array  # of the range in which a learned map bends
    end: Array
    lower_quartile: Array
    upper_quartile: Array
    resolution: Array  # the least gap between two values
    bend: Array
    kinds: tuple[str, ...] = static()  # those that a kernel must be ready for

    @staticmethod
    def measure(cells: np.ndarray) -> dict[str, float]:
        distinct = np.unique(cells)
        names = ("start", "lower_quartile", "upper_quartile", "end")
        quartiles = dict(zip(names, np.quantile(distinct, [0, 0.25, 0.75, 1]), strict=True))
        return quartiles | {"resolution": np.diff(distinct).min()}

    @staticmethod
    def without_strays(cells: np.ndarray, weights: np.ndarray) -> dict[str, float]:
        """The end of the range on the column's short side, moved in past values that lie thinly beyond its edge.

        The logarithm's pole must stay outside the range, so one stray there would keep the map from bending.
        """
        lower, median, upper = np.quantile(cells, [0.25, 0.5, 0.75], weights=weights, method="inverted_cdf")
        side = 1 if upper - median >= median - lower else -1
        distinct, inverse = np.unique(side * cells, return_inverse=True)
        beyond = np.cumsum([0, *np.bincount(inverse, weights)[:-1]]) / weights.sum()
        thinness = _THIN / 2 * distinct - beyond * (upper - lower)
        edge = np.where((beyond <= _MOST_STRAYS) & (distinct < distinct[-1]), thinness, -np.inf).argmax()
        return {"start" if side == 1 else "end": side * distinct[edge]}

    @classmethod
    def of(cls, variables: Sequence[Variable]) -> Self:
        """A column without a transform has constants that are never used, and are merely valid."""
        unused = {"start": 0.0, "end": 1.0, "lower_quartile": 0.25, "upper_quartile": 0.75, "resolution": 0.0}
        return cls(
            kind=np.array([KINDS.index(variable.transform) for variable in variables]),
            position=np.array([variable.position for variable in variables]),
            bend=np.array([variable.bend or 0.0 for variable in variables]),
            kinds=tuple(sorted({variable.transform for variable in variables} - {""})),
            **{name: gather(variables, name, default) for name, default in unused.items()},
        )

    @property
    def most_bend(self) -> Array:
        """The logarithm's pole stays a gap between values away from them, or it could heap density on the last."""
        gaps = (self.end - self.start) / self.resolution
        return np.minimum(np.log1p(gaps), MOST_BEND)

    def _by_kind(self, x: Array, unchanged: Array, formula: str, learned: Callable[[Array], Array]) -> Array:
        xp, result = namespace(x, self.kind, self.bend), unchanged
        for kind in self.kinds:
            chosen = self.kind == KINDS.index(kind)
            valid = xp.where(chosen, x, 0.5)  # in every domain
            result = xp.where(
                chosen, learned(valid) if kind == LEARNED else getattr(NAMED[kind], formula)(xp, valid), result
            )
        return result

    def forward(self, x: Array) -> Array:
        def learned(x: Array) -> Array:
            origin, stretch = self._placement()
            height = self._curve(x)[0] - origin
            return self.lower_quartile + stretch * height

        return self._by_kind(x, x, "forward", learned)

    def log_slope(self, x: Array) -> Array:
        def learned(x: Array) -> Array:
            slope = self._placement()[1] * self._curve(x)[1] / (self.end - self.start)
            return namespace(slope).log(slope)

        return self._by_kind(x, namespace(x).zeros_like(x), "log_slope", learned)

    def inverse(self, y: Array) -> Array:
        def learned(y: Array) -> Array:
            (origin, stretch), t, reach = self._placement(), self._t, self.end - self.start
            xp, curve = namespace(y, t), origin + (y - self.lower_quartile) / stretch
            inside = xp.clip(curve, 0, 1)
            x = self.start + reach * xp.expm1(t * inside) / xp.expm1(t)
            return x + reach * (curve - inside) / self._curve(x)[1]

        return self._by_kind(y, y, "inverse", learned)

    def resolution_at(self, y: Array) -> Array:
        """The gap between neighbouring values, on the mapped scale and around a place on it."""
        xp = namespace(y, self.kind, self.bend)
        ends = self.forward(xp.stack([self.start, self.end]))
        return self.resolution * xp.exp(self.log_slope(self.inverse(xp.clip(y, ends[0], ends[1]))))

    @property
    def _t(self) -> Array:
        """The bend, moved off zero, where the formulas are 0 / 0."""
        return self.bend + 2e-9 * (self.bend**2 < 1e-18)

    def _curve(self, x: Array) -> tuple[Array, Array]:
        """The learned map on the unit interval, and its slope there."""
        t, u = self._t, (x - self.start) / (self.end - self.start)
        xp = namespace(u, t)
        inside = xp.clip(u, 0, 1)
        slope = xp.expm1(t) / t / (1 + xp.expm1(t) * inside)
        return xp.log1p(xp.expm1(t) * inside) / t + (u - inside) * slope, slope

    def _placement(self) -> tuple[Array, Array]:
        lower, upper = self._curve(self.lower_quartile)[0], self._curve(self.upper_quartile)[0]
        return lower, (self.upper_quartile - self.lower_quartile) / (upper - lower)
