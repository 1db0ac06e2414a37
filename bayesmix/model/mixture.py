"""A mixture: a membership model and the families of a table's columns."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import jax
import numpy as np

from bayesmix.families.arrays import IMPOSSIBLE, Array, Parameters, choose, namespace, pytree, softmax
from bayesmix.families.base import LEAST_ROWS, Entry, Family, Part, Site
from bayesmix.families.prior import Prior
from bayesmix.model.membership import Membership

type Theta = dict[str, Parameters]
"""The parameters of every part, by the part's name."""

FEW_ROWS = 10
"""A cluster that estimates a variance from fewer expected rows than this may be spurious."""


def reorder(theta: Theta, order: Array) -> Theta:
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
    return np.ones(max(len(array) for array in jax.tree.leaves(theta)), bool)


@pytree
class Mixture:
    """The structure of a model, for any number of clusters. It holds no parameters and no rows."""

    membership: Membership
    families: tuple[Family, ...]

    @property
    def parts(self) -> tuple[Part, ...]:
        return (self.membership, *self.families)

    @property
    def width(self) -> int:
        return sum(part.width for part in self.parts)

    def n_parameters(self, k: int) -> int:
        return sum(part.n_parameters(k) for part in self.parts)

    @property
    def per_cluster(self) -> int:
        """The number of a cluster's own parameters, r, without its proportion."""
        return sum(family.n_parameters(2) - family.n_parameters(1) for family in self.families)

    def features(self, values: Array, dtype: Any = float) -> Array:
        blocks = [part.features(values).astype(dtype) for part in self.parts]
        return namespace(*blocks).concatenate(blocks)

    def constant(self, values: Array) -> Array:
        return sum(family.constant(values) for family in self.families)

    def natural(self, theta: Theta, active: Array) -> Array:
        membership, *families = (part.natural(theta[part.name]) for part in self.parts)
        xp = namespace(membership, active, *families)
        spare = ~active[..., None] & (np.arange(self.membership.width) == 0)
        return xp.concatenate([xp.where(spare, IMPOSSIBLE, membership), *families], -1)

    def split(self, statistics: Array) -> list[Array]:
        """The statistics of each part."""
        return namespace(statistics).split(statistics, np.cumsum([part.width for part in self.parts])[:-1], -1)

    def m_step(
        self, statistics: Array, previous: Theta, prior: Prior | None, active: Array, rows: tuple[Array, Array]
    ) -> Theta:
        """The M-step: the maximum likelihood, or with a prior the conjugate posterior's mode."""
        sizes, *blocks = self.split(statistics)
        theta = {"membership": self.membership.m_step(sizes, previous.get("membership", {}), prior, active, rows)}
        for family, block in zip(self.families, blocks, strict=True):
            theta[family.name] = family.m_step(block, previous.get(family.name, {}), prior, active)
        return theta

    def declare(self, site: Site, prior: Prior, active: Array) -> Theta:
        """State the prior, with sites named `part.parameter`."""

        def prefixed(prefix: str, name: str, distribution: Any) -> Array:
            return site(f"{prefix}.{name}", distribution)

        return {part.name: part.declare(partial(prefixed, part.name), prior, active) for part in self.parts}

    def log_prior(self, theta: Theta, prior: Prior, active: Array) -> Array:
        """The prior's log-density at one set of parameters, up to a constant if there are spare clusters."""
        terms = []

        def score(site: str, distribution: Any) -> Array:
            part, name = site.split(".")
            term = distribution.log_prob(theta[part][name])
            if term.shape[:1] == active.shape:
                term = jax.numpy.where(active, term.reshape(len(active), -1).sum(1), 0.0)
            terms.append(term.sum())
            return theta[part][name]

        self.declare(score, prior, active)
        return sum(terms)

    def posterior(self, theta: Theta, values: Array, active: Array | None = None) -> tuple[Array, Array]:
        """The E-step: responsibilities (..., clusters, rows), and each row's log-likelihood (..., rows)."""
        active = all_active(theta) if active is None else active
        responsibilities, log_total = softmax(self.natural(theta, active) @ self.features(values), -2)
        normaliser = self.membership.log_normaliser(theta["membership"], values, active)
        return responsibilities, log_total - normaliser + self.constant(values)

    def responsibilities(self, theta: Theta, values: Array) -> Array:
        """The first result of `posterior`, in little memory however many rows there are."""
        return np.concatenate([self.posterior(theta, values[:, rows])[0] for rows in self.slices(values.shape[1])], 1)

    def log_likelihoods(self, theta: Theta, values: Array) -> Array:
        """The second result of `posterior`, in little memory."""
        return np.concatenate([self.posterior(theta, values[:, rows])[1] for rows in self.slices(values.shape[1])])

    def slices(self, n: int, batch: int = 1) -> Iterator[slice]:
        """Cover `n` rows in pieces whose features, and `batch` numbers per row, take a few megabytes."""
        step = max(2**19 // max(self.width, batch), 16)
        return (slice(start, start + step) for start in range(0, max(n, 1), step))

    def simulate(self, theta: Theta, template: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """Draw rows with the covariates and missing cells of `template`. Returns values and clusters."""
        logits = self.membership.natural(theta["membership"]) @ self.membership.features(template)
        clusters = choose(softmax(logits, 0)[0].T, rng)
        values = template.copy()
        for family in self.families:
            values[family.columns] = family.simulate(theta[family.name], clusters, rng)
        values[np.isnan(template)] = np.nan
        return values, clusters

    def entries(self) -> list[Entry]:
        """The names of the last axis of `profile`, in the order of the table's columns."""
        return sorted((entry for family in self.families for entry in family.entries()), key=lambda e: e.column)

    def heaps(self) -> dict[int, float]:
        """The value at which each hurdle column has its heap, by the column's position."""
        return {entry.column: entry.at for entry in self.entries() if entry.at is not None}

    def entry_order(self) -> Array:
        """What sorts the families' entries by column. A kernel cannot work this out, and must be given it."""
        return np.argsort([entry.column for family in self.families for entry in family.entries()], kind="stable")

    def profile(self, theta: Theta, order: Array = None) -> Array:
        """The families' parameters in the user's units, as (..., clusters, entries)."""
        order = self.entry_order() if order is None else order
        blocks = [family.profile(theta[family.name]) for family in self.families]
        return namespace(*blocks).concatenate(blocks, -1)[..., order]

    def unobserved(self, statistics: Array) -> Array:
        """Which entries of `profile` no row bears on, so that their estimates mean nothing."""
        blocks = zip(self.families, self.split(statistics)[1:], strict=True)
        rows = np.concatenate([family.rows_behind_entries(block) for family, block in blocks], -1)
        return rows[..., self.entry_order()] < LEAST_ROWS

    def tiny(self, statistics: Array, active: Array) -> Array:
        """Which clusters estimate a variance from too few rows."""
        blocks = zip(self.families, self.split(statistics)[1:], strict=True)
        rows = np.concatenate([family.rows_behind_variances(block) for family, block in blocks], -1)
        # A cluster with no row at all in a column, such as non-smokers' cigarettes, has no variance there to exploit.
        rows = np.where(rows < LEAST_ROWS, statistics[..., :1], rows).min(-1, initial=np.inf)
        return active & (rows < FEW_ROWS) & (active.sum(-1, keepdims=True) > 1)

    def tiny_penalty(self, statistics: Array, active: Array, n: float) -> Array:
        """What the tiny clusters cost in ranking starts and choosing K: a cluster's BIC penalty again each."""
        return self.tiny(statistics, active).sum(-1) * (self.per_cluster + 1) / 2 * np.log(n)
