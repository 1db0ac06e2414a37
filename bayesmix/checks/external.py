"""`three_step`: relating the clusters to covariates and outcomes without letting those shape the clusters."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayesmix.checks.second_step import Assignment
from bayesmix.checks.third_step import CategoricalOutcome, NumericOutcome, Regression
from bayesmix.checks.wald import Estimate
from bayesmix.errors import DataError, listing
from bayesmix.families.logit import Logit
from bayesmix.fitting.display import Block, Displayed
from bayesmix.fitting.estimation import with_rows
from bayesmix.fitting.origin import Origin
from bayesmix.fitting.result import Fit
from bayesmix.table.columns import Reading, read_external, require_independent
from bayesmix.table.declarations import Declarations, Missing
from bayesmix.table.frames import as_list, require

type Rows = dict[str, list[pd.DataFrame]]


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
        """Wald tests that the clusters do not differ in a column: all of them, and each pair, unadjusted."""
        return self._table("tests")

    @property
    def classification_errors(self) -> pd.DataFrame:
        """The probability of each assignment given the true cluster."""
        return self._table("errors")

    def blocks(self) -> list[Block]:
        overall = self.tests.xs("all", level="clusters")
        titled = {
            "Tests that the clusters do not differ:": overall,
            "Log-odds of each cluster against cluster 1:": self.coefficients,
            "Outcomes in each cluster:": self.outcomes,
            "Log-odds of each level against the first, in each cluster against cluster 1:": self.odds_ratios,
        }
        shown = [block for title, table in titled.items() if len(table) for block in (title, table)]
        return [self.notes[0], *shown, list(self.notes[1:])]


def _index(**levels: Iterable[Any]) -> pd.Index:
    return pd.MultiIndex.from_product(
        [pd.Index(list(labels), dtype=object) for labels in levels.values()], names=list(levels)
    )


def _covariates(step: Assignment, readings: list[Reading], method: str, level: float) -> tuple[Rows, bool]:
    values, columns = np.array([reading.values for reading in readings]), [reading.column for reading in readings]
    known, terms = ~np.isnan(values).any(0), ["intercept", *(term for column in columns for term in column.terms)]
    if not known.any():
        raise DataError(f"No row has all of the covariates {listing(column.name for column in columns)}.")
    levels = tuple(len(column.levels) for column in columns)
    logit = Logit.build(np.arange(len(columns)), levels, values[:, known], step.fit.rows().weights[known])
    design = logit.features(values)
    require_independent(design[:, known], terms)
    found, settled = step.estimate(Regression, np.where(known, design, np.nan), method)
    every = found.map(lambda beta: np.pad(beta, [(1, 0), (0, 0)]))
    shown = every.map(lambda beta: logit.contrasts({"coefficients": beta}).T)
    spans = np.split(np.arange(1, len(terms)), np.cumsum([len(column.terms) for column in columns])[:-1])
    tests = [
        every.map(partial(np.take, indices=span, axis=1)).tests(c.name) for c, span in zip(columns, spans, strict=True)
    ]
    return {
        "coefficients": [shown.log_odds(_index(term=terms, cluster=step.fit.clusters[1:]), level)],
        "tests": tests,
    }, settled


def _outcome(step: Assignment, reading: Reading, method: str, level: float) -> tuple[Rows, bool]:
    (column, y, _), clusters = reading, step.fit.clusters
    if column.levels:
        found, settled = step.estimate(
            CategoricalOutcome, (y == np.arange(len(column.levels))[:, None]) + 0 * y, method
        )
        index = _index(column=[column.name], parameter=column.levels, cluster=clusters)
        shown = found.map(lambda beta: beta[:, 1:].T).table(index, ["probability"] * len(index), level)
        odds = found.map(lambda beta: np.log(beta[:, 2:] / beta[:, 1:2])).map(lambda odds: (odds[1:] - odds[0]).T)
        ratios = odds.log_odds(_index(column=[column.name], level=column.levels[1:], cluster=clusters[1:]), level)
        tests = found.map(lambda beta: beta[:, 2:]).tests(column.name)
        return {"outcomes": [shown], "odds_ratios": [ratios], "tests": [tests]}, settled
    centre, scale = np.nanmean(y), np.nanstd(y)
    found, settled = step.estimate(NumericOutcome, ((y - centre) / scale) ** np.array([[1], [2]]), method)
    moments = found.map(lambda beta: scale * np.array([beta[:, 1], np.sqrt(beta[:, 2] - beta[:, 1] ** 2)]))
    index = _index(column=[column.name], parameter=["mean", "sd"], cluster=clusters)
    shown = Estimate(moments.value + np.array([[centre], [0]]), moments.covariance).table(
        index, list(index.get_level_values(1)), level
    )
    return {"outcomes": [shown], "tests": [found.map(lambda beta: beta[:, 1:2]).tests(column.name)]}, settled


def three_step(
    fit: Fit,
    covariates: Iterable[Hashable] | None = None,
    outcomes: Iterable[Hashable] | None = None,
    *,
    method: str | None = None,
    types: Mapping[Hashable, str] | None = None,
    missing: Missing = None,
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
        types: Columns of numbers to treat as "categorical". Those given to the fit hold too, and an
            outcome with two values is categorical.
        missing: Codes that mean missing, besides the fit's. A row that lacks a cell is left out of that analysis.
        level: The level of the intervals.
        data: The table, for a loaded fit or if it has gained columns.
    """
    fit, types, names = with_rows(fit, data), types or {}, (as_list(covariates), as_list(outcomes))
    frame = fit.rows().frame.iloc[fit.rows().positions]
    require(
        frame,
        [*names[0], *names[1], *types],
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
    if np.linalg.cond(step.errors) > 1e6:
        raise DataError(f"At K = {fit.k}, some cluster is no row's most probable one. Use fewer clusters.")

    declared = Declarations(fit.schema.declared + Declarations.of(frame, types, missing, None).columns)

    def read(name: Hashable, role: str) -> Reading:
        return read_external(declared[name], declared[name].cells(frame), fit.rows().frequencies, role)

    predictors, distal = [read(name, "covariate") for name in names[0]], [read(name, "outcome") for name in names[1]]
    parts = {"the covariates": _covariates(step, predictors, method or "ml", level)} if predictors else {}
    parts |= {repr(reading.column.name): _outcome(step, reading, method or "bch", level) for reading in distal}
    tables = {
        name: pd.concat(frames)
        for name in ("coefficients", "outcomes", "odds_ratios", "tests")
        if (frames := [table for rows, _ in parts.values() for table in rows.get(name, [])])
    }
    tables["errors"] = pd.DataFrame(step.errors, fit.clusters.rename("true"), fit.clusters.rename("assigned"))

    methods = [
        f"{(method or usual).upper()} for the {role}"
        for usual, role, given in (("ml", "covariates", predictors), ("bch", "outcomes", distal))
        if given
    ]
    notes = [f"Three-step analysis of {fit.k} clusters, corrected by {' and '.join(methods)}."]
    for reading in predictors + distal:
        lacking = fit.rows().frequencies[np.isnan(reading.values)].sum()
        notes += reading.notes + [
            f"Rows that lack {reading.column.name!r} are left out of its analysis: {lacking:,.0f}."
        ] * bool(lacking)
    notes += [
        f"The estimates for {name} did not settle: a cluster may be predicted perfectly."
        for name, (_, settled) in parts.items()
        if not settled
    ]
    if any(tables[name]["estimate"].isna().any() for name in ("outcomes", "odds_ratios") if name in tables):
        notes.append(
            "Some estimates are undefined, since a probability or a variance came out at or below zero. The "
            "method 'ml' keeps "
            "them in range."
        )
    return ThreeStep(tables, tuple(notes), fit.origin)
