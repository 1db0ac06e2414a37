"""The tables, figure and report of a study with a factor of scenarios."""

from collections.abc import Collection
from pathlib import Path

import pandas as pd

from bayesmix.files import Location, staged
from bayesmix.plot.studies import scenarios
from bayesmix.report.markdown import made_by, markdown
from bayesmix.study.checkpoint import write_packed
from bayesmix.study.paired_tests import mcnemar
from bayesmix.study.results import Results
from bayesmix.uncertainty.monte_carlo import error_over_cells


def _leaders(hits: pd.DataFrame, ari: pd.DataFrame | None) -> pd.DataFrame:
    """Each selector's rate, its paired test against the best, and its mean adjusted Rand index."""
    rates = hits.mean().sort_values(ascending=False, kind="stable")
    tests = mcnemar(hits[rates.index]).head(len(rates) - 1).droplevel("first")
    table = pd.DataFrame({"percent": 100 * rates}).assign(
        mcse=100 * hits.astype(float).apply(error_over_cells), holm_p_against_best=tests["holm_p_value"]
    )
    return (
        table
        if ari is None
        else table.assign(ari=ari.mean(), ari_mcse=ari.apply(lambda own: error_over_cells(own.dropna())))
    )


def write_robustness(results: Results, out: Location, *, misspecified: Collection[str]) -> None:
    """Write `report.md` with its tables, figure and results. `misspecified` names the scenarios that break the model.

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
        f"# Robustness\n\n{len(hits):,} data sets, seed {results.settings['seed']}. The true K recovered, ± one "
        "Monte Carlo standard error, which is too large where a cell has one data set. "
        f"{int(results.outcomes('failed').any(axis=1).sum())} data sets had a failure, which counts as a miss. "
        f"{made_by(results)}",
        "![Recovery by scenario](scenarios.png)",
        markdown(shown.unstack(sort=False)),
    ]
    ari = results.outcomes("ari") if "ari" in results.measures else None
    if ari is not None:
        rates["ari"] = results.rates("scenario", "ari")["rate"]
        sections += ["## The adjusted Rand index", markdown(rates["ari"].unstack(sort=False), ".2f")]
    for title, where in (("Where the model holds", ~broken), ("Where it does not", broken)):
        sections += (
            [
                f"## {title}: {where.sum():,} data sets",
                markdown(_leaders(hits[where], None if ari is None else ari[where]), ".3g"),
            ]
            if where.any()
            else []
        )
    if "confident" in (table := results.table):
        rows = table.dropna(subset="confident").astype({"confident": bool, "misfit": bool})
        rows["confident_and_wrong"] = rows["confident"] & (rows.get("verdict", rows["chosen"]) != rows["k"])
        verdicts = rows.groupby("scenario", sort=False)[["confident", "confident_and_wrong", "misfit"]].mean()
        sections += ["## The verdicts of the cross-check", markdown(verdicts.astype(float), ".0%")]
    with staged(out) as folder:
        if not Path(out, "results.jsonl").exists():
            write_packed(folder, results.settings, results.records)
        rates.round(4).to_csv(folder / "rates.csv")
        scenarios(results, "scenario").savefig(folder / "scenarios.png", dpi=120)
        (folder / "report.md").write_text("\n\n".join(sections) + "\n", encoding="utf-8")
