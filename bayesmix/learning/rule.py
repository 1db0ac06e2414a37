"""How many clusters to count, once each K has its own structure. `docs/learning.md` gives the reasons.

A model with a fault or two that were mended is nearly true, and AIC3 is then right most often. Where faults are many,
more remain unseen, and further clusters gain by absorbing them. So the rule moves toward ICL-BIC, and gives up the last
of the gain.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from bayesmix.learning import costs

_MANY_FAULTS = 10
_MOST_GIVEN_UP = 0.1  # of the gain over one cluster
CLOSE = 3.0
"""A difference in penalised log-likelihood below this is not strong evidence (Kass and Raftery, 1995)."""


class Summary(NamedTuple):
    """What the rule needs to know of the best candidate at one K."""

    log_likelihood: float  # less the cost of naming its links, and any penalty for tiny clusters
    n_parameters: int
    entropy: float
    faults: int  # departures from the stated model that were learned, and those that are left
    shape_gain: float
    by_row: np.ndarray  # (2, rows): the terms of the log-likelihood and of the entropy

    def reweighted(self, change: np.ndarray) -> Self:
        """With each row's weight changed by so much, and the estimates held."""
        in_likelihood, in_entropy = self.by_row @ change
        return self._replace(log_likelihood=self.log_likelihood + in_likelihood, entropy=self.entropy + in_entropy)

    def score(self, cost: float) -> float:
        return self.log_likelihood - cost * self.n_parameters

    def at_doubt(self, doubt: float, n: float) -> float:
        """The score, which goes from AIC3's at no doubt to ICL-BIC's at full doubt."""
        trusting, doubting = self.score(costs.AIC3) + self.shape_gain, self.score(_bic(n)) - self.entropy
        return float((1 - doubt) * trusting + doubt * doubting)


def _bic(n: float) -> float:
    return max(costs.parameter(n), costs.AIC3)


def doubt_of(summaries: Mapping[int, Summary], n: float, many_faults: float = _MANY_FAULTS) -> float:
    """From 0 for a model that is trusted to 1, by the faults at the K that BIC prefers."""
    by_bic = max(summaries.values(), key=lambda summary: summary.score(_bic(n)))
    return min(by_bic.faults / many_faults, 1.0) ** 3


class Choice(NamedTuple):
    k: int
    doubt: float  # from 0 for a model that is trusted, to 1
    scores: dict[int, float]  # penalised log-likelihoods, less that of one cluster
    allowance: float  # what a K may lack of the best score

    @property
    def coarser(self) -> int | None:
        """The smaller K that is nearly as good, if one is."""
        return self._nearly([k for k in self.scores if k < self.k], max(self.allowance, CLOSE))

    @property
    def finer(self) -> int | None:
        return self._nearly([k for k in self.scores if k > self.k][:1], CLOSE)

    def _nearly(self, ks: list[int], within: float) -> int | None:
        best = max(ks, key=self.scores.__getitem__, default=None)
        return best if best and self.scores[best] >= self.scores[self.k] - within else None


def choose(
    summaries: Mapping[int, Summary],
    n: float,
    ks: Sequence[int],
    many_faults: float = _MANY_FAULTS,
    most_given_up: float = _MOST_GIVEN_UP,
) -> Choice:
    """The smallest of `ks` whose score is within the allowance of the best. `summaries` must have K = 1."""
    doubt = doubt_of(summaries, n, many_faults)
    scores = {k: summaries[k].at_doubt(doubt, n) - summaries[1].at_doubt(doubt, n) for k in ks}
    allowance = doubt * most_given_up * max(0.0, *scores.values())
    chosen = min(k for k in ks if scores[k] >= np.max([*scores.values()]) - allowance)
    return Choice(chosen, doubt, scores, allowance)
