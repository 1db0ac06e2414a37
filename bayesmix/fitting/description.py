"""What a fit says about its table: which columns separate the clusters, and how linked columns move together."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesmix.families.arrays import TINY
from bayesmix.fitting.result import Fit

_MOST_ROWS = 20_000  # enough for a correlation's second digit


def between_clusters(fit: Fit) -> pd.Series:
    """See `bm.separation`."""
    values, weights = fit.rows().distinct
    shares = fit.density.responsibilities(values) * weights
    weights, explained = shares.sum(0), {}  # without the noise
    for column, cells in zip(fit.schema.columns, values, strict=False):
        seen = ~np.isnan(cells)
        between = total = 0.0
        for score in (cells == level for level in range(len(column.levels))) if column.levels else [cells]:
            centred = np.where(seen, score - np.average(score[seen], weights=weights[seen]), 0)
            between += ((shares @ centred) ** 2 / (shares @ seen + TINY)).sum()
            total += weights @ centred**2
        explained[column.name] = between / total
    return (
        pd.Series(explained, name="between_clusters").rename_axis("column").sort_values(ascending=False, kind="stable")
    )


class Link(NamedTuple):
    """Two columns that depend on each other within the clusters."""

    first: Hashable
    second: Hashable
    correlations: np.ndarray  # of the ranks in each cluster; with a category, of its most telling level
    strength: float  # their mean size
    is_numeric: bool

    @property
    def sign(self) -> int:
        """0 if a category is involved, or if the clusters disagree."""
        signs = np.sign(self.correlations[np.abs(self.correlations) > self.strength / 2])
        return int(signs[0]) if self.is_numeric and len(set(signs)) == 1 else 0


def links(fit: Fit) -> list[Link]:
    """The pairs whose dependence the fit models, strongest first."""
    values, weights = fit.rows().distinct
    step = len(weights) // _MOST_ROWS + 1
    values, shares = values[:, ::step], fit.density.responsibilities(values[:, ::step]) * weights[::step]
    scores, is_numeric = {}, {column.name: not column.levels for column in fit.schema.columns}
    for column, cells in zip(fit.schema.columns, values, strict=False):
        own = cells == np.arange(len(column.levels))[:, None] if column.levels else pd.Series(cells).rank().to_numpy()
        scores[column.name] = np.atleast_2d(np.where(np.isnan(cells), np.nan, own))

    def link(first: Hashable, second: Hashable) -> Link:
        both = ~np.isnan(scores[first][0] + scores[second][0])
        own = shares[:, both] + TINY
        a, b = (_standardised(scores[name][:, both], own) for name in (first, second))
        correlations = (a @ b.mT).reshape(fit.k, -1)
        sizes = own.sum(1) @ np.abs(correlations) / own.sum()
        return Link(
            first, second, correlations[:, sizes.argmax()], sizes.max(), is_numeric[first] and is_numeric[second]
        )

    return sorted((link(*pair) for pair in fit.structure.dependent_pairs), key=lambda link: -round(link.strength, 9))


def _standardised(scores: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """As (clusters, scores, rows), such that products add up to correlations within each cluster."""
    means = shares @ scores.T / shares.sum(1, keepdims=True)
    centred = (scores - means[..., None]) * np.sqrt(shares)[:, None]
    return centred / np.sqrt((centred**2).sum(2, keepdims=True) + 1e-6)
