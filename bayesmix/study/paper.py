"""Fonseca (2018): its design, its published table, ours in the same layout, and its claims put to our results.

J. R. S. Fonseca, "Information Criteria's Performance in Finite Mixture Models with Mixed Features", Journal of
Scientific Research & Reports 21(1), 1-9, doi:10.9734/JSRR/2018/9004, CC BY 4.0.
"""

from importlib.resources import files
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from bayesmix.study.paired_tests import Friedman, cochran, friedman, mcnemar
from bayesmix.study.results import Results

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
    rates = events.mean().sort_values(ascending=False, kind="stable")
    weakest, rival = rates[claimed].idxmin(), rates.drop(claimed).idxmax()
    shown = rates[rates.index.isin([*claimed, rival])]
    evidence = ", ".join(f"{name} {rate:.0%}" for name, rate in shown.items())
    if _holm(events, weakest, rival) >= _ALPHA:
        return "undecided", evidence
    return "holds" if rates[weakest] > rates[rival] else "does not hold", evidence


def _verdict(holds: bool) -> str:
    return "holds" if holds else "does not hold"


def _rare(events: pd.DataFrame) -> tuple[str, str]:
    rates = events.mean()
    return _verdict((rates <= _ALMOST_NEVER).all()), ", ".join(f"{name} {rate:.0%}" for name, rate in rates.items())


def _pair(hits: pd.DataFrame, first: str, second: str, *, differ: bool) -> tuple[str, str]:
    p_value = _holm(hits, first, second)
    evidence = f"{hits[first].mean():.0%} and {hits[second].mean():.0%}, Holm p = {p_value:.2g}"
    if p_value >= _ALPHA:
        return "undecided" if differ else "holds", evidence
    return _verdict(differ and hits[first].mean() > hits[second].mean()), evidence


def _size_matters_little(hits: pd.Series) -> tuple[str, str]:
    counts = pd.crosstab(hits.index.get_level_values("n"), hits.to_numpy())
    evidence = "AIC3 " + ", ".join(f"{rate:.0%} at n = {n}" for n, rate in hits.groupby("n").mean().items())
    return "not tested" if len(counts) < 2 else _verdict(stats.chi2_contingency(counts).pvalue >= _ALPHA), evidence


def claims(results: Results) -> pd.DataFrame:
    """The paper's claims, each with a verdict and the figures behind it, among its eleven criteria.

    A claim that some criteria lead holds if the weakest of them beats the best of the rest in an exact paired
    test at 5% with Holm's correction, does not hold if it loses, and is otherwise undecided. "Almost never" is
    at most 5%.
    """
    hits, under, over = (results.outcomes(outcome)[CRITERIA] for outcome in ("fit", "underfit", "overfit"))
    overall = cochran(hits)
    verdicts = {
        "The criteria do not perform alike": (
            _verdict(overall.p_value < _ALPHA),
            f"Cochran's Q = {overall.statistic:.0f}, p = {overall.p_value:.2g}",
        ),
        "AIC3 is the best overall": _leads(hits, ["AIC3"]),
        "AIC3 and AICu are the best two": _leads(hits, ["AIC3", "AICu"]),
        "AIC3, AICu and AICc are the best three": _leads(hits, ["AIC3", "AICu", "AICc"]),
        "AIC3 and AICu perform alike": _pair(hits, "AIC3", "AICu", differ=False),
        "AIC3 is better than AICc": _pair(hits, "AIC3", "AICc", differ=True),
        "AIC overfits most": _leads(over, ["AIC"]),
        "NEC underfits most": _leads(under, ["NEC"]),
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
