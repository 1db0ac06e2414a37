"""Reading one column, whatever its role: its type, its values, and what the user should know about it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayesmix.errors import DataError, check_limit, listing
from bayesmix.families import FAMILIES
from bayesmix.table.cells import Cells
from bayesmix.table.detection import infer_type, is_date, type_of_numbers
from bayesmix.table.order import check_order
from bayesmix.table.schema import Column
from bayesmix.table.suspect_values import check_codes, far_value_notes

_FAILED_FORMULAS = frozenset({"#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#SPILL!", "#CALC!"})


class Reading(NamedTuple):
    column: Column
    values: np.ndarray
    notes: list[str]
    far: tuple[str, ...] = ()  # notes on values far from the rest, which a transform may bring in

    @property
    def flaw(self) -> str | None:
        """Why the column says nothing, if it does not."""
        if np.fmin.reduce(self.values) < np.fmax.reduce(self.values):
            return None
        return "empty" if np.isnan(self.values).all() else "constant"


def read_column(declared: Column, cells: Cells, frequencies: np.ndarray) -> Reading:
    """Read a column as the type declared, or else inferred."""
    if not declared.has_levels and is_date(cells):
        raise DataError(
            f"Column {cells.name!r} holds dates or times. Turn it into a number, such as an age, or leave it out."
        )
    if cells.has_number_dtype:
        cells.numbers()  # infinite values are refused whatever the type
    kind = declared.type or infer_type(cells, frequencies)
    notes = [] if declared.type else check_codes(cells, frequencies)
    column = Column(
        cells.name,
        kind,
        missing=tuple(dict.fromkeys(declared.missing + cells.written.missing)),
        labels=cells.written.labels,
        title=cells.written.title,
    )
    reading = _read_levels(column, cells) if column.has_levels else _read_numbers(column, cells)
    if FAMILIES[kind].is_ordered and len(reading.column.levels) > 2:
        notes += check_order(cells, reading.column.levels)
    return reading._replace(notes=notes + reading.notes)


def _read_levels(column: Column, cells: Cells) -> Reading:
    if cells.tick is not None:
        column = replace(column, levels=(False, True), tick=cells.tick)
        return Reading(column, column.encode(cells), [])
    if failed := [word for word in cells.distinct[1] if word in _FAILED_FORMULAS and word not in cells.known_levels]:
        rows = cells.rows(cells.series.astype(str).str.strip().isin(failed).to_numpy())
        raise DataError(
            f"Column {column.name!r} has {listing(failed)} in rows {rows}, from a formula that failed. Correct it, or "
            "list it in `missing`."
        )
    check_limit("levels", len(cells.distinct[1]), f"Group the levels of column {column.name!r}, or leave it out.")
    levels = cells.levels()
    notes = [
        f"In column {column.name!r}, {listing(same)} were read as one level."
        for same in levels.values()
        if len(same) > 1
    ]
    column = replace(column, levels=tuple(levels))
    if not cells.is_category and cells.is_numeric:
        column = replace(column, notation=cells.notation)
        notes += far_value_notes(cells, np.array(list(levels), float))
    elif (blank := cells.blank_words())[0]:
        notes.append(
            f"In column {column.name!r}, {listing(blank[0])} was read as missing in {blank[1].sum():,} of the rows. "
            "If it is an answer, name it in `levels`."
        )
    return Reading(column, column.encode(cells), notes)


def _read_numbers(column: Column, cells: Cells) -> Reading:
    column = replace(column, notation=cells.notation)
    reading = Reading(column, values := column.encode(cells), [])
    if reading.flaw:
        return reading
    distinct = np.unique(values[~np.isnan(values)])
    if len(distinct) < FAMILIES[column.type].least_distinct:
        raise DataError(
            f"Column {column.name!r} has too few different values for the type {column.type!r}. Make it categorical."
        )
    return reading._replace(far=tuple(far_value_notes(cells, distinct)))


def read_modelled(declared: Column, cells: Cells, frequencies: np.ndarray) -> Reading:
    reading = read_column(declared, cells, frequencies)
    if (
        declared.type == "normal"
        and not reading.flaw
        and (better := type_of_numbers(reading.values, frequencies)) != "normal"
    ):
        reading.notes.append(
            f"Column {cells.name!r} has many tied values, which a normal fits badly. Try the type {better!r}."
        )
    return reading


def read_external(declared: Column, cells: Cells, frequencies: np.ndarray, role: str) -> Reading:
    """Read a "covariate", a "group" or an "outcome" as a modelled column would be, but only as levels or numbers.

    A covariate of zeros and ones is its own indicator, and keeps its name as a term.
    """
    notes = check_codes(cells, frequencies) if role == "group" and not declared.type else []
    if declared.type or role == "group":
        declared = replace(declared, type="categorical" if declared.has_levels or role == "group" else "normal")
    reading = read_column(declared, cells, frequencies)
    if reading.flaw:
        raise DataError(f"Column {cells.name!r} is {reading.flaw}, so it cannot be related to the clusters.")
    reading.notes.extend(notes)
    is_indicator = not declared.type and not cells.is_category and repr(reading.column.levels) == "(0, 1)"
    if reading.column.type == "categorical" and not (is_indicator and role == "covariate"):
        return reading
    return reading._replace(column=replace(reading.column, type="normal", levels=()))


def require_independent(design: np.ndarray, names: list[str]) -> None:
    """Refuse standardised regression terms (terms, rows) of which one is a combination of the others."""
    eigenvalues, axes = np.linalg.eigh(design @ design.T / design.shape[1])
    if eigenvalues[0] < 1e-10:
        involved = [name for name, weight in zip(names, axes[:, 0], strict=True) if abs(weight) > 1e-4]
        raise DataError(f"The covariates {listing(involved)} repeat one another. Leave one out.")
