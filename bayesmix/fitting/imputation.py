"""Filling missing cells from a model."""

import numpy as np
import pandas as pd

from bayesmix.families.arrays import choose
from bayesmix.model.mixture import Mixture, Theta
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


def impute(
    schema: Schema,
    mixture: Mixture,
    theta: Theta,
    unobserved: np.ndarray,
    frame: pd.DataFrame,
    values: np.ndarray,
    seed: int | None,
) -> pd.DataFrame:
    """A copy of `frame` whose missing modelled cells hold their best guess, or with a seed a random draw."""
    responsibilities, rng = mixture.responsibilities(theta, values), np.random.default_rng(seed)
    clusters = choose(responsibilities.T, rng)
    names, frame = frame.columns, under_names(frame, list(schema.types))
    result, rows = frame.copy(), numbered(frame)
    for family in mixture.families:
        own = theta[family.name]
        guesses = family.expected(own, responsibilities) if seed is None else family.simulate(own, clusters, rng)
        for position, guess in zip(family.columns, guesses, strict=True):
            column = schema.columns[position]
            gaps = column.cells(rows).gaps() & (unobserved[:, position] @ responsibilities < 0.5)
            filled = np.where(gaps, guess, values[position])
            gaps |= frame[column.name].isna().to_numpy() & ~np.isnan(filled)  # a level such as "NA", which was blanked
            if column.notation.decimal == "," and not column.levels and frame[column.name].dtype.kind in "if":
                gaps |= ~np.isnan(filled)  # the file's reader did not know the model's mark
            if gaps.any():
                result[column.name] = _filled(frame[column.name], column, filled, gaps)
    return result.set_axis(names, axis=1)
