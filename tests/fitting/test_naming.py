import numpy as np
import pandas as pd
import pytest

import bayesmix as bm

NAMES = ["Low", "High", "Odd"]


def test_names_reach_every_table(selection, tmp_path):
    plain, fit = selection.best, selection.named(NAMES).best
    assert fit.predict().tolist() == [NAMES[cluster - 1] for cluster in plain.predict()]
    fit.save(tmp_path / "model.json")
    posterior = bm.sample(fit)
    found = [
        fit.proportions.index,
        fit.predict_proba().columns,
        fit.simulate(5, cluster="from")["from"].cat.categories,
        bm.load(tmp_path / "model.json").profiles.columns,
        bm.classification(fit).index,
        bm.standard_errors(fit).index.unique("cluster"),
        bm.cross_check(selection.named(NAMES), progress=False).stability.index,
        posterior["posterior"]["cluster"].values,
        bm.partition(posterior).cat.categories,
    ]
    assert [list(names) for names in found] == [NAMES] * len(found)


def test_a_reference_moves_a_cluster_and_changes_nothing_else(selection):
    fit, moved = selection.best, selection.best.with_reference(3)
    assert moved.clusters.tolist() == [3, 1, 2]
    assert moved.predict().equals(fit.predict())
    pd.testing.assert_frame_equal(moved.profiles[[1, 2, 3]], fit.profiles, check_column_type=False)
    errors = bm.standard_errors(fit)["se"]
    np.testing.assert_allclose(bm.standard_errors(moved)["se"].reindex(errors.index), errors, rtol=1e-3)
    assert moved.named({1: "Low"}).clusters.tolist() == ["3", "Low", "2"]


@pytest.mark.parametrize("names", [["a", "b"], ["a", "a", "b"], ["a", "noise", "b"], {4: "a"}, "abc"])
def test_names_that_cannot_be_used(selection, names):
    with pytest.raises(bm.DataError, match="cluster"):
        selection.named(names)


def test_choosing_keeps_the_table():
    selection = bm.select(bm.datasets.penguins(), range(1, 5), exclude=["species"])
    chosen = selection.choose(4)
    assert chosen.best is selection[4]
    assert chosen.table.equals(selection.table)
    assert chosen.summary.startswith("K = 4 is the analyst's own choice. The default rule chooses 3.")
    assert selection.best.k == 3
    with pytest.raises(bm.DataError, match="cannot be chosen"):
        selection.choose(5)


def test_a_report_refuses_results_under_other_names(selection):
    with pytest.raises(bm.DataError, match="after any naming"):
        bm.report.Analysis(selection.named(NAMES), standard_errors=bm.standard_errors(selection.best))
