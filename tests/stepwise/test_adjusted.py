import numpy as np
import pandas as pd
import pytest
from scipy.optimize import root
from scipy.special import expit

import bayesmix as bm


def confounded(n, apart):
    """Age differs between the clusters, and both move the outcomes."""
    rng = np.random.default_rng(0)
    cluster = rng.random(n) < 0.35
    age = 40 + 10 * cluster + rng.normal(0, 8, n)
    table = pd.DataFrame(apart * cluster[:, None] + rng.normal(size=(n, 2)), columns=["a", "b"])
    return cluster, table.assign(
        age=age,
        pay=2 * cluster + 0.5 * age + rng.normal(size=n),
        ill=rng.random(n) < expit(cluster + (age - 45) / 10),
        site=rng.random(n) < 0.2 + 0.6 * cluster,
    )


def test_with_certain_clusters_it_is_a_regression():
    cluster, data = confounded(500, 30)
    result = bm.three_step(bm.fit(data, 2, columns=["a", "b"]), outcomes=["pay", "ill"], adjust_for=["age"])
    design = np.column_stack([~cluster, cluster, data["age"] - data["age"].mean()])
    hat = np.linalg.pinv(design)
    slopes = hat @ data["pay"]
    errors = np.sqrt(hat**2 @ (data["pay"] - design @ slopes) ** 2)
    found = pd.concat([result.outcomes[:2], result.adjustments[:1]])
    np.testing.assert_allclose(found[["estimate", "se"]].T, [slopes, errors], rtol=1e-5)
    logistic = root(lambda beta: (data["ill"] - expit(design @ beta)) @ design, np.zeros(3)).x
    found = [result.odds_ratios["estimate"].item(), result.adjustments["estimate"].iloc[1]]
    assert found == pytest.approx([logistic[1] - logistic[0], logistic[2]], abs=1e-4)


@pytest.mark.parametrize("groups", [None, "site"])
def test_it_recovers_the_effect_through_errors_of_assignment(groups):
    _, data = confounded(12_000, 1.8)
    fit = bm.fit(data, 2, columns=["a", "b"], groups=groups)
    result = bm.three_step(fit, outcomes=["pay", "ill"], adjust_for=["age"])
    assert result.outcomes["estimate"].diff().iloc[1] == pytest.approx(2, abs=0.15)
    assert result.odds_ratios["estimate"].item() == pytest.approx(1, abs=0.2)
    assert bm.three_step(fit, ["site"]).coefficients["estimate"].iloc[1] == pytest.approx(np.log(16), abs=0.2)


def test_the_reference_turns_the_odds_round():
    fit = bm.fit(confounded(500, 3)[1], 2, columns=["a", "b"])
    usual, turned = (bm.three_step(fit, ["age"], reference=cluster).coefficients for cluster in (1, 2))
    assert turned.index.unique("cluster").tolist() == [1]
    np.testing.assert_allclose(turned[["estimate", "se"]] * [-1, 1], usual[["estimate", "se"]], rtol=1e-3)


def test_what_cannot_be_adjusted():
    cluster, data = confounded(500, 30)
    fit = bm.fit(data.assign(only=cluster & data["ill"]), 2, columns=["a", "b"])
    for options, message in [
        ({"covariates": ["age"]}, "needs `outcomes`"),
        ({"outcomes": ["pay"], "method": "ml"}, "by BCH"),
        ({"outcomes": ["only"]}, "no finite adjusted"),
    ]:
        with pytest.raises(bm.DataError, match=message):
            bm.three_step(fit, adjust_for=["site"], **options)
