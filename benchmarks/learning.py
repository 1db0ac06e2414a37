"""What the default's search for a structure costs."""

import os
from pathlib import Path

import loky
import numpy as np
import pandas as pd
from peers import mclust_seconds, r_has, timed, warm
from tables import generated, of_the_paper
from waits import peak_gigabytes

import bayesmix as bm


def _best(table, **options):
    return bm.select(table, progress=False, **options).best


def learning():
    """Warm seconds on the numeric tables of the folder in BAYESMIX_REAL, beside mclust's default search.

    Where mclust fails on a table as it is, it gets the table standardised.
    """
    if "BAYESMIX_REAL" not in os.environ:
        yield {"table": "BAYESMIX_REAL does not name a folder of tables with an index.csv"}
        return
    folder, rows = Path(os.environ["BAYESMIX_REAL"]), []
    for name in pd.read_csv(folder / "index.csv").query("kind == 'numeric'")["name"]:
        table, theirs = pd.read_csv(folder / f"{name}.csv").iloc[:, :-1], np.nan
        if r_has("mclust") and np.isnan(theirs := mclust_seconds(table)):
            theirs = mclust_seconds((table - table.mean()) / table.std())
        ours = {name: warm(_best, table, criterion=name, repeats=1)[0] for name in ("BIC", "auto")}
        rows.append({"table": name, **ours, "mclust": theirs})
    total = {"table": "all", **pd.DataFrame(rows).drop(columns="table").sum(skipna=False)}
    yield from (row | {"auto / mclust": row["auto"] / row["mclust"]} for row in [*rows, total])


def screening():
    """Warm seconds where the stated model holds, so that the default only has to find that out."""
    others = [generated(800, 3, 6, 6), generated(2000, 4, 0, 12), generated(1200, 3, 4, 4, missing=0.25)]
    for table in [*of_the_paper(), *others, generated(20_000, 4, 4, 4)]:
        named, default = (warm(_best, table, criterion=name)[0] for name in ("BIC", "auto"))
        yield {"table": table.attrs["name"], "BIC": named, "auto": default, "ratio": default / named}


def _first_call(n, criterion, faults):
    settings = {"k": 4, "n_normal": 10, "n_categorical": 10, "separation": "well"}
    table = bm.study.generate(np.random.default_rng(n), n=n, **settings, **faults)
    seconds, best = timed(_best, table, criterion=criterion)
    return {
        f"{criterion} s": seconds,
        f"{criterion} K": best.k,
        f"{criterion} GB": peak_gigabytes(),
    }


def learning_at_scale():
    """A first call in a new process with no disk cache: 10 + 10 columns and 4 clusters, with and without faults."""
    faults = {"correlation": 0.5, "n_correlated": 4, "copying": 0.3, "skew": 0.5, "outliers": 0.01}
    for n in (1000, 10**6):
        for name, own in (("holds", {}), ("fails", faults)):
            row = {"table": f"{n:,} rows, the model {name}"}
            for criterion in ("BIC", "auto"):
                with loky.ProcessPoolExecutor(1) as process:
                    row |= process.submit(_first_call, n, criterion, own).result()
            yield row | {"ratio": row["auto s"] / row["BIC s"]}
