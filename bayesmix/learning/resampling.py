"""How much of the answer would stand on other rows, by the Bayesian bootstrap (Rubin, 1981)."""

from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from bayesmix.learning.proposals import Learner, Proposals
from bayesmix.learning.rule import choose
from bayesmix.learning.sample import TO_SEARCH
from bayesmix.learning.search import race
from bayesmix.model.density import Density, most_probable

CHOICES = 400
SEARCHES = 10


def _resampled(weights: np.ndarray, count: int, seed: int) -> Iterator[np.ndarray]:
    rng = np.random.default_rng(seed)
    for _ in range(count):
        drawn = rng.gamma(weights)
        yield drawn * weights.sum() / drawn.sum()


def choices(proposals: Proposals, ks: Sequence[int], seed: int) -> list[int]:
    """The rule's K on each resample, among models that each have their own structure and have paid for it.

    The rows' terms are weighted afresh, and nothing is fitted again (Kishino, Miyata and Hasegawa, 1990). A new fit
    would count the luck of the first a second time, and so favour the larger K.
    """
    summaries, (_, weights) = proposals.summaries, proposals.sample
    return [
        choose({k: summary.reweighted(drawn - weights) for k, summary in summaries.items()}, weights.sum(), ks).k
        for drawn in _resampled(weights, CHOICES, seed)
    ]


def _jaccard(first: np.ndarray, second: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each of the `first` clusters' best overlap with one of the `second`: the rows in both, over those in either."""
    ours, theirs = (most_probable(own) == np.arange(len(own))[:, None] for own in (first, second))
    both = (ours * weights) @ theirs.T
    either = (ours @ weights)[:, None] + theirs @ weights - both
    return (both / np.maximum(either, 1e-300)).max(1)


def stability(learner: Learner, starts: Sequence[Density], derived: Collection[Hashable]) -> np.ndarray:
    """How well resamples, with their links learned again, keep each cluster of the first start (Hennig, 2007)."""
    space = learner.space(TO_SEARCH, derived)
    clusters, overlaps = [density.responsibilities(space.values) for density in starts], []
    for drawn in _resampled(space.weights, SEARCHES, learner.seed):
        other = replace(space, weights=drawn, levels=replace(space.levels, weights=drawn))
        found = race(other, [(own, None) for own in clusters])
        overlaps.append(_jaccard(clusters[0], found.responsibilities, space.weights))
    return np.mean(overlaps, 0)
