"""Find where a clip's footage starts and ends, between title cards, blank frames and fades.

A publisher gives the same ones to every clip. Their change of picture is far larger than any
motion in the footage, so different takes would seem to move alike.
"""

import numpy as np

from datakit.lineage.arrays import Bytes, Doubles

# Grey levels by which compression may change a cell of a still thumbnail.
_NOISE = 3
_MIN_MOVING = 5
# Correlations with the scene: most frames of a steady shot reach the first, and no card the second.
_STEADY, _HIDDEN = 0.7, 0.5
# A fade starts below the first share of the scene's contrast, and gains the second with each frame.
_FAINT, _FADE = 0.8, 0.01


def between_titles(thumbnails: Bytes) -> range:
    """The frames of a steady shot without the titles at its ends, or else all frames."""
    frames, whole = thumbnails.reshape(len(thumbnails), -1).astype(float), range(len(thumbnails))
    moving = np.flatnonzero(np.abs(np.diff(frames, axis=0)).max(axis=1) > _NOISE) + 1
    if len(moving) < _MIN_MOVING:
        return whole
    frames -= frames.mean(axis=1, keepdims=True)
    # A card may last longer than the footage, but it stands still.
    scene = np.median(frames[moving], axis=0)
    size, overlap = np.square(scene).sum() + 1, (frames * scene).sum(axis=1)
    likeness = overlap / np.sqrt(size * (np.square(frames).sum(axis=1) + 1))
    if np.median(likeness[moving]) < _STEADY:
        return whole
    start, end = (_title(frames[::way], likeness[::way], overlap[::way] / size) for way in (1, -1))
    shot = range(start, len(frames) - end)
    return shot if np.isin(moving, shot).sum() >= _MIN_MOVING else whole


def _title(frames: Doubles, likeness: Doubles, contrast: Doubles) -> int:
    """Count the opening frames that are a still card or blank, and those of the fade after."""
    card = int(np.argmax(likeness >= _HIDDEN))
    if card:
        changes = np.abs(frames[:card] - np.median(frames[:card], axis=0)).max(axis=1)
        # Another shot moves, and a copy may have been cut from it.
        if np.median(changes) > 2 * _NOISE:
            return 0
    fade = int(np.argmax(np.diff(contrast[card:], append=0) < _FADE))
    return card + fade if contrast[card] < _FAINT * contrast[card + fade] else card
