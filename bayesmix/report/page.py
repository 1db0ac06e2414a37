"""The report: one self-contained page, with the answer and its doubts first."""

import base64

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from bayesmix.fitting.answer import headline
from bayesmix.fitting.criteria import AUTO
from bayesmix.fitting.display import as_html
from bayesmix.report.analysis import Analysis
from bayesmix.report.parts import Aside, Part, Picture, Section, Table
from bayesmix.report.wording import Wording, is_p_value, p_value

_FIGURE = Markup(
    '<figure><div class="scroll" tabindex="0"><img src="data:image/svg+xml;base64,{}" alt="{}" '
    'style="min-width:{}px"></div><figcaption>{}</figcaption></figure>'
)
_FOLDED = Markup("<details><summary>{}</summary>{}</details>")


def _table(table: Table, wording: Wording) -> Markup:
    shown = table.values if table.shown is None else table.shown
    numbers = shown.select_dtypes(float)
    shown = shown.assign(**{name: numbers[name].map(p_value) for name in numbers if is_p_value(name)})
    shown, style = wording.table(shown), "scroll wide" if len(shown.columns) > 9 else "scroll"
    if shown.index.nlevels == shown.columns.nlevels == 1:  # its name then stands in the row of the headings
        shown = shown.rename_axis(index=None, columns=shown.index.name)
    html = Markup(f'<div class="{style}" tabindex="0">{as_html(shown)}</div>')  # as_html escapes every cell
    return _FOLDED.format(table.folded, html) if table.folded else html


def _html(part: Part, wording: Wording) -> Markup:
    match part:
        case Picture():  # as an image, in which the browser draws the text with its own fonts and runs nothing
            width = round(55 * part.figure.get_figwidth())
            return _FIGURE.format(base64.b64encode(part.svg).decode(), part.caption, width, part.caption)
        case Table():
            return _table(part, wording) if len(part.values) else Markup()
        case Aside():
            return _FOLDED.format(part.folded, _html(part.text, wording))
    return Markup(
        as_html(wording.prose(part) if isinstance(part, str) else [*map(wording.prose, part)]) if part else ""
    )


def render(analysis: Analysis, sections: list[Section], wording: Wording) -> str:
    environment = Environment(loader=PackageLoader("bayesmix.report"), autoescape=True, undefined=StrictUndefined)
    environment.filters["prose"] = wording.prose
    selection = analysis.selection
    return environment.get_template("report.html").render(
        title=analysis.title,
        fit=selection.best,
        summary=selection.summary.removeprefix(headline(selection.best)),
        is_automatic=selection.criterion == AUTO and len(selection) > 1 and not selection.chosen,
        compared=len(selection) > 1 and not selection.chosen,
        check=analysis.cross_check,
        residuals=analysis.residuals and analysis.residuals.summary,
        can_cross_check=selection.stated.is_conjugate and not selection.best.rows().design.is_complex,
        notes=[*selection.notes, *analysis.notes],
        sections=[(title, [_html(part, wording) for part in parts]) for title, parts in sections],
    )
