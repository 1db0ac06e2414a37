"""What a user states about the columns beyond their types, by name."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from itertools import combinations

from bayesmix.errors import listing
from bayesmix.families.transforms import NAMED
from bayesmix.frozen import Frozen

_MOST_NAMED = 20


@dataclass(frozen=True, repr=False)
class Structure(Frozen):
    """How a fit's model departs from independent columns. It prints in words, and `structure=` takes it.

    The attributes are the keywords of `bm.select`. A direct effect is (parent, child) if the child is numeric.
    """

    variance: str = "varying"
    correlated: tuple[tuple[Hashable, ...], ...] = ()
    direct_effects: tuple[tuple[Hashable, Hashable], ...] = ()
    transforms: Mapping[Hashable, str] = field(default_factory=dict)
    noise: bool = False
    common: tuple[Hashable, ...] = ()

    @property
    def names(self) -> dict[str, list[Hashable]]:
        """The columns that each keyword mentions."""
        return {
            "correlated": [name for group in self.correlated for name in group],
            "direct_effects": [name for pair in self.direct_effects for name in pair],
            "transforms": list(self.transforms),
            "common": list(self.common),
        }

    @property
    def dependent_pairs(self) -> list[tuple[Hashable, Hashable]]:
        """The pairs of columns whose dependence within a cluster is modelled."""
        return [*(pair for group in self.correlated for pair in combinations(group, 2)), *self.direct_effects]

    @property
    def sentences(self) -> list[str]:
        """One for each departure from independent columns with variances of each cluster's own."""
        sentences = [f"{_all_of(group)} depend on each other within each cluster." for group in self.correlated]
        for parent in dict.fromkeys(parent for parent, _ in self.direct_effects):
            children = tuple(child for own, child in self.direct_effects if own == parent)
            sentences.append(f"{parent!r} has a direct effect on {_all_of(children)}, the same in every cluster.")
        for transform in dict.fromkeys(self.transforms.values()):
            names = tuple(name for name, own in self.transforms.items() if own == transform)
            words = NAMED[transform].words if transform in NAMED else "a learned transform"
            sentences.append(f"{_all_of(names)} {'is' if len(names) == 1 else 'are'} normal after {words}.")
        if self.common:
            linked = ", but for direct effects" if {*self.common} & {*self.names["direct_effects"]} else ""
            verb = "does" if len(self.common) == 1 else "do"
            sentences.append(f"{_all_of(self.common)} {verb} not depend on the cluster{linked}.")
        if self.variance == "equal":
            sentences.append("Variances are equal across the clusters.")
        if self.noise:
            sentences.append("A flat component of noise takes outliers, which get no cluster.")
        return sentences

    def __hash__(self) -> int:
        return hash((self.correlated, self.direct_effects, frozenset(self.transforms.items()), self.noise, self.common))

    def __repr__(self) -> str:
        start = "Otherwise, columns are" if self.dependent_pairs else "Columns are"
        return " ".join([*self.sentences, f"{start} independent within a cluster."])


def _all_of(names: tuple[Hashable, ...]) -> str:
    if len(names) == 1 or len(names) > _MOST_NAMED:
        return listing(names, _MOST_NAMED)
    return f"{listing(names[:-1], _MOST_NAMED)} and {listing(names[-1:])}"
