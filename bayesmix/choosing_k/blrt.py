"""`blrt`: the bootstrap likelihood-ratio test of K against K + 1 (McLachlan, 1987)."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import count

import numpy as np
import pandas as pd

from bayesmix.errors import DataError, check_whole, listing
from bayesmix.families.arrays import Rows
from bayesmix.fitting.bootstrap import bootstrap, p_value, searched
from bayesmix.fitting.display import Block, Displayed
from bayesmix.fitting.estimation import candidates, with_one_structure
from bayesmix.fitting.origin import Origin
from bayesmix.fitting.result import Fit
from bayesmix.fitting.selection import Selection
from bayesmix.inference.em.queue import Task

_REPLICATES = 99


@dataclass(frozen=True, eq=False, repr=False)
class RatioTests(Displayed):
    """For each K tested, twice the gain in log-likelihood from one more cluster, observed and replicated."""

    observed: Mapping[int, float]
    replicated: Mapping[int, np.ndarray]
    alpha: float
    origins: tuple[Origin, ...]  # of the larger fit in each test

    @property
    def table(self) -> pd.DataFrame:
        rows = {
            k: (k + 1, self.observed[k], np.quantile(null, 1 - self.alpha), p_value(self.observed[k], null), len(null))
            for k, null in self.replicated.items()
        }
        columns = ["against", "statistic", "critical_value", "p_value", "replicates"]
        return pd.DataFrame.from_dict(rows, orient="index", columns=columns).rename_axis("k")

    @property
    def _kept(self) -> list[int]:
        return [k for k, null in self.replicated.items() if p_value(self.observed[k], null) > self.alpha]

    @property
    def k(self) -> int:
        """Going up from the smallest K tested, the first that is not rejected or was not tested."""
        return next(k for k in count(min(self.observed)) if k not in self.observed or k in self._kept)

    def paragraphs(self) -> list[Block]:
        rejected = [k for k in self.observed if k not in self._kept]
        findings = [
            f"{verb} K = {listing(ks, 50)}"
            for verb, ks in (("rejects", rejected), ("does not reject", self._kept))
            if ks
        ]
        return [
            f"At {self.alpha:.0%}, the bootstrap test against one more cluster {' and '.join(findings)}.",
            self.table,
        ]


def _ratio(null: Fit, rows: Rows, seed: int) -> Task[float]:
    """Each replicate is searched as the user's table was, or the test would not be fair to either side."""
    (values, weights), (smaller, larger) = rows, (yield from searched(null, rows, [null.k, null.k + 1], seed))
    return 2 * (larger.log_likelihoods(values) - smaller.log_likelihoods(values)) @ weights


def _cannot_reject(observed: float, alpha: float, replicated: np.ndarray) -> bool:
    """Whatever the other replicates would give (Besag and Clifford, 1991)."""
    return bool((replicated >= observed).sum() >= 2 * alpha * (_REPLICATES + 1))


def blrt(
    selection: Selection,
    *,
    k: Iterable[int] | int | None = None,
    replicates: int | None = None,
    alpha: float = 0.05,
    seed: int = 0,
    progress: bool = True,
) -> RatioTests:
    """Test K against K + 1 on tables drawn from the fit at K, with the user's pattern of missing cells.

    Args:
        selection: Maximum-likelihood fits. The replicates are fitted with its `starts` and `tol`.
        k: The K to test. By default each in turn, until one is not rejected.
        replicates: The number of tables for each test. By default 99, or fewer once the p-value is sure to be
            above twice `alpha`.
        alpha: The level of each test.
        seed: Seeds the tables.
        progress: Whether to show a progress bar.

    Returns:
        A result with `table`, and `k`: the first K that is not rejected.

    Raises:
        DataError: If a fit at K + 1 is lacking, with a prior, under survey weights, and if the replicates are too few
            for `alpha`.

    Examples:
        >>> import numpy as np
        >>> import bayesmix as bm
        >>> rng = np.random.default_rng(0)
        >>> data = bm.study.generate(rng, n=300, k=3, n_normal=2, n_categorical=2, separation="well")
        >>> selection = bm.select(data, range(1, 5))
        >>> bm.blrt(selection, replicates=19).k
        3
    """
    fits = with_one_structure(selection).fits
    testable = [size for size in fits if size + 1 in fits]
    asked = testable if k is None else candidates(k)
    if not asked or set(asked) - set(testable):
        raise DataError(f"Testing K needs the fits at K and K + 1, and this selection has {listing(fits, 50)}.")
    if selection.stated.settings.prior is not None:
        raise DataError("The likelihood-ratio test needs maximum-likelihood fits. Select without a `prior`.")
    check_whole("replicates", most := _REPLICATES if replicates is None else replicates)
    if not 1 / (most + 1) <= alpha < 1:
        raise DataError(f"With {most} replicates no p-value can be as low as alpha = {alpha}. Use more.")
    observed, replicated = {}, {}
    for size in asked:
        observed[size] = 2 * (fits[size + 1].log_likelihood - fits[size].log_likelihood)
        is_settled = partial(_cannot_reject, observed[size], alpha) if replicates is None else None
        replicated[size] = bootstrap(fits[size], partial(_ratio, fits[size]), most, seed, progress, is_settled)
        if k is None and p_value(observed[size], replicated[size]) > alpha:
            break
    return RatioTests(observed, replicated, alpha, tuple(fits[size + 1].origin for size in observed))
