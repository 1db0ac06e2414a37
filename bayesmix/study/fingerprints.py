"""Digests of code, by which a resumed study notices that a generator, a selector or bayesmix itself has changed."""

import hashlib
import re
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache, partial
from importlib.resources import files
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import pandas as pd

_INSTALLED = tuple({sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")})


def _digest(parts: Iterator[object]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part if isinstance(part, bytes) else repr(part).encode())
    return digest.hexdigest()[:16]


@cache
def of_package() -> str:
    """Of bayesmix's own source."""
    return _digest(path.read_text("utf-8") for path in sorted(Path(str(files("bayesmix"))).rglob("*.py")))


def of(value: object) -> str:
    """Of a function with its defaults, its closure and the globals that it names, or of any other value."""
    return _digest(_parts(value, {}))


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
    reached = [function.__globals__[name] for name in names if name in function.__globals__]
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


def _contents(value: Any) -> list[Any]:
    """The values that make up one that is not plain."""
    match value:
        case Mapping():
            return [*value.items()]
        case list() | tuple():
            return [*value]
        case set() | frozenset():
            return sorted(map(of, value))
        case np.ndarray():
            return [value.shape, value.tolist() if value.dtype == object else value.tobytes()]
        case pd.DataFrame() | pd.Series():
            return [value.to_csv()]
        case np.random.Generator():
            return [value.bit_generator.state]
        case partial():
            return [value.func, value.args, value.keywords]
        case MethodType():
            return [value.__func__, value.__self__]
        case ModuleType():
            return [_library(value.__name__)]
        case property():
            return [value.fget]
        case FunctionType() | type() if library := _library(value.__module__):
            return [library, value.__qualname__, getattr(value, "__wrapped__", None)]
        case FunctionType():
            return _contents_of_function(value)
        case type():
            members = (
                item for item in vars(value).items() if callable(item[1]) or not item[0].startswith(("__", "_abc"))
            )
            return [value.__bases__, *members]
        case _ if hasattr(value, "__wrapped__"):
            return [value.__wrapped__]
        case _ if not _library(type(value).__module__):
            slots = [getattr(value, name, None) for name in getattr(value, "__slots__", ())]
            return [type(value), getattr(value, "__dict__", None), slots]
    return [re.sub(r"0x[0-9a-f]+", "", repr(value))]  # a library's object, without its address


def _parts(value: Any, seen: dict[int, Any]) -> Iterator[object]:
    """`seen` has the values that this one lies within, so that a function may refer to itself."""
    if isinstance(value, str | bytes | int | float | None):
        yield value
    elif id(value) not in seen:
        yield "("
        for item in _contents(value):
            yield from _parts(item, seen | {id(value): value})
        yield ")"
