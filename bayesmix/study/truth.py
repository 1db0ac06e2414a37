"""A data set with what is true of it, and how an answer is scored against that."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesmix.errors import DataError
from bayesmix.fitting.result import Fit
from bayesmix.model.density import NOISE, most_probable


@dataclass(frozen=True, eq=False)
class DataSet:
    """What a generator may return. Selectors see only the table, so the truth cannot be modelled by mistake.

    Attributes:
        table: A DataFrame.
        labels: Each row's true cluster, against which every partition is scored as `ari`.
        parameters: Anything else that is true, for the study's `measures`.

    Examples:
        >>> import pandas as pd
        >>> DataSet(pd.DataFrame({"x": [0.1, 5.2]}), labels=[1, 2]).labels
        [1, 2]
    """

    table: Any
    labels: Any = None
    parameters: Any = None

    def __post_init__(self) -> None:
        if self.labels is not None and np.shape(self.labels) != (len(self.table),):
            raise DataError(f"The true labels have shape {np.shape(self.labels)} for {len(self.table):,} rows.")

    @classmethod
    def of(cls, generated: Any) -> "DataSet":
        """From a data set, a tuple of its fields, or a table alone."""
        return (
            generated
            if isinstance(generated, cls)
            else cls(*generated)
            if isinstance(generated, tuple)
            else cls(generated)
        )


def labels_of(fit: Fit) -> np.ndarray:
    """For every row of its table. Those that are noise, or did not enter the fit, have `NOISE`."""
    table = fit.rows()
    labels = np.full(len(table.frame), NOISE)
    labels[table.positions] = most_probable(fit.density.responsibilities(table.values))
    return labels


def count_clusters(labels: np.ndarray) -> int:
    """A missing label is noise, and so is -1, as in scikit-learn."""
    return sum(label != NOISE for label in pd.Series(labels).dropna().unique().tolist())


def adjusted_rand(truth: Any, labels: np.ndarray) -> float:
    """Hubert and Arabie's (1985) index. The rows without a label count as one more cluster."""
    from sklearn.metrics import adjusted_rand_score

    return round(float(adjusted_rand_score(*(pd.factorize(np.asarray(own))[0] for own in (truth, labels)))), 6)
