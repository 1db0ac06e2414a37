"""The API's names in a reader's words: headings, variable labels, p-values, and notes without code."""

import re
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from bayesmix.fitting import naming

_HEADINGS = {
    "k": "K",
    "log_likelihood": "Log-likelihood",
    "n_parameters": "Parameters",
    "links": "Linked pairs",
    "noise": "Outliers",
    "se": "Standard error",
    "sd": "SD",
    "df": "df",
    "lower": "Lower limit",
    "upper": "Upper limit",
    "or_lower": "Odds ratio, lower limit",
    "or_upper": "Odds ratio, upper limit",
    "boundary": "On the boundary",
    "p_value": "p",
    "adjusted_p_value": "Adjusted p",
    "asymptotic_p_value": "Asymptotic p",
    "vlmr_p_value": "VLMR p",
    "lmr_p_value": "Adjusted LMR p",
    "blrt_p_value": "BLRT p",
    "bvr": "Bivariate residual",
    "wald": "Wald statistic",
    "score": "Score statistic",
    "other": "Other column",
    "elpd_diff": "LOO, less the best",
    "dse": "Its standard error",
    "delta": "Distance from the best",
    "mcse": "Monte Carlo error",
}


def heading(name: Hashable) -> Hashable:
    if not isinstance(name, str):
        return name
    if name.startswith("mplus_"):
        return f"{heading(name.removeprefix('mplus_'))} (Mplus)"
    words = name.replace("_", " ")
    return _HEADINGS.get(name, words.capitalize() if words.islower() else words)


def is_p_value(name: Hashable) -> bool:
    return isinstance(name, str) and name.endswith("p_value")


def p_value(value: float) -> str:
    return "" if pd.isna(value) else "< 0.001" if value < 0.001 else f"{value:.3f}"


@dataclass(frozen=True)
class Wording:
    titles: Mapping[Hashable, str]  # of the user's columns

    @cached_property
    def _quoted(self) -> dict[str, str]:
        return {repr(name): f"\u201c{title}\u201d" for name, title in self.titles.items() if isinstance(name, str)}

    def prose(self, text: str) -> str:
        """A column's name gives way to its label, and a keyword to its words."""

        def replaced(found: re.Match[str]) -> str:
            return (
                found[1].replace("_", " ") if found[1] else self._quoted.get(found[0], f"\u201c{found[0][1:-1]}\u201d")
            )

        return re.sub(r"`([a-z_]+)`|(?<!\w)'(?:[^'\\]|\\.)+'(?!\w)", replaced, text)

    def _term(self, term: Hashable) -> Hashable:
        name, colon, level = str(term).rpartition(": ")
        return self.titles.get(term) or (f"{self.titles[name]}{colon}{level}" if name in self.titles else term)

    def _labels(self, index: pd.Index, across: bool) -> pd.Index:
        levels = [index.get_level_values(level) for level in range(index.nlevels)]
        for place, level in enumerate(levels):
            if level.name in ("column", "other", "term"):
                levels[place] = level.map(lambda name: "Membership" if name == "(membership)" else self._term(name))
            elif across and level.name == "cluster":
                levels[place] = level.map(
                    lambda name: heading(name) if name in ("rows", "noise") else naming.title(name)
                ).rename(None)
            elif level.name == "model" or (across and level.name is None):
                levels[place] = level.map(heading)
        names = [self.titles.get(level.name) or heading(level.name) for level in levels]
        return pd.MultiIndex.from_arrays(levels, names=names) if len(levels) > 1 else levels[0].rename(names[0])

    def table(self, table: pd.DataFrame) -> pd.DataFrame:
        marks = {name: table[name].map({True: "yes", False: ""}) for name in table if table[name].dtype == bool}
        names = {name: table[name].map(self._term) for name in ("column", "other") if name in table}
        worded = table.assign(**marks, **names)
        return worded.set_axis(self._labels(table.index, False)).set_axis(self._labels(table.columns, True), axis=1)
