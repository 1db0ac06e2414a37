"""Writes the files that describe one analysis of a table."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from bayesmix.files import Location, staged
from bayesmix.fitting.selection import Selection
from bayesmix.report.analysis import OPTIONAL, Analysis, checked_formats
from bayesmix.report.methods import methods
from bayesmix.report.page import render
from bayesmix.report.parts import Picture
from bayesmix.report.sections import sections
from bayesmix.report.spreadsheets import to_csv, with_clusters
from bayesmix.report.wording import Wording
from bayesmix.report.workbook import write_workbook


def write(analysis: Analysis | Selection, out: Location, *, figures: Iterable[str] | str = "svg") -> None:
    """Write `report.html`, its tables and figures, and `model.json` into a folder: all of them, or on an error none.

    Optional files left by an earlier analysis in the folder are removed, so that none describes another model.

    Args:
        analysis: A selection, or one with further results.
        out: The folder.
        figures: The formats of the figures' files: any of "svg", "pdf" and "png", which is at 300 dots an inch.

    Raises:
        OSError: If the folder or one of its files cannot be written.

    Examples:
        >>> import os, tempfile
        >>> import bayesmix as bm
        >>> bm.report.write(bm.select(bm.datasets.penguins(), range(1, 4)), folder := tempfile.mkdtemp())
        >>> sorted(name for name in os.listdir(folder) if not name.startswith("figure_"))
        ['clusters.csv', 'criteria.csv', 'model.json', 'profiles.csv', 'report.html', 'tables.xlsx']
    """
    analysis = analysis if isinstance(analysis, Analysis) else Analysis(analysis)
    fit, formats = analysis.selection.best, checked_formats(figures)
    shown, wording = (
        list(sections(analysis)),
        Wording({**(analysis.three_step.titles if analysis.three_step else {}), **fit.schema.titles}),
    )
    profiles = pd.concat([fit.proportions.to_frame(("(membership)", "proportion")).T, fit.profiles])
    profiles = profiles.add_prefix("cluster_")
    if fit.structure.noise:
        profiles["noise"] = np.where(np.arange(len(profiles)) == 0, fit.noise_share, np.nan)
    tables = analysis.further_tables() | {
        "criteria.csv": analysis.selection.table,
        "profiles.csv": profiles.rename_axis(["column", "parameter"]),
    }
    had_analysis = Path(out, "model.json").exists() and Path(out, "report.html").exists()
    with staged(out, outdated=OPTIONAL if had_analysis else ()) as folder:
        texts = {name: to_csv(table) for name, table in tables.items()}
        texts |= {
            "clusters.csv": to_csv(with_clusters(fit, fit.rows().frame), index=False),
            "report.html": render(analysis, shown, wording),
        }
        for name, text in texts.items():
            (folder / name).write_text(text, encoding="utf-8", newline="")
        for picture in (part for section in shown for part in section.parts if isinstance(part, Picture)):
            for form in formats:
                (folder / f"figure_{picture.name}.{form}").write_bytes(
                    picture.svg if form == "svg" else picture.saved(form)
                )
        write_workbook(shown, methods(analysis), wording, folder / "tables.xlsx")
        fit.save(folder / "model.json")
