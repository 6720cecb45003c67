from typing import Annotated

import typer

from datakit import project
from datakit.cli import options, output


def command(
    stage: Annotated[str, typer.Argument(help="A stage of dvc.yaml.")],
    name: Annotated[str | None, typer.Argument(help="Its entry in params.yaml.")] = None,
    as_json: options.AsJson = False,
) -> None:
    """Run one stage from params.yaml, as `dvc repro` does."""
    lines = project.run_stage(project.read_params(), stage, name)
    if as_json:
        output.as_json({"stage": stage, "name": name, "messages": list(lines)})
        return
    for line in lines:
        output.line(line)
