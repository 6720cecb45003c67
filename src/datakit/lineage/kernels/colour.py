"""Compare the colours of two aligned pictures, leaving out all that their grey levels tell."""

import numpy as np

from datakit.lineage.arrays import Bytes, Doubles, Floats
from datakit.lineage.kernels.compiling import dot, kernel
from datakit.lineage.kernels.grids import ONE, ZERO, blank_grid, blur, grid_of, least_squares, warp

_NEUTRAL = np.float32(128)


@kernel
def _overlaid(first: Bytes, second: Bytes, pose: Doubles) -> Floats:
    """The three planes of each picture in the frame of `first`, softened, and 0 for neutral."""
    height, width = first.shape[1], first.shape[2]
    moved = blank_grid(height, width)
    planes, phases = np.empty((6, moved.size), np.float32), np.empty((2, moved.size), np.float32)
    for plane in range(3):
        warp(grid_of(second[plane], second.shape[1], second.shape[2]), pose, moved, phases)
        ours, theirs = grid_of(first[plane], height, width).ravel(), moved.ravel()
        for i in range(moved.size):
            both = ours[i] + theirs[i]
            planes[plane, i] = ours[i] - _NEUTRAL if both == both else both
            planes[3 + plane, i] = theirs[i] - _NEUTRAL if both == both else both
    for plane in range(6):
        # A JPEG holds colour at half the resolution.
        blur(planes[plane], width + 2, np.int64(2))
    return planes


@kernel
def colour_agreement(first: Bytes, second: Bytes, pose: Doubles) -> tuple[float, float]:
    """Correlate the colours of two pictures, each given as its Y, Cb and Cr planes.

    Any two dark shapes on a blue sky are blue where they are light, so the colour that a grey
    level predicts is taken out first. Also gives how far their colours are apart, in levels.
    """
    planes = _overlaid(first, second, pose)
    terms = np.zeros((4, planes.shape[1]), np.float32)
    for i in range(planes.shape[1]):
        grey = (planes[0, i] + planes[3, i]) / _NEUTRAL
        if grey == grey:
            terms[0, i], terms[1, i], terms[2, i] = ONE, grey, grey * grey
        else:
            for plane in range(6):
                planes[plane, i] = ZERO
    shared = ours = theirs = apart = 0.0
    for plane in range(1, 3):
        gap = planes[plane] - planes[3 + plane]
        apart += dot(gap, gap)
        for row in (plane, 3 + plane):
            for i in range(planes.shape[1]):
                terms[3, i] = planes[row, i]
            weights = least_squares(terms, 1e-5)
            for term in range(3):
                for i in range(planes.shape[1]):
                    planes[row, i] -= np.float32(weights[term]) * terms[term, i]
        shared += dot(planes[plane], planes[3 + plane])
        ours += dot(planes[plane], planes[plane])
        theirs += dot(planes[3 + plane], planes[3 + plane])
    # With the variance of rounding, so that pictures without colour have no correlation.
    cells = max(dot(terms[0], terms[0]), ONE)
    return shared / np.sqrt((ours + cells / 6) * (theirs + cells / 6)), np.sqrt(apart / cells)
