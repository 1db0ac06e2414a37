"""Frequencies and survey weights."""

from collections.abc import Hashable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesmix.errors import DataError
from bayesmix.table.cells import Cells
from bayesmix.table.schema import require

type PerRow = Hashable | ArrayLike
"""A column's name, or one number for each row."""


def is_name(given: PerRow) -> bool:
    return given is not None and np.ndim(given) == 0  # type: ignore[arg-type]


def read_weights(frame: pd.DataFrame, given: PerRow, keyword: str) -> np.ndarray:
    """The numbers that `weights` or `frequencies` stands for: ones if it is not given."""
    if given is None:
        return np.ones(len(frame))
    if is_name(given):
        require(frame, [given], f"named in `{keyword}`")  # type: ignore[list-item]
        series = frame[given]
    elif np.shape(given) != (len(frame),):  # type: ignore[arg-type]
        raise DataError(f"`{keyword}` has shape {np.shape(given)} for {len(frame):,} rows. Give one number a row.")  # type: ignore[arg-type]
    elif isinstance(given, pd.Series) and not given.index.equals(frame.index):
        if given.index.has_duplicates or not frame.index.isin(given.index).all():
            raise DataError(f"`{keyword}` has another index than the table. Align it, or give a plain array.")
        series = given.reindex(frame.index).rename(keyword)
    else:
        series = pd.Series(np.asarray(given), frame.index, name=keyword)
    cells = Cells(series)
    values = cells.numbers()
    faults = {"missing": np.isnan(values), "negative": values < 0}
    for fault, where in faults.items():
        if where.any():
            raise DataError(
                f"The {keyword} in {series.name!r} are {fault} in rows {cells.rows(where)}. "
                "Give each row a number, or 0 to leave it out."
            )
    if keyword == "frequencies" and (where := values % 1 != 0).any():
        raise DataError(
            f"The frequencies in {series.name!r} are not whole in rows {cells.rows(where)}. "
            "Pass survey weights as `weights`."
        )
    return values


def effective(frequencies: np.ndarray, survey: np.ndarray) -> np.ndarray:
    """Each row's weight in the likelihood. They add up to Kish's effective size, (sum w)^2 / sum w^2."""
    survey = survey / survey.max()
    return frequencies * survey * (frequencies @ survey) / (frequencies @ survey**2)
