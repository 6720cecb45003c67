"""Bukva's edits of a training clip. One draw serves all its frames."""

import numpy as np

from datakit.baselines.arrays import Pixels
from datakit.baselines.video.backbones import padded

# Of the shorter side, as in Temporal Segment Networks.
_CROP_SCALES = (1, 0.875, 0.75, 0.66)


def edited(frames: Pixels, size: int, random: np.random.Generator, *, mirror: bool) -> Pixels:
    """Cropped to a square or else padded to one, never stretched, and mirrored half the time."""
    if random.random() < 0.5:
        height, width = frames.shape[1:3]
        side = max(1, round(min(height, width) * random.choice(_CROP_SCALES)))
        top, left = random.integers([height - side + 1, width - side + 1])
        frames = frames[:, top : top + side, left : left + side]
    squares = padded(frames, size)
    return squares[:, :, ::-1] if mirror and random.random() < 0.5 else squares
