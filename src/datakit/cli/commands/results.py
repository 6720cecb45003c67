from pathlib import Path
from typing import Annotated

import typer

from datakit import project
from datakit.cli import options, output


def command(
    directory: Annotated[Path, typer.Argument(metavar="[DIR]", show_default=False)] = Path(),
    as_json: options.AsJson = False,
) -> None:
    """Show a project's scores under each of its splits."""
    standings = project.read_standings(directory)
    if as_json:
        output.as_json({"splits": {each.split: each.report for each in standings}})
        return
    if not standings:
        return
    models = list(dict.fromkeys(model for each in standings for model in each.report.scores))
    output.line("\nMacro F1 in percent, under each frozen split\n", bold=True)
    rows = []
    for each in standings:
        scores = {name: f"{100 * s.macro_f1:.1f}" for name, s in each.report.scores.items()}
        rows.append([each.split, *(scores.get(model, "") for model in models), each.keeps_apart])
    output.table(["split", *models, "kept apart"], rows)
