"""Decode clips into reels."""

from collections.abc import Iterator, Sequence
from functools import partial

import polars as pl

from datakit import media
from datakit.lineage.clips.footage import Reel, kept_frames, reel_of_shrunk
from datakit.lineage.images.pictures import shrunk_size
from datakit.manifest import Manifest
from datakit.media.extracts import content_keys
from datakit.media.video.decoding import Decoded, decoded_frames
from datakit.media.video.frames import frame_count
from datakit.media.video.loading import map_clips
from datakit.scenes import descriptors as scenes


def _read(clip: media.Clip, in_colour: Sequence[int] = ()) -> tuple[Reel, list[Decoded]]:
    """Decode a clip once, for its reel and for the frames that scenes want `in_colour`."""
    kept, greys, coloured = kept_frames(frame_count(clip)), [], {}
    for decoded in decoded_frames(clip):
        display = decoded.display
        if decoded.number in kept:
            size = shrunk_size(display.width, display.height)
            greys.append(display.pixels(decoded.frame, size, grey=True))
        if decoded.number in in_colour:
            coloured[decoded.number] = decoded
    return reel_of_shrunk(greys), [coloured.get(number, decoded) for number in in_colour]


def read_reel(clip: media.Clip) -> Reel:
    return _read(clip)[0]


def _reel_and_scene(clip: media.Clip) -> tuple[Reel, pl.DataFrame]:
    reel, frames = _read(clip, scenes.frames_to_describe(clip))
    return reel, scenes.describe_frames([frame.pixels(scenes.READ_SIDE) for frame in frames])


def read_reels(manifest: Manifest) -> Iterator[Reel]:
    """Read each clip's reel. With a cache, describe its scene too, so that it is decoded once."""
    read, known = partial(map_clips, manifest, description="Reading clips"), scenes.clip_cache()
    if not known.is_kept:
        yield from read(read_reel)
        return
    keys = content_keys(manifest.samples)
    for row, (reel, scene) in enumerate(read(_reel_and_scene)):
        known.keep(keys[row : row + 1], scene)
        yield reel
