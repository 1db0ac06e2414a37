"""Lets Ctrl-C end a call at once.

Only the main thread sees the signal, and only between Python statements. So it leaves kernels to other threads, and
when it gives up waiting for them they end at their next `checkpoint`.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextvars import ContextVar
from threading import Event, current_thread, main_thread

_given_up: ContextVar[tuple[Event, ...]] = ContextVar(
    "given_up", default=()
)  # by each caller that waits for this thread
_helpers = ThreadPoolExecutor(thread_name_prefix="bayesmix")


def checkpoint() -> None:
    """End this thread's work if nobody waits for it."""
    if any(event.is_set() for event in _given_up.get()):
        raise CancelledError


def _result[T](future: Future[T]) -> T:
    """A wait without a limit misses a signal that comes just as it begins, and on Windows every signal."""
    while not future.done():
        wait([future], 0.1)
    return future.result()


def off_main_thread[T](work: Callable[[], T]) -> T:
    """Do work that does not see signals."""
    checkpoint()
    return _result(_helpers.submit(work)) if current_thread() is main_thread() else work()


def map_in_pool[A, B](function: Callable[[A], B], items: Sequence[A], threads: int) -> list[B]:
    """An error or an interrupt ends the other items too, and does not wait for them."""

    def unless_given_up(item: A) -> B:
        checkpoint()
        return function(item)

    own = Event()
    pool = ThreadPoolExecutor(threads, initializer=_given_up.set, initargs=((*_given_up.get(), own),))
    try:
        futures = [pool.submit(unless_given_up, item) for item in items]
        return [_result(future) for future in futures]
    finally:
        own.set()
        pool.shutdown(wait=False, cancel_futures=True)
