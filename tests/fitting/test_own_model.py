"""`fit_numpyro` against EM, scikit-learn and closed forms."""

import jax.numpy as jnp
import numpy as np
import numpyro
import pytest
from numpyro import distributions as dist
from sklearn.mixture import GaussianMixture

import bayesmix as bm
from bayesmix.fitting.criteria import all_criteria

GRAMS = bm.datasets.penguins()["body_mass_g"].dropna().to_numpy()


def parameters():
    shares = numpyro.sample("shares", dist.Dirichlet(np.ones(2)))
    typical = numpyro.sample("typical", dist.Normal(4000, 1000))  # enters only the prior
    with numpyro.plate("cluster", 2):
        return shares, numpyro.sample("mean", dist.Normal(typical, 1000)), numpyro.sample("sd", dist.HalfNormal(1000))


def summed_out(y):
    shares, mean, sd = parameters()
    with numpyro.plate("row", len(y)):
        numpyro.sample("y", dist.MixtureSameFamily(dist.Categorical(shares), dist.Normal(mean, sd)), obs=y)


def with_labels(y):
    shares, mean, sd = parameters()
    with numpyro.plate("row", len(y)):
        cluster = numpyro.sample("z", dist.Categorical(shares))
        numpyro.sample("y", dist.Normal(mean[cluster], sd[cluster]), obs=y)


def with_params(y):
    logits, mean = numpyro.param("logits", np.zeros(2)), 1000 * numpyro.param("mean", np.full(2, 4.0))
    sd = numpyro.param("sd", np.full(2, 500.0), constraint=dist.constraints.positive)
    joint = dist.Categorical(logits=logits).probs * jnp.exp(dist.Normal(mean, sd).log_prob(y[:, None]))
    numpyro.factor("y", jnp.log(joint.sum(1)))


@pytest.mark.parametrize("model", [summed_out, with_labels, with_params])
def test_a_normal_mixture_equals_scikit_learns(model):
    theirs = GaussianMixture(2, tol=1e-10, max_iter=5000, n_init=3, random_state=0).fit(GRAMS[:, None])
    ours = bm.fit_numpyro(model, GRAMS, starts=6)
    assert ours.n_parameters == 5
    assert ours.criteria["BIC"] == pytest.approx(theirs.bic(GRAMS[:, None]), abs=0.01)
    if model is with_params:
        assert np.isnan(ours.criteria["ICL-BIC"])
        assert "numpyro.deterministic" in repr(ours)
    else:
        expected = np.sort(theirs.predict_proba(GRAMS[:, None]))
        np.testing.assert_allclose(np.sort(ours.responsibilities), expected, atol=0.01)


def test_scales_and_masks_are_weights():
    padded, is_real = np.append(GRAMS, np.zeros(50)), np.arange(len(GRAMS) + 50) < len(GRAMS)

    def model():
        shares, mean, sd = parameters()
        with numpyro.plate("row", len(padded)):
            cluster = numpyro.sample("z", dist.Categorical(shares))
            with numpyro.handlers.scale(scale=3.0), numpyro.handlers.mask(mask=is_real):
                numpyro.sample("y", dist.Normal(mean[cluster], sd[cluster]), obs=padded)

    weighted, repeated = bm.fit_numpyro(model, starts=6), bm.fit_numpyro(summed_out, np.tile(GRAMS, 3), starts=6)
    np.testing.assert_allclose(weighted.criteria, repeated.criteria, atol=0.05)


def test_subsampling_is_refused():
    def model():
        mean = numpyro.sample("mean", dist.Normal())
        with numpyro.plate("row", len(GRAMS), subsample_size=50) as rows:
            numpyro.sample("y", dist.Normal(mean), obs=jnp.asarray(GRAMS)[rows])

    with pytest.raises(bm.DataError, match="subsample"):
        bm.fit_numpyro(model)


@pytest.mark.long
def test_every_criterion_equals_that_of_em(table):
    selection = bm.select(table, range(1, 4), criterion="BIC", weights=1 + np.arange(300) % 2)
    own = bm.fit_numpyro(bm.numpyro_model(selection[3]), starts=6, smaller=[selection[1], selection[2]])
    without_design = selection[3].evidence._replace(design_effect=1.0)  # a NumPyro model has only the weights
    np.testing.assert_allclose(own.criteria, all_criteria(without_design), atol=0.05)


@pytest.mark.long
def test_overlapping_parameters_count_once(table):
    effects = [("c1", "c2"), ("x1", "x2")]
    fit = bm.fit(table, 2, direct_effects=effects, transforms={"x1": 0.5})
    own = bm.fit_numpyro(bm.numpyro_model(fit), starts=1, init=fit.sites)
    assert (own.n_parameters, own.log_likelihood) == (fit.n_parameters, pytest.approx(fit.log_likelihood, abs=0.05))


@pytest.mark.long
def test_an_extension_adds_its_own_parameters(table):
    fit = bm.fit(table, 3, exclude=["x2"])
    model, values = bm.numpyro_model(fit), fit.encode(table)

    def extended():
        before, _ = fit.mixture.posterior(model(), values)
        mean, sd = (
            numpyro.sample("mean", dist.Normal(0, 5).expand([3, 1])),
            numpyro.sample("sd", dist.HalfNormal(3).expand([3, 1])),
        )
        joint = before * jnp.exp(dist.Normal(mean, sd).log_prob(table["x2"].to_numpy()))
        numpyro.factor("x2", jnp.log(joint.sum(0)))
        numpyro.deterministic("responsibilities", (joint / joint.sum(0)).T)

    own, whole = bm.fit_numpyro(extended, starts=3, init=fit.sites, smaller=[bm.fit(table, 1)]), bm.fit(table, 3)
    np.testing.assert_allclose(
        own.criteria[["BIC", "ICL-BIC", "L", "MML"]], whole.criteria[["BIC", "ICL-BIC", "L", "MML"]], atol=0.05
    )


def test_map_adds_the_prior():
    def coin(heads):
        numpyro.sample("heads", dist.Bernoulli(numpyro.sample("chance", dist.Beta(5, 5))), obs=heads)

    found = [bm.fit_numpyro(coin, heads=np.arange(10) < 8, method=method, starts=2) for method in ("ML", "MAP")]
    np.testing.assert_allclose([fit.sites["chance"] for fit in found], [8 / 10, 12 / 18], atol=1e-5)


def test_a_summed_likelihood_is_refused():
    def model():
        numpyro.factor("all", dist.Normal(numpyro.sample("mean", dist.Normal())).log_prob(GRAMS).sum())

    with pytest.raises(bm.DataError, match="pointwise"):
        bm.fit_numpyro(model)
