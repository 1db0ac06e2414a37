"""Writes reference.md from the docstrings of the public names: `uv run docs/make_reference.py`."""

import inspect
import re
import textwrap
from functools import cached_property
from pathlib import Path

import bayesmix as bm

PAGE = Path(__file__).with_name("reference.md")
INTRODUCTION = """# Reference

Made from the docstrings by `uv run docs/make_reference.py`. [The API](api.md) is the overview, and
[the glossary](glossary.md) has the words."""


def public_names():
    """Each function and class, by its name under `bm`."""
    modules = {"": bm, "plot.": bm.plot, "report.": bm.report, "study.": bm.study}
    named = {prefix + name: getattr(module, name) for prefix, module in modules.items() for name in module.__all__}
    return {name: value for name, value in named.items() if callable(value)} | {
        "datasets.penguins": bm.datasets.penguins
    }


def call(name, function):
    """The signature without its annotations."""
    parameters = [
        parameter.replace(annotation=parameter.empty, default=parameter.default if is_short(parameter.default) else ...)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self"
    ]
    return name + str(inspect.Signature(parameters)).replace("=Ellipsis", "=...")


def is_short(default):
    return default is inspect.Parameter.empty or len(repr(default)) < 30


def as_markdown(docstring):
    def section(match):
        title, body = match[1], textwrap.dedent(match[2]).strip()
        if title == "Examples":
            return "```pycon\n" + re.sub(r" *# doctest.*", "", body) + "\n```\n\n"
        entries = re.sub(r"\n +", " ", body).splitlines()
        if title in ("Args", "Attributes"):
            return "".join("- `{}`: {}\n".format(*entry.split(": ", 1)) for entry in entries) + "\n"
        return f"**{title}** {' '.join(entries)}\n\n"

    return re.sub(
        r"^(Args|Attributes|Returns|Raises|Examples):\n((?: .*\n?)+)\n?", section, docstring, flags=re.M
    ).strip()


def members(cls, listed):
    """A class's methods and properties that the overview names."""
    for name, member in vars(cls).items():
        is_code = inspect.isfunction(member) or isinstance(member, property | cached_property)
        if is_code and not name.startswith("_") and re.search(rf"[`.]{name}\b", listed) and inspect.getdoc(member):
            shown = call(name, member) if inspect.isfunction(member) else name
            yield f"- `{shown}`: {' '.join(inspect.getdoc(member).split())}"


def page():
    listed = "".join(PAGE.with_name(name).read_text(encoding="utf-8") for name in ("api.md", "studies.md"))
    parts = [INTRODUCTION]
    for name, value in public_names().items():
        is_made_by_users = not inspect.isclass(value) or name in (
            "MixedMixture",
            "Prior",
            "report.Analysis",
            "study.Design",
            "study.Distortion",
        )
        parts += [f"## {name}", *([f"`bm.{call(name, value)}`"] if is_made_by_users else [])]
        parts += [
            as_markdown(inspect.getdoc(value)),
            "\n".join(members(value, listed)) if inspect.isclass(value) else "",
        ]
    return "\n\n".join(filter(None, parts)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
