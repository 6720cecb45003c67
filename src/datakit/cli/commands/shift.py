"""`datakit shift`."""

from typing import Annotated

import typer

from datakit import evaluation, splits
from datakit.cli import analyses, options, output


def command(
    path: options.ManifestPath,
    out: analyses.Out = None,
    components: Annotated[
        int | None, typer.Option(help="Principal components. 32 by default.")
    ] = None,
    train: analyses.Train = None,
    test: analyses.Test = None,
    seed: analyses.Seed = None,
    params: analyses.Params = None,
    media: options.Media = None,
    as_json: options.AsJson = False,
) -> None:
    """Measure how far the test images are from the training images."""
    settings = analyses.settings(
        evaluation.ShiftSettings, params, components=components, train=train, test=test, seed=seed
    )
    analyses.check_output(out, path, media)
    result = evaluation.distance_shift(splits.open_manifest(path, media=media), settings)
    if out is not None:
        evaluation.write_shift(result, out)
    if as_json:
        output.as_json(result)
    else:
        analyses.show(evaluation.shift_table(result))
