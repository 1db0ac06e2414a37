"""The compilation cache on disk, for programs. The library itself never turns it on."""

import os

from platformdirs import user_cache_path


def keep_compiled_code() -> None:
    """Have this process and its workers reuse compiled kernels between runs. Call it before JAX is imported.

    JAX's own variables win: `JAX_COMPILATION_CACHE_DIR` moves the cache, and
    `JAX_ENABLE_COMPILATION_CACHE=false` turns it off.
    """
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(user_cache_path("bayesmix")))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
