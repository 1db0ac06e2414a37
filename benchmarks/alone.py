"""The suites that time bayesmix by itself."""

import os
import resource
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from itertools import pairwise
from pathlib import Path

import jax
import loky
import numpy as np
import pandas as pd
from peers import timed, warm
from tables import generated
from waits import peak_gigabytes

import bayesmix as bm
from bayesmix.fitting.specifying import specify
from bayesmix.inference.em.ascent import Stop
from bayesmix.inference.em.queue import complete
from bayesmix.inference.em.search import Search
from bayesmix.inference.mcmc.draws import nuts_chain
from bayesmix.inference.mcmc.gibbs import key_from


def passes():
    """Nanoseconds for one row and cluster in an EM pass, M-step included: 33 features, K = 8."""
    table, specification = specify(generated(1280, 4, 4, 4))
    search = Search(specification.mixture, None, table.distinct, [8], 0.0, 0)
    starts = search.begin(search.random([8], 160))

    for precision, exact in (("float32", False), ("float64", True)):
        seconds, (reached,) = warm(lambda exact=exact: complete([search.ascend(starts, Stop(0.0, 30, exact))]))
        yield {"precision": precision, "ns": 1e9 * seconds / (reached.passes.sum() * 1280 * 8)}


def samplers():
    """The smallest effective sample size per second of a second `bm.sample`: 4 chains of 500 + 4,000 steps.

    NUTS compiles in every call, so its rate is also given for a chain that was compiled beforehand.
    """
    for separation in ("ill", "well"):
        fit = bm.fit(generated(1200, 4, 4, 4, separation), 4, prior=bm.Prior())
        seconds, ess = {}, {}
        for sampler, measure in (("gibbs", partial(warm, repeats=1)), ("nuts", timed)):
            with warnings.catch_warnings(action="ignore"):
                seconds[sampler], tree = measure(
                    bm.sample, fit, sampler=sampler, draws=4000, thin=1, log_likelihood=False
                )
            ess[sampler] = tree["posterior"].attrs["smallest_ess"]
        smoothed = bm.fit(fit.rows().frame, 4, prior=bm.Prior(levels=2))
        chain = warm(nuts_chain(bm.numpyro_model(fit), smoothed.theta, 500, 4000), key_from(0), repeats=1)[0]
        gibbs, nuts, compiled = (
            ess["gibbs"] / seconds["gibbs"],
            ess["nuts"] / seconds["nuts"],
            ess["nuts"] / (4 * chain),
        )
        yield {
            "separation": separation,
            "Gibbs": gibbs,
            "NUTS": nuts,
            "ratio": gibbs / nuts,
            "NUTS, compiled": compiled,
            "ratio then": gibbs / compiled,
        }


def functions():
    """Seconds for the first call in a process, with no disk cache, and for the next: 1,200 rows, 4 + 4 columns."""
    table = generated(1200, 4, 4, 4).assign(y=np.random.default_rng(0).normal(size=1200))
    first, selection = timed(bm.select, table, exclude=["y"])
    yield {"call": "select", "first": first, "again": timed(bm.select, table, exclude=["y"])[0]}
    fit, quiet = selection[4], {"progress": False}
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(file := Path(folder, "table.csv"), index=False)

        def command(*arguments):
            environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(Path(folder, "cache"))}
            return lambda: subprocess.run(
                [sys.executable, *arguments], cwd=folder, env=environment, check=True, capture_output=True
            )

        calls = {
            "read_table": lambda: bm.read_table(file),
            "fit, MAP": lambda: bm.fit(table, 4, exclude=["y"], prior=bm.Prior()),
            "fit, with a covariate": lambda: bm.fit(table, 4, covariates=["y"]),
            "MixedMixture.fit": lambda: bm.MixedMixture(4).fit(table.drop(columns="y")),
            "predict, impute, simulate": lambda: (fit.predict(table), fit.impute(), fit.simulate(1200)),
            "save, load": lambda: (fit.save(Path(folder, "m.json")), bm.load(Path(folder, "m.json"))),
            "cross_check": lambda: bm.cross_check(selection, **quiet),
            "sample": lambda: bm.sample(fit),
            "posterior_k": lambda: bm.posterior_k(table, exclude=["y"]),
            "loo": lambda: bm.loo(selection),
            "predictive_checks": lambda: bm.predictive_checks(fit),
            "blrt, K = 4": lambda: bm.blrt(selection, k=4, **quiet),
            "calibrate, K = 4, one size": lambda: bm.calibrate(selection, k=[4], sizes=[], **quiet),
            "standard_errors": lambda: bm.standard_errors(fit),
            "residuals": lambda: bm.residuals(fit, **quiet),
            "three_step": lambda: bm.three_step(fit, ["y"], ["y"]),
            "compare": lambda: bm.compare({"one": selection, "two": selection}),
            "report.write, with its plots": lambda: bm.report.write(selection, Path(folder, "report")),
            "bayesmix --help": command("-m", "bayesmix", "--help"),
            "bayesmix select (the penguins)": command("-m", "bayesmix", "select"),
            "bayesmix predict": command("-m", "bayesmix", "predict", "m.json", "table.csv"),
            "fonseca2018.py --quick": command(
                Path(__file__).resolve().parents[1] / "studies" / "fonseca2018.py", "--quick"
            ),
        }
        for name, call in calls.items():
            yield {"call": name, "first": timed(call)[0], "again": timed(call)[0]}


def shapes():
    """The default search over K = 1 to 8 on tables of other shapes, first call and again."""
    for settings in ((200, 3, 2, 2), (1000, 3, 0, 200), (1000, 3, 200, 0), (1000, 3, 100, 100), (10_000, 3, 10, 10)):
        table = generated(*settings, "well", missing=0.1 * (settings[2] == 100))
        first, selection = timed(bm.select, table, criterion="BIC")
        again = timed(bm.select, table, criterion="BIC")[0]
        yield {
            "table": table.attrs["name"],
            "first": first,
            "again": again,
            "LL at K = 3": selection[3].log_likelihood,
            "BIC's K": selection.best.k,
        }


def _resident():
    """This process's megabytes and memory maps, on Linux."""
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return pages * resource.getpagesize() / 1e6, len(Path("/proc/self/maps").read_text().splitlines())


def _random_layout(rng):
    """300 rows of 2 to 20 columns: numbers, categories of 2 to 7 levels, and a few hurdles. Half have gaps."""
    second, columns = rng.random(300) < 0.4, {}
    for number, kind in enumerate(rng.choice(3, rng.integers(2, 21), p=[0.45, 0.45, 0.1])):
        x = 1.5 * second + rng.standard_normal(300)
        levels = np.digitize(x, np.linspace(-1, 2, rng.integers(2, 8) + 1)[1:-1])
        columns[f"v{number}"] = (x, levels, (rng.random(300) < 0.6) * (10 + x))[kind]
    table = pd.DataFrame(columns)
    return table.mask(rng.random(table.shape) < rng.choice([0, 0.05]))


def layouts():
    """500 random mixes of columns in one process, and then 120 by MAP, which compiles for each layout."""
    rng, events = np.random.default_rng(161803), []
    jax.monitoring.register_event_duration_secs_listener(lambda event, *_, **__: events.append(event))
    for prior, ends in ((None, (3, 13, 100, 300, 500)), (bm.Prior(), (60, 90, 120))):
        for first, last in pairwise((0, *ends)):
            compiling, seconds = 0, []
            for _ in range(first, last):
                events.clear()
                seconds.append(timed(bm.select, _random_layout(rng), criterion="BIC", prior=prior)[0])
                compiling += any("compile" in event for event in events)
            megabytes, maps = _resident()
            name = f"{first + 1} to {last}" + (", MAP" if prior else "")
            yield {"tables": name, "compiled": compiling, "median s": np.median(seconds), "MB": megabytes, "maps": maps}


def structures():
    """The default search over K = 1 to 8 with each structure: 1,000 rows of 8 + 4 columns, first call and again."""
    whole = generated(1000, 3, 8, 4, "well")
    gaps = whole.mask(np.random.default_rng(0).random(whole.shape) < 0.05)
    numbers, effects = [f"x{j}" for j in range(1, 9)], [("c1", "x1"), ("x1", "x2"), ("c2", "c3")]
    cases = {
        "none": (whole, {}),
        "common columns": (whole, {"common": ["x1", "c1"]}),
        "noise": (whole, {"noise": True}),
        "a named transform": (whole, {"transforms": {"x1": "asinh"}}),
        "a learned transform": (whole, {"transforms": {"x1": "learned"}}),
        "eight learned transforms": (whole, {"transforms": "learned"}),
        "a categorical pair": (whole, {"correlated": ["c1", "c2"]}),
        "a categorical pair, 5% missing": (gaps, {"correlated": ["c1", "c2"]}),
        "a group of 4": (whole, {"correlated": numbers[:4]}),
        "a group of 4, 5% missing": (gaps, {"correlated": numbers[:4]}),
        "a group of 8": (whole, {"correlated": numbers}),
        "a group of 8, 5% missing": (gaps, {"correlated": numbers}),
        "three direct effects": (whole, {"direct_effects": effects}),
        "three direct effects, 5% missing": (gaps, {"direct_effects": effects}),
    }
    for name, (table, options) in cases.items():
        first, selection = timed(bm.select, table, criterion="BIC", **options)
        yield {
            "structure": name,
            "first": first,
            "again": timed(bm.select, table, criterion="BIC", **options)[0],
            "BIC's K": selection.best.k,
        }


def _long_run(n, what):
    table = generated(n, 4, *((4, 4) if what == "cross_check" else (10, 10)))
    calls = {
        "select": lambda: bm.select(table, criterion="BIC").best.k,
        "fit, K = 4": lambda: bm.fit(table, 4).k,
        "cross_check": lambda: bm.cross_check(bm.select(table), progress=False).k,
    }
    seconds, k = timed(calls[what])
    return {"table": table.attrs["name"], "call": what, "seconds": seconds, "peak GB": peak_gigabytes(), "K": k}


def scale():
    """Long tables, each in a new process. The peak memory includes the table and its generation."""
    for n, what in (
        (10**5, "select"),
        (10**6, "select"),
        (10**5, "fit, K = 4"),
        (10**6, "fit, K = 4"),
        (10**7, "fit, K = 4"),
        (10**5, "cross_check"),
    ):
        with loky.ProcessPoolExecutor(1) as process:
            yield process.submit(_long_run, n, what).result()
