"""A mixture: a membership model, the families of a table's columns, and any noise and learned transforms."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Self

import jax
import numpy as np

from bayesmix.families.arrays import (
    IMPOSSIBLE,
    Active,
    Array,
    ByClusterAndRow,
    ByRow,
    Features,
    Natural,
    Parameters,
    Profile,
    Statistics,
    Values,
    add_up,
    namespace,
    pytree,
    side_by_side,
    softmax,
    static,
)
from bayesmix.families.base import LEAST_ROWS, ConjugateFamily, EStep, ExponentialFamily, Family, Part, Site
from bayesmix.families.entries import Entry
from bayesmix.families.prior import Prior
from bayesmix.model.bends import Bends
from bayesmix.model.membership import Membership
from bayesmix.model.noise import Noise

type Theta = dict[str, Parameters]
"""The parameters of every part, by the part's name."""

FEW_ROWS = 10
"""A cluster that estimates a variance from fewer expected rows than this may be spurious."""


def reorder(theta: Theta, order: np.ndarray) -> Theta:
    """Take the clusters in `order`, which is (..., clusters) with the batch axes of `theta`."""

    def take(array: Array) -> Array:
        axis = order.ndim - 1
        if array.shape[axis] == 1:
            return array
        return np.take_along_axis(array, order.reshape(order.shape + (1,) * (array.ndim - order.ndim)), axis)

    return jax.tree.map(take, theta)


def as_sites(theta: Theta) -> dict[str, Array]:
    """The parameters under the names of their NumPyro sites."""
    return {f"{part}.{name}": array for part, own in theta.items() for name, array in own.items()}


def from_sites(sites: dict[str, Array]) -> Theta:
    """The inverse of `as_sites`. Sites that are not parameters are dropped."""
    theta: Theta = {}
    for part, name in (site.split(".") for site in sites if "." in site):
        theta.setdefault(part, {})[name] = sites[f"{part}.{name}"]
    return theta


def all_active(theta: Theta) -> Array:
    """The mask for one set of parameters that has no spare clusters."""
    return np.ones(len(next(iter(theta["membership"].values()))), bool)


@pytree
class Mixture:
    """The structure of a model, for any number of clusters. It holds no parameters and no rows."""

    membership: Membership
    families: tuple[Family, ...]
    noise: Noise | None = None
    bends: Bends | None = None
    stated_bends: int = static(default=0)  # each counts as a parameter, since it was chosen to fit
    safeguards: bool = static(default=True)

    @property
    def parts(self) -> tuple[Part, ...]:
        """In the order of their features."""
        return tuple(part for part in (self.membership, self.noise, *self.families, self.bends) if part)

    @property
    def is_linear(self) -> bool:
        """Whether `natural @ features` gives the responsibilities of a row that is not partial."""
        exponential = all(isinstance(family, ExponentialFamily) for family in self.families)
        return exponential and (self.membership.conjugate or not self.noise)

    def needs_e_step(self, values: Values) -> ByRow:
        """The rows that `natural @ features` does not serve."""
        return np.any([family.is_partial(values) for family in self.families], 0) | (not self.is_linear)

    @property
    def obstacle_to_gibbs(self) -> str | None:
        """What keeps this model from being conjugate, if anything does."""
        obstacles = {
            "covariates": not self.membership.conjugate,
            "a transform to be learned": self.bends,
            "a type without a conjugate prior": not all(isinstance(f, ConjugateFamily) for f in self.families),
        }
        return next((obstacle for obstacle, present in obstacles.items() if present), None)

    def bent(self, theta: Theta) -> Self:
        """With its learned transforms at these parameters."""
        return self.bends.apply(self, theta["transforms"]["bend"]) if self.bends else self

    @property
    def width(self) -> int:
        return sum(part.width for part in self.parts)

    def n_parameters(self, k: int) -> int:
        return sum(part.n_parameters(k) for part in self.parts) + self.stated_bends

    @property
    def per_cluster(self) -> int:
        """The number of a cluster's own parameters, r, without its proportion."""
        return sum(family.n_parameters(2) - family.n_parameters(1) for family in self.families)

    def features(self, values: Values, dtype: Any = float) -> Features:
        blocks = [part.features(values).astype(dtype) for part in self.parts]
        return namespace(*blocks).concatenate(blocks)

    def constant(self, values: Values) -> ByRow:
        return add_up(family.constant(values) for family in self.families)

    def natural(self, theta: Theta, active: Active) -> Natural:
        """Zero for a family that has none."""
        membership = self.membership.natural(theta["membership"])
        spare = ~active[..., None] & (np.arange(self.membership.width) == 0)
        others = [
            part.natural(theta[part.name]) if isinstance(part, ExponentialFamily | Noise) else np.zeros(part.width)
            for part in self.parts[1:]
        ]
        return side_by_side([namespace(membership, active).where(spare, IMPOSSIBLE, membership), *others])

    def log_normaliser(self, theta: Theta, values: Values, active: Active) -> ByRow:
        return self.membership.log_normaliser(theta["membership"], values, active)

    def split(self, statistics: Statistics) -> dict[str, Statistics]:
        """The statistics of each part, by its name."""
        blocks = namespace(statistics).split(statistics, np.cumsum([part.width for part in self.parts])[:-1], -1)
        return {part.name: block for part, block in zip(self.parts, blocks, strict=True)}

    def started(self, statistics: Statistics) -> Statistics:
        """Statistics from which EM can move every part."""
        if not self.noise:
            return statistics
        blocks = self.split(statistics)
        return side_by_side([*(blocks | {"noise": self.noise.started(blocks["noise"])}).values()])

    def m_step(
        self,
        statistics: Statistics,
        previous: Theta,
        prior: Prior | None,
        active: Active,
        rows: tuple[Values, ByRow] | None = None,
    ) -> Theta:
        """The M-step: the maximum likelihood, or with a prior the posterior's mode. Covariates need the `rows`."""
        blocks = self.split(statistics)
        sizes, last = blocks["membership"], previous.get("membership", {})
        theta = {"membership": self.membership.m_step(sizes, last, prior, active, rows)}
        for part in (self.noise, *self.families, self.bends):
            if part:
                theta[part.name] = part.m_step(blocks[part.name], previous.get(part.name, {}), prior, active)
        return theta

    def constrain(self, theta: Theta) -> Theta:
        return {part.name: part.constrain(theta[part.name]) for part in self.parts}

    def declare(self, site: Site, prior: Prior, active: Active) -> Theta:
        """State the prior, with sites named `part.parameter`."""

        def prefixed(prefix: str, name: str, distribution: Any) -> Array:
            return site(f"{prefix}.{name}", distribution)

        return {part.name: part.declare(partial(prefixed, part.name), prior, active) for part in self.parts}

    def log_priors(self, theta: Theta, prior: Prior, active: Active) -> dict[str, Array]:
        """Each site's prior log-density at one set of parameters, up to a constant if there are spare clusters."""
        terms = {}

        def score(site: str, distribution: Any) -> Array:
            part, name = site.split(".")
            term = distribution.log_prob(theta[part][name])
            if term.shape[:1] == active.shape:
                term = jax.numpy.where(active, term.reshape(len(active), -1).sum(1), 0.0)
            terms[site] = term.sum()
            return theta[part][name]

        self.declare(score, prior, active)
        return terms

    def log_prior(self, theta: Theta, prior: Prior, active: Active) -> Array:
        return add_up(self.log_priors(theta, prior, active).values())

    def log_joint(self, theta: Theta, values: Values, active: Active) -> ByClusterAndRow:
        """The log-density of each row together with each cluster, given that the row is not noise."""
        densities = (family.log_density(theta[family.name], values) for family in self.bent(theta).families)
        return sum(densities, self.membership.log_probabilities(theta["membership"], values, active))

    def posterior(self, theta: Theta, values: Values, active: Active | None = None) -> tuple[ByClusterAndRow, ByRow]:
        """The responsibilities, which add up to 1 less a row's probability of being noise, and its log-likelihood."""
        return self._shared_out(
            self.log_joint(theta, values, all_active(theta) if active is None else active), theta, values
        )

    def _shared_out(self, log_joint: ByClusterAndRow, theta: Theta, values: Values) -> tuple[ByClusterAndRow, ByRow]:
        responsibilities, fitted = softmax(log_joint, 0)
        if not self.noise:
            return responsibilities, fitted
        xp, ((log_kept, log_noise),) = namespace(fitted), self.noise.natural(theta["noise"])
        total = xp.logaddexp(log_kept + fitted, log_noise + self.noise.log_density(values))
        return responsibilities * xp.exp(log_kept + fitted - total), total

    def e_step(
        self, theta: Theta, active: Active, values: Values, weights: ByRow, steps: Sequence[EStep] = ()
    ) -> tuple[Statistics, Array]:
        """The expected statistics of any rows, and their log-likelihood without the constant and the normaliser.

        Any learned transforms must already stand at `theta`'s bends, as they do throughout EM. `steps` are the
        families' own E-steps, if the caller has a faster way to them.
        """
        log_prior = self.membership.log_probabilities(theta["membership"], values, active)
        steps = steps or [family.e_step(theta[family.name], values) for family in self.families]
        densities, summers = zip(*steps, strict=True)
        responsibilities, fitted = self._shared_out(sum(densities, log_prior), theta, values)
        xp, shares = namespace(responsibilities), responsibilities * weights
        blocks = [statistics(shares) for statistics in summers]
        if self.noise:
            replaced = xp.exp(log_prior) * xp.maximum(weights - shares.sum(0), 0)
            blocks, shares = [xp.stack([shares.sum(1), replaced.sum(1)], 1), *blocks], shares + replaced
        total = (fitted - self.constant(values) + self.log_normaliser(theta, values, active)) @ weights
        return side_by_side([shares @ self.membership.features(values).T, *blocks]), total

    def entries(self) -> list[Entry]:
        """The names of the last axis of `profile`, in the order of the table's columns."""
        return sorted((entry for family in self.families for entry in family.entries()), key=lambda e: e.column)

    def entry_order(self) -> Array:
        """What sorts the families' entries by column. A kernel cannot work this out, and must be given it."""
        return np.argsort([entry.column for family in self.families for entry in family.entries()], kind="stable")

    def profile(self, theta: Theta, order: Array | None = None) -> Profile:
        """The families' parameters in the user's units."""
        order = self.entry_order() if order is None else order
        return side_by_side([family.profile(theta[family.name]) for family in self.bent(theta).families])[..., order]

    def unobserved(self, statistics: Statistics) -> np.ndarray:
        """Which entries of `profile` no row bears on, so that their estimates mean nothing."""
        blocks = self.split(statistics)
        rows = side_by_side([family.rows_behind_entries(blocks[family.name]) for family in self.families])
        return np.asarray(rows)[..., self.entry_order()] < LEAST_ROWS

    def on_floor(self, theta: Theta, statistics: Statistics) -> np.ndarray:
        """Whether each cluster's spread in each modelled column ended on its floor."""
        own, floored = (
            self.split(statistics),
            np.zeros((len(statistics), sum(len(f.columns) for f in self.families)), bool),
        )
        for family in self.bent(theta).families:
            floored[:, family.columns] = family.on_floor(theta[family.name], own[family.name])
        return floored

    def has_collapsed(self, theta: Theta, statistics: Statistics, active: Active) -> Array:
        """Which of a batch of starts have a variance on its floor. Without safeguards, those have failed."""
        own = self.split(statistics)
        floored = side_by_side([family.on_floor(theta[family.name], own[family.name]) for family in self.families])
        return (floored.any(-1) & active).any(-1)

    def tiny(self, statistics: Statistics, active: Active) -> Active:
        """Which clusters estimate a variance from too few rows."""
        blocks = self.split(statistics)
        rows = side_by_side([family.rows_behind_variances(blocks[family.name]) for family in self.families])
        # A cluster with no row at all in a column, such as non-smokers' cigarettes, has no variance there to exploit.
        rows = np.where(rows < LEAST_ROWS, statistics[..., :1], rows).min(-1, initial=np.inf)
        return active & (rows < FEW_ROWS) & (active.sum(-1, keepdims=True) > 1)

    def tiny_penalty(self, statistics: Statistics, active: Active, n: float) -> Array:
        """What the tiny clusters cost in ranking starts and choosing K: a cluster's BIC penalty again each."""
        return self.safeguards * self.tiny(statistics, active).sum(-1) * (self.per_cluster + 1) / 2 * np.log(n)
