"""`compare`: selections with different structures, on one scale."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from bayesmix.errors import DataError, listing
from bayesmix.families import FAMILIES
from bayesmix.fitting.criteria import criterion_named
from bayesmix.fitting.selection import Selection
from bayesmix.table.rows import Table


def _difference(first: Table, second: Table) -> str | None:
    """Why two tables' likelihoods cannot be compared, if they cannot."""
    if len(first.weights) != len(second.weights) or not np.allclose(first.weights, second.weights):
        return "they were fitted to different rows or weights"
    if unshared := first.schema.types.keys() ^ second.schema.types.keys():
        return f"only one of them models {listing(sorted(unshared, key=str))}"
    others = {column.name: (column, cells) for column, cells in zip(second.schema.columns, second.values, strict=False)}
    for column, cells in zip(first.schema.columns, first.values, strict=False):
        other, theirs = others[column.name]
        if FAMILIES[column.type].density_of != FAMILIES[other.type].density_of:
            return (
                f"{column.name!r} is {column.type} in one and {other.type} in the other, which are on different scales"
            )
        ours, theirs = (pd.factorize(x)[0] if column.levels else x for x in (cells, theirs))
        if not np.array_equal(ours, theirs, equal_nan=True):
            return f"the values of {column.name!r} differ"
    return None


def compare(selections: Mapping[str, Selection], *, criterion: str = "BIC") -> pd.DataFrame:
    """Rank every fit of several selections of the same rows and columns, best first.

    The index is the selection's name and K, and `delta` is the criterion's distance from the best, with the
    penalty for tiny clusters.

    Returns:
        A table with a row for each selection and K.

    Raises:
        DataError: If the selections differ in their rows, their columns or the scale of a column.

    Examples:
        >>> import bayesmix as bm
        >>> data = bm.datasets.penguins()
        >>> ranked = bm.compare({name: bm.select(data, [2, 3], variance=name) for name in ("equal", "varying")})
        >>> float(ranked["delta"].iloc[0])
        0.0
    """
    if (
        not isinstance(selections, Mapping)
        or not selections
        or not all(isinstance(s, Selection) for s in selections.values())
    ):
        raise DataError('compare takes a dict of selections, such as {"equal": a, "varying": b}.')
    (reference, first), criterion = next(iter(selections.items())), criterion_named(criterion)
    for name, selection in selections.items():
        selection.by(criterion)
        if reason := _difference(first.stated.rows(), selection.stated.rows()):
            raise DataError(f"The likelihoods of {reference!r} and {name!r} cannot be compared: {reason}.")
    tables = {name: selection.table.assign(delta=selection.scores[criterion]) for name, selection in selections.items()}
    table = pd.concat(tables, names=["structure"]).sort_values("delta", kind="stable")
    table["delta"] -= table["delta"].min()
    shown = dict.fromkeys(["delta", criterion, "log_likelihood", "n_parameters", "BIC", "AIC3", "ICL-BIC", "entropy"])
    table.attrs["origins"] = [origin for selection in selections.values() for origin in selection.origins]
    return table[[*shown, "smallest_cluster", "tiny_clusters"]]
