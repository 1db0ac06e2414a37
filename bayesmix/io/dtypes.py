"""A column of a text file or a workbook as numbers, booleans or text."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayesmix.table.cells import BLANKS, Cells
from bayesmix.table.numbers import plainly
from bayesmix.table.source import Written

_CODE = r"0\d+|\+\d{7,}|\d{16,}"  # leading zeros and more digits than a float holds must be given back as they were
_CODE_ON_A_LINE = re.compile(f"^(?:{_CODE})$", re.MULTILINE)
_USUAL_BLANKS = pa.array(["", "NA"], pa.large_string())
_FEW_LABELS = 1000


def _narrowed(values: np.ndarray) -> np.ndarray:
    is_whole = (values == np.rint(values)).all() and (np.abs(values) < 2**53).all()
    return values.astype(int) if is_whole else values


def _as_text(series: pd.Series) -> pd.Series:
    text = series.astype(str).str.strip()
    return text.mask(text.str.lower().isin(BLANKS))


def _plain_numbers(text: pa.Array, column: Written) -> np.ndarray | None:
    is_blank = pc.is_in(text, _USUAL_BLANKS)
    known = text.filter(pc.invert(is_blank)) if is_blank.true_count else text
    if not (plain := plainly(known, column.marks)) or (is_blank.true_count and len(known.unique()) == 1):  # a tick box?
        return None
    is_whole = plain[0] == np.rint(plain[0])
    if is_whole.any() and _CODE_ON_A_LINE.search("\n".join(known.filter(is_whole).unique().to_pylist())):
        return None
    values = np.full(len(text), np.nan)
    values[~is_blank.to_numpy(zero_copy_only=False)] = plain[0]
    return _narrowed(values)


def _plain_labels(text: pa.Array, column: Written) -> pd.Series | None:
    """Those that each begin with a letter, and so are no numbers."""
    if len(distinct := text.unique()) > _FEW_LABELS:
        return None
    spellings = distinct.to_pylist()
    labels = [label for label in spellings if label.lower() not in BLANKS]
    if len(labels) < 2 or not all(label[0].isalpha() and label == label.strip() for label in labels):
        return None
    return column.cells if len(labels) == len(spellings) else column.cells.where(column.cells.isin(labels))


def _by_every_rule(column: Written) -> pd.Series | np.ndarray:
    cells, series = Cells(column), column.cells
    if cells.tick is not None:
        return cells.distinct[0] >= 0
    if series.dtype not in ("str", object):
        return series
    if cells.has_spelling(_CODE):
        return _as_text(series)
    values, words = cells.parsed
    if cells.is_numeric or (np.isnan(values).all() and not words.any()):
        return _narrowed(values)
    text = _as_text(series)
    if series.dtype == object and not words.any():
        return series.mask(text.isna())
    if cells.notation.decimal and not cells.notation.unit:  # the file's decimal mark is known only here
        return text.mask(
            np.isfinite(values) & text.str.contains("[.,]"), pd.Series(values, text.index).map("{:.15g}".format)
        )
    return text


def typed(column: Written) -> pd.Series | np.ndarray:
    """Numbers if every cell is one, booleans for a tick box, and otherwise text, with NaN for a missing cell.

    Most columns are plain, and take a short cut to the same result.
    """
    if isinstance(column.cells.dtype, pd.StringDtype):
        text = pa.array(column.cells.array, pa.large_string())
        text = text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text
        short_cut = _plain_labels if text[0].as_py()[:1].isalpha() and text[0].as_py() != "NA" else _plain_numbers
        if (found := short_cut(text, column)) is not None:
            return found
    return _by_every_rule(column)
