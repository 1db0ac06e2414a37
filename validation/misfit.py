"""How often is `cross_check` confident of a wrong K when two clusters break the model, and does it name the columns?"""

import pandas as pd

import bayesmix as bm

BASE = {"n": [400, 1200], "k": 2, "n_normal": [2, 4], "n_categorical": [2, 4], "separation": ["well", "ill"]}
FAULTS = {
    "one pair correlated 0.5": ({"correlation": 0.5}, {"x1", "x2"}),
    "every pair correlated 0.5": ({"correlation": 0.5, "n_correlated": 4, "n_normal": 4}, set()),
    "one column log-normal, sigma 1": ({"skew": 1.0}, {"x1"}),
}

if __name__ == "__main__":
    bm.keep_compiled_code()
    summary = {}
    with bm.study.pool() as executor:
        for name, (fault, culprits) in FAULTS.items():
            results = bm.study.run(
                bm.study.Design(BASE | fault, 2), bm.study.POSTERIOR_SELECTORS, seed=2027, executor=executor
            )
            rows = results.table.query("criterion == 'posterior'")
            named = [bool(suspects) and culprits <= set(suspects) for suspects in rows["suspects"]]
            summary[name] = {
                "data sets": len(rows),
                "mode wrong": (rows["chosen"] != 2).sum(),
                "confident of a wrong K": (rows["confident"] & (rows["chosen"] != 2)).sum(),
                "says misfit": rows["misfit"].sum(),
                "names the columns": sum(named),
                "names a sound column": sum(
                    any(s not in culprits if culprits else s[0] == "c" for s in names) for names in rows["suspects"]
                ),
            }
    print(pd.DataFrame(summary).to_string())
