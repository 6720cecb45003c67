"""What it takes for two images to be linked, within one dataset or between two."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import polars as pl

from datakit.lineage.arrays import Integers
from datakit.lineage.images import overlaps, verification
from datakit.lineage.images.closeups import Closeups, SecondLook
from datakit.lineage.images.colours import Colours
from datakit.lineage.images.pictures import Pictures
from datakit.lineage.images.reprints import find_reprints

if TYPE_CHECKING:
    from datakit.lineage.images.keypoints import Keypoints


class Verifier:
    """Turns candidates into links, with the measures of `verify`. All pass the second look."""

    def __init__(self, pictures: Pictures, closeups: Closeups | None = None) -> None:
        closeups = closeups or Closeups.of_pictures(pictures)
        self.pictures = pictures
        self.sharpness = verification.sharpness(pictures)
        self.second_look = SecondLook(pictures, closeups)
        self.colours = Colours(pictures, closeups)

    def related(self, candidates: pl.DataFrame) -> pl.DataFrame:
        """Align each pair from its `pose`, with the sharper picture as the parent."""
        ends = candidates.select("child", "parent").to_numpy()
        child_is_sharper = self.sharpness[ends[:, 0]] > self.sharpness[ends[:, 1]]
        pairs = verification.swapped(candidates, child_is_sharper).unique(maintain_order=True)
        verified = verification.verify_either_way(self.pictures, pairs)
        return self.second_look.screened(self.colours.screened(verified))

    def reprints(self, groups: Integers) -> Iterator[pl.DataFrame]:
        """Seek re-saves, negatives and cut-outs, between pictures of different `groups`."""
        found = find_reprints(self.pictures, groups, self.second_look)
        return map(self.second_look.screened, found)

    def seams(self, candidates: pl.DataFrame) -> pl.DataFrame:
        """The candidates that are overlapping tiles."""
        return self.second_look.screened(overlaps.seams(self.pictures, candidates))

    def more_seams(self, links: pl.DataFrame, groups: Integers) -> pl.DataFrame:
        """Seek tiles of different `groups`, at the stride of the tiles among `links`."""
        found = overlaps.seams_at_known_stride(self.pictures, links, groups)
        return self.second_look.screened(found)

    def in_perspective(self, candidates: pl.DataFrame, keypoints: "Keypoints") -> pl.DataFrame:
        """The candidates of these `keypoints` that differ by a change of perspective."""
        found = overlaps.in_perspective(self.pictures, candidates, keypoints.homographies)
        return self.second_look.screened(found)
