"""Digests of code, by which a resumed study notices that a generator, a selector or bayesmix itself has changed."""

import dis
import hashlib
import re
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from functools import cache
from importlib.resources import files
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import pandas as pd

import bayesmix

_INSTALLED = tuple({sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")})


def _digest(parts: Iterable[object]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update((part if isinstance(part, bytes) else repr(part).encode()) + b"\0")
    return digest.hexdigest()[:16]


@cache
def of_package() -> str:
    """Of bayesmix's own source."""
    return _digest(path.read_text("utf-8") for path in sorted(Path(str(files("bayesmix"))).rglob("*.py")))


def provenance() -> dict[str, str]:
    """The version, and in a clone the commit, marked "-dirty" if the source or a study's script differs from it."""
    root, found = Path(str(files("bayesmix"))).parent, {"version": bayesmix.__version__}
    if (root / ".git").exists() and shutil.which("git"):
        commit, changes = (
            subprocess.run(["git", *words], cwd=root, capture_output=True, text=True).stdout.strip()
            for words in (["rev-parse", "--short", "HEAD"], ["status", "--porcelain", "bayesmix", "studies"])
        )
        found["commit"] = commit + ("-dirty" if changes else "")
    return found


def of(value: object) -> str:
    """Of a function with its defaults, its closure and the globals that it names, or of any other value."""
    return _digest(_parts(value))


def _library(module: str | None) -> str | None:
    """The name and version of the library that a module is part of, or None if it is the user's own."""
    top = (module or "").partition(".")[0]
    if top == "bayesmix" or top in sys.stdlib_module_names:
        return top
    is_installed = str(getattr(sys.modules.get(top), "__file__", "")).startswith(_INSTALLED) and top != "__main__"
    return f"{top} {getattr(sys.modules[top], '__version__', '')}" if is_installed else None


def _code_objects(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _code_objects(constant)


def _contents_of_function(function: FunctionType) -> list[Any]:
    """Its bytecode, without file names and line numbers, and every value that it can reach by name."""
    codes = list(_code_objects(function.__code__))
    names = sorted({name for code in codes for name in code.co_names})
    steps = (step for code in codes for step in dis.get_instructions(code))
    loaded = sorted({step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")})
    reached = [function.__globals__[name] for name in loaded if name in function.__globals__]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # its variable has no value yet
            reached.append(cell.cell_contents)
    for value in reached:  # the list grows while it is read
        if isinstance(value, ModuleType) and not _library(value.__name__):
            reached += [
                vars(value)[n] for n in names if n in vars(value) and not any(vars(value)[n] is r for r in reached)
            ]
    bodies = [(c.co_code, c.co_names, [v for v in c.co_consts if not isinstance(v, CodeType)]) for c in codes]
    return [bodies, function.__defaults__, function.__kwdefaults__, reached]


def _state(value: Any) -> list[Any]:
    """What pickling would keep of an object, or else how it prints, without its address."""
    try:
        reduced = value.__reduce_ex__(4)
    except Exception:  # each library refuses in its own way
        return [type(value), re.sub(r"0x[0-9a-f]+", "", repr(value)), getattr(value, "__wrapped__", None)]
    parts = [reduced] if isinstance(reduced, str) else [list(p) if isinstance(p, Iterator) else p for p in reduced]
    return [*parts, getattr(value, "__wrapped__", None)]


def _contents(value: Any) -> list[Any]:
    """The values that make up one that is not plain."""
    match value:
        case Mapping():
            return [type(value), *value.items()]
        case list() | tuple():
            return [type(value), *value]
        case set() | frozenset():
            return sorted(map(of, value))
        case np.ndarray():
            return [value.shape, str(value.dtype), value.tolist() if value.dtype == object else value.tobytes()]
        case pd.DataFrame() | pd.Series() | pd.Index():
            return [(frame := pd.DataFrame(value)).to_csv(), repr(frame.dtypes.tolist())]
        case np.random.RandomState() if value is np.random.mtrand._rand:  # SciPy's objects hold it; no run shares it
            return []
        case MethodType():
            return [value.__func__, value.__self__]
        case ModuleType():
            return [_library(value.__name__)]
        case property():
            return [value.fget]
        case FunctionType() if not _library(value.__globals__.get("__name__")):
            return [*_contents_of_function(value), vars(value)]
        case FunctionType():  # a library's, which may wrap the user's
            return [_library(value.__module__), value.__qualname__, *map(vars(value).get, ("__wrapped__", "registry"))]
        case type() if library := _library(value.__module__):
            return [library, value.__qualname__]
        case type():
            own = (item for item in vars(value).items() if callable(item[1]) or not item[0].startswith(("__", "_abc")))
            return [value.__bases__, *own]
        case _ if is_dataclass(value) and _library(type(value).__module__):  # without what it has cached
            return [type(value), *(getattr(value, field.name) for field in fields(value))]
    return _state(value)


def _parts(root: Any) -> Iterator[object]:
    """The plain values that can be reached from one. An object that was met before stands as its number."""
    waiting = [root]
    met: dict[int, tuple[int, Any]] = {}  # keeping each object keeps its id its own
    while waiting:
        value = waiting.pop()
        if isinstance(value, str | bytes | int | float | None):
            yield value
        elif id(value) in met:
            yield f"object {met[id(value)][0]}"
        else:
            if type(value) is not tuple:  # whether equal tuples are one object is the interpreter's choice
                met[id(value)] = len(met), value
            contents = _contents(value)
            yield f"{len(contents)} parts"
            waiting += contents
