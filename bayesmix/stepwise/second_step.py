"""The second step of a three-step analysis, and how its errors and the first step's carry into the third."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import null_space

from bayesmix.families.arrays import Array
from bayesmix.fitting.result import Fit
from bayesmix.stepwise.third_step import Relation
from bayesmix.uncertainty.formulas import variance_of_total
from bayesmix.uncertainty.information import curvature
from bayesmix.uncertainty.wald import Estimate, jacobian


@dataclass(frozen=True)
class Assignment:
    """Each row's most probable cluster, and how often that is wrong."""

    fit: Fit

    @cached_property
    def responsibilities(self) -> Array:
        return self.fit.mixture.responsibilities(self.fit.theta, self.fit.rows().values)

    @cached_property
    def marks(self) -> Array:
        return np.eye(self.fit.k)[:, self.responsibilities.argmax(0)]

    @cached_property
    def errors(self) -> Array:
        joint = self.responsibilities * self.fit.rows().weights @ self.marks.T
        return joint / joint.sum(1, keepdims=True)

    @cached_property
    def influence(self) -> Array:
        """Each row's effect (rows, K * K) on `errors`, directly and through the first step's estimates."""
        first, sizes = curvature(self.fit, self.marks), self.responsibilities @ self.fit.rows().weights
        slopes = first.crossed - self.errors[..., None] * first.crossed.sum(1, keepdims=True)
        direct = self.responsibilities.T[..., None] * (self.marks.T[:, None] - self.errors)
        indirect = first.scores @ first.inverse @ slopes.reshape(self.errors.size, -1).T
        return (direct.reshape(indirect.shape) + indirect) / np.repeat(sizes, self.fit.k)

    @cached_property
    def errors_covariance(self) -> Array:
        table = self.fit.rows()
        return variance_of_total(self.influence, table.weights, table.frequencies)

    def relation[R: Relation](self, model: type[R], features: Array, known: Array, method: str) -> R:
        """A third step on the `known` rows, whose `features` these are."""
        return model(features, self.marks.argmax(0)[known], self.fit.rows().weights[known], method)

    def estimate(self, relation: Relation, known: Array, beta: Array, further: Array = None) -> Estimate:
        """A third step's root, with the sandwich covariance of all three. Infinite directions are held fixed.

        `further` is any variance of the equations that the rows do not show.
        """
        table, finite = self.fit.rows(), null_space(relation.flat_directions(beta).T)
        inverse = finite @ np.linalg.pinv(finite.T @ relation.slope(beta, self.errors) @ finite) @ finite.T
        through_errors = jacobian(lambda moved: relation.weights @ relation.equations(beta, moved), self.errors)
        terms = self.influence @ through_errors.T
        terms[known] += relation.equations(beta, self.errors)
        meat = variance_of_total(terms, table.weights, table.frequencies)
        return Estimate(beta, inverse @ (meat if further is None else meat + further) @ inverse.T)
