"""Runs a design on an executor, saving each data set as it is finished."""

from collections.abc import Iterable, Mapping
from concurrent.futures import Executor, as_completed
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from bayesmix.errors import check_whole
from bayesmix.families.prior import Prior
from bayesmix.files import Location
from bayesmix.fitting.estimation import candidates
from bayesmix.fitting.settings import Settings, checked
from bayesmix.fitting.specifying import ModelOptions
from bayesmix.inference.runtime import on_accelerator
from bayesmix.progress import progress_bar
from bayesmix.study import fingerprints
from bayesmix.study.checkpoint import Checkpoint, Record
from bayesmix.study.design import Design, identity
from bayesmix.study.executors import pool
from bayesmix.study.generator import generate, generate_with_truth
from bayesmix.study.protocol import Job, Measure, Protocol
from bayesmix.study.results import Results, merged
from bayesmix.study.selectors import CRITERION_SELECTORS, named


def _answers(record: Record | None, selectors: Iterable[str]) -> dict[str, int]:
    rows = record["rows"] if record else []
    return {
        row["criterion"]: row["chosen"] for row in rows if row["criterion"] in selectors and row["chosen"] is not None
    }


def _check_again(stored: Record, protocol: Protocol, running: Executor, checkpoint: Checkpoint) -> None:
    """Code can also depend on files and the like, which no fingerprint sees."""
    answers = _answers(stored, protocol.selectors)
    ((again, _),) = running.submit(protocol, [Job(stored["cell"], stored["replication"], list(answers), {})]).result()
    if _answers(again, answers) != answers or not np.isclose(stored["checksum"], again["checksum"] or np.nan, 1e-7):
        raise checkpoint.refusal(f"with other settings or code: the data set {stored['cell']} now gives other results")


def _jobs(design: Design, protocol: Protocol, found: Mapping[str, Record], checkpoint: Checkpoint | None) -> list[Job]:
    jobs = []
    for cell, replication in design.data_sets():
        answered = _answers(found.get(name := identity(cell, replication)), protocol.selectors)
        if lacking := [selector for selector in protocol.selectors if selector not in answered]:
            models = {protocol.models[selector] for selector in lacking if selector in protocol.models}
            jobs.append(
                Job(cell, replication, lacking, checkpoint.optima(name, models) if checkpoint and answered else {})
            )
    return jobs


def run(
    design: Design,
    selectors: Iterable[Any] | Mapping[str, Any] = CRITERION_SELECTORS,
    *,
    measures: Mapping[str, Measure] | None = None,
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
        selectors: A list, or a dict by name, of criteria, "auto", functions of a `Selection`, estimators with
            `fit_predict`, and what `on_table` and `with_model` give. A function returns a K, a fit or each row's label.
        measures: Functions of an answer and its `DataSet`, by name. The answer is a `Fit` wherever there is one.
        out: A folder in which to save results as they come. A study found there is resumed, or grows by more
            replications or selectors, if its other settings and its code are these. Failures are tried again.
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
    chosen, generator = named(selectors), generate_with_truth if design.generate is generate else design.generate
    models = {name: fingerprints.of(sorted(own.options.items())) for name, own in chosen.items() if not own.takes_table}
    protocol = Protocol(generator, chosen, dict(measures or {}), candidates(k), search, dict(options), models)
    settings = (
        {
            "factors": design.factors,
            "replications": int(design.replications),
            "selectors": list(protocol.selectors),
            "k": protocol.ks,
            "options": sorted(options),
        }
        | asdict(search)
        | fingerprints.provenance()
    )
    checkpoint = None if out is None else Checkpoint(Path(out))
    if checkpoint:
        checkpoint.begin(settings, protocol.code())
    records = checkpoint.records() if checkpoint else []
    found = merged(records)
    left, total = _jobs(design, protocol, found, checkpoint), len(design.data_sets())
    bar = progress_bar(progress, initial=total - len(left), total=total, desc="Data sets", unit="", smoothing=0.05)
    with bar, place as running:
        if checkpoint and (
            finished := [
                record for record in found.values() if _answers(record, [row["criterion"] for row in record["rows"]])
            ]
        ):
            _check_again(finished[-1], protocol, running, checkpoint)
        futures = {running.submit(protocol, left[start : start + batch]) for start in range(0, len(left), batch)}
        try:
            for future in as_completed(futures):
                futures.remove(future)  # and with it the optima
                for record, optima in future.result():
                    records.append(record)
                    if checkpoint:
                        checkpoint.add(record, optima)
                    bar.update()
        except BaseException:
            for future in futures if executor else ():
                future.cancel()
            raise
        finally:
            if checkpoint:
                checkpoint.accept(protocol.code())
    return Results.of(settings, records)
