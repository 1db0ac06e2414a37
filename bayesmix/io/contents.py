"""What a reader is asked for, and what it gives back."""

import re
from collections.abc import Hashable, Iterable
from typing import NamedTuple

from bayesmix.errors import DataError, listing
from bayesmix.table.source import Written


class Options(NamedTuple):
    """The keywords of `read_table`, which documents them. None is not given."""

    header: tuple[int, ...] | None = None  # empty if there is no header
    names: tuple[str, ...] | None = None
    footer: int | None = None
    sheet: str | None = None
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None


class Contents(NamedTuple):
    """A file's columns, indexed by row number from 1."""

    columns: dict[Hashable, Written]
    notes: list[str]


# Read as Windows-1252, UTF-8 shows as pairs such as "Ã©", other alphabets as words or cells with no ASCII letter,
# and Central European letters as signs inside a word.
_GARBLED = re.compile(
    r"[ÂÃâ][^\x00-\x7fÀ-ÿ]|(?<![A-Za-z\x80-\uffff])(?=[^\x00-\x7f]*[À-ÿ])[^\x00-\x7f]{2,}(?![A-Za-z\x80-\uffff])|"
    r"(?<![^,;\t\n])[À-Ïà-ï](?![^,;\t\n])|[a-zà-ÿ][¿³¹¥£¯][a-zà-ÿ]"
)


def windows_1252_notes(texts: Iterable[str], file: str) -> list[str]:
    """Say that text was taken for Windows-1252, and refuse it if it plainly is something else."""
    accented = "\n".join(text for text in texts if not text.isascii())
    if garbled := _GARBLED.search(accented):
        raise DataError(
            f"{file} is neither valid UTF-8 nor Windows-1252, in which it would have {listing([garbled[0][:20]])}. "
            "Name its `encoding`, such as cp1251, gbk or utf-8."
        )
    return ["The file's text was read as Windows-1252. If letters look wrong, name its `encoding`."] if accented else []
