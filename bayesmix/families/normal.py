"""Normal columns, independent within a cluster."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from bayesmix.families.arrays import TINY, Array, Parameters, log_gamma_integral, namespace, pytree, static
from bayesmix.families.base import LEAST_ROWS, Entry, Family, Site, Variates
from bayesmix.families.prior import Prior

RESOLUTION = 1e-11
"""The least variance, relative to the squared mean, that sums of squares resolve in float64."""


def measure(column: Array, weights: Array) -> tuple[float, float, float]:
    """A column's median, its standard deviation, and the least one a cluster may have, relative to that.

    The likelihood is unbounded on tied values, so the floor grows with the gaps between the distinct
    values and with the heap on the commonest one.
    """
    observed = ~np.isnan(column)
    distinct, inverse = np.unique(column[observed], return_inverse=True)
    shares = np.bincount(inverse, weights[observed])
    shares /= shares.sum()
    median = distinct[np.searchsorted(shares.cumsum(), 0.5 - 1e-9)]
    reach = np.ptp(distinct)  # dividing by it first keeps the squares of extreme units finite
    offsets = (distinct - median) / reach
    sd = reach * np.sqrt(shares @ (offsets - shares @ offsets) ** 2)
    heap = shares.max() * len(distinct)
    return median, sd, min(np.median(np.diff(distinct)) * max(1 / 2, heap / 6) / sd, 1 / 2)


@pytree
class Normal(Family):
    """Features 1, x and x squared of each standardised column, with a normal-gamma prior."""

    kind = "normal"
    centre: Array
    scale: Array
    floor: Array
    pooled: bool = static(default=False)

    @classmethod
    def build(cls, columns: Array, values: Array, weights: Array, pooled: bool) -> Sequence[Self]:
        centre, scale, floor = np.array([measure(values[column], weights) for column in columns]).T
        return [cls(columns, centre, scale, floor, pooled)]

    @classmethod
    def restore(cls, columns: Array, constants: Parameters, levels: tuple[int, ...], pooled: bool, number: int) -> Self:
        centre, scale, floor = (constants[name].reshape(len(columns)) for name in ("centre", "scale", "floor"))
        return cls(columns, centre, scale, floor, pooled)

    def constants(self) -> Parameters:
        return {"centre": self.centre, "scale": self.scale, "floor": self.floor}

    @property
    def width(self) -> int:
        return 3 * len(self.columns)

    def n_parameters(self, k: int) -> int:
        return len(self.columns) * (k + (1 if self.pooled else k))

    def standardise(self, values: Array) -> tuple[Array, Array]:
        """Which cells are observed, and their standardised values, zero elsewhere."""
        xp = namespace(values, self.columns)
        x = values[self.columns]
        observed = ~xp.isnan(x)
        return observed, xp.where(observed, (x - self.centre[:, None]) / self.scale[:, None], 0.0)

    def features(self, values: Array) -> Array:
        observed, x = self.standardise(values)
        return namespace(x).concatenate([observed, x, x * x])

    def constant(self, values: Array) -> Array:
        xp = namespace(values)
        return -(xp.log(self.scale) + np.log(2 * np.pi) / 2) @ ~xp.isnan(values[self.columns])

    def natural(self, parameters: Parameters) -> Array:
        location = parameters["location"]
        xp = namespace(location, parameters["precision"])
        precision = xp.broadcast_to(parameters["precision"], location.shape)
        slope = precision * location
        return xp.concatenate([(xp.log(precision) - slope * location) / 2, slope, -precision / 2], -1)

    def pool(self, per_cluster: Array) -> Array:
        """Add up over the clusters that share a variance."""
        return per_cluster.sum(-2, keepdims=True) if self.pooled else per_cluster

    def update(self, statistics: Array, kappa: Array) -> tuple[Array, Array, Array]:
        """The rows, the posterior mean and the sum of squares about it, given `kappa` prior rows."""
        rows, total, squares = namespace(statistics).split(statistics, 3, -1)
        location = total / (rows + kappa)
        return rows, location, namespace(statistics).maximum(squares - total * location, 0.0)

    def m_step(self, statistics: Array, previous: Parameters, prior: Prior | None, active: Array) -> Parameters:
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

    def with_hyper_modes(self, found: Parameters, prior: Prior, active: Array) -> Parameters:
        shapes, rates = self.hyper_shapes(prior, active), self.hyper_rates(found, prior, active)
        modes = {name: (shapes[name] - 1) / rates[name] for name in shapes}
        return found | modes | {"spread": namespace(modes["spread"]).maximum(modes["spread"], self.floor**2)}

    def least(self, location: Array) -> Array:
        """The smallest variance allowed at these means."""
        squared = (location**2).max(-2, keepdims=True) if self.pooled else location**2
        return namespace(location).maximum(self.floor**2, RESOLUTION * squared)

    def hyper_shapes(self, prior: Prior, active: Array) -> Parameters:
        """The shapes of the hyperparameters' gamma conditionals."""
        k = active.sum(-1)[..., None, None] * np.ones(len(self.columns))
        variances = namespace(k).ones_like(k) if self.pooled else k
        return {
            "spread": prior.spread_shape + prior.precision_shape * variances,
            "kappa": prior.kappa_shape + k / 2,
        }

    def hyper_rates(self, parameters: Parameters, prior: Prior, active: Array) -> Parameters:
        """The rates of the hyperparameters' gamma conditionals."""
        precision = parameters["precision"]
        counted = precision * active[..., None]
        return {
            "spread": prior.spread_rate + (precision if self.pooled else counted).sum(-2, keepdims=True),
            "kappa": prior.kappa_rate + (counted * parameters["location"] ** 2).sum(-2, keepdims=True) / 2,
        }

    def precision_shapes(self, statistics: Array, prior: Prior) -> Array:
        return prior.precision_shape + self.pool(statistics[..., : len(self.columns)]) / 2

    def gamma_shapes(self, statistics: Array, prior: Prior, active: Array) -> Parameters:
        shapes = self.hyper_shapes(prior, active)
        unit = namespace(shapes["spread"]).ones_like(shapes["spread"])
        return shapes | {"precision": self.precision_shapes(statistics, prior), "depth": unit, "step": unit}

    def draw_hyper(self, current: Parameters, prior: Prior, active: Array, gammas: Parameters) -> Parameters:
        """Draw kappa and the spread.

        A spread that falls under its bound is replaced by a slice step from the last one (Damien and Walker,
        2001). Whether it does is independent of the last one, so the truncated conditional is kept exactly.
        """
        xp, rates = namespace(active), self.hyper_rates(current, prior, active)
        free, bound = gammas["spread"] / rates["spread"], self.floor**2
        edge = current["spread"] * xp.exp(-gammas["depth"] / (self.hyper_shapes(prior, active)["spread"] - 1))
        sliced = xp.maximum(edge, bound) + gammas["step"] / rates["spread"]
        return {"spread": xp.where(free > bound, free, sliced), "kappa": gammas["kappa"] / rates["kappa"]}

    def draw(
        self, statistics: Array, previous: Parameters, prior: Prior, active: Array, variates: Variates
    ) -> Parameters:
        rows, location, squares = self.update(statistics, previous["kappa"])
        precision = variates.gammas["precision"] / (previous["spread"] + self.pool(squares) / 2)
        location += variates.normals[..., : len(self.columns)] * ((rows + previous["kappa"]) * precision) ** -0.5
        current = previous | {"location": location, "precision": precision}
        return current | self.draw_hyper(current, prior, active, variates.gammas)

    def log_evidence(self, statistics: Array, previous: Parameters, prior: Prior) -> Array:
        kappa, spread = previous["kappa"], previous["spread"]
        rows, _, squares = self.update(statistics, kappa)
        shape, rate = self.precision_shapes(statistics, prior), spread + self.pool(squares) / 2
        variances = log_gamma_integral(shape, rate) - log_gamma_integral(prior.precision_shape, spread)
        return variances.sum((-2, -1)) - namespace(rows).log1p(rows / kappa).sum((-2, -1)) / 2

    def declare_hyper(self, site: Site, prior: Prior, kappas: int) -> Parameters:
        from bayesmix.families.distributions import dist

        unbounded = dist.Gamma(prior.spread_shape, prior.spread_rate)
        return {
            "spread": site("spread", dist.LeftTruncatedGamma(unbounded, self.floor[None] ** 2, validate_args=False)),
            "kappa": site("kappa", dist.Gamma(prior.kappa_shape, prior.kappa_rate).expand((1, kappas))),
        }

    def declare(self, site: Site, prior: Prior, active: Array) -> Parameters:
        from bayesmix.families.distributions import dist

        k, d = len(active), len(self.columns)
        hyper = self.declare_hyper(site, prior, d)
        precision = site(
            "precision", dist.Gamma(prior.precision_shape, hyper["spread"]).expand((1 if self.pooled else k, d))
        )
        location = site("location", dist.Normal(0.0, (hyper["kappa"] * precision) ** -0.5).expand((k, d)))
        return hyper | {"precision": precision, "location": location}

    def free(self, parameters: Parameters, statistics: Array) -> Parameters:
        rows = statistics[:, : len(self.columns)]
        return {"location": rows > LEAST_ROWS, "precision": (self.pool(rows) > LEAST_ROWS) & ~self.on_floor(parameters)}

    def variances(self, parameters: Parameters) -> Array:
        return 1 / parameters["precision"]

    def moments(self, parameters: Parameters) -> tuple[Array, Array]:
        """Each cluster's means and standard deviations in the user's units."""
        mean, sd = self.centre + self.scale * parameters["location"], self.scale * self.variances(parameters) ** 0.5
        return mean, namespace(mean, sd).broadcast_to(sd, mean.shape)

    def expected(self, parameters: Parameters, responsibilities: Array) -> Array:
        return self.moments(parameters)[0].T @ responsibilities

    def simulate(self, parameters: Parameters, clusters: Array, rng: np.random.Generator) -> Array:
        mean, sd = self.moments(parameters)
        return (mean[clusters] + sd[clusters] * rng.standard_normal((len(clusters), len(self.columns)))).T

    def rows_behind_entries(self, statistics: Array) -> Array:
        return np.tile(statistics[..., : len(self.columns)], 2)

    def entries(self) -> list[Entry]:
        return [Entry(column, parameter) for parameter in ("mean", "sd") for column in self.columns]

    def profile(self, parameters: Parameters) -> Array:
        mean, sd = self.moments(parameters)
        return namespace(mean, sd).concatenate([mean, sd], -1)

    def residuals(self, parameters: Parameters, values: Array) -> Array:
        mean, sd = self.moments(parameters)
        return (values[self.columns] - mean[..., None]) / sd[..., None]

    def rows_behind_variances(self, statistics: Array) -> Array:
        return statistics[..., : len(self.columns)]

    def on_floor(self, parameters: Parameters) -> Array:
        return parameters["precision"] * self.least(parameters["location"]) > 1 - 1e-9
