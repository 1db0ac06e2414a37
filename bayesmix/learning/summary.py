"""What the rule needs to know of a candidate."""

import numpy as np

from bayesmix.families.arrays import entropy
from bayesmix.learning.candidate import Candidate, structure_of
from bayesmix.learning.factors import in_place_of_links
from bayesmix.learning.misfit import misfit
from bayesmix.learning.rule import Summary
from bayesmix.learning.space import Space


def summarise(space: Space, candidate: Candidate, further_faults: int = 0) -> Summary:
    left, (gain, added) = misfit(space, candidate), in_place_of_links(space, candidate)
    entropies = entropy(candidate.responsibilities)
    return Summary(
        log_likelihood=candidate.score(0.0) + gain,
        n_parameters=candidate.n_parameters + added,
        entropy=float(entropies @ space.weights),
        faults=structure_of(space, candidate).departures_from(space.stated) + left.faults + further_faults,
        shape_gain=left.gain,
        by_row=np.array([candidate.fitted, entropies]),
    )
