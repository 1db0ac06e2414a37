"""How sure the partition is: `membership`, `coclustering` and `partition` of a posterior."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayesmix.errors import check_limit, check_whole
from bayesmix.families.arrays import choose
from bayesmix.fitting.naming import labelled
from bayesmix.fitting.stored_draws import StoredDraws
from bayesmix.inference.mcmc.variation import least_variation
from bayesmix.model.density import NOISE, noise_probability

if TYPE_CHECKING:
    import xarray as xr

_DRAWS = 1000  # a probability then has a Monte Carlo error of under 0.01
_PARTITIONS = 200


def _mean_responsibilities(stored: StoredDraws, draws: int) -> np.ndarray:
    return np.concatenate([block.mean(0) for block in stored.responsibilities(draws)], 1)


def _with_noise(responsibilities: np.ndarray) -> np.ndarray:
    return np.concatenate([responsibilities, noise_probability(responsibilities)[None]])


def likeliest(stored: StoredDraws) -> tuple[np.ndarray, np.ndarray]:
    """Each row's most probable cluster from 0, with noise after the last, and its probability."""
    probabilities = _with_noise(_mean_responsibilities(stored, _PARTITIONS))
    return probabilities.argmax(0), probabilities.max(0)


def together(stored: StoredDraws) -> np.ndarray:
    """Given the parameters, two rows' clusters are independent."""
    responsibilities = np.concatenate(list(stored.responsibilities(_PARTITIONS)), -1)
    stacked = responsibilities.reshape(-1, len(stored.index))
    probabilities = stacked.T @ stacked / len(responsibilities)
    np.fill_diagonal(probabilities, 1.0)
    return probabilities


def membership(posterior: "xr.DataTree", data: object = None) -> pd.DataFrame:
    """Each row's probability of each cluster, averaged over the draws. What is left of 1 is that of being noise.

    Args:
        posterior: The result of `sample`, which may have been saved and opened again.
        data: Other rows. By default, the table that was sampled.

    Returns:
        A table of rows by clusters.

    Examples:
        >>> import bayesmix as bm
        >>> posterior = bm.sample(bm.fit(bm.datasets.penguins(), 2, exclude=["species"]))
        >>> bm.membership(posterior).shape
        (344, 2)
    """
    stored = StoredDraws.of(posterior, data)
    return pd.DataFrame(_mean_responsibilities(stored, _DRAWS).T, stored.index, stored.fit.clusters)


def coclustering(posterior: "xr.DataTree", data: object = None, *, rows: int = 2000) -> pd.DataFrame:
    """The probability that two rows are in the same cluster, which does not depend on the clusters' labels.

    Args:
        posterior: The result of `sample`.
        data: Other rows, or some of the table's. By default, the table that was sampled.
        rows: A longer table is represented by this many rows, evenly spaced.

    Returns:
        A square table, labelled by the rows that it has.

    Examples:
        >>> import bayesmix as bm
        >>> posterior = bm.sample(bm.fit(bm.datasets.penguins(), 2, exclude=["species"]))
        >>> bm.coclustering(posterior, rows=100).shape
        (100, 100)
    """
    check_whole("rows", rows)
    stored = StoredDraws.of(posterior, data).spaced(rows)
    check_limit("rows for coclustering", len(stored.index), "Ask for fewer `rows`.")
    return pd.DataFrame(together(stored), stored.index, stored.index, copy=False)


def partition(posterior: "xr.DataTree", data: object = None, *, seed: int = 0) -> pd.Series:
    """The partition with the least expected variation of information from the true one (Wade and Ghahramani, 2018).

    It keeps the fit's cluster numbers, and merges clusters that the posterior cannot tell apart.

    Args:
        posterior: The result of `sample`.
        data: Other rows. By default, the table that was sampled.
        seed: Seeds the partitions that are drawn.

    Returns:
        Each row's cluster. A row that is noise, or has every modelled cell missing, gets NA.

    Examples:
        >>> import bayesmix as bm
        >>> posterior = bm.sample(bm.fit(bm.datasets.penguins(), 2, exclude=["species"]))
        >>> bm.partition(posterior).nunique()
        2
    """
    check_whole("seed", seed, 0)
    stored, rng = StoredDraws.of(posterior, data), np.random.default_rng(seed)
    blocks = (_with_noise(block.swapaxes(0, 1)) for block in stored.responsibilities(_PARTITIONS))
    drawn = [choose(np.moveaxis(block, 0, -1), rng).astype(np.int8) for block in blocks]
    is_empty = stored.fit.schema.is_empty(stored.values)
    groups = least_variation(np.hstack(drawn), likeliest(stored)[0], stored.frequencies * ~is_empty, stored.fit.k)
    positions = np.where(is_empty | (groups == stored.fit.k), NOISE, groups)
    return labelled(positions, stored.fit.clusters, stored.fit.structure.noise).set_axis(stored.index)
