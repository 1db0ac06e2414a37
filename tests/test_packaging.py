import ast
import re
import sys
import tomllib
from graphlib import TopologicalSorter
from importlib.metadata import packages_distributions
from pathlib import Path

import grimp

ROOT = Path(__file__).parents[1]


def imported_by(file):
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        yield from (name.partition(".")[0] for name in ([node.module] if isinstance(node, ast.ImportFrom) else names))


def test_every_library_that_is_imported_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    requirements = project["dependencies"] + project["optional-dependencies"]["cluster"]
    declared = {re.match(r"[\w-]+", requirement)[0] for requirement in requirements}
    modules = {module for file in (ROOT / "bayesmix").rglob("*.py") for module in imported_by(file)}
    providers = packages_distributions()
    libraries = {providers[module][0] for module in modules - sys.stdlib_module_names - {"bayesmix"}}
    assert {library.lower().replace("_", "-") for library in libraries} - declared == set()


def test_no_files_import_each_other_in_a_circle():
    graph = grimp.build_graph("bayesmix", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) - {"bayesmix"} for module in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) == len(imports)


def test_code_above_fitting_asks_the_fit_and_does_not_reach_into_it():
    package = ROOT / "bayesmix"
    engine = {"families", "model", "inference", "learning", "fitting"}
    above = [path for path in package.rglob("*.py") if path.relative_to(package).parts[0] not in engine]
    reaching = [
        path.name
        for path in above
        if re.search(r"(?<!model)\.(mixture|theta|optimum\.(theta|statistics))\b", path.read_text("utf-8"))
    ]
    assert reaching == ["generator.py"]  # which builds mixtures of its own
