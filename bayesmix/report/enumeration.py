"""The table by which a paper justifies its number of clusters."""

import pandas as pd

from bayesmix import plot
from bayesmix.fitting.selection import votes
from bayesmix.report.analysis import Analysis
from bayesmix.report.parts import Part, Picture, Section, Table
from bayesmix.report.wording import is_p_value, p_value

_FORMS = {"n_parameters": "{:,.0f}", "NEC": "{:.3f}", "entropy": "{:.3f}", "smallest_cluster": "{:.1%}"}


def _with_tests(analysis: Analysis) -> pd.DataFrame:
    """Each test is in the row of its larger K."""
    table = analysis.selection.table
    if analysis.vlmr:
        table = table.assign(
            vlmr_p_value=analysis.vlmr.table["p_value"], lmr_p_value=analysis.vlmr.table["adjusted_p_value"]
        )
    if analysis.blrt:
        table = table.assign(blrt_p_value=analysis.blrt.table.set_index("against")["p_value"])
    return table


def _as_text(table: pd.DataFrame, choices: pd.Series) -> pd.DataFrame:
    shown = pd.DataFrame(
        {
            name: own.map(p_value if is_p_value(name) else _FORMS.get(str(name), "{:,.1f}").format)
            for name, own in table.items()
        }
    ).replace({"nan": "", "inf": ""})
    shown["smallest_cluster"] += table["tiny_clusters"].map(lambda tiny: " †" if tiny else "")
    shown["starts_at_best"] = table["starts_at_best"].astype(str) + " of " + table["starts"].astype(str)
    for name, k in choices.items() if len(table) > 1 else ():
        shown.loc[k, name] = f"* {shown.loc[k, name]}"
    return shown


def enumeration(analysis: Analysis) -> Section:
    selection, table = analysis.selection, _with_tests(analysis)
    choices, tests = selection.choices, [name for name in table if is_p_value(name)]
    leading = list(dict.fromkeys([selection.leading_criterion, "BIC", "SABIC", "AIC", "AIC3", "ICL-BIC"]))
    sizes = table.columns.intersection(["log_likelihood", "n_parameters", "effective_parameters"])
    main, shown = [*sizes, *leading, "entropy", "smallest_cluster", *tests], _as_text(table, choices)
    others = [*choices.index.difference(leading, sort=False), "starts_at_best"]
    parts: list[Part] = [Table("Enumeration", table[main], shown=shown[main])]
    if len(selection) > 1:
        key = {
            "* marks each criterion's choice.": True,
            "† marks a cluster of under 10 rows, which is penalised in choosing.": table["tiny_clusters"].any(),
            "Each test is of K against one cluster fewer.": tests,
            "The criteria charge for the effective parameters under the survey design.": "effective_parameters"
            in table,
            votes(choices): True,
        }
        parts.append(" ".join(sentence for sentence, applies in key.items() if applies))
    parts.append(Table("Other criteria", table[others], "The other criteria, and the starts", shown[others]))
    if of_mplus := [name for name in table if name.startswith("mplus_")]:
        parts += [
            "Mplus makes the weights add up to the number of rows, and charges nothing for the design. On that scale:",
            Table("Criteria as in Mplus", table[of_mplus], shown=shown[of_mplus]),
        ]
    if analysis.vlmr:
        parts += [Table("VLMR tests", analysis.vlmr.table, "The VLMR tests in full"), list(analysis.vlmr.notes)]
    if analysis.blrt:
        parts.append(Table("Bootstrap tests", analysis.blrt.table, "Bootstrap likelihood-ratio tests in full"))
    if len(selection) == 1:
        return Section("The fit", parts)
    parts += [
        Picture("criteria", plot.criteria(selection), "The criteria at each K. A ring marks each one's minimum."),
        Picture("splits", plot.splits(selection), "How the rows move between clusters as K grows."),
    ]
    return Section(
        "The stated model" if selection.followed and not selection.is_learned else "The number of clusters", parts
    )
