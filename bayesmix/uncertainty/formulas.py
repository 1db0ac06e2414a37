"""Two variances that several analyses need."""

from bayesmix.families.arrays import Array


def monte_carlo_error(mean: Array, count: Array, variance: Array = None) -> Array:
    """The standard error of a mean of `count` independent values. By default they are 0 or 1."""
    return ((mean * (1 - mean) if variance is None else variance) / count) ** 0.5


def variance_of_total(terms: Array, weights: Array, frequencies: Array) -> Array:
    """The covariance of the weighted sum of independent rows' terms (rows, ...): the middle of a sandwich.

    A row of frequency f is f rows, each with a share of its weight.
    """
    return (terms.T * weights**2 / frequencies) @ terms
