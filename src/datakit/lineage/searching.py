"""Align given pairs when nothing is known of their pose."""

import numpy as np
import polars as pl

from datakit.lineage import verification
from datakit.lineage.candidates import VIEWS
from datakit.lineage.pictures import KEYPOINT_SIDE, Pictures
from datakit.lineage.poses import pose_column


def best_alignments(pictures: Pictures, pairs: pl.DataFrame) -> pl.DataFrame:
    """For each `child` and `parent` that align at all, the verified pair that agrees best.

    Either may come back as the child.
    """
    pairs = pairs.select("child", "parent")
    views = pose_column(VIEWS).to_frame()
    either = (pairs, pairs.select(child="parent", parent="child"))
    candidates = [each.join(views, how="cross", maintain_order="left_right") for each in either]
    large = pictures.shortest_sides[pairs.to_numpy()].min(axis=1, initial=KEYPOINT_SIDE)
    if np.any(large >= KEYPOINT_SIDE):
        from datakit.lineage.keypoints import keypoint_poses

        fitted = keypoint_poses(pictures, pairs.filter(pl.Series(large >= KEYPOINT_SIDE)))
        candidates.append(fitted.drop("distance"))
    verified = verification.verify(pictures, pl.concat(candidates))
    ends = pl.struct(
        low=pl.min_horizontal("child", "parent"), high=pl.max_horizontal("child", "parent")
    )
    return verified.sort(verification.doubt(), maintain_order=True).filter(ends.is_first_distinct())
