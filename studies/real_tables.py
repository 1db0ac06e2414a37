"""Which method finds the known groups of real tables? Each chooses its own K, and never sees the labels.

Without a folder, the tables are those that come with bayesmix and scikit-learn. In a folder, each CSV file is a table
whose last column is the label. If it has an index.csv, that lists the tables by `name`, and may give each a `kind`, and
say in `clear` whether its groups are plausibly clusters.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score, silhouette_score
from sklearn.mixture import GaussianMixture

import bayesmix as bm

MCLUST = """
a <- commandArgs(TRUE); suppressMessages(library(mclust))
fit <- Mclust(read.csv(a[1]), 1:as.integer(a[2]), control = emControl(itmax = c(200, 10)), verbose = FALSE)
cat(fit$G, fit$classification)
"""

type Answer = tuple[int, Any]
"""K, and each row's cluster."""

type Method = Callable[[pd.DataFrame, range], Answer | None]


def tables(folder: Path | None) -> Iterator[tuple[dict[str, Any], pd.DataFrame, pd.Series]]:
    """What is known of each table, its columns and its labels."""
    if folder is None:
        penguins = bm.datasets.penguins()
        yield {"name": "penguins"}, penguins.drop(columns="species"), penguins["species"]
        for name in ("iris", "wine", "breast_cancer"):
            table, labels = getattr(datasets, f"load_{name}")(return_X_y=True, as_frame=True)
            yield {"name": name}, table, labels
        return
    listed = pd.DataFrame({"name": sorted(file.stem for file in folder.glob("*.csv"))})
    if "index" in listed["name"].to_numpy():
        listed = pd.read_csv(folder / "index.csv").filter(["name", "kind", "clear"])
    if listed.empty:
        raise bm.DataError(f"{folder} has no CSV file.")
    for known in listed.to_dict("records"):
        table = bm.read_table(folder / f"{known['name']}.csv")
        table = table[table.iloc[:, -1].notna()]
        yield known, table.iloc[:, :-1], table.iloc[:, -1]


def standardised(table: pd.DataFrame) -> pd.DataFrame:
    """The numeric columns that vary, with each gap at the median."""
    numbers = table.select_dtypes("number").astype(float)
    numbers = numbers.loc[:, numbers.std() > 0]
    return (numbers.fillna(numbers.median()) - numbers.mean()) / numbers.std()


def points(table: pd.DataFrame) -> np.ndarray:
    """For the methods that take only numbers: those, and an indicator for each level."""
    levels = [pd.get_dummies(table[name], dtype=float) for name in table.select_dtypes(exclude="number")]
    return np.hstack([standardised(table), *levels])


def by_bayesmix(criterion: str) -> Method:
    def method(table: pd.DataFrame, ks: range) -> Answer:
        best = bm.select(table, ks, criterion=criterion, progress=False).best
        return best.k, best.predict().fillna(0)  # the outliers count as one more group

    return method


def gaussian_mixture(table: pd.DataFrame, ks: range) -> Answer:
    """By BIC, over K and scikit-learn's four kinds of covariance."""
    rows, kinds = points(table), ("full", "tied", "diag", "spherical")
    fits = (GaussianMixture(k, covariance_type=kind, random_state=0).fit(rows) for k in ks for kind in kinds)
    best = min(fits, key=lambda fit: fit.bic(rows))
    return best.n_components, best.predict(rows)


def k_means(table: pd.DataFrame, ks: range) -> Answer:
    """By the silhouette, which cannot answer 1."""
    rows = points(table)
    fits = (KMeans(k, n_init=10, random_state=0).fit(rows) for k in ks if k > 1)
    best = max(fits, key=lambda fit: silhouette_score(rows, fit.labels_, sample_size=5000, random_state=0))
    return best.n_clusters, best.labels_


def mclust(table: pd.DataFrame, ks: range) -> Answer | None:
    """On the numeric columns. There is no answer without two of them, or if mclust fails."""
    if (numbers := standardised(table)).shape[1] < 2:
        return None
    with tempfile.TemporaryDirectory() as folder:
        numbers.to_csv(file := Path(folder, "table.csv"), index=False)
        done = subprocess.run(["Rscript", "-e", MCLUST, file, str(max(ks))], capture_output=True, text=True)
    answer = [] if done.returncode else [int(word) for word in done.stdout.split()]
    return (answer[0], answer[1:]) if answer else None


def methods() -> dict[str, Method]:
    found: dict[str, Method] = {
        "bayesmix": by_bayesmix("auto"),
        "bayesmix, BIC": by_bayesmix("BIC"),
        "scikit-learn mixture": gaussian_mixture,
        "k-means": k_means,
    }
    if (
        shutil.which("Rscript")
        and not subprocess.run(["Rscript", "-e", "library(mclust)"], capture_output=True).returncode
    ):
        return found | {"mclust": mclust}
    print("mclust is left out: Rscript does not have it.", file=sys.stderr)
    return found


def scores(folder: Path | None, ks: range) -> pd.DataFrame:
    """A row for each table and method."""
    rows, compared = [], methods()
    for known, table, labels in tables(folder):
        print(known["name"], file=sys.stderr)
        for name, method in compared.items():
            start = time.perf_counter()
            if answer := method(table, ks):
                result = {"groups": labels.nunique(), "method": name, "k": answer[0]}
                seconds, ari = time.perf_counter() - start, adjusted_rand_score(labels, answer[1])
                rows.append({"kind": "all", "clear": "yes"} | known | result | {"ari": ari, "seconds": seconds})
    return pd.DataFrame(rows)


def summary(results: pd.DataFrame) -> pd.DataFrame:
    """On the clear tables: the mean adjusted Rand index for each kind and for all, and how often K is exact."""
    clear = results[results["clear"] == "yes"].assign(exact=results["k"] == results["groups"])
    by_kind = clear.pivot_table("ari", "method", "kind", sort=False)
    by_method = clear.groupby("method", sort=False)
    return by_kind.assign(all=by_method["ari"].mean(), exact_k=by_method["exact"].mean(), tables=by_method.size())


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", nargs="?", type=Path, help="a folder of labelled tables")
    parser.add_argument("--max-k", type=int, default=10, metavar="K", help="the most clusters to try (default: 10)")
    parser.add_argument("--out", type=Path, default=Path("output", "real_tables"), metavar="DIR", help="for the scores")
    options = parser.parse_args()
    if options.max_k < 2:
        parser.error("--max-k must be at least 2")
    return options


def main(options: argparse.Namespace) -> None:
    bm.keep_compiled_code()
    options.out.mkdir(parents=True, exist_ok=True)
    results = scores(options.folder, range(1, options.max_k + 1))
    results.round(3).to_csv(options.out / "scores.csv", index=False)
    tidy = results.rename(columns={"name": "table", "groups": "k", "k": "chosen", "method": "criterion"})
    bm.study.Results.from_table(tidy, ["table", "kind", "clear", "k"]).save(options.out)
    shown = results.assign(answer=results["k"].astype(str) + results["ari"].map(" ({:.2f})".format))
    each = shown.pivot_table("answer", ["name", "groups"], "method", "first", sort=False)
    print("K, and the adjusted Rand index:", each.to_string(na_rep=""), sep="\n\n", end="\n\n")
    print(summary(results).round(2).to_string(na_rep=""))


if __name__ == "__main__":
    try:
        main(arguments())
    except (bm.DataError, OSError) as error:
        sys.exit(f"Error: {error}")
