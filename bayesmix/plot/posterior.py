"""Figures of a posterior."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from bayesmix.fitting import partitions
from bayesmix.fitting.stored_draws import StoredDraws
from bayesmix.plot.style import GREY, panels, plain

if TYPE_CHECKING:
    import xarray as xr

_ROWS = 600  # about as many as the figure has pixels across


def coclustering(posterior: "xr.DataTree", data: object = None) -> Figure:
    """How often each two rows share a cluster, with the rows by cluster and each cluster's surest first.

    Returns:
        A Matplotlib figure.

    Examples:
        >>> import bayesmix as bm
        >>> posterior = bm.sample(bm.fit(bm.datasets.penguins(), 2, exclude=["species"]))
        >>> figure = bm.plot.coclustering(posterior)
    """
    stored = StoredDraws.of(posterior, data)
    shown, k = stored.spaced(_ROWS), stored.fit.k
    together, groups, sureness = partitions.together(shown), *partitions.likeliest(shown)
    order, sizes = np.lexsort([-sureness, groups]), np.bincount(groups, minlength=k + 1)

    figure, (axis,) = panels(1, 1, (6.0, 5.0))
    image = axis.imshow(together[np.ix_(order, order)], cmap="Blues", vmin=0, vmax=1, interpolation="nearest")
    for edge in np.unique(sizes.cumsum())[:-1] - 0.5:
        axis.axhline(edge, color=GREY, linewidth=0.5)
        axis.axvline(edge, color=GREY, linewidth=0.5)
    names, middles = (
        np.array([*(plain(name, 12, 2) for name in stored.fit.clusters), "noise"])[sizes > 0],
        (sizes.cumsum() - sizes / 2)[sizes > 0],
    )
    axis.set_xticks(middles, names)
    axis.set_yticks(middles, names)
    axis.tick_params(length=0)
    axis.spines[:].set_visible(True)
    sample = f" ({len(order):,} of {len(stored.index):,})" if len(order) < len(stored.index) else ""
    axis.set(xlabel=f"Rows{sample}, by their most probable cluster")
    figure.colorbar(image, ax=axis, label="Probability of sharing a cluster", format=PercentFormatter(1))
    return figure
