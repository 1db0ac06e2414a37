"""A fit as a model file: its schema and parameters, and none of the user's rows."""

import json
from collections.abc import Hashable
from typing import Any

import msgspec
import numpy as np

import bayesmix
from bayesmix.errors import DataError
from bayesmix.families.arrays import Parameters
from bayesmix.fitting.criteria import Evidence
from bayesmix.fitting.settings import Settings
from bayesmix.fitting.storage import layout
from bayesmix.inference.em.search import Optimum
from bayesmix.model.logit import Logit
from bayesmix.model.mixture import Mixture
from bayesmix.model.specification import Specification
from bayesmix.model.structure import Structure
from bayesmix.table.schema import Column, Schema


def _name(name: Hashable) -> Any:
    if isinstance(name, tuple):
        return tuple(map(_name, name))
    if not isinstance(plain := name.item() if isinstance(name, np.generic) else name, str | int | float | None):
        raise DataError(f"The name {name!r} cannot be saved. Give the columns text or numbers as names.")
    return plain


def _column(column: Column) -> layout.Column:
    return layout.Column(
        name=_name(column.name),
        type=column.type,
        levels=column.levels,
        missing=column.missing,
        labels=column.labels,
        decimal=column.notation.decimal,
        grouped=column.notation.grouped,
        unit=column.notation.unit,
        tick=column.tick,
        title=column.title,
    )


def _lists(arrays: Parameters) -> layout.Arrays:
    return {name: array.tolist() for name, array in arrays.items()}


def _structure(structure: Structure) -> layout.Structure:
    return layout.Structure(
        variance=structure.variance,
        correlated=_name(structure.correlated),
        direct_effects=_name(structure.direct_effects),
        transforms=_name(tuple(structure.transforms.items())),
        noise=structure.noise,
        common=_name(structure.common),
        equal_variances=_name(structure.equal_variances),
        varying_slopes=_name(structure.varying_slopes),
        overdispersed=_name(structure.overdispersed),
    )


def _blocks(schema: Schema, mixture: Mixture, optimum: Optimum) -> tuple[layout.Block, ...]:
    statistics = mixture.split(optimum.statistics)
    return tuple(
        layout.Block(
            name=part.name,
            columns=tuple(_name(schema.stored[position].name) for position in part.columns),
            parameters=_lists(optimum.theta[part.name]),
            statistics=statistics[part.name].tolist(),
        )
        for part in mixture.parts
    )


def as_json(
    schema: Schema,
    specification: Specification,
    optimum: Optimum,
    evidence: Evidence,
    settings: Settings,
    infinite: np.ndarray,
    names: tuple[str | int, ...],
) -> str:
    logit = specification.membership
    model = layout.Model(
        what="bayesmix model",
        format=layout.FORMAT,
        version=bayesmix.__version__,
        columns=tuple(map(_column, schema.columns)),
        covariates=tuple(map(_column, schema.covariates)),
        frequencies=_column(schema.frequencies) if schema.frequencies else None,
        weights=_column(schema.weights) if schema.weights else None,
        has_groups=schema.has_groups,
        sampling=tuple(layout.Sampling(role, _name(name), levels) for role, name, levels in schema.sampling),
        declared=tuple(map(_column, schema.declared)),
        left_out=tuple(layout.LeftOut(_name(name), reason) for name, reason in schema.left_out),
        structure=_structure(specification.structure),
        constants=tuple(dict(variable.constants) for variable in specification.variables),
        terms=_lists({"centre": logit.centre, "scale": logit.scale} if isinstance(logit, Logit) else {}),
        blocks=_blocks(schema, specification.mixture, optimum),
        summary=layout.Summary(
            n=evidence.n,
            log_likelihood=evidence.log_likelihood,
            entropy=evidence.entropy,
            proportions=evidence.proportions.tolist(),
            names=names,
            design_effect=evidence.design_effect,
            smaller=tuple(evidence.smaller.items()),
            infinite=tuple((cluster, term) for cluster, term in np.argwhere(infinite).tolist()),
        ),
        search=layout.Search(
            prior=settings.prior.shared if settings.prior else None,
            starts=settings.starts,
            tol=settings.tol,
            seed=settings.seed,
            safeguards=specification.safeguards,
            objective=optimum.objective,
            converged=optimum.converged,
            starts_run=optimum.starts,
            starts_at_best=optimum.starts_at_best,
        ),
    )
    lines = (f"{json.dumps(name)}: {json.dumps(value)}" for name, value in msgspec.to_builtins(model).items())
    return "{\n" + ",\n".join(lines) + "\n}\n"
