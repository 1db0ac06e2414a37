"""Where users wait, beside release 0.1.0. Each piece of work runs in a new process, with no disk cache."""

import os
import re
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import peers
from tables import generated

BY_BIC = {"criterion": "BIC"}


def new_mix(bm):
    bm.select(generated(300, 3, 3, 3), **BY_BIC)
    return partial(bm.select, generated(250, 2, 2, 5, levels=3), **BY_BIC)


def two_covariates(bm):
    table = generated(2000, 3, 6, 4)
    noise = np.random.default_rng(0).normal(size=(2, 2000))
    return partial(
        bm.select, table.assign(x1=table["x1"] + noise[0], x2=table["x2"] + noise[1]), covariates=["x1", "x2"], **BY_BIC
    )


def fifty_levels(bm):
    table = generated(2000, 3, 4, 4).assign(site=[f"site {row % 50}" for row in range(2000)])
    return partial(bm.select, table, covariates=["site"], **BY_BIC)


def fifty_levels_and_a_number(bm):
    table = generated(2000, 3, 5, 4).assign(site=[f"site {row % 50}" for row in range(2000)])
    return partial(bm.select, table, covariates=["site", "x1"], **BY_BIC)


def group(bm, columns):
    table = generated(2000, 3, 0, 0, n_grouped=columns)
    return partial(bm.select, table, correlated=[list(table)], **BY_BIC)


def cross_check(bm, rows):
    table = generated(rows, 4, 4, 4) if rows else bm.datasets.penguins().drop(columns="species")
    return partial(bm.cross_check, bm.select(table), progress=False)


def blrt(bm):
    return partial(bm.blrt, bm.select(generated(1200, 4, 4, 4), **BY_BIC), k=4, progress=False)


def calibrate(bm):
    return partial(bm.calibrate, bm.select(generated(1200, 4, 4, 4), **BY_BIC), k=[4], sizes=[], progress=False)


def million_rows(bm):
    return partial(bm.select, generated(10**6, 4, 10, 10), **BY_BIC)


def many_starts(bm):
    return partial(bm.select, generated(200, 3, 2, 2), [50], starts=10_000, tol=1.0, **BY_BIC)


def printing(bm):
    table = generated(3000, 2, 2, 2).assign(code=[f"level {row % 300}" for row in range(3000)])
    return partial(repr, bm.select(table, range(1, 4), types={"code": "categorical"}, **BY_BIC))


def stray_cell(bm):
    from openpyxl import load_workbook

    generated(500, 2, 4, 4).to_excel(file := Path(tempfile.mkdtemp(), "table.xlsx"), index=False, engine="openpyxl")
    (book := load_workbook(file)).active["XFD7"] = "x"
    book.save(file)
    return partial(bm.read_table, file)


WORK = {
    "a new mix of columns": new_mix,
    "two covariates": two_covariates,
    "a covariate of 50 levels": fifty_levels,
    "that and a number": fifty_levels_and_a_number,
    "a group of 20": partial(group, columns=20),
    "a group of 30": partial(group, columns=30),
    "cross_check, the penguins": partial(cross_check, rows=0),
    "cross_check, 20,000 rows": partial(cross_check, rows=20_000),
    "cross_check, 100,000 rows": partial(cross_check, rows=100_000),
    "blrt": blrt,
    "calibrate": calibrate,
    "a million rows": million_rows,
    "10,000 starts at K = 50": many_starts,
    "printing 300 levels": printing,
    "a stray cell in a workbook": stray_cell,
}
# Their targets are in seconds or memory, so the release is not run.
NOW_ONLY = ("a covariate of 50 levels", "that and a number", "10,000 starts at K = 50")


def peak_gigabytes():
    """On Linux. `getrusage` would count the peak of the process that started this one."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1e6


def measured(name):
    """The seconds of a first call, the process's peak memory, and for a selection its BIC."""
    seconds, result = peers.timed(WORK[name](sys.modules["bayesmix"]))
    return (
        seconds,
        peak_gigabytes(),
        result.table["BIC"].min() if hasattr(result, "choices") and hasattr(result, "by") else np.nan,
    )


def waits():
    """Seconds for a first call. `BAYESMIX_WORK` may list words that the names of the work must have, between bars."""
    for name in (name for name in WORK if any(word in name for word in os.environ.get("BAYESMIX_WORK", "").split("|"))):
        now = peers.in_new_process(measured, name)
        release = [np.nan] * 3 if name in NOW_ONLY else peers.in_new_process(measured, name, release=True)
        columns = ["now", "GB", "BIC", "release", "its GB", "its BIC"]
        yield {"work": name, "ratio": release[0] / now[0]} | dict(zip(columns, [*now, *release], strict=True))


def _read(reader, file):
    function = pd.read_csv if reader == "pandas" else sys.modules["bayesmix"].read_table
    function(Path(sys.modules["bayesmix"].__file__).parent / "datasets" / "penguins.csv")  # for the imports
    before = peak_gigabytes()
    function(file)
    added = 1000 * (peak_gigabytes() - before)
    return peers.warm(function, file)[0], added


def reading():
    """`read_table` beside `pandas.read_csv`: seconds warm, and the megabytes that it adds to the process's peak."""
    tables = {
        "19 MB": generated(190_000, 3, 10, 10).round(5),
        "20 rows by 2,000 columns": generated(20, 1, 1000, 1000).round(3),
    }
    with tempfile.TemporaryDirectory() as folder:
        for name, table in tables.items():
            table.to_csv(file := Path(folder, "table.csv"), index=False)
            ours, theirs = (peers.in_new_process(_read, reader, file) for reader in ("bayesmix", "pandas"))
            yield {
                "file": name,
                "seconds": ours[0],
                "pandas": theirs[0],
                "ratio": ours[0] / theirs[0],
                "MB": ours[1],
                "its MB": theirs[1],
            }
