"""The search's own arithmetic, against the model's and against closed forms."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.decomposition import FactorAnalysis

import bayesmix as bm
from bayesmix.fitting.specifying import specify
from bayesmix.learning import rule
from bayesmix.learning.candidate import begin, climb, refit, structure_of
from bayesmix.learning.completion import Gaps
from bayesmix.learning.factors import factor_gain
from bayesmix.learning.proposals import Learner
from bayesmix.learning.sample import learning_sample


def tangled(missing, n=800):
    """Two clusters with every kind of link, a skewed column, a hurdle and outliers."""
    rng = np.random.default_rng(5)
    second, sex, e = rng.random(n) < 0.4, rng.random(n) < 0.5, rng.standard_normal((7, n))
    x, a = 4 * second + e[0], rng.random(n) < 0.3 + 0.4 * second
    table = pd.DataFrame(
        {
            "x": x,
            "y": np.where(second, -0.9, 0.9) * e[0] + 0.5 * e[1],
            "height": 0.7 * x + 1.5 * sex + e[2],
            "income": np.exp(second + 0.8 * e[3]),
            "spend": np.where(rng.random(n) < 0.4, 0, 10 + 3 * second + e[4]),
            "idle": e[5],
            "sex": np.where(sex, "f", "m"),
            "a": a,
            "b": np.where(rng.random(n) < 0.7, a, rng.random(n) < 0.5),
        }
    )
    table.loc[:7, ["x", "y", "height", "idle"]] = rng.uniform(-12, 12, (8, 4))
    return table.mask(rng.random(table.shape) < missing), second


@pytest.mark.parametrize("missing", [0, 0.12])
def test_the_search_finds_each_fault_and_has_the_models_likelihood(missing):
    table, second = tangled(missing)
    prepared, specification = specify(table)
    space = Learner(specification, prepared.distinct, 0).screening
    found = climb(space, begin(space, bm.fit(table, 2, noise=True).density.responsibilities(space.values)), 20)
    for _ in range(150):
        found = refit(space, found)
    structure = structure_of(space, found)
    # Links among x, y and height can be written in several ways, which depend on the order of the columns.
    assert sorted(map(sorted, structure.components)) == [["a", "b"], ["height", "sex", "x", "y"]]
    assert (list(structure.transforms), structure.noise, bool(structure.varying_slopes)) == (["income"], True, True)
    assert "idle" in structure.common
    fit = bm.fit(table, 2, structure=structure, starts=6)
    assert fit.n_parameters == found.n_parameters
    assert found.log_likelihood == pytest.approx(fit.log_likelihood, abs=0.2)
    assert abs(np.corrcoef(fit.predict_proba().loc[8:, 1], second[8:])[0, 1]) > 0.9


@given(st.integers(0, 10**6), st.integers(2, 6))
def test_gaps_are_integrated_out(seed, d):
    rng = np.random.default_rng(seed)
    covariance = stats.wishart(d + 2, np.eye(d)).rvs(random_state=rng)
    missing = rng.random((d, 6)) < 0.4
    missing[0], missing[1] = False, True
    x, precision, gaps = rng.standard_normal((d, 6)) * ~missing, np.linalg.inv(covariance), Gaps.of(missing)
    means, _, volume = gaps.complete(precision[None], (precision @ x)[None])
    for row, (completed, seen) in enumerate(zip((x + means[0]).T, ~missing.T, strict=True)):
        ours = (
            stats.multivariate_normal(cov=covariance).logpdf(completed)
            + volume[0, row]
            + (~seen).sum() * np.log(2 * np.pi) / 2
        )
        assert ours == pytest.approx(stats.multivariate_normal(cov=covariance[np.ix_(seen, seen)]).logpdf(x[seen, row]))


def test_a_sample_follows_the_weights(make):
    table, specification = specify(make(n=6000))
    values, weights = table.values, np.where(table.values[0] > 0, 3.0, 1.0)
    sampled, counts = learning_sample(specification.variables, (values, weights), 4000, 0)
    assert counts.sum() == 1000
    assert np.average(sampled[0] > 0, weights=counts) == pytest.approx(
        np.average(values[0] > 0, weights=weights), abs=0.04
    )


def summaries(gains, faults):
    return {
        k: rule.Summary(total, 10 * k, 0.0, faults, 0.0, np.zeros((2, 0)))
        for k, total in enumerate(np.cumsum([0, *gains]), 1)
    }


@given(st.lists(st.floats(0, 300), min_size=1, max_size=9))
def test_without_faults_the_rule_is_aic3_and_faults_never_add_clusters(gains):
    ks = range(1, len(gains) + 2)
    choices = [rule.choose(summaries(gains, faults), 500, ks) for faults in (0, 3, 6, 10, 50)]
    aic3 = np.cumsum([0, *gains]) - 15 * np.array(ks)
    assert aic3[choices[0].k - 1] == pytest.approx(aic3.max())
    assert all(choice.k <= choices[0].k for choice in choices)


def test_many_faults_give_up_the_last_of_the_gain():
    gains, ks = [1000, 500, 60, 60, 5], range(1, 7)
    trusted, doubted = (rule.choose(summaries(gains, faults), 500, ks) for faults in (1, 20))
    assert (trusted.k, trusted.coarser, trusted.finer) == (5, None, None)
    assert (doubted.k, doubted.coarser, doubted.finer) == (3, None, 4)


@pytest.mark.parametrize("factors", [1, 2])
def test_the_gain_of_factors_is_scikit_learns(factors):
    rng = np.random.default_rng(factors)
    x = stats.zscore(rng.normal(size=(500, 2)) @ rng.normal(0, 0.8, (2, 9)) + rng.normal(size=(500, 9)))
    theirs = FactorAnalysis(factors, tol=1e-9, svd_method="lapack").fit(x).score(x) - stats.norm.logpdf(x).sum(1).mean()
    assert factor_gain(np.corrcoef(x.T), factors) == pytest.approx(theirs, abs=2e-3)
