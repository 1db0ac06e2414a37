"""Frequencies and survey weights."""

from collections.abc import Hashable
from dataclasses import replace
from typing import TypeGuard

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesmix.errors import DataError
from bayesmix.table.cells import Cells
from bayesmix.table.declarations import Declarations
from bayesmix.table.frames import numbered, require
from bayesmix.table.schema import Column
from bayesmix.table.source import Written
from bayesmix.table.suspect_values import check_codes

type PerRow = Hashable | ArrayLike
"""A column's name, or one value for each row."""


def is_name(given: object) -> TypeGuard[Hashable]:
    return isinstance(given, Hashable) and not isinstance(given, tuple | range)


def cells_of_array(frame: pd.DataFrame, given: object, keyword: str) -> Cells:
    """One value for each row of a frame. A Series is aligned by its index."""
    if isinstance(given, pd.Series) and len(given) == len(frame) and not given.index.equals(frame.index):
        if given.index.has_duplicates or not frame.index.isin(given.index).all():
            raise DataError(f"`{keyword}` has another index than the table. Align it, or give a plain array.")
        given = given.reindex(frame.index)
    if (values := np.asarray(given)).shape != (len(frame),):
        raise DataError(f"`{keyword}` has shape {values.shape} for {len(frame):,} rows. Give one value a row.")
    return Cells(Written(pd.Series(values, numbered(frame).index, name=keyword)))


def read_weights(
    frame: pd.DataFrame, given: PerRow, keyword: str, declared: Declarations
) -> tuple[np.ndarray, Column | None]:
    """The numbers that `weights` or `frequencies` stands for, and the column if one holds them. By default ones."""
    if given is None:
        return np.ones(len(frame)), None
    if is_name(given):
        require(frame, [given], f"named in `{keyword}`")
        column = replace(declared[given], type="normal", levels=())
        cells = column.cells(numbered(frame))
        values = checked_weights(cells, keyword)
        if keyword == "weights" and not declared[given].type:
            check_codes(cells, np.ones(len(frame)))
        return values, replace(column, notation=cells.notation)
    return checked_weights(cells_of_array(frame, given, keyword), keyword), None


def checked_weights(cells: Cells, keyword: str) -> np.ndarray:
    values = cells.numbers()
    for fault, where in {"missing": np.isnan(values), "negative": values < 0}.items():
        if where.any():
            coded = any(map(cells.holds, cells.missing)) and fault == "missing"
            raise DataError(
                f"The {keyword} in {cells.name!r} are {fault} in rows {cells.rows(where)}. "
                "Give each row a number, or 0 to leave it out."
                + (" If the codes in `missing` are not meant for this column, give them by column." if coded else "")
            )
    if keyword == "frequencies" and (where := values % 1 != 0).any():
        raise DataError(
            f"The frequencies in {cells.name!r} are not whole in rows {cells.rows(where)}. "
            "Pass survey weights as `weights`."
        )
    return values


def effective(frequencies: np.ndarray, survey: np.ndarray) -> np.ndarray:
    """Each row's weight in the likelihood. They add up to Kish's effective size, (sum w)^2 / sum w^2."""
    survey = survey / survey.max()
    return frequencies * survey * (frequencies @ survey) / (frequencies @ survey**2)
