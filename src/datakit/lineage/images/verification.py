"""Verify candidate pairs by aligning them, judge the measures, and show the difference."""

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import chain

import numpy as np
import polars as pl
from PIL import Image

from datakit.lineage.affine import (
    IDENTITY,
    POSE,
    composed,
    inverted,
    pose_column,
    poses_of,
    stretches,
)
from datakit.lineage.arrays import (
    Bytes,
    Doubles,
    Flags,
    Integers,
    cached_trials,
    keys_of,
    linking_cache,
)
from datakit.lineage.images.candidates import VIEWS
from datakit.lineage.images.pictures import (
    KEYPOINT_SIDE,
    READ_SIDE,
    SMALL_AREA,
    Pictures,
    shrink_all,
)
from datakit.lineage.images.workers import spread
from datakit.lineage.kernels.alignment import FINEST_SIDE, verify_pairs
from datakit.lineage.kernels.descriptors import measure_sharpness
from datakit.lineage.kernels.residual import MEASURES
from datakit.runtime.parallel import map_slices

NO_PAIRS = pl.Schema({"child": pl.Int64(), "parent": pl.Int64(), "pose": POSE}).to_frame()
_FOUND = (*MEASURES, "correlation", "child_overlap", "parent_overlap")

# The share of detail that two related images may leave unexplained, and that beyond doubt.
RELATED, CERTAIN = 0.07, 0.03
# The mismatch of two images whose names already say that they share a source.
NOT_CONTRADICTED = 0.3
# With fewer cells of detail than this, chance agreement is likely, so the limits shrink.
_AMPLE_DETAIL = 150
# On a blank backdrop most detail is one outline, which another shape matches far more easily.
_AMPLE_OUTLINE = 600
# With this much backdrop the shape is a pen stroke, and no more telling for being enlarged.
_STROKE_BACKDROP = 0.8
_MIN_OVERLAP = 0.45
# As much as `unexplained` can be when an edit is undone to the last grey level.
EXACT = 0.0002

_GAIN = 3
_OUTSIDE = (70, 90, 130)


def score() -> pl.Expr:
    """The share of detail on which two aligned images agree."""
    return (1 - pl.col("mismatch")).clip(0, 1)


def unexplained() -> pl.Expr:
    """The error that the parent leaves, noise included, as a share of the detail."""
    # Rounding to whole grey levels leaves a variance of 1/12 in each image.
    return (pl.col("residual") - 1 / 6).clip(0) / pl.col("detail")


def unfitness() -> pl.Expr:
    """Rank the parents of one child, with a penalty for showing only a part of it."""
    return pl.col("misfit") * (1 + 0.8 * (1 - pl.col("child_overlap")))


def doubt() -> pl.Expr:
    """The mismatch, raised where there is little detail to go by, or noise that may hide more."""
    scarcity = (pl.col("ample") / pl.col("textured")).clip(1) ** 2
    hidden = 0.3 * pl.col("noise") / pl.col("detail")
    return (pl.max_horizontal(pl.col("mismatch") + hidden, hidden / 3) + 0.002) * scarcity


def related(limit: float = RELATED) -> pl.Expr:
    overlap = pl.max_horizontal("child_overlap", "parent_overlap")
    return (doubt() <= limit) & (overlap >= _MIN_OVERLAP)


def certain() -> pl.Expr:
    """Whether both images show the same view, and agree in every part of it."""
    overlap = pl.min_horizontal("child_overlap", "parent_overlap")
    return (doubt() <= CERTAIN) & (pl.col("worst") <= 0.3) & (overlap >= 0.6)


def sharpness(pictures: Pictures) -> Doubles:
    rows = np.arange(len(pictures))

    def measure(part: slice) -> Doubles:
        return measure_sharpness(pictures.pixels, pictures.layout, rows[part])

    return np.concatenate(map_slices(measure, len(rows)))


def swapped(pairs: pl.DataFrame, where: Flags | bool = True) -> pl.DataFrame:
    """Exchange child and parent `where` asked, and drop the pairs' measures."""
    ends, poses = pairs.select("child", "parent").to_numpy(), poses_of(pairs)
    where = np.broadcast_to(where, len(pairs))
    ends = np.where(where[:, None], ends[:, ::-1], ends)
    poses[where] = inverted(poses[where])
    return pl.DataFrame({"child": ends[:, 0], "parent": ends[:, 1], "pose": pose_column(poses)})


def from_first(links: pl.DataFrame) -> pl.DataFrame:
    """Turn links so that the lower row is the child. Their measures stay."""
    return links.with_columns(swapped(links, (links["child"] > links["parent"]).to_numpy()))


def _aligned(pictures: Pictures, ends: Integers, poses: Doubles, *, first_level: int) -> Doubles:
    """Each pair's refined pose, and then its measures."""
    measures = verify_pairs(pictures.pixels, pictures.layout, ends, poses, first_level)
    return np.column_stack([poses.reshape(-1, 6), measures])


def verify(pictures: Pictures, pairs: pl.DataFrame, *, close: bool = False) -> pl.DataFrame:
    """Align pairs, and return those that align with their refined pose and their measures.

    `close` says that each pose is already within a pixel or so.
    """
    ends = np.array(pairs.select("child", "parent").to_numpy(), np.int64, order="C")
    poses = poses_of(pairs)

    def keys() -> pl.Series:
        flat = poses.reshape(-1, 6)
        return keys_of(pictures.keys[ends], flat, np.full(len(ends), int(close)))

    def find(rows: Integers) -> Doubles:
        align = partial(_aligned, first_level=int(close))
        return np.concatenate(spread(align, pictures, ends[rows], poses[rows], size=128))

    known, width = linking_cache("pairs"), 6 + len(_FOUND)
    aligned, found = cached_trials(known, len(ends), width, keys=keys, find=find)
    measured = pl.DataFrame(dict(zip(_FOUND, found[:, 6:].T, strict=True)))
    verified = pairs.select("child", "parent")[aligned]
    ample = _ample_detail(pictures, ends[aligned], found[:, :6].reshape(-1, 2, 3))
    return verified.with_columns(pose_column(found[:, :6]), *measured, ample=pl.Series(ample))


def verify_in_place(pairs: pl.DataFrame, drawn: Iterable[tuple[Bytes, Bytes]]) -> pl.DataFrame:
    """Verify each pair by two pictures that were `drawn` for it in one frame. It keeps its pose."""
    children = 2 * np.arange(len(pairs))
    numbered = in_place(children, children + 1)
    verified = verify(Pictures.unmasked(chain.from_iterable(drawn)), numbered, close=True)
    return verified.with_columns(pairs.select(NO_PAIRS.columns)[verified["child"] // 2])


def in_place(children: Integers, parents: Integers) -> pl.DataFrame:
    """Pair pictures as they lie."""
    poses = pose_column(np.tile(IDENTITY, (len(children), 1, 1)))
    return pl.DataFrame({"child": children, "parent": parents, "pose": poses})


def _ample_detail(pictures: Pictures, ends: Integers, poses: Doubles) -> Doubles:
    """For each pair, the cells of detail from which agreement is no longer chance."""
    backdrops = pictures.backdrops[ends]
    cells = pictures.layout[ends, 1:].prod(axis=2).min(axis=1).clip(max=FINEST_SIDE**2)
    outline = np.where(backdrops.min(axis=1) >= _STROKE_BACKDROP, cells / 2, 0).clip(_AMPLE_OUTLINE)
    # One shape is often another that is slanted or narrowed, and a copy seldom is.
    stretched = stretches(poses)
    outline *= np.sqrt(1 + 10 * stretched.clip(max=0.2))
    # So is one edge or shadow. A small picture has too few cells to ask for more.
    is_large = pictures.areas[ends].min(axis=1) > SMALL_AREA
    detail = _AMPLE_DETAIL * np.where(is_large, (10 * stretched).clip(1, 6), 1)
    return np.where(backdrops.any(axis=1), np.maximum(outline, detail), detail)


def verify_either_way(pictures: Pictures, pairs: pl.DataFrame) -> pl.DataFrame:
    """Verify pairs, and try each near miss the other way round too, as edits lose detail."""
    verified = verify(pictures, pairs)
    near_misses = verified.filter(~certain() & (pl.col("mismatch") < 3 * RELATED))
    return pl.concat([verified, verify(pictures, swapped(near_misses), close=True)])


def best_alignments(pictures: Pictures, pairs: pl.DataFrame) -> pl.DataFrame:
    """Align each `child` and `parent` from no known pose, and keep the best alignment.

    Either may come back as the child.
    """
    pairs = pairs.select("child", "parent")
    views = pose_column(VIEWS).to_frame()
    either = (pairs, pairs.select(child="parent", parent="child"))
    candidates = [each.join(views, how="cross", maintain_order="left_right") for each in either]
    large = pictures.shortest_sides[pairs.to_numpy()].min(axis=1, initial=KEYPOINT_SIDE)
    if np.any(large >= KEYPOINT_SIDE):
        from datakit.lineage.images.keypoints import keypoint_poses

        fitted = keypoint_poses(pictures, pairs.filter(pl.Series(large >= KEYPOINT_SIDE)))
        candidates.append(fitted.drop("distance"))
    verified = verify(pictures, pl.concat(candidates))
    ends = pl.struct(
        low=pl.min_horizontal("child", "parent"), high=pl.max_horizontal("child", "parent")
    )
    return verified.sort(doubt(), maintain_order=True).filter(ends.is_first_distinct())


def aligned_difference(
    first: Image.Image, second: Image.Image, pose: Sequence[float] | None = None
) -> Image.Image:
    """Draw how two images differ once aligned, in the frame of `first`. Black is agreement.

    Differences are magnified three times, and what `second` does not show is blue. `pose` is a
    link's. Without one the two are aligned afresh, or compared in place if they do not align.
    """
    onward = _found_pose(first, second) if pose is None else np.reshape(pose, (2, 3))
    fixed, moving = first.convert("L"), second.convert("L")
    for image in (fixed, moving):
        image.thumbnail((READ_SIDE, READ_SIDE))
    in_pixels = composed(inverted(_frame(moving)), composed(onward, _frame(fixed)))
    how = (fixed.size, Image.Transform.AFFINE, in_pixels.ravel().tolist(), Image.Resampling.BICUBIC)
    shown = np.asarray(Image.new("L", moving.size, 255).transform(*how)) == 255
    ours, theirs = np.asarray(fixed)[shown], np.asarray(moving.transform(*how))[shown]
    tones = np.vander(theirs / 255, 4)
    error = np.abs(ours - tones @ np.linalg.lstsq(tones, ours)[0])
    difference = np.full((*shown.shape, 3), _OUTSIDE, np.uint8)
    difference[shown] = (_GAIN * error).clip(0, 255)[:, None]
    return Image.fromarray(difference)


def _frame(image: Image.Image) -> Doubles:
    """Give the pose from Pillow's coordinates to the frame's."""
    return np.array([[2 / image.width, 0, -1], [0, 2 / image.height, -1]])


def _found_pose(first: Image.Image, second: Image.Image) -> Doubles:
    pictures = Pictures.of(shrink_all([first, second]))
    best = best_alignments(pictures, pl.DataFrame({"child": [0], "parent": [1]}))
    if best.is_empty():
        return IDENTITY
    pair = swapped(best, best["child"].to_numpy() == 1)
    pair = pair.rename({"child": "first", "parent": "second"})
    return np.asarray(poses_of(pictures.between_images(pair).to_frame())[0])
