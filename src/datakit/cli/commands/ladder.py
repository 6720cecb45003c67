"""`datakit ladder`."""

from pathlib import Path
from typing import Annotated

import typer

from datakit import evaluation, splits
from datakit.cli import analyses, options, output


def command(
    path: options.ManifestPath,
    models: analyses.Models = None,
    out: analyses.Out = None,
    rungs: Annotated[
        list[str] | None,
        typer.Option(
            "--rung",
            metavar="NAME",
            help="random, hash, source, lineage, recording, signer, published, or a column. "
            "Repeatable.",
        ),
    ] = None,
    folds: Annotated[int | None, typer.Option(help="Folds in each rung. 5 by default.")] = None,
    external: Annotated[
        Path | None, typer.Option(metavar="MANIFEST", help="Another dataset, for the last rung.")
    ] = None,
    labels: analyses.Labels = None,
    skip_labels: analyses.SkipLabels = None,
    within: Annotated[
        list[str] | None,
        typer.Option(metavar="SPLIT", help="Deal folds only from this split. Repeatable."),
    ] = None,
    train: analyses.Train = None,
    test: analyses.Test = None,
    select: analyses.Select = None,
    max_train: analyses.MaxTrain = None,
    seed: analyses.Seed = None,
    params: analyses.Params = None,
    media: options.Media = None,
    external_media: analyses.ExternalMedia = None,
    as_json: options.AsJson = False,
) -> None:
    """Measure what each kind of leak is worth, on equal training sizes."""
    settings = analyses.settings(
        evaluation.LadderSettings,
        params,
        models=models,
        rungs=options.keys(rungs) or None,
        folds=folds,
        labels=analyses.label_join(labels, skip_labels),
        within=within,
        train=train,
        test=test,
        select=analyses.candidates(select),
        max_train=max_train,
        seed=seed,
    )
    analyses.check_output(out, path, external, media, external_media)
    result = evaluation.ladder(
        splits.open_manifest(path, media=media),
        settings,
        external=splits.open_manifest(external, media=external_media) if external else None,
    )
    if out is not None:
        evaluation.write_ladder(result, out)
    if as_json:
        output.as_json(result)
    else:
        analyses.show(evaluation.ladder_table(result))
