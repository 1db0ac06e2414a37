"""A study's tidy table, and the rates that summarise it."""

import json
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesmix.errors import DataError, listing
from bayesmix.files import Location, staged
from bayesmix.fitting.display import Block, Displayed
from bayesmix.study.checkpoint import Checkpoint, Record, write_packed
from bayesmix.study.design import OWN_COLUMNS, Design, identity
from bayesmix.study.fingerprints import provenance
from bayesmix.table.frames import as_list
from bayesmix.uncertainty.monte_carlo import error_over_cells


def kept_apart(measures: Mapping[str, Any], taken: Collection[str]) -> dict[str, Any]:
    """The measures, with a prefix on each name that is `taken`."""
    renamed = {}
    for name, value in measures.items():
        free = name
        while free in taken or (free != name and (free in measures or free in renamed)):
            free = f"measure_{free}"
        renamed[free] = value
    return renamed


def merged(records: Iterable[Record]) -> dict[str, Record]:
    """One record for each data set, with each selector's latest row."""
    found: dict[str, Record] = {}
    for record in records:
        name = identity(record["cell"], record["replication"])
        rows = {row["criterion"]: row for row in (*found.get(name, record)["rows"], *record["rows"])}
        found[name] = record | {"rows": list(rows.values())}
    return found


def _thawed(cell: Any) -> Any:
    return [_thawed(item) for item in cell] if isinstance(cell, tuple) else cell


@dataclass(frozen=True, eq=False, repr=False)
class Results(Displayed):
    """What every selector chose on every data set."""

    settings: Mapping[str, Any]
    records: tuple[Record, ...]

    @classmethod
    def of(cls, settings: Mapping[str, Any], records: Iterable[Record]) -> "Results":
        """Put records in the design's order, whatever order they were finished in."""
        if not settings.get("is_factorial", True):
            return cls(settings, tuple(records))
        found = merged(records)
        wanted = (identity(*data_set) for data_set in Design(settings["factors"], settings["replications"]).data_sets())
        return cls(settings, tuple(found[name] for name in wanted if name in found))

    @classmethod
    def from_table(cls, table: pd.DataFrame, factors: Iterable[str]) -> "Results":
        """Results that were made elsewhere, laid out as `table` is, with `k` among the `factors`."""
        factors, records = as_list(factors), dict[str, Record]()
        for row in json.loads(table.to_json(orient="records")):
            record = {"cell": {name: row.pop(name) for name in factors}, "replication": row.pop("replication", 1)}
            records.setdefault(identity(**record), record | {"rows": []})["rows"].append(row)
        settings = {"replications": max(record["replication"] for record in records.values()), **provenance()}
        return _gathered(
            settings | {"selectors": table["criterion"].unique().tolist()}, factors, list(records.values())
        )

    def save(self, folder: Location) -> None:
        """Write the settings and the compressed results, for `load`. The folder of a running study is refused."""
        if Path(folder, "results.jsonl").exists():
            raise DataError(f"{folder} holds a study that can be resumed. Save to another folder.")
        with staged(folder) as scratch:
            write_packed(scratch, self.settings, self.records)

    @property
    def factors(self) -> list[str]:
        return list(self.settings["factors"])

    @property
    def table(self) -> pd.DataFrame:
        """A row for each data set and selector: the factors, `replication`, `criterion`, `chosen` and `error`.

        Where a data set or a selector failed, `chosen` is missing and `error` says why. `ari` and any other measures
        follow. One with the name of another column is called `measure_k` and so on.
        """
        return self._table.copy()

    @cached_property
    def _table(self) -> pd.DataFrame:
        first, rows = [*self.factors, *OWN_COLUMNS], []
        for record in self.records:
            for row in self._rows(record):
                own = kept_apart({name: _thawed(cell) for name, cell in row.items()}, [*self.factors, "replication"])
                rows.append(record["cell"] | {"replication": record["replication"]} | own)
        frame = pd.DataFrame(rows)
        return frame.reindex(columns=list(dict.fromkeys([*first, *frame]))).astype({"chosen": "Int64"})

    def _rows(self, record: Record) -> list[dict[str, Any]]:
        """A data set's rows in the selectors' order, whatever order they were saved in."""
        by_name = {row["criterion"]: row for row in record["rows"]}
        lost = {"chosen": None, "error": "No result was saved"}
        return [by_name.get(name, {"criterion": name} | lost) for name in self.settings["selectors"]]

    @property
    def chosen(self) -> pd.DataFrame:
        """The K chosen, with a row for each data set and a column for each selector, and NaN for a failure."""
        return self._by_selector("chosen")

    def _by_selector(self, column: str) -> pd.DataFrame:
        table, names = self._table, list(self.settings["selectors"])
        index = pd.MultiIndex.from_frame(table[[*self.factors, "replication"]][:: len(names)])
        values = table[column].to_numpy(float, na_value=np.nan).reshape(-1, len(names))
        return pd.DataFrame(values, index, pd.Index(names, name="criterion"))

    @property
    def measures(self) -> list[str]:
        """The columns of `table` that are numbers or truth values, and so can be an `outcome`."""
        kinds = self._table.drop(columns=[*self.factors, "replication"]).apply(pd.api.types.infer_dtype)
        return (
            kinds.index[kinds.isin(["floating", "integer", "boolean", "mixed-integer-float"])]
            .drop("error", errors="ignore")
            .tolist()
        )

    def outcomes(self, outcome: str = "fit") -> pd.DataFrame:
        """As `chosen`, but a measure, or whether the choice was a "fit", an "underfit", an "overfit" or "failed"."""
        chosen = self.chosen
        excess = chosen.sub(chosen.index.get_level_values("k").to_numpy(), axis=0)
        events = {"fit": excess == 0, "underfit": excess < 0, "overfit": excess > 0, "failed": excess.isna()}
        if outcome in events:
            return events[outcome]
        if outcome not in self.measures:
            raise DataError(
                f"There is no outcome {outcome!r}. These results have {listing([*events, *self.measures], 20)}."
            )
        return self._by_selector(outcome).dropna(axis=1, how="all")

    def rates(self, by: str | Iterable[str] = (), outcome: str = "fit") -> pd.DataFrame:
        """The share of data sets with an outcome, or a measure's mean, for each selector and level of the factors `by`.

        The columns are `rate`, its Monte Carlo standard error `mcse` with the design's cells fixed, and `data_sets`.
        A failure counts as a miss, and has no measures.
        """
        values, keys = self.outcomes(outcome).stack().dropna().astype(float), [*as_list(by), "criterion"]
        groups = values.groupby(keys, sort=False)
        return pd.DataFrame({"rate": groups.mean(), "mcse": groups.apply(error_over_cells), "data_sets": groups.size()})

    def overview(self) -> pd.DataFrame:
        """Each selector's outcomes in percent, best first, with the Monte Carlo error of `fit`."""
        columns = {outcome: self.rates(outcome=outcome)["rate"] for outcome in ("fit", "underfit", "overfit", "failed")}
        table = pd.DataFrame(columns)
        table.insert(1, "mcse", self.rates()["mcse"])
        shown = table if table["failed"].any() else table.drop(columns="failed")
        return 100 * shown.sort_values("fit", ascending=False, kind="stable")

    def paragraphs(self) -> list[Block]:
        if not self.records:
            return ["No data set is finished yet."]
        errors = self._table["error"].dropna().unique()
        ari = {"ari": self.outcomes("ari").mean()} if "ari" in self.measures else {}
        return [
            f"The true K recovered, in percent of {len(self.records):,} data sets, with the Monte Carlo standard error"
            + (" and the mean adjusted Rand index:" if ari else ":"),
            self.overview().map("{:.1f}".format).assign(**ari),
            [f"Failed: {error}" for error in errors[:5]],
        ]


def load(folder: Location) -> Results:
    """The results saved in a study's folder, whether or not the study has ended.

    Returns:
        `Results`.

    Raises:
        DataError: If the folder holds no study, or a line of it is damaged.

    Examples:
        >>> import bayesmix as bm
        >>> results = bm.study.load("results/fonseca2018-posterior")  # in a clone
        >>> len(results.chosen)
        360
    """
    checkpoint = Checkpoint(Path(folder))
    return Results.of(checkpoint.settings(), checkpoint.records())


def combine(studies: Mapping[str, Results], factor: str) -> Results:
    """Studies with the same selectors as one, with a new first factor for their names and the factors they share.

    Returns:
        `Results`.

    Raises:
        DataError: If the selectors differ, or the name `factor` is taken.

    Examples:
        >>> import bayesmix as bm
        >>> results = bm.study.load("results/fonseca2018-posterior")  # in a clone
        >>> bm.study.combine({"first": results}, "study").factors[:2]
        ['study', 'n']
    """
    first = next(iter(studies.values()))
    if any(set(study.settings["selectors"]) != set(first.settings["selectors"]) for study in studies.values()):
        raise DataError("Only studies with the same selectors can be combined.")
    if factor in (*OWN_COLUMNS, *(name for study in studies.values() for name in study.factors)):
        raise DataError(f"The results already have a column {factor!r}. Give the new factor another name.")
    shared = [name for name in first.factors if all(name in study.factors for study in studies.values())]
    records = [
        record | {"cell": {factor: label} | {name: record["cell"][name] for name in shared}}
        for label, study in studies.items()
        for record in study.records
    ]
    return _gathered(
        {name: value for name, value in first.settings.items() if name != "code"}, [factor, *shared], records
    )


def _gathered(settings: Mapping[str, Any], factors: list[str], records: list[Record]) -> Results:
    levels = {name: list(dict.fromkeys(record["cell"][name] for record in records)) for name in factors}
    return Results({**settings, "factors": levels, "is_factorial": False}, tuple(records))
