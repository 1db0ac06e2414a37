"""An ordinal column rests on its levels' order, so that order may never be a guess."""

import numpy as np
import pandas as pd
import pytest

import bayesmix as bm
from bayesmix.fitting.specifying import specify

AGREE = ["Strongly disagree", "Disagree", "Agree", "Strongly agree"]


def table_of(cells, **options):
    cells = cells if isinstance(cells, pd.Categorical) else np.array(cells, object)
    return specify(pd.DataFrame({"q": cells.take(np.arange(60)[::-1] % len(cells))}), types="ordinal", **options)[0]


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        ([3, 1, 2], {}, [1, 2, 3]),
        (sorted(AGREE), {}, AGREE),
        (pd.Categorical(list("bca"), list("cab"), ordered=True), {}, list("cab")),
        (list("abc"), {"levels": {"q": list("bca")}}, list("bca")),
        ([*AGREE, "Don't know"], {"missing": ["Don't know"]}, AGREE),
        ([1, 2, 3, 9], {"levels": {"q": [1, 2, 3, 9]}}, [1, 2, 3, 9]),
        (list(range(11)), {}, list(range(11))),
    ],
)
def test_known_orders(cells, options, expected):
    (column,) = table_of(cells, **options).schema.columns
    assert (column.type, list(column.levels)) == ("ordinal", expected)


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        (["red", "green", "blue"], {}, "order .* is not known"),
        (pd.Categorical(AGREE), {}, "order .* is not known"),
        ([*AGREE, "Don't know"], {}, "on no scale"),
        ([1, 2, 3, 4, 5, 8, 9], {}, "'8', '9' apart"),
        ([-1, 1, 2, 3], {}, "'-1' apart"),
        (list("abc"), {"levels": {"q": list("ba")}}, "no place to 'c'"),
    ],
)
def test_unknown_orders_are_refused(cells, options, message):
    with pytest.raises(bm.DataError, match=message):
        table_of(cells, **options)


def test_uneven_codes_get_a_note():
    assert "equal steps" in table_of([1, 2, 4, 5]).notes[0]
