import subprocess
import sys
import warnings

import arviz as az
import jax
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpyro.infer import MCMC
from scipy import stats

import bayesmix as bm
from bayesmix.inference.mcmc.variates import gamma

SAMPLE = ("chain", "draw")
pytestmark = pytest.mark.filterwarnings("ignore:Estimated shape parameter")


def quick(fit, **options):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The chains have not converged|With one chain")
        return bm.sample(fit, draws=250, thin=1, **options)


@pytest.mark.parametrize("shape", [0.3, 1.0, 2.5, 1e6])
def test_gamma_variates(shape):
    with jax.enable_x64(True):
        drawn = np.asarray(jax.jit(gamma)(jax.random.key(0), np.full(50_000, shape)))
    assert stats.kstest(drawn, stats.gamma(shape).cdf).pvalue > 0.001


@pytest.mark.parametrize("file", ["generated", "heart.csv", "values.csv"])
@pytest.mark.long
def test_gibbs_and_nuts_agree(request, make, file):
    data = make(k=2, missing=0.1) if file == "generated" else pd.read_csv(request.getfixturevalue("reference") / file)
    fit = bm.fit(data.drop(columns="Class", errors="ignore"), 2)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The chains have not converged|With one chain")
        runs = bm.sample(fit, thin=32), bm.sample(fit, sampler="nuts", chains=1, draws=3000, thin=1)
    gibbs, nuts = (az.summary(run, round_to="none") for run in runs)
    for moment in ("mean", "sd"):
        z = (gibbs[moment] - nuts[moment]) / np.hypot(gibbs[f"mcse_{moment}"], nuts[f"mcse_{moment}"])
        assert z.abs().max() < stats.norm.isf(0.001 / len(z))


@pytest.mark.long
def test_one_cluster_has_the_closed_form(table):
    posterior = quick(bm.fit(table, 1))["posterior"]["probability"].sel(level="c1: 2")
    count = (table["c1"] == 2).sum()
    assert stats.kstest(posterior.values.ravel(), stats.beta(count + 1, 300 - count + 4).cdf).pvalue > 0.001


def test_the_default_converges_on_the_fits_labels(selection):
    fit = selection[3]
    posterior = bm.sample(fit)["posterior"]
    assert posterior.attrs["largest_r_hat"] <= 1.01
    np.testing.assert_allclose(posterior["mean"].mean(SAMPLE).T, fit.profiles.xs("mean", level="parameter"), atol=0.1)


def test_relabelling_undoes_any_order(selection):
    from bayesmix.inference.mcmc.draws import relabel
    from bayesmix.model.mixture import reorder

    fit = selection[3]
    copies = jax.tree.map(lambda array: np.broadcast_to(array, (1, 3, *array.shape)), fit.theta)
    shuffled = reorder(copies, np.array([[[2, 0, 1], [1, 0, 2], [0, 1, 2]]]))
    jax.tree.map(
        np.testing.assert_array_equal, relabel(fit.mixture, shuffled, np.ones(3, bool), fit.optimum.statistics), copies
    )


def test_a_short_run_says_what_to_do(selection):
    with pytest.warns(UserWarning, match="Leave `draws` and `thin` out"):
        bm.sample(selection[4], draws=20, thin=1)


@pytest.mark.filterwarnings("ignore:Dataset.to_array is deprecated")  # inside ArviZ
def test_arviz_takes_the_tree_with_awkward_names(table):
    table = table.rename(columns={"x1": "a/b", "x2": r"$\x$", "c1": "chain"})
    trees = {str(k): quick(bm.fit(table, k), predictive=True) for k in (2, 3)}
    assert "mean[1, a/b]" in az.summary(trees["3"]).index
    assert az.compare(trees).index[0] == "3"
    az.plot_forest(trees["3"], var_names=["mean"]).viz["figure"].item().canvas.draw()
    az.plot_ppc_dist(trees["3"], var_names=["a\u2215b"], num_samples=3).viz["figure"].item().canvas.draw()
    pyplot.close("all")


def test_the_kernel_runs_under_numpyro(selection):
    with jax.enable_x64(True):
        mcmc = MCMC(
            bm.gibbs_kernel(selection[3]),
            num_warmup=50,
            num_samples=200,
            num_chains=2,
            chain_method="vectorized",
            progress_bar=False,
        )
        mcmc.run(jax.random.key(0))
        draws = np.asarray(mcmc.get_samples(True)["membership.proportions"])
    assert not np.array_equal(*draws)
    np.testing.assert_allclose(draws.mean((0, 1)), selection[3].proportions, atol=0.02)


def test_frequencies_and_empty_rows(table):
    counts = np.arange(300) % 3
    repeated = table.loc[table.index.repeat(counts)].reset_index(drop=True).reindex(range(305))
    first, second = quick(bm.fit(table, 3, frequencies=counts)), quick(bm.fit(repeated, 3))
    np.testing.assert_allclose(first["posterior"]["mean"], second["posterior"]["mean"], atol=1e-6)
    assert az.loo(first).elpd == pytest.approx(az.loo(second).elpd)


def test_coding_and_units(table, selection):
    moved = table.assign(x1=1e9 + 1e3 * table["x1"], c1=table["c1"].astype(int) * 10)
    first, second = (
        quick(fit)["posterior"]["sd"].sel(feature="x1").mean(SAMPLE) for fit in (bm.fit(moved, 3), selection[3])
    )
    np.testing.assert_allclose(first / 1e3, second, rtol=0.02)


def test_tight_clusters_keep_their_own_spread(table):
    x = np.arange(300) % 3 * 1000 + np.random.default_rng(0).normal(size=300)
    np.testing.assert_allclose(
        quick(bm.fit(table.assign(x1=x), 3))["posterior"]["sd"].sel(feature="x1").mean(SAMPLE), 1, atol=0.2
    )


@pytest.mark.parametrize("kind", ["score", "zeros", "wild", "small cluster"])
@pytest.mark.long
def test_ties_and_outliers_leave_the_posterior_proper(table, kind):
    rng = np.random.default_rng(0)
    x = {
        "score": rng.integers(1, 6, 300),
        "zeros": rng.lognormal(size=300) * (rng.random(300) > 0.4),
        "wild": np.append(rng.integers(20, 80, 299), 99999),
        "small cluster": rng.normal(size=300) + 50 * (np.arange(300) < 6),
    }[kind]
    tree = quick(bm.fit(table.assign(x1=x), 4, types={"x1": "normal"}))
    assert np.isfinite(tree["log_likelihood"]["rows"]).all()
    assert tree["posterior"]["sd"].min() > 1e-4


@pytest.mark.long
def test_two_thousand_items():
    chances = np.where(np.arange(60) < 40, 0.2, 0.8)[:, None]
    fit = bm.fit(pd.DataFrame(np.random.default_rng(0).random((60, 2000)) < chances), 2, starts=4)
    with pytest.warns(UserWarning, match="not converged"):
        tree = bm.sample(fit, draws=20, warmup=1, chains=1, thin=1)
    assert np.isfinite(tree["log_likelihood"]["rows"]).all()
    assert float(tree["posterior"]["proportions"].mean(SAMPLE)[0]) == pytest.approx(44 / 68, abs=0.05)


@pytest.mark.long
def test_covariates_are_sampled_by_nuts_which_leaves_the_fit_as_it_was(table):
    fit = bm.fit(table, 2, covariates=["x2"], prior=bm.Prior())
    before = fit.coefficients
    slope = quick(fit, chains=1)["posterior"]["coefficient"].sel(term="x2")
    assert fit.coefficients.equals(before)
    assert abs(slope.mean() - before.loc["x2", 2]) < slope.std()
    with pytest.raises(bm.DataError, match="conjugate"):
        bm.sample(fit, sampler="gibbs")


def test_survey_weights_are_refused(table):
    weights = np.arange(300) % 2 + 1
    selection = bm.select(table, range(1, 4), weights=weights)
    for call in (
        lambda: bm.sample(selection.best),
        lambda: bm.posterior_k(table, weights=weights),
        lambda: bm.cross_check(selection),
        lambda: bm.blrt(selection),
        lambda: bm.calibrate(selection),
    ):
        with pytest.raises(bm.DataError, match="survey weights"):
            call()


def test_a_large_log_likelihood_is_stored_only_on_request(selection, monkeypatch):
    monkeypatch.setattr("bayesmix.fitting.datatree.MOST_STORED", 1000)
    with pytest.warns(UserWarning, match="log_likelihood=True"):
        assert "log_likelihood" not in quick(selection[3])
    assert "log_likelihood" in quick(selection[3], log_likelihood=True)


@pytest.mark.parametrize("imports", ["import arviz", "import arviz; from numpyro.distributions import Normal"])
@pytest.mark.long
def test_any_order_of_imports(imports):
    program = """
import warnings, bayesmix as bm
fit = bm.fit(bm.datasets.penguins(), 2, columns=["bill_length_mm", "sex"], prior=bm.Prior())
warnings.simplefilter("ignore")
bm.sample(fit, sampler="nuts", chains=1, warmup=5, draws=5)
"""
    assert subprocess.run([sys.executable, "-c", imports + program]).returncode == 0


def test_one_chain_has_the_r_hat_of_its_halves(selection):
    with pytest.warns(UserWarning, match="one chain"):
        posterior = bm.sample(selection[4], chains=1, draws=40, thin=1)["posterior"]
    assert posterior.attrs["largest_r_hat"] > 1.05


def test_nuts_that_diverges_and_sticks_says_so(selection):
    """One step of warm-up leaves the step size far too long."""
    with pytest.warns(UserWarning, match="NUTS diverged in 10 draws.* A chain is stuck"):
        bm.sample(selection[2], sampler="nuts", chains=1, warmup=1, draws=10)
