"""Finds the table in a sheet of text cells: its header, its rows of data, and its numbers."""

import numpy as np
import pandas as pd

from bayesmix.errors import DataError, listing
from bayesmix.table import numbers
from bayesmix.table.cells import BLANKS, NUMERIC_BLANKS

_HEAD = 200  # rows searched for the header
_TOTAL = r"(grand |sub)?(totals?|sum|mean|average|summe|gesamt|totaal|totale|moyenne)\W*"
_NUMBER = r"[-+(\u2212$€£]*\s*\d[\d\s.,']*([eE][-+]?\d+)?[\s%)€]*"


def _matches(cells: pd.DataFrame, pattern: str) -> pd.DataFrame:
    return cells.apply(lambda column: column.str.fullmatch(pattern, case=False))


def _find_header(head: pd.DataFrame) -> int:
    """The position of the first row that spans the table, unless a fuller row of names follows it."""
    filled, numeric = (head != "").to_numpy(), _matches(head, _NUMBER).to_numpy()
    # A name does not recur in its column, except where the whole header does.
    distinct = head.drop_duplicates()
    recurs = distinct.apply(lambda column: column.duplicated(keep=False)).reindex(head.index, fill_value=True)
    widths, like_data = filled.sum(1), ((numeric | recurs.to_numpy()) & filled).sum(1)
    header = np.flatnonzero(widths > widths.max() / 2)[0]
    fullest = widths.argmax()
    if widths[header] + (not filled[header, 0]) < widths[fullest] and not like_data[fullest]:
        header = fullest
    steps = np.diff(pd.to_numeric(head.iloc[header][numeric[header]], errors="coerce").to_numpy(float))
    counts_up = len(steps) > 1 and (steps == 1).all()  # numbered columns and years make a header too
    if like_data[header] > widths[header] / 2 and not counts_up:
        raise DataError(
            f"Row {head.index[header]} looks like data, not column names: {listing(head.iloc[header])}. "
            "Add a header row above it, or if these are the names, give its number as `header`."
        )
    return int(header)


def _names(header: pd.Series) -> list[str]:
    names = [" ".join(name.split()) or f"Unnamed {position + 1}" for position, name in header.items()]
    if repeated := pd.Index(names)[pd.Index(names).duplicated()].unique().tolist():
        raise DataError(
            f"The header in row {header.name} has {listing(repeated)} more than once. Rename those columns."
        )
    return names


def _asides(body: pd.DataFrame) -> dict[int, str]:
    """The rows under the header that are not data, and what each is."""
    asides = {}
    head = body.head(_HEAD)
    numeric, filled = _matches(head, _NUMBER), ~head.apply(lambda column: column.str.lower().isin(BLANKS))
    of_numbers = (numeric == filled)[2:].all() & numeric[2:].any()
    # A further header has words where the column has numbers, or words of its own where the column's labels recur.
    of_labels = ~of_numbers & (head[2:].nunique() <= len(head) / 5)
    own_words = (
        filled & ~numeric & (of_numbers | (of_labels & ~head.apply(lambda column: column.duplicated(keep=False))))
    )
    for row in head.index[:2]:
        if own_words.loc[row].sum() < 2 or (filled & ~own_words).loc[row, of_numbers | of_labels].mean() > 1 / 3:
            break
        asides[row] = "a further header"
    for row, cells in body.tail(10)[::-1].iterrows():
        written = cells[cells != ""]
        is_new = (body[written.index[0]] == written.iloc[0]).sum() == 1
        if is_new and written.head(1).str.fullmatch(_TOTAL, case=False).all():
            asides[row] = "a total"
        elif (
            is_new
            and len(written) == 1 < body.shape[1]
            and " " in written.iloc[0]
            and written.index[0] == body.columns[0]
        ):
            asides[row] = "a footnote"
        else:
            break
    return asides


def _check_widths(grid: pd.DataFrame, header: int, rows: pd.Index) -> None:
    """Refuse rows of a text file that have lost or gained a separator, since their cells may have shifted."""
    written = grid.loc[header].fillna("").str.strip() != ""
    short = grid.loc[rows, written[written].index[-1]].isna()
    beyond = grid.loc[rows, grid.loc[header].isna()].fillna("")
    long = (beyond != "").any(axis=1) if beyond.shape[1] else short & False
    for fault, where in (("fewer", short), ("more", long)):
        if where.any():
            raise DataError(
                f"Rows {listing(rows[where])} have {fault} cells than the header in row {header}. Look there for a "
                "lost separator, or for one inside a cell that is not in quotation marks."
            )


def _typed(column: pd.Series, decimal: str | None) -> pd.Series:
    """Numbers if every cell is one, and otherwise the text, with NaN for a missing cell."""
    codes, found = pd.factorize(column.mask(column.str.lower().isin(BLANKS)))
    distinct = pd.Series(found, dtype=str)
    values = numbers.parse(distinct, column.name, decimal)
    # Leading zeros and more digits than a float holds mark codes, which must be given back as they were.
    is_code = distinct.str.fullmatch(r"0\d+|\+\d{7,}|\d{16,}").any()
    if not is_code and (~np.isnan(values) | distinct.isin(NUMERIC_BLANKS)).all():
        whole = (codes >= 0).all() and (values % 1 == 0).all() and (np.abs(values) < 2**53).all()
        return pd.Series(np.append(values, np.nan)[codes], column.index).astype(int if whole else float)
    if not is_code and decimal and np.isfinite(values).mean() > 0.5:  # the file's decimal mark is known only here
        marked = np.isfinite(values) & distinct.str.contains("[.,]")
        distinct = distinct.mask(marked, pd.Series(values).map("{:.15g}".format))
    return pd.Series(distinct.array.take(codes, allow_fill=True), column.index)


def _decimal_mark(body: pd.DataFrame, usual: str | None) -> str | None:
    """The one mark that the sheet's numbers show, or else the usual one for its format."""
    head = body.head(10 * _HEAD)
    numeric = head.loc[:, _matches(head, _NUMBER).sum() > (head != "").sum() / 2]
    cells = pd.Series(numeric.to_numpy().ravel(), dtype=str)
    marks = numbers.decimal_marks(cells)
    if len(marks) == 1:
        return marks.pop()
    if usual is None and not marks and len(unclear := cells[cells.str.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}")]):
        raise DataError(
            f"The point in {listing(unclear, 3)} may mark decimals or thousands. Say which mark is the `decimal` one."
        )
    return usual or None


def as_table(grid: pd.DataFrame, header_row: int | None, decimal: str | None, usual: str | None) -> pd.DataFrame:
    """The table in a grid of text, indexed by row number from 1. NaN in the grid is a cell that a row lacks.

    `usual` is the format's customary decimal mark: "" if a point is a decimal but a comma is unclear, and None
    if both are unclear.
    """
    grid = grid.set_axis(grid.index + 1)
    # The apostrophe is the one that keeps a spreadsheet from running text as a formula.
    cells = grid.fillna("").apply(lambda column: column.str.strip().str.replace(r"^'([=+\-@])", r"\1", regex=True))
    if not cells.empty:
        cells = cells[~_matches(cells, r"([-=_*:]{3,})?").all(axis=1)]
    if len(cells) < 2:
        raise DataError("The file has no rows of data under a header.")
    if header_row is not None and header_row not in cells.index:
        raise DataError(f"Row {header_row} is empty, so it cannot be the `header`.")
    position = _find_header(cells.head(_HEAD)) if header_row is None else cells.index.get_loc(header_row)
    header, body = cells.iloc[position], cells.iloc[position + 1 :]
    asides = dict.fromkeys(cells.index[:position], "a title")
    asides |= dict.fromkeys(body.index[(body == header).all(axis=1)], "the header again")
    asides |= _asides(body.drop(list(asides), errors="ignore"))
    body = body.drop(list(asides), errors="ignore")
    if body.empty:
        raise DataError("The file has no rows of data under a header.")
    _check_widths(grid, header.name, body.index)

    used = (header != "") | (body != "").any()
    body = body.loc[:, used].set_axis(_names(header[used]), axis=1)
    mark = decimal or _decimal_mark(body, usual)
    table = pd.DataFrame({name: _typed(body[name], mark) for name in body})
    skipped = "; ".join(f"row {row} ({what})" for row, what in sorted(asides.items())[:10])
    table.attrs["notes"] = [f"Passed over in the file: {skipped}."] if asides else []
    return table
