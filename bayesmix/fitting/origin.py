"""Which fit a result was computed from, so that results of different fits are not shown as one analysis."""

from typing import NamedTuple

from bayesmix.inference.em.record import SAME_OPTIMUM


class Origin(NamedTuple):
    """Plain values that identify a fit. The same optimum has the same origin, however it was searched for."""

    rows: str  # a digest of the modelled cells and their weights
    k: int
    n_parameters: int
    log_likelihood: float
    names: tuple[str | int, ...] = ()  # of the clusters, in their order

    def matches(self, other: "Origin") -> bool:
        same_model = (self.rows, self.k, self.n_parameters) == (other.rows, other.k, other.n_parameters)
        return same_model and abs(self.log_likelihood - other.log_likelihood) < SAME_OPTIMUM
