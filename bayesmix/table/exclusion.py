"""Which columns are not variables: identifiers, dates, free text, survey weights and a survey tool's records."""

import re
from collections.abc import Hashable, Iterable

import numpy as np

from bayesmix.table.cells import Cells
from bayesmix.table.detection import MOST_CODES, has_stray_words, is_date

MOST_LABELS = 50
"""A text column with more distinct values than this is not modelled unless it is asked for."""

# The patterns are of a name's words, in lower case and with single spaces.
_PERSON = (
    "resp|respondent|subject|subj|patient|pat|pt|user|person|pers|participant|customer|cust|client|student|pupil|"
    "employee|staff|member|child|mother|father|donor|applicant|contact|recipient|doctor|teacher|interviewer"
)
_UNIT = f"{_PERSON}|case|record|row|obs|response|entry|household|house|hh|family|fam|account|order|serial|sample|visit"
_PLACE = "school|class|site|clinic|hospital|store|firm|company|village|cluster|study|survey|trial|session|unique"
# "mergeid", but not "paid", "lipid", "valid" and the like.
_ENDS_IN_ID = r"\w+(?<![ao])(?<!val)(?<!ac)(?<!lip)(?<!flu)(?<!sol)(?<!liqu)(?<!cov)(?<!rap)(?<!hum)(?<!r)(?<![bkm])id"
_IDENTIFIER = re.compile(
    r"\b(ids?|identifier|mrn|ssn|uuid|guid|seqn|pidp|fips|index|phone)\b|^unnamed|^(record|case|subject|patient|"
    rf"respondent|participant|serial)$|"
    rf"^({_UNIT}|p|u|seq|id|nhs|invoice|ticket|policy) ?(id|no|nr|num|number|code|key)$|"
    rf"\b({_UNIT}|{_PLACE}) ?id\b|^{_ENDS_IN_ID}$"
)
_PERSONAL = re.compile(
    rf"(\w+ )?(({_PERSON}|first|last|full|given|family|middle|sur|fore|nick|f|l) ?names?|"
    r"(zip|post(al)?) ?(code|cd)|zip|plz|postleitzahl|ssn|mrn|(e ?mail|ip|street|home|postal) ?address|"
    rf"(phone|telephone|mobile) ?(number|no))( \d)?|names?|address|name of ({_PERSON})"
)
_WEIGHT = "(weights?|wghts?|wgts?|wts?)"
_SURVEY_WEIGHT = re.compile(
    rf".*\b(survey|sampling|design|population|poststrat\w*|raking|rake|replicate|probability|svy) ?{_WEIGHT}( \d+)?|"
    rf"(an|psp|llcp|fnl|p) ?(weight|wght|wgt)|llcpwt|wt(int|mec|saf|ss|fa)\b.*|wtssall|w fs(tu|ch)wt|pwgtp|ipw"
)
# These could name a body's or a specimen's weight too.
_SOME_WEIGHT = re.compile(
    rf"(samp|sample|case|person|per|household|hh|final|pop|analysis|rep|base|panel|tot|[pdf]) ?{_WEIGHT}( \d+)?|"
    rf"{_WEIGHT} (final|w \d+)"
)
_DESIGN = re.compile(r"psu|strata|stratum|sdmvpsu|sdmvstra|ststr")
# What Qualtrics, SurveyMonkey, LimeSurvey, REDCap and KoboToolbox record about a response. Some of these names could
# be a variable's, so they count only where a table has several.
_RECORD = re.compile(
    r"status|progress|finished|duration( in seconds)?|(start|end|recorded|submit) ?date|ip ?address|response ?id|"
    r"response type|location ?(latitude|longitude|accuracy)|distribution channel|user language|"
    r"external (data )?reference|recipient .*|collector id|custom data \d+|lastpage|startlanguage|seed|redcap .*|"
    r"submission time|validation status|q (recaptcha|relevant|ballot).*|"
    r"interviewtime|group time \d+|q \d+ do( .*)?|.* (first click|last click|page submit|click count)"
)
_SURE_RECORD = re.compile(
    r"duration in seconds|location ?(latitude|longitude)|collector id|redcap .*|response ?id|startlanguage|lastpage"
)
_QUALTRICS = {"Duration (in seconds)", "LocationLatitude", "LocationLongitude"}
_EMAIL = r"[^@\s]+@[^@\s]+\.[A-Za-z]+"


def _words(name: Hashable) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", str(name))
    return " ".join(re.findall(r"[^\W\d_]+|\d+", spaced.casefold()))


def survey_records(names: Iterable[Hashable]) -> set[Hashable]:
    """The columns that a survey tool added to the answers."""
    records = {name for name in names if _RECORD.fullmatch(_words(name))}
    sure = {name for name in records if _SURE_RECORD.fullmatch(_words(name))}
    return records if sure and len(records) >= 3 else records & _QUALTRICS


def _is_survey_weight(cells: Cells, words: str) -> bool:
    """Where the name leaves doubt, such weights average 1 or vary far more than bodies do."""
    if _SURVEY_WEIGHT.fullmatch(words):
        return cells.series.nunique() > 2
    is_plain, is_likely = re.fullmatch(_WEIGHT, words), _SOME_WEIGHT.fullmatch(words)
    if not (is_plain or is_likely) or cells.is_category or not cells.is_numeric or cells.series.nunique() <= 2:
        return False
    mean, sd = np.nanmean(cells.parsed[0]), np.nanstd(cells.parsed[0])
    return bool(abs(mean - 1) < 0.2 and sd > 0.15 * mean if is_plain else abs(mean - 1) < 0.1 or sd > 0.3 * mean)


def _are_full_names(cells: Cells) -> bool:
    names = [str(spelling).split() for spelling in cells.first_spellings(20)]
    are_capitalised = all(2 <= len(name) <= 4 and name[0].istitle() and name[-1].istitle() for name in names)
    return are_capitalised and len({name[-1] for name in names}) > 3  # unlike "New Customer" and "Loyal Customer"


def reason_to_leave_out(cells: Cells, frequencies: np.ndarray) -> str | None:
    """Why a column that nobody asked for should not be modelled, if it should not."""
    series, words = cells.series, _words(cells.name)
    if series.dtype == object and any(isinstance(cell, list | dict | set | np.ndarray) for cell in series):
        return "lists"
    if words.startswith("unnamed index"):
        return "a row number"
    if is_date(cells):
        return "a date or time"
    if _is_survey_weight(cells, words):
        return "a survey weight, for `weights`"
    if (_DESIGN.fullmatch(words) or _PERSONAL.fullmatch(words)) and series.nunique() > 2:
        return "part of the survey's design" if _DESIGN.fullmatch(words) else "an identifier"
    if not cells.has_number_dtype and cells.has_spelling(_EMAIL):
        return "an identifier"
    if re.fullmatch(_PERSON, words) and not cells.has_number_dtype and _are_full_names(cells):
        return "an identifier"
    named = bool(_IDENTIFIER.search(words))
    if cells.is_category or series.dtype == bool:
        most = MOST_CODES if named else max(series.count() / 2, MOST_LABELS)
        return "an identifier" if series.nunique() > most else None
    if cells.is_numeric:
        return _numeric_reason(cells, named, tallied=frequencies.max() > 1)
    return _text_reason(cells, named)


def _text_reason(cells: Cells, named: bool) -> str | None:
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
    if cells.series.dtype.kind != "f" and distinct[0] >= 1e15:  # more digits than any measurement has
        return "an identifier"
    if len(distinct) <= MOST_CODES and not unique:
        return None
    # Numbering may restart, but months and days do too, and a table of frequencies lists its values in order.
    counting = (np.diff(values) == 1).mean() > 0.8 and (unique or (distinct[0] in (0, 1) and len(distinct) > 53))
    if not tallied and (counting or (unique and len(values) > 20 and np.ptp(values) < 1.2 * len(values))):
        return "a row number"
    between_1900_and_2100 = 1900_00_00 < distinct[0] < distinct[-1] < 2100_00_00
    if between_1900_and_2100 and (values % 100 <= 31).all() and (values % 10000 < 1232).all():
        return "a date or time"
    if re.search(r"\b(time|timestamp|date|created|updated|month|period)\b", _words(cells.name)):
        months = 1900_00 < distinct[0] < distinct[-1] < 2100_00 and (values % 100 <= 12).all()
        since_1970 = any(0.5e9 * unit < distinct[0] < distinct[-1] < 2.5e9 * unit for unit in (1, 1000))
        if months or since_1970:
            return "a date or time"
    padded = not cells.has_number_dtype and cells.has_spelling(r"0\d{3,}")
    serial = (
        unique
        and len(values) > 20
        and distinct[0] >= 1e4
        and (np.diff(values) > 0).all()
        and np.ptp(values) < distinct[0] / 10
    )
    # A name such as "body mass index" or "phone calls" alone does not make an identifier.
    measured = re.search("index|phone", str(cells.name).casefold()) and not unique
    return "an identifier" if padded or serial or (named and not measured) else None
