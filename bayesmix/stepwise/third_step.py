"""The third step of a three-step analysis, as estimating equations on arrays.

Rows have been assigned to clusters, with known errors D[true, assigned]. BCH weights each row into every cluster
by a row of the inverse of D (Bolck, Croon and Hagenaars, 2004). ML treats the assignment as one more indicator of
the true cluster (Vermunt, 2010). Either way each row gets a share in each cluster, and the equations are the same.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from bayesmix.families.arrays import TINY, softmax
from bayesmix.uncertainty.wald import jacobian

_MOST_STEPS = 5000


@dataclass(frozen=True)
class Relation(ABC):
    """A model that relates the clusters to `features` (features, rows), with parameters (clusters, ...)."""

    features: np.ndarray
    assigned: np.ndarray
    weights: np.ndarray
    method: str

    @abstractmethod
    def log_joint(self, beta: np.ndarray) -> np.ndarray:
        """Of each cluster and a row's features, up to a constant for the row."""

    @abstractmethod
    def terms(self, beta: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """Each row's term (rows, ...) of the estimating equations."""

    @abstractmethod
    def solve(self, errors: np.ndarray) -> tuple[np.ndarray, bool]:
        """The root of the equations, and whether the steps toward it settled."""

    def shares(self, beta: np.ndarray, errors: np.ndarray) -> np.ndarray:
        if self.method == "bch":
            return np.linalg.inv(errors).T[:, self.assigned]
        of_assigned = np.maximum(errors[:, self.assigned], TINY)
        log_joint = self.log_joint(beta) + np.log(of_assigned)
        return softmax(log_joint, 0)[0]

    def equations(self, beta: np.ndarray, errors: np.ndarray) -> np.ndarray:
        return self.terms(beta, self.shares(beta, errors)).reshape(len(self.weights), -1)

    def slope(self, beta: np.ndarray, errors: np.ndarray) -> np.ndarray:
        """The derivative of the summed equations in the parameters."""
        return jacobian(lambda moved: self.weights @ self.equations(moved, errors), beta)

    def flat_directions(self, beta: np.ndarray) -> np.ndarray:
        """A basis of the directions in which the parameters are infinite."""
        return np.zeros((beta.size, 0))


class Outcome(Relation):
    """The parameters are each cluster's proportion, and then the means of the features in it."""

    def terms(self, beta: np.ndarray, shares: np.ndarray) -> np.ndarray:
        deviations = shares.T[..., None] * (self.features.T[:, None] - beta[:, 1:])
        return np.concatenate([(shares.T - beta[:, 0])[..., None], deviations], -1)

    def averages(self, shares: np.ndarray) -> np.ndarray:
        sizes = shares @ self.weights + TINY
        return np.column_stack([sizes / sizes.sum(), shares * self.weights @ self.features.T / sizes[:, None]])

    def solve(self, errors: np.ndarray) -> tuple[np.ndarray, bool]:
        """By EM, from the uncorrected estimates. Under BCH its first step is the root."""
        blurred = 0.99 * np.eye(len(errors)) + 0.01 / len(errors)  # a probability that starts at 0 would stay there
        beta = self.averages(blurred[:, self.assigned])
        for _ in range(_MOST_STEPS):
            beta, last = self.averages(self.shares(beta, errors)), beta
            if np.abs(beta - last).max() < 1e-8:
                break
        return beta, bool(np.abs(beta - last).max() < 1e-5)


class NumericOutcome(Outcome):
    """Features y and y squared. Only ML takes y to be normal within a cluster."""

    def log_joint(self, beta: np.ndarray) -> np.ndarray:
        proportion, mean, square = np.split(beta, 3, 1)
        variance = np.maximum(square - mean**2, 1e-4)
        return np.log(np.maximum(proportion, TINY)) - (np.log(variance) + (self.features[0] - mean) ** 2 / variance) / 2


class CategoricalOutcome(Outcome):
    """One-hot features."""

    def log_joint(self, beta: np.ndarray) -> np.ndarray:
        joint = beta[:, :1] * (beta[:, 1:] @ self.features)
        return np.log(np.maximum(joint, TINY))
