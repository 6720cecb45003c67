"""The `datakit` program: its commands, its help, and how failures reach the user."""

import atexit
import functools
import gc
import importlib
import inspect
import io
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, Any, cast

import typer
from typer.core import TyperArgument, TyperCommand, TyperGroup

from datakit.cli import output
from datakit.cli.signatures import with_flat_signature
from datakit.errors import DatakitError, InputError

# Not 1, which Python gives a crash, and which here says that the data leaks.
_CRASHED = 3

# Each module of cli/commands, with the commands that it defines as `run_NAME`.
_MODULES = {
    "audit": ("audit",),
    "review": ("review",),
    "check": ("check",),
    "datasets": ("ingest", "curate", "poses", "features", "augment"),
    "lineage": ("link", "trace", "calibrate"),
    "splits": ("split", "repair", "diff", "withdraw", "rebase"),
    "evaluation": (
        *("evaluate", "compare", "ladder", "shift", "transfer", "ablate"),
        *("slices", "mitigate", "score"),
    ),
    "predict": ("predict", "onnx"),
    "practice": ("practice",),
    "publish": ("datasheet", "export", "apply", "push"),
    "project": ("init", "results", "stage"),
}
_MODULE_OF = {name: module for module, names in _MODULES.items() for name in names}
# --help describes these, and only names the others.
MAIN_COMMANDS = ("audit", "ingest", "link", "split", "check", "evaluate", "export", "init")
OTHER_COMMANDS = {
    "Data": ("curate", "poses", "trace", "calibrate", "augment"),
    "Splits": ("repair", "diff", "withdraw", "rebase"),
    "Scores": ("compare", "ladder", "shift", "transfer", "ablate", "predict", "score"),
    "In the browser": ("review", "practice"),
    "Fairness": ("features", "slices", "mitigate"),
    "Publishing": ("datasheet", "push", "apply", "onnx"),
    "Projects": ("results", "stage"),
}


def _function(name: str) -> Any:
    module = importlib.import_module(f"datakit.cli.commands.{_MODULE_OF[name]}")
    return getattr(module, f"run_{name}")


class _Command(TyperCommand):
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        """Show the usage as people type it, without the braces that Typer adds."""
        arguments = (each for each in self.params if isinstance(each, TyperArgument))
        return [*(argument_usage(each) for each in arguments if not each.hidden), "[OPTIONS]"]


def argument_usage(argument: TyperArgument) -> str:
    name = (argument.metavar or str(argument.name).upper()).strip("[].")
    return (name if argument.required else f"[{name}]") + ("..." if argument.nargs == -1 else "")


@functools.cache
def _command(name: str) -> Any:
    single = typer.Typer(add_completion=False, rich_markup_mode=None)
    function = _explaining_failures(with_flat_signature(_function(name), name))
    single.command(name, cls=_Command)(function)
    return typer.main.get_command(single)


class _Commands(Mapping[str, Any]):
    """Builds a command when it is asked for, since that imports its settings."""

    def __getitem__(self, name: str) -> Any:
        if name not in _MODULE_OF:
            raise KeyError(name)
        return _command(name)

    def __iter__(self) -> Iterator[str]:
        return iter(_MODULE_OF)

    def __len__(self) -> int:
        return len(_MODULE_OF)


class _Program(TyperGroup):
    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.commands = cast(dict[str, Any], _Commands())

    def invoke(self, ctx: Any) -> Any:
        from datakit.runtime.parallel import run_on

        # Before the command is built, since its settings may load NumPy, which sizes its threads.
        _explaining_failures(run_on)(jobs=ctx.params["jobs"], scheduler=ctx.params["scheduler"])
        return super().invoke(ctx)

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        with formatter.section("Commands"):
            texts = {name: inspect.getdoc(_function(name)) or "" for name in MAIN_COMMANDS}
            formatter.write_dl([(name, text.partition("\n")[0]) for name, text in texts.items()])
        with formatter.section("More commands, each with its own --help"):
            rows = OTHER_COMMANDS.items()
            formatter.write_dl([(topic, ", ".join(names)) for topic, names in rows])


app = typer.Typer(
    cls=_Program,
    help="Find what leaks between train and test, and freeze splits that do not leak.",
    epilog="Exit codes: 0 fine, 1 the data fails a check, 2 bad input or usage, 3 a crash.",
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
    # `_Program.invoke` applies them.
    pass


def _explanation(error: Exception) -> DatakitError | None:
    from concurrent.futures import BrokenExecutor

    from pydantic import ValidationError

    from datakit.runtime.files import NO_ROOM
    from datakit.runtime.settings import describe_invalid

    if isinstance(error, DatakitError):
        return error
    if isinstance(error, ValidationError):
        return InputError(describe_invalid(error), remedy="See --help for the options.")
    if isinstance(error, OSError) and not isinstance(error, BrokenPipeError):
        remedy = "Check the path and its permissions."
        if error.errno in NO_ROOM:
            remedy = "Free some space there and in the temporary folder (TMPDIR), and run it again."
        return InputError(f"{error.strerror or error}.", remedy=remedy, file=error.filename)
    if isinstance(error, MemoryError | BrokenExecutor):
        cause = "It ran out of memory, or the system ended one of its worker processes."
        return InputError(cause, remedy="Free some memory, or run `datakit --jobs 1 ...`.")
    return None


def _explaining_failures(command: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(command)
    def explained(**options: Any) -> None:
        try:
            command(**options)
        except Exception as error:
            failure = _explanation(error)
            if failure is None:
                raise
            output.failure(failure, as_json=options.get("as_json", False))
            raise typer.Exit(failure.exit_code) from error

    return explained


def run() -> None:
    try:
        app(prog_name="datakit")
    # Also a panic in polars, which is no Exception.
    except BaseException as error:
        if isinstance(error, SystemExit | KeyboardInterrupt):
            raise
        output.warning(traceback.format_exc().rstrip())
        output.warning("This is a fault in datakit. Please report it, with the lines above.")
        sys.exit(_CRASHED)


def main() -> None:
    # Collecting garbage during heavy imports, and again at exit, costs a short command a quarter.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A pipe on Windows has a legacy code page, which lacks the letters of many labels.
        sys.stdout.reconfigure(errors="backslashreplace")
    run()
