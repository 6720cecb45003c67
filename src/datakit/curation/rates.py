"""Clips at another frame rate, as new files in an archive."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from datakit import media
from datakit.augment import file_writer
from datakit.curation.funnel import Funnel
from datakit.curation.merging import free_root
from datakit.manifest import sample_ids

# 29.97 passes for 30: encoding it again would lose detail to gain one frame in a thousand.
_SAME_RATE = 0.002


def convert(funnel: Funnel, archive: Path, fps: float) -> bool:
    """Point the clips that are not at a steady `fps` to copies that are. False if none is."""
    is_off = ((pl.col("fps") / fps - 1).abs() > _SAME_RATE) | pl.col("variable_rate")
    clips = funnel.kept.filter(is_off).sort("media_root", "path", "span_start")
    if clips.is_empty():
        return False
    names = [f"{name}.mp4" for name in sample_ids(clips["sample_id"])]
    encoded = media.map_clips(
        funnel.manifest.with_samples(clips), partial(_at_rate, fps), description="Converting"
    )
    signs = []
    with file_writer(archive) as add:
        for name, (data, sign) in zip(names, encoded, strict=True):
            add(name, data)
            signs.append(sign)
    store, root = media.open_store(archive), free_root(funnel.manifest, "converted")
    videos = (media.Video(store.member(name), name) for name in names)
    described = media.describe_clips(
        [media.Clip(video, sign=sign) for video, sign in zip(videos, signs, strict=True)]
    )
    funnel.update(
        described.drop("problem").with_columns(
            clips["sample_id"],
            media_root=pl.lit(root),
            path=pl.Series(names),
            converted_from=clips.select(media.span_paths()).to_series(),
        )
    )
    funnel.manifest = funnel.manifest.with_media(archive, root=root)
    funnel.count("fps", f"Converted to {fps:g} fps: {clips.height:,}")
    return True


def _at_rate(fps: float, clip: media.Clip) -> tuple[bytes, tuple[int, int] | None]:
    """The clip as an MP4, and its sign interval there."""
    times = media.frame_times(clip.video)
    numbers = np.minimum(clip.start + np.arange(media.frame_count(clip) + 1), len(times) - 1)
    # Each frame fills the new frames from the one nearest its start up to that nearest its end.
    slots = np.floor((times[numbers] - times[numbers[0]]) * fps + 0.5 + 1e-6).astype(int)
    slots[-1] = max(slots[-1], 1)

    def frames() -> Iterator[NDArray[np.uint8]]:
        for frame, repeats in zip(media.read_frames(clip), np.diff(slots), strict=False):
            yield from [frame.pixels] * repeats

    sign = None
    if clip.sign:
        start = int(min(slots[clip.sign[0]], slots[-1] - 1))
        sign = start, max(int(slots[clip.sign[1]]), start + 1)
    return media.encode_clip(frames(), fps=fps), sign
