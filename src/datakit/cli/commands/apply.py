from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from datakit import ingest, manifest, publish, runtime, splits
from datakit.cli import options, output

if TYPE_CHECKING:
    from datakit.publish import Applied

_SHOWN = 10


def command(
    export: Annotated[Path, typer.Argument(help="A manifest-only export.")],
    copy: Annotated[Path, typer.Argument(help="Your copy: a folder, an archive or a manifest.")],
    out: Annotated[Path, typer.Option(metavar="M.parquet", help="The manifest to write.")],
    config: Annotated[
        str | None, typer.Option(metavar="NAME", help="Another config than the default.")
    ] = None,
    pattern: options.Pattern = None,
    columns: options.Columns = None,
    as_json: options.AsJson = False,
) -> None:
    """Lay a published split over your own copy of the data.

    Exits 1 if a sample is missing or different. The manifest is written all the same, and only
    verified samples have a split in it.
    """
    runtime.refuse_overwrite(out, export, copy)
    publish.read_record(export).config(config)
    if manifest.is_manifest(copy):
        ours = splits.open_manifest(copy)
        runtime.refuse_overwrite(out, *ours.inputs)
    else:
        named = options.assignments(columns, option="--column")
        ours = ingest.read_dataset(copy, ingest.IngestSettings(pattern=pattern, columns=named))
    applied = publish.apply_split(export, ours, config=config)
    if applied.verified:
        manifest.write_manifest(applied.manifest, out)
    if as_json:
        output.as_json(
            {
                "out": out if applied.verified else None,
                "config": applied.config.name,
                "keys": applied.config.keys,
                "verified": applied.verified,
                "unlisted": applied.unlisted,
                "missing": applied.missing.to_dicts(),
                "different": applied.different.to_dicts(),
            }
        )
    else:
        _describe(applied, out)
    if not applied.is_complete:
        raise typer.Exit(1)


def _describe(applied: "Applied", out: Path) -> None:
    output.line(
        f"Verified {applied.verified:,} of the {applied.config.rows:,} samples of "
        f"{applied.config.name}: {applied.missing.height:,} missing, "
        f"{applied.different.height:,} different.",
        color="green" if applied.is_complete else "red",
    )
    for sample in applied.missing.head(_SHOWN).iter_rows(named=True):
        output.line(f"  missing    {sample['sample_id']} ({sample['split']})")
    for sample in applied.different.head(_SHOWN).iter_rows(named=True):
        row = "" if sample["row"] is None else f", row {sample['row']}"
        output.line(
            f"  different  {sample['path'] or sample['sample_id']}{row} ({sample['split']})"
        )
    if max(applied.missing.height, applied.different.height) > _SHOWN:
        output.line("  --json lists them all.")
    if not applied.is_complete:
        output.line("Scores on this copy are not comparable with published ones. Fetch it again.")
    if applied.unlisted:
        output.line(
            f"Set aside {runtime.counted(applied.unlisted, 'sample')} that it does not list."
        )
    if applied.verified:
        by = "".join(f" --by {key}" for key in applied.config.keys)
        output.line(f"Wrote {out}. Next: datakit check {out}{by}")
