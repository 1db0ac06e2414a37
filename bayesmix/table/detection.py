"""Infers the type that suits a column."""

import re

import numpy as np
import pandas as pd

from bayesmix.table.cells import Cells

MOST_CODES = 10
"""A numeric column with at most this many distinct values may hold codes or scores, and is then categorical."""

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"(?:[a-z]+,? )?(?:\d{{1,4}}[-/.]\d{{1,2}}[-/.]\d{{1,4}}|\d{{1,2}}(?:st|nd|rd|th)?[-/. ]*{_MONTH}[-/., ]*\d{{2,4}}"
    rf"|{_MONTH}[-/. ]*\d{{1,2}}(?:st|nd|rd|th)?[-/., ]+\d{{2,4}}|\d{{1,2}}:\d\d"
    rf"|(?:19|20)\d\d[-/][01]\d$|[01]?\d[-/](?:19|20)\d\d$|{_MONTH}[-/ ]\d{{2,4}}$).*",
    re.IGNORECASE,
)


def is_date(cells: Cells) -> bool:
    """Whether the column holds dates or times, as such or as text."""
    if cells.has_number_dtype or cells.is_category:
        return False
    if cells.series.dtype.kind in "mM" or isinstance(cells.series.dtype, pd.PeriodDtype):
        return True
    spellings = cells.first_spellings(200)
    dated = sum(bool(_DATE.fullmatch(str(spelling))) for spelling in spellings)
    return dated > 0.8 * len(spellings) and not cells.is_numeric


def has_stray_words(cells: Cells) -> bool:
    """Whether the column is numbers with a few words among them, rather than labels of which some are digits."""
    values, words = cells.parsed
    numbers = values[~np.isnan(values)]
    if not len(numbers):
        return False
    spellings, distinct = cells.series[words].unique(), len(np.unique(numbers))
    return bool(distinct > MOST_CODES and (len(numbers) > words.sum() or distinct > 5 * len(spellings)))


def infer_type(cells: Cells, frequencies: np.ndarray) -> str:
    """The type that suits a column's cells."""
    if cells.is_category or cells.tick is not None or not (cells.is_numeric or has_stray_words(cells)):
        return "categorical"
    return type_of_numbers(cells.numbers(), frequencies)


def type_of_numbers(values: np.ndarray, frequencies: np.ndarray) -> str:
    """Few values are codes if they recur or are small whole numbers, unlike ten salaries in ten rows."""
    codes, distinct = pd.factorize(values, sort=True)
    counts = np.bincount(codes + 1, frequencies)[1:]
    if len(counts) > MOST_CODES:
        return "hurdle" if _has_spike(distinct, counts) else "normal"
    if len(counts) <= 2:
        return "categorical"
    if np.allclose(distinct, np.round(distinct, 2), 0, 1e-6):
        are_codes = counts.mean() >= 2 or ((distinct % 1 == 0).all() and np.ptp(distinct) <= MOST_CODES)
    else:  # long decimals are measurements, unless they recur as standardised scores do
        are_codes = counts.mean() >= 5
    return "categorical" if are_codes else "normal"


def _has_spike(distinct: np.ndarray, counts: np.ndarray) -> bool:
    """A heap at an end of the range, or a very tall one at zero. Any other is a score's mode."""
    second, most = np.sort(counts)[-2:]
    share = most / counts.sum()
    if most < 10 or share < 0.15:
        return False
    if counts.argmax() in (0, len(counts) - 1):
        return bool(most >= (1.5 if share >= 0.3 else 3) * second)
    return bool(distinct[counts.argmax()] == 0 and most >= 10 * second)
