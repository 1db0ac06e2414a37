"""`three_step`: relating the clusters to covariates and outcomes without letting those shape the clusters."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesmix.errors import DataError, listing
from bayesmix.fitting.display import Block, Displayed
from bayesmix.fitting.estimation import with_rows
from bayesmix.fitting.origin import Origin
from bayesmix.fitting.result import Fit
from bayesmix.stepwise.relations import relate_categorical_outcome, relate_covariates, relate_numeric_outcome
from bayesmix.stepwise.second_step import Assignment
from bayesmix.table.columns import Reading, read_external
from bayesmix.table.declarations import Declarations, Levels, Missing, Types
from bayesmix.table.frames import as_list, numbered, require
from bayesmix.table.schema import as_description, describe


@dataclass(frozen=True, eq=False, repr=False)
class ThreeStep(Displayed):
    """Estimates corrected for classification error. Their errors include those of the first step."""

    _tables: Mapping[str, pd.DataFrame]
    notes: tuple[str, ...]
    origin: Origin

    def _table(self, name: str) -> pd.DataFrame:
        return self._tables.get(name, pd.DataFrame()).copy()

    @property
    def coefficients(self) -> pd.DataFrame:
        """Each term's effect on the log-odds of a cluster against cluster 1, and as an odds ratio."""
        return self._table("coefficients")

    @property
    def outcomes(self) -> pd.DataFrame:
        """Each outcome's mean and sd, or its levels' probabilities, in each cluster."""
        return self._table("outcomes")

    @property
    def odds_ratios(self) -> pd.DataFrame:
        """For a categorical outcome: the odds of a level against the first, in a cluster against cluster 1."""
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
        overall = self.tests.xs("all", level="clusters").dropna(axis=1, how="all")
        titled = {
            "How the columns were read:": self.columns,
            "Tests that the clusters do not differ:": overall,
            "Log-odds of each cluster against cluster 1:": self.coefficients,
            "Outcomes in each cluster:": self.outcomes,
            "Log-odds of each level against the first, in each cluster against cluster 1:": self.odds_ratios,
        }
        shown = [block for title, table in titled.items() if len(table) for block in (title, table)]
        return [self.notes[0], *shown, list(self.notes[1:])]


def three_step(
    fit: Fit,
    covariates: Iterable[Hashable] | None = None,
    outcomes: Iterable[Hashable] | None = None,
    *,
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
        method: "bch" or "ml". By default ML for the covariates, and for the outcomes BCH, which assumes
            nothing about their distribution.
        types: "categorical" or "normal", for columns whose type is not to be inferred as a modelled column's
            would be. The `types`, `missing` and `levels` given to the fit hold too.
        missing: Codes that mean missing, besides the fit's. A row that lacks a cell is left out of that analysis.
        levels: The order of some columns' levels, of which the first is the reference.
        level: The level of the intervals.
        data: The table, for a loaded fit or if it has gained columns.

    Returns:
        A result with `coefficients`, `outcomes`, `odds_ratios`, `tests`, `classification_errors` and `columns`.

    Raises:
        DataError: If the fit has one cluster, covariates or a prior, or models a column that is named.

    Examples:
        >>> import bayesmix as bm
        >>> fit = bm.fit(bm.datasets.penguins(), 2, columns=["bill_length_mm", "flipper_length_mm"])
        >>> result = bm.three_step(fit, covariates=["sex"], outcomes=["body_mass_g"])
        >>> result.tests.index.unique("column").tolist()
        ['sex', 'body_mass_g']
    """
    fit, names = with_rows(fit, data), (as_list(covariates), as_list(outcomes))
    frame = numbered(fit.rows().frame).iloc[fit.rows().positions]
    require(
        frame,
        [*names[0], *names[1]],
        "named for the three-step analysis (pass new columns in `data`)",
    )
    if not any(names) or fit.k == 1 or fit.schema.covariates:
        raise DataError(
            "three_step needs `covariates` or `outcomes`, and a fit of two or more clusters without covariates."
        )
    if used := [name for name in (*names[0], *names[1]) if name in fit.schema.types]:
        raise DataError(f"The clusters were formed from {listing(used)}. Fit without it, by naming it in `exclude`.")
    if (method := method and method.casefold()) not in (None, "bch", "ml"):
        raise DataError(f"method must be 'bch' or 'ml', not {method!r}.")
    step = Assignment(fit)
    if not step.marks.any(1).all() or np.linalg.cond(step.errors) > 1e6:
        raise DataError(f"At K = {fit.k}, some cluster is no row's most probable one. Use fewer clusters.")

    assigned = step.marks.any(0)
    own = Declarations.of(frame, types, missing, levels)
    declared, counts = Declarations(fit.schema.declared + own.columns), fit.rows().frequencies

    def read(name: Hashable, role: str) -> Reading:
        reading = read_external(declared[name], declared[name].cells(frame), counts, role)
        return reading._replace(values=np.where(assigned, reading.values, np.nan))

    predictors, distal = [read(name, "covariate") for name in names[0]], [read(name, "outcome") for name in names[1]]
    findings = [relate_covariates(step, predictors, method or "ml", level)] if predictors else []
    for reading in distal:
        relate = relate_categorical_outcome if reading.column.levels else relate_numeric_outcome
        findings.append(relate(step, reading, method or "bch", level))
    tables = {
        name: pd.concat(frames)
        for name in ("coefficients", "outcomes", "odds_ratios", "tests")
        if (frames := [found.tables[name] for found in findings if name in found.tables])
    }
    classes = fit.clusters if len(step.errors) == fit.k else pd.Index([*fit.clusters, "noise"])
    tables["errors"] = pd.DataFrame(step.errors, classes.rename("true"), classes.rename("assigned"))
    roles = {"covariate": predictors, "outcome": distal}
    tables["columns"] = as_description([describe(role, r.column) for role, group in roles.items() for r in group])

    usual = {"covariate": "ml", "outcome": "bch"}
    methods = [f"{(method or usual[role]).upper()} for the {role}s" for role, group in roles.items() if group]
    notes = [f"Three-step analysis of {fit.k} clusters, corrected by {' and '.join(methods)}."]
    if outliers := counts[~assigned].sum():
        notes.append(f"The few rows that are noise are left out: {outliers:,.0f}.")
    elif len(classes) > fit.k:
        notes.append("The correction takes the noise as one more class, whose estimates are not shown.")
    for reading in predictors + distal:
        notes += [*reading.notes, *reading.far]
        if lacking := counts[np.isnan(reading.values) & assigned].sum():
            notes.append(f"Rows that lack {reading.column.name!r} are left out of its analysis: {lacking:,.0f}.")
    notes += [note for found in findings for note in found.notes] + own.unmatched(frame) + _cautions(tables)
    return ThreeStep(tables, tuple(dict.fromkeys(notes)), fit.origin)


def _cautions(tables: Mapping[str, pd.DataFrame]) -> list[str]:
    cautions = []
    if any(table["boundary"].any() for table in tables.values() if "boundary" in table):
        cautions.append(
            "An estimate marked `boundary` is infinite or at the end of its range, since a cluster has no rows with "
            "some level. It has no error or p-value. BCH can also put a probability or a variance below zero, "
            "which the method 'ml' does not."
        )
    if scored := tables["tests"]["score"].dropna().index.unique("column").tolist():
        cautions.append(
            f"The tests of {listing(scored)} are score tests, since a level is rare or is absent from a cluster. "
            "Trust them over the p-values of single levels."
        )
    return cautions
