"""`posterior_k`: the posterior over the number of clusters."""

from dataclasses import dataclass
from math import ceil
from typing import Unpack

import numpy as np
import pandas as pd

from bayesmix.errors import DataError, check_limit, check_whole, listing
from bayesmix.families.prior import Prior
from bayesmix.fitting.display import Block, Displayed
from bayesmix.fitting.estimation import fit_each_k
from bayesmix.fitting.sampling import conjugate_rows, with_bends_held
from bayesmix.fitting.settings import Settings
from bayesmix.fitting.specifying import ModelOptions, specify
from bayesmix.inference.blocks import spare_width
from bayesmix.inference.em.queue import complete
from bayesmix.inference.em.starts import random_centres
from bayesmix.inference.mcmc import gibbs
from bayesmix.inference.mcmc.telescoping import Telescoping, arrangements
from bayesmix.model.column_priors import with_column_priors
from bayesmix.model.specification import Specification
from bayesmix.table.rows import Table

_MOST_DISTANCE = 0.15
_FIRST_DRAWS = 2000
_MOST_DRAWS = (8000, 32_000)  # on a large table, and on a small one
_SMALL = 100_000  # rows times features


@dataclass(frozen=True, eq=False, repr=False)
class PosteriorK(Displayed):
    """The posterior over the number of clusters that hold rows."""

    draws: np.ndarray  # (chains, draws); the first half of the chains started from one cluster, the rest from max_k
    max_k: int

    def _shares(self, draws: np.ndarray) -> pd.Series:
        counts = np.bincount(draws.ravel(), minlength=self.max_k + 1)[1:]
        return pd.Series(counts / draws.size, pd.RangeIndex(1, self.max_k + 1, name="k"), name="probability")

    @property
    def probabilities(self) -> pd.Series:
        """The probability of each K."""
        return self._shares(self.draws)

    @property
    def mode(self) -> int:
        """The most probable K."""
        return int(self.probabilities.idxmax())

    def credible_set(self, probability: float = 0.95) -> list[int]:
        """The fewest K that hold this much probability."""
        if not 0 < probability <= 1:
            raise DataError(f"probability must lie between 0 and 1, not {probability!r}.")
        ranked = self.probabilities.sort_values(ascending=False, kind="stable")
        return sorted(ranked.index[: np.searchsorted(ranked.cumsum(), probability - 1e-12) + 1].tolist())

    @property
    def by_start(self) -> pd.DataFrame:
        """The probabilities from the chains that started at each end."""
        below, above = np.split(self.draws, 2)
        return pd.DataFrame({"from below": self._shares(below), "from above": self._shares(above)})

    @property
    def disagreement(self) -> float:
        """The total variation distance between the two ends' chains: 0 if they agree, 1 if they never meet."""
        return float(self.by_start.diff(axis=1).iloc[:, 1].abs().sum() / 2)

    @property
    def converged(self) -> bool:
        """Whether the chains from the two ends agree."""
        return self.disagreement <= _MOST_DISTANCE

    @property
    def notes(self) -> list[str]:
        notes = []
        if not self.converged:
            notes.append(
                f"After {self.draws.shape[1]:,} draws, the chains from below and from above disagree (distance "
                f"{self.disagreement:.2f}), so these probabilities are rough."
            )
        if self.max_k in self.credible_set():
            notes.append(
                f"The posterior reaches max_k = {self.max_k}: raise it, or suspect that the model does not fit."
            )
        return notes

    def paragraphs(self) -> list[Block]:
        table = pd.concat([self.probabilities, self.by_start], axis=1)
        return [
            f"The most probable number of clusters is {self.mode}, and the 95% credible set is "
            f"{{{listing(self.credible_set(), 50)}}}.",
            table[table["probability"] > 0],
            self.notes,
        ]


def posterior_k(
    data: object,
    *,
    max_k: int = 12,
    prior: Prior | None = None,
    draws: int | None = None,
    seed: int = 0,
    **options: Unpack[ModelOptions],
) -> PosteriorK:
    """The posterior over the number of clusters, from two chains started at one cluster and two at `max_k`.

    Args:
        data: A DataFrame, described by the keywords of `select`. `structure=selection.best.structure` gives the
            posterior under a learned structure. A transform that is to be learned is held at its estimate.
        max_k: The most components that the prior allows.
        prior: The prior of the clusters' parameters. Its `proportions` is not used: here that is 1.
        draws: The sweeps kept from each chain, after half as many again. By default 2,000, doubled while
            the two ends disagree, up to 32,000, or 8,000 on a large table.
        seed: Seeds the chains.

    Returns:
        A `PosteriorK`.

    Raises:
        DataError: If the table cannot be used, under survey weights, and with covariates.

    Examples:
        >>> import numpy as np
        >>> import bayesmix as bm
        >>> rng = np.random.default_rng(0)
        >>> data = bm.study.generate(rng, n=300, k=3, n_normal=2, n_categorical=2, separation="well")
        >>> bm.posterior_k(data).mode
        3
    """
    check_whole("max_k", max_k, 2)
    check_limit("clusters", max_k, "Lower `max_k`.")
    check_whole("draws", 1 if draws is None else draws)
    check_whole("seed", seed, 0)
    table, specification = specify(data, **options)
    if specification.mixture.bends:
        (fits,) = complete([fit_each_k(table, specification, list(range(1, max_k + 1)), Settings(seed=seed))])
        specification = with_bends_held(fits.best).specification
    return count_clusters(table, specification, max_k, (prior or Prior()).checked(), draws, seed)


def count_clusters(
    table: Table, specification: Specification, max_k: int, prior: Prior, draws: int | None, seed: int
) -> PosteriorK:
    """The work of `posterior_k` on a prepared table."""
    specification = with_column_priors(specification, prior, table.schema.levels)
    mixture, values = specification.mixture, conjugate_rows(table, specification, "The posterior over K")
    n, width, rng = values.shape[1], spare_width(max_k), np.random.default_rng(seed)
    features = mixture.features(values[:, rng.permutation(n)[:4096]]).T
    starts = np.zeros((4, width, mixture.width))
    starts[:2, 0] = n * features.mean(0)
    starts[2:, :max_k] = n / max_k * random_centres(features, np.ones(len(features)), 2, max_k, rng)
    starts = np.asarray(mixture.started(starts))
    sampler = Telescoping.on(mixture, prior, values, starts[0], arrangements=arrangements(max_k, width))

    length, (on_large, on_small) = draws or _FIRST_DRAWS, _MOST_DRAWS
    most = draws or (on_small if n * mixture.width <= _SMALL else on_large)
    state, _ = gibbs.run(sampler, sampler.state_at(starts, gibbs.key_from(seed)), ceil(length / 2))
    while True:
        state, filled = gibbs.run(sampler, state, length)
        if (result := PosteriorK(np.maximum(filled, 1), int(max_k))).converged or length >= most:
            return result
        length *= 2
