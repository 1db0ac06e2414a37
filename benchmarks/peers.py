"""Each package behind one interface: a table, the K to fit and the starts in; seconds and log-likelihoods out."""

import importlib
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from contextlib import contextmanager
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import loky
import numpy as np

import bayesmix as bm

RELEASE = "63154a9"
TOL = 1e-6
MOST_ITERATIONS = 10_000


class Timing(NamedTuple):
    seconds: float
    log_likelihoods: np.ndarray
    whole_process: float = np.nan


def timed(function, *arguments, **options):
    start = time.perf_counter()
    result = function(*arguments, **options)
    return time.perf_counter() - start, result


def warm(function, *arguments, repeats=3, **options):
    """The median seconds of a call after a first one, and its result."""
    function(*arguments, **options)
    runs = [timed(function, *arguments, **options) for _ in range(repeats)]
    return float(np.median([seconds for seconds, _ in runs])), runs[0][1]


def types_of(table):
    return {name: "categorical" if name.startswith("c") else "normal" for name in table}


def bayesmix(table, ks, starts):
    seconds, selection = warm(bm.select, table, ks, starts=starts, tol=TOL, types=types_of(table), criterion="BIC")
    return Timing(seconds, selection.table["log_likelihood"].to_numpy())


def _use_package_in(folder):
    sys.path.insert(0, folder)
    for name in [name for name in sys.modules if name.startswith("bayesmix")]:
        del sys.modules[name]
    globals()["bm"] = importlib.import_module("bayesmix")
    assert bm.__file__.startswith(folder)


@contextmanager
def released():
    """A process whose `bayesmix` is the first release, taken from git."""
    with tempfile.TemporaryDirectory() as folder:
        command = ["git", "archive", "--format=zip", "-o", Path(folder, "release.zip"), RELEASE, "bayesmix"]
        subprocess.run(command, cwd=Path(__file__).parents[1], check=True)
        shutil.unpack_archive(Path(folder, "release.zip"), folder)
        with loky.ProcessPoolExecutor(1, initializer=_use_package_in, initargs=(folder,)) as process:
            yield process


def in_new_process(function, *arguments, release=False):
    with released() if release else loky.ProcessPoolExecutor(1) as process:
        return process.submit(function, *arguments).result()


def stepmix_model(table, k, starts):
    """A StepMix model of a table, and the table as StepMix wants it."""
    from stepmix import StepMix
    from stepmix.utils import get_mixed_descriptor

    suffix = "_nan" if table.isna().any(axis=None) else ""
    groups = {f"gaussian_diag{suffix}": table.filter(regex="^x"), f"categorical{suffix}": table.filter(regex="^c")}
    codes = {name: table[name].astype("category").cat.codes.replace(-1, np.nan) for name in table.filter(regex="^c")}
    data, measurement = get_mixed_descriptor(table.assign(**codes), **{g: list(c) for g, c in groups.items() if c.size})
    options = {"abs_tol": TOL / len(table), "rel_tol": 0, "max_iter": MOST_ITERATIONS}  # its tolerance is per row
    return StepMix(k, measurement=measurement, n_init=starts, random_state=1, progress_bar=0, **options), data


def _estimators(build, table, ks, starts):
    def sweep():
        built = (build(table, k, starts if k > 1 else 1) for k in ks)
        return np.array([model.fit(data).score(data) * len(table) for model, data in built])

    with warnings.catch_warnings(action="ignore"):
        return Timing(*timed(sweep))


def _gaussian_mixture(table, k, starts):
    from sklearn.mixture import GaussianMixture

    options = {"tol": TOL / len(table), "max_iter": MOST_ITERATIONS, "covariance_type": "diag", "random_state": 1}
    return GaussianMixture(k, n_init=starts, **options), table.to_numpy()


def _polca(table, ks, starts):
    import polars
    import pypolca

    codes = polars.from_pandas(table.apply(lambda column: column.astype("category").cat.codes + 1))
    options = {"maxiter": MOST_ITERATIONS, "tol": TOL, "na_rm": False, "seed": 1, "calc_se": False}
    fit = partial(pypolca.fit, f"cbind({', '.join(table)}) ~ 1", codes, **options)
    return Timing(*timed(lambda: np.array([fit(k, nrep=starts if k > 1 else 1).loglik for k in ks])))


def _gmmx(table, ks, starts):
    """Warm. It works in float32 only."""
    from gmmx import GaussianMixtureSKLearn

    rows = table.to_numpy(np.float32)
    options = {"tol": TOL / len(table), "max_iter": MOST_ITERATIONS, "covariance_type": "diag"}

    def best(k, count):
        models = (GaussianMixtureSKLearn(k, random_state=seed, **options).fit(rows) for seed in range(count))
        return max(model.score_samples(rows).sum() for model in models)

    for k in ks:
        best(k, 1)
    return Timing(*timed(lambda: np.array([best(k, starts if k > 1 else 1) for k in ks])))


@cache
def r_has(package):
    command = ["Rscript", "-e", f"library({package})"]
    return bool(shutil.which("Rscript")) and subprocess.run(command, capture_output=True).returncode == 0


def in_r(package, table, ks, starts):
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(file := Path(folder, "table.csv"), index=False)
        script = Path(__file__).with_suffix(".R")
        command = ["Rscript", script, package, file, ",".join(map(str, ks)), str(starts or 0), str(TOL)]
        whole, done = timed(subprocess.run, command, capture_output=True, text=True, check=True)
    seconds, *reached = map(float, done.stdout.strip().splitlines()[-1].split())
    return Timing(seconds, np.array(reached), whole)


def available(*names):
    """bayesmix and those of the named peers that are installed."""
    in_python = {"StepMix": stepmix_model, "scikit-learn": _gaussian_mixture}
    optional = {"polca": ("pypolca", _polca), "gmmx": ("gmmx", _gmmx)}
    found = {"bayesmix": bayesmix}
    for name in names:
        if name in in_python:
            found[name] = partial(_estimators, in_python[name])
        elif name in optional and find_spec(optional[name][0]):
            found[name] = optional[name][1]
        elif name not in optional and r_has(name):
            found[name] = partial(in_r, name)
        else:
            print(f"{name} is skipped: it is not installed.")
    return found


def mclust_seconds(table):
    """Its default search, with the inner iterations capped. NaN where it fails."""
    program = (
        "suppressMessages(library(mclust)); rows <- read.csv(commandArgs(TRUE)); "
        "cat(system.time(Mclust(rows, control = emControl(itmax = c(200, 10)), verbose = FALSE))[['elapsed']])"
    )
    with tempfile.TemporaryDirectory() as folder:
        table.fillna(table.median()).to_csv(file := Path(folder, "table.csv"), index=False)
        done = subprocess.run(["Rscript", "-e", program, file], capture_output=True, text=True)
    return np.nan if done.returncode else float(done.stdout)
