"""What the default rule would score on a new table: its two constants are chosen again on all the other tables.

    uv run validation/leave_tables_out.py FOLDER   # as for studies/real_tables.py

The search and the form of the rule were developed on the same tables, which this cannot allow for.
"""

import runpy
import sys
from itertools import product
from pathlib import Path

import pandas as pd
from sklearn.metrics import adjusted_rand_score

import bayesmix as bm
from bayesmix.learning.rule import choose

KS = range(1, 11)
CONSTANTS = list(product([5, 10, 20, 40], [0.0, 0.05, 0.1, 0.15, 0.2, 0.3]))  # many faults, and the gain given up


def scores(table, labels):
    """The adjusted Rand index under each pair of constants."""
    selection = bm.select(table, KS, progress=False)
    fits = dict.fromkeys(CONSTANTS, selection.best)
    if lesson := selection.lesson:
        summaries, n = lesson.proposals.summaries, lesson.proposals.sample[1].sum()
        ks = {pair: choose(summaries, n, KS, *pair).k for pair in CONSTANTS}
        at_k = {k: lesson.fit(k) if lesson.departs(k) else selection.by("AIC3") for k in set(ks.values())}
        fits = {pair: at_k[k] for pair, k in ks.items()}
    return {pair: adjusted_rand_score(labels, fit.predict().fillna(0)) for pair, fit in fits.items()}


if __name__ == "__main__":
    bm.keep_compiled_code()
    tables = runpy.run_path(Path(__file__).parents[1] / "studies" / "real_tables.py")["tables"]
    clear = (table for table in tables(Path(sys.argv[1]) if sys.argv[1:] else None) if table[0].get("clear") != "no")
    found = pd.DataFrame({known["name"]: scores(table, labels) for known, table, labels in clear}).T
    left_out = pd.Series({name: found.loc[name, found.drop(name).mean().idxmax()] for name in found.index})
    print(found.mean().unstack().rename_axis(index="many faults", columns="given up").round(3))
    print(f"Leaving each table out: {left_out.mean():.3f}, with a standard error of {left_out.sem():.3f}")
