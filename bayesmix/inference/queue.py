"""Feeds starts to the EM kernel: fixed shapes, all cores, and many tables at once."""

from collections.abc import Generator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from bayesmix.families.arrays import Array
from bayesmix.families.mixture import Mixture
from bayesmix.families.prior import Prior
from bayesmix.inference.blocks import Blocks
from bayesmix.inference.em import Ascent, Stop, ascend
from bayesmix.inference.runtime import in_threads, kernel, threads

_SLOTS = 16  # more starts at a time fall out of cache, and fewer leave the matrix products thin


class Request(NamedTuple):
    """Starts to be run on one table."""

    mixture: Mixture
    prior: Prior | None
    blocks: Blocks
    starts: Ascent
    stop: Stop


type Task[T] = Generator[Request, Ascent, T]
"""A search that yields its requests and is sent their results, so that searches can run side by side."""

_ascend = kernel("n_slots")(ascend)


def take(ascent: Ascent, index: Array) -> Ascent:
    return jax.tree.map(lambda array: array[index], ascent)


def join(ascents: Sequence[Ascent]) -> Ascent:
    return jax.tree.map(lambda *arrays: np.concatenate(arrays), *ascents)


def _capacity(starts: Ascent) -> int:
    """The length of the kernel's queue, which depends on the model alone, so that it never recompiles."""
    return int(np.clip(2**17 // starts.statistics[0].size, 2 * _SLOTS, 256))


def _run(request: Request, index: Array) -> Ascent:
    mixture, prior, blocks, starts, stop = request
    queue = take(starts, np.resize(index, _capacity(starts)))
    return take(_ascend(mixture, prior, blocks, queue, len(index), stop, n_slots=_SLOTS), slice(len(index)))


def _serve(request: Request, cores: int) -> Ascent:
    """Deal the starts out to the cores. A start's result does not depend on the others in its queue."""
    count = len(request.starts.active)
    hands = max(min(cores, -(-count // _SLOTS)), -(-count // _capacity(request.starts)))
    deal = [np.arange(hand, count, hands) for hand in range(hands)]
    results = in_threads(lambda index: _run(request, index), deal) if cores > 1 else [_run(request, i) for i in deal]
    return take(join(results), np.argsort(np.concatenate(deal)))


def _complete[T](task: Task[T], cores: int) -> T:
    answer: Any = None
    try:
        while True:
            answer = _serve(task.send(answer), cores)
    except StopIteration as end:
        return end.value


def complete[T](tasks: Sequence[Task[T]]) -> list[T]:
    """Run searches to their end, and return what each returns."""
    return in_threads(lambda task: _complete(task, threads() if len(tasks) == 1 else 1), tasks)
