"""The commands that document and publish a split."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from datakit import ingest, layouts, manifest, publish, splits
from datakit.cli import options, output
from datakit.cli.signatures import Section
from datakit.errors import InputError
from datakit.runtime.outputs import refuse_overwrite
from datakit.runtime.text import counted, listed

if TYPE_CHECKING:
    from datakit.publish import Applied, ExportResult

Format = Literal["hf", "folders", "yolo", "coco", "masks", "csv"]
_SHOWN = 10


def run_datasheet(
    project: Annotated[Path, typer.Argument(help="A folder that `datakit init` wrote.")] = Path(),
    dataset: Annotated[
        str | None, typer.Option(metavar="NAME", help="The dataset, if not the one in params.yaml.")
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Write the datasheet from a project's manifests and results."""
    result = publish.write_datasheet(project, dataset)
    if as_json:
        output.as_json(result)
        return
    output.line(f"Wrote {result.path}.")
    if result.unanswered:
        questions = counted(len(result.unanswered), "question")
        output.line(f"{questions} that only you can answer: see {result.answers}.")


def run_export(
    versions: Annotated[
        list[Path],
        typer.Argument(
            metavar="VERSION...", help="Frozen versions, split folders, or a whole project."
        ),
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write or update.")],
    settings: publish.ExportSettings,
    format: Annotated[
        Format, typer.Option(help="hf is for publishing. The others are for your own training.")
    ] = "hf",
    all_versions: Annotated[
        bool, typer.Option("--all-versions", help="Export each split's earlier versions too.")
    ] = False,
    replace: Annotated[
        bool, typer.Option("--replace", help="Drop the other configs that DIR holds.")
    ] = False,
    key: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The pseudonym key, if kept elsewhere.")
    ] = None,
    answers: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The datasheet's answers, outside a project."),
    ] = None,
    allow_leaky: Annotated[
        bool, typer.Option("--allow-leaky", help="Lay out a split that leaks. Not for hf.")
    ] = False,
    media: options.Media = None,
    as_json: options.AsJson = False,
) -> None:
    """Write a Hugging Face dataset, or a layout for training."""
    if format != "hf":
        publishing = (len(versions) > 1, all_versions, replace, key, answers)
        if any(publishing) or settings != publish.ExportSettings():
            remedy = "Give one split, and no options but --out, --media and --allow-leaky."
            raise InputError(f"--format {format} copies files as they are.", remedy=remedy)
        _lay_out(versions[0], out, format, media=media, allow_leaky=allow_leaky, as_json=as_json)
        return
    if allow_leaky:
        remedy = "Leave --allow-leaky out, or add --format folders for a local copy."
        raise InputError("A split that fails the gate is never published.", remedy=remedy)
    result = publish.export_dataset(
        versions,
        out,
        settings,
        media=media,
        key=key,
        answers=answers,
        all_versions=all_versions,
        replace=replace,
    )
    if as_json:
        output.as_json(result)
    else:
        _print_export(result)


def _lay_out(
    path: Path, out: Path, format: Format, *, media: Path | None, allow_leaky: bool, as_json: bool
) -> None:
    manifest = splits.open_manifest(path, media=media)
    result = layouts.export_layout(manifest, out, format, allow_leaky=allow_leaky)
    if as_json:
        output.as_json(result)
    else:
        sizes = ", ".join(f"{split} {count:,}" for split, count in result.splits.items())
        output.line(f"Wrote {out} ({sizes}). It keeps real names and metadata: do not publish it.")
        if result.left_out:
            output.line(f"Left out {counted(result.left_out, 'row')} with no place in it.")
        for note in result.notes:
            output.line(note)


def _print_export(result: ExportResult) -> None:
    from datakit.runtime.settings import as_flags

    record = result.record
    output.line(
        f"Wrote {result.folder}, with the fingerprint {record.fingerprint[:16]}.", bold=True
    )
    for config in record.configs:
        name = f"{config.name} (default)" if config.name == record.default else config.name
        sizes = listed((f"{split} {count:,}" for split, count in config.sizes.items()), most=10)
        withdrawn = result.withdrawn[config.name]
        output.line(
            f"  {name}: {sizes}; disjoint by {', '.join(config.keys) or 'exact copies'}"
            + (f"; {withdrawn:,} withdrawn" if withdrawn else "")
        )
    if result.remembered:
        flags = as_flags(publish.ExportSettings.model_validate(result.remembered))
        output.line(f"As in the folder's last export: {' '.join(flags)}")
    if result.scans_left_out:
        scans = listed(result.scans_left_out)
        output.line(f"It holds only the manifest, because scans ({scans}) cannot be scrubbed.")
    if result.skipped:
        output.line(f"Not exported, as leaky on purpose: {listed(result.skipped)}.")
    if result.columns_left_out:
        columns = listed(result.columns_left_out, most=12)
        output.line(f"Columns left out: {columns}. Publish one with --keep COLUMN.")
    if result.key:
        output.line(f"Ids are pseudonyms under {result.key}. Back it up: git does not hold it.")
        output.line("Commit pseudonyms.json, which stops a clone from making a second key.")
    if result.no_longer_kept:
        columns = listed(result.no_longer_kept, most=12)
        output.warning(f"The last export kept {columns}. No config here does now.")
    if result.stale:
        output.warning(
            f"The card leaves out analyses of earlier data: {listed(result.stale)}. "
            "To have them, run `dvc repro` and export again."
        )
    if result.unanswered:
        output.warning(f"The card shows as unanswered: {listed(result.unanswered)}.")


def run_apply(
    export: Annotated[Path, typer.Argument(help="A manifest-only export.")],
    copy: Annotated[Path, typer.Argument(help="Your copy: a folder, an archive or a manifest.")],
    out: Annotated[Path, typer.Option(metavar="M.parquet", help="The manifest to write.")],
    settings: Annotated[ingest.IngestSettings, Section("ingest")],
    config: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The config to apply, if not the default one."),
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Lay a published split over your own copy of the data.

    Exits 1 if a sample is missing or different. The manifest is written all the same, and only
    verified samples have a part in it.
    """
    from datakit.manifest.storage import is_manifest
    from datakit.publish.export.record import read_record

    refuse_overwrite(out, export, copy)
    read_record(export).config(config)
    if is_manifest(copy):
        ours = splits.open_manifest(copy)
        refuse_overwrite(out, *ours.inputs)
    else:
        ours = ingest.read_dataset(copy, settings)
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
        _print_applied(applied, out)
    if not applied.is_complete:
        raise typer.Exit(1)


def _print_applied(applied: Applied, out: Path) -> None:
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
        output.line(f"Set aside {counted(applied.unlisted, 'sample')} that it does not list.")
    if applied.verified:
        by = "".join(f" --by {key}" for key in applied.config.keys)
        output.line(f"Wrote {out}. Next: datakit check {out}{by}")


def run_push(
    export: Annotated[Path, typer.Argument(help="A folder that `datakit export` wrote.")],
    repo: Annotated[
        str | None,
        typer.Argument(metavar="[OWNER/NAME]", help="The repository, if params.yaml names none."),
    ] = None,
    public: Annotated[
        bool, typer.Option("--public", help="Create a public repository, or push to one.")
    ] = False,
    drop: Annotated[
        list[str] | None,
        typer.Option(metavar="CONFIG", help="Remove another config from the repository."),
    ] = None,
    history: Annotated[
        Literal["purge", "keep"] | None,
        typer.Option(help="After a withdrawal: erase earlier commits and tags for good, or not."),
    ] = None,
    republish: Annotated[
        bool, typer.Option("--republish", help="Bring back samples whose withdrawal was undone.")
    ] = False,
    widen: Annotated[
        bool, typer.Option("--widen", help="Add media or columns that the repository lacks.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the commit, and change nothing.")
    ] = False,
    as_json: options.AsJson = False,
) -> None:
    """Upload an export to the Hugging Face Hub, privately."""
    if repo is None:
        from datakit.project.releases import repository_of

        repo = repository_of(export)
    result = publish.push_export(
        export,
        repo,
        public=public,
        drop=drop or (),
        history=history,
        republish=republish,
        widen=widen,
        dry_run=dry_run,
    )
    if as_json:
        output.as_json(result)
        return
    if dry_run:
        for name in result.uploaded:
            output.line(f"upload  {name}")
        for name in result.removed:
            output.line(f"remove  {name}")
        for name in result.purged:
            output.line(f"purge   {name}")
    output.line(
        f"{'Would push' if dry_run else 'Pushed'} {counted(len(result.uploaded), 'file')} "
        f"to the {'private' if result.private else 'public'} repository {result.repo}, tagged "
        f"{result.tag}, removing {counted(len(result.removed), 'stale file')}."
    )
    for note in result.notes:
        output.warning(note)
