"""Pareto-smoothed leave-one-out for many rows at once (Vehtari, Gelman and Gabry, 2017).

ArviZ computes the same one row at a time, which takes about a second for each thousand rows.
"""

import numpy as np

from bayesmix.families.arrays import Array, softmax


def _fit_pareto(excess: Array) -> tuple[Array, Array]:
    """The generalised Pareto shape and scale of each row of sorted values (Zhang and Stephens, 2009)."""
    size = excess.shape[1]
    points = 30 + int(size**0.5)
    quartile = excess[:, int(size / 4 + 0.5) - 1, None]
    grid = (1 - np.sqrt(points / (np.arange(points) + 0.5))) / (3 * quartile) + 1 / excess[:, -1:]
    shapes = np.log1p(-grid[..., None] * excess[:, None]).mean(-1)
    best = (grid * softmax(size * (np.log(-grid / shapes) - shapes - 1), 1)[0]).sum(1)
    shape = np.log1p(-best[:, None] * excess).mean(1)
    return (size * shape + 10 * 0.5) / (size + 10), -shape / best  # the shape is shrunk toward 0.5


def leave_one_out(log_likelihood: Array) -> tuple[Array, Array]:
    """Each row's expected log predictive density and Pareto k, from log-likelihoods (draws, rows)."""
    draws = len(log_likelihood)
    size = int(min(3 * draws**0.5, draws / 5))
    log_ratios = np.partition(np.ascontiguousarray(-log_likelihood.T), -size - 1, axis=1)
    log_ratios[:, -size:].sort()
    largest = log_ratios[:, -1:]
    ratios = np.exp(log_ratios - largest)
    cutoff, tail = ratios[:, -size - 1, None], ratios[:, -size:]
    with np.errstate(all="ignore"):  # a tail of ties has no fit, and is left as it is
        shape, scale = _fit_pareto(tail - cutoff)
        quantiles = np.expm1(-shape[:, None] * np.log1p(-(np.arange(size) + 0.5) / size)) * (scale / shape)[:, None]
        smoothed = np.where(np.isfinite(quantiles), np.minimum(cutoff + quantiles, 1), tail)
        # Outside the tail a weight times its likelihood is a constant.
        in_tail = np.log(smoothed) + largest - log_ratios[:, -size:]
    weighted = np.logaddexp(np.log(draws - size), softmax(in_tail, 1)[1])
    return weighted - np.log(ratios[:, :-size].sum(1) + smoothed.sum(1)) - largest[:, 0], shape
