"""Cheap summaries of a picture, by which candidates are chosen before any is verified."""

import numpy as np

from datakit.lineage.arrays import Bytes, Doubles, Floats, Integers
from datakit.lineage.kernels.alignment import tone
from datakit.lineage.kernels.compiling import kernel
from datakit.lineage.kernels.grids import (
    HALF,
    ONE,
    ZERO,
    blank_grid,
    blur,
    grid_of,
    picture_at,
    warp,
)
from datakit.lineage.kernels.residual import edge_energy

_SIDE, _CELLS, _DIRECTIONS = 14, 4, 8
DESCRIPTOR_SIZE = _CELLS * _CELLS * _DIRECTIONS
_RINGED = _SIDE + 2
# So many views are described side by side.
_TOGETHER = 32
THUMBNAIL_SIDE = 20
# The mean of √|x| for a standard normal x.
_MEAN_ROOT = 0.822


@kernel
def _pooled(lines: Floats, into: Floats) -> None:
    """Sum the lines of a grid into four overlapping bands."""
    for band in range(_CELLS):
        for i in range(lines.shape[1]):
            into[band, i] = ZERO
        for line in range(len(lines)):
            weight = np.float32(1.2 - abs((line - 1.5) / (_SIDE - 2) * _CELLS - band - 0.5))
            for i in range(lines.shape[1] if weight > 0 else 0):
                into[band, i] += weight * lines[line, i]


@kernel
def _slopes(cells: Floats) -> Floats:
    """Each cell's slope across and down, and the part of it that counts for no direction."""
    slopes, flat = np.zeros((3, cells.size), np.float32), cells.reshape(cells.size)
    one, row = np.uint64(cells.shape[1]), np.uint64(cells.shape[1] * _RINGED)
    for i in range(row, np.uint64(cells.size) - row):
        across, down = flat[i + one] - flat[i - one], flat[i + row] - flat[i - row]
        length = np.sqrt(across * across + down * down)
        # The root keeps a few strong edges, such as a border's, from drowning the rest.
        scale = ONE / np.sqrt(length + np.float32(4))
        known = length == length
        slopes[0, i] = across * scale if known else ZERO
        slopes[1, i] = down * scale if known else ZERO
        slopes[2, i] = length * scale * np.float32(0.6) if known else ZERO
    return slopes


@kernel
def _describe(cells: Floats, out: Bytes) -> None:
    """Edge strength by region and direction, as in one SIFT descriptor over a whole view.

    Each column of `cells` is one view's flattened grid, so that every loop runs along the views.
    """
    slopes, strength = _slopes(cells), np.empty(cells.size, np.float32)
    bands = np.empty((_CELLS, _RINGED * _TOGETHER), np.float32)
    sums = np.empty((DESCRIPTOR_SIZE, _TOGETHER), np.float32)
    for direction in range(_DIRECTIONS):
        angle = 2 * np.pi * direction / _DIRECTIONS
        cosine, sine = np.float32(np.cos(angle)), np.float32(np.sin(angle))
        for i in range(cells.size):
            strength[i] = max(slopes[0, i] * cosine + slopes[1, i] * sine - slopes[2, i], ZERO)
        _pooled(strength.reshape(_RINGED, _RINGED * _TOGETHER), bands)
        for band in range(_CELLS):
            first = (direction * _CELLS + band) * _CELLS
            _pooled(bands[band].reshape(_RINGED, _TOGETHER), sums[first : first + _CELLS])
    mass = np.zeros(_TOGETHER, np.float32)
    for i in range(DESCRIPTOR_SIZE):
        for view in range(_TOGETHER):
            mass[view] += sums[i, view]
    for i in range(DESCRIPTOR_SIZE):
        for view in range(_TOGETHER):
            sums[i, view] = np.sqrt(sums[i, view] / (mass[view] + np.float32(1e-6)))
    for view in range(len(out)):
        for i in range(DESCRIPTOR_SIZE):
            out[view, i] = min(int(np.float32(512) * sums[i, view] + HALF), 255)


@kernel
def _softened(picture: Bytes, side: int, times: int) -> Floats:
    grid = grid_of(picture, min(side, picture.shape[0]), min(side, picture.shape[1]))
    blur(grid.reshape(grid.size), grid.shape[1], times)
    return grid


@kernel
def describe_views(pixels: Bytes, layout: Integers, rows: Integers, views: Doubles) -> Bytes:
    """A descriptor of each picture as seen through each pose in `views`."""
    descriptors = np.empty((len(rows) * len(views), DESCRIPTOR_SIZE), np.uint8)
    seen = blank_grid(np.int64(_SIDE), np.int64(_SIDE))
    cells, phases = seen.reshape(seen.size), np.empty((2, seen.size), np.float32)
    waiting = np.zeros((seen.size, _TOGETHER), np.float32)
    for k in range(len(rows)):
        grid = _softened(picture_at(pixels, layout, rows[k]), np.int64(2 * _SIDE), np.int64(1))
        for view in range(len(views)):
            warp(grid, views[view], seen, phases)
            number = k * len(views) + view
            column = number % _TOGETHER
            for i in range(cells.size):
                waiting[i, column] = cells[i]
            if column == _TOGETHER - 1 or number == len(descriptors) - 1:
                _describe(waiting, descriptors[number - column : number + 1])
    return descriptors.reshape(len(rows), len(views), DESCRIPTOR_SIZE)


@kernel
def _roughness(cells: Floats, stride: int) -> float:
    slopes = ZERO
    for i in range(stride, cells.size - stride):
        slope = (cells[i + 1] - cells[i - 1]) ** 2 + (cells[i + stride] - cells[i - stride]) ** 2
        slopes += slope if slope == slope else ZERO
    return float(slopes)


@kernel
def _grain(cells: Floats, stride: int) -> float:
    """Estimate what white noise adds to `_roughness`, from roots so that edges count little."""
    checkers = edge_energy(cells, stride)[1]
    count = total = ZERO
    for i in range(checkers.size):
        known = checkers[i] == checkers[i]
        count += ONE if known else ZERO
        total += np.sqrt(np.sqrt(checkers[i])) if known else ZERO
    return float(4 * count * (total / count / _MEAN_ROOT) ** 4)


@kernel
def measure_sharpness(pixels: Bytes, layout: Integers, rows: Integers) -> Doubles:
    """Measure fine detail over coarse detail, which blur and noise lower but tone does not."""
    sharpness = np.empty(len(rows))
    for k in range(len(rows)):
        grid = _softened(picture_at(pixels, layout, rows[k]), np.int64(56), np.int64(0))
        cells, stride = grid.reshape(grid.size), grid.shape[1]
        fine = _roughness(cells, stride) - 2 * _grain(cells, stride)
        blur(cells, stride, np.int64(2))
        ratio = fine / (_roughness(cells, stride) + 1e-3)
        sharpness[k] = ratio if ratio > 1 else 1.0
    return sharpness


@kernel
def aligned_distances(pixels: Bytes, layout: Integers, rows: Integers, poses: Doubles) -> Floats:
    """One minus the correlation of each two pictures, each seen from one frame through its pose."""
    seen = blank_grid(np.int64(THUMBNAIL_SIDE), np.int64(THUMBNAIL_SIDE))
    cells, phases = seen.reshape(seen.size), np.empty((2, seen.size), np.float32)
    thumbnails = np.empty((len(rows), seen.size), np.float32)
    for k in range(len(rows)):
        grid = _softened(picture_at(pixels, layout, rows[k]), np.int64(2 * _SIDE), np.int64(1))
        warp(grid, poses[k], seen, phases)
        for i in range(cells.size):
            thumbnails[k, i] = cells[i]
    distances = np.zeros((len(rows), len(rows)), np.float32)
    for k in range(len(rows)):
        for other in range(k):
            distances[k, other] = distances[other, k] = (
                1 - tone(thumbnails[k], thumbnails[other])[2]
            )
    return distances
