"""One class for each column type, on arrays, and the mixture of them."""

from bayesmix.families.base import Family, Part
from bayesmix.families.categorical import Categorical
from bayesmix.families.correlated import Correlated
from bayesmix.families.hurdle import Hurdle
from bayesmix.families.logit import Logit
from bayesmix.families.membership import Proportions
from bayesmix.families.normal import Normal
from bayesmix.families.poisson import Poisson

FAMILIES: dict[str, type[Family]] = {family.kind: family for family in (Normal, Categorical, Poisson, Hurdle)}
"""The column types that `types=` accepts."""

PARTS: dict[str, type[Part]] = {**FAMILIES, "correlated": Correlated, "proportions": Proportions, "logit": Logit}
"""Everything that a mixture can be made of, by its name in a saved model."""
