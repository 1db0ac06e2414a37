"""CSV, TSV and the like."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from bs4 import UnicodeDammit

from bayesmix.errors import DataError, check_limit
from bayesmix.io.contents import Contents, Options, windows_1252_notes
from bayesmix.io.grid import find_table
from bayesmix.io.sheet import Sheet
from bayesmix.table.numbers import PLAIN
from bayesmix.table.source import FORMULA

OPTIONS = ("header", "names", "footer", "separator", "decimal", "encoding")

_SEPARATORS = [",", ";", "\t", "|"]
_SAMPLE_LINES = 200
_BATCH_CELLS = 200_000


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
        from clevercsv import Detector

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


def _rows(lines: list[bytes], done: int, separator: str, width: int) -> Iterator[tuple[list[str], int]]:
    """The rows of cells after `done` lines, each with the lines that are then done.

    A quotation mark may not join lines that are each a whole row. Programs that write tabs seldom quote, so there
    such a mark is part of its cell.
    """

    def are_whole_rows(joined: list[bytes]) -> bool:
        """Whether lines have the table's width and, unless tabs part them, a number in the same place."""
        rows = [line.decode().rstrip("\r\n").split(separator) for line in joined if line.strip()]
        if width == 1 or any(len(row) != width for row in rows):
            return False
        return separator == "\t" or any(
            all(re.fullmatch(PLAIN, cell) for cell in cells) for cells in zip(*rows, strict=True)
        )

    while done < len(lines):
        start, remaining = done, (lines[number].decode() for number in range(done, len(lines)))
        reader = csv.reader(remaining, delimiter=separator, skipinitialspace=True, strict=True)
        try:
            for row in reader:
                end = start + reader.line_num
                if end > done + 1 and are_whole_rows(lines[done:end]):
                    raise csv.Error(f"it would join lines {done + 1} to {end}")
                yield row, (done := end)
        except csv.Error as error:
            if separator != "\t":
                raise DataError(f"Line {done + 1} has a stray or unclosed quotation mark: {error}.") from None
            yield lines[done].decode().rstrip("\r\n").split(separator), (done := done + 1)


def _are_sound(lines: list[bytes], separator: str) -> bool:
    """Whether quotation marks only ever enclose a whole cell, and no cell starts with a space."""
    mark = f"\\x{{{ord(separator):x}}}"
    cell = rf'("([^"\r\n]|"")*"|([^" {mark}][^"{mark}]*)?)'
    return bool(pc.all(pc.match_substring_regex(pa.array(lines), rf"^{cell}({mark}{cell})*[\r\n]*$")).as_py())


def _regular(lines: list[bytes], separator: str, width: int) -> list[pa.Array] | None:
    """The columns of lines that are each a whole row with nothing amiss. Arrow reads those many times faster."""
    joined, names = b"".join(lines), list(map(str, range(width)))
    if not separator.isascii() or ((b'"' in joined or b" " in joined) and not _are_sound(lines, separator)):
        return None
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(joined),
            pyarrow.csv.ReadOptions(column_names=names, block_size=len(joined) + 1, use_threads=False),
            pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
    except pa.ArrowInvalid:  # a row of another width
        return None
    return [column.combine_chunks() if column.num_chunks > 1 else column.chunk(0) for column in table.columns]


def _batches(lines: list[bytes], separator: str, width: int) -> Iterator[list[pa.Array]]:
    """The columns of some rows at a time. A cell that its row lacks is null."""
    done = 0
    while done < len(lines):
        end = min(done + max(_BATCH_CELLS // width, 100), len(lines))
        if columns := _regular(lines[done:end], separator, width):
            done = end
        else:
            rows, reader = [], _rows(lines, done, separator, width)
            while done < end:
                row, done = next(reader)
                rows.append(row or [""])
            columns = [pa.array(column, pa.large_string()) for column in zip_longest(*rows)]
        check_limit("cells", len(columns) * len(lines), "Save fewer rows or columns.")
        yield columns


def _sheet(batches: list[list[pa.Array]]) -> Sheet:
    """Without the apostrophes that keep a spreadsheet from running text as a formula."""
    sheet = Sheet.of(
        [
            [batch[j] if j < len(batch) else pa.nulls(len(batch[0]), pa.large_string()) for batch in batches]
            for j in range(max(map(len, batches)))
        ]
    )
    if not pc.any(pc.starts_with(sheet.cells, "'")).as_py():
        return sheet
    return replace(sheet, cells=pc.replace_substring_regex(sheet.cells, f"^'({FORMULA})", r"\1"))


def _tokenised(path: Path, options: Options) -> tuple[list[list[pa.Array]], str, list[str]]:
    """The file's batches of columns, its separator, and any notes."""
    text, notes = _text(path, options.encoding)
    text, separator = text.removeprefix("\ufeff").replace("\n\ufeff", "\n"), options.separator
    if hint := re.match(r'"?sep=(.)"?(?=[\r\n])', text):  # Excel's convention
        separator, text = separator or hint[1], text[hint.end() :]
    lines = text.encode().splitlines(keepends=True)
    del text
    first = (line.decode() for line in lines[: 5 * _SAMPLE_LINES])
    if not (sample := [line.strip("\r\n") for line in first if line.strip()][:_SAMPLE_LINES]):
        raise DataError(f"{path.name} is empty.")
    separator = separator or _sniff(sample, has_header=options.header != ())
    width = Counter(len(next(csv.reader([line], delimiter=separator))) for line in sample).most_common(1)[0][0]
    return list(_batches(lines, separator, width)), separator, notes


def read(path: Path, options: Options) -> Contents:
    batches, separator, notes = _tokenised(path, options)
    sheet = _sheet(batches)
    del batches
    found = find_table(sheet, options, separator)
    return found.contents(sheet.only(found.rows).written, notes)
