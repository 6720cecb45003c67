"""What a model of poses reads."""

from dataclasses import dataclass

import numpy as np

from datakit import media, poses
from datakit.baselines.arrays import Floats
from datakit.baselines.inputs import Inputs
from datakit.errors import InputError
from datakit.manifest import Manifest
from datakit.runtime import counted, listed, progress


@dataclass(frozen=True)
class Keypoints(Inputs):
    """float32 (rows, frames, 27, 2): each sign's normalised points, NaN where there is none.

    A longer sign is thinned out evenly. A shorter one is padded, or if `stretched` slowed down.
    """

    frames: int = poses.MAX_FRAMES
    stretched: bool = False

    def load(self, manifest: Manifest) -> Floats:
        found = poses.read_poses(manifest)
        samples = media.with_clip_columns(manifest.samples)
        if len(lacking := samples.filter(samples[poses.POSE_PATH].is_null())["path"]):
            raise InputError(
                f"It has no keypoint file for {counted(len(lacking), 'sample')}: "
                f"{listed(lacking, most=3)}.",
                remedy="Add the files, or set these aside with `datakit poses --exclude-missing`.",
                file=manifest.file,
            )
        rows = np.full((len(samples), self.frames, poses.POINTS, 2), np.nan, np.float32)
        signs = samples.select("frames", "sign_start", "sign_end").iter_rows()
        with progress("Loading poses", total=len(rows)) as advance:
            for row, pose, (frames, start, end) in zip(rows, found, signs, strict=True):
                assert pose is not None
                points = self._fitted(poses.normalised(_sign(pose.points, frames, start, end)))
                row[: len(points)] = points
                advance(1)
        return rows

    def blank(self) -> Floats:
        return np.zeros((1, self.frames, poses.POINTS, 2), np.float32)

    def _fitted(self, points: poses.Points) -> poses.Points:
        if self.stretched:
            return points[media.even_numbers(len(points), self.frames)]
        return poses.capped(points, self.frames)


def _sign(
    points: poses.Points, frames: int | None, start: int | None, end: int | None
) -> poses.Points:
    """The sign interval, in proportion where keypoints were taken at another frame rate."""
    if frames is None or start is None or end is None or not 0 <= start < end <= frames:
        return points
    return points[start * len(points) // frames : -(-end * len(points) // frames)]
