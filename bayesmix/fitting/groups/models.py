"""The three models of known groups, on the same rows and the same scales, so that they are nested."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.optimize import linear_sum_assignment

from bayesmix.errors import DataError, listing
from bayesmix.fitting.assembly import assemble, tiny_penalty
from bayesmix.fitting.estimation import fit_each_k
from bayesmix.fitting.result import Fit
from bayesmix.inference.em.on_host import ascend_on_host, estimates_in
from bayesmix.inference.em.queue import complete
from bayesmix.inference.em.record import SAME_OPTIMUM
from bayesmix.model.membership import Proportions
from bayesmix.model.specification import Specification
from bayesmix.table.rows import Table


def _from_clusters(table: Table, specification: Specification, source: Fit, responsibilities: np.ndarray) -> Fit:
    mixture, rows = specification.mixture, (table.values, table.weights)
    start = estimates_in(mixture, None, rows, responsibilities)
    optimum = ascend_on_host(mixture, None, table.distinct, start, source.settings.tol)
    return assemble(table, specification, {source.k: optimum._replace(starts=0, starts_at_best=0)}, source.settings)[
        source.k
    ]


def _matched(searched: Fit, guide: Fit, responsibilities: np.ndarray) -> Fit:
    """The better of a fit and of one from the `guide`'s clusters, in the order that overlaps most with those."""
    table = searched.rows()
    guided = _from_clusters(table, searched.specification, guide, responsibilities)
    gain = guided.log_likelihood - tiny_penalty(guided) - searched.log_likelihood + tiny_penalty(searched)
    best = guided if gain > SAME_OPTIMUM else searched
    overlaps = responsibilities * table.weights @ best.density.responsibilities(table.values).T
    return replace(best.reordered(linear_sum_assignment(overlaps, maximize=True)[1]), names=guide.names)


def _check(table: Table, k: int, name: object, group: object) -> None:
    unseen = [
        column.name for column, cells in zip(table.schema.columns, table.values, strict=True) if np.isnan(cells).all()
    ]
    if unseen:
        raise DataError(f"No row whose {name!r} is {group!r} has {listing(unseen)}. Leave that out with `exclude`.")
    if (distinct := len(table.distinct[1])) <= k:
        raise DataError(
            f"Only {distinct} distinct rows have the {name!r} {group!r}, too few for {k} clusters of their own. Merge "
            "that group with another, or name it in `missing`."
        )


@dataclass(frozen=True)
class Models:
    """The clusters of every fit match those of the invariant one."""

    free: list[Fit]  # one for each group
    invariant: Fit
    pooled: Fit
    members: list[np.ndarray]  # each group's rows

    @classmethod
    def around(cls, invariant: Fit) -> Self:
        whole, groups, k = invariant.rows(), invariant.schema.groups, invariant.k
        assert groups
        schema = replace(whole.schema, covariates=(), has_groups=False)
        ungrouped = replace(whole, values=whole.values[:-1], schema=schema)
        members = [np.flatnonzero(whole.values[-1] == code) for code in range(len(groups.levels))]
        tables = [ungrouped.among(rows) for rows in members]
        for table, group in zip(tables, groups.levels, strict=True):
            _check(table, k, groups.name, group)

        plain = replace(invariant.specification, membership=Proportions(np.zeros(0, int)))
        selections = complete([fit_each_k(table, plain, [k], invariant.settings) for table in (ungrouped, *tables)])
        clusters = invariant.density.responsibilities(whole.values)
        pooled, *free = (
            _matched(selection[k], invariant, clusters[:, rows])
            for selection, rows in zip(selections, (np.arange(clusters.shape[1]), *members), strict=True)
        )
        return cls(free, invariant, pooled, members)

    @property
    def n_free_parameters(self) -> int:
        """The groups share any transforms."""
        return sum(fit.n_parameters for fit in self.free) - (len(self.free) - 1) * self.pooled.mixture.stated_bends
