from pathlib import Path
from typing import Annotated

import typer

from datakit import ingest, manifest, runtime
from datakit.cli import options, output


def command(
    path: options.DatasetPath,
    out: Annotated[Path, typer.Option(metavar="M.parquet", help="The manifest to write.")],
    pattern: options.Pattern = None,
    columns: options.Columns = None,
    splits: options.Splits = None,
    tables: options.Tables = None,
    labels: Annotated[
        str | None,
        typer.Option(help="The label map, as 'cat,dog' or '0=cat,1=dog'. Others are an error."),
    ] = None,
    letters: Annotated[
        bool | None, typer.Option(help="Each label is a fingerspelled word.", show_default=False)
    ] = None,
    tiers: Annotated[
        list[str] | None,
        typer.Option("--tier", metavar="NAME", help="A tier of ELAN files, or a glob. Repeatable."),
    ] = None,
    prefix: Annotated[
        str | None, typer.Option(help="Read only ELAN annotations that start so, as in 'FS:'.")
    ] = None,
    preset: options.Preset = None,
    config: options.Config = None,
    name: Annotated[str | None, typer.Option(help="The dataset's name.")] = None,
    as_json: options.AsJson = False,
) -> None:
    """Read a dataset into a manifest, recognising its layout."""
    runtime.refuse_overwrite(out, Path(path))
    settings = ingest.IngestSettings(
        name=name,
        pattern=pattern,
        columns=options.assignments(columns, option="--column"),
        splits=options.assignments(splits, option="--split"),
        tables=tuple(tables or ()),
        labels=None if labels is None else _label_map(labels),
        letters=letters,
        tiers=tuple(tiers or ()),
        prefix=prefix,
        preset=preset,
        config=config,
    )
    with runtime.caching(out.parent, Path(path).name):
        read = manifest.write_manifest(ingest.read_dataset(path, settings), out)
    if as_json:
        record = read.record(ingest.IngestRecord)
        totals = {
            "manifest": out,
            "samples": len(read),
            "splits": manifest.split_sizes(read.samples),
        }
        output.as_json({**totals, "labels": read.label_map.names, **dict(record or ())})
        return
    for line in ingest.describe_ingest(read):
        output.line(line, color="yellow" if line.startswith("Hint") else None)
    output.line(f"Wrote {out}")


def _label_map(text: str) -> tuple[str, ...] | dict[str, str]:
    entries = [entry.strip() for entry in text.split(",")]
    return options.assignments(entries, option="--labels") if "=" in text else tuple(entries)
