"""Membership that depends on covariates: latent class regression."""

from math import ceil
from typing import Self

import numpy as np

from bayesmix.families.arrays import (
    IMPOSSIBLE,
    Active,
    Array,
    ByRow,
    Features,
    Natural,
    Parameters,
    Statistics,
    Values,
    namespace,
    normalise,
    pytree,
    softmax,
    static,
)
from bayesmix.families.base import Site
from bayesmix.families.prior import Prior
from bayesmix.model import separation
from bayesmix.model.membership import Membership

_ROWS_FOR_A_TERM = 128  # in the sample that gives the information
_MANY_LEVELS = 8  # beyond which iterative scaling is cheaper than Newton's method
_LEAST_SIZE = 1e-6  # of a cluster at one level, which is above the rounding of the statistics
_FAR = 5.0  # log-odds that show which way an infinite coefficient is going
_LONGEST_STEP = 2.0  # in any row's logit: beyond that, Newton's method can cycle


def regression_terms(covariates: Array, levels: tuple[int, ...]) -> Array:
    """Numbers as they are, and an indicator of each level but the first. NaN stays NaN."""
    xp = namespace(covariates)
    blocks = [
        (x == np.arange(1, count)[:, None]) + 0 * x if count else x[None]
        for x, count in zip(covariates, levels, strict=True)
    ]
    return xp.concatenate(blocks)


def newton_step(probabilities: Array, design: Array, weights: Array, gradient: Array, ridge: Array) -> Array:
    """The capped Newton step (..., clusters, terms) of a multinomial logit with this gradient.

    The information comes from a sample of the rows, and what its diagonal then lacks is
    added twice, since the clusters' cross terms lack as much.
    """
    xp, (k, p) = namespace(probabilities, design), gradient.shape[-2:]
    every = ceil(len(weights) / (_ROWS_FOR_A_TERM * p))
    x, w = design[:, ::every], every * weights[::every]
    scores = probabilities[..., None, ::every] * x
    flat = scores.reshape(*scores.shape[:-3], k * p, -1)
    own = (scores @ (x * w).T)[..., None, :] * np.eye(k)[:, None, :, None]
    information = own.reshape(*flat.shape[:-1], -1) - (flat * w) @ flat.swapaxes(-1, -2)
    exact = ((probabilities * (1 - probabilities)) @ (design**2 * weights).T).reshape(flat.shape[:-1])
    information += (2 * xp.maximum(exact - information.diagonal(0, -2, -1), 0) + ridge)[..., None] * np.eye(k * p)
    step = xp.linalg.solve(information, gradient.reshape(*flat.shape[:-1], 1)).reshape(gradient.shape)
    reach = (xp.abs(step) * xp.abs(design * (weights > 0)).max(-1)).max((-2, -1), keepdims=True)
    return step / xp.maximum(reach / _LONGEST_STEP, 1.0)


@pytree
class Logit(Membership):
    """A multinomial logit on standardised terms. Every cluster has coefficients, and only their differences count.

    The normaliser is the same in every cluster, so the covariates enter the E-step as features like any other.
    """

    conjugate = False
    centre: Array
    scale: Array
    levels: tuple[int, ...] = static()  # of each covariate, or 0 for a numeric one
    has_only_groups: bool = static(default=False)  # whose proportions are then reported as estimates

    @classmethod
    def build(cls, columns: np.ndarray, levels: tuple[int, ...], values: Values, weights: Array) -> Self:
        terms = regression_terms(values[columns], levels)
        centre = np.average(terms, 1, weights)
        sd = np.sqrt(np.average((terms - centre[:, None]) ** 2, 1, weights))
        return cls(columns, centre, np.where(sd > 0, sd, 1.0), levels)

    @property
    def width(self) -> int:
        return 1 + len(self.centre)

    def n_parameters(self, k: int) -> int:
        return (k - 1) * self.width

    def features(self, values: Values) -> Features:
        """A missing covariate, which only a row being scored can have, stands at its mean."""
        terms = (regression_terms(values[self.columns], self.levels) - self.centre[:, None]) / self.scale[:, None]
        xp = namespace(terms)
        return xp.concatenate([xp.ones((1, terms.shape[1])), xp.nan_to_num(terms)])

    @property
    def is_saturated(self) -> bool:
        """Whether the only covariate is categorical, so that each of its levels has free proportions."""
        return len(self.levels) == 1 and self.levels[0] > 0

    def by_level(self, parameters: Parameters) -> Array:
        """The proportions (levels, clusters) of a saturated model."""
        terms = (np.eye(self.width)[1:] - self.centre[:, None]) / self.scale[:, None]
        coefficients = parameters["coefficients"]
        return softmax(coefficients[:, :1] + coefficients[:, 1:] @ terms, 0)[0].T

    def _terms_of(self, covariate: int) -> np.ndarray:
        """Its positions among the features."""
        owners = np.repeat(np.arange(len(self.levels)), [count - 1 if count else 1 for count in self.levels])
        return 1 + np.flatnonzero(owners == covariate % len(self.levels))

    def sizes_by_level(self, statistics: Statistics, covariate: int = -1) -> Array:
        """The expected rows (..., clusters, levels) at each level of a categorical covariate."""
        terms = self._terms_of(covariate)
        sizes = statistics[..., terms] * self.scale[terms - 1] + statistics[..., :1] * self.centre[terms - 1]
        xp = namespace(sizes)
        return xp.maximum(xp.concatenate([statistics[..., :1] - sizes.sum(-1, keepdims=True), sizes], -1), 0)

    def _matching(self, statistics: Statistics, active: Active, covariate: int) -> Array:
        """The coefficients under which a categorical covariate alone gives the clusters their sizes at each level."""
        xp, terms, unit = namespace(statistics), self._terms_of(covariate), np.eye(self.width)
        logits = xp.log(self.sizes_by_level(statistics, covariate) + _LEAST_SIZE) * active[..., None]
        logits -= logits.sum(-2, keepdims=True) / active.sum(-1)[..., None, None]
        slopes = logits[..., 1:] - logits[..., :1]
        intercepts = logits[..., :1] + (slopes @ self.centre[terms - 1])[..., None]
        return intercepts * unit[0] + (slopes * self.scale[terms - 1]) @ unit[terms]

    def natural(self, parameters: Parameters) -> Natural:
        return parameters["coefficients"]

    def probabilities(self, coefficients: Array, design: Array, active: Active) -> tuple[Array, Array]:
        return softmax(
            namespace(coefficients, design, active).where(active[..., None], coefficients @ design, IMPOSSIBLE), -2
        )

    def log_normaliser(self, parameters: Parameters, values: Values, active: Active) -> Array:
        return self.probabilities(parameters["coefficients"], self.features(values), active)[1]

    def m_step(
        self,
        statistics: Statistics,
        previous: Parameters,
        prior: Prior | None,
        active: Active,
        rows: tuple[Values, ByRow] | None,
    ) -> Parameters:
        xp = namespace(statistics)
        if self.is_saturated and not prior:
            return {"coefficients": self._matching(statistics, active, 0)}
        if not previous or rows is None:
            log_sizes = xp.log(normalise(statistics[..., 0]))
            intercepts = (
                log_sizes - (log_sizes * active).sum(-1, keepdims=True) / active.sum(-1, keepdims=True)
            ) * active
            return {"coefficients": intercepts[..., None] * (np.arange(self.width) == 0)}
        return {"coefficients": self._improved(previous["coefficients"], statistics, prior, active, rows)}

    def _improved(
        self,
        coefficients: Array,
        statistics: Statistics,
        prior: Prior | None,
        active: Active,
        rows: tuple[Values, ByRow],
    ) -> Array:
        """A step of iterative scaling for each covariate of many levels, and one of Newton's for the other terms."""
        design, weights, others = self.features(rows[0]), rows[1], np.arange(self.width)
        for covariate in [j for j, count in enumerate(self.levels) if count > _MANY_LEVELS and not prior]:
            expected = self.probabilities(coefficients, design, active)[0] @ (design * weights).T
            step = self._matching(statistics, active, covariate) - self._matching(expected, active, covariate)
            coefficients, others = coefficients + step, np.setdiff1d(others, self._terms_of(covariate))
        precision = prior.coefficient_sd**-2 if prior else 0.0
        probabilities, design = self.probabilities(coefficients, design, active)[0], design[others]
        gradient = (statistics - precision * coefficients)[..., others] - probabilities @ (design * weights).T
        step = newton_step(probabilities, design, weights, gradient, precision + 1e-8 * weights.sum())
        return coefficients + step @ np.eye(self.width)[others]

    def declare(self, site: Site, prior: Prior, active: Active) -> Parameters:
        from bayesmix.families.distributions import dist

        return {
            "coefficients": site(
                "coefficients", dist.Normal(0.0, prior.coefficient_sd).expand((len(active), self.width))
            )
        }

    def free(self, parameters: Parameters, statistics: Statistics) -> Parameters:
        return {
            "coefficients": np.broadcast_to(np.arange(len(statistics))[:, None] > 0, parameters["coefficients"].shape)
        }

    def contrasts(self, parameters: Parameters) -> Array:
        """The log-odds of each later cluster against the first, in the user's units: (..., clusters - 1, terms)."""
        differences = parameters["coefficients"][..., 1:, :] - parameters["coefficients"][..., :1, :]
        slopes = differences[..., 1:] / self.scale
        return namespace(slopes).concatenate([differences[..., :1] - (slopes @ self.centre)[..., None], slopes], -1)

    def flat_directions(self, parameters: Parameters, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Those in which the coefficients are infinite for these rows. See `separation`."""
        coefficients, design = parameters["coefficients"], np.asarray(self.features(values))
        probabilities = self.probabilities(coefficients, design, np.ones(len(coefficients), bool))[0]
        return separation.flat_directions(np.asarray(probabilities), design, weights)

    def moved_by(self, flat: np.ndarray) -> np.ndarray:
        """Which of the `contrasts` change along some flat directions, and so have no finite estimate."""
        steps = np.eye(len(flat)).reshape(len(flat), -1, self.width)
        jacobian = self.contrasts({"coefficients": np.pad(steps, [(0, 0), (1, 0), (0, 0)])}).reshape(len(flat), -1).T
        return separation.is_moved(np.asarray(jacobian), flat).reshape(-1, self.width)

    def infinite(self, parameters: Parameters, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Which of the `contrasts` have run off to infinity on these rows."""
        if len(parameters["coefficients"]) == 1:
            return np.zeros((0, self.width), bool)
        return self.moved_by(self.flat_directions(parameters, values, weights))

    def limits(self, parameters: Parameters, infinite: np.ndarray) -> np.ndarray:
        """The `contrasts`, with the `infinite` ones as such. One between two clusters that both lack a level is NaN."""
        contrasts = self.contrasts(parameters)
        size = np.abs(contrasts) * np.append(1.0, np.maximum(self.scale, 1.0))
        return np.where(infinite, np.where(size > _FAR, np.copysign(np.inf, contrasts), np.nan), contrasts)
