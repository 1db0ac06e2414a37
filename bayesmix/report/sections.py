"""What a report shows, in order."""

from collections.abc import Iterable, Iterator

import pandas as pd

from bayesmix import plot
from bayesmix.diagnostics.quality import classification, separation
from bayesmix.fitting.display import Block
from bayesmix.fitting.result import Fit
from bayesmix.fitting.selection import Selection
from bayesmix.report.analysis import Analysis
from bayesmix.report.enumeration import enumeration
from bayesmix.report.methods import methods, references
from bayesmix.report.parts import Aside, Part, Picture, Section, Table

_MOST_SHADED = 100  # estimates, beyond which the lines say it better


def _printed(blocks: Iterable[Block], sheet: str) -> list[Part]:
    """A result as it prints. Its tables take the name of one sheet, on which they follow each other."""
    return [Table(sheet, block) if isinstance(block, pd.DataFrame) else block for block in blocks]


def _overview(selection: Selection) -> Section:
    """The recommended fit in two pictures, and how a learned structure chose K."""
    fit, caption = selection.best, "The rows in the two directions that best separate the clusters."
    caption = caption if fit.k > 1 else "The rows in their two widest directions."
    parts: list[Part] = [Picture("projection", plot.projection(fit), caption)]
    if fit.structure.dependent_pairs:
        parts.append(
            Picture("dependence", plot.dependence(fit), "The columns that depend on each other within a cluster.")
        )
    if fit.structure.sentences:
        parts.append(Aside("The structure in full", fit.in_words))
    if (lesson := selection.followed) and len(selection) > 1:
        parts += [
            "Each K has a structure of its own, and its gain is in penalised log-likelihood over one cluster. The "
            f"choice is the smallest K within {lesson.choice.allowance:,.1f} of the best, which allows for remaining "
            "misfit.",
            Table("Learned structures", lesson.table.round({"gain": 0}).astype({"gain": int})),
        ]
    return Section("The clusters" if fit.k > 1 else "The rows", parts)


def _on_k(analysis: Analysis) -> Iterator[Section]:
    if check := analysis.cross_check:
        parts: list[Part] = [
            Picture("cross_check", plot.cross_check(check), "The criteria, the support for each K, and LOO."),
            *_printed(check.paragraphs()[2:], "Cross-check"),
        ]
        if check.k > 1:
            stability = check.stability.to_frame("Overlap in resamples").T
            parts.append(Table("Cross-check", stability, shown=stability.map("{:.0%}".format)))
        for k, checks in check.checks.items():
            parts.append(
                Table(
                    "Predictive checks",
                    checks.table,
                    f"The predictive checks at K = {k}",
                    checks.table.head(20).fillna(""),
                )
            )
        yield Section("Posterior checks", parts)
    if calibration := analysis.calibrate:
        caption = "Recovery of the chosen K as the table grows, with 90% intervals."
        picture = Picture("calibration", plot.calibration(calibration), caption)
        yield Section("Which criterion to trust here", [*_printed(calibration.paragraphs(), "Calibration"), picture])
    if analysis.compare is not None:
        table = Table("Other structures", analysis.compare, shown=analysis.compare.head(10))
        yield Section("Other structures", ["The best fits of every structure tried.", table])


def _profiles(fit: Fit, errors: pd.DataFrame | None) -> Section:
    caption, asked = "Each cluster's profile", {} if errors is None else errors.attrs
    lines = plot.profile_lines(
        fit, intervals=bool(asked), **{name: asked[name] for name in ("method", "level") if asked}
    )
    estimates = pd.concat([fit.proportions.to_frame(("(membership)", "proportion")).T, fit.profiles])
    shading = "Each cluster's means and shares. Orange is above the whole table, and purple below."
    parts: list[Part] = [
        Picture(
            "profile_lines", lines, f"{caption}, with {100 * asked['level']:g}% intervals." if asked else f"{caption}."
        ),
        *([Picture("profiles", plot.profiles(fit), shading)] if len(estimates) <= _MOST_SHADED else []),
        Table("Profiles", estimates.rename_axis(["column", "parameter"]), "Every estimate"),
    ]
    if errors is not None:
        parts.append(
            Table("Standard errors", errors, "Standard errors and intervals, which an estimate on the boundary lacks")
        )
    return Section("Profiles", parts)


def _on_membership(analysis: Analysis) -> Iterator[Section]:
    fit = analysis.selection.best
    if result := analysis.invariance:
        folded = Table("Profiles by group", result.profiles, "Each group's own profiles, under the free model")
        key = "In the free model each group has its own profiles and proportions, in the invariant one its own "
        key += "proportions, and in the pooled one neither. Each model is tested against the one above it."
        yield Section("Groups", [key, *_printed(result.paragraphs(), "Groups"), folded])
    elif fit.schema.groups:
        yield Section("Groups", ["Each group's share in each cluster:", Table("Groups", fit.group_proportions)])
    if fit.k > 1 and len(fit.schema.covariates) > fit.schema.has_groups:
        key = f"Each term's effect on the log-odds of a cluster against cluster {fit.clusters[0]}."
        yield Section("Covariates", [key, Table("Covariates", fit.coefficients)])


def _on_quality(fit: Fit) -> Iterator[Section]:
    shares = separation(fit).to_frame()
    key = "The share of each column's variation that lies between the clusters."
    yield Section(
        "Which columns separate the clusters", [key, Table("Separation", shares, shown=shares.map("{:.0%}".format))]
    )
    parts: list[Part] = [
        f"The relative entropy is {fit.entropy:.2f}, where 1 means that every row's cluster is certain. The table has "
        "the average probability of each cluster among the rows assigned to each.",
        Table("Classification", classification(fit)),
        Picture("membership", plot.membership(fit), "How sure each cluster's assignments are."),
    ]
    yield Section("Classification quality", parts)


def sections(analysis: Analysis) -> Iterator[Section]:
    fit, read = analysis.selection.best, analysis.selection.best.schema.to_frame()
    yield from (_overview(analysis.selection), enumeration(analysis), *_on_k(analysis))
    yield from (_profiles(fit, analysis.standard_errors), *_on_membership(analysis))
    yield from _on_quality(fit) if fit.k > 1 else ()
    if analysis.residuals:
        yield Section("Residuals", _printed(analysis.residuals.paragraphs(), "Residuals"))
    if three_step := analysis.three_step:
        yield Section("Covariates and outcomes", _printed(three_step.findings(), "Three-step"))
        read = pd.concat([read.drop(three_step.columns.index, errors="ignore"), three_step.columns])
    yield Section("How each column was read", [Table("Columns", read.rename_axis("name"))])
    yield Section("Methods", [text := methods(analysis), references(text)])
