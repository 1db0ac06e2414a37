"""Two faults that no structure mends, and that clusters would therefore absorb: a graded trait, and long tails.

Each has a rival model of its own. If one fits clearly better than any structure, K is counted under it.
"""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayesmix.learning import costs
from bayesmix.learning.candidate import Candidate, begin, climb, on_copies
from bayesmix.learning.graph import Graph, State
from bayesmix.learning.misfit import long_tailed, misfit
from bayesmix.learning.rule import CLOSE, Choice, Summary, doubt_of
from bayesmix.learning.search import descend
from bayesmix.learning.space import Space
from bayesmix.learning.summary import summarise
from bayesmix.learning.tails import Tail
from bayesmix.learning.trait import Trait

_LEAST_COLUMNS = 3  # that identify a trait
_DECISIVE = 10.0  # in penalised log-likelihood
_TRIAL_ROUNDS = 4
_PROMISING = 5.0  # what a rival's first trial may lack, and yet be searched


class Rival(NamedTuple):
    space: Space
    faults: int  # that it mends, and that the doubt therefore counts
    is_trait: bool

    def summary(self, candidate: Candidate) -> Summary:
        return summarise(self.space, candidate, self.faults)

    def trial(self, responsibilities: np.ndarray) -> Summary:
        """What one start reaches."""
        return self.summary(climb(self.space, begin(self.space, responsibilities), _TRIAL_ROUNDS))


class Recount(NamedTuple):
    """A rival's best candidate at each K."""

    rival: Rival
    candidates: dict[int, Candidate]
    summaries: dict[int, Summary]

    def tails(self, k: int) -> list[Hashable]:
        """The columns whose shape gains more than it costs, or else the one that gains most."""
        space, candidate = self.rival.space, self.candidates[min(k, max(self.candidates))]
        shares, steps = candidate.responsibilities * space.weights, candidate.blocks.items()
        gains = {tail.name: tail.gain(shares, step) for tail, step in steps if isinstance(tail, Tail)}
        least = min(2 * costs.parameter(space.n), max(gains.values()))
        return [name for name, gain in gains.items() if gain >= least]

    def structures(self, space: Space, starts: Mapping[int, list[np.ndarray]]) -> dict[int, Candidate]:
        """What to fit at each K. A structure's own best clusters may include a tail, and its pairs distort a trait."""
        if not self.rival.is_trait:
            return {k: begin(space, candidate.responsibilities) for k, candidate in self.candidates.items()}
        unpaired = replace(space, levels=replace(space.levels, may_pair=np.zeros_like(space.levels.may_pair)))
        return descend(unpaired, {k: starts[k] for k in self.candidates})


def with_trait(space: Space, source: Candidate) -> Rival | None:
    """A trait in place of all links, on the `source`'s scales and with its forms."""
    rows, states = space.copies.starts, source.graphs
    if sum(graph.d for graph in space.graphs) + len(space.levels.positions) < _LEAST_COLUMNS:
        return None
    none = np.zeros((0, len(rows)))
    trait = Trait(
        x=np.vstack([none, *(state.scale.terms[: len(state.forms), rows] for state in states)]),
        observed=np.vstack([none, *(graph.observed[:, rows] for graph in space.graphs)]),
        constant=sum((state.scale.constant[rows] for state in states), np.zeros(len(rows))),
        least=np.concatenate([[], *(state.least.min(0) for state in states)]),
        forms=np.concatenate([[], *(state.forms for state in states)]),
        levels=space.levels,
        common=source.common,
    )
    # Logits that are linear in one trait are only a sketch of how answers go together, so each column is a fault.
    return Rival(space.with_only(trait), len(space.levels.positions), is_trait=True)


def _tails(space: Space, graph: Graph, state: State, shares: np.ndarray, tailed: np.ndarray) -> Iterator[Tail]:
    """Of the untransformed columns, less the slopes on any parents that are tailed too."""
    x, rows = graph.unbent.terms[: graph.d], space.copies.starts
    within = graph.moments(state._replace(terms=graph.unbent.terms[None], uncertainty=None), shares).scatter.sum(0)
    for j in np.flatnonzero(tailed):
        parents = np.flatnonzero(state.parents[j, : graph.d] & tailed)
        slopes = np.linalg.lstsq(within[np.ix_(parents, parents)], within[parents, j])[0]
        left, least = x[j] - slopes @ x[parents], state.least[:, j].min()
        yield Tail(graph.variables[j].name, left[rows], graph.observed[j, rows], float(least**0.5))


def with_tails(space: Space, found: Mapping[int, Candidate], k: int) -> Rival | None:
    """A shape of their own for the columns that have a transform or a long tail at `k` clusters or fewer."""
    suspect = np.zeros(sum(graph.d for graph in space.graphs), bool)
    for candidate in (found[smaller] for smaller in found if min(2, k) <= smaller <= k):
        bends = np.concatenate([[], *(scale.bends for scale in candidate.scales)])
        suspect |= (bends != 0) | misfit(space, candidate).tailed
    variables = [variable for graph in space.graphs for variable in graph.variables]
    stated = {name for names in space.stated.names.values() for name in names}
    is_free = np.array([variable.name not in stated for variable in variables], bool)
    if not (suspect & is_free).any():
        return None
    source, tailed = found[k], (suspect | long_tailed(space, found[k])) & is_free
    shares, graphs, tails = on_copies(space, source.responsibilities * space.weights, source.among_copies), [], []
    by_graph = np.split(tailed, np.cumsum([graph.d for graph in space.graphs]))
    for graph, state, own in zip(space.graphs, source.graphs, by_graph, strict=False):
        graphs.append(graph.conditioned_on(own))
        tails += [*_tails(space, graph, state, shares, own)]
    return Rival(replace(space, graphs=graphs, blocks=(*space.blocks, *tails)), 1, is_trait=False)


def _rivals(
    space: Space, found: Mapping[int, Candidate], summaries: Mapping[int, Summary], choice: Choice
) -> Iterator[Rival]:
    """Those worth a search. At full doubt the rule allows for the misfit of numeric columns already."""
    source = found[choice.k]
    if (choice.doubt < 1 or len(space.levels.positions)) and (trait := with_trait(space, source)):
        yield trait
    if choice.doubt < 1 and (tails := with_tails(space, found, choice.k)):
        trials = (tails.trial(found[k].responsibilities) for k in found if choice.k - 1 <= k <= choice.k)
        if any(trial.score(costs.AIC3) > summaries[choice.k].score(costs.AIC3) - _PROMISING for trial in trials):
            yield tails


def _recount(rival: Rival, starts: Mapping[int, list[np.ndarray]], structures: Mapping[int, Summary]) -> Recount:
    candidates = descend(rival.space, starts)
    summaries = {k: rival.summary(candidate) for k, candidate in candidates.items()}
    if rival.is_trait and not _is_one_scale(summaries, structures):
        summaries[1] = structures[1]
    return Recount(rival, candidates, summaries)


def _is_one_scale(traits: Mapping[int, Summary], structures: Mapping[int, Summary]) -> bool:
    """A trait can mimic clusters that lie in a row, so it alone describes a table only on the most cautious terms."""
    best, without = (max(summary.score(costs.AIC3) for summary in side.values()) for side in (traits, structures))
    return traits[1].score(costs.AIC3) > max(best - CLOSE, without + _DECISIVE)


def _beats(ours: Mapping[int, Summary], theirs: Mapping[int, Summary], n: float) -> bool:
    doubt = doubt_of(ours, n)
    best, rival_best = (max(summary.at_doubt(doubt, n) for summary in side.values()) for side in (ours, theirs))
    return best > rival_best + CLOSE


def recount(
    space: Space,
    found: Mapping[int, Candidate],
    starts: Mapping[int, list[np.ndarray]],
    summaries: Mapping[int, Summary],
    choice: Choice,
) -> Recount | None:
    """The best rival, if it clearly beats every structure."""
    most = 1 + max(choice.k, max(summaries, key=lambda k: summaries[k].score(costs.AIC3)))
    starts, winner = {k: own for k, own in starts.items() if k <= most}, None
    for rival in _rivals(space, found, summaries, choice):
        counted = _recount(rival, starts, summaries)
        if _beats(counted.summaries, winner.summaries if winner else summaries, space.n):
            winner = counted
    return winner
