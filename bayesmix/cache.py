"""The compilation cache on disk, for programs. The library itself never turns it on."""

import os
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

MOST_BYTES = 500_000_000
"""Room for about two thousand kernels. Beyond it JAX drops those used longest ago."""


def keep_compiled_code() -> None:
    """Have this process and its workers reuse compiled kernels between runs. Call it before JAX is imported.

    JAX's own variables win: `JAX_COMPILATION_CACHE_DIR` moves the cache, `JAX_COMPILATION_CACHE_MAX_SIZE` sets
    its size in bytes, and `JAX_ENABLE_COMPILATION_CACHE=false` turns it off.

    Examples:
        >>> import bayesmix as bm
        >>> bm.keep_compiled_code()
    """
    folder = os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(user_cache_path("bayesmix")))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(MOST_BYTES))
    with suppress(OSError):  # there may be no cache yet, or another process may be at work in it
        _remove_damaged(Path(folder))


def _remove_damaged(folder: Path) -> None:
    """JAX never replaces an entry that a killed process left half written. Each is checked once after a change."""
    stamp = folder / ".checked"
    last_check = stamp.stat().st_mtime_ns if stamp.exists() else 0
    stamp.touch()
    for entry in folder.glob("*-cache"):
        if entry.stat().st_ctime_ns >= last_check and not _is_whole(entry.read_bytes()):
            entry.unlink()


def _is_whole(entry: bytes) -> bool:
    from jax._src.compilation_cache import decompress_executable

    try:
        return bool(decompress_executable(entry))
    except Exception:  # JAX compresses with zlib or zstd, and each has its own class of error
        return False
