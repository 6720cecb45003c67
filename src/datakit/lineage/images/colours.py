"""A second opinion on pairs of tiny pictures, from their colours.

At 32×32, a copy that was resampled can differ more in grey than two aircraft against the sky do.
Colour took no part in aligning them, so it is fresh evidence.
"""

from collections.abc import Iterator

import numpy as np
import polars as pl

from datakit.lineage.affine import poses_of, stretches
from datakit.lineage.arrays import Bytes, Flags, Integers, keys_of, linking_cache
from datakit.lineage.images import verification
from datakit.lineage.images.closeups import Closeups, is_plain
from datakit.lineage.images.pictures import Pictures
from datakit.lineage.kernels.alignment import FINEST_SIDE
from datakit.lineage.kernels.colour import colour_agreement
from datakit.lineage.kernels.grids import HIDDEN
from datakit.runtime.parallel import slices

# The correlation from which colours bear a pair out.
_AGREEING = 0.6
# A near miss has at most this mismatch, over so many cells of detail and so much of both pictures.
_NEAR, _DETAIL, _OVERLAP = 0.15, 250, 0.5
# A picture that comes this near to so many other families shares its setting with them.
_ALIKE, _CROWD = 0.2, 5
# Pairs beyond that, up to this mismatch, show how well colours agree by chance. So many are asked.
_FAR, _CONTROLS = 0.3, 256
# Colour tells nothing where their median agrees this well, as among hands before a wall.
_SHARED = 0.5
# A silhouette's backdrop is no steeper than this, and it has fewer cells of detail than this.
_SKY, _SCARCE = 8, 350
# One silhouette fits many others once it is stretched by this much.
_STRETCHED = 0.1
# Colours that are fewer levels apart are the same, however little they vary.
_SAME = 3.0
_PAIRS_AT_ONCE = 1 << 14

_OPINION = pl.Schema({"agreement": pl.Float64, "apart": pl.Float64})


class Colours:
    """Refuses the links between silhouettes of other colours, and bears out near misses."""

    def __init__(self, pictures: Pictures, closeups: Closeups) -> None:
        self._pictures, self._closeups = pictures, closeups
        self._controls = verification.verify(pictures, verification.NO_PAIRS)
        self._alike = [self._controls]

    def screened(self, verified: pl.DataFrame) -> pl.DataFrame:
        """The related pairs that colour does not contradict. Near misses are kept for later."""
        links = verified.filter(verification.related())
        if self._closeups.colours is None:
            return links
        self._keep_misses(verified.filter(~verification.related()))
        are_due = self._are_tiny(links) & (links["textured"].to_numpy() < _SCARCE)
        are_due &= stretches(poses_of(links)) > _STRETCHED
        ends = links.select("child", "parent").to_numpy()
        are_due[are_due] = [self._are_silhouettes(*pair) for pair in ends[are_due].tolist()]
        agreement, apart = self._opinions(links.filter(are_due))
        are_due[are_due] = ((agreement < _AGREEING) & (apart > _SAME)).to_numpy()
        return links.filter(~are_due)

    def _keep_misses(self, misses: pl.DataFrame) -> None:
        misses = misses.filter(pl.col("mismatch") <= _FAR, pl.col("textured") >= _DETAIL)
        misses = misses.filter(self._are_tiny(misses))
        if misses.is_empty():
            return
        self._alike.append(misses.filter(pl.col("mismatch") <= _ALIKE))
        far = pl.concat([self._controls, misses.filter(pl.col("mismatch") > _ALIKE)])
        # Drawn by content, so that a few more images leave most of them as they were.
        lots = np.bitwise_xor(*self._pictures.keys[far.select("child", "parent").to_numpy().T])
        self._controls = far[lots.argsort(kind="stable")[:_CONTROLS]]

    def near_misses(self, roots: Integers, are_stray: Flags) -> pl.DataFrame:
        """The strays' near misses, outside any crowd, that their colours bear out, best first."""
        alike = pl.concat(self._alike)
        ends = alike.select("child", "parent").to_numpy()
        are_apart = roots[ends[:, 0]] != roots[ends[:, 1]]
        alike, ends = alike.filter(are_apart), ends[are_apart]
        met = np.unique(np.column_stack([ends.ravel(), roots[ends[:, ::-1].ravel()]]), axis=0)
        rivals = np.bincount(met[:, 0], minlength=len(roots))
        near = alike.filter(
            (rivals[ends] <= _CROWD).all(axis=1) & are_stray[ends].any(axis=1),
            pl.col("mismatch") <= _NEAR,
            pl.min_horizontal("child_overlap", "parent_overlap") >= _OVERLAP,
        )
        borne_out = near.filter(self._opinions(near)["agreement"] >= _AGREEING)
        if len(borne_out) and len(self._controls):
            by_chance = np.median(self._opinions(self._controls)["agreement"].to_numpy())
            borne_out = borne_out if by_chance < _SHARED else borne_out.clear()
        return borne_out.sort("mismatch", "child", "parent", maintain_order=True)

    def _are_tiny(self, pairs: pl.DataFrame) -> Flags:
        ends = pairs.select("child", "parent").to_numpy()
        areas = self._pictures.bare.layout[ends, 1:].prod(axis=2)
        return np.asarray((areas < FINEST_SIDE**2).all(axis=1))

    def _are_silhouettes(self, *rows: int) -> bool:
        return any(is_plain(self._pictures.bare[row], _SKY) for row in rows)

    def _opinions(self, pairs: pl.DataFrame) -> pl.DataFrame:
        read = self._closeups.colours
        if read is None or pairs.is_empty():
            return _OPINION.to_frame()
        ends = pairs.select("child", "parent").to_numpy()
        between = pairs.rename({"child": "first", "parent": "second"})
        poses = poses_of(self._pictures.between_images(between).to_frame())

        def compute(positions: Integers) -> Iterator[pl.DataFrame]:
            for part in slices(len(positions), _PAIRS_AT_ONCE):
                some = positions[part]
                planes = {row: _planes(image) for row, image in read(np.unique(ends[some]))}
                opinions = [
                    colour_agreement(planes[child], planes[parent], pose)
                    for (child, parent), pose in zip(ends[some].tolist(), poses[some], strict=True)
                ]
                yield pl.DataFrame(opinions, _OPINION, orient="row")

        keys = keys_of(self._closeups.keys()[ends], poses.reshape(-1, 6))
        return linking_cache("colours").table(keys, compute)


def _planes(image: Bytes) -> Bytes:
    return np.ascontiguousarray(np.maximum(image, HIDDEN + 1).transpose(2, 0, 1))
