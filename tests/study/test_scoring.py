"""Partitions and other measures, outside methods, several models, and a study that grows."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

import bayesmix as bm
from bayesmix.study import protocol


def blobs(rng, k):
    labels = np.arange(150) % k
    table = pd.DataFrame(2.5 * labels[:, None] + rng.normal(size=(150, 2)), columns=["a", "b"])
    return table, labels, 2.5 * (k - 1)


def run(selectors, replications=2, generate=blobs, **options):
    with ThreadPoolExecutor(1) as executor:
        design = bm.study.Design({"k": [2, 3]}, replications, generate)
        return bm.study.run(design, selectors, k=range(1, 5), executor=executor, progress=False, **options)


def test_every_kind_of_answer_is_scored_alike():
    seen = []

    def as_labels(selection):
        seen.append(selection.data)
        return selection.by("BIC").predict()

    results = run(
        {
            "name": "BIC",
            "K": lambda selection: selection.by("BIC").k,
            "labels": as_labels,
            "own fit": bm.study.on_table(lambda table: bm.select(table, range(1, 5), criterion="BIC")),
            "k-means": KMeans(2, random_state=0),
            "only K": bm.study.on_table(lambda table: 2),
        }
    )
    ari = results.outcomes("ari")
    assert all(list(table) == ["a", "b"] for table in seen)
    assert ari["name"].iloc[0] == pytest.approx(
        adjusted_rand_score(np.arange(150) % 2, bm.fit(seen[0], 2).predict()), abs=1e-6
    )
    assert ari[["K", "labels"]].eq(ari["name"], axis=0).all(axis=None)
    np.testing.assert_allclose(ari["own fit"], ari["name"], atol=0.03)  # its starts have another seed
    assert "only K" not in ari
    assert results.chosen["k-means"].tolist() == [2] * 4
    gap = bm.study.differences(ari[["name", "k-means"]])["difference"].item()
    assert gap == pytest.approx(-results.rates(outcome="ari")["rate"][["name", "k-means"]].diff().iloc[1])


def test_any_measure_is_an_outcome():
    def reach(fit, truth):
        return np.ptp(fit.profiles.loc["a"].loc["mean"]) - truth.parameters

    results = run(["BIC", "AIC"], 4, measures={"error": reach})
    assert results.measures == ["chosen", "ari", "measure_error"]
    rates = results.rates(outcome="measure_error")["rate"]
    assert abs(rates["BIC"]) < 0.3
    posterior = bm.study.recovery(results, outcome="measure_error")
    np.testing.assert_allclose(posterior["posterior"]["recovery_rate"].mean(("chain", "draw")), rates, atol=0.02)
    assert f"{results.rates('k', 'ari')['rate'].iloc[0]:.2f}" in [
        text.get_text() for text in bm.plot.scenarios(results, "k", outcome="ari").axes[0].texts
    ]
    assert bm.plot.against_paper(results, "ari").axes[0].get_title("left") == "Mean adjusted Rand index"
    with pytest.raises(bm.DataError, match="no outcome 'bias'"):
        results.rates(outcome="bias")


def test_a_generator_without_the_truth_has_no_ari():
    assert "ari" not in run(["BIC"], 1, lambda rng, k: blobs(rng, k)[0]).table


def test_models_are_compared_on_the_same_data_sets():
    def size(selection):
        return 2, {"p": selection[2].n_parameters, "first": selection.data.iloc[0, 0]}

    results = run({"varying": size, "equal": bm.study.with_model(size, variance="equal", prior=bm.Prior())})
    assert results.rates(outcome="p")["rate"].to_dict() == {"varying": 9, "equal": 7}
    assert results.outcomes("first")["equal"].equals(results.outcomes("first")["varying"])
    with pytest.raises(bm.DataError, match="not 'varience'"):
        bm.study.with_model("BIC", varience="equal")


def test_a_study_grows_without_searching_again(tmp_path, monkeypatch):
    whole, searches, search = run(["BIC", "AIC"], 3).table, [], protocol.search_each_k
    monkeypatch.setattr(protocol, "search_each_k", lambda *given: (searches.append(1), search(*given))[1])
    run(["BIC"], 2, out=tmp_path)
    assert len(searches) == 4
    assert run(["BIC", "AIC"], 3, out=tmp_path).table.equals(whole)
    assert len(searches) == 4 + 2 + 1  # the new data sets, and an old one as a check
    assert len(run(["AIC"], 1, out=tmp_path).table) == 2
    assert bm.study.load(tmp_path).table.equals(whole)


def test_combined_results_are_saved_and_opened(tmp_path):
    combined = bm.study.combine({"first": run(["BIC"]), "second": run(["BIC"], seed=1)}, "study")
    combined.save(tmp_path)
    assert bm.study.load(tmp_path).table.equals(combined.table)
