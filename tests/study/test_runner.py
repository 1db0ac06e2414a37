import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest

import bayesmix as bm

STUDIES = Path(__file__).parents[2] / "studies"
DESIGN = bm.study.Design({"n": 200, "k": [2, 3], "n_normal": 2, "n_categorical": 2, "separation": "ill"}, 6)
OPTIONS = {"k": range(1, 5), "starts": 8, "progress": False}


def here(design=DESIGN, *selectors, **options):
    with ThreadPoolExecutor(1) as executor:
        return bm.study.run(design, *selectors, executor=executor, **OPTIONS | options)


@pytest.fixture(scope="module")
def serial():
    return here().table


def test_workers_and_batches_change_nothing(serial):
    assert bm.study.run(DESIGN, workers=2, batch=2, **OPTIONS).table.equals(serial)


def test_a_data_set_does_not_depend_on_the_design(serial):
    part = here(bm.study.Design(DESIGN.factors | {"k": 3}, 2)).table
    assert part.equals(serial.query("k == 3 and replication <= 2").reset_index(drop=True))
    assert not here(seed=1).table.equals(serial)


def test_resuming_after_a_torn_line(serial, tmp_path):
    here(out=tmp_path)
    lines = (tmp_path / "results.jsonl").read_text().splitlines(keepends=True)
    (tmp_path / "results.jsonl").write_text("".join(lines[:5]) + lines[5][:40])
    assert len(bm.study.load(tmp_path).records) == 5
    assert here(out=tmp_path).table.equals(serial)
    assert (tmp_path / "results.jsonl").read_text() == "".join(lines)


@pytest.mark.parametrize(
    "change",
    [
        {"seed": 1},
        {"starts": 9},
        {"prior": bm.Prior()},
        {"variance": "equal"},
        {"selectors": {"mine": lambda s: s.by("AIC").k}},
    ],
)
def test_other_settings_are_refused(tmp_path, change):
    small, selectors = bm.study.Design(DESIGN.factors, 1), {"mine": lambda s: s.by("BIC").k}
    here(small, selectors=selectors, out=tmp_path)
    with pytest.raises(bm.DataError, match="other settings"):
        here(small, **{"selectors": selectors, "out": tmp_path} | change)


SMALL = bm.study.Design(DESIGN.factors, 2)


def drop_last_data_sets(folder, kept):
    lines = (folder / "results.jsonl").read_text().splitlines(keepends=True)
    (folder / "results.jsonl").write_text("".join(lines[:kept]))


def test_selectors_are_matched_by_name(tmp_path):
    selectors = {"one": lambda _: 1, "three": lambda _: 3}
    here(SMALL, selectors, out=tmp_path)
    drop_last_data_sets(tmp_path, 2)
    for results in (here(SMALL, dict(reversed(selectors.items())), out=tmp_path), bm.study.load(tmp_path)):
        assert results.chosen[["one", "three"]].to_numpy().tolist() == [[1, 3]] * 4


PROGRAM = """
import bayesmix as bm
LIMIT = 1000
class Rule:
    floor = 1
    def __call__(self, k):
        return max(k, self.floor)
def helper(k):
    return k if k < LIMIT else 0
def make(spare=100):
    def selector(selection, rule=Rule(), most=200):
        return min(rule(helper(selection.best.k)), spare + 300, most)
    return selector
selector = make()
def generate(rng, **cell):
    return bm.study.generate(rng, **cell).head(500)
"""


@pytest.mark.parametrize(
    "edit",
    [
        ("1000", "999"),
        ("floor = 1", "floor = 0"),
        ("k < L", "k <= L"),
        ("=100", "=99"),
        ("200", "199"),
        ("+ 3", "* 3"),
        ("500", "499"),
    ],
)
def test_a_change_of_code_is_refused_even_if_no_stored_result_shows_it(tmp_path, edit):
    def run(program):
        exec(program, names := {"__name__": "mine"})
        return here(bm.study.Design(DESIGN.factors, 1, names["generate"]), [names["selector"]], out=tmp_path).table

    assert run(PROGRAM).equals(run("# moved down\n" + PROGRAM))
    with pytest.raises(bm.DataError, match=r"(generator|selector 'selector') has changed"):
        run(PROGRAM.replace(*edit))


def test_a_change_of_the_package_is_refused(tmp_path, monkeypatch):
    here(SMALL, out=tmp_path)
    monkeypatch.setattr("bayesmix.study.fingerprints.of_package", lambda: "another")
    with pytest.raises(bm.DataError, match="bayesmix has changed"):
        here(SMALL, out=tmp_path)


def test_a_change_outside_the_code_is_refused(tmp_path):
    def generate(rng, **cell):
        return bm.study.generate(rng, **cell)[: int((tmp_path / "rows").read_text())]

    (tmp_path / "rows").write_text("200")
    here(design := bm.study.Design(DESIGN.factors, 1, generate), ["BIC"], out=tmp_path)
    (tmp_path / "rows").write_text("199")
    with pytest.raises(bm.DataError, match="now gives other results"):
        here(design, ["BIC"], out=tmp_path)


def test_a_failed_data_set_is_tried_again(tmp_path):
    calls = []

    def generate(rng, **cell):
        calls.append(cell["k"])
        if cell["k"] == 3 and not (tmp_path / "mended").exists():
            raise MemoryError
        return bm.study.generate(rng, **cell)

    design = bm.study.Design(DESIGN.factors, 2, generate)
    assert here(design, ["BIC"], out=tmp_path).table["chosen"].isna().sum() == 2
    (tmp_path / "mended").touch()
    assert here(design, ["BIC"], out=tmp_path).table["error"].isna().all()
    assert calls[4:] == [2, 3, 3]  # one that was finished, as a check
    assert bm.study.load(tmp_path).table.equals(here(SMALL, ["BIC"]).table.drop(columns="ari"))


def test_a_measure_overwrites_nothing():
    results = here(
        SMALL, {"one": lambda _: (1, dict.fromkeys(["k", "n", "chosen", "replication", "error", "measure_k"], 1))}
    )
    assert results.rates()["rate"]["one"] == 0
    assert results.table["n"].unique().tolist() == [200]
    assert results.table.filter(like="measure_").to_numpy().tolist() == [[1] * 6] * 4


@pytest.mark.parametrize("damage", ["{oops", "[1, 2]"])
def test_a_damaged_line_is_named(tmp_path, damage):
    here(SMALL, out=tmp_path)
    lines = (tmp_path / "results.jsonl").read_text().splitlines()
    (tmp_path / "results.jsonl").write_text("\n".join([*lines[:2], damage, *lines[3:], ""]))
    with pytest.raises(bm.DataError, match="Line 3 of"):
        bm.study.load(tmp_path)


def test_released_studies_open_and_do_not_resume(tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "stored" / "format1", tmp_path, dirs_exist_ok=True)
    assert bm.study.load(tmp_path).chosen[["BIC", "AIC", "SABIC"]].to_numpy().tolist() == [[1, 3, 3], [1, 2, 2]]
    assert bm.study.load(tmp_path).chosen.filter(["L", "MML"]).notna().all().to_dict() == {"MML": True}
    with pytest.raises(bm.DataError, match="an earlier release"):
        here(bm.study.Design(DESIGN.factors | {"k": 2}, 2), out=tmp_path)


def test_a_study_kept_as_its_table_of_choices_opens(tmp_path):
    results = here(SMALL, ["BIC", "L"], out=tmp_path)
    results.table.drop(columns=["error", "ari"]).to_csv(tmp_path / "choices.csv.gz", index=False)
    (tmp_path / "results.jsonl").unlink()
    assert bm.study.load(tmp_path).chosen.equals(results.chosen)


def test_failures_are_rows():
    results = here(
        bm.study.Design(DESIGN.factors | {"k": 2, "separation": ["well", 7]}, 1),
        {"BIC": "bic", "broken": lambda s: 1 // 0},
    )
    assert results.table["error"].str.split(":").str[0].fillna("").tolist() == [
        "",
        "ZeroDivisionError",
        "DataError",
        "DataError",
    ]
    assert results.rates()["rate"].to_dict() == {"BIC": 0.5, "broken": 0.0}


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def finished(folder):
    return (folder / "results.jsonl").read_bytes().count(b"\n") if (folder / "results.jsonl").exists() else 0


def test_a_dask_cluster_survives_a_killed_worker(serial, tmp_path):
    distributed = pytest.importorskip("distributed")

    def slow_bic(selection):
        time.sleep(0.3)
        return selection.by("BIC").k

    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(**options) as cluster, ThreadPoolExecutor(1) as side:

        def kill_one():
            wait_for(lambda: finished(tmp_path) >= 2)
            os.kill(cluster.workers[0].pid, signal.SIGKILL)
            return finished(tmp_path)

        killed = side.submit(kill_one)
        with bm.study.pool(scheduler=cluster.scheduler_address) as executor:
            results = bm.study.run(DESIGN, {"BIC": slow_bic}, out=tmp_path, executor=executor, **OPTIONS)
    assert killed.result() < 12
    assert results.table.equals(serial.query("criterion == 'BIC'").reset_index(drop=True))


@pytest.mark.long
def test_the_script_killed_and_resumed_gives_the_same_choices(tmp_path):
    def command(name, workers):
        return [sys.executable, STUDIES / "fonseca2018.py", "--quick", "--out", tmp_path / name, "--workers", workers]

    whole = subprocess.run(command("whole", "2"), capture_output=True, text=True, check=True)
    with subprocess.Popen(command("broken", "1"), stderr=subprocess.DEVNULL, start_new_session=True) as process:
        wait_for(lambda: finished(tmp_path / "broken") >= 3)
        os.killpg(process.pid, signal.SIGKILL)
    assert finished(tmp_path / "broken") < 24
    subprocess.run(command("broken", "1"), capture_output=True, check=True)

    choices = pd.read_csv(tmp_path / "whole" / "choices.csv")
    assert choices.equals(pd.read_csv(tmp_path / "broken" / "choices.csv"))
    assert list(choices) == ["n", "k", "n_normal", "n_categorical", "separation", "replication", "criterion", "chosen"]
    rate = 100 * choices.query("criterion == 'BIC'").eval("chosen == k").mean()
    row = pd.read_csv(tmp_path / "whole" / "table3.csv").query("level == 'fit' and criterion == 'BIC'").iloc[0]
    assert (row["percent"], row["published"]) == (pytest.approx(rate, abs=0.01), 48)
    assert f"{rate:.1f}" in whole.stdout
    assert len(list((tmp_path / "whole").glob("*.png"))) == 4

    refused = subprocess.run([*command("whole", "1"), "--seed", "1"], capture_output=True, text=True)
    assert refused.returncode == 1
    assert refused.stderr.startswith("Error:")


@pytest.mark.long
def test_the_robustness_script(tmp_path):
    command = [sys.executable, STUDIES / "robustness.py", "--only", "n = 100", "--data-sets", "1", "--out", tmp_path]
    subprocess.run(command, capture_output=True, check=True)
    rates = pd.read_csv(tmp_path / "rates.csv")
    assert (rates["data_sets"] == 24).all()
    assert bm.study.load(tmp_path).rates(outcome="ari")["rate"].tolist() == pytest.approx(
        rates["ari"].tolist(), abs=1e-4
    )
    assert rates[["rate", "underfit", "overfit"]].sum(axis=1).tolist() == pytest.approx([1] * len(rates), abs=1e-3)
