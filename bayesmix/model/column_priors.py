"""Priors for single columns, in the user's units. They join a variable's constants, where its family finds them."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bayesmix.errors import DataError, listing
from bayesmix.families import FAMILIES
from bayesmix.families.base import Variable
from bayesmix.families.prior import Prior, of_level
from bayesmix.families.transforms import LEARNED, NAMED, rejected_by
from bayesmix.model.specification import Specification

type LevelsByColumn = Mapping[Hashable, Sequence[Any]]

_PREFIX = "prior_"


def _keys(variable: Variable, levels: LevelsByColumn) -> dict[Hashable, str]:
    """The constant that holds each of the numbers which a column's prior takes."""
    if variable.type == "categorical":
        return {level: of_level(place) for place, level in enumerate(levels[variable.name])}
    return {key: _PREFIX + key for key in FAMILIES[variable.type].prior_keys}


def _fault(variable: Variable, given: Mapping[Hashable, float], needs_mode: bool) -> str | None:
    transform, least = (
        variable.transform,
        min(value for key, value in given.items() if variable.levels or key != "mean"),
    )
    if least <= 0:
        return "has a number that is not positive"
    if transform == LEARNED and variable.bend is None:
        return "cannot be placed on a transform that is still to be learned. Name the transform"
    if transform in NAMED and rejected_by(transform, np.array(given["mean"])):
        return f"has a mean that the transform {transform!r} does not take"
    if needs_mode and variable.levels and least < 1:
        return "has no mode: give each level at least 1"
    if needs_mode and not variable.levels and given.get("rate_sd", 0) > given.get("rate", 0):
        return "has no mode: give a rate_sd that is at most the rate"
    return None


def _with_prior(variable: Variable, prior: Prior | None, levels: LevelsByColumn, needs_mode: bool) -> Variable:
    constants = {key: value for key, value in variable.constants.items() if not key.startswith(_PREFIX)}
    if prior and variable.name in prior.columns:
        given, keys = prior.columns[variable.name], _keys(variable, levels)
        if not keys:
            raise DataError(f"Column {variable.name!r} is {variable.type}, which takes no prior of its own.")
        if given.keys() != keys.keys():
            raise DataError(
                f"Column {variable.name!r} is {variable.type}, so its prior takes a number for each of "
                f"{listing(keys, 20)}, and not for {listing(given, 20)}."
            )
        if fault := _fault(variable, given, needs_mode):
            raise DataError(f"The prior of column {variable.name!r} {fault}.")
        constants |= {keys[key]: value for key, value in given.items()}
    return replace(variable, constants=constants)


def with_column_priors(
    specification: Specification, prior: Prior | None, levels: LevelsByColumn, needs_mode: bool = False
) -> Specification:
    """The same model, with the prior's `columns` and no others."""
    given = prior.columns if prior else {}
    if not given and not column_priors(specification, levels):
        return specification
    if unknown := [name for name in given if name not in levels]:
        raise DataError(f"The prior names {listing(unknown)}, but the modelled columns are {listing(levels, 20)}.")
    for group in specification.structure.correlated:
        if (named := [name for name in group if name in given]) and (levels[group[0]] or len(named) < len(group)):
            raise DataError(
                f"{named[0]!r} is in a correlated group. A normal group takes a prior for all its columns or none, "
                "and a categorical one takes none."
            )
    variables = tuple(_with_prior(variable, prior, levels, needs_mode) for variable in specification.variables)
    return replace(specification, variables=variables)


def column_priors(specification: Specification, levels: LevelsByColumn) -> dict[Hashable, dict[Hashable, float]]:
    """Those that a model has, as `Prior.columns`."""
    found = {
        v.name: {key: v.constants[constant] for key, constant in _keys(v, levels).items() if constant in v.constants}
        for v in specification.variables
    }
    return {name: given for name, given in found.items() if given}
