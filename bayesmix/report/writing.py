"""Writes the files that describe one analysis of a table."""

from pathlib import Path

import numpy as np
import pandas as pd

from bayesmix.files import Location, staged
from bayesmix.fitting.selection import Selection
from bayesmix.report.analysis import FURTHER, Analysis
from bayesmix.report.page import render
from bayesmix.report.spreadsheets import to_csv, with_clusters


def write(analysis: Analysis | Selection, out: Location) -> None:
    """Write `report.html`, `model.json` and the CSV tables into a folder: all of them, or on an error none.

    Optional tables left by an earlier analysis in the folder are removed, so that none describes another model.

    Raises:
        OSError: If the folder or one of its files cannot be written.

    Examples:
        >>> import os, tempfile
        >>> import bayesmix as bm
        >>> bm.report.write(bm.select(bm.datasets.penguins(), range(1, 4)), folder := tempfile.mkdtemp())
        >>> sorted(os.listdir(folder))
        ['clusters.csv', 'criteria.csv', 'model.json', 'profiles.csv', 'report.html']
    """
    analysis = analysis if isinstance(analysis, Analysis) else Analysis(analysis)
    fit = analysis.selection.best
    profiles = pd.concat([fit.proportions.to_frame(("(membership)", "proportion")).T, fit.profiles])
    profiles = profiles.add_prefix("cluster_")
    if fit.structure.noise:
        profiles["noise"] = np.where(np.arange(len(profiles)) == 0, fit.noise_share, np.nan)
    tables = analysis.further_tables() | {
        "criteria.csv": analysis.selection.table,
        "profiles.csv": profiles.rename_axis(["column", "parameter"]),
    }
    had_analysis = Path(out, "model.json").exists() and Path(out, "report.html").exists()
    with staged(out, outdated=FURTHER if had_analysis else ()) as folder:
        texts = {name: to_csv(table) for name, table in tables.items()}
        texts |= {
            "clusters.csv": to_csv(with_clusters(fit, fit.rows().frame), index=False),
            "report.html": render(analysis),
        }
        for name, text in texts.items():
            (folder / name).write_text(text, encoding="utf-8", newline="")
        fit.save(folder / "model.json")
