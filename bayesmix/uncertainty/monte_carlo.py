"""The error of a simulated mean."""

import numpy as np


def monte_carlo_error[A: (float, np.ndarray)](mean: A, count: A | int, variance: A | None = None) -> A:
    """The standard error of a mean of `count` independent values. By default they are 0 or 1."""
    return ((mean * (1 - mean) if variance is None else variance) / count) ** 0.5
