"""Infers what a column is: a type to model it with, or a reason to leave it out."""

import re

import numpy as np
import pandas as pd

from bayesmix.table.cells import Cells

MOST_CODES = 10
"""A numeric column with at most this many distinct values holds codes or scores, and is categorical."""

MOST_LABELS = 50
"""A text column with more distinct values than this is not modelled unless it is asked for."""

_IDENTIFIER_NAME = re.compile(
    r"(^|[^a-z])(id|mrn|ssn|uuid|guid|index|zip|zipcode|postcode|phone)($|[^a-z])|^unnamed|^(record|case|subject|patient|respondent|participant)$|"
    r"^(case|resp|respondent|subject|subj|patient|pat|user|person|participant|customer|student|record|row|hh|p|u)"
    r"[ _.]?(id|no|nr|num|number|code)\.?$"
)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"(?:[a-z]+,? )?(?:\d{{1,4}}[-/.]\d{{1,2}}[-/.]\d{{1,4}}|\d{{1,2}}(?:st|nd|rd|th)?[-/. ]*{_MONTH}[-/., ]*\d{{2,4}}"
    rf"|{_MONTH}[-/. ]*\d{{1,2}}(?:st|nd|rd|th)?[-/., ]+\d{{2,4}}|(?:19|20)\d\d-[01]\d$|\d{{1,2}}:\d\d).*",
    re.IGNORECASE,
)


def is_date(cells: Cells) -> bool:
    """Whether the column holds dates or times, as such or as text."""
    if cells.has_number_dtype or cells.is_category:
        return False
    if cells.series.dtype.kind in "mM" or isinstance(cells.series.dtype, pd.PeriodDtype):
        return True
    spellings = cells.distinct[1][:200]
    dated = sum(bool(_DATE.fullmatch(str(spelling))) for spelling in spellings)
    return dated > 0.8 * len(spellings) and not cells.is_numeric


def reason_to_leave_out(cells: Cells, frequencies: np.ndarray) -> str | None:
    """Why a column that nobody asked for should not be modelled, if it should not."""
    if cells.is_category or cells.series.dtype == bool:
        return "an identifier" if cells.series.nunique() > max(cells.series.count() / 2, MOST_LABELS) else None
    if is_date(cells):
        return "a date or time"
    named = bool(_IDENTIFIER_NAME.search(re.sub("(?<=[a-z])(?=I[Dd])", " ", str(cells.name)).casefold()))
    if cells.is_numeric:
        return _numeric_reason(cells, named, tallied=frequencies.max() > 1)
    codes, spellings = cells.distinct
    counts = np.bincount(codes[codes >= 0])
    if len(spellings) <= 5 or (has_stray_words(cells) and not named):
        return None
    wordy = np.median([len(str(spelling).split()) for spelling in spellings[:1000]]) >= 4
    if wordy and (counts == 1).mean() >= 1 / 4:
        return "free text"
    if len(spellings) > 0.9 * counts.sum() or (named and len(spellings) > MOST_CODES):
        return "an identifier"
    return f"text with over {MOST_LABELS} different values" if len(cells.levels()) > MOST_LABELS else None


def _numeric_reason(cells: Cells, named: bool, tallied: bool) -> str | None:
    values = cells.parsed[0]
    values = values[np.isfinite(values)]
    if len(values) < 5 or (values != np.round(values)).any():
        return None
    distinct = np.unique(values)
    unique = len(distinct) == len(values)
    if len(distinct) <= MOST_CODES and not unique:
        return None
    # Numbering may restart, but months and days do too, and a table of frequencies lists its values in order.
    counting = (np.diff(values) == 1).mean() > 0.8 and (unique or (distinct[0] in (0, 1) and len(distinct) > 53))
    if not tallied and (counting or (unique and len(values) > 20 and np.ptp(values) < 1.2 * len(values))):
        return "a row number"
    if (
        1900_00_00 < distinct[0] < distinct[-1] < 2100_00_00
        and (values % 100 <= 31).all()
        and (values % 10000 < 1232).all()
    ):
        return "a date or time"
    padded = not cells.has_number_dtype and any(re.fullmatch(r"0\d{3,}", str(s)) for s in cells.distinct[1])
    # A name such as "body mass index" or "phone calls" alone does not make an identifier.
    measured = re.search("index|phone", str(cells.name).casefold()) and not unique
    return "an identifier" if padded or (named and not measured) else None


def has_stray_words(cells: Cells) -> bool:
    """Whether the column is numbers with a few words among them, rather than labels of which some are digits."""
    values, words = cells.parsed
    numbers = values[~np.isnan(values)]
    return bool(len(numbers) > words.sum() and len(np.unique(numbers)) > MOST_CODES)


def infer_type(cells: Cells, frequencies: np.ndarray | None) -> str:
    """The type that suits a column's cells."""
    if cells.is_category or not (cells.is_numeric or has_stray_words(cells)):
        return "categorical"
    values = cells.numbers()
    counts = np.bincount(pd.factorize(values, sort=True)[0] + 1, frequencies)[1:]
    whole = (np.nan_to_num(values) % 1 == 0).all()
    if len(counts) <= 2 or (len(counts) <= MOST_CODES and (whole or len(counts) <= counts.sum() / 2)):
        return "categorical"
    return "hurdle" if len(counts) > MOST_CODES and _has_spike(counts) else "normal"


def _has_spike(counts: np.ndarray) -> bool:
    """A spike at an end of the range, such as zero, need not stand out as much as one that could be a rounded peak."""
    second, most = np.sort(counts)[-2:]
    at_an_end = counts.argmax() in (0, len(counts) - 1) and most >= max(0.3 * counts.sum(), 1.5 * second)
    return bool(most >= 10 and (at_an_end or most >= max(0.15 * counts.sum(), 3 * second)))


def far_values(distinct: np.ndarray) -> np.ndarray:
    """A few values so far from the rest that they are likely to be errors or codes for a missing cell."""
    low, high = np.quantile(distinct, [0.2, 0.8])
    far = distinct[np.abs(distinct - (low + high) / 2) > 10 * (high - low)]
    return far if len(far) <= 3 else far[:0]
