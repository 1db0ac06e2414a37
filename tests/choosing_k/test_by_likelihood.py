import numpy as np
import pytest

import bayesmix as bm

KS = range(1, 5)


def test_blrt_stops_at_the_true_k(selection):
    result = bm.blrt(selection, replicates=19, progress=False)
    assert result.k == 3
    assert result.table["p_value"].tolist()[:2] == [0.05, 0.05]
    np.testing.assert_allclose(result.table["statistic"], 2 * selection.table["log_likelihood"].diff()[1:])


def test_compare_finds_the_structure_and_refuses_other_rows(make):
    data = make(n=600, correlation=0.6)
    plain = bm.select(data, KS)
    assert bm.compare({"plain": plain, "pair": bm.select(data, KS, correlated=[["x1", "x2"]])}).index[0] == ("pair", 3)
    for other, reason in [(data[1:], "different rows"), (data.assign(x1=2 * data["x1"]), "values of 'x1'")]:
        with pytest.raises(bm.DataError, match=reason):
            bm.compare({"plain": plain, "other": bm.select(other, KS)})


def test_calibrate_corrects_the_optimism_of_a_fit(make):
    selection = bm.select(make(k=2, missing=0.1), range(1, 4), criterion="AIC3")
    result = bm.calibrate(selection, k=[2, 3], sizes=[2], replications=20, progress=False)
    real, spurious = (result.table.loc[k, 300, "AIC3"] for k in (2, 3))
    assert real["rate"] > 0.8
    assert spurious["rate"] < spurious["uncorrected"]
    assert result.rows_needed["likely"]["BIC"] == 300
    assert len(bm.plot.calibration(result).axes[0].containers) == 3


def test_the_bootstrap_test_stops_early_only_where_it_cannot_reject(make):
    selection = bm.select(make(k=2), range(1, 4), criterion="BIC", starts=4)
    early, whole = (bm.blrt(selection, replicates=count, progress=False) for count in (None, 99))
    assert (early.k, len(early.replicated[1])) == (whole.k, 99)
    used = len(early.replicated[2])
    assert used < 99
    assert early.replicated[2].tolist() == whole.replicated[2][:used].tolist()
    assert min(early.table["p_value"][2], whole.table["p_value"][2]) > 0.1
