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
        remedy = "Give the pair a direct effect." if can_link else "Leave one of them out."
    elif types[column] == "poisson":
        remedy = "Make its type negative binomial."
    elif FAMILIES[types[column]].is_discrete:
        remedy = "Make its type normal, with a learned transform."
    elif column not in fit.structure.transforms:
        remedy = "Give it a learned transform."
    return f"{finding(column, other)} {remedy}".strip()
