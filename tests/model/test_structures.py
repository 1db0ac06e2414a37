"""Each structure against an outside value or a closed form."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.optimize import minimize, minimize_scalar
from scipy.special import logsumexp

import bayesmix as bm
from bayesmix.families.base import Variable
from bayesmix.families.transforms import KINDS, Transforms

N = 600
EXACT = {"starts": 8, "tol": 1e-10}


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(5)
    second, e, male = rng.random(N) < 0.4, rng.standard_normal((6, N)), rng.random(N) < 0.5
    x = 3.5 * second + e[0]
    return pd.DataFrame(
        {
            "x": x,
            "y": 50 + 2 * second + 0.8 * x + 1.5 * male + e[1],
            "income": np.exp(8 + 2.5 * second + 0.7 * e[2]),
            "idle": e[3],
            "sex": np.where(male, "male", "female"),
            "q": np.digitize(male + second + e[4], [0.4, 1.4]),
            "r": (second + e[4] + e[5] > 0.4).astype(int),
        }
    )


def least_squares(y, *terms):
    """The log-likelihood and the slopes of a normal regression."""
    design = np.column_stack([np.ones(len(y)), *terms])
    slopes = np.linalg.lstsq(design, y)[0]
    residuals = y - design @ slopes
    return stats.norm.logpdf(residuals, 0, np.std(residuals)).sum(), slopes[1:]


def multinomial(counts):
    return (counts * np.log(counts / counts.sum())).sum()


def test_a_categorical_group_matches_latent_gold(reference):
    folder = reference / "commercial"
    (case,) = (c for c in json.loads((folder / "expected.json").read_text()) if c["id"] == "lg_pair_cat3")
    fit = bm.fit(pd.read_csv(folder / case["file"]), 3, correlated=case["dependent_pairs"])
    assert (fit.log_likelihood, fit.n_parameters) == (pytest.approx(case["log_likelihood"], abs=1e-3), 38)
    errors, table = bm.standard_errors(fit, method="hessian"), case["joint_class_p1_p2"]
    for ours, theirs in (("estimate", "estimate"), ("se", "se")):
        np.testing.assert_allclose(
            errors[ours]["p1 & p2"].to_numpy().reshape(3, 3, 3).transpose(2, 0, 1), table[theirs], atol=6e-4
        )
    np.testing.assert_allclose(errors["se"]["(membership)"], case["proportions_se"], rtol=0.01)
    overall = bm.residuals(fit, replicates=1, progress=False).overall
    assert overall["statistic"].tolist() == pytest.approx([113.8614, 99.5696], abs=0.01)
    assert overall["df"].tolist() == [105, 105]


@pytest.mark.parametrize(
    ("name", "forward", "slope"),
    [
        ("log", np.log, lambda x: 1 / x),
        ("log1p", np.log1p, lambda x: 1 / (1 + x)),
        ("sqrt", np.sqrt, lambda x: 0.5 / np.sqrt(x)),
        ("logit", lambda x: np.log(x / (1 - x)), lambda x: 1 / (x * (1 - x))),
        ("asinh", np.arcsinh, lambda x: 1 / np.sqrt(1 + x * x)),
    ],
)
def test_a_transform_is_the_fit_to_the_transformed_column(data, name, forward, slope):
    v = data["income"] / (data["income"] + 2e4) if name == "logit" else data["income"] / 1000
    table = data[["x"]].assign(v=v.mask(data.index % 9 == 0))
    ours, theirs = (
        bm.fit(table, 2, transforms={"v": name}, **EXACT),
        bm.fit(table.assign(v=forward(table["v"])), 2, **EXACT),
    )
    assert ours.log_likelihood == pytest.approx(theirs.log_likelihood + np.log(slope(table["v"])).sum(), abs=1e-6)
    np.testing.assert_allclose(ours.predict_proba(), theirs.predict_proba(), atol=1e-4)
    if name == "log":
        mean, sd = theirs.profiles.loc["v"].to_numpy()
        lognormal = stats.lognorm(sd, scale=np.exp(mean))
        np.testing.assert_allclose(ours.profiles.loc["v"], [lognormal.mean(), lognormal.std()], rtol=1e-5)


@pytest.mark.parametrize("side", [1, -1])
def test_a_learned_transform_is_the_three_parameter_lognormal(side):
    x = 40 + np.random.default_rng(0).lognormal(1, 0.6, 500)

    def profile(shift):
        logs = np.log(x - shift)
        return -(stats.norm.logpdf(logs, logs.mean(), logs.std()) - logs).sum()

    best = minimize_scalar(profile, bounds=(30, x.min() - 0.05), options={"xatol": 1e-9})
    fit = bm.fit(pd.DataFrame({"v": side * x}), 1, transforms="learned")
    assert (fit.log_likelihood, fit.n_parameters) == (pytest.approx(-best.fun, abs=1e-4), 3)
    assert np.isfinite(fit.predict_proba(pd.DataFrame({"v": [-1e6, 0.0, 1e6]}))).all(axis=None)


def test_a_learned_transform_finds_skewed_clusters_in_any_units(data):
    table = data[["x", "income"]]
    learned = bm.select(table, range(1, 5), transforms={"income": "learned"})
    assert (learned.best.k, bm.select(table, range(1, 5), criterion="BIC").best.k) == (2, 4)
    assert 0 <= learned[2].log_likelihood - bm.fit(table, 2, transforms={"income": "log"}).log_likelihood < 4
    assert learned.table["log_likelihood"].is_monotonic_increasing
    other = bm.fit(table.assign(income=7 - table["income"] / 1e6), 2, transforms={"income": "learned"})
    assert other.log_likelihood == pytest.approx(learned[2].log_likelihood + N * np.log(1e6), abs=1e-3)


@pytest.mark.parametrize("transform", ["log1p", "learned"])
def test_no_transform_wins_by_heaping_density_on_whole_numbers(transform):
    """A density at whole numbers stands for their probabilities, and no probabilities beat the observed shares."""
    counts = pd.Series(np.random.default_rng(0).geometric(0.1, 2000) - 1)
    fits = bm.select(counts.to_frame("v"), range(1, 5), types="normal", transforms=transform)
    assert fits.table["log_likelihood"].max() < multinomial(counts.value_counts())


@given(st.sampled_from(KINDS), st.floats(-8, 8), st.floats(0.01, 0.99))
def test_a_transform_has_its_inverse_and_its_slope(kind, bend, x):
    constants = Transforms.measure(np.array([0.1, 0.2, 0.25, 0.5, 0.9]))
    unbent = Transforms.of([Variable(0, "v", "normal", 0, kind, constants)])
    transform, x = Transforms(**vars(unbent) | {"bend": np.array([bend])}), np.array([x])
    assert transform.inverse(transform.forward(x)) == pytest.approx(x)
    slope = (transform.forward(x + 1e-8) - transform.forward(x - 1e-8)) / 2e-8
    assert np.exp(transform.log_slope(x)) == pytest.approx(slope, rel=1e-3)


def test_common_columns_are_a_separate_fit(data):
    table = data[["x", "y", "idle", "sex"]].mask(np.random.default_rng(0).random((N, 4)) < 0.05)
    ours = bm.fit(table, 2, common=["idle", "sex"], **EXACT)
    parts = bm.fit(table[["x", "y"]], 2, **EXACT), bm.fit(table[["idle", "sex"]], 1)
    assert ours.log_likelihood == pytest.approx(sum(part.log_likelihood for part in parts), abs=1e-6)
    assert ours.n_parameters == sum(part.n_parameters for part in parts)
    np.testing.assert_allclose(ours.profiles.loc[["idle", "sex"]], np.tile(parts[1].profiles, 2), rtol=1e-6)


def test_a_partly_missing_normal_group_has_its_factored_likelihood(data):
    """Anderson (1957). The gaps depend on x, so leaving their rows out would be wrong."""
    table = data[["x", "y", "idle"]].assign(y=data["y"].mask(data["x"] > 3), idle=data["idle"].mask(data["x"] > 1))
    fit, with_y, whole = bm.fit(table, 1, correlated=[list(table)], tol=1e-12), table.dropna(subset="y"), table.dropna()
    second, (slope,) = least_squares(with_y["y"], with_y["x"])
    factored = least_squares(table["x"])[0] + second + least_squares(whole["idle"], whole["x"], whole["y"])[0]
    assert fit.log_likelihood == pytest.approx(factored, abs=1e-6)
    mean = with_y["y"].mean() + slope * (table["x"].mean() - with_y["x"].mean())
    assert fit.profiles.loc["y"].loc["mean", 1] == pytest.approx(mean, abs=1e-4)
    np.testing.assert_allclose(
        fit.impute()["y"][table["y"].isna()],
        mean + slope * (table["x"] - table["x"].mean())[table["y"].isna()],
        atol=1e-4,
    )


def test_a_partly_missing_categorical_group_has_its_factored_likelihood(data):
    table = data[["q", "r"]].assign(r=data["r"].mask((data["q"] == 2) & (data.index % 3 > 0)))
    factored = (
        multinomial(table["q"].value_counts())
        + table.groupby("q")["r"].agg(lambda r: multinomial(r.value_counts())).sum()
    )
    assert bm.fit(table, 1, correlated=[["q", "r"]], tol=1e-12).log_likelihood == pytest.approx(factored, abs=1e-6)


def test_direct_effects_in_one_cluster_are_regressions(data):
    fit = bm.fit(data[["x", "y", "sex", "q"]], 1, direct_effects=[("x", "y"), ("y", "sex"), ("sex", "q")])
    regression, slopes = least_squares(data["y"], data["x"], data["sex"] == "male")
    counts = pd.crosstab(data["sex"], data["q"]).to_numpy()
    assert fit.log_likelihood == pytest.approx(least_squares(data["x"])[0] + regression + multinomial(counts), abs=1e-6)
    assert fit.n_parameters == 2 + 4 + 5
    assert fit.profiles[1]["y"][["slope on x", "slope on sex: male"]].tolist() == pytest.approx(slopes)
    errors = bm.standard_errors(fit).loc["sex & q"].iloc[0]
    woolf = np.log(counts[1, 1] * counts[0, 0] / counts[0, 1] / counts[1, 0]), np.sqrt((1 / counts[:, :2]).sum())
    assert (errors["estimate"], errors["se"]) == pytest.approx(woolf, rel=1e-5)


def maximum(log_joint, start):
    return -minimize(lambda p: -logsumexp(log_joint(p), 0).sum(), start, method="BFGS", options={"gtol": 1e-5}).fun


def test_missing_parents_are_integrated_out(data):
    """Against a likelihood written out for each pattern, and maximised by SciPy."""
    table = data[["x", "y", "sex"]].mask(np.random.default_rng(1).random((N, 3)) < 0.2).dropna(how="all")
    x, y = table["x"].to_numpy(), table["y"].to_numpy()

    def log_joint(p):
        for cluster, (logit, mean, log_sd, intercept, log_rest) in enumerate(p[3:].reshape(2, 5)):
            for male, other in enumerate(["male", "female"]):
                sd, rest, base = np.exp(log_sd), np.exp(log_rest), intercept + p[2] * male
                given_x = stats.norm.logpdf(y, base + p[1] * x, rest)
                of_y = np.where(
                    np.isnan(x), stats.norm.logpdf(y, base + p[1] * mean, np.hypot(rest, p[1] * sd)), given_x
                )
                prior = stats.logistic.logcdf((2 * cluster - 1) * p[0]) + stats.logistic.logcdf((2 * male - 1) * logit)
                total = prior + np.nan_to_num(stats.norm.logpdf(x, mean, sd)) + np.nan_to_num(of_y)
                yield np.where(table["sex"] == other, -1e10, total)

    theirs = maximum(lambda p: list(log_joint(p)), [0, 1, 1, 0, 0, 0, 50, 0, 0, 3, 0, 52, 0])
    fit = bm.fit(table, 2, direct_effects=[("x", "y"), ("sex", "y")], **EXACT)
    assert (fit.log_likelihood, fit.n_parameters) == (pytest.approx(theirs, abs=1e-4), 13)


def test_a_categorical_direct_effect_is_one_odds_ratio_for_every_cluster(data):
    x, male, r = data["x"].to_numpy(), (data["sex"] == "male").to_numpy(int), data["r"].to_numpy()

    def log_joint(p):
        for cluster, (mean, log_sd, a, b) in enumerate(p[2:].reshape(2, 4)):
            cells = np.array([[0, b], [a, a + b + p[1]]])
            of_cell = cells[male, r] - logsumexp(cells)
            yield stats.logistic.logcdf((2 * cluster - 1) * p[0]) + stats.norm.logpdf(x, mean, np.exp(log_sd)) + of_cell

    fit = bm.fit(data[["x", "sex", "r"]], 2, direct_effects=[("sex", "r")], **EXACT)
    theirs = maximum(lambda p: list(log_joint(p)), [0, 0, 0, 0, 0, 0, 3, 0, 0, 0])
    assert (fit.log_likelihood, fit.n_parameters) == (pytest.approx(theirs, abs=1e-4), 10)


@pytest.fixture(scope="module")
def with_outliers(data):
    table = data[["x", "idle", "r"]].copy()
    table.loc[:29, ["x", "idle"]] = np.random.default_rng(0).uniform(-20, 20, (30, 2))
    return table


def test_noise_is_a_uniform_component(with_outliers):
    numbers, r = with_outliers[["x", "idle"]].to_numpy(), with_outliers["r"].to_numpy()

    def log_joint(p):
        shares = np.append(p[:2], 0) - logsumexp(np.append(p[:2], 0))
        for share, own in zip(shares, p[2:].reshape(2, 5), strict=False):
            yield (
                share
                + stats.norm.logpdf(numbers, own[:2], np.exp(own[2:4])).sum(1)
                + stats.logistic.logcdf((2 * r - 1) * own[4])
            )
        yield np.full(N, shares[2] - np.log(2 * np.ptp(numbers, axis=0).prod()))

    fit = bm.fit(with_outliers, 2, noise=True, **EXACT)
    theirs = maximum(lambda p: list(log_joint(p)), [2, 2, 0, 0, 0, 0, 0, 3, 0, 0, 0, 0])
    assert (fit.log_likelihood, fit.n_parameters) == (pytest.approx(theirs, abs=1e-4), 12)


def test_rows_that_are_noise_get_no_cluster(with_outliers):
    fit = bm.select(with_outliers, range(1, 5), noise=True).best
    assert (fit.k, list(fit.predict_proba())) == (2, [1, 2])
    assert fit.proportions.sum() + fit.noise_share == pytest.approx(1)
    np.testing.assert_allclose(fit.predict_proba().sum(axis=1) + fit.noise_probability(), 1)
    assert fit.noise_probability().mean() == pytest.approx(fit.noise_share, abs=1e-5)
    assert fit.predict().isna()[:30].sum() >= 27
    assert fit.predict().isna()[30:].sum() <= 1
    far = pd.DataFrame({"x": [1e7], "idle": [0.0], "r": [1]})
    assert (fit.predict(far).isna().item(), fit.noise_probability(far).item()) == (True, 1)
    assert bm.classification(fit).loc["noise", "rows"] == fit.predict().isna().sum()
    assert ((bm.MixedMixture(2, noise=True).fit(with_outliers).labels_ == -1) == fit.predict().isna()).all()
    assert not bm.fit(with_outliers, 2).noise_probability().any()


def test_residuals_show_only_dependence_that_is_not_modelled():
    """In a chain the ends depend on each other, but no more than the chain implies."""
    rng = np.random.default_rng(0)
    second, e = rng.random(1500) < 0.5, rng.standard_normal((3, 1500))
    a, b, c = np.cumprod(np.where(rng.random((3, 1500)) < [[0.5], [0.85], [0.85]], 1, -1), 0)
    table = pd.DataFrame(dict(zip("xyzabc", [*(e.cumsum(0) + 6 * second), a, b, c], strict=True)))
    fit = bm.fit(table, 2, direct_effects=[("x", "y"), ("y", "z"), ("a", "b"), ("b", "c")])
    assert bm.residuals(fit, replicates=1, progress=False).table["bvr"].max() < 10
    fit = bm.fit(table, 2, direct_effects=[("x", "y"), ("a", "b"), ("b", "c")])
    bvr = bm.residuals(fit, replicates=1, progress=False).table["bvr"]
    assert set(bvr.index[bvr > 10]) == {("x", "z"), ("y", "z")}


def test_identification_allows_for_the_structure():
    table = pd.DataFrame(np.random.default_rng(0).integers(2, size=(400, 4)), columns=list("abcd"))
    for structure, identified in [
        ({"correlated": [["a", "b"]]}, True),
        ({"correlated": [["a", "b"], ["c", "d"]]}, False),
        ({"common": ["a", "b"]}, False),
        ({"direct_effects": [("a", "b"), ("c", "d")]}, True),
        ({"direct_effects": [("a", "b")], "common": ["c", "d"]}, False),
    ]:
        assert bm.fit(table, 2, starts=1, tol=1.0, **structure).identified == identified, structure


def test_a_group_that_a_cluster_skips_in_part_is_blank_there(data):
    skipped = data[["x", "y", "idle"]].assign(
        x=data["x"] + 30 * (data["x"] > 1.75), idle=data["idle"].mask(data["x"] > 1.75)
    )
    fit = bm.fit(skipped, 2, correlated=[["y", "idle"]])
    assert fit.profiles[2].isna().tolist() == [False] * 4 + [True] * 3
    assert fit.impute()["idle"].isna().equals(skipped["idle"].isna())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"correlated": [["x", "sex"]]}, "'sex' is categorical and 'x' is normal. Join them in `direct_effects`"),
        ({"correlated": [["x", "y"]], "common": ["x"]}, "all columns or none"),
        ({"correlated": [["x", "y"]], "direct_effects": [("y", "x")]}, "stated twice"),
        ({"correlated": [["x", "y"]], "exclude": ["y"]}, "'y' is not one"),
        ({"correlated": [["early", "late"]]}, "No row has both"),
        ({"correlated": [["many", "more"]], "types": dict.fromkeys(["many", "more"], "categorical")}, "2,000 cells"),
        ({"direct_effects": [("x", "y"), ("y", "idle"), ("idle", "x")]}, "run in a circle"),
        ({"direct_effects": [("x", "x")]}, "on itself"),
        ({"direct_effects": [("x", "y", "idle")]}, "takes pairs"),
        ({"direct_effects": [("x", "nowhere")]}, "no column 'nowhere', named in `direct_effects`"),
        ({"direct_effects": [("x", "q")], "types": {"q": "poisson"}}, "'q' is poisson"),
        ({"direct_effects": [("x", "y"), ("twice", "y")]}, "cannot be told apart"),
        ({"direct_effects": [("sex", "beard")]}, "No row has 'beard' where 'sex' is 'female'"),
        ({"correlated": [["razor", "sex"]]}, "No row has 'razor' where 'sex' is 'female'"),
        ({"transforms": {"x": "log"}}, "in rows 1, 10, .* takes numbers above 0"),
        ({"transforms": {"x": "boxcox"}}, "unknown transform 'boxcox'"),
        ({"transforms": {"sex": "log"}}, "'sex' is categorical"),
        ({"transforms": ["income"]}, "takes a dict"),
        ({"noise": 0.05}, "True or False"),
        ({"columns": ["x", "y"], "common": ["x", "y"]}, "Every modelled column"),
        ({"common": [["x", "y"]]}, "where a column's name should stand"),
        ({"structure": "dependent"}, "the `structure` of a fit"),
        ({"structure": bm.Structure(), "noise": True}, "`noise` cannot be given with it"),
    ],
)
def test_a_structure_that_makes_no_sense(data, options, message):
    early, male = data.index < 300, data["sex"] == "male"
    table = data.assign(
        early=data["x"].where(early), late=data["y"].mask(early), twice=2 * data["x"], beard=data["y"].where(male)
    )
    with pytest.raises(bm.DataError, match=message):
        bm.fit(table.assign(razor=data["r"].where(male), many=data.index % 50, more=data.index % 47), 2, **options)


def test_new_rows_outside_a_named_transform_are_refused(data):
    fit = bm.fit(data[["x", "income"]], 2, transforms={"income": "log"})
    with pytest.raises(bm.DataError, match="'income' has values such as 0 in rows 1, but the transform 'log'"):
        fit.predict(pd.DataFrame({"x": [1.0, 2.0], "income": [5000.0, 0.0]}))


def test_a_structure_in_words():
    structure = bm.Structure("equal", [["a", "b", "c"]], [("sex", "a")], {"pay": "log", "tax": "log"}, True, ["id"])
    assert str(structure) == (
        "'a', 'b' and 'c' depend on each other within each cluster. 'sex' has a direct effect on 'a', the same in "
        "every cluster. 'pay' and 'tax' are normal after a logarithm. 'id' does not depend on the cluster. Variances "
        "are equal across the clusters. A flat component of noise takes outliers, which get no cluster. Otherwise, "
        "columns are independent within a cluster."
    )


def test_a_transformed_child_keeps_the_floor_at_its_mean_and_not_at_its_intercept():
    rng = np.random.default_rng(0)
    second = np.arange(N) < 200
    x = 12 * second + rng.standard_normal(N)
    table = pd.DataFrame(
        {"x": x, "y": np.exp(np.where(second, -5.0, 3.5) + x + rng.normal(0, 0.05, N)).round().clip(1)}
    )
    options = {"direct_effects": [("x", "y")], "types": "normal", **EXACT}
    ours, theirs = (
        bm.fit(table, 2, transforms={"y": "log"}, **options),
        bm.fit(table.assign(y=np.log(table["y"])), 2, **options),
    )
    assert ours.log_likelihood == pytest.approx(theirs.log_likelihood - np.log(table["y"]).sum(), abs=1e-5)


def test_a_child_that_one_cluster_skips(data):
    far = data["x"] > 1.75
    table = data[["x", "idle"]].assign(x=data["x"] + 30 * far, w=(data["y"] + data["idle"]).mask(far))
    fit = bm.fit(table, 2, direct_effects=[("idle", "w")])
    assert bm.standard_errors(fit).loc["w"]["boundary"].tolist() == [False, True, False, True, False, False]
    shared = bm.fit(table, 2, direct_effects=[("idle", "w")], common=["w"])
    assert shared.profiles.notna().all(axis=None)
    assert shared.impute().notna().all(axis=None)


def test_residuals_of_a_table_that_is_wholly_common(data):
    fit = bm.fit(data[["x", "q", "r"]], 2, direct_effects=[("q", "r")], common=["q", "r"])
    assert set(bm.residuals(fit, replicates=1, progress=False).table.index) == {("x", "q"), ("x", "r")}


def test_a_common_number_does_not_identify_the_clusters(data):
    assert not bm.fit(data[["sex", "r", "idle"]], 3, common=["idle"], starts=1, tol=1.0).identified
    assert not bm.fit(
        data[["sex", "r", "y"]], 3, common=["y"], direct_effects=[("sex", "y")], starts=1, tol=1.0
    ).identified


def test_a_learned_transform_at_its_limit_is_noted():
    counts = pd.DataFrame({"v": np.random.default_rng(0).lognormal(0.5, 1.5, 1000).round()})
    assert "as strong as the gaps" in bm.fit(counts, 1, types="normal", transforms="learned").notes[-1]


def test_a_slope_on_a_level_that_is_the_cluster_is_blank(data):
    far = data["x"] > 1.75
    table = data[["idle", "sex"]].assign(
        x=data["x"] + 30 * far, side=np.where(far, "far", np.where(data["r"], "b", "c"))
    )
    fit = bm.fit(table.assign(y=data["y"]), 2, direct_effects={"side": ["y"], "sex": "y"})
    assert fit.profiles[1]["y"].isna().tolist() == [False, False, False, True, False]
    assert "'y: slope on side: far' has no finite estimate" in fit.notes[0]
    assert bm.standard_errors(fit)["se"]["y"]["slope on sex: male"].notna().all()


def test_an_infinite_odds_ratio_is_blank_and_leaves_the_other_errors(data):
    """No cell of the pair's table is empty, but one is in each cluster."""
    far, male = data["x"] > 1.75, data["sex"] == "male"
    table = data[["sex"]].assign(x=data["x"] + 30 * far, r=np.where(far, data["r"] & male, data["r"] | male))
    fit = bm.fit(table, 2, direct_effects=[("sex", "r")])
    assert (pd.crosstab(table["sex"], table["r"]) > 0).all(axis=None)
    assert fit.profiles.loc["sex & r"].isna().all(axis=None)
    errors = bm.standard_errors(fit)
    assert errors["boundary"]["sex & r"].all()
    assert errors["se"]["x"].notna().all()


@pytest.mark.parametrize(("side", "stray"), [(1, -1.0), (1, -5.0), (-1, -0.3)])
def test_a_stray_beyond_the_edge_does_not_keep_a_learned_transform_from_bending(side, stray):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"v": side * np.append(stray, rng.lognormal(size=999)), "u": rng.standard_normal(1000)})
    fit = bm.select(table, range(1, 4), transforms={"v": "learned"}, noise=True).best
    assert (fit.k, fit.predict().isna()[0], fit.notes) == (1, True, [])


def test_extreme_values_keep_finite_results(data):
    tiny = pd.DataFrame({"p": 1e-30 * data["income"], "x": data["x"]})
    fit = bm.fit(tiny, 2, transforms={"p": "logit"}, noise=True)
    assert (fit.simulate(100)["p"] > 0).all()
    assert fit.noise_probability(tiny[:1].assign(x=1e300)).item() == 1
