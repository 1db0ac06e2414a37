"""One class for each column type, on arrays, and the mixture of them."""

from bayesmix.families.base import Family
from bayesmix.families.categorical import Categorical
from bayesmix.families.normal import Normal

FAMILIES: dict[str, type[Family]] = {family.kind: family for family in (Normal, Categorical)}
"""The column types that `types=` accepts."""
