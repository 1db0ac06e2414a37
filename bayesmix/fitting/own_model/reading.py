"""A user's NumPyro model as a function of one unconstrained vector: its likelihood, its prior and its clusters."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from bayesmix.errors import DataError, listing
from bayesmix.families.arrays import Array
from bayesmix.families.distributions import dist
from bayesmix.inference.numpyro_model import RowDistribution
from bayesmix.model.mixture import all_active, as_sites

type Trace = dict[str, dict[str, Any]]

RESPONSIBILITIES = "responsibilities"
"""The deterministic site, (rows, clusters), in which a model can give each row's probabilities."""


class Terms(NamedTuple):
    """What a model says at one point."""

    rows: Array  # each row's log-likelihood, before its weight
    weights: Array
    other: Array  # terms of the likelihood that belong to no row
    log_prior: Array
    responsibilities: Array | None  # (clusters, rows)

    @property
    def log_likelihood(self) -> Array:
        return self.rows @ self.weights + self.other


def _log_density(site: Mapping[str, Any]) -> Array:
    return site["fn"].log_prob(site["value"])


def _scale(site: Mapping[str, Any]) -> Array | float:
    return 1.0 if site["scale"] is None else site["scale"]


def _is_unmasked(site: Mapping[str, Any]) -> Array:
    """Which rows have a term that no mask hides."""
    terms, mask = _log_density(site), getattr(site["fn"], "_mask", True)
    return jnp.broadcast_to(mask, terms.shape).reshape(len(terms), -1).any(1)


def _responsibilities(trace: Trace, observed: list[str]) -> Array | None:
    if RESPONSIBILITIES in trace:
        return trace[RESPONSIBILITIES]["value"].T
    distribution, value = trace[observed[0]]["fn"], trace[observed[0]]["value"]
    if len(observed) > 1:
        return None
    while isinstance(distribution, dist.ExpandedDistribution | dist.MaskedDistribution):
        distribution = distribution.base_dist
    if isinstance(distribution, RowDistribution):
        return distribution.mixture.posterior(distribution.theta, value.T)[0]
    if hasattr(distribution, "component_log_probs") and (joint := distribution.component_log_probs(value)).ndim == 2:
        return jax.nn.softmax(joint, -1).T
    return None


class Model:
    """Its parameters are its continuous latent sites and its `param` sites. One discrete site is the rows' cluster."""

    def __init__(self, function: Callable[[], object]) -> None:
        self.function = function
        shapes = jax.eval_shape(self._read)  # running the model step by step would compile each step
        self.unflatten = ravel_pytree(jax.tree.map(lambda array: np.zeros(array.shape), shapes))[1]
        self.owners = np.repeat(sorted(shapes), [shapes[name].size for name in sorted(shapes)])  # of a point's entries

    def _read(self) -> dict[str, Array]:
        """Note what each site is, and return the unconstrained parameters."""
        from numpyro import handlers, infer

        seeded = handlers.substitute(handlers.seed(self.function, 0), substitute_fn=infer.init_to_sample)
        trace = handlers.trace(seeded).get_trace()
        samples = {name: site for name, site in trace.items() if site["type"] == "sample"}
        self.observed = [name for name, site in samples.items() if site["is_observed"]]
        self.labels = [n for n, site in samples.items() if n not in self.observed and site["fn"].support.is_discrete]
        self.sampled = [name for name in samples if name not in (*self.observed, *self.labels)]
        params = {name: site["kwargs"] for name, site in trace.items() if site["type"] == "param"}
        self.constraints = {name: given.get("constraint", dist.constraints.real) for name, given in params.items()}
        self.parameters = [*self.sampled, *params]

        lengths = {name: jnp.shape(_log_density(samples[name]))[:1] for name in (*self.observed, *self.labels)}
        (self.n,) = max((lengths[name] for name in self.observed), default=()) or (0,)
        self.by_row = [name for name, length in lengths.items() if length == (self.n,)]
        self._check(samples)
        if any(site["type"] == "plate" and site["args"][1] not in (None, site["args"][0]) for site in trace.values()):
            raise DataError("The model subsamples a plate, so its likelihood is random. Leave `subsample_size` out.")
        self.k = len(samples[self.labels[0]]["fn"].enumerate_support(False)) if self.labels else 0
        self.counted, self.n_counted = list[str](), 0  # the sites of a bayesmix model within this one, and its count
        for ours in (site["fn"] for site in samples.values() if isinstance(site["fn"], RowDistribution)):
            is_whole = as_sites(ours.theta).keys() <= {*self.sampled}
            self.per_cluster = ours.mixture.per_cluster
            self.counted += as_sites(ours.theta) if is_whole else []
            self.n_counted += (
                ours.mixture.n_parameters(len(all_active(ours.theta))) if is_whole else ours.mixture.stated_bends
            )
        return self._unconstrained(trace)

    def _check(self, samples: Trace) -> None:
        if not self.n:
            raise DataError(
                "The model has no pointwise likelihood. Observe the rows with `obs=`, or give `numpyro.factor` a term "
                "for each row and not their sum."
            )
        if not self.parameters:
            raise DataError("The model has no continuous parameter to estimate.")
        if len(self.labels) > 1 or any(jnp.shape(samples[name]["value"]) != (self.n,) for name in self.labels):
            raise DataError(
                f"The model has the discrete sites {listing(self.labels)}. Only one can be summed out, with a value "
                "for each row. Sum out any others yourself, or use `MixtureSameFamily`."
            )

    def _bijection(self, site: Mapping[str, Any]) -> Any:
        return dist.biject_to(site["fn"].support if site["name"] in self.sampled else self.constraints[site["name"]])

    def _unconstrained(self, trace: Trace) -> dict[str, Array]:
        return {name: self._bijection(trace[name]).inv(1.0 * trace[name]["value"]) for name in self.parameters}

    def point(self, key: Array, given: Mapping[str, Any]) -> Array:
        """A draw from the prior, with some sites' values `given`. A `param` site is moved at random from its start."""
        from numpyro import handlers, infer

        drawn = handlers.substitute(handlers.seed(self.function, key), substitute_fn=infer.init_to_sample)
        point = self._unconstrained(handlers.trace(handlers.substitute(drawn, dict(given))).get_trace())
        is_param = {name: jnp.full(a.shape, name not in (*self.sampled, *given)) for name, a in point.items()}
        flat = ravel_pytree(point)[0]
        return flat + ravel_pytree(is_param)[0] * jax.random.normal(key, flat.shape)

    def trace(self, point: Array, cluster: Array | int = 0) -> Trace:
        """With every row in one `cluster`, if the model draws each row's."""
        from numpyro import handlers

        unconstrained = self.unflatten(jnp.asarray(point))

        def value_of(site: Mapping[str, Any]) -> Array | None:
            if (name := site["name"]) in self.labels:
                return jnp.full(self.n, cluster)
            return self._bijection(site)(unconstrained[name]) if name in unconstrained else None

        return handlers.trace(handlers.substitute(handlers.seed(self.function, 0), substitute_fn=value_of)).get_trace()

    def _given(self, point: Array, cluster: Array | int) -> Terms:
        trace, rows, other, weights = self.trace(point, cluster), jnp.zeros(self.n), jnp.zeros(()), jnp.ones(self.n)
        observed = [trace[name] for name in self.observed if name in self.by_row]
        if jnp.shape(scale := _scale(observed[0])) in ((), (self.n,)):
            weights *= scale
        weights *= jnp.array([_is_unmasked(site) for site in observed]).any(0)
        for name in self.observed:
            terms = _log_density(trace[name]) * _scale(trace[name])
            if name in self.by_row:
                rows += terms.reshape(self.n, -1).sum(1) / jnp.where(weights > 0, weights, 1)
            else:
                other += terms.sum()
        rows += sum(_log_density(trace[name]) for name in self.labels)  # a row's weight applies once they are summed
        log_prior = sum((_log_density(trace[name]).sum() for name in self.sampled), jnp.zeros(()))
        return Terms(rows, weights, other, log_prior, _responsibilities(trace, self.observed))

    def terms(self, point: Array) -> Terms:
        if not self.labels:
            return self._given(point, 0)
        each = jax.vmap(lambda cluster: self._given(point, cluster)._replace(responsibilities=None))(np.arange(self.k))
        rows = jax.nn.logsumexp(each.rows, 0)
        return Terms(rows, each.weights[0], each.other[0], each.log_prior[0], jnp.exp(each.rows - rows))

    def sites(self, point: Array) -> dict[str, Array]:
        """The parameters and the deterministic sites."""
        trace = self.trace(point).items()
        return {
            name: site["value"] for name, site in trace if name in self.parameters or site["type"] == "deterministic"
        }

    @property
    def is_pointwise(self) -> bool:
        return {*self.observed} <= {*self.by_row}
