"""EM with momentum, for a queue of starts that share a few slots.

The statistics are extrapolated with Nesterov's momentum, which restarts when a step overshoots (O'Donoghue
and Candès, 2015) and falls back to the plain step when the objective falls. A start has converged when a
plain step gains less than the tolerance.
"""

from functools import partial
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np

from bayesmix.families.arrays import TINY, Active, Array, ByRow, Natural, Statistics, Values, namespace
from bayesmix.families.prior import Prior
from bayesmix.inference.blocks import Blocks, Linear, accumulate, accumulate_apart
from bayesmix.inference.runtime import on_accelerator
from bayesmix.model.mixture import Mixture, Theta

_LEAST_SHRINK = 0.2  # momentum may not take a statistic nearer to zero than this share of its plain value
_MOST_ROUNDING = 1e-2  # the error in a row's log-density at which float32 is given up


class Model(Linear, Protocol):
    """What EM needs of a mixture, or of its packed form."""

    def natural(self, theta: Theta, active: Active) -> Natural: ...

    def m_step(
        self, statistics: Statistics, previous: Theta, prior: Any, active: Active, rows: tuple[Values, ByRow] | None
    ) -> Theta: ...


class Ascent(NamedTuple):
    """Where each of a batch of starts has got to."""

    theta: Theta
    active: Active
    statistics: Statistics
    objective: Array  # the log-likelihood without the families' constants, plus any log prior
    passes: Array
    converged: Array
    imprecise: Array  # float32 could not resolve this start


class _Ending(NamedTuple):
    finished: Array
    converged: Array
    imprecise: Array


class _Slots(NamedTuple):
    """The starts in progress. `good` and the four fields after it are from the last good pass."""

    job: Array
    theta: Theta
    point: Array  # the statistics whose mode is theta
    good: Theta
    plain: Array
    natural: Natural
    gradient: Array
    objective: Array
    age: Array  # steps since the momentum restarted: 0 at a start, 1 after a plain step
    passes: Array
    ending: _Ending


class Stop(NamedTuple):
    """When a start is finished, and whether its passes are in float64."""

    tol: float
    passes: int
    exact: bool


def _where[T](condition: Array, chosen: T, other: T) -> T:
    return jax.tree.map(lambda a, b: jnp.where(condition.reshape(-1, *[1] * (a.ndim - 1)), a, b), chosen, other)


def _linear_pass(
    mixture: Model, blocks: Blocks, natural: Natural, active: Active, exact: bool
) -> tuple[Statistics, Array]:
    """In float32, where most of the time goes, it leaves out the last clusters if they are spare in every slot."""
    k = active.shape[1]
    fewer = 3 * k // 4

    def over(clusters: int, dtype: Any, natural: Natural) -> tuple[Statistics, Array]:
        statistics, log_total, _ = accumulate(mixture, blocks, natural[:, :clusters], dtype)
        return jnp.pad(statistics, [(0, 0), (0, k - clusters), (0, 0)]), log_total

    def rough(natural: Natural) -> tuple[Statistics, Array]:
        if k <= 4 or on_accelerator():  # where tables are stacked, both branches would run
            return over(k, jnp.float32, natural)
        return jax.lax.cond(active[:, fewer:].any(), *(partial(over, n, jnp.float32) for n in (k, fewer)), natural)

    return jax.lax.cond(exact, partial(over, k, jnp.float64), rough, natural)


def _e_step(
    mixture: Model, prior: Prior | None, blocks: Blocks, theta: Theta, active: Active, exact: bool
) -> tuple[Array, Array, Array]:
    """The E-step: natural parameters, expected statistics and the objective."""
    natural = mixture.natural(theta, active)
    statistics, objective = _linear_pass(mixture, blocks, natural, active, exact)
    if isinstance(mixture, Mixture) and blocks.end is not None:
        further, total = accumulate_apart(mixture, blocks, theta, active)
        statistics, objective = statistics + further, objective + total
    if isinstance(mixture, Mixture) and blocks.patterns:
        values, weights = blocks.patterns
        objective -= mixture.log_normaliser(theta, values, active) @ weights
    if isinstance(mixture, Mixture) and prior is not None:
        objective += jax.vmap(mixture.log_prior, (0, None, 0))(theta, prior, active)
    return natural, statistics, objective


def _rounding(natural: Natural, statistics: Statistics, exact: bool) -> tuple[Array, Array]:
    """The rounding error in each cluster's part of the objective, and that for one of its rows."""
    rounding = jnp.where(exact, 2.0**-52, 2.0**-23) * jnp.abs(natural * statistics).sum(-1)
    return rounding, rounding / (statistics[..., 0] + TINY)


def _gain(slots: _Slots, natural: Natural, gradient: Array, objective: Array, exact: bool) -> tuple[Array, Array]:
    """What the last step gained, and the objective's slope along that step at its end.

    The statistics' change is the gradient in the natural parameters. The trapezoid rule on it gives a step's gain
    with an error of second order in the rounding, so float32 can judge a gain of 1e-6.
    """
    move = natural - slots.natural
    slope = (gradient * move).sum((1, 2))
    return jnp.where(exact, objective - slots.objective, (slope + (slots.gradient * move).sum((1, 2))) / 2), slope


def extrapolate(plain: Array, last: Array, age: Array) -> Array:
    """The statistics with Nesterov's momentum, which may take none of them across zero or near it."""
    momentum, step = age / (age + 1), plain - last
    point = plain + momentum[..., None, None] * step
    return namespace(point).where(point * plain <= _LEAST_SHRINK * plain**2, _LEAST_SHRINK * plain, point)


def _step(mixture: Model, prior: Prior | None, blocks: Blocks, stop: Stop, slots: _Slots, active: Active) -> _Slots:
    """One pass for every slot. A slot that is finished has its result in the fields of the last good pass."""
    natural, statistics, objective = _e_step(mixture, prior, blocks, slots.theta, active, stop.exact)
    gradient, passes, had_momentum = statistics - slots.point, slots.passes + 1, slots.age > 1
    gain, slope = _gain(slots, natural, gradient, objective, stop.exact)
    is_measured = slots.passes >= jnp.where(stop.exact, 1, 2)

    # Momentum that overshoots a variance to its floor blurs a pass too. That is a bad step, and is taken back.
    rounding, per_row = _rounding(natural, statistics, stop.exact)
    blurred = ~stop.exact & ~(jnp.where(statistics[..., 0] > 1e-3, per_row, 0) < _MOST_ROUNDING).all(-1)
    imprecise = blurred & ~had_momentum
    fell = had_momentum & (blurred | ~(objective >= slots.objective - 4 * rounding.sum(-1)))

    tol = jnp.maximum(stop.tol, jnp.where(stop.exact, rounding, rounding * per_row).sum(-1))
    converged = is_measured & (slots.age == 1) & (jnp.abs(gain) < tol)
    finished = converged | imprecise | (~fell & (passes >= stop.passes))

    restart = fell | ~is_measured | (had_momentum & ((slope < 0) | (gain < tol * slots.age)))
    age = jnp.where(restart, 0, slots.age)
    last_good = (slots.good, slots.plain, slots.natural, slots.gradient, slots.objective)
    good, plain, natural, gradient, objective = _where(
        fell, last_good, (slots.theta, statistics, natural, gradient, objective)
    )
    point = extrapolate(plain, slots.plain, age)
    theta = mixture.m_step(point, good, prior, active, blocks.patterns)
    ending = _Ending(finished, converged, imprecise)
    return _Slots(slots.job, theta, point, good, plain, natural, gradient, objective, age + 1, passes, ending)


class Progress(NamedTuple):
    """A queue of starts and some padding. A finished start's result takes its place."""

    queue: Ascent
    n_starts: Array
    slots: _Slots

    @classmethod
    def none_yet(cls, queue: Ascent, count: int, n_slots: int) -> "Progress":
        blank, zero = np.zeros_like(queue.statistics[:n_slots]), np.zeros(n_slots, int)
        theta, going = jax.tree.map(lambda array: array[:n_slots], queue.theta), _Ending(*[zero > 0] * 3)
        slots = _Slots(np.arange(n_slots), theta, blank, theta, blank, blank, blank, 0.0 * zero, zero, zero, going)
        return cls(queue, np.array(count), slots)

    @property
    def live(self) -> Array:
        """Which slots hold a start."""
        return self.slots.job < self.n_starts[..., None]

    @property
    def active(self) -> Active:
        return self.queue.active[jnp.minimum(self.slots.job, self.n_starts - 1)]


def _refill(progress: Progress) -> Progress:
    """Put the results of finished slots in the queue, and give those slots the next starts."""
    (queue, count, slots), finished = progress, progress.slots.ending.finished & progress.live
    reached = Ascent(slots.good, progress.active, slots.plain, slots.objective, slots.passes, *slots.ending[1:])
    target = jnp.where(finished, slots.job, len(queue.active))
    queue = jax.tree.map(lambda old, new: old.at[target].set(new, mode="drop"), queue, reached)
    job = jnp.where(finished, slots.job.max() + finished.cumsum(), slots.job)
    fresh, zero = jax.tree.map(lambda array: array[jnp.minimum(job, count - 1)], queue.theta), jnp.zeros_like(job)
    theta, age, passes = _where(finished, (fresh, zero, zero), (slots.theta, slots.age, slots.passes))
    going = _Ending(*[zero > 0] * 3)
    return Progress(queue, count, slots._replace(job=job, theta=theta, age=age, passes=passes, ending=going))


def ascend(mixture: Model, prior: Prior | None, blocks: Blocks, progress: Progress, stop: Stop, steps: int) -> Progress:
    """Go on for at most `steps` passes, refilling a slot as soon as its start is finished."""

    def until_one_finishes(state: tuple[Progress, Array]) -> tuple[Progress, Array]:
        progress, left = state
        active, live = progress.active, progress.live  # a stacked table may have none left
        slots, left = jax.lax.while_loop(
            lambda going: (going[1] > 0) & live.any() & ~(going[0].ending.finished & live).any(),
            lambda going: (_step(mixture, prior, blocks, stop, going[0], active), going[1] - 1),
            (progress.slots, left),
        )
        return _refill(progress._replace(slots=slots)), left

    first: tuple[Progress, Array] = progress, jnp.asarray(steps)
    return jax.lax.while_loop(lambda state: (state[1] > 0) & state[0].live.any(), until_one_finishes, first)[0]
