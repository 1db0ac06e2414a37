"""`calibrate`: the paper's experiment, rerun on tables like the user's.

A fitted model is better separated than the truth, so tables drawn from it flatter every criterion. Call a
criterion's *margin* its value at K less its best value at any smaller K: it underfits when that is positive. The
user's table is one draw from the truth, so its margin is unbiased for the truth's mean margin, and the simulated
margins show how far such a draw strays. Shifting the simulated margins to each mean that could have given the
user's turns one optimistic rate into a distribution of rates, which carries the error of estimation.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import betaincinv

from bayesmix.errors import DataError, check_whole, listing
from bayesmix.fitting.display import Block, Displayed
from bayesmix.fitting.estimation import candidates, fit_each_k, with_one_structure
from bayesmix.fitting.origin import Origin
from bayesmix.fitting.selection import Selection
from bayesmix.inference.em.queue import Task, complete
from bayesmix.model.density import Density
from bayesmix.progress import progress_bar
from bayesmix.study.generator import Population
from bayesmix.table.rows import Table
from bayesmix.uncertainty.monte_carlo import monte_carlo_error

_LEVEL = 0.9
_RELIABLE = 0.8


@dataclass(frozen=True, eq=False, repr=False)
class Calibration(Displayed):
    """How often each criterion would recover each K on tables like the user's."""

    _table: pd.DataFrame
    k: int  # the selection's choice, for which other sizes were tried
    n: int
    replications: int
    origins: tuple[Origin, ...]  # of the selection's fits

    @property
    def table(self) -> pd.DataFrame:
        """By true K, n and criterion: the recovery `rate` with its 90% interval and Monte Carlo error.

        `uncorrected` is the plain share of the simulated tables, which is too high.
        """
        return self._table.copy()

    @property
    def rates(self) -> pd.DataFrame:
        """The recovery rates at the user's n: a row for each criterion, a column for each true K."""
        return self._table["rate"].xs(self.n, level="n").unstack("k", sort=False)

    @property
    def rows_needed(self) -> pd.DataFrame:
        """The smallest n tried at which each criterion recovers the chosen K 80% of the time, or NA.

        It is `likely` by the rate, and `safe` by the interval's lower end.
        """
        table = self._table.loc[self.k].reset_index("n")
        needed = {
            name: table["n"].where(table[by] >= _RELIABLE).groupby("criterion", sort=False).min()
            for name, by in (("likely", "rate"), ("safe", "lower"))
        }
        return pd.DataFrame(needed).astype("Int64")

    def paragraphs(self) -> list[Block]:
        at_k, sizes = self._table.loc[self.k, self.n], self._table.loc[self.k].index.unique("n")
        shown = at_k[["rate", "lower", "upper", "mcse"]].join(self.rows_needed.astype("string").fillna(""))
        return [
            f"If there are {self.k} clusters like those fitted, each criterion finds them this often in "
            f"{self.n:,} rows "
            f"(90% intervals, {self.replications} tables each). The last columns give the first of "
            f"{listing(sizes, 10)} "
            f"rows at which it reaches {_RELIABLE:.0%}.",
            shown.sort_values("rate", ascending=False, kind="stable"),
            "The rates for each true K:",
            self.rates,
        ]


def _margins(scores: np.ndarray, ks: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """From scores (..., K tried, criteria): the margin over smaller K, and whether K beats every larger one."""
    own = scores[..., list(ks).index(k), :]
    with np.errstate(invalid="ignore"):
        margin = own - scores[..., ks < k, :].min(-2, initial=np.inf)
    return np.where(np.isfinite(own), margin, np.inf), own <= scores[..., ks > k, :].min(-2, initial=np.inf)


def _rates(margins: np.ndarray, holds: np.ndarray, shifts: np.ndarray) -> pd.DataFrame:
    """Summarise the rates that result from each shift (shifts, criteria) of the margins (tables, criteria)."""
    count = len(margins)
    hits = ((margins + shifts[:, None] < 0) & holds).sum(1)
    # Each count stands for a beta distribution of rates, so the interval carries the Monte Carlo error too.
    spread = betaincinv(hits + 0.5, count - hits + 0.5, (np.arange(100) + 0.5)[:, None, None] / 100)
    lower, upper = np.quantile(spread, [(1 - _LEVEL) / 2, (1 + _LEVEL) / 2], (0, 1))
    rate = np.median(hits, 0) / count
    reach = (1 - _LEVEL) / 2 * 100  # an interval reaches 0 or 1 if enough of the counts do
    return pd.DataFrame(
        {
            "rate": rate,
            "lower": np.where(np.percentile(hits, reach, 0) == 0, 0, lower),
            "upper": np.where(np.percentile(hits, 100 - reach, 0) == count, 1, upper),
            "mcse": monte_carlo_error(rate, count),
            "uncorrected": ((margins < 0) & holds).mean(0),
        }
    )


def _simulate(
    selection: Selection, cells: Mapping[tuple[int, int], Density], replications: int, seed: int, progress: bool
) -> dict[tuple[int, int], np.ndarray]:
    """The criteria (tables, K tried, criteria) for each true K and n, on tables drawn from that cell's density."""
    fit, criteria, table = selection.stated, selection.choices.index, selection.stated.rows()
    template = table.values[:, table.repeats("Calibration")]

    def scores(k: int, n: int, number: int) -> Task[np.ndarray]:
        rng = np.random.default_rng([seed, k, n, number])
        rows = rng.permutation(np.arange(max(n, template.shape[1])) % template.shape[1])[:n]
        drawn = Table.of_values(table.schema, cells[k, n].simulate(template[:, rows], rng)[0])
        settings = replace(fit.settings, seed=int(rng.integers(2**31)))
        fitted = yield from fit_each_k(drawn, fit.specification, list(selection), settings)
        bar.update()
        return fitted.scores.reindex(selection.fits)[criteria].fillna(np.inf).to_numpy()

    with progress_bar(progress, total=len(cells) * replications, desc="Calibration", unit="table", leave=False) as bar:
        return {cell: np.array(complete([scores(*cell, number) for number in range(replications)])) for cell in cells}


def calibrate(
    selection: Selection,
    *,
    k: Iterable[int] | None = None,
    sizes: Iterable[float] = (0.5, 2, 4),
    replications: int = 50,
    truth: Population | None = None,
    seed: int = 0,
    progress: bool = True,
) -> Calibration:
    """Find how often each criterion recovers each K on tables with the user's n, columns and missing cells.

    Args:
        selection: The fits to simulate from. Each table is fitted over its range of K, with its settings.
        k: The true K to simulate from. By default each fitted K up to AIC3's choice, and the selection's own.
        sizes: Further sizes for the selection's own K, as multiples of n.
        replications: The number of tables for each true K and size.
        truth: Known parameters to simulate from instead, which need no correction.
        seed: Seeds the tables.
        progress: Whether to show a progress bar.

    Returns:
        A result with `table`, `rates` and `rows_needed`.

    Raises:
        DataError: If the selection has under two fits or lacks one to simulate from, and under survey weights.

    Examples:
        >>> import numpy as np
        >>> import bayesmix as bm
        >>> rng = np.random.default_rng(0)
        >>> data = bm.study.generate(rng, n=300, k=3, n_normal=2, n_categorical=2, separation="well")
        >>> selection = bm.select(data, range(1, 5))
        >>> float(bm.calibrate(selection, k=[3], sizes=[], replications=10).rates.loc["BIC", 3])
        1.0
    """
    check_whole("replications", replications, 10)
    check_whole("seed", seed, 0)
    selection = with_one_structure(selection)
    chosen, n, ks = selection.stated.k, round(selection.stated.n), np.array(list(selection.fits))
    if truth is not None:
        chosen = truth.k
        k = [chosen]
    true_ks = candidates([j for j in selection.fits if j <= max(selection.choices["AIC3"], chosen)] if k is None else k)
    if set(true_ks) - set(ks) or len(ks) < 2:
        raise DataError(f"Calibration needs fits at the K to simulate and at others, and there are {listing(ks, 50)}.")
    chosen = chosen if chosen in true_ks else true_ks[-1]
    sources = {size: (truth or selection[size]).density for size in true_ks}
    if others := sorted({round(n * size) for size in sizes} - {n}):
        check_whole("Each size, in rows,", others[0], int(ks.max()))
    cells = {(size, n): sources[size] for size in true_ks} | {(chosen, rows): sources[chosen] for rows in others}
    simulated = _simulate(selection, cells, replications, seed, progress)

    criteria, tables = selection.choices.index, {}
    for (true_k, rows), scores in sorted(simulated.items()):
        observed = _margins(selection.scores[criteria].to_numpy(), ks, true_k)[0]
        with np.errstate(invalid="ignore"):
            shifts = observed - _margins(simulated[true_k, n], ks, true_k)[0]
        # The optimism is in the likelihood gained per row, so it grows with n, except in NEC, which is a ratio.
        shifts = np.where(np.isfinite(shifts) & (truth is None), shifts, 0) * np.where(criteria == "NEC", 1, rows / n)
        tables[true_k, rows] = _rates(*_margins(scores, ks, true_k), shifts).set_axis(criteria)
    return Calibration(pd.concat(tables, names=["k", "n"]), chosen, n, replications, selection.origins)
