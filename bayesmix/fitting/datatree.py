"""Posterior draws with the user's names and units, as a DataTree for ArviZ."""

import warnings
from collections import defaultdict
from contextlib import suppress
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd
import xarray as xr
from pyarrow import ArrowException

from bayesmix.errors import DataError
from bayesmix.families import FAMILIES
from bayesmix.families.entries import Quantity
from bayesmix.families.prior import Prior
from bayesmix.fitting.result import Fit
from bayesmix.inference.mcmc.draws import log_priors, pointwise
from bayesmix.model.density import Density
from bayesmix.model.logit import Logit
from bayesmix.model.mixture import Theta, as_sites

MOST_STORED = 25_000_000
"""By default the pointwise log-likelihood is stored if draws times rows is at most this, which is 200 MB."""


def _literal(label: object) -> str:
    """ArviZ hands labels to Matplotlib, which reads what lies between two dollar signs as mathematics."""
    return str(label).replace("$", r"\$")


def _dataset(variables: dict[str, Any], coords: dict[str, Any]) -> xr.Dataset:
    dataset = xr.Dataset({name: (("chain", "draw", *dims), array) for name, (dims, array) in variables.items()}, coords)
    dataset = dataset.assign_coords(chain=np.arange(dataset.sizes["chain"]), draw=np.arange(dataset.sizes["draw"]))
    return dataset.assign_attrs(sample_dims=["chain", "draw"], inference_library="bayesmix")


def posterior(fit: Fit, draws: Theta) -> xr.Dataset:
    """`proportions` or `coefficient`, and a variable for each kind of parameter: `mean`, `sd` and `probability`."""
    profile = fit.mixture.profile(draws)
    groups: dict[Quantity, dict[int, str]] = defaultdict(dict)
    for position, entry in enumerate(fit.entries):
        name, detail = fit.schema.label(entry)
        is_detailed = entry.level is not None or entry.other or entry.cell
        groups[entry.quantity][position] = _literal(f"{name}: {detail}" if is_detailed else name)
    noise = draws["noise"]["share"] if fit.structure.noise else np.zeros(1)
    coords: dict[str, Any] = {"cluster": fit.clusters.to_numpy()}
    if isinstance(fit.mixture.membership, Logit):
        variables = {"coefficient": (["versus_first", "term"], fit.mixture.membership.contrasts(draws["membership"]))}
        coords |= {"versus_first": coords["cluster"][1:], "term": list(map(_literal, fit.schema.terms))}
    else:
        variables = {"proportions": (["cluster"], draws["membership"]["proportions"] * (1 - noise))}
    if fit.structure.noise:
        variables["noise_share"] = ([], noise[..., 0])
    for quantity, labels in groups.items():
        # ArviZ keeps the names "row" and "column" for its grids of plots.
        dimension = quantity.dimension or f"{quantity.name}_feature"
        if coords.get(dimension, list(labels.values())) != list(labels.values()):
            dimension = f"{quantity.name}_feature"
        variables[quantity.name] = (["cluster", dimension], profile[..., list(labels)])
        coords[dimension] = list(labels.values())
    return _dataset(variables, coords)


def _observations(fit: Fit, repeats: np.ndarray) -> np.ndarray:
    """The rows' own labels, if they are unique and of a kind that netCDF can store. Otherwise their positions."""
    index = fit.rows().frame.index[fit.rows().positions[repeats]]
    is_plain = index.inferred_type in ("integer", "floating", "string") or index.to_numpy().dtype.kind == "M"
    return index.to_numpy() if is_plain and index.is_unique and not index.hasnans else np.arange(len(index))


def _pooled(draws: Theta) -> tuple[Theta, tuple[int, int]]:
    return jax.tree.map(lambda a: a.reshape(-1, *a.shape[2:]), draws), jax.tree.leaves(draws)[0].shape[:2]


class _Observed(NamedTuple):
    """A column as ArviZ takes it: its observed cells alone, and levels and counts as integers."""

    position: int
    name: str
    dimension: str
    rows: np.ndarray
    dtype: type
    attrs: dict[str, Any]


def _observed(fit: Fit, repeats: np.ndarray) -> tuple[list[_Observed], dict[str, np.ndarray]]:
    """The columns, and the labels along each of their dimensions."""
    columns, coords = [], {"observation": _observations(fit, repeats)}
    taken = {"chain", "draw", "observation", "rows"}
    for position, column in enumerate(fit.schema.columns):
        name = _literal(column.name).replace("/", "\u2215") or "_"  # a slash would name a path in the tree
        while {name, f"{name}_observation"} & taken:
            name += "_"
        rows = np.flatnonzero(~np.isnan(fit.rows().values[position, repeats]))
        dimension = "observation" if len(rows) == len(repeats) else f"{name}_observation"
        taken |= {name, dimension}
        coords[dimension], attrs = coords["observation"][rows], {"levels": list(map(str, column.levels))}
        dtype = np.int16 if column.levels else int if FAMILIES[column.type].is_discrete else float
        columns.append(_Observed(position, name, dimension, rows, dtype, attrs if column.levels else {}))
    return columns, coords


def observed_data(fit: Fit, repeats: np.ndarray) -> xr.Dataset:
    """A variable for each column. A categorical one has its levels' positions, and their names in `attrs`."""
    (columns, coords), values = _observed(fit, repeats), fit.rows().values[:, repeats]
    return xr.Dataset(
        {c.name: (c.dimension, values[c.position, c.rows].astype(c.dtype), c.attrs) for c in columns}, coords
    )


def log_likelihood(fit: Fit, draws: Theta, repeats: np.ndarray, by_column: bool) -> xr.Dataset:
    """The variable `rows`, in which a row of frequency f appears f times.

    `az.loo` and `az.psense` want one variable, and `az.loo_pit` one under each column's name. What is left out is a
    whole row, so those are `rows` again. They stand as coordinates, which the first two do not count.
    """
    (pooled, shape), (columns, coords) = _pooled(draws), _observed(fit, repeats)
    blocks = pointwise(fit.mixture, pooled, np.ones(fit.k, bool), fit.rows().values[:, repeats])
    rows = np.concatenate(list(blocks), 1).reshape(*shape, -1)
    if not by_column:
        return _dataset({"rows": (["observation"], rows)}, {"observation": coords["observation"]})
    aliases = {
        c.name: (("chain", "draw", c.dimension), rows if c.dimension == "observation" else rows[..., c.rows])
        for c in columns
    }
    return _dataset({"rows": (["observation"], rows)}, coords | aliases)


def predictive(fit: Fit, draws: Theta, repeats: np.ndarray, rng: np.random.Generator) -> xr.Dataset:
    """A new table for each draw, shaped as `observed_data`."""
    (pooled, shape), values, (columns, coords) = _pooled(draws), fit.rows().values[:, repeats], _observed(fit, repeats)
    new: list[np.ndarray] = [np.empty((np.prod(shape), len(column.rows)), column.dtype) for column in columns]
    for draw in range(np.prod(shape)):
        table, _ = Density(fit.mixture, jax.tree.map(itemgetter(draw), pooled)).simulate(values, rng)
        for column, cells in zip(columns, new, strict=True):
            cells[draw] = table[column.position, column.rows]
    variables = {c.name: ([c.dimension], cells.reshape(*shape, -1)) for c, cells in zip(columns, new, strict=True)}
    dataset = _dataset(variables, coords)
    for column in columns:
        dataset[column.name].attrs |= column.attrs
    return dataset


def log_prior(fit: Fit, prior: Prior, draws: Theta) -> xr.Dataset:
    """A variable for each NumPyro site."""
    pooled, shape = _pooled(draws)
    terms = log_priors(fit.mixture, prior, pooled, fit.k)
    return _dataset({site: ([], term.reshape(shape)) for site, term in terms.items()}, {})


def sites(fit: Fit, draws: Theta) -> xr.Dataset:
    """The draws as NumPyro names them, with the model that gives them their meaning. See `StoredDraws`."""
    arrays = as_sites(draws).items()
    dataset = _dataset({site: ([f"{site}_{axis}" for axis in range(a.ndim - 2)], a) for site, a in arrays}, {})
    with suppress(DataError):  # a column's name may be of a kind that cannot be saved
        dataset.attrs["model"] = fit.as_json()
    return dataset


def constant_data(fit: Fit) -> xr.Dataset:
    """Every row of the table as the model reads it. One that was left out has the frequency 0.

    netCDF has no place for most kinds of pandas index, so the rows' labels are kept as the bytes of a Parquet file.
    """
    (frame, values), table = fit.read(None), fit.rows()
    frequencies = np.bincount(table.positions, table.frequencies, len(frame))
    dataset = xr.Dataset({"cells": (("table_column", "table_row"), values), "frequency": ("table_row", frequencies)})
    with suppress(ArrowException), warnings.catch_warnings(action="ignore"):  # labels of mixed kinds have no type
        dataset["index"] = "index_byte", np.frombuffer(pd.DataFrame({"": False}, frame.index).to_parquet(), np.uint8)
    return dataset


def sample_stats(diverging: np.ndarray) -> xr.Dataset:
    return _dataset({"diverging": ([], diverging)}, {})
