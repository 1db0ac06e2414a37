"""The third step for covariates: a multinomial logit of the true cluster, of which only an assignment is seen."""

from dataclasses import dataclass

import numpy as np

from bayesmix.families.arrays import softmax
from bayesmix.model import separation
from bayesmix.stepwise.third_step import Relation

_MOST_STEPS = 200
_FIRST_RADIUS = 2.0  # the longest step in any row's log-odds, which doubles while such steps succeed
_LEAST_GAIN = 1e-10


@dataclass(frozen=True)
class Regression(Relation):
    """The parameters are (clusters - 1, terms), against the first cluster."""

    def log_joint(self, beta: np.ndarray) -> np.ndarray:
        return np.pad(beta, [(1, 0), (0, 0)]) @ self.features

    def probabilities(self, beta: np.ndarray) -> np.ndarray:
        return softmax(self.log_joint(beta), 0)[0]

    def terms(self, beta: np.ndarray, shares: np.ndarray) -> np.ndarray:
        return (shares - self.probabilities(beta)).T[:, 1:, None] * self.features.T[:, None]

    def objective(self, beta: np.ndarray, errors: np.ndarray) -> float:
        """The log-likelihood of the assignments for ML, and for BCH that of the reweighted rows."""
        logits = self.log_joint(beta)
        probabilities, normaliser = softmax(logits, 0)
        if self.method == "bch":
            return self.weights @ (self.shares(beta, errors) * (logits - normaliser)).sum(0)
        return self.weights @ np.log((probabilities * errors[:, self.assigned]).sum(0) + 1e-300)

    def slope(self, beta: np.ndarray, errors: np.ndarray) -> np.ndarray:
        complete = separation.information(self.probabilities(beta), self.features, self.weights)
        if self.method == "bch":
            return -complete
        return separation.information(self.shares(beta, errors), self.features, self.weights) - complete

    def flat_directions(self, beta: np.ndarray) -> np.ndarray:
        return separation.flat_directions(self.probabilities(beta), self.features, self.weights)

    def solve(self, errors: np.ndarray, basis: np.ndarray | None = None) -> tuple[np.ndarray, bool]:
        """By Newton's method, within the span of any `basis`. An infinite coefficient grows until it is moot."""
        beta = np.zeros((len(errors) - 1, len(self.features)))
        basis, best = np.eye(beta.size) if basis is None else basis, self.objective(beta, errors)
        radius = _FIRST_RADIUS
        for _ in range(_MOST_STEPS):
            residuals = (self.shares(beta, errors) - self.probabilities(beta))[1:]
            curvatures, axes = np.linalg.eigh(basis.T @ self.slope(beta, errors) @ basis)
            axes = basis @ axes
            gradient = ((residuals * self.weights) @ self.features.T).ravel() @ axes
            limits = radius / separation.reach(axes, self.features)
            lengths = np.clip(gradient / (np.abs(curvatures) + 1e-14 * self.weights.sum()), -limits, limits)
            if lengths @ gradient < _LEAST_GAIN:
                return beta, True
            step = (axes @ lengths).reshape(beta.shape)
            radius *= 2 if (np.abs(lengths) == limits).any() else 1
            while not (reached := self.objective(beta + step, errors)) >= best - 1e-14 * abs(best):
                step, radius = step / 2, max(radius / 4, _FIRST_RADIUS)
            beta, best = beta + step, reached
        return beta, False
