"""Links that keypoints suggest and one affine fit misses: tiles, and changes of perspective."""

from collections.abc import Callable

import numpy as np
import polars as pl
from PIL import Image

from datakit.lineage.affine import IDENTITY, composed, pose_column, poses_of
from datakit.lineage.arrays import Bytes, Doubles, Flags, Integers
from datakit.lineage.images import verification
from datakit.lineage.images.candidates import descriptors
from datakit.lineage.images.pictures import KEYPOINT_SIDE, SMALL_AREA, Pictures
from datakit.lineage.kernels.grids import HIDDEN
from datakit.lineage.neighbours import Neighbours

# Tiles lie at least this far apart, in a frame that is 2 wide.
_STRIDE = 0.3
# What tiles share is little, so it must agree almost exactly, over this many cells of detail.
_SEAM_DOUBT, _SEAM_DETAIL, _SEAM_OVERLAP = 0.02, 150, 0.08
# At a known stride less detail will do, if the error is below that of rounding, and of the detail.
_EXACT_RESIDUAL, _EXACT_SHARE, _FAINTEST, _EXACT_DETAIL = 0.1, 0.01, 0.5, 40
# So many links between tiles at one stride show how the dataset was cut.
_TILE_LINKS = 3
# The keypoints that must agree on an affine pose, for a perspective to be worth fitting.
_INLIERS = 6


def _image_poses(pictures: Pictures, pairs: pl.DataFrame) -> Doubles:
    ends = pairs.rename({"child": "first", "parent": "second"})
    return poses_of(pictures.between_images(ends).to_frame())


def _are_tiles(pictures: Pictures, pairs: pl.DataFrame, tolerance: float) -> Flags:
    """Whether each pair is two large images that are only shifted, and by a good part."""
    poses = _image_poses(pictures, pairs)
    turned = np.abs(poses - IDENTITY)[:, :, :2].max(axis=(1, 2))
    shifted = np.abs(poses[:, :, 2]).max(axis=1)
    return np.asarray((turned <= tolerance) & (shifted >= _STRIDE) & _are_large(pictures, pairs))


def _are_large(pictures: Pictures, pairs: pl.DataFrame) -> Flags:
    ends = pairs.select("child", "parent").to_numpy()
    return np.asarray((pictures.areas[ends] > SMALL_AREA).all(axis=1))


def tiles_among(pictures: Pictures, links: pl.DataFrame) -> Integers:
    """The pictures that are linked as tiles. No one of them shows all that its family does."""
    tiles = links.filter(pl.Series(_are_tiles(pictures, links, 0.02)))
    return np.unique(tiles.select("child", "parent").to_numpy())


def seams(pictures: Pictures, candidates: pl.DataFrame) -> pl.DataFrame:
    """Verify the candidates that look like tiles, and keep those that share a strip exactly."""
    pairs = candidates.filter(pl.Series(_are_tiles(pictures, candidates, 0.15)))
    verified = verification.verify(pictures, pairs, close=True)
    return verified.filter(pl.Series(_are_tiles(pictures, verified, 0.02)), _is_seam())


def _is_seam(*, or_faint: bool = False) -> pl.Expr:
    textured, detail = pl.col("textured"), pl.col("detail")
    agrees = (verification.doubt() <= _SEAM_DOUBT) & (textured >= _SEAM_DETAIL)
    if or_faint:
        is_exact = pl.col("residual") <= (_EXACT_SHARE * detail).clip(upper_bound=_EXACT_RESIDUAL)
        agrees |= is_exact & (detail >= _FAINTEST) & (textured >= _EXACT_DETAIL)
    return agrees & (pl.min_horizontal("child_overlap", "parent_overlap") >= _SEAM_OVERLAP)


def seams_at_known_stride(pictures: Pictures, links: pl.DataFrame, roots: Integers) -> pl.DataFrame:
    """Match every picture's edges at the stride that most tiles among `links` have.

    A narrow strip often has no keypoints, but the tiles of a dataset are all cut alike.
    """
    bare, tiles = pictures.bare, links.filter(pl.Series(_are_tiles(pictures, links, 0.02)))
    shifts = np.abs(_image_poses(pictures, tiles)[:, :, 2]).max(axis=1)
    bins = np.rint(shifts * 25).astype(np.int64)
    counts, candidates = np.bincount(bins, minlength=1), [verification.NO_PAIRS]
    if counts.max() >= _TILE_LINKS:
        stride = float(np.median(shifts[bins == counts.argmax()]))
        rows = np.flatnonzero((bare.areas > SMALL_AREA) & (bare.shortest_sides >= KEYPOINT_SIDE))
        candidates += [_abutting(bare, rows, axis, stride) for axis in range(2)]
    pairs = pl.concat(candidates)
    apart = roots[pairs["child"].to_numpy()] != roots[pairs["parent"].to_numpy()]
    pairs = pairs.filter(pl.Series(apart))
    ends = pairs.select("child", "parent").rows()
    drawn = (
        (_strip(bare[child], -pose[:, 2]), _strip(bare[parent], pose[:, 2]))
        for (child, parent), pose in zip(ends, poses_of(pairs), strict=True)
    )
    # Cut out, the two strips lie on one grid, and so agree to the last grey level.
    verified = verification.verify_in_place(pairs, drawn).filter(_is_seam(or_faint=True))
    overlap = pl.Series(1 - np.abs(poses_of(verified)[:, :, 2]).max(axis=1, initial=0) / 2)
    return pictures.framed(verified.with_columns(child_overlap=overlap, parent_overlap=overlap))


def _strip(picture: Bytes, shift: Doubles) -> Bytes:
    """What a picture shares with a frame that is shifted so far across and down."""
    across, down = np.rint(shift * picture.shape[::-1] / 2).astype(np.int64).tolist()
    rows, columns = (slice(at, None) if at >= 0 else slice(at) for at in (down, across))
    return np.ascontiguousarray(picture[rows, columns])


def _abutting(pictures: Pictures, rows: Integers, axis: int, stride: float) -> pl.DataFrame:
    """Pair each picture with the one whose near edge looks most like its far edge."""
    far, shift = IDENTITY.copy(), IDENTITY.copy()
    far[axis, axis], far[axis, 2], shift[axis, 2] = 1 - stride / 2, stride / 2, -stride
    near_edges = Neighbours(descriptors(pictures, rows, composed(shift, far)[None]))
    nearest = near_edges.nearest(descriptors(pictures, rows, far[None]), 2)[1]
    children, ranks = np.nonzero(nearest >= 0)
    pairs = verification.in_place(rows[children], rows[nearest[children, ranks]])
    return pairs.with_columns(pose_column(np.tile(shift, (len(pairs), 1, 1))))


def in_perspective(
    pictures: Pictures, candidates: pl.DataFrame, fit: Callable[[pl.DataFrame], Doubles]
) -> pl.DataFrame:
    """Verify candidates through the homographies that `fit` them. Links keep the affine pose."""
    poses = poses_of(candidates)
    areas = np.abs(poses[:, 0, 0] * poses[:, 1, 1] - poses[:, 0, 1] * poses[:, 1, 0])
    is_likely = _are_large(pictures, candidates) & (areas > 1 / 3) & (areas < 3)
    pairs = candidates.filter(pl.Series(is_likely), pl.col("distance") < 1 / (_INLIERS - 0.5))
    homographies = fit(pairs)
    fitted = np.isfinite(homographies.sum(axis=(1, 2)))
    pairs, homographies = pairs.filter(pl.Series(fitted)), homographies[fitted]
    ends = pairs.select("child", "parent").rows()
    verified = verification.verify_in_place(
        pairs,
        (
            (pictures[child], _rectified(pictures[parent], homography, pictures[child].shape))
            for (child, parent), homography in zip(ends, homographies, strict=True)
        ),
    )
    return verified.filter(verification.certain())


def _rectified(parent: Bytes, homography: Doubles, shape: tuple[int, ...]) -> Bytes:
    """Draw the parent in the frame of a child of this shape."""
    (height, width), (rows, columns) = shape, parent.shape
    x, y, w = (
        np.array([2 * a / width, 2 * b / height, c - a - b]) for a, b, c in homography.tolist()
    )
    in_pixels = np.concatenate([(x + w) * columns / 2, (y + w) * rows / 2, w]) / w[2]
    how = ((width, height), Image.Transform.PERSPECTIVE, in_pixels[:8].tolist())
    shown = Image.fromarray((parent != HIDDEN) * np.uint8(255))
    is_shown = np.asarray(shown.transform(*how, Image.Resampling.BILINEAR)) == 255
    drawn = np.asarray(Image.fromarray(parent).transform(*how, Image.Resampling.BILINEAR))
    return np.where(is_shown, drawn, np.uint8(HIDDEN))
