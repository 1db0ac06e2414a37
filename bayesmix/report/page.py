"""The report: one self-contained page, with the answer and its doubts first."""

import base64
import io
import warnings
from typing import NamedTuple

import matplotlib
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from matplotlib.figure import Figure

from bayesmix import plot
from bayesmix.diagnostics.quality import classification, separation
from bayesmix.fitting.answer import headline
from bayesmix.fitting.criteria import AUTO
from bayesmix.fitting.display import Block, as_html
from bayesmix.fitting.selection import Selection, votes
from bayesmix.report.analysis import Analysis
from bayesmix.report.methods import methods

_HEADINGS = {
    "log_likelihood": "Log-likelihood",
    "n_parameters": "Parameters",
    "entropy": "Entropy",
    "gain": "Gain",
    "links": "Linked pairs",
    "transforms": "Transforms",
    "noise": "Outliers",
    "smallest_cluster": "Smallest cluster",
    "starts_at_best": "Starts at best",
}


class Section(NamedTuple):
    title: str
    parts: list[Markup]


def _block(block: Block) -> Markup:
    html = as_html(block) if len(block) else ""  # as_html escapes every cell and note
    return Markup(
        f'<div class="scroll" tabindex="0">{html}</div>' if isinstance(block, pd.DataFrame) and html else html
    )


def _folded(summary: str, block: Block) -> Markup:
    return Markup("<details><summary>{}</summary>{}</details>").format(summary, _block(block))


def _figure(figure: Figure, description: str) -> Markup:
    """As an image, in which the browser draws the text with its own fonts and runs nothing."""
    buffer = io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "bayesmix"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(buffer, format="svg", metadata={"Date": None})
    template = (
        '<figure><div class="scroll" tabindex="0"><img src="data:image/svg+xml;base64,{}" alt="{}" '
        'style="min-width:{}px"></div><figcaption>{}</figcaption></figure>'
    )
    return Markup(template).format(
        base64.b64encode(buffer.getvalue()).decode(), description, round(55 * figure.get_figwidth()), description
    )


def _choice(selection: Selection) -> Section:
    table, choices = selection.table, selection.choices
    shown = (
        table.map("{:,.1f}".format)
        .replace({"nan": "", "inf": ""})
        .assign(
            n_parameters=table["n_parameters"],
            NEC=table["NEC"].map("{:.3f}".format),
            entropy=table["entropy"].map("{:.3f}".format).replace("nan", ""),
            smallest_cluster=table["smallest_cluster"].map("{:.1%}".format)
            + table["tiny_clusters"].map(lambda tiny: " †" if tiny else ""),
            starts_at_best=table["starts_at_best"].astype(str) + " of " + table["starts"].astype(str),
        )
    )
    for name, k in choices.items() if len(selection) > 1 else ():
        shown.loc[k, name] = f"* {shown.loc[k, name]}"
    leading = list(dict.fromkeys([selection.leading_criterion, "BIC", "SABIC", "AIC", "AIC3", "ICL-BIC"]))
    main = shown[["log_likelihood", "n_parameters", *leading, "entropy", "smallest_cluster", "starts_at_best"]]
    parts = [_block(main.rename(columns=_HEADINGS).rename_axis("K"))]
    others = _folded("The other criteria", shown[choices.index.difference(leading, sort=False)].rename_axis("K"))
    if len(selection) == 1:
        return Section("The fit", [*parts, others])
    key = "* marks each criterion's choice."
    if table["tiny_clusters"].any():
        key += " † marks a cluster of under 10 rows, which is penalised in choosing."
    return Section(
        "The stated model" if selection.lesson and not selection.is_learned else "The number of clusters",
        [
            *parts,
            _block(f"{key} {votes(choices)}"),
            others,
            _figure(plot.criteria(selection), "Each criterion's distance from its own minimum."),
            _figure(plot.splits(selection), "How the rows move between clusters as K grows."),
        ],
    )


def _overview(selection: Selection) -> list[Section]:
    """The recommended fit in two pictures, and how a learned structure chose K."""
    fit, caption = selection.best, "The rows in the two directions that best separate the clusters."
    parts = [_figure(plot.projection(fit), caption if fit.k > 1 else "The rows in their two widest directions.")]
    if fit.structure.dependent_pairs:
        parts.append(_figure(plot.dependence(fit), "The columns that depend on each other within a cluster."))
    if fit.structure.sentences:
        parts.append(_folded("The structure in full", fit.in_words))
    if selection.lesson and selection.criterion == AUTO and len(selection) > 1:
        choice = selection.lesson.choice
        key = (
            "Each K has a structure of its own, and its gain is in penalised log-likelihood over one cluster. The "
            f"choice is the smallest K within {choice.allowance:,.1f} of the best, which allows for remaining misfit."
        )
        parts += [
            _block(key),
            _block(
                selection.lesson.table.round({"gain": 0})
                .astype({"gain": int})
                .rename(columns=_HEADINGS)
                .rename_axis("K")
            ),
        ]
    return [Section("The clusters" if fit.k > 1 else "The rows", parts)]


def _sections(analysis: Analysis) -> list[Section]:
    selection, fit = analysis.selection, analysis.selection.best
    sections = [*_overview(selection), _choice(selection)]

    def add(title: str, *parts: Block | Markup) -> None:
        sections.append(Section(title, [part if isinstance(part, Markup) else _block(part) for part in parts]))

    if check := analysis.cross_check:
        tables = [
            _folded(f"The predictive checks at K = {k}", checks.table.head(20).fillna(""))
            for k, checks in check.checks.items()
        ]
        add(
            "Posterior checks",
            _figure(plot.cross_check(check), "The criteria, the support for each K, and LOO."),
            *check.paragraphs()[2:],
            *([check.stability.map("{:.0%}".format).to_frame("Overlap in resamples").T] if check.k > 1 else []),
            *tables,
        )
    if analysis.blrt:
        add("Bootstrap likelihood-ratio tests", *analysis.blrt.paragraphs())
    if analysis.calibrate:
        figure = _figure(
            plot.calibration(analysis.calibrate), "Recovery of the chosen K as the table grows, with 90% intervals."
        )
        add("Which criterion to trust here", *analysis.calibrate.paragraphs(), figure)
    if analysis.compare is not None:
        add(
            "Other structures",
            "The best fits of every structure tried. delta is the distance from the best.",
            analysis.compare.head(10),
        )
    figure = _figure(
        plot.profiles(fit), "Each cluster's means and shares. Orange is above the whole table, and purple below."
    )
    add("Profiles", figure, _folded("Every estimate", fit.profiles))
    if fit.k > 1:
        if fit.schema.covariates:
            add("Covariates", "Each term's effect on the log-odds of a cluster against cluster 1.", fit.coefficients)
        shares = separation(fit).map("{:.0%}".format).to_frame("Between clusters")
        add(
            "Which columns separate the clusters",
            "The share of each column's variation that lies between the clusters.",
            shares,
        )
        add(
            "Classification quality",
            f"The relative entropy is {fit.entropy:.2f}, where 1 means that every row's cluster is certain. The "
            "table has "
            "the average probability of each cluster among the rows assigned to each.",
            classification(fit),
            _figure(plot.membership(fit), "How sure each cluster's assignments are."),
        )
    if analysis.standard_errors is not None:
        add(
            "Standard errors",
            "With 95% intervals. An estimate on the boundary has none.",
            _folded("Every estimate", analysis.standard_errors),
        )
    if analysis.residuals:
        add("Residuals", *analysis.residuals.paragraphs())
    if analysis.three_step:
        add("Covariates and outcomes", *analysis.three_step.paragraphs())
    read = fit.schema.to_frame()
    if analysis.three_step:
        external = analysis.three_step.columns
        read = pd.concat([read.drop(external.index, errors="ignore"), external])
    add("How each column was read", read)
    add("Methods", methods(analysis))
    return sections


def render(analysis: Analysis) -> str:
    environment = Environment(loader=PackageLoader("bayesmix.report"), autoescape=True, undefined=StrictUndefined)
    selection = analysis.selection
    return environment.get_template("report.html").render(
        title=analysis.title,
        fit=selection.best,
        summary=selection.summary.removeprefix(headline(selection.best)),
        is_automatic=selection.criterion == AUTO and len(selection) > 1,
        compared=len(selection) > 1,
        check=analysis.cross_check,
        can_cross_check=not selection.schema.covariates and not selection.best.rows().design.is_weighted,
        notes=[*selection.notes, *analysis.notes],
        sections=_sections(analysis),
    )
