"""The distribution of a weighted sum of independent chi-squares, each of one degree of freedom."""

import numpy as np
from scipy.integrate import quad
from scipy.optimize import minimize_scalar


def upper_tail(x: float, weights: np.ndarray) -> float:
    """The probability that the sum exceeds `x`. Weights may be negative.

    This is Imhof's (1961) inversion of the characteristic function, along a line through the saddlepoint, where the
    integrand hardly oscillates and a tiny probability keeps its digits.
    """
    if x < weights.sum():
        return 1 - upper_tail(-x, -weights)
    if weights.max(initial=0) <= 0 <= x:
        return 0.0

    def log_integrand(t: complex) -> complex:
        return -np.log(1 - 2 * weights * t).sum() / 2 - t * x - np.log(t)

    pole = 1 / (2 * weights.max()) if weights.max() > 0 else (len(weights) + 2) / -x
    saddle = pole * minimize_scalar(lambda share: log_integrand(share * pole), bounds=(0, 1), method="bounded").x
    peak = log_integrand(saddle)
    width = (2 * np.sum((weights / (1 - 2 * weights * saddle)) ** 2) + saddle**-2) ** -0.5
    area = quad(lambda u: np.exp(log_integrand(saddle + 1j * width * u) - peak).real, 0, np.inf, full_output=True)[0]
    return float(np.clip(np.exp(peak) * width * abs(area) / np.pi, 0, 1))
