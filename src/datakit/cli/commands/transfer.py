"""`datakit transfer`."""

from pathlib import Path
from typing import Annotated

import typer

from datakit import evaluation, splits
from datakit.cli import analyses, options, output


def command(
    path: options.ManifestPath,
    external: Annotated[Path, typer.Argument(help="The manifest of the dataset to test on.")],
    models: analyses.Models = None,
    saved: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="A model from `evaluate --save-models`. Repeatable."),
    ] = None,
    out: analyses.Out = None,
    crops: Annotated[
        list[str] | None,
        typer.Option("--crop", metavar="NAME", help="full, centre or depth. Repeatable."),
    ] = None,
    frames: Annotated[
        int | None,
        typer.Option(metavar="N", help="Use N frames from the central half of each sequence."),
    ] = None,
    labels: analyses.Labels = None,
    skip_labels: analyses.SkipLabels = None,
    train: analyses.Train = None,
    max_train: analyses.MaxTrain = None,
    seed: analyses.Seed = None,
    params: analyses.Params = None,
    media: options.Media = None,
    external_media: analyses.ExternalMedia = None,
    as_json: options.AsJson = False,
) -> None:
    """Apply one dataset's models to another dataset, and audit the labels."""
    settings = analyses.settings(
        evaluation.TransferSettings,
        params,
        models=models or ([] if saved else None),
        crops=options.keys(crops) or None,
        frames=frames,
        labels=analyses.label_join(labels, skip_labels),
        train=train,
        max_train=max_train,
        seed=seed,
    )
    analyses.check_output(out, path, external, media, external_media, *saved or ())
    result = evaluation.transfer(
        splits.open_manifest(path, media=media),
        splits.open_manifest(external, media=external_media),
        settings,
        saved=saved or (),
    )
    if out is not None:
        evaluation.write_transfer(result, out)
    if as_json:
        output.as_json(result)
    else:
        analyses.show(evaluation.transfer_table(result))
    if not result.passed:
        raise typer.Exit(1)
