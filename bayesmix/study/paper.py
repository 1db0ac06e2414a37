"""Fonseca (2018): its design, its published table, ours in the same layout, and its claims put to our results.

J. R. S. Fonseca, "Information Criteria's Performance in Finite Mixture Models with Mixed Features", Journal of
Scientific Research & Reports 21(1), 1-9, doi:10.9734/JSRR/2018/9004, CC BY 4.0.
"""

from importlib.resources import files
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from bayesmix.study.paired_tests import Friedman, cochran, differences, friedman, mcnemar
from bayesmix.study.results import Results
from bayesmix.uncertainty.monte_carlo import error_over_cells

CRITERIA = ["BIC", "AIC", "AIC3", "AICc", "AICu", "CAIC", "CLC", "ICL-BIC", "NEC", "L", "AWE"]
"""The paper's eleven criteria, in its order."""

FACTORS: dict[str, list[Any]] = {
    "n": [400, 1200, 2000],
    "k": [2, 4, 6],
    "n_normal": [2, 4],
    "n_categorical": [2, 4],
    "separation": ["well", "ill"],
}
"""The paper's Table 2, as the factors of a `Design`: 72 cells."""

_ALPHA = 0.05
_ALMOST_NEVER = 0.05
_ALIKE = 0.02
_LITTLE = 0.05
_ONE_SIDED = stats.norm.isf(_ALPHA)
_MARGINS = {
    "clusters": (["k"], "{}"),
    "columns": (["n_normal", "n_categorical"], "{} normal {} categorical"),
    "n": (["n"], "{}"),
    "separation": (["separation"], "{}"),
}


def published() -> pd.DataFrame:
    """The paper's Table 3, in percent, as printed."""
    with (files(__package__) / "fonseca2018_table3.csv").open(encoding="utf-8") as file:
        return pd.read_csv(file, index_col=["factor", "level"]).rename_axis(columns="criterion")


def table3(results: Results, value: str = "rate") -> pd.DataFrame:
    """Our results in the layout of Table 3, in percent: the `rate`, or its Monte Carlo error `mcse`."""
    rows = {("overall", outcome): results.rates(outcome=outcome)[value] for outcome in ("fit", "underfit", "overfit")}
    for factor, (by, label) in _MARGINS.items():
        for levels, rates in results.rates(by)[value].groupby(by, sort=False):
            rows[factor, label.format(*levels)] = rates.droplevel(by)
    return 100 * pd.DataFrame(rows).T.rename_axis(["factor", "level"])


def rank_test(table: pd.DataFrame) -> Friedman:
    """The paper's test on a Table 3: its blocks are the rows of recovery rates, which share data sets."""
    misses = table.index.get_level_values("level").isin(["underfit", "overfit"])
    return friedman(table[~misses])


def _holm(events: pd.DataFrame, first: str, second: str) -> float:
    p_values = mcnemar(events)["holm_p_value"].to_dict()
    return p_values.get((first, second), p_values.get((second, first)))


def _leads(events: pd.DataFrame, claimed: list[str]) -> tuple[str, str]:
    """Whether the claimed criteria have the highest rates, allowing for Monte Carlo error."""
    if lacking := [name for name in claimed if name not in events]:
        return "not tested", f"The study has no {lacking[0]}"
    rates = events.mean().sort_values(ascending=False, kind="stable")
    weakest, rival = rates[claimed].idxmin(), rates.drop(claimed).idxmax()
    shown = rates[rates.index.isin([*claimed, rival])]
    evidence = ", ".join(f"{name} {rate:.0%}" for name, rate in shown.items())
    if _holm(events, weakest, rival) >= _ALPHA:
        return "undecided", evidence
    return "holds" if rates[weakest] > rates[rival] else "does not hold", evidence


def _verdict(supported: bool, refuted: bool) -> str:
    return "does not hold" if refuted else "holds" if supported else "undecided"


def _rare(events: pd.DataFrame) -> tuple[str, str]:
    """By the exact one-sided binomial tests."""
    counts, n = events.sum().to_numpy(), len(events)
    below, above = stats.binom.cdf(counts, n, _ALMOST_NEVER), stats.binom.sf(counts - 1, n, _ALMOST_NEVER)
    evidence = ", ".join(f"{name} {rate:.1%}" for name, rate in events.mean().items())
    return _verdict((below < _ALPHA).all(), (above < _ALPHA).any()), evidence


def _pair(hits: pd.DataFrame, first: str, second: str, *, differ: bool) -> tuple[str, str]:
    """Finding no difference does not show that two are alike: its interval must be narrow too."""
    p_value, (gap, error) = _holm(hits, first, second), differences(hits[[first, second]]).iloc[0, :2]
    evidence = f"{hits[first].mean():.0%} and {hits[second].mean():.0%}, Holm p = {p_value:.2g}"
    if differ:
        return _verdict(p_value < _ALPHA and gap > 0, p_value < _ALPHA and gap < 0), evidence
    is_narrow = abs(gap) + max(_ONE_SIDED * error, 3 / len(hits)) < _ALIKE  # the rule of three, if they always agree
    return _verdict(is_narrow, p_value < _ALPHA and not is_narrow), evidence


def _size_matters_little(hits: pd.Series) -> tuple[str, str]:
    """From the smallest n to the largest."""
    by_n = hits.astype(float).groupby("n")
    rates, errors = by_n.mean(), by_n.apply(error_over_cells)
    evidence = "AIC3 " + ", ".join(f"{rate:.0%} at n = {n}" for n, rate in rates.items())
    gap = abs(rates.iloc[-1] - rates.iloc[0])
    reach = max(_ONE_SIDED * np.hypot(errors.iloc[0], errors.iloc[-1]), 3 / by_n.size().min())
    return "not tested" if len(rates) < 2 else _verdict(gap + reach < _LITTLE, gap - reach > _LITTLE), evidence


def _errs_downward(under: pd.DataFrame, over: pd.DataFrame, name: str) -> tuple[str, str]:
    if name not in under:
        return "not tested", f"The study has no {name}"
    return _pair(pd.DataFrame({"under": under[name], "over": over[name]}), "under", "over", differ=True)


def claims(results: Results) -> pd.DataFrame:
    """The paper's claims, each with a verdict and the figures behind it, among its eleven criteria.

    A claim that some criteria lead holds if the weakest of them beats the best of the rest in an exact paired
    test at 5% with Holm's correction, does not hold if it loses, and is otherwise undecided. "Almost never" is
    under 5%, "alike" within 2 points and "little influence" under 5. Each must be shown at 5% to hold.
    """
    hits, under, over = (results.outcomes(outcome).filter(CRITERIA) for outcome in ("fit", "underfit", "overfit"))
    overall = cochran(hits)
    verdicts = {
        "The criteria do not perform alike": (
            _verdict(overall.p_value < _ALPHA, False),
            f"Cochran's Q = {overall.statistic:.0f}, p = {overall.p_value:.2g}",
        ),
        "AIC3 is the best overall": _leads(hits, ["AIC3"]),
        "AIC3 and AICu are the best two": _leads(hits, ["AIC3", "AICu"]),
        "AIC3, AICu and AICc are the best three": _leads(hits, ["AIC3", "AICu", "AICc"]),
        "AIC3 and AICu perform alike": _pair(hits, "AIC3", "AICu", differ=False),
        "AIC3 is better than AICc": _pair(hits, "AIC3", "AICc", differ=True),
        "AIC overfits most": _leads(over, ["AIC"]),
        "NEC underfits most": _leads(under, ["NEC"]),
        "L underfits more often than it overfits": _errs_downward(under, over, "L"),
        "AIC almost never underfits": _rare(under[["AIC"]]),
        "AWE and NEC almost never overfit": _rare(over[["AWE", "NEC"]]),
        "Sample size has little influence": _size_matters_little(hits["AIC3"]),
    }
    for claim, factor, level, leaders in (
        ("NEC, AWE and L are the best for 2 clusters", "k", 2, ["NEC", "AWE", "L"]),
        ("AIC3, AICu and AICc are the best for 4 clusters", "k", 4, ["AIC3", "AICu", "AICc"]),
        ("AICc and AIC3 are the best for 6 clusters", "k", 6, ["AICc", "AIC3"]),
        ("AWE and AIC3 are the best for well-separated clusters", "separation", "well", ["AWE", "AIC3"]),
        ("AIC is the best for ill-separated clusters", "separation", "ill", ["AIC"]),
    ):
        if (where := np.asarray(hits.index.get_level_values(factor) == level)).any():
            verdicts[claim] = _leads(hits[where], leaders)
    return pd.DataFrame.from_dict(verdicts, orient="index", columns=["verdict", "evidence"]).rename_axis("claim")
