"""The one grammar of numbers as people write them: `1,234.5`, `1.234,5`, `12%`, `$40`, `70 kg`."""

from collections.abc import Hashable, Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayesmix.errors import DataError, listing

PLAIN = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
"""A number as a program writes it."""

_CURRENCIES = ("$", "€", "£", "¥", "₹")
_MULTIPLIERS = ("k", "M", "mn", "mio", "mil", "bn", "tsd", "thousand", "million", "billion")
_SPACES = " \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"
_GROUPERS = f"{_SPACES}'\N{RIGHT SINGLE QUOTATION MARK}"
_SIGN = "[-+\N{MINUS SIGN}]?"
_CURRENCY = f"[{''.join(_CURRENCIES)}]"
_SYMBOL = f"{_CURRENCY}|%|°[CF]|[kK]|[km]?g|lbs?|[cmk]?m|ml|mmHg|bpm|y|yrs?|h|min"  # units that need no space
_UNIT = rf"[{_SPACES}]*(?:{_SYMBOL})|[{_SPACES}]\pL{{1,8}}(?:/\pL{{1,4}}[2²]?)?"
_ONES = str.maketrans("23456789", "1" * 8)
_OPTION = "([1-9]|1[0-9]|20)"  # the number of an option that can be ticked
_NUMBER = (
    rf"^(?P<open>\(?)(?P<sign>{_SIGN})(?P<before>(?:{_CURRENCY}|%)?)[{_SPACES}]*(?P<late_sign>{_SIGN})"
    rf"(?P<digits>[.,]?[0-9](?:[0-9.,{_GROUPERS}]*[0-9])?\.?(?:[eE][+-]?[0-9]+)?)(?P<last_sign>-?)"
    rf"(?P<after>(?:{_UNIT})?)(?P<close>\)?)$"
)


class Notation(NamedTuple):
    """How a column's numbers are written. None is unknown."""

    decimal: str | None = None
    grouped: bool = False  # whether the other mark was seen to separate thousands
    unit: str | None = None  # "" for plain numbers


class Marks(NamedTuple):
    """What is known, from outside a column, about whether its `1.250` or `1,250` is a thousand."""

    decimal: str | None = None
    known_by: str = "custom"  # "the user", "the file", "the model", or the "custom" of the file's format
    doubts_point: bool = False  # semicolons separate the columns, so a point may not be a decimal one

    def with_model(self, notation: Notation) -> "Marks":
        """A model's own mark overrules a custom. If the file shows the other, neither vouches for thousands."""
        if self.known_by == "the user" or notation.decimal is None:
            return self
        if self.known_by == "the file":
            return self if self.decimal == notation.decimal else Marks(self.decimal, "the model")
        if notation.grouped:
            return Marks(notation.decimal, "the user")
        return self if self.decimal == notation.decimal else Marks(notation.decimal, "the model")


def _split(text: pd.Series) -> tuple[pd.Series, pd.Series]:
    """Each text's signed digits and its unit, or NaN. Accountants put a minus last, or use brackets."""
    parts = pc.extract_regex(pa.array(text, pa.large_string()), _NUMBER)
    fields = {field.name: pc.struct_field(parts, field.name).to_pandas().astype(str) for field in parts.type}
    part = pd.DataFrame(fields).set_axis(text.index)
    sign = (part["sign"] + part["late_sign"] + part["last_sign"]).str.replace("\N{MINUS SIGN}", "-")
    bracketed = (part["open"] == "(") & (part["close"] == ")") & text.str.contains(rf"[.,]|{_CURRENCY}")
    digits = (sign.mask(bracketed, sign + "-") + part["digits"]).where(bracketed | (part["open"] + part["close"] == ""))
    is_negative = part["last_sign"] == "-"
    digits = digits.mask(is_negative & ~text[is_negative].str.contains(r"[.,]|[0-9]{3}").any())  # a grade, as in "2-"
    unit = (part["before"] + part["after"]).str.strip(_SPACES)
    unit = unit.mask(unit.str.len() > 1, unit.str.lower().str.replace(r"^(..+)s$", r"\1", regex=True)).replace("K", "k")
    return digits, unit.where(digits.notna())


def _read(digits: pd.Series, decimal: str) -> pd.Series:
    """The numbers that the digits are with this decimal mark, or NaN."""
    point, group = f"[{decimal}]", f"[{_GROUPERS}{',' if decimal == '.' else '.'}]"
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{2,3}})*{group}[0-9]{{3}})"
    valid = digits.str.fullmatch(rf"[+-]?(?:{whole}(?:{point}[0-9]*)?|{point}[0-9]+)(?:[eE][+-]?[0-9]+)?")
    plain = digits.where(valid).str.replace(group, "", regex=True).str.replace(decimal, ".")
    return pd.Series(plain_numbers(pa.array(plain, pa.large_string())), digits.index)


def plain_numbers(text: pa.Array) -> np.ndarray:
    """The texts that are `PLAIN` as numbers, and NaN for the others."""
    plain = pc.if_else(pc.match_substring_regex(text, f"^{PLAIN}$"), text, None)
    return plain.cast(pa.float64()).to_numpy(zero_copy_only=False)


def _contains(text: pa.Array, mark: str) -> bool:
    return bool(pc.any(pc.match_substring(text, mark)).as_py())


def _all_plain(text: pa.Array, marks: Marks) -> tuple[np.ndarray, Notation] | None:
    """The usual case, which is much the quickest: digits, and at most the decimal mark that is expected."""
    decimal = marks.decimal or "."
    if (decimal == "," or marks.doubts_point) and _contains(text, "."):
        return None
    try:
        pointed = pc.replace_substring(text, ",", ".") if decimal == "," else text
        values = pointed.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None
    return (values, Notation(decimal if (values % 1).any() else None, False, "")) if np.isfinite(values).all() else None


def _may_be_thousands(text: pa.Array, values: np.ndarray) -> bool:
    """Whether a column is like 698 and 2.909, whose numbers with a point are the small ones only if it is decimal."""
    is_whole = values % 1 == 0
    if is_whole.all() or not is_whole.any() or not 100 <= np.median(values[is_whole]) < 1000:
        return False
    return values[~is_whole].max() < 100 and pc.all(pc.match_substring_regex(text, r"^\d{1,3}(\.\d{3})?$")).as_py()


def plainly(text: pa.Array, marks: Marks) -> tuple[np.ndarray, Notation] | None:
    """The numbers, if every text is a plain one that leaves no doubt."""
    plain = _all_plain(text, marks)
    return None if plain and marks == Marks() and _may_be_thousands(text, plain[0]) else plain


def _readings(text: pd.Series) -> tuple[pd.Series, dict[str, pd.Series], pd.Series]:
    """The digits, the numbers that they are with each decimal mark, and the units."""
    digits, units = _split(text)
    return digits, {mark: _read(digits, mark) for mark in ".,"}, units


def shapes_of(text: Iterable[str]) -> tuple[np.ndarray, pd.Series]:
    """Each text's index among their shapes, and those. The grammar tells no digit but 0 from another, so "2,75" and
    "1,11" are one.
    """
    codes, distinct = pd.factorize(np.asarray(text, object), use_na_sentinel=False)
    of_distinct, shapes = pd.factorize(np.array([str(cell).translate(_ONES) for cell in distinct], object))
    return of_distinct[codes], pd.Series(shapes, dtype=str)


def is_number(text: pd.Series) -> pd.Series:
    """Which texts are a number with either decimal mark, with at most a currency or a percent sign."""
    codes, shapes = shapes_of(text)
    found = shapes.str.fullmatch(PLAIN).to_numpy(copy=True)
    digit_first = pc.match_substring_regex(pa.array(shapes, pa.large_string()), r"^\PL*[01]").fill_null(False)
    if (unsure := ~found & np.asarray(digit_first)).any():
        _, numbers, units = _readings(shapes[unsure])
        found[unsure] = pd.DataFrame(numbers).notna().any(axis=1) & units.isin(["", "%", *_CURRENCIES])
    return pd.Series(found[codes], text.index)


def readable_with(text: pd.Series) -> pd.DataFrame:
    """For each decimal mark, which texts are numbers."""
    return pd.DataFrame(_readings(text)[1]).notna()


def shown_by(readable: pd.DataFrame) -> set[str]:
    """The decimal marks that some text can only be read with."""
    return {mark for mark, other in (".,", ",.") if (readable[mark] & ~readable[other]).any()}


def is_option_list(text: pa.Array, marks: Marks) -> bool:
    """Whether texts such as `1,5` list the options that were ticked, and are not decimals."""
    if marks.decimal == "," or not _contains(text, ","):
        return False
    if not pc.all(pc.match_substring_regex(text, f"^{_OPTION}(, ?{_OPTION})*$")).as_py():
        return False
    lists = [[int(option) for option in cell.split(",")] for cell in text.to_pylist() if "," in cell]
    steps, are_halves = [np.diff(options) for options in lists], all(options[1:] == [5] for options in lists)
    if any(0 in step for step in steps) or (are_halves and len(lists) > 2):
        return False
    cannot_be_decimals = max(map(len, steps)) > 1 or (marks.decimal == "." and marks.known_by != "custom")
    return cannot_be_decimals or all((step > 0).all() for step in steps)


def _common_unit(text: pd.Series, units: pd.Series, column: Hashable) -> str:
    """The unit of a column of numbers. A word after a few of them is no unit, and nor are many different words."""
    symbols = units.isin(["%", *_CURRENCIES])
    words = units[~symbols & (units != "")].dropna()
    measured = len(words) > len(text) / 2 and (words.nunique() == 1 or len(words) > max(10, 3 * words.nunique()))
    measured &= len(text) > 10 or not (units == "").any()  # 1080, 2K and 4K are labels
    found = sorted({*units[symbols], *(words if measured else ())})
    if len(found) > 1:
        raise DataError(f"Column {column!r} mixes the units {listing(found)}. Convert it to one of them.")
    unit = found[0] if found else ""
    bare = text[(units == "") & text.str.contains("[1-9]")]
    if unit not in ("", *_CURRENCIES) and len(bare):
        what = "percentages" if unit == "%" else f"numbers in {unit!r}"
        raise DataError(
            f"Column {column!r} mixes {what} with plain numbers, such as {listing(bare, 3)}. Write them all one way."
        )
    return unit


def _decimal_mark(
    digits: pd.Series, numbers: dict[str, pd.Series], marks: Marks, column: Hashable
) -> tuple[str | None, bool]:
    """The column's decimal mark, if it needs one, and whether the other mark separates its thousands."""
    shown = shown_by(pd.DataFrame(numbers).notna())
    if len(shown) > 1:
        examples = [digits[numbers[mark].notna() & numbers[other].isna()].iloc[0] for mark, other in (".,", ",.")]
        raise DataError(f"Column {column!r} mixes decimal marks, as in {listing(examples)}. Write them all one way.")
    unclear = digits[numbers["."].notna() & numbers[","].notna() & (numbers["."] != numbers[","])]
    if not shown and unclear.empty:
        return None, False
    mark = next(iter(shown), marks.decimal or ".")
    other = "," if mark == "." else "."
    thousands = unclear[unclear.str.contains(other, regex=False)]
    grouped = digits[numbers[mark].notna()].drop(unclear.index).str.contains(other, regex=False).any()
    has_fractions = digits.str.contains(mark, regex=False).any()
    vouched_for = marks.decimal == mark and (
        marks.known_by == "the user" or (marks.known_by != "the model" and not has_fractions)
    )
    doubtful = unclear if marks.doubts_point and not shown else thousands
    if len(doubtful) and not (grouped or vouched_for):
        raise DataError(
            f"In column {column!r}, the mark in {listing(doubtful, 3)} may separate decimals or thousands. "
            "Say which mark is the decimal one (`decimal` when reading a file), or remove the separators."
        )
    return mark, bool(grouped or len(thousands))


def parse(cells: pa.Array, column: Hashable, marks: Marks) -> tuple[np.ndarray, Notation]:
    """Read one column's distinct texts as numbers, with NaN for those that are not.

    The column's own cells settle the decimal mark where they can, and `marks` where they cannot. Among words, only
    plain numbers are read.
    """
    if plain := plainly(cells, marks):
        return plain
    if _all_plain(cells, marks):
        marks = Marks(doubts_point=True)
    if pc.sum(pc.match_substring_regex(cells, "^[^A-Za-z]*[0-9]")).as_py() <= len(cells) / 2:
        return plain_numbers(cells), Notation()
    text = pd.Series(cells, dtype=str)
    digits, numbers, units = _readings(text)
    readable = numbers["."].notna() | numbers[","].notna()
    if readable.sum() <= len(text) / 2:
        return plain_numbers(cells), Notation()
    unit = _common_unit(text, units.where(readable), column)
    kept = units.isin(["", unit])
    numbers = {mark: values.where(kept) for mark, values in numbers.items()}
    decimal, grouped = _decimal_mark(digits.where(kept), numbers, marks, column)
    return numbers[decimal or "."].to_numpy(), Notation(decimal, grouped, unit)


def check_unit(column: Hashable, fitted: Notation, given: Notation, values: np.ndarray) -> None:
    """Refuse new numbers that may be on another scale than those that a model was fitted to."""
    values = values[np.abs(values) > 0]
    if fitted.unit is None or fitted.unit == given.unit or not len(values):
        return
    if given.unit:
        agrees = not fitted.unit and given.unit in _CURRENCIES
    else:
        may_be_fractions = fitted.unit == "%" and np.median(np.abs(values)) <= 1 and (values % 1 != 0).any()
        agrees = not (may_be_fractions or fitted.unit in _MULTIPLIERS)
    if not agrees:
        theirs, ours = (f"numbers in {unit!r}" if unit else "plain numbers" for unit in (given.unit, fitted.unit))
        raise DataError(
            f"Column {column!r} has {theirs}, and the model was fitted to {ours}. Write them as those were."
        )
