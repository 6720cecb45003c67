"""The `datakit` program: its commands, and how their failures reach the user."""

import atexit
import functools
import gc
import importlib
import io
import os
import sys
from collections.abc import Callable
from typing import Annotated, Any

import typer

from datakit import runtime
from datakit.cli import output
from datakit.errors import DatakitError, InputError

# In the order of the work, which is the order of the help.
_COMMANDS = (
    *("audit", "init", "results", "stage"),
    *("ingest", "curate", "poses", "link", "trace", "calibrate"),
    *("split", "repair", "diff", "withdraw", "rebase", "augment", "check"),
    *("evaluate", "compare", "ladder", "shift", "transfer", "ablate", "predict"),
    *("features", "slices", "mitigate", "score"),
    *("datasheet", "export", "apply", "push"),
)

app = typer.Typer(
    help="Find what leaks between a dataset's splits, and freeze splits that do not leak.",
    epilog="Exit codes: 0 fine, 1 the data fails a check, 2 bad input or usage.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"datakit {version('datakit')}")
        raise typer.Exit


@app.callback()
def _common_options(
    jobs: Annotated[
        int | None, typer.Option(min=1, help="Cores to use. All of them by default.")
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Read files on this Dask scheduler.")
    ] = None,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    if scheduler:
        os.environ["DATAKIT_SCHEDULER"] = scheduler
    # A variable that is no number is reported where the cores are first counted.
    given = str(jobs or os.environ.get("DATAKIT_JOBS"))
    if given.isdecimal() and int(given):
        runtime.limit_cores(int(given))


def _explanation(error: Exception) -> DatakitError | None:
    from concurrent.futures import BrokenExecutor

    from pydantic import ValidationError

    if isinstance(error, DatakitError):
        return error
    if isinstance(error, ValidationError):
        return InputError(runtime.describe_invalid(error), remedy="See --help for the options.")
    if isinstance(error, OSError) and not isinstance(error, BrokenPipeError):
        remedy = "Check the path and its permissions."
        if error.errno in runtime.NO_ROOM:
            remedy = "Free some space there and in the temporary folder (TMPDIR), and run it again."
        return InputError(f"{error.strerror or error}.", remedy=remedy, file=error.filename)
    if isinstance(error, MemoryError | BrokenExecutor):
        cause = "It ran out of memory, or the system ended one of its worker processes."
        return InputError(cause, remedy="Free some memory, or run `datakit --jobs 1 ...`.")
    return None


def _explaining_failures(command: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(command)
    def run(**options: Any) -> None:
        try:
            command(**options)
        except Exception as error:
            failure = _explanation(error)
            if failure is None:
                raise
            output.failure(failure, as_json=options.get("as_json", False))
            raise typer.Exit(failure.exit_code) from error

    return run


for _name in _COMMANDS:
    _command = importlib.import_module(f"datakit.cli.commands.{_name}").command
    # Given whole, or the list of commands would cut it short.
    _summary = (_command.__doc__ or "").partition("\n")[0]
    app.command(_name, short_help=_summary)(_explaining_failures(_command))


def main() -> None:
    # Collecting garbage during heavy imports, and again at exit, costs a short command a quarter.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A pipe on Windows has a legacy code page, which lacks the letters of many labels.
        sys.stdout.reconfigure(errors="backslashreplace")
    app(prog_name="datakit")
