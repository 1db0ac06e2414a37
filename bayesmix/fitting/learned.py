"""From the search's proposals to fits: whether a structure overturns the stated model, and its estimates."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from bayesmix.errors import DataError
from bayesmix.fitting.assembly import assemble
from bayesmix.fitting.result import Fit
from bayesmix.fitting.specifying import variables_of
from bayesmix.frozen import Frozen
from bayesmix.inference.blocks import LONG
from bayesmix.inference.em.on_host import ascend_on_host, estimates_in
from bayesmix.inference.em.optima import refit
from bayesmix.inference.em.queue import complete
from bayesmix.inference.em.search import ROUGH_TOL, Optimum
from bayesmix.learning.candidate import noise_share
from bayesmix.learning.proposals import Learner, Proposal, Proposals
from bayesmix.learning.rule import Choice
from bayesmix.model.column_priors import with_column_priors
from bayesmix.model.density import Density
from bayesmix.model.specification import Specification
from bayesmix.model.structure import all_of
from bayesmix.progress import progress_bar

_QUIET_SECONDS = 2
_LEAST_SEARCHED = 8  # clusters, whatever the range: the best at one K often comes by merging from far above


@dataclass(frozen=True, eq=False)
class Lesson(Frozen):
    """What was learned on a table: a structure for each K, and the choice among them."""

    stated: Fit  # any of the stated model's
    proposals: Proposals
    choice: Choice

    @cached_property
    def best(self) -> Fit:
        return self.fit(self.choice.k)

    @property
    def table(self) -> pd.DataFrame:
        """A row for each K: the rule's score, and the size of its structure."""
        rows = {}
        for k, gain in self.choice.scores.items():
            structure, noise = self.proposals.at[k].structure, "yes" if self.proposals.at[k].structure.noise else "no"
            rows[k] = {
                "gain": gain,
                "links": len(structure.dependent_pairs),
                "transforms": len(structure.transforms),
                "noise": noise,
            }
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("k")

    def departs(self, k: int) -> bool:
        """Whether dependence, a transform or noise was learned at `k`, or a rival model fits better than any."""
        return bool(self.proposals.recount or self.proposals.at[k].structure.departures_from(self.stated.structure))

    @property
    def mended(self) -> list[Hashable]:
        """The columns of the best fit that have a link, transform, tail or dispersion which the stated model lacks."""
        learned, stated, recount = self.best.structure, self.stated.structure, self.proposals.recount
        linked = [name for pair in learned.direct_effects if pair not in stated.direct_effects for name in pair]
        tails = recount.tails(self.choice.k) if recount and not recount.rival.is_trait else []
        bent = [name for name in learned.transforms if name not in stated.transforms]
        return [*linked, *bent, *tails, *(name for name in learned.overdispersed if name not in stated.overdispersed)]

    @property
    def is_sampled(self) -> bool:
        return len(self.proposals.sample[1]) < len(self.stated.rows().distinct[1])

    @property
    def notes(self) -> list[str]:
        ks, k, notes = list(self.choice.scores), self.choice.k, []
        if self.is_sampled:
            notes.append(
                f"The structure and K were learned on a sample of {len(self.proposals.sample[1]):,} rows, which can "
                "miss a very small or faint cluster. The estimates use every row."
            )
        if derived := self.proposals.derived:
            notes.append(
                f"Other columns nearly fix {all_of(derived)}, as parts do a total, so the clusters were found without "
                f"{'it' if len(derived) == 1 else 'them'}."
            )
        if len(ks) > 1 and k == max(ks):
            notes.append(f"The choice is the largest K tried, {k}: there may be more clusters. Widen `k`.")
        if len(ks) > 1 and 1 < k == min(ks):
            notes.append(f"The choice is the smallest K tried, {k}: fewer clusters may do.")
        return notes

    def _specification(self, proposal: Proposal, noise: bool) -> Specification:
        table, structure = self.stated.rows(), replace(proposal.structure, noise=noise)
        variables, membership = variables_of(table.schema, structure), self.stated.mixture.membership
        measured = Specification.measured(variables, structure, membership, table.values, table.weights)
        raised = [
            replace(v, constants={**v.constants, "floor": proposal.floors[v.position]})
            if v.position in proposal.floors
            else v
            for v in measured.variables
        ]
        floored = replace(measured, variables=tuple(raised))
        return with_column_priors(floored, self.stated.settings.prior, table.schema.levels, needs_mode=True)

    def _optimum(self, specification: Specification, responsibilities: np.ndarray) -> Optimum:
        mixture, settings, sample = specification.mixture, self.stated.settings, self.proposals.sample
        rows, theta = self.stated.rows().distinct, estimates_in(mixture, settings.prior, sample, responsibilities)
        if len(rows[1]) <= LONG and not mixture.bends:
            return ascend_on_host(mixture, settings.prior, rows, theta, settings.tol)
        start = ascend_on_host(mixture, settings.prior, sample, theta, ROUGH_TOL)
        start = start._replace(statistics=start.statistics * rows[1].sum() / sample[1].sum())
        return complete([refit(mixture, settings.prior, rows, start, settings.tol)])[0]

    def _lacks_noise(self, proposal: Proposal) -> bool:
        """Whether the rows outside the sample hold outliers, which a transform may carry very far."""
        if not (self.is_sampled and proposal.structure.transforms):
            return False
        mixture, (values, weights) = self._specification(proposal, True).mixture, self.stated.rows().distinct
        assert mixture.noise
        theta = estimates_in(mixture, None, self.proposals.sample, proposal.responsibilities)
        fitted = Density(replace(mixture, noise=None), theta).log_likelihoods(values)
        return noise_share(fitted, np.asarray(mixture.noise.log_density(values)), weights, 0.0, False) > 0

    def fit(self, k: int) -> Fit:
        """The structure learned at `k`, estimated on every row from the clusters that it was learned with."""
        proposal = self.proposals.at[k]
        specification = self._specification(proposal, proposal.structure.noise or self._lacks_noise(proposal))
        optimum = self._optimum(specification, proposal.responsibilities)._replace(starts=0, starts_at_best=0)
        if not (fits := assemble(self.stated.rows(), specification, {k: optimum}, self.stated.settings)):
            raise DataError(f"At K = {k}, the learned structure has no finite likelihood. Name a `criterion`.")
        return fits[k]


def _learner(fits: Mapping[int, Fit]) -> Learner:
    """Under a survey design the rows count for as much less as the stated model's design effect says."""
    stated, effect = next(iter(fits.values())), np.median([fit.evidence.design_effect for fit in fits.values()])
    values, weights = stated.rows().distinct
    return Learner(stated.specification, (values, weights / max(effect, 1)), stated.settings.seed)


def _lesson(fits: Mapping[int, Fit], proposals: Proposals) -> Lesson:
    return Lesson(next(iter(fits.values())), proposals, proposals.choose(list(fits)))


def _searched(learner: Learner, fits: Mapping[int, Fit], progress: bool) -> Lesson:
    most = min(max(max(fits) + (len(fits) == 1), _LEAST_SEARCHED), len(learner.rows[1]))
    with progress_bar(
        progress, total=2 * most - 1, desc="Learning the structure", delay=_QUIET_SECONDS, leave=False
    ) as bar:
        return _lesson(fits, learner.propose(most, bar.update))


def learn(fits: Mapping[int, Fit], progress: bool) -> Lesson:
    """What the search makes of the stated model's fits."""
    return _searched(_learner(fits), fits, progress)


def overturn(fits: Mapping[int, Fit], by_aic3: int, progress: bool) -> Lesson | None:
    """As `learn`, or None if the stated model holds."""
    learner = _learner(fits)
    if learner.holds({k: fit.density for k, fit in fits.items() if k <= by_aic3}):
        return None
    lesson = _searched(learner, fits, progress)
    if lesson.is_sampled and not lesson.departs(lesson.choice.k) and 1 in fits:  # the fault shows only in more rows
        lesson = _lesson(fits, learner.propose_from({k: fit.density for k, fit in fits.items()}))
    return lesson if lesson.departs(lesson.choice.k) else None
