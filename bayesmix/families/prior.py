"""The one prior that MAP estimation and every sampler share."""

from collections.abc import Hashable, Mapping
from dataclasses import fields, replace
from math import isfinite
from numbers import Real

from bayesmix.errors import DataError
from bayesmix.families.arrays import pytree, static
from bayesmix.frozen import FrozenDict, freeze


@pytree
class Prior:
    """A prior without units, but for those of single `columns`.

    Numeric columns are centred on their median and divided by their standard deviation.
    Gamma distributions are written (shape, rate). `docs/model.md` gives the reasons for each choice.

    Attributes:
        proportions: The Dirichlet concentration of the cluster proportions at a fixed K.
        levels: The Dirichlet concentration of a categorical column's probabilities.
        precision_shape: A cluster's precision in a normal column is Gamma(precision_shape, spread).
        spread_shape: A column's spread is Gamma(spread_shape, spread_rate), above its floor squared.
        spread_rate: See `spread_shape`.
        kappa_shape: A cluster's mean is known as well as from kappa rows at the centre, and a column's
            kappa is Gamma(kappa_shape, kappa_rate).
        kappa_rate: See `kappa_shape`.
        count_shape: A cluster's rate of a count is gamma with this shape, and the column's mean.
        dispersion_rate: A negative binomial's dispersion is exponential with this rate.
        coefficient_sd: The standard deviation of each cluster's coefficient on a standardised covariate, of the
            slope of a direct effect, and of an ordinal column's slope.
        noise_odds: The share of noise is Beta(1, noise_odds).
        columns: Priors for single columns, in their own units, which replace the above for them. A normal or hurdle
            column takes `{"mean": 40, "mean_sd": 10, "sd": 8}`: where the clusters' means lie, how far from there,
            and the standard deviation within a cluster. A categorical one takes a Dirichlet count for each level,
            as in `{"yes": 2, "no": 8}`, and a count `{"rate": 3, "rate_sd": 2}`.
    """

    proportions: float = 4.0
    levels: float = 1.0
    precision_shape: float = 2.5
    spread_shape: float = 0.5
    spread_rate: float = 0.5
    kappa_shape: float = 1.0
    kappa_rate: float = 20.0
    count_shape: float = 1.0
    coefficient_sd: float = 2.0
    noise_odds: float = 9.0
    dispersion_rate: float = 1.0
    columns: Mapping[Hashable, Mapping[Hashable, float]] = static(default_factory=FrozenDict)

    @property
    def shared(self) -> dict[str, float]:
        """The fields that apply to every column."""
        return {field.name: float(getattr(self, field.name)) for field in fields(self) if field.name != "columns"}

    def scaled(self, strength: float) -> "Prior":
        """A tighter prior on the clusters' parameters for a `strength` above 1, and a looser one below.

        Those of single `columns` stay as they are.
        """
        return replace(
            self,
            levels=self.levels * strength,
            precision_shape=max(self.precision_shape * strength, 1.0),
            count_shape=self.count_shape * strength,
            kappa_rate=self.kappa_rate / strength**2,
        )

    def checked(self, *, needs_mode: bool = False) -> "Prior":
        """This prior with float fields, or a `DataError` if it is improper or lacks a mode that is needed."""
        for name, value in self.shared.items():
            if not 0 < value < float("inf"):
                raise DataError(f"Prior({name}={value}) is improper: give a positive number.")
            if value < 1 and (name == "precision_shape" or (needs_mode and name in _UNBOUNDED_BELOW_ONE)):
                raise DataError(f"Prior({name}={value}) has no mode: give at least 1.")
        if not isinstance(self.columns, Mapping) or not all(map(_is_numbers, self.columns.values())):
            raise DataError(
                "`columns` of a prior takes a dict of numbers for each column, such as "
                f"{{'age': {{'mean': 40, 'mean_sd': 10, 'sd': 8}}}}, not {self.columns!r}."
            )
        columns = {name: {key: float(value) for key, value in own.items()} for name, own in self.columns.items()}
        return Prior(**self.shared, columns=freeze(columns))


def _is_numbers(given: object) -> bool:
    return isinstance(given, Mapping) and all(isinstance(value, Real) and isfinite(value) for value in given.values())


def of_level(place: int) -> str:
    """The name of the constant that holds a level's prior count."""
    return f"prior_count{place}"


_UNBOUNDED_BELOW_ONE = ("proportions", "levels", "kappa_shape", "count_shape", "noise_odds")
