"""A fitted mixture."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np
import pandas as pd

from bayesmix.errors import DataError, check_whole
from bayesmix.families import FAMILIES
from bayesmix.families.entries import MEAN, SD, Entry
from bayesmix.files import Location, write_text
from bayesmix.fitting.criteria import Evidence, all_criteria
from bayesmix.fitting.design_effects import point_at
from bayesmix.fitting.display import Block, Displayed
from bayesmix.fitting.identification import is_identified
from bayesmix.fitting.imputation import with_guesses
from bayesmix.fitting.naming import Names, checked_names, labelled, position_of
from bayesmix.fitting.notes import Findings
from bayesmix.fitting.origin import Origin
from bayesmix.fitting.settings import Settings
from bayesmix.fitting.specifying import outside_domain, require_domains
from bayesmix.fitting.storage.writing import as_json
from bayesmix.frozen import FrozenDict
from bayesmix.inference.derivatives import Point
from bayesmix.inference.em.search import Optimum
from bayesmix.model.density import NOISE, Density, most_probable, noise_probability
from bayesmix.model.logit import Logit
from bayesmix.model.mixture import Mixture, Theta, as_sites, reorder
from bayesmix.model.specification import Specification
from bayesmix.model.structure import Structure
from bayesmix.table.frames import as_frame, numbered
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
    specification: Specification
    optimum: Optimum
    evidence: Evidence
    settings: Settings
    table: Table | None
    infinite: np.ndarray  # which coefficients (clusters - 1, terms) have no finite estimate; empty without covariates
    names: tuple[str | int, ...] = ()  # of the clusters, unless they are numbered in order

    @property
    def structure(self) -> Structure:
        """The dependence, transforms, noise and common columns of the model. It prints in words."""
        return self.specification.structure

    @property
    def mixture(self) -> Mixture:
        return self.specification.mixture

    @property
    def density(self) -> Density:
        """What the fit says about rows as arrays: their responsibilities, likelihoods and residuals, and new ones."""
        return Density(self.mixture, self.optimum.theta)

    @property
    def entries(self) -> list[Entry]:
        """What each row of `profiles` is."""
        return self.mixture.entries()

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
        return all_criteria(self.evidence)

    @property
    def entropy(self) -> float:
        """The relative entropy, 1 - EN / (n log K): 1 where every row's cluster is certain, and NaN at K = 1.

        Noise counts here as one more outcome.
        """
        outcomes = self.k + 1 if self.structure.noise else self.k
        return 1 - self.evidence.entropy / (self.n * np.log(outcomes)) if self.k > 1 else np.nan

    @property
    def clusters(self) -> pd.Index:
        """What the clusters are called: their numbers, or the names given to `named`."""
        return pd.Index(self.names, name="cluster") if self.names else pd.RangeIndex(1, self.k + 1, name="cluster")

    def named(self, names: Names) -> "Fit":
        """The same fit with names for its clusters: a list in their order, or a dict from some of their present names.

        The names reach every table, figure and file that is made from it.
        """
        return replace(self, names=checked_names(names, self.clusters))

    def with_reference(self, cluster: Hashable) -> "Fit":
        """The same fit with one cluster put first, so that log-odds are against it. Each keeps its number or name."""
        first = position_of(cluster, self.clusters)
        order = np.array([first, *np.delete(np.arange(self.k), first)])
        return replace(self.reordered(order), names=tuple(self.clusters[order])) if first else self

    def reordered(self, order: np.ndarray) -> "Fit":
        """With the clusters in this order, under the names that those places had."""
        theta, infinite, logit = reorder(self.theta, order), self.infinite, self.mixture.membership
        if isinstance(logit, Logit) and infinite.any():
            infinite = logit.infinite(theta["membership"], *self.rows().distinct)
        return replace(
            self,
            optimum=self.optimum._replace(theta=theta, statistics=self.optimum.statistics[order]),
            evidence=self.evidence._replace(proportions=self.evidence.proportions[order]),
            infinite=infinite,
        )

    @property
    def proportions(self) -> pd.Series:
        """The share of the rows in each cluster. With `noise_share` they add up to 1."""
        return pd.Series(self.evidence.proportions, self.clusters, name="proportion", copy=True)

    @property
    def group_proportions(self) -> pd.DataFrame:
        """With `groups`: the share of each group's rows in each cluster."""
        if not (groups := self.schema.groups) or not isinstance(logit := self.mixture.membership, Logit):
            raise DataError("This model has no groups. Name their column in `groups`.")
        sizes = logit.sizes_by_level(self.mixture.split(self.optimum.statistics)["membership"])
        shares = sizes / sizes.sum(0) * (1 - self.noise_share)
        return pd.DataFrame(shares.T, pd.Index(groups.levels, name=groups.name), self.clusters)

    @property
    def noise_share(self) -> float:
        """The share of the rows that are noise, which is 0 in a model without it."""
        return self.density.noise_share

    @property
    def point(self) -> Point:
        """Where the rows' scores are taken."""
        return point_at(self.mixture, self.optimum)

    @property
    def theta(self) -> Theta:
        return {part: dict(own) for part, own in self.optimum.theta.items()}

    @property
    def sites(self) -> dict[str, np.ndarray]:
        """The estimates under the site names of `bm.numpyro_model`."""
        return {site: np.array(array) for site, array in as_sites(self.theta).items()}

    @property
    def profiles(self) -> pd.DataFrame:
        """Each cluster's parameters in the user's units: a row for each column and parameter or level.

        A parameter that the rows do not determine is NaN, and a note says why.
        """
        names, parameters = zip(*map(self.schema.label, self.entries), strict=True)
        index = pd.MultiIndex.from_arrays([_in_order(names), _in_order(parameters)], names=["column", "parameter"])
        profile = np.where(self.mixture.unobserved(self.optimum.statistics), np.nan, self.mixture.profile(self.theta))
        return pd.DataFrame(profile.T, index, self.clusters)

    @property
    def _unobserved(self) -> np.ndarray:
        """Which clusters have no row in which columns, as (clusters, columns)."""
        firsts = np.unique([entry.column for entry in self.entries], return_index=True)[1]
        return self.mixture.unobserved(self.optimum.statistics)[:, firsts]

    @property
    def coefficients(self) -> pd.DataFrame:
        """With covariates: each term's effect on the log-odds of a cluster against the first.

        Where a cluster has no rows with some level, the estimate is infinite, or NaN if the first has none either.
        """
        if not isinstance(self.mixture.membership, Logit):
            raise DataError("This model has no covariates. Name some in `covariates`, or use `three_step`.")
        contrasts = self.mixture.membership.limits(self.theta["membership"], self.infinite)
        return pd.DataFrame(contrasts.T, pd.Index(self.schema.terms, name="term"), self.clusters[1:])

    @property
    def tiny_clusters(self) -> list[Hashable]:
        """The clusters that estimate a variance from under 10 expected rows."""
        return self.clusters[self.mixture.tiny(self.optimum.statistics, np.ones(self.k, bool))].tolist()

    @property
    def floored_columns(self) -> list[Hashable]:
        """The columns in which some cluster's standard deviation ended on its floor."""
        floored = (self.mixture.on_floor(self.theta, self.optimum.statistics) & ~self._unobserved).any(0)
        return [column.name for column in compress(self.schema.columns, floored)]

    @cached_property
    def identified(self) -> bool:
        """False if other estimates give every row the same probability, which only categorical columns allow."""
        return is_identified(self.specification, self.k)

    @property
    def is_conjugate(self) -> bool:
        """Whether Gibbs sampling applies to this model."""
        return not self.mixture.obstacle_to_gibbs

    @property
    def notes(self) -> list[str]:
        """What to know before trusting this fit, in words."""
        of_table = [*self.table.notes, *self.table.repetitions(self.structure.dependent_pairs)] if self.table else []
        of_types = [note for v in self.specification.variables for note in FAMILIES[v.type].notes(v)]
        return [*of_table, *of_types, *self.findings]

    @property
    def findings(self) -> Findings:
        names, bends = list(self.schema.types), self.mixture.bends
        blank = self.profiles.index[self.profiles.isna().all(axis=1)] if self.structure.direct_effects else []
        return Findings(
            clusters=self.clusters.tolist(),
            identified=self.identified,
            lacking=[list(compress(names, lacks)) for lacks in self._unobserved],
            blank_effects=[f"{name}: {parameter}" for name, parameter in blank],
            infinite_terms=list(compress(self.schema.terms, self.infinite.any(0))),
            floored=self.floored_columns,
            dependent={name for pair in self.structure.dependent_pairs for name in pair},
            bent_to_the_limit=[names[j] for j in bends.at_limit(self.theta["transforms"])] if bends else [],
            noise_share=self.noise_share,
            tiny=self.tiny_clusters,
            optimum=self.optimum,
        )

    def rows(self) -> Table:
        """The table that was fitted."""
        if self.table is None:
            raise DataError("A loaded model holds no rows. Pass the table as `data`.")
        return self.table

    @property
    def origin(self) -> Origin:
        """What results that are computed from this fit carry, to show that they belong to it."""
        return Origin(self.rows().digest, self.k, self.n_parameters, self.log_likelihood, self.names)

    def encode(self, data: object, strict: bool = True) -> np.ndarray:
        """A table's cells as `density` takes them. Unless `strict`, what the model cannot take is missing."""
        frame = as_frame(data)
        values, transformed = (
            self.schema.encode(frame, strict),
            [v for v in self.specification.variables if v.transform],
        )
        if strict:
            require_domains(transformed, values, numbered(frame).index)
        for variable in transformed:
            values[variable.position, outside_domain(variable, values[variable.position])] = np.nan
        return values

    def read(self, data: object) -> tuple[pd.DataFrame, np.ndarray]:
        """A table and its cells, for prediction.

        Rows of the fit's own table that did not enter it may hold levels that it lacks. Those count as missing.
        """
        frame = self.rows().frame if data is None else as_frame(data)
        is_new = not (self.table and frame.equals(self.table.frame))
        values = self.encode(frame, strict=is_new)
        if is_new:
            index = numbered(frame).index
            for position, (low, high) in self._ranges.items():
                refuse_new_codes(self.schema.columns[position].name, values[position], low, high, index)
        return frame, values

    @cached_property
    def _ranges(self) -> FrozenDict[int, tuple[float, float]]:
        """For each column with a mean, the values within `FAR` standard deviations of the clusters, or at its heap."""
        estimates = zip(self.entries, self.mixture.profile(self.theta).T, strict=True)
        profile, ranges = {(entry.column, entry.quantity): row for entry, row in estimates}, {}
        for variable in self.specification.variables:
            if (variable.position, MEAN) in profile and (variable.position, SD) in profile:
                mean, reach = profile[variable.position, MEAN], FAR * profile[variable.position, SD]
                ends = [*(mean - reach), *(mean + reach), variable.constants.get("spike", mean[0])]
                ranges[variable.position] = np.min(ends), np.max(ends)
        return FrozenDict(ranges)

    def classify(self, data: object = None) -> tuple[pd.Series, pd.DataFrame, pd.Series]:
        """The results of `predict`, `predict_proba` and `noise_probability`, from one pass over the rows."""
        frame, values = self.read(data)
        responsibilities = self.density.responsibilities(values)
        assigned = np.where(self.schema.is_empty(values), NOISE, most_probable(responsibilities))
        clusters = labelled(assigned, self.clusters, self.structure.noise).set_axis(frame.index)
        noise = pd.Series(
            noise_probability(responsibilities) if self.structure.noise else 0.0, frame.index, name="noise"
        )
        return clusters, pd.DataFrame(responsibilities.T, frame.index, self.clusters, copy=False), noise

    def predict_proba(self, data: object = None) -> pd.DataFrame:
        """Each row's probability of each cluster. `data` defaults to the table that was fitted.

        With its `noise_probability`, a row's probabilities add up to 1.
        """
        return self.classify(data)[1]

    def predict(self, data: object = None) -> pd.Series:
        """Each row's most probable cluster. A row that is noise, or has every modelled cell missing, gets NA."""
        return self.classify(data)[0]

    def noise_probability(self, data: object = None) -> pd.Series:
        """Each row's probability of being noise, which is 0 in a model without it."""
        return self.classify(data)[2]

    def impute(self, data: object = None, *, draw: bool = False, seed: int = 0) -> pd.DataFrame:
        """A copy of a table with the missing cells of the modelled columns filled, given each row's other cells.

        A number gets its expected value and a category its most probable level. With `draw`, each is drawn at
        random instead, which keeps the columns' spread. A cell stays missing if its row's cluster has no rows in
        that column. A row that is noise is filled as an empty row would be.
        """
        frame, values = self.read(data)
        guesses, responsibilities = self.density.guesses(values, np.random.default_rng(seed) if draw else None)
        return with_guesses(self.schema, frame, values, guesses, self._unobserved.T @ responsibilities < 0.5)

    def simulate(self, n: int, *, seed: int = 0, cluster: Hashable | None = None, data: object = None) -> pd.DataFrame:
        """Draw `n` new rows. `cluster` names an extra column for the cluster that each was drawn from.

        That is NA for noise. Any covariates are resampled from `data`, by default the table that was fitted.
        """
        check_whole("n", n, 0)
        if cluster in self.schema.types:
            raise DataError(f"The model already has a column {cluster!r}. Give `cluster` another name.")
        rng, template = np.random.default_rng(seed), np.zeros((self.schema.width, n))
        if covariates := len(self.schema.covariates):
            values, weights = (self.rows() if data is None else reread(data, self.schema)).distinct
            template[-covariates:] = values[-covariates:, rng.choice(len(weights), n, p=weights / weights.sum())]
        values, clusters = self.density.simulate(template, rng)
        frame = self.schema.decode(values)
        if cluster is not None:
            frame[cluster] = labelled(clusters, self.clusters, self.structure.noise)
        return frame

    def save(self, path: Location) -> None:
        """Write the model as JSON, for `bm.load`. The file holds none of the table's rows."""
        write_text(path, self.as_json())

    def as_json(self) -> str:
        return as_json(
            self.schema, self.specification, self.optimum, self.evidence, self.settings, self.infinite, self.names
        )

    @property
    def in_words(self) -> str:
        """The structure, with what was estimated of it."""
        words, bends = [str(self.structure)], self.mixture.bends
        for position, bend in zip(bends.columns, self.theta["transforms"]["bend"][0], strict=True) if bends else ():
            words.append(f"The transform of {self.schema.columns[position].name!r} has the bend {bend:.2f}.")
        return " ".join(words + ([f"Noise is {self.noise_share:.1%} of the rows."] if self.structure.noise else []))

    def paragraphs(self) -> list[Block]:
        method = "maximum likelihood" if self.settings.prior is None else "MAP"
        share = self.proportions.to_frame(("share of rows", "")).T
        of_membership: list[Block] = []
        if self.schema.groups:
            of_membership += ["Each group's share in each cluster:", self.group_proportions]
        if len(self.schema.covariates) > self.schema.has_groups:
            of_membership += [f"Log-odds against cluster {self.clusters[0]}:", self.coefficients]
        return [
            f"{self.k} cluster{'s' if self.k > 1 else ''}, by {method} on n = {self.n:,.0f}: log-likelihood "
            f"{self.log_likelihood:.2f}, {self.n_parameters} parameters, BIC {self.criteria['BIC']:.1f}.",
            *([self.in_words] if self.structure.sentences else []),
            pd.concat([share, self.profiles]).rename_axis(columns="cluster"),
            *(of_membership if self.k > 1 else []),
            self.notes,
        ]


def _in_order(labels: tuple[Hashable, ...]) -> pd.Index:
    return pd.Index(labels, dtype=object)
