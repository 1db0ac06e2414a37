"""A model that the search visits, and the steps of structural EM from one to the next."""

from collections.abc import Hashable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayesmix.families.arrays import TINY, softmax
from bayesmix.learning import costs
from bayesmix.learning.bends import rebend
from bayesmix.learning.blocks import Block, Step
from bayesmix.learning.counts import Count
from bayesmix.learning.forms import Form
from bayesmix.learning.graph import Scale, State
from bayesmix.learning.space import Space
from bayesmix.model.structure import Structure

_LEAST_ROWS = 5  # fewer are outliers, unless they pay for a cluster twice
_PASSES = 4  # of plain EM after each change of structure
_SETTLED = 0.3  # a round that gains less than this, and as much again for each link, is the last


class Candidate(NamedTuple):
    """A structure with its estimates, after an E-step."""

    graphs: list[State]
    common: np.ndarray  # of the `Levels`
    pairs: list[tuple[int, int]]
    blocks: dict[Block, Step]  # those of the space, and the pairs
    noise: float
    responsibilities: np.ndarray  # (clusters, rows), less the noise's
    among_copies: np.ndarray | None  # (clusters, copies): the probability of each, given its row and the cluster
    fitted: np.ndarray  # each row's log-likelihood
    log_likelihood: float
    n_parameters: int
    surcharge: float  # for having been picked from many, and for tiny clusters

    @property
    def k(self) -> int:
        return len(self.responsibilities)

    @property
    def scales(self) -> list[Scale]:
        return [state.scale for state in self.graphs]

    def score(self, cost: float) -> float:
        """The log-likelihood, penalised by `cost` for each parameter."""
        return self.log_likelihood - cost * self.n_parameters - self.surcharge


def on_copies(space: Space, shares: np.ndarray, among: np.ndarray | None) -> np.ndarray:
    """Each row's weight in each cluster, divided among its copies: by `among`, or else equally."""
    if space.copies.are_rows:
        return shares
    rows = space.copies.rows
    return shares[:, rows] * (1 / np.bincount(rows)[rows] if among is None else among)


def _effects(space: Space, states: list[State]) -> list[tuple[int, int]]:
    return [pair for graph, state in zip(space.graphs, states, strict=True) for pair in graph.effects(state.parents)]


def begin(space: Space, responsibilities: np.ndarray, source: Candidate | None = None) -> Candidate:
    """A first round from these clusters. The transforms, and the parents if they suit, are those of any `source`."""
    shares = responsibilities * space.weights
    scales = source.scales if source else [graph.unbent for graph in space.graphs]
    copied = on_copies(space, shares, None)
    states = [graph.start(scale, copied) for graph, scale in zip(space.graphs, scales, strict=True)]
    started = _e_step(space, shares, states, space.levels.stated_common, [], {}, source.noise if source else 0.0, False)
    # The rows stay where they are, since it may take dependence to hold them there.
    return _settle(space, restructure(space, started._replace(responsibilities=responsibilities), source, bend=False))


def _settle(space: Space, last: Candidate) -> Candidate:
    for _ in range(_PASSES if last.k > 1 else 1):
        last = refit(space, last)
    return last


def refit(space: Space, last: Candidate) -> Candidate:
    """A step of EM."""
    shares = last.responsibilities * space.weights
    copied = on_copies(space, shares, last.among_copies)
    states = [graph.refit(state, copied) for graph, state in zip(space.graphs, last.graphs, strict=True)]
    return _e_step(space, shares, states, last.common, last.pairs, last.blocks, last.noise, False)


def restructure(space: Space, last: Candidate, rival: Candidate | None = None, bend: bool = True) -> Candidate:
    """A step of EM whose M-step chooses the structure too."""
    shares, levels = last.responsibilities * space.weights, space.levels
    copied, states = on_copies(space, shares, last.among_copies), []
    for graph, state, other in zip(space.graphs, last.graphs, (rival or last).graphs, strict=True):
        scale = rebend(graph, state, copied, len(space.variables)) if bend else state.scale
        states.append(graph.restructure(state, scale, copied, other.parents))
    parents = [parent for parent, _ in _effects(space, states)]
    counts = levels.counts(shares)
    pairs = levels.choose_pairs(counts, np.isin(levels.positions, parents), space.candidates)
    is_single = ~np.isin(np.arange(len(levels.positions)), pairs)
    is_categorical = np.array([space.variables[position].levels > 0 for position in levels.positions], bool)
    common = levels.stated_common | (levels.choose_common(counts) & is_single & is_categorical)
    return _e_step(space, shares, states, common, pairs, last.blocks, last.noise, True)


def climb(space: Space, best: Candidate, rounds: int) -> Candidate:
    """The best that some rounds of structural EM reach."""
    cost = costs.parameter(space.n)
    for _ in range(rounds):
        last, best = best, max(best, _settle(space, restructure(space, best)), key=lambda c: c.score(cost))
        if best.score(cost) < last.score(cost) + _SETTLED * (1 + sum(s.parents.sum() for s in best.graphs)):
            break
    return best


def _e_step(
    space: Space,
    shares: np.ndarray,
    states: list[State],
    common: np.ndarray,
    pairs: list[tuple[int, int]],
    previous: dict[Block, Step],
    noise: float,
    choose_noise: bool,
) -> Candidate:
    """Estimate all but the graphs, whose `states` are new, and share out the rows."""
    k, levels, copies, sizes = len(shares), space.levels, space.copies, shares.sum(1) + TINY
    is_single = ~np.isin(np.arange(len(common)), pairs)
    log_levels = levels.log_probabilities(levels.counts(shares), common)
    of_singles = log_levels * (is_single @ levels.membership)
    log_joint = np.log(sizes / sizes.sum())[:, None] + of_singles @ levels.indicators

    numeric, among_copies = sum((state.log_density for state in states), np.zeros(1)), None
    if not copies.are_rows:
        of_copies = numeric + log_levels @ copies.filled
        numeric = np.logaddexp.reduceat(of_copies, copies.starts, 1)
        among_copies = np.exp(of_copies - numeric[:, copies.rows])
    log_joint += numeric

    blocks = {block: block.step(shares, previous.get(block)) for block in (*space.blocks, *map(space.pair, pairs))}
    log_joint += sum(step.log_density for step in blocks.values())

    responsibilities, fitted = softmax(log_joint, 0)
    if choose_noise and space.flat is not None:
        noise = noise_share(fitted, space.flat, space.weights, noise, space.stated.noise)
    if noise and space.flat is not None:
        total = np.logaddexp(np.log1p(-noise) + fitted, np.log(noise) + space.flat)
        kept = np.exp(np.log1p(-noise) + fitted - total)
        responsibilities, fitted = responsibilities * kept, total
        noise = np.clip(1 - kept @ space.weights / space.n, TINY, 0.5)

    in_graphs = [graph.n_parameters(state) for graph, state in zip(space.graphs, states, strict=True)]
    in_levels = (levels.freedom * np.where(common, 1, k))[is_single].sum()
    in_blocks = sum(block.n_parameters(k) + step.added for block, step in blocks.items())
    count = k - 1 + sum(in_graphs) + in_levels + in_blocks + (noise > 0)
    links = len(pairs) + len(_effects(space, states))
    tiny = (responsibilities @ space.weights < _LEAST_ROWS).sum() if k > 1 and space.flat is not None else 0
    surcharge = links * costs.naming(space.candidates) + tiny * count / k * costs.parameter(space.n)
    log_likelihood = float(np.nan_to_num(fitted @ space.weights, nan=-np.inf))
    return Candidate(
        states,
        common,
        pairs,
        blocks,
        noise,
        responsibilities,
        among_copies,
        fitted,
        log_likelihood,
        int(count),
        surcharge,
    )


def noise_share(fitted: np.ndarray, flat: np.ndarray, weights: np.ndarray, current: float, stated: bool) -> float:
    """A share of noise to go on from, or 0 if none gains twice BIC's charge, which one chance extreme seldom does."""
    n = weights.sum()
    shares = np.array([[current or 0.04], [0.01], [min(1 / n, 0.1)]])
    gains = np.logaddexp(np.log1p(-shares), np.log(shares) + flat - fitted) @ weights
    return float(shares[gains.argmax(), 0]) if stated or gains.max() > 2 * costs.parameter(n) else 0.0


def structure_of(space: Space, candidate: Candidate) -> Structure:
    """What was stated and what was learned, by name."""
    stated, names = space.stated, [variable.name for variable in space.variables]
    paired = space.levels.positions[np.reshape(candidate.pairs, (-1, 2)).astype(int)].tolist()
    effects = [(names[a], names[b]) for a, b in sorted([*map(tuple, paired), *_effects(space, candidate.graphs)])]
    transforms, forms = dict[Hashable, str | float](), dict[Hashable, int]()
    for graph, state in zip(space.graphs, candidate.graphs, strict=True):
        for variable, bend, form in zip(graph.variables, state.scale.bends, state.forms, strict=True):
            transforms |= {variable.name: round(float(bend), 3)} if bend else {}
            forms[variable.name] = form
    forms |= dict.fromkeys([*stated.common, *(names[j] for j in space.levels.positions[candidate.common])], Form.COMMON)
    forms |= dict.fromkeys(stated.equal_variances, Form.EQUAL_VARIANCE)
    common, equal, varying = (
        tuple(name for name in names if forms.get(name) == form)
        for form in (Form.COMMON, Form.EQUAL_VARIANCE, Form.OWN_SLOPES)
    )
    wider = [names[own.position] for own, step in candidate.blocks.items() if step.added and isinstance(own, Count)]
    return replace(
        stated,
        direct_effects=tuple(dict.fromkeys([*stated.direct_effects, *effects])),
        transforms=transforms | dict(stated.transforms),
        noise=bool(candidate.noise),
        common=stated.common if len(common) == len(names) else common,
        equal_variances=() if stated.variance == "equal" else equal,
        varying_slopes=tuple(dict.fromkeys([*stated.varying_slopes, *varying])),
        overdispersed=(*stated.overdispersed, *wider),
    )
