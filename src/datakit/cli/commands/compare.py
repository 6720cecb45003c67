"""`datakit compare`."""

from pathlib import Path
from typing import Annotated

import typer

from datakit import evaluation
from datakit.cli import analyses, options, output


def command(
    first: Annotated[Path, typer.Argument(help="A folder from `evaluate --out`.")],
    second: Annotated[Path, typer.Argument(help="The same, under another split.")],
    as_json: options.AsJson = False,
) -> None:
    """Show how far each model's score drops between two splits, with an interval."""
    before, after = evaluation.read_evaluation(first), evaluation.read_evaluation(second)
    # With no model in common, `compare` says which each side has.
    models = [name for name in before.scores if name in after.scores] or list(before.scores)
    drops = [evaluation.compare(before, after, model=name) for name in models]
    if as_json:
        output.as_json({"drops": {drop.model: drop for drop in drops}})
    else:
        analyses.show(evaluation.drop_table(drops))
