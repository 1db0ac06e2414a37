"""The look that every figure shares. Nothing here changes Matplotlib's settings or needs pyplot."""

import io
import textwrap
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Okabe and Ito's colours, which readers with any common form of colour blindness can tell apart.
BLUE, ORANGE, SKY, GREY = "#0072B2", "#E69F00", "#56B4E9", "#555555"
COLOURS = (BLUE, ORANGE, "#009E73", "#D55E00", SKY, "#CC79A7", "#F0E442", GREY)
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*", "<")


class Picture(Figure):
    """A figure that Jupyter shows even if pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png", dpi=100)
        return buffer.getvalue()


def panels(rows: int, columns: int, size: tuple[float, float], **options: Any) -> tuple[Figure, list[Axes]]:
    """A figure of `size` inches, and its axes in reading order."""
    figure = Picture(figsize=size, layout="constrained")
    axes = list(np.ravel(figure.subplots(rows, columns, **options)))
    for axis in axes:
        axis.spines[["top", "right"]].set_visible(False)
        axis.set_axisbelow(True)
    return figure, axes


def shaded_table(axis: Axes, shades: np.ndarray, texts: np.ndarray, colours: str, limits: tuple[float, float]) -> Any:
    """A table of figures on a shaded ground, with its column labels on top."""
    rows, columns = shades.shape
    mesh = axis.pcolormesh(
        np.arange(columns + 1) - 0.5,
        np.arange(rows + 1) - 0.5,
        shades,
        cmap=colours,
        clim=limits,
        edgecolors="white",
        linewidth=0.5,
    )
    for (row, column), text in np.ndenumerate(texts):
        dark = np.dot(mesh.to_rgba(shades[row, column])[:3], [0.3, 0.6, 0.1]) < 0.5
        axis.text(
            column, row, text, ha="center", va="center", fontsize=8, color="white" if dark else "black", in_layout=False
        )
    axis.invert_yaxis()
    axis.spines[:].set_visible(False)
    axis.tick_params(length=0, labeltop=True, labelbottom=False)
    return mesh


def series_style(index: int) -> dict[str, Any]:
    """A colour and a marker, so that neither has to tell series apart alone."""
    return {"color": COLOURS[index % len(COLOURS)], "marker": MARKERS[index % len(MARKERS)]}


def plain(label: object, width: int = 40, lines: int = 1) -> str:
    """A user's text, short enough to draw, and never read as mathematics. A long one keeps both its ends."""
    printable = "".join(mark if mark.isprintable() else " " for mark in str(label))  # SVG cannot hold the others
    text, room = " ".join(printable.split()), width * lines
    if len(text) > room:
        text = f"{text[: room * 3 // 5]}…{text[-(room - room * 3 // 5 - 1) :]}"
    return "\n".join(textwrap.wrap(text, width)).replace("$", r"\$")
