"""Which terms each normal column is regressed on: forward selection, for all the columns at once."""

from typing import NamedTuple

import numpy as np

from bayesmix.learning import costs
from bayesmix.model.mixture import FEW_ROWS

_MOST_TERMS = 8  # for one column, after which only a categorical parent's remaining levels enter
_COLLINEAR = 1e-3  # a term with less than this share of its variance left repeats those already taken

_SPLITS = 0.8  # a category that explains more of a column puts its rows 4 sd apart: those are clusters, not an effect


class Moments(NamedTuple):
    """Of the terms within each cluster. The d numeric columns come first, and then contrasts of levels."""

    rows: np.ndarray  # (clusters,)
    means: np.ndarray  # (clusters, terms)
    scatter: np.ndarray  # (clusters, terms, terms), about the means

    @property
    def total_squares(self) -> np.ndarray:
        offsets = self.means - self.rows @ self.means / self.rows.sum()
        return self.scatter.sum(0).diagonal() + self.rows @ offsets**2


class Links(NamedTuple):
    """What may be linked, as (d, terms), and what the user has linked."""

    allowed: np.ndarray
    required: np.ndarray
    depth: np.ndarray  # (d,): a place in an order that suits the required links, or infinity for the other columns
    owner: np.ndarray  # (terms,): the position of each one's column in the table
    candidates: int  # pairs of columns in the whole table


def _earlier(moments: Moments, links: Links) -> np.ndarray:
    """The possible parents. A column that separates the clusters better comes earlier, and categories come first."""
    d = len(links.depth)
    within = (moments.scatter.sum(0).diagonal() / (moments.total_squares + 1e-300))[:d]
    # With one cluster nothing separates, and the column most like the others comes first.
    spread = np.sqrt(moments.scatter.sum(0).diagonal()[:d] + 1e-300)
    likeness = np.abs(moments.scatter.sum(0)[:d, :d] / np.outer(spread, spread)).sum(0)
    rank = np.argsort(np.lexsort([-likeness.round(9), within.round(9), links.depth]))
    is_earlier = np.ones_like(links.allowed)
    is_earlier[:, :d] = rank < rank[:, None]
    return links.allowed & is_earlier


def _opposed(moments: Moments, possible: np.ndarray, cost: float) -> np.ndarray:
    """Each column's best numeric parent with a slope in each cluster, where pooled slopes would cancel."""
    d, chosen = len(possible), np.zeros_like(possible)
    if len(moments.rows) == 1 or moments.rows.min() < 2 * FEW_ROWS:
        return chosen

    def gain(rows: np.ndarray, scatter: np.ndarray) -> np.ndarray:
        squares = scatter.diagonal(0, 1, 2)[:, :d] + 1e-300
        shared = scatter[:, :d, :d] ** 2 / squares[:, :, None] / squares[:, None]
        return -np.tensordot(rows, np.log1p(-np.minimum(shared, 1 - _COLLINEAR)), 1) / 2

    n = moments.rows.sum()
    own = gain(moments.rows, moments.scatter) - (len(moments.rows) - 1) * costs.parameter(n)
    own = np.where(possible[:, :d] & (gain(n[None], moments.scatter.sum(0)[None]) < cost), own, 0)
    chosen[np.arange(d), own.argmax(1)] = own.max(1) > cost
    return chosen


def choose_parents(moments: Moments, links: Links, least: np.ndarray, most_cells: int) -> np.ndarray:
    """The terms (d, terms) that gain more than they cost. No gain counts below a column's `least` variance."""
    within, n, d = moments.scatter.sum(0), moments.rows.sum(), len(least)
    together, each = 1.0 * (links.owner == links.owner[:, None]), np.arange(d)
    cost, floor = costs.discovery(n, links.candidates, together.sum(0)), n * least[:, None]
    possible, resolved = _earlier(moments, links), _COLLINEAR * within.diagonal() + 1e-13 * moments.total_squares
    required = links.required | _opposed(moments, possible, cost[0])

    # For each child: every term's squares and its products with the child, given the terms that the child has.
    squares, products = np.tile(within.diagonal(), (d, 1)), within[:d].copy()
    taken, axes = np.zeros_like(possible), np.zeros((d, 0, len(within)))
    for step in range(len(within)):
        is_open, left = possible & ~taken & (squares > resolved), squares[each, each][:, None]
        explained = np.where(is_open, products**2 / np.maximum(squares, 1e-300), 0) @ together
        gain = n / 2 * np.log(np.maximum(left, floor) / np.maximum(left - explained, floor)) - cost
        gain = np.where(is_open & (step < _MOST_TERMS), gain, -np.inf)
        if step == 0:
            splits = (np.arange(len(within)) >= d) & (explained > _SPLITS * left).any(0)
            possible = possible & (_affordable(gain, required, together, most_cells) & ~splits | required)
            gain = np.where(possible, gain, -np.inf)
        gain[is_open & (required | (taken @ together > 0))] = np.inf
        best = gain.argmax(1)
        if not (goes_on := gain[each, best] > 0).any():
            break
        axis = within[best] - np.einsum("jst,js->jt", axes, axes[each, :, best])
        axis *= (goes_on / np.sqrt(np.where(goes_on, squares[each, best], 1)))[:, None]
        squares, products = squares - axis**2, products - axis * axis[each, each][:, None]
        axes = np.concatenate([axes, axis[:, None]], 1)
        taken[each[goes_on], best[goes_on]] = True
    return (taken @ together > 0) | links.required


def _affordable(gain: np.ndarray, required: np.ndarray, together: np.ndarray, most_cells: int) -> np.ndarray:
    """The numeric terms, and the most useful categorical parents whose joint table has at most `most_cells`."""
    d, cells = len(gain), 1.0
    worth = np.where(required.any(0), np.inf, np.maximum(gain, 0).sum(0) + 1e-6 * gain.max(0))
    kept = np.arange(len(together)) < d
    for term in d + np.argsort(-worth[d:], kind="stable"):
        if not kept[term] and cells * (together[term].sum() + 1) <= most_cells:
            cells *= together[term].sum() + 1
            kept |= together[term] > 0
    return kept
