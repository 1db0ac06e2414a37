"""The answer of `criterion="auto"` in words, sentence by sentence."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from bayesmix.errors import listing
from bayesmix.fitting.description import Link, between_clusters, links
from bayesmix.fitting.result import Fit
from bayesmix.learning.rivals import Recount
from bayesmix.learning.rule import Choice
from bayesmix.model.density import NOISE, most_probable
from bayesmix.model.structure import Structure, all_of

_MOST_LINKS = 3
_MOST_NAMES = 5
_SEPARATES = 0.06  # of a column's variation between the clusters: a medium effect (Cohen, 1988)
_LITTLE = 0.01  # and a small one
_PLAIN_BEND = 1.5  # a slope 4.5 times as steep at one end, below which a transform only straightens


def headline(fit: Fit) -> str:
    return f"{fit.k} clusters." if fit.k > 1 else "No clusters: one group describes the table."


def _of_links(found: list[Link], types: dict[Hashable, str]) -> list[str]:
    """A clause for each of the strongest links. All that differ by one category share theirs."""
    clauses, left = list[str](), found
    while left and len(clauses) < _MOST_LINKS:
        link, first, second = left[0], repr(left[0].first), repr(left[0].second)
        told = [link]
        if link.sign:
            clauses.append(
                f"{first} and {second} rise together" if link.sign > 0 else f"{second} falls as {first} rises"
            )
        elif link.is_numeric:
            clauses.append(f"{first} and {second} are related in ways that differ by cluster")
        elif types[link.second] == "categorical":
            clauses.append(f"{first} and {second} go together")
        else:
            told = [other for other in left if other.first == link.first and types[other.second] != "categorical"]
            clauses.append(f"{_some([own.second for own in told])} {'differ' if told[1:] else 'differs'} by {first}")
        left = [other for other in left if all(other is not own for own in told)]
    return clauses + (
        [f"{len(left)} more pairs are linked"] if left[1:] else ["one more pair is linked"] if left else []
    )


def _some(names: Sequence[Hashable]) -> str:
    if len(names) <= _MOST_NAMES:
        return all_of(names)
    return f"{listing(names[: _MOST_NAMES - 1])} and {len(names) - _MOST_NAMES + 1} more columns"


def _are(names: Sequence[Hashable]) -> str:
    return f"{_some(names)} {'is' if len(names) == 1 else 'are'}"


def _joined(clauses: list[str]) -> str:
    return " and ".join(clauses) if len(clauses) == 1 else f"{', '.join(clauses[:-1])}, and {clauses[-1]}"


def what_was_learned(fit: Fit, stated: Structure) -> list[str]:
    """The dependence, skew and outliers that the user did not state."""
    sentences, known = [], set(stated.dependent_pairs)
    if found := [link for link in links(fit) if (link.first, link.second) not in known]:
        clauses = _of_links(found, fit.schema.types)
        sentences.append(f"Within {'a cluster' if fit.k > 1 else 'it'}, {_joined(clauses)}.")

    bends = {name: abs(float(bend)) for name, bend in fit.structure.transforms.items() if name not in stated.transforms}
    skewed = sorted((name for name in bends if bends[name] >= _PLAIN_BEND), key=lambda name: -bends[name])
    clauses = [f"{_are(skewed)} skewed"] if skewed else [f"{_are(list(bends))} a little skewed"] if bends else []
    if wider := [name for name in fit.structure.overdispersed if name not in stated.overdispersed]:
        clauses.append(f"{_are(wider)} more variable than a Poisson count")
    if fit.structure.noise and not stated.noise:
        table = fit.rows()
        outliers = table.frequencies @ (most_probable(fit.density.responsibilities(table.values)) == NOISE)
        clauses.append(
            {0: "a few rows lie far out", 1: "1 row is an outlier"}.get(outliers, f"{outliers:,.0f} rows are outliers")
        )
    if clauses:
        sentences.append(f"{(sentence := _joined(clauses))[0].upper()}{sentence[1:]}.")
    return sentences


def of_rival(recount: Recount | None, k: int) -> list[str]:
    """What the count allows for that the fit's structure does not hold."""
    if not recount:
        return []
    within = "a cluster" if k > 1 else "it"
    if recount.rival.is_trait:
        return [f"The count allows for a graded trait behind the columns within {within}."]
    return [f"The count allows for long tails within {within} in {_some(recount.tails(k))}."]


def of_criteria(counts: pd.Series, k: int) -> list[str]:
    """What the stated model's criteria make of the table."""
    low, high = counts.min(), counts.max()
    count = f"{low}" if low == high else f"{low} to {high}"
    return [f"Criteria that ignore this {'also ' if low == high == k else ''}count {count}."]


def of_columns(fit: Fit) -> list[str]:
    """Which columns separate the clusters, and which do not."""
    if fit.k == 1:
        return []
    shares = between_clusters(fit)
    telling = list(shares.index[(shares >= _SEPARATES) | (np.arange(len(shares)) == 0)])
    sentences = [f"The clusters differ most in {all_of(telling[:_MOST_NAMES])}"]
    if idle := [name for name in shares.index[shares < _LITTLE] if name not in telling]:
        sentences.append(f"hardly at all in {_some(idle[::-1])}")
    return [f"{', and '.join(sentences)}."]


def of_neighbours(choice: Choice) -> list[str]:
    """The coarser or finer K that is nearly as good."""
    sentences = []
    if coarser := choice.coarser:
        sentences.append(
            f"{coarser} clusters are nearly as good." if coarser > 1 else "No clusters at all is nearly as good."
        )
    if finer := choice.finer:
        if choice.scores[finer] > choice.scores[choice.k]:
            sentences.append(
                f"{finer} clusters fit a little better, but by less than the remaining misfit can explain."
            )
        else:
            sentences.append(f"{finer} clusters are nearly as good.")
    return sentences or ["No other K tried comes close."]
