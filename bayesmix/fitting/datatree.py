"""Posterior draws with the user's names and units, as a DataTree for ArviZ."""

from collections import defaultdict
from typing import Any

import jax
import numpy as np
import xarray as xr

from bayesmix.families.entries import Quantity
from bayesmix.fitting.result import Fit
from bayesmix.inference.mcmc.draws import pointwise
from bayesmix.model.density import Density
from bayesmix.model.logit import Logit
from bayesmix.model.mixture import Theta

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


def _row_labels(fit: Fit, repeats: np.ndarray) -> np.ndarray:
    index = fit.rows().frame.index[fit.rows().positions[repeats]]
    return index.to_numpy() if index.is_unique and index.nlevels == 1 else np.arange(len(index))


def _pooled(draws: Theta) -> tuple[Theta, tuple[int, int]]:
    return jax.tree.map(lambda a: a.reshape(-1, *a.shape[2:]), draws), jax.tree.leaves(draws)[0].shape[:2]


def log_likelihood(fit: Fit, draws: Theta, repeats: np.ndarray) -> xr.Dataset:
    """The variable `rows`, in which a row of frequency f appears f times."""
    pooled, shape = _pooled(draws)
    blocks = pointwise(fit.mixture, pooled, np.ones(fit.k, bool), fit.rows().values[:, repeats])
    rows = np.concatenate(list(blocks), 1).reshape(*shape, -1)
    return _dataset({"rows": (["observation"], rows)}, {"observation": _row_labels(fit, repeats)})


def predictive(fit: Fit, draws: Theta, repeats: np.ndarray, seed: int) -> dict[str, xr.Dataset]:
    """The groups `observed_data` and `posterior_predictive`: a variable for each column, with levels by position."""
    (pooled, shape), rng, values = _pooled(draws), np.random.default_rng(seed), fit.rows().values[:, repeats]
    thetas = (jax.tree.map(lambda array, draw=draw: array[draw], pooled) for draw in range(np.prod(shape)))
    new = np.array([Density(fit.mixture, theta).simulate(values, rng)[0] for theta in thetas]).reshape(
        *shape, *values.shape
    )
    # A slash would name a path in the tree, and a dimension's name cannot be a variable's too.
    names = [_literal(column.name).replace("/", "\u2215") for column in fit.schema.columns]
    names = [f"{name}_" if name in ("chain", "draw", "observation") else name for name in names]
    coords = {"observation": _row_labels(fit, repeats)}
    return {
        "observed_data": xr.Dataset({name: ("observation", values[j]) for j, name in enumerate(names)}, coords),
        "posterior_predictive": _dataset(
            {name: (["observation"], new[:, :, j]) for j, name in enumerate(names)}, coords
        ),
    }


def sample_stats(diverging: np.ndarray) -> xr.Dataset:
    return _dataset({"diverging": ([], diverging)}, {})
