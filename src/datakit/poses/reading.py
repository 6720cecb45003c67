"""The poses of a manifest's samples."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from datakit import media
from datakit.errors import InputError
from datakit.manifest import RAW, Manifest
from datakit.poses.formats import read_pose
from datakit.poses.skeleton import Points, Pose

POSE_PATH = "pose_path"
# The media root of keypoints that lie apart from the dataset.
POSE_ROOT = "poses"


def pose_columns() -> list[pl.Expr]:
    """A manifest's columns, from those of `describe_poses`."""
    return [
        pl.col("path", "sha256").name.prefix("pose_"),
        pl.col("hands_found", "shoulders_found"),
    ]


def are_keypoints(samples: pl.DataFrame) -> bool:
    """Whether the samples are keypoint files themselves, with no pictures."""
    return POSE_PATH in samples and samples["path"].eq(samples[POSE_PATH]).any()


def read_poses(manifest: Manifest) -> Iterator[Pose | None]:
    """Each sample's pose, cut to its span, or None where it has no keypoint file."""
    if POSE_PATH not in manifest.samples:
        remedy = "Run `datakit poses` on the manifest, before splitting it."
        raise InputError("It has no poses.", remedy=remedy, file=manifest.file)
    root = pl.lit(POSE_ROOT if POSE_ROOT in manifest.info.media else RAW)
    files = manifest.samples.drop_nulls(POSE_PATH).select(
        "sample_id", media_root=root, path=POSE_PATH, sha256="pose_sha256"
    )
    contents = media.read_encoded(manifest.with_samples(files))
    columns = POSE_PATH, "fps", "frames", "span_start", "span_end", "width", "height"
    rows = media.with_clip_columns(manifest.samples).select(columns).iter_rows(named=True)
    return (_pose(next(contents), row) if row[POSE_PATH] else None for row in rows)


def _pose(data: bytes, row: dict[str, Any]) -> Pose:
    pose = read_pose(data, row[POSE_PATH])
    points, start, end = pose.points, row["span_start"], row["span_end"]
    # A file that is as long as the span was made from the span alone.
    if end is not None and len(points) != row["frames"]:
        if len(points) < end:
            raise InputError(
                f"It has {len(points):,} frames, and a sample spans frames {start:,} to {end:,}.",
                remedy="Give keypoints for every frame of the video, or of the span.",
                file=row[POSE_PATH],
            )
        points = points[start:end]
    if row["width"] and row["height"] and _are_fractions(points):
        points = points * np.array([row["width"], row["height"]], np.float32)
    return Pose(points, pose.fps or row["fps"])


def _are_fractions(points: Points) -> bool:
    """Of the frame's sides, as MediaPipe gives them, which stretches all but a square picture."""
    known = points[~np.isnan(points)]
    return bool(len(known) and known.max() < 4 and (known > 0).mean() > 0.9)
