"""`predictive_checks`: whether tables drawn from the posterior look like the user's."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import gammaincc

from bayesmix.diagnostics.discrepancies import association, pairs_of, shape
from bayesmix.errors import check_whole
from bayesmix.families.prior import Prior
from bayesmix.fitting.display import Block, Displayed
from bayesmix.fitting.estimation import with_rows
from bayesmix.fitting.result import Fit
from bayesmix.fitting.short_runs import Draws, short_run
from bayesmix.inference.runtime import in_threads
from bayesmix.model.density import Density

ALPHA = 0.05
"""A check fails if its p-value, times the number of checks, is below this."""

_OBSERVED_DRAWS = 20


@dataclass(frozen=True, eq=False, repr=False)
class PredictiveChecks(Displayed):
    """A check of each pair of columns for dependence within clusters, and of each numeric column's shape."""

    k: int
    _table: pd.DataFrame

    @property
    def table(self) -> pd.DataFrame:
        """The checks, worst first: the statistic's `observed` and `replicated` means, and its p-values."""
        return self._table.copy()

    @property
    def failures(self) -> pd.DataFrame:
        return self._table[self._table["adjusted_p_value"] < ALPHA]

    @property
    def columns(self) -> list[Hashable]:
        """The columns at fault."""
        named = self.failures[["column", "other"]].to_numpy().ravel()
        return list(dict.fromkeys(name for name in named if name is not None))

    @property
    def findings(self) -> list[str]:
        return [finding(row.column, row.other) for row in self.failures.itertuples()]

    def paragraphs(self) -> list[Block]:
        opening = f"At K = {self.k}, {len(self.failures)} of {len(self._table)} posterior predictive checks fail."
        return [opening, self._table.head(8).fillna(""), self.findings[:8]]


def finding(column: Hashable, other: Hashable) -> str:
    if other is None:
        return f"{column!r} does not have the assumed shape within clusters."
    return f"{column!r} and {other!r} depend on each other within clusters."


def check_draws(draws: Draws, replicates: int, seed: int) -> PredictiveChecks:
    fit, pairs, table = draws.fit, pairs_of(draws.fit), draws.fit.rows()
    values = table.values[:, table.repeats("A predictive check")]

    def discrepancies(density: Density, values: np.ndarray) -> np.ndarray:
        weights = density.responsibilities(values)
        shapes = [shape(residuals, weights) for residuals in density.residuals(values).values()]
        return np.concatenate(
            [
                association(fit, density, values, weights).chi_squared(least_expected=5.0)[pairs.first, pairs.second],
                shapes,
            ]
        )

    def replicate(numbered: tuple[int, Density]) -> np.ndarray:
        number, density = numbered
        return discrepancies(density, density.simulate(values, np.random.default_rng([seed, number]))[0])

    cores = None if values.size > 50_000 else 1  # threads only get in each other's way on short arrays
    observed = np.array(in_threads(lambda draw: discrepancies(draw, values), draws.spaced(_OBSERVED_DRAWS), cores))
    replicated = np.array(in_threads(replicate, enumerate(draws.spaced(replicates)), cores))
    # A gamma with the replicates' moments reaches p-values far below one over their number.
    mean, variance = replicated.mean(0) + 1e-12, replicated.var(0, ddof=1) + 1e-24
    p_values = gammaincc(mean**2 / variance, observed * mean / variance).mean(0)

    names = [column.name for column in fit.schema.columns]
    checks = [("dependence", names[a], names[b]) for a, b in zip(pairs.first, pairs.second, strict=True)]
    checks += [("shape", names[position], None) for position in fit.density.residuals(values[:, :1])]
    frame = pd.DataFrame(checks, columns=["check", "column", "other"], dtype=object).assign(
        observed=observed.mean(0),
        replicated=mean,
        p_value=p_values,
        adjusted_p_value=np.minimum(p_values * len(checks), 1),
    )
    order = np.lexsort([-observed.mean(0) / mean, p_values])
    return PredictiveChecks(fit.k, frame.iloc[order].reset_index(drop=True))


def predictive_checks(
    fit: Fit, *, prior: Prior | None = None, replicates: int = 100, seed: int = 0, data: object = None
) -> PredictiveChecks:
    """Check a fit's assumptions against `replicates` tables drawn from its posterior, with its missing cells.

    Returns:
        A result with `table`, `failures`, and the `columns` at fault.

    Raises:
        DataError: Under survey weights.

    Examples:
        >>> import numpy as np
        >>> import bayesmix as bm
        >>> rng = np.random.default_rng(0)
        >>> data = bm.study.generate(rng, n=300, k=3, n_normal=2, n_categorical=2, separation="well")
        >>> bm.predictive_checks(bm.fit(data, 3)).columns
        []
    """
    check_whole("replicates", replicates, 20)
    return check_draws(short_run(with_rows(fit, data), prior, seed), replicates, seed)
