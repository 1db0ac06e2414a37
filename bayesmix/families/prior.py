"""The one prior that MAP estimation and every sampler share."""

from dataclasses import fields, replace

from bayesmix.errors import DataError
from bayesmix.families.arrays import pytree


@pytree
class Prior:
    """A unit-free prior: numeric columns are centred on their median and divided by their standard deviation.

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
        count_shape: A cluster's Poisson rate is gamma with this shape, and the column's mean.
        coefficient_sd: The standard deviation of each cluster's coefficient on a standardised covariate, and of the
            slope of a direct effect.
        noise_odds: The share of noise is Beta(1, noise_odds).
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

    def scaled(self, strength: float) -> "Prior":
        """A tighter prior on the clusters' parameters for a `strength` above 1, and a looser one below."""
        return replace(
            self,
            levels=self.levels * strength,
            precision_shape=max(self.precision_shape * strength, 1.0),
            count_shape=self.count_shape * strength,
            kappa_rate=self.kappa_rate / strength**2,
        )

    def checked(self, *, needs_mode: bool = False) -> "Prior":
        """This prior with float fields, or a `DataError` if it is improper or lacks a mode that is needed."""
        settings = {field.name: float(getattr(self, field.name)) for field in fields(self)}
        for name, value in settings.items():
            if not 0 < value < float("inf"):
                raise DataError(f"Prior({name}={value}) is improper: give a positive number.")
            if value < 1 and (name == "precision_shape" or (needs_mode and name in _UNBOUNDED_BELOW_ONE)):
                raise DataError(f"Prior({name}={value}) has no mode: give at least 1.")
        return replace(self, **settings)


_UNBOUNDED_BELOW_ONE = ("proportions", "levels", "kappa_shape", "count_shape", "noise_odds")
