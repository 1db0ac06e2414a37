"""A group of normal columns with a full covariance within each cluster."""

from dataclasses import replace
from typing import Self

import jax
import numpy as np

from bayesmix.families.arrays import TINY, Array, Parameters, log_gamma_integral, namespace, pytree, static
from bayesmix.families.base import LEAST_ROWS, Entry, Site, Variates
from bayesmix.families.normal import Normal
from bayesmix.families.prior import Prior


def _outer(a: Array, b: Array) -> Array:
    return a[..., :, None] * b[..., None, :]


@pytree
class Correlated(Normal):
    """Features 1, x and the products of x, with a normal-Wishart prior. A row has all of the group or none.

    The precision is Wishart with 2 precision_shape + d - 1 degrees of freedom and scale matrix diag(2 spread)^-1,
    which for one column is `Normal`'s gamma. The group has one kappa.
    """

    number: int = static(default=1)

    @classmethod
    def restore(cls, columns: Array, constants: Parameters, levels: tuple[int, ...], pooled: bool, number: int) -> Self:
        return replace(super().restore(columns, constants, levels, pooled, number), number=number)

    @property
    def stored_as(self) -> str:
        return "correlated"

    @property
    def name(self) -> str:
        return f"correlated{self.number}"

    @property
    def d(self) -> int:
        return len(self.columns)

    @property
    def width(self) -> int:
        return 1 + self.d + self.d * (self.d + 1) // 2

    def n_parameters(self, k: int) -> int:
        return k * self.d + (1 if self.pooled else k) * self.d * (self.d + 1) // 2

    def features(self, values: Array) -> Array:
        (observed, x), (i, j) = self.standardise(values), np.triu_indices(self.d)
        return namespace(x).concatenate([observed[:1], x, x[i] * x[j]])

    def natural(self, parameters: Parameters) -> Array:
        location, precision, (i, j) = parameters["location"], parameters["precision"], np.triu_indices(self.d)
        xp = namespace(location, precision)
        slope = (precision * location[..., None, :]).sum(-1)
        level = (xp.linalg.slogdet(precision)[1] - (slope * location).sum(-1)) / 2
        products = xp.broadcast_to(precision[..., i, j] * np.where(i == j, -0.5, -1.0), (*level.shape, len(i)))
        return xp.concatenate([level[..., None], slope, products], -1)

    def symmetric(self, upper: Array) -> Array:
        """Matrices from their upper triangles."""
        index = np.zeros((self.d, self.d), int)
        index[np.triu_indices(self.d)] = np.arange(upper.shape[-1])
        return upper[..., np.maximum(index, index.T)]

    def update(self, statistics: Array, kappa: Array) -> tuple[Array, Array, Array]:
        """The rows, the posterior mean, and the matrix of squares about it, pooled if the covariance is."""
        rows, total, products = namespace(statistics).split(statistics, [1, 1 + self.d], -1)
        location = total / (rows + kappa)
        squares = self.symmetric(products) - _outer(total, location)
        return rows, location, squares.sum(-3, keepdims=True) if self.pooled else squares

    def freedom(self, prior: Prior) -> float:
        return 2 * prior.precision_shape + self.d - 1

    def inverse_scale(self, spread: Array, squares: Array = 0.0) -> Array:
        return 2 * spread[..., None] * np.eye(self.d) + squares

    def floored_inverse(self, covariance: Array, location: Array) -> Array:
        """The precision, with no direction tighter than the columns' floors allow."""
        xp = namespace(covariance)
        unit = xp.sqrt(self.least(location))
        eigenvalues, axes = xp.linalg.eigh(covariance / _outer(unit, unit))
        return (axes / xp.maximum(eigenvalues, 1.0)[..., None, :]) @ axes.swapaxes(-1, -2) / _outer(unit, unit)

    def m_step(self, statistics: Array, previous: Parameters, prior: Prior | None, active: Array) -> Parameters:
        xp = namespace(statistics)
        if prior is None:
            rows, location, squares = self.update(statistics, TINY**2)
            rows = self.pool(rows)[..., None]
            covariance = xp.where(rows > TINY, squares / xp.maximum(rows, TINY), np.eye(self.d))
            return {"location": location, "precision": self.floored_inverse(covariance, location)}
        rows, location, squares = self.update(statistics, previous.get("kappa", 0.1))
        count = xp.maximum(self.freedom(prior) - self.d - 1 + self.pool(rows + active[..., None]), 1e-3)
        covariance = self.inverse_scale(previous.get("spread", np.ones(self.d)), squares) / count[..., None]
        return self.with_hyper_modes(
            {"location": location, "precision": self.floored_inverse(covariance, location)}, prior, active
        )

    def hyper_shapes(self, prior: Prior, active: Array) -> Parameters:
        k = active.sum(-1)[..., None, None]
        matrices = (namespace(k).ones_like(k) if self.pooled else k) * np.ones(self.d)
        return {
            "spread": prior.spread_shape + self.freedom(prior) / 2 * matrices,
            "kappa": prior.kappa_shape + k * self.d / 2,
        }

    def hyper_rates(self, parameters: Parameters, prior: Prior, active: Array) -> Parameters:
        location, precision = parameters["location"], parameters["precision"]
        diagonal = precision.diagonal(0, -2, -1)
        distance = (precision * _outer(location, location)).sum((-2, -1)) * active
        return {
            "spread": prior.spread_rate
            + (diagonal if self.pooled else diagonal * active[..., None]).sum(-2, keepdims=True),
            "kappa": prior.kappa_rate + distance.sum(-1)[..., None, None] / 2,
        }

    def precision_shapes(self, statistics: Array, prior: Prior) -> Array:
        return (self.freedom(prior) + self.pool(statistics[..., :1]) - np.arange(self.d)) / 2

    def draw(
        self, statistics: Array, previous: Parameters, prior: Prior, active: Array, variates: Variates
    ) -> Parameters:
        """The precision is drawn by Bartlett's decomposition."""
        jnp = jax.numpy
        rows, location, squares = self.update(statistics, previous["kappa"])
        off_diagonal = self.symmetric(variates.normals[..., : squares.shape[-3], 1 + self.d :])
        bartlett = jnp.tril(off_diagonal, -1) + jnp.sqrt(2 * variates.gammas["precision"])[..., None] * np.eye(self.d)
        root = jnp.linalg.solve(jnp.linalg.cholesky(self.inverse_scale(previous["spread"], squares)).mT, bartlett)
        step = (jnp.linalg.inv(root).mT * variates.normals[..., None, 1 : 1 + self.d]).sum(-1)
        current = previous | {
            "location": location + step / jnp.sqrt(rows + previous["kappa"]),
            "precision": root @ root.mT,
        }
        return current | self.draw_hyper(current, prior, active, variates.gammas)

    def log_evidence(self, statistics: Array, previous: Parameters, prior: Prior) -> Array:
        def log_wishart_integral(statistics: Array) -> Array:
            shapes = self.precision_shapes(statistics, prior)
            matrix = self.inverse_scale(previous["spread"], self.update(statistics, previous["kappa"])[2])
            return log_gamma_integral(shapes).sum(-1) - shapes[..., 0] * jax.numpy.linalg.slogdet(matrix / 2)[1]

        means = self.d / 2 * jax.numpy.log1p(statistics[..., :1] / previous["kappa"]).sum((-2, -1))
        return (log_wishart_integral(statistics) - log_wishart_integral(0 * statistics)).sum(-1) - means

    def declare(self, site: Site, prior: Prior, active: Array) -> Parameters:
        from bayesmix.families.distributions import dist

        hyper = self.declare_hyper(site, prior, 1)
        wishart = dist.Wishart(
            self.freedom(prior), rate_matrix=self.inverse_scale(hyper["spread"][0]), validate_args=False
        )
        precision = site("precision", wishart.expand((1 if self.pooled else len(active),)))
        around = dist.MultivariateNormal(
            np.zeros(self.d), precision_matrix=hyper["kappa"] * precision, validate_args=False
        )
        return hyper | {"precision": precision, "location": site("location", around.expand((len(active),)))}

    def free(self, parameters: Parameters, statistics: Array) -> Parameters:
        rows = statistics[:, :1]
        moves = (self.pool(rows) > LEAST_ROWS) & ~self.on_floor(parameters)
        return {
            "location": rows.repeat(self.d, 1) > LEAST_ROWS,
            "precision": np.triu(moves[..., None] | np.zeros(self.d, bool)),
        }

    def constrain(self, parameters: Parameters) -> Parameters:
        i, j = np.triu_indices(self.d)
        return parameters | {"precision": self.symmetric(parameters["precision"][..., i, j])}

    def variances(self, parameters: Parameters) -> Array:
        return namespace(parameters["precision"]).linalg.inv(parameters["precision"]).diagonal(0, -2, -1)

    def simulate(self, parameters: Parameters, clusters: Array, rng: np.random.Generator) -> Array:
        location = parameters["location"]
        roots = np.broadcast_to(
            np.linalg.cholesky(np.linalg.inv(parameters["precision"])), (len(location), self.d, self.d)
        )
        x = rng.standard_normal((len(clusters), self.d))
        for cluster, root in enumerate(roots):
            x[clusters == cluster] = location[cluster] + x[clusters == cluster] @ root.T
        return (self.centre + self.scale * x).T

    def rows_behind_entries(self, statistics: Array) -> Array:
        return statistics[..., :1].repeat(len(self.entries()), -1)

    def entries(self) -> list[Entry]:
        pairs = zip(*np.triu_indices(self.d, 1), strict=True)
        return super().entries() + [Entry(self.columns[i], "correlation", self.columns[j]) for i, j in pairs]

    def profile(self, parameters: Parameters) -> Array:
        moments, (i, j) = super().profile(parameters), np.triu_indices(self.d, 1)
        xp, variances = namespace(moments), self.variances(parameters)
        correlations = xp.linalg.inv(parameters["precision"])[..., i, j] / xp.sqrt(
            variances[..., i] * variances[..., j]
        )
        return xp.concatenate([moments, xp.broadcast_to(correlations, (*moments.shape[:-1], len(i)))], -1)

    def rows_behind_variances(self, statistics: Array) -> Array:
        """Each further column uses up a row."""
        rows = statistics[..., :1]
        return rows if self.pooled else np.maximum(rows - (self.d - 1), np.minimum(rows, 1))

    def on_floor(self, parameters: Parameters) -> Array:
        unit = np.sqrt(self.least(parameters["location"]))
        tightest = np.linalg.eigvalsh(parameters["precision"] * _outer(unit, unit))[..., -1:]
        return np.broadcast_to(tightest > 1 - 1e-6, unit.shape)
