"""The options that commands share, and how their text is read."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

from bayesmix.errors import DataError, check_limit
from bayesmix.files import check_writable


def option(panel: str, text: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=text, rich_help_panel=panel, metavar=metavar)


Header = Annotated[
    int | None, option("The file", "The row of column names, if it is not to be detected.", metavar="ROW")
]
Sheet = Annotated[str | None, option("The file", "The sheet of a workbook.", metavar="NAME")]
Separator = Annotated[
    str | None, option("The file", "The column separator, if it is not to be detected.", metavar="MARK")
]
Decimal = Annotated[
    str | None, option("The file", "The decimal mark, '.' or ',', where it is unclear.", metavar="MARK")
]
Encoding = Annotated[str | None, option("The file", "An encoding other than Unicode or Windows-1252.", metavar="NAME")]


def read(file: Path, separator: str | None, **options: Any) -> Any:
    from bayesmix.io import read_table

    return read_table(file, separator="\t" if separator in ("tab", r"\t") else separator, row_numbers=True, **options)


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


def names(given: Iterable[str] | None, columns: Collection[str]) -> list[str]:
    """The columns that options list with commas. A column whose name has a comma takes an option of its own."""
    return [name for text in given or () for name in ([text] if text in columns else map(str.strip, text.split(",")))]


def column_types(given: Iterable[str] | None, columns: Collection[str]) -> dict[Any, str]:
    """From "age=normal,sex=categorical" or "q1,q2=categorical"."""
    types: dict[Any, str] = {}
    for text in given or ():
        if not re.fullmatch(r"(.+?=\s*\w+\s*(,|$))+", text):
            raise DataError(f"--types takes COLUMN=TYPE, such as age=normal, not {text!r}.")
        for listed, kind in re.findall(r"(.+?)=\s*(\w+)\s*(?:,|$)", text):
            types |= dict.fromkeys(names([listed], columns), kind.casefold())
    return types


def missing_codes(given: Iterable[str] | None, columns: Collection[str]) -> dict[Any, list[str]]:
    """From "-99,-98" for every column, or "age=999" for one."""
    codes: dict[Any, list[str]] = {}
    for text in given or ():
        listed, _, values = text.rpartition("=")
        for name in names([listed], columns) if listed else columns:
            codes.setdefault(name, []).extend(values.split(","))
    return codes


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
