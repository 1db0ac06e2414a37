"""The graded trait and the long tails: their arithmetic against SciPy's, and the counts that they mend."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from sklearn.metrics import adjusted_rand_score

import bayesmix as bm
from bayesmix.fitting.specifying import specify
from bayesmix.learning.candidate import begin, refit
from bayesmix.learning.proposals import Learner
from bayesmix.learning.rivals import with_trait
from bayesmix.learning.tails import Tail

KS = range(1, 7)


def answers(n, shifts, seed, items=10):
    """Yes or no, from a trait with a slope of 1.5 and clusters that answer the odd and even items differently."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(len(shifts), size=n)
    logits = 1.5 * rng.standard_normal((n, 1)) + np.array(shifts)[labels, None] * np.resize([1, -1], items)
    return pd.DataFrame(rng.random((n, items)) < special.expit(logits)).add_prefix("q"), labels


def test_a_tail_reaches_scipys_maximum_of_johnsons_distribution():
    x = stats.johnsonsu(-1.0, 1.4).rvs(1500, random_state=0)
    tail, shares, step = Tail("x", x, np.ones(1500, bool), 1e-3), np.ones((1, 1500)), None
    for _ in range(30):
        step = tail.step(shares, step)
    expected = stats.johnsonsu(*stats.johnsonsu.fit(x)).logpdf(x).sum()
    assert step.log_density.sum() - 1500 * np.log(2 * np.pi) / 2 == pytest.approx(expected, abs=0.01)


def test_a_trait_behind_numbers_has_the_likelihood_of_one_factor():
    rng = np.random.default_rng(1)
    table = pd.DataFrame(0.5 * rng.standard_normal((900, 1)) + rng.standard_normal((900, 3)))
    prepared, specification = specify(table)
    space, one = Learner(specification, prepared.distinct, 0).screening, np.ones((1, 900))
    rival = with_trait(space, begin(space, one))
    found = begin(rival.space, one)
    for _ in range(200):
        found = refit(rival.space, found)
    saturated = stats.multivariate_normal(table.mean(), table.cov(ddof=0))  # as one factor is, for three columns
    assert found.log_likelihood == pytest.approx(saturated.logpdf(table).sum(), abs=0.3)
    assert found.n_parameters == 9


def test_a_trait_within_two_clusters_is_not_counted_as_more():
    table, labels = answers(1500, [-1.5, 1.5], seed=2)
    selection = bm.select(table, KS)
    assert (selection.best.k, selection.choices["AIC3"] > 3) == (2, True)
    assert adjusted_rand_score(labels, selection.best.predict()) > 0.6
    assert "graded trait" in selection.summary


def test_one_scale_is_no_clusters():
    selection = bm.select(answers(1500, [0.0], seed=3)[0], KS)
    assert selection.best.k == 1
    assert "graded trait" in selection.summary


@pytest.mark.parametrize("shape", [stats.lognorm(1.0), stats.gamma(1.5), stats.t(3)], ids=["log-normal", "gamma", "t"])
def test_a_tail_in_every_cluster_is_no_cluster(shape):
    rng = np.random.default_rng(4)
    labels = rng.integers(3, size=1200)
    columns = {
        "x": 3 * labels + shape.rvs(1200, random_state=rng) / shape.std(),
        "y": 3 * (labels == 1) + rng.standard_normal(1200),
        "z": 2 * (labels == 2) + rng.standard_normal(1200),
    }
    selection = bm.select(pd.DataFrame(columns), KS)
    assert (selection.best.k, selection.choices["BIC"] > 3) == (3, True)
    assert "long tails within a cluster in 'x'." in selection.summary
    assert adjusted_rand_score(labels, selection.best.predict_proba().idxmax(axis=1)) > 0.85
