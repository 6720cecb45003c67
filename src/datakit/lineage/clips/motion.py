"""Measure how alike two clips move, and find the moments that they share."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from PIL import Image

from datakit import media
from datakit.lineage.affine import composed, inverted, pose_column, poses_of
from datakit.lineage.arrays import Bytes, Doubles
from datakit.lineage.clips.footage import Footage
from datakit.lineage.kernels.frames import compare_fully, compare_roughly
from datakit.runtime.parallel import map_slices


class Agreement(NamedTuple):
    """How two clips agree over their shared stretch, which is at most `cover` of either.

    `mismatch` is the share of their motion on which they differ, `motion` is its variance in grey
    levels, and `shared` counts frames that are each other's nearest. The closest and the farthest
    pair of frames follow.
    """

    mismatch: float = 1.0
    motion: float = 0.0
    shared: int = 0
    cover: float = 0.0
    close_first: int = 0
    close_second: int = 0
    far_first: int = 0
    far_second: int = 0


_SCHEMA = pl.Schema(Agreement.__annotations__)
# The order of an agreement's values once its two clips are exchanged.
_EXCHANGED = [0, 1, 2, 3, 5, 4, 7, 6]
# From this ratio of their areas, one of two views is a closer crop.
_ZOOMED = 1.4


def _agreement(first: Bytes, second: Bytes, pose: Doubles) -> Doubles:
    """Compare on the grid of the closer crop. `pose` leads from the first's frame to the other."""
    if abs(pose[0, 0] * pose[1, 1] - pose[0, 1] * pose[1, 0]) > 1.01:
        return _agreement(second, first, inverted(pose))[_EXCHANGED]
    found = np.array(Agreement())
    compare_fully(first, second, np.array(pose, order="C"), found)
    return found


def _with_columns(pairs: pl.DataFrame, found: Doubles) -> pl.DataFrame:
    return pairs.with_columns(pl.DataFrame(dict(zip(_SCHEMA, found.T, strict=True))).cast(_SCHEMA))


def with_agreement(footage: Footage, pairs: pl.DataFrame) -> pl.DataFrame:
    """Add the `Agreement` of the clips `first` and `second` under their `pose`."""
    clips, poses = pairs.select("first", "second").rows(), poses_of(pairs)
    found = np.empty((len(pairs), len(_SCHEMA)))

    def measure(part: slice) -> None:
        for at in range(len(pairs))[part]:
            found[at] = _agreement(footage[clips[at][0]], footage[clips[at][1]], poses[at])

    map_slices(measure, len(pairs), size=16)
    return _with_columns(pairs, found)


def with_rough_agreement(footage: Footage, stills: pl.DataFrame) -> pl.DataFrame:
    """Turn candidate pairs of stills into pairs of clips, with the `Agreement` of their thumbnails.

    This takes a twentieth of the time of `with_agreement`, and also refines each `pose`.
    """
    pairs = stills.select("pose", first="child", second="parent")
    poses = poses_of(footage.pictures.between_images(pairs).to_frame())
    ends = np.array(pairs.select("first", "second").to_numpy(), np.int64, order="C")
    areas, lengths = np.abs(np.linalg.det(poses[:, :, :2])), footage.lengths[ends // Footage.STILLS]
    is_zoomed = (areas > _ZOOMED) | (areas < 1 / _ZOOMED)
    is_swapped = np.where(is_zoomed, areas > 1, lengths[:, 0] > lengths[:, 1])
    ends[is_swapped], poses[is_swapped] = ends[is_swapped, ::-1], inverted(poses[is_swapped])
    clips, rows = ends // Footage.STILLS, footage.frames_of(ends)
    found = np.tile(Agreement(), (len(pairs), 1))

    def measure(part: slice) -> None:
        given = clips[part], rows[part], poses[part], found[part]
        compare_roughly(footage.thumbnails, footage.starts, *given)

    map_slices(measure, len(pairs))
    # The wider view goes first. Errors are measured on its grid, which shows less of compression.
    with np.errstate(all="ignore"):  # A pair that did not align may have any pose.
        pairs = pl.DataFrame(
            [
                pl.Series("first", clips[:, 1]),
                pl.Series("second", clips[:, 0]),
                pose_column(inverted(poses)),
            ]
        )
    return _with_columns(pairs, found[:, _EXCHANGED])


def matching_frames(
    first: media.Clip, second: media.Clip, pose: Sequence[float], *, closest: bool
) -> list[int]:
    """The number of a frame in each of two linked clips: where they agree most, or else least."""
    from datakit.lineage.clips.reading import read_reel
    from datakit.media.video.frames import frame_count

    ours, theirs = read_reel(first), read_reel(second)
    onward = composed(inverted(theirs.window), composed(np.reshape(pose, (2, 3)), ours.window))
    found = Agreement(*_agreement(ours.miniatures, theirs.miniatures, onward))
    close, far = (found.close_first, found.close_second), (found.far_first, found.far_second)
    ends = zip((first, second), (ours, theirs), close if closest else far, strict=True)
    return [reel.frame_number(int(at), frame_count(clip)) for clip, reel, at in ends]


def same_moment(
    first: media.Clip, second: media.Clip, pose: Sequence[float], *, max_side: int | None = None
) -> list[Image.Image]:
    """Take a frame of each of two linked clips, at the moment where they agree least."""
    from datakit.media.video.frames import frames_at

    numbers = matching_frames(first, second, pose, closest=False)
    return [
        Image.fromarray(frames_at(clip, [number], max_side=max_side)[0])
        for clip, number in zip((first, second), numbers, strict=True)
    ]
