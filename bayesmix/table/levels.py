"""The levels of a categorical column: which spellings are one level, and the order that levels stand in."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from decimal import Decimal

import numpy as np

from bayesmix.table.numbers import PLAIN

type Level = str | int | float | bool

type Labels = tuple[tuple[Level, str], ...]
"""The value labels of SPSS, Stata or SAS: each code with its label."""

_PLAIN = re.compile(PLAIN)

# Each scale from its low end. Phrases between two bars have the same rank.
_SCALES = (
    "never|almost never|very rarely|rarely,seldom,hardly ever|occasionally|sometimes,some of the time|"
    "about half the time,about half of the time|fairly often|often,frequently|very often,very frequently|"
    "usually,most of the time,mostly|almost always|always,all of the time,all the time",
    "never|yearly,annually|quarterly|less than monthly|monthly,once a month|weekly,once a week|"
    "several times a week|daily,every day,once a day|several times a day",
    "not at all|several days|more than half the days|nearly every day",
    "none,not at all,none at all|very little|a little,a little bit,slightly|some,somewhat|"
    "moderately,a moderate amount|quite a bit,quite a lot|a lot,very,very much|a great deal,extremely",
    "terrible,very poor,very bad|poor,bad|below average|fair,average,neutral,ok|above average|good|very good|excellent",
    "none|very low,lowest|low,mild,small,minimal|medium,middle,mid,moderate,average,normal|high,severe,large|"
    "very high,highest,very severe",
    "much worse|worse,somewhat worse|same,the same,about the same,no change|better,somewhat better|much better",
    "definitely not|probably not|no|maybe,might or might not|yes|probably,probably yes|definitely,definitely yes",
)
_RANKS = [
    {phrase: rank for rank, phrases in enumerate(scale.split("|")) for phrase in phrases.split(",")}
    for scale in _SCALES
]
_STRENGTHS = {"slightly": 1, "a little": 1, "somewhat": 2, "tend to": 2, "rather": 2, "fairly": 2, "moderately": 2.5}
_STRENGTHS |= {"mostly": 2.7, "quite": 2.7, "": 3, "very": 4, "strongly": 4}
_STRENGTHS |= dict.fromkeys(("extremely", "completely", "totally", "definitely", "very strongly"), 5)
_STRENGTH = "|".join(sorted(filter(None, _STRENGTHS), key=len, reverse=True))
_QUALITY = "agree|satisfied|likely|important|happy|comfortable|confident|interested|concerned|useful|helpful|true|like"
_ATTITUDE = re.compile(
    rf"(?P<not>not )?(?P<at_all>at all |too |so )?(?:(?P<before>{_STRENGTH}) )?(?P<opposite>dis|un)?(?:{_QUALITY})"
    rf"(?P<at_all_after> at all)?(?: (?P<after>{_STRENGTH}))?"
)
_NEUTRAL = re.compile(r"neutral|neither\b.*|undecided|uncertain")
NO_ANSWER = re.compile(
    r"(?:i )?(?:do ?n.?t|do not) know|dk|not sure|unsure|refused?|declined|no (?:answer|opinion|response)|unknown|"
    r"prefer not to \w+|not (?:applicable|answered|asked|stated|recorded|available)|n/?a|missing|skipped|other"
)
"""Answers that stand on no scale, in lower case."""

_RANGE = re.compile(
    r"(?P<under><|≤|under |below |less than |up to )?\D{0,10}?(?P<number>(?:^-)?\d[\d,]*(?:\.\d+)?)(?P<rest>.*)"
)


def as_level(value: object) -> Level:
    """A cell as a plain Python value, with whole numbers as integers."""
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, int | np.integer):
        return int(value)
    if isinstance(value, float | Decimal):
        return int(value) if float(value).is_integer() else float(value)
    if isinstance(value, np.floating):  # through text, so that a float32 keeps the digits that it shows
        return int(value) if float(value).is_integer() else float(str(value))
    return (value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)).strip()


def key(value: object) -> str | float:
    """What two spellings of one level have in common: 1, 1.0 and "1", or "Male" and "male. "."""
    text = " ".join(unicodedata.normalize("NFKC", str(as_level(value))).casefold().split())
    if _PLAIN.fullmatch(text) and not (isinstance(value, str) and "e" in text):  # "1e5" may be a label
        return int(text) if text.isdigit() and len(text) < 40 else float(text)
    return text.rstrip(".") or text


def _attitude(text: str) -> float | None:
    """The rank of an answer such as "strongly disagree", "neutral" or "very satisfied"."""
    if not (match := _ATTITUDE.fullmatch(text)):
        return 0 if _NEUTRAL.fullmatch(text) else None
    if match["not"]:
        softened = match["before"] or match["at_all"] in ("too ", "so ")
        return -6 if match["at_all"] == "at all " or match["at_all_after"] else -1 if softened else -3
    return _STRENGTHS[match["before"] or match["after"] or ""] * (-1 if match["opposite"] else 1)


def _amount(text: str) -> float | None:
    """The rank of a label with a number near its start: "1 - Low", "under 18", "18-24", "65+", "grade 10"."""
    if not (match := _RANGE.fullmatch(text)):
        return -np.inf if text in ("none", "never") else None
    number = float(re.sub(r",(?=\d{3})", "", match["number"]).split(",")[0])
    number *= {"k": 1e3, "m": 1e6}.get(re.sub(r"\W.*", "", match["rest"]), 1) if re.search("[$€£]", text) else 1
    beyond = re.match(r">|over |above |more than ", text)
    return number + (-1e-6 if match["under"] else 1e-6 if beyond else 0)


def along_scale(keys: Iterable[str | float]) -> list[str | float]:
    """Those of some worded levels' keys that are answers, from the low end of their scale. Empty if they form none."""
    answers = [name for name in keys if not NO_ANSWER.fullmatch(str(name))]
    scales: list[Callable[[str], float | None]] = [_attitude, *(ranks.get for ranks in _RANKS), _amount]
    for scale in scales:
        ranks = {name: rank for name in answers if (rank := scale(str(name))) is not None}
        if len(answers) > 1 and len(set(ranks.values())) == len(answers):
            return sorted(answers, key=ranks.__getitem__)
    return []


def in_order(keys: Iterable[str | float]) -> list[str | float]:
    """Levels' keys along their scale if they form one, with non-answers last. Otherwise numbers, then the alphabet."""
    ordered = sorted(keys, key=lambda name: (isinstance(name, str), name))
    answers = along_scale(ordered) if any(isinstance(name, str) for name in ordered) else []
    return answers + [name for name in ordered if name not in answers]
