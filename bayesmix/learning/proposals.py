"""What callers ask of the search: whether the stated model holds, and a structure for each K."""

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesmix.families import FAMILIES
from bayesmix.families.arrays import Rows
from bayesmix.families.transforms import LEARNED
from bayesmix.inference.em.optima import find_optima
from bayesmix.inference.em.queue import complete
from bayesmix.inference.em.search import ROUGH_TOL
from bayesmix.learning import costs
from bayesmix.learning.candidate import Candidate, begin, climb, structure_of
from bayesmix.learning.derived import derived_columns, with_derived
from bayesmix.learning.rivals import Recount, recount, with_tails, with_trait
from bayesmix.learning.rule import CLOSE, Choice, Summary, choose
from bayesmix.learning.sample import TO_SCREEN, TO_SEARCH, learning_sample
from bayesmix.learning.search import search
from bayesmix.learning.space import Space
from bayesmix.learning.summary import summarise
from bayesmix.model.density import Density
from bayesmix.model.membership import Proportions
from bayesmix.model.specification import Specification
from bayesmix.model.structure import Structure

_PLAIN_STARTS = 10
_NONE = Structure()


class Proposal(NamedTuple):
    """A structure at one K, with the clusters of the rows that it was learned on."""

    structure: Structure
    responsibilities: np.ndarray
    summary: Summary
    floors: dict[int, float]  # raised for columns that others nearly fix, or the fit would chase that identity


class Proposals(NamedTuple):
    sample: Rows
    at: dict[int, Proposal]
    derived: tuple[Hashable, ...]  # the columns that others nearly fix
    recount: Recount | None = None

    @property
    def summaries(self) -> dict[int, Summary]:
        """Those of the structures, or of a rival that has won."""
        return {k: at.summary for k, at in self.at.items()} | (self.recount.summaries if self.recount else {})

    def choose(self, ks: Sequence[int]) -> Choice:
        return choose(self.summaries, self.sample[1].sum(), ks)


class Learner:
    """The search on one table, from the model that the user has stated."""

    def __init__(self, stated: Specification, rows: Rows, seed: int) -> None:
        self.stated, self.rows, self.seed = stated, rows, seed
        bendable = [
            replace(v, transform=v.transform or LEARNED) if FAMILIES[v.type].has_variance else v
            for v in stated.variables
        ]
        self.variables = Specification.measured(bendable, Structure(noise=True), stated.membership, *rows).variables

    @cached_property
    def screening(self) -> Space:
        return self.space(TO_SCREEN)

    def space(self, cells: int, without: Collection[Hashable] = ()) -> Space:
        sample = learning_sample(self.variables, self.rows, cells, self.seed)
        return Space.of(self.variables, self.stated.structure, sample, without)

    def _proposal(self, space: Space, candidate: Candidate, derived: Structure = _NONE) -> Proposal:
        structure, floors = with_derived(structure_of(space, candidate), derived), dict[int, float]()
        for graph, state in zip(space.graphs, candidate.graphs, strict=True):
            floors |= graph.floors(state)
        return Proposal(structure, candidate.responsibilities, summarise(space, candidate), floors)

    def _from_fit(self, density: Density, rounds: int) -> Candidate:
        space = self.screening
        return climb(space, begin(space, density.responsibilities(space.values)), rounds)

    def holds(self, fits: Mapping[int, Density]) -> bool:
        """Whether nothing is learned at the largest K of the stated model's `fits`, and no smaller K then beats it.

        Surplus clusters absorb misfit, so that it may show only at a smaller K.
        """
        space, (top, *smaller) = self.screening, sorted(fits, reverse=True)
        if structure_of(space, at_top := self._from_fit(fits[top], 1)).departures_from(space.stated):
            return False
        reference = summarise(space, at_top)
        if any(self._beats(self._from_fit(fits[k], 2), reference) for k in smaller):
            return False
        # A trait adds one cluster if it is faint, and several to each real one if it is strong.
        rival, ks = with_trait(space, at_top), [k for k in smaller if top > 2 and k in (top - 1, top // 2, 1)]
        trials = (rival.trial(fits[k].responsibilities(space.values)) for k in ks if rival)
        return all(trial.score(costs.AIC3) < reference.score(costs.AIC3) + CLOSE for trial in trials)

    def _beats(self, smaller: Candidate, reference: Summary) -> bool:
        """Links can stand in for a cluster, so they must win clearly. A wrong shape need only win by BIC."""
        space, stated = self.screening, self.stated.structure
        own, structure, bic = summarise(space, smaller), structure_of(space, smaller), costs.parameter(space.n)
        if own.score(costs.AIC3) > reference.score(costs.AIC3) + CLOSE and structure.departures_from(stated):
            return True
        has_wrong_shape = own.shape_gain > 0 or structure.noise != stated.noise
        if has_wrong_shape and own.score(bic) + own.shape_gain > reference.score(bic):
            return True
        rival = with_tails(space, {smaller.k: smaller}, smaller.k) if own.shape_gain > 0 else None
        return rival is not None and rival.trial(smaller.responsibilities).score(costs.AIC3) > reference.score(
            costs.AIC3
        )

    def _plain(self, space: Space, most: int) -> dict[int, np.ndarray]:
        """The responsibilities under independent columns, from starts that do not depend on the table's order."""
        variables = tuple(
            replace(v, transform="", bend=None) if v.transform == LEARNED else v for v in self.stated.variables
        )
        mixture = Specification(variables, Structure(), Proportions(np.zeros(0, int))).mixture
        rows, ks = (space.values, space.weights), range(1, most + 1)
        (optima,) = complete(
            [find_optima(mixture, None, rows, ks, starts=_PLAIN_STARTS, tol=ROUGH_TOL, seed=self.seed)]
        )
        return {k: Density(mixture, optimum.theta).responsibilities(space.values) for k, optimum in optima.items()}

    def propose(self, most: int, advance: Callable[[], object]) -> Proposals:
        """The best structure at each K up to `most`."""
        space = self.space(TO_SEARCH)
        plain = self._plain(space, most)
        if (derived := derived_columns(space, plain[most])).common:
            space = self.space(TO_SEARCH, derived.common)
        found = search(space, plain, self.seed, advance)
        return self._proposals(space, found, plain, derived)

    def propose_from(self, fits: Mapping[int, Density]) -> Proposals:
        """The structures nearest to the stated model's `fits`, on more rows than the full search can afford."""
        plain = {k: density.responsibilities(self.screening.values) for k, density in fits.items()}
        found = {k: self._from_fit(density, 5) for k, density in fits.items()}
        return self._proposals(self.screening, found, plain, _NONE)

    def _proposals(
        self, space: Space, found: Mapping[int, Candidate], plain: Mapping[int, np.ndarray], derived: Structure
    ) -> Proposals:
        at = {k: self._proposal(space, found[k], derived) for k in sorted(found)}
        first = Proposals((space.values, space.weights), at, derived.common)
        starts = {k: [found[k].responsibilities, plain[k]] for k in found}
        if second := recount(space, found, starts, first.summaries, first.choose(list(at))):
            at |= {k: self._proposal(space, own, derived) for k, own in second.structures(space, starts).items()}
        return first._replace(at=at, recount=second)
