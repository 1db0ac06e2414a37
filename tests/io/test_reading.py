import json

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayesmix as bm
from bayesmix.io import dtypes
from bayesmix.table.numbers import Marks
from bayesmix.table.source import Written

CLEAN = pd.DataFrame(
    {
        "code": [f"00{i}" for i in range(12)],
        "città": ["Zürich", "None", "Genève, GE"] * 4,
        "income": np.linspace(950.25, 12000.5, 12).round(2),
        "age": [31, np.nan, *range(40, 70, 3)],
        "score": [1, 2, 3] * 4,
    }
)
TEXT = CLEAN.to_csv(index=False)
HEADER, BODY = TEXT.split("\n", 1)


def read(tmp_path, content, name="table.csv", **options):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return bm.read_table(tmp_path / name, **options)


SAME = {
    "plain": TEXT,
    "semicolons and decimal commas": CLEAN.to_csv(index=False, sep=";", decimal=","),
    "tabs and decimal commas": CLEAN.to_csv(index=False, sep="\t", decimal=","),
    "bars": CLEAN.to_csv(index=False, sep="|"),
    "separator hint": "sep=;\n" + CLEAN.to_csv(index=False, sep=";"),
    "byte-order mark": TEXT.encode("utf-8-sig"),
    "UTF-16": TEXT.encode("utf-16"),
    "Windows": TEXT.replace("\n", "\r\n").encode("cp1252"),
    "old Mac line ends": TEXT.replace("\n", "\r"),
    "empty rows": f"\n{HEADER}\n,,,,\n{BODY}\n\n",
    "title": f"Survey of 2026\nExported,1/2/2026\n\n{TEXT}",
    "padded title": f"Survey of 2026,,,,\n{TEXT}",
    "units": f"{HEADER}\n,,francs,years,points\n{BODY}",
    "header twice": f"{HEADER}\n{BODY}{HEADER}\n",
    "total and footnote": f"{TEXT}Total,,77704.5,566,24\nSource: our survey,,,,\n",
    "trailing separators": TEXT.replace("\n", ",\n"),
    "currency": CLEAN.assign(income=CLEAN["income"].map("${:,.2f}".format)).to_csv(index=False),
    **{
        f"missing as {token}": CLEAN.to_csv(index=False, na_rep=token) for token in ("NA", "N/A", ".", "#N/A", " ", "-")
    },
}


@pytest.mark.parametrize("way", SAME)
def test_ways_of_saving_text(tmp_path, way):
    pd.testing.assert_frame_equal(read(tmp_path, SAME[way]), CLEAN)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        (HEADER, "no rows of data"),
        (BODY, "looks like data"),
        (b"\x00\x01\x02" * 20, "not text"),
        (TEXT.replace("score", "age"), "'age' more than once"),
        (TEXT.replace('"Genève, GE"', "Genève, GE", 1), "Rows 4 have more cells"),
        (TEXT.replace(",31.0,1", ",1"), "Rows 2 have fewer cells"),
        (TEXT.replace("None", '"None', 1), "quotation mark"),
        ("a;b\n1.250;x\n950;y\n", "decimals or thousands"),
        ("a b\n1 2\n3 4\n", "separated by spaces"),
    ],
)
def test_faults_are_named(tmp_path, content, message):
    with pytest.raises(bm.DataError, match=message):
        read(tmp_path, content)


def test_the_decimal_mark_reaches_a_column_with_words(tmp_path):
    assert read(tmp_path, "a;b\n1.250;0,5\n950;1,5\nrefused;2\n")["a"].tolist() == ["1250", "950", "refused"]


@pytest.mark.parametrize("suffix", ["xlsx", "sav", "dta", "parquet"])
def test_damaged_files(tmp_path, suffix):
    with pytest.raises(bm.DataError, match="cannot be read"):
        read(tmp_path, TEXT, f"table.{suffix}")


def test_workbooks(tmp_path):
    path = tmp_path / "table.XLSX"
    with pd.ExcelWriter(path, engine="openpyxl") as book:
        pd.DataFrame({"About": ["A survey"]}).to_excel(book, sheet_name="Cover", index=False)
        CLEAN.to_excel(book, sheet_name="Data", index=False, startrow=3, startcol=1)
    pd.testing.assert_frame_equal(bm.read_table(path), CLEAN)
    assert bm.read_table(path, row_numbers=True).index[0] == 5
    with pd.ExcelWriter(path, engine="openpyxl", mode="a") as book:
        CLEAN[:8].to_excel(book, sheet_name="Later", index=False)
    with pytest.raises(bm.DataError, match="'Data', 'Later'"):
        bm.read_table(path)
    assert len(bm.read_table(path, sheet="Later")) == 8


@pytest.mark.parametrize("suffix", ["sav", "dta"])
def test_value_labels_keep_their_order_and_missing_codes_go(tmp_path, suffix):
    labels, path = {"rating": {1: "low", 2: "mid", 3: "high"}}, str(tmp_path / f"table.{suffix}")
    if suffix == "sav":
        pyreadstat.write_sav(
            pd.DataFrame({"rating": [3, 1, 9, 2]}), path, variable_value_labels=labels, missing_ranges={"rating": [9]}
        )
    else:
        pyreadstat.write_dta(
            pd.DataFrame({"rating": [3, 1, "a", 2]}),
            path,
            variable_value_labels=labels,
            missing_user_values={"rating": ["a"]},
        )
    frame = bm.read_table(path)
    assert frame["rating"].cat.codes.tolist() == [2, 0, -1, 1]
    assert bm.fit(frame, 1).profiles.loc["rating"].index.tolist() == ["low", "mid", "high"]


def test_parquet_keeps_categories_and_a_named_index(tmp_path):
    frame = CLEAN.astype({"città": pd.CategoricalDtype(["Zürich", "None", "Genève, GE"], ordered=True)})
    frame.set_index("code").to_parquet(tmp_path / "table.parquet")
    pd.testing.assert_frame_equal(bm.read_table(tmp_path / "table.parquet"), frame)


@pytest.mark.parametrize("number", range(3))
def test_reference_files(reference, number):
    expected = json.loads((reference / "readers.json").read_bytes())[number]
    frame = bm.read_table(reference / expected["file"])
    assert frame.shape == (expected["n_rows"], expected["n_columns"])
    assert frame.isna().sum().loc[lambda count: count > 0].to_dict() == expected["missing"]
    for name, counts in expected.get("counts", {}).items():
        assert frame[name].value_counts().to_dict() == counts


def test_question_texts_under_the_header_of_a_table_of_labels(tmp_path):
    answers = "Agree,Never\nDisagree,Often\nAgree,Often\n" * 10
    frame = read(tmp_path, f"Q1,Q2\nI like my job,I work late\nQID1,QID2\n{answers}")
    assert frame.equals(read(tmp_path, f"Q1,Q2\n{answers}"))
    assert "row 2 (a further header); row 3" in frame.attrs["notes"][0]


def test_names_that_look_like_data(tmp_path):
    assert read(tmp_path, "1.1,2.1\n3,4\n5,4\n", header=1).columns.tolist() == ["1.1", "2.1"]


def test_one_column_with_decimal_commas(tmp_path):
    assert read(tmp_path, "weight\n75,1\n68\n70,25\n")["weight"].tolist() == [75.1, 68, 70.25]


CELLS = [
    "",
    "NA",
    "na",
    "0",
    "1",
    "2",
    "007",
    "1.5",
    "1.000",
    "1,000",
    "-3",
    "+4",
    "1e3",
    " 2",
    "x",
    "yes",
    "No ",
    "inf",
]


@given(st.lists(st.sampled_from([*CELLS, "nan", "N/A", "12345678901234567", "5%"]), min_size=1, max_size=6), st.data())
@settings(max_examples=300)
def test_the_short_cuts_for_plain_columns_change_nothing(cells, data):
    marks = data.draw(st.sampled_from([Marks(), Marks("."), Marks(",", "the file"), Marks(doubts_point=True)]))
    column = Written(pd.Series(cells, dtype=str, name="a"), marks)

    def outcome(rule):
        try:
            return pd.Series(rule(column), name="a")
        except bm.DataError as error:
            return pd.Series([str(error)])

    pd.testing.assert_series_equal(outcome(dtypes.typed), outcome(dtypes._by_every_rule))
