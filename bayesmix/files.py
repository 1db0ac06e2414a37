"""Writing results so that none is ever half there."""

import os
import shutil
import stat
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

type Location = str | os.PathLike[str]


def _nearest(folder: Path) -> Path:
    """The folder, or the closest one above it that exists."""
    return next(path for path in (folder, *folder.absolute().parents) if path.exists())


def check_writable(folder: Location, names: Iterable[str]) -> None:
    """Raise an `OSError` unless files of these names can be put in a folder. Call it before any long work."""
    nearest = _nearest(Path(folder))
    if not nearest.is_dir():
        raise NotADirectoryError(f"{nearest} is a file, so the results cannot be written in {folder}.")
    present = [path for name in names if (path := Path(folder, name)).exists()]
    for path in (nearest, *present):
        if not (os.access(path, os.W_OK) and path.stat().st_mode & (stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH)):
            raise PermissionError(f"{path} is read-only. Change its permissions, or write somewhere else.")
    for path in present:
        if not path.is_file():
            raise IsADirectoryError(f"{path} is not a plain file, so a result cannot take its place.")
        try:
            path.open("r+b").close()
        except OSError as error:
            raise PermissionError(f"{path} is locked ({error.strerror}). Close the program that has it open.") from None


@contextmanager
def staged(folder: Location, *, outdated: Iterable[str] = ()) -> Iterator[Path]:
    """Yield a scratch folder whose files all move into `folder` if the block ends well, and otherwise none.

    The `outdated` files are removed in the same step. A file that is replaced keeps its permissions.
    """
    target = Path(folder)
    check_writable(target, ())
    with tempfile.TemporaryDirectory(prefix=".bayesmix-", dir=_nearest(target)) as scratch:
        new, old = Path(scratch, "new"), Path(scratch, "old")
        new.mkdir()
        old.mkdir()
        yield new
        names = sorted({*outdated, *(file.name for file in new.iterdir())})
        check_writable(target, names)
        target.mkdir(parents=True, exist_ok=True)
        _swap(names, new, target, old)


def _swap(names: list[str], new: Path, target: Path, old: Path) -> None:
    """Move the target's files aside and the new ones in. If any move fails, undo those that were made."""
    replaced = [name for name in names if (target / name).exists()]
    written = [name for name in names if (new / name).exists()]
    for name in {*replaced} & {*written}:
        _copy_permissions(target / name, new / name)
    moves = [(target / name, old / name) for name in replaced] if len(names) > 1 or not written else []
    moves += [(new / name, target / name) for name in written]
    made = []
    try:
        for source, destination in moves:
            source.replace(destination)
            made.append((source, destination))
    except BaseException:
        for source, destination in reversed(made):
            destination.rename(source)
        raise


def _copy_permissions(source: Path, destination: Path) -> None:
    shutil.copymode(source, destination)
    with suppress(OSError, AttributeError):  # not every user may set a group, and Windows has none
        os.chown(destination, -1, source.stat().st_gid)


def write_text(path: Location, text: str) -> None:
    """Write one file whole, or leave what was there."""
    file = Path(path).resolve()  # a link stays a link
    with staged(file.parent) as scratch:
        (scratch / file.name).write_text(text, encoding="utf-8", newline="")
