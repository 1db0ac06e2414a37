"""`sample`: the posterior at a fit's K."""

import warnings
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from bayesmix.errors import DataError, check_whole
from bayesmix.families.prior import Prior
from bayesmix.fitting.estimation import with_rows
from bayesmix.fitting.result import Fit
from bayesmix.inference.blocks import spare_width
from bayesmix.inference.mcmc import gibbs
from bayesmix.inference.mcmc.draws import nuts_chain, relabel, relabel_by_rows
from bayesmix.inference.numpyro_model import mixture_model
from bayesmix.inference.runtime import in_threads
from bayesmix.model.column_priors import with_column_priors
from bayesmix.model.mixture import Theta, as_sites, from_sites
from bayesmix.model.specification import Specification
from bayesmix.table.rows import Table

if TYPE_CHECKING:
    import xarray as xr

_MOST_R_HAT = 1.01
_LEAST_ESS = 400
_MOST_THINNING = 32


def under_prior(fit: Fit, prior: Prior | None) -> tuple[Fit, Prior]:
    """The prior given, or else the fit's own, or else the default, with the fit made ready for it."""
    if not isinstance(prior, Prior | None):
        raise DataError(f"prior must be None or a `bm.Prior()`, not {prior!r}.")
    prior = (prior or fit.settings.prior or Prior()).checked()
    return replace(fit, specification=with_column_priors(fit.specification, prior, fit.schema.levels)), prior


def with_bends_held(fit: Fit) -> Fit:
    """The same fit, with any transform that was to be learned stated at its estimate. That makes it conjugate."""
    if not (bends := fit.mixture.bends):
        return fit
    theta = fit.theta
    held = dict(zip(bends.columns.tolist(), theta.pop(bends.name)["bend"][0].tolist(), strict=True))
    variables = tuple(replace(v, bend=held.get(v.position, v.bend)) for v in fit.specification.variables)
    specification = replace(fit.specification, variables=variables)
    return replace(fit, specification=specification, optimum=fit.optimum._replace(theta=theta))


def conjugate_rows(table: Table, specification: Specification, purpose: str) -> np.ndarray:
    """The values with each row repeated by its frequency, if Gibbs sampling applies to this model of the table."""
    if obstacle := specification.mixture.obstacle_to_gibbs:
        raise DataError(
            f"{purpose} needs a conjugate model, and one with {obstacle} is not. Choose K by the criteria or `blrt`; "
            "`sample` then runs NUTS on the model."
        )
    return table.values[:, table.repeats(purpose)]


def gibbs_kernel(fit: Fit, *, prior: Prior | None = None, data: object = None) -> gibbs.Gibbs:
    """The Gibbs sampler of a fit's model, for `numpyro.infer.MCMC`. Its draws are not relabelled.

    Returns:
        A kernel, to be run inside `with jax.enable_x64(True)`.

    Raises:
        DataError: Under survey weights, or if the model is not conjugate.

    Examples:
        >>> from numpyro.infer import MCMC
        >>> import bayesmix as bm
        >>> fit = bm.fit(bm.datasets.penguins(), 2)
        >>> MCMC(bm.gibbs_kernel(fit), num_warmup=100, num_samples=100).num_samples
        100
    """
    fit, prior = under_prior(with_rows(fit, data), prior)
    values = conjugate_rows(fit.rows(), fit.specification, "Gibbs sampling")
    return gibbs.Gibbs.on(fit.mixture, prior, values, fit.optimum.statistics)


def chains_at(
    sampler: gibbs.Gibbs, statistics: np.ndarray, width: int, chains: int, seed: int
) -> tuple[gibbs.Gibbs, gibbs.State]:
    """A sampler that carries `width` clusters, and its chains at a fit's statistics."""
    start = np.pad(statistics, [(0, width - len(statistics)), (0, 0)])
    start[: len(statistics), 0] += 1e-9  # a cluster that EM emptied is still one of the K
    state = sampler.state_at(np.broadcast_to(start, (chains, *start.shape)), gibbs.key_from(seed, len(statistics)))
    return replace(sampler, start=start), state


def convergence(posterior: "xr.Dataset") -> tuple[float, float]:
    """The largest rank-normalised R-hat and the smallest bulk effective sample size.

    A single chain is compared with itself, half against half. A chain that never moved has no R-hat, so infinity.
    """
    from arviz_stats.base import array_stats

    flat = np.concatenate([array.values.reshape(*array.shape[:2], -1) for array in posterior.values()], -1)
    if not np.ptp(flat, 1).any(-1).all():
        return np.inf, 0.0
    flat = flat[..., np.ptp(flat, (0, 1)) > 0]
    half = flat.shape[1] // 2
    chains = flat if len(flat) > 1 else np.concatenate([flat[:, :half], flat[:, -half:]])
    r_hat = array_stats.rhat(chains, chain_axis=0, draw_axis=1).max()  # NaN if they are too short
    return float(r_hat), float(array_stats.ess(flat, chain_axis=0, draw_axis=1).min())


def _complaints(fit: Fit, sampler: str, chains: int, r_hat: float, ess: float, divergent: int) -> list[str]:
    """What went wrong with a run, each with its remedy."""
    complaints = []
    if divergent:
        complaints.append(
            f"NUTS diverged in {divergent:,} draws, so it may have missed part of the posterior. Raise `warmup`, or "
            "use fewer clusters or a tighter prior."
        )
    if ess == 0:
        complaints.append("A chain is stuck: all its draws are the same. Raise `warmup`, or try another `seed`.")
    elif not _has_converged(r_hat, ess):
        complaints.append(
            f"The chains have not converged: the largest R-hat is {r_hat:.3f} and the smallest effective sample size "
            f"{ess:.0f}. Raise `draws`{' or `thin`' if sampler == 'gibbs' else ''}."
        )
        if fit.k > 1:
            complaints.append(f"If that does not help, {fit.k} clusters may be too many.")
    if chains == 1:
        complaints.append("With one chain, R-hat compares only its two halves. Run four `chains` to check convergence.")
    return complaints


def _has_converged(r_hat: float, ess: float) -> bool:
    return r_hat <= _MOST_R_HAT and ess >= _LEAST_ESS


def _by_gibbs(fit: Fit, prior: Prior, chains: int, warmup: int, draws: int, thin: int | None, seed: int) -> Theta:
    from bayesmix.fitting import datatree

    sampler, state = chains_at(gibbs_kernel(fit, prior=prior), fit.optimum.statistics, spare_width(fit.k), chains, seed)
    state, _ = gibbs.run(sampler, state, warmup)
    step = thin or 1
    while True:
        state, raw = gibbs.run(sampler, state, draws, step)
        theta = relabel(fit.mixture, raw, state.active[0], fit.optimum.statistics)
        if thin or step >= _MOST_THINNING or _has_converged(*(found := convergence(datatree.posterior(fit, theta)))):
            return theta
        step = min(step * (4 if found[1] < _LEAST_ESS / 2 else 2), _MOST_THINNING)


def _inside(fit: Fit) -> Theta:
    """A point near the fit that is on no boundary, from which NUTS can start."""
    statistics, prior = fit.mixture.started(fit.optimum.statistics), Prior(levels=2.0, count_shape=2.0)
    theta = fit.mixture.bent(fit.theta).m_step(statistics, fit.theta, prior, np.ones(fit.k, bool), fit.rows().distinct)
    return from_sites(
        {site: 2 * array if site.endswith("spread") else array for site, array in as_sites(theta).items()}
    )


def by_nuts(fit: Fit, prior: Prior, chains: int, warmup: int, draws: int, seed: int) -> tuple[Theta, np.ndarray]:
    """The draws as their labels fell, and which of them diverged."""
    model = mixture_model(fit.mixture, prior, fit.k, *fit.rows().distinct)
    runs = in_threads(nuts_chain(model, _inside(fit), warmup, draws), [gibbs.key_from(seed, c) for c in range(chains)])
    sites, diverging = jax.tree.map(lambda *arrays: np.stack(arrays), *runs)
    return from_sites(sites), diverging


def sample(
    fit: Fit,
    *,
    sampler: str | None = None,
    prior: Prior | None = None,
    chains: int = 4,
    draws: int = 1000,
    warmup: int = 500,
    thin: int | None = None,
    log_likelihood: bool | None = None,
    predictive: bool = False,
    seed: int = 0,
    data: object = None,
) -> "xr.DataTree":
    """Sample the posterior at a fit's K, with the fit's cluster numbers and the user's names and units.

    The chains start at the fit. A warning says what to do if they do not converge, diverge or stick.

    Args:
        fit: The model and its table.
        sampler: "gibbs" or "nuts". By default Gibbs, wherever the model is conjugate.
        prior: By default the fit's prior, or else `Prior()`.
        chains: The number of chains.
        draws: The draws kept from each chain.
        warmup: The steps discarded first.
        thin: Gibbs keeps one sweep in this many. By default it grows, up to 32, until R-hat is at most 1.01
            and the effective sample size at least 400.
        log_likelihood: Whether to store each row's log-likelihood, which `az.loo` needs. By default it is
            stored up to 25 million values. `bm.loo` needs no such storage.
        predictive: Whether to add a new table for each draw, for ArviZ's predictive plots.
        seed: Seeds the chains.
        data: The table, for a loaded fit.

    Returns:
        A DataTree with the group `posterior`, and those asked for.

    Raises:
        DataError: Under survey weights, and for Gibbs if the model is not conjugate.

    Examples:
        >>> import numpy as np
        >>> import bayesmix as bm
        >>> rng = np.random.default_rng(0)
        >>> data = bm.study.generate(rng, n=300, k=3, n_normal=2, n_categorical=2, separation="well")
        >>> bm.sample(bm.fit(data, 3))["posterior"]["proportions"].shape
        (4, 1000, 3)
    """
    import xarray as xr

    from bayesmix.fitting import datatree

    for name, value, least in (("chains", chains, 1), ("draws", draws, 4), ("warmup", warmup, 1), ("seed", seed, 0)):
        check_whole(name, value, least)
    check_whole("thin", 1 if thin is None else thin)
    fit, prior = under_prior(with_rows(fit, data), prior)
    table = fit.rows()
    repeats = table.repeats("Posterior sampling")
    groups: dict[str, Any] = {}
    divergent = 0
    if (sampler := sampler or ("gibbs" if fit.is_conjugate else "nuts")) == "gibbs":
        theta = _by_gibbs(fit, prior, chains, warmup, draws, thin, seed)
    elif sampler == "nuts":
        theta, diverging = by_nuts(fit, prior, chains, warmup, draws, seed)
        theta = relabel_by_rows(fit.density, theta, *table.distinct)
        groups["sample_stats"], divergent = datatree.sample_stats(diverging), int(diverging.sum())
    else:
        raise DataError(f"sampler must be 'gibbs' or 'nuts', not {sampler!r}.")

    groups["posterior"] = datatree.posterior(fit, theta)
    r_hat, ess = convergence(groups["posterior"])
    groups["posterior"].attrs |= {"sampler": sampler, "largest_r_hat": r_hat, "smallest_ess": ess}
    if complaints := _complaints(fit, sampler, chains, r_hat, ess, divergent):
        warnings.warn(" ".join(complaints), stacklevel=2)
    if log_likelihood or (log_likelihood is None and chains * draws * len(repeats) <= datatree.MOST_STORED):
        groups["log_likelihood"] = datatree.log_likelihood(fit, theta, repeats)
    elif log_likelihood is None:
        warnings.warn(
            "The pointwise log-likelihood would take over 200 MB, and was not stored. `bm.loo` works without it. Pass "
            "log_likelihood=True to store it for `az.loo`, or False to silence this.",
            stacklevel=2,
        )
    if predictive:
        groups |= datatree.predictive(fit, theta, repeats, seed)
    return xr.DataTree.from_dict(groups)
