"""EM with momentum, for a queue of starts that share a few slots.

The statistics are extrapolated with Nesterov's momentum, which restarts when a step overshoots (O'Donoghue
and Candès, 2015) and falls back to the plain step when the objective falls. A start has converged when a
plain step gains less than the tolerance.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp

from bayesmix.families.arrays import TINY, Array
from bayesmix.families.prior import Prior
from bayesmix.inference.blocks import Blocks, accumulate
from bayesmix.model.mixture import Mixture, Theta

_LEAST_SHRINK = 0.2  # momentum may not take a statistic nearer to zero than this share of its plain value
_MOST_ROUNDING = 1e-2  # the error in a row's log-density at which float32 is given up


class Ascent(NamedTuple):
    """Where each of a batch of starts has got to."""

    theta: Theta
    active: Array
    statistics: Array
    objective: Array  # the log-likelihood without the families' constants, plus any log prior
    passes: Array
    converged: Array
    imprecise: Array  # float32 could not resolve this start


class _Slots(NamedTuple):
    """The starts in progress. `plain`, `natural`, `gradient` and `objective` are from the last good pass."""

    job: Array
    theta: Theta
    point: Array  # the statistics whose mode is theta
    plain: Array
    natural: Array
    gradient: Array
    objective: Array
    age: Array  # steps since the momentum restarted: 0 at a start, 1 after a plain step
    passes: Array


class Stop(NamedTuple):
    """When a start is finished, and whether its passes are in float64."""

    tol: float
    passes: int
    exact: bool


def _where[T](condition: Array, chosen: T, other: T) -> T:
    return jax.tree.map(lambda a, b: jnp.where(condition.reshape(-1, *[1] * (a.ndim - 1)), a, b), chosen, other)


def _e_step(
    mixture: Mixture, prior: Prior | None, blocks: Blocks, theta: Theta, active: Array, exact: Array
) -> tuple[Array, Array, Array]:
    """The E-step: natural parameters, expected statistics and the objective."""
    natural = mixture.natural(theta, active)
    in_precision = [partial(accumulate, mixture, blocks, dtype=dtype) for dtype in (jnp.float64, jnp.float32)]
    statistics, objective, _ = jax.lax.cond(exact, *in_precision, natural)
    values, weights = blocks.rows
    normaliser = mixture.membership.log_normaliser(theta["membership"], values, active)
    objective -= (normaliser * weights).sum(-1)
    if prior is not None:
        objective += jax.vmap(mixture.log_prior, (0, None, 0))(theta, prior, active)
    return natural, statistics, objective


def _rounding(natural: Array, statistics: Array, exact: Array) -> tuple[Array, Array]:
    """The rounding error in each cluster's part of the objective, and that for one of its rows."""
    rounding = jnp.where(exact, 2.0**-52, 2.0**-23) * jnp.abs(natural * statistics).sum(-1)
    return rounding, rounding / (statistics[..., 0] + TINY)


def _gain(slots: _Slots, natural: Array, gradient: Array, objective: Array, exact: Array) -> tuple[Array, Array]:
    """What the last step gained, and the objective's slope along that step at its end.

    The statistics' change is the gradient in the natural parameters. The trapezoid rule on it gives a step's gain
    with an error of second order in the rounding, so float32 can judge a gain of 1e-6.
    """
    move = natural - slots.natural
    slope = (gradient * move).sum((1, 2))
    return jnp.where(exact, objective - slots.objective, (slope + (slots.gradient * move).sum((1, 2))) / 2), slope


def _extrapolate(plain: Array, last: Array, age: Array) -> Array:
    """The statistics with Nesterov's momentum, which may take none of them across zero or near it."""
    point = plain + (age / (age + 1))[:, None, None] * (plain - last)
    return jnp.where(point * plain <= _LEAST_SHRINK * plain**2, _LEAST_SHRINK * plain, point)


def _step(
    mixture: Mixture, prior: Prior | None, blocks: Blocks, stop: Stop, slots: _Slots, active: Array
) -> tuple[_Slots, Ascent, Array]:
    """One pass for every slot. Returns the next state, the point evaluated, and which slots are finished."""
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
    reached = Ascent(slots.theta, active, statistics, objective, passes, converged, imprecise)

    restart = fell | ~is_measured | (had_momentum & ((slope < 0) | (gain < tol * slots.age)))
    age = jnp.where(restart, 0, slots.age)
    last_good = (slots.plain, slots.natural, slots.gradient, slots.objective)
    plain, natural, gradient, objective = _where(fell, last_good, (statistics, natural, gradient, objective))
    point = _extrapolate(plain, slots.plain, age)
    theta = mixture.m_step(point, slots.theta, prior, active, blocks.rows)
    return _Slots(slots.job, theta, point, plain, natural, gradient, objective, age + 1, passes), reached, finished


def ascend(
    mixture: Mixture, prior: Prior | None, blocks: Blocks, queue: Ascent, count: Array, stop: Stop, n_slots: int
) -> Ascent:
    """Run the first `count` starts of `queue`, refilling a slot as soon as its start is finished."""
    capacity = len(queue.active)
    blank, zero = jnp.zeros_like(queue.statistics[:n_slots]), jnp.zeros(n_slots, int)
    theta = jax.tree.map(lambda array: array[:n_slots], queue.theta)
    slots = _Slots(jnp.arange(n_slots), theta, blank, blank, blank, blank, jnp.zeros(n_slots), zero, zero)

    def refill(slots: _Slots, results: Ascent, reached: Ascent, finished: Array) -> tuple[_Slots, Ascent]:
        target = jnp.where(finished, slots.job, capacity)
        results = jax.tree.map(lambda old, new: old.at[target].set(new, mode="drop"), results, reached)
        job = jnp.where(finished, slots.job.max() + finished.cumsum(), slots.job)
        fresh = jax.tree.map(lambda array: array.at[job].get(mode="clip"), queue.theta)
        theta, age, passes = _where(finished, (fresh, zero, zero), (slots.theta, slots.age, slots.passes))
        return slots._replace(job=job, theta=theta, age=age, passes=passes), results

    def until_one_finishes(state: tuple[_Slots, Ascent]) -> tuple[_Slots, Ascent]:
        slots, results = state
        active, live = queue.active.at[slots.job].get(mode="clip"), slots.job < count
        slots, reached, finished = jax.lax.while_loop(
            lambda inner: live.any() & ~(inner[2] & live).any(),  # among stacked tables, one may have none left
            lambda inner: _step(mixture, prior, blocks, stop, inner[0], active),
            (slots, jax.tree.map(lambda array: jnp.zeros_like(array[:n_slots]), queue), jnp.zeros(n_slots, bool)),
        )
        return refill(slots, results, reached, finished & live)

    return jax.lax.while_loop(lambda state: (state[0].job < count).any(), until_one_finishes, (slots, queue))[1]
