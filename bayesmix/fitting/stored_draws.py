"""What a DataTree holds of the model and its rows, so that it can classify rows after being saved and opened."""

from collections.abc import Iterator
from io import BytesIO
from typing import TYPE_CHECKING, NamedTuple, Self

import jax
import numpy as np
import pandas as pd

from bayesmix.errors import DataError
from bayesmix.fitting.result import Fit
from bayesmix.fitting.storage.loading import from_json
from bayesmix.inference.mcmc.draws import responsibilities
from bayesmix.model.mixture import Theta, from_sites

if TYPE_CHECKING:
    import xarray as xr


class StoredDraws(NamedTuple):
    """The draws with their chains pooled, and some rows."""

    fit: Fit
    theta: Theta
    values: np.ndarray
    frequencies: np.ndarray
    index: pd.Index

    @classmethod
    def of(cls, tree: "xr.DataTree", data: object) -> Self:
        if "sites" not in getattr(tree, "children", ()):
            raise DataError(f"Expected the result of `bm.sample`, with its group 'sites', not a {type(tree).__name__}.")
        if "model" not in (sites := tree["sites"]).attrs:
            raise DataError("This posterior's model could not be stored. Give the columns text or numbers as names.")
        fit = from_json(sites.attrs["model"], "The posterior's model")
        pooled = sites.to_dataset().stack(sample=[dim for dim in ("chain", "draw") if dim in sites.dims])
        theta = from_sites({str(site): array.transpose("sample", ...).values for site, array in pooled.items()})
        if data is not None:
            frame, values = fit.read(data)
            if frame.empty:
                raise DataError("`data` has no rows.")
            return cls(fit, theta, values, np.ones(len(frame)), frame.index)
        rows = tree["constant_data"].to_dataset()
        if "index" not in rows:
            raise DataError("The rows' labels are of mixed kinds, and were not stored. Pass the table as `data`.")
        index = pd.read_parquet(BytesIO(rows["index"].values.tobytes())).index
        return cls(fit, theta, rows["cells"].values, rows["frequency"].values, index)

    def spaced(self, most: int) -> Self:
        """With at most so many rows, from all along the table."""
        rows = _spaced(len(self.index), most)
        return self._replace(values=self.values[:, rows], frequencies=self.frequencies[rows], index=self.index[rows])

    def responsibilities(self, most: int) -> Iterator[np.ndarray]:
        """Under at most so many of the draws, as (draws, clusters, rows) for one block of rows at a time."""
        theta = jax.tree.map(lambda array: array[_spaced(len(array), most)], self.theta)
        return responsibilities(self.fit.mixture, theta, np.ones(self.fit.k, bool), self.values)


def _spaced(count: int, most: int) -> np.ndarray:
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)
