"""What the clusters are called."""

from collections.abc import Hashable, Iterable, Mapping

import numpy as np
import pandas as pd

from bayesmix.errors import DataError, listing
from bayesmix.model.density import NOISE
from bayesmix.table.frames import as_list

type Names = Iterable[str] | Mapping[Hashable, str]


def position_of(cluster: Hashable, clusters: pd.Index) -> int:
    """Of a cluster's name or number, which may be text as it is on the command line."""
    if str(cluster) not in (texts := [str(name) for name in clusters]):
        raise DataError(f"There is no cluster {cluster!r}. The fit has {listing(clusters.tolist(), 50)}.")
    return texts.index(str(cluster))


def checked_names(names: Names, clusters: pd.Index) -> tuple[str, ...]:
    if isinstance(names, Mapping):
        renamed = {position_of(cluster, clusters): name for cluster, name in names.items()}
        names = [renamed.get(position, name) for position, name in enumerate(clusters)]
    texts = tuple(str(name).strip() for name in as_list(names))
    if len(texts) != len(clusters):
        raise DataError(f"The fit has {len(clusters)} clusters, and {len(texts)} names were given: {listing(texts)}.")
    if len(set(texts)) < len(texts) or {"", "noise", "rows"} & set(texts):
        raise DataError(f"Each cluster needs a name of its own, other than 'noise' or 'rows': {listing(texts, 50)}.")
    return texts


def labelled(positions: np.ndarray, clusters: pd.Index, has_noise: bool) -> pd.Series:
    """Rows' clusters by their numbers, or as a category of their names. `NOISE` is missing."""
    if clusters.dtype.kind != "i":
        return pd.Series(pd.Categorical.from_codes(positions, clusters.rename(None)), name="cluster")
    numbers = pd.Series(clusters.to_numpy()[positions], name="cluster")
    return numbers.astype("Int64").mask(positions == NOISE) if has_noise or NOISE in positions else numbers


def title(cluster: Hashable) -> str:
    """For a heading or a legend."""
    return cluster if isinstance(cluster, str) else f"Cluster {cluster}"
