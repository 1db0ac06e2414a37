"""Filling missing cells from a model."""

import numpy as np
import pandas as pd

from bayesmix.families.arrays import choose
from bayesmix.families.mixture import Mixture, Theta
from bayesmix.table.cells import Cells
from bayesmix.table.schema import Column, Schema


def _filled(original: pd.Series, column: Column, values: np.ndarray, gaps: np.ndarray) -> pd.Series:
    if not column.levels:
        whole = pd.api.types.is_integer_dtype(original) and (values % 1 == 0).all()
        return pd.Series(values, original.index).astype(original.dtype if whole else float)
    levels = np.array(column.levels, object)[np.nan_to_num(values).astype(int)]
    if Cells(original).is_category:
        spelled = dict(zip(map(str, original.cat.categories), original.cat.categories, strict=True))
        levels = np.array([spelled.get(str(level), level) for level in column.levels], object)[
            np.nan_to_num(values).astype(int)
        ]
        absent = pd.Index(levels[gaps]).unique().difference(original.cat.categories)
        original = original.cat.add_categories(absent)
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
    result = frame.copy()
    for family in mixture.families:
        own = theta[family.name]
        guesses = family.expected(own, responsibilities) if seed is None else family.simulate(own, clusters, rng)
        for position, guess in zip(family.columns, guesses, strict=True):
            column = schema.columns[position]
            gaps = Cells(frame[column.name], column.missing).gaps() & (unobserved[:, position] @ responsibilities < 0.5)
            if gaps.any():
                result[column.name] = _filled(frame[column.name], column, np.where(gaps, guess, values[position]), gaps)
    return result
