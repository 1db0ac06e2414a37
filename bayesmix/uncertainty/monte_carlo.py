"""The error of a simulated mean."""

from bayesmix.families.arrays import Array


def monte_carlo_error(mean: Array, count: Array, variance: Array = None) -> Array:
    """The standard error of a mean of `count` independent values. By default they are 0 or 1."""
    return ((mean * (1 - mean) if variance is None else variance) / count) ** 0.5
