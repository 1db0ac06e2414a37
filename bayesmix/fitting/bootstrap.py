"""The parametric bootstrap: tables drawn from a fit, with its covariates and missing cells, refitted as one batch."""

from collections.abc import Callable
from itertools import batched

import numpy as np

from bayesmix.errors import check_whole
from bayesmix.families.arrays import Rows
from bayesmix.fitting.result import Fit
from bayesmix.inference.em.optima import find_optima, refit
from bayesmix.inference.em.queue import Task, complete
from bayesmix.model.density import Density
from bayesmix.progress import progress_bar
from bayesmix.table.rows import merge_rows

_BATCH = 20


def bootstrap(
    fit: Fit,
    statistic: Callable[[Rows, int], Task[np.ndarray | float]],
    replicates: int,
    seed: int,
    progress: bool,
    is_settled: Callable[[np.ndarray], bool] | None = None,
) -> np.ndarray:
    """`statistic(rows, seed)` for each replicate, stacked on the first axis, or for enough to settle the matter."""
    check_whole("replicates", replicates)
    check_whole("seed", seed, 0)
    table = fit.rows()
    template = table.values[:, table.repeats("The bootstrap")]

    def replicate(number: int) -> Task[np.ndarray | float]:
        rng = np.random.default_rng([seed, fit.k, number])
        values = fit.density.simulate(template, rng)[0]
        result = yield from statistic(merge_rows(values, np.ones(values.shape[1])), int(rng.integers(2**31)))
        bar.update()
        return result

    with progress_bar(progress, total=replicates, desc=f"Bootstrap of K = {fit.k}", unit="table", leave=False) as bar:
        results: list[np.ndarray | float] = []
        for batch in batched(range(replicates), _BATCH if is_settled else replicates):
            results += complete([replicate(number) for number in batch])
            if is_settled and is_settled(np.array(results)):
                break
    return np.array(results)


def refitted(fit: Fit, rows: Rows) -> Task[Density]:
    """The fit's model of other rows, by EM from its estimates."""
    optimum = yield from refit(fit.mixture, fit.settings.prior, rows, fit.optimum, fit.settings.tol)
    return Density(fit.mixture, optimum.theta)


def searched(fit: Fit, rows: Rows, ks: list[int], seed: int) -> Task[list[Density]]:
    """The fit's model of other rows at each K, searched for as the fit itself was."""
    prior, starts, tol = fit.settings.prior, fit.settings.starts, fit.settings.tol
    optima = yield from find_optima(fit.mixture, prior, rows, ks, starts=starts, tol=tol, seed=seed)
    return [Density(fit.mixture, optima[k].theta) for k in ks]


def p_value(observed: np.ndarray | float, replicated: np.ndarray) -> np.ndarray:
    """The Monte Carlo p-value, which counts the observed table among the replicates."""
    return (1 + (replicated >= observed - 1e-6).sum(0)) / (1 + len(replicated))
