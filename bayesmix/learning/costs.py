"""What a structure must gain in log-likelihood to be kept."""

import numpy as np

AIC3 = 1.5
"""What AIC3 charges for a parameter."""


def parameter(n: float) -> float:
    """BIC's charge."""
    return np.log(max(n, np.e)) / 2


def naming(candidates: int) -> float:
    """The cost of saying which of some candidates is meant."""
    return np.log(max(candidates, 1))


def discovery(n: float, candidates: int, freedom: np.ndarray | float = 1.0) -> np.ndarray:
    """For one of many candidates, such as a link: BIC, the cost of saying which, and AIC3 for any further freedom.

    Where there is nothing to find, something is then found on about one table in a hundred.
    """
    return parameter(n) + naming(candidates) + AIC3 * (np.asarray(freedom) - 1)
