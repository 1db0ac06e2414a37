"""The `bayesmix` command. Heavy libraries load only once a command runs, so that `--help` is quick."""

import gc
import os
import sys
from typing import Annotated

import typer

import bayesmix
from bayesmix.cli.predicting import predict
from bayesmix.cli.selecting import select

_INTERRUPTED = 130

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command()(select)
app.command()(predict)


@app.callback(invoke_without_command=True)
def _root(version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False) -> None:
    """Find the clusters in a table of numeric and categorical columns, and learn how far to trust them.

    The exit code is 0 on success, 2 for input that cannot be used, 1 if the system fails, and 3 if the results
    were written without a further analysis that does not apply.
    """
    if version:
        print(f"bayesmix {bayesmix.__version__}")
        raise typer.Exit


def main() -> None:
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    gc.set_threshold(100_000)  # the default looks for cycles so often that it slows the imports by a quarter
    if cores := os.environ.get("OMP_NUM_THREADS"):
        os.environ.setdefault("PJRT_NPROC", cores)  # XLA's own threads
    try:
        app(prog_name="bayesmix")
    except SystemExit as end:
        if end.code == _INTERRUPTED:  # Python would wait for any kernel that is still running
            sys.stdout.flush()
            os._exit(_INTERRUPTED)
        raise
    except (bayesmix.DataError, OSError, MemoryError) as error:
        print(f"Error: {str(error) or 'There is not enough memory.'}", file=sys.stderr)
        sys.exit(2 if isinstance(error, bayesmix.DataError) else 1)
