"""SPSS and Stata files, whose codes carry labels."""

from collections import Counter
from pathlib import Path
from typing import Any

import pandas as pd
import pyreadstat

from bayesmix.errors import listing
from bayesmix.table.cells import as_level
from bayesmix.table.detection import MOST_CODES

READERS: dict[str, Any] = {
    ".sav": pyreadstat.read_sav,
    ".zsav": pyreadstat.read_sav,
    ".por": pyreadstat.read_por,
    ".dta": pyreadstat.read_dta,
}


def _categories(column: pd.Series, labels: dict[Any, str]) -> pd.Categorical:
    """In the order of the codes. A code with no label, or a shared one, shows its number."""
    codes = sorted(column.dropna().unique())
    names = [labels.get(code, "").strip() or str(as_level(code)) for code in codes]
    uses = Counter(names)
    names = [name if uses[name] == 1 else f"{name} ({as_level(code)})" for name, code in zip(names, codes, strict=True)]
    return pd.Categorical(column, codes, ordered=True).rename_categories(names)


def read(path: Path) -> pd.DataFrame:
    frame, about = READERS[path.suffix.casefold()](str(path))
    frame, notes = frame.replace("", None).rename(lambda row: row + 1), []
    for name, labels in about.variable_value_labels.items():
        found = set(frame[name].dropna().unique())
        if not (labelled := sorted(found & labels.keys())):
            continue
        if len(labelled) > len(found) / 2 or len(found) <= MOST_CODES:
            frame[name] = _categories(frame[name], labels)
        else:
            shown = listing(f"{as_level(code)} = {labels[code]}" for code in labelled)
            notes.append(f"Column {name!r} is read as numbers, with {shown}. List any that mean missing in `missing`.")
    frame.attrs["notes"] = notes
    return frame
