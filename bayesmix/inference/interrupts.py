"""Lets Ctrl-C end a call at once.

Only the main thread sees the signal, and only between Python statements. So it leaves kernels to other threads, and
when it gives up waiting for them they end at their next `checkpoint`.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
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


def off_main_thread[T](work: Callable[[], T]) -> T:
    """Do work that does not see signals."""
    checkpoint()
    return _helpers.submit(work).result() if current_thread() is main_thread() else work()


def map_in_pool[A, B](function: Callable[[A], B], items: Sequence[A], threads: int) -> list[B]:
    """An error or an interrupt ends the other items too, and does not wait for them."""

    def unless_given_up(item: A) -> B:
        checkpoint()
        return function(item)

    own = Event()
    pool = ThreadPoolExecutor(threads, initializer=_given_up.set, initargs=((*_given_up.get(), own),))
    try:
        return list(pool.map(unless_given_up, items))
    finally:
        own.set()
        pool.shutdown(wait=False, cancel_futures=True)
