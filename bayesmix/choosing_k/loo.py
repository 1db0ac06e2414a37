"""`loo`: how well each K predicts a row that it has not seen."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesmix.errors import check_whole
from bayesmix.families.prior import Prior
from bayesmix.fitting.display import Block, Displayed
from bayesmix.fitting.selection import Selection
from bayesmix.fitting.short_runs import Draws, short_run
from bayesmix.inference.mcmc.psis import leave_one_out
from bayesmix.inference.runtime import in_threads

_GOOD_PARETO_K = 0.7


@dataclass(frozen=True, eq=False, repr=False)
class Loo(Displayed):
    """PSIS-LOO at each K."""

    pointwise: Mapping[int, np.ndarray]  # each K's elpd and Pareto k, as (2, distinct rows)
    frequencies: np.ndarray

    @property
    def table(self) -> pd.DataFrame:
        """`elpd` and its `se`, its difference from the best and that difference's `dse`, and the unreliable rows."""
        elpd, pareto_k = np.stack(list(self.pointwise.values()), 1)
        counts = self.frequencies
        differences = elpd - elpd[(elpd @ counts).argmax()]

        def error(terms: np.ndarray) -> np.ndarray:
            squares = (terms - np.average(terms, 1, counts)[:, None]) ** 2 @ counts
            return np.sqrt(squares / (1 - 1 / counts.sum()))

        columns = {
            "elpd": elpd @ counts,
            "se": error(elpd),
            "elpd_diff": differences @ counts,
            "dse": error(differences),
            "high_pareto_k": ((pareto_k > _GOOD_PARETO_K) @ counts).astype(int),
        }
        return pd.DataFrame(columns, pd.Index(list(self.pointwise), name="k"))

    @property
    def k(self) -> int:
        """The smallest K within one standard error of the best. Prediction is nearly flat beyond the true K."""
        table = self.table
        return int(table.index[table["elpd_diff"] + table["dse"] >= 0][0])

    def paragraphs(self) -> list[Block]:
        return [f"The smallest K that predicts within one standard error of the best is {self.k}.", self.table]


def score_rows(draws: Draws) -> np.ndarray:
    """The elpd and Pareto k of each distinct row, one block of rows at a time."""
    blocks = draws.log_likelihoods(draws.fit.rows().distinct[0])
    return np.concatenate([leave_one_out(block) for block in blocks], 1)


def loo(selection: Selection, *, prior: Prior | None = None, draws: int = 1000, seed: int = 0) -> Loo:
    """Leave-one-out cross-validation at each K. A row of frequency f counts as f rows, each left out singly.

    Returns:
        A result with `table`, and `k`: the smallest K within one standard error of the best.

    Raises:
        DataError: Under survey weights.

    Examples:
        >>> import numpy as np
        >>> import bayesmix as bm
        >>> rng = np.random.default_rng(0)
        >>> data = bm.study.generate(rng, n=300, k=3, n_normal=2, n_categorical=2, separation="well")
        >>> selection = bm.select(data, range(1, 5))
        >>> bm.loo(selection).k
        3
    """
    check_whole("draws", draws, 100)
    scores = in_threads(lambda fit: score_rows(short_run(fit, prior, seed, draws)), selection.fits.values())
    return Loo(dict(zip(selection.fits, scores, strict=True)), selection.stated.rows().distinct[1])
