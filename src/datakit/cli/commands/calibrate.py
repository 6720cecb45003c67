from collections.abc import Sequence
from typing import Annotated

import typer

from datakit import lineage, runtime, splits
from datakit.cli import output
from datakit.cli.options import AsJson, ManifestPath, Media, Seed


def command(
    path: ManifestPath,
    images: Annotated[int, typer.Option(help="How many images to edit, at most.")] = 400,
    copies: Annotated[int, typer.Option(help="How many derivatives to make of each.")] = 5,
    seed: Seed = 0,
    media: Media = None,
    as_json: AsJson = False,
) -> None:
    """Measure how well each linking rule recovers sources, on this dataset's own images."""
    settings = lineage.CalibrateSettings(images=images, copies=copies, seed=seed)
    calibration = lineage.calibrate(splits.open_manifest(path, media=media), settings)
    if as_json:
        output.as_json(calibration)
        return
    made = runtime.counted(calibration.derivatives, "derivative")
    _show(f"On {calibration.originals:,} of the images and {made} made from them", calibration.made)
    output.line(calibration.caveat + "\n")
    if calibration.recorded:
        _show("On the recorded sources", calibration.recorded)
        output.line()
    output.line(calibration.verdict, color="green" if calibration.source_groups else "yellow")


def _show(title: str, scores: Sequence["lineage.RuleScore"]) -> None:
    def percent(share: float | None, digits: int = 2) -> str:
        return "no pairs" if share is None else f"{share:.{digits}%}"

    output.line(title, bold=True)
    output.table(
        [
            "rule",
            "sensitivity",
            "specificity",
            "precision",
            "false mergers",
            "split sources",
            "99%",
        ],
        (
            [
                score.rule,
                percent(score.sensitivity),
                percent(score.specificity, 3),
                percent(score.precision),
                f"{score.false_mergers:,} / {score.groups:,}",
                f"{score.split_sources:,} / {score.sources:,}",
                "met" if score.passes else "missed",
            ]
            for score in scores
        ),
    )
