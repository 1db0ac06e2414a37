"""Runs a design on an executor, saving each data set as it is finished."""

import json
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
from bayesmix.fitting.estimation import candidates, fit_each_k
from bayesmix.fitting.selection import Selection
from bayesmix.fitting.settings import Settings, checked
from bayesmix.fitting.specifying import ModelOptions, specify
from bayesmix.inference.em.queue import Task, complete
from bayesmix.inference.runtime import on_accelerator
from bayesmix.progress import progress_bar
from bayesmix.study import fingerprints
from bayesmix.study.checkpoint import Checkpoint, Record
from bayesmix.study.design import OWN_COLUMNS, Cell, Design, generator_of, identity
from bayesmix.study.executors import pool
from bayesmix.study.results import Results, kept_apart
from bayesmix.table.frames import as_list

type Selector = Callable[[Selection], int | tuple[int, Mapping[str, Any]]]
"""Chooses K from a data set's fits. It may return measures to be kept beside its choice."""


@dataclass(frozen=True)
class _Protocol:
    """What is done with each data set."""

    generate: Callable[..., Any]
    selectors: Mapping[str, Selector]
    ks: list[int]
    search: Settings
    options: ModelOptions

    def fit(self, cell: Cell, replication: int) -> Task[Selection | Exception]:
        rng = generator_of(cell, replication, self.search.seed)
        try:
            table, specification = specify(self.generate(rng, **cell), **self.options)
            search = Settings(self.search.prior, self.search.starts, self.search.tol, int(rng.integers(2**31)))
            return (yield from fit_each_k(table, specification, self.ks, search))
        except Exception as error:  # a failed data set is a row, not the end of the study
            return error

    def __call__(self, data_sets: list[tuple[Cell, int]]) -> list[Record]:
        fitted = complete([self.fit(*data_set) for data_set in data_sets])
        return [
            {
                "cell": cell,
                "replication": replication,
                "checksum": None if isinstance(selection, Exception) else _checksum(selection),
                "rows": [self.row(name, selection) for name in self.selectors],
            }
            for (cell, replication), selection in zip(data_sets, fitted, strict=True)
        ]

    def row(self, name: str, selection: Selection | Exception) -> dict[str, Any]:
        try:
            if isinstance(selection, Exception):
                raise selection
            answer = self.selectors[name](selection)
            chosen, measures = answer if isinstance(answer, tuple) else (answer, {})
            check_whole("A selector's K", chosen, 0)
            plain = {
                measure: np.asarray(value).tolist() for measure, value in kept_apart(measures, OWN_COLUMNS).items()
            }
            return {"criterion": name, "chosen": int(chosen)} | json.loads(json.dumps(plain))
        except Exception as error:
            return {"criterion": name, "chosen": None, "error": f"{type(error).__name__}: {error}"}

    def code(self) -> dict[str, str]:
        """The fingerprint of everything that the settings cannot spell out, by what a message calls it."""
        parts = {"the generator": self.generate} | {f"the selector {name!r}": s for name, s in self.selectors.items()}
        parts |= {f"the option `{name}`": value for name, value in self.options.items()}  # type: ignore[misc]
        return {"bayesmix": fingerprints.of_package()} | {name: fingerprints.of(part) for name, part in parts.items()}


def _checksum(selection: Selection) -> float:
    """The log-likelihood of one cluster, which needs no search and shows almost any change in a table."""
    fit = next(iter(selection.fits.values()))
    return fit.evidence.smaller.get(1, fit.log_likelihood)


def _agree(stored: Record, again: Record) -> bool:
    choices = [{row["criterion"]: row["chosen"] for row in record["rows"]} for record in (stored, again)]
    return choices[0] == choices[1] and bool(np.isclose(stored["checksum"], again["checksum"], 1e-7, 1e-6))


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
    **options: Unpack[ModelOptions],
) -> Results:
    """Generate each data set of a design, fit it as `bm.select` would, and record what each selector chooses.

    The results depend on neither the number of workers nor on interruptions.

    Args:
        design: The data sets.
        selectors: Names of criteria, or functions from a `Selection` to a K; or a dict of names to either.
        out: A folder in which to save results as they come. A study found there is resumed if its settings
            and its code are these, and refused if they are not. Data sets that failed are tried again.
        k, prior, starts, tol, options: As in `bm.select`.
        seed: With the cell and the replication, it gives each data set its own seed.
        workers: The number of processes. By default, one for each core.
        executor: Runs the data sets instead of a local pool: any `concurrent.futures.Executor`, such as a `pool`.
        batch: The number of data sets that a worker fits side by side: by default 1, or 64 on an accelerator.
        progress: Whether to show a progress bar.

    Returns:
        `Results`.

    Raises:
        DataError: If a setting cannot be used, or `out` holds a study with other settings or code.

    Examples:
        >>> import bayesmix as bm
        >>> design = bm.study.Design({"n": 300, "k": 3, "n_normal": 2, "n_categorical": 2, "separation": "well"}, 2)
        >>> bm.study.run(design, ["BIC"], k=range(1, 5), workers=1).chosen["BIC"].tolist()
        [3.0, 3.0]
    """
    place = nullcontext(executor) if executor else pool(workers)
    check_whole("batch", batch := (64 if on_accelerator() else 1) if batch is None else batch)
    search = checked(Settings(prior, starts, tol, seed))
    protocol = _Protocol(design.generate, _named(selectors), candidates(k), search, options)
    settings = {
        "factors": design.factors,
        "replications": int(design.replications),
        "selectors": list(protocol.selectors),
        "k": protocol.ks,
        "options": sorted(options),
    } | asdict(search)
    checkpoint = None if out is None else Checkpoint(Path(out))
    if checkpoint:
        checkpoint.begin(settings, protocol.code())
    records = checkpoint.records() if checkpoint else []
    finished = {
        identity(record["cell"], record["replication"]): record
        for record in records
        if all(row["chosen"] is not None for row in record["rows"])
    }
    left = [data_set for data_set in design.data_sets() if identity(*data_set) not in finished]
    batches = [left[start : start + batch] for start in range(0, len(left), batch)]

    total = len(finished) + len(left)
    bar = progress_bar(progress, initial=len(finished), total=total, desc="Data sets", unit="", smoothing=0.05)
    with bar, place as running:
        if checkpoint and finished:  # code can also depend on files and the like, which no fingerprint sees
            stored = list(finished.values())[-1]
            (again,) = running.submit(protocol, [(stored["cell"], stored["replication"])]).result()
            if not _agree(stored, again):
                raise checkpoint.refusal(
                    f"with other settings or code: the data set {stored['cell']} now gives other results"
                )
        futures = [running.submit(protocol, data_sets) for data_sets in batches]
        try:
            for future in as_completed(futures):
                for record in future.result():
                    records.append(record)
                    if checkpoint:
                        checkpoint.add(record)
                    bar.update()
        except BaseException:
            for future in futures if executor else ():
                future.cancel()
            raise
        finally:
            if checkpoint:
                checkpoint.accept(protocol.code())
    return Results.of(settings, records)
