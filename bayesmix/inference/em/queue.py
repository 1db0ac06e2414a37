"""Feeds starts to the EM kernel: in a few fixed shapes, on all cores, or stacked across tables on an accelerator."""

from collections import defaultdict
from collections.abc import Callable, Generator, Sequence
from functools import partial
from math import ceil
from time import perf_counter
from typing import Any, NamedTuple

import jax
import numpy as np

from bayesmix.families.arrays import Array
from bayesmix.families.prior import Prior
from bayesmix.inference.blocks import Blocks
from bayesmix.inference.em.ascent import Ascent, Model, Progress, Stop, ascend
from bayesmix.inference.em.packed import Packed
from bayesmix.inference.runtime import in_threads, kernel, on_accelerator, threads


class Request(NamedTuple):
    """Starts to be run on one table."""

    mixture: Model
    prior: Prior | None
    blocks: Blocks
    starts: Ascent
    stop: Stop


type Task[T] = Generator[Request, Ascent, T]
"""A search that yields its requests and is sent their results, so that searches can run side by side."""

_SECONDS = 0.5  # of one kernel call, which nothing can interrupt
_FIRST_WORK = 8e9  # the multiply-adds of a first call, whose time gives the length of the next

_ascend = kernel()(ascend)


@kernel()
def _ascend_stacked(
    mixture: Model, prior: Prior | None, blocks: Blocks, progress: Progress, stop: Stop, steps: int
) -> Progress:
    return jax.vmap(partial(ascend, stop=stop, steps=steps))(mixture, prior, blocks, progress)


def _to_the_end(run: Callable[..., Progress], arguments: tuple[Any, ...], stop: Stop) -> Ascent:
    """The results do not depend on where one call ends and the next begins."""
    mixture, prior, blocks, progress = arguments
    work = blocks.weights.size * progress.slots.point.size * (1 if isinstance(mixture, Packed) else 10)
    steps = ceil(_FIRST_WORK / work)
    while progress.live.any():
        began = perf_counter()
        progress = run(mixture, prior, blocks, progress, stop, steps)
        steps = ceil(steps * _SECONDS / (perf_counter() - began))
    return progress.queue


def take(ascent: Ascent, index: Array | slice | int) -> Ascent:
    return jax.tree.map(lambda array: array[index], ascent)


def join(ascents: Sequence[Ascent]) -> Ascent:
    return jax.tree.map(lambda *arrays: np.concatenate(arrays), *ascents)


def _capacity(request: Request) -> int:
    """The length of the kernel's queue, which depends on the model alone, so that it never recompiles."""
    return int(np.clip(2**17 // request.starts.statistics[0].size, 64, 256))


def _divide(request: Request, least: int) -> list[Array]:
    """Divide the starts among at `least` this many queues. A start's result does not depend on its queue.

    Those with the most clusters go first: they take longest, and the rest then share narrower passes.
    """
    order = np.argsort(-request.starts.active.sum(1), kind="stable")
    queues = max(least, ceil(len(order) / _capacity(request)))
    return [order[first::queues] for first in range(queues)]


def _arguments(request: Request, share: Array, slots: int) -> tuple[Any, ...]:
    queue = take(request.starts, np.pad(share, (0, _capacity(request) - len(share)), "edge"))
    return request.mixture, request.prior, request.blocks, Progress.none_yet(queue, len(share), slots)


def _collect(shares: Sequence[Array], results: Sequence[Ascent]) -> Ascent:
    used = [take(result, slice(len(share))) for share, result in zip(shares, results, strict=True)]
    return take(join(used), np.argsort(np.concatenate(shares)))


def _slots(request: Request, cores: int, one_of_many: bool) -> int:
    """Idle slots cost time, so a few starts get a narrower kernel wherever the work repays compiling it.

    On a long table more slots share the making of each block's features, up to the 16 that stay in cache.
    """
    count = len(request.starts.active)
    if request.blocks.end is not None:  # a mixture's own E-step gains nothing from a batch
        return 1
    if request.blocks.is_long:
        return 2 if count <= 4 * cores else 4 if count < 32 else 16
    return 4 if count < 32 and one_of_many else 8


def _serve(request: Request, one_of_many: bool) -> Ascent:
    count, cores = len(request.starts.active), 1 if one_of_many else threads()
    slots = _slots(request, cores, one_of_many)
    shares = _divide(request, min(cores, ceil(count / slots)))
    results = in_threads(lambda own: _to_the_end(_ascend, _arguments(request, own, slots), request.stop), shares, cores)
    return _collect(shares, results)


def _serve_stacked(requests: dict[int, Request]) -> dict[int, Ascent]:
    """Answer many tables' requests with one kernel call for each shape among them."""
    shares = {task: _divide(request, 1) for task, request in requests.items()}
    groups = defaultdict(list)
    for task, request in requests.items():
        for share in shares[task]:
            leaves, structure = jax.tree.flatten(arguments := _arguments(request, share, 64))
            groups[structure, tuple(map(np.shape, leaves)), request.stop].append((task, arguments))
    results = defaultdict(list)
    for (*_, stop), members in groups.items():
        tables = [arguments for _, arguments in members]
        power_of_four = 4 ** ceil((len(tables) - 1).bit_length() / 2)  # so that few shapes are ever compiled
        without_starts = (*tables[0][:-1], tables[0][-1]._replace(n_starts=np.array(0)))
        tables += [without_starts] * (power_of_four - len(tables))
        stacked = _to_the_end(_ascend_stacked, jax.tree.map(lambda *arrays: np.stack(arrays), *tables), stop)
        for position, (task, _) in enumerate(members):
            results[task].append(take(stacked, position))
    return {task: _collect(shares[task], results[task]) for task in requests}


def run_alone[T](task: Task[T]) -> T:
    """Run a search of a few starts on this thread."""
    try:
        request = next(task)
        while True:
            request = task.send(_serve(request, one_of_many=True))
    except StopIteration as end:
        return end.value


def complete[T](tasks: Sequence[Task[T]], *, stacked: bool | None = None) -> list[T]:
    """Run searches to their end, and return what each returns.

    They are `stacked` into shared kernel calls on an accelerator, and otherwise shared among the cores.
    """
    ends: dict[int, T] = {}

    def advance(answers: dict[int, Any]) -> dict[int, Request]:
        requests = {}
        for task, answer in answers.items():
            try:
                requests[task] = tasks[task].send(answer)
            except StopIteration as end:
                ends[task] = end.value
        return requests

    def alone(task: int) -> None:
        requests = advance({task: None})
        while requests:
            requests = advance({task: _serve(requests[task], len(tasks) > 1)})

    if on_accelerator() if stacked is None else stacked:
        requests = advance(dict.fromkeys(range(len(tasks))))
        while requests:
            requests = advance(_serve_stacked(requests))
    else:
        in_threads(alone, range(len(tasks)))
    return [ends[task] for task in range(len(tasks))]
