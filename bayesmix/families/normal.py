"""Normal columns, independent within a cluster."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from bayesmix.families.arrays import (
    TINY,
    Active,
    Array,
    ByClusterAndRow,
    ByRow,
    Features,
    Natural,
    Parameters,
    Profile,
    Statistics,
    Values,
    log_gamma_integral,
    namespace,
    pytree,
    side_by_side,
    static,
)
from bayesmix.families.base import LEAST_ROWS, ConjugateFamily, Site, Variable, Variates, positions
from bayesmix.families.entries import MEAN, SD, Entry
from bayesmix.families.prior import Prior
from bayesmix.families.units import Units

ON_FLOOR = 0.999
"""A floor that is this share of a variance holds it. A floor can move a little with the cluster's mean."""

_NEARLY_FIXED = 1000.0  # the shape of a hyperprior that a column's own prior has settled


@pytree
class Normal(ConjugateFamily):
    """Features 1, x and x squared of each standardised column, with a normal-gamma prior."""

    kind = "normal"
    has_variance = can_share_spread = True
    prior_keys = ("mean", "mean_sd", "sd")
    units: Units
    pooled: bool = static(default=False)

    @classmethod
    def measure(cls, variable: Variable, cells: np.ndarray, weights: np.ndarray) -> dict[str, float]:
        return Units.measure(variable, cells, weights)

    @classmethod
    def build(cls, variables: Sequence[Variable], pooled: bool) -> Sequence[Self]:
        return [cls(positions(variables), Units.of(variables), pooled)]

    @property
    def width(self) -> int:
        return 3 * len(self.columns)

    def n_parameters(self, k: int) -> int:
        return len(self.columns) * (k + (1 if self.pooled else k))

    def features(self, values: Values) -> Features:
        observed, x = self.units.standardise(values[self.columns])
        return namespace(x).concatenate([observed, x, x * x])

    def from_moments(self, observed: Array, moments: Array) -> Statistics:
        """The statistics of rows with these sums of products of 1 and the columns."""
        sums = moments[..., 0, 1:]
        return side_by_side([moments[..., 0, :1] + 0 * sums, sums, moments.diagonal(0, -2, -1)[..., 1:]])

    def constant(self, values: Values) -> ByRow:
        return self.units.constant(values[self.columns])

    def natural(self, parameters: Parameters) -> Natural:
        location = parameters["location"]
        xp = namespace(location, parameters["precision"])
        precision = xp.broadcast_to(parameters["precision"], location.shape)
        slope = precision * location
        return xp.concatenate([(xp.log(precision) - slope * location) / 2, slope, -precision / 2], -1)

    def pool(self, per_cluster: Array) -> Array:
        """Add up over the clusters that share a variance."""
        return per_cluster.sum(-2, keepdims=True) if self.pooled else per_cluster

    def update(self, statistics: Statistics, kappa: Array | float) -> tuple[Array, Array, Array]:
        """The rows, the posterior mean and the sum of squares about it, given `kappa` prior rows."""
        rows, total, squares = namespace(statistics).split(statistics, 3, -1)
        if self.units.priors:
            total, squares = total + kappa * self.units.prior_mean, squares + kappa * self.units.prior_mean**2
        location = total / (rows + kappa)
        return rows, location, namespace(statistics).maximum(squares - total * location, 0.0)

    def m_step(self, statistics: Statistics, previous: Parameters, prior: Prior | None, active: Active) -> Parameters:
        xp = namespace(statistics)
        if prior is None:
            rows, location, squares = self.update(statistics, TINY**2)
            rows, squares = self.pool(rows), self.pool(squares)
            variance = xp.where(rows > TINY, squares / xp.maximum(rows, TINY), 1.0)
            return {"location": location, "precision": 1 / xp.maximum(variance, self.least(location))}
        rows, location, squares = self.update(statistics, previous.get("kappa", 0.1))
        shape = prior.precision_shape - 1 + self.pool(rows + active[..., None]) / 2
        variance = (previous.get("spread", 1.0) + self.pool(squares) / 2) / xp.maximum(shape, TINY)
        found = {"location": location, "precision": 1 / xp.maximum(variance, self.least(location))}
        return self.with_hyper_modes(found, prior, active)

    def with_hyper_modes(self, found: Parameters, prior: Prior, active: Active) -> Parameters:
        shapes, rates = self.hyper_shapes(prior, active), self.hyper_rates(found, prior, active)
        modes = {name: (shapes[name] - 1) / rates[name] for name in shapes}
        return found | modes | {"spread": namespace(modes["spread"]).maximum(modes["spread"], self.units.floor**2)}

    def least(self, location: Array) -> Array:
        """The smallest variance allowed at these means."""
        least = self.units.least_variance(location)
        return least.max(-2, keepdims=True) if self.pooled else least

    def prior_kappa(self, kappas: Array) -> Array:
        """From the columns' own priors to one for each kappa."""
        return kappas

    def hyperpriors(self, prior: Prior) -> dict[str, tuple[Array | float, Array | float]]:
        """The shape and rate of the spread's gamma prior, and of kappa's."""
        shared = {"spread": (prior.spread_shape, prior.spread_rate), "kappa": (prior.kappa_shape, prior.kappa_rate)}
        if not (own := self.units.priors):
            return dict(shared)
        means = {"spread": prior.precision_shape * own.variance, "kappa": self.prior_kappa(own.kappa)}
        where = namespace(*means.values()).where
        return {
            name: (where(mean > 0, _NEARLY_FIXED, shape), where(mean > 0, _NEARLY_FIXED / (mean + TINY**2), rate))
            for (shape, rate), (name, mean) in zip(shared.values(), means.items(), strict=True)
        }

    def hyper_shapes(self, prior: Prior, active: Active) -> Parameters:
        """The shapes of the hyperparameters' gamma conditionals."""
        k = active.sum(-1)[..., None, None] * np.ones(len(self.columns))
        variances = namespace(k).ones_like(k) if self.pooled else k
        (spread, _), (kappa, _) = self.hyperpriors(prior).values()
        return {"spread": spread + prior.precision_shape * variances, "kappa": kappa + k / 2}

    def hyper_rates(self, parameters: Parameters, prior: Prior, active: Active) -> Parameters:
        """The rates of the hyperparameters' gamma conditionals."""
        precision = parameters["precision"]
        counted = precision * active[..., None]
        (_, spread), (_, kappa) = self.hyperpriors(prior).values()
        distance = counted * (parameters["location"] - self.units.prior_mean) ** 2
        return {
            "spread": spread + (precision if self.pooled else counted).sum(-2, keepdims=True),
            "kappa": kappa + distance.sum(-2, keepdims=True) / 2,
        }

    def precision_shapes(self, statistics: Statistics, prior: Prior) -> Array:
        return prior.precision_shape + self.pool(statistics[..., : len(self.columns)]) / 2

    def gamma_shapes(self, statistics: Statistics, prior: Prior, active: Active) -> Parameters:
        shapes = self.hyper_shapes(prior, active)
        unit = namespace(shapes["spread"]).ones_like(shapes["spread"])
        return shapes | {"precision": self.precision_shapes(statistics, prior), "depth": unit, "step": unit}

    def draw_hyper(self, current: Parameters, prior: Prior, active: Active, gammas: Parameters) -> Parameters:
        """Draw kappa and the spread.

        A spread that falls under its bound is replaced by a slice step from the last one (Damien and Walker,
        2001). Whether it does is independent of the last one, so the truncated conditional is kept exactly.
        """
        xp, rates = namespace(active), self.hyper_rates(current, prior, active)
        free, bound = gammas["spread"] / rates["spread"], self.units.floor**2
        edge = current["spread"] * xp.exp(-gammas["depth"] / (self.hyper_shapes(prior, active)["spread"] - 1))
        sliced = xp.maximum(edge, bound) + gammas["step"] / rates["spread"]
        return {"spread": xp.where(free > bound, free, sliced), "kappa": gammas["kappa"] / rates["kappa"]}

    def draw(
        self, statistics: Statistics, previous: Parameters, prior: Prior, active: Active, variates: Variates
    ) -> Parameters:
        rows, location, squares = self.update(statistics, previous["kappa"])
        precision = variates.gammas["precision"] / (previous["spread"] + self.pool(squares) / 2)
        location += variates.normals[..., : len(self.columns)] * ((rows + previous["kappa"]) * precision) ** -0.5
        current = previous | {"location": location, "precision": precision}
        return current | self.draw_hyper(current, prior, active, variates.gammas)

    def log_evidence(self, statistics: Statistics, previous: Parameters, prior: Prior) -> Array:
        kappa, spread = previous["kappa"], previous["spread"]
        rows, _, squares = self.update(statistics, kappa)
        shape, rate = self.precision_shapes(statistics, prior), spread + self.pool(squares) / 2
        variances = log_gamma_integral(shape, rate) - log_gamma_integral(prior.precision_shape, spread)
        return variances.sum((-2, -1)) - namespace(rows).log1p(rows / kappa).sum((-2, -1)) / 2

    def declare_hyper(self, site: Site, prior: Prior, kappas: int) -> Parameters:
        from bayesmix.families.distributions import dist

        unbounded, kappa = (dist.Gamma(*shape_and_rate) for shape_and_rate in self.hyperpriors(prior).values())
        return {
            "spread": site(
                "spread", dist.LeftTruncatedGamma(unbounded, self.units.floor[None] ** 2, validate_args=False)
            ),
            "kappa": site("kappa", kappa.expand((1, kappas))),
        }

    def declare(self, site: Site, prior: Prior, active: Active) -> Parameters:
        from bayesmix.families.distributions import dist

        k, d = len(active), len(self.columns)
        hyper = self.declare_hyper(site, prior, d)
        precision = site(
            "precision", dist.Gamma(prior.precision_shape, hyper["spread"]).expand((1 if self.pooled else k, d))
        )
        around = dist.Normal(self.units.prior_mean, (hyper["kappa"] * precision) ** -0.5)
        location = site("location", around.expand((k, d)))
        return hyper | {"precision": precision, "location": location}

    def free(self, parameters: Parameters, statistics: Statistics) -> Parameters:
        rows = statistics[:, : len(self.columns)]
        return {
            "location": rows > LEAST_ROWS,
            "precision": (self.pool(rows) > LEAST_ROWS) & ~self.on_floor(parameters, statistics),
        }

    def variances(self, parameters: Parameters) -> Array:
        return 1 / parameters["precision"]

    def precision_matrix(self, parameters: Parameters) -> Array:
        return parameters["precision"][..., None] * np.eye(len(self.columns))

    def correlations(self, parameters: Parameters) -> Array:
        return parameters["location"][..., :0]

    def moments(self, parameters: Parameters) -> tuple[Array, Array]:
        """Each cluster's means and standard deviations in the user's units."""
        return self.units.moments(parameters["location"][None], self.variances(parameters), np.ones(1))

    def guess_missing(self, parameters: Parameters, values: Values, responsibilities: ByClusterAndRow) -> Values:
        return self.moments(parameters)[0].T @ responsibilities

    def simulate(self, parameters: Parameters, clusters: np.ndarray, rng: np.random.Generator) -> Values:
        location, sd = np.broadcast_arrays(parameters["location"], self.variances(parameters) ** 0.5)
        steps = rng.standard_normal((len(clusters), len(self.columns)))
        return self.units.restore(location[clusters] + sd[clusters] * steps).T

    def entries(self) -> list[Entry]:
        return [Entry(column, quantity) for quantity in (MEAN, SD) for column in self.columns]

    def profile(self, parameters: Parameters) -> Profile:
        return side_by_side([*self.moments(parameters), self.correlations(parameters)])

    def innovations(self, parameters: Parameters, values: Values) -> Values:
        observed, x = self.units.standardise(values[self.columns])
        return np.where(observed, x, np.nan)

    def residuals(self, parameters: Parameters, values: Values) -> dict[int, ByClusterAndRow]:
        location, sd = parameters["location"].T[..., None], self.variances(parameters).T[..., None] ** 0.5
        return dict(zip(self.columns, (self.innovations(parameters, values)[:, None] - location) / sd, strict=True))

    def rows_behind_variances(self, statistics: Statistics) -> Array:
        return statistics[..., : len(self.columns)]

    def on_floor(self, parameters: Parameters, statistics: Statistics) -> Array:
        return parameters["precision"] * self.least(parameters["location"]) > ON_FLOOR
