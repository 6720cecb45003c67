"""The commands that read a dataset, or add to its manifest."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from datakit import augment, curation, features, ingest, manifest, runtime, splits
from datakit.cli import options, output
from datakit.errors import InputError
from datakit.runtime.outputs import refuse_overwrite
from datakit.runtime.text import counted


def run_ingest(
    path: options.DatasetPath,
    out: Annotated[Path, typer.Option(metavar="M.parquet", help="The manifest to write.")],
    settings: ingest.IngestSettings,
    as_json: options.AsJson = False,
) -> None:
    """Read a dataset into a manifest, recognising its layout."""
    from datakit.ingest.record import describe_ingest
    from datakit.manifest.schema import split_sizes

    refuse_overwrite(out, Path(path))
    with runtime.caching(out.parent, Path(path).name):
        read = manifest.write_manifest(ingest.read_dataset(path, settings), out)
    if as_json:
        record = read.record(ingest.IngestRecord)
        totals = {
            "manifest": out,
            "samples": len(read),
            "splits": split_sizes(read.samples),
        }
        output.as_json({**totals, "labels": read.label_map.names, **dict(record or ())})
        return
    for line in describe_ingest(read):
        output.line(line, color="yellow" if line.startswith("Hint") else None)
    output.line(f"Wrote {out}")


def run_curate(
    path: Annotated[Path, typer.Argument(help="A manifest of clips, as ingest wrote it.")],
    out: Annotated[
        Path, typer.Option(metavar="M.parquet", help="Converted clips go in a zip beside it.")
    ],
    settings: curation.CurateSettings,
    tables: curation.CrowdTables,
    merge: Annotated[
        list[Path] | None,
        typer.Option(metavar="M.parquet", help="Add this manifest's clips. Repeatable."),
    ] = None,
    prefer: Annotated[
        Path | None,
        typer.Option(metavar="VERSION", help="Among equal clips, keep those frozen here."),
    ] = None,
    media: options.Media = None,
    as_json: options.AsJson = False,
) -> None:
    """Filter, validate, trim and convert clips by Bukva's rules. Exits 1 if none is left."""
    curated = curation.curate(
        splits.open_manifest(path, media=media),
        out,
        settings,
        tables=tables,
        merge=[splits.open_manifest(other) for other in merge or ()],
        prefer=splits.open_manifest(prefer).usable().samples["sample_id"].to_list()
        if prefer
        else (),
    )
    record, kept = curated.record, curated.record.steps[-1].left
    if as_json:
        output.as_json({"manifest": out, "media": curated.archive, "kept": kept, **dict(record)})
    else:
        output.table(record.header, record.rows())
        for note in record.notes:
            output.line(note)
        output.line(f"Wrote {out}, which keeps {counted(kept, 'clip')}.")
    if not kept:
        output.warning("No clip is left. Relax the rule that rejected them: see --help.")
        raise typer.Exit(1)


def run_poses(
    path: options.ManifestPath,
    keypoints: Annotated[
        Path,
        typer.Argument(
            help="A folder or archive of .pose, .npy or .npz files. With --mediapipe, the folder "
            "to write them to."
        ),
    ],
    out: Annotated[Path, typer.Option(metavar="M.parquet", help="The manifest to write.")],
    mediapipe: Annotated[
        Path | None,
        typer.Option(metavar="PYTHON", help="Extract them with the MediaPipe of this Python."),
    ] = None,
    task: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE",
            help="holistic_landmarker.task or hand_landmarker.task, which releases of MediaPipe "
            "after 0.10.21 need. Repeatable.",
        ),
    ] = None,
    allow_metrics: Annotated[
        bool,
        typer.Option(
            "--allow-metrics", help="Agree that with --task, MediaPipe sends Google usage metrics."
        ),
    ] = False,
    fps: Annotated[
        float | None,
        typer.Option(
            min=1,
            max=1000,
            metavar="X",
            help="Extract this many frames a second, and interpolate between. All by default.",
        ),
    ] = None,
    exclude_missing: Annotated[
        bool, typer.Option("--exclude-missing", help="Set aside the samples that have no file.")
    ] = False,
    media: options.Media = None,
    as_json: options.AsJson = False,
) -> None:
    """Give each clip its keypoints, from files or from MediaPipe."""
    from datakit.manifest.schema import RAW
    from datakit.poses.extract import Extracted, MediaPipe, extract_poses
    from datakit.poses.samples import POSE_PATH, attach_poses
    from datakit.splits.versions.folder import is_frozen

    if (task or fps) and not mediapipe:
        raise InputError("--task and --fps are for extraction.", remedy="Add --mediapipe PYTHON.")
    # A plain manifest may be replaced, and a frozen version only copied.
    if is_frozen(path) or path.is_dir():
        opened = options.open_input(path, out, media=media)
    else:
        opened = splits.open_manifest(path, media=media)
    raw = opened.places.get(RAW, ())
    refuse_overwrite(out, keypoints, *raw, *task or ())
    extracted = Extracted()
    if mediapipe:
        refuse_overwrite(keypoints, *raw)
        extractor = MediaPipe(mediapipe, task or (), allow_metrics, fps)
        extracted = extract_poses(opened, keypoints, extractor)
    attached = attach_poses(opened, keypoints, exclude_missing=exclude_missing)
    manifest.write_manifest(attached, out)
    samples = attached.samples.filter(opened.samples["excluded_reason"].is_null())
    counts = {
        "samples": len(samples),
        "with_poses": samples[POSE_PATH].count(),
        "extracted": extracted.written,
        "without_face": extracted.faceless,
        "without_hands": int((samples["hands_found"] == 0).sum()),
        "without_shoulders": int((samples["shoulders_found"] == 0).sum()),
    }
    if as_json:
        output.as_json({"out": out, **counts})
        return
    whole = counted(len(samples), "sample")
    now = f"{extracted.written:,} extracted now"
    output.line(f"Keypoints for {counts['with_poses']:,} of {whole}; {now}.")
    if extracted.faceless:
        output.warning(
            f"Left without a file, as they show no face: {counted(extracted.faceless, 'clip')}. "
            "Run it again with --task hand_landmarker.task to read their hands."
        )
    if counts["without_hands"]:
        output.line(f"No hand in any frame: {counts['without_hands']:,}.")
    if counts["without_shoulders"]:
        output.line(f"No shoulders, so scaled by the palms: {counts['without_shoulders']:,}.")
    output.line(f"Wrote {out}")


def run_features(
    path: options.ManifestPath,
    out: Annotated[Path, typer.Option(metavar="M.parquet", help="The manifest to write.")],
    settings: features.FeatureSettings,
    media: options.Media = None,
    as_json: options.AsJson = False,
) -> None:
    """Measure what may explain a failure: length, image quality, speed and hand size."""
    from datakit.features.appearance import SKIN_CAVEAT
    from datakit.features.columns import FeatureRecord

    measured = features.add_features(options.open_input(path, out, media=media), settings)
    manifest.write_manifest(measured, out)
    record = measured.record(FeatureRecord)
    assert record is not None
    known = {name: measured.samples[name].count() for name in record.columns}
    notes = [SKIN_CAVEAT] if "skin_tone" in settings.features else []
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


def run_augment(
    version: Annotated[Path, typer.Argument(help="A frozen version, or its folder.")],
    out: Annotated[
        Path, typer.Option(metavar="M.parquet", help="The manifest. Images go in a zip beside it.")
    ],
    settings: augment.AugmentSettings,
    media: options.Media = None,
    as_json: options.AsJson = False,
) -> None:
    """Add edited copies of a frozen split's training images."""
    made = augment.augment(version, out, settings, media=media)
    if as_json:
        output.as_json({"manifest": out, "media": made.archive, "derivatives": made.derivatives})
    else:
        count = counted(made.derivatives, "derivative")
        output.line(f"Wrote {out}, and {count} in {made.archive}.")
