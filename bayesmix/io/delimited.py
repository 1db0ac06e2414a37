"""CSV, TSV and the like."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import batched, zip_longest
from pathlib import Path

import pandas as pd
from bs4 import UnicodeDammit
from clevercsv import Detector

from bayesmix.errors import DataError
from bayesmix.io.contents import Contents, Options, windows_1252_notes
from bayesmix.io.grid import find_table
from bayesmix.table.numbers import PLAIN

OPTIONS = ("header", "names", "footer", "separator", "decimal", "encoding")

_SEPARATORS = [",", ";", "\t", "|"]
_SAMPLE_LINES = 200


def _text(path: Path, encoding: str | None) -> tuple[str, list[str]]:
    if encoding:
        return path.read_bytes().decode(encoding), [f"The file's text was read as {encoding}."]
    if not path.stat().st_size:
        raise DataError(f"{path.name} is empty.")
    decoded = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "cp1252"])
    text, used = decoded.unicode_markup, decoded.original_encoding or ""
    if not text or "\0" in text:
        raise DataError(f"{path.name} is not text, or has null bytes. `help(bm.read_table)` lists the formats.")
    if not used.startswith(("utf", "cp1252")) or decoded.contains_replacement_characters:
        raise DataError(f"{path.name} is neither valid UTF-8 nor Windows-1252. Name its `encoding`, such as gbk.")
    return text, windows_1252_notes(text.splitlines(), path.name) if used == "cp1252" else []


def _sniff(lines: list[str], has_header: bool) -> str:
    if not set(lines[0]) & {*_SEPARATORS} and all(re.fullmatch(r"-?\d+(,\d+)?", line) for line in lines[1:]):
        return ";"  # one column, perhaps with decimal commas
    if all(re.fullmatch(r" *(-?\d+(,\d+)? +)+-?\d+(,\d+)? *", line) for line in lines) and not has_header:
        return " "  # the commas are decimal ones
    likely = [mark for mark in _SEPARATORS if sum(mark in line for line in lines) > len(lines) / 2]
    if len(likely) > 1:
        dialect = Detector().detect("\n".join(lines), delimiters=likely, method="consistency")
        if dialect is None or not dialect.delimiter:
            raise DataError(f"The columns may be separated by {' or '.join(map(repr, likely))}. Name the `separator`.")
        return dialect.delimiter
    if likely or sum(bool(re.search(r"\d +[-.*\d]", line)) for line in lines) <= len(lines) / 2:
        return likely[0] if likely else ","
    if has_header and len(lines[0].split()) > 1:
        raise DataError(
            "The columns seem to be separated by spaces. Pass ' ' as the `separator`, or if the file has no header, "
            "0 as the `header` and the columns' `names`."
        )
    return "," if has_header else " "


def _rows(lines: list[str], separator: str, width: int) -> Iterator[list[str]]:
    """The rows of cells. A quotation mark may not join lines that are each a whole row.

    Programs that write tabs seldom quote, so there such a mark is part of its cell.
    """

    def are_whole_rows(joined: list[str]) -> bool:
        """Whether lines have the table's width and, unless tabs part them, a number in the same place."""
        rows = [line.rstrip("\r\n").split(separator) for line in joined if line.strip()]
        if width == 1 or any(len(row) != width for row in rows):
            return False
        return separator == "\t" or any(
            all(re.fullmatch(PLAIN, cell) for cell in cells) for cells in zip(*rows, strict=True)
        )

    done = 0
    while done < len(lines):
        start, remaining = done, (lines[number] for number in range(done, len(lines)))
        reader = csv.reader(remaining, delimiter=separator, skipinitialspace=True, strict=True)
        try:
            for row in reader:
                end = start + reader.line_num
                if end > done + 1 and are_whole_rows(lines[done:end]):
                    raise csv.Error(f"it would join lines {done + 1} to {end}")
                yield row
                done = end
        except csv.Error as error:
            if separator != "\t":
                raise DataError(f"Line {done + 1} has a stray or unclosed quotation mark: {error}.") from None
            yield lines[done].rstrip("\r\n").split(separator)
            done += 1


def _padded(rows: tuple[list[str], ...]) -> pd.DataFrame:
    return pd.DataFrame(dict(enumerate(zip_longest(*rows))), range(len(rows)), dtype=str)


def read(path: Path, options: Options) -> Contents:
    text, notes = _text(path, options.encoding)
    text, separator = text.removeprefix("\ufeff").replace("\n\ufeff", "\n"), options.separator
    if hint := re.match(r'"?sep=(.)"?(?=[\r\n])', text):  # Excel's convention
        separator, text = separator or hint[1], text[hint.end() :]
    lines = io.StringIO(text, newline="").readlines()
    if not (sample := [line.strip("\r\n") for line in lines[: 5 * _SAMPLE_LINES] if line.strip()][:_SAMPLE_LINES]):
        raise DataError(f"{path.name} is empty.")
    separator = separator or _sniff(sample, has_header=options.header != ())
    width = Counter(len(next(csv.reader([line], delimiter=separator))) for line in sample).most_common(1)[0][0]
    grid = pd.concat(map(_padded, batched(_rows(lines, separator, width), 50_000)), ignore_index=True)
    table = find_table(grid.set_axis(grid.index + 1), options, separator)
    return table._replace(notes=notes + table.notes)
