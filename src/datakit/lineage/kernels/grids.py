"""Grids: float images inside a ring of NaN, with NaN too where the picture is painted over.

A pose is a 2×3 affine map from one picture's frame to another's. A frame runs from -1 to 1 on
both axes, whatever the picture's size, so one pose serves every resolution.
"""

import numpy as np

from datakit.lineage.arrays import Bytes, Doubles, Floats, Integers
from datakit.lineage.kernels.compiling import dot, kernel

# The grey level that stands for a painted-over pixel in a stored picture.
HIDDEN = 0

ZERO, HALF, ONE = np.float32(0), np.float32(0.5), np.float32(1)
NAN = np.float32(np.nan)


@kernel
def picture_at(pixels: Bytes, layout: Integers, row: int) -> Bytes:
    """One picture of many that are stored end to end. `layout` holds start, height and width."""
    start, height, width = layout[row, 0], layout[row, 1], layout[row, 2]
    return pixels[start : start + height * width].reshape(height, width)


@kernel
def blank_grid(height: int, width: int) -> Floats:
    grid = np.empty((height + 2, width + 2), np.float32)
    cells = grid.reshape(grid.size)
    for i in range(cells.size):
        cells[i] = NAN
    return grid


@kernel
def _shrunk_rows(values: Floats, height: int) -> Floats:
    """Average rows by area down to `height` of them, and transpose."""
    given, width = values.shape
    step = given / height
    shrunk = np.empty((width, height), np.float32)
    total = np.empty(width, np.float32)
    for y in range(height):
        start, stop = y * step, (y + 1) * step
        for x in range(width):
            total[x] = ZERO
        for row in range(int(start + 1e-6), min(int(stop - 1e-6) + 1, given)):
            share = np.float32((min(stop, row + 1) - max(start, row)) / step)
            for x in range(width):
                total[x] += share * values[row, x]
        for x in range(width):
            shrunk[x, y] = total[x]
    return shrunk


@kernel
def _shown(picture: Bytes, height: int, width: int) -> Floats:
    """The share of each cell that is not hidden."""
    shown = np.empty(picture.shape, np.float32)
    flat, into = picture.reshape(picture.size), shown.reshape(picture.size)
    for i in range(picture.size):
        into[i] = ZERO if flat[i] == HIDDEN else ONE
    return _shrunk_rows(_shrunk_rows(shown, height), width)


@kernel
def grid_of(picture: Bytes, height: int, width: int) -> Floats:
    """The picture averaged down to this size. A cell that is mostly hidden is NaN."""
    grid, values = blank_grid(height, width), np.empty(picture.shape, np.float32)
    flat, into = picture.reshape(picture.size), values.reshape(picture.size)
    is_masked = False
    for i in range(picture.size):
        into[i] = flat[i]
        is_masked |= flat[i] == HIDDEN
    if picture.shape != (height, width):
        values = _shrunk_rows(_shrunk_rows(values, height), width)
    for y in range(height):
        for x in range(width):
            grid[y + 1, x + 1] = values[y, x]
    if is_masked:
        shown = _shown(picture, height, width)
        for y in range(height):
            for x in range(width):
                grid[y + 1, x + 1] = values[y, x] / shown[y, x] if shown[y, x] > 0.6 else NAN
    return grid


@kernel
def warp(source: Floats, pose: Doubles, out: Floats, phases: Floats) -> None:
    """Fill `out` from `source` through `pose`, bilinearly.

    `phases` receives t(1 - t) on each axis, t being the offset between source pixels: how much
    the interpolation blurred each cell. The loops are apart so that the compiler vectorises them.
    """
    height, width = out.shape[0] - 2, out.shape[1] - 2
    rows, columns = source.shape[0] - 2, source.shape[1] - 2
    cells, flat, stride = source.reshape(source.size), out.reshape(out.size), np.int32(columns + 2)
    step_x, step_y = np.float32(pose[0, 0] * columns / width), np.float32(pose[1, 0] * rows / width)
    last_x, last_y = np.float32(columns + 0.5), np.float32(rows + 0.5)
    for i in range(out.size):
        phases[0, i] = phases[1, i] = ZERO
    for y in range(height):
        u, v = 1 / width - 1, (2 * y + 1) / height - 1
        x0 = np.float32((pose[0, 0] * u + pose[0, 1] * v + pose[0, 2] + 1) * columns / 2 + 0.5)
        y0 = np.float32((pose[1, 0] * u + pose[1, 1] * v + pose[1, 2] + 1) * rows / 2 + 0.5)
        for x in range(width):
            to, along = np.uint64((y + 1) * (width + 2) + 1 + x), np.float32(np.int32(x))
            phases[0, to], phases[1, to] = x0 + step_x * along, y0 + step_y * along
    corners = np.empty(out.size, np.uint32)
    for i in range(out.size):
        # Clamped into the ring, where a NaN pose lands too, and so does the ring of `out`.
        across = min(phases[0, i], last_x) if phases[0, i] > ZERO else ZERO
        down = min(phases[1, i], last_y) if phases[1, i] > ZERO else ZERO
        left, top = np.int32(across), np.int32(down)
        phases[0, i], phases[1, i] = across - np.float32(left), down - np.float32(top)
        corners[i] = top * stride + left
    one, row = np.uint64(1), np.uint64(stride)
    for i in range(out.size):
        at, tx = np.uint64(corners[i]), phases[0, i]
        upper = cells[at] + tx * (cells[at + one] - cells[at])
        lower = cells[at + row] + tx * (cells[at + row + one] - cells[at + row])
        flat[i] = upper + phases[1, i] * (lower - upper)
    for axis in range(2):
        for i in range(out.size):
            phases[axis, i] *= ONE - phases[axis, i]


@kernel
def curvature(cells: Floats, step: int, out: Floats) -> None:
    """Second differences between cells `step` apart. A NaN neighbour counts as the cell itself."""
    count = cells.size - 2 * step
    before, middle, after, into = cells[:count], cells[step:], cells[2 * step :], out[step:]
    for i in range(count):
        back, ahead = before[i] - middle[i], after[i] - middle[i]
        into[i] = (back if back == back else ZERO) + (ahead if ahead == ahead else ZERO)


@kernel
def blur(cells: Floats, stride: int, times: int) -> None:
    """Blur a flattened grid in place by 1-2-1 on both axes, keeping its NaNs where they are."""
    bend = np.zeros(cells.size, np.float32)
    for turn in range(2 * times):
        curvature(cells, 1 if turn % 2 else stride, bend)
        for i in range(cells.size):
            cells[i] += np.float32(0.25) * bend[i]


@kernel
def frame_coordinates(height: int, width: int) -> Floats:
    """The frame's x and y at each cell of a flattened grid."""
    coordinates = np.empty((2, (height + 2) * (width + 2)), np.float32)
    across = np.empty(width + 2, np.float32)
    for x in range(width + 2):
        across[x] = (2 * x - 1) / width - 1
    for y in range(height + 2):
        down = (2 * y - 1) / height - 1
        for x in range(width + 2):
            at = np.uint64(y * (width + 2) + x)
            coordinates[0, at], coordinates[1, at] = across[x], down
    return coordinates


@kernel
def inverse(pose: Doubles) -> Doubles:
    scale = 1 / (pose[0, 0] * pose[1, 1] - pose[0, 1] * pose[1, 0])
    back = np.empty((2, 3))
    back[0, 0], back[0, 1] = pose[1, 1] * scale, -pose[0, 1] * scale
    back[1, 0], back[1, 1] = -pose[1, 0] * scale, pose[0, 0] * scale
    for row in range(2):
        back[row, 2] = -back[row, 0] * pose[0, 2] - back[row, 1] * pose[1, 2]
    return back


@kernel
def least_squares(terms: Floats, damping: float) -> Doubles:
    """The weights of all other rows of `terms` whose sum comes closest to the last row."""
    count = len(terms) - 1
    normal = np.empty((count, count + 1))
    for i in range(count):
        for j in range(i, count + 1):
            normal[i, j] = dot(terms[i], terms[j])
        normal[i, i] = normal[i, i] * (1 + damping) + 1e-3
    # Gaussian elimination on the upper triangle: BLAS costs more to call than this does to run.
    for i in range(count):
        for j in range(i + 1, count):
            factor = normal[i, j] / normal[i, i]
            for k in range(np.uint64(j), np.uint64(count + 1)):
                normal[j, k] -= factor * normal[i, k]
    weights = np.empty(count)
    for i in range(count - 1, -1, -1):
        rest = normal[i, count]
        for j in range(i + 1, count):
            rest -= normal[i, j] * weights[j]
        weights[i] = rest / normal[i, i]
    return weights
