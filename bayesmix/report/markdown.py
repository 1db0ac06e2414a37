"""What the reports of studies share."""

import pandas as pd

from bayesmix.study.results import Results


def markdown(table: pd.DataFrame, digits: str = ".1f") -> str:
    """A table with its index as the first columns, and an empty cell for a missing value."""
    flat = table.reset_index().map(
        lambda cell: "" if pd.isna(cell) else f"{cell:{digits}}" if isinstance(cell, float) else cell
    )
    rows = [list(flat.columns), ["---"] * flat.shape[1], *flat.to_numpy().tolist()]
    return "\n".join("| " + " | ".join(str(cell).replace("|", r"\|") for cell in row) + " |" for row in rows)


def made_by(results: Results) -> str:
    """A sentence on the code that ran a study, if that was recorded."""
    version, commit = map(results.settings.get, ("version", "commit"))
    return f"It was run by bayesmix {version}{f' at commit {commit}' if commit else ''}." if version else ""
