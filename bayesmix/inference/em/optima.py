"""What callers ask of the search: the best fit at each K, a refit to other rows, and an exact optimum."""

from collections.abc import Sequence

import numpy as np

from bayesmix.families.arrays import Rows
from bayesmix.families.prior import Prior
from bayesmix.inference.em.ascent import Stop
from bayesmix.inference.em.bending import Bending
from bayesmix.inference.em.long_tables import affordable_passes, from_pilot
from bayesmix.inference.em.queue import Task, take
from bayesmix.inference.em.search import MOST_PASSES, ROUGH_TOL, Optimum, Search
from bayesmix.model.mixture import Mixture, reorder


def _search_each_k(
    mixture: Mixture, prior: Prior | None, rows: Rows, wanted: Sequence[int], starts: int | None, tol: float, seed: int
) -> Task[dict[int, Optimum]]:
    ks = sorted({1, *wanted}) if starts else range(1, max(wanted) + 1)
    search = Search(mixture, prior, rows, ks, tol, seed)
    if starts:
        yield from search.run_random(starts)
    elif search.is_long:
        pilot = yield from _search_each_k(mixture, prior, search.sample, wanted, None, 1e-3, seed)
        return (yield from from_pilot(search, pilot, wanted))
    else:
        yield from search.adapt(wanted)
    return (yield from search.optima())


def find_optima(
    mixture: Mixture,
    prior: Prior | None,
    rows: Rows,
    wanted: Sequence[int],
    *,
    starts: int | None,
    tol: float,
    seed: int,
) -> Task[dict[int, Optimum]]:
    """Fit each wanted K, and K = 1. The adaptive search (`starts=None`) fits every smaller K too."""
    if not mixture.bends:
        return (yield from _search_each_k(mixture, prior, rows, wanted, starts, tol, seed))
    bending, searched = Bending(mixture, prior, rows), []
    for bent in bending.first_guesses():
        searched.append((yield from _search_each_k(bent, prior, rows, wanted, starts, max(tol, ROUGH_TOL), seed)))
    return bending.best_of(searched, tol)


def refit(mixture: Mixture, prior: Prior | None, rows: Rows, start: Optimum, tol: float) -> Task[Optimum]:
    """Fit other rows from an optimum, moved a little off any boundary that it lies on."""
    statistics = start.statistics + start.statistics.sum(0) / rows[1].sum()
    if mixture.bends:
        return Bending(mixture, prior, rows).maximise(start._replace(statistics=statistics), tol)
    return (yield from Search(mixture, prior, rows, [len(statistics)], tol, 0).rerun(statistics))


def polish(mixture: Mixture, rows: Rows, start: Optimum) -> Task[Optimum]:
    """Take a maximum-likelihood fit on to the limit of rounding, with its clusters in the same order.

    EM nears a boundary, and leaves one, so slowly that at any ordinary tolerance it is unclear which estimates lie
    there. A trace of the whole table in each cluster lets those go that should.
    """
    k = len(start.statistics)
    search = Search(mixture.bent(start.theta), None, rows, [k], 0.0, 0)
    nudged = search.begin([(start.statistics + 1e-3 * start.statistics.sum(0) / search.n)[None]])
    if not mixture.membership.conjugate:  # its M-step only improves on where it starts
        for name, array in start.theta["membership"].items():
            nudged.theta["membership"][name][0, :k] = array
    passes = min(affordable_passes(len(rows[1])), MOST_PASSES)
    reached = take((yield from search.ascend(nudged, Stop(0.0, passes, True))), 0)
    theta = reorder(reached.theta, np.arange(k))
    return start._replace(
        theta=theta, statistics=np.asarray(reached.statistics)[:k], objective=float(reached.objective)
    )
