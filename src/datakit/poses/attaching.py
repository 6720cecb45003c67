"""Which keypoint file belongs to which sample."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import polars as pl

from datakit import media
from datakit.errors import InputError
from datakit.manifest import Manifest
from datakit.poses.formats import SUFFIXES, read_pose
from datakit.poses.skeleton import Pose
from datakit.runtime import listed, progress

POSE_PATH = "pose_path"
_ROOT = "poses"


def attach_poses(manifest: Manifest, source: Path) -> Manifest:
    """Fill `pose_path` and `pose_sha256` from a folder or archive, and check that each file reads.

    A file is named after its sample's SHA-256, id, path or video. Samples without one get nulls.
    """
    store = media.open_store(source)
    files: dict[str, list[str]] = defaultdict(list)
    for name in store.names:
        if name.lower().endswith(SUFFIXES):
            for ending in _endings(store.full_name(name)):
                files[ending].append(name)
    samples = manifest.samples
    paths = samples["path"].drop_nulls().unique()
    videos = pl.Series([ending for path in paths for ending in _endings(path)], dtype=pl.String)
    shared = set(videos.filter(videos.is_duplicated()))
    names = [
        _file_for([sha256, sample, *(e for e in _endings(path) if e not in shared)], files, source)
        for sha256, sample, path in samples.select("sha256", "sample_id", "path").iter_rows()
    ]
    if not any(names):
        raise InputError(
            f"No {', '.join(SUFFIXES)} file in it is named after a sample. "
            f"It holds {listed(store.names, most=3) or 'nothing'}.",
            remedy="Name each file after its video or its sample_id.",
            file=source,
        )
    hashes = _checked_hashes(store, sorted(set(filter(None, names))))
    found = pl.Series(POSE_PATH, names, pl.String)
    samples = samples.with_columns(found, pose_sha256=found.replace_strict(hashes, default=None))
    return manifest.with_samples(samples).with_media(source, root=_ROOT)


def _endings(path: str | None) -> list[str]:
    """
    >>> _endings("a/b.mp4.npy")
    ['a/b', 'b']
    """
    if not path:
        return []
    for suffixes in (SUFFIXES, media.VIDEO_SUFFIXES):
        if PurePosixPath(path).suffix.lower() in suffixes:
            path = path.rpartition(".")[0]
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _file_for(keys: list[str], files: dict[str, list[str]], source: Path) -> str | None:
    found = next((files[key] for key in keys if key in files), None)
    if found and len(found) > 1:
        cause = f"{listed(found)} all fit one sample."
        raise InputError(cause, remedy="Keep one file for each sample.", file=source)
    return found[0] if found else None


def _checked_hashes(store: media.Store, names: list[str]) -> dict[str, str]:
    hashes = {}
    with progress("Reading poses", total=len(names)) as advance:
        for name in names:
            data = store.read(name)
            read_pose(data, name)
            hashes[name] = hashlib.sha256(data).hexdigest()
            advance(1)
    return hashes


def read_poses(manifest: Manifest) -> Iterator[Pose | None]:
    """Each sample's pose, cut to its span, or None where it has no keypoint file."""
    if POSE_PATH not in manifest.samples or _ROOT not in manifest.info.media:
        remedy = "Run `datakit poses` on the manifest, before splitting it."
        raise InputError("It has no poses.", remedy=remedy, file=manifest.file)
    if not any(place.exists() for place in manifest.places.get(_ROOT, ())):
        cause = f"Its keypoints were not found. Tried: {listed(manifest.places.get(_ROOT, ()))}."
        raise InputError(cause, remedy="Run `datakit poses` again.", file=manifest.file)
    store = media.open_store(manifest.media_path(_ROOT))
    columns = [POSE_PATH, "pose_sha256", "fps", "frames", "span_start", "span_end"]
    rows = media.with_clip_columns(manifest.samples).select(columns).iter_rows()
    for name, sha256, fps, frames, start, end in rows:
        if name is None:
            yield None
            continue
        data = store.read(name)
        if hashlib.sha256(data).hexdigest() != sha256:
            remedy = "Restore it, or run `datakit poses` again."
            raise InputError("It has changed since it was attached.", remedy=remedy, file=name)
        pose = read_pose(data, name)
        # A file that is as long as the span was made from the span alone.
        points = pose.points if len(pose.points) == frames else pose.points[start:end]
        yield Pose(points, pose.fps or fps)
