"""Which rule finds the number of groups in real tables whose groups are known or long agreed?

The first five need `BAYESMIX_REFERENCE`, the folder of reference files that the tests use.
"""

import os
from pathlib import Path

import pandas as pd
from sklearn import datasets

import bayesmix as bm


def tables():
    if folder := os.environ.get("BAYESMIX_REFERENCE"):
        yield "heart disease", bm.read_table(Path(folder, "heart.csv")).drop(columns="Class"), 2
        yield "prostate cancer", bm.read_table(Path(folder, "byar.csv")).drop(columns="Stage"), 2
        yield "carcinoma ratings", bm.read_table(Path(folder, "carcinoma.csv")), 3
        yield "role conflict", bm.read_table(Path(folder, "values.csv")), 2
        yield "cheating", bm.read_table(Path(folder, "cheating.csv")).drop(columns="GPA"), 2
    yield "penguins", bm.datasets.penguins().drop(columns=["species", "sex"]), 3
    yield "iris", datasets.load_iris().data, 3
    yield "wine", datasets.load_wine().data, 3
    yield "breast cancer", datasets.load_breast_cancer().data, 2


if __name__ == "__main__":
    bm.keep_compiled_code()
    rows = {}
    for name, table, known in tables():
        selection = bm.select(table)
        rules = {rule: choose(selection) for rule, choose in bm.study.RULE_SELECTORS.items()}
        rows[name] = {"known": known, **selection.choices[["AIC3", "BIC", "ICL-BIC"]], **rules}
    found = pd.DataFrame(rows).T
    found.loc["tables right"] = found.eq(found["known"], axis=0).sum()
    print(found.to_string())
