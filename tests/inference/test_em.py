import jax
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression

import bayesmix as bm
from bayesmix.fitting.estimation import fit_each_k
from bayesmix.fitting.settings import Settings
from bayesmix.fitting.specifying import specify
from bayesmix.inference.em import queue, search
from bayesmix.inference.em.ascent import Ascent
from bayesmix.inference.em.packed import Packing
from bayesmix.inference.em.queue import complete
from bayesmix.inference.em.record import Record
from bayesmix.inference.runtime import MOST_KERNELS, kernel


@pytest.mark.parametrize("tol", [1e-3, 1e-6])
@pytest.mark.parametrize("seed", range(4))
def test_one_more_plain_step_gains_less_than_the_tolerance(make, tol, seed):
    for k, fit in bm.select(make(seed, separation="ill"), starts=3, tol=tol).fits.items():
        (values, weights), mixture = fit.table.distinct, fit.mixture
        statistics = fit.density.responsibilities(values) * weights @ mixture.features(values).T
        stepped = mixture.m_step(statistics, fit.theta, None, np.ones(k, bool), (values, weights))
        assert -1e-9 < mixture.posterior(stepped, values)[1] @ weights - fit.log_likelihood < 1.5 * tol


@pytest.fixture
def compiled():
    """The list of the compilations so far."""
    events = []

    def listener(event, *_, **__):
        if event.endswith("jaxpr_to_mlir_module_duration"):
            events.append(event)

    jax.monitoring.register_event_duration_secs_listener(listener)
    yield events
    jax.monitoring.unregister_event_duration_listener(listener)


def test_other_layouts_sizes_and_k_compile_nothing(make, compiled):
    bm.select(make(n=500, n_normal=3, n_categorical=3), range(1, 9))
    compiled.clear()
    bm.select(make(1, n=1777, missing=0.1), range(2, 7), starts=7).best.predict()
    bm.select(make(2, n_normal=0, n_categorical=9, levels=3), range(1, 6), common=["c2"])
    bm.select(make(3, n_normal=7, n_categorical=0, n_hurdle=2), range(1, 6), variance="equal")
    assert not compiled
    jax.jit(lambda x: x + 1)(1.0)
    assert compiled


def test_kernels_that_were_used_longest_ago_are_dropped(compiled):
    double = kernel()(lambda x: 2 * x)
    for size in [*range(1, MOST_KERNELS + 2), MOST_KERNELS]:
        double(np.zeros(size))
    assert len(compiled) == MOST_KERNELS + 1
    double(np.zeros(1))
    assert len(compiled) == MOST_KERNELS + 2


@pytest.mark.parametrize(
    "options",
    [
        {"variance": "equal", "common": ["x2", "c1", "h1"]},
        {"noise": True, "transforms": {"h1": "log"}, "types": {"p1": "poisson"}},
    ],
)
def test_the_packed_kernel_reaches_the_optimum_of_the_mixtures_own(make, monkeypatch, options):
    data = make(n_hurdle=1, n_poisson=1, missing=0.05).assign(x1=lambda frame: frame["x1"].fillna(0.1))
    packed = bm.fit(data, 3, starts=5, tol=1e-9, **options)
    monkeypatch.setattr(Packing, "of", lambda *_: None)
    own = bm.fit(data, 3, starts=5, tol=1e-9, **options)
    assert packed.log_likelihood == pytest.approx(own.log_likelihood, abs=1e-6)
    np.testing.assert_allclose(packed.profiles, own.profiles, atol=1e-3)


def test_tables_stacked_as_on_an_accelerator_give_the_same_fits(make):
    tables = [specify(make(seed, n=n)) for seed, n in enumerate([200, 300, 500])]
    stacked, alone = (
        complete([fit_each_k(*t, [1, 2, 3], Settings(starts=10)) for t in tables], stacked=s) for s in (True, False)
    )
    for first, second in zip(stacked, alone, strict=True):
        np.testing.assert_allclose(first.table["log_likelihood"], second.table["log_likelihood"], atol=1e-4)
        assert first.choices.equals(second.choices)


def test_results_do_not_depend_on_the_length_of_a_kernels_call(table, monkeypatch):
    whole = bm.select(table, range(1, 5), criterion="BIC").table
    monkeypatch.setattr(queue, "_FIRST_WORK", 1)
    monkeypatch.setattr(queue, "_SECONDS", 1e-3)
    assert bm.select(table, range(1, 5), criterion="BIC").table.equals(whole)


def test_starts_in_batches_are_all_run_and_counted(table, monkeypatch):
    whole = bm.fit(table, 3, starts=25)
    monkeypatch.setattr(search, "_BATCH_NUMBERS", 1000)
    batched = bm.fit(table, 3, starts=25)
    assert batched.log_likelihood == pytest.approx(whole.log_likelihood, abs=1e-4)
    assert batched.optimum.starts == 25
    assert batched.optimum.starts_at_best > 10  # more than one batch holds


@given(st.lists(st.tuples(st.integers(0, 6), st.integers(0, 3)), min_size=1, max_size=12), st.integers(0, 6))
def test_a_record_answers_as_if_it_had_kept_every_start(starts, least):
    objectives, penalties = np.array(starts, float).T
    scores, record = objectives - penalties, Record()
    every = Ascent({}, *[np.arange(len(starts))] * 2, objectives, *[np.arange(len(starts))] * 3)
    for positions in filter(len, np.array_split(np.arange(len(starts)), 3)):
        record.add(every, positions, scores[positions])
    allowed, best = objectives >= min(least, objectives.max()), record.best(least)
    assert (best.score, best.hits) == (scores[allowed].max(), (scores[allowed] == scores[allowed].max()).sum())
    assert allowed[best.start.passes]
    assert scores[best.start.passes] == best.score


def test_iterative_scaling_of_many_levels_reaches_a_maximum(make):
    table = make(n=600, k=2).assign(site=np.arange(600) % 12, age=np.random.default_rng(0).normal(size=600))
    fit = bm.fit(table, 2, covariates=["site", "age"], types={"site": "categorical"})
    terms = pd.get_dummies(table[["age"]].assign(site=table["site"].astype(str)), dtype=float).to_numpy()
    # At the maximum, the logit is that of a regression of the rows' responsibilities on the terms.
    shares = fit.predict_proba(table).to_numpy()
    regression = LogisticRegression(alpha=1e-9, fit_intercept=False, tol=1e-10, max_iter=1000)
    regression.fit(np.vstack([terms, terms]), np.repeat([0, 1], 600), shares.T.ravel())
    before = fit.predict_proba(table.assign(x1=np.nan, x2=np.nan, c1=None, c2=None)).to_numpy()
    np.testing.assert_allclose(before, regression.predict_proba(terms), atol=1e-3)
