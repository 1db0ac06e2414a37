"""What follows `sample`: ArviZ's workflow, and the uncertainty of the partition."""

import warnings
from itertools import product

import arviz as az
import jax
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import pyplot
from numpyro.infer import MCMC
from scipy import stats
from sklearn.metrics import adjusted_rand_score, mutual_info_score

import bayesmix as bm
from bayesmix.inference.mcmc.variation import least_variation

pytestmark = pytest.mark.filterwarnings("ignore:Estimated shape parameter", "ignore:Data.* is deprecated")  # in ArviZ


@pytest.fixture(scope="module")
def penguins():
    return bm.datasets.penguins().rename(index="bird {}".format).rename_axis("bird")


@pytest.fixture(scope="module")
def fit(penguins):
    return bm.select(penguins, exclude=["species"]).best


@pytest.fixture(scope="module")
def tree(fit):
    return bm.sample(fit, draws=500, predictive=True)


@pytest.mark.long
def test_gibbs_agrees_with_nuts_on_a_learned_structure(fit, tree):
    assert (tree["posterior"].attrs["sampler"], len(fit.structure.direct_effects) > 3) == ("gibbs", True)
    with warnings.catch_warnings(action="ignore"):
        by_nuts = bm.sample(fit, sampler="nuts", chains=1, draws=800, thin=1, log_likelihood=False)
    gibbs, nuts = (az.summary(run, round_to="none") for run in (tree, by_nuts))
    for moment in ("mean", "sd"):
        z = (gibbs[moment] - nuts[moment]) / np.hypot(gibbs[f"mcse_{moment}"], nuts[f"mcse_{moment}"])
        assert z.abs().max() < stats.norm.isf(0.001 / len(z))


def test_categories_are_labelled_integers_without_their_gaps(penguins, tree):
    for group in ("observed_data", "posterior_predictive", "prior_predictive"):
        assert (tree[group]["sex"].dtype.kind, tree[group]["sex"].attrs["levels"]) == ("i", ["female", "male"])
    observed = tree["observed_data"]["sex"].to_series().map(dict(enumerate(["female", "male"])))
    assert observed.to_dict() == penguins["sex"].dropna().to_dict()


@pytest.mark.long
def test_loo_pit_is_uniform_where_the_model_holds(selection):
    tree = bm.sample(selection[3], draws=250, predictive=True)
    assert min(stats.kstest(pit, "uniform").pvalue for pit in az.loo_pit(tree).values()) > 0.01
    assert az.loo(tree).elpd == az.loo(tree, var_name="x1").elpd


@pytest.mark.long
def test_psense_finds_a_prior_in_conflict(table):
    def sensitivity(prior):
        tree = bm.sample(bm.fit(table, 1), prior=prior)
        return float(az.psense(tree, var_names=["mean"])["mean"].sel(feature="x1")[0])

    far = {"mean": table["x1"].mean() + 3, "mean_sd": 0.3, "sd": table["x1"].std()}
    assert sensitivity(None) < 0.05 < sensitivity(bm.Prior(columns={"x1": far}))


def test_arvizs_plots_and_checks_run(tree):
    with warnings.catch_warnings(action="ignore"):
        assert len(az.psense_summary(tree)) == len(az.summary(tree))
        assert set(az.loo_pit(tree)) == set(tree["observed_data"].data_vars)
        for plot in (
            az.plot_prior_posterior(tree, var_names=["proportions"]),
            az.plot_ppc_pava(tree, var_names=["sex"]),
            az.plot_ppc_rootogram(tree, var_names=["island"]),
            az.plot_ppc_dist(tree, var_names=["body_mass_g"], group="prior_predictive", num_samples=3),
        ):
            plot.viz["figure"].item().canvas.draw()
    pyplot.close("all")


def test_a_saved_posterior_classifies_as_before(penguins, fit, tree, tmp_path):
    tree.isel(draw=slice(50)).to_netcdf(tmp_path / "posterior.nc")
    opened = xr.load_datatree(tmp_path / "posterior.nc")
    found = bm.membership(opened)
    pd.testing.assert_frame_equal(found, bm.membership(tree.isel(draw=slice(50))))
    pd.testing.assert_frame_equal(bm.membership(opened, penguins[::7]), found[::7])
    pd.testing.assert_frame_equal(found, fit.predict_proba(), atol=0.35)
    assert set(az.loo_pit(opened)) == set(tree["observed_data"].data_vars)


def test_membership_and_coclustering_are_averages_over_the_draws(table):
    fit = bm.fit(table, 2, columns=["x1"])
    with warnings.catch_warnings(action="ignore"):
        tree = bm.sample(fit, draws=50, thin=1)
    shares, mean, sd = (tree["posterior"][name].values.reshape(200, 2, 1) for name in ("proportions", "mean", "sd"))
    joint = shares * stats.norm.pdf(table["x1"].to_numpy(), mean, sd)
    each = joint / joint.sum(1, keepdims=True)
    np.testing.assert_allclose(bm.membership(tree), each.mean(0).T, atol=1e-9)
    together = bm.coclustering(tree, rows=20)
    assert together.loc[0, 299] == pytest.approx((each[..., 0] * each[..., 299]).sum(1).mean())
    assert (together.shape, together.loc[0, 0]) == ((20, 20), 1)


DAYS = pd.date_range("2020-01-01", periods=300, name="day")
INDEXES = [DAYS, DAYS.tz_localize("UTC"), DAYS.to_period(), pd.MultiIndex.from_product([range(100), list("abc")])]


@pytest.mark.parametrize("index", INDEXES, ids=["dates", "with a zone", "periods", "two levels"])
def test_results_keep_the_tables_index(table, tmp_path, index):
    with warnings.catch_warnings(action="ignore"):
        bm.sample(bm.fit(table.set_axis(index), 2), draws=20, thin=1).to_netcdf(tmp_path / "posterior.nc")
    assert bm.partition(xr.load_datatree(tmp_path / "posterior.nc")).index.equals(index)


def test_the_partition_of_the_penguins(penguins, tree):
    assert adjusted_rand_score(penguins["species"], bm.partition(tree).fillna(0)) > 0.95
    assert [label.get_text() for label in bm.plot.coclustering(tree).axes[0].get_xticklabels()][:3] == ["1", "2", "3"]


def test_the_partition_merges_what_cannot_be_told_apart():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.standard_normal((300, 2)) + 9 * (np.arange(300) < 100)[:, None])
    with warnings.catch_warnings(action="ignore"):
        found = bm.partition(bm.sample(bm.fit(table, 4), thin=4))
    assert adjusted_rand_score(np.arange(300) < 100, found) > 0.95


@given(st.integers(0, 10**6))
def test_no_single_move_lowers_the_variation_of_information(seed):
    rng = np.random.default_rng(seed)
    drawn = np.where(rng.random((4, 7)) < 0.6, np.arange(7) % 2, rng.integers(3, size=(4, 7)))
    found = least_variation(drawn, np.arange(7) % 2, np.ones(7), 2)

    def variation(groups):
        return np.mean([mutual_info_score(groups, groups) - 2 * mutual_info_score(groups, own) for own in drawn])

    moves = (np.where(np.arange(7) == row, group, found) for row, group in product(range(7), range(3)))
    assert variation(found) <= min(map(variation, moves)) + 1e-3


def test_the_kernel_starts_where_it_is_told_and_reaches_arviz(selection):
    fit = selection[3]
    reversed_sites = {site: array[::-1] for site, array in fit.sites.items()}
    with jax.enable_x64(True):
        mcmc = MCMC(bm.gibbs_kernel(fit), num_warmup=20, num_samples=100, progress_bar=False)
        mcmc.run(jax.random.key(0), init_params=reversed_sites)
        tree = az.from_numpyro(mcmc, log_likelihood=True)
        with pytest.raises(bm.DataError, match="'location'"):
            mcmc.run(jax.random.key(0), init_params={"location": 0.0})
    location = tree["posterior"]["normal.location"].mean(("chain", "draw"))
    np.testing.assert_allclose(location, reversed_sites["normal.location"], atol=0.1)
    assert tree["log_likelihood"]["rows"].shape == (1, 100, 300)


@pytest.mark.parametrize("sampler", ["gibbs", "nuts"])
@pytest.mark.long
def test_chains_lengthen_themselves(make, sampler):
    fit = bm.fit(make(n=150, k=2, n_categorical=0, separation=0.6), 2)
    found = bm.sample(fit, sampler=sampler, chains=2, draws=400)["posterior"].attrs
    assert (found["thin"] > 1, found["largest_r_hat"] <= 1.01, found["smallest_ess"] >= 400) == (True, True, True)


@pytest.mark.long
def test_the_prior_predictive_of_a_long_chain_of_slopes():
    table = pd.DataFrame(np.random.default_rng(0).standard_normal((60, 30)).cumsum(1))
    fit = bm.fit(table, 1, direct_effects=[(j, j + step) for j in range(27) for step in (1, 2, 3)])
    with warnings.catch_warnings(action="ignore"):
        tree = bm.sample(fit, chains=1, draws=10, thin=1, predictive=True)
    assert np.isfinite(tree["prior_predictive"]["29"]).all()
    assert (tree["prior"]["sd"] > 0).all()
