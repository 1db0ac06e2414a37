"""What callers ask of the search: whether the stated model holds, and a structure for each K."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayesmix.families import FAMILIES
from bayesmix.families.arrays import Rows, entropy
from bayesmix.families.transforms import LEARNED
from bayesmix.inference.em.optima import find_optima
from bayesmix.inference.em.queue import complete
from bayesmix.inference.em.search import ROUGH_TOL
from bayesmix.learning import costs
from bayesmix.learning.candidate import Candidate, begin, climb, structure_of
from bayesmix.learning.derived import derived_columns, with_derived
from bayesmix.learning.factors import in_place_of_links
from bayesmix.learning.misfit import misfit
from bayesmix.learning.rule import CLOSE, Choice, Summary, choose
from bayesmix.learning.sample import TO_SCREEN, TO_SEARCH, learning_sample
from bayesmix.learning.search import search
from bayesmix.learning.space import Space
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

    def choose(self, ks: Sequence[int]) -> Choice:
        return choose({k: proposal.summary for k, proposal in self.at.items()}, self.sample[1].sum(), ks)


def departures(learned: Structure, stated: Structure) -> int:
    """The links, transforms and noise that were learned. Equal variances and common columns overturn nothing."""
    added = len(learned.direct_effects) - len(stated.direct_effects) + len(learned.transforms) - len(stated.transforms)
    return added + (learned.noise != stated.noise)


class Learner:
    """The search on one table, from the model that the user has stated."""

    def __init__(self, stated: Specification, rows: Rows, seed: int) -> None:
        self.stated, self.rows, self.seed = stated, rows, seed
        bendable = [
            replace(v, transform=v.transform or LEARNED) if FAMILIES[v.type].has_variance else v
            for v in stated.variables
        ]
        self.variables = Specification.measured(bendable, Structure(noise=True), stated.membership, *rows).variables
        self.screening = self._space(TO_SCREEN)

    def _space(self, cells: int) -> Space:
        sample = learning_sample(self.variables, self.rows, cells, self.seed)
        return Space.of(self.variables, self.stated.structure, sample)

    def _summary(self, space: Space, candidate: Candidate, structure: Structure) -> Summary:
        left, (gain, added) = misfit(space, candidate), in_place_of_links(space, candidate)
        return Summary(
            log_likelihood=candidate.score(0.0) + gain,
            n_parameters=candidate.n_parameters + added,
            entropy=float(entropy(candidate.responsibilities) @ space.weights),
            faults=departures(structure, self.stated.structure) + left.faults,
            shape_gain=left.gain,
        )

    def _proposal(self, space: Space, candidate: Candidate, derived: Structure = _NONE) -> Proposal:
        structure, floors = with_derived(structure_of(space, candidate), derived), dict[int, float]()
        for graph, state in zip(space.graphs, candidate.graphs, strict=True):
            floors |= graph.floors(state)
        return Proposal(structure, candidate.responsibilities, self._summary(space, candidate, structure), floors)

    def _from_fit(self, density: Density, rounds: int) -> Proposal:
        space = self.screening
        return self._proposal(space, climb(space, begin(space, density.responsibilities(space.values)), rounds))

    def holds(self, fits: Mapping[int, Density]) -> bool:
        """Whether nothing is learned at the largest K of the stated model's `fits`, and no smaller K then beats it.

        Surplus clusters absorb misfit, so that it may show only at a smaller K.
        """
        top, *smaller = sorted(fits, reverse=True)
        if departures((reference := self._from_fit(fits[top], 1)).structure, self.stated.structure):
            return False
        return not any(self._beats(self._from_fit(fits[k], 2), reference.summary) for k in smaller)

    def _beats(self, smaller: Proposal, reference: Summary) -> bool:
        """Links can stand in for a cluster, so they must win clearly. A wrong shape need only win by BIC."""
        own, stated, bic = smaller.summary, self.stated.structure, costs.parameter(self.screening.n)
        if own.score(costs.AIC3) > reference.score(costs.AIC3) + CLOSE and departures(smaller.structure, stated):
            return True
        has_wrong_shape = own.shape_gain > 0 or smaller.structure.noise != stated.noise
        return has_wrong_shape and own.score(bic) + own.shape_gain > reference.score(bic)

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
        space = self._space(TO_SEARCH)
        plain = self._plain(space, most)
        if (derived := derived_columns(space, plain[most])).common:
            space = Space.of(self.variables, space.stated, (space.values, space.weights), derived.common)
        found = search(space, plain, self.seed, advance)
        at = {k: self._proposal(space, found[k], derived) for k in sorted(found)}
        return Proposals((space.values, space.weights), at, derived.common)

    def propose_from(self, fits: Mapping[int, Density]) -> Proposals:
        """The structures nearest to the stated model's `fits`, on more rows than the full search can afford."""
        at = {k: self._from_fit(density, 5) for k, density in fits.items()}
        return Proposals((self.screening.values, self.screening.weights), at, ())
