"""Where a study's data sets are fitted: this machine's cores, its accelerator, or a Dask cluster."""

from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager

import loky

from bayesmix.errors import DataError, check_whole
from bayesmix.inference.runtime import on_accelerator

_WORKER = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "PJRT_NPROC"), "1")
_WORKER["LOKY_MAX_MEMORY_LEAK_SIZE"] = "4e9"  # compiled kernels are not a leak


@contextmanager
def _processes(workers: int) -> Iterator[Executor]:
    # loky spawns its workers and ships them functions defined in a notebook. Idle ones end if this process is killed.
    executor = loky.ProcessPoolExecutor(workers, env=_WORKER, timeout=60)
    try:
        yield executor
    except BaseException:
        executor.shutdown(kill_workers=True)
        raise
    executor.shutdown()


@contextmanager
def _cluster(address: str) -> Iterator[Executor]:
    try:
        from distributed import Client
    except ImportError:
        raise DataError("A scheduler's address needs Dask. Install bayesmix with the extra `cluster`.") from None
    with Client(address) as client:
        yield client.get_executor(pure=False)


def pool(workers: int | None = None, scheduler: str | None = None) -> AbstractContextManager[Executor]:
    """An executor for `run`, as a context. Studies that share one share its compiled kernels.

    Args:
        workers: The number of local processes. By default one for each core, or on an accelerator this one alone.
        scheduler: The address of a Dask scheduler whose workers have bayesmix installed.

    Returns:
        A context that gives a `concurrent.futures.Executor`.

    Raises:
        DataError: If a scheduler is named and Dask is not installed.

    Examples:
        >>> import bayesmix as bm
        >>> with bm.study.pool(workers=1) as executor:
        ...     executor.submit(abs, -2).result()
        2
    """
    check_whole("workers", 1 if workers is None else workers)
    if scheduler:
        return _cluster(scheduler)
    return ThreadPoolExecutor(1) if on_accelerator() else _processes(workers or loky.cpu_count())
