"""What every column type and structure must do, alone and together. A new one joins by an entry in MODELS."""

import runpy
import warnings
from pathlib import Path

import jax
import numpy as np
import numpyro
import pandas as pd
import pytest
from numpyro.infer.util import log_density
from scipy import stats

import bayesmix as bm
from bayesmix.families import FAMILIES
from bayesmix.inference.derivatives import free_entries
from bayesmix.model.mixture import as_sites, reorder

TOY = runpy.run_path(Path(__file__).with_name("toy.py"))
N = 500
ACTIVE = np.ones(2, bool)

MODELS = {
    "independent": {"columns": ["x", "c", "count", "spend"]},
    "equal variances": {"columns": ["x", "y", "z", "spend"], "variance": "equal", "correlated": [["x", "y"]]},
    "normal group": {"columns": ["x", "y", "z", "c"], "correlated": [["x", "y", "z"]]},
    "categorical group": {"columns": ["x", "a", "b", "c"], "correlated": [["a", "b", "c"]]},
    "log-linear": {"columns": ["x", "a", "b", "c"], "direct_effects": [("a", "b"), ("b", "c"), ("c", "a")]},
    "regressions": {"columns": ["x", "y", "z", "a"], "direct_effects": [("x", "y"), ("y", "z"), ("z", "a")]},
    "named transforms": {"columns": ["x", "income", "spend"], "transforms": {"income": "log", "spend": "sqrt"}},
    "learned transform": {"columns": ["x", "income"], "transforms": {"income": "learned"}},
    "noise": {"columns": ["wild", "z", "c", "count", "spend"], "noise": True},
    "common": {"columns": ["x", "y", "z", "a", "count"], "common": ["y", "z", "a", "count"], "correlated": ["y", "z"]},
    "ordinal": {"columns": ["x", "b", "c", "mood"], "types": dict.fromkeys(["b", "c", "mood"], "ordinal")},
    "negative binomial": {"columns": ["x", "visits"], "types": {"visits": "negative_binomial"}},
    "a toy family": {"columns": ["wild", "z", "c"], "types": {"wild": "student", "z": "student"}, "common": ["z"]},
    "as the search learns": {
        "columns": ["x", "y", "z", "income", "spend", "a"],
        "structure": bm.Structure(
            direct_effects=(("x", "y"), ("y", "z"), ("a", "z")),
            transforms={"income": 4.0, "spend": "learned"},
            equal_variances=("z", "income", "spend"),
            varying_slopes=("y",),
        ),
    },
    "all together": {
        "columns": ["wild", "y", "z", "income", "a", "b", "count"],
        "correlated": [["y", "z"]],
        "direct_effects": [("a", "z"), ("a", "b"), ("y", "income")],
        "transforms": {"income": "learned", "z": "asinh"},
        "common": ["a"],
        "noise": True,
        "covariates": ["age"],
    },
}


@pytest.fixture(scope="module", autouse=True)
def _toy_type():
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(FAMILIES, "student", TOY["Student"])  # the one line that a new type needs
        yield


@pytest.fixture(scope="module")
def data():
    """Two clusters, with dependence of every kind, a skewed column, outliers and a tenth of the cells missing."""
    rng = np.random.default_rng(11)
    second, e = rng.random(N) < 0.35, rng.standard_normal((7, N))
    a = rng.random(N) < 0.5
    x = 4 * second + e[0]
    y = 3 * second + 0.5 * x + e[1]
    table = pd.DataFrame(
        {
            "x": x,
            "y": y,
            "z": 10 + 2 * second + 0.5 * y + a + e[2],
            "income": np.exp(3 + second + 0.7 * e[3]),
            "wild": np.where(rng.random(N) < 0.06, rng.uniform(-15, 20, N), x),
            "spend": np.where(rng.random(N) < 0.4, 0, (6 + 3 * second + e[4]) ** 2),
            "count": rng.poisson(2 + 3 * second),
            "a": np.where(a, "yes", "no"),
            "b": np.digitize(a + second + e[5], [0.3, 1.2]),
            "c": np.where(rng.random(N) < 0.3 + 0.4 * second, "high", "low"),
        }
    )
    table = table.mask(rng.random(table.shape) < 0.1)
    further = pd.DataFrame(
        {
            "mood": np.digitize(second + rng.standard_normal(N), [-1, 0, 1, 1.5]),
            "visits": rng.negative_binomial(4, 4 / (6 + 3 * second)),
        }
    )
    further = further.mask(rng.random(further.shape) < 0.1)
    return table.join(further).assign(age=40 + 5 * second + 8 * e[6], outcome=second + e[6] / 2)


def options_of(name):
    options = MODELS[name]
    return options | {"types": {"count": "poisson"} | options.get("types", {})}


@pytest.fixture(scope="module", params=MODELS)
def options(request):
    return options_of(request.param)


@pytest.fixture(scope="module")
def selection(data, options):
    return bm.select(data, [2], starts=6, tol=1e-9, **options)


@pytest.fixture(scope="module")
def fit(selection):
    return selection.best


def test_numpyros_log_likelihood_is_ems(fit):
    """So is that of EM's kernel, which takes other paths through the rows than the host does."""
    values, weights = fit.rows().distinct
    assert fit.optimum.objective + fit.mixture.bent(fit.theta).constant(values) @ weights == pytest.approx(
        fit.log_likelihood, abs=1e-6
    )
    with jax.enable_x64(True):
        model = numpyro.handlers.substitute(numpyro.handlers.seed(bm.numpyro_model(fit), 0), fit.sites)
        sites = numpyro.handlers.trace(model).get_trace()
        assert float(sites["rows"]["fn"].log_prob(sites["rows"]["value"]).sum()) == pytest.approx(fit.log_likelihood)
        np.testing.assert_allclose(sites["profiles"]["value"], fit.profiles)
    assert {site: sites[site]["fn"].shape() for site in fit.sites} == {s: a.shape for s, a in fit.sites.items()}


def test_no_nearby_parameters_fit_better(fit):
    (values, weights), rng = fit.rows().distinct, np.random.default_rng(0)
    for _ in range(10):
        direction = jax.tree.map(lambda array: rng.normal(0, 1e-3, array.shape), fit.theta)
        for sign in (1, -1):
            moved = jax.tree.map(lambda array, step, sign=sign: array * (1 + sign * step), fit.theta, direction)
            assert fit.mixture.posterior(fit.mixture.constrain(moved), values)[1] @ weights < fit.log_likelihood


@pytest.mark.parametrize(
    "name", ["equal variances", "common", "ordinal", "negative binomial", "as the search learns", "all together"]
)
@pytest.mark.long
def test_map_is_the_mode_of_the_numpyro_model(data, name):
    fit = bm.fit(data, 2, starts=4, tol=1e-10, prior=bm.Prior(levels=2), **options_of(name))
    model, rng = bm.numpyro_model(fit), np.random.default_rng(0)
    with jax.enable_x64(True):
        log_joint = jax.jit(lambda theta: log_density(model, (), {}, as_sites(fit.mixture.constrain(theta)))[0])
        for _ in range(20):
            direction = jax.tree.map(lambda array: rng.normal(0, 1e-3, array.shape), fit.theta)
            for sign in (1, -1):
                moved = jax.tree.map(lambda array, step, sign=sign: array * (1 + sign * step), fit.theta, direction)
                assert log_joint(moved) < log_joint(fit.theta)


def test_free_entries_number_the_parameters(fit):
    masks = free_entries(fit.mixture, fit.theta, fit.optimum.statistics)
    assert sum(mask.sum() for mask in jax.tree.leaves(masks)) + fit.mixture.stated_bends == fit.n_parameters


def test_each_parameter_has_a_cluster_axis_first(fit):
    values = fit.rows().values
    swapped = fit.mixture.posterior(reorder(fit.theta, np.array([1, 0])), values)[0]
    assert {len(array) for array in fit.sites.values()} <= {1, 2}
    np.testing.assert_allclose(swapped[::-1], fit.density.responsibilities(values), atol=1e-12)


def test_a_missing_cell_is_integrated_out(fit):
    """The density of a row without a cell is the sum or the integral of its densities with it."""
    values = fit.rows().values
    row = values[:, ~np.isnan(values).any(0)][:, :1].copy()
    for variable in fit.specification.variables:  # the gaps pile up, until the row is empty and has density 1
        cells, spike = values[variable.position], variable.constants.get("spike")
        if FAMILIES[variable.type].is_discrete:
            grid = np.arange(variable.levels or 60.0)
            widths = np.ones(len(grid))
        else:
            edges = np.nanmedian(cells) + np.sinh(np.linspace(-8, 8, 40_001))
            edges = np.geomspace(1e-6, 1e5, 40_001) if variable.transform in ("log", "sqrt") else edges
            grid, widths = (edges[1:] + edges[:-1]) / 2, np.diff(edges)
            grid, widths = (grid, widths) if spike is None else (np.append(grid, spike), np.append(widths, 1))
        filled = row.repeat(len(grid), 1)
        filled[variable.position], row[variable.position] = grid, np.nan
        in_clusters = np.exp(fit.mixture.log_joint(fit.theta, filled, ACTIVE)) @ widths
        np.testing.assert_allclose(in_clusters, np.exp(fit.mixture.log_joint(fit.theta, row, ACTIVE))[:, 0], rtol=1e-4)
    assert fit.density.log_likelihoods(row) == pytest.approx(0, abs=1e-12)


def test_simulated_rows_have_the_profiles_and_the_density(fit):
    rows = fit.simulate(100_000, cluster="cluster")
    assert rows["cluster"].isna().mean() == pytest.approx(fit.noise_share, abs=0.003)
    for entry, ((name, parameter), estimates) in zip(fit.entries, fit.profiles.iterrows(), strict=True):
        if entry.quantity.name in ("mean", "sd", "rate", "centre", "probability"):
            cells = rows[name].mask(rows[name] == 0) if name == "spend" else rows[name]
            by_cluster = (cells if entry.level is None else cells == parameter).groupby(rows["cluster"])
            found = by_cluster.std() if parameter == "sd" else by_cluster.mean()
            assert (abs(found - estimates) < (12 if parameter == "sd" else 4.5) * by_cluster.sem()).all(), name
    # Given a row, its true cluster has the probabilities that the density gives, so these errors average zero.
    errors = rows["cluster"].eq(1).fillna(False).to_numpy(float) - fit.predict_proba(rows)[1]
    assert stats.ttest_1samp(errors, 0).pvalue > 1e-3


def test_imputed_cells_have_the_distribution_of_the_hidden_ones(fit):
    rows = fit.simulate(20_000, seed=1, cluster="cluster").dropna(subset="cluster")
    rows = rows[fit.predict(rows).notna()].drop(columns="cluster")
    hidden = pd.DataFrame(np.random.default_rng(2).random(rows.shape) < 0.3, rows.index, rows.columns)
    hidden[[column.name for column in fit.schema.covariates]] = False
    truth, drawn, guessed = (
        pd.DataFrame(fit.encode(table).T)
        for table in (rows, fit.impute(rows.mask(hidden), draw=True), fit.impute(rows.mask(hidden)))
    )
    np.testing.assert_allclose(drawn.corr("spearman"), truth.corr("spearman"), atol=0.03)
    for variable in fit.specification.variables:
        true, draw, guess = (table[variable.position] for table in (truth, drawn, guessed))
        assert stats.ks_2samp(true, draw, method="asymp").pvalue > 1e-3
        if FAMILIES[variable.type].is_discrete:
            assert (guess == true).mean() > (draw == true).mean() - 0.005
        else:
            assert stats.ttest_1samp(guess - true, 0).pvalue > 1e-3
            assert ((guess - true) ** 2).mean() < 0.7 * ((draw - true) ** 2).mean()


def test_a_saved_model_is_the_same_model(fit, data, tmp_path):
    fit.save(tmp_path / "model.json")
    loaded = bm.load(tmp_path / "model.json")
    assert loaded.structure == fit.structure
    assert loaded.predict_proba(data).equals(fit.predict_proba())
    assert loaded.profiles.equals(fit.profiles)
    assert loaded.simulate(5, data=data).equals(fit.simulate(5))
    assert bm.classification(loaded, data=data).equals(bm.classification(fit))


def test_the_structure_can_be_given_to_another_fit(fit, data, options):
    described = {keyword: options[keyword] for keyword in ("columns", "types", "covariates") if keyword in options}
    again = bm.fit(data[::-1], 2, starts=6, structure=fit.structure, **described)
    assert (again.structure, again.n_parameters) == (fit.structure, fit.n_parameters)
    assert again.log_likelihood == pytest.approx(fit.log_likelihood, abs=1e-3)


def test_errors_plots_and_the_report(selection, fit, tmp_path):
    errors = bm.standard_errors(fit)
    assert ((errors["lower"] < errors["estimate"]) & (errors["estimate"] < errors["upper"])).all()
    residuals = bm.residuals(fit, replicates=4, progress=False)
    assert np.isfinite(residuals.table).all(axis=None)
    steps = None if fit.schema.covariates else bm.three_step(fit, ["age"], ["outcome"])
    bm.report.write(
        bm.report.Analysis(selection, standard_errors=errors, residuals=residuals, three_step=steps), tmp_path
    )
    assert len(pd.read_csv(tmp_path / "profiles.csv")) == 1 + len(fit.profiles)
    labels = [label.get_text() for label in bm.plot.profiles(fit).axes[0].get_yticklabels()]
    assert {label.split(":")[0] for label in labels} == set(fit.schema.types)


@pytest.mark.parametrize(
    "name", ["named transforms", "common", "ordinal", "negative binomial", "a toy family", "as the search learns"]
)
@pytest.mark.long
def test_the_posterior_agrees_with_the_standard_errors(data, name):
    """By Gibbs where the model is conjugate, and otherwise by NUTS."""
    fit = bm.fit(data, 2, starts=6, tol=1e-9, **options_of(name))
    with warnings.catch_warnings(action="ignore"):  # that so short a run is short
        posterior = bm.sample(fit, chains=1, draws=200, warmup=150, thin=1)["posterior"]
    assert posterior.attrs["sampler"] == ("gibbs" if name in ("named transforms", "common") else "nuts")
    errors = bm.standard_errors(fit).reset_index()
    for variable in {"mean", "centre", "rate", "dispersion"} & set(posterior):
        draws, own = posterior[variable].stack(all=["chain", "draw"]), errors[errors["parameter"] == variable]
        assert (abs(draws.mean("all").values.T.ravel() - own["estimate"]) < own["se"]).all()
        np.testing.assert_allclose(draws.std("all").values.T.ravel(), own["se"], rtol=0.35)
