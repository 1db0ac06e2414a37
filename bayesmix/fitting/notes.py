"""What to know before trusting a fit, in words."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass

from bayesmix.errors import listing
from bayesmix.inference.em.search import Optimum
from bayesmix.model.mixture import FEW_ROWS

_MUCH_NOISE = 0.2


@dataclass(frozen=True, kw_only=True)
class Findings:
    """What is amiss with the fit at one K. Iterating gives the notes."""

    clusters: list[Hashable]
    identified: bool
    lacking: list[list[Hashable]]  # for each cluster, the columns that none of its rows has
    blank_effects: list[str]
    infinite_terms: list[str]
    floored: list[Hashable]
    dependent: set[Hashable]
    bent_to_the_limit: list[Hashable]
    noise_share: float
    tiny: list[Hashable]
    optimum: Optimum

    def __iter__(self) -> Iterator[str]:
        if not self.identified:
            yield (
                f"With {len(self.clusters)} clusters the model is not identified: other profiles fit exactly as well. "
                "Use fewer clusters or more columns."
            )
        for note in (*self._on_undetermined_estimates(), *self._on_degeneracy(), *self._on_the_search()):
            yield f"At K = {len(self.clusters)}, {note}"

    def _on_undetermined_estimates(self) -> Iterator[str]:
        for cluster, names in zip(self.clusters, self.lacking, strict=True):
            if names:
                yield f"cluster {cluster!r} has no rows with {listing(names)}, so its profile is blank there."
        if self.blank_effects:
            yield (
                f"{listing(self.blank_effects)} has no finite estimate, and is blank: a cell of the pair's table is "
                "empty, or a level does not vary within the clusters."
            )
        if self.infinite_terms:
            yield (
                f"some coefficients of {listing(self.infinite_terms)} are infinite: a cluster has no rows with such "
                "values. Merge rare levels, or give a `prior`."
            )

    def _on_degeneracy(self) -> Iterator[str]:
        if self.floored:
            collinear = " Or else other columns fix it exactly, as parts do a total: leave it out."
            yield (
                f"a cluster sits on tied or single values of {listing(self.floored)}, and its standard deviation was "
                "held at a floor. Make a column of a few scores 'categorical' and one with a heap on one value "
                f"'hurdle', or use fewer clusters.{collinear if self.dependent & {*self.floored} else ''}"
            )
        if self.bent_to_the_limit:
            yield (
                f"the learned transform of {listing(self.bent_to_the_limit)} is as strong as the gaps between its "
                "values allow. Try 'log', or for a heap at one end the type 'hurdle'."
            )
        if self.noise_share > _MUCH_NOISE:
            yield (
                f"noise takes {self.noise_share:.0%} of the rows, which is many for outliers. It may stand for a "
                "broad cluster, or one that gives every answer equally often."
            )
        if self.tiny:
            yield (
                f"under {FEW_ROWS} rows stand behind cluster {listing(self.tiny)} in some numeric column. They may be "
                "outliers, or the column may be mostly missing."
            )

    def _on_the_search(self) -> Iterator[str]:
        if not self.optimum.converged:
            yield "EM stopped before it converged: the likelihood is nearly flat."
        if len(self.clusters) > 1 and self.optimum.starts_at_best == 1:
            yield (
                f"only one of {self.optimum.starts} starts reached the best fit, so a better one may exist. Try more "
                "`starts`."
            )
