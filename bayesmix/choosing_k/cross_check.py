"""`cross_check`: the criteria beside the posterior checks, and what they come to."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd

from bayesmix.choosing_k.loo import Loo, score_rows
from bayesmix.diagnostics.discrepancies import pairs_of
from bayesmix.diagnostics.dispersion import overdispersed
from bayesmix.diagnostics.predictive import PredictiveChecks, check_draws, finding
from bayesmix.errors import LIMITS, DataError, listing
from bayesmix.families.prior import Prior
from bayesmix.fitting.description import links
from bayesmix.fitting.display import Block, Displayed
from bayesmix.fitting.estimation import automatic
from bayesmix.fitting.k_posterior import PosteriorK, count_clusters
from bayesmix.fitting.result import Fit
from bayesmix.fitting.sampling import conjugate_rows, under_prior
from bayesmix.fitting.selection import Selection, votes
from bayesmix.fitting.short_runs import Draws, short_run
from bayesmix.inference.runtime import in_threads
from bayesmix.progress import progress_bar

_SURE = 0.7  # the posterior probability that confidence needs
_PLAUSIBLE = 0.1  # and the least that the same K may have under another prior
_PRIORS = {"tighter prior": 2.0, "looser prior": 0.5}


@dataclass(frozen=True, eq=False, repr=False)
class CrossCheck(Displayed):
    """Every criterion beside the posterior over K, LOO, the predictive checks and the effect of the prior."""

    selection: Selection
    posterior: PosteriorK
    other_priors: Mapping[str, PosteriorK]
    loo: Loo
    checks: Mapping[int, PredictiveChecks]  # at the posterior's mode, and at any smaller learned K
    learned: Fit | None  # the fit with a learned structure, if the stated model does not hold
    overdispersed: tuple[Hashable, ...]

    @property
    def _checked(self) -> PredictiveChecks:
        return self.checks[max(self.checks)]

    @property
    def misfit(self) -> bool:
        """Whether the model's assumptions fail, so that every method is likely to count too many clusters."""
        return bool(self.learned or self._faults)

    @property
    def _faults(self) -> list[tuple[Hashable, Hashable]]:
        # A fit with too few clusters fails its checks whether or not the model holds.
        enough = self._checked.k >= self.posterior.mode
        failed = self._checked.failures[["column", "other"]].itertuples(index=False, name=None) if enough else []
        mended: list[tuple[Hashable, Hashable]] = [(name, None) for name in self.overdispersed]
        if self.learned:
            stated = self.selection.stated.structure
            mended += [pair for link in links(self.learned) if (pair := link[:2]) not in stated.dependent_pairs]
            mended += [(name, None) for name in self.learned.structure.transforms if name not in stated.transforms]
        return list({frozenset(fault): fault for fault in [*mended, *failed]}.values())

    @property
    def _has_fewer(self) -> bool:
        return self.k < self.posterior.mode

    @property
    def suspects(self) -> list[Hashable]:
        """The columns that break the assumptions."""
        return list(dict.fromkeys(name for fault in self._faults for name in fault if name is not None))

    @property
    def k(self) -> int:
        """The best guess: the posterior's mode, or a smaller K that fits better once the suspects are allowed for."""
        return min(self.learned.k, self.posterior.mode) if self.learned else self.posterior.mode

    @property
    def choices(self) -> pd.Series:
        """The K that each criterion and each posterior method chooses."""
        posteriors = {"posterior": self.posterior, **self.other_priors}
        return (
            pd.concat(
                [self.selection.choices, pd.Series({n: p.mode for n, p in posteriors.items()} | {"LOO": self.loo.k})]
            )
            .rename_axis("criterion")
            .rename("k")
        )

    @property
    def _dissent(self) -> dict[str, int]:
        mode = self.posterior.mode
        opposed = [name for name, other in self.other_priors.items() if other.probabilities[mode] < _PLAUSIBLE]
        witnesses = self.choices[["AIC3", "LOO", *opposed]]
        return witnesses[witnesses != mode].to_dict()

    @property
    def candidates(self) -> list[int]:
        """The K that cannot be ruled out if the model holds."""
        return [self.k] if self.confident else sorted({*self.posterior.credible_set(), *self._dissent.values()})

    @property
    def _doubts(self) -> list[str]:
        posterior, tried = self.posterior, self.selection.fits
        doubts = [f"{name[0].upper()}{name[1:]} gives K = {k}." for name, k in self._dissent.items()] + posterior.notes
        if (probability := posterior.probabilities.max()) < _SURE:
            doubts.append(f"The posterior gives its favourite, K = {posterior.mode}, only {probability:.0%}.")
        if posterior.mode >= max(tried) or posterior.mode not in tried:
            doubts.append(f"The posterior's mode, {posterior.mode}, is not inside the range of K tried. Widen `k`.")
        elif not tried[posterior.mode].identified:
            doubts.append(f"At K = {posterior.mode} the model is not identified.")
        return doubts

    @property
    def confident(self) -> bool:
        """Whether the assumptions hold, and AIC3, LOO and the posterior settle on a K that the other priors allow."""
        return not (self.misfit or self._doubts)

    @property
    def verdict(self) -> str:
        """The conclusion, in a sentence."""
        if self.confident:
            return f"K = {self.k}, with confidence."
        if self.misfit and self.posterior.mode == 1:
            return "There is no sign of clusters, and the model does not fit."
        if self.misfit:
            fewer = f", and {self.k} may be enough" if self._has_fewer else ""
            return (
                f"The model does not fit, so K is probably inflated: the posterior says {self.posterior.mode}{fewer}."
            )
        if self.k > max(self.selection.fits):
            return (
                f"The posterior favours K = {self.k}, beyond the range tried: the range is too short, or the "
                "model does not fit."
            )
        if len(self.candidates) == 1:
            return f"K = {self.k} is the most probable, but it is not established."
        return f"K = {listing(self.candidates, 50)} cannot be told apart. The most probable is {self.k}."

    @property
    def reasons(self) -> list[str]:
        """Why, and what to change."""
        if self.confident:
            return [
                f"The posterior gives it {self.posterior.probabilities.max():.0%}: "
                + " and ".join(f"{p.probabilities[self.k]:.0%} under a {name}" for name, p in self.other_priors.items())
                + ".",
                "AIC3 and LOO agree.",
                "No predictive check fails, and the search finds no dependence, skew or outliers.",
            ]
        if not self.misfit:
            passed = "The assumptions pass their checks. More rows or more telling columns would help."
            return [*self._doubts, passed] if self._checked.failures.empty else self._doubts
        faults = self._faults
        reasons = [finding(*fault) for fault in faults[:5]]
        if self.learned:
            outliers = ["Some rows are outliers."] if self.learned.structure.noise else []
            allowed = f"These checks are of the stated model. With a learned structure, K is {self.learned.k}."
            return [*reasons, *outliers, allowed, *self.posterior.notes]
        if any(other is not None for _, other in faults):
            reasons.append("Put dependent columns in a `correlated` group, or name the pairs in `direct_effects`.")
        if any(other is None for _, other in faults):
            reasons.append("Give a skewed column a logarithm in `transforms`, or take outliers as `noise`.")
        return reasons + self.posterior.notes

    @property
    def table(self) -> pd.DataFrame:
        """A row for each K: the criteria, the posterior under each prior, LOO, and the checks that failed."""
        posteriors = {"posterior": self.posterior, **self.other_priors}
        columns = [self.selection.table[list(self.selection.choices.index)]]
        columns += [posterior.probabilities.rename(name) for name, posterior in posteriors.items()]
        columns += [
            self.loo.table,
            pd.Series({k: len(c.failures) for k, c in self.checks.items()}, name="failed_checks"),
        ]
        table = pd.concat(columns, axis=1).sort_index().rename_axis("k").astype({"failed_checks": "Int64"})
        return table[table.index.isin(self.selection.fits) | (table["posterior"] >= 0.005)]

    def paragraphs(self) -> list[Block]:
        shown = ["AIC3", "BIC", "ICL-BIC", "posterior", *self.other_priors, "elpd_diff", "dse"]
        return [self.verdict, self.reasons, self.table[shown], votes(self.choices)]


def cross_check(
    selection: Selection, *, prior: Prior | None = None, seed: int = 0, progress: bool = True
) -> CrossCheck:
    """Say how far the choice of K can be trusted. `docs/choosing-k.md` gives the rule and how often it is right.

    Args:
        selection: The fits to check.
        prior: By default the selection's prior, or else `Prior()`.
        seed: Seeds every sampler.
        progress: Whether to show a progress bar.

    Returns:
        A `CrossCheck`.

    Raises:
        DataError: Under survey weights, if the model is not conjugate, and if there are too many pairs of columns.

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
    if selection.is_learned:
        raise DataError("cross_check takes the selection of the stated model, and sets the learned one beside it.")
    fits, table, prior = selection.fits, selection.stated.rows(), under_prior(selection.stated, prior)[1]
    specification = selection.stated.specification
    conjugate_rows(table, specification, "The cross-check")
    pairs_of(selection.stated)  # refuses too wide a table before any sampling
    max_k = min(max(*fits, 8) + 4, LIMITS["clusters"])

    def predict(k: int) -> tuple[Draws, Any]:
        draws = short_run(fits[k], prior, seed)
        return draws, score_rows(draws)

    jobs: dict[Hashable, Callable[[], Any]] = {
        "posterior": partial(count_clusters, table, specification, max_k, prior, None, seed)
    }
    jobs |= {
        name: partial(count_clusters, table, specification, max_k, prior.scaled(by), 1000, seed)
        for name, by in _PRIORS.items()
    }
    jobs |= {k: partial(predict, k) for k in fits}
    with progress_bar(progress, total=len(jobs) + 1, desc="Cross-check", unit="step", leave=False) as bar:
        done = dict(zip(jobs, in_threads(lambda job: (job(), bar.update())[0], jobs.values()), strict=True))
        nearest = min(fits, key=lambda k: abs(k - done["posterior"].mode))
        lesson = automatic(selection).lesson
        # At the top of the range, links may only stand in for clusters that were not tried.
        learned = lesson.best if lesson and lesson.choice.k < max(fits) else None
        checked = sorted({nearest, min(learned.k, nearest) if learned else nearest})
        checks = {k: check_draws(done[k][0], 100, seed) for k in checked}
        bar.update()
    loo = Loo({k: done[k][1] for k in fits}, table.distinct[1])
    return CrossCheck(
        selection,
        done["posterior"],
        {name: done[name] for name in _PRIORS},
        loo,
        checks,
        learned,
        tuple(overdispersed(selection, nearest)),
    )
