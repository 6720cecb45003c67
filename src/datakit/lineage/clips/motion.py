"""Which frames two aligned clips share, and whether they move alike in them.

Two takes against one wall agree in nearly every pixel, so all that stands still is taken away.
What is left agrees in a copy, and does not when a person merely does the same thing again.
The sums are in doubles, so that a processor's own order of adding never shows in a stored score.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from datakit import media
from datakit.lineage.affine import composed, inverted
from datakit.lineage.arrays import Bytes, Doubles
from datakit.lineage.clips.footage import SIDE
from datakit.lineage.images.candidates import mutually_nearest
from datakit.lineage.kernels.frames import shared_cells

# The share of the grid that both clips must show.
_MIN_SHOWN = 100 / 1024
# A rough look takes no more than this many frames of the shorter clip.
_ROUGH_FRAMES = 16


class Agreement(NamedTuple):
    """How two clips agree over their shared stretch, which is at most `cover` of either.

    `mismatch` is the share of the edges' motion on which they differ, and `shared` counts frames
    that are each other's nearest. The closest and the farthest pair of frames follow.
    """

    mismatch: float = 1.0
    shared: int = 0
    cover: float = 0.0
    close_first: int = 0
    close_second: int = 0
    far_first: int = 0
    far_second: int = 0


def agreement(first: Bytes, second: Bytes, pose: Doubles) -> Agreement:
    """Measure how alike two clips move. `pose` leads from the first's frame to the second's."""
    soft, edges = _on_one_grid(first, second, pose)
    if soft[0].shape[1] < _MIN_SHOWN * first[0].size / 4:
        return Agreement()
    distances = _distances(*soft)
    mutual = mutually_nearest(distances)
    rows, columns = (np.arange(side.min(), side.max() + 1) for side in mutual)
    # After a change of rate, only one of the clips has all its frames in the other.
    readings = (rows, distances[rows].argmin(axis=1)), (distances.argmin(axis=0)[columns], columns)
    mismatches = [_mismatch(edges[0][rows], edges[1][columns]) for rows, columns in readings]
    cover = max(len(rows) / len(first), len(columns) / len(second))
    rows, columns = readings[int(np.argmin(mismatches))]
    ranked = distances[rows, columns].argsort(kind="stable")
    close, far = ranked[0], ranked[-1]
    pairs = map(int, (rows[close], columns[close], rows[far], columns[far]))
    return Agreement(min(mismatches), len(mutual[0]), cover, *pairs)


def rough_agreement(first: Bytes, second: Bytes, pose: Doubles) -> Agreement:
    """Measure the `agreement` at half the resolution, and on some of the shorter clip's frames."""
    step = -(-min(len(first), len(second)) // _ROUGH_FRAMES)
    ours, theirs = (step, 1) if len(first) <= len(second) else (1, step)
    found = agreement(_halved(first[::ours]), _halved(second[::theirs]), pose)
    return found._replace(
        close_first=found.close_first * ours,
        close_second=found.close_second * theirs,
        far_first=found.far_first * ours,
        far_second=found.far_second * theirs,
    )


def _halved(frames: Bytes) -> Bytes:
    strip = cv2.resize(frames.reshape(-1, SIDE), None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return np.asarray(strip, np.uint8).reshape(-1, SIDE // 2, SIDE // 2)


def _on_one_grid(first: Bytes, second: Bytes, pose: Doubles) -> list[tuple[Doubles, Doubles]]:
    """The cells that both clips show on the grid of the closer crop, and then their edges."""
    if abs(pose[0, 0] * pose[1, 1] - pose[0, 1] * pose[1, 0]) > 1.01:
        return [(ours, theirs) for theirs, ours in _on_one_grid(second, first, inverted(pose))]
    both = shared_cells(first, second, np.array(pose, order="C"))
    return [(each[: len(first)], each[len(first) :]) for each in both]


def _distances(ours: Doubles, theirs: Doubles) -> Doubles:
    """Measure the distance between each two frames, whatever their brightness and contrast."""
    scene, their_scene = ours.mean(axis=0), theirs.mean(axis=0)
    gain = scene.std() / max(their_scene.std(), 1e-3)
    ours, theirs = ours - scene, (theirs - their_scene.mean()) * gain + scene.mean() - scene

    squares = [np.einsum("ij,ij->i", frames, frames) for frames in (ours, theirs)]
    unshifted = squares[0][:, None] + squares[1] - 2 * (ours @ theirs.T)

    def between(shift: Doubles) -> Doubles:
        """The squared distances once `shift` is added to each of their frames."""
        return np.asarray(
            unshifted + (2 * (theirs @ shift) + shift @ shift) - 2 * (ours @ shift)[:, None]
        )

    # A caption or another tone curve is the same in all frames, and must not choose among them.
    guesses = []
    for start in (unshifted, between(-theirs.mean(axis=0))):
        rows, columns = mutually_nearest(start)
        guesses.append(between((ours[rows] - theirs[columns]).mean(axis=0)))
    return min(guesses, key=lambda d: min(d.min(axis=0).mean(), d.min(axis=1).mean()))


def _mismatch(ours: Doubles, theirs: Doubles) -> float:
    ours, theirs = ours - ours.mean(axis=0), theirs - theirs.mean(axis=0)
    both = float(np.vdot(ours, ours)) * float(np.vdot(theirs, theirs))
    return 1 - max(float(np.vdot(ours, theirs)), 0) ** 2 / both if both else 1.0


def matching_frames(
    first: media.Clip, second: media.Clip, pose: Sequence[float], *, closest: bool
) -> list[int]:
    """The number of a frame in each of two linked clips: where they agree most, or else least."""
    from datakit.lineage.clips.reading import read_reel
    from datakit.media.video.frames import even_numbers, frame_count

    ours, theirs = read_reel(first), read_reel(second)
    onward = composed(inverted(theirs.window), composed(np.reshape(pose, (2, 3)), ours.window))
    found = agreement(ours.miniatures, theirs.miniatures, onward)
    close, far = (found.close_first, found.close_second), (found.far_first, found.far_second)
    return [
        even_numbers(frame_count(clip), len(reel.miniatures))[at]
        for clip, reel, at in zip(
            (first, second), (ours, theirs), close if closest else far, strict=True
        )
    ]


def same_moment(
    first: media.Clip, second: media.Clip, pose: Sequence[float], *, max_side: int | None = None
) -> list[Image.Image]:
    """Take a frame of each of two linked clips, at the moment where they agree least."""
    from datakit.media.video.frames import frames_at

    numbers = matching_frames(first, second, pose, closest=False)
    return [
        Image.fromarray(frames_at(clip, [number], max_side=max_side)[0])
        for clip, number in zip((first, second), numbers, strict=True)
    ]
