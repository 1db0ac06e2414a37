"""What is done with each data set: generate it, fit each model once, and score each selector's answer."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from bayesmix.errors import DataError, check_whole
from bayesmix.fitting.estimation import candidates, search_each_k, selection_of
from bayesmix.fitting.result import Fit
from bayesmix.fitting.selection import Selection
from bayesmix.fitting.settings import Settings, checked
from bayesmix.fitting.specifying import specify
from bayesmix.fitting.storage.optima import packed, unpacked
from bayesmix.inference.em.queue import Task, complete
from bayesmix.study import fingerprints
from bayesmix.study.checkpoint import Record
from bayesmix.study.design import OWN_COLUMNS, Cell, generator_of
from bayesmix.study.results import kept_apart
from bayesmix.study.selectors import Selector
from bayesmix.study.truth import DataSet, adjusted_rand, count_clusters, labels_of
from bayesmix.table.frames import as_frame

type Measure = Callable[[Any, DataSet], Any]


class Job(NamedTuple):
    """A data set, with the selectors that it still lacks."""

    cell: Cell
    replication: int
    selectors: list[str]
    optima: Mapping[str, bytes]  # those that were found before, by model


@dataclass(frozen=True)
class Protocol:
    """A failed data set, model or selector is a row with its error, and not the end of the study."""

    generate: Callable[..., Any]
    selectors: Mapping[str, Selector]
    measures: Mapping[str, Measure]
    ks: list[int]
    search: Settings
    options: Mapping[str, Any]
    models: Mapping[str, str]  # by selector, a name for the options of each that takes fits

    def _fitted(
        self, table: Any, options: Mapping[str, Any], seed: int, known: bytes | None
    ) -> Task[tuple[Selection, bytes]]:
        described = {**self.options, **options}
        ks = candidates(described.pop("k", self.ks))
        of_search = {field.name: described.pop(field.name) for field in fields(Settings) if field.name in described}
        settings, (rows, specification) = (
            checked(replace(self.search, **of_search, seed=seed)),
            specify(table, **described),
        )
        optima = unpacked(known) if known else (yield from search_each_k(rows, specification, ks, settings))
        return selection_of(rows, specification, ks, settings, optima), known or packed(optima)

    def _prepared(self, job: Job) -> Task[tuple[DataSet | Exception, dict[str, Any], dict[str, bytes]]]:
        """The data set, its selection under each model, and the optima that are new."""
        rng, selections, found = generator_of(job.cell, job.replication, self.search.seed), dict[str, Any](), {}
        try:
            data_set, seed = DataSet.of(self.generate(rng, **job.cell)), int(rng.integers(2**31))
        except Exception as error:
            return error, {}, {}
        for model, name in {self.models[name]: name for name in job.selectors if name in self.models}.items():
            try:
                task = self._fitted(data_set.table, self.selectors[name].options, seed, job.optima.get(model))
                selections[model], found[model] = yield from task
            except Exception as error:
                selections[model] = error
        return data_set, selections, {model: found[model] for model in found.keys() - job.optima.keys()}

    def __call__(self, jobs: list[Job]) -> list[tuple[Record, dict[str, bytes]]]:
        done = []
        for job, (data_set, selections, found) in zip(jobs, complete([*map(self._prepared, jobs)]), strict=True):
            of_fit = cache(lambda fit, truth=data_set: adjusted_rand(truth.labels, labels_of(fit)))
            rows = [
                self._row(name, data_set, selections.get(self.models.get(name, "")), of_fit) for name in job.selectors
            ]
            done.append(
                (
                    {"cell": job.cell, "replication": job.replication, "checksum": _checksum(data_set), "rows": rows},
                    found,
                )
            )
        return done

    def _row(
        self, name: str, data_set: DataSet | Exception, selection: Any, of_fit: Callable[[Fit], float]
    ) -> dict[str, Any]:
        try:
            if isinstance(data_set, Exception) or isinstance(selection, Exception):
                raise data_set if isinstance(data_set, Exception) else selection
            answer = self.selectors[name].choose(as_frame(data_set.table).copy() if selection is None else selection)
            answer, own = answer if isinstance(answer, tuple) else (answer, {})
            chosen, answer = _resolved(answer, selection, len(data_set.table))
            measures = {measure: function(answer, data_set) for measure, function in self.measures.items()}
            if data_set.labels is not None and not isinstance(answer, int):
                ari = of_fit(answer) if isinstance(answer, Fit) else adjusted_rand(data_set.labels, answer)
                measures = {"ari": ari} | measures
            plain = {
                key: np.asarray(value).tolist() for key, value in kept_apart({**measures, **own}, OWN_COLUMNS).items()
            }
            return {"criterion": name, "chosen": chosen} | json.loads(json.dumps(plain))
        except Exception as error:
            return {"criterion": name, "chosen": None, "error": f"{type(error).__name__}: {error}"}

    def code(self) -> dict[str, str]:
        """The fingerprint of everything that the settings cannot spell out, by what a message calls it."""
        parts: dict[str, object] = {"the generator": self.generate, "`measures`": self.measures}
        parts |= {f"the selector {name!r}": selector for name, selector in self.selectors.items()}
        parts |= {f"the option `{name}`": value for name, value in self.options.items()}
        return {"bayesmix": fingerprints.of_package()} | {name: fingerprints.of(part) for name, part in parts.items()}


def _resolved(answer: Any, selection: Selection | None, rows: int) -> tuple[int, Fit | np.ndarray | int]:
    """The K of an answer, and the most that it says: a fit, labels, or only that K."""
    if isinstance(answer := answer.best if isinstance(answer, Selection) else answer, Fit):
        return answer.k, answer
    if np.ndim(answer):
        if (labels := np.asarray(answer)).shape != (rows,):
            raise DataError(f"A selector's labels have shape {labels.shape} for {rows:,} rows.")
        return count_clusters(labels), labels
    check_whole("A selector's K", answer, 0)
    return int(answer), selection[answer] if selection and answer in selection.fits else int(answer)


def _checksum(data_set: DataSet | Exception) -> float | None:
    """A number that almost any change in a table moves, and that rounding on another machine does not."""
    if isinstance(data_set, Exception):
        return None
    try:
        frame = as_frame(data_set.table)
    except DataError:
        return None
    numbers, others = frame.select_dtypes("number").to_numpy(float, na_value=0), frame.select_dtypes(exclude="number")
    return float(
        np.arcsinh(np.abs(numbers)).sum()
        + sum(np.log(own.astype(str).value_counts()).sum() for _, own in others.items())
    )
