"""The tables, figure and report of a study with a factor of scenarios."""

from collections.abc import Collection

import pandas as pd

from bayesmix.files import Location, staged
from bayesmix.plot.studies import scenarios
from bayesmix.report.markdown import markdown
from bayesmix.study.paired_tests import mcnemar
from bayesmix.study.results import Results
from bayesmix.uncertainty.monte_carlo import monte_carlo_error


def _leaders(hits: pd.DataFrame) -> pd.DataFrame:
    """Each selector's rate, and its paired test against the best."""
    rates = hits.mean().sort_values(ascending=False, kind="stable")
    tests = mcnemar(hits[rates.index]).head(len(rates) - 1).droplevel("first")
    error = monte_carlo_error(rates, len(hits))
    return pd.DataFrame({"percent": 100 * rates, "mcse": 100 * error}).assign(holm_p_against_best=tests["holm_p_value"])


def write_robustness(results: Results, out: Location, *, misspecified: Collection[str]) -> None:
    """Write `report.md` with its tables and figure. `misspecified` names the scenarios that break the model.

    Raises:
        OSError: If the folder cannot be written.

    Examples:
        >>> import tempfile
        >>> import bayesmix as bm
        >>> folder = tempfile.mkdtemp()
        >>> results = bm.study.load("results/fonseca2018-posterior")  # in a clone
        >>> scenarios = bm.study.combine({"as in the paper": results}, "scenario")
        >>> bm.report.write_robustness(scenarios, folder, misspecified=[])
    """
    hits, rates = results.outcomes(), results.rates("scenario")
    for outcome in ("underfit", "overfit", "failed"):
        rates[outcome] = results.rates("scenario", outcome)["rate"]
    broken = hits.index.get_level_values("scenario").isin(misspecified)
    shown = rates["rate"].map("{:.0%}".format) + (100 * rates["mcse"]).map(" ±{:.0f}".format)
    sections = [
        f"# Robustness\n\n{len(hits):,} data sets, seed {results.settings['seed']}. The true K recovered, ± the "
        "Monte Carlo "
        f"error. {int(results.outcomes('failed').any(axis=1).sum())} data sets had a failure, which counts as a miss.",
        "![Recovery by scenario](scenarios.png)",
        markdown(shown.unstack(sort=False)),
    ]
    for title, where in (("Where the model holds", ~broken), ("Where it does not", broken)):
        sections += (
            [f"## {title}: {where.sum():,} data sets", markdown(_leaders(hits[where]), ".3g")] if where.any() else []
        )
    if "confident" in (table := results.table):
        rows = table.dropna(subset="confident").astype({"confident": bool, "misfit": bool})
        rows["confident_and_wrong"] = rows["confident"] & (rows["chosen"] != rows["k"])
        verdicts = rows.groupby("scenario", sort=False)[["confident", "confident_and_wrong", "misfit"]].mean()
        sections += ["## The verdicts of the cross-check", markdown(verdicts.astype(float), ".0%")]
    with staged(out) as folder:
        rates.round(4).to_csv(folder / "rates.csv")
        scenarios(results, "scenario").savefig(folder / "scenarios.png", dpi=120)
        (folder / "report.md").write_text("\n\n".join(sections) + "\n", encoding="utf-8")
