"""What to do about a check that fails, given the types of its columns and what the model already has."""

from collections.abc import Hashable

from bayesmix.diagnostics.predictive import finding
from bayesmix.families import FAMILIES
from bayesmix.fitting.result import Fit

_LINKABLE = {"normal", "categorical"}


def advice(fit: Fit, column: Hashable, other: Hashable) -> str:
    """The finding, and its remedy if one applies."""
    types, remedy = fit.schema.types, ""
    if other is not None:
        can_link = {types[column], types[other]} <= _LINKABLE
        remedy = f"State `direct_effects=[({column!r}, {other!r})]`." if can_link else "Leave one out with `exclude`."
    elif FAMILIES[types[column]].is_discrete:
        remedy = f"State `types={{{column!r}: 'normal'}}`, which gives it a variance of its own."
    elif column not in fit.structure.transforms:
        remedy = f"State `transforms={{{column!r}: 'learned'}}`."
    return f"{finding(column, other)} {remedy}".strip()
