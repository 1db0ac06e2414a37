"""`residuals`: which pairs of columns a fit leaves associated, and the overall fit of a table of categories."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from bayesmix.diagnostics.discrepancies import association, pairs_of
from bayesmix.diagnostics.goodness import (
    MOST_COMPLETIONS,
    count_completions,
    degrees_of_freedom,
    goodness,
    skipped_question,
)
from bayesmix.diagnostics.under_design import replicated_residuals
from bayesmix.families.arrays import Rows
from bayesmix.fitting.bootstrap import bootstrap, p_value, refitted
from bayesmix.fitting.display import Block, Displayed
from bayesmix.fitting.estimation import with_rows
from bayesmix.fitting.origin import Origin
from bayesmix.fitting.result import Fit
from bayesmix.inference.em.queue import Task
from bayesmix.model.density import Density


@dataclass(frozen=True, eq=False, repr=False)
class Residuals(Displayed):
    """Bivariate residuals, and for an all-categorical table G-squared and chi-squared."""

    _pairs: pd.DataFrame
    _overall: pd.DataFrame
    notes: tuple[str, ...]
    origin: Origin

    @property
    def table(self) -> pd.DataFrame:
        """Each pair's residual `bvr`, largest first. `adjusted_p_value` allows for the number of pairs."""
        return self._pairs.copy()

    @property
    def overall(self) -> pd.DataFrame:
        """G-squared and chi-squared, or no rows. Trust the bootstrap's p-value where patterns are sparse.

        With missing cells, two more rows test whether they are missing completely at random (MCAR).
        """
        return self._overall.copy()

    @property
    def summary(self) -> str:
        """How many pairs are flagged, in words."""
        flagged = (self._pairs["adjusted_p_value"] <= 0.05).sum()
        return f"{flagged} of {len(self._pairs)} pairs of columns stay associated within clusters, at 5% overall."

    def paragraphs(self) -> list[Block]:
        return [self.summary, self._pairs.head(10), self._overall, list(self.notes)]


def _why_no_overall_test(fit: Fit, levels: np.ndarray) -> list[str]:
    values, counts = fit.rows().distinct
    if (count_completions(values, levels) - 1).sum() > MOST_COMPLETIONS:
        return ["There is no overall test: the missing cells can be filled in too many ways for a saturated model."]
    if skip := skipped_question(values, counts, levels):
        first, second = (fit.schema.columns[position].name for position in skip)
        return [
            f"There is no overall test: {second!r} is always missing at some level of {first!r}, which leaves part of "
            "the table unseen. Give the skipped answers a level of their own, or test the rows that were asked."
        ]
    return []


def _overall(fit: Fit, statistics: np.ndarray, p_values: np.ndarray) -> pd.DataFrame:
    values, levels = fit.rows().distinct[0], np.array([len(column.levels) for column in fit.schema.columns])
    freedom = degrees_of_freedom(values, levels, fit.n_parameters)
    asymptotic = np.where(freedom > 0, chdtrc(np.maximum(freedom, 1), statistics), np.nan)
    table = pd.DataFrame(
        {"statistic": statistics, "df": freedom, "asymptotic_p_value": asymptotic, "p_value": p_values},
        ["G-squared", "chi-squared", "MCAR G-squared", "MCAR chi-squared"],
    )
    return table if np.isnan(values).any() else table[:2]


def residuals(
    fit: Fit, *, replicates: int = 199, seed: int = 0, progress: bool = True, data: object = None
) -> Residuals:
    """Bivariate residuals for every pair of columns whose dependence is not stated, with bootstrap p-values.

    A residual is a chi-squared over its degrees of freedom: for two categorical columns, Pearson's for their
    two-way table. Its distribution is not chi-squared, so each replicate is drawn from the fit and refitted.
    Under a survey design, each changes the weights of the sampling units instead.

    Returns:
        A result with the pairs in `table`, the tests of a table of categories in `overall`, and `notes`.

    Raises:
        DataError: If there are too many columns to check each pair.

    Examples:
        >>> import numpy as np
        >>> import bayesmix as bm
        >>> rng = np.random.default_rng(0)
        >>> data = bm.study.generate(rng, n=300, k=3, n_normal=2, n_categorical=2, separation="well")
        >>> len(bm.residuals(bm.fit(data, 3), replicates=19).table)
        6
    """
    fit = with_rows(fit, data)
    pairs, columns = pairs_of(fit), fit.schema.columns
    tabular = all(column.levels for column in columns) and not fit.schema.covariates
    levels = np.array([len(column.levels) for column in columns])
    notes = _why_no_overall_test(fit, levels) if tabular else []
    if is_complex := fit.rows().design.is_complex:
        notes = ["The p-values allow for the survey design, under which there is no overall test."]
    tabular = tabular and not notes

    def measure(density: Density, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        shares = density.responsibilities(values) * weights
        bvr = association(fit, density, values, shares).chi_squared()[pairs.first, pairs.second] / pairs.freedom
        return np.append(bvr, goodness(density, values, weights, levels) if tabular else [])

    def of_replicate(rows: Rows, seed: int) -> Task[np.ndarray]:
        return measure((yield from refitted(fit, rows)), *rows)

    if is_complex:
        replicated = replicated_residuals(fit, replicates, seed)
    else:
        replicated = bootstrap(fit, of_replicate, replicates, seed, progress)
    observed = measure(fit.density, *fit.rows().distinct)
    p_values, count = p_value(observed, replicated), len(pairs.first)
    # Westfall and Young's correction: each pair against the largest standardised residual of a replicate.
    roots = np.cbrt(np.vstack([observed, replicated])[:, :count])
    z = (roots - roots.mean(0)) / (roots.std(0) + 1e-12)
    adjusted = np.maximum(p_value(z[0], z[1:].max(1, keepdims=True, initial=-np.inf)), p_values[:count])
    names = np.array([column.name for column in columns], object)
    index = pd.MultiIndex.from_arrays([names[pairs.first], names[pairs.second]], names=["column", "other"])
    table = pd.DataFrame({"bvr": observed[:count], "p_value": p_values[:count], "adjusted_p_value": adjusted}, index)

    overall = _overall(fit, observed[count:], p_values[count:]) if tabular else pd.DataFrame()
    if "MCAR G-squared" in overall.index and overall.loc["MCAR G-squared", "asymptotic_p_value"] <= 0.05:
        overall.loc["chi-squared", ["asymptotic_p_value", "p_value"]] = np.nan
        notes.append(
            "Cells are not missing completely at random, so chi-squared has no p-value. G-squared and the model "
            "need them only to be missing at random."
        )
    return Residuals(table.sort_values("bvr", ascending=False, kind="stable"), overall, tuple(notes), fit.origin)
