"""SPSS, Stata and SAS files, whose codes carry labels and whose dates are numbers with a display format."""

import math
import re
from collections import Counter
from collections.abc import Hashable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyreadstat

from bayesmix.errors import DataError, listing
from bayesmix.io.contents import Contents, Options, windows_1252_notes
from bayesmix.table.detection import MOST_CODES
from bayesmix.table.levels import Labels, Level, as_level, key
from bayesmix.table.source import Written

OPTIONS = ("encoding",)

READERS: dict[str, Any] = {
    ".sav": pyreadstat.read_sav,
    ".zsav": pyreadstat.read_sav,
    ".por": pyreadstat.read_por,
    ".dta": pyreadstat.read_dta,
    ".sas7bdat": pyreadstat.read_sas7bdat,
    ".xpt": pyreadstat.read_xport,
}

# The display formats of dates and times: the day from which each counts, and NumPy's unit, with a multiple of it.
_SPSS_DATES = [(r"(A|E|J|S|)DATE|QYR|MOYR|WKYR|DATETIME|YMDHMS", "1582-10-14", "s", 1), (r"[DM]?TIME", None, "s", 1)]
_STATA_DATES = [
    (r"%-?t[cC]", "1960", "ms", 1),
    (r"%-?t?d", "1960", "D", 1),
    (r"%-?tw", "1960", "D", 365.25 / 52),
    (r"%-?tm", "1960", "M", 1),
    (r"%-?tq", "1960", "M", 3),
    (r"%-?th", "1960", "M", 6),
    (r"%-?ty", "0000", "Y", 1),
]
_SAS_DATES = [
    (r"DATETIME|DATEAMPM|DTDATE|MDYAMPM|(E|B|IS)8601D[TNZ]|NLDATM", "1960", "s", 1),
    (r"TIME|TOD|HHMM|MMSS|HOUR|(E|B|IS)8601T", None, "s", 1),
    (r"(NL|WEEK|WORD|)DAT[EX]|DDMMYY|MMDDYY|YYMM|MMYY|MONYY|YYMON|YYQ|JULIAN|(E|B|IS)8601DA", "1960", "D", 1),
]
_DATES: dict[str, list[Any]] = {".dta": _STATA_DATES, ".sas7bdat": _SAS_DATES, ".xpt": _SAS_DATES}


def _as_dates(column: pd.Series, display: str, suffix: str) -> pd.Series:
    """The column as dates or durations if it is shown as such. pyreadstat converts only the commonest formats."""
    for pattern, origin, unit, multiple in _DATES.get(suffix, _SPSS_DATES):
        if re.match(pattern, display) and pd.api.types.is_numeric_dtype(column):
            elapsed = np.round(column.to_numpy(float) * multiple).astype(f"timedelta64[{unit}]")
            times = elapsed if origin is None else (np.datetime64(origin) + elapsed).astype("datetime64[ms]")
            return pd.Series(times, column.index, name=column.name)
    return column


def _distinct_labels(labels: dict[Any, str]) -> Labels:
    """A label that two codes share shows its code."""
    names = {as_level(code): label.strip() for code, label in labels.items() if label.strip()}
    uses = Counter(names.values())
    return tuple((code, name if uses[name] == 1 else f"{name} ({code})") for code, name in names.items())


def _labelled(column: pd.Series, labels: Labels) -> tuple[pd.Series, list[str]]:
    """Categories in the order of the codes, or numbers if there are many and few have a word for a label."""
    codes, names = sorted(column.dropna().unique()), dict(labels)
    found = [as_level(code) for code in codes]
    worded = [code for code in found if key(names.get(code, code)) != key(code)]
    if len(found) > MOST_CODES and len(worded) <= len(found) / 2 and pd.api.types.is_numeric_dtype(column):
        shown = listing(f"{code} = {names[code]}" for code in worded)
        note = f"Column {column.name!r} is read as numbers, with {shown}. List any that mean missing in `missing`."
        return column, [note] if worded else []
    if not names.keys() & found:
        return column, []
    taken = set(names.values())
    shown_names = [names.get(code) or (f"({code})" if str(code) in taken else str(code)) for code in found]
    return pd.Series(pd.Categorical(column, codes, ordered=True).rename_categories(shown_names), column.index), []


def _open(path: Path, encoding: str | None) -> tuple[pd.DataFrame, Any]:
    suffix = path.suffix.casefold()
    options: dict[str, Any] = {"encoding": encoding} if encoding else {}
    if suffix in (".sav", ".zsav"):
        options["user_missing"] = True
    if suffix == ".sas7bdat":  # its labels are in a catalogue beside it
        catalogues = [path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat")]
        if catalogue := next(filter(Path.exists, catalogues), None):
            options["catalog_file"] = str(catalogue)
    try:
        return READERS[suffix](str(path), **options)
    except (pyreadstat.ReadstatError, UnicodeDecodeError) as error:
        if not re.search("encoding|decode", str(error)):
            raise
        raise DataError(
            f"The text in {path.name} cannot be decoded ({error}). Name its `encoding`, such as utf-8."
        ) from None


def _user_missing(column: pd.Series, spans: list[dict[str, Any]]) -> tuple[pd.Series, tuple[Level, ...]]:
    """Which cells SPSS declares missing, and its codes, by which a model knows them in other files.

    A short range stands for all its whole numbers.
    """
    is_coded = pd.Series(False, column.index)
    codes: list[Level] = []
    for lo, hi in ((span["lo"], span["hi"]) for span in spans):
        is_coded |= column.between(lo, hi)
        if lo == hi:
            codes.append(lo)
        elif isinstance(lo, float) and hi - lo < 100:
            codes += range(math.ceil(lo), math.floor(hi) + 1)
    return is_coded, tuple(dict.fromkeys(map(as_level, [*codes, *column[is_coded].unique()])))


def _written(column: pd.Series, about: Any, suffix: str) -> tuple[Written, list[str]]:
    name = column.name
    labels = _distinct_labels(about.variable_value_labels.get(name, {}))
    missing: tuple[Level, ...] = ()
    reasons = None
    if spans := about.missing_ranges.get(name):
        is_coded, missing = _user_missing(column, spans)
        words = {code: dict(labels).get(as_level(code), str(as_level(code))) for code in column[is_coded].unique()}
        column, reasons = column.mask(is_coded), column.map(words).astype("str")
    column = _as_dates(column, about.original_variable_types.get(name) or "", suffix)
    if column.dtype == "str":
        column = column.mask(column == "")
    column, notes = _labelled(column, labels) if labels else (column, [])
    title = " ".join((about.column_names_to_labels.get(name) or "").split())
    return Written(column.rename(name), labels=labels, missing=missing, reasons=reasons, title=title), notes


def read(path: Path, options: Options) -> Contents:
    frame, about = _open(path, options.encoding)
    frame.index += 1
    columns: dict[Hashable, Written] = {}
    notes: list[str] = []
    for name, column in frame.infer_objects().items():  # whole numbers with a gap arrive as objects
        columns[name], remarks = _written(column, about, path.suffix.casefold())
        notes += remarks
    if (
        path.suffix.casefold() == ".dta"
        and not options.encoding
        and not about.file_encoding
        and _predates_unicode(path)
    ):
        texts = [label for column in columns.values() for _, label in column.labels]
        texts += [text for _, column in frame.select_dtypes("str").items() for text in column.dropna().unique()]
        notes += windows_1252_notes([*frame.columns, *texts], path.name)
    return Contents(columns, notes)


def _predates_unicode(path: Path) -> bool:
    """Stata's files name no encoding. From its version 14, whose format is 118, they are UTF-8."""
    with path.open("rb") as file:
        return not re.search(rb"<release>(11[89]|12\d)", file.read(40))
