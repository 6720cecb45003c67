"""`datakit poses`."""

from pathlib import Path
from typing import Annotated

import typer

from datakit import manifest, poses, runtime, splits
from datakit.cli import options, output
from datakit.errors import InputError


def command(
    path: Annotated[Path, typer.Argument(metavar="MANIFEST", help="A manifest, before its split.")],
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
        typer.Option(metavar="PYTHON", help="Extract them with this Python's mediapipe 0.10.21."),
    ] = None,
    exclude_missing: Annotated[
        bool, typer.Option("--exclude-missing", help="Set aside the samples that have no file.")
    ] = False,
    media: options.Media = None,
    as_json: options.AsJson = False,
) -> None:
    """Give each clip its keypoints, from files or from MediaPipe."""
    if splits.is_frozen(path) or path.is_dir():
        remedy = "Give the manifest that it was made from, then run `datakit split` again."
        raise InputError("A frozen version is never changed.", remedy=remedy, file=path)
    opened = splits.open_manifest(path, media=media)
    raw = opened.places.get(manifest.RAW, ())
    runtime.refuse_overwrite(out, keypoints, *raw)
    extracted = 0
    if mediapipe:
        runtime.refuse_overwrite(keypoints, *raw)
        extracted = poses.extract_poses(opened, keypoints, python=mediapipe)
    attached = poses.attach_poses(opened, keypoints, exclude_missing=exclude_missing)
    manifest.write_manifest(attached, out)
    samples = attached.samples.filter(opened.samples["excluded_reason"].is_null())
    counts = {
        "samples": len(samples),
        "with_poses": samples[poses.POSE_PATH].count(),
        "extracted": extracted,
        "without_hands": int((samples["hands_found"] == 0).sum()),
        "without_shoulders": int((samples["shoulders_found"] == 0).sum()),
    }
    if as_json:
        output.as_json({"out": out, **counts})
        return
    whole = runtime.counted(len(samples), "sample")
    output.line(f"Keypoints for {counts['with_poses']:,} of {whole}; {extracted:,} extracted now.")
    if counts["without_hands"]:
        output.line(f"No hand in any frame: {counts['without_hands']:,}.")
    if counts["without_shoulders"]:
        output.line(f"No shoulders, so scaled by the palms: {counts['without_shoulders']:,}.")
    output.line(f"Wrote {out}")
