"""The best structure at each K: where structural EM starts, and how far each start is taken."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np

from bayesmix.families.arrays import TINY
from bayesmix.learning import costs
from bayesmix.learning.candidate import Candidate, begin, climb
from bayesmix.learning.space import Space

_FINALISTS = 2  # starts that get a second round
_WITHIN_REACH = 10.0  # of the best so far, in penalised log-likelihood, for a start to get more
_MOST_ROUNDS = 10
_SPLITS = 3
_MERGES = 2

type Start = tuple[np.ndarray, Candidate | None]
"""Responsibilities, and a candidate whose transforms and parents to begin with."""


def _points(space: Space, candidate: Candidate) -> np.ndarray:
    """The rows with the dependence taken out, where groups along a minor axis stand as far apart as any."""
    blocks = [space.levels.indicators]
    for graph, state in zip(space.graphs, candidate.graphs, strict=True):
        residuals = state.weights.mean(0) @ state.terms.mean(0) / state.variance.mean(0)[:, None] ** 0.5
        blocks.append(np.where(graph.observed, residuals, residuals.mean(1, keepdims=True))[:, space.copies.starts])
    return np.vstack(blocks)


def _halves(points: np.ndarray, shares: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, float]:
    """Each row's side of the best of a few cuts through a cluster by 2-means, and the squares that it explains."""
    shares = shares + TINY
    centred = points - (points @ shares / shares.sum())[:, None]
    sides = centred[:, rng.choice(len(shares), 6, p=shares / shares.sum())].T @ centred > 0
    for _ in range(6):
        sizes = np.array([sides @ shares, ~sides @ shares]) + TINY
        sums = (sides * shares) @ centred.T
        first, second = sums / sizes[0, :, None], -sums / sizes[1, :, None]
        sides = (first - second) @ centred > ((first**2 - second**2).sum(1) / 2)[:, None]
    explained = (sums**2).sum(1) * (1 / sizes).sum(0)
    return sides[explained.argmax()], explained.max()


def _splits(space: Space, smaller: Candidate, rng: np.random.Generator) -> Iterator[Start]:
    points, old = _points(space, smaller), smaller.responsibilities
    if not len(points):
        return
    cuts = [_halves(points, own * space.weights, rng) for own in old]
    for cluster in np.argsort([-explained for _, explained in cuts], kind="stable")[:_SPLITS]:
        side = 0.01 + 0.98 * cuts[cluster][0]
        yield np.vstack([np.delete(old, cluster, 0), old[cluster] * side, old[cluster] * (1 - side)]), smaller


def _merges(space: Space, larger: Candidate) -> Iterator[Start]:
    """The pair of clusters that share the most rows, and those whose union adds least to the squares (Ward, 1963)."""
    old, (first, second) = larger.responsibilities, np.triu_indices(larger.k, 1)
    shares = old * space.weights
    overlap, sizes = shares @ old.T, shares.sum(1) + TINY
    closeness = overlap[first, second] / np.sqrt(overlap[first, first] * overlap[second, second] + TINY)
    means = shares @ _points(space, larger).T / sizes[:, None]
    added = ((means[first] - means[second]) ** 2).sum(1) / (1 / sizes[first] + 1 / sizes[second])
    nearest = np.argsort(added, kind="stable")[: _MERGES if means.size else 0]
    for pair in dict.fromkeys([closeness.argmax(), *nearest]):
        both = [first[pair], second[pair]]
        yield np.vstack([np.delete(old, both, 0), old[both].sum(0)]), larger


def race(space: Space, starts: list[Start], holder: Candidate | None = None) -> Candidate:
    """The best that some starts at one K reach, or the `holder` if that is better."""
    cost = costs.parameter(space.n)

    def score(candidate: Candidate) -> float:
        return candidate.score(cost)

    begun = sorted((begin(space, *start) for start in starts), key=score, reverse=True)
    leader = max((climb(space, start, 1) for start in begun[:_FINALISTS]), key=score)
    if holder and score(leader) <= score(holder) - _WITHIN_REACH:
        return holder
    leader = climb(space, leader, _MOST_ROUNDS * (2 if leader.k == 1 else 1))
    return max(holder or leader, leader, key=score)


def search(
    space: Space, plain: Mapping[int, np.ndarray], seed: int, advance: Callable[[], object]
) -> dict[int, Candidate]:
    """Each K from 1 starts from its `plain` responsibilities and by splits, and on the way back by merges."""
    rng, best = np.random.default_rng(seed), {1: race(space, [(plain[1], None)])}
    advance()
    for k in range(2, max(plain) + 1):
        smaller = best[k - 1]
        is_bent = any(scale.bends.any() for scale in smaller.scales)
        starts: list[Start] = [(plain[k], smaller), *([(plain[k], None)] if is_bent else [])]
        best[k] = race(space, [*starts, *_splits(space, smaller, rng)])
        advance()
    for k in range(max(plain) - 1, 0, -1):
        best[k] = race(space, list(_merges(space, best[k + 1])), best[k])
        advance()
    return best


def descend(space: Space, clusters: Mapping[int, list[np.ndarray]]) -> dict[int, Candidate]:
    """A shorter search, from the largest K down. Each starts from some known `clusters`, and by merges."""
    best: dict[int, Candidate] = {}
    for k in sorted(clusters, reverse=True):
        merges = _merges(space, best[k + 1]) if k + 1 in best else []
        best[k] = race(space, [*((own, None) for own in clusters[k]), *merges])
    return best
