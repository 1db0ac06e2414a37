"""The search on a long table: the optima of a sample are carried to every row, and rare clusters are looked for."""

from collections.abc import Sequence

import numpy as np

from bayesmix.inference.em import starts as seeds
from bayesmix.inference.em.ascent import Stop
from bayesmix.inference.em.queue import Task, take
from bayesmix.inference.em.search import MOST_PASSES, Optimum, Search
from bayesmix.model.density import Density

_ROWS_OF_PASSES = 3e8  # what a K that no longer matters may cost
_TO_SETTLE = 3  # its passes in float64
_WORST_ROWS = 1000


def affordable_passes(rows: int) -> int:
    return max(int(_ROWS_OF_PASSES / rows), 50)


def _extend(search: Search, pilot: dict[int, Optimum], wanted: Sequence[int]) -> Task[None]:
    """Carry the optima of a sample to the whole of a long table."""
    starts = search.begin([optimum.statistics[None] for optimum in pilot.values()])
    passes = affordable_passes(len(search.rows[1]))
    rough = yield from search.run_em(starts, search.tol, exact=False, passes=passes)
    matter = search.that_matter(wanted, dict(zip(pilot, search.scores(rough), strict=True)), beyond=0)
    finish = np.isin(list(pilot), [1, *matter])
    for chosen, limit in ((finish, MOST_PASSES), (~finish, _TO_SETTLE)):
        if chosen.any():
            search.keep((yield from search.ascend(take(rough, chosen), Stop(search.tol, limit, True))))


def _find_rare_clusters(search: Search, wanted: Sequence[int]) -> Task[set[int]]:
    """Look among the worst-fitted rows for clusters too rare to show in a sample. Returns the K improved."""
    values, improved = search.rows[0], set()
    while len(search.ks) > 1:
        records = {k: search.best(k).score for k in search.ks}
        k = min(max(search.that_matter(search.ks, records, beyond=1)), max(wanted))
        below = search.optimum(k - 1, search.best(k - 1))
        surprise = Density(search.mixture, below.theta).log_likelihoods(values)
        worst = search.mixture.features(values[:, np.argpartition(surprise, _WORST_ROWS)[:_WORST_ROWS]]).T
        trials = yield from search.run_em(
            search.begin([seeds.on_dense_groups(below.statistics, worst, 4)]), search.tol, exact=False, passes=20
        )
        scores = search.scores(trials)
        if k in improved or scores.max() < records[k] + 1:
            break
        search.keep((yield from search.run_em(take(trials, scores.argmax(keepdims=True)), search.tol, exact=True)))
        improved.add(k)
    return improved


def from_pilot(search: Search, pilot: dict[int, Optimum], wanted: Sequence[int]) -> Task[dict[int, Optimum]]:
    """The whole table's optima. Their counts of starts are the pilot's, up to a K at which a rare cluster is found."""
    yield from _extend(search, pilot, wanted)
    improved = yield from _find_rare_clusters(search, wanted)
    optima = yield from search.optima()
    for k in range(1, min(improved, default=max(optima) + 1)):
        optima[k] = optima[k]._replace(starts=pilot[k].starts, starts_at_best=pilot[k].starts_at_best)
    return optima
