"""The fits over a range of K, and what each criterion makes of them."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from bayesmix.errors import DataError, listing
from bayesmix.fitting import answer
from bayesmix.fitting.assembly import tiny_penalty
from bayesmix.fitting.criteria import AUTO, CRITERIA, criterion_named, on_mplus_scale
from bayesmix.fitting.display import Block, Displayed
from bayesmix.fitting.learned import Lesson
from bayesmix.fitting.naming import Names
from bayesmix.fitting.origin import Origin
from bayesmix.fitting.result import Fit
from bayesmix.learning.rule import Choice
from bayesmix.model.mixture import FEW_ROWS
from bayesmix.table.schema import Schema

_TEXTBOOK = ["AIC3", "SABIC", "BIC", "ICL-BIC"]


@dataclass(frozen=True, eq=False, repr=False)
class Selection(Displayed):
    """One fit for each K. `selection[3]` is the fit with three clusters, and iterating gives each K.

    The fits, `table`, `choices` and `by` are those of the stated model. `best` may have a learned structure.
    """

    fits: Mapping[int, Fit]
    criterion: str
    failures: Mapping[int, str]
    penalties: Mapping[int, float]  # for tiny clusters, at every K that was fitted on the way
    lesson: Lesson | None = None  # what was learned, unless the stated model holds or nothing was to be
    is_learned: bool = False  # whether the fits are the lesson's, and not the stated model's
    chosen: int | None = None  # the user's own K
    relabelled: Fit | None = None  # `best`, with the user's names or order of the clusters

    def __getitem__(self, k: int) -> Fit:
        if k not in self.fits:
            raise KeyError(self.failures.get(k, f"K = {k} was not fitted. The selection has {listing(self.fits, 50)}."))
        return self.fits[k]

    def __iter__(self) -> Iterator[int]:
        return iter(self.fits)

    def __len__(self) -> int:
        return len(self.fits)

    @property
    def schema(self) -> Schema:
        """How each column was read."""
        return self.stated.schema

    @property
    def data(self) -> pd.DataFrame:
        """The table, with every row and column as given."""
        return self.stated.rows().frame

    @property
    def origins(self) -> tuple[Origin, ...]:
        return tuple(fit.origin for fit in self.fits.values())

    @property
    def table(self) -> pd.DataFrame:
        """A row for each K, with the plain log-likelihood and the textbook criteria.

        Under a survey design the criteria charge for `effective_parameters`. With weights, the columns that start
        with `mplus_` are what Mplus prints.
        """
        table = self.stated.table
        is_complex, is_weighted = (table.design.is_complex, table.design.is_weighted) if table else (False, False)
        rows = {
            k: {"log_likelihood": fit.log_likelihood, "n_parameters": fit.n_parameters}
            | ({"effective_parameters": fit.evidence.charged} if is_complex else {})
            | fit.criteria.to_dict()
            | (on_mplus_scale(fit.evidence, fit.rows().respondents) if is_weighted else {})
            | {
                "entropy": fit.entropy,
                "smallest_cluster": fit.evidence.proportions.min(),
                "tiny_clusters": len(fit.tiny_clusters),
                "starts": fit.optimum.starts,
                "starts_at_best": fit.optimum.starts_at_best,
            }
            for k, fit in self.fits.items()
        }
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("k")

    @cached_property
    def _guarded(self) -> pd.DataFrame:
        rows = {}
        for k, fit in self.fits.items():
            smaller = {j: value - self.penalties[j] for j, value in fit.evidence.smaller.items()}
            evidence = fit.evidence._replace(log_likelihood=fit.log_likelihood - self.penalties[k], smaller=smaller)
            rows[k] = [criterion(evidence) for criterion in CRITERIA.values()]
        return pd.DataFrame.from_dict(rows, orient="index", columns=list(CRITERIA)).rename_axis("k")

    @property
    def scores(self) -> pd.DataFrame:
        """The criteria as they are used to choose K: with a penalty for each tiny cluster."""
        return self._guarded.copy()

    @property
    def choices(self) -> pd.Series:
        """The K that each criterion chooses. One that is undefined for this model is not listed."""
        scores = self._guarded
        return (
            scores.loc[:, np.isfinite(scores).any() & scores.notna().all()]
            .idxmin()
            .rename_axis("criterion")
            .rename("k")
        )

    def by(self, criterion: str) -> Fit:
        """The fit that a criterion chooses."""
        name, choices = criterion_named(criterion), self.choices
        if name not in choices:
            raise DataError(f"{name} is undefined here. {self._why_undefined(name)} Choose another criterion.")
        return self.fits[choices[name]]

    @property
    def followed(self) -> Lesson | None:
        """The lesson, if it chooses K, and not a named criterion or the user."""
        return self.lesson if self.criterion == AUTO and not self.chosen else None

    @property
    def best(self) -> Fit:
        """The recommended fit. Under "auto" it has a learned structure, unless the stated model holds."""
        if self.relabelled:
            return self.relabelled
        if self.chosen:
            return self.fits[self.chosen]
        return self.followed.best if self.followed else self.by(self.leading_criterion)

    def choose(self, k: int) -> "Selection":
        """The same selection, with its own fit of `k` clusters as `best`: the user's choice, on other grounds."""
        if isinstance(k, bool) or k not in self.fits:
            raise DataError(f"K = {k!r} cannot be chosen, since the fits are at K = {listing(self.fits, 50)}.")
        return replace(self, chosen=int(k), relabelled=None)

    def named(self, names: Names) -> "Selection":
        """The same selection, with names for the clusters of `best`. See `Fit.named`."""
        return self._with_best(self.best.named(names))

    def with_reference(self, cluster: Hashable) -> "Selection":
        """The same selection, with one cluster of `best` put first. See `Fit.with_reference`."""
        return self._with_best(self.best.with_reference(cluster))

    def _with_best(self, best: Fit) -> "Selection":
        return replace(
            self, fits={k: best if fit is self.best else fit for k, fit in self.fits.items()}, relabelled=best
        )

    @property
    def stated(self) -> Fit:
        """The fit among the selection's own that has as many clusters as `best`."""
        return self.fits[self.followed.choice.k] if self.followed else self.best

    @property
    def leading_criterion(self) -> str:
        """The criterion that was asked for, or AIC3, by which "auto" chooses if the stated model holds."""
        return "AIC3" if self.criterion == AUTO else self.criterion

    @cached_property
    def learned(self) -> "Selection | None":
        """A selection with a structure learned at each K, fitted on first use. None if the stated model holds."""
        if self.is_learned:
            return self
        return self.with_fits_of(self.lesson) if self.lesson else None

    def with_fits_of(self, lesson: Lesson) -> "Selection":
        fits = {k: lesson.best if k == lesson.best.k else lesson.fit(k) for k in self.fits}
        penalties = {k: tiny_penalty(fit) for k, fit in fits.items()}
        return Selection(fits, self.criterion, self.failures, penalties, lesson, is_learned=True)

    def _why_undefined(self, name: str) -> str:
        if np.isinf(self._guarded[name]).all():
            return "The rows are too few for these models."
        if self.is_learned:
            return "It needs one structure at every K."
        if all(fit.evidence.is_plain for fit in self.fits.values()):
            return "It needs a fit at every smaller K."
        return "It is derived only for clusters that share no parameters, without covariates or noise."

    @property
    def summary(self) -> str:
        """The choice, and the range that the criteria leave open, in words."""
        if len(self) == 1:
            return f"K = {self.best.k} is the only K fitted, so no criterion chose it."
        choices = self.choices
        if self.chosen:
            rule = "The default rule" if self.criterion == AUTO else self.criterion
            return (
                f"K = {self.chosen} is the analyst's own choice. {rule} chooses "
                f"{replace(self, chosen=None, relabelled=None).best.k}. {' '.join(answer.of_columns(self.best))}"
            ).strip()
        if self.criterion == AUTO:
            return " ".join(self._answer())
        return (
            f"{self.criterion} chooses K = {self.best.k}. ICL-BIC, which counts well-separated groups, chooses "
            f"{choices['ICL-BIC']}; AIC3, which counts components if the model holds, chooses {choices['AIC3']}."
        )

    def _answer(self) -> list[str]:
        best, counts = self.best, self.choices.filter(_TEXTBOOK)
        if self.lesson:
            found = answer.what_was_learned(best, self.lesson.stated.structure)
            ignoring = [] if self.is_learned else answer.of_criteria(counts, best.k)
            return [
                answer.headline(best),
                *found,
                *answer.of_rival(self.lesson.proposals.recount, best.k),
                *ignoring,
                *answer.of_columns(best),
                *answer.of_neighbours(self.lesson.choice),
            ]
        choice = Choice(best.k, 0.0, (-self._guarded["AIC3"] / 2).to_dict(), 0.0)
        holds = (
            "The search finds no further dependence, skew or outliers, so AIC3 chooses K. BIC chooses "
            f"{self.choices['BIC']}."
        )
        return [answer.headline(best), holds, *answer.of_columns(best), *answer.of_neighbours(choice)]

    @property
    def notes(self) -> list[str]:
        """What to know before trusting the choice, in words."""
        choices, top = self.choices, max(self.fits)
        notes = [*self.best.notes, *dict.fromkeys(self.failures.values())]
        if self.followed:
            return [*notes, *self.followed.notes]
        if len(self.fits) > 1 and (at_top := choices.index[choices == top].tolist()):
            notes.append(
                f"The minimum of {', '.join(at_top)} is at the largest K tried, {top}: the range is too short, or the "
                "model does not fit."
                + ("" if {"AIC3", self.criterion} & {*at_top} else " These criteria often choose too many clusters.")
            )
        if len(self) > 1 and 1 < self.best.k == min(self.fits) and not self.chosen:
            notes.append(
                f"The minimum of {self.leading_criterion} is at the smallest K tried, {self.best.k}: fewer clusters "
                "may do."
            )
        if tiny := [k for k in self.fits if self.penalties[k]]:
            notes.append(
                f"At K = {listing(tiny, 50)}, a cluster has under {FEW_ROWS} rows in some numeric column. The "
                "table has "
                "the textbook criteria, and the choices add a penalty for each such cluster."
            )
        if unfinished := [k for k, fit in self.fits.items() if not fit.optimum.converged]:
            notes.append(
                f"At K = {listing(unfinished, 50)}, EM stopped on a nearly flat ridge before it met the "
                "tolerance, so the "
                "log-likelihood may be a little low. `fit` runs one K further."
            )
        if unidentified := [k for k, fit in self.fits.items() if not fit.identified]:
            notes.append(f"At K = {listing(unidentified, 50)}, the model is not identified.")
        notes += [f"{name} is undefined. {self._why_undefined(name)}" for name in CRITERIA if name not in choices]
        return notes

    def paragraphs(self) -> list[Block]:
        caution = "Agreement among criteria is not confidence: the cross-check tests the model's assumptions."
        kinds = pd.Series(self.schema.types)
        read = [f"{kind.capitalize()}: {listing(names.index, 12)}." for kind, names in kinds.groupby(kinds, sort=False)]
        shown = dict.fromkeys([self.leading_criterion, "BIC", "AIC3", "ICL-BIC"])
        table = self.table[["log_likelihood", "n_parameters", *shown, "entropy", "smallest_cluster", "starts_at_best"]]
        read += self.lesson.stated.structure.sentences if self.lesson else self.best.structure.sentences
        if len(self) == 1:
            return [self.summary, table, [*read, *self.notes]]
        if self.criterion == AUTO or self.chosen:
            whose = "With a structure learned at each K:" if self.is_learned else "The stated model:"
            return [self.summary, whose, table, votes(self.choices), [*read, *self.notes]]
        return [f"{self.summary} {caution}", table, votes(self.choices), [*read, *self.notes]]


def votes(choices: pd.Series) -> str:
    """Who chose each K, in one line."""
    return "; ".join(f"K = {k}: {', '.join(names.index)}" for k, names in choices.groupby(choices)) + "."
