"""From a file of SPSS to what a paper prints, in one command."""

import re
import subprocess
import sys

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
from bs4 import BeautifulSoup

import bayesmix as bm

ANSWERS = ["Never", "Seldom", "Sometimes", "Often", "Mostly", "Always"]
LABELS = {f"q_{item}": f"=I feel {item}" for item in range(1, 7)} | {"sex": "Respondent's sex", "pay": "Monthly pay"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("journal")
    cluster = rng.random(600) < 0.35
    items = {f"q_{item}": 1.0 + rng.binomial(5, 0.3 + 0.4 * cluster) for item in range(1, 7)}
    table = pd.DataFrame(items).assign(
        sex=rng.integers(1, 3, 600), age=rng.normal(40, 9, 600), pay=rng.normal(9 + cluster)
    )
    table = table.assign(w=rng.lognormal(0, 0.4, 600), region=np.arange(600) % 3, school=np.arange(600) % 20)
    table.loc[:4, "sex"] = np.nan
    values = {item: dict(enumerate(ANSWERS, 1)) for item in items} | {"sex": {1: "Male", 2: "Female"}}
    pyreadstat.write_sav(table, folder / "survey.sav", column_labels=LABELS, variable_value_labels=values)
    options = (
        "--types ordinal --groups sex --weights w --strata region --psu school --k 1-3 --choose 2 --journal "
        "--cluster-names Calm,=Tense --reference =Tense --outcomes pay --adjust-for age --out out"
    )
    subprocess.run([sys.executable, "-m", "bayesmix", "select", "survey.sav", *options.split()], cwd=folder, check=True)
    return folder / "out"


def test_the_page_is_in_words(folder):
    page = BeautifulSoup((folder / "report.html").read_text(), "html.parser")
    text = " ".join(
        section.get_text(" ") for section in page.select(".answer, section") if "was read" not in section.get_text()
    )
    assert not re.findall(r"\w+_\w+|`|\bNaN\b|<NA>|\bTrue\b|\bFalse\b|[Cc]luster [12]\b", text)
    headings = [cell.get_text() for cell in page.select_one("table").select("thead th")]
    assert {"K", "BIC", "Entropy", "Smallest cluster", "VLMR p", "Adjusted LMR p"} <= set(headings)
    for words in (
        "< 0.001",
        "Monthly pay",
        "5 that lack the group",
        "60 primary sampling units in 3 strata",
        "chosen by the analyst",
    ):
        assert words in text
    methods = page.select("section")[-1]
    assert len(re.findall(r", \d{4}\b", methods.p.get_text())) == len(methods.select("li"))


def test_the_workbook_holds_numbers_and_no_formula(folder):
    book = openpyxl.load_workbook(folder / "tables.xlsx")
    assert all(cell.data_type != "f" for sheet in book for row in sheet.rows for cell in row)
    assert [cell.value for cell in book["Profiles"][1]] == ["Column", "Parameter", "=Tense", "Calm"]
    table = pd.read_excel(folder / "tables.xlsx", "Enumeration", engine="openpyxl")
    np.testing.assert_allclose(table["BIC"], pd.read_csv(folder / "criteria.csv")["BIC"])
    np.testing.assert_allclose(table["VLMR p"][1:], pd.read_csv(folder / "vlmr.csv")["p_value"])


def test_the_figures_are_files_with_every_level(folder):
    drawn = (folder / "figure_profile_lines.svg").read_text()
    assert all(words in drawn for words in [*ANSWERS, "=I feel 6", "Mean score", "Calm"])
    assert (folder / "figure_profile_lines.pdf").read_bytes().startswith(b"%PDF")


def test_the_lines_are_the_estimates_with_their_intervals(selection):
    fit = selection.best
    errors = bm.standard_errors(fit)
    shares = errors[errors.index.isin(["x1", "x2"], "column") & errors.index.isin(["mean"], "parameter")]
    axis = bm.plot.profile_lines(fit, intervals=True).axes[-1]
    drawn, (bars,) = axis.lines[0].get_xdata(), axis.containers[0].lines[2]
    first = shares.xs(1, level="cluster")
    spread = (first["upper"] - first["lower"]).to_numpy() / [np.ptp(bar[:, 0]) for bar in bars.get_segments()]
    data = fit.rows().frame[["x1", "x2"]]
    np.testing.assert_allclose(spread, data.std(ddof=0), rtol=1e-3)
    np.testing.assert_allclose(drawn * spread + data.mean(), first["estimate"], atol=1e-3)
