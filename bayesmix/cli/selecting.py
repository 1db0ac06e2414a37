"""`bayesmix select`."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

import bayesmix as bm
from bayesmix.cli import options as given
from bayesmix.errors import listing

_columns = partial(given.option, "The columns", metavar="COLUMNS")
_structure = partial(given.option, "The structure", metavar="COLUMNS")
_survey = partial(given.option, "The survey design", metavar="COLUMN")
_report = partial(given.option, "The report")
_search = partial(given.option, "The search")
_further = partial(given.option, "Further analyses")


def select(
    file: Annotated[
        Path | None,
        typer.Argument(help="A CSV, TSV, Excel, SPSS, Stata, SAS or Parquet file. Without one, the penguins."),
    ] = None,
    k: Annotated[
        str, typer.Option("--k", metavar="RANGE", help="The numbers of clusters to try: 1-8, or 2,4-6.")
    ] = "1-8",
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The folder for the results. By default NAME-clusters.")
    ] = None,
    choose: Annotated[int | None, typer.Option(metavar="K", help="Your own choice among them.")] = None,
    criterion: Annotated[
        str,
        typer.Option(
            metavar="NAME", help="What chooses K. auto learns the structure too; BIC, AIC3 and the others do not."
        ),
    ] = "auto",
    columns: Annotated[
        list[str] | None, _columns("Those to model: a,b,q1:q25. By default all but identifiers, dates and free text.")
    ] = None,
    exclude: Annotated[list[str] | None, _columns("Those to leave out.")] = None,
    types: Annotated[
        list[str] | None,
        _columns("normal, categorical, ordinal, poisson, negative_binomial or hurdle.", metavar="COLUMN=TYPE"),
    ] = None,
    missing: Annotated[
        list[str] | None, _columns("Codes that mean missing: -99,-98 or age=999.", metavar="CODES")
    ] = None,
    levels: Annotated[
        list[str] | None,
        _columns("The order of levels: q1:q5=low,mid,high. It also keeps NA.", metavar="COLUMN=LEVELS"),
    ] = None,
    frequencies: Annotated[str | None, _columns("How many times each row counts.", metavar="COLUMN")] = None,
    weights: Annotated[str | None, _survey("Survey weights.")] = None,
    strata: Annotated[str | None, _survey("The strata.")] = None,
    psu: Annotated[str | None, _survey("The primary sampling units.")] = None,
    subpopulation: Annotated[
        list[str] | None,
        _survey("The rows to fit: a column that is true for them, or sex=female.", metavar="COLUMN[=LEVELS]"),
    ] = None,
    variance: Annotated[str, _structure("Across the clusters.", metavar="varying|equal")] = "varying",
    correlated: Annotated[
        list[str] | None, _structure("A group that depends on each other within clusters. Repeat it for each group.")
    ] = None,
    direct_effects: Annotated[
        list[str] | None,
        _structure(
            "A column with the same effect on others in every cluster: sex=height,weight.", metavar="COLUMN=COLUMNS"
        ),
    ] = None,
    transforms: Annotated[
        list[str] | None, _structure("log, log1p, sqrt, logit, asinh or learned.", metavar="COLUMN=TRANSFORM")
    ] = None,
    noise: Annotated[bool, _structure("Add a flat component for outliers.", "--noise", metavar=None)] = False,
    common: Annotated[list[str] | None, _structure("Those that do not depend on the cluster.")] = None,
    structure: Annotated[
        str | None, _structure("Learn one at every K, also with a named criterion or one K.", metavar="learned")
    ] = None,
    covariates: Annotated[list[str] | None, _structure("Those that predict membership within the model.")] = None,
    groups: Annotated[
        str | None, _structure("Known groups, which are also tested for invariance.", metavar="COLUMN")
    ] = None,
    prior: Annotated[bool, _search("Find the posterior mode under the default prior.", "--prior")] = False,
    starts: Annotated[int | None, _search("Random starts for each K. By default an adaptive search.")] = None,
    tol: Annotated[float, _search("EM stops when a step gains less than this.")] = 1e-6,
    no_safeguards: Annotated[
        bool,
        _search("No floor under variances and no penalty for tiny clusters, as in other programs.", "--no-safeguards"),
    ] = False,
    seed: Annotated[int, _search("Seeds everything random.")] = 0,
    posterior: Annotated[
        bool, _further("Cross-check K against the posterior and the assumptions.", "--posterior")
    ] = False,
    blrt: Annotated[bool, _further("Bootstrap likelihood-ratio tests.", "--blrt")] = False,
    vlmr: Annotated[bool, _further("Vuong-Lo-Mendell-Rubin tests, as in Mplus.", "--vlmr")] = False,
    calibrate: Annotated[bool, _further("Simulate how often each criterion is right here.", "--calibrate")] = False,
    standard_errors: Annotated[bool, _further("Standard errors and intervals.", "--standard-errors")] = False,
    residuals: Annotated[bool, _further("Bivariate residuals.", "--residuals")] = False,
    compare: Annotated[
        bool, _further("Rank equal against varying variances, with and without the dependence.", "--compare")
    ] = False,
    predictors: Annotated[
        list[str] | None, _further("Covariates for a three-step analysis.", metavar="COLUMNS")
    ] = None,
    outcomes: Annotated[
        list[str] | None, _further("Distal outcomes for a three-step analysis.", metavar="COLUMNS")
    ] = None,
    adjust_for: Annotated[
        list[str] | None, _further("Covariates for which to adjust the outcomes.", metavar="COLUMNS")
    ] = None,
    correction: Annotated[
        str | None, _further("By default ML for predictors and BCH for outcomes.", metavar="bch|ml")
    ] = None,
    journal: Annotated[
        bool, _report("Add what a paper prints: VLMR, BLRT where it applies, errors, residuals and PDFs.", "--journal")
    ] = False,
    cluster_names: Annotated[
        str | None, _report("The clusters' names, largest first: Low,High.", metavar="NAMES")
    ] = None,
    reference: Annotated[
        str | None, _report("The cluster to put first, which odds are against.", metavar="CLUSTER")
    ] = None,
    figures: Annotated[str | None, _report("The figures' formats. By default svg.", metavar="svg,pdf,png")] = None,
    header: given.Header = None,
    names: given.Names = None,
    footer: given.Footer = None,
    sheet: given.Sheet = None,
    separator: given.Separator = None,
    decimal: given.Decimal = None,
    encoding: given.Encoding = None,
) -> None:
    """Choose the number of clusters in a file, and write a report, the tables and the model."""
    bm.keep_compiled_code()
    from bayesmix.progress import progress_bar
    from bayesmix.report.analysis import checked_formats
    from bayesmix.table.frames import require

    ks, out = given.sizes(k), out or Path(f"{file.stem if file else 'penguins'}-clusters")
    _check_folder(out, file)
    formats = checked_formats(given.items(figures or ("svg,pdf" if journal else "svg")))
    if choose is not None and choose not in ks:
        raise bm.DataError(f"--choose {choose} is not among the numbers of clusters in --k {k}.")
    layout = {"header": header, "names": names, "footer": footer, "sheet": sheet, "separator": separator}
    frame = given.read(file, **layout, decimal=decimal, encoding=encoding) if file else bm.datasets.penguins()
    listed = partial(given.names, columns=frame.columns)
    external = [*listed(predictors), *listed(outcomes), *listed(adjust_for)]
    require(frame, [*listed(exclude), *external], "named in an option")
    if correction and not external:
        raise bm.DataError("--correction is for a three-step analysis. Name its --predictors or --outcomes.")
    described: dict[str, Any] = {
        "columns": listed(columns) or None,
        "exclude": [*listed(exclude), *external],
        "types": given.column_types(types, frame.columns),
        "missing": given.values_by_column(missing, frame.columns),
        "levels": given.values_by_column(levels, frame.columns),
        "frequencies": frequencies,
        "weights": weights,
        "strata": strata,
        "psu": psu,
        "subpopulation": given.subpopulation(subpopulation, frame.columns),
        "groups": groups,
        "safeguards": not no_safeguards,
        "covariates": listed(covariates),
        "transforms": given.column_transforms(transforms, frame.columns),
        "noise": noise,
        "common": listed(common),
    }
    searched: dict[str, Any] = {"prior": bm.Prior() if prior else None, "starts": starts, "tol": tol, "seed": seed}
    fitted = partial(bm.select, frame, ks, **described, **searched)
    dependence: dict[str, Any] = {
        "correlated": [listed([group]) for group in correlated or ()],
        "direct_effects": given.effects(direct_effects, frame.columns),
    }

    def structures() -> Any:
        label = ", correlated" if not dependence["direct_effects"] else ", dependent"
        choices: dict[str, Any] = {"": {}, label: dependence} if any(dependence.values()) else {"": {}}
        named = "BIC" if selection.criterion == "auto" else criterion
        rivals = {
            v + name: fitted(variance=v, criterion=named, **stated)
            for v in ("varying", "equal")
            for name, stated in choices.items()
        }
        return bm.compare(rivals | ({"learned": selection.learned} if selection.learned else {}), criterion=named)

    can_test = not prior and any(size + 1 in ks for size in ks)
    further: dict[str, tuple[bool, Callable[[], Any]]] = {
        "cross_check": (posterior, lambda: bm.cross_check(selection, seed=seed)),
        "vlmr": (vlmr or (journal and can_test), lambda: bm.vlmr(selection)),
        "blrt": (
            blrt or (journal and can_test and not (weights or strata or psu)),
            lambda: bm.blrt(selection, seed=seed),
        ),
        "calibrate": (calibrate, lambda: bm.calibrate(selection, seed=seed)),
        "compare": (compare, structures),
        "standard_errors": (standard_errors or (journal and not prior), lambda: bm.standard_errors(selection.best)),
        "residuals": (residuals or journal, lambda: bm.residuals(selection.best, seed=seed)),
        "invariance": (bool(groups and not covariates and not prior), lambda: bm.invariance(selection.best)),
        "three_step": (
            bool(external),
            lambda: bm.three_step(
                selection.best, listed(predictors), listed(outcomes), adjust_for=listed(adjust_for), method=correction
            ),
        ),
    }
    steps = {name: run for name, (wanted, run) in further.items() if wanted}
    with progress_bar(
        True,
        total=len(steps) + 2,
        desc="Fitting",
        leave=False,
        bar_format="{desc}: {bar} {n}/{total} [{elapsed}]",
    ) as bar:
        selection = fitted(variance=variance, criterion=criterion, structure=structure, **dependence)
        selection = selection if choose is None else selection.choose(choose)
        selection = selection.named(given.items(cluster_names)) if cluster_names else selection
        selection = selection if reference is None else selection.with_reference(reference)
        bar.write(f"{selection.schema}\n\n{selection}\n")
        results, refusals = {}, []
        for name, run in steps.items():
            bar.update()
            bar.set_description_str(name.replace("_", " ").capitalize())
            try:
                results[name] = run()
                bar.write(_shown(results[name]))
            except bm.DataError as error:  # the rest of the work is still worth having
                refusals.append(f"The {name.replace('_', ' ')} step was not run. {error}")
        bar.update()
        bar.set_description_str("Writing")
        bm.report.write(
            bm.report.Analysis(selection, file.name if file else "the penguins", notes=tuple(refusals), **results),
            out,
            figures=formats,
        )
    print(f"The report is {out / 'report.html'}, with the tables and the model beside it.")
    if refusals:
        typer.echo("\n".join(refusals), err=True)
        raise typer.Exit(3)


def _shown(result: Any) -> str:
    from bayesmix.fitting.display import Displayed, as_text

    return f"{result if isinstance(result, Displayed) else as_text(result.head(12))}\n"


def _check_folder(out: Path, file: Path | None) -> None:
    """Refuse, before any work, a folder in which the results would replace something other than earlier results."""
    from bayesmix.report.analysis import FILES

    given.check_output(out, FILES, inputs=[file])
    present = [name for name in FILES if (out / name).exists()]
    if present and not ("model.json" in present and b'"bayesmix model"' in (out / "model.json").read_bytes()[:100]):
        raise bm.DataError(f"{out} holds {listing(present)}, but no earlier result of bayesmix. Choose another --out.")
