"""Derivatives of clips: one edit, with one strength, through all of a clip's frames."""

import hashlib
from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray
from PIL import Image

from datakit import media
from datakit.augment.archives import file_writer
from datakit.augment.edits import derive_copy
from datakit.augment.settings import AugmentSettings
from datakit.manifest import Manifest


def write_clip_derivatives(
    parents: Manifest, ids: list[str], archive: Path, settings: AugmentSettings
) -> pl.DataFrame:
    """Fill `archive` with each parent's copies, and return what is their own in their rows."""
    paths, transforms = [f"{name}.mp4" for name in ids], []
    with file_writer(archive) as add:
        made = media.map_clips(parents, partial(_copies, settings), description="Augmenting")
        for path, (data, transform) in zip(paths, chain.from_iterable(made), strict=True):
            add(path, data)
            transforms.append(transform)
    store = media.open_store(archive)
    signs = parents.samples.select("sign_start", "sign_end").rows()
    clips = [
        media.Clip(media.Video(store.member(path), path), sign=None if None in sign else sign)
        for path, sign in zip(
            paths, (s for s in signs for _ in range(settings.copies)), strict=True
        )
    ]
    described = media.describe_clips(clips).drop("problem")
    own = pl.DataFrame({"sample_id": ids, "path": paths, "transform": transforms})
    return described.hstack(own)


def _copies(settings: AugmentSettings, clip: media.Clip) -> list[tuple[bytes, str]]:
    first = Image.fromarray(media.frames_at(clip, [0])[0])
    name = hashlib.sha256(first.tobytes()).hexdigest()

    def edited(copy: int) -> Iterator[NDArray[np.uint8]]:
        for frame in media.read_frames(clip):
            image = Image.fromarray(frame.pixels)
            yield np.asarray(derive_copy(image, name, copy, settings, frame=frame.number + 1).image)

    return [
        (
            media.encode_clip(edited(copy), fps=media.frame_rate(clip)),
            derive_copy(first, name, copy, settings, frame=1).transform,
        )
        for copy in range(settings.copies)
    ]
