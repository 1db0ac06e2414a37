"""The tables, figures and report of a rerun of Fonseca (2018)."""

from pathlib import Path

import numpy as np
import pandas as pd

from bayesmix.files import Location, staged
from bayesmix.plot.studies import against_paper
from bayesmix.report.markdown import made_by, markdown
from bayesmix.report.posteriors import posterior_checks, reanalysis
from bayesmix.study import paper
from bayesmix.study.paired_tests import cochran, mcnemar
from bayesmix.study.results import Results

_FIGURES = {"fit": "figure1_fit.png", "overfit": "figure2_overfit.png", "underfit": "figure3_underfit.png"}


def write_replication(results: Results, out: Location) -> None:
    """Write `report.md`, and the tables and figures that it draws on, into a folder.

    Raises:
        OSError: If the folder cannot be written.

    Examples:
        >>> import bayesmix as bm
        >>> results = bm.study.load("results/fonseca2018-posterior")  # in a clone
        >>> bm.report.write_replication(results, "output/again")  # doctest: +SKIP
    """
    with staged(out) as folder:
        results.table[[*results.factors, "replication", "criterion", "chosen"]].to_csv(
            folder / "choices.csv", index=False
        )
        sections = [_introduction(results), _table3(results, folder), _figures(results, folder)]
        sections += [_partitions(results)] if "ari" in results.measures else []
        sections += [_rank_tests(results, folder), _paired_tests(results, folder), reanalysis(results, folder)]
        sections += [posterior_checks(results, folder)] if "probabilities" in results.table else []
        (folder / "report.md").write_text("\n\n".join(sections) + "\n", encoding="utf-8")


def _introduction(results: Results) -> str:
    settings, leader = results.settings, results.overview().iloc[0]
    failures = results.table.dropna(subset="error").groupby("error").size().to_frame("rows")
    paragraphs = [
        "# Fonseca (2018), rerun",
        f"{len(results.records):,} data sets ({settings['replications']} in each cell, seed {settings['seed']}), each "
        f"fitted with K = {min(settings['k'])} to {max(settings['k'])} from {settings['starts']} starts to a tolerance "
        f"of {settings['tol']:g}. {leader.name} recovered the true K most often: {leader['fit']:.1f}%, with a Monte "
        f"Carlo standard error of {leader['mcse']:.1f}. The paper does not give its generating parameters, so the data "
        f"sets are generated anew: compare the order of the criteria, not the digits. {made_by(results)}",
        "## The paper's claims",
        "A claim that some of the eleven criteria lead is decided by an exact paired test at 5% against the best of "
        'the rest, with Holm\'s correction over all pairs. "Almost never" is under 5%, "alike" within 2 points and '
        '"little influence" under 5. A claim that the data neither show nor refute at 5% is undecided.',
        markdown(paper.claims(results)),
        *(["## Failures, counted as misses", markdown(failures)] if len(failures) else []),
    ]
    return "\n\n".join(paragraphs)


def _table3(results: Results, folder: Path) -> str:
    rate, error = paper.table3(results), paper.table3(results, "mcse")
    published = paper.published().reindex_like(rate)
    long = pd.DataFrame({"percent": rate.stack(), "mcse": error.stack(), "published": published.stack()})
    long.round(2).to_csv(folder / "table3.csv")
    shown = rate.map("{:.0f}".format) + error.map(" ±{:.1f}".format)
    shown += published.map(lambda value: "" if np.isnan(value) else f" ({value:.0f})")
    return (
        "## Table 3\n\nPercent of data sets ± one Monte Carlo standard error, with the published figure in "
        f"brackets.\n\n{markdown(shown)}"
    )


def _figures(results: Results, folder: Path) -> str:
    for outcome, name in _FIGURES.items():
        against_paper(results, outcome).savefig(folder / name, dpi=120)
    return "## Figures 1 to 3\n\n" + "\n\n".join(f"![{outcome}]({name})" for outcome, name in _FIGURES.items())


def _partitions(results: Results) -> str:
    table = results.rates(outcome="ari").sort_values("rate", ascending=False).rename(columns={"rate": "ari"})
    key = "The mean adjusted Rand index of the chosen fit, with its Monte Carlo standard error."
    return f"## The partitions\n\n{key}\n\n{markdown(table, '.3f')}"


def _rank_tests(results: Results, folder: Path) -> str:
    ours = paper.table3(results)
    tests = {
        "this run, the eleven criteria": paper.rank_test(ours.filter(paper.CRITERIA)),
        "this run, every selector": paper.rank_test(ours),
        "the published Table 3": paper.rank_test(paper.published()),
    }
    fields = ["statistic", "p_value", "monte_carlo_p_value", "critical_difference"]
    summary = pd.DataFrame([test._asdict() for test in tests.values()], pd.Index(tests, name="table"))[fields]
    summary.to_csv(folder / "friedman.csv")
    shown = []
    for name, file in (("this run, the eleven criteria", "table4.csv"), ("this run, every selector", "table4_all.csv")):
        differences = tests[name].differences
        table4 = differences.where(np.tri(len(differences), dtype=bool))
        table4.insert(0, "rank sum", tests[name].rank_sums)
        table4.to_csv(folder / file)
        shown.append(markdown(table4))
    return f"""## Friedman's test and Table 4

The paper ranks the criteria within the rows of Table 3. Those rows share data sets, so they are not independent \
blocks, and these p-values are too small. The paired tests below are sound.

{markdown(summary, ".4g")}

Table 4 has each row's rank sum less the column's. `table4_all.csv` has it for every selector.

{shown[0]}"""


def _paired_tests(results: Results, folder: Path) -> str:
    hits = results.outcomes()[results.overview().index]
    overall, pairs = cochran(hits), mcnemar(hits)
    pairs.to_csv(folder / "mcnemar.csv")
    return f"""## Paired tests

With each data set as a block, Cochran's Q is {overall.statistic:.1f} on {hits.shape[1] - 1} degrees of freedom \
(p = {overall.p_value:.2g}). The exact McNemar tests below set the leader against each other selector, on the data \
sets that only one of the two got right. Holm's correction is over all {len(pairs)} pairs, which are in `mcnemar.csv`.

{markdown(pairs.head(hits.shape[1] - 1), ".2g")}"""
