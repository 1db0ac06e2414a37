"""The suites that set bayesmix beside another package. `ratio` is that package's time over ours."""

import os
import subprocess
import sys
import tempfile
import time
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import peers
from tables import KS, generated, of_the_paper, penguins

import bayesmix as bm


def _race(table, names, ks, starts):
    timings = {name: run(table, ks, starts) for name, run in peers.available(*names).items()}
    ours, ks = timings["bayesmix"], np.array(ks)
    for name, timing in timings.items():
        lead, above = ours.log_likelihoods - timing.log_likelihoods, ks > table.attrs["k"]
        yield {
            "table": table.attrs["name"],
            "package": name,
            "seconds": timing.seconds,
            "ratio": timing.seconds / ours.seconds,
            "LL at the true K": timing.log_likelihoods[ks == table.attrs["k"]][0],
            "our least lead up to it": np.nanmin(lead[~above]),
            "our mean lead above it": np.nanmean(lead[above]) if np.isfinite(lead[above]).any() else np.nan,
        }


def sweep():
    """Equal work, warm: K = 1 to 8, 50 starts, tolerance 1e-6."""
    for table in of_the_paper():
        yield from _race(table, ["Rmixmod", "StepMix"], KS, 50)


def release():
    """The sweep and the default search beside release 0.1.0's, warm. The two take turns, each in its own process."""
    others = [generated(400, 3, 4, 2), generated(800, 3, 6, 6)]
    with peers.released() as theirs:
        for table, starts in product([*of_the_paper(), *others], (50, None)):
            turns = [
                (peers.bayesmix(table, KS, starts), theirs.submit(peers.bayesmix, table, KS, starts).result())
                for _ in range(3)
            ]
            ours, old = (min(timings, key=lambda timing: timing.seconds) for timings in zip(*turns, strict=True))
            yield {
                "table": table.attrs["name"],
                "starts": starts or "default",
                "now": ours.seconds,
                "release": old.seconds,
                "ratio": old.seconds / ours.seconds,
                "our least lead up to the true K": (ours.log_likelihoods - old.log_likelihoods)[
                    : table.attrs["k"]
                ].min(),
            }


def default():
    """Each package's default search, warm, K = 1 to 8."""
    for table in [*of_the_paper(), penguins()]:
        yield from _race(table, ["Rmixmod"], KS, None)
    yield from _race(generated(2000, 4, 8, 0), ["mclust"], KS, None)


def ground():
    """All-categorical and all-numeric tables, warm: K = 1 to 6, 10 starts, tolerance 1e-6."""
    for table in (generated(300, 3, 0, 6), generated(2000, 4, 0, 12, missing=0.1)):
        yield from _race(table, ["poLCA", "polca"], range(1, 7), 10)
    for table in (generated(300, 3, 4, 0), generated(2000, 4, 8, 0)):
        yield from _race(table, ["scikit-learn", "gmmx"], range(1, 7), 10)


def _until_it_prints(file, environment):
    """The seconds until `bayesmix select` prints its choice, and until it has written its report too."""
    command = [sys.executable, "-u", "-m", "bayesmix", "select", file, "--criterion", "BIC"]
    start = time.perf_counter()
    with subprocess.Popen(command, cwd=file.parent, env=environment, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        printed = time.perf_counter() - start
        process.communicate()
    return printed, time.perf_counter() - start


def cold():
    """`bayesmix select --criterion BIC` in a new process. Each table finds the disk cache as those before it left it.

    `ratio` is our time before the report over Rmixmod's whole process.
    """
    theirs = peers.available("Rmixmod").get("Rmixmod")
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(Path(folder, "cache"))}
        for table in (
            generated(900, 3, 3, 5),
            generated(700, 2, 3, 3),
            generated(1200, 4, 4, 4),
            generated(1200, 3, 5, 3),
        ):
            whole = theirs(table, KS, None).whole_process if theirs else np.nan
            table.to_csv(file := Path(folder, "table.csv"), index=False)
            printed, written = _until_it_prints(file, environment)
            yield {
                "table": table.attrs["name"],
                "Rmixmod": whole,
                "before the report": printed,
                "ratio": printed / whole,
                "with it": written,
            }


def groups():
    """One correlated group of all the columns, K = 1 to 8, a first call, beside mclust's model VVV."""
    for columns in (20, 30):
        table = generated(2000, 3, 0, 0, n_grouped=columns)
        seconds, selection = peers.timed(bm.select, table, correlated=[list(table)], criterion="BIC")
        theirs = peers.in_r("mclust VVV", table, KS, None) if peers.r_has("mclust") else None
        lead = selection.table["log_likelihood"].to_numpy() - (theirs.log_likelihoods if theirs else np.nan)
        yield {
            "columns": columns,
            "seconds": seconds,
            "mclust": theirs.seconds if theirs else np.nan,
            "our lead at the true K": lead[2],
            "our mean lead above it": lead[3:].mean(),
        }


def blrt():
    """The bootstrap test of K = 2 against 3, warm: 99 replicates, 5 starts, tolerance 1e-6."""
    from stepmix.bootstrap import blrt as their_blrt

    table = generated(400, 2, 2, 2)

    def our_blrt():
        return bm.blrt(bm.select(table, [2, 3], criterion="BIC", starts=5), progress=False).table["p_value"][2]

    ours, p_value = peers.warm(our_blrt)
    (null, data), (alternative, _) = (peers.stepmix_model(table, k, 5) for k in (2, 3))
    with warnings.catch_warnings(action="ignore"):
        theirs, their_p_value = peers.timed(their_blrt, null, alternative, data, n_repetitions=99, random_state=1)
    yield {"package": "bayesmix", "seconds": ours, "ratio": 1.0, "p-value": p_value}
    yield {"package": "StepMix", "seconds": theirs, "ratio": theirs / ours, "p-value": their_p_value}
