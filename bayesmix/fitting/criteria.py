"""The information criteria. Smaller is better for all of them.

The first eleven are those of Fonseca (2018), Table 1. To add one, add a function of `Evidence` to `CRITERIA`.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesmix.errors import DataError, listing

AUTO = "auto"
"""The rule that learns a structure. It is no criterion of a single fit."""


class Evidence(NamedTuple):
    """What the criteria need to know about the fit at one K."""

    log_likelihood: float
    n: float
    p: int  # free parameters
    r: int  # a cluster's own parameters
    entropy: float  # minus the sum of tau log tau over rows and clusters
    proportions: np.ndarray
    smaller: Mapping[int, float]  # the log-likelihood at each smaller K that was fitted
    design_effect: float = 1.0  # of a survey design, on the parameters on average

    @property
    def k(self) -> int:
        return len(self.proportions)

    @property
    def deviance(self) -> float:
        return -2 * self.log_likelihood

    @property
    def charged(self) -> float:
        """The effective number of parameters (Lumley and Scott, 2015), which without a survey design is p."""
        return self.p * self.design_effect

    @property
    def is_plain(self) -> bool:
        """Whether the parameters are the clusters' own and their proportions, as MML and sBIC assume."""
        return self.p == self.k * (self.r + 1) - 1


def aic(e: Evidence) -> float:
    return e.deviance + 2 * e.charged


def aicc(e: Evidence) -> float:
    """Hurvich and Tsai (1989)."""
    return aic(e) + 2 * e.charged * (e.p + 1) / (e.n - e.p - 1) if e.n > e.p + 1 else np.inf


def aicu(e: Evidence) -> float:
    """McQuarrie, Shumway and Tsai (1997)."""
    return aicc(e) + e.design_effect * e.n * np.log(e.n / (e.n - e.p - 1)) if e.n > e.p + 1 else np.inf


def bic(e: Evidence) -> float:
    return e.deviance + e.charged * np.log(e.n)


def clc(e: Evidence) -> float:
    """Biernacki (1997)."""
    return e.deviance + 2 * e.entropy


def nec(e: Evidence) -> float:
    """Biernacki, Celeux and Govaert (1999), who set it to 1 at K = 1."""
    if e.k == 1:
        return 1.0
    if 1 not in e.smaller:
        return np.nan
    gain = e.log_likelihood - e.smaller[1]
    return e.entropy / gain if gain > 0 else np.inf


def message_length(e: Evidence, parameters: int) -> float:
    """Figueiredo and Jain (2002) charge each cluster for its own parameters, and Fonseca's L for all the model's."""
    clusters = parameters / 2 * np.log(e.n * e.proportions / 12).sum()
    return -e.log_likelihood + e.design_effect * (clusters + e.k / 2 * np.log(e.n / 12) + e.k * (parameters + 1) / 2)


def singular_bic(e: Evidence) -> float:
    """Drton and Plummer (2017), on the scale of BIC. It needs the fit at every smaller K."""
    if not e.is_plain or len(e.smaller) < e.k - 1:
        return np.nan
    evidence: list[float] = []
    for i in range(1, e.k + 1):
        j = np.arange(1, i + 1)
        learning = np.minimum(j * e.r + j - 1 + (e.r + 1) / 2 * (i - j), i * e.r + j - 1) / 2
        given = e.smaller.get(i, e.log_likelihood) - e.design_effect * learning * np.log(e.n)
        evidence.append(_log_root(np.array(evidence), given) if evidence else given[0])
    return -2 * evidence[-1]


def _log_root(lower: np.ndarray, given: np.ndarray) -> float:
    """The logarithm of the positive root of x^2 + b x - c, in the form that does not cancel."""
    below = np.logaddexp.reduce(lower)
    log_b = max(below, given[-1]) + np.log(-np.expm1(-abs(below - given[-1]) - 1e-300))
    log_c = np.logaddexp.reduce(given[:-1] + lower)
    log_sum = np.logaddexp(log_b, np.logaddexp(2 * log_b, np.log(4) + log_c) / 2) - np.log(2)
    return log_c - log_sum if below > given[-1] else log_sum


CRITERIA: dict[str, Callable[[Evidence], float]] = {
    "BIC": bic,
    "AIC": aic,
    "AIC3": lambda e: e.deviance + 3 * e.charged,
    "AICc": aicc,
    "AICu": aicu,
    "CAIC": lambda e: bic(e) + e.charged,
    "CLC": clc,
    "ICL-BIC": lambda e: bic(e) + 2 * e.entropy,
    "NEC": nec,
    "L": lambda e: message_length(e, e.p),
    "AWE": lambda e: clc(e) + 2 * e.charged * (3 / 2 + np.log(e.n)),
    "SABIC": lambda e: e.deviance + e.charged * np.log((e.n + 2) / 24),
    "sBIC": singular_bic,
    "MML": lambda e: message_length(e, e.r) if e.is_plain else np.nan,
}


def all_criteria(evidence: Evidence) -> pd.Series:
    return pd.Series({name: criterion(evidence) for name, criterion in CRITERIA.items()}, name="value")


def on_mplus_scale(e: Evidence, rows: float) -> dict[str, float]:
    """Mplus makes survey weights add up to the rows, and charges nothing for the design."""
    scaled = e._replace(log_likelihood=e.log_likelihood * rows / e.n, n=rows, design_effect=1.0)
    criteria = {name: CRITERIA[name](scaled) for name in ("AIC", "BIC", "SABIC")}
    return {f"mplus_{name}": value for name, value in ({"log_likelihood": scaled.log_likelihood} | criteria).items()}


def criterion_named(name: str) -> str:
    """The spelling of a criterion that the tables use."""
    for known in CRITERIA:
        if known.casefold() == str(name).casefold().replace("_", "-"):
            return known
    raise DataError(f"There is no criterion {name!r}. Choose one of {listing(CRITERIA, len(CRITERIA))}.")
