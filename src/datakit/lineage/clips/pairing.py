"""Find the pairs of clips that are worth comparing, without trying every pair."""

from collections.abc import Iterator
from itertools import chain

import polars as pl

from datakit.lineage import verification
from datakit.lineage.arrays import Integers
from datakit.lineage.candidates import AS_IT_IS, VIEWS, look_alikes
from datakit.lineage.clips.comparing import compare, doubt, either_way, is_copy, is_settled
from datakit.lineage.clips.footage import KEY_FRAMES, Footage
from datakit.lineage.forest import Forest
from datakit.lineage.pictures import KEYPOINT_SIDE, SMALLEST_SIDE
from datakit.runtime import progress

_MIDDLE, _MOTION = KEY_FRAMES // 2, KEY_FRAMES
# How many pairs of their stills may suggest the pose between two clips.
_POSES = 4


def find_copies(footage: Footage, queries: Integers, among: Integers) -> pl.DataFrame:
    """Copies as `first`, `second`, the `pose` between them and their `doubt`, the best first."""
    compared = compare(footage, verification.NO_PAIRS)
    forest = Forest(len(footage))
    # A crop is found from the clip that it was cut from, which may be on either side.
    sides = [(queries, among)] if queries is among else [(queries, among), (among, queries)]
    with progress("Aligning clips"):
        for candidates, budgets in chain.from_iterable(_candidates(footage, *two) for two in sides):
            candidates = _between_clips(candidates)
            for budget in budgets:
                settled = compared.filter(is_settled()).select(either_way())
                candidates = _still_open(candidates, settled, forest.roots())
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
    """Pairs of stills, the cheapest kind first, each with the tries that a clip gets in a round."""
    pictures = footage.pictures

    def stills(clips: Integers, *places: int, side: int = SMALLEST_SIDE) -> Integers:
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
        from datakit.lineage.keypoints import keypoint_matches

        yield keypoint_matches(pictures, asking, known), (4,)


def _between_clips(candidates: pl.DataFrame) -> pl.DataFrame:
    pairs = candidates.sort("distance", maintain_order=True).with_columns(
        first=pl.col("child") // Footage.STILLS, second=pl.col("parent") // Footage.STILLS
    )
    return pairs.with_columns(either_way()).filter(pl.int_range(pl.len()).over("pair") < _POSES)


def _still_open(candidates: pl.DataFrame, settled: pl.DataFrame, groups: Integers) -> pl.DataFrame:
    first, second = (groups[candidates[end].to_numpy()] for end in ("first", "second"))
    apart = candidates.filter(pl.Series(first != second))
    return apart.join(settled, on="pair", how="anti", maintain_order="left")


def _among_likeliest(candidates: pl.DataFrame, budget: int) -> pl.Series:
    """Which candidates belong to the `budget` likeliest pairs of either clip."""
    pairs = candidates.unique("pair", keep="first", maintain_order=True).with_row_index()
    ends = pairs.unpivot(["first", "second"], index=["index", "pair"])
    ends = ends.sort("index", maintain_order=True)
    chosen = ends.filter(pl.int_range(pl.len()).over("value") < budget)
    return candidates["pair"].is_in(chosen["pair"].implode())
