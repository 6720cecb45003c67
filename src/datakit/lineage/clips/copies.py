"""Find the copies among clips: choose likely pairs, compare them, and judge the measures."""

from collections.abc import Iterator
from itertools import chain

import numpy as np
import polars as pl

from datakit.lineage.arrays import Integers
from datakit.lineage.clips.footage import KEY_FRAMES, Footage
from datakit.lineage.clips.motion import with_agreement, with_rough_agreement
from datakit.lineage.groups import UnionFind
from datakit.lineage.images import verification
from datakit.lineage.images.candidates import AS_IT_IS, VIEWS, look_alikes
from datakit.lineage.images.pictures import KEYPOINT_SIDE, MIN_SIDE
from datakit.runtime.progress_bars import progress

_MIDDLE, _MOTION = KEY_FRAMES // 2, KEY_FRAMES
# How many pairs of their stills may suggest the pose between two clips.
_POSES = 4

# The share of their motion on which two copies may differ.
_MAX_MISMATCH = 0.06
_MIN_FRAMES, _MIN_COVER = 3, 0.4
# Compression spoils slight motion, but it spoils a frame evenly, while another take differs in
# one place. So this limit is on the product of the motion's mismatch and that of the worst place.
_PRODUCT = 0.01
# Frames that agree this well were aligned as well as they can be.
_ALIGNED = 0.05
_HOPELESS = 0.4
# What a rough look lets through. In thumbnails, motion of less variance than `_NOISE` may be
# compression's own, so its mismatch counts for less.
_ROUGH_MISMATCH, _ROUGH_COVER, _NOISE = 0.25, 0.3, 2.0


def find_copies(footage: Footage, queries: Integers, among: Integers) -> pl.DataFrame:
    """Find copies, the best first, as `first`, `second`, their `pose` and their `doubt`."""
    compared = compare(footage, verification.NO_PAIRS)
    forest = UnionFind(len(footage))
    # A crop is found from the clip that it was cut from, which may be on either side.
    sides = [(queries, among)] if queries is among else [(queries, among), (among, queries)]
    with progress("Aligning clips"):
        for candidates, budgets in chain.from_iterable(_candidates(footage, *two) for two in sides):
            candidates = _between_clips(candidates)
            for budget in budgets:
                candidates = _still_open(candidates, compared, forest.roots())
                is_chosen = _among_likeliest(candidates, budget)
                found = compare(footage, candidates.filter(is_chosen))
                candidates, compared = candidates.filter(~is_chosen), pl.concat([compared, found])
                for first, second in found.filter(is_copy()).select("first", "second").rows():
                    forest.join(first, second)
    copies = compared.filter(is_copy())
    copies = copies.select("first", "second", footage.between_frames(copies), doubt())
    return copies.sort("doubt", "first", "second")


def _candidates(
    footage: Footage, queries: Integers, among: Integers
) -> Iterator[tuple[pl.DataFrame, tuple[int, ...]]]:
    """Yield candidate pairs of stills, the cheapest kind first, with each round's budget."""
    pictures = footage.pictures

    def stills(clips: Integers, *places: int, side: int = MIN_SIDE) -> Integers:
        rows = footage.stills(clips, *places)
        return rows[pictures.shortest_sides[rows] >= side]

    keys, probes = stills(among, *range(KEY_FRAMES)), stills(queries, 1, _MIDDLE, KEY_FRAMES - 2)
    if not len(keys) or not len(probes):
        return
    yield look_alikes(pictures, probes, keys, views=AS_IT_IS, count=12), (1, 3)
    moving = look_alikes(
        pictures, stills(queries, _MOTION), stills(among, _MOTION), views=VIEWS, count=8
    )
    # Pictures of motion suggest a pair, but only frames align it.
    yield moving.with_columns(pl.col("child", "parent") - _MOTION + _MIDDLE), (2, 2)
    yield look_alikes(pictures, probes, keys, views=VIEWS, count=16), (2, 4)
    asking, known = (stills(clips, _MIDDLE, side=KEYPOINT_SIDE) for clips in (queries, among))
    if len(asking) and len(known):
        from datakit.lineage.images.keypoints import keypoint_matches

        yield keypoint_matches(pictures, asking, known), (4,)


def _between_clips(candidates: pl.DataFrame) -> pl.DataFrame:
    pairs = candidates.sort("distance", maintain_order=True).with_columns(
        first=pl.col("child") // Footage.STILLS, second=pl.col("parent") // Footage.STILLS
    )
    return pairs.with_columns(either_way()).filter(pl.int_range(pl.len()).over("pair") < _POSES)


def _still_open(candidates: pl.DataFrame, compared: pl.DataFrame, groups: Integers) -> pl.DataFrame:
    first, second = (groups[candidates[end].to_numpy()] for end in ("first", "second"))
    apart = candidates.filter(pl.Series(first != second))
    settled = compared.filter(is_settled()).select(either_way())
    return apart.join(settled, on="pair", how="anti", maintain_order="left")


def _among_likeliest(candidates: pl.DataFrame, budget: int) -> pl.Series:
    """Which candidates belong to the `budget` likeliest pairs of either clip."""
    pairs = candidates.unique("pair", keep="first", maintain_order=True).with_row_index()
    ends = pairs.unpivot(["first", "second"], index=["index", "pair"])
    ends = ends.sort("index", maintain_order=True)
    chosen = ends.filter(pl.int_range(pl.len()).over("value") < budget)
    return candidates["pair"].is_in(chosen["pair"].implode())


def doubt() -> pl.Expr:
    """Score a pair of clips: 0 for a perfect copy, and above 1 for clips that are not copies."""
    by_motion = pl.when(pl.col("shared") >= _MIN_FRAMES).then(pl.col("mismatch") / _MAX_MISMATCH)
    by_both = pl.col("mismatch") * pl.col("far_worst") / pl.col("cover") ** 2 / _PRODUCT
    least = pl.when(pl.col("cover") >= _MIN_COVER).then(pl.min_horizontal(by_motion, by_both))
    return least.fill_null(np.inf).clip(0).alias("doubt")


def is_copy() -> pl.Expr:
    return doubt() <= 1


def is_settled() -> pl.Expr:
    """Whether no other alignment would change the verdict."""
    return is_copy() | (pl.col("close") <= _ALIGNED)


def either_way() -> pl.Expr:
    """A key for the pair of `first` and `second`, in either order."""
    low, high = pl.min_horizontal("first", "second"), pl.max_horizontal("first", "second")
    return (low * (1 << 32) + high).alias("pair")


def compare(footage: Footage, stills: pl.DataFrame) -> pl.DataFrame:
    """Verify candidate pairs of stills, and give a row for each pair of clips that may be copies.

    It has `first`, `second`, the `pose` between them, their `Agreement`, and the image matcher's
    mismatch on their `close` and their `far` frames.
    """
    rough = pl.col("mismatch") * pl.col("motion") / (pl.col("motion") + _NOISE)
    pairs = with_rough_agreement(footage, stills)
    pairs = pairs.filter(rough <= _ROUGH_MISMATCH, pl.col("cover") >= _ROUGH_COVER)
    pairs = pairs.sort(rough, maintain_order=True).filter(either_way().is_first_distinct())
    compared = _on_same_moments(footage, pairs)
    # Where the farthest frames aligned better than the closest, the pose was still on its way.
    is_moving = (~is_settled() & (pl.col("far") < pl.col("close"))).fill_null(False)
    again = _on_same_moments(footage, compared.filter(is_moving).select(pairs.columns))
    return pl.concat([compared.filter(~is_moving), again])


def _on_same_moments(footage: Footage, pairs: pl.DataFrame) -> pl.DataFrame:
    """Align each pair on its closest frames, measure its agreement, and verify the farthest."""
    pairs = _on_frames(footage, pairs, "close").filter(pl.col("close") <= _HOPELESS)
    return _on_frames(footage, with_agreement(footage, pairs), "far")


def _on_frames(footage: Footage, pairs: pl.DataFrame, which: str) -> pl.DataFrame:
    """Verify each pair's `close` or `far` frames, either way round, and take the better pose."""
    starts = footage.starts[pairs.select("first", "second").to_numpy().astype(np.int64)]
    rows = starts + pairs.select(f"{which}_first", f"{which}_second").to_numpy().astype(np.int64)
    numbered = pairs.with_columns(child=2 * pl.int_range(pl.len()))
    frames = numbered.select("child", "pose", parent=pl.col("child") + 1)
    verified = verification.verify_either_way(footage.frames(rows.ravel()), frames)
    verified = verified.sort(verification.doubt(), "child")
    is_swapped = (verified["child"] % 2 == 1).to_numpy()
    best = verification.swapped(verified, is_swapped).with_columns(
        verified.select(verification.doubt().alias(which), pl.col("worst").alias(f"{which}_worst"))
    )
    best = best.drop("parent").unique("child", keep="first")
    joined = numbered.join(best, on="child", how="left", maintain_order="left")
    return joined.with_columns(pose=pl.coalesce("pose_right", "pose")).drop("child", "pose_right")
