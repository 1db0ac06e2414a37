"""The error for bad input, and the limits beyond which input is refused."""

from collections.abc import Iterable
from itertools import islice

LIMITS = {
    "rows": 20_000_000,
    "columns": 10_000,
    "levels": 500,
    "cells in a joint table": 2_000,
    "clusters": 50,
    "starts": 10_000,
    "bytes in a file": 1_500_000_000,
    "cells": 250_000_000,
    "cells in a workbook": 50_000_000,
    "parameters for standard errors": 3_000,
    "columns for checks of pairs": 1_000,
    "rows for coclustering": 20_000,
    "rows for simulation": 2_000_000,
}


class DataError(ValueError):
    """The table or a setting cannot be used. The message names the cause and what to do."""


def check_limit(what: str, count: float, remedy: str) -> None:
    """Refuse a `count` above the entry of `LIMITS` called `what`."""
    if count > LIMITS[what]:
        raise DataError(f"The limit is {LIMITS[what]:,} {what}, and this has {count:,.0f}. {remedy}")


def check_whole(name: str, value: object, least: int = 1) -> None:
    """Refuse a setting that is not a whole number of at least `least`."""
    if isinstance(value, bool) or not hasattr(value, "__index__") or value.__index__() < least:
        raise DataError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def listing(items: Iterable[object], most: int = 5) -> str:
    """The first few items for a message, with text in quotes."""
    shown = [repr(str(item)) if isinstance(item, str) else str(item) for item in islice(items, most + 1)]
    return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "")
