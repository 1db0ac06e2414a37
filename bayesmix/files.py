"""Writing results so that none is ever half there."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

type Location = str | os.PathLike[str]


@contextmanager
def staged(folder: Location) -> Iterator[Path]:
    """Yield a scratch folder whose files move into `folder` only if the block ends without an error."""
    target = Path(folder)
    nearest = next(path for path in (target, *target.absolute().parents) if path.exists())
    scratch = Path(tempfile.mkdtemp(prefix=".bayesmix-", dir=nearest))
    try:
        yield scratch
        written = list(scratch.iterdir())
        for file in written:
            if (target / file.name).is_dir():
                raise IsADirectoryError(f"{target / file.name} is a folder, so the result cannot be written there.")
        target.mkdir(parents=True, exist_ok=True)
        for file in written:
            file.replace(target / file.name)
    finally:
        shutil.rmtree(scratch)


def write_text(path: Location, text: str) -> None:
    """Write one file whole, or leave what was there."""
    with staged(Path(path).parent) as scratch:
        (scratch / Path(path).name).write_text(text, encoding="utf-8")
