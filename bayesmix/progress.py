"""Progress bars, drawn only where a person is watching."""

import sys
from typing import Any

from tqdm import tqdm


def _is_watched() -> bool:
    """Whether stderr is a terminal or a notebook, and not a log or a pipe."""
    in_notebook = "ipykernel" in (cls.__module__.partition(".")[0] for cls in type(sys.stderr).__mro__)
    return in_notebook or (sys.stderr is not None and sys.stderr.isatty())


def progress_bar(wanted: bool, **options: Any) -> tqdm:
    """A bar with tqdm's options."""
    return tqdm(disable=not (wanted and _is_watched()), **options)
