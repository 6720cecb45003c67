"""Reading and describing files of MediaPipe keypoints, as the 27 points of OpenHands."""

import hashlib
import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from datakit.errors import InputError
from datakit.media.array_files import UNLOADABLE, load_numpy
from datakit.media.members import Member
from datakit.media.stores import Store
from datakit.runtime.libraries import require_extra
from datakit.runtime.parallel import map_batches
from datakit.runtime.text import listed

Points = NDArray[np.float32]

# Positions among MediaPipe's 33 body points (nose, eyes, shoulders, elbows) and 21 hand points
# (wrist, thumb tip, then each finger's knuckle and tip).
BODY_SUBSET = (0, 2, 5, 11, 12, 13, 14)
HAND_SUBSET = (0, 4, 5, 8, 9, 12, 13, 16, 17, 20)

POINTS, HAND_POINTS = 27, 21
NOSE, SHOULDERS = 0, slice(3, 5)
HANDS = {"left": slice(7, 17), "right": slice(17, 27)}
WRISTS = [hand.start for hand in HANDS.values()]

_FILES_PER_BATCH = 64
_COLUMNS = pl.Schema(
    {
        "path": pl.String,
        "sha256": pl.String,
        "frames": pl.Int32,
        "fps": pl.Float64,
        "hands_found": pl.Float64,
        "shoulders_found": pl.Float64,
        "problem": pl.String,
    }
)
_KEYS = ("keypoints", "landmarks", "pose", "poses", "data")
_COMPONENTS = ("POSE_LANDMARKS", "LEFT_HAND_LANDMARKS", "RIGHT_HAND_LANDMARKS")
_BODY_WRISTS = (15, 16)


@dataclass(frozen=True)
class Pose:
    """A clip's keypoints. `points` is (frames, 27, 2), x then y, and NaN where not found.

    `hands` has all points of the left and the right hand, as (frames, 2, 21, 2), if the file has.
    """

    points: Points
    fps: float | None = None
    hands: Points | None = None

    def with_each(self, change: Callable[[Points], Points]) -> "Pose":
        """Apply a change, such as a cut in time, to `points` and `hands` alike."""
        return Pose(
            change(self.points), self.fps, None if self.hands is None else change(self.hands)
        )


class _Order(NamedTuple):
    """Where each part starts among a frame's points."""

    body: int
    left: int
    right: int


# An array does not say in which order it holds the parts, and all of these circulate.
_ORDERS = {
    75: (_Order(0, 33, 54), _Order(0, 54, 33)),
    543: (_Order(0, 54, 33), _Order(0, 33, 54), _Order(0, 501, 522), _Order(489, 468, 522)),
    553: (_Order(0, 511, 532), _Order(0, 54, 33), _Order(0, 33, 54)),
}
_HANDS_ALONE = 42
# Frames saved as one row each: the numbers in it, and the points and coordinates of each part.
_FLAT = {
    **{n * axes: ((n, axes),) for n in (_HANDS_ALONE, 75, 543) for axes in (2, 3)},
    258: ((33, 4), (42, 3)),
    1662: ((33, 4), (510, 3)),
}


def require_reader(name: str) -> None:
    if name.lower().endswith(".pose"):
        require_extra("pose_format", extra="poses", needed_by="Reading a .pose file")


def read_pose(data: bytes, name: str) -> Pose:
    """Read a `.pose`, `.npy` or `.npz` file of MediaPipe Holistic points. Pickles are refused."""
    try:
        return _pose_file(data, name) if name.lower().endswith(".pose") else _array_file(data, name)
    except UNLOADABLE as error:
        remedy = "Save the keypoints again, as one array of numbers."
        raise InputError(f"It cannot be read ({error}).", remedy=remedy, file=name) from error


def _pose_file(data: bytes, name: str) -> Pose:
    require_reader(name)
    import pose_format

    pose = pose_format.Pose.read(data)
    parts = pose.header.components
    starts = np.cumsum([0, *(len(part.points) for part in parts)])
    found = {p.name: (int(at), len(p.points)) for p, at in zip(parts, starts, strict=False)}
    if [found.get(part, (0, 0))[1] for part in _COMPONENTS] != [33, 21, 21]:
        raise InputError(
            f"It holds {listed(f'{part} ({size} points)' for part, (_, size) in found.items())}.",
            remedy="Give MediaPipe Holistic's 33 body points and 21 points of each hand.",
            file=name,
        )
    if 0 in pose.body.data.shape:
        raise ValueError("it has no frame with a person")
    points = pose.body.data[:, 0, :, :2].astype(np.float32).filled(np.nan)
    order = _Order(*(found[part][0] for part in _COMPONENTS))
    return _in_order(points, order, _rate(pose.body.fps))


def _array_file(data: bytes, name: str) -> Pose:
    array, fps = load_numpy(io.BytesIO(data), size=len(data), name=name), None
    if not isinstance(array, np.ndarray):
        fps = _rate(array["fps"].item()) if "fps" in array else None
        keys = [key for key in _KEYS if key in array] or [key for key in array if key != "fps"]
        if len(keys) != 1:
            cause = f"It holds {listed(array) or 'no array'}, and the keypoints must be one array."
            raise InputError(cause, remedy="Name that array `keypoints`.", file=name)
        array = array[keys[0]]
    if array.ndim == 4 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim == 2 and array.shape[1] in _FLAT:
        array = _unflattened(array)
    counts = (POINTS, _HANDS_ALONE, *_ORDERS)
    if not array.size or array.shape[1:] not in product(counts, (2, 3, 4)):
        raise InputError(
            f"Its shape is {array.shape}, which is not that of keypoints.",
            remedy=f"Give (frames, points, coordinates), with {listed(counts)} points.",
            file=name,
        )
    points = array[..., :2].astype(np.float32)
    points[(points == 0).all(axis=2) | ~np.isfinite(points).all(axis=2)] = np.nan
    if points.shape[1] == _HANDS_ALONE:
        points = np.pad(points, [(0, 0), (33, 0), (0, 0)], constant_values=np.nan)
    if points.shape[1] == POINTS:
        return Pose(points, fps)
    order = min(_ORDERS[points.shape[1]], key=lambda each: _order_error(points, each))
    return _in_order(points, order, fps)


def _rate(fps: float) -> float | None:
    return float(fps) if 0 < float(fps) < np.inf else None


def _unflattened(rows: Points) -> Points:
    parts = _FLAT[rows.shape[1]]
    cut = np.split(rows, np.cumsum([points * axes for points, axes in parts])[:-1], axis=1)
    shaped = (own.reshape(len(rows), *part) for own, part in zip(cut, parts, strict=True))
    return np.concatenate([own[..., :2] for own in shaped], axis=1)


def _order_error(points: Points, order: _Order) -> float:
    """How far the hands' wrists lie from the body's, in shoulder widths, if this is the order."""
    body = points[:, order.body :]
    wrists = np.linalg.norm(body[:, _BODY_WRISTS] - points[:, [order.left, order.right]], axis=2)
    widths = np.linalg.norm(body[:, 11] - body[:, 12], axis=1)
    seen = (widths > 0)[:, None] & ~np.isnan(wrists)
    # An order that finds no hands beats one that finds them far from the arms.
    return float(np.median(wrists[seen]) / np.nanmean(widths)) if seen.any() else 0.5


def _in_order(points: Points, order: _Order, fps: float | None) -> Pose:
    subsets = (BODY_SUBSET, HAND_SUBSET, HAND_SUBSET)
    chosen = [at + i for at, part in zip(order, subsets, strict=True) for i in part]
    hands = np.add.outer([order.left, order.right], np.arange(HAND_POINTS))
    return Pose(points[:, chosen], fps, points[:, hands])


def describe_poses(store: Store, names: Sequence[str]) -> pl.DataFrame:
    """Describe each file, with the shares of its frames that have a hand and both shoulders.

    A file that cannot be used has its reason in `problem`.
    """
    for suffix in {name[name.rfind(".") :] for name in names}:
        # Here, or each such file would pass for a damaged one.
        require_reader(suffix)
    files = [(name, store.find(name)) for name in names]
    batches = [files[at : at + _FILES_PER_BATCH] for at in range(0, len(files), _FILES_PER_BATCH)]
    parts = map_batches(_describe, batches, description="Reading poses")
    return pl.concat([_COLUMNS.to_frame(), *parts])


def _describe(files: Sequence[tuple[str, Member]]) -> pl.DataFrame:
    return pl.DataFrame([_row(*file) for file in files], _COLUMNS)


def _row(name: str, member: Member) -> dict[str, object]:
    try:
        data = member.read()
        pose = read_pose(data, name)
    except InputError as error:
        return {"path": name, "problem": error.cause}
    seen = ~np.isnan(pose.points[..., 0])
    return {
        "path": name,
        "sha256": hashlib.sha256(data).hexdigest(),
        "frames": len(seen),
        "fps": pose.fps,
        "hands_found": round(float(seen[:, WRISTS].any(axis=1).mean()), 4),
        "shoulders_found": round(float(seen[:, SHOULDERS].all(axis=1).mean()), 4),
    }
