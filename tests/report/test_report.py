import base64
import csv
import re
import shutil
from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import bayesmix as bm

HOSTILE = ["<script>window.ran = 1</script>", "<img src=x onerror='window.ran = 1'>", "=1+1", r"$\x$", "a/b 名前"]


@pytest.fixture(scope="module")
def folder(make, tmp_path_factory):
    table = make().set_axis(HOSTILE[:4], axis=1)
    table[HOSTILE[2]] = table[HOSTILE[2]].cat.rename_categories(HOSTILE)
    out = tmp_path_factory.mktemp("report")
    bm.report.write(bm.report.Analysis(bm.select(table.assign(**{"@<b>": "x" * 300}), range(1, 5)), HOSTILE[0]), out)
    return out


@pytest.mark.parametrize("width", [1280, 375])
def test_the_page_in_a_browser(folder, width):
    from playwright.sync_api import sync_playwright

    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program)
        page = browser.new_page(viewport={"width": width, "height": 800}, bypass_csp=True)
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto((folder / "report.html").as_uri())
        assert page.evaluate("[window.ran, document.scripts.length]") == [None, 0]
        assert all(label in page.text_content("main") for label in HOSTILE)
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 6
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert [url for url in requests if not url.startswith("data:")] == [page.url]
        browser.close()


def test_no_cell_is_a_formula_and_the_text_comes_back(folder):
    for name in ("profiles.csv", "clusters.csv"):
        with (folder / name).open(encoding="utf-8") as file:
            cells = [cell for row in csv.reader(file) for cell in row]
        assert "'=1+1" in cells
        assert not [cell for cell in cells if cell.startswith(("=", "@", "+"))]
    rows = bm.read_table(folder / "clusters.csv")
    assert bm.load(folder / "model.json").predict(rows).equals(rows["cluster"])


@pytest.mark.long
def test_figures_stay_legible_with_many_long_labels(make):
    table = make(n=1000, k=8, n_normal=20, n_categorical=20, levels=4)
    selection = bm.select(
        table.add_prefix("How strongly do you agree with the statement that $5 or $6 is fair, item "), [7, 8], starts=2
    )
    figure = bm.plot.profiles(selection[8])
    figure.draw_without_rendering()
    labels = figure.axes[0].get_yticklabels()
    assert len({label.get_text() for label in labels}) == 100
    boxes = [text.get_window_extent() for text in [*labels, *figure.axes[0].texts[:24]]]
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
    assert min(box.x0 for box in boxes) >= 0


def test_figures_show_the_results(selection, check):
    line = bm.plot.criteria(selection, ["AIC3"]).axes[0].lines[0]
    np.testing.assert_allclose(line.get_ydata(), selection.scores["AIC3"])
    assert len(bm.plot.splits(selection).axes[0].texts) == 1 + 2 + 3 + 4
    assert f"{bm.classification(selection[3]).loc[2, 2]:.2f}" in bm.plot.membership(selection[3]).axes[1].get_title(
        "left"
    )
    figure = bm.plot.cross_check(check)
    assert figure.get_suptitle() == check.verdict
    assert figure._repr_png_().startswith(b"\x89PNG")


def test_one_cluster_and_one_column(tmp_path):
    bm.report.write(bm.select(pd.DataFrame({"x": np.sin(np.arange(50))}), 1), tmp_path)
    assert "1 cluster</p>" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("name", ["standard_errors", "residuals", "three_step", "blrt", "compare", "cross_check"])
def test_results_of_another_fit_are_refused(table, check, name):
    data = table.assign(y=np.sin(np.arange(300)))
    own, other_rows = (bm.select(rows, range(1, 5), exclude=["y"]) for rows in (data[::-1], data[1:]))
    result = {
        "standard_errors": lambda: bm.standard_errors(own.best),
        "residuals": lambda: bm.residuals(own.best, replicates=1),
        "three_step": lambda: bm.three_step(own.best, ["y"]),
        "blrt": lambda: bm.blrt(own, k=1, replicates=19),
        "compare": lambda: bm.compare({"one": own}),
        "cross_check": lambda: check,
    }[name]()
    assert getattr(bm.report.Analysis(check.selection, **{name: result}), name) is result
    others = [
        other_rows,
        bm.select(table, range(1, 5), variance="equal"),
        bm.select(table.add_prefix("a"), range(1, 5)),
    ]
    others += [bm.select(table, [1, 2])] if name in ("standard_errors", "residuals", "three_step") else []
    for other in others:
        with pytest.raises(bm.DataError, match=f"`{name}` was computed from another fit"):
            bm.report.Analysis(other, **{name: result})


def test_a_control_character_in_a_label_leaves_a_valid_figure(table, tmp_path):
    bm.report.write(bm.select(table.rename(columns={"x1": "a\x01\x1bb"}), 2), tmp_path)
    figures = re.findall('base64,([^"]+)', (tmp_path / "report.html").read_text())
    assert {ElementTree.fromstring(base64.b64decode(figure)).tag[-3:] for figure in figures} == {"svg"}


def test_a_result_in_the_wrong_place_is_refused(selection):
    with pytest.raises(bm.DataError, match=r"`residuals` takes the result of `bm\.residuals`"):
        bm.report.Analysis(selection, residuals=bm.standard_errors(selection.best))
