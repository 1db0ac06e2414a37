"""The search for the best fit at each K: which starts to run, how far, and when to stop."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import jax
import numpy as np

from bayesmix.families.arrays import Array, Rows, Statistics
from bayesmix.families.prior import Prior
from bayesmix.inference.blocks import LONG, Blocks, spare_width
from bayesmix.inference.em import starts as seeds
from bayesmix.inference.em.ascent import Ascent, Stop
from bayesmix.inference.em.packed import Packing
from bayesmix.inference.em.queue import Request, Task, join, take
from bayesmix.inference.em.record import SAME_OPTIMUM, Best, Record
from bayesmix.model.mixture import Mixture, Theta, reorder

MOST_PASSES = 10_000

_SAMPLE = 8192  # a long table is searched on this many rows first
_FEW_ROWS = 512  # on these passes are cheap, and the true K may lie well above any criterion's
_ROUND = 16  # random starts for each open K in a round of the adaptive search
_ROUNDS = 8
_REPLICATES = 3
ROUGH_TOL = 0.01  # every start runs to this tolerance, and those within _ROUGH_MARGIN of the best go on
_ROUGH_MARGIN = 1.5
_BATCH_NUMBERS = 2**21  # in the statistics of the starts that are run at once
_FAILED = 1e9  # puts a start behind all others


class Optimum(NamedTuple):
    """The best start at one K, with its clusters from largest to smallest."""

    theta: Theta
    statistics: np.ndarray
    objective: float
    converged: bool
    starts: int
    starts_at_best: int


def subsample(values: np.ndarray, weights: np.ndarray, size: int, rng: np.random.Generator) -> Rows:
    """A weighted sample that stands for the table, and keeps rare distant rows (Bachem et al., 2018)."""
    distance = np.zeros(len(weights))
    for column in values:
        probe = column[:: len(column) // size]
        if not np.isnan(probe).all() and (spread := np.nanvar(probe)) > 0:
            distance += np.nan_to_num((column - np.nanmean(probe)) ** 2 / spread)
    chance = weights * (1 + distance / (np.average(distance, weights=weights) + 1e-9))
    rows, draws = np.unique(rng.choice(len(weights), size, p=chance / chance.sum()), return_counts=True)
    kept = draws * weights[rows] / chance[rows]
    return values[:, rows], kept * size / kept.sum()


class Search:
    """The starts run so far on one table, for every K."""

    def __init__(
        self, mixture: Mixture, prior: Prior | None, rows: Rows, ks: Sequence[int], tol: float, seed: int
    ) -> None:
        self.mixture, self.prior, self.rows, self.ks, self.tol = mixture, prior, rows, sorted(ks), tol
        self.rng = np.random.default_rng(seed)
        self.n = rows[1].sum()
        self.is_long = len(rows[1]) > LONG
        self.sample = subsample(*rows, _SAMPLE, self.rng) if self.is_long else rows
        self.features = mixture.features(self.sample[0]).T
        self.packing = Packing.of(mixture, prior, *rows)
        self.blocks = self.packing.blocks if self.packing else Blocks.for_em(mixture, *rows)
        self.width = spare_width(max(ks))
        self.records = {k: Record() for k in ks}
        self.tried = dict.fromkeys(ks, 0)

    def begin(self, groups: Sequence[Array]) -> Ascent:
        """Turn groups of starting statistics, each (starts, clusters, width), into one padded batch."""
        ks = np.concatenate([np.full(len(group), group.shape[1]) for group in groups])
        statistics = np.zeros((len(ks), self.width, self.mixture.width))
        active = np.arange(self.width) < ks[:, None]
        statistics[active] = np.concatenate([group.reshape(-1, self.mixture.width) for group in groups])
        statistics[:] = self.mixture.started(statistics * self.n / statistics[..., :1].sum(1, keepdims=True))
        for group in groups:
            self.tried[group.shape[1]] += len(group)
        theta = self.mixture.m_step(statistics, {}, self.prior, active, self.rows)
        no = np.zeros(len(ks), bool)
        return Ascent(theta, active, statistics, np.zeros(len(ks)), np.zeros(len(ks), int), no, no)

    def ascend(self, starts: Ascent, stop: Stop) -> Task[Ascent]:
        if not self.packing:
            return (yield Request(self.mixture, self.prior, self.blocks, starts, stop))
        return self.packing.unpack(
            (yield Request(self.packing.packed, None, self.blocks, self.packing.pack(starts), stop))
        )

    def run_em(self, starts: Ascent, tol: float, *, exact: bool, passes: int = MOST_PASSES) -> Task[Ascent]:
        """Run starts in float32, and go on in float64 with all if `exact`, or else with those that need it."""
        if not self.mixture.is_linear:  # float32 needs natural parameters to measure a step's gain
            return (yield from self.ascend(starts, Stop(tol, passes, True)))
        rough = yield from self.ascend(starts, Stop(tol, passes, False))
        again = rough.imprecise | exact
        if not again.any():
            return rough
        fine = yield from self.ascend(take(rough, again), Stop(tol, passes, True))
        order = np.argsort(np.concatenate([np.flatnonzero(~again), np.flatnonzero(again)]))
        return take(join([take(rough, ~again), fine]), order)

    def scores(self, ascent: Ascent) -> np.ndarray:
        """What starts are ranked by: the objective, less the penalty for tiny clusters."""
        penalty = self.mixture.tiny_penalty(ascent.statistics, ascent.active, self.n)
        if not self.mixture.safeguards:
            penalty = _FAILED * self.mixture.has_collapsed(ascent.theta, ascent.statistics, ascent.active)
        return np.nan_to_num(ascent.objective - penalty, nan=-np.inf)

    def keep(self, finished: Ascent) -> None:
        scores, ks = self.scores(finished), finished.active.sum(1)
        for k in np.unique(ks):
            self.records[k].add(finished, np.flatnonzero(ks == k), scores[ks == k])

    def best(self, k: int) -> Best:
        return self.records[k].best()

    def random(self, ks: Sequence[int], count: int) -> list[Array]:
        centres = seeds.random_centres(self.features, self.sample[1], count, max(ks), self.rng)
        return [centres[: count if k > 1 else 1, :k] for k in reversed(ks)]

    def grown(self, k: int) -> list[Array]:
        """Starts for `k` + 1 from the best fit at `k`."""
        best, (values, weights) = self.best(k).start, self.sample
        responsibilities, fitted = self.mixture.posterior(best.theta, values, best.active)
        return [
            seeds.splits(best.statistics[:k], self.features, responsibilities[:k] * weights, self.rng),
            seeds.seeded_at(best.statistics[:k], self.features[(fitted - self.mixture.constant(values)).argmin()]),
        ]

    def run(self, groups: Sequence[Array]) -> Task[None]:
        """Run every start to the tolerance."""
        self.keep((yield from self.run_em(self.begin(groups), self.tol, exact=True)))

    def run_random(self, count: int) -> Task[None]:
        """`count` starts at each K, in batches of bounded memory."""
        per_start = max(len(self.ks) * self.width * self.mixture.width, len(self.features) // 2)
        size = max(_BATCH_NUMBERS // per_start, 2)
        yield from self.run(self.random(self.ks, min(size, count)))
        for done in range(size, count if self.ks[1:] else 0, size):  # K = 1 needs one start
            yield from self.run(self.random(self.ks[1:], min(size, count - done)))

    def rerun(self, statistics: Statistics) -> Task[Optimum]:
        """The optimum that one start leads to, in a search of its K alone."""
        yield from self.run([statistics[None]])
        return (yield from self.optima())[len(statistics)]

    def race(self, groups: Sequence[Array], records: dict[int, float]) -> Task[None]:
        """Run starts roughly, and finish only those that may beat or match the record at their K."""
        rough = yield from self.run_em(self.begin(groups), max(self.tol, ROUGH_TOL), exact=False)
        scores, ks = self.scores(rough), np.sum(rough.active, 1)
        leaders = np.array([max(records.get(k, -np.inf), scores[ks == k].max()) for k in ks])
        if (promising := scores >= leaders - _ROUGH_MARGIN).any():
            self.keep((yield from self.run_em(take(rough, promising), self.tol, exact=True)))

    def that_matter(self, wanted: Sequence[int], records: dict[int, float], beyond: int) -> list[int]:
        """The K worth persisting with: one asked for alone, or those up to `beyond` past AIC3's favourite.

        Further up, optima fit noise: they are many, seldom repeat, and lie on ridges that are nearly flat.
        """
        favourite = max(records, key=lambda k: records[k] - 1.5 * self.mixture.n_parameters(k))
        return [k for k in wanted if k > 1 and (k <= favourite + beyond or len(wanted) == 1)]

    def adapt(self, wanted: Sequence[int]) -> Task[None]:
        """Race random starts and neighbouring K's best fits, until each K that matters has a replicated best."""
        records: dict[int, float] = {}
        groups, reach = self.random(self.ks, _ROUND), 3 if len(self.features) <= _FEW_ROWS else 1
        for round_ in range(_ROUNDS):
            yield from self.race(groups, records)
            found = {k: self.best(k) for k in self.ks}
            improved = {k for k in self.ks if found[k].score > records.get(k, -np.inf) + SAME_OPTIMUM}
            records = {k: best.score for k, best in found.items()}
            matter = self.that_matter(wanted, records, beyond=reach if round_ < _ROUNDS // 2 - 1 else 0)
            doubtful = [k for k in matter if found[k].hits < _REPLICATES or (k in improved and round_ > 0)]
            groups = self.random(doubtful, 2 * _ROUND) if doubtful else []
            for k in matter if round_ else self.ks[1:]:
                groups += self.grown(k - 1) if k - 1 in improved else []
                groups += [seeds.removals(self.best(k + 1).start.statistics[: k + 1])] if k + 1 in improved else []
            if not groups:
                break

    def optima(self) -> Task[dict[int, Optimum]]:
        """The best start at each K, such that the likelihood never falls as K grows."""
        chosen = {self.ks[0]: self.best(self.ks[0])}
        for lower, k in pairwise(self.ks):
            below = chosen[lower].start
            least = float(below.objective) - SAME_OPTIMUM / 10 if self.prior is None else -np.inf
            if self.best(k).start.objective < least:
                grown = self.grown(lower) if k == lower + 1 else []
                yield from self.run([seeds.duplicated(below.statistics[:lower], k), *grown])
            chosen[k] = self.records[k].best(least)
        return {k: self.optimum(k, best) for k, best in chosen.items()}

    def optimum(self, k: int, found: Best) -> Optimum:
        best, _, hits = found
        order = np.argsort(-best.statistics[:k, 0], kind="stable")
        theta = reorder(jax.tree.map(np.array, best.theta), order)
        return Optimum(
            theta, np.asarray(best.statistics)[order], float(best.objective), bool(best.converged), self.tried[k], hits
        )
