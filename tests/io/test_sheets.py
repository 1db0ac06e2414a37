"""Which rows of a text file or a workbook are data, and what their cells hold."""

import numpy as np
import openpyxl
import pandas as pd
import pytest

import bayesmix as bm

RNG = np.random.default_rng(0)
NUMBERS = "".join(f"{row % 7 + 0.5},{row % 3}\n" for row in range(30))
LABELS = "Agree,Never\nDisagree,Often\nAgree,Often\n" * 10


@pytest.fixture
def read(tmp_path):
    def of_content(content, name="table.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return bm.read_table(tmp_path / name, **options)

    return of_content


@pytest.mark.parametrize(
    "rows",
    [
        "Agree,Never\n",
        "Agree,Never\nDisagree,Often\n",
        "4+,4+\n1,2\n2,1\n",
        "Unsure,Twice\n" + LABELS,
        "refused,don't know\n" + NUMBERS,
        LABELS + "Average,Never\n",
        LABELS + "Very good,\n",
        LABELS + "Total,Never\n",
        "".join(f"{name},{age}\n" for name, age in zip(["Ann Lee", "Bo Chen", "Cy Diaz"], [31, 45, ""], strict=True)),
        "a,\n,b\na,b\n,b\n" * 3,
    ],
)
def test_a_row_that_could_be_data_is_kept(read, rows):
    assert len(read(f"a,b\n{rows}", header=1 if rows.startswith("a,") else None)) == rows.count("\n")


@pytest.mark.parametrize(
    ("content", "message", "keyword", "kept", "dropped"),
    [
        (f"a,b\nI like my job,I work very late\n{LABELS}", "Row 2 may hold the questions", "header", 1, (1, 2)),
        ("a,b\n" + "x,1\ny,2\n" * 15 + "Total,7\n", "Row 32 may be a total", "footer", 0, 1),
    ],
)
def test_a_row_that_only_the_user_can_judge(read, content, message, keyword, kept, dropped):
    with pytest.raises(bm.DataError, match=f"{message}.*`{keyword}`"):
        read(content)
    assert (len(read(content, **{keyword: kept})), len(read(content, **{keyword: dropped}))) == (31, 30)


@pytest.mark.parametrize("closing", ["Total,45", "Mean,1.5", "Source: our survey,", "\nAll figures are provisional,"])
def test_closing_rows_that_cannot_be_data(read, closing):
    assert len(read("a,b\n" + "x,1\ny,2\n" * 15 + closing)) == 30


QUALTRICS = pd.DataFrame(
    {
        "Status": 0,
        "Progress": RNG.choice([100, 60], 60),
        "Duration (in seconds)": RNG.integers(30, 900, 60),
        "LocationLatitude": RNG.normal(34, 1, 60),
        "Q1": RNG.integers(1, 3, 60),
        "Q2": RNG.choice(["1", "2", "1,5", "2,5"], 60),
    }
)


@pytest.mark.parametrize("rows", [1, 60])
def test_qualtrics(read, rows):
    headers = pd.DataFrame(
        [{name: f"About {name}" for name in QUALTRICS}, {n: f'{{"ImportId":"{n}"}}' for n in QUALTRICS}]
    )
    fit = bm.fit(read(pd.concat([headers, QUALTRICS]).to_csv(index=False)), 1)
    assert {column.name: column.levels for column in fit.schema.columns} == {
        "Q1": (1, 2),
        "Q2": ("1", "2", "1,5", "2,5"),
    }
    assert len(fit.predict(read(pd.concat([headers, QUALTRICS[:rows]]).to_csv(index=False)))) == rows


@pytest.mark.parametrize("marks", [["Bus", "Train", "Car"], ["1", "2", "3"]])
def test_surveymonkey(read, marks):
    ticked = RNG.random((40, 3)) < 0.5
    header = "Respondent ID,How do you travel?,,,Happy?\n,Bus,Train,Car,Response\n"
    rows = [
        f"{9000 + 7 * i},{','.join(np.where(row, marks, ''))},{'Yes' if i % 3 else 'No'}\n"
        for i, row in enumerate(ticked)
    ]
    frame = read(header + "".join(rows) + "9999,,,,\n")
    assert frame.columns.tolist()[1:] == [*(f"How do you travel?: {way}" for way in ("Bus", "Train", "Car")), "Happy?"]
    fit = bm.fit(frame, 1)
    np.testing.assert_allclose(fit.profiles.xs(True, level="parameter")[1], ticked.mean(0))
    assert fit.predict().isna().tolist() == [False] * 40 + [True]
    assert fit.schema.encode(read(header + rows[1]))[:3, 0].tolist() == ticked[1].tolist()


@pytest.mark.parametrize("names", [["a", "b", "c"], "a b c", "a, b, c"])
def test_a_file_without_a_header(read, names):
    content = (
        "      0.357      1.792      2.000\n     -0.656          *      1.000\n      1.430      3.696      2.000\n"
    )
    with pytest.raises(bm.DataError, match="0 as the `header`"):
        read(content, "mplus.dat")
    expected = pd.DataFrame({"a": [0.357, -0.656, 1.43], "b": [1.792, np.nan, 3.696], "c": [2, 1, 2]})
    pd.testing.assert_frame_equal(read(content, "mplus.dat", header=0, names=names), expected)
    with pytest.raises(bm.DataError, match="2 names, and the file has 3"):
        read(content, header=0, names=["a", "b"])


@pytest.mark.parametrize(
    ("words", "encoding"),
    [
        (["да", "нет"], "cp1251"),
        (["\u041c", "\u0416"], "cp1251"),
        (["mężczyzna", "kobieta"], "cp1250"),
        (["男", "女"], "gbk"),
        (["はい", "いいえ"], "cp932"),
    ],
)
def test_other_encodings_are_refused_until_named(read, words, encoding):
    content = f"a,b\n{words[0]},1\n{words[1]},2\n".encode(encoding)
    with pytest.raises(bm.DataError, match="`encoding`"):
        read(content)
    assert read(content, encoding=encoding)["a"].tolist() == words


@pytest.mark.parametrize("word", ["Zürich", "Москва", "Don\N{RIGHT SINGLE QUOTATION MARK}t"])
def test_a_stray_byte_in_utf_8(read, word):
    with pytest.raises(bm.DataError, match="`encoding`"):
        read(f"a,b\n{word},1\n".encode() + b"caf\xe9,2\n")


def test_windows_1252_is_shown(read):
    words = ["£40 a day", "ação", "Tromsø", "à la carte", "€€", "Hyvää päivää", "SÃO PAULO"]
    frame = read(("a,b\n" + "".join(f"{word},1\n" for word in words)).encode("cp1252"))
    assert frame["a"].tolist() == words
    assert "Windows-1252" in frame.attrs["notes"][0]


def test_quotation_marks_join_no_rows(read):
    cells = ["plain", '"big', "small", 'tall"', '"two\nlines"', '"so" good']
    frame = read("n\ta\tb\n" + "".join(f"{n}\t{cell}\tx\n" for n, cell in enumerate(cells)), "table.tsv")
    assert frame["a"].tolist() == [*cells[:4], "two\nlines", cells[5]]
    with pytest.raises(bm.DataError, match="Line 3 has a stray"):
        read("n,a,b\n" + "".join(f"{n},{cell},x\n" for n, cell in enumerate(cells[:4])))


def test_an_option_for_another_format_is_said(read):
    assert "`sheet` does not apply" in read(f"a,b\n{NUMBERS}", sheet="Data").attrs["notes"][0]


def test_a_unit_outlives_sorting_and_not_a_conversion(read):
    def weights(unit):
        return read("w,g\n" + "".join(f"{60 + row % 17} {unit},{row % 2}\n" for row in range(40)))

    fit, pounds = bm.fit(weights("kg"), 1), weights("lb")
    for batch in (pounds, pounds.sort_values("w", ignore_index=True)[:5]):
        with pytest.raises(bm.DataError, match="numbers in 'lb'"):
            fit.predict(batch)
    assert len(fit.predict(pounds.assign(w=pounds["w"] * 0.4536))) == 40


def test_a_dropped_column_does_not_travel_with_the_frame(read, tmp_path):
    frame = read("name,a\nSecret,1\nOther,2\n").drop(columns="name")
    frame.to_pickle(tmp_path / "pickle")
    frame.to_parquet(tmp_path / "parquet", compression=None)
    assert [b"Secret" in (tmp_path / file).read_bytes() for file in ("pickle", "parquet")] == [False, False]


@pytest.fixture
def book():
    book = openpyxl.Workbook()
    book.active.append(["site", "share", "x"])
    for row in range(20):
        book.active.append(["AB"[row // 10], (row + 3) / 100, 1.234 + row])
    return book


def saved(book, tmp_path):
    book.save(tmp_path / "table.xlsx")
    return bm.read_table(tmp_path / "table.xlsx")


def test_merged_cells_are_filled(book, tmp_path):
    book.active.merge_cells("A2:A11")
    book.active.merge_cells("A12:A21")
    assert saved(book, tmp_path)["site"].tolist() == ["A"] * 10 + ["B"] * 10


def test_a_hidden_sheet_is_not_the_table(book, tmp_path):
    lookup = book.create_sheet("Lookup")
    lookup.sheet_state = "hidden"
    for row in [["p", "q"], *RNG.random((400, 2)).tolist()]:
        lookup.append(row)
    assert saved(book, tmp_path).shape == (20, 3)
    assert bm.read_table(tmp_path / "table.xlsx", sheet="Lookup").shape == (400, 2)


def test_a_failed_formula_is_as_in_text(book, tmp_path):
    book.active["C4"], book.active["C5"] = "#DIV/0!", "#N/A"
    with pytest.raises(bm.DataError, match="'x' should hold numbers, but has '#DIV/0!' in rows 2\\."):
        bm.fit(saved(book, tmp_path), 1)


def test_a_percentage_is_the_same_number_as_in_text(book, tmp_path, read):
    for (cell,) in book.active["B2:B21"]:
        cell.number_format = "0%"
    frame, text = saved(book, tmp_path), read("share,x\n" + "".join(f"{row + 3}%,1\n" for row in range(20)))
    assert frame["share"].equals(text["share"])
    assert len(bm.fit(frame, 1, columns=["share"]).predict(text)) == 20


def test_a_stored_number_keeps_its_value_among_decimal_commas(book, tmp_path):
    book.active["C3"], book.active["C4"] = "2,5", "3,75"
    assert saved(book, tmp_path)["x"][:3].tolist() == [1.234, 2.5, 3.75]


@pytest.mark.parametrize(
    ("content", "names", "rows"),
    [
        (f"Study,ABC\nDate,2024-01-01\n\nx,y\n{NUMBERS}", "xy", 30),
        (f"Study ABC,Wave 2\n\nx,y\n{NUMBERS}", "xy", 30),
        (f"# site: A, B\nx,y\n{NUMBERS}", "xy", 30),
        (f"x,y\nkg,kg\n{NUMBERS}", "xy", 30),
        (f"x,y\nBDL,BDL\n{NUMBERS}", "xy", 31),
        (f"\ufeffx,y\n{NUMBERS}\ufeffx,y\n{NUMBERS}", "xy", 60),
        ("1,2,3\n" + "1,2,3\n3,1,2\n2,2,3\n" * 9, "123", 27),
        ("x,y\n" + "*,**\n***,****\n" * 9, "xy", 18),
        ('x,y,z\n1,F,"Fine.\nBut parking, food, and cost."\n2,M,ok\n', "xyz", 2),
        ('x\ty\tz\n1\tF\t"a\tb\nc"\n2\tM\tok\n', "xyz", 2),
        *(
            ("g,x\n" + "a,1\nb,2\n" * 15 + end, "gx", 30)
            for end in (",45", "All,45", "Total (n=30),45", "Mean,1.5\nStd Dev,0.5")
        ),
    ],
)
def test_the_table_among_other_rows(read, content, names, rows):
    frame = read(content)
    assert (list(frame), len(frame)) == (list(names), rows)


@pytest.mark.parametrize(
    "content",
    ["g,x,y\nUpstream,dry,dry\n" + "a,1.5,2\nb,2.5,3\n" * 9, "q1,q2,\nmaybe,rarely,late\n" + "no,often,\n" * 9],
)
def test_a_first_row_that_may_be_names_is_asked_about(read, content):
    with pytest.raises(bm.DataError, match="`header`"):
        read(content)
    assert len(read(content, header=1)) == content.count("\n") - 1


@pytest.mark.parametrize(
    ("content", "words"),
    [(f"a,b\nSmoking,Income\n{LABELS}", "No cell of row 2 recurs"), (f"a,b\n{LABELS}Subtotal,3\n{LABELS}", "Rows 32")],
)
def test_odd_rows_that_are_kept_get_a_note(read, content, words):
    assert words in read(content).attrs["notes"][0]


@pytest.mark.parametrize("form", ["3.1{:02}", "5,7{:02}", "{},5", "1.2{:02},25"])
@pytest.mark.parametrize("k", [1, 2])
def test_written_clusters_read_back_as_the_same_numbers(read, tmp_path, form, k):
    frame = read("a;b\n" + "".join(f"{form.format(row)};{row % 7},25\n" for row in range(40)), decimal=",")
    bm.report.write(bm.select(frame, k), tmp_path)
    assert bm.read_table(tmp_path / "clusters.csv")[["a", "b"]].equals(frame)


def test_an_answer_spelled_na_is_imputed_as_itself(read):
    frame = read("region,code\n" + "NA,01\nEU,03\nNA,03\n,\n" * 9 + "EU,\n")
    filled = bm.fit(frame, 1, levels={"region": ["NA"]}).impute()
    assert (filled["region"][0], filled["code"].iloc[-1]) == ("NA", "03")


def test_each_cell_has_its_own_percent_format(book, tmp_path):
    for (cell,) in book.active["B2:B15"]:
        cell.number_format = "0%"
    with pytest.raises(bm.DataError, match="'share' mixes percentages"):
        saved(book, tmp_path)


def test_merged_headings(book, tmp_path):
    sheet = book.active
    sheet.insert_rows(2)
    sheet["B2"], sheet["C2"], sheet["A12"] = 2019, 2020, "Wave two"
    sheet.merge_cells("B1:C1")
    sheet.merge_cells("A12:C12")
    frame = saved(book, tmp_path)
    assert (list(frame), len(frame), frame["site"].nunique()) == (["site", "share: 2019", "share: 2020"], 19, 2)


def test_surveymonkey_without_tick_boxes(read):
    frame = read("ID,Sex,Smokes\n,Response,Response\n" + "".join(f"{row},{'FM'[row % 2]},No\n" for row in range(40)))
    assert (list(frame), len(frame)) == (["ID", "Sex", "Smokes"], 40)


def test_spaces_between_decimal_commas(read):
    assert read("0,5 0,25 3\n1,5 2,75 4\n", header=0).to_numpy().tolist() == [[0.5, 0.25, 3], [1.5, 2.75, 4]]


def test_a_file_with_another_mark_than_the_models(read):
    fit = bm.fit(read("x;v\n" + "".join(f"{row},5;1,{row + 10}\n" for row in range(40))), 1)
    with pytest.raises(bm.DataError, match="'1,250' may separate decimals or thousands"):
        fit.predict(read('x,v\n0.5,"1,250"\n'))
    assert fit.impute(read('x,v\n0,"1,250"\n'))["v"].tolist() == [1.25]
