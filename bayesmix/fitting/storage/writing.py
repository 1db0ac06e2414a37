"""A fit as a model file: its schema and parameters, and none of the user's rows."""

import json
from collections.abc import Hashable
from dataclasses import asdict
from typing import Any

import msgspec
import numpy as np

import bayesmix
from bayesmix.errors import DataError
from bayesmix.families.arrays import Array, Parameters
from bayesmix.families.base import Part
from bayesmix.files import Location, write_text
from bayesmix.fitting.criteria import Evidence
from bayesmix.fitting.settings import Settings
from bayesmix.fitting.storage import layout
from bayesmix.inference.em.search import Optimum
from bayesmix.model.mixture import Mixture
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
    )


def _block(part: Part, schema: Schema, parameters: Parameters, statistics: Array) -> layout.Block:
    return layout.Block(
        type=part.stored_as,
        columns=tuple(_name(schema.stored[position].name) for position in part.columns),
        constants={name: array.tolist() for name, array in part.constants().items()},
        parameters={name: array.tolist() for name, array in parameters.items()},
        statistics=statistics.tolist(),
    )


def save(
    path: Location,
    schema: Schema,
    mixture: Mixture,
    optimum: Optimum,
    evidence: Evidence,
    settings: Settings,
    infinite: Array,
) -> None:
    membership, *blocks = (
        _block(part, schema, optimum.theta[part.name], statistics)
        for part, statistics in zip(mixture.parts, mixture.split(optimum.statistics), strict=True)
    )
    model = layout.Model(
        what="bayesmix model",
        format=layout.FORMAT,
        version=bayesmix.__version__,
        columns=tuple(map(_column, schema.columns)),
        covariates=tuple(map(_column, schema.covariates)),
        frequencies=_column(schema.frequencies) if schema.frequencies else None,
        weights=_column(schema.weights) if schema.weights else None,
        declared=tuple(map(_column, schema.declared)),
        left_out=tuple(layout.LeftOut(_name(name), reason) for name, reason in schema.left_out),
        structure=layout.Structure(schema.variance, _name(schema.correlated)),
        membership=membership,
        blocks=tuple(blocks),
        summary=layout.Summary(
            n=evidence.n,
            log_likelihood=evidence.log_likelihood,
            entropy=evidence.entropy,
            proportions=evidence.proportions.tolist(),
            smaller=tuple(evidence.smaller.items()),
            infinite=tuple((cluster, term) for cluster, term in np.argwhere(infinite).tolist()),
        ),
        search=layout.Search(
            prior=asdict(settings.prior) if settings.prior else None,
            starts=settings.starts,
            tol=settings.tol,
            seed=settings.seed,
            objective=optimum.objective,
            converged=optimum.converged,
            starts_run=optimum.starts,
            starts_at_best=optimum.starts_at_best,
        ),
    )
    lines = (f"{json.dumps(name)}: {json.dumps(value)}" for name, value in msgspec.to_builtins(model).items())
    write_text(path, "{\n" + ",\n".join(lines) + "\n}\n")
