import jax
import numpy as np
import numpyro
import pytest
from numpyro.infer import SVI, Predictive, Trace_ELBO, init_to_value
from numpyro.infer.autoguide import AutoDelta
from numpyro.infer.util import log_density

import bayesmix as bm
from bayesmix.model.mixture import as_sites, from_sites


@pytest.fixture(autouse=True)
def float64():
    with jax.enable_x64(True):
        yield


@pytest.fixture(scope="module")
def data(make):
    data = make(missing=0.1)
    return data.assign(x1=1e6 + 50 * data["x1"], w=np.random.default_rng(0).exponential(size=300))


@pytest.fixture(scope="module")
def at_mode(data):
    return bm.fit(data, 3, weights="w", prior=bm.Prior(levels=2), tol=1e-10)


def test_observed_sites_sum_to_the_log_likelihood(data):
    fit = bm.fit(data, 3, weights="w")
    model = numpyro.handlers.substitute(numpyro.handlers.seed(bm.numpyro_model(fit), 0), fit.sites)
    sites = numpyro.handlers.trace(model).get_trace()
    observed = [site for site in sites.values() if site.get("is_observed")]
    assert float(sum(s["scale"] @ s["fn"].log_prob(s["value"]) for s in observed)) == pytest.approx(
        fit.log_likelihood, abs=1e-6
    )
    np.testing.assert_allclose(sites["profiles"]["value"], fit.profiles)


def test_log_joint_is_the_objective_of_map_em(data):
    fit = bm.fit(data, 4, weights="w", prior=bm.Prior(levels=2))  # four clusters leave the kernel no spare one
    log_joint = log_density(bm.numpyro_model(fit), (), {}, fit.sites)[0]
    constant = fit.mixture.constant(fit.table.values) @ fit.table.weights
    assert float(log_joint) == pytest.approx(fit.optimum.objective + constant, abs=1e-6)


@pytest.mark.long
def test_numpyros_optimiser_finds_the_same_mode(at_mode):
    rng, model = np.random.default_rng(0), bm.numpyro_model(at_mode)
    moved = from_sites({site: value * rng.uniform(0.9, 1.1, value.shape) for site, value in at_mode.sites.items()})
    nearby = as_sites({part.name: part.constrain(moved[part.name]) for part in at_mode.mixture.parts})
    guide = AutoDelta(model, init_loc_fn=init_to_value(values=nearby))
    adam = numpyro.optim.Adam(lambda step: 0.05 * 0.999**step)
    found = guide.median(SVI(model, guide, adam, Trace_ELBO()).run(jax.random.key(0), 4000, progress_bar=False).params)
    for site, value in at_mode.sites.items():
        np.testing.assert_allclose(found[site], value, rtol=2e-3, atol=1e-5)


@pytest.mark.parametrize("wide", [True, False])
def test_predictive_draws_rows_like_the_table(at_mode, wide):
    with jax.enable_x64(wide):
        model = numpyro.handlers.substitute(bm.numpyro_model(at_mode), at_mode.sites)
        rows = np.asarray(Predictive(model, num_samples=40)(jax.random.key(0), observed=False)["rows"], float)
    assert (np.isnan(rows) == np.isnan(at_mode.table.values.T)).all()
    expected = at_mode.profiles @ at_mode.proportions
    assert np.nanmean(rows[..., 0]) == pytest.approx(expected["x1"]["mean"], abs=4 * np.nanstd(rows[..., 0]) / 100)
    assert (rows[..., 2] == 0).sum() / np.isfinite(rows[..., 2]).sum() == pytest.approx(expected["c1"][1], abs=0.02)


def test_prior_predictive(data):
    draws = Predictive(bm.numpyro_model(data, 2, exclude=["w"]), num_samples=3)(jax.random.key(0), observed=False)
    assert draws["membership.proportions"].shape == (3, 2)
    assert np.nanstd(draws["rows"][..., 1]) > 0


def test_frequencies_are_repeated_rows(table):
    counts = np.arange(300) % 3
    fit = bm.fit(table, 3, frequencies=counts * 2)
    model, sites = (
        bm.numpyro_model(fit),
        fit.sites | {"normal.spread": np.ones((1, 2)), "normal.kappa": np.ones((1, 2))},
    )
    pointwise = numpyro.infer.log_likelihood(model, sites, batch_ndims=0)["rows"]
    assert float(pointwise.sum()) == pytest.approx(fit.log_likelihood)
    assert Predictive(model, num_samples=1)(jax.random.key(0), observed=False)["rows"].shape == (1, 600, 4)
