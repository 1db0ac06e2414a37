"""`bayesmix predict`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

import bayesmix as bm
from bayesmix.cli.options import Decimal, Encoding, Footer, Header, Names, Separator, Sheet, check_output, read
from bayesmix.files import write_text


def predict(
    model: Annotated[Path, typer.Argument(help="A model.json written by `bayesmix select`.")],
    file: Annotated[Path, typer.Argument(help="The rows to score. They need the model's columns.")],
    out: Annotated[Path | None, typer.Option(help="The CSV file to write. By default it is printed.")] = None,
    header: Header = None,
    names: Names = None,
    footer: Footer = None,
    sheet: Sheet = None,
    separator: Separator = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
) -> None:
    """Give new rows their cluster and its probabilities."""
    bm.keep_compiled_code()
    from bayesmix.diagnostics.quality import unusual_rows
    from bayesmix.report.spreadsheets import to_csv, with_clusters

    if out is not None:
        check_output(out.parent, [out.name], inputs=[model, file])
    fit = bm.load(model)
    frame = read(
        file,
        header=header,
        names=names,
        footer=footer,
        sheet=sheet,
        separator=separator,
        decimal=decimal,
        encoding=encoding,
    )
    text = to_csv(with_clusters(fit, frame), index=False)
    for note in [*frame.attrs.get("notes", []), *unusual_rows(fit, frame)]:
        print(note, file=sys.stderr)
    if out is None:
        sys.stdout.buffer.write(text.encode())
    else:
        write_text(out, text)
        print(f"Wrote {len(frame):,} rows to {out}")
