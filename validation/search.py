"""How often does the default search reach the best optimum known at the true K, on the study's 360 data sets?"""

import bayesmix as bm


def shortfall(selection):
    """The default's distance below the best of 300 further starts, with the penalty for tiny clusters."""
    table = selection.best.rows().frame
    k = table.attrs["k"]
    thorough = bm.select(table, [k], starts=300, seed=selection.best.settings.seed + 1)
    return k, {"shortfall": (selection.scores["BIC"][k] - thorough.scores["BIC"][k]) / 2}


def generate(rng, **cell):
    table = bm.study.generate(rng, **cell)
    table.attrs["k"] = cell["k"]
    return table


if __name__ == "__main__":
    bm.keep_compiled_code()
    rows = bm.study.run(bm.study.Design(bm.study.paper.FACTORS, 5, generate), [shortfall]).table
    print(
        f"Reached on {(rows['shortfall'] < 0.01).sum()} of {len(rows)}. The misses:\n{rows[rows['shortfall'] >= 0.01]}"
    )
