"""`load`: a model file as a fit, if its parts agree with one another."""

import json
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np

from bayesmix.errors import DataError
from bayesmix.families import FAMILIES
from bayesmix.families.arrays import Parameters
from bayesmix.families.prior import Prior
from bayesmix.files import Location
from bayesmix.fitting.criteria import Evidence
from bayesmix.fitting.result import Fit
from bayesmix.fitting.settings import Settings
from bayesmix.fitting.specifying import variables_of
from bayesmix.fitting.storage import layout
from bayesmix.fitting.storage.migrations import MIGRATIONS
from bayesmix.inference.em.search import Optimum
from bayesmix.model.checks import check_structure
from bayesmix.model.column_priors import column_priors
from bayesmix.model.logit import Logit
from bayesmix.model.membership import Membership, Proportions
from bayesmix.model.specification import Specification
from bayesmix.model.structure import Structure
from bayesmix.table.numbers import Notation
from bayesmix.table.schema import Column, Schema


def load(path: Location) -> Fit:
    """Open a model saved by `Fit.save`, in this or any earlier release.

    Returns:
        A fit that predicts exactly as the original did, and holds no rows.

    Raises:
        DataError: If the file is not a model, is damaged, or is from a later release.

    Examples:
        >>> import tempfile
        >>> import bayesmix as bm
        >>> folder = tempfile.mkdtemp()
        >>> bm.fit(bm.datasets.penguins(), 2).save(f"{folder}/model.json")
        >>> bm.load(f"{folder}/model.json").k
        2
    """
    try:
        return from_json(Path(path).read_bytes(), path)
    except OSError as error:
        raise DataError(f"{path} cannot be opened: {error.strerror}.") from None


def from_json(text: bytes | str, path: Location) -> Fit:
    """The `path` only names the model in messages."""
    try:
        stored = json.loads(text)
        _require(stored["what"] == "bayesmix model", "it describes something else")
        while stored["format"] in MIGRATIONS:
            stored = MIGRATIONS[stored["format"]](stored)
        if stored["format"] == layout.FORMAT:
            with np.errstate(all="ignore"):  # impossible parameters show as NaN
                return _fit(msgspec.convert(stored, layout.Model))
    except (msgspec.ValidationError, ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise DataError(f"{path} is not a bayesmix model, or is damaged ({type(error).__name__}: {error}).") from None
    raise DataError(f"{path} has format {stored['format']}, from bayesmix {stored.get('version')}. Upgrade to open it.")


def _require(holds: object, fault: str) -> None:
    if not holds:
        raise ValueError(fault)


def _arrays(lists: layout.Arrays) -> Parameters:
    arrays = {name: np.array(values, float) for name, values in lists.items()}
    _require(all(np.isfinite(array).all() for array in arrays.values()), "a number is not finite")
    return dict(arrays)


def _column(column: layout.Column) -> Column:
    notation = Notation(column.decimal, column.grouped, column.unit)
    return Column(
        column.name, column.type, column.levels, column.missing, column.labels, notation, column.tick, column.title
    )


def _schema(model: layout.Model) -> Schema:
    schema = Schema(
        columns=tuple(map(_column, model.columns)),
        left_out=tuple((column.name, column.reason) for column in model.left_out),
        covariates=tuple(map(_column, model.covariates)),
        frequencies=_column(model.frequencies) if model.frequencies else None,
        weights=_column(model.weights) if model.weights else None,
        declared=tuple(map(_column, model.declared)),
        has_groups=model.has_groups,
        sampling=tuple((own.role, own.name, own.levels) for own in model.sampling),
    )
    _require(not schema.groups or schema.groups.levels, "its groups have no levels")
    for column in schema.stored:
        _require(column.type in FAMILIES, f"column {column.name!r} has an unknown type")
        _require(bool(column.levels) == column.has_levels, f"{column.name!r} has the wrong levels")
        _require(len(set(map(repr, column.levels))) == len(column.levels), f"{column.name!r} has a level twice")
    _require(len(schema.types) == len(schema.columns), "a column is listed twice")
    return schema


def _membership(model: layout.Model, schema: Schema) -> Membership:
    columns = np.arange(len(schema.columns), schema.width)
    if not schema.covariates:
        return Proportions(columns)
    centre, scale = (_arrays(model.terms)[name].reshape(len(schema.terms) - 1) for name in ("centre", "scale"))
    levels = tuple(len(column.levels) for column in schema.covariates)
    return Logit(columns, centre, scale, levels, schema.has_groups and len(levels) == 1)


def _specification(model: layout.Model, schema: Schema) -> Specification:
    """The model that the file's columns and structure describe. Its blocks must be that model's parts."""
    stored = msgspec.structs.asdict(model.structure)
    stored["transforms"] = dict(model.structure.transforms)
    structure = Structure(**stored)
    check_structure(structure, schema.types)
    _require(np.isfinite([x for own in model.constants for x in own.values()]).all(), "a number is not finite")
    measured = zip(variables_of(schema, structure), model.constants, strict=True)
    variables = tuple(replace(variable, constants=constants) for variable, constants in measured)
    specification = Specification(variables, structure, _membership(model, schema), model.search.safeguards)
    parts = {part.name: tuple(schema.stored[j].name for j in part.columns) for part in specification.mixture.parts}
    _require(parts == {block.name: block.columns for block in model.blocks}, "the columns or their levels have changed")
    return specification


def _check_parameters(fit: Fit) -> None:
    """The parameters must be valid, and shaped as an M-step on the stored statistics would shape them."""
    mixture, active, theta = fit.mixture, np.ones(fit.k, bool), fit.theta
    _require(fit.optimum.statistics.shape == (fit.k, mixture.width), "the columns or their levels have changed")
    expected = mixture.m_step(fit.optimum.statistics, {}, fit.settings.prior, active)
    for part in mixture.parts:
        own = theta[part.name]
        shapes = [{name: array.shape for name, array in arrays.items()} for arrays in (own, expected[part.name])]
        _require(shapes[0] == shapes[1], f"the parameters of {part.name} have the wrong shapes")
        valid = part.constrain(own)
        _require(all(np.allclose(own[name], valid[name]) for name in own), f"the parameters of {part.name} are invalid")
    trial = fit.density.log_likelihoods(np.full((fit.schema.width, 1), np.nan))
    _require(
        not np.isnan(trial).any() and np.isfinite(np.asarray(mixture.profile(theta))).all(),
        "its parameters are invalid",
    )


def _fit(model: layout.Model) -> Fit:
    schema, summary, search = _schema(model), model.summary, model.search
    specification, blocks = _specification(model, schema), {block.name: block for block in model.blocks}
    mixture = specification.mixture
    optimum = Optimum(
        theta={part.name: _arrays(blocks[part.name].parameters) for part in mixture.parts},
        statistics=np.concatenate([blocks[part.name].statistics for part in mixture.parts], 1),
        objective=search.objective,
        converged=search.converged,
        starts=search.starts_run,
        starts_at_best=search.starts_at_best,
    )
    evidence = Evidence(
        log_likelihood=summary.log_likelihood,
        n=summary.n,
        p=mixture.n_parameters(len(summary.proportions)),
        r=mixture.per_cluster,
        entropy=summary.entropy,
        proportions=np.array(summary.proportions),
        smaller=dict(summary.smaller),
        design_effect=summary.design_effect,
    )
    _require(len(summary.names) == len(set(summary.names)) in (0, evidence.k), "the clusters' names do not match them")
    infinite = np.zeros((evidence.k - 1, len(schema.terms)) if schema.covariates else (0, 0), bool)
    for cluster, term in summary.infinite:
        infinite[cluster, term] = True
    columns = column_priors(specification, schema.levels)
    prior = None if search.prior is None else Prior(**search.prior, columns=columns).checked()
    fit = Fit(
        schema,
        specification,
        optimum,
        evidence,
        Settings(prior, search.starts, search.tol, search.seed),
        None,
        infinite,
        summary.names,
    )
    _check_parameters(fit)
    return fit
