"""The Bayesian sections of a study's report."""

from pathlib import Path

import arviz as az
import pandas as pd

from bayesmix.plot import studies as plots
from bayesmix.report.markdown import markdown
from bayesmix.study.bayesian import agreement, reliability, trust
from bayesmix.study.reanalysis import recovery
from bayesmix.study.results import Results


def reanalysis(results: Results, folder: Path) -> str:
    posterior = recovery(results, seed=results.settings["seed"])
    summary = az.summary(posterior, var_names=["recovery_rate"], ci_prob=0.95, round_to="none")
    raw = results.rates()[["rate", "mcse"]].set_axis(["raw_rate", "raw_mcse"], axis=1)
    table = pd.concat([raw, summary.set_axis(raw.index)], axis=1)
    table.insert(2, "probability_best", posterior["posterior"]["best"].mean(("chain", "draw")).to_numpy())
    table = table.sort_values("mean", ascending=False)
    table.round(4).to_csv(folder / "recovery.csv")
    plots.recovery(posterior).savefig(folder / "recovery_forest.png", dpi=120)
    check = ""
    if "observed_data" in posterior.children:
        plots.recovery_check(posterior).savefig(folder / "recovery_check.png", dpi=120)
        check = (
            "\n\nAs a check, the rates of the later half of the replications are predicted from the earlier half alone."
            "\n\n![The predictive check](recovery_check.png)"
        )
    return f"""## The Bayesian reanalysis

Each cell has a distribution of its own over the selectors' hits, whose posterior is the Bayesian bootstrap's. That \
gives these recovery rates for new data sets, with 95% intervals. `recovery.csv` has ArviZ's whole summary.

{markdown(table.filter(regex="^(raw|probability|mean|sd|eti|hdi)"), ".3f")}

![The recovery rates](recovery_forest.png){check}"""


def posterior_checks(results: Results, folder: Path) -> str:
    tables = {"trust": trust(results), "calibration": reliability(results), "agreement": agreement(results)}
    for name, table in tables.items():
        table.round(4).to_csv(folder / f"posterior_{name}.csv")
    plots.reliability(tables["calibration"]).savefig(folder / "posterior_calibration.png", dpi=120)
    return f"""## The posterior checks

The credible sets, and the verdicts of `cross_check`:

{markdown(tables["trust"], ".3f")}

The calibration of p(K), over every K of every data set:

{markdown(tables["calibration"], ".3f")}

![The calibration of p(K)](posterior_calibration.png)

How often each selector agrees with the posterior's mode, and how often it is right then and otherwise:

{markdown(tables["agreement"], ".3f")}"""
