"""The second step of a three-step analysis, and how its errors and the first step's carry into the third."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import null_space

from bayesmix.fitting.curvature import curvature
from bayesmix.fitting.result import Fit
from bayesmix.model.density import NOISE, most_probable, noise_probability
from bayesmix.stepwise.third_step import Relation
from bayesmix.table.design import sandwich
from bayesmix.uncertainty.wald import Estimate, jacobian

_LEAST_NOISE = 10  # rows


@dataclass(frozen=True)
class Assignment:
    """Each row's most probable class, and how often that is wrong.

    The classes are the clusters, and then the noise. Noise that has too few rows for that is left out with them.
    """

    fit: Fit

    @cached_property
    def responsibilities(self) -> np.ndarray:
        table = self.fit.rows()
        own = self.fit.density.responsibilities(table.values)
        is_class = table.frequencies @ (most_probable(own) == NOISE) >= _LEAST_NOISE
        return np.vstack([own, noise_probability(own)]) if is_class else own

    @cached_property
    def marks(self) -> np.ndarray:
        """Blind to any groups or covariates of the fit, through which an assignment could predict other columns."""
        responsibilities = self.responsibilities[: self.fit.k]
        if self.fit.schema.covariates:
            values = self.fit.rows().values.copy()
            values[len(self.fit.schema.columns) :] = np.nan
            responsibilities = self.fit.density.responsibilities(values)
        assigned = most_probable(responsibilities)
        return 1.0 * (assigned == np.array([*range(self.fit.k), NOISE])[: len(self.responsibilities), None])

    @cached_property
    def errors(self) -> np.ndarray:
        joint = self.responsibilities * self.fit.rows().weights @ self.marks.T
        return joint / joint.sum(1, keepdims=True)

    @cached_property
    def influence(self) -> np.ndarray:
        """Each row's effect (rows, classes squared) on `errors`, directly and through the first step's estimates."""
        first, assigned = curvature(self.fit, self.marks), self.responsibilities * self.marks.any(0)
        sizes = assigned @ self.fit.rows().weights
        crossed = np.concatenate([first.crossed, -first.crossed.sum(0, keepdims=True)])[: len(sizes)]
        slopes = crossed - self.errors[..., None] * crossed.sum(1, keepdims=True)
        direct = assigned.T[..., None] * (self.marks.T[:, None] - self.errors)
        indirect = first.scores @ first.inverse @ slopes.reshape(self.errors.size, -1).T
        return (direct.reshape(indirect.shape) + indirect) / np.repeat(sizes, len(sizes))

    @cached_property
    def errors_covariance(self) -> np.ndarray:
        return self.fit.rows().design.variance_of_total([(slice(None), self.influence)])

    def relation[R: Relation](self, model: type[R], features: np.ndarray, known: np.ndarray, method: str) -> R:
        """A third step on the `known` rows, whose `features` these are."""
        return model(features, self.marks.argmax(0)[known], self.fit.rows().weights[known], method)

    def estimate(
        self, relation: Relation, known: np.ndarray, beta: np.ndarray, further: np.ndarray | None = None
    ) -> Estimate:
        """A third step's root, with the sandwich covariance of all three. Infinite directions are held fixed.

        `further` is any variance of the equations that the rows do not show.
        """
        finite = null_space(relation.flat_directions(beta).T)
        inverse = finite @ np.linalg.pinv(finite.T @ relation.slope(beta, self.errors) @ finite) @ finite.T
        through_errors = jacobian(lambda moved: relation.weights @ relation.equations(beta, moved), self.errors)
        terms = self.influence @ through_errors.T
        terms[known] += relation.equations(beta, self.errors)
        meat = (design := self.fit.rows().design).variance_of_total([(slice(None), terms)])
        return Estimate(beta, sandwich(inverse, meat if further is None else meat + further), design.freedom)
