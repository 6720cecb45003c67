"""Draw a box around the signing hand in each frame, for the rule that it must stay in view."""

import numpy as np
import polars as pl

from datakit.manifest import Manifest
from datakit.media.keypoints import HANDS, Points, Pose
from datakit.poses.samples import POSE_PATH, read_poses

CORNERS = ("left", "top", "right", "bottom")
_BOXES = pl.Schema(
    {"sample_id": pl.String, "frame": pl.Int64, **dict.fromkeys(CORNERS, pl.Float32)}
)
_OUT_OF_VIEW = (-20, -20, -10, -10)


def hand_boxes(manifest: Manifest) -> pl.DataFrame:
    """List `sample_id`, `frame` and the box's corners in pixels, for the clips that have poses."""
    clips = manifest.filter(pl.col(POSE_PATH).is_not_null())
    rows = clips.samples.select("sample_id", "width", "height", "frames", "sign_start", "sign_end")
    tables = [_BOXES.to_frame()]
    for (name, *sides, frames, start, end), pose in zip(
        rows.iter_rows(), read_poses(clips), strict=True
    ):
        assert pose is not None
        sign = None if start is None or end is None else slice(start, end)
        boxes = signing_hand_boxes(pose, np.array(sides), frames, sign)
        (numbers,) = np.nonzero(~np.isnan(boxes[:, 0]))
        tables.append(pl.DataFrame([[name] * len(numbers), numbers, *boxes[numbers].T], _BOXES))
    return pl.concat(tables)


def signing_hand_boxes(pose: Pose, sides: Points, frames: int, sign: slice | None) -> Points:
    """Box the hand that is held higher during the sign, as (frames, 4) with NaN where unknown.

    MediaPipe mostly loses a hand that is half out of view. So a hand that is lost beside an edge,
    or is never found, gets a box outside the frame.
    """
    hands = pose.hands
    if hands is None:
        hands = np.stack([pose.points[:, hand] for hand in HANDS.values()], axis=1)
    # Keypoints may have been taken at another frame rate.
    hands = hands[np.arange(frames) * len(hands) // frames]
    both = np.concatenate([np.fmin.reduce(hands, axis=2), np.fmax.reduce(hands, axis=2)], axis=2)
    both[~(both[..., :2] < both[..., 2:]).all(axis=2)] = np.nan
    heights = (sides[1] - both[sign or slice(None), :, 1]).clip(1)
    boxes = both[:, np.nansum(heights, axis=0).argmax()]
    (seen,) = np.nonzero(~np.isnan(boxes[:, 0]))
    if not len(seen):
        return np.full_like(boxes, _OUT_OF_VIEW)
    low, high = boxes[seen, :2], boxes[seen, 2:]
    at_edge = (np.minimum(low, sides - high) < (high - low) / 2).any(axis=1)
    # Without a sign interval, the frames before a hand is raised and after it is lowered are rest.
    beyond = None if sign else 0
    near_edge = np.interp(np.arange(frames), seen, at_edge, left=beyond, right=beyond) > 0
    boxes[near_edge & np.isnan(boxes[:, 0])] = _OUT_OF_VIEW
    return np.asarray(boxes)
