"""`datakit diff`."""

from pathlib import Path
from typing import Annotated

import typer

from datakit import runtime, splits
from datakit.cli import options, output


def command(
    first: Annotated[Path, typer.Argument(metavar="A", help="A version, a manifest or a table.")],
    second: Annotated[Path, typer.Argument(metavar="B", help="The one to compare it with.")],
    out: Annotated[
        Path | None, typer.Option(metavar="FILE.csv", help="List every change, not only examples.")
    ] = None,
    column: options.Columns = None,
    as_json: options.AsJson = False,
) -> None:
    """Show what changed between two versions, and whether scores on them are comparable."""
    changes = splits.diff(first, second, columns=options.assignments(column, option="--column"))
    if out is not None:
        runtime.refuse_overwrite(out, *splits.with_their_media(first, second))
        runtime.write_csv(out, changes.rows)
    if as_json:
        output.as_json(changes.to_dict())
    else:
        for line in splits.describe_diff(changes):
            output.line(line)
