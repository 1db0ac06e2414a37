"""`three_step`: relating the clusters to covariates and outcomes without letting those shape the clusters."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pandas as pd

from bayesmix.errors import DataError, listing
from bayesmix.fitting.display import Block, Displayed
from bayesmix.fitting.estimation import with_rows
from bayesmix.fitting.origin import Origin
from bayesmix.fitting.result import Fit
from bayesmix.model.structure import all_of
from bayesmix.stepwise.adjusted import relate_adjusted_outcome
from bayesmix.stepwise.relations import relate_categorical_outcome, relate_covariates, relate_numeric_outcome
from bayesmix.stepwise.second_step import Assignment
from bayesmix.table.columns import Reading, read_external
from bayesmix.table.declarations import Declarations, Levels, Missing, Types
from bayesmix.table.frames import as_list, numbered, require
from bayesmix.table.schema import as_description, describe, titles_of


@dataclass(frozen=True, eq=False, repr=False)
class ThreeStep(Displayed):
    """Estimates corrected for classification error. Their errors include those of the first step."""

    _tables: Mapping[str, pd.DataFrame]
    notes: tuple[str, ...]
    origin: Origin
    corrections: str  # in words
    adjusted_for: tuple[Hashable, ...]
    titles: Mapping[Hashable, str]  # the columns' variable labels

    def _table(self, name: str) -> pd.DataFrame:
        return self._tables.get(name, pd.DataFrame()).copy()

    @property
    def coefficients(self) -> pd.DataFrame:
        """Each term's effect on the log-odds of a cluster against the reference, and as an odds ratio."""
        return self._table("coefficients")

    @property
    def outcomes(self) -> pd.DataFrame:
        """Each outcome's mean and sd, or its levels' probabilities, in each cluster.

        With `adjust_for`, the mean or probability that a cluster would have if its covariates were those of all rows.
        """
        return self._table("outcomes")

    @property
    def adjustments(self) -> pd.DataFrame:
        """With `adjust_for`: each term's effect on an outcome's mean, or on a level's log-odds against the first."""
        return self._table("adjustments")

    @property
    def odds_ratios(self) -> pd.DataFrame:
        """For a categorical outcome: the odds of a level against the first, in a cluster against the reference."""
        return self._table("odds_ratios")

    @property
    def tests(self) -> pd.DataFrame:
        """Tests that the clusters do not differ in a column: all of them, and each pair, unadjusted.

        The statistic is `wald`, or `score` for a column with a sparse level or an infinite estimate.
        """
        return self._table("tests")

    @property
    def classification_errors(self) -> pd.DataFrame:
        """The probability of each assignment given the true cluster."""
        return self._table("errors")

    @property
    def columns(self) -> pd.DataFrame:
        """How each covariate and outcome was read."""
        return self._table("columns")

    def paragraphs(self) -> list[Block]:
        opening, *rest = self.findings()
        return [opening, "How the columns were read:", self.columns, *rest]

    def findings(self) -> list[Block]:
        overall = self.tests.xs("all", level="clusters").dropna(axis=1, how="all")
        reference = self.classification_errors.index[0]
        titled = {
            "Tests that the clusters do not differ:": overall,
            f"Log-odds of each cluster against cluster {reference}:": self.coefficients,
            "Outcomes in each cluster:": self.outcomes,
            f"Log-odds of each level against the first, in each cluster against cluster {reference}:": self.odds_ratios,
            "The effects of the covariates for which the outcomes are adjusted:": self.adjustments,
        }
        shown = [block for title, table in titled.items() if len(table) for block in (title, table)]
        return [self.notes[0], *shown, list(self.notes[1:])]


def three_step(
    fit: Fit,
    covariates: Iterable[Hashable] | None = None,
    outcomes: Iterable[Hashable] | None = None,
    *,
    adjust_for: Iterable[Hashable] | None = None,
    reference: Hashable = None,
    method: str | None = None,
    types: Types = None,
    missing: Missing = None,
    levels: Levels = None,
    level: float = 0.95,
    data: object = None,
) -> ThreeStep:
    """Relate a fit's clusters to other columns of its table, correcting for the errors of modal assignment.

    Args:
        fit: A maximum-likelihood fit that models none of these columns.
        covariates: Columns that predict membership, in one multinomial logit.
        outcomes: Columns that membership predicts, each on its own.
        adjust_for: Columns that are held equal when the clusters' outcomes are compared.
        reference: The cluster that log-odds are against. By default the first.
        method: "bch" or "ml". By default ML for the covariates, and for the outcomes BCH, which assumes
            nothing about their distribution.
        types: "categorical" or "normal", for columns whose type is not to be inferred as a modelled column's
            would be. The `types`, `missing` and `levels` given to the fit hold too.
        missing: Codes that mean missing, besides the fit's. A row that lacks a cell is left out of that analysis.
        levels: The order of some columns' levels, of which the first is the reference.
        level: The level of the intervals.
        data: The table, for a loaded fit or if it has gained columns.

    Returns:
        A result with `coefficients`, `outcomes`, `odds_ratios`, `adjustments`, `tests`, `classification_errors` and
        `columns`.

    Raises:
        DataError: If the fit has one cluster or a prior, or models a column that is named.

    Examples:
        >>> import bayesmix as bm
        >>> fit = bm.fit(bm.datasets.penguins(), 2, columns=["bill_length_mm", "flipper_length_mm"])
        >>> result = bm.three_step(fit, covariates=["sex"], outcomes=["body_mass_g"])
        >>> result.tests.index.unique("column").tolist()
        ['sex', 'body_mass_g']
    """
    fit, names = with_rows(fit, data), (as_list(covariates), as_list(outcomes), as_list(adjust_for))
    origin, fit = fit.origin, fit if reference is None else fit.with_reference(reference)
    frame = numbered(fit.rows().frame).iloc[fit.rows().positions]
    require(
        frame,
        list(chain(*names)),
        "named for the three-step analysis (pass new columns in `data`)",
    )
    if not any(names) or fit.k == 1:
        raise DataError("three_step needs `covariates` or `outcomes`, and a fit of two or more clusters.")
    if names[2] and (not names[1] or {*names[1]} & {*names[2]}):
        raise DataError("`adjust_for` needs `outcomes` to adjust, other than its own columns.")
    if used := [name for name in chain(*names) if name in fit.schema.types]:
        raise DataError(f"The clusters were formed from {listing(used)}. Fit without it, by naming it in `exclude`.")
    if (method := method and method.casefold()) not in (None, "bch", "ml"):
        raise DataError(f"method must be 'bch' or 'ml', not {method!r}.")
    step = Assignment(fit)
    if not step.marks.any(1).all() or np.linalg.cond(step.errors) > 1e6:
        raise DataError(f"At K = {fit.k}, some cluster is no row's most probable one. Use fewer clusters.")

    assigned = step.marks.any(0)
    own = Declarations.of(frame, types, missing, levels)
    declared, counts = Declarations(fit.schema.declared + fit.schema.covariates + own.columns), fit.rows().frequencies

    def read(name: Hashable, role: str) -> Reading:
        reading = read_external(declared[name], declared[name].cells(frame), counts, role)
        return reading._replace(values=np.where(assigned, reading.values, np.nan))

    predictors, distal = [read(name, "covariate") for name in names[0]], [read(name, "outcome") for name in names[1]]
    findings = [relate_covariates(step, predictors, method or "ml", level)] if predictors else []
    held = [read(name, "covariate") for name in names[2]]
    for reading in distal:
        if held:
            findings.append(relate_adjusted_outcome(step, reading, held, method or "bch", level))
        else:
            relate = relate_categorical_outcome if reading.column.levels else relate_numeric_outcome
            findings.append(relate(step, reading, method or "bch", level))
    tables = {
        name: pd.concat(frames)
        for name in ("coefficients", "outcomes", "odds_ratios", "adjustments", "tests")
        if (frames := [found.tables[name] for found in findings if name in found.tables])
    }
    classes = fit.clusters if len(step.errors) == fit.k else pd.Index([*fit.clusters, "noise"])
    tables["errors"] = pd.DataFrame(step.errors, classes.rename("true"), classes.rename("assigned"))
    roles = {"covariate": predictors, "outcome": distal}
    only_held = {"adjusted for": [reading for reading in held if reading.column.name not in names[0]]}
    tables["columns"] = as_description(
        [describe(role, r.column) for role, group in (roles | only_held).items() for r in group]
    )

    usual = {"covariate": "ml", "outcome": "bch"}
    methods = " and ".join(f"{(method or usual[role]).upper()} for the {role}s" for role, own in roles.items() if own)
    notes = [f"Three-step analysis of {fit.k} clusters, corrected by {methods}."]
    notes[0] += f" The outcomes are adjusted for {all_of(names[2])}." if held else ""
    if outliers := counts[~assigned].sum():
        notes.append(f"The few rows that are noise are left out: {outliers:,.0f}.")
    elif len(classes) > fit.k:
        notes.append("The correction takes the noise as one more class, whose estimates are not shown.")
    for reading in predictors + distal + held:
        notes += [*reading.notes, *reading.far]
        if lacking := counts[np.isnan(reading.values) & assigned].sum():
            notes.append(f"Rows that lack {reading.column.name!r} are left out of its analysis: {lacking:,.0f}.")
    notes += [note for found in findings for note in found.notes] + own.unmatched(frame) + _cautions(tables)
    titles = titles_of(list({r.column.name: r.column for r in predictors + distal + held}.values()))
    return ThreeStep(tables, tuple(dict.fromkeys(notes)), origin, methods, tuple(names[2]), titles)


def _cautions(tables: Mapping[str, pd.DataFrame]) -> list[str]:
    cautions = []
    if any(table["boundary"].any() for table in tables.values() if "boundary" in table):
        cautions.append(
            "An estimate on the boundary is infinite or at the end of its range, since a cluster has no rows with "
            "some level. It has no error or p-value. BCH can also put a probability or a variance below zero, "
            "which the ML correction does not."
        )
    if scored := tables["tests"]["score"].dropna().index.unique("column").tolist():
        cautions.append(
            f"The tests of {listing(scored)} are score tests, since a level is rare or is absent from a cluster. "
            "Trust them over the p-values of single levels."
        )
    return cautions
