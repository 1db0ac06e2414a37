"""What every family must do. A new one joins by an entry in STRUCTURES."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree
from numpyro.infer.util import log_density
from scipy import stats

import bayesmix as bm
from bayesmix.families.base import Variates
from bayesmix.inference.mcmc.variates import gamma
from bayesmix.model.mixture import as_sites

STRUCTURES = {
    "normal": {"n_normal": 2},
    "equal": {"n_normal": 2, "variance": "equal"},
    "categorical": {"n_categorical": 3},
    "poisson": {"n_poisson": 2},
    "hurdle": {"n_hurdle": 2},
    "correlated": {"n_grouped": 3},
    "correlated and equal": {"n_grouped": 2, "variance": "equal"},
}
ACTIVE = np.ones(2, bool)


@pytest.fixture(params=STRUCTURES)
def case(request):
    """A family, its parameters, and rows drawn from it with their true statistics."""
    rng = np.random.default_rng(1)
    population = bm.study.population(rng, k=2, separation=0.4, **STRUCTURES[request.param])
    (family,) = population.mixture.families
    values, clusters = population.draw(20_000, rng)
    return family, population.theta[family.name], values, clusters, np.eye(2)[:, clusters] @ family.features(values).T


def by_scipy(family, parameters, values, cluster):
    own = {
        (e.column, e.parameter, e.other): x
        for e, x in zip(family.entries(), family.profile(parameters)[cluster], strict=True)
    }
    if family.name.startswith("correlated"):
        mean, sd = (np.array([own[column, name, -1] for column in family.columns]) for name in ("mean", "sd"))
        correlation = np.eye(len(sd))
        for (a, name, b), value in own.items():
            if name == "correlation":
                correlation[a, b] = correlation[b, a] = value
        return stats.multivariate_normal(mean, correlation * np.outer(sd, sd)).logpdf(values.T)
    total = 0
    for column, x in enumerate(values):
        if family.kind == "categorical":
            total += np.log([own[column, "probability", int(level)] for level in x])
        elif family.kind == "poisson":
            total += stats.poisson.logpmf(x, own[column, "rate", -1])
        else:
            share = own.get((column, "share", -1), 0)
            rest = (1 - share) * stats.norm.pdf(x, own[column, "mean", -1], own[column, "sd", -1])
            total += np.log(np.where(x == 0, share, rest))
    return total


def test_density_is_scipys(case):
    family, parameters, values, *_ = case
    values = values[:, :50]
    ours = family.natural(parameters) @ family.features(values) + family.constant(values)
    np.testing.assert_allclose(ours, [by_scipy(family, parameters, values, cluster) for cluster in range(2)])


def test_missing_cells_count_for_nothing(case):
    family, _, values, *_ = case
    gaps = np.full((len(values), 3), np.nan)
    assert not family.features(gaps).any()
    assert not family.constant(gaps).any()


def test_mode_recovers_the_parameters_and_maximises(case):
    family, parameters, _, _, statistics = case
    mode = family.m_step(statistics, {}, None, ACTIVE)
    np.testing.assert_allclose(family.profile(mode), family.profile(parameters), atol=0.1)
    flat, unflatten = ravel_pytree(jax.tree.map(np.ones_like, mode))
    for seed in range(10):
        noise = unflatten(np.random.default_rng(seed).normal(0, 1e-3, len(flat)).astype(flat.dtype))
        nearby = family.constrain(jax.tree.map(lambda x, e: x * (1 + np.asarray(e, float)), mode, noise))
        assert (family.natural(nearby) * statistics).sum() < (family.natural(mode) * statistics).sum()


def test_free_entries_number_the_parameters(case):
    family, _, _, _, statistics = case
    free = family.free(family.m_step(statistics, {}, None, ACTIVE), statistics)
    assert sum(mask.sum() for mask in free.values()) == family.n_parameters(2)


def with_floor(family):
    """A floor high enough that the bound on the spread is often met."""
    if hasattr(family, "rest"):
        return replace(family, rest=with_floor(family.rest))
    return replace(family, floor=family.floor + 0.5) if hasattr(family, "floor") else family


def prior_draws(family, count):
    import numpyro

    def one(key):
        return numpyro.handlers.seed(lambda: family.declare(numpyro.sample, bm.Prior(), ACTIVE), key)()

    return jax.device_get(jax.jit(jax.vmap(one))(jax.random.split(jax.random.key(0), count)))


def geweke(family, draw, sweeps=300):
    """The least Bonferroni-adjusted p-value of Geweke's test of a Gibbs step.

    Parameters from NumPyro's prior and rows given them are draws from the joint distribution. So are those rows
    with the parameters that the step reaches. It starts from the parameters of other rows, so it has to move.
    """
    rng, clusters, count = np.random.default_rng(0), np.array([0, 0, 0, 1, 1]), 3000
    with jax.enable_x64(True):
        true = prior_draws(family, count)
        rows = [family.simulate({n: a[i] for n, a in true.items()}, clusters, rng).astype(float) for i in range(count)]
        statistics = np.array([np.eye(2)[:, clusters] @ family.features(values).T for values in rows])

        def step(sweep, parameters):
            key, active = jax.random.key(sweep + 1), np.ones((count, 2), bool)
            shapes, unflatten = ravel_pytree(family.gamma_shapes(statistics, bm.Prior(), active))
            normals = jax.random.normal(jax.random.fold_in(key, 99), statistics.shape)
            noise = Variates(unflatten(gamma(key, shapes)), normals)
            return draw(jax.numpy.asarray(statistics), parameters, bm.Prior(), jax.numpy.asarray(active), noise)

        others = jax.tree.map(lambda array: np.roll(array, 1, 0), true)
        reached = jax.device_get(jax.lax.fori_loop(0, sweeps, step, others))

    def summaries(parameters):
        entries = [np.asarray(array).reshape(count, -1) for _, array in sorted(parameters.items())]
        return np.column_stack([*entries, (family.natural(parameters) * statistics).sum((1, 2))]).T

    p_values = [stats.ks_2samp(a, b).pvalue for a, b in zip(summaries(true), summaries(reached), strict=True)]
    return min(p_values) * len(p_values)


def test_gibbs_step_reaches_the_joint_distribution(case):
    family = with_floor(case[0])
    assert geweke(family, family.draw) > 0.01


@pytest.mark.parametrize("case", ["normal"], indirect=True)
@pytest.mark.parametrize("fault", ["returns its input", "keeps the hyperparameters", "counts each row twice"])
def test_gewekes_test_fails_a_wrong_step(case, fault):
    family = with_floor(case[0])

    def draw(statistics, previous, *rest):
        if fault == "returns its input":
            return previous
        if fault == "keeps the hyperparameters":
            return family.draw(statistics, previous, *rest) | {name: previous[name] for name in ("spread", "kappa")}
        return family.draw(2 * statistics, previous, *rest)

    assert geweke(family, draw) < 1e-6


def test_evidence_is_the_likelihood_averaged_over_the_prior(case):
    import numpyro

    family, _, values, clusters, _ = case
    statistics = np.eye(2)[:, clusters[:3]] @ family.features(values[:, :3]).T
    with jax.enable_x64(True):
        hyper = {
            n: np.ones_like(a[0]) for n, a in prior_draws(with_floor(family), 1).items() if n in ("spread", "kappa")
        }
        given = numpyro.handlers.substitute(lambda: family.declare(numpyro.sample, bm.Prior(), ACTIVE), hyper)
        draws = jax.jit(jax.vmap(lambda key: numpyro.handlers.seed(given, key)()))(
            jax.random.split(jax.random.key(1), 50_000)
        )
        evidence = float(family.log_evidence(jax.numpy.asarray(statistics), hyper, bm.Prior()))
    ratios = np.exp((family.natural(jax.device_get(draws)) * statistics).sum((1, 2)) - evidence)
    assert stats.sem(ratios) < 0.1
    assert abs(ratios.mean() - 1) < 4 * stats.sem(ratios)


def test_every_family_together_through_every_interface(tmp_path):
    rng = np.random.default_rng(3)
    kinds = {"n_normal": 1, "n_categorical": 1, "n_poisson": 1, "n_hurdle": 1, "n_grouped": 2}
    data = bm.study.generate(rng, n=600, k=2, separation=0.9, **kinds)
    data.loc[::7, ["x1", "p1", "g1", "g2"]] = data.loc[::5, ["h1", "c1"]] = np.nan
    fit = bm.fit(data, 2, types={"p1": "poisson", "h1": "hurdle"}, correlated=[["g1", "g2"]], prior=bm.Prior())
    assert fit.n_parameters == 1 + 2 * (2 + 4 + 1 + 3 + 5)
    with jax.enable_x64(True):
        site = log_density(bm.numpyro_model(fit), (), {}, as_sites(fit.theta))[1]["rows"]
        assert float(site["fn"].log_prob(site["value"]).sum()) == pytest.approx(fit.log_likelihood)

    posterior = bm.sample(fit)["posterior"]
    for variable, dimension, label, row in [
        ("rate", "rate_feature", "p1", ("p1", "rate")),
        ("share", "share_feature", "h1", ("h1", "share at 0")),
        ("correlation", "correlation_feature", "g1: correlation with g2", ("g1", "correlation with g2")),
    ]:
        draws = posterior[variable].sel({dimension: label})
        estimate = fit.profiles.T[row].to_numpy()
        assert (abs(draws.mean(("chain", "draw")) - estimate) < draws.std(("chain", "draw"))).all()

    fit.save(tmp_path / "model.json")
    assert bm.load(tmp_path / "model.json").predict_proba(data).equals(fit.predict_proba())
    assert not fit.impute().isna().any(axis=None)
