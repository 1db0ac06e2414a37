"""Priors for single columns, against closed forms in the user's units."""

import jax
import numpy as np
import pytest
from numpyro.infer import Predictive
from scipy import stats
from scipy.optimize import minimize

import bayesmix as bm

SAMPLE = ("chain", "draw")
AGE = {"mean": 30.0, "mean_sd": 1.0, "sd": 8.0}


@pytest.fixture(scope="module")
def people(make):
    rng = np.random.default_rng(0)
    table = make(n=40)[["x1"]].assign(age=rng.normal(50, 8, 40), visits=rng.poisson(6, 40))
    return table.assign(weight=table["age"] + rng.normal(20, 3, 40), smoker=rng.choice(["no", "yes"], 40))


@pytest.mark.long
def test_one_cluster_has_the_conjugate_posteriors(people):
    prior = bm.Prior(columns={"age": AGE, "visits": {"rate": 2, "rate_sd": 0.2}, "smoker": {"yes": 30, "no": 5}})
    fit = bm.fit(people, 1, types={"visits": "poisson"}, prior=prior)
    posterior, n = bm.sample(fit)["posterior"], len(people)
    yes, kappa = (people["smoker"] == "yes").sum(), (8 / 1) ** 2
    mean = (people["age"].sum() + kappa * 30) / (n + kappa)
    assert fit.profiles.loc[("age", "mean"), 1] == pytest.approx(mean, abs=0.1)
    assert posterior["mean"].sel(feature="age").mean() == pytest.approx(mean, abs=0.2)
    assert fit.profiles.loc[("smoker", "yes"), 1] == pytest.approx((yes + 29) / (n + 33))
    exact = {"rate": stats.gamma(100 + people["visits"].sum(), scale=1 / (50 + n))}
    assert stats.kstest(posterior["rate"].values.ravel(), exact["rate"].cdf).pvalue > 0.001
    smokers = posterior["probability"].sel(level="smoker: yes").values.ravel()
    assert stats.kstest(smokers, stats.beta(yes + 30, n - yes + 5).cdf).pvalue > 0.001


@pytest.mark.parametrize("keywords", [{}, {"transforms": {"age": "log"}}, {"correlated": ["age", "weight"]}])
@pytest.mark.long
def test_numpyros_prior_is_in_the_users_units(people, keywords):
    prior = bm.Prior(columns={"age": AGE | {"sd": 2.0}, "weight": {"mean": 70, "mean_sd": 2, "sd": 4}})
    fit = bm.fit(people, 1, columns=["age", "weight"], **keywords)
    with jax.enable_x64(True):
        draws = Predictive(bm.numpyro_model(fit, prior=prior), num_samples=2000, return_sites=["profiles"])
        profiles = np.asarray(draws(jax.random.key(0))["profiles"])[..., 0]
    mean, sd = (profiles[:, fit.profiles.index.get_loc(("age", name))] for name in ("mean", "sd"))
    assert np.median(mean) == pytest.approx(30, abs=0.2)
    assert stats.iqr(mean) == pytest.approx(np.diff(stats.t(5).interval(0.5))[0], rel=0.1)
    assert np.mean(sd**-2.0) ** -0.5 == pytest.approx(2.0, rel=0.05)


def test_map_with_a_direct_effect_is_the_mode_of_numpyros_density(people):
    prior = bm.Prior(columns={"weight": {"mean": 40, "mean_sd": 2, "sd": 3}, "smoker": {"yes": 9, "no": 2}})
    fit = bm.fit(people, 1, direct_effects=[("age", "weight"), ("smoker", "weight")], prior=prior, tol=1e-10)
    (site,) = [site for site in fit.sites if site.endswith(".slopes")]
    (part, name), values = site.split("."), fit.encode(people)

    def loss(slopes):
        theta = fit.theta | {part: fit.theta[part] | {name: slopes[None]}}
        return -float(
            fit.mixture.posterior(theta, values)[1].sum() + fit.mixture.log_prior(theta, prior, np.ones(1, bool))
        )

    with jax.enable_x64(True):
        np.testing.assert_allclose(minimize(loss, np.zeros(2)).x, fit.sites[site][0], atol=1e-3)


def test_a_saved_model_keeps_them(people, tmp_path):
    fit = bm.fit(people, 2, prior=bm.Prior(columns={"age": AGE, "smoker": {"yes": 3, "no": 5}}))
    fit.save(tmp_path / "model.json")
    assert bm.load(tmp_path / "model.json").settings.prior.columns == fit.settings.prior.columns


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"height": AGE}, "names 'height'"),
        ({"age": {"mean": 30}}, "each of 'mean', 'mean_sd', 'sd'"),
        ({"age": AGE | {"sd": 0}}, "not positive"),
        ({"smoker": {"Yes": 2, "no": 2}}, "each of 'no', 'yes'"),
        ({"smoker": {"yes": 0.5, "no": 2}}, "no mode"),
        ({"age": 30}, "dict of numbers"),
    ],
)
def test_a_wrong_prior_is_refused(people, columns, message):
    with pytest.raises(bm.DataError, match=message):
        bm.fit(people, 1, prior=bm.Prior(columns=columns))
