"""Put the frames of two clips on one grid and compare their motion, roughly or in full."""

import numpy as np

from datakit.lineage.arrays import Bytes, Doubles, Floats, Integers
from datakit.lineage.kernels.alignment import align
from datakit.lineage.kernels.compiling import kernel
from datakit.lineage.kernels.grids import ZERO, blank_grid, blur, curvature, grid_of, warp
from datakit.lineage.kernels.motion import agree

# So many blurs by 1-2-1 hide that of an edit. Edges are what as many more take away.
_BLURS = 3
# The share of the grid that both clips must show.
_MIN_SHOWN = 100 / 1024
# A rough look takes no more than this many frames of the shorter clip.
_ROUGH_FRAMES = 12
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
def _compare_thumbnails(first: Bytes, second: Bytes, pose: Doubles, out: Doubles) -> None:
    """Compare all frames of the first clip with some of the second, seen through `pose`."""
    side, step = first.shape[1], -(-len(second) // _ROUGH_FRAMES)
    seen = blank_grid(side, side)
    cells, phases = seen.reshape(seen.size), np.empty((2, seen.size), np.float32)
    warp(grid_of(second[0], side, side), pose, seen, phases)
    shown = _known(cells)
    if len(shown) < _MIN_SHOWN * side**2:
        return
    theirs = np.empty((-(-len(second) // step), len(shown)), np.float32)
    for k in range(len(theirs)):
        warp(grid_of(second[k * step], side, side), pose, seen, phases)
        for i in range(len(shown)):
            theirs[k, i] = cells[np.uint64(shown[i])]
    ours, flat = np.empty((len(first), len(shown)), np.float32), first.reshape(len(first), side**2)
    for i in range(len(shown)):
        # From a place in the grid, which has a ring, to that in the thumbnail.
        shown[i] -= side + 1 + 2 * (shown[i] // (side + 2))
    for k in range(len(ours)):
        for i in range(len(shown)):
            ours[k, i] = flat[k, np.uint64(shown[i])]
    agree(ours, theirs, ours, theirs, out)
    out[5], out[7] = out[5] * step, out[7] * step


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

    The first of a pair is the longer. `poses` are refined in place, and a row of `out` gets the
    `Agreement` of each pair that aligns.
    """
    side = thumbnails.shape[1]
    for k in range(len(clips)):
        ours = grid_of(thumbnails[rows[k, 0]], side, side)
        theirs = grid_of(thumbnails[rows[k, 1]], side, side)
        if align(ours, theirs, poses[k], np.int64(_STEPS), 0.07) >= _MIN_CORRELATION:
            first = thumbnails[starts[clips[k, 0]] : starts[clips[k, 0] + 1]]
            second = thumbnails[starts[clips[k, 1]] : starts[clips[k, 1] + 1]]
            _compare_thumbnails(first, second, poses[k], out[k])
