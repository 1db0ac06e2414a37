import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bayesmix as bm
from bayesmix.table.numbers import Marks, parse
from bayesmix.table.prepare import prepare
from bayesmix.table.rows import merge_rows

N = 120
RNG = np.random.default_rng(0)
AGES = RNG.integers(18, 90, N)


def read_as(values, name="v", **options):
    schema = prepare(pd.DataFrame({"x": np.sin(np.arange(N)), name: values}), **options).schema
    return schema.types.get(name) or dict(schema.left_out)[name]


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("v", AGES, "normal"),
        ("v", np.sort(AGES), "normal"),
        ("v", AGES.astype(str), "normal"),
        ("v", [f"${1000 * age:,}.50" for age in AGES], "normal"),
        ("body mass index", AGES, "normal"),
        ("paid", AGES, "normal"),
        ("v", AGES % 7, "categorical"),
        ("v", AGES % 4 / 2, "categorical"),
        ("v", np.resize(["1", "2", "3", "4+"], N), "categorical"),
        ("v", np.resize(["None", "Some"], N), "categorical"),
        ("v", np.resize([f"I agree with this to degree {i}" for i in range(7)], N), "categorical"),
        ("v", np.where(AGES < 45, 0, AGES), "hurdle"),
        ("v", np.arange(N) + 1, "a row number"),
        ("v", RNG.permutation(N) + 100, "a row number"),
        ("respondentID", RNG.integers(10**6, size=N), "an identifier"),
        ("v", [f"P{i:04}" for i in range(N)], "an identifier"),
        ("v", [f"{i:05}" for i in AGES * 37], "an identifier"),
        ("v", pd.date_range("2020-01-01", periods=N), "a date or time"),
        ("v", [f"{age % 28 + 1}/{age % 12 + 1}/2021" for age in AGES], "a date or time"),
        ("v", [f"{age % 28 + 1} March 2021" for age in AGES], "a date or time"),
        ("v", 20210300 + AGES % 28 + 1, "a date or time"),
        ("v", [f"came back after {age} days" for age in AGES], "free text"),
    ],
)
def test_inference(name, values, expected):
    assert read_as(values, name) == expected


def test_asking_for_a_column_overrides_the_guess():
    assert read_as(np.arange(N), columns=["x", "v"]) == read_as(np.arange(N), types={"v": "normal"}) == "normal"


def test_spellings_of_one_level():
    table = prepare(pd.DataFrame({"sex": ["Male", "male", "Male ", "Male", "Female", "N/A", ""]}))
    assert table.schema.columns[0].levels == ("Female", "Male")
    assert "were read as one level" in table.notes[0]
    assert prepare(pd.DataFrame({"gene": pd.Categorical(["AA", "Aa", "aa"])})).schema.columns[0].levels == (
        "AA",
        "Aa",
        "aa",
    )


def test_stray_words():
    ages = AGES.astype(object)
    ages[[5, 9]] = "refused", "forty"
    with pytest.raises(bm.DataError, match=r"'v' should hold numbers, but has 'refused', 'forty' in rows 5, 9"):
        read_as(ages)
    assert read_as(ages, missing=["Refused", "forty"]) == "normal"


def test_missing_codes_by_column():
    frame = pd.DataFrame({"a": [1, 2, 9, 1], "b": [9, 2, 9, 1]})
    assert np.isnan(prepare(frame, missing={"a": ["9"]}).values).tolist() == [[False, False, True, False], [False] * 4]


def test_weights_follow_their_index():
    frame = pd.DataFrame({"a": [1, 2, 1]}, list("xyz"))
    assert prepare(frame, frequencies=pd.Series([3, 2, 1], list("zyx"))).frequencies.tolist() == [1, 2, 3]


def test_covariates_that_repeat_one_another():
    with pytest.raises(bm.DataError, match="'a', 'b' repeat one another"):
        bm.fit(pd.DataFrame({"x": np.sin(np.arange(N)), "a": AGES, "b": 2 * AGES}), 2, covariates=["a", "b"])


@given(
    st.lists(st.integers(-(10**9), 10**9), min_size=1),
    st.sampled_from([",.", ".,", " ,", "'."]),
    st.sampled_from(["{}", "${}", "{} €", "{}%"]),
)
def test_numbers_as_people_write_them(cents, marks, form):
    text = [form.format(f"{value / 100:,.2f}".translate(str.maketrans(",.", marks))) for value in cents]
    np.testing.assert_allclose(parse(pa.array(text), "v", Marks())[0], np.array(cents) / 100)


@pytest.mark.parametrize(
    ("text", "message"), [(["1,234", "5,678", "950"], "decimals or thousands"), (["$4", "€5"], "mixes the units")]
)
def test_ambiguous_numbers(text, message):
    with pytest.raises(bm.DataError, match=message):
        parse(pa.array(text), "v", Marks())


@given(st.lists(st.tuples(*[st.sampled_from([0.0, 1.5, np.nan])] * 3), min_size=1))
def test_merging_rows_counts_them(rows):
    values, weights = merge_rows(np.array(rows).T, np.ones(len(rows)))
    expected = pd.DataFrame(rows).fillna(-1).value_counts().to_dict()
    assert dict(zip(map(tuple, np.nan_to_num(values.T, nan=-1)), weights, strict=True)) == expected


def test_values_in_order_are_not_always_row_numbers():
    assert read_as(np.arange(N) % 12 + 1) == read_as(np.arange(N) + 18, frequencies=AGES) == "normal"


def test_a_far_code_among_scores_gets_a_note():
    assert "has -99 in rows 5" in prepare(pd.DataFrame({"q": [1, 2, 3, 4, 5, -99]})).notes[0]


def test_percentages_among_fractions():
    with pytest.raises(bm.DataError, match="mixes percentages"):
        parse(pa.array(["79%", "0.69"]), "v", Marks())
