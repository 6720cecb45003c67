"""Match keypoint files to a manifest's samples, and read each sample's pose."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from datakit import media
from datakit.errors import InputError
from datakit.manifest import Manifest
from datakit.manifest.schema import RAW
from datakit.media.keypoints import Points, Pose, describe_poses, read_pose
from datakit.media.kinds import KEYPOINTS, is_pose_file, is_video
from datakit.media.stores import Store, open_store
from datakit.media.video.clip import span_recordings, span_sha256, with_clip_columns
from datakit.runtime.text import listed

POSE_PATH = "pose_path"
# The media root of keypoints that lie apart from the dataset.
POSE_ROOT = "poses"
# The column that names the media root of a merged dataset's keypoints.
POSE_FOLDER = "pose_root"
# The frames of its keypoint file that a clip shows, once it has become a video of its own.
POSE_SPAN = {"span_start": "pose_start", "span_end": "pose_end"}

_NO_KEYPOINTS = "no keypoint file"


def pose_columns() -> list[pl.Expr]:
    """A manifest's columns, from those of `describe_poses`."""
    return [
        pl.col("path", "sha256").name.prefix("pose_"),
        pl.col("hands_found", "shoulders_found"),
    ]


def pose_roots(manifest: Manifest) -> pl.Expr:
    """Name the media root that holds each sample's keypoint file."""
    usual = pl.lit(POSE_ROOT if POSE_ROOT in manifest.info.media else RAW)
    return pl.coalesce(f"^{POSE_FOLDER}$", usual).alias(POSE_FOLDER)


def pose_spans() -> list[pl.Expr]:
    """Give the frames of its keypoint file that each sample shows, or nulls for all of them."""
    return [pl.coalesce(f"^{own}$", name).alias(own) for name, own in POSE_SPAN.items()]


def has_own_keypoints() -> pl.Expr:
    """True where the keypoint file is named after the clip's hash, and so was made from it."""
    return pl.col(POSE_PATH).str.contains(pl.col("sha256"), literal=True)


def are_keypoints(samples: pl.DataFrame) -> bool:
    """Whether the samples are keypoint files themselves, with no pictures."""
    return POSE_PATH in samples and samples["path"].eq(samples[POSE_PATH]).any()


def read_poses(manifest: Manifest) -> Iterator[Pose | None]:
    """Read each sample's keypoints, cut to its span.

    Args:
        manifest: A manifest on which `datakit poses` has run.

    Returns:
        A pose for each row in order, or None where it has no keypoint file.

    Raises:
        InputError: It has no poses, or a file is missing, changed or shorter than its span.
    """
    if POSE_PATH not in manifest.samples:
        remedy = "Run `datakit poses` on it, and use the manifest that this writes."
        raise InputError("It has no poses.", remedy=remedy, file=manifest.file)
    files = manifest.samples.drop_nulls(POSE_PATH).select(
        "sample_id", media_root=pose_roots(manifest), path=POSE_PATH, sha256="pose_sha256"
    )
    contents = media.read_encoded(manifest.with_samples(files))
    columns = POSE_PATH, "fps", "frames", "width", "height"
    rows = with_clip_columns(manifest.samples).select(*columns, *pose_spans()).iter_rows(named=True)
    return (_pose(next(contents), row) if row[POSE_PATH] else None for row in rows)


def _pose(data: bytes, row: dict[str, Any]) -> Pose:
    pose = read_pose(data, row[POSE_PATH])
    points, start, end = pose.points, row["pose_start"] or 0, row["pose_end"]
    # A file that is as long as the span was made from the span alone.
    if end is not None and len(points) != end - start:
        if len(points) < end:
            raise InputError(
                f"It has {len(points):,} frames, and a sample spans frames {start:,} to {end:,}.",
                remedy="Give keypoints for every frame of the video, or of the span.",
                file=row[POSE_PATH],
            )
        pose = pose.with_each(lambda each: each[start:end])
    if row["width"] and row["height"] and _are_fractions(pose.points):
        sides = np.array([row["width"], row["height"]], np.float32)
        pose = pose.with_each(lambda each: each * sides)
    rate = row["fps"]
    if rate and row["frames"] and abs(len(pose.points) - row["frames"]) > 1:
        # The keypoints were taken at another frame rate, or the clip was converted since.
        rate *= len(pose.points) / row["frames"]
    return replace(pose, fps=pose.fps or rate)


def _are_fractions(points: Points) -> bool:
    """Whether points are fractions of the frame's sides, as MediaPipe gives them."""
    known = points[~np.isnan(points)]
    return bool(len(known) and known.max() < 4 and (known > 0).mean() > 0.9)


def attach_poses(manifest: Manifest, source: Path, *, exclude_missing: bool = False) -> Manifest:
    """Fill the pose columns from a folder or archive, every matching file of which must read.

    A sample without a file gets nulls, or with `exclude_missing` is set aside. For a sample that
    had no media, the keypoint file becomes its file.
    """
    store, samples = open_store(source), manifest.samples.drop(POSE_FOLDER, strict=False)
    names = match_poses(samples, store, filter(is_pose_file, store.names))
    if not names.count():
        raise InputError(
            f"No {', '.join(KEYPOINTS.suffixes)} file in it is named after a sample. "
            f"It holds {listed(store.names, most=3) or 'nothing'}.",
            remedy="Name each file after its video or its sample_id.",
            file=source,
        )
    described = describe_poses(store, names.drop_nulls().unique().sort().to_list())
    for name, problem in described.drop_nulls("problem").select("path", "problem").iter_rows():
        raise InputError(problem, remedy="Replace the file, or take it out.", file=source / name)
    found = names.to_frame("path").join(described, on="path", how="left", maintain_order="left")
    samples = _as_own_files(samples.with_columns(found.select(pose_columns())), found)
    samples = samples.with_columns(
        pl.when(~has_own_keypoints()).then(name) for name in POSE_SPAN.values() if name in samples
    )
    reason = pl.col("excluded_reason").replace(_NO_KEYPOINTS, None)
    missing = pl.when(pl.col(POSE_PATH).is_null() & exclude_missing).then(pl.lit(_NO_KEYPOINTS))
    samples = samples.with_columns(excluded_reason=pl.coalesce(reason, missing)).with_columns(
        split=pl.when(pl.col("excluded_reason").ne_missing(_NO_KEYPOINTS)).then("split")
    )
    return manifest.with_samples(samples).with_media(source, root=POSE_ROOT)


def _as_own_files(samples: pl.DataFrame, found: pl.DataFrame) -> pl.DataFrame:
    """Make the keypoint file the sample's own file, where it has no other."""
    bare = samples["sha256"].is_null() | samples["media_root"].eq_missing(POSE_ROOT)
    if not (bare := bare & found["path"].is_not_null()).any():
        return samples
    own = found.select("path", "sha256", "frames", media_root=pl.lit(POSE_ROOT))
    samples = with_clip_columns(samples).with_columns(
        pl.when(bare).then(column).otherwise(column.name).alias(column.name) for column in own
    )
    return with_keypoint_spans(samples, found["fps"], among=bare)


def with_keypoint_spans(samples: pl.DataFrame, fps: pl.Series, *, among: pl.Series) -> pl.DataFrame:
    """Make a sample of each span of a keypoint file, with the hash and length of a video's span.

    The rows `among` come with their whole file's `sha256` and `frames`. Times become frames.
    """
    rate = pl.coalesce(pl.lit(fps), "fps")
    for bound in ("span_start", "span_end"):
        if f"{bound}_time" in samples:
            frame = pl.when(among).then((pl.col(f"{bound}_time") * rate).round().cast(pl.Int32))
            samples = samples.with_columns(pl.coalesce(bound, frame))
            if len(
                lost := samples.filter(among, pl.col(bound).is_null()).drop_nulls(f"{bound}_time")
            ):
                raise InputError(
                    "Its spans are in seconds, and it does not say how many frames make one.",
                    remedy="Add a column fps to the table, or an array fps to each .npz file.",
                    file=lost["path"][0],
                )
    length = pl.col("span_end") - pl.col("span_start")
    # A file that is as long as the span was made from the span alone.
    is_cut = samples.select((among & (length < pl.col("frames"))).fill_null(False)).to_series()
    if not is_cut.any():
        return samples
    spans = samples.select("sha256", "span_start", "span_end").iter_rows()
    hashes = [span_sha256(*span) if cut else None for span, cut in zip(spans, is_cut, strict=True)]
    cut = {
        "file_sha256": pl.col("sha256"),
        "sha256": pl.lit(pl.Series(hashes, dtype=pl.String)),
        "frames": length,
        "fps": rate,
        "duration": length / rate,
    }
    return samples.with_columns(
        pl.when(is_cut).then(value).otherwise(name).alias(name) for name, value in cut.items()
    ).with_columns(span_recordings())


def match_poses(samples: pl.DataFrame, store: Store, names: Iterable[str]) -> pl.Series:
    """For each sample, the file that is named after its SHA-256, its path or its id, or null.

    The end of a path serves only if no other sample's path ends alike, and the file does not lie in
    a namesake of another sample's folder.
    """
    paths = samples["path"].drop_nulls().unique()
    endings = pl.Series([ending for path in paths for ending in _endings(path)], dtype=pl.String)
    shared = set(endings.filter(endings.is_duplicated()))
    folders = {folder for path in paths for folder in path.split("/")[:-1]}
    files: dict[str, list[str]] = defaultdict(list)
    for name in names:
        for ending in _endings(store.full_name(name)):
            files[ending].append(name)

    def by_path(path: str | None) -> Iterator[list[str]]:
        own = (path or "").split("/")
        for ending in _endings(path):
            above = -ending.count("/") - 2
            named = () if ending in shared else files.get(ending, ())
            parents = {n: f"/{store.full_name(n)}".split("/")[above] for n in named}
            yield [n for n, parent in parents.items() if parent in own or parent not in folders]

    found = []
    rows = with_clip_columns(samples).select(
        "sha256", "file_sha256", "sample_id", "path", cut=pl.col("path").is_duplicated()
    )
    for sha256, video, sample, path, is_cut in rows.iter_rows():
        # Of the spans of one video, each one's own file comes before the whole video's.
        first, last = ([sha256, sample], [video]) if is_cut else ([sha256], [sample, video])
        tried = chain(map(files.get, first), by_path(path), map(files.get, last))
        fitting = next(filter(None, tried), [])
        if len(fitting) > 1:
            cause = f"{listed(fitting)} all fit one sample."
            raise InputError(cause, remedy="Keep one file for each sample.", file=store.path)
        found.append(fitting[0] if fitting else None)
    return pl.Series(POSE_PATH, found, pl.String)


def _endings(path: str | None) -> list[str]:
    """Every ending of a path, without its suffixes.

    >>> _endings("a/b.mp4.npy")
    ['a/b', 'b']
    """
    if not path:
        return []
    for has_suffix in (is_pose_file, is_video):
        path = path.rpartition(".")[0] if has_suffix(path) else path
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]
