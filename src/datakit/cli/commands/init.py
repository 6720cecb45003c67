from pathlib import Path
from typing import Annotated

import typer

from datakit import project
from datakit.cli import options, output


def command(
    directory: Annotated[Path, typer.Argument(metavar="[DIR]", show_default=False)] = Path(),
    as_json: options.AsJson = False,
) -> None:
    """Write a working DVC project, with the demo dataset."""
    written = project.init(directory)
    if as_json:
        output.as_json({"project": directory, "written": written})
        return
    for path in written:
        output.line(f"Wrote {path}")
    output.line(
        "\nManifests go into git with the real paths and ids, people's among them. Keep the\n"
        "repository private if those reveal names: only `datakit export` uses pseudonyms.\n"
    )
    output.line(f"Next, in {directory.absolute()}: dvc repro && datakit results", bold=True)
