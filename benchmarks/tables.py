"""The benchmarks' tables. Their seed was used for nothing else."""

import numpy as np

import bayesmix as bm

KS = range(1, 9)


def generated(n, k, n_normal, n_categorical, separation="ill", **more):
    """A table, with its description and its true K in `attrs`."""
    rng = np.random.default_rng([271828, n, k, n_normal, n_categorical])
    table = bm.study.generate(
        rng, n=n, k=k, n_normal=n_normal, n_categorical=n_categorical, separation=separation, **more
    )
    gaps = ", gaps" if more.get("missing") else ""
    table.attrs = {"name": f"{n:,} rows, {n_normal} + {n_categorical} columns, K = {k}, {separation}{gaps}", "k": k}
    return table


def of_the_paper():
    return [generated(400, 2, 2, 2, "well"), generated(1200, 4, 4, 4), generated(2000, 6, 2, 4, "well")]


def penguins():
    """Complete rows, with the names from which the peers tell the columns' types."""
    table = bm.datasets.penguins().dropna()
    table = table.rename(columns=lambda name: ("c_" if table[name].dtype == "str" else "x_") + name)
    table.attrs = {"name": "penguins, 333 rows, 4 + 3 columns", "k": 6}
    return table
