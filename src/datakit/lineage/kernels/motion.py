"""Which frames two clips share, and whether they move alike in them.

Two takes against one wall agree in nearly every pixel, so all that stands still is taken away.
What is left agrees in a copy, and does not when a person merely does the same thing again.
Each clip is given as a row of cells for each frame, on one grid with the other.
"""

import numpy as np

from datakit.lineage.arrays import Doubles, Floats, Integers
from datakit.lineage.kernels.compiling import dot, kernel
from datakit.lineage.kernels.grids import ZERO

# Motion of less variance than this, in grey levels, is the rounding of a still clip's mean.
_STILL = 1e-4


@kernel
def _mean(frames: Floats, rows: Integers) -> Floats:
    mean, share = np.zeros(frames.shape[1], np.float32), np.float32(1 / len(rows))
    for row in rows:
        for i in range(len(mean)):
            mean[i] += share * frames[row, i]
    return mean


@kernel
def _run(start: int, stop: int) -> Integers:
    """`np.arange`, which is slow to compile."""
    numbers = np.empty(stop - start, np.int64)
    for i in range(len(numbers)):
        numbers[i] = start + i
    return numbers


@kernel
def _level_and_contrast(cells: Floats) -> tuple[float, float]:
    total = squares = 0.0
    for cell in cells:
        total, squares = total + cell, squares + np.float64(cell) ** 2
    level = total / len(cells)
    return level, np.sqrt(max(squares / len(cells) - level**2, 1e-6))


@kernel
def _take_away(scene: Floats, frames: Floats, gain: float, offset: float) -> None:
    for k in range(len(frames)):
        for i in range(len(scene)):
            frames[k, i] = frames[k, i] * np.float32(gain) + np.float32(offset) - scene[i]


@kernel
def _nearest(
    distances: Doubles, ours: Floats, theirs: Floats, shift: Floats
) -> tuple[Integers, Doubles]:
    """Each frame's nearest in the other clip and its distance, once `shift` is added to theirs.

    Their frames are numbered on from ours.
    """
    count, size = len(ours), dot(shift, shift)
    nearest = np.empty(count + len(theirs), np.int64)
    least, extra = np.empty(len(nearest)), np.empty(len(nearest))
    for k in range(len(nearest)):
        least[k] = np.inf
        extra[k] = (
            size - 2 * dot(ours[k], shift) if k < count else 2 * dot(theirs[k - count], shift)
        )
    for i in range(count):
        for j in range(count, len(nearest)):
            distance = distances[i, j - count] + extra[i] + extra[j]
            if distance < least[i]:
                least[i], nearest[i] = distance, j
            if distance < least[j]:
                least[j], nearest[j] = distance, i
    return nearest, least


@kernel
def _mutual(nearest: Integers, count: int) -> tuple[Integers, Integers]:
    """Our frames and theirs that are each other's nearest."""
    rows, columns, found = np.empty(count, np.int64), np.empty(count, np.int64), 0
    for i in range(count):
        rows[found], columns[found] = i, nearest[i] - count
        found += nearest[nearest[i]] == i
    return rows[:found], columns[:found]


@kernel
def _paired(ours: Floats, theirs: Floats) -> tuple[Integers, Doubles]:
    """Find the `_nearest` frames, whatever their brightness and contrast. It changes both clips."""
    count, none = len(ours), np.int64(0)
    scene, their_rows = _mean(ours, _run(none, count)), _run(none, len(theirs))
    level, contrast = _level_and_contrast(scene)
    their_level, their_contrast = _level_and_contrast(_mean(theirs, their_rows))
    gain = contrast / their_contrast
    _take_away(scene, ours, 1.0, 0.0)
    _take_away(scene, theirs, gain, level - gain * their_level)

    distances = np.empty((count, len(theirs)))
    for j in range(len(theirs)):
        distances[0, j] = dot(theirs[j], theirs[j])
    for i in range(count - 1, -1, -1):
        square = np.float64(dot(ours[i], ours[i]))
        for j in range(len(theirs)):
            distances[i, j] = square + distances[0, j] - 2 * dot(ours[i], theirs[j])

    # A caption or another tone curve is the same in all frames, and must not choose among them.
    # It is guessed from no difference at all, and from that of the two clips' means.
    lowest = np.inf
    for guess in range(2):
        shift = _mean(theirs, their_rows)
        for i in range(len(shift)):
            shift[i] = -shift[i] if guess else ZERO
        rows, columns = _mutual(_nearest(distances, ours, theirs, shift)[0], count)
        shift, their_mean = _mean(ours, rows), _mean(theirs, columns)
        for i in range(len(shift)):
            shift[i] -= their_mean[i]
        nearest, least = _nearest(distances, ours, theirs, shift)
        forth = back = 0.0
        for k in range(len(least)):
            forth += least[k] / count if k < count else 0.0
            back += 0.0 if k < count else least[k] / len(theirs)
        if not guess or min(forth, back) < lowest:
            lowest, best = min(forth, back), (nearest, least)
    return best


@kernel
def _mismatch(
    ours: Floats, theirs: Floats, rows: Integers, columns: Integers
) -> tuple[float, float]:
    """The share of their motion on which these frames differ, and the greater motion's variance."""
    scene, their_scene = _mean(ours, rows), _mean(theirs, columns)
    moved, their_moved = np.empty(len(scene), np.float32), np.empty(len(scene), np.float32)
    first = second = both = 0.0
    for k in range(len(rows)):
        row, column = rows[k], columns[k]
        for i in range(len(scene)):
            moved[i], their_moved[i] = ours[row, i] - scene[i], theirs[column, i] - their_scene[i]
        first, second = first + dot(moved, moved), second + dot(their_moved, their_moved)
        both += dot(moved, their_moved)
    cells = len(rows) * len(scene)
    moves = min(first, second) > _STILL * cells
    mismatch = 1 - max(both, 0.0) ** 2 / (first * second) if moves else 1.0
    return mismatch, max(first, second) / cells


@kernel
def agree(ours: Floats, theirs: Floats, detail: Floats, their_detail: Floats, out: Doubles) -> None:
    """Pair off two clips' frames, and put the `Agreement` of their detail in `out`."""
    count = len(ours)
    nearest, least = _paired(ours, theirs)
    rows, columns = _mutual(nearest, count)
    low = high = columns[0]
    for column in columns:
        low, high = min(low, column), max(high, column)
    out[2] = len(rows)
    out[3] = max((rows[-1] + 1 - rows[0]) / count, (high + 1 - low) / len(theirs))
    # After a change of rate, only one of the clips has all its frames in the other.
    for start, stop in ((rows[0], rows[-1] + 1), (count + low, count + high + 1)):
        rows, columns, close, far = _run(start, stop), _run(start, stop), start, start
        for k in range(start, stop):
            rows[k - start], columns[k - start] = min(k, nearest[k]), max(k, nearest[k]) - count
            close, far = (
                k if least[k] < least[close] else close,
                k if least[k] >= least[far] else far,
            )
        mismatch, motion = _mismatch(detail, their_detail, rows, columns)
        if start < count or mismatch < out[0]:
            out[0], out[1] = mismatch, motion
            out[4], out[5] = rows[close - start], columns[close - start]
            out[6], out[7] = rows[far - start], columns[far - start]
