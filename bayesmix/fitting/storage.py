"""A fit as versioned JSON: its schema and parameters, and none of the user's rows."""

import json
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np

import bayesmix
from bayesmix.errors import DataError
from bayesmix.families import PARTS
from bayesmix.families.mixture import Mixture
from bayesmix.families.prior import Prior
from bayesmix.files import Location, write_text
from bayesmix.fitting.criteria import Evidence
from bayesmix.fitting.result import Fit, Settings
from bayesmix.inference.search import Optimum
from bayesmix.table.schema import Column, Schema

FORMAT = 1
"""The file's layout follows the fields of the classes below, so a change to those needs a new format number."""

_TYPES: tuple[type, ...] = (Schema, Column, Mixture, *PARTS, Optimum, Evidence, Settings, Prior)
_CLASSES = {cls.__name__: cls for cls in _TYPES}
_STORED = ("schema", "mixture", "optimum", "evidence", "settings")


def _encode(value: Any) -> Any:
    if type(value) in _TYPES:
        names = [field.name for field in fields(value)] if is_dataclass(value) else value._fields
        return {"class": type(value).__name__} | {name: _encode(getattr(value, name)) for name in names}
    if isinstance(value, np.ndarray):
        return {"array": value.tolist(), "dtype": "int" if value.dtype.kind == "i" else "float"}
    if isinstance(value, dict):
        return {"items": [[_encode(key), _encode(item)] for key, item in value.items()]}
    if isinstance(value, tuple):
        return [_encode(item) for item in value]
    if not isinstance(plain := value.item() if isinstance(value, np.generic) else value, str | int | float | None):
        raise DataError(f"The name {value!r} cannot be saved. Give the columns text or numbers as names.")
    return plain


def _decode(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(map(_decode, value))
    if not isinstance(value, dict):
        return value
    if "array" in value:
        return np.array(value["array"], {"int": int, "float": float}[value["dtype"]])
    if "items" in value:
        return dict(map(_decode, value["items"]))
    return _CLASSES[value["class"]](**{name: _decode(item) for name, item in value.items() if name != "class"})


def save(fit: Fit, path: Location) -> None:
    header = {"what": "bayesmix model", "format": FORMAT, "version": bayesmix.__version__}
    lines = (
        f"{json.dumps(k)}: {json.dumps(v)}"
        for k, v in (header | {n: _encode(getattr(fit, n)) for n in _STORED}).items()
    )
    write_text(path, "{\n" + ",\n".join(lines) + "\n}\n")


def load(path: Location) -> Fit:
    """Open a model saved by `Fit.save`. It predicts exactly as the original did, and holds no rows."""
    try:
        stored = json.loads(Path(path).read_bytes())
        if stored["what"] != "bayesmix model":
            raise KeyError("what")
        if stored["format"] != FORMAT:
            raise DataError(
                f"{path} has format {stored['format']}, from bayesmix {stored['version']}. Upgrade to open it."
            )
        schema, mixture, optimum, evidence, settings = (_decode(stored[name]) for name in _STORED)
        fit = Fit(schema, mixture, optimum, evidence, settings, None)
        trial = mixture.responsibilities(fit.theta, np.zeros((schema.width, 1)))
        if trial.shape != (fit.k, 1) or not np.isfinite(trial).all() or fit.profiles.empty:
            raise ValueError("its parameters are not valid")
    except DataError:
        raise
    except OSError as error:
        raise DataError(f"{path} cannot be opened: {error.strerror}.") from None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise DataError(f"{path} is not a bayesmix model, or is damaged ({type(error).__name__}: {error}).") from None
    return fit
