"""Columns that a table can be misread by, with what each must give."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bayesmix as bm
from bayesmix.fitting.specifying import specify
from bayesmix.table.prepare import prepare

N = 120
RNG = np.random.default_rng(1)
AGES, SCORES = RNG.integers(18, 80, N), RNG.integers(1, 6, N)


def beside_x(values, name="v"):
    return pd.DataFrame({"x": np.sin(np.arange(len(values))), name: values})


def column(values, name="v", **options):
    return prepare(beside_x(values, name), **options).schema.columns[1]


def with_code(values, code, rows=(3, 40, 77)):
    values = np.array(values, object if isinstance(values[0], str) else float)
    values[list(rows)] = code
    return values


def noted(result, *words):
    return any(all(word in note for word in words) for note in result.notes)


@pytest.mark.parametrize(
    ("values", "code"),
    [
        (SCORES, -9),
        (SCORES, -8),
        (SCORES, 99),
        (SCORES % 2, -99),
        (AGES, 999),
        (AGES, -1),
        (AGES, -55),
        (np.exp(10 + 2 * np.cos(np.arange(N) ** 2)).round() + np.arange(N) ** 2, -9),
        (np.where(AGES < 40, 0, AGES**2), -99),
        (AGES + 0.5, 999.9),
        (AGES * 1000, -9),
        (np.cos(np.arange(N)), -99),
        (np.where(SCORES > 2, "yes", "no"), "-99"),
    ],
)
def test_an_undeclared_code_stops_the_fit(values, code):
    data = beside_x(with_code(values, code))
    with pytest.raises(bm.DataError, match=rf"'v' has {code} in rows 3, 40, 77.*`missing`.*`types`"):
        prepare(data)
    assert np.isnan(prepare(data, missing=[code]).values[1]).sum() == 3
    assert not np.isnan(prepare(data, types={"v": "categorical"}).values).any()


def test_several_codes_are_named_together():
    with pytest.raises(bm.DataError, match="has -9, -8 in"):
        column(with_code(with_code(SCORES, -9), -8, [5]))


@pytest.mark.parametrize(
    "values",
    [
        SCORES - 3,
        -SCORES,
        SCORES % 2 * 2 - 1,
        RNG.integers(-9, 10, N),
        RNG.integers(60, 100, N),
        with_code(AGES, 999, [3]),
        [*AGES % 30 + 60, 95, 96, 97, 98, 99, 99],
        [*AGES % 27 + 3, -4, -6],
    ],
)
def test_scales_and_single_values_are_no_codes(values):
    assert not np.isnan(prepare(beside_x(values)).values).any()


@pytest.mark.parametrize(("code", "rows"), [(9, [3, 40]), (-1, [3, 40]), (-9, [3])])
def test_a_less_certain_code_among_five_points_gets_a_note(code, rows):
    assert noted(prepare(beside_x(with_code(SCORES, code, rows))), f"'v' has {code} in rows 3", "`missing`")


@pytest.mark.parametrize(
    "values", [np.float32(with_code(AGES, 999.9)), np.float32(with_code(AGES, 999.9)).astype(float)]
)
def test_a_fractional_code_in_float32(values):
    assert np.isnan(prepare(beside_x(values), missing=[999.9]).values[1]).sum() == 3


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"missing": [-7]}, "`missing` names -7, which occurs nowhere in the table"),
        ({"missing": {"x": 3}}, "`missing` names 3, which occurs nowhere in 'x'"),
        ({"levels": {"v": [5, 6]}}, "`levels` names 6, which occurs nowhere in 'v'"),
        ({"columns": ["x"], "types": {"v": "normal"}}, "A type was given for 'v'"),
        ({"columns": ["v"], "variance": "equal"}, "no modelled column has a variance"),
    ],
)
def test_an_option_that_matches_nothing_is_said(options, words):
    assert noted(specify(beside_x(SCORES), **options)[0], words)
    assert not specify(beside_x(SCORES), missing=[5], levels={"v": [4]}, variance="equal")[0].notes


@pytest.mark.parametrize(
    ("name", "values"),
    [
        *(
            (name, AGES * 1013)
            for name in ("postal_code", "householdid", "SEQN", "ZipCode", "school_id", "hhid", "ID1", "ZIP5", "USUBJID")
        ),
        *((name, AGES / 40) for name in ("survey_weight", "SamplingWeight", "WTMEC2YR", "pweight", "fnlwgt", "sampwt")),
        ("weight", AGES / AGES.mean()),
        ("customer", np.resize(["Ann Smith", "Bo Chen", "Cy Diaz", "Di Okafor", "Ed van Dam"], N)),
        ("created", 1_700_000_000 + AGES * 86_400),
        ("v", [f"Jan-{age}" for age in AGES]),
        ("email", [f"p{age % 30}@example.org" for age in AGES]),
        ("contact", [f"p{age % 4}@example.org" for age in AGES]),
        ("patient_name", [f"Secret {age % 8}x" for age in AGES]),
        ("Last name", pd.Categorical([f"Secret{age % 8}" for age in AGES])),
        ("v", 10**18 + AGES),
        ("v", [[age] for age in AGES]),
    ],
)
def test_what_is_no_variable_is_left_out(tmp_path, name, values):
    fit = bm.fit(beside_x(values, name), 1)
    fit.save(tmp_path / "model.json")
    assert list(fit.schema.types) == ["x"]
    assert noted(fit, "Left out", repr(name))
    assert "Secret" not in (tmp_path / "model.json").read_text()


@pytest.mark.parametrize(
    "name", ["weight", "birth_weight", "wt", "lipid", "status", "duration", "party_id", "species_name"]
)
def test_variables_with_similar_names_are_kept(name):
    assert column(SCORES, name).type == "categorical"


@pytest.mark.parametrize(
    "values",
    [
        [31000, 45000, 52000, 38500, 61000, 29000, 75000, 47000, 56000, 42000],
        AGES.astype(bytes),
        [*map(Decimal, AGES.tolist())],
    ],
)
def test_numbers_in_disguise(values):
    table = prepare(beside_x(values))
    assert table.schema.types["v"] == "normal"
    assert table.values[1].tolist() == [float(value) for value in values]


@pytest.mark.parametrize(
    "convert", [pl.from_pandas, pa.Table.from_pandas, lambda frame: frame.convert_dtypes(dtype_backend="pyarrow")]
)
def test_polars_and_arrow_tables(make, convert):
    data = make(missing=0.1)
    data = data.assign(c1=data["c1"].cat.rename_categories(list("vwxyz")), c2=data["c2"].astype("Int64"))
    fit, expected = bm.fit(convert(data), 3), bm.fit(data, 3)
    assert fit.schema.types == expected.schema.types
    assert fit.log_likelihood == pytest.approx(expected.log_likelihood)
    assert expected.predict(convert(data)).equals(expected.predict(data))


SCALES = [
    ["1 - Low", "2", "3", "9", "10 - High"],
    ["Strongly disagree", "Disagree", "Neither agree nor disagree", "Agree", "Strongly agree", "Don't know"],
    ["Disagree", "Somewhat disagree", "Neutral", "Agree a little", "Agree"],
    ["Very dissatisfied", "Dissatisfied", "Satisfied", "Very satisfied"],
    ["Not at all important", "Not very important", "Somewhat important", "Extremely important"],
    ["Never", "Rarely", "Sometimes", "Often", "Always"],
    ["Poor", "Fair", "Good", "Very good", "Excellent"],
    ["low", "medium", "high"],
    ["Under 18", "18-24", "25-34", "100+"],
    ["Less than $9,000", "$9,000 to $19,999", "$20,000 or more"],
    ["<$25k", "$25k to $100k", ">$1M"],
    ["AA", "Aa", "aa"],
    ["Adelie", "Chinstrap", "Gentoo"],
]


@given(st.sampled_from(SCALES), st.randoms())
def test_a_scale_keeps_its_order(scale, random):
    assert list(column(random.sample(scale, len(scale)) * 9).levels) == scale


def test_levels_gives_any_order_and_keeps_an_answer_spelled_na():
    data = beside_x(np.resize(["EU", "NA", "APAC", ""], N))
    assert noted(prepare(data), "'NA' was read as missing in 30", "`levels`")
    fit = bm.fit(data, 1, levels={"v": ["NA", "eu"]})
    assert fit.profiles.loc["v"].index.tolist() == ["NA", "EU", "APAC"]
    assert fit.schema.encode(data[1:2])[1] == 0


@pytest.mark.parametrize(
    ("values", "levels"),
    [
        (["1", "5", "1,5", "2,5"], ("1", "5", "1,5", "2,5")),
        (["1", "3,1", "1,2,3"], ("1", "1,2,3", "3,1")),
        (["1,5", "2,0", "3"], (1.5, 2, 3)),
    ],
)
def test_ticked_options_are_not_decimals(values, levels):
    assert column(values * 30).levels == levels


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([f"{age},5" for age in AGES] + ["1.250"], "'1.250' may separate decimals or thousands"),
        ([f"{age}.5" for age in AGES] + ["1,250"], "'1,250' may separate decimals or thousands"),
        ([f"{age}.5" for age in AGES] + ["2,5"], "mixes decimal marks"),
        ([f"{age} k" for age in AGES] + ["45000"], "mixes numbers in 'k' with plain numbers"),
        ([f"{age}000" for age in AGES] + ["50 k"], "should hold numbers, but has '50 k'"),
        ([f"{age} kg" for age in AGES] + ["154 lb"], "mixes the units 'kg', 'lb'"),
        ([str(age) for age in AGES] + ["<0.5"] * 200, "should hold numbers, but has '<0.5'"),
        (["yes", "no", "#REF!"], "has '#REF!' in rows 2, from a formula"),
        (["698", "2.909", "950", "1.250"], "may separate decimals or thousands"),
        ([str(score) for score in SCORES] + ["#DIV/0!"], "has '#DIV/0!'"),
    ],
)
def test_numbers_on_two_scales_are_refused(values, message):
    with pytest.raises(bm.DataError, match=message):
        column(values)


@pytest.mark.parametrize(
    ("form", "new", "expected"),
    [
        ("{} kg", "70 kg", 70),
        ("{} kg", 70, 70),
        ("{} kg", "154 lb", "numbers in 'lb', and the model was fitted to numbers in 'kg'"),
        ("${}", "€40", "numbers in '€'"),
        ("{} k", 45000, "plain numbers"),
        ("{}", "50 k", "numbers in 'k'"),
        ("{}", "12%", "numbers in '%'"),
        ("{}%", 0.12, "plain numbers"),
        ("{},25", "1,250", 1.25),
        ("{},25", "1,5", 1.5),
        ("{},25", "1.250", "decimals or thousands"),
        ("1.0{},5", "1.250", 1250),
        ("1,0{}.5", "1,250", 1250),
    ],
)
def test_new_numbers_are_read_as_the_fitted_ones_were(tmp_path, form, new, expected):
    bm.fit(beside_x([form.format(age) for age in AGES]), 1).save(tmp_path / "model.json")
    schema = bm.load(tmp_path / "model.json").schema
    if isinstance(expected, str):
        with pytest.raises(bm.DataError, match=expected):
            schema.encode(beside_x([new]))
    else:
        assert schema.encode(beside_x([new]))[1] == expected


def test_a_scale_score_with_a_tall_mode_is_normal():
    scores = np.where(RNG.random(400) < 0.22, 2.0, RNG.integers(8, 33, 400) / 8)
    assert column(scores).type == column(np.where(AGES < 45, 500, 7 * AGES + 100)).type == "normal"


def test_a_hurdle_says_what_its_mean_is_of():
    fit = bm.fit(beside_x(np.where(AGES < 45, 0, AGES)), 1)
    assert noted(fit, "'v'", "mean and sd are of the values other than 0")
    assert "v: mean if not 0" in [label.get_text() for label in bm.plot.profiles(fit).axes[0].get_yticklabels()]


def test_one_type_for_every_column():
    data = beside_x(SCORES).assign(id=np.arange(N))
    assert prepare(data, types="normal").schema.types == {"x": "normal", "v": "normal"}


def test_correlated_changes_no_type():
    data = beside_x(SCORES % 2)
    with pytest.raises(bm.DataError, match=r"'v' is categorical.*`types`"):
        specify(data, correlated=[["x", "v"]])
    assert specify(data, correlated=[["x", "v"]], types={"v": "normal"})[0].schema.types["v"] == "normal"


def test_a_covariate_is_typed_as_a_modelled_column_and_shown():
    schema = prepare(beside_x(SCORES).assign(age=AGES, male=AGES % 2), covariates=["v", "age", "male"]).schema
    assert schema.terms == ["intercept", "v: 2", "v: 3", "v: 4", "v: 5", "age", "male"]
    assert schema.to_frame()["detail"][["v", "age"]].tolist() == ["categorical: 1, 2, 3, 4, 5", "numeric"]


@pytest.mark.parametrize("keyword", ["weights", "frequencies"])
@pytest.mark.parametrize("missing", [{"v": [999]}, [999]])
def test_a_missing_code_is_no_weight(keyword, missing):
    with pytest.raises(bm.DataError, match="'v' are missing in rows 3, 40, 77"):
        prepare(beside_x(with_code(SCORES, 999)), missing=missing, **{keyword: "v"})


def test_an_undeclared_code_is_no_weight():
    with pytest.raises(bm.DataError, match="has 999 in rows 3, 40, 77"):
        prepare(beside_x(with_code(AGES / 40, 999)), weights="v")


def test_every_row_left_out_is_counted():
    data = beside_x(with_code(AGES, np.nan)).assign(w=np.arange(N) >= 2, f=np.arange(N) != 9)
    data.loc[[50, 51, 52, 53], "x"] = np.nan
    table = prepare(data.astype(float), covariates=["v"], weights="w", frequencies="f")
    reasons = ["a frequency of 0", "a weight of 0", "the covariate 'v'", "every modelled cell missing"]
    for reason, count, note in zip(reasons, [1, 2, 3, 4], table.notes, strict=True):
        assert note.endswith(f"{reason} do not enter the fit: {count}.")
    assert table.n == N - 10


@pytest.mark.parametrize(
    ("copy", "original"),
    [
        (lambda data: (2.2046 * data["x1"]).round(3), "x1"),
        (lambda data: np.exp(-data["x2"]), "x2"),
        (lambda data: data["c1"].cat.rename_categories(list("qpzab")).astype(str), "c1"),
    ],
)
def test_a_copied_column_is_named(table, selection, copy, original):
    assert noted(bm.fit(table.assign(again=copy(table)), 1), f"'again' copies '{original}'")
    assert not noted(selection, "copies")


@pytest.mark.parametrize("columns", [["x1", "c1"], ["c1", "c2"]])
def test_repeated_rows_are_named(table, columns):
    assert noted(bm.fit(pd.concat([table[columns]] * 2), 1), "rows repeat another")
    assert not noted(bm.fit(table[columns], 1), "rows repeat another")


@pytest.mark.parametrize(
    "index", [pd.Index([f"Secret {row}" for row in range(N)]), pd.Index(np.arange(N) + 5000, name="mrn")]
)
def test_notes_name_rows_by_number(index):
    assert noted(prepare(beside_x(with_code(AGES, 12345, [7])).set_axis(index)), "12345 in rows 7,")


def test_an_accountants_minus_and_a_grade():
    assert prepare(beside_x(["1005.3-", "93-", "(2.5)", "7"])).values[1].tolist() == [-1005.3, -93, -2.5, 7]
    assert column(["1-", "2", "2-"] * 9).levels == ("2", "1-", "2-")


def test_a_model_of_halves_reads_a_decimal_comma():
    assert prepare(beside_x([0.5, 1.5, 2.5] * 9)).schema.encode(beside_x(["1,5", "2,5"]))[1].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("I share my email address", SCORES, "categorical"),
        ("final_weight", 70 + 9 * np.cos(np.arange(N)), "normal"),
        ("amountpaid", AGES * 1013, "normal"),
        ("v", [f"{age / 2:g}".replace(".", ",") for age in AGES % 20], "normal"),
        ("v", [f"{age}mmHg" for age in AGES], "normal"),
        ("v", ["1080", "2K", "4K", "8K"] * 9, "categorical"),
    ],
)
def test_real_variables_that_look_like_something_else(name, values, kind):
    assert column(values, name).type == kind


def test_a_code_that_recurs_among_new_rows_is_refused():
    fit = bm.fit(beside_x(AGES), 1)
    with pytest.raises(bm.DataError, match="'v' has -999 in rows 0, 2, far from every cluster"):
        fit.predict(beside_x([-999, 40, -999]))
    assert len(fit.predict(beside_x([99, 99, -999]))) == 3
