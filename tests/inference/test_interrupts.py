import signal
import threading
from concurrent.futures import CancelledError

import pytest

from bayesmix.inference.interrupts import checkpoint, map_in_pool, off_main_thread


@pytest.fixture
def ctrl_c():
    """A shell starts its background jobs with the signal ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_ctrl_c_does_not_wait_for_a_kernel(ctrl_c):
    returned, ended = threading.Event(), threading.Event()

    def kernel():
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        returned.wait(30)
        ended.set()

    with pytest.raises(KeyboardInterrupt):
        off_main_thread(kernel)
    assert not ended.is_set()
    returned.set()


def test_work_that_nobody_waits_for_ends_at_its_next_checkpoint():
    began, failed, cancelled = threading.Event(), threading.Event(), threading.Event()

    def inner(_):
        began.set()
        failed.wait(30)
        try:
            checkpoint()
        except CancelledError:
            cancelled.set()

    def outer(number):
        if number:
            return map_in_pool(inner, [0], 1)
        began.wait(30)
        raise KeyError

    with pytest.raises(KeyError):
        map_in_pool(outer, [0, 1], 2)
    failed.set()
    assert cancelled.wait(30)
    assert map_in_pool(abs, [-1, -2], 2) == [1, 2]
