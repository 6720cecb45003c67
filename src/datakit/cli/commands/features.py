"""`datakit features`."""

from pathlib import Path
from typing import Annotated

import typer

from datakit import features, manifest
from datakit.cli import options, output
from datakit.cli.commands.link import open_input


def command(
    path: options.ManifestPath,
    out: Annotated[Path, typer.Option(metavar="M.parquet", help="The manifest to write.")],
    names: Annotated[
        list[str] | None,
        typer.Option(
            "--feature",
            metavar="NAME",
            help="length, brisque, speed, hand_area or skin_tone. Repeatable. By default all "
            "that the data allows, except skin_tone.",
        ),
    ] = None,
    reference_signer: Annotated[
        str | None, typer.Option(metavar="ID", help="Add each hand's distance from this signer's.")
    ] = None,
    media: options.Media = None,
    as_json: options.AsJson = False,
) -> None:
    """Measure what may explain a failure: length, image quality, speed and hand size."""
    settings = features.FeatureSettings.model_validate(
        {"features": options.keys(names), "reference_signer": reference_signer}
    )
    measured = features.add_features(open_input(path, out, media=media), settings)
    manifest.write_manifest(measured, out)
    record = measured.record(features.FeatureRecord)
    assert record is not None
    known = {name: measured.samples[name].count() for name in record.columns}
    notes = [features.SKIN_CAVEAT] if "skin_tone" in settings.features else []
    if as_json:
        found = {"samples": len(measured), "columns": known, "skipped": record.skipped}
        output.as_json({"manifest": out, **found, "notes": notes})
        return
    rows = ([name, f"{count:,} of {len(measured):,}"] for name, count in known.items())
    output.table(["Column", "Samples that have it"], rows)
    output.line()
    for line in [*(f"No {name}. {why}" for name, why in record.skipped.items()), *notes]:
        output.line(line)
    output.line(f"Wrote {out}. Give it to `datakit slices` with --join.")
