"""`datakit ablate`."""

from typing import Annotated

import typer

from datakit import evaluation, splits
from datakit.cli import analyses, options, output


def command(
    path: options.ManifestPath,
    models: analyses.Models = None,
    out: analyses.Out = None,
    by: Annotated[
        str | None, typer.Option(metavar="KEY", help="The groups' column. signer_id by default.")
    ] = None,
    samples: Annotated[
        list[str] | None, typer.Option(metavar="N,N", help="Training sizes to try with all groups.")
    ] = None,
    groups: Annotated[
        list[str] | None, typer.Option(metavar="N,N", help="Numbers of groups to try.")
    ] = None,
    equal_samples: Annotated[
        int | None, typer.Option(metavar="N", help="The training size at every number of groups.")
    ] = None,
    draws: Annotated[int | None, typer.Option(help="Draws of each point. 3 by default.")] = None,
    test: analyses.Test = None,
    max_train: analyses.MaxTrain = None,
    seed: analyses.Seed = None,
    params: analyses.Params = None,
    media: options.Media = None,
    as_json: options.AsJson = False,
) -> None:
    """Find whether more people, or more takes, would raise the score."""
    settings = analyses.settings(
        evaluation.AblationSettings,
        params,
        models=models,
        by=by,
        samples=options.keys(samples) or None,
        groups=options.keys(groups) or None,
        equal_samples=equal_samples,
        draws=draws,
        test=test,
        max_train=max_train,
        seed=seed,
    )
    analyses.check_output(out, path, media)
    report = evaluation.ablate(splits.open_manifest(path, media=media), settings)
    if out is not None:
        evaluation.write_ablation(report, out)
    if as_json:
        output.as_json(report)
    else:
        analyses.show(evaluation.ablation_table(report))
