"""CSV, TSV and the like."""

import csv
import io
import re
from itertools import batched, zip_longest
from pathlib import Path

import pandas as pd
from bs4 import UnicodeDammit
from clevercsv import Detector

from bayesmix.errors import DataError
from bayesmix.io.grid import as_table

_SEPARATORS = [",", ";", "\t", "|"]
_SAMPLE_LINES = 200


def _sniff(text: str) -> str:
    lines = [line for line in text[:200_000].splitlines()[:_SAMPLE_LINES] if line.strip()]
    if lines and not set(lines[0]) & {*_SEPARATORS} and all(re.fullmatch(r"-?\d+(,\d+)?", line) for line in lines[1:]):
        return ";"  # one column, perhaps with decimal commas
    likely = [mark for mark in _SEPARATORS if sum(mark in line for line in lines) > len(lines) / 2]
    if len(likely) > 1:
        dialect = Detector().detect("\n".join(lines), delimiters=likely, method="consistency")
        if dialect is None or not dialect.delimiter:
            raise DataError(f"The columns may be separated by {' or '.join(map(repr, likely))}. Name the `separator`.")
        return dialect.delimiter
    return likely[0] if likely else ","


def _padded(rows: tuple[list[str], ...]) -> pd.DataFrame:
    return pd.DataFrame(dict(enumerate(zip_longest(*rows))), range(len(rows)), dtype=str)


def read(
    path: Path, header: int | None, separator: str | None, decimal: str | None, encoding: str | None
) -> pd.DataFrame:
    raw = path.read_bytes()
    text = raw.decode(encoding) if encoding else UnicodeDammit(raw, user_encodings=["utf-8", "cp1252"]).unicode_markup
    if not text or "\0" in text:
        raise DataError(
            f"{path.name} is empty, or is not text. The formats are CSV, TSV, Excel, SPSS, Stata and Parquet."
        )
    text = text.removeprefix("\ufeff")
    if hint := re.match(r'"?sep=(.)"?(?=[\r\n])', text):  # Excel's convention
        separator, text = separator or hint[1], text[hint.end() :]
    separator = separator or _sniff(text)
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        grid = pd.concat((_padded(rows) for rows in batched(reader, 50_000)), ignore_index=True)
    except csv.Error as error:
        raise DataError(
            f"{path.name} has a stray or unclosed quotation mark at or before line {reader.line_num}: {error}."
        ) from None
    table = as_table(grid, header, decimal, usual={",": ".", ";": None}.get(separator, ""))
    if (
        table.shape[1] == 1
        and len(str(table.columns[0]).split()) > 1
        and table.iloc[:, 0].astype(str).str.contains(r"\d\s+\d").mean() > 0.5
    ):
        raise DataError(f"The columns of {path.name} seem to be separated by spaces. Pass ' ' as the `separator`.")
    return table
