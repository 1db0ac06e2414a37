"""CSV files that a spreadsheet opens as what they are."""

import re

import pandas as pd

from bayesmix.fitting.result import Fit

_FORMULA = re.compile(r"^(?![+-]?[\d.]+(?:[eE][+-]?\d+)?$)(?=\s*[=+\-@]|[\t\r])")


def _inert(column: pd.Series) -> pd.Series:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe, and whole numbers lose their ".0"."""
    if pd.api.types.is_float_dtype(column):
        known = column.dropna()
        return column.astype("Int64") if ((known % 1 == 0) & (known.abs() < 2**53)).all() else column
    if pd.api.types.is_numeric_dtype(column):
        return column
    return column.astype("category").map(lambda cell: _FORMULA.sub("'", str(cell)), na_action="ignore")


def to_csv(table: pd.DataFrame, *, index: bool = True) -> str:
    flat = table.reset_index(allow_duplicates=True) if index else table
    safe = pd.concat([_inert(flat.iloc[:, j]) for j in range(flat.shape[1])], axis=1)
    return safe.to_csv(index=False, header=[_FORMULA.sub("'", str(name)) for name in flat], lineterminator="\n")


def with_clusters(fit: Fit, frame: pd.DataFrame) -> pd.DataFrame:
    """The user's rows, each followed by its cluster and its probabilities. No column of theirs is replaced."""
    probabilities = fit.predict_proba(frame)
    added = probabilities.round(6).add_prefix("probability_")
    added.insert(0, "cluster", probabilities.to_numpy().argmax(1) + 1)
    while added.columns.isin(frame.columns).any():
        added = added.add_prefix("new_")
    return pd.concat([frame, added], axis=1)
