"""The look that every figure shares. Nothing here changes Matplotlib's settings or needs pyplot."""

import io
import textwrap
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Okabe and Ito's colours, which readers with any common form of colour blindness can tell apart.
BLUE, ORANGE, GREEN, VERMILION, SKY, PURPLE, YELLOW, GREY = COLOURS = (
    "#0072B2", "#E69F00", "#009E73", "#D55E00", "#56B4E9", "#CC79A7", "#B8A800", "#555555",
)  # fmt: skip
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


def series_style(index: int) -> dict[str, Any]:
    """A colour and a marker, so that neither has to tell series apart alone."""
    return {"color": COLOURS[index % len(COLOURS)], "marker": MARKERS[index % len(MARKERS)]}


def plain(label: object, width: int = 40, lines: int = 1) -> str:
    """A user's text, short enough to draw, and never read as mathematics. A long one keeps both its ends."""
    text, room = " ".join(str(label).split()), width * lines
    if len(text) > room:
        text = f"{text[: room * 3 // 5]}…{text[-(room - room * 3 // 5 - 1) :]}"
    return "\n".join(textwrap.wrap(text, width)).replace("$", r"\$")
