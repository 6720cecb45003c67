"""`datakit evaluate`."""

from pathlib import Path
from typing import Annotated

import typer

from datakit import evaluation, splits
from datakit.cli import analyses, options, output
from datakit.errors import InputError


def command(
    path: options.ManifestPath,
    models: analyses.Models = None,
    out: analyses.Out = None,
    predictions: Annotated[
        Path | None,
        typer.Option(metavar="TABLE", help="Score your own sample_id and prediction columns."),
    ] = None,
    train: analyses.Train = None,
    test: analyses.Test = None,
    select: analyses.Select = None,
    max_train: analyses.MaxTrain = None,
    seed: analyses.Seed = None,
    save_models: Annotated[
        bool, typer.Option("--save-models", help="Keep the fitted models, for `predict`.")
    ] = False,
    details: Annotated[
        bool, typer.Option("--details", help="Show each fold and each label too.")
    ] = False,
    params: analyses.Params = None,
    media: options.Media = None,
    as_json: options.AsJson = False,
) -> None:
    """Score baselines, or your own predictions, on a manifest's split."""
    settings = analyses.settings(
        evaluation.EvaluateSettings,
        params,
        models=models,
        train=train,
        test=test,
        select=analyses.candidates(select),
        max_train=max_train,
        seed=seed,
        save_models=save_models or None,
    )
    if settings.save_models and out is None:
        raise InputError("--save-models has no folder to write to.", remedy="Add --out DIR.")
    if predictions and (models or select or max_train or save_models):
        raise InputError("--predictions fits no model.", remedy="Leave out the fitting options.")
    analyses.check_output(out, path, predictions, media)
    manifest = splits.open_manifest(path, media=media)
    if predictions is None:
        result = evaluation.evaluate(manifest, settings)
    else:
        result = evaluation.score_predictions(manifest, predictions, settings)
    if out is not None:
        evaluation.write_evaluation(result, out)
    if as_json:
        output.as_json(result)
        return
    if details:
        analyses.show(evaluation.fold_table(result))
        analyses.show(evaluation.label_table(result))
    analyses.show(evaluation.score_table(result))
