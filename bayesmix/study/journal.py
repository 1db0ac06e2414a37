"""A study's folder: its settings, and one line of results for each data set that is finished."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bayesmix.errors import DataError
from bayesmix.files import write_text

FORMAT = 1

type Record = dict[str, Any]
"""A data set's `cell` and `replication`, and its `rows`: one for each selector."""


@dataclass(frozen=True)
class Journal:
    folder: Path

    @property
    def _settings(self) -> Path:
        return self.folder / "settings.json"

    @property
    def _lines(self) -> Path:
        return self.folder / "results.jsonl"

    def settings(self) -> dict[str, Any]:
        try:
            stored = json.loads(self._settings.read_bytes())
            version = stored.pop("format")
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise DataError(
                f"{self.folder} does not hold a study: its settings.json cannot be read ({error})."
            ) from None
        if version != FORMAT:
            raise DataError(f"The study in {self.folder} has format {version}. Upgrade bayesmix to open it.")
        return stored

    def begin(self, settings: dict[str, Any]) -> None:
        """Start a study, or check that the one in the folder has these settings and mend its last line."""
        if not self._settings.exists() and not self._lines.exists():
            write_text(self._settings, json.dumps({"format": FORMAT} | settings, indent=1))
        stored, given = self.settings(), json.loads(json.dumps(settings))
        if changed := [name for name in given if stored.get(name) != given[name]]:
            raise DataError(
                f"{self.folder} holds a study with other settings: {changed[0]} was {stored.get(changed[0])}, and is "
                f"now {given[changed[0]]}. Resume with the same settings, or choose another folder."
            )
        with self._lines.open("ab") as file:
            file.truncate(len(self._whole_lines()))

    def _whole_lines(self) -> bytes:
        written = self._lines.read_bytes() if self._lines.exists() else b""
        return written[: written.rfind(b"\n") + 1]

    def records(self) -> list[Record]:
        try:
            return [json.loads(line) for line in self._whole_lines().splitlines()]
        except ValueError as error:
            raise DataError(f"{self._lines} has a damaged line ({error}). Delete that line, and resume.") from None

    def add(self, record: Record) -> None:
        with self._lines.open("a", encoding="utf-8") as file:
            file.write(json.dumps(record) + "\n")
