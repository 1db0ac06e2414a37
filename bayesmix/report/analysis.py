"""A selection with the further results that belong to it, and the names of their files."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from bayesmix.errors import DataError, listing
from bayesmix.fitting.origin import Origin
from bayesmix.fitting.selection import Selection
from bayesmix.table.frames import as_list

if TYPE_CHECKING:
    from bayesmix.calibration import Calibration
    from bayesmix.choosing_k.blrt import RatioTests
    from bayesmix.choosing_k.cross_check import CrossCheck
    from bayesmix.choosing_k.vlmr import VuongTests
    from bayesmix.diagnostics.residuals import Residuals
    from bayesmix.groups import Invariance
    from bayesmix.stepwise.three_step import ThreeStep


FURTHER = {
    **{
        f"{field}.csv": (field, "table")
        for field in ("cross_check", "blrt", "vlmr", "calibrate", "residuals", "invariance")
    },
    **{f"{field}.csv": (field, "") for field in ("standard_errors", "compare")},
    "invariance_columns.csv": ("invariance", "columns"),
    **{
        f"three_step_{name}.csv": ("three_step", name)
        for name in ("coefficients", "outcomes", "odds_ratios", "adjustments", "tests")
    },
}

FIGURES = (
    "projection",
    "dependence",
    "criteria",
    "splits",
    "cross_check",
    "calibration",
    "profile_lines",
    "profiles",
    "membership",
)
FORMATS = ("svg", "pdf", "png")
OPTIONAL = (*FURTHER, *(f"figure_{name}.{form}" for name in FIGURES for form in FORMATS))

FILES = ("report.html", "tables.xlsx", "model.json", "criteria.csv", "profiles.csv", "clusters.csv", *OPTIONAL)
"""Every file that `write` may write or remove."""


def checked_formats(figures: Iterable[str] | str) -> list[str]:
    formats = [str(form).casefold().strip(" .") for form in as_list(figures)]
    if unknown := [form for form in formats if form not in FORMATS]:
        raise DataError(f"Figures can be written as {listing(FORMATS)}, not as {listing(unknown)}.")
    return formats


@dataclass(frozen=True, eq=False)
class Analysis:
    """A selection, with whichever further results the report should show. Each is named after its function.

    A result that was computed from another fit or another table is refused with a `DataError`.
    """

    selection: Selection
    title: str = "the table"
    cross_check: "CrossCheck | None" = None
    blrt: "RatioTests | None" = None
    calibrate: "Calibration | None" = None
    standard_errors: pd.DataFrame | None = None
    residuals: "Residuals | None" = None
    three_step: "ThreeStep | None" = None
    compare: pd.DataFrame | None = None
    notes: tuple[str, ...] = ()
    vlmr: "VuongTests | None" = None
    invariance: "Invariance | None" = None

    def __post_init__(self) -> None:
        best, fits = self.selection.best, self.selection.fits

        def of_best(origin: Origin | None) -> bool:
            return origin is not None and best.origin.matches(Origin(*origin))

        def named_alike(origin: Origin | None) -> bool:
            return origin is not None and of_best(origin) and Origin(*origin).names == best.names

        def of_best_or_stated(origin: Origin) -> bool:
            return of_best(origin) or self.selection.stated.origin.matches(Origin(*origin))

        def of_selection(origins: tuple[Origin, ...]) -> bool:
            if self.selection.is_learned:  # its tests refit every K with one structure
                return all(origin.rows == best.origin.rows for origin in origins)
            return all(origin.k in fits and fits[origin.k].origin.matches(origin) for origin in origins)

        tests: dict[str, tuple[str, Callable[[Any], bool]]] = {
            "cross_check": ("CrossCheck", lambda check: of_selection(check.selection.origins)),
            "blrt": ("RatioTests", lambda result: of_selection(result.origins)),
            "calibrate": ("Calibration", lambda result: of_selection(result.origins)),
            "standard_errors": ("DataFrame", lambda table: named_alike(table.attrs.get("origin"))),
            "residuals": ("Residuals", lambda result: of_best(result.origin)),
            "three_step": ("ThreeStep", lambda result: named_alike(result.origin)),
            "vlmr": ("VuongTests", lambda result: of_selection(result.origins)),
            "invariance": ("Invariance", lambda result: named_alike(result.origin)),
            "compare": ("DataFrame", lambda table: any(map(of_best_or_stated, table.attrs.get("origins", ())))),
        }
        for name, (kind, belongs) in tests.items():
            if (result := getattr(self, name)) is None:
                continue
            if type(result).__name__ != kind:  # by name, since importing the classes would load the samplers
                raise DataError(f"`{name}` takes the result of `bm.{name}`, not a {type(result).__name__}.")
            if not belongs(result):
                raise DataError(
                    f"`{name}` was computed from another fit than the report's, which is `selection.best` with "
                    f"K = {best.k}. Compute it from this selection, after any naming of its clusters, or select the K "
                    "and the model that it describes."
                )

    def further_tables(self) -> dict[str, pd.DataFrame]:
        """The optional tables that this analysis has, by file name."""
        tables = {}
        for name, (field, attribute) in FURTHER.items():
            if (result := getattr(self, field)) is not None:
                tables[name] = getattr(result, attribute) if attribute else result
        return {name: table for name, table in tables.items() if not table.empty}
