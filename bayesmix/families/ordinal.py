"""Ordered levels, by the adjacent-category logit: P(level m | cluster k) is in proportion to exp(a_m + b_k m)."""

from collections.abc import Sequence

import numpy as np

from bayesmix.families.arrays import Active, Array, Natural, Parameters, Statistics, namespace, pytree, softmax
from bayesmix.families.base import LEAST_COUNT, LEAST_ROWS, Site, Variable, identified_by, positions
from bayesmix.families.categorical import Categorical, OneHot
from bayesmix.families.prior import Prior

_FIRST_STEPS = 25  # of Newton's method at a start. After that, EM takes one at a time
_LARGEST_RISE = 1.5  # in any level's log-probability. Below 1.79, a Newton step is sure to gain
_DAMPING = 1e-9  # for each row, which slows an estimate on its way to infinity


@pytree
class Ordinal(OneHot):
    """The clusters share the intercepts a, of which the first and the last are 0, and have their own slopes b."""

    kind = "ordinal"
    is_ordered = True

    @classmethod
    def of(cls, variables: Sequence[Variable]) -> OneHot:
        if variables[0].levels == 2:  # their order restricts nothing
            return Categorical(positions(variables), 2, prefix="ordered_")
        return cls(positions(variables), variables[0].levels)

    def n_parameters(self, k: int) -> int:
        return len(self.columns) * (self.levels - 2 + k)

    @property
    def _inner(self) -> np.ndarray:
        """Which level has each intercept, as (intercepts, levels)."""
        return np.eye(self.levels)[1:-1]

    def _logits(self, parameters: Parameters) -> Array:
        return parameters["intercepts"] @ self._inner + parameters["slopes"][..., None] * np.arange(self.levels)

    def probabilities(self, parameters: Parameters) -> Array:
        return softmax(self._logits(parameters), -1)[0]

    def natural(self, parameters: Parameters) -> Natural:
        logits = self._logits(parameters)
        return (logits - softmax(logits, -1)[1][..., None]).reshape(*logits.shape[:-2], self.width)

    def _prior_sds(self, prior: Prior) -> tuple[float, float]:
        """Of an intercept and of a slope. The middle of a long scale can be far likelier than its ends."""
        return prior.coefficient_sd * (self.levels - 1) / 2, prior.coefficient_sd

    def _newton_step(self, counts: Array, parameters: Parameters, prior: Prior | None) -> Parameters:
        """Each slope bears on one cluster, so the slopes are eliminated, and the system is as small as the scale."""
        xp, scores, probabilities = namespace(counts), np.arange(self.levels), self.probabilities(parameters)
        of_intercepts, of_slopes = (sd**-2 for sd in self._prior_sds(prior)) if prior else (0.0, 0.0)
        damping = _DAMPING * (1 + counts.sum((-3, -1), keepdims=True))
        fitted = counts.sum(-1, keepdims=True) * probabilities
        centred = scores - (probabilities @ scores)[..., None]

        gradient = (counts - fitted) @ scores - of_slopes * parameters["slopes"]
        information = (fitted * centred**2).sum(-1) + of_slopes + damping[..., 0]
        crossed = (fitted * centred)[..., 1:-1]
        ratio = crossed / information[..., None]

        left = ((counts - fitted)[..., 1:-1] - ratio * gradient[..., None]).sum(-3, keepdims=True)
        diagonal = fitted[..., 1:-1].sum(-3, keepdims=True) + of_intercepts + damping
        products = fitted[..., 1:-1, None] * probabilities[..., None, 1:-1] + ratio[..., None] * crossed[..., None, :]
        system = diagonal[..., None] * np.eye(self.levels - 2) - products.sum(-4, keepdims=True)
        intercepts = xp.linalg.solve(system, (left - of_intercepts * parameters["intercepts"])[..., None])[..., 0]
        step = {"intercepts": intercepts, "slopes": gradient / information - (ratio * intercepts).sum(-1)}

        change = self._logits(step)
        rise = (change - (probabilities * change).sum(-1, keepdims=True)).max((-3, -1), keepdims=True)
        length = _LARGEST_RISE / xp.maximum(rise, _LARGEST_RISE)
        return {
            "intercepts": parameters["intercepts"] + length * step["intercepts"],
            "slopes": parameters["slopes"] + length[..., 0] * step["slopes"],
        }

    def m_step(self, statistics: Statistics, previous: Parameters, prior: Prior | None, active: Active) -> Parameters:
        counts = self.counts(statistics)
        parameters = previous or {"intercepts": 0 * counts[..., :1, :, 1:-1], "slopes": 0 * counts[..., 0]}
        for _ in range(1 if previous else _FIRST_STEPS):
            parameters = self._newton_step(counts, parameters, prior)
        return parameters

    def declare(self, site: Site, prior: Prior, active: Active) -> Parameters:
        from bayesmix.families.distributions import dist

        (intercept_sd, slope_sd), d = self._prior_sds(prior), len(self.columns)
        return {
            "intercepts": site("intercepts", dist.Normal(0.0, intercept_sd).expand((1, d, self.levels - 2))),
            "slopes": site("slopes", dist.Normal(0.0, slope_sd).expand((len(active), d))),
        }

    def free(self, parameters: Parameters, statistics: Statistics) -> Parameters:
        """A slope is infinite if its cluster shares no two levels with the others, or has only one."""
        counts, k = self.counts(statistics), len(statistics)
        rows = counts.sum(-1, keepdims=True)
        inside = (rows > LEAST_ROWS) & (rows * self.probabilities(parameters) > LEAST_COUNT)
        of_slopes = np.arange(self.levels)[:, None] * np.eye(k)[:, None]
        design = np.concatenate([of_slopes, np.tile(self._inner.T, (k, 1, 1))], -1)
        chosen: np.ndarray = np.stack([identified_by(design, column) for column in inside.swapaxes(0, 1)])
        return {"intercepts": chosen[None, :, k:], "slopes": chosen[:, :k].T}
