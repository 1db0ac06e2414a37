"""What a conjugate family adds: its Gibbs step and its evidence. A new one joins by an entry in FAMILIES."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree
from scipy import stats

import bayesmix as bm
from bayesmix.families.base import Variates
from bayesmix.families.common import in_common
from bayesmix.families.cross_table import Joint
from bayesmix.fitting.specifying import specify
from bayesmix.inference.mcmc.variates import gamma

FAMILIES = {
    "normal": {"n_normal": 2},
    "equal": {"n_normal": 2, "variance": "equal"},
    "categorical": {"n_categorical": 3},
    "poisson": {"n_poisson": 2},
    "hurdle": {"n_hurdle": 2},
    "correlated": {"n_grouped": 3},
    "correlated and equal": {"n_grouped": 2, "variance": "equal"},
    "joint": {"n_categorical": 2, "levels": 3},
    "common": {"n_normal": 2},
    "common and correlated": {"n_grouped": 2},
}
LINKED = {
    "slopes": (["x1", "x2", "x3"], bm.Structure(direct_effects=(("x1", "x2"), ("x1", "x3")), common=("x3",))),
    "slopes on levels and in a group": (
        ["x1", "x2", "x3", "c1"],
        bm.Structure(correlated=(("x1", "x2"),), direct_effects=(("c1", "x1"), ("x3", "x2"))),
    ),
    "varying slopes": (["x1", "x2"], bm.Structure(direct_effects=(("x1", "x2"),), varying_slopes=("x2",))),
    "log-linear": (["c1", "c2", "c3"], bm.Structure(direct_effects=(("c1", "c2"), ("c2", "c3")), common=("c3",))),
}
ACTIVE = np.ones(2, bool)


@pytest.fixture(params=FAMILIES)
def case(request):
    """A family, and a few rows with their clusters."""
    rng = np.random.default_rng(1)
    population = bm.study.population(rng, k=2, separation=0.4, **FAMILIES[request.param])
    (family,) = population.mixture.families
    if request.param == "joint":
        family = Joint(family.columns, (3, 3), 1)
    values, clusters = population.draw(20_000, rng)
    return in_common(family) if request.param.startswith("common") else family, values[:, :3], clusters[:3]


def with_floor(family):
    """A floor high enough that the bound on the spread is often met."""
    if hasattr(family, "inner"):
        return replace(family, inner=with_floor(family.inner))
    if hasattr(family, "rest"):
        return replace(family, rest=with_floor(family.rest))
    return (
        replace(family, units=replace(family.units, floor=family.units.floor + 0.5))
        if hasattr(family, "units")
        else family
    )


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
        rows = [values[np.argsort(family.columns)] for values in rows]
        statistics = np.array([np.eye(2)[:, clusters] @ family.features(values).T for values in rows])

        def step(sweep, parameters):
            key, active = jax.random.key(sweep + 1), np.ones((count, 2), bool)
            shapes, unflatten = ravel_pytree(family.gamma_shapes(statistics, bm.Prior(), active))
            normals = jax.random.normal(jax.random.fold_in(key, 99), (count, 2, family.n_normals))
            noise = Variates(unflatten(gamma(key, shapes)), normals)
            return draw(jax.numpy.asarray(statistics), parameters, bm.Prior(), jax.numpy.asarray(active), noise)

        others = jax.tree.map(lambda array: np.roll(array, 1, 0), true)
        reached = jax.device_get(jax.lax.fori_loop(0, sweeps, step, others))

    def summaries(parameters):
        entries = [np.asarray(array).reshape(count, -1) for _, array in sorted(parameters.items())]
        return np.column_stack([*entries, (family.natural(parameters) * statistics).sum((1, 2))]).T

    p_values = [stats.ks_2samp(a, b).pvalue for a, b in zip(summaries(true), summaries(reached), strict=True)]
    return min(p_values) * len(p_values)


@pytest.mark.long
def test_gibbs_step_reaches_the_joint_distribution(case):
    family = with_floor(case[0])
    assert geweke(family, family.draw) > 0.01


@pytest.mark.parametrize("name", LINKED)
@pytest.mark.long
def test_a_step_of_linked_columns_reaches_the_joint_distribution(make, name):
    columns, structure = LINKED[name]
    table = make(n_normal=3, n_categorical=3, levels=2)[columns]
    (family,) = specify(table, structure=structure)[1].mixture.families
    assert geweke(family, family.draw) > 0.01


@pytest.mark.parametrize("case", ["normal"], indirect=True)
@pytest.mark.parametrize("fault", ["returns its input", "keeps the hyperparameters", "counts each row twice"])
@pytest.mark.long
def test_gewekes_test_fails_a_wrong_step(case, fault):
    family = with_floor(case[0])

    def draw(statistics, previous, *rest):
        if fault == "returns its input":
            return previous
        if fault == "keeps the hyperparameters":
            return family.draw(statistics, previous, *rest) | {name: previous[name] for name in ("spread", "kappa")}
        return family.draw(2 * statistics, previous, *rest)

    assert geweke(family, draw) < 1e-6


@pytest.mark.long
def test_evidence_is_the_likelihood_averaged_over_the_prior(case):
    import numpyro

    family, values, clusters = case
    statistics = np.eye(2)[:, clusters] @ family.features(values).T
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
