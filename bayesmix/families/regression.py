"""Normal columns with direct effects: each is regressed on its parents, with slopes that the clusters share or not.

What the slopes leave is modelled by ordinary normal families, the *blocks*, with their own floors and priors. The
categorical parents, and any columns tied to them, form one log-linear table.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from bayesmix.families.arrays import (
    IMPOSSIBLE,
    TINY,
    Active,
    Array,
    ByClusterAndRow,
    ByRow,
    Features,
    Natural,
    Parameters,
    Profile,
    Random,
    Statistics,
    Values,
    add_up,
    computed_once,
    namespace,
    outer,
    pytree,
    side_by_side,
    static,
    symmetric,
    upper_triangle,
)
from bayesmix.families.base import LEAST_ROWS, ConjugateFamily, EStep, Site, Variates, has_part_of
from bayesmix.families.common import in_common
from bayesmix.families.entries import MEAN, SD, Entry, Quantity, Term
from bayesmix.families.gaps import Completion, condition, draw_normal
from bayesmix.families.log_linear import LogLinear
from bayesmix.families.normal import Normal
from bayesmix.families.prior import Prior
from bayesmix.families.units import Units

SLOPE = Quantity("slope")
_SHARED, _VARYING = "slopes", "varying_slopes"

_DAMPING = 1e-7  # holds a slope where it is if its parent is constant within every cluster, and moves no optimum


def _prefixed(prefix: str, parameters: Parameters) -> Parameters:
    return {f"{prefix}_{name}": array for name, array in parameters.items()}


def _own(prefix: str, parameters: Parameters) -> Parameters:
    return {n.removeprefix(f"{prefix}_"): array for n, array in parameters.items() if n.startswith(f"{prefix}_")}


@pytree
class Regression(ConjugateFamily):
    """The *terms* are the d normal columns, which come first and in the blocks' order, and then indicators of levels.

    The features say which normal columns are observed, then are the table's, and then the products of 1 and the terms.
    Which effects exist is data: each is a pair of positions among the terms.
    """

    units: Units
    blocks: tuple[Normal, ...]
    table: LogLinear
    children: Array
    parents: Array
    indicators: np.ndarray  # (indicators, 2): the column's position in the user's table, and the level
    design: Array  # (indicators, cells)
    common: tuple[bool, ...] = static()  # for each block
    n_varying: int = static(default=0)  # the last effects, whose children are in no group, have a slope in each cluster

    @property
    def name(self) -> str:
        return self.table.name

    @property
    def d(self) -> int:
        return len(self.units.centre)

    @property
    def size(self) -> int:
        """Of a matrix of moments."""
        return 1 + self.d + len(self.design)

    @property
    def width(self) -> int:
        return self.d + self.table.width + self.size * (self.size + 1) // 2

    def _each_block(self) -> Iterator[tuple[ConjugateFamily, Normal, slice]]:
        """Each block as it is modelled, the normal family within it, and its place among the normal columns."""
        ends = np.cumsum([0, *(len(block.columns) for block in self.blocks)])
        for block, is_common, span in zip(self.blocks, self.common, map(slice, ends, ends[1:]), strict=True):
            yield in_common(block) if is_common else block, block, span

    def n_parameters(self, k: int) -> int:
        in_blocks = sum(family.n_parameters(k) for family, *_ in self._each_block())
        return in_blocks + self.table.n_parameters(k) + len(self.children) + (k - 1) * self.n_varying

    def _split(self, statistics: Statistics) -> tuple[Array, Statistics, Array]:
        """The rows that have each normal column, the table's statistics, and the matrix of moments."""
        observed, table, products = namespace(statistics).split(statistics, [self.d, self.d + self.table.width], -1)
        return observed, table, symmetric(products, self.size)

    @property
    def _effects(self) -> dict[str, slice]:
        """The effects that each parameter holds."""
        shared = len(self.children) - self.n_varying
        spans = {_SHARED: slice(0, shared), _VARYING: slice(shared, len(self.children))}
        return {name: span for name, span in spans.items() if span.stop > span.start}

    def _all_slopes(self, parameters: Parameters) -> Array:
        return side_by_side([parameters[name] for name in self._effects])

    def _residual_weights(self, parameters: Parameters) -> Array:
        """What takes the terms to each normal column less its parents' effects, as (..., clusters or 1, d, terms)."""
        slopes = self._all_slopes(parameters)
        of_child, of_parent = (
            self.children == np.arange(self.d)[:, None],
            self.parents == np.arange(self.size - 1)[:, None],
        )
        return np.eye(self.d, self.size - 1) - (of_child * slopes[..., None, :]) @ of_parent.T

    def _location(self, parameters: Parameters) -> Array:
        return side_by_side([_own(family.name, parameters)["location"] for family, *_ in self._each_block()])

    def _precision(self, parameters: Parameters) -> Array:
        """Of the residuals, which is block diagonal."""
        return add_up(
            np.eye(self.d)[:, span] @ block.precision_matrix(_own(family.name, parameters)) @ np.eye(self.d)[span]
            for family, block, span in self._each_block()
        )

    def _reach(self, parameters: Parameters) -> Array:
        """What takes the residuals to the normal columns. Along a chain of slopes, their precision loses its digits."""
        weights = self._residual_weights(parameters)
        return namespace(weights).linalg.inv(weights[..., : self.d])

    def _given_cell(self, parameters: Parameters) -> tuple[Array, Array]:
        """The normal columns' means (..., clusters, cells, d) and their precision, given only a row's cell."""
        weights = self._residual_weights(parameters)
        of_normals, of_indicators = weights[..., : self.d], weights[..., self.d :]
        intercepts = self._location(parameters)[..., None] - of_indicators @ self.design
        means = (self._reach(parameters) @ intercepts).swapaxes(-1, -2)
        return means, of_normals.swapaxes(-1, -2) @ self._precision(parameters) @ of_normals

    def _terms(self, values: Values) -> tuple[Values, Values]:
        """Which terms are known, and their values. An unknown one stands at the centre or the first level."""
        xp, (observed, x) = namespace(values), self.units.standardise(values[self.columns[: self.d]])
        cells = values[self.indicators[:, 0]]
        indicators = cells == self.indicators[:, 1:]
        return xp.concatenate([observed, ~xp.isnan(cells)]), namespace(x).concatenate([x, indicators])

    def is_partial(self, values: Values) -> ByRow:
        return has_part_of(values[self.columns])

    def features(self, values: Values) -> Features:
        known, terms = self._terms(values)
        xp, (i, j) = namespace(terms), np.triu_indices(self.size)
        terms = computed_once(xp.concatenate([(~xp.isnan(values[self.columns])).any(0)[None], terms]))
        return xp.concatenate([known[: self.d], self.table.features(values), terms[i] * terms[j]])

    def constant(self, values: Values) -> ByRow:
        return self.units.constant(values[self.columns[: self.d]])

    def natural(self, parameters: Parameters) -> Natural:
        precision = self._precision(parameters)
        weights = side_by_side([-self._location(parameters)[..., None], self._residual_weights(parameters)])
        quadratic = weights.swapaxes(-1, -2) @ precision @ weights
        products = upper_triangle(quadratic * (np.eye(self.size) / 2 - 1))
        volume = namespace(precision).linalg.slogdet(precision)[1][..., None] / 2
        products = products + volume * (np.arange(products.shape[-1]) == 0)
        return side_by_side([np.zeros(self.d), self.table.natural(parameters), products])

    def _completion(self, parameters: Parameters, values: Values) -> Completion:
        probabilities, compatible = self.table.probabilities(parameters), self.table.compatible(values)
        xp = namespace(probabilities, compatible)
        log_cells = xp.where(compatible, xp.log(probabilities)[..., None], IMPOSSIBLE)
        means, precision = self._given_cell(parameters)
        means = means + xp.zeros_like(probabilities)[..., None]
        return condition(means, precision, *self.units.standardise(values[self.columns[: self.d]]), log_cells)

    def e_step(self, parameters: Parameters, values: Values) -> EStep:
        completion, observed = self._completion(parameters, values), ~namespace(values).isnan(values[self.columns])

        def statistics(shares: ByClusterAndRow) -> Statistics:
            shares = shares * observed.any(0)
            counts = (completion.cells * shares[:, None]).sum(-1)
            return side_by_side([shares @ observed.T, counts, upper_triangle(completion.moments(shares, self.design))])

        return completion.log_density + self.constant(values), statistics

    @property
    def _is_common(self) -> np.ndarray:
        return np.repeat(self.common, [len(block.columns) for block in self.blocks])

    def _scatter(self, moments: Array, kappa: Array) -> Array:
        """Each effect's parent times 1 and the terms, about the means at which its child's locations would settle.

        It is (..., clusters, effects, 1 + terms). `kappa` is each normal column's prior rows.
        """
        sums, parents = moments[..., 0, :], 1 + self.parents
        totals = namespace(sums).where(self._is_common[:, None], sums.sum(-2)[..., None, None, :], sums[..., None, :])
        centres = totals / (totals[..., :1] + kappa[..., None] + TINY)
        return moments[..., parents, :] - sums[..., parents, None] * centres[..., self.children, :]

    def _pull_of_priors(self, moments: Array, kappa: Array) -> Array:
        """What the prior means take from `_scatter` in the normal columns, as (..., clusters, effects, d)."""
        sums = moments[..., 0, :]
        rows = namespace(sums).where(self._is_common, sums[..., :1].sum(-2, keepdims=True), sums[..., :1])
        shift = kappa * self.units.prior_mean / (rows + kappa + TINY)
        return outer(sums[..., 1 + self.parents], shift)

    def _least_squares(
        self, moments: Array, previous: Parameters, prior: Prior | None, damped: bool
    ) -> Iterator[tuple[str, Array, Array]]:
        """Each parameter's information and score at the `previous` precisions, with the locations profiled out."""
        kappa = [
            np.ones((1, len(family.columns))) * (_own(family.name, previous).get("kappa", 0.0) if prior else 0.0)
            for family, *_ in self._each_block()
        ]
        xp, scatter, parents = namespace(moments), self._scatter(moments, side_by_side(kappa)), 1 + self.parents
        precision = (self._precision(previous) if previous else xp.eye(self.d))[..., self.children, :]
        information = precision[..., self.children] * scatter[..., parents]
        score = (precision * scatter[..., 1 : 1 + self.d]).sum(-1)
        if self.units.priors:
            score -= (precision * self._pull_of_priors(moments, side_by_side(kappa))).sum(-1)
        if damped:
            of_children, squares = precision[..., self.children].diagonal(0, -2, -1), moments[..., parents, parents]
            damping = _DAMPING * of_children * squares + TINY
            score = score + damping * self._all_slopes(previous) if previous else score
            information = information + damping[..., None] * np.eye(len(parents))
        for name, span in self._effects.items():
            matrix, vector = information[..., span, span], score[..., span, None]
            if name == _SHARED:
                matrix, vector = matrix.sum(-3, keepdims=True), vector.sum(-3, keepdims=True)
            ridge = np.eye(span.stop - span.start) * (prior.coefficient_sd**-2 if prior else 0.0)
            yield name, matrix + ridge, vector

    def _of_blocks(self, statistics: Statistics, slopes: Parameters) -> Iterator[tuple[ConjugateFamily, Statistics]]:
        """Each block with the statistics of its residuals. Its floor is that at the columns' own means."""
        (observed, _, moments), weights = self._split(statistics), self._residual_weights(slopes)
        xp, first = namespace(weights), np.arange(self.size) == 0
        for family, block, span in self._each_block():
            sums = moments[..., 0, :] if family is block else moments[..., 0, :].sum(-2, keepdims=True)
            placed = replace(block, units=replace(block.units, means=sums[..., 1:][..., span] / (sums[..., :1] + TINY)))
            own = xp.pad(weights[..., span, :], [(0, 0)] * (weights.ndim - 2) + [(1, 0), (1, 0)])
            own = own + outer(first[: own.shape[-2]], first)
            residuals = block.from_moments(observed[..., span], own @ moments @ own.swapaxes(-1, -2))
            yield placed if family is block else in_common(placed), residuals

    def m_step(self, statistics: Statistics, previous: Parameters, prior: Prior | None, active: Active) -> Parameters:
        """A conditional step for the slopes and then one for the rest (Meng and Rubin, 1993)."""
        _, table, moments = self._split(statistics)
        found = self.table.m_step(table, previous, prior, active)
        for name, information, score in self._least_squares(moments, previous, prior, damped=True):
            found[name] = namespace(moments).linalg.solve(information, score)[..., 0]
        for family, own in self._of_blocks(statistics, found):
            found |= _prefixed(family.name, family.m_step(own, _own(family.name, previous), prior, active))
        return found

    @property
    def n_normals(self) -> int:
        return len(self.children) + sum(block.n_normals for block in self.blocks)

    def gamma_shapes(self, statistics: Statistics, prior: Prior, active: Active) -> Parameters:
        shapes = self.table.gamma_shapes(self._split(statistics)[1], prior, active)
        no_slopes: Parameters = {name: np.zeros((1, span.stop - span.start)) for name, span in self._effects.items()}
        for family, own in self._of_blocks(statistics, no_slopes):
            shapes |= _prefixed(family.name, family.gamma_shapes(own, prior, active))
        return shapes

    def draw(
        self, statistics: Statistics, previous: Parameters, prior: Prior, active: Active, variates: Variates
    ) -> Parameters:
        """The slopes with the locations integrated out, and then each block given the slopes."""
        xp, (_, table, moments) = namespace(statistics), self._split(statistics)
        ends = np.cumsum([len(self.children), *(block.n_normals for block in self.blocks)])
        for_slopes, *for_blocks = xp.split(variates.normals, ends[:-1], -1)
        found = self.table.draw(table, previous, prior, active, variates)
        for name, information, score in self._least_squares(moments, previous, prior, damped=False):
            root, normals = xp.linalg.cholesky(information), for_slopes[..., : score.shape[-3], self._effects[name]]
            found[name] = xp.linalg.solve(information, score + root @ normals[..., None])[..., 0]
        for (family, own), normals in zip(self._of_blocks(statistics, found), for_blocks, strict=True):
            own_variates = Variates(_own(family.name, variates.gammas), normals)
            found |= _prefixed(family.name, family.draw(own, _own(family.name, previous), prior, active, own_variates))
        return found

    def log_evidence(self, statistics: Statistics, previous: Parameters, prior: Prior) -> Array:
        blocks = self._of_blocks(statistics, previous)
        of_blocks = add_up(family.log_evidence(own, _own(family.name, previous), prior) for family, own in blocks)
        return of_blocks + self.table.log_evidence(self._split(statistics)[1], previous, prior)

    def declare(self, site: Site, prior: Prior, active: Active) -> Parameters:
        from bayesmix.families.distributions import dist

        def within(prefix: str, name: str, distribution: dist.Distribution) -> Array:
            return site(f"{prefix}_{name}", distribution)

        found, slope = {}, dist.Normal(0.0, prior.coefficient_sd)
        for name, span in self._effects.items():
            found[name] = site(name, slope.expand((1 if name == _SHARED else len(active), span.stop - span.start)))
        for family, *_ in self._each_block():
            found |= _prefixed(family.name, family.declare(partial(within, family.name), prior, active))
        return found | self.table.declare(site, prior, active)

    def free(self, parameters: Parameters, statistics: Statistics) -> Parameters:
        observed, table, moments = self._split(statistics)
        is_determined = self._rows_behind_slopes(moments) > LEAST_ROWS
        masks: Parameters = {
            name: np.broadcast_to(is_determined[span], parameters[name].shape) for name, span in self._effects.items()
        }
        spans = (span for *_, span in self._each_block())
        for (family, own), span in zip(self._of_blocks(statistics, parameters), spans, strict=True):
            as_observed = side_by_side([observed[..., span], own[..., len(family.columns) :]])
            masks |= _prefixed(family.name, family.free(_own(family.name, parameters), as_observed))
        return masks | (self.table.free(parameters, table) if self.table.factors else {})

    def constrain(self, parameters: Parameters) -> Parameters:
        valid = parameters | self.table.constrain(parameters)
        for family, *_ in self._each_block():
            valid |= _prefixed(family.name, family.constrain(_own(family.name, parameters)))
        return valid

    def simulate(self, parameters: Parameters, clusters: np.ndarray, rng: np.random.Generator) -> Values:
        cells, (means, _) = self.table.draw_cells(parameters, clusters, rng), self._given_cell(parameters)
        x, residuals = means[clusters % len(means), cells], draw_normal(self._precision(parameters), clusters, rng)
        for cluster, reach in enumerate(reaches := self._reach(parameters)):
            x[clusters % len(reaches) == cluster] += residuals[clusters % len(reaches) == cluster] @ reach.T
        return np.concatenate([self.units.restore(x).T, self.table.levels_in(cells)])

    def draw_missing(self, parameters: Parameters, values: Values, clusters: np.ndarray, rng: Random) -> Values:
        cells, numbers = self._completion(parameters, values).draw(self.units, clusters, rng)
        return namespace(numbers).concatenate([numbers, self.table.levels_in(cells)])

    def guess_missing(self, parameters: Parameters, values: Values, responsibilities: ByClusterAndRow) -> Values:
        completion = self._completion(parameters, values)
        numbers = completion.expected(self.units, responsibilities)
        return np.concatenate([numbers, self.table.most_probable(completion.cells, responsibilities)])

    def _of_normals(self) -> list[Entry]:
        numeric = self.columns[: self.d]
        terms = [Term(column) for column in numeric] + [Term(*indicator) for indicator in self.indicators]
        effects = zip(self.children, self.parents, strict=True)
        return [
            *(Entry(column, quantity) for quantity in (MEAN, SD) for column in numeric),
            *(entry for block in self.blocks for entry in block.entries() if entry.other),
            *(Entry(numeric[child], SLOPE, "slope on", other=terms[parent]) for child, parent in effects),
        ]

    def entries(self) -> list[Entry]:
        return self._of_normals() + self.table.entries()

    def profile(self, parameters: Parameters) -> Profile:
        """Means and sds are over all of a cluster's rows, whatever their parents. Correlations are of residuals."""
        (means, _), shares = self._given_cell(parameters), self.table.probabilities(parameters)
        xp = namespace(means, shares)
        means, shares = (xp.moveaxis(array, -2, 0) for array in xp.broadcast_arrays(means, shares[..., None]))
        reach, of_residuals = self._reach(parameters), xp.linalg.inv(self._precision(parameters))
        moments = self.units.moments(means, (reach @ of_residuals * reach).sum(-1), shares)
        correlations = [block.correlations(_own(family.name, parameters)) for family, block, _ in self._each_block()]
        scales = xp.concatenate([self.units.scale, xp.ones(len(self.design))])
        slopes = self._all_slopes(parameters) * scales[self.children] / scales[self.parents]
        return side_by_side([*moments, *correlations, slopes, self.table.profile(parameters)])

    def rows_behind_entries(self, statistics: Statistics) -> Profile:
        observed, table, moments = self._split(statistics)
        order, entries = self.columns.tolist(), [entry for entry in self._of_normals() if entry.quantity is not SLOPE]
        places = [order.index(entry.column) for entry in entries]
        own = np.where(self._is_common, observed.sum(-2, keepdims=True), observed)[..., places]
        return side_by_side([own, self._rows_behind_slopes(moments), self.table.rows_behind_entries(table)])

    def _rows_behind_slopes(self, moments: Array) -> np.ndarray:
        """For a level, the rows' worth of it that neither the cluster nor the child's other levels predict."""
        scatter = np.asarray(self._scatter(moments, np.zeros((1, self.d))).sum(-3))[:, 1 + self.parents]
        is_level = np.asarray(self.parents) >= self.d
        together = outer(is_level, is_level) & (self.children[:, None] == self.children)
        rows = 1 / np.linalg.inv(scatter * together + 1e-6 * np.eye(len(scatter))).diagonal()
        return np.where(is_level, rows, np.inf)

    def rows_behind_variances(self, statistics: Statistics) -> Array:
        """Each slope of a cluster's own uses up a row."""
        children, slopes = np.unique(self.children[len(self.children) - self.n_varying :], return_counts=True)
        rows = np.asarray(statistics)[..., children]
        at_least = np.minimum(rows, 1)
        left = np.maximum(rows - slopes, at_least)
        return side_by_side([left, *(f.rows_behind_variances(statistics[..., at]) for f, _, at in self._each_block())])

    def on_floor(self, parameters: Parameters, statistics: Statistics) -> Array:
        blocks = self._of_blocks(statistics, parameters)
        floors = [family.on_floor(_own(family.name, parameters), own) for family, own in blocks]
        return side_by_side([*floors, self.table.on_floor(parameters, statistics)])

    def _less_effects(self, parameters: Parameters, values: Values) -> Array:
        """The normal columns less their parents' effects, as (clusters or 1, d, rows)."""
        (known, terms), weights = self._terms(values), self._residual_weights(parameters)
        return np.where((weights != 0) @ ~known, np.nan, weights @ terms)

    def innovations(self, parameters: Parameters, values: Values) -> Values:
        return np.concatenate([self._less_effects(parameters, values)[0], values[self.table.columns]])

    def residuals(self, parameters: Parameters, values: Values) -> dict[int, ByClusterAndRow]:
        location, sd = self._location(parameters), np.linalg.inv(self._precision(parameters)).diagonal(0, 1, 2) ** 0.5
        standardised = (self._less_effects(parameters, values) - location[..., None]) / sd[..., None]
        return dict(zip(self.columns[: self.d], standardised.swapaxes(0, 1), strict=True))

    def dependence(self, parameters: Parameters) -> dict[tuple[int, int], Array]:
        return self.table.dependence(parameters)
