"""Measure the residual: what one grid, once aligned, re-toned and blurred, leaves of another."""

import numpy as np

from datakit.lineage.arrays import Doubles, Floats
from datakit.lineage.kernels.compiling import kernel
from datakit.lineage.kernels.grids import (
    HALF,
    NAN,
    ONE,
    ZERO,
    blank_grid,
    blur,
    curvature,
    frame_coordinates,
    least_squares,
    warp,
)

# mismatch: the share of detail left unexplained, noise aside, each textured block counting alike.
# worst: that share in the worst block. textured: how many cells hold detail.
# residual, noise, detail: variances in grey levels, of the error, of its white part, of the edges.
# misfit: the size of the error as best tells two parents of one child apart.
# motion: the share of the error that shifting each part of the picture by itself would remove.
MEASURES = ("mismatch", "worst", "textured", "residual", "noise", "detail", "misfit", "motion")
# On a grid with fewer cells, resampling errs much as motion does, and motion is given as 0.
_MOTION_CELLS = 1200

_TERMS = 17
_DARKEST, _BRIGHTEST = np.float32(1), np.float32(255)
_BLOCKS = 7
_JITTER = np.float32(0.25)


@kernel
def _edit_terms(parent: Floats, phases: Floats, height: int, width: int) -> Floats:
    """Images whose weighted sum can be any tone curve, blur or slight shift of `parent`."""
    size, stride = parent.size, width + 2
    terms = np.zeros((_TERMS, size), np.float32)
    count = total = squares = ZERO
    for i in range(size):
        known = parent[i] == parent[i]
        value = parent[i] if known else ZERO
        count, total, squares = count + (ONE if known else ZERO), total + value, squares + value**2
    mean = total / count
    spread = np.sqrt(max(squares / count - mean * mean, ZERO))
    for i in range(size):
        terms[0, i], terms[1, i] = ONE, parent[i] - mean
    for i in range(size):
        terms[2, i] = min(terms[1, i] + spread, ZERO)
        terms[3, i] = max(terms[1, i], ZERO)
        terms[4, i] = max(terms[1, i] - spread, ZERO)
    soft = parent.copy()
    for term, times in ((5, 1), (6, 3)):
        blur(soft, stride, times)
        for i in range(size):
            terms[term, i] = soft[i] - parent[i]
    _add_motion_terms(parent, phases, frame_coordinates(height, width), stride, terms)
    return terms


@kernel
def _add_motion_terms(
    parent: Floats, phases: Floats, frame: Floats, stride: int, terms: Floats
) -> None:
    """Add each axis's terms: a blur, a shift, the interpolation's blur, a stretch, a shear."""
    size = parent.size
    for axis in range(2):
        step, at = stride if axis else 1, 7 + 5 * axis
        curvature(parent, step, terms[at])
        after, slope = parent[2 * step :], terms[at + 1, step:]
        for i in range(size - 2 * step):
            slope[i] = after[i] - parent[i]
        for i in range(size):
            terms[at + 2, i] = terms[at, i] * phases[axis, i]
        for along in range(2):
            for i in range(size):
                terms[at + 3 + along, i] = terms[at + 1, i] * frame[along, i]


@kernel
def _fit(terms: Floats, child: Floats, trust: Floats) -> Floats:
    """The weighted sum of `terms` that is closest to `child` where `trust` is high."""
    weighted = np.empty((_TERMS + 1, child.size), np.float32)
    for term in range(_TERMS + 1):
        values = terms[term] if term < _TERMS else child
        for i in range(child.size):
            weighted[term, i] = values[i] * trust[i] if trust[i] > ZERO else ZERO
    weights = least_squares(weighted, 1e-5)
    predicted = np.zeros(child.size, np.float32)
    for term in range(_TERMS):
        weight = np.float32(weights[term])
        for i in range(child.size):
            predicted[i] += weight * terms[term, i]
    return predicted


@kernel
def _predict(terms: Floats, child: Floats) -> Floats:
    """Fit twice: the second time without outliers, and without the cells that were clipped."""
    trust = np.empty(child.size, np.float32)
    for i in range(child.size):
        probe = child[i] + terms[1, i] + terms[8, i] + terms[13, i]
        trust[i] = ONE if probe == probe else ZERO
    predicted = _fit(terms, child, trust)
    count = squares = worst = ZERO
    for i in range(child.size):
        error = (child[i] - predicted[i]) ** 2 if trust[i] > ZERO else ZERO
        count, squares = count + trust[i], squares + error
    leniency = ONE / (np.float32(9) * (squares / count + ONE))
    for i in range(child.size):
        error = (child[i] - predicted[i]) ** 2 if trust[i] > ZERO else ZERO
        clipped = (child[i] >= _BRIGHTEST) & (predicted[i] > _BRIGHTEST - np.float32(4))
        trust[i] *= np.float32(0.03) if clipped else ONE / (ONE + error * leniency)
        worst += ONE if ZERO < trust[i] < np.float32(0.3) else ZERO
    if worst > 0:
        predicted = _fit(terms, child, trust)
    for i in range(child.size):
        value = min(max(predicted[i], _DARKEST), _BRIGHTEST)
        predicted[i] = value if trust[i] > ZERO else NAN
    return predicted


@kernel
def _remove_resizing(error: Floats, term: Floats, width: int, axis: int) -> None:
    """Take from each column (or row) of `error` its best multiple of `term`.

    Resizing shifts and blurs each column and each row by its own small amount.
    """
    rows = error.size // width
    errors, terms = error.reshape(rows, width), term.reshape(rows, width)
    shared, own = np.zeros((2, max(rows, width)), np.float32)
    for y in range(rows):
        for x in range(width):
            product = errors[y, x] * terms[y, x]
            known, line = product == product, y if axis else x
            shared[line] += product if known else ZERO
            own[line] += terms[y, x] ** 2 if known else ZERO
    for line in range(len(shared)):
        shared[line] = min(max(shared[line] / (own[line] + ONE), -_JITTER), _JITTER)
    for y in range(rows):
        for x in range(width):
            errors[y, x] -= shared[y if axis else x] * terms[y, x]


@kernel
def edge_energy(cells: Floats, stride: int) -> Floats:
    """Measure each cell's squared Sobel slope, and its squared checkerboard response.

    Both are scaled so that white noise of variance 1 gives 1. Pictures have little of the
    second, so it measures the noise that must be taken from the first.
    """
    energy = np.full((2, cells.size), NAN, np.float32)
    one, row, two = np.uint64(1), np.uint64(stride), np.float32(2)
    for i in range(row + one, np.uint64(cells.size - stride - 1)):
        a, b, c = cells[i - row - one], cells[i - row], cells[i - row + one]
        d, e, f = cells[i - one], cells[i], cells[i + one]
        g, h, k = cells[i + row - one], cells[i + row], cells[i + row + one]
        across, down = c - a + two * (f - d) + k - g, g - a + two * (h - b) + k - c
        checkers = a + c + g + k - two * (b + d + f + h) + two * two * e
        energy[0, i] = (across * across + down * down) / np.float32(24)
        energy[1, i] = checkers * checkers / np.float32(36)
    return energy


@kernel
def _block_means(predicted: Floats, error: Floats, stride: int) -> Floats:
    """Give each block's cell count, and mean detail, error slope, error checkers and error²."""
    shared, wrong = edge_energy(predicted, stride), edge_energy(error, stride)
    rows, blocks = error.size // stride, np.zeros((5, _BLOCKS * _BLOCKS), np.float32)
    for y in range(2, rows - 2):
        band = (y - 2) * _BLOCKS // (rows - 4) * _BLOCKS
        for column in range(_BLOCKS):
            start = y * stride + 2 + column * (stride - 4) // _BLOCKS
            for i in range(start, y * stride + 2 + (column + 1) * (stride - 4) // _BLOCKS):
                if wrong[1, i] == wrong[1, i]:
                    blocks[0, band + column] += ONE
                    blocks[1, band + column] += shared[0, i]
                    blocks[2, band + column] += wrong[0, i]
                    blocks[3, band + column] += wrong[1, i]
                    blocks[4, band + column] += error[i] ** 2
    for measure in range(1, 5):
        for block in range(_BLOCKS * _BLOCKS):
            blocks[measure, block] /= max(blocks[0, block], ONE)
    return blocks


@kernel
def _judge(blocks: Floats, out: Doubles) -> None:
    """Fill `out` with the measures named in `MEASURES`, from `_block_means`."""
    count = detail = checkers = log_checkers = residual = 0.0
    for block in range(blocks.shape[1]):
        cells = blocks[0, block]
        count, detail = count + cells, detail + cells * blocks[1, block]
        checkers += cells * blocks[3, block]
        log_checkers += cells * np.log(blocks[3, block] + 0.01)
        residual += cells * blocks[4, block]
    # Noise is everywhere, so the geometric mean sees it and not the errors that follow edges.
    noise = min(checkers / count, 1.2 * np.exp(log_checkers / count))
    floor = 0.25 * detail / count + 2 * noise + 4
    differing = textured = worst = 0.0
    for block in range(blocks.shape[1]):
        cells, unexplained = blocks[0, block], blocks[2, block] - noise
        present = blocks[1, block] + max(unexplained, 0.0)
        differing += cells * unexplained / (present + floor)
        textured += cells * present / (present + floor)
        worst = max(worst, unexplained / (present + floor) if cells >= 6 else 0.0)
    out[0], out[1], out[2] = differing / textured, worst, textured
    out[3], out[4], out[5] = residual / count, noise, detail / count


@kernel
def _misfit(error: Floats, stride: int) -> float:
    """Estimate the error's variance from the mean sizes of its coarse and its fine part.

    Resampling errs finely and at edges, and another photograph coarsely and everywhere.
    """
    smooth = error.copy()
    blur(smooth, stride, np.int64(1))
    count = coarse = fine = ZERO
    for i in range(error.size):
        known = error[i] == error[i]
        count += ONE if known else ZERO
        coarse += abs(smooth[i]) if known else ZERO
        fine += abs(error[i] - smooth[i]) if known else ZERO
    return float((coarse * coarse * fine) ** (2 / 3) / count**2)


@kernel
def _flow_sums(predicted: Floats, error: Floats, stride: int) -> Floats:
    """Give each block's cell count, and its sums of xx, xy, yy, xe, ye and ee.

    Here x and y are the slopes of the two pictures' mean, and e is the error.
    """
    rows, sums = error.size // stride, np.zeros((_BLOCKS, _BLOCKS, 7), np.float32)
    mean, one, row = predicted + HALF * error, np.uint64(1), np.uint64(stride)
    for line in range(2, rows - 2):
        for column in range(_BLOCKS):
            start = line * stride + 2 + column * (stride - 4) // _BLOCKS
            stop = line * stride + 2 + (column + 1) * (stride - 4) // _BLOCKS
            count = xx = xy = yy = xe = ye = ee = ZERO
            for i in range(np.uint64(start), np.uint64(stop)):
                x, y, e = mean[i + one] - mean[i - one], mean[i + row] - mean[i - row], error[i]
                if x + y + e == x + y + e:
                    count, xx, xy, yy = count + ONE, xx + x * x, xy + x * y, yy + y * y
                    xe, ye, ee = xe + x * e, ye + y * e, ee + e * e
            for k, value in enumerate((count, xx, xy, yy, xe, ye, ee)):
                sums[(line - 2) * _BLOCKS // (rows - 4), column, k] += value
    return sums


@kernel
def _motion(sums: Floats) -> float:
    """Fit a shift to each window of 2×2 blocks, and give the share of the error that goes.

    Noise, blur and JPEG err to both sides of an edge by turns. What moved errs to one side.
    """
    cells = slopes = removed = 0.0
    for y in range(_BLOCKS):
        for x in range(_BLOCKS):
            cells, slopes = cells + sums[y, x, 0], slopes + sums[y, x, 1] + sums[y, x, 3]
    window, error = np.empty(7), 1e-3
    for y in range(_BLOCKS - 1):
        for x in range(_BLOCKS - 1):
            for k in range(7):
                window[k] = sums[y, x, k] + sums[y, x + 1, k] + sums[y + 1, x, k]
                window[k] += sums[y + 1, x + 1, k]
            # Damped, since a flat window can be shifted to fit anything.
            damping = 0.1 * slopes / max(cells, 1.0) * window[0] + 1e-3
            xx, xy, yy = window[1] + damping, window[2], window[3] + damping
            xe, ye = window[4], window[5]
            removed += (yy * xe * xe - 2 * xy * xe * ye + xx * ye * ye) / (xx * yy - xy * xy)
            error += window[6] + 0.1 * window[0]
    return removed / error


@kernel
def explain(child: Floats, parent: Floats, pose: Doubles, out: Doubles) -> None:
    """Predict `child` from `parent` through `pose`, and fill `out` with the `MEASURES`."""
    height, width = child.shape[0] - 2, child.shape[1] - 2
    warped, phases = blank_grid(height, width), np.zeros((2, child.size), np.float32)
    warp(parent, pose, warped, phases)
    cells = child.reshape(child.size)
    terms = _edit_terms(warped.reshape(child.size), phases, height, width)
    predicted = _predict(terms, cells)
    error = np.empty(child.size, np.float32)
    for i in range(child.size):
        error[i] = cells[i] - predicted[i]
    out[6], out[7] = _misfit(error, width + 2), 0.0
    if height * width >= _MOTION_CELLS:
        out[7] = _motion(_flow_sums(predicted, error, width + 2))
    for axis in range(2):
        _remove_resizing(error, terms[8 + 5 * axis], width + 2, axis)
        _remove_resizing(error, terms[7 + 5 * axis], width + 2, axis)
    _judge(_block_means(predicted, error, width + 2), out)
