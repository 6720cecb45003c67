"""Show why two clips were linked."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from datakit import media
from datakit.lineage.clips.footage import read_reel
from datakit.lineage.clips.motion import agreement
from datakit.lineage.poses import composed, inverted


def same_moment(
    first: media.Clip, second: media.Clip, pose: Sequence[float], *, max_side: int | None = None
) -> list[Image.Image]:
    """A frame of each, at the moment where they agree least. `pose` is their link's."""
    ours, theirs = read_reel(first), read_reel(second)
    onward = composed(inverted(theirs.window), composed(np.reshape(pose, (2, 3)), ours.window))
    found = agreement(ours.miniatures, theirs.miniatures, onward)
    images = []
    for clip, reel, at in ((first, ours, found.far_first), (second, theirs, found.far_second)):
        number = media.even_numbers(media.frame_count(clip), len(reel.miniatures))[at]
        images.append(Image.fromarray(media.frames_at(clip, [number], max_side=max_side)[0]))
    return images
