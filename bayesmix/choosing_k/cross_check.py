"""`cross_check`: how far the chosen K and each cluster can be trusted, beside the criteria and the posterior."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayesmix.choosing_k.advice import advice
from bayesmix.choosing_k.loo import Loo, score_rows
from bayesmix.choosing_k.verdict import Verdict, by_posterior, by_resampling
from bayesmix.diagnostics.discrepancies import pairs_of
from bayesmix.diagnostics.predictive import PredictiveChecks, check_draws
from bayesmix.errors import LIMITS, DataError, check_whole, listing
from bayesmix.families.prior import Prior
from bayesmix.fitting.display import Block, Displayed
from bayesmix.fitting.estimation import automatic
from bayesmix.fitting.k_posterior import PosteriorK, count_clusters
from bayesmix.fitting.result import Fit
from bayesmix.fitting.sampling import conjugate_rows, under_prior, with_bends_held
from bayesmix.fitting.selection import Selection, votes
from bayesmix.fitting.short_runs import short_run
from bayesmix.inference.runtime import in_threads
from bayesmix.learning import resampling
from bayesmix.learning.proposals import Learner
from bayesmix.progress import progress_bar

_PRIORS = {"tighter prior": 2.0, "looser prior": 0.5}
_SHORT = 1000  # the draws of a posterior over K on which the verdict does not rest
_STABLE = 0.85  # Hennig's (2007) bound for a highly stable cluster
_MOST_ADVICE = 3


@dataclass(frozen=True, eq=False, repr=False)
class CrossCheck(Displayed):
    """The verdict on the default's choice. `posterior`, `loo`, `table` and `choices` are of the stated model."""

    selection: Selection
    judged: Selection  # the same, as `criterion="auto"` makes it
    found: Verdict
    overlaps: np.ndarray
    posterior: PosteriorK
    other_priors: Mapping[str, PosteriorK]  # only where the stated model holds
    loo: Loo
    checks: Mapping[int, PredictiveChecks]  # of `fit`, under its K

    @property
    def fit(self) -> Fit:
        """The fit that is judged, which is `selection.best` under the default criterion."""
        return self.judged.best

    @property
    def k(self) -> int:
        """The best guess."""
        return self.found.k

    @property
    def confident(self) -> bool:
        """Whether no other K remains."""
        return not self.found.doubts

    @property
    def candidates(self) -> list[int]:
        """The K that cannot be ruled out."""
        return self.found.candidates

    @property
    def verdict(self) -> str:
        """The conclusion, in a sentence."""
        return self.found.sentence

    @property
    def support(self) -> pd.Series:
        """Each K's posterior probability if the stated model holds, and otherwise its share of the resamples."""
        return pd.Series(self.found.support, name="support").rename_axis("k")

    @property
    def stability(self) -> pd.Series:
        """Each cluster's mean overlap with its match in a resample: the rows in both, over those in either."""
        return pd.Series(self.overlaps, self.fit.clusters, name="stability", copy=True)

    @property
    def stable(self) -> list[Hashable]:
        """The clusters whose `stability` is at least 0.85."""
        return self.fit.clusters[self.overlaps >= _STABLE].tolist()

    @property
    def _beyond_range(self) -> int | None:
        """A larger K than any tried, if the search prefers it. Links then stand in for the clusters left out."""
        proposals = self.judged.lesson.proposals if self.judged.lesson else None
        k = proposals.choose(list(proposals.at)).k if proposals else 0
        return k if k > max(self.selection) else None

    @property
    def _failures(self) -> list[tuple[Hashable, Hashable]]:
        failed = self.checks[self.k].failures[["column", "other"]].itertuples(index=False, name=None)
        return list(dict.fromkeys(failed))

    @property
    def misfit(self) -> bool:
        """Whether the stated model's assumptions fail, so that its criteria are likely to count too many clusters."""
        lesson = self.judged.lesson
        return bool((lesson and lesson.departs(self.k)) or self._failures) and not self._beyond_range

    @property
    def suspects(self) -> list[Hashable]:
        """The columns that break the stated model's assumptions."""
        mended = self.judged.lesson.mended if self.judged.lesson else []
        failed = [name for pair in self._failures for name in pair if name is not None]
        return list(dict.fromkeys([*mended, *failed])) if self.misfit else []

    @property
    def choices(self) -> pd.Series:
        """The K that each criterion and each posterior method chooses for the stated model."""
        modes = {name: posterior.mode for name, posterior in self._posteriors.items()}
        chosen = pd.concat([self.selection.choices, pd.Series(modes | {"LOO": self.loo.k})])
        return chosen.rename_axis("criterion").rename("k")

    @property
    def _posteriors(self) -> dict[str, PosteriorK]:
        return {"posterior": self.posterior, **self.other_priors}

    def _of_clusters(self) -> list[str]:
        if self.k == 1:
            return []
        if len(self.stable) == self.k:
            return [f"Every cluster is stable: its overlap in resamples is at least {self.overlaps.min():.0%}."]
        unstable = ", ".join(f"{k} ({share:.0%})" for k, share in self.stability.drop(self.stable).items())
        stable = f" The stable ones are {listing(self.stable, 50)}." if self.stable else ""
        return [f"These clusters shift in resamples, by their overlap: {unstable}.{stable}"]

    def _of_the_model(self) -> list[str]:
        if self._beyond_range:
            return [f"Beyond the range tried, the search prefers K = {self._beyond_range}."]
        if not (lesson := self.judged.lesson):
            if self._failures:
                too_few = ["Too few clusters also make checks fail."] if self.k == max(self.selection) else []
                return [*(advice(self.fit, *failure) for failure in self._failures[:_MOST_ADVICE]), *too_few]
            searched = ", and the search finds no dependence, skew or outliers" if len(self.selection) > 1 else ""
            is_faint = len(self.candidates) > 1 and self.k < max(self.selection)
            return [
                f"No predictive check fails{searched}.",
                *(["More rows or columns would help."] if is_faint else []),
            ]
        checks = self.checks[self.k]
        left = f"{len(checks.failures)} of {len(checks.table)} predictive checks still fail"
        of_best = f"With the learned structure, {left if len(checks.failures) else 'no predictive check fails'}."
        whose = "Under that structure, the" if self.judged.is_learned else "The stated model does not fit. Its"
        beside = [f"{whose} posterior favours K = {self.posterior.mode}."] if lesson.departs(self.k) else []
        return [of_best, *beside]

    @property
    def reasons(self) -> list[str]:
        """Why, which clusters are stable, and what to change."""
        reasons, named = [*self.found.grounds, *self.found.doubts, *self._of_clusters()], self.selection
        if named.best.k != self.k or named.best.structure != self.fit.structure:
            reasons.append(f"This is the verdict on the default's choice. {named.criterion} chooses {named.best.k}.")
        return reasons + self._of_the_model()

    @property
    def table(self) -> pd.DataFrame:
        """A row for each K: its support, the criteria, the posterior under each prior, LOO, and the failed checks."""
        columns = [self.support, self.selection.table[list(self.selection.choices.index)]]
        columns += [posterior.probabilities.rename(name) for name, posterior in self._posteriors.items()]
        columns += [self.loo.table, pd.Series({self.k: len(self.checks[self.k].failures)}, name="failed_checks")]
        table = pd.concat(columns, axis=1).sort_index().rename_axis("k").astype({"failed_checks": "Int64"})
        return table[table.index.isin(self.selection.fits) | (table["posterior"] >= 0.005)]

    def paragraphs(self) -> list[Block]:
        shown = ["AIC3", "BIC", "ICL-BIC", *self._posteriors, "elpd_diff", "dse"]
        if not self.judged.lesson:
            return [self.verdict, self.reasons, self.table[shown], votes(self.choices)]
        whose = "each K's own structure" if self.judged.is_learned else "the stated model"
        caption = f"Each K's support in resamples, and beside it the methods that assume {whose}:"
        return [self.verdict, self.reasons, caption, self.table[["support", *shown]], votes(self.choices)]


def _stability(judged: Selection, seed: int) -> np.ndarray:
    """The transforms are held. Under a rival model, the stated model's clusters are no start worth taking."""
    best, lesson = judged.best, judged.lesson
    if best.k == 1:
        return np.ones(1)
    stated = replace((lesson.stated if lesson else best).structure, transforms=best.structure.transforms)
    learner = Learner(replace(best.specification, structure=stated), best.rows().distinct, seed)
    starts = [best, judged.stated] if lesson and not lesson.proposals.recount else [best]
    return resampling.stability(learner, [fit.density for fit in starts], lesson.proposals.derived if lesson else ())


def cross_check(
    selection: Selection, *, prior: Prior | None = None, seed: int = 0, progress: bool = True
) -> CrossCheck:
    """Say how far the default's K and each of its clusters can be trusted. `docs/choosing-k.md` gives the rule.

    Args:
        selection: The fits to check.
        prior: By default the selection's prior, or else `Prior()`.
        seed: Seeds every sampler, and the resamples.
        progress: Whether to show a progress bar.

    Returns:
        A `CrossCheck`.

    Raises:
        DataError: Under survey weights, with covariates, and if there are too many pairs of columns.

    Examples:
        >>> import numpy as np
        >>> import bayesmix as bm
        >>> rng = np.random.default_rng(0)
        >>> data = bm.study.generate(rng, n=300, k=3, n_normal=2, n_categorical=2, separation="well")
        >>> selection = bm.select(data, range(1, 5))
        >>> bm.cross_check(selection).verdict
        'K = 3, with confidence.'
    """
    if not isinstance(selection, Selection):
        raise DataError(f"cross_check takes the result of `bm.select`, not a {type(selection).__name__}.")
    check_whole("seed", seed, 0)
    stated, prior = under_prior(with_bends_held(selection.stated), prior)
    conjugate_rows(stated.rows(), stated.specification, "The cross-check")
    pairs_of(stated)  # refuses too wide a table before any sampling
    judged, max_k = automatic(selection, progress), min(max(*selection, 8) + 4, LIMITS["clusters"])
    best, priors = with_bends_held(judged.best), {} if judged.lesson else _PRIORS

    over_k = partial(count_clusters, stated.rows(), stated.specification, max_k, seed=seed)
    jobs: dict[Hashable, Callable[[], Any]] = {
        "posterior": partial(over_k, prior, _SHORT if judged.lesson else None),
        "checks": lambda: check_draws(short_run(best, prior, seed), 100, seed),
        "stability": partial(_stability, judged, seed),
    }
    jobs |= {name: partial(over_k, prior.scaled(strength), _SHORT) for name, strength in priors.items()}
    jobs |= {k: partial(_left_out, fit, prior, seed) for k, fit in selection.fits.items()}
    with progress_bar(progress, total=len(jobs), desc="Cross-check", unit="step", leave=False) as bar:
        done = dict(zip(jobs, in_threads(lambda job: (job(), bar.update())[0], jobs.values()), strict=True))

    other_priors = {name: done[name] for name in priors}
    failed = not done["checks"].failures.empty
    if judged.lesson:
        verdict = by_resampling(judged.lesson, seed, failed)
    else:
        verdict = by_posterior(judged, done["posterior"], other_priors, failed)
    return CrossCheck(
        selection=selection,
        judged=judged,
        found=verdict,
        overlaps=done["stability"],
        posterior=done["posterior"],
        other_priors=other_priors,
        loo=Loo({k: done[k] for k in selection}, stated.rows().distinct[1]),
        checks={best.k: done["checks"]},
    )


def _left_out(fit: Fit, prior: Prior, seed: int) -> np.ndarray:
    return score_rows(short_run(with_bends_held(fit), prior, seed))
