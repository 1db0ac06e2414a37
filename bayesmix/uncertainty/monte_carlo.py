"""The error of a simulated mean."""

import numpy as np
import pandas as pd


def monte_carlo_error(rate: np.ndarray, count: int) -> np.ndarray:
    """The standard error of a share of `count` independent events."""
    return np.sqrt(rate * (1 - rate) / count)


def error_over_cells(values: pd.Series) -> float:
    """The standard error of a mean over a design's fixed cells, which are the index less its level "replication".

    A cell with one value has no variance of its own, and is given that of all the values, which is too large.
    """
    factors = [name for name in values.index.names if name != "replication"]
    is_design = 0 < len(factors) < values.index.nlevels
    within = values.groupby(level=factors, sort=False).transform("var") if is_design else values * np.nan
    return float(np.sqrt(within.fillna(values.var(ddof=0)).sum()) / len(values)) if len(values) else np.nan
