"""Filling missing cells from a model."""

import numpy as np
import pandas as pd

from bayesmix.table.frames import numbered, under_names
from bayesmix.table.levels import key
from bayesmix.table.schema import Column, Schema


def _filled(original: pd.Series, column: Column, values: np.ndarray, gaps: np.ndarray) -> pd.Series:
    if not column.levels:
        whole = pd.api.types.is_integer_dtype(original) and (values % 1 == 0).all()
        return pd.Series(values, original.index).astype(original.dtype if whole else float)
    # The table may write a level as its own category, or as the code behind its label.
    is_category = isinstance(original.dtype, pd.CategoricalDtype)
    spelled = {str(category): category for category in original.cat.categories} if is_category else {}
    if pd.api.types.is_numeric_dtype(original):
        spelled = {str(level): key(level) for level in column.levels if isinstance(level, str)}
        spelled |= {label: code for code, label in column.labels}
    elif not is_category and not isinstance(column.levels[0], str):  # numbers in text, such as "03"
        seen = ~gaps & ~np.isnan(values)
        codes, first = np.unique(values[seen].astype(int), return_index=True)
        spelled = {str(column.levels[code]): cell for code, cell in zip(codes, original[seen].iloc[first], strict=True)}
    written = np.array([spelled.get(str(level), level) for level in column.levels], object)
    levels = written[np.nan_to_num(values).astype(int)]
    if is_category:
        original = original.cat.add_categories(pd.Index(levels[gaps]).unique().difference(original.cat.categories))
    if pd.api.types.is_string_dtype(original.dtype) and original.dtype != object:
        levels = levels.astype(str)
    merged = pd.Series(np.where(gaps, levels, original.to_numpy(object)), original.index)
    return merged.infer_objects() if gaps.all() or original.dtype == object else merged.astype(original.dtype)


def with_guesses(
    schema: Schema, frame: pd.DataFrame, values: np.ndarray, guesses: np.ndarray, has_basis: np.ndarray
) -> pd.DataFrame:
    """A copy of `frame` whose missing modelled cells hold their guess, wherever it `has_basis`."""
    names, frame = frame.columns, under_names(frame, list(schema.types))
    result, rows = frame.copy(), numbered(frame)
    for position, column in enumerate(schema.columns):
        gaps = column.cells(rows).gaps() & has_basis[position]
        filled = np.where(gaps, guesses[position], values[position])
        gaps |= frame[column.name].isna().to_numpy() & ~np.isnan(filled)  # a level such as "NA", which was blanked
        if column.notation.decimal == "," and not column.levels and frame[column.name].dtype.kind in "if":
            gaps |= ~np.isnan(filled)  # the file's reader did not know the model's mark
        if gaps.any():
            result[column.name] = _filled(frame[column.name], column, filled, gaps)
    return result.set_axis(names, axis=1)
