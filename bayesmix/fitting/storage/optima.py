"""A search's optima as bytes, from which a study makes the same selection again."""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np

from bayesmix.inference.em.search import Optimum
from bayesmix.model.mixture import as_sites, from_sites


def packed(optima: Mapping[int, Optimum]) -> bytes:
    arrays: dict[str, Any] = {}
    buffer = io.BytesIO()
    for k, optimum in optima.items():
        own = as_sites(optimum.theta) | {"statistics": optimum.statistics, "search": np.array(optimum[2:], float)}
        arrays |= {f"{k} {name}": array for name, array in own.items()}
    np.savez(buffer, allow_pickle=False, **arrays)
    return buffer.getvalue()


def unpacked(stored: bytes) -> dict[int, Optimum]:
    by_k: dict[int, dict[str, Any]] = {}
    for key, array in np.load(io.BytesIO(stored)).items():
        by_k.setdefault(int(key.split()[0]), {})[key.split()[1]] = array
    return {
        k: Optimum(
            from_sites(own), own["statistics"], own["search"][0], bool(own["search"][1]), *map(int, own["search"][2:])
        )
        for k, own in by_k.items()
    }
