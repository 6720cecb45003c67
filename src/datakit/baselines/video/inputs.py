"""What models of clips read: sampled frames, which are cached on disk, or keypoints."""

import hashlib
import shutil
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from datakit import media, poses
from datakit.baselines.model import Array, Floats, FrameInputs, Inputs, Pixels
from datakit.baselines.settings import Sampling
from datakit.errors import InputError
from datakit.manifest import Manifest
from datakit.media.keypoints import HANDS, POINTS, WRISTS, Points
from datakit.media.video.clip import with_clip_columns
from datakit.poses.keypoints import MAX_FRAMES
from datakit.poses.samples import POSE_PATH
from datakit.runtime.cache import CLIPS_FOLDER, cache_folder
from datakit.runtime.files import atomic_path, write_text
from datakit.runtime.libraries import code_version
from datakit.runtime.progress_bars import progress
from datakit.runtime.text import counted, listed

_KEYS = ("sha256", "span_start", "frames", "sign_start", "sign_end")


@dataclass(frozen=True)
class SampledClip:
    """Frames as (count, height, width, 3), or the file that holds them. `np.asarray` reads them.

    `seconds` is how long the sign lasts, or 0 if that is unknown.
    """

    source: Pixels | Path
    seconds: float = 0

    def __array__(self, dtype: None = None, copy: bool | None = None) -> Pixels:
        return _read_cached(self.source) if isinstance(self.source, Path) else self.source

    def derived(self, name: str, compute: Callable[[Pixels], Array]) -> Array:
        """Return `compute(frames)`, cached beside the frames under `name`, its whole key."""
        if not isinstance(self.source, Path):
            return compute(self.source)
        path = self.source.with_suffix(f".{name}.npy")
        if not path.is_file():
            _write_cached(path, compute(np.asarray(self)))
        return _read_cached(path)


def sampled_clips(rows: Array) -> list[SampledClip]:
    """Wrap the rows that `ClipFrames` loaded, or those of a plain array of frames."""
    return [row if isinstance(row, SampledClip) else SampledClip(row) for row in rows]


def stepped_numbers(length: int, count: int) -> list[int]:
    """Choose frames by Bukva's rule: a whole step of `length // count`, here centred.

    >>> stepped_numbers(49, 8), stepped_numbers(3, 4)
    ([3, 9, 15, 21, 27, 33, 39, 45], [0, 1, 1, 2])
    """
    from datakit.media.video.frames import even_numbers

    step = length // count
    if step == 0:
        return even_numbers(length, count)
    first = (length - 1 - step * (count - 1)) // 2
    return list(range(first, first + step * count, step))


@dataclass(frozen=True)
class ClipFrames(FrameInputs):
    """Inputs of `count` RGB frames of each clip's sign, undistorted, within `side` pixels.

    Rows are `SampledClip`s, so a dataset need not fit in memory. A uint8 array of shape
    (rows, count, height, width, 3) is valid too.
    """

    count: int
    side: int
    sampling: Sampling = "even"

    @property
    def max_side(self) -> int:
        return self.side

    def load(self, manifest: Manifest) -> Array:
        from datakit.media.video.loading import map_clips

        samples = with_clip_columns(manifest.samples)
        length = pl.coalesce(pl.col("sign_end") - pl.col("sign_start"), "frames")
        seconds = samples.select((length / pl.col("fps")).fill_null(0)).to_series()
        decode = partial(map_clips, function=self._frames, description="Loading clips")
        paths = _cache_files(manifest, repr(self))
        if paths is None:
            return _rows(map(SampledClip, decode(manifest), seconds))
        if missing := [row for row, path in enumerate(paths) if not path.is_file()]:
            decoded = decode(manifest.with_samples(manifest.samples[missing]))
            for row, frames in zip(missing, decoded, strict=True):
                _write_cached(paths[row], frames)
        return _rows(map(SampledClip, paths, seconds))

    def blank(self) -> Pixels:
        return np.zeros((1, self.count, self.side, self.side, 3), np.uint8)

    def of_frames(self, frames: Sequence[Pixels]) -> Pixels:
        return np.stack([frames[number] for number in self._numbers(len(frames))])[np.newaxis]

    def require_valid(self, rows: Array) -> None:
        if rows.dtype == object and all(isinstance(row, SampledClip) for row in rows):
            return
        if rows.dtype != np.uint8 or rows.ndim != 5 or rows.shape[1::3] != (self.count, 3):
            raise InputError(
                f"The inputs are {rows.dtype}, of shape {rows.shape}.",
                remedy=f"Give uint8 of shape (rows, {self.count}, height, width, 3), or what "
                "model.inputs.load(manifest) returns.",
            )

    def _numbers(self, length: int) -> list[int]:
        from datakit.media.video.frames import even_numbers

        rule = stepped_numbers if self.sampling == "step" else even_numbers
        return rule(length, self.count)

    def _frames(self, clip: "media.Clip") -> Pixels:
        from datakit.media.video.frames import frame_count, frames_at

        sign = clip.sign_part()
        return frames_at(sign, self._numbers(frame_count(sign)), max_side=self.side)


def _rows(clips: Iterable[SampledClip]) -> Array:
    return np.fromiter(clips, object)


def _cache_files(manifest: Manifest, sampling: str) -> list[Path] | None:
    """Name each sample's cache file, which may not exist yet. None if nothing can be cached."""
    if manifest.samples["sha256"].has_nulls() or (folder := _cache_folder(manifest)) is None:
        return None
    keys = with_clip_columns(manifest.samples).select(_KEYS).iter_rows()
    return [folder / f"{hashlib.sha256(f'{sampling}{k}'.encode()).hexdigest()}.npy" for k in keys]


def _write_cached(path: Path, array: Array) -> None:
    with atomic_path(path) as draft:
        np.save(draft, array)


def _read_cached(path: Path) -> Array:
    try:
        return np.asarray(np.load(path))
    except (EOFError, FileNotFoundError, ValueError) as error:
        path.unlink(missing_ok=True)
        cause = "This file of the cache was damaged or deleted."
        raise InputError(cause, remedy="Run the command again.", file=path) from error


def _cache_folder(manifest: Manifest) -> Path | None:
    """Make the folder for this version of the decoding code, and delete those of others."""
    if manifest.file is None or (cache := cache_folder(manifest.file.parent)) is None:
        return None
    folder = cache / (CLIPS_FOLDER + code_version("datakit.media", "datakit.baselines.video", "av"))
    try:
        write_text(folder / ".gitignore", "*\n")
    except OSError:
        return None
    for other in set(cache.glob(f"{CLIPS_FOLDER}*")) - {folder}:
        shutil.rmtree(other, ignore_errors=True)
    return folder


@dataclass(frozen=True)
class Keypoints(Inputs):
    """Each sign's normalised points as float32 (rows, frames, 27, 2), with NaN for none.

    A longer sign is thinned out evenly. A shorter one is padded, or if `stretched` slowed down.
    `skip_rest` first cuts off the frames without a hand at both ends. With `relative_hands`,
    each finger's points are measured from their wrist.
    """

    frames: int = MAX_FRAMES
    stretched: bool = False
    skip_rest: bool = False
    relative_hands: bool = False

    def load(self, manifest: Manifest) -> Floats:
        found = poses.read_poses(manifest)
        samples = with_clip_columns(manifest.samples)
        if len(lacking := samples.filter(samples[POSE_PATH].is_null())["path"]):
            raise InputError(
                f"It has no keypoint file for {counted(len(lacking), 'sample')}: "
                f"{listed(lacking, most=3)}.",
                remedy="Add the files, or set these aside with `datakit poses --exclude-missing`.",
                file=manifest.file,
            )
        rows = np.full((len(samples), self.frames, POINTS, 2), np.nan, np.float32)
        signs = samples.select("frames", "sign_start", "sign_end").iter_rows()
        with progress("Loading poses", total=len(rows)) as advance:
            for row, pose, (frames, start, end) in zip(rows, found, signs, strict=True):
                assert pose is not None
                points = self._fitted(poses.normalised(_sign(pose.points, frames, start, end)))
                row[: len(points)] = points
                advance(1)
        return rows

    def blank(self) -> Floats:
        return np.zeros((1, self.frames, POINTS, 2), np.float32)

    def _fitted(self, points: Points) -> Points:
        from datakit.media.video.frames import even_numbers

        seen = np.flatnonzero(~np.isnan(points[:, WRISTS, 0]).all(axis=1))
        if self.skip_rest and len(seen):
            points = points[seen[0] : seen[-1] + 1]
        for hand in HANDS.values() if self.relative_hands else ():
            points[:, hand.start + 1 : hand.stop] -= points[:, [hand.start]]
        if self.stretched:
            return points[even_numbers(len(points), self.frames)]
        return poses.capped(points, self.frames)


def _sign(points: Points, frames: int | None, start: int | None, end: int | None) -> Points:
    """Cut out the sign interval, in proportion if keypoints were taken at another frame rate."""
    if frames is None or start is None or end is None or not 0 <= start < end <= frames:
        return points
    return points[start * len(points) // frames : -(-end * len(points) // frames)]
