import csv
import html
import io
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import bayesmix as bm
from bayesmix.cli import main


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["bayesmix", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, *capsys.readouterr()

    return call


@pytest.fixture
def survey(table, tmp_path):
    table.insert(0, "id", [f"{row:05}" for row in range(300)])
    table.to_csv(tmp_path / "survey.csv", index=False)
    return table


def test_help_loads_no_heavy_library():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "bayesmix", "select", "--help"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert "--posterior" in done.stdout
    assert "numpy" not in done.stderr


def test_every_keyword_of_select_is_an_option():
    from inspect import signature

    from bayesmix.cli.selecting import select

    options = {name.removeprefix("no_") for name in signature(select).parameters}
    assert signature(bm.select).parameters.keys() - options == {"data", "progress"}


def test_select_and_predict(run, survey, selection, tmp_path):
    code, out, _ = run("select", "survey.csv", "--k", "1-4", "--out", "a/b")
    assert code == 0
    assert "a row number" in out
    assert "3 clusters. The search finds no further dependence" in out
    folder = tmp_path / "a" / "b"
    assert {file.name for file in folder.iterdir()} == {
        "criteria.csv",
        "profiles.csv",
        "clusters.csv",
        "model.json",
        "report.html",
        "tables.xlsx",
        *(
            f"figure_{name}.svg"
            for name in ("projection", "criteria", "splits", "profile_lines", "profiles", "membership")
        ),
    }
    np.testing.assert_allclose(pd.read_csv(folder / "criteria.csv")["BIC"], selection.table["BIC"])
    clusters = pd.read_csv(folder / "clusters.csv", dtype={"id": str})
    assert clusters["id"].equals(survey["id"])
    assert clusters["cluster"].equals(selection.best.predict())

    assert run("predict", folder / "model.json", "survey.csv")[1] == (folder / "clusters.csv").read_text()
    again = pd.read_csv(io.StringIO(run("predict", folder / "model.json", folder / "clusters.csv")[1]))
    assert again["new_cluster"].equals(again["cluster"])


def test_the_penguins_are_the_default(run, tmp_path):
    assert run("select")[0] == 0
    assert bm.load(tmp_path / "penguins-clusters" / "model.json").k == 3
    assert "differ by \u201csex\u201d" in html.unescape((tmp_path / "penguins-clusters" / "report.html").read_text())
    assert run("select", "--criterion", "BIC")[0] == 0
    assert bm.load(tmp_path / "penguins-clusters" / "model.json").k == 6
    assert run("select", "--k", "2", "--structure", "learned")[0] == 0
    assert bm.load(tmp_path / "penguins-clusters" / "model.json").structure.direct_effects


def test_further_analyses_reach_the_report(run, table, tmp_path):
    table.assign(y=np.sin(np.arange(300)), z=np.cos(np.arange(300))).to_csv("survey.csv", index=False)
    flags = "--posterior --blrt --calibrate --standard-errors --residuals --compare --predictors z --outcomes y"
    assert run("select", "survey.csv", "--k", "2-3", "--starts", "4", "--out", "out", *flags.split())[0] == 0
    page = (tmp_path / "out" / "report.html").read_text()
    for heading in (
        "Posterior checks",
        "Which criterion",
        "Profiles",
        "Residuals",
        "Other structures",
        "Covariates and",
    ):
        assert f"<h2>{heading}" in page
    assert pd.read_csv("out/three_step_tests.csv")["column"].unique().tolist() == ["z", "y"]
    assert run("select", "survey.csv", "--k", "2", "--out", "out", "--columns", "x1,x2,c1,c2")[0] == 0
    assert not (tmp_path / "out" / "blrt.csv").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("select nothing.csv", "no file 'nothing.csv'"),
        ("select survey.csv --k 8-1", "rising ranges"),
        ("select survey.csv --k 1-999", "limit is 50"),
        ("select survey.csv --types x1", "COLUMN=TYPE"),
        ("select survey.csv --exclude age", "no column 'age'"),
        ("select survey.csv --out survey.csv", "must be a folder"),
        ("select survey.csv --weights x1", "negative in rows"),
        ("predict survey.csv survey.csv", "not a bayesmix model"),
        ("predict model.json survey.csv --out ./survey.csv", "overwrite the input"),
    ],
)
def test_errors_are_plain_and_write_nothing(run, survey, tmp_path, arguments, message):
    code, _, error = run(*arguments.split())
    assert code == 2
    assert message in error
    assert [file.name for file in tmp_path.iterdir()] == ["survey.csv"]


def test_nothing_of_the_users_is_overwritten(run, table):
    table.to_csv("clusters.csv", index=False)
    assert "overwrite the input" in run("select", "clusters.csv", "--out", ".")[2]
    assert "no earlier result" in run("select", "--out", ".")[2]


def test_a_failure_leaves_the_last_result_whole(run, survey, tmp_path, monkeypatch):
    run("select", "survey.csv", "--k", "2", "--out", "out")
    before = {file: file.read_bytes() for file in (tmp_path / "out").iterdir()}

    def full_disk(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(bm.Fit, "save", full_disk)
    assert run("select", "survey.csv", "--k", "3", "--out", "out")[0] == 1
    assert {file: file.read_bytes() for file in (tmp_path / "out").iterdir()} == before


@pytest.mark.parametrize(
    ("file", "left_out"),
    [
        ("penguins_raw.csv", {"Sample Number", "Region", "Stage", "Individual ID", "Date Egg", "Comments"}),
        ("electric.sav", {"CASEID"}),
        ("cmc.csv", set()),
        ("heart.csv", set()),
    ],
)
def test_real_files_need_no_options(run, reference, tmp_path, file, left_out):
    assert run("select", reference / file, "--out", "out")[0] == 0
    fit = bm.load(tmp_path / "out" / "model.json")
    assert dict(fit.schema.left_out).keys() == left_out
    assert fit.k > 1
    assert fit.schema.types.get("CGT58", "hurdle") == "hurdle"  # cigarettes a day


def test_a_refused_analysis_costs_nothing_else(run, table, tmp_path):
    table.assign(w=np.arange(300) % 3 + 1).to_csv("survey.csv", index=False)
    code, _, error = run("select", "survey.csv", "--k", "2-3", "--weights", "w", "--blrt", "--out", "out")
    assert code == 3
    assert "survey weights" in error
    assert "blrt step was not run" in (tmp_path / "out" / "report.html").read_text()


def test_predict_names_odd_rows(run, survey, selection):
    selection.best.save("model.json")
    survey.assign(x1=survey["x1"].mask(survey.index == 2, 999)).reindex(range(301)).assign(id="a").to_csv(
        "new.csv", index=False
    )
    error = run("predict", "model.json", "new.csv")[2]
    assert "Rows 302 have none" in error
    assert "rows 4, 'x1' is far" in error


def test_one_k_is_not_called_a_choice(run, survey, tmp_path):
    printed = run("select", "survey.csv", "--k", "4", "--out", "out")[1]
    for text in (printed, (tmp_path / "out" / "report.html").read_text()):
        assert "K = 4 is the only K fitted" in text
        assert not re.search("chooses|chosen|choice|K = 4: ", text)


@pytest.mark.parametrize("locked", [".", "profiles.csv"])
def test_an_output_that_cannot_be_written_is_found_first(run, survey, tmp_path, monkeypatch, locked):
    run("select", "survey.csv", "--k", "2", "--out", "out")
    (tmp_path / "out" / locked).chmod(0o555)
    monkeypatch.setattr("bayesmix.fitting.estimation.specify", lambda *_, **__: pytest.fail("The fit began."))
    code, _, error = run("select", "survey.csv", "--out", "out")
    assert (code, "read-only" in error) == (2, True)


def test_the_output_has_the_cells_as_they_were(run, tmp_path):
    rows = [["id", "region", "price", "note", "q"]]
    for i in range(40):
        rows.append(
            [f"{i:03}", ["EU", "NA", "N/A"][i % 3], f"-{i},50 €", ["a\rb", "1.10", " x", ""][i % 4], "01"[i % 2]]
        )
    rows.append(["040", "", "", "", ""])
    with (tmp_path / "in.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=";", quoting=csv.QUOTE_ALL).writerows(rows)
    assert run("select", "in.csv", "--k", "2", "--columns", "region:price,q", "--out", "out")[0] == 0
    assert run("predict", "out/model.json", "in.csv", "--out", "scored.csv")[0] == 0
    bm.report.write(bm.select(bm.read_table("in.csv"), 2, columns=["region", "price", "q"]), "python")
    for name in ("out/clusters.csv", "scored.csv", "python/clusters.csv"):
        with (tmp_path / name).open(newline="", encoding="utf-8") as file:
            written = list(csv.reader(file))
        assert [row[:5] for row in written] == rows
        assert [row[5] == "" for row in written[1:]] == [False] * 40 + [True]


def test_ranges_levels_and_a_file_without_a_header(run, table):
    table.to_csv("data.dat", sep=" ", header=False, index=False)
    options = "--header 0 --names a,b,q1,q2 --k 2 --columns b:q2 --levels q1:q2=5,4 --missing=-99 --out out"
    printed = run("select", "data.dat", *options.split())[1]
    assert [column.levels for column in bm.load("out/model.json").schema.columns] == [(), *[(5, 4, 1, 2, 3)] * 2]
    assert printed.count("occurs nowhere") == 1


def test_structures_reach_the_model_the_files_and_new_rows(run, survey, tmp_path):
    survey.assign(pay=np.exp(survey["x1"]), x1=survey["x1"] + np.sin(survey.index)).to_csv("survey.csv", index=False)
    stated = ["--direct-effects", "c1=x1,x2", "--direct-effects", "c1,c2", "--transforms", "pay=LOG", "--common", "c1"]
    code, printed, _ = run("select", "survey.csv", "--k", "2", "--starts", "2", "--noise", *stated, "--out", "out")
    structure = bm.load("out/model.json").structure
    assert (code, structure) == (
        0,
        bm.Structure("varying", (), [("c1", "x1"), ("c1", "x2"), ("c1", "c2")], {"pay": "log"}, True, ["c1"]),
    )
    assert "'pay' is normal after a logarithm" in printed
    assert "flat component of noise" in (tmp_path / "out" / "report.html").read_text()
    survey[:2].assign(pay=1.0, x2=[0, 1e5]).to_csv("new.csv", index=False)
    scored = pd.read_csv(io.StringIO(run("predict", "out/model.json", "new.csv")[1])).iloc[1]
    assert (np.isnan(scored["cluster"]), scored["probability_noise"]) == (True, 1)
    assert "--direct-effects takes" in run("select", "survey.csv", "--direct-effects", "c1,x1,x2")[2]
