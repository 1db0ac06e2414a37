"""Runs a design on an executor, saving each data set as it is finished."""

import hashlib
import operator
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Executor, as_completed
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from bayesmix.errors import DataError, check_whole
from bayesmix.families.prior import Prior
from bayesmix.files import Location
from bayesmix.fitting.criteria import CRITERIA, criterion_named
from bayesmix.fitting.estimation import candidates, sweep
from bayesmix.fitting.selection import Selection
from bayesmix.fitting.settings import Settings, checked
from bayesmix.inference.queue import Task, complete
from bayesmix.inference.runtime import on_accelerator
from bayesmix.progress import progress_bar
from bayesmix.study.design import Cell, Design, generator_of, identity
from bayesmix.study.journal import Journal, Record
from bayesmix.study.pools import pool
from bayesmix.study.results import Results
from bayesmix.table.frames import as_list
from bayesmix.table.prepare import TableOptions, prepare

type Selector = Callable[[Selection], int | tuple[int, Mapping[str, Any]]]
"""Chooses K from a data set's fits. It may return measures to be kept beside its choice."""


@dataclass(frozen=True)
class _Protocol:
    """What is done with each data set."""

    generate: Callable[..., Any]
    selectors: Mapping[str, Selector]
    ks: list[int]
    search: Settings
    options: TableOptions

    def fit(self, cell: Cell, replication: int) -> Task[Selection | Exception]:
        rng = generator_of(cell, replication, self.search.seed)
        try:
            table = prepare(self.generate(rng, **cell), **self.options)
            search = Settings(self.search.prior, self.search.starts, self.search.tol, int(rng.integers(2**31)))
            return (yield from sweep(table, self.ks, search))
        except Exception as error:  # a failed data set is a row, not the end of the study
            return error

    def __call__(self, data_sets: list[tuple[Cell, int]]) -> list[Record]:
        fitted = complete([self.fit(*data_set) for data_set in data_sets])
        return [
            {"cell": cell, "replication": replication, "rows": [self.row(name, selection) for name in self.selectors]}
            for (cell, replication), selection in zip(data_sets, fitted, strict=True)
        ]

    def row(self, name: str, selection: Selection | Exception) -> dict[str, Any]:
        try:
            if isinstance(selection, Exception):
                raise selection
            answer = self.selectors[name](selection)
            chosen, measures = answer if isinstance(answer, tuple) else (answer, {})
            plain = {measure: np.asarray(value).tolist() for measure, value in measures.items()}
            return {"criterion": name, "chosen": operator.index(chosen)} | plain
        except Exception as error:
            return {"criterion": name, "chosen": None, "error": f"{type(error).__name__}: {error}"}


def _by_criterion(name: str, selection: Selection) -> int:
    return selection.by(name).k


CRITERION_SELECTORS: dict[str, str | Selector] = {name: name for name in CRITERIA}
"""Every criterion, in the form that further selectors can be added to."""


def _named(selectors: Iterable[str | Selector] | Mapping[str, str | Selector]) -> dict[str, Selector]:
    if isinstance(selectors, Mapping):
        pairs = list(selectors.items())
    else:
        pairs = [
            (criterion_named(s) if isinstance(s, str) else getattr(s, "__name__", "selector"), s)
            for s in as_list(selectors)
        ]
    if not pairs or len(dict(pairs)) < len(pairs):
        raise DataError("Give at least one selector, and each a name of its own: pass a dict of names to functions.")
    return {name: partial(_by_criterion, criterion_named(s)) if isinstance(s, str) else s for name, s in pairs}


def _describe(function: Any) -> str:
    """Enough of a function to notice that a resumed study was given another."""
    if isinstance(function, partial):
        arguments = repr((function.args, function.keywords))
        return f"{_describe(function.func)} {hashlib.sha256(arguments.encode()).hexdigest()[:12]}"
    name = getattr(function, "__qualname__", type(function).__qualname__)
    code = getattr(function, "__code__", None)
    if code is None or function.__module__.startswith("bayesmix."):
        return name
    constants = [value for value in code.co_consts if isinstance(value, int | float | str)]
    return f"{name} {hashlib.sha256(repr((code.co_names, constants)).encode()).hexdigest()[:12]}"


def run(
    design: Design,
    selectors: Iterable[str | Selector] | Mapping[str, str | Selector] = CRITERION_SELECTORS,
    *,
    out: Location | None = None,
    k: Iterable[int] = range(1, 9),
    prior: Prior | None = None,
    starts: int | None = None,
    tol: float = 1e-6,
    seed: int = 0,
    workers: int | None = None,
    executor: Executor | None = None,
    batch: int | None = None,
    progress: bool = True,
    **options: Unpack[TableOptions],
) -> Results:
    """Generate each data set of a design, fit it as `bm.select` would, and record what each selector chooses.

    The results depend on neither the number of workers nor on interruptions.

    Args:
        design: The data sets.
        selectors: Names of criteria, or functions from a `Selection` to a K; or a dict of names to either.
        out: A folder in which to save results as they come. A study found there is resumed if its settings
            are these, and refused if they are not.
        k, prior, starts, tol, options: As in `bm.select`.
        seed: With the cell and the replication, it gives each data set its own seed.
        workers: The number of processes. By default, one for each core.
        executor: Runs the data sets instead of a local pool: any `concurrent.futures.Executor`, such as a `pool`.
        batch: The number of data sets that a worker fits side by side: by default 1, or 64 on an accelerator.
        progress: Whether to show a progress bar.
    """
    place = nullcontext(executor) if executor else pool(workers)
    check_whole("batch", batch := (64 if on_accelerator() else 1) if batch is None else batch)
    search = checked(Settings(prior, starts, tol, seed))
    protocol = _Protocol(design.generate, _named(selectors), candidates(k), search, options)
    settings = {
        "factors": design.factors,
        "replications": int(design.replications),
        "generate": _describe(design.generate),
        "selectors": {name: _describe(selector) for name, selector in protocol.selectors.items()},
        "k": protocol.ks,
        "options": {name: repr(value) for name, value in options.items()},
    } | asdict(search)
    journal = None if out is None else Journal(Path(out))
    if journal:
        journal.begin(settings)
        settings = journal.settings()
    records = journal.records() if journal else []
    finished = {identity(record["cell"], record["replication"]) for record in records}
    left = [data_set for data_set in design.data_sets() if identity(*data_set) not in finished]
    batches = [left[start : start + batch] for start in range(0, len(left), batch)]

    total = len(finished) + len(left)
    bar = progress_bar(progress, initial=len(finished), total=total, desc="Data sets", unit="", smoothing=0.05)
    with bar, place as running:
        futures = [running.submit(protocol, data_sets) for data_sets in batches]
        try:
            for future in as_completed(futures):
                for record in future.result():
                    records.append(record)
                    if journal:
                        journal.add(record)
                    bar.update()
        except BaseException:
            for future in futures if executor else ():
                future.cancel()
            raise
    return Results.of(settings, records)
