"""`invariance`: whether known groups have the same clusters, and the same share in each."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesmix.errors import DataError, listing
from bayesmix.fitting import estimation
from bayesmix.fitting.criteria import CRITERIA, Evidence
from bayesmix.fitting.display import Block, Displayed
from bayesmix.fitting.groups.models import Models
from bayesmix.fitting.groups.ratios import (
    bartlett_factor,
    by_column,
    effect_on_profiles,
    effect_on_proportions,
    ratio_test,
)
from bayesmix.fitting.origin import Origin
from bayesmix.fitting.result import Fit
from bayesmix.fitting.sampling import with_bends_held
from bayesmix.inference.em.record import SAME_OPTIMUM
from bayesmix.uncertainty.wald import holm

_CRITERIA = ("BIC", "SABIC", "AIC", "AIC3")


@dataclass(frozen=True, eq=False, repr=False)
class Invariance(Displayed):
    """`free` has each group's own fit. Its clusters, and those of `pooled`, are matched to those of `invariant`."""

    free: Mapping[Hashable, Fit]
    invariant: Fit
    pooled: Fit
    _table: pd.DataFrame
    _columns: pd.DataFrame
    origin: Origin

    @property
    def table(self) -> pd.DataFrame:
        """The free, the invariant and the pooled model, with their criteria. Each is tested against the one above.

        The p-value is that of the `statistic` over its `scaling`, which corrects for few rows and for a survey design.
        """
        return self._table.copy()

    @property
    def columns(self) -> pd.DataFrame:
        """Tests that a column's profiles are the same in every group. `adjusted_p_value` is Holm's."""
        return self._columns.copy()

    @property
    def differing(self) -> list[Hashable]:
        """The columns whose profiles differ between the groups, at 5% over all columns."""
        return self._columns.index[self._columns["adjusted_p_value"] <= 0.05].tolist()

    @property
    def profiles(self) -> pd.DataFrame:
        """Each group's own profiles, side by side for each cluster."""
        groups = self.invariant.group_proportions.index
        table = pd.concat({group: fit.profiles for group, fit in self.free.items()}, axis=1, names=groups.names)
        return table.swaplevel(axis=1)[pd.MultiIndex.from_product([self.invariant.clusters, groups])]

    @property
    def summary(self) -> str:
        """What the tests and BIC find, in words."""
        profiles, proportions = self._table["p_value"].iloc[1:] <= 0.05
        where = f", most clearly in {listing(self.differing)}" if self.differing else ""
        sentences = [
            f"At 5%, the groups' profiles differ{where}." if profiles else "At 5%, the groups' profiles do not differ.",
            f"Taken one at a time, {listing(self.differing)} does differ." if self.differing and not profiles else "",
            f"Given the same profiles, their proportions {'differ' if proportions else 'do not differ'}."
            if self.invariant.k > 1
            else "",
            f"BIC prefers the {self._table['BIC'].idxmin()} model.",
        ]
        return " ".join(filter(None, sentences))

    @property
    def notes(self) -> list[str]:
        """What to know before trusting the tests."""
        notes = [f"Group {group!r}: {note}" for group, fit in self.free.items() for note in fit.findings]
        if self.pooled.log_likelihood > self.invariant.log_likelihood + SAME_OPTIMUM:
            notes.append(
                "The pooled model fits better than the invariant one, which is not at its maximum. Use more starts."
            )
        return notes

    def paragraphs(self) -> list[Block]:
        return [
            self.summary,
            self.table,
            "Whether each column's profiles are the same in every group:",
            self.columns,
            "Each group's share in each cluster, under the invariant model:",
            self.invariant.group_proportions,
            self.notes,
        ]


def _compared(models: Models, of_profiles: float, bartlett: float) -> pd.DataFrame:
    """Each model is charged for the one below it, and for what it adds at that addition's design effect."""
    pooled, design = models.pooled, models.invariant.rows().design
    steps = {
        "invariant": (models.invariant.log_likelihood, models.invariant.n_parameters, effect_on_proportions(models)),
        "free": (
            sum(fit.log_likelihood for fit in models.free),
            models.n_free_parameters,
            of_profiles,
        ),
    }
    evidence: dict[str, Evidence] = {"pooled": pooled.evidence}
    tests = {}
    for name, (log_likelihood, p, effect) in steps.items():
        below, smaller = [*evidence.items()][-1]
        tests[below] = ratio_test(
            log_likelihood - smaller.log_likelihood, p - smaller.p, design, effect * (bartlett if name == "free" else 1)
        )
        charged = smaller.charged + (p - smaller.p) * effect
        evidence[name] = smaller._replace(log_likelihood=log_likelihood, p=p, design_effect=charged / p)
    rows = {
        name: {"log_likelihood": own.log_likelihood, "n_parameters": own.p}
        | {criterion: CRITERIA[criterion](own) for criterion in _CRITERIA}
        | tests.get(name, dict.fromkeys(tests["pooled"], np.nan))
        for name, own in reversed(evidence.items())
    }
    return pd.DataFrame(rows.values(), pd.Index(rows, name="model")).astype({"df": "Int64"})


def invariance(data: object, k: int | None = None, *, groups: Hashable = None, **options: Any) -> Invariance:
    """Compare three models of known groups at one K. Every likelihood is conditional on the group.

    In the free model each group has its own profiles and proportions, in the invariant one its own proportions, and in
    the pooled one neither.

    Args:
        data: A DataFrame, or in place of all the arguments a fit that has `groups`.
        k: The number of clusters.
        groups: The column of known groups.
        **options: The other keywords of `fit`.

    Returns:
        A result with the three models in `table`, a test for each column in `columns`, and the fits.

    Raises:
        DataError: With covariates or a prior, and if a group lacks a column or has too few rows.

    Examples:
        >>> import bayesmix as bm
        >>> columns = ["bill_length_mm", "flipper_length_mm", "body_mass_g"]
        >>> bm.invariance(bm.datasets.penguins(), 2, groups="sex", columns=columns).table["BIC"].idxmin()
        'free'
    """
    if isinstance(data, Fit) and k is None and groups is None and not options:
        given = data
    elif k is not None and not isinstance(data, Fit):
        given = estimation.fit(data, k, groups=groups, **options)
    else:
        raise DataError("invariance takes a table with `k` and `groups`, or else only a fit that has `groups`.")
    fit = with_bends_held(given)
    if not fit.schema.groups:
        raise DataError("Name the column of known groups in `groups`.")
    if len(fit.schema.covariates) > 1 or fit.settings.prior:
        raise DataError(
            "Invariance is tested by maximum likelihood and without covariates. Fit without them or a prior."
        )
    models = Models.around(fit)
    effect, bartlett = effect_on_profiles(models), bartlett_factor(models)
    tests = by_column(models, effect * bartlett)
    columns = pd.DataFrame(tests.values(), pd.Index(tests, name="column", tupleize_cols=False))
    columns = columns.assign(adjusted_p_value=holm(columns["p_value"].to_numpy())).sort_values("p_value", kind="stable")
    free: dict[Hashable, Fit] = dict(zip(fit.schema.groups.levels, models.free, strict=True))
    return Invariance(free, fit, models.pooled, _compared(models, effect, bartlett), columns, given.origin)
