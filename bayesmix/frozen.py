"""What keeps a result from changing after it is made."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any, NoReturn

import numpy as np


class FrozenDict[K, V](dict[K, V]):
    """A dict that cannot be changed. Unlike a mapping proxy, it can be pickled and written as JSON."""

    def _refuse(self, *arguments: Any, **options: Any) -> NoReturn:
        raise TypeError("A result cannot be changed. Take a copy with `dict(...)`.")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (dict(self),)


def freeze(value: Any) -> Any:
    """The value with its arrays read-only, its dicts frozen and its lists as tuples, at any depth."""
    if isinstance(value, np.ndarray):
        value.flags.writeable = False
    elif isinstance(value, Mapping):
        return FrozenDict({key: freeze(item) for key, item in value.items()})
    elif isinstance(value, tuple) and hasattr(value, "_make"):
        return value._make(map(freeze, value))
    elif isinstance(value, list | tuple):
        return tuple(map(freeze, value))
    elif is_dataclass(value) and not isinstance(value, Frozen):
        _freeze_fields(value)
    return value


def _freeze_fields(instance: Any) -> None:
    for field in fields(instance):
        object.__setattr__(instance, field.name, freeze(getattr(instance, field.name)))


class Frozen:
    """A base for frozen dataclasses that freezes what their fields hold, also in a copy or after unpickling.

    pandas tables cannot be frozen, so they are private fields that properties give copies of.
    """

    def __post_init__(self) -> None:
        _freeze_fields(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(freeze(state))
