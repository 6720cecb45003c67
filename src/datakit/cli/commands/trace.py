from pathlib import Path
from typing import Annotated

import typer

from datakit import lineage, manifest, runtime
from datakit.cli import output
from datakit.cli.commands.link import open_input
from datakit.cli.options import AsJson, ManifestPath, Media


def command(
    path: ManifestPath,
    sources: Annotated[
        Path, typer.Option(metavar="S.parquet", help="The manifest of the known originals.")
    ],
    out: Annotated[Path, typer.Option(metavar="M.parquet", help="The traced manifest to write.")],
    media: Media = None,
    sources_media: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help="The originals' folder or archive, if it has moved."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Match images to known originals, and copy their source_id and signer_id."""
    opened = open_input(path, out, media=media)
    result = lineage.trace(opened, open_input(sources, out, media=sources_media))
    manifest.write_manifest(result.manifest, out)
    matches, record = lineage.write_matches(result, out), result.record
    if as_json:
        output.as_json({**record.model_dump(), "manifest": out, "matches_file": matches})
        return
    output.line(
        f"Traced {record.traced:,} of {runtime.counted(record.samples, 'sample')} to "
        f"{record.originals_found:,} of {runtime.counted(record.originals, 'original')}.",
        bold=True,
    )
    if record.abstained:
        output.line(f"No original fits the other {record.abstained:,}, which keep their ids.")
    if record.close_calls:
        output.line(f"For {record.close_calls:,}, a second original fits almost as well.")
    output.line(f"Wrote {out}, and each match's score and margin to {matches}.")
