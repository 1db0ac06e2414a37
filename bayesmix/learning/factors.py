"""What a few factors behind the numeric columns would gain, in place of the links.

Links describe a factor only at great cost, and clusters that slice it would then look cheaper. The rule therefore
scores each K by whichever account of the dependence is better. The fit itself keeps the links.
"""

import numpy as np

from bayesmix.learning import costs
from bayesmix.learning.candidate import Candidate, on_copies
from bayesmix.learning.forms import Form
from bayesmix.learning.space import Space

_MOST_FACTORS = 3
_STEPS = 15
_LEAST_UNIQUE = 0.01  # share of a column's variance


def factor_gain(correlations: np.ndarray, factors: int) -> float:
    """A row's log-likelihood under factor analysis, less that under independence (Lawley and Maxwell, 1971)."""
    unique = np.full(len(correlations), 0.5)
    for _ in range(_STEPS):
        roots, axes = np.linalg.eigh(correlations / np.sqrt(np.outer(unique, unique)))
        loadings = np.sqrt(unique)[:, None] * axes[:, -factors:] * np.sqrt(np.maximum(roots[-factors:] - 1, 0))
        unique = np.maximum(1 - (loadings**2).sum(1), _LEAST_UNIQUE)
    implied = loadings @ loadings.T + np.diag(unique)
    return (len(unique) - np.linalg.slogdet(implied)[1] - np.trace(np.linalg.solve(implied, correlations))) / 2


def in_place_of_links(space: Space, candidate: Candidate) -> tuple[float, int]:
    """The change in penalised log-likelihood and in parameters, wherever factors beat the links by BIC."""
    shares = on_copies(space, candidate.responsibilities * space.weights, candidate.among_copies)
    total, added, bic = 0.0, 0, costs.parameter(space.n)
    for graph, state in zip(space.graphs, candidate.graphs, strict=True):
        columns, moments = np.flatnonzero(graph.linkable), graph.moments(state, shares)
        d, n, within = len(columns), moments.rows.sum(), moments.scatter.sum(0)[np.ix_(columns, columns)]
        least = moments.rows @ state.least[:, columns]
        squares = np.maximum(within.diagonal(), least)
        correlations = np.where(np.eye(d), 1.0, within / np.sqrt(np.outer(squares, squares)))
        of_links = n / 2 * np.log(squares / (moments.rows @ state.variance[:, columns])).clip(0).sum()
        of_links -= len(graph.effects(state.parents)) * costs.naming(space.candidates)
        slopes = int(state.parents.sum(1) @ np.where(state.forms == Form.OWN_SLOPES, candidate.k, 1))
        options = [(0.0, 0)] + [
            (n * factor_gain(correlations, q) - of_links, q * d - q * (q - 1) // 2 - slopes)
            for q in range(1, min((d - 1) // 2, _MOST_FACTORS) + 1)
        ]
        gain, parameters = max(options, key=lambda option: option[0] - bic * option[1])
        total, added = total + gain, added + parameters
    return total, added
