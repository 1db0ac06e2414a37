import numpy as np
import pytest

import bayesmix as bm


def test_replicates_keep_the_missing_cells(make):
    from bayesmix.fitting.bootstrap import bootstrap

    def missing_cells(rows, seed):
        yield from ()
        return np.isnan(rows[0]) @ rows[1]

    fit = bm.fit(make(missing=0.2), 2)
    assert (bootstrap(fit, missing_cells, 3, 0, False) == np.isnan(fit.table.values).sum(1)).all()


def test_residuals_find_the_copied_item(make):
    table = bm.residuals(bm.fit(make(n=600, copying=0.4), 3), replicates=39, progress=False).table
    assert table.index[table["adjusted_p_value"] <= 0.05].tolist() == [("c1", "c2")]


def test_separation_with_certain_clusters_is_eta_squared(table):
    second = np.arange(300) >= 180
    data = table.assign(x1=table["x1"] + 100 * second, x2=table["x2"] + second)
    fit = bm.fit(data, 2)
    assert bm.separation(fit)["x2"] == pytest.approx(np.corrcoef(second, data["x2"])[0, 1] ** 2)
    np.testing.assert_allclose(bm.classification(fit), [[1, 0, 180], [0, 1, 120]], atol=1e-9)
