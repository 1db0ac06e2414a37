"""A group of normal columns with a full covariance within each cluster."""

from itertools import combinations

import jax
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
    Random,
    Statistics,
    Values,
    computed_once,
    log_gamma_integral,
    namespace,
    outer,
    pytree,
    side_by_side,
    static,
    symmetric,
    upper_triangle,
)
from bayesmix.families.base import LEAST_ROWS, EStep, Site, Variates, has_part_of
from bayesmix.families.entries import Entry, Quantity, Term
from bayesmix.families.floors import inverse_above_one
from bayesmix.families.gaps import Completion, condition, draw_normal
from bayesmix.families.normal import ON_FLOOR, Normal
from bayesmix.families.prior import Prior

CORRELATION = Quantity("correlation", "correlation")


@pytree
class Correlated(Normal):
    """Features that say which columns are observed, and the products of 1 and x, with a normal-Wishart prior.

    The precision is Wishart with 2 precision_shape + d - 1 degrees of freedom and scale matrix diag(2 spread)^-1,
    which for one column is `Normal`'s gamma. The group has one kappa.
    """

    number: int = static(default=1)

    @property
    def name(self) -> str:
        return f"correlated{self.number}"

    @property
    def d(self) -> int:
        return len(self.columns)

    @property
    def width(self) -> int:
        return self.d + (self.d + 1) * (self.d + 2) // 2

    def n_parameters(self, k: int) -> int:
        return k * self.d + (1 if self.pooled else k) * self.d * (self.d + 1) // 2

    def is_partial(self, values: Values) -> ByRow:
        return has_part_of(values[self.columns])

    def features(self, values: Values) -> Features:
        (observed, x), (i, j) = self.units.standardise(values[self.columns]), np.triu_indices(self.d)
        x = computed_once(x)
        return namespace(x).concatenate([observed, observed.any(0)[None], x, x[i] * x[j]])

    def from_moments(self, observed: Array, moments: Array) -> Statistics:
        return side_by_side([observed, upper_triangle(moments)])

    def _completion(self, parameters: Parameters, values: Values) -> Completion:
        observed, x = self.units.standardise(values[self.columns])
        return condition(parameters["location"][:, None], parameters["precision"], observed, x, np.zeros(1))

    def e_step(self, parameters: Parameters, values: Values) -> EStep:
        completion, observed = self._completion(parameters, values), ~namespace(values).isnan(values[self.columns])

        def statistics(shares: ByClusterAndRow) -> Statistics:
            return self.from_moments(
                shares @ observed.T, completion.moments(shares * observed.any(0), np.zeros((0, 1)))
            )

        return completion.log_density + self.constant(values), statistics

    def rows(self, statistics: Statistics) -> Array:
        return statistics[..., self.d : self.d + 1]

    def natural(self, parameters: Parameters) -> Natural:
        location, precision = parameters["location"], parameters["precision"]
        xp = namespace(location, precision)
        slope = (precision * location[..., None, :]).sum(-1)
        level = (xp.linalg.slogdet(precision)[1] - (slope * location).sum(-1)) / 2
        products = upper_triangle(precision * (np.eye(self.d) / 2 - 1))
        return side_by_side([np.zeros(self.d), level[..., None], slope, products])

    def update(self, statistics: Statistics, kappa: Array | float) -> tuple[Array, Array, Array]:
        """The rows, the posterior mean, and the matrix of squares about it, pooled if the covariance is."""
        rows, total, products = namespace(statistics).split(statistics[..., self.d :], [1, 1 + self.d], -1)
        products, mean = symmetric(products, self.d), self.units.prior_mean
        if self.units.priors:
            total, products = total + kappa * mean, products + outer(kappa * mean, mean)
        location = total / (rows + kappa)
        squares = products - outer(total, location)
        return rows, location, squares.sum(-3, keepdims=True) if self.pooled else squares

    def freedom(self, prior: Prior) -> float:
        return 2 * prior.precision_shape + self.d - 1

    def inverse_scale(self, spread: Array, squares: Array | float = 0.0) -> Array:
        return 2 * spread[..., None] * np.eye(self.d) + squares

    def floored_inverse(self, covariance: Array, location: Array) -> Array:
        """The precision, with no direction tighter than the columns' floors allow."""
        unit = self.least(location) ** 0.5
        return inverse_above_one(covariance / outer(unit, unit)) / outer(unit, unit)

    def m_step(self, statistics: Statistics, previous: Parameters, prior: Prior | None, active: Active) -> Parameters:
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

    def prior_kappa(self, kappas: Array) -> Array:
        return kappas.prod(keepdims=True) ** (1 / self.d)

    def hyper_shapes(self, prior: Prior, active: Active) -> Parameters:
        k = active.sum(-1)[..., None, None]
        matrices = (namespace(k).ones_like(k) if self.pooled else k) * np.ones(self.d)
        (spread, _), (kappa, _) = self.hyperpriors(prior).values()
        return {"spread": spread + self.freedom(prior) / 2 * matrices, "kappa": kappa + k * self.d / 2}

    def hyper_rates(self, parameters: Parameters, prior: Prior, active: Active) -> Parameters:
        location, precision = parameters["location"] - self.units.prior_mean, parameters["precision"]
        (_, spread), (_, kappa) = self.hyperpriors(prior).values()
        diagonal = precision.diagonal(0, -2, -1)
        distance = (precision * outer(location, location)).sum((-2, -1)) * active
        return {
            "spread": spread + (diagonal if self.pooled else diagonal * active[..., None]).sum(-2, keepdims=True),
            "kappa": kappa + distance.sum(-1)[..., None, None] / 2,
        }

    def precision_shapes(self, statistics: Statistics, prior: Prior) -> Array:
        return (self.freedom(prior) + self.pool(self.rows(statistics)) - np.arange(self.d)) / 2

    def draw(
        self, statistics: Statistics, previous: Parameters, prior: Prior, active: Active, variates: Variates
    ) -> Parameters:
        """The precision is drawn by Bartlett's decomposition."""
        xp = namespace(statistics)
        rows, location, squares = self.update(statistics, previous["kappa"])
        off_diagonal = symmetric(variates.normals[..., : squares.shape[-3], 1 + 2 * self.d :], self.d)
        bartlett = xp.tril(off_diagonal, -1) + xp.sqrt(2 * variates.gammas["precision"])[..., None] * np.eye(self.d)
        root = xp.linalg.solve(xp.linalg.cholesky(self.inverse_scale(previous["spread"], squares)).mT, bartlett)
        step = (xp.linalg.inv(root).mT * variates.normals[..., None, : self.d]).sum(-1)
        current = previous | {
            "location": location + step / xp.sqrt(rows + previous["kappa"]),
            "precision": root @ root.mT,
        }
        return current | self.draw_hyper(current, prior, active, variates.gammas)

    def log_evidence(self, statistics: Statistics, previous: Parameters, prior: Prior) -> Array:
        def log_wishart_integral(statistics: Statistics) -> Array:
            shapes = self.precision_shapes(statistics, prior)
            matrix = self.inverse_scale(previous["spread"], self.update(statistics, previous["kappa"])[2])
            return log_gamma_integral(shapes).sum(-1) - shapes[..., 0] * jax.numpy.linalg.slogdet(matrix / 2)[1]

        means = self.d / 2 * jax.numpy.log1p(self.rows(statistics) / previous["kappa"]).sum((-2, -1))
        return (log_wishart_integral(statistics) - log_wishart_integral(0 * statistics)).sum(-1) - means

    def declare(self, site: Site, prior: Prior, active: Active) -> Parameters:
        from bayesmix.families.distributions import dist

        hyper = self.declare_hyper(site, prior, 1)
        wishart = dist.Wishart(
            self.freedom(prior), rate_matrix=self.inverse_scale(hyper["spread"][0]), validate_args=False
        )
        precision = site("precision", wishart.expand((1 if self.pooled else len(active),)))
        around = dist.MultivariateNormal(
            self.units.prior_mean, precision_matrix=hyper["kappa"] * precision, validate_args=False
        )
        return hyper | {"precision": precision, "location": site("location", around.expand((len(active),)))}

    def free(self, parameters: Parameters, statistics: Statistics) -> Parameters:
        observed = statistics[:, : self.d]
        moves = (self.pool(observed) > LEAST_ROWS) & ~self.on_floor(parameters, statistics)
        return {"location": observed > LEAST_ROWS, "precision": np.triu(outer(moves, moves))}

    def constrain(self, parameters: Parameters) -> Parameters:
        return parameters | {"precision": symmetric(upper_triangle(parameters["precision"]), self.d)}

    def variances(self, parameters: Parameters) -> Array:
        return namespace(parameters["precision"]).linalg.inv(parameters["precision"]).diagonal(0, -2, -1)

    def precision_matrix(self, parameters: Parameters) -> Array:
        return parameters["precision"]

    def correlations(self, parameters: Parameters) -> Array:
        xp, sd, (i, j) = (
            namespace(parameters["precision"]),
            self.variances(parameters) ** 0.5,
            np.triu_indices(self.d, 1),
        )
        return (xp.linalg.inv(parameters["precision"]) / outer(sd, sd))[..., i, j]

    def simulate(self, parameters: Parameters, clusters: np.ndarray, rng: np.random.Generator) -> Values:
        x = parameters["location"][clusters] + draw_normal(parameters["precision"], clusters, rng)
        return self.units.restore(x).T

    def draw_missing(self, parameters: Parameters, values: Values, clusters: np.ndarray, rng: Random) -> Values:
        return self._completion(parameters, values).draw(self.units, clusters, rng)[1]

    def guess_missing(self, parameters: Parameters, values: Values, responsibilities: ByClusterAndRow) -> Values:
        return self._completion(parameters, values).expected(self.units, responsibilities)

    def entries(self) -> list[Entry]:
        pairs = combinations(self.columns, 2)
        return super().entries() + [Entry(a, CORRELATION, "correlation with", other=Term(b)) for a, b in pairs]

    def rows_behind_entries(self, statistics: Statistics) -> Profile:
        observed, (i, j) = statistics[..., : self.d], np.triu_indices(self.d, 1)
        return side_by_side([observed, observed, np.minimum(observed[..., i], observed[..., j])])

    def rows_behind_variances(self, statistics: Statistics) -> Array:
        """Each further column uses up a row."""
        rows = statistics[..., : self.d]
        return rows if self.pooled else np.maximum(rows - (self.d - 1), np.minimum(rows, 1))

    def on_floor(self, parameters: Parameters, statistics: Statistics) -> Array:
        unit = np.sqrt(self.least(parameters["location"]))
        tightest = np.linalg.eigvalsh(parameters["precision"] * outer(unit, unit))[..., -1:]
        return np.broadcast_to(tightest > ON_FLOOR, unit.shape)
