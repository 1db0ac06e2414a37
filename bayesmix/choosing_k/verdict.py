"""The two ways to a verdict on K. `docs/choosing-k.md` gives the reasons, and says how often each is right."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesmix.errors import listing
from bayesmix.fitting.k_posterior import PosteriorK
from bayesmix.fitting.learned import Lesson
from bayesmix.fitting.selection import Selection
from bayesmix.learning import resampling

_SURE_POSTERIOR = 2 / 3  # the probability that confidence needs
_PLAUSIBLE = 0.1  # and the least that the same K may have under another prior
_SURE_RESAMPLES = 0.9
MUCH_DOUBT = 0.5


class Verdict(NamedTuple):
    k: int
    support: dict[int, float]  # each K's probability, or its share of the resamples
    rivals: set[int]  # the K that cannot be ruled out, if there are doubts
    grounds: list[str]
    doubts: list[str]

    @property
    def candidates(self) -> list[int]:
        return sorted({self.k, *self.rivals}) if self.doubts else [self.k]

    @property
    def sentence(self) -> str:
        if not self.doubts:
            return f"K = {self.k}, with confidence." if self.k > 1 else "K = 1, with confidence: there are no clusters."
        *others, last = self.candidates
        if not others:
            return f"K = {self.k} is the best guess, but it is not established."
        return f"K = {listing(others, 50)} and {last} cannot be told apart. The best guess is {self.k}."


def _at_the_edge(k: int, ks: list[int]) -> list[str]:
    if k == max(ks) or 1 < k == min(ks):
        return [f"K = {k} is at the edge of the range tried. Widen `k`."]
    return []


def by_resampling(lesson: Lesson, seed: int, failed: bool) -> Verdict:
    """Where the stated model fails, its posterior is sure of too many clusters. So the whole choice is resampled.

    `failed` says whether a predictive check fails under the learned structure too.
    """
    k, ks = lesson.choice.k, list(lesson.choice.scores)
    shares = pd.Series(resampling.choices(lesson.proposals, ks, seed)).value_counts(normalize=True)
    rivals = set(shares.index[: np.searchsorted(shares.cumsum(), _SURE_RESAMPLES - 1e-9) + 1].tolist())
    wins = f"With each K under its own structure, {k} is chosen in {shares.get(k, 0):.0%} of resamples of the rows"
    others = ", ".join(f"{other} in {shares[other]:.0%}" for other in sorted(rivals - {k}))
    doubts = [f"{wins}, and {others}."] if others else []
    if failed and lesson.choice.doubt > MUCH_DOUBT and k > 2:
        rivals.add(k - 1)
        doubts.append(f"The misfit that is left may add a cluster in every resample, so {k - 1} cannot be ruled out.")
    support = shares.reindex(ks, fill_value=0.0).to_dict()
    return Verdict(k, support, rivals, [] if others else [f"{wins}."], doubts + _at_the_edge(k, ks))


def by_posterior(
    selection: Selection, posterior: PosteriorK, other_priors: Mapping[str, PosteriorK], failed: bool
) -> Verdict:
    """Where the stated model holds, the posterior judges AIC3's K. If a check has `failed`, BIC must agree too."""
    k, by_bic, rivals = selection.best.k, int(selection.choices["BIC"]), set(posterior.credible_set())
    probability, doubts = posterior.probabilities[k], [*posterior.notes]
    if probability < _SURE_POSTERIOR:
        favourite = f", and prefers {posterior.mode}" if posterior.mode != k else ""
        doubts.append(f"The posterior gives K = {k} only {probability:.0%}{favourite}.")
    for name, other in other_priors.items():
        if other.probabilities[k] < _PLAUSIBLE and other.mode != k:
            rivals.add(other.mode)
            doubts.append(f"A {name} gives K = {other.mode}.")
    if failed and len(selection) == 1:
        rivals = set()  # nothing was learned, so the posterior's are those of a model that does not fit
    if failed and by_bic != k:
        rivals.update(range(by_bic, k + 1))
        doubts.append(f"A check fails, and BIC, which suffers less from that, chooses {by_bic}.")
    if not selection.best.identified:
        doubts.append(f"At K = {k} the model is not identified.")
    under = " and ".join(f"{other.probabilities[k]:.0%} under a {name}" for name, other in other_priors.items())
    favours = f"The posterior gives {k} a probability of {probability:.0%}: {under}."
    grounds = [favours] if probability >= _SURE_POSTERIOR else []
    return Verdict(k, posterior.probabilities.to_dict(), rivals, grounds, doubts + _at_the_edge(k, list(selection)))
