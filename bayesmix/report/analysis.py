"""A selection with the further results that belong to it, and the names of their files."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from bayesmix.errors import DataError
from bayesmix.fitting.origin import Origin
from bayesmix.fitting.selection import Selection

if TYPE_CHECKING:
    from bayesmix.calibration import Calibration
    from bayesmix.choosing_k.blrt import RatioTests
    from bayesmix.choosing_k.cross_check import CrossCheck
    from bayesmix.diagnostics.residuals import Residuals
    from bayesmix.stepwise.three_step import ThreeStep


FURTHER = {
    **{f"{field}.csv": (field, "table") for field in ("cross_check", "blrt", "calibrate", "residuals")},
    **{f"{field}.csv": (field, "") for field in ("standard_errors", "compare")},
    **{f"three_step_{name}.csv": ("three_step", name) for name in ("coefficients", "outcomes", "odds_ratios", "tests")},
}

FILES = ("report.html", "model.json", "criteria.csv", "profiles.csv", "clusters.csv", *FURTHER)
"""Every file that `write` may write or remove."""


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

    def __post_init__(self) -> None:
        best, fits = self.selection.best, self.selection.fits

        def of_best(origin: Origin | None) -> bool:
            return origin is not None and best.origin.matches(Origin(*origin))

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
            "standard_errors": ("DataFrame", lambda table: of_best(table.attrs.get("origin"))),
            "residuals": ("Residuals", lambda result: of_best(result.origin)),
            "three_step": ("ThreeStep", lambda result: of_best(result.origin)),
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
                    f"K = {best.k}. Compute it from this selection, or select the K and the model that it describes."
                )

    def further_tables(self) -> dict[str, pd.DataFrame]:
        """The optional tables that this analysis has, by file name."""
        tables = {}
        for name, (field, attribute) in FURTHER.items():
            if (result := getattr(self, field)) is not None:
                tables[name] = getattr(result, attribute) if attribute else result
        return {name: table for name, table in tables.items() if not table.empty}
