"""`sample`: the posterior at a fit's K."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

import jax
import numpy as np

from bayesmix.errors import DataError, check_limit, check_whole
from bayesmix.families.prior import Prior
from bayesmix.fitting.convergence import Convergence, complaints, convergence, lengthened
from bayesmix.fitting.estimation import with_rows
from bayesmix.fitting.result import Fit
from bayesmix.inference.blocks import spare_width
from bayesmix.inference.mcmc import gibbs
from bayesmix.inference.mcmc.draws import from_prior, nuts_chain, relabel, relabel_by_rows
from bayesmix.inference.numpyro_model import mixture_model
from bayesmix.inference.runtime import in_threads
from bayesmix.model.column_priors import with_column_priors
from bayesmix.model.mixture import Theta, as_sites, from_sites
from bayesmix.model.specification import Specification
from bayesmix.table.rows import Table

if TYPE_CHECKING:
    import xarray as xr

_MOST_THINNING = {"gibbs": (16, 256), "nuts": (4, 8)}  # on a large table, and on a small one
_WORK = 2_000_000  # rows times features times thinning, which sets the limit between those
_PRIOR_DRAWS = 1000

type _Run = tuple[Theta, np.ndarray | None]
"""Relabelled draws, and for NUTS which of them diverged."""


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

    `init_params` takes values of any of the sites as `Fit.sites` has them, and `az.from_numpyro` takes the run.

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


def _by_gibbs(fit: Fit, prior: Prior, chains: int, warmup: int, draws: int, seed: int) -> Callable[[int], _Run]:
    """What runs the chains on, at some thinning."""
    sampler, state = chains_at(gibbs_kernel(fit, prior=prior), fit.optimum.statistics, spare_width(fit.k), chains, seed)
    state, _ = gibbs.run(sampler, state, warmup)

    def run(thin: int) -> _Run:
        nonlocal state
        state, raw = gibbs.run(sampler, state, draws, thin)
        return relabel(fit.mixture, raw, state.active[0], fit.optimum.statistics), None

    return run


def _inside(fit: Fit) -> Theta:
    """A point near the fit that is on no boundary, from which NUTS can start."""
    statistics, prior = fit.mixture.started(fit.optimum.statistics), Prior(levels=2.0, count_shape=2.0)
    theta = fit.mixture.bent(fit.theta).m_step(statistics, fit.theta, prior, np.ones(fit.k, bool), fit.rows().distinct)
    return from_sites(
        {site: 2 * array if site.endswith("spread") else array for site, array in as_sites(theta).items()}
    )


def by_nuts(fit: Fit, prior: Prior, chains: int, warmup: int, draws: int, seed: int) -> Callable[[int], _Run]:
    """What runs the chains from the fit, at some thinning."""
    chain = nuts_chain(mixture_model(fit.mixture, prior, fit.k, *fit.rows().distinct), _inside(fit), warmup, draws)

    def run(thin: int) -> _Run:
        runs = in_threads(lambda number: chain(gibbs.key_from(seed, number), thin), range(chains))
        sites, diverging = jax.tree.map(lambda *arrays: np.stack(arrays), *runs)
        return relabel_by_rows(fit.density, from_sites(sites), *fit.rows().distinct), diverging

    return run


def _most_thinning(fit: Fit, sampler: str) -> int:
    least, most = _MOST_THINNING[sampler]
    return int(np.clip(_WORK // (fit.n * fit.mixture.width), least, most))


def _further_groups(fit: Fit, prior: Prior, theta: Theta, seed: int, predictive: bool) -> dict[str, "xr.Dataset"]:
    """Those that need no more than the draws."""
    from bayesmix.fitting import datatree

    repeats, rng = fit.rows().repeats("Posterior sampling"), np.random.default_rng(seed)
    before = jax.tree.map(lambda a: a[None], from_prior(fit.mixture, prior, gibbs.key_from(seed), fit.k, _PRIOR_DRAWS))
    with np.errstate(over="ignore", invalid="ignore"):  # the prior's far tail, once a logarithm is undone
        groups = {
            "prior": datatree.posterior(fit, before),
            "log_prior": datatree.log_prior(fit, prior, theta),
            "observed_data": datatree.observed_data(fit, repeats),
            "constant_data": datatree.constant_data(fit),
            "sites": datatree.sites(fit, theta),
        }
        if predictive:
            groups["posterior_predictive"] = datatree.predictive(fit, theta, repeats, rng)
            groups["prior_predictive"] = datatree.predictive(fit, before, repeats, rng)
    return groups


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

    The chains start at the fit, and lengthen themselves. A warning says what to do if they still do not converge.

    Args:
        fit: The model and its table.
        sampler: "gibbs" or "nuts". By default Gibbs, wherever the model is conjugate.
        prior: By default the fit's prior, or else `Prior()`.
        chains: The number of chains.
        draws: The draws kept from each chain.
        warmup: The steps discarded first.
        thin: One step in this many is kept. By default it grows until R-hat is at most 1.01 and the effective sample
            size at least 400: for Gibbs up to 256, or 16 on a large table, and for NUTS up to 8, or 4.
        log_likelihood: Whether to store each row's log-likelihood, which `az.loo` needs. By default it is
            stored up to 25 million values. `bm.loo` needs no such storage.
        predictive: Whether to add a new table for each draw of the posterior and of the prior, for ArviZ's
            predictive plots and `az.loo_pit`.
        seed: Seeds the chains.
        data: The table, for a loaded fit.

    Returns:
        A DataTree, whose groups `docs/posterior.md` lists. It holds the table's modelled cells.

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
    repeats = fit.rows().repeats("Posterior sampling")
    if (sampler := sampler or ("gibbs" if fit.is_conjugate else "nuts")) not in _MOST_THINNING:
        raise DataError(f"sampler must be 'gibbs' or 'nuts', not {sampler!r}.")
    if predictive:
        cells = (chains * draws + _PRIOR_DRAWS) * len(repeats) * len(fit.schema.columns)
        check_limit("cells", cells, "The predictive tables are too many. Lower `draws`, or use `predictive_checks`.")
    run = (_by_gibbs if sampler == "gibbs" else by_nuts)(fit, prior, chains, warmup, draws, seed)

    def judged(thin: int) -> tuple[tuple[_Run, "xr.Dataset"], Convergence]:
        posterior = datatree.posterior(fit, (drawn := run(thin))[0])
        return (drawn, posterior), convergence(posterior)

    ((theta, diverging), posterior), found, steps = lengthened(judged, thin or 1, thin or _most_thinning(fit, sampler))
    posterior.attrs |= {"sampler": sampler, "thin": steps, "largest_r_hat": found.r_hat, "smallest_ess": found.ess}
    groups = {"posterior": posterior} | _further_groups(fit, prior, theta, seed, predictive)
    if diverging is not None:
        groups["sample_stats"] = datatree.sample_stats(diverging)
    divergent = 0 if diverging is None else int(diverging.sum())
    if said := complaints(found, fit.k, chains, divergent, None if thin else steps):
        warnings.warn(" ".join(said), stacklevel=2)
    if log_likelihood or (log_likelihood is None and chains * draws * len(repeats) <= datatree.MOST_STORED):
        groups["log_likelihood"] = datatree.log_likelihood(fit, theta, repeats, by_column=predictive)
    elif log_likelihood is None:
        warnings.warn(
            "The pointwise log-likelihood would take over 200 MB, and was not stored. `bm.loo` works without it. Pass "
            "log_likelihood=True to store it for `az.loo`, or False to silence this.",
            stacklevel=2,
        )
    return xr.DataTree.from_dict(groups)
