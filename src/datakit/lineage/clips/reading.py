"""Decode clips into reels, and from the same frames take what scenes and baselines want."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING

import polars as pl

from datakit import media
from datakit.lineage.clips.footage import Reel, kept_frames, reel_of_shrunk
from datakit.lineage.images.pictures import shrunk_size
from datakit.manifest import Manifest
from datakit.media.extracts import READ_SIDE, SQUARES, Harvest, content_keys, unread_extracts
from datakit.media.loading import small_picture
from datakit.media.video.watching import watching
from datakit.scenes import descriptors as scenes

if TYPE_CHECKING:
    from datakit.media.video.decoding import Decoded


@dataclass(frozen=True)
class _Reader:
    """Makes a clip's reel. If asked, it describes the scene too, and takes a baseline's square."""

    scene: bool = False
    square: bool = False

    def __call__(
        self, clip: media.Clip, frames: Iterator["Decoded"]
    ) -> tuple[Reel, pl.DataFrame | None, Harvest | None]:
        from datakit.media.video.frames import frame_count

        kept, numbers = kept_frames(frame_count(clip)), scenes.frames_to_describe(clip)
        greys, whole, size = [], {}, None
        for decoded in frames:
            display = decoded.display
            if decoded.number in kept:
                size = size or shrunk_size(display.width, display.height)
                greys.append(display.pixels(decoded.frame, size, grey=True))
            if decoded.number in numbers:
                whole[decoded.number] = decoded
        shown, scene, square = [whole.get(number, decoded) for number in numbers], None, None
        if self.scene:
            scene = scenes.describe_frames([frame.pixels(scenes.READ_SIDE) for frame in shown])
        if self.square:
            middle = shown[len(shown) // 2].pixels
            square = Harvest.of([SQUARES], {0: small_picture(middle(READ_SIDE), READ_SIDE, middle)})
        return reel_of_shrunk(greys), scene, square


def keeping_reels() -> AbstractContextManager[None]:
    """Make the reels of the clips that this block ingests, so that linking decodes none again."""
    return watching(_Reader(scene=True, square=SQUARES in unread_extracts()))


def read_reel(clip: media.Clip) -> Reel:
    from datakit.media.video.decoding import decoded_frames

    return _Reader()(clip, decoded_frames(clip))[0]


def read_reels(manifest: Manifest) -> Iterator[Reel]:
    """Read each clip's reel, and cache what later steps want of the same frames."""
    from datakit.media.video.loading import watch_clips

    known, keys = scenes.clip_cache(), content_keys(manifest.samples)
    reader = _Reader(scene=known.is_kept, square=SQUARES in unread_extracts())
    for row, (reel, scene, square) in enumerate(watch_clips(manifest, reader)):
        if scene is not None:
            known.keep(keys[row : row + 1], scene)
        if square is not None:
            square.keep(manifest.samples[row])
        yield reel
