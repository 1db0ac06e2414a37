"""One layout for every result, as text in a terminal and as HTML in Jupyter."""

import textwrap
from abc import ABC, abstractmethod
from html import escape

import pandas as pd

from bayesmix.frozen import Frozen

type Block = str | pd.DataFrame | list[str]
"""A paragraph, a table or a list of notes."""


def number(value: float) -> str:
    """A figure with as many digits as a reader can use."""
    size = abs(value)
    if size >= 1e15 or 1e-7 < size < 5e-4:
        return f"{value:.3g}"
    return f"{value:.1f}" if size >= 100 else f"{value:.2f}" if size >= 10 else f"{value:.3f}"


def _with_blanks(table: pd.DataFrame) -> pd.DataFrame:
    """pandas prints a missing whole number as <NA>, whatever it is told."""
    counts = table.select_dtypes("Int64").columns
    return table.astype(dict.fromkeys(counts, object)).fillna(dict.fromkeys(counts, "")) if len(counts) else table


def as_text(block: Block) -> str:
    if isinstance(block, pd.DataFrame):
        return _with_blanks(block).to_string(float_format=number, line_width=120, na_rep="")
    if isinstance(block, list):
        return "\n".join(textwrap.fill(note, 100, initial_indent="- ", subsequent_indent="  ") for note in block)
    return textwrap.fill(block, 100)


def as_html(block: Block) -> str:
    if isinstance(block, pd.DataFrame):
        with pd.option_context("display.html.use_mathjax", False):
            return _with_blanks(block).to_html(float_format=number, na_rep="", border=0)
    if isinstance(block, list):
        return "<ul>" + "".join(f"<li>{escape(note)}</li>" for note in block) + "</ul>"
    return f"<p>{escape(block)}</p>"


class Displayed(Frozen, ABC):
    """An immutable result that prints as a few paragraphs, tables and notes."""

    @abstractmethod
    def paragraphs(self) -> list[Block]:
        """What is shown, in order."""

    def __repr__(self) -> str:
        return "\n\n".join(as_text(block) for block in self.paragraphs() if len(block))

    def _repr_html_(self) -> str:
        shown = "".join(as_html(block) for block in self.paragraphs() if len(block))
        return f'<div class="tex2jax_ignore mathjax_ignore">{shown}</div>'
