"""SPSS, Stata, SAS and Parquet files."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest

import bayesmix as bm
from bayesmix.report.spreadsheets import to_csv, with_clusters

X = np.sin(np.arange(200))
LIKERT = {-1: "Don't know", 1: "Never", 2: "Sometimes", 3: "Always"}


@pytest.fixture(params=["sav", "dta"])
def labelled(request, tmp_path):
    def read(codes, labels):
        path, frame = tmp_path / f"table.{request.param}", pd.DataFrame({"v": codes, "x": X[: len(codes)]})
        getattr(pyreadstat, f"write_{request.param}")(frame, str(path), variable_value_labels={"v": labels})
        return bm.read_table(path)

    return read


@pytest.mark.parametrize("missing", [[-1], ["don't know"], {"v": -1}])
def test_a_code_and_its_label_both_match(labelled, tmp_path, missing):
    frame = labelled(np.resize([-1, 1, 2, 3], 200), LIKERT)
    fit = bm.fit(frame.sample(frac=0.9, random_state=0, ignore_index=True), 1, missing=missing)
    assert (fit.schema.columns[0].levels, fit.notes) == (("Never", "Sometimes", "Always"), [])
    fit.save(tmp_path / "model.json")
    for cells in (frame["v"][:4], [-1, 1, 2, 3], [*LIKERT.values()]):
        read = bm.load(tmp_path / "model.json").schema.encode(pd.DataFrame({"v": cells, "x": 0.0}))[0]
        np.testing.assert_array_equal(read, [np.nan, 0, 1, 2])


def test_an_undeclared_labelled_code_stops_the_fit(labelled):
    with pytest.raises(bm.DataError, match=r"has -9 \(Refused\)"):
        bm.fit(labelled(np.resize([-9, 1, 2, 3], 200), LIKERT | {-9: "Refused"}), 1)


@pytest.mark.parametrize(
    ("codes", "labels"),
    [
        (np.arange(200) * 7 % 72 + 18, {age: str(age) for age in range(18, 89)} | {89: "89 or older"}),
        (np.arange(200) * 3 % 11, {0: "Not at all", 10: "Completely"}),
    ],
)
def test_labelled_numbers_are_numbers_in_any_batch(labelled, codes, labels):
    fit = bm.fit(labelled(codes, labels), 1)
    assert fit.profiles.loc[("v", "mean"), 1] == pytest.approx(codes.mean())
    batch = [min(labels), max(labels), codes[5]]
    assert fit.schema.encode(labelled(batch, labels))[0].tolist() == batch


def test_a_labelled_scale_can_be_declared_numeric(labelled):
    fit = bm.fit(labelled(np.resize([1, 2, 3, 3], 200), LIKERT), 1, types={"v": "normal"})
    assert fit.profiles.loc[("v", "mean"), 1] == pytest.approx(2.25)


@pytest.mark.parametrize(
    ("suffix", "display", "number", "date"),
    [
        ("dta", "%tdDD/NN/CCYY", 20090, "2015-01-02"),
        ("dta", "%tm", 660, "2015-01-01"),
        ("dta", "%tq", 221, "2015-04-01"),
        ("dta", "%tcDDmonCCYY_HH:MM", 20090 * 86_400_000, "2015-01-02"),
        ("sav", "MOYR8", 13_639_449_600, "2015-01-01"),
        ("sav", "QYR6", 13_639_449_600, "2015-01-01"),
        ("xpt", "MONYY7", 20090, "2015-01-02"),
    ],
)
def test_dates_in_any_display_format(tmp_path, suffix, display, number, date):
    write = getattr(pyreadstat, f"write_{suffix.replace('xpt', 'xport')}")
    path, frame = tmp_path / f"table.{suffix}", pd.DataFrame({"v": number + np.arange(200.0) ** 2 % 97, "x": X})
    write(frame, str(path), variable_format={"v": display})
    frame = bm.read_table(path)
    assert pd.Timestamp(frame["v"][0]) == pd.Timestamp(date)
    assert dict(bm.fit(frame, 1).schema.left_out) == {"v": "a date or time"}


def test_sas_transport_files(tmp_path):
    frame = pd.DataFrame({"x": X, "sex": np.resize(["F", "M", ""], 200)})
    pyreadstat.write_xport(frame, str(tmp_path / "table.xpt"))
    pd.testing.assert_frame_equal(bm.read_table(tmp_path / "table.xpt"), frame.replace("", np.nan))


def test_the_encoding_of_an_old_stata_file(tmp_path):
    path = tmp_path / "table.dta"
    pyreadstat.write_dta(
        pd.DataFrame({"v": [0, 1]}), str(path), version=13, variable_value_labels={"v": {0: "nö", 1: "ja"}}
    )
    with pytest.raises(bm.DataError, match="`encoding`"):
        bm.read_table(path)
    assert bm.read_table(path, encoding="utf-8")["v"].tolist() == ["nö", "ja"]


def test_parquet_cells_come_back_whole(tmp_path):
    ids = [None, *range(10**18 + 1, 10**18 + 200)]
    columns = {
        "key": ids,
        "tags": [[row, 1] for row in range(200)],
        "price": [Decimal(f"{x:.2f}") for x in X],
        "x": X**2,
    }
    pq.write_table(pa.table(columns), tmp_path / "table.parquet")
    selection = bm.select(bm.read_table(tmp_path / "table.parquet"), 1)
    assert selection.schema.types == {"price": "normal", "x": "normal"}
    bm.report.write(selection, tmp_path)
    written = pd.read_csv(tmp_path / "clusters.csv", dtype=str)
    for name in ("key", "tags", "price"):
        assert written[name][1:].tolist() == [str(cell) for cell in columns[name][1:]]


@pytest.mark.parametrize(
    "index", [np.arange(200) ** 2, pd.MultiIndex.from_arrays([np.arange(200) % 3, np.arange(200) ** 2])]
)
def test_an_unnamed_index_is_kept_and_not_modelled(tmp_path, index):
    pd.DataFrame({"x": X}, index).astype("double[pyarrow]").to_parquet(tmp_path / "table.parquet")
    frame = bm.read_table(tmp_path / "table.parquet")
    assert frame.iloc[:, -2].tolist() == (np.arange(200) ** 2).tolist()
    assert bm.fit(frame, 1).schema.types == {"x": "normal"}


def test_a_model_keeps_spss_s_missing_codes(tmp_path):
    frame = pd.DataFrame({"age": np.where(X > 0.9, 999, 50 + 20 * X), "x": X**2})
    pyreadstat.write_sav(frame, str(tmp_path / "table.sav"), missing_ranges={"age": [{"lo": 997, "hi": 999}]})
    fit = bm.fit(bm.read_table(tmp_path / "table.sav"), 1)
    assert np.isnan(fit.schema.encode(frame)[0]).tolist() == (X > 0.9).tolist()


def test_stata_s_whole_numbers_stay_numbers_with_a_cell_missing(tmp_path):
    ages = pd.array([*range(18, 90), 40, 30, 40, None], "Int16")
    frame = pd.DataFrame({"age": ages, "month": ages + 600})
    formats = {"variable_format": {"month": "%tm"}, "variable_value_labels": {"age": {89: "89 or older"}}}
    pyreadstat.write_dta(frame, str(tmp_path / "table.dta"), **formats)
    assert bm.fit(bm.read_table(tmp_path / "table.dta"), 1).schema.types == {"age": "normal"}


def test_spss_s_missing_answers_are_given_back(tmp_path):
    frame = pd.DataFrame(
        {"q": np.resize([1, 2, 8, 9, np.nan], 200), "pay": np.r_[-500, 40, 50 + X[2:]], "s": ["NR", "a", "b", "a"] * 50}
    )
    pyreadstat.write_sav(
        frame,
        str(tmp_path / "table.sav"),
        variable_value_labels={"q": {1: "yes", 2: "no", 8: "Refused"}},
        missing_ranges={"q": [8, 9], "pay": [{"lo": -np.inf, "hi": -1}], "s": ["NR"]},
    )
    table = bm.read_table(tmp_path / "table.sav")
    fit = bm.fit(table, 2)
    (tmp_path / "out.csv").write_text(to_csv(with_clusters(fit, table), index=False))
    text = pd.read_csv(tmp_path / "out.csv", dtype=str).fillna("")
    assert text["q"][:5].tolist() == ["yes", "no", "Refused", "9", ""]
    assert text.loc[:1, ["pay", "s"]].to_numpy().tolist() == [["-500", "NR"], ["40", "a"]]
    assert with_clusters(fit, table.iloc[[3, 2]])["q"].tolist() == ["9", "Refused"]
    np.testing.assert_allclose(fit.predict_proba(bm.read_table(tmp_path / "out.csv")), fit.predict_proba(table))
