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

    def _departs(self, space: Space, candidate: Candidate) -> bool:
        return departures(structure_of(space, candidate), self.stated.structure) > 0

    def _proposals(self, space: Space, candidates: Mapping[int, Candidate], derived: Structure) -> Proposals:
        proposals = {}
        for k, candidate in sorted(candidates.items()):
            structure, left = with_derived(structure_of(space, candidate), derived), misfit(space, candidate)
            summary = Summary(
                log_likelihood=candidate.score(0.0),
                n_parameters=candidate.n_parameters,
                entropy=float(entropy(candidate.responsibilities) @ space.weights),
                faults=departures(structure, self.stated.structure) + left.faults,
                shape_gain=left.gain,
            )
            floors = {
                j: sd
                for g, state in zip(space.graphs, candidate.graphs, strict=True)
                for j, sd in g.floors(state).items()
            }
            proposals[k] = Proposal(structure, candidate.responsibilities, summary, floors)
        return Proposals((space.values, space.weights), proposals, derived.common)

    def _from_fit(self, density: Density, rounds: int) -> Candidate:
        space = self.screening
        return climb(space, begin(space, density.responsibilities(space.values)), rounds)

    def holds(self, fits: Mapping[int, Density]) -> bool:
        """Whether nothing is learned at the largest K of the stated model's `fits`, and no smaller K then beats it.

        Surplus clusters absorb misfit, so that it may show only at a smaller K.
        """
        top, *smaller = sorted(fits, reverse=True)
        if self._departs(self.screening, reference := self._from_fit(fits[top], 1)):
            return False
        return not any(self._beats(self._from_fit(fits[k], 2), reference) for k in smaller)

    def _beats(self, smaller: Candidate, reference: Candidate) -> bool:
        """Links can stand in for a cluster, so they must win clearly. A wrong shape need only win by BIC."""
        space, bic = self.screening, costs.parameter(self.screening.n)
        if smaller.score(costs.AIC3) > reference.score(costs.AIC3) + CLOSE and self._departs(space, smaller):
            return True
        shape_gain, has_outliers = misfit(space, smaller).gain, smaller.noise and not space.stated.noise
        return bool(shape_gain or has_outliers) and smaller.score(bic) + shape_gain > reference.score(bic)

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
        return self._proposals(space, search(space, plain, self.seed, advance), derived)

    def propose_from(self, fits: Mapping[int, Density]) -> Proposals:
        """The structures nearest to the stated model's `fits`, on more rows than the full search can afford."""
        return self._proposals(
            self.screening, {k: self._from_fit(density, 5) for k, density in fits.items()}, Structure()
        )
