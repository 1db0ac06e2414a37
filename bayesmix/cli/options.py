"""The options that commands share, and how their text is read."""

import csv
import re
from collections.abc import Collection, Iterable
from itertools import product
from pathlib import Path
from typing import Annotated, Any

import typer

from bayesmix.errors import DataError, check_limit
from bayesmix.files import check_writable


def option(panel: str, text: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=text, rich_help_panel=panel, metavar=metavar)


Header = Annotated[
    str | None, option("The file", "The row or rows of column names, or 0 if there is none.", metavar="ROWS")
]
Names = Annotated[str | None, option("The file", "The columns' names, with --header 0: a,b,c.", metavar="NAMES")]
Footer = Annotated[int | None, option("The file", "The number of closing rows that are not data.", metavar="N")]
Sheet = Annotated[str | None, option("The file", "The sheet of a workbook.", metavar="NAME")]
Separator = Annotated[
    str | None, option("The file", "The column separator, if it is not to be detected.", metavar="MARK")
]
Decimal = Annotated[
    str | None, option("The file", "The decimal mark, '.' or ',', where it is unclear.", metavar="MARK")
]
Encoding = Annotated[str | None, option("The file", "An encoding other than Unicode or Windows-1252.", metavar="NAME")]


def read(file: Path, **options: Any) -> Any:
    """The file's cells as they were written, with the rows numbered as a spreadsheet shows them."""
    from bayesmix.io.reading import checked_options, read_file

    return read_file(file, checked_options(**options), typed=False, row_numbers=True)


def sizes(text: str) -> list[int]:
    """The numbers that "1-8" or "2,4-6" stands for."""
    found: list[int] = []
    for part in text.split(","):
        if not (span := re.fullmatch(r"\s*([0-9]{1,9})\s*(?:(?:-|:|\.\.)\s*([0-9]{1,9}))?\s*", part)) or int(
            span[2] or span[1]
        ) < int(span[1]):
            raise DataError(f"--k takes numbers and rising ranges, such as 1-8 or 2,4-6, not {text!r}.")
        check_limit("clusters", int(span[2] or span[1]), "Ask for a smaller --k.")
        found += range(int(span[1]), int(span[2] or span[1]) + 1)
    return found


def _span(text: str, columns: list[str]) -> list[str]:
    """A column's name, or "q1:q25" for the columns from one to the other in the file's order."""
    if text in columns:
        return [text]
    for colon in re.finditer(":", text):
        first, last = text[: colon.start()].strip(), text[colon.end() :].strip()
        if first in columns and last in columns:
            if columns.index(first) > columns.index(last):
                raise DataError(f"In the range {text!r}, {last!r} comes before {first!r} in the file.")
            return columns[columns.index(first) : columns.index(last) + 1]
    return [text]


def names(given: Iterable[str] | None, columns: Collection[str]) -> list[str]:
    """The columns that options list with commas and ranges. A name that has a comma takes an option of its own."""
    parts = (part for text in given or () for part in ([text] if text in columns else text.split(",")))
    return [name for part in parts for name in _span(part if part in columns else part.strip(), list(columns))]


def _word_by_column(
    given: list[str] | None, columns: Collection[str], words: Collection[str], usage: str
) -> dict[Any, str] | str:
    """From "age=normal,sex=categorical" or "q1:q9=categorical", or from one of the `words` alone, for every column."""
    if given and len(given) == 1 and given[0].casefold() in words:
        return given[0].casefold()
    found: dict[Any, str] = {}
    for text in given or ():
        if not re.fullmatch(r"(.+?=\s*\w+\s*(,|$))+", text):
            raise DataError(f"{usage}, not {text!r}.")
        for listed, word in re.findall(r"(.+?)=\s*(\w+)\s*(?:,|$)", text):
            found |= dict.fromkeys(names([listed], columns), word.casefold())
    return found


def column_types(given: list[str] | None, columns: Collection[str]) -> dict[Any, str] | str:
    from bayesmix.families import FAMILIES

    return _word_by_column(given, columns, FAMILIES, "--types takes COLUMN=TYPE, such as age=normal")


def column_transforms(given: list[str] | None, columns: Collection[str]) -> dict[Any, str] | str:
    from bayesmix.families.transforms import KINDS

    return _word_by_column(given, columns, KINDS[1:], "--transforms takes COLUMN=TRANSFORM, such as income=log")


def effects(given: list[str] | None, columns: Collection[str]) -> list[tuple[str, str]]:
    """From "sex=height,weight" or "age,sex=height", or from a pair such as "q1,q2"."""
    pairs: list[tuple[str, str]] = []
    for text in given or ():
        sides = [names([side], columns) for side in text.split("=")]
        if len(sides) == 1:
            sides = [[name] for name in sides[0]]
        if len(sides) != 2:
            raise DataError(
                f"--direct-effects takes COLUMN=COLUMNS, such as sex=height, not {text!r}. Repeat it for more."
            )
        pairs += product(sides[0], sides[1])
    return pairs


def items(text: str) -> list[str]:
    """What commas part. An item that has one stands in double quotes."""
    return next(csv.reader([text], skipinitialspace=True), [])


def subpopulation(given: list[str] | None, columns: Collection[str]) -> dict[Any, list[str]] | str | None:
    """A column that is true for its rows, or levels by column."""
    if given and len(given) == 1 and (given[0] in columns or "=" not in given[0]):
        return given[0]
    if None in (levels := values_by_column(given, columns)):
        raise DataError("Each of several --subpopulation options takes COLUMN=LEVELS, such as sex=female.")
    return levels or None


def values_by_column(given: Iterable[str] | None, columns: Collection[str]) -> dict[Any, list[str]]:
    """From "age=999" or "q1:q5=low,high". Values that name no column, as in "-99,-98", are under None."""
    values: dict[Any, list[str]] = {}
    for text in given or ():
        listed, _, written = text.rpartition("=")
        for name in [*names([listed], columns)] if listed else [None]:
            values.setdefault(name, []).extend(items(written))
    return values


def check_output(folder: Path, names: Collection[str], inputs: Iterable[Path | None]) -> None:
    """Refuse, before any work, files that cannot be written or that are among the inputs."""
    sources = [source for source in inputs if source is not None and source.exists()]
    for output in (folder / name for name in names):
        if output.exists() and any(map(output.samefile, sources)):
            raise DataError(f"Writing {output} would overwrite the input. Choose another --out.")
    try:
        check_writable(folder, names)
    except NotADirectoryError as error:
        raise DataError(f"--out must be a folder, or lie in one. {error}") from None
    except OSError as error:
        raise DataError(f"--out cannot be used. {error}") from None
