"""A fitted mixture."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np
import pandas as pd

from bayesmix.errors import DataError, check_whole, listing
from bayesmix.files import Location
from bayesmix.fitting.criteria import CRITERIA, Evidence
from bayesmix.fitting.display import Block, Displayed
from bayesmix.fitting.identification import is_identified
from bayesmix.fitting.imputation import impute
from bayesmix.fitting.origin import Origin
from bayesmix.fitting.settings import Settings
from bayesmix.fitting.storage.writing import save
from bayesmix.frozen import FrozenDict
from bayesmix.inference.em.search import Optimum
from bayesmix.model.logit import Logit
from bayesmix.model.mixture import FEW_ROWS, Mixture, Theta, as_sites
from bayesmix.table.frames import as_frame, numbered
from bayesmix.table.levels import as_level
from bayesmix.table.prepare import reread
from bayesmix.table.rows import Table
from bayesmix.table.schema import Schema
from bayesmix.table.suspect_values import refuse_new_codes

FAR = 10
"""A value this many standard deviations from every cluster is likely to be an error."""


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Displayed):
    """A mixture with a fixed number of clusters, which are numbered from 1, largest first."""

    schema: Schema
    mixture: Mixture
    optimum: Optimum
    evidence: Evidence
    settings: Settings
    table: Table | None
    infinite: np.ndarray  # which coefficients (clusters - 1, terms) have no finite estimate; empty without covariates

    @property
    def k(self) -> int:
        """The number of clusters."""
        return self.evidence.k

    @property
    def n(self) -> float:
        """The number of rows, with their frequencies, or Kish's effective size under survey weights."""
        return self.evidence.n

    @property
    def log_likelihood(self) -> float:
        """The log-likelihood in the user's units, without any prior."""
        return self.evidence.log_likelihood

    @property
    def n_parameters(self) -> int:
        """The number of free parameters."""
        return self.evidence.p

    @property
    def criteria(self) -> pd.Series:
        """Each criterion's textbook value."""
        return pd.Series({name: criterion(self.evidence) for name, criterion in CRITERIA.items()}, name="value")

    @property
    def entropy(self) -> float:
        """The relative entropy, 1 - EN / (n log K): 1 where every row's cluster is certain, and NaN at K = 1."""
        return 1 - self.evidence.entropy / (self.n * np.log(self.k)) if self.k > 1 else np.nan

    @property
    def clusters(self) -> pd.Index:
        return pd.RangeIndex(1, self.k + 1, name="cluster")

    @property
    def proportions(self) -> pd.Series:
        """The share of the rows in each cluster."""
        return pd.Series(self.evidence.proportions, self.clusters, name="proportion", copy=True)

    @property
    def theta(self) -> Theta:
        return {part: dict(own) for part, own in self.optimum.theta.items()}

    @property
    def sites(self) -> dict[str, np.ndarray]:
        """The estimates under the site names of `bm.numpyro_model`."""
        return {site: array.copy() for site, array in as_sites(self.theta).items()}

    @property
    def profiles(self) -> pd.DataFrame:
        """Each cluster's parameters in the user's units: a row for each column and parameter or level.

        A parameter on which none of the cluster's rows bears is NaN.
        """
        names, parameters = zip(*map(self.schema.label, self.mixture.entries()), strict=True)
        index = pd.MultiIndex.from_arrays([_in_order(names), _in_order(parameters)], names=["column", "parameter"])
        profile = np.where(self.mixture.unobserved(self.optimum.statistics), np.nan, self.mixture.profile(self.theta))
        return pd.DataFrame(profile.T, index, self.clusters)

    @property
    def _unobserved(self) -> np.ndarray:
        """Which clusters have no row in which columns, as (clusters, columns)."""
        firsts = np.unique([entry.column for entry in self.mixture.entries()], return_index=True)[1]
        return self.mixture.unobserved(self.optimum.statistics)[:, firsts]

    @property
    def coefficients(self) -> pd.DataFrame:
        """With covariates: each term's effect on the log-odds of a cluster against cluster 1.

        Where a cluster has no rows with some level, the estimate is infinite, or NaN if cluster 1 has none either.
        """
        if not isinstance(self.mixture.membership, Logit):
            raise DataError("This model has no covariates. Name some in `covariates`, or use `three_step`.")
        contrasts = self.mixture.membership.limits(self.theta["membership"], self.infinite)
        return pd.DataFrame(contrasts.T, pd.Index(self.schema.terms, name="term"), self.clusters[1:])

    @property
    def tiny_clusters(self) -> list[int]:
        """The clusters that estimate a variance from under 10 expected rows."""
        return self.clusters[self.mixture.tiny(self.optimum.statistics, np.ones(self.k, bool))].tolist()

    @property
    def floored_columns(self) -> list[Hashable]:
        """The columns in which some cluster's standard deviation ended on its floor."""
        sds = self.profiles.notna().to_numpy()[[entry.parameter == "sd" for entry in self.mixture.entries()]]
        estimated = dict(zip((e.column for e in self.mixture.entries() if e.parameter == "sd"), sds, strict=True))
        floored = {
            position
            for family in self.mixture.families
            for position, held in zip(family.columns, family.on_floor(self.theta[family.name]).T, strict=True)
            if (held & estimated.get(position, False)).any()
        }
        return [self.schema.columns[position].name for position in sorted(floored)]

    @cached_property
    def identified(self) -> bool:
        """False if other estimates give every row the same probability, which only categorical columns allow."""
        levels = [len(column.levels) for column in self.schema.columns]
        return not all(levels) or bool(self.schema.covariates) or is_identified(levels, self.k)

    @property
    def notes(self) -> list[str]:
        """What to know before trusting this fit, in words."""
        notes = [*self.table.notes, *self.table.repetitions] if self.table else []
        notes += [
            f"Column {self.schema.columns[position].name!r} has a heap at {as_level(heap)}, so it is a hurdle: "
            f"its mean and sd are of the values other than {as_level(heap)}."
            for position, heap in self.mixture.heaps().items()
        ]
        if not self.identified:
            notes.append(
                f"With {self.k} clusters the model is not identified: other profiles fit exactly as well. "
                "Use fewer clusters or more columns."
            )
        for cluster, lacks in zip(self.clusters, self._unobserved, strict=True):
            if names := [column.name for column in compress(self.schema.columns, lacks)]:
                notes.append(
                    f"At K = {self.k}, cluster {cluster} has no rows with {listing(names)}, so its profile is "
                    "blank there."
                )
        if self.infinite.any():
            notes.append(
                f"At K = {self.k}, some coefficients of {listing(compress(self.schema.terms, self.infinite.any(0)))} "
                "are infinite: a cluster has no rows with such values. Merge rare levels, or give a `prior`."
            )
        if self.floored_columns:
            notes.append(
                f"At K = {self.k}, a cluster sits on tied or single values of {listing(self.floored_columns)}, and its "
                "standard deviation was held at a floor. Make a column of a few scores 'categorical' and one with "
                "a heap on one value 'hurdle', or use fewer clusters."
            )
        if self.tiny_clusters:
            notes.append(
                f"At K = {self.k}, under {FEW_ROWS} rows stand behind cluster {listing(self.tiny_clusters)} in "
                "some numeric "
                "column. They may be outliers, or the column may be mostly missing."
            )
        if not self.optimum.converged:
            notes.append(f"At K = {self.k}, EM stopped before it converged: the likelihood is nearly flat.")
        if self.k > 1 and self.optimum.starts_at_best == 1:
            notes.append(
                f"At K = {self.k}, only one of {self.optimum.starts} starts reached the best fit, so a better one may "
                "exist. Try more `starts`."
            )
        return notes

    def rows(self) -> Table:
        """The table that was fitted."""
        if self.table is None:
            raise DataError("A loaded model holds no rows. Pass the table as `data`.")
        return self.table

    @property
    def origin(self) -> Origin:
        """What results that are computed from this fit carry, to show that they belong to it."""
        return Origin(self.rows().digest, self.k, self.n_parameters, self.log_likelihood)

    def _read(self, data: object) -> tuple[pd.DataFrame, np.ndarray]:
        """Rows of the fit's own table that did not enter it may hold levels that it lacks. Those count as missing."""
        frame = self.rows().frame if data is None else as_frame(data)
        is_new = not (self.table and frame.equals(self.table.frame))
        values = self.schema.encode(frame, strict=is_new)
        if is_new:
            index = numbered(frame).index
            for position, (low, high) in self._ranges.items():
                refuse_new_codes(self.schema.columns[position].name, values[position], low, high, index)
        return frame, values

    @cached_property
    def _ranges(self) -> FrozenDict[int, tuple[float, float]]:
        """For each column with a mean, the values within `FAR` standard deviations of the clusters, or at its heap."""
        entries = self.mixture.entries()
        profile = {
            (e.column, e.parameter): row for e, row in zip(entries, self.mixture.profile(self.theta).T, strict=True)
        }
        heaps, ranges = self.mixture.heaps(), {}
        for position in (entry.column for entry in entries if entry.parameter == "mean"):
            mean, reach = profile[position, "mean"], FAR * profile[position, "sd"]
            ends = [*(mean - reach), *(mean + reach), heaps.get(position, mean[0])]
            ranges[position] = min(ends), max(ends)
        return FrozenDict(ranges)

    def classify(self, data: object = None) -> tuple[pd.Series, pd.DataFrame]:
        """The results of `predict` and `predict_proba`, from one pass over the rows."""
        frame, values = self._read(data)
        responsibilities = self.mixture.responsibilities(self.theta, values)
        clusters = pd.Series(responsibilities.argmax(0) + 1, frame.index, name="cluster")
        if (empty := self.schema.is_empty(values)).any():
            clusters = clusters.astype("Int64").mask(empty)
        return clusters, pd.DataFrame(responsibilities.T, frame.index, self.clusters, copy=False)

    def predict_proba(self, data: object = None) -> pd.DataFrame:
        """Each row's probability of each cluster. `data` defaults to the table that was fitted."""
        return self.classify(data)[1]

    def predict(self, data: object = None) -> pd.Series:
        """Each row's most probable cluster. A row with every modelled cell missing has none, and gets NA."""
        return self.classify(data)[0]

    def impute(self, data: object = None, *, draw: bool = False, seed: int = 0) -> pd.DataFrame:
        """A copy of a table with the missing cells of the modelled columns filled, given each row's other cells.

        A number gets its expected value and a category its most probable level. With `draw`, each is drawn at
        random instead, which keeps the columns' spread. A cell stays missing if its row's cluster has no rows in
        that column.
        """
        return impute(
            self.schema, self.mixture, self.theta, self._unobserved, *self._read(data), seed if draw else None
        )

    def simulate(self, n: int, *, seed: int = 0, cluster: Hashable | None = None, data: object = None) -> pd.DataFrame:
        """Draw `n` new rows. `cluster` names an extra column for the cluster that each was drawn from.

        Any covariates are resampled from `data`, by default the table that was fitted.
        """
        check_whole("n", n, 0)
        if cluster in self.schema.types:
            raise DataError(f"The model already has a column {cluster!r}. Give `cluster` another name.")
        rng, template = np.random.default_rng(seed), np.zeros((self.schema.width, n))
        if covariates := len(self.schema.covariates):
            values, weights = (self.rows() if data is None else reread(data, self.schema, self.mixture)).distinct
            template[-covariates:] = values[-covariates:, rng.choice(len(weights), n, p=weights / weights.sum())]
        values, clusters = self.mixture.simulate(self.theta, template, rng)
        frame = self.schema.decode(values)
        if cluster is not None:
            frame[cluster] = clusters + 1
        return frame

    def save(self, path: Location) -> None:
        """Write the model as JSON, for `bm.load`. The file holds none of the table's rows."""
        save(path, self.schema, self.mixture, self.optimum, self.evidence, self.settings, self.infinite)

    def paragraphs(self) -> list[Block]:
        method = "maximum likelihood" if self.settings.prior is None else "MAP"
        share = self.proportions.to_frame(("share of rows", "")).T
        return [
            f"{self.k} cluster{'s' if self.k > 1 else ''}, by {method} on n = {self.n:,.0f}: log-likelihood "
            f"{self.log_likelihood:.2f}, {self.n_parameters} parameters, BIC {self.criteria['BIC']:.1f}.",
            pd.concat([share, self.profiles]).rename_axis(columns="cluster"),
            *(["Log-odds against cluster 1:", self.coefficients] if self.schema.covariates and self.k > 1 else []),
            self.notes,
        ]


def _in_order(labels: tuple[Hashable, ...]) -> pd.Index:
    return pd.Index(labels, dtype=object)
