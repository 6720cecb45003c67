"""Recordings as the 21 keypoints of each hand, free of the hand's place, size and side."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from datakit import poses
from datakit.baselines.model import Array, Floats
from datakit.baselines.spelling.segments import Recording, SegmentInputs
from datakit.errors import InputError
from datakit.manifest import Manifest
from datakit.media.keypoints import HAND_POINTS, SHOULDERS, Points
from datakit.media.video.clip import whole_videos, with_clip_columns
from datakit.poses.keypoints import sheared_and_rotated
from datakit.poses.samples import POSE_FOLDER, POSE_PATH, POSE_SPAN
from datakit.runtime.text import counted, listed

# The points, then the wrist's movement, the way to the other wrist and the way from the chest.
_VECTORS = HAND_POINTS + 3
_KNUCKLES = [5, 9, 17]
# In palms. More than this is a mistake of the tracker.
_FARTHEST = 10
_SHAPE_NOISE, _FRAME_NOISE = 0.05, 0.02


def hand_features(hands: Points, shoulders: Points) -> Array:
    """Describe (frames, 2, 21, 2) points in palm lengths, with the left hand mirrored.

    Both hands then look like right hands, and a left-handed signer like a right-handed one.
    """
    wrists = hands[:, :, :1]
    shapes = hands - wrists
    palms = np.linalg.norm(shapes[:, :, _KNUCKLES], axis=3).max(axis=2)[..., None, None]
    moves = np.diff(wrists, axis=0, prepend=wrists[:1])
    chest = shoulders.mean(axis=1)[:, None, None]
    places = np.concatenate([wrists[:, ::-1] - wrists, wrists - chest], axis=2) / 4
    with np.errstate(divide="ignore", invalid="ignore"):
        vectors = np.concatenate([shapes, 2 * moves, places], axis=2) / np.where(
            palms, palms, np.nan
        )
    vectors[:, 0, :, 0] *= -1
    known = np.nan_to_num(vectors).clip(-_FARTHEST, _FARTHEST)
    return np.asarray(known.reshape(len(hands), 2, -1), np.float16)


def has_words_to_find(manifest: Manifest) -> bool:
    """Whether any word starts after the first frame of its keypoint file.

    Only a file's length tells whether it is of the whole video or of the word alone.
    """
    if POSE_PATH not in manifest.samples:
        return False
    later = with_clip_columns(manifest.usable().samples).filter(
        pl.col("span_start") > 0, pl.col(POSE_PATH).is_not_null()
    )
    files = poses.read_poses(manifest.with_samples(whole_videos(later)))
    return any(
        pose and len(pose.points) >= end for pose, end in zip(files, later["span_end"], strict=True)
    )


@dataclass(frozen=True)
class HandSegments(SegmentInputs):
    """Segments of the samples' keypoint files."""

    def recording_columns(self, samples: pl.DataFrame) -> list[str]:
        # Spans that became videos of their own still share one file of keypoints.
        return [
            POSE_PATH,
            *(name for name in (POSE_FOLDER, *POSE_SPAN.values()) if name in samples),
        ]

    def require_files(self, manifest: Manifest) -> None:
        samples = manifest.samples
        lacking = samples.filter(samples[POSE_PATH].is_null()) if POSE_PATH in samples else samples
        if len(lacking):
            names = lacking["path"].fill_null(lacking["sample_id"]).unique(maintain_order=True)
            raise InputError(
                f"It has no keypoint file for {counted(len(lacking), 'sample')}: "
                f"{listed(names, most=3)}.",
                remedy="Add the files with `datakit poses`, or choose a model that reads the "
                "frames, such as ctc-mobilenetv2.",
                file=manifest.file,
            )

    def recordings(self, files: Manifest) -> Iterator[Recording]:
        for name, pose in zip(files.samples[POSE_PATH], poses.read_poses(files), strict=True):
            if pose is None or pose.hands is None:
                cause = "It has only some points of each hand, too few to tell letters apart."
                raise InputError(cause, remedy="Give all 21 points of each hand.", file=name)
            yield Recording(hand_features(pose.hands, pose.points[:, SHOULDERS]), pose.fps)

    def blank_frame(self) -> Array:
        return np.zeros((1, 2, 2 * _VECTORS), np.float16)

    def edited(self, batch: Floats, random: np.random.Generator) -> Floats:
        clips, frames = batch.shape[:2]
        vectors = batch.reshape(clips, frames, 2 * _VECTORS, 2)
        # Another person's fingers differ throughout a clip, and the tracker's errors in each frame.
        build = _SHAPE_NOISE * random.standard_normal((clips, 1, *vectors.shape[2:]), np.float32)
        errors = _FRAME_NOISE * random.standard_normal(vectors.shape, np.float32)
        widths = random.lognormal(0, 0.12, (clips, 1, 1, 2)).astype(np.float32)
        edited = sheared_and_rotated((vectors + build + errors) * widths, random, radians=0.2)
        return np.asarray(edited.reshape(batch.shape) * batch.any(axis=3, keepdims=True))
