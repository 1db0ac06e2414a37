"""`fit_numpyro`: maximum likelihood or MAP for a NumPyro model, on the same scale as the package's own fits."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd
from scipy.optimize import minimize

from bayesmix.errors import DataError, check_limit, check_whole, listing
from bayesmix.families.arrays import Array, entropy
from bayesmix.fitting.criteria import Evidence, all_criteria
from bayesmix.fitting.display import Block, Displayed
from bayesmix.fitting.own_model.reading import RESPONSIBILITIES, Model
from bayesmix.fitting.result import Fit
from bayesmix.inference.em.record import SAME_OPTIMUM
from bayesmix.inference.mcmc.gibbs import key_from
from bayesmix.inference.runtime import kernel
from bayesmix.model.density import noise_probability

_PRIOR_DRAWS = 200  # that give each parameter's centre and spread
_SPREADS = (0.1, 0.3, 1.0)  # of the starts, relative to the prior's, which often puts a cluster far from every row
_SETTLED = 0.05  # the most that Newton's method may still gain at an optimum. More is a spike, or a failure
_LEAST_ROWS = 3  # in a cluster. Fewer can be fitted exactly
_RANK_TOLERANCE = 1e-9


@dataclass(frozen=True, eq=False, repr=False)
class NumPyroFit(Displayed):
    """The estimates of a NumPyro model. `sites` has its parameters and its deterministic sites."""

    sites: Mapping[str, np.ndarray]
    evidence: Evidence
    responsibilities: np.ndarray | None  # (rows, clusters), if the model shows them
    method: str
    starts: int
    starts_at_best: int

    @property
    def log_likelihood(self) -> float:
        """Without any prior."""
        return self.evidence.log_likelihood

    @property
    def n_parameters(self) -> int:
        """Those that the likelihood identifies, so none that enter only the prior."""
        return self.evidence.p

    @property
    def n(self) -> float:
        return self.evidence.n

    @property
    def k(self) -> int | None:
        """The number of clusters, if the model shows its responsibilities."""
        return None if self.responsibilities is None else self.evidence.k

    @property
    def criteria(self) -> pd.Series:
        """As `Fit.criteria`. One that cannot be worked out is NaN, and a note says what it needs."""
        evidence = self.evidence if self.k else self.evidence._replace(proportions=np.full(2, 0.5), smaller={})
        return all_criteria(evidence).mask(lambda criteria: (criteria.index == "L") & (not self.k))

    @property
    def notes(self) -> list[str]:
        notes, lacking = [], self.criteria.index[self.criteria.isna()]
        if self.starts_at_best == 1 < self.starts:
            notes.append("Only one start reached this optimum, so there may be a better one. Raise `starts`.")
        if not self.k:
            notes.append(
                f"{', '.join(lacking)} need each row's probability of each cluster. Record those, as (rows, clusters), "
                f"with `numpyro.deterministic({RESPONSIBILITIES!r}, ...)`."
            )
        elif len(lacking):
            notes.append(
                f"Undefined: {', '.join(lacking)}. NEC, sBIC and MML need fits with fewer clusters, in `smaller`. MML "
                "and sBIC need clusters that share no parameters."
            )
        return notes

    def paragraphs(self) -> list[Block]:
        opening = (
            f"By {self.method} on n = {self.n:,.0f}: log-likelihood {self.log_likelihood:.2f}, {self.n_parameters} "
            f"parameters. Of {self.starts} starts, {self.starts_at_best} reached it."
        )
        return [opening, self.criteria.to_frame().T, self.notes]


class _End(NamedTuple):
    point: np.ndarray
    objective: float


class _Search:
    """Quasi-Newton ascent. Each start first climbs the posterior, which keeps it off the likelihood's spikes."""

    def __init__(self, model: Model) -> None:
        def loss(point: jax.Array, prior_weight: float) -> Any:
            terms = model.terms(point)
            return -terms.log_likelihood - jax.numpy.where(prior_weight > 0, terms.log_prior, 0.0)

        self.model = model
        self.loss, self.terms = kernel()(jax.value_and_grad(loss)), kernel()(partial(Model.terms, model))
        self.scores = kernel()(jax.jacfwd(lambda point: model.terms(point).rows))

    def _climb(self, point: np.ndarray, unit: np.ndarray, prior_weight: float, tolerance: float) -> _End:
        def scaled(step: np.ndarray) -> tuple[float, np.ndarray]:
            value, gradient = self.loss(point + unit * step, prior_weight)
            return (value, unit * gradient) if np.isfinite(value + gradient.sum()) else (1e300, np.zeros_like(step))

        options = {"ftol": tolerance, "gtol": 1e-7, "maxcor": 30, "maxiter": 3000, "maxls": 50}
        found = minimize(scaled, np.zeros_like(point), jac=True, method="L-BFGS-B", options=options)
        return _End(point + unit * found.x, -found.fun)

    def _errors(self, point: np.ndarray, spread: np.ndarray) -> np.ndarray:
        """Rough standard errors, which put all the parameters on one scale."""
        information = np.asarray(self.terms(point).weights) @ np.nan_to_num(self.scores(point)) ** 2
        return (information + spread**-2.0) ** -0.5

    def run(self, start: np.ndarray, spread: np.ndarray, is_map: bool) -> _End | None:
        """None if it ends on a spike, or nowhere."""
        end = self._climb(start, np.minimum(spread, self._errors(start, spread) * 10), 1.0, 1e-7)
        for _ in range(2):
            end = self._climb(end.point, self._errors(end.point, spread), 1.0 * is_map, 1e-13)
        terms, gradient = self.terms(end.point), self.loss(end.point, 1.0 * is_map)[1]
        left = ((gradient * self._errors(end.point, spread)) ** 2).sum() / 2
        sizes = np.inf if terms.responsibilities is None else (terms.responsibilities @ terms.weights).min()
        is_sound = np.isfinite(terms.log_likelihood) and left < _SETTLED and (is_map or sizes >= _LEAST_ROWS)
        return end if is_sound else None

    def enters(self, point: np.ndarray) -> np.ndarray:
        """Which entries of a point the likelihood depends on."""
        return self.loss(point, 0.0)[1] != 0

    def n_parameters(self, point: np.ndarray) -> int:
        """The rank of the rows' scores, if they are enough to show it. A bayesmix model counts its own parameters."""
        scores, model = np.unique(np.nan_to_num(self.scores(point)), axis=0), self.model
        enters, is_counted = self.enters(point), np.isin(model.owners, model.counted)
        if not model.is_pointwise or len(scores) <= enters.sum():
            return model.n_counted + int((enters & ~is_counted).sum())
        scores /= np.abs(scores).max(0) + 1e-300
        of_all, of_counted = (np.linalg.matrix_rank(own, rtol=_RANK_TOLERANCE) for own in (scores, scores * is_counted))
        return model.n_counted + int(of_all - of_counted)


def _starts(model: Model, count: int, init: Mapping[str, Any], seed: int) -> tuple[np.ndarray, np.ndarray]:
    """With each parameter's spread under the prior. The first start has the `init` values."""
    if unknown := init.keys() - {*model.parameters}:
        raise DataError(
            f"`init` has {listing(sorted(unknown))}, but the parameters are {listing(model.parameters, 50)}."
        )

    @kernel()
    def drawn(bits: jax.Array) -> tuple[Array, Array]:
        keys = jax.random.split(jax.random.wrap_key_data(bits), max(count, _PRIOR_DRAWS))
        draws = jax.vmap(partial(model.point, given={}))(keys).clip(-1e100, 1e100)
        return draws, model.point(keys[0], init) if init else draws[0]

    draws, inside = drawn(key_from(seed))
    lower, centre, upper = np.nanquantile(draws, [0.16, 0.5, 0.84], 0)
    starts = centre + np.resize(_SPREADS, count)[:, None] * np.nan_to_num(draws[:count] - centre)
    if init:
        starts[0] = np.where(np.isfinite(inside), inside, centre)
    return starts, np.maximum((upper - lower) / 2, 1e-8)


def _own_parameters(model: Model, p: int, k: int, smaller: Iterable["NumPyroFit | Fit"]) -> int:
    """A cluster's own parameters, or -1 where that is not known. It shows in how the count grows with K."""
    if k == 1:
        return p
    if model.counted and p == model.n_counted:
        return model.per_cluster
    return next(((p - fit.n_parameters) // (k - fit.k) - 1 for fit in smaller if fit.k and fit.k < k), -1)


def fit_numpyro(
    model: Callable[..., object],
    *args: Any,
    method: str = "ML",
    starts: int = 20,
    init: Mapping[str, Any] | None = None,
    smaller: Iterable["NumPyroFit | Fit"] = (),
    seed: int = 0,
    **kwargs: Any,
) -> NumPyroFit:
    """Fit a mixture that you wrote or extended in NumPyro. `docs/own-models.md` says what the model must look like.

    Args:
        model: A NumPyro model, whose observed sites and factors are its likelihood, with a term for each row.
        args: Passed to the model, as are any further keywords.
        method: "ML" maximises the likelihood, and uses the priors only for the starts. "MAP" adds them.
        starts: The number of starts, which are drawn around the prior's centre.
        init: Values of some sites for the first start, such as a fit's `sites`.
        smaller: The fits of the same model with fewer clusters, which NEC, sBIC and MML need.
        seed: Seeds the starts.

    Returns:
        A result with `log_likelihood`, `n_parameters`, `criteria`, `sites` and `responsibilities`.

    Raises:
        DataError: If the model has no pointwise likelihood, or no start reaches a proper optimum.

    Examples:
        >>> import bayesmix as bm
        >>> fit = bm.fit(bm.datasets.penguins(), 2, columns=["flipper_length_mm"])
        >>> own = bm.fit_numpyro(bm.numpyro_model(fit), starts=3)
        >>> own.n_parameters, abs(own.log_likelihood - fit.log_likelihood) < 0.01
        (5, True)
    """
    if str(method).upper() not in ("ML", "MAP"):
        raise DataError(f"method must be 'ML' or 'MAP', not {method!r}.")
    if not callable(model):
        raise DataError(
            f"fit_numpyro takes a NumPyro model, such as `bm.numpyro_model(fit)`, not a {type(model).__name__}."
        )
    check_whole("starts", starts)
    check_limit("starts", starts, "Ask for fewer.")
    check_whole("seed", seed, 0)
    is_map, smaller = method.upper() == "MAP", list(smaller)
    if not all(isinstance(fit, NumPyroFit | Fit) for fit in smaller):
        raise DataError("`smaller` takes a list of fits, such as `selection.fits.values()`.")
    with jax.enable_x64(True):
        read = Model(partial(model, *args, **kwargs))
        search, (points, spread) = _Search(read), _starts(read, starts + 2, init or {}, seed)
        if not (ends := [end for point in points[:starts] if (end := search.run(point, spread, is_map))]):
            raise DataError(
                "No start reached a proper optimum: each failed, emptied a cluster or ran into a spike of the "
                "likelihood. Give `init`, priors on the scale of the data, fewer clusters, or `method='MAP'`."
            )
        best = max(ends, key=lambda end: end.objective)
        terms, sites = search.terms(best.point), kernel()(partial(Model.sites, read))(best.point)
        # A rank can only fall at a special point, so the largest is taken.
        p = max(search.n_parameters(point) for point in (best.point, *points[starts:]))

    n, shares = float(terms.weights.sum()), terms.responsibilities
    evidence = Evidence(float(terms.log_likelihood), n, p, -1, np.nan, np.ones(1), {})
    if shares is not None:
        by_row = entropy(shares) + entropy(noise_probability(shares)[None])
        evidence = evidence._replace(
            r=_own_parameters(read, p, len(shares), smaller),
            entropy=float(by_row @ terms.weights),
            proportions=shares @ terms.weights / n,
            smaller={fit.k: fit.log_likelihood for fit in smaller if fit.k and fit.k < len(shares)},
        )
    at_best = sum(end.objective > best.objective - SAME_OPTIMUM for end in ends)
    words = "MAP" if is_map else "maximum likelihood"
    return NumPyroFit(sites, evidence, None if shares is None else shares.T, words, starts, at_best)
