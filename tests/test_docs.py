import inspect
import re
import runpy
from pathlib import Path

import pytest

import bayesmix as bm
from bayesmix.errors import LIMITS

ROOT = Path(__file__).parents[1]
PAGES = {page.name: page for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
TEXTS = {name: page.read_text(encoding="utf-8") for name, page in PAGES.items()}


@pytest.mark.parametrize("name", [name for name, text in TEXTS.items() if "```python" in text])
def test_the_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    program = "\n".join(re.findall(r"```python\n(.*?)```", TEXTS[name], re.DOTALL))
    exec(compile(program, name, "exec"), {"__name__": "__main__"})


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    targets = re.findall(r"\]\((?!http)([^)#]+)", TEXTS[name])
    assert [target for target in targets if not (PAGES[name].parent / target).exists()] == []


def test_every_public_name_and_limit_is_listed():
    assert [name for name in bm.__all__ if not re.search(rf"[`.]{name}\b", TEXTS["api.md"])] == []
    assert [what for what, limit in LIMITS.items() if f"| {what} | {limit:,} |" not in TEXTS["files.md"]] == []


REFERENCE = runpy.run_path(ROOT / "docs" / "make_reference.py")


def test_the_reference_is_current():
    assert TEXTS["reference.md"] == REFERENCE["page"](), "Run docs/make_reference.py"


def test_every_public_function_says_what_it_returns_and_has_an_example():
    for name, function in REFERENCE["public_names"]().items():
        if inspect.isfunction(function):
            returns = inspect.signature(function).return_annotation is not None
            assert ("Returns:" in function.__doc__, "Examples:" in function.__doc__) == (returns, True), name
