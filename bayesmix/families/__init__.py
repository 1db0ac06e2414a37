"""One class for each column type, on arrays, and the prior that they share."""

from bayesmix.families.base import Family
from bayesmix.families.categorical import Categorical
from bayesmix.families.hurdle import Hurdle
from bayesmix.families.negative_binomial import NegativeBinomial
from bayesmix.families.normal import Normal
from bayesmix.families.ordinal import Ordinal
from bayesmix.families.poisson import Poisson

FAMILIES: dict[str, type[Family]] = {
    family.kind: family for family in (Normal, Categorical, Ordinal, Poisson, NegativeBinomial, Hurdle)
}
"""The column types that `types=` accepts."""
