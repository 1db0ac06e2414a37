"""Normal columns in the search: within a cluster, each is regressed on some earlier ones and on categories."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from bayesmix.families.arrays import TINY, outer
from bayesmix.families.base import Variable
from bayesmix.families.transforms import Transforms
from bayesmix.families.units import Units
from bayesmix.learning import costs, forms
from bayesmix.learning.completion import Gaps
from bayesmix.learning.forms import Form, Local
from bayesmix.learning.parents import Links, Moments, choose_parents
from bayesmix.model.bends import INSIDE

_GRID = (0.0, -6.0, -3.0, 2.0, 4.0, 6.0, 9.0)  # bends to try; a long right tail is the commoner
_MOST_CELLS = 64  # in the joint table of the categorical parents, over which a row with gaps is summed
_FINEST = 0.03
"""The least sd that counts, relative to a column's. Beyond it lie identities, such as a ratio of two other columns."""

_COARSEST = 0.3  # the most that it may be of the sd within the clusters
_NORMAL_IQR = 1.35


class Scale(NamedTuple):
    """The columns at some bends."""

    bends: np.ndarray
    units: Units
    terms: np.ndarray  # (terms, rows), zero in the gaps
    jacobians: np.ndarray  # (d, rows): the logarithm of each transform's slope
    constant: np.ndarray  # (rows,)


class State(NamedTuple):
    """A structure with its estimates, and what they say of the rows."""

    scale: Scale
    parents: np.ndarray  # (d, terms)
    forms: np.ndarray
    least: np.ndarray  # (clusters, d)
    weights: np.ndarray  # (clusters or 1, d, terms), which take the terms to the residuals
    variance: np.ndarray  # (clusters, d)
    terms: np.ndarray  # (clusters or 1, terms, rows), with each gap at its conditional mean
    uncertainty: np.ndarray | None  # of those means
    residuals: np.ndarray  # (clusters, d, rows)
    log_density: np.ndarray  # (clusters, rows)


@dataclass(frozen=True, eq=False)
class Graph:
    """Some numeric columns, with all that the search may do to them. A hurdle column stands here without its spike."""

    variables: list[Variable]
    cells: np.ndarray
    contrasts: np.ndarray  # of the categorical columns that may be parents
    links: Links
    allowed_forms: np.ndarray
    may_bend: np.ndarray
    must_bend: np.ndarray
    given: np.ndarray  # columns that are only parents here, since a block has their density

    @property
    def d(self) -> int:
        return len(self.variables)

    @cached_property
    def observed(self) -> np.ndarray:
        return ~np.isnan(self.cells)

    @cached_property
    def linkable(self) -> np.ndarray:
        return self.links.allowed.any(1) | self.links.allowed[:, : self.d].any(0)

    @cached_property
    def _gaps(self) -> Gaps | None:
        return Gaps.of(~self.observed & self.linkable[:, None])

    @cached_property
    def _counted(self) -> np.ndarray | None:
        """Which residuals enter the density, unless all do. A gap in a column that cannot be linked is left out."""
        counted = np.where(self.observed, ~self.given[:, None], self.linkable[:, None])
        return None if counted.all() else counted

    @cached_property
    def unbent(self) -> Scale:
        """At the bends that the user stated, and otherwise at zero."""
        return self.scaled(np.array([variable.bend or 0.0 for variable in self.variables]))

    @cached_property
    def units(self) -> Units:
        return Units.of(self.variables)

    @cached_property
    def _finest(self) -> np.ndarray:
        """Every bend keeps the quartiles in place."""
        x = np.where(self.observed, self.unbent.terms[: self.d], np.nan)
        quartiles = np.nanquantile(x, [0.25, 0.75], 1)
        return (_FINEST * (quartiles[1] - quartiles[0]) / _NORMAL_IQR) ** 2

    @cached_property
    def _transforms(self) -> Transforms:
        return Transforms.of(self.variables)

    @cached_property
    def most_bend(self) -> np.ndarray:
        return INSIDE * np.asarray(self._transforms.most_bend)

    @cached_property
    def grid(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Some bends (options, d) from none to the strongest, with the columns and their Jacobians at each."""
        scales = [self.scaled(np.clip(bend, -self.most_bend, self.most_bend)) for bend in _GRID]
        bends, _, terms, jacobians, _ = map(np.array, zip(*scales, strict=True))
        return bends, terms[:, : self.d], jacobians

    def conditioned_on(self, given: np.ndarray) -> Self:
        """The graph of the other columns, given these."""
        links = self.links._replace(
            allowed=self.links.allowed & ~given[:, None], depth=np.where(given, -1, self.links.depth)
        )
        return replace(self, links=links, may_bend=self.may_bend & ~given, given=given)

    def scaled(self, bends: np.ndarray) -> Scale:
        transforms = replace(self._transforms, bend=bends)
        known = np.where(self.observed.T, self.cells.T, transforms.start)
        plain = replace(self.units, transforms=None)
        jacobians = np.asarray(transforms.log_slope(known)).T * self.observed
        x = plain.standardise(transforms.forward(known).T)[1] * self.observed
        constant = np.asarray(plain.constant(self.cells)) + jacobians.sum(0)
        return Scale(bends, replace(plain, transforms=transforms), np.vstack([x, self.contrasts]), jacobians, constant)

    def moments(self, state: State, shares: np.ndarray) -> Moments:
        rows, weighted = shares.sum(1) + TINY, state.terms * shares[:, None]
        means = weighted.sum(2) / rows[:, None]
        scatter = weighted @ state.terms.mT - rows[:, None, None] * outer(means, means)
        if self._gaps and state.uncertainty is not None:
            self._gaps.add_uncertainty(scatter, state.uncertainty, shares)
        return Moments(rows, means, scatter)

    def _alone(self, scale: Scale, shares: np.ndarray) -> Local:
        """Each column by itself, on the rows that have it."""
        x, rows = scale.terms[: self.d], shares @ self.observed.T + TINY
        means = shares @ x.T / rows
        return Local(rows, means[..., None], (shares @ (x * x).T - rows * means**2)[..., None, None])

    def _local(
        self, scale: Scale, moments: Moments, parents: np.ndarray, shares: np.ndarray
    ) -> tuple[Local, np.ndarray]:
        """With the position of each of a column's terms, which is one past the last where it has fewer."""
        each, size = np.arange(self.d), parents.shape[1]
        places = np.sort(np.where(parents, np.arange(size), size), 1)[:, : parents.sum(1).max()]
        places = np.column_stack([places, each])
        valid, used = places.clip(max=size - 1), places < size
        local = Local(
            moments.rows[:, None].repeat(self.d, 1),
            moments.means[:, valid] * used,
            moments.scatter[:, valid[:, :, None], valid[:, None]] * outer(used, used),
        )
        if (apart := ~(self.observed.all(1) | parents.any(1) | parents[:, : self.d].any(0))).any():
            rows, means, scatter = (array[:, apart] for array in self._alone(scale, shares))
            local.rows[:, apart], local.means[:, apart, -1:], local.scatter[:, apart, -1:, -1:] = rows, means, scatter
        return local, places

    def least(self, scale: Scale, shares: np.ndarray) -> np.ndarray:
        """The least variances that count. Clusters that lie far apart must not hide the detail within them."""
        alone = self._alone(scale, shares)
        within = alone.scatter.sum(0)[:, 0, 0] / alone.rows.sum(0)
        of_ties = scale.units.least_variance(alone.means[..., 0])
        of_identities = np.minimum(self._finest, _COARSEST**2 * within)
        return np.maximum(of_ties, of_identities)

    def start(self, scale: Scale, shares: np.ndarray) -> State:
        """Independent columns in these clusters."""
        local, none = self._alone(scale, shares), np.zeros_like(self.links.allowed)
        own = np.where(self.allowed_forms[: Form.OWN_SLOPES], np.arange(Form.OWN_SLOPES)[:, None], 0).max(0)
        least = self.least(scale, shares)
        found = forms.estimate(local, least, own)
        return self._e_step(scale, none, own, least, found, np.arange(self.d)[:, None])

    def refit(self, state: State, shares: np.ndarray) -> State:
        """A step of EM in the same structure."""
        local, places = self._local(state.scale, self.moments(state, shares), state.parents, shares)
        found = forms.estimate(local, state.least, state.forms)
        return self._e_step(state.scale, state.parents, state.forms, state.least, found, places)

    def restructure(self, state: State, scale: Scale, shares: np.ndarray, rival: np.ndarray) -> State:
        """A step of EM that chooses the parents and forms again, on a new scale. The `rival` parents stay if better."""
        terms = scale.terms[None]
        if self._gaps:
            is_known = np.pad(self.observed, [(0, len(self.contrasts)), (0, 0)], constant_values=True)
            terms = np.where(is_known, terms, state.terms)
        moments = self.moments(state._replace(terms=terms), shares)
        least = self.least(scale, shares)
        chosen, options = choose_parents(moments, self.links, least.max(0), _MOST_CELLS), []
        for parents in [chosen, rival] if rival.any() and (rival != chosen).any() else [chosen]:
            local, places = self._local(scale, moments, parents, shares)
            found, allowed = forms.estimate(local, least), self.allowed_forms.copy()
            allowed[Form.OWN_SLOPES] &= ~parents[:, self.d :].any(1)
            scores = np.where(allowed, forms.scores(local, found, parents.sum(1)), -np.inf)
            total = scores.max(0).clip(-1e30).sum() - len(self.effects(parents)) * costs.naming(self.links.candidates)
            options.append((total, parents, scores.argmax(0), found, places))
        _, parents, best, found, places = max(options, key=lambda option: option[0])
        return self._e_step(scale, parents, best, least, found, places)

    def _e_step(
        self,
        scale: Scale,
        parents: np.ndarray,
        chosen: np.ndarray,
        least: np.ndarray,
        found: forms.Estimates,
        places: np.ndarray,
    ) -> State:
        each, k = np.arange(self.d), len(least)
        own, location, variance, _ = (array[chosen, :, each].swapaxes(0, 1) for array in found)
        weights = np.zeros((k if Form.OWN_SLOPES in chosen else 1, self.d, parents.shape[1] + 1))
        weights[:, each[:, None], places] = own[: len(weights)]
        weights, terms = weights[..., :-1], scale.terms[None]
        residuals = weights @ scale.terms - location[..., None]
        log_density, uncertainty = np.tile(scale.constant, (k, 1)), None
        if gaps := self._gaps:
            pulled = weights[..., : self.d].mT / variance[:, None]
            precision, pull = pulled @ weights[..., : self.d], pulled @ residuals[..., gaps.rows]
            means, uncertainty, volume = gaps.complete(precision, pull)
            terms = terms.repeat(k, 0)
            terms[:, : self.d, gaps.rows] += means
            residuals[..., gaps.rows] += weights[..., : self.d] @ means
            log_density[:, gaps.rows] += volume
        if self._counted is None:
            log_density -= np.log(variance).sum(1, keepdims=True) / 2
        else:
            residuals *= self._counted
            log_density -= np.log(variance) @ self._counted / 2
        log_density -= (0.5 / variance[:, None] @ (residuals * residuals))[:, 0]
        return State(scale, parents, chosen, least, weights, variance, terms, uncertainty, residuals, log_density)

    def n_parameters(self, state: State) -> int:
        counts = forms.n_parameters(len(state.variance), state.parents.sum(1))
        return int(counts[state.forms, np.arange(self.d)] @ ~self.given + np.count_nonzero(state.scale.bends))

    def is_fixed(self, state: State) -> np.ndarray:
        """Which columns have next to nothing left in some cluster, given their numeric parents."""
        return (state.variance <= state.least).any(0) & state.parents[:, : self.d].any(1)

    def floors(self, state: State) -> dict[int, float]:
        """The least sd of each column that its parents nearly fix, by position in the table."""
        fixed = np.flatnonzero(self.is_fixed(state))
        return {int(self.links.owner[j]): float(state.least[:, j].min() ** 0.5) for j in fixed}

    def effects(self, parents: np.ndarray) -> list[tuple[int, int]]:
        """Each parent and child, by position in the table."""
        child, parent = self.links.owner[np.array(np.nonzero(parents))].tolist()
        return list(dict.fromkeys(zip(parent, child, strict=True)))
