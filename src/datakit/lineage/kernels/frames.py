"""The frames of two clips on one grid, which is where their motion is compared."""

import numpy as np

from datakit.lineage.arrays import Bytes, Doubles, Floats
from datakit.lineage.kernels.compiling import kernel
from datakit.lineage.kernels.grids import ZERO, blank_grid, blur, curvature, grid_of, warp

# So many blurs by 1-2-1 hide that of an edit. Edges are what as many more take away.
_BLURS = 3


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
def shared_cells(first: Bytes, second: Bytes, pose: Doubles) -> tuple[Doubles, Doubles]:
    """The cells that both clips show, and their edges: a row for each frame of one, then the other.

    `pose` leads from the first's frame to the second's.
    """
    in_place = np.zeros((2, 3))
    in_place[0, 0] = in_place[1, 1] = 1
    ours, theirs = _soft_frames(first, in_place), _soft_frames(second, pose)
    shown, count = np.empty(theirs.shape[1], np.uint64), 0
    for i in range(len(shown)):
        shown[count] = i
        count += theirs[0, i] == theirs[0, i]
    soft = np.empty((len(ours) + len(theirs), count))
    edges, wide = np.empty(soft.shape), np.empty(len(shown), np.float32)
    for k in range(len(soft)):
        frame = ours[k] if k < len(ours) else theirs[k - len(ours)]
        for i in range(len(wide)):
            # The product is NaN outside what both show.
            wide[i] = frame[i] + ZERO * theirs[0, i]
        blur(wide, first.shape[1] // 2 + 2, np.int64(_BLURS))
        for i in range(count):
            soft[k, i], edges[k, i] = frame[shown[i]], frame[shown[i]] - wide[shown[i]]
    return soft, edges
