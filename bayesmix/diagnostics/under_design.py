"""The null distribution of the bivariate residuals under a survey design, where no table can be simulated."""

import numpy as np

from bayesmix.diagnostics.discrepancies import association, pairs_of
from bayesmix.errors import check_whole
from bayesmix.fitting.design_effects import whitening
from bayesmix.fitting.result import Fit
from bayesmix.inference.derivatives import row_scores

_NUDGE = 1e-4  # of the weights, so small that the excess moves in a straight line


def replicated_residuals(fit: Fit, replicates: int, seed: int) -> np.ndarray:
    """Each pair's residual (replicates, pairs), by the wild score bootstrap of Kline and Santos (2012).

    A replicate changes the sampling units' weights at random, less the part of the change that refitting would absorb.
    """
    check_whole("replicates", replicates)
    check_whole("seed", seed, 0)
    table, pairs, density, rng = fit.rows(), pairs_of(fit), fit.density, np.random.default_rng(seed)
    table.by_frequency("The bootstrap")
    scores = np.vstack([block for _, block in row_scores(fit.point, table.values)])
    scores = scores @ whitening((scores.T * table.weights) @ scores)
    responsibilities = density.responsibilities(table.values)
    observed = association(fit, density, table.values, responsibilities * table.weights)

    def replicate() -> np.ndarray:
        change = table.design.random_change(rng)
        change -= table.weights * (scores @ (change @ scores))
        moved = association(fit, density, table.values, responsibilities * (table.weights + _NUDGE * change))
        statistics = observed._replace(excess=(moved.excess - observed.excess) / _NUDGE).chi_squared()
        return statistics[pairs.first, pairs.second] / pairs.freedom

    return np.array([replicate() for _ in range(replicates)])
