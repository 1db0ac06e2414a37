"""The forms that a selector can take."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from inspect import signature
from typing import Any

import pandas as pd

from bayesmix.errors import DataError, listing
from bayesmix.fitting.criteria import AUTO, CRITERIA, criterion_named
from bayesmix.fitting.estimation import automatic, select
from bayesmix.fitting.result import Fit
from bayesmix.fitting.selection import Selection
from bayesmix.table.frames import as_list

CRITERION_SELECTORS: dict[str, Any] = {name: name for name in CRITERIA}
"""Every criterion, in the form that further selectors can be added to."""


@dataclass(frozen=True)
class Selector:
    """A function of a data set's fits, under the study's keywords with any `options` over them, or of its table."""

    choose: Callable[[Any], Any]
    options: Mapping[str, Any] = field(default_factory=dict)
    takes_table: bool = False


def _by_criterion(name: str, selection: Selection) -> Fit:
    return automatic(selection).best if name == AUTO else selection.by(name)


def _fit_predict(estimator: Any, table: pd.DataFrame) -> Any:
    from sklearn.base import clone

    return clone(estimator).fit_predict(table)


def _name(given: Any) -> str:
    if isinstance(given, str):
        return AUTO if given.casefold() == AUTO else criterion_named(given)
    return getattr(given.choose if isinstance(given, Selector) else given, "__name__", "selector")


def _selector(given: Any) -> Selector:
    if isinstance(given, Selector):
        return given
    if isinstance(given, str):
        return Selector(partial(_by_criterion, _name(given)))
    if hasattr(given, "fit_predict"):
        return Selector(partial(_fit_predict, given), takes_table=True)
    if not callable(given):
        raise DataError(f"A selector is a criterion's name, a function or an estimator, not {given!r}.")
    return Selector(given)


def named(selectors: Iterable[Any] | Mapping[str, Any]) -> dict[str, Selector]:
    pairs = list(selectors.items()) if isinstance(selectors, Mapping) else [(_name(s), s) for s in as_list(selectors)]
    if not pairs or len(dict(pairs)) < len(pairs):
        raise DataError("Give at least one selector, and each a name of its own: pass a dict of names to functions.")
    return {name: _selector(given) for name, given in pairs}


def on_table(method: Callable[[pd.DataFrame], Any]) -> Selector:
    """A selector that is given a data set's table in place of its fits, such as another library's method.

    Returns:
        A selector for `run`.

    Examples:
        >>> import bayesmix as bm
        >>> above_the_mean = bm.study.on_table(lambda table: table["x1"] > table["x1"].mean())
    """
    return Selector(method, takes_table=True)


def with_model(selector: str | Callable[[Selection], Any], **options: Any) -> Selector:
    """A selector whose fits have other keywords of `bm.select` than the study's, such as `variance` or `prior`.

    Selectors with the same keywords share their fits.

    Returns:
        A selector for `run`.

    Raises:
        DataError: For a keyword that describes no model or search.

    Examples:
        >>> import bayesmix as bm
        >>> selectors = {"ML": "BIC", "MAP": bm.study.with_model("BIC", prior=bm.Prior())}
    """
    if unknown := options.keys() - (signature(select).parameters.keys() - {"data", "criterion", "seed", "progress"}):
        raise DataError(f"with_model takes the keywords of a model and its search, not {listing(sorted(unknown))}.")
    if "k" in options:
        options["k"] = as_list(options["k"])
    return Selector(_selector(selector).choose, options)
