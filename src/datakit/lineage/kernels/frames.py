"""Put the frames of two clips on one grid and compare their motion, roughly or in full."""

import numpy as np

from datakit.lineage.arrays import Bytes, Doubles, Floats, Integers
from datakit.lineage.kernels.alignment import align
from datakit.lineage.kernels.compiling import kernel
from datakit.lineage.kernels.grids import ZERO, blank_grid, blur, curvature, grid_of, inverse, warp
from datakit.lineage.kernels.motion import agree

# So many blurs by 1-2-1 hide that of an edit. Edges are what as many more take away.
_BLURS = 3
# The share of the grid that both clips must show.
_MIN_SHOWN = 100 / 1024
# A rough look takes so many frames from a stretch as long as the shorter clip.
_ROUGH_FRAMES, _ROUGH_CELLS = 12, 16
# A thumbnail is as soft as this many blurs make it.
_THUMBNAIL_BLURS = 0.7
# Two thumbnails that correlate less than this after so many steps do not show one scene.
_MIN_CORRELATION, _STEPS = 0.85, 10


@kernel
def _soft_frames(frames: Bytes, pose: Doubles) -> Floats:
    """Each frame seen through `pose` at half its side, flattened, and as soft at any zoom."""
    side = frames.shape[1]
    seen = blank_grid(side // 2, side // 2)
    cells, phases = seen.reshape(seen.size), np.empty((2, seen.size), np.float32)
    soft, bend = (
        np.empty((len(frames), seen.size), np.float32),
        np.zeros((side + 2) ** 2, np.float32),
    )
    for k in range(len(frames)):
        grid = grid_of(frames[k], side, side)
        pixels = grid.reshape(grid.size)
        for turn in range(2 * _BLURS):
            axis = turn % 2
            weight = np.float32(min(pose[axis, 0] ** 2 + pose[axis, 1] ** 2, 1.3) / 4)
            curvature(pixels, side + 2 if axis else 1, bend)
            for i in range(pixels.size):
                pixels[i] += weight * bend[i]
        warp(grid, pose, seen, phases)
        for i in range(cells.size):
            soft[k, i] = cells[i]
    return soft


@kernel
def _known(cells: Floats) -> Integers:
    """The places of the cells that are not NaN."""
    places, count = np.empty(len(cells), np.int64), 0
    for i in range(len(cells)):
        places[count] = i
        count += cells[i] == cells[i]
    return places[:count]


@kernel
def compare_fully(first: Bytes, second: Bytes, pose: Doubles, out: Doubles) -> None:
    """Put the `Agreement` of two clips' edges in `out`, if they show enough of one scene.

    `pose` leads from the first's frame to the second's, and the first is the closer crop.
    """
    side, count = first.shape[1] // 2, len(first)
    in_place = np.zeros((2, 3))
    in_place[0, 0] = in_place[1, 1] = 1
    ours, theirs = _soft_frames(first, in_place), _soft_frames(second, pose)
    shown = _known(theirs[0])
    if len(shown) < _MIN_SHOWN * side**2:
        return
    soft = np.empty((count + len(theirs), len(shown)), np.float32)
    edges, wide = np.empty(soft.shape, np.float32), np.empty(ours.shape[1], np.float32)
    for k in range(len(soft)):
        frame = ours[k] if k < count else theirs[k - count]
        for i in range(len(wide)):
            # The product is NaN outside what both show.
            wide[i] = frame[i] + ZERO * theirs[0, i]
        blur(wide, side + 2, np.int64(_BLURS))
        for i in range(len(shown)):
            at = np.uint64(shown[i])
            soft[k, i], edges[k, i] = frame[at], frame[at] - wide[at]
    agree(soft[:count], soft[count:], edges[:count], edges[count:], out)


@kernel
def _softened(thumbnail: Bytes, pose: Doubles) -> Floats:
    """The grid of a thumbnail, as soft as that of the wider view to which `pose` leads."""
    grid = grid_of(thumbnail, len(thumbnail), len(thumbnail))
    area = max(abs(pose[0, 0] * pose[1, 1] - pose[0, 1] * pose[1, 0]), 1 / 16)
    blur(grid.reshape(grid.size), len(grid), np.int64(_THUMBNAIL_BLURS * (1 / area - 1) + 0.5))
    return grid


@kernel
def _compare_thumbnails(first: Bytes, second: Bytes, pose: Doubles, out: Doubles) -> None:
    """Compare some frames of the first clip with all of the second, on the second's grid."""
    side, step = first.shape[1], -(-min(len(first), len(second)) // _ROUGH_FRAMES)
    seen, back = blank_grid(side, side), inverse(pose)
    cells, phases = seen.reshape(seen.size), np.empty((2, seen.size), np.float32)
    warp(_softened(first[0], pose), back, seen, phases)
    shown = _known(cells)
    if len(shown) < _ROUGH_CELLS:
        return
    ours = np.empty((-(-len(first) // step), len(shown)), np.float32)
    for k in range(len(ours)):
        warp(_softened(first[k * step], pose), back, seen, phases)
        for i in range(len(shown)):
            ours[k, i] = cells[np.uint64(shown[i])]
    for i in range(len(shown)):
        # From a place in the grid, which has a ring, to that in the thumbnail.
        shown[i] -= side + 1 + 2 * (shown[i] // (side + 2))
    theirs, flat = np.empty((len(second), len(shown)), np.float32), second.reshape(-1, side**2)
    for k in range(len(theirs)):
        for i in range(len(shown)):
            theirs[k, i] = flat[k, np.uint64(shown[i])]
    agree(ours, theirs, ours, theirs, out)
    out[4], out[6] = out[4] * step, out[6] * step


@kernel
def compare_roughly(
    thumbnails: Bytes,
    starts: Integers,
    clips: Integers,
    rows: Integers,
    poses: Doubles,
    out: Doubles,
) -> None:
    """Align each pair of `clips` on two `rows` of their thumbnails, and compare their motion.

    The first of a pair is the closer crop, or else the shorter. `poses` are refined in place, and
    a row of `out` gets the `Agreement` of each pair that aligns.
    """
    side = thumbnails.shape[1]
    for k in range(len(clips)):
        ours = _softened(thumbnails[rows[k, 0]], poses[k])
        theirs = grid_of(thumbnails[rows[k, 1]], side, side)
        if align(ours, theirs, poses[k], np.int64(_STEPS), 0.07) >= _MIN_CORRELATION:
            first = thumbnails[starts[clips[k, 0]] : starts[clips[k, 0] + 1]]
            second = thumbnails[starts[clips[k, 1]] : starts[clips[k, 1] + 1]]
            _compare_thumbnails(first, second, poses[k], out[k])
