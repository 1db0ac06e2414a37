"""How kernels are compiled and spread over cores, without changing any JAX setting."""

import os
from collections.abc import Callable, Hashable, Iterable
from functools import cache, lru_cache, partial, update_wrapper, wraps
from threading import Lock
from typing import Any

import jax
from loky import cpu_count

from bayesmix.inference.interrupts import map_in_pool, off_main_thread

# XLA stays with 256-bit vectors unless told otherwise. Processors without wider ones ignore this.
# LLVM's expensive passes lengthen compilation, and gain nothing in these small loops.
# A call to the vector library repays its cost in a matrix product, but not in the short sums.
_OPTIONS = {
    "xla_cpu_prefer_vector_width": 512,
    "xla_llvm_disable_expensive_passes": True,
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
}


MOST_KERNELS = 48
"""Those used longest ago are then dropped. Each keeps about 175 memory maps, of which Linux allows a process 65,530."""

_finding = Lock()


@lru_cache(MOST_KERNELS)
def _compiled(function: Callable[..., Any], static: tuple[str, ...], signature: Hashable) -> Callable[..., Any]:
    """JAX keeps compiled code for as long as its function lives, so each signature gets a function of its own."""
    return jax.jit(update_wrapper(partial(function), function), static_argnames=static, compiler_options=_OPTIONS)


def _run(compiled: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    with jax.enable_x64(True):
        return jax.device_get(compiled(*arguments))


def kernel(*static: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Compile a function that runs in float64 and returns NumPy arrays. `static` names compile-time arguments."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(function)
        def call(*arguments: Any) -> Any:
            leaves, structure = jax.tree.flatten(arguments)
            with _finding:
                compiled = _compiled(
                    function, static, (structure, tuple(getattr(leaf, "shape", ()) for leaf in leaves))
                )
            return off_main_thread(partial(_run, compiled, arguments))

        return call

    return decorate


def on_accelerator() -> bool:
    return jax.default_backend() != "cpu"


@cache
def threads() -> int:
    """The number of cores to use: `OMP_NUM_THREADS`, which process pools set for their workers, or all."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return max(int(asked), 1) if asked.isdigit() else cpu_count()


def in_threads[A, B](function: Callable[[A], B], items: Iterable[A], cores: int | None = None) -> list[B]:
    """Map over the cores. Kernels release the interpreter lock, so threads run them side by side."""
    items, cores = list(items), cores or threads()
    if min(cores, len(items)) <= 1:
        return [function(item) for item in items]
    return map_in_pool(function, items, cores)
