import stat
from pathlib import Path

import pytest

from bayesmix.files import staged, write_text


def contents(folder):
    return {file.name: file.read_text() for file in folder.iterdir()}


@pytest.mark.parametrize("failing", range(6))
def test_a_move_that_fails_leaves_the_old_files(tmp_path, monkeypatch, failing):
    for name in "abc":
        (tmp_path / name).write_text("old")
    moves, replace = iter(range(6)), Path.replace

    def sometimes_locked(source, destination):
        if next(moves) == failing:
            raise PermissionError("The file is open in another program")
        return replace(source, destination)

    def write():
        with staged(tmp_path, outdated=["c"]) as folder:
            for name in "abd":
                (folder / name).write_text("new")

    monkeypatch.setattr(Path, "replace", sometimes_locked)
    with pytest.raises(PermissionError):
        write()
    assert contents(tmp_path) == dict.fromkeys("abc", "old")
    monkeypatch.undo()
    write()
    assert contents(tmp_path) == dict.fromkeys("abd", "new")


def test_a_private_file_stays_private_and_a_link_a_link(tmp_path):
    (file := tmp_path / "file").touch(0o600)
    (link := tmp_path / "link").symlink_to(file)
    write_text(link, "new")
    assert (file.read_text(), stat.S_IMODE(file.stat().st_mode), link.is_symlink()) == ("new", 0o600, True)
