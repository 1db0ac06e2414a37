"""Parquet files."""

import re
from collections.abc import Hashable
from pathlib import Path

import pyarrow.parquet as pq

from bayesmix.io.contents import Contents, Options
from bayesmix.table.frames import from_arrow
from bayesmix.table.source import Written

OPTIONS = ()


def read(path: Path, options: Options) -> Contents:
    """A pandas index comes first, as columns. One without a name is called "Unnamed", and so is never modelled."""
    table = pq.read_table(path)
    frame = from_arrow(table)
    index = (table.schema.pandas_metadata or {}).get("index_columns", [])
    for steps in (level for level in index if isinstance(level, dict) and level["name"] not in (None, *frame)):
        frame.insert(0, steps["name"], range(steps["start"], steps["stop"], steps["step"]))
    frame.index += 1
    columns: dict[Hashable, Written] = {}
    for stored in sorted(frame.columns, key=lambda name: name not in index):
        name = re.sub(r"^__index_level_(\d+)__$", r"Unnamed index \1", str(stored))
        columns[name] = Written(frame[stored].rename(name))
    return Contents(columns, [])
