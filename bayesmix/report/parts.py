"""What a report is made of. The page, the workbook and the files of figures are all written from these."""

import io
import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import matplotlib
import pandas as pd
from matplotlib.figure import Figure

_UNDATED = {"svg": {"Date": None}, "pdf": {"CreationDate": None}, "png": {}}


class Table(NamedTuple):
    """A table under the names that the API gives it."""

    sheet: str  # of the workbook
    values: pd.DataFrame
    folded: str = ""  # what stands in its place on the page, until it is opened
    shown: pd.DataFrame | None = None  # on the page, if that is not all of `values` in the usual digits


@dataclass(frozen=True)
class Picture:
    name: str  # one of `FIGURES`
    figure: Figure
    caption: str

    def saved(self, form: str) -> bytes:
        """An SVG keeps its text as text, and a PDF embeds its fonts."""
        buffer, settings = io.BytesIO(), {"svg.fonttype": "none", "svg.hashsalt": "bayesmix", "pdf.fonttype": 42}
        with matplotlib.rc_context(settings), warnings.catch_warnings():  # type: ignore[arg-type]
            warnings.filterwarnings("ignore", "Glyph .* missing")
            self.figure.savefig(buffer, format=form, dpi=300 if form == "png" else "figure", metadata=_UNDATED[form])
        return buffer.getvalue()

    @cached_property
    def svg(self) -> bytes:
        return self.saved("svg")


class Aside(NamedTuple):
    """Text that is folded away."""

    folded: str
    text: str


type Part = str | list[str] | Table | Picture | Aside


class Section(NamedTuple):
    title: str
    parts: list[Part]
