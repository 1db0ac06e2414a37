"""How often `cross_check` is confident, how often it is then right, and how often its candidates hold the true K.

uv run validation/verdicts.py paper      # the paper's design
uv run validation/verdicts.py failing    # the scenarios of the robustness study that break the model
uv run validation/verdicts.py FOLDER     # real tables, as for studies/real_tables.py
"""

import runpy
import sys
import time
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

import bayesmix as bm
from bayesmix.choosing_k.verdict import MUCH_DOUBT, by_resampling

SEED = 2033
STUDIES = Path(__file__).parents[1] / "studies"
FACTORS = bm.study.paper.FACTORS
CELLS = [dict(zip(FACTORS, levels, strict=True)) for levels in product(*FACTORS.values())]


def of_the_paper():
    for replication, (number, cell) in product(range(4), enumerate(CELLS)):
        yield (
            cell["separation"],
            bm.study.generate(np.random.default_rng([SEED, replication, number]), **cell),
            cell["k"],
        )


def failing():
    for number, (name, fault) in enumerate(runpy.run_path(STUDIES / "robustness.py")["MODEL_FAILS"].items()):
        rng = np.random.default_rng([SEED, 100 + number])
        for cell in rng.choice(CELLS, 24, replace=False):
            settings = cell | {keyword: level for keyword, (level,) in fault.items()}
            yield name, bm.study.generate(rng, **settings), settings["k"]


def real(folder):
    for known, table, labels in runpy.run_path(STUDIES / "real_tables.py")["tables"](folder):
        if known.get("clear") != "no":
            yield known["name"], table, labels.nunique()


def verdict(selection, whole):
    """Under a learned structure with little doubt the verdict needs no sampler, so a long run leaves those out."""
    if selection.lesson and selection.lesson.choice.doubt <= MUCH_DOUBT and not whole:
        return by_resampling(selection.lesson, seed=0, failed=False)
    return bm.cross_check(selection, progress=False).found


def judged(name, table, k, is_real):
    selection = bm.select(table, range(1, 11 if is_real else 9), progress=False)
    start, found = time.perf_counter(), verdict(selection, whole=is_real)
    confident, choices = not found.doubts, selection.choices
    agree = choices["AIC3"] == choices["BIC"]
    if is_real:
        print(f"{name}, {k} groups, {time.perf_counter() - start:.0f} s: {found.sentence}", flush=True)
    return {
        "scenario": name,
        "confident": confident,
        "then right": found.k == k if confident else np.nan,
        "candidates hold K": k in found.candidates,
        "candidates": len(found.candidates),
        "AIC3 equals BIC": agree,
        "and is right": choices["BIC"] == k if agree else np.nan,
        "2, 3 and 4 hold K": k in (2, 3, 4),
    }


if __name__ == "__main__":
    bm.keep_compiled_code()
    generated = {"paper": of_the_paper, "failing": failing}.get(sys.argv[1])
    tables = generated() if generated else real(Path(sys.argv[1]))
    results = (
        pd.DataFrame(judged(*table, is_real=not generated) for table in tables).set_index("scenario").astype(float)
    )
    if generated:
        print(results.groupby("scenario", sort=False).mean().round(3).to_string())
    print(f"All {len(results)} tables:", results.mean().round(3).to_string(), sep="\n")
