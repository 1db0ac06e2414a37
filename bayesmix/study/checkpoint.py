"""A study's folder: its settings, and one line of results for each data set that is finished."""

import gzip
import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from bayesmix.errors import DataError
from bayesmix.files import staged, write_text
from bayesmix.study.design import identity

FORMAT = 3
"""Earlier formats called MML "L". Format 1 also lacks `code` and each record's `checksum`."""

_MAY_CHANGE = ("replications", "selectors", "version", "commit")

PACKED = "results.jsonl.gz"

type Record = dict[str, Any]
"""A data set's `cell`, `replication` and `checksum`, and its `rows`: one for each selector."""


def _is_record(record: Any) -> bool:
    try:
        rows_are_whole = all({"criterion", "chosen"} <= row.keys() for row in record["rows"])
        return rows_are_whole and isinstance(record["cell"], dict) and isinstance(record["replication"], int)
    except (LookupError, TypeError, AttributeError):
        return False


@dataclass(frozen=True)
class Checkpoint:
    folder: Path

    @property
    def _settings(self) -> Path:
        return self.folder / "settings.json"

    @property
    def _lines(self) -> Path:
        return self.folder / "results.jsonl"

    @property
    def _packed(self) -> Path:
        return self.folder / PACKED

    def settings(self) -> dict[str, Any]:
        stored, renamed = self._stored()
        return stored | {"selectors": [renamed.get(name, name) for name in stored["selectors"]]}

    def _stored(self) -> tuple[dict[str, Any], dict[str, str]]:
        """The settings, and today's name for any selector that had another."""
        try:
            stored = json.loads(self._settings.read_bytes())
            version, _ = stored.pop("format"), (stored["factors"], stored["replications"], stored["selectors"])
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise DataError(
                f"{self.folder} does not hold a study: its settings.json cannot be read ({error})."
            ) from None
        if version not in range(1, FORMAT + 1):
            raise DataError(f"The study in {self.folder} has format {version}. Upgrade bayesmix to open it.")
        selectors = stored["selectors"]  # in format 1, with the name of each one's function
        is_criterion = not isinstance(selectors, dict) or str(selectors.get("L")).startswith("_by_criterion")
        return stored, {"L": "MML"} if version < 3 and is_criterion and "MML" not in selectors else {}

    def _write(self, settings: dict[str, Any]) -> None:
        write_text(self._settings, json.dumps({"format": FORMAT} | settings, indent=1))

    def begin(self, settings: dict[str, Any], code: dict[str, str]) -> None:
        """Start a study, or check that the one in the folder can grow to these settings, and mend its last line.

        `code` has the fingerprint of each function, by what a message calls it.
        """
        if not self._settings.exists() and not self._lines.exists():
            self._write(settings | {"code": {name: [fingerprint] for name, fingerprint in code.items()}})
        stored, given = self.settings(), json.loads(json.dumps(settings))
        if "code" not in stored:
            raise self.refusal("by other code: an earlier release of bayesmix")
        for name, value in given.items():
            if name not in _MAY_CHANGE and stored.get(name) != value:
                raise self.refusal(f"with other settings: {name} was {stored.get(name)}, and is now {value}")
        for name, fingerprint in code.items():
            if fingerprint not in stored["code"].get(name, [fingerprint]):
                raise self.refusal(f"with other settings or code: {name} has changed")
        grown = {
            "replications": max(stored["replications"], given["replications"]),
            "selectors": list(dict.fromkeys([*stored["selectors"], *given["selectors"]])),
            "code": {name: [fingerprint] for name, fingerprint in code.items()} | stored["code"],
        }
        self._write(stored | grown)
        with self._lines.open("ab") as file:
            file.truncate(self._lines.read_bytes().rfind(b"\n") + 1)

    def refusal(self, how: str) -> DataError:
        return DataError(
            f"{self.folder} holds a study that was run {how}. Resume it as it was run, or choose another folder. "
            "`bm.study.load` opens it as it is."
        )

    def accept(self, code: dict[str, str]) -> None:
        """Allow these fingerprints too. A function that keeps a count or a cache is changed by the run itself."""
        stored = self.settings()
        known = stored["code"] | {name: list(dict.fromkeys([*stored["code"][name], now])) for name, now in code.items()}
        if known != stored["code"]:
            self._write(stored | {"code": known})

    def _whole_lines(self) -> bytes:
        written = self._lines.read_bytes() if self._lines.exists() else b""
        if self._packed.exists():
            written = gzip.decompress(self._packed.read_bytes()) + written
        return written[: written.rfind(b"\n") + 1]

    def records(self) -> list[Record]:
        """In the order in which they were written, so that a later one supersedes a failure."""
        records = self._from_lines() if self._lines.exists() or self._packed.exists() else self._from_choices()
        renamed = self._stored()[1]
        for row in (row for record in records for row in record["rows"]):
            row["criterion"] = renamed.get(row["criterion"], row["criterion"])
        return records

    def _from_lines(self) -> list[Record]:
        records = []
        for number, line in enumerate(self._whole_lines().split(b"\n"), 1):
            try:
                records += [json.loads(line)] if line.strip() else []
            except ValueError:
                records.append(None)
            if records and not _is_record(records[-1]):
                raise DataError(f"Line {number} of {self._lines} is damaged. Delete that line, and resume.")
        return records

    def _from_choices(self) -> list[Record]:
        """A finished study may have been kept as the table of choices that its report wrote."""
        if not (table := next(iter(sorted(self.folder.glob("choices.csv*"))), None)):
            raise DataError(f"{self.folder} has a study's settings, but neither results.jsonl nor choices.csv.")
        levels = {name: {str(level): level for level in given} for name, given in self.settings()["factors"].items()}
        records: dict[tuple[str, ...], Record] = {}
        for row in pd.read_csv(table, dtype=str, keep_default_na=False).to_dict("records"):
            cell = {name: levels[name][row[name]] for name in levels}
            record: Record = {"cell": cell, "replication": int(row["replication"]), "rows": []}
            record = records.setdefault(tuple(row[name] for name in (*levels, "replication")), record)
            record["rows"].append(
                {"criterion": row["criterion"], "chosen": int(row["chosen"]) if row["chosen"] else None}
            )
        return list(records.values())

    def _of_optima(self, data_set: str, model: str) -> Path:
        return self.folder / "fits" / f"{hashlib.sha256(data_set.encode()).hexdigest()[:16]}-{model}.npz"

    def optima(self, data_set: str, models: Iterable[str]) -> dict[str, bytes]:
        """Those that were kept, so that a new selector needs no new search."""
        return {model: path.read_bytes() for model in models if (path := self._of_optima(data_set, model)).exists()}

    def add(self, record: Record, optima: Mapping[str, bytes]) -> None:
        for model, packed in optima.items():
            path = self._of_optima(identity(record["cell"], record["replication"]), model)
            with staged(path.parent) as scratch:
                (scratch / path.name).write_bytes(packed)
        with self._lines.open("a", encoding="utf-8") as file:
            file.write(json.dumps(record) + "\n")


def write_packed(folder: Path, settings: Mapping[str, Any], records: Iterable[Record]) -> None:
    """A finished study in two files."""
    lines = "".join(json.dumps(record) + "\n" for record in records)
    (folder / "settings.json").write_text(json.dumps({"format": FORMAT, **settings}, indent=1), encoding="utf-8")
    (folder / PACKED).write_bytes(gzip.compress(lines.encode(), mtime=0))
