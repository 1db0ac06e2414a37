"""What a user states about the columns beyond their types, by name."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import Self

from bayesmix.errors import listing
from bayesmix.families.transforms import NAMED
from bayesmix.frozen import Frozen

_MOST_NAMED = 20


@dataclass(frozen=True, repr=False)
class Structure(Frozen):
    """How a fit's model departs from independent columns. It prints in words, and `structure=` takes it.

    The attributes are the keywords of `bm.select`. A direct effect is (parent, child) if the child is numeric.
    Three have no keyword: `equal_variances` are single columns whose variance the clusters share, `varying_slopes` are
    children whose direct effects differ by cluster, and `overdispersed` are Poisson columns taken as negative binomial.
    """

    variance: str = "varying"
    correlated: tuple[tuple[Hashable, ...], ...] = ()
    direct_effects: tuple[tuple[Hashable, Hashable], ...] = ()
    transforms: Mapping[Hashable, str | float] = field(default_factory=dict)
    noise: bool = False
    common: tuple[Hashable, ...] = ()
    equal_variances: tuple[Hashable, ...] = ()
    varying_slopes: tuple[Hashable, ...] = ()
    overdispersed: tuple[Hashable, ...] = ()

    @property
    def names(self) -> dict[str, list[Hashable]]:
        """The columns that each keyword mentions."""
        return {
            "correlated": [name for group in self.correlated for name in group],
            "direct_effects": [name for pair in self.direct_effects for name in pair],
            "transforms": list(self.transforms),
            "common": list(self.common),
            "equal_variances": list(self.equal_variances),
            "varying_slopes": list(self.varying_slopes),
            "overdispersed": list(self.overdispersed),
        }

    def among(self, names: Collection[Hashable]) -> Self:
        """What it says of these columns alone."""
        return replace(
            self,
            correlated=tuple(group for group in self.correlated if all(name in names for name in group)),
            direct_effects=tuple((a, b) for a, b in self.direct_effects if a in names and b in names),
            transforms={name: transform for name, transform in self.transforms.items() if name in names},
            common=tuple(name for name in self.common if name in names),
            equal_variances=tuple(name for name in self.equal_variances if name in names),
            varying_slopes=tuple(name for name in self.varying_slopes if name in names),
            overdispersed=tuple(name for name in self.overdispersed if name in names),
        )

    def departures_from(self, stated: "Structure") -> int:
        """The links, transforms, dispersions and noise added. Equal variances and common columns overturn nothing."""
        kinds = ("direct_effects", "transforms", "overdispersed")
        added = sum(len(getattr(self, kind)) - len(getattr(stated, kind)) for kind in kinds)
        return added + (self.noise != stated.noise)

    @property
    def components(self) -> list[set[Hashable]]:
        """The sets of columns that groups and direct effects tie together."""
        components: list[set[Hashable]] = []
        for tie in map(set, (*self.correlated, *self.direct_effects)):
            touched = [component for component in components if component & tie]
            components = [*(component for component in components if not component & tie), tie.union(*touched)]
        return components

    @property
    def dependent_pairs(self) -> list[tuple[Hashable, Hashable]]:
        """The pairs of columns whose dependence within a cluster is modelled."""
        return [*(pair for group in self.correlated for pair in combinations(group, 2)), *self.direct_effects]

    @property
    def sentences(self) -> list[str]:
        """One for each departure from independent columns with variances of each cluster's own."""
        sentences = [f"{all_of(group)} depend on each other within each cluster." for group in self.correlated]
        shared = [(parent, child) for parent, child in self.direct_effects if child not in self.varying_slopes]
        for parent in dict.fromkeys(parent for parent, _ in shared):
            children = [child for own, child in shared if own == parent]
            sentences.append(f"{parent!r} has a direct effect on {all_of(children)}, the same in every cluster.")
        for child in self.varying_slopes:
            parents = [parent for parent, own in self.direct_effects if own == child]
            sentences.append(f"{child!r} depends on {all_of(parents)}, differently in each cluster.")
        in_words = {name: _in_words(transform) for name, transform in self.transforms.items()}
        for words in dict.fromkeys(in_words.values()):
            names = [name for name, own in in_words.items() if own == words]
            sentences.append(f"{all_of(names)} {'is' if len(names) == 1 else 'are'} normal after {words}.")
        if self.overdispersed:
            verb = "is" if len(self.overdispersed) == 1 else "are"
            sentences.append(f"{all_of(self.overdispersed)} {verb} negative binomial, not Poisson.")
        if self.common:
            linked = ", but for direct effects" if {*self.common} & {*self.names["direct_effects"]} else ""
            verb = "does" if len(self.common) == 1 else "do"
            sentences.append(f"{all_of(self.common)} {verb} not depend on the cluster{linked}.")
        if self.variance == "equal":
            sentences.append("Variances are equal across the clusters.")
        elif self.equal_variances:
            sentences.append(f"The clusters share their variance in {all_of(self.equal_variances)}.")
        if self.noise:
            sentences.append("A flat component of noise takes outliers, which get no cluster.")
        return sentences

    def __hash__(self) -> int:
        return hash((self.correlated, self.direct_effects, frozenset(self.transforms.items()), self.noise, self.common))

    def __repr__(self) -> str:
        start = "Otherwise, columns are" if self.dependent_pairs else "Columns are"
        return " ".join([*self.sentences, f"{start} independent within a cluster."])


def _in_words(transform: str | float) -> str:
    if isinstance(transform, str):
        return NAMED[transform].words if transform in NAMED else "a learned transform"
    return f"a transform that shortens the {'right' if transform > 0 else 'left'} tail"


def all_of(names: Sequence[Hashable]) -> str:
    """Names as a sentence lists them."""
    if len(names) == 1 or len(names) > _MOST_NAMED:
        return listing(names, _MOST_NAMED)
    return f"{listing(names[:-1], _MOST_NAMED)} and {listing(names[-1:])}"
