"""A column type written as a user would write one. It is neither conjugate nor an exponential family."""

import numpy as np
from scipy.special import gammaln

from bayesmix.families.arrays import TINY, namespace, pytree, side_by_side
from bayesmix.families.base import Family
from bayesmix.families.entries import Entry, Quantity

DF = 4
CENTRE = Quantity("centre", variance=lambda centre, others: others["width"] ** 2 * DF / (DF - 2))
WIDTH = Quantity("width", "log")


@pytree
class Student(Family):
    """Student's t. Its M-step is weighted least squares, with weights that depend on the parameters."""

    kind = "student"

    @property
    def width(self):
        return 4 * len(self.columns)

    def n_parameters(self, k):
        return 2 * k * len(self.columns)

    def features(self, values):
        xp, x = namespace(values), values[self.columns]
        observed, x = ~xp.isnan(x), xp.nan_to_num(x)
        return xp.concatenate([observed, observed, x, x * x])

    def _squares(self, parameters, values):
        x = namespace(values).nan_to_num(values[self.columns])
        return ((x - parameters["centre"][..., None]) / parameters["width"][..., None]) ** 2

    def log_density(self, parameters, values):
        squares = self._squares(parameters, values)
        xp, constant = namespace(squares), gammaln((DF + 1) / 2) - gammaln(DF / 2) - np.log(DF * np.pi) / 2
        terms = constant - xp.log(parameters["width"])[..., None] - (DF + 1) / 2 * xp.log1p(squares / DF)
        return (terms * ~xp.isnan(values[self.columns])).sum(1)

    def e_step(self, parameters, values):
        observed, *powers = namespace(values).split(self.features(values), 4)

        def statistics(shares):
            weights = shares[:, None] * (DF + 1) / (DF + self._squares(parameters, values))
            return side_by_side([shares @ observed.T, *((weights * power).sum(-1) for power in powers)])

        return self.log_density(parameters, values), statistics

    def m_step(self, statistics, previous, prior, active):
        xp = namespace(statistics)
        rows, weight, total, squares = xp.split(statistics, 4, -1)
        centre = total / (weight + TINY)
        return {"centre": centre, "width": xp.sqrt(xp.maximum((squares - centre * total) / (rows + TINY), 1e-4))}

    def declare(self, site, prior, active):
        from bayesmix.families.distributions import dist

        shape = (len(active), len(self.columns))
        return {
            "centre": site("centre", dist.Normal(0, 1e3).expand(shape)),
            "width": site("width", dist.HalfNormal(1e3).expand(shape)),
        }

    def simulate(self, parameters, clusters, rng):
        steps = rng.standard_t(DF, (len(clusters), len(self.columns)))
        return (parameters["centre"][clusters] + parameters["width"][clusters] * steps).T

    def guess_missing(self, parameters, values, responsibilities):
        return parameters["centre"].T @ responsibilities

    def entries(self):
        return [Entry(column, quantity) for quantity in (CENTRE, WIDTH) for column in self.columns]

    def profile(self, parameters):
        return side_by_side([parameters["centre"], parameters["width"]])
