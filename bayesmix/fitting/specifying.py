"""From a DataFrame and the user's keywords to a table and the specification of its model."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any, Unpack

import numpy as np
import pandas as pd

from bayesmix.errors import DataError, listing
from bayesmix.families import FAMILIES
from bayesmix.families.base import Variable
from bayesmix.families.transforms import LEARNED, NAMED, rejected_by
from bayesmix.model.checks import check_rows, check_structure
from bayesmix.model.logit import Logit
from bayesmix.model.membership import Membership, Proportions
from bayesmix.model.specification import Specification
from bayesmix.model.structure import Structure
from bayesmix.table.columns import require_independent
from bayesmix.table.frames import as_list, numbered
from bayesmix.table.prepare import TableOptions, prepare
from bayesmix.table.rows import Table
from bayesmix.table.schema import Schema

type Groups = Iterable[Iterable[Hashable]] | None
type TransformsByColumn = Mapping[Hashable, str | float] | str | None


class ModelOptions(TableOptions, total=False):
    """The keywords that describe a table and its structure. `bm.select` documents them."""

    variance: str
    correlated: Groups
    direct_effects: Groups
    transforms: TransformsByColumn
    noise: bool
    common: Iterable[Hashable] | None
    structure: Structure | str | None
    safeguards: bool


def _groups(given: Groups) -> tuple[tuple[Any, ...], ...]:
    """A flat list of names is one group."""
    items = as_list(given)
    is_flat = items and all(isinstance(name, str | Integral) for name in items)
    return tuple(tuple(as_list(group)) for group in ([items] if is_flat else items))


def _stated(
    variance: str,
    correlated: Groups,
    direct_effects: Groups,
    transforms: TransformsByColumn,
    noise: bool,
    common: object,
    equal_variances: object = None,
    varying_slopes: object = None,
    overdispersed: object = None,
) -> Structure:
    """The keywords in one form. A transform for every column waits until the types are known."""
    if isinstance(direct_effects, Mapping):
        direct_effects = [(parent, child) for parent, children in direct_effects.items() for child in as_list(children)]
    effects = _groups(direct_effects)
    if odd := [pair for pair in effects if len(pair) != 2]:
        raise DataError(f"`direct_effects` takes pairs of columns, such as [('sex', 'height')], not {odd[0]!r}.")
    if not isinstance(transforms, Mapping | str | None):
        raise DataError(f"`transforms` takes a dict, such as {{'income': 'log'}}, not {transforms!r}.")
    if not isinstance(noise, bool | np.bool_):
        raise DataError(f"`noise` must be True or False, not {noise!r}. Its share of the rows is estimated.")
    by_column = dict(transforms) if isinstance(transforms, Mapping) else {}
    listed = (tuple(as_list(names)) for names in (common, equal_variances, varying_slopes, overdispersed))
    structure = Structure(variance, _groups(correlated), effects, by_column, bool(noise), *listed)
    for keyword, names in structure.names.items():
        if nested := [name for name in names if isinstance(name, tuple) or not isinstance(name, Hashable)]:
            raise DataError(f"`{keyword}` has {nested[0]!r} where a column's name should stand.")
    return replace(structure, common=tuple(dict.fromkeys(structure.common)))


def _for_types(structure: Structure, every_column: TransformsByColumn, types: Mapping[Hashable, str]) -> Structure:
    """With any transform for every numeric column spelled out, and a normal column as the child of a category."""
    if isinstance(every_column, str):
        numeric = [name for name, kind in types.items() if FAMILIES[kind].has_variance]
        if not numeric:
            raise DataError(f"`transforms` is {every_column!r}, but no modelled column is normal.")
        structure = replace(structure, transforms=dict.fromkeys(numeric, every_column))
    check_structure(structure, types)
    pairs = structure.direct_effects
    turned = [(b, a) if (types[a], types[b]) == ("normal", "categorical") else (a, b) for a, b in pairs]
    return replace(structure, direct_effects=tuple(turned))


def variables_of(schema: Schema, structure: Structure) -> list[Variable]:
    """The modelled columns, before anything is measured on them."""
    types = schema.types | dict.fromkeys(structure.overdispersed, "negative_binomial")
    return [
        Variable(position, column.name, types[column.name], len(column.levels), **_transform(structure, column.name))
        for position, column in enumerate(schema.columns)
    ]


def _transform(structure: Structure, name: Hashable) -> dict[str, Any]:
    transform = structure.transforms.get(name, "")
    return {"transform": transform} if isinstance(transform, str) else {"transform": LEARNED, "bend": transform}


def outside_domain(variable: Variable, cells: np.ndarray) -> np.ndarray:
    """Which of a column's cells its transform cannot take. A hurdle's spike is not transformed."""
    return rejected_by(variable.transform, cells) & (cells != variable.constants.get("spike"))


def require_domains(variables: Iterable[Variable], values: np.ndarray, index: pd.Index) -> None:
    for variable in variables:
        if (outside := outside_domain(variable, cells := values[variable.position])).any():
            raise DataError(
                f"Column {variable.name!r} has values such as {cells[outside][0]:g} in rows "
                f"{listing(index[outside][:6].tolist())}, but the transform {variable.transform!r} takes "
                f"{NAMED[variable.transform].takes}. Correct them, or use 'learned', or for zeros 'log1p'."
            )


def _membership(table: Table) -> Membership:
    schema = table.schema
    columns = np.arange(len(schema.columns), schema.width)
    if not schema.covariates:
        return Proportions(columns)
    logit = Logit.build(columns, tuple(len(column.levels) for column in schema.covariates), table.values, table.weights)
    require_independent(np.asarray(logit.features(table.values)), schema.terms)
    return replace(logit, has_only_groups=schema.has_groups and logit.is_saturated)


def specification_of(table: Table, structure: Structure) -> Specification:
    """The model with this structure, measured on a table's rows."""
    variables = variables_of(table.schema, structure)
    check_rows(structure, variables, table.values, table.schema.levels)
    with np.errstate(invalid="ignore", divide="ignore"):  # a cell outside a transform's domain is refused next
        specification = Specification.measured(variables, structure, _membership(table), table.values, table.weights)
    if structure.transforms:
        require_domains(specification.variables, table.values, numbered(table.frame).index[table.positions])
    return specification


def specify(
    data: object,
    *,
    variance: str = "varying",
    correlated: Groups = None,
    direct_effects: Groups = None,
    transforms: TransformsByColumn = None,
    noise: bool = False,
    common: Iterable[Hashable] | None = None,
    structure: Structure | str | None = None,
    safeguards: bool = True,
    **options: Unpack[TableOptions],
) -> tuple[Table, Specification]:
    """Read a table, and specify its model. `bm.select` documents the keywords."""
    stated = _stated(variance, correlated, direct_effects, transforms, noise, common)
    if structure is not None:
        if not isinstance(structure, Structure):
            raise DataError(
                f"`structure` takes the `structure` of a fit, or in `select` and `fit` 'learned', not {structure!r}."
            )
        keywords = vars(stated) | {"transforms": transforms or {}}
        if given := [name for name, value in keywords.items() if value != getattr(Structure(), name)]:
            raise DataError(f"`structure` already describes the model, so `{given[0]}` cannot be given with it.")
        stated = _stated(**vars(structure))
    table = prepare(data, stated.names, **options)
    stated = _for_types(stated, transforms, table.schema.types)
    if stated.variance == "equal" and not any(FAMILIES[kind].can_share_spread for kind in table.schema.types.values()):
        table = replace(table, notes=(*table.notes, "`variance` is 'equal', but no modelled column has a variance."))
    specification = specification_of(table, stated)
    return table, specification if safeguards else specification.without_safeguards()
