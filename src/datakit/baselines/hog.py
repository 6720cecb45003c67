"""Histograms of oriented gradients (Dalal and Triggs), for whole batches at once."""

from functools import cache

import numpy as np

from datakit.baselines.arrays import Floats, Indices, Pixels, row_slices

ORIENTATIONS = 9
_STEEPEST = 255
_SLOPES = 2 * _STEEPEST + 1
_CLIP = 0.2
_EPSILON = 1e-5


def hog_features(pixels: Pixels, *, cell: int = 4) -> Floats:
    """What `skimage.feature.hog` gives for each image, with 9 orientations, square cells of side
    `cell`, 2x2 cells a block and L2-Hys normalisation.

    >>> hog_features(np.zeros((5, 28, 28), np.uint8)).shape
    (5, 1296)
    """
    count, height, width = pixels.shape
    if pixels.dtype != np.uint8 or min(height, width) < 2 * cell:
        raise ValueError(
            f"pixels must be uint8 and at least {2 * cell} a side for cell={cell}, "
            f"got {pixels.dtype} of shape {pixels.shape}"
        )
    length = (height // cell - 1) * (width // cell - 1) * 4 * ORIENTATIONS
    features = np.empty((count, length), np.float32)
    # Batches small enough for every intermediate array to stay in the processor's cache.
    for rows in row_slices(count, per_row=height * width, elements=2**14):
        features[rows] = _blocks(_histograms(pixels[rows], cell)).reshape(-1, length)
    return features


@cache
def _orientation_bins() -> Pixels:
    """The bin of every gradient that 8-bit pixels can have, which spares an arctangent a pixel."""
    slopes = np.arange(-_STEEPEST, _STEEPEST + 1, dtype=np.float64)
    degrees = np.rad2deg(np.arctan2(slopes[:, None], slopes)) % 180
    bins: Pixels = (degrees // (180 / ORIENTATIONS)).astype(np.uint8).ravel()
    return bins


@cache
def _first_bins(cells_down: int, cells_across: int, cell: int) -> Indices:
    """For each pixel, where its cell's histogram starts."""
    starts = np.arange(cells_down * cells_across).reshape(cells_down, cells_across) * ORIENTATIONS
    return starts.repeat(cell, axis=0).repeat(cell, axis=1)


def _histograms(pixels: Pixels, cell: int) -> Floats:
    count, cells_down, cells_across = len(pixels), pixels.shape[1] // cell, pixels.shape[2] // cell
    values = pixels.astype(np.float32)
    down, across = np.zeros_like(values), np.zeros_like(values)
    np.subtract(values[:, 2:], values[:, :-2], out=down[:, 1:-1])
    np.subtract(values[:, :, 2:], values[:, :, :-2], out=across[:, :, 1:-1])
    whole_cells = np.s_[:, : cells_down * cell, : cells_across * cell]
    down, across = down[whole_cells], across[whole_cells]

    gradient = (down * _SLOPES + across + _STEEPEST * (_SLOPES + 1)).astype(np.intp)
    per_image = cells_down * cells_across * ORIENTATIONS
    bins = _first_bins(cells_down, cells_across, cell) + _orientation_bins().take(gradient)
    bins += np.arange(count)[:, None, None] * per_image
    magnitudes = np.sqrt(down * down + across * across)
    sums = np.bincount(bins.ravel(), magnitudes.ravel(), count * per_image) / cell**2
    return sums.astype(np.float32).reshape(count, cells_down, cells_across, ORIENTATIONS)


def _blocks(cells: Floats) -> Floats:
    corners = [cells[:, :-1, :-1], cells[:, :-1, 1:], cells[:, 1:, :-1], cells[:, 1:, 1:]]
    blocks = np.concatenate(corners, axis=-1)
    _normalise(blocks)
    np.minimum(blocks, _CLIP, out=blocks)
    _normalise(blocks)
    return blocks


def _normalise(blocks: Floats) -> None:
    blocks /= np.sqrt(np.einsum("...i,...i->...", blocks, blocks) + _EPSILON**2)[..., None]
