"""Made copies of the user's own clips, to measure the rules on."""

import zlib
from collections.abc import Iterator
from functools import partial

import numpy as np
import polars as pl
from PIL import Image

from datakit import media
from datakit.lineage.arrays import Bytes, Integers
from datakit.lineage.clips.footage import Footage, Reel, reel_of
from datakit.lineage.clips.pairing import find_copies
from datakit.lineage.forest import Forest
from datakit.lineage.pictures import READ_SIDE
from datakit.lineage.settings import CalibrateSettings
from datakit.manifest import Manifest, known_ids

# Editing and comparing a clip takes as long as several images do.
_IMAGES_A_CLIP = 8
_LONGEST = 150
_EDITS = ("re-encoded", "resized", "cropped", "mirrored", "trimmed", "slower rate")


def fewer(settings: CalibrateSettings) -> CalibrateSettings:
    return settings.model_copy(update={"images": max(settings.images // _IMAGES_A_CLIP, 2)})


def takes(samples: pl.DataFrame) -> pl.Series:
    """Groups to draw whole, since another take by one person is what a rule gets wrong."""
    person = pl.coalesce(known_ids("signer_id"), known_ids("recording_id"), pl.lit(""))
    return samples.select(person + "/" + pl.col("label").fill_null("")).to_series()


def _edited(frames: list[Bytes], edit: str, random: np.random.Generator) -> list[Bytes]:
    height, width = frames[0].shape
    share, offsets = random.uniform(0.7, 0.95), random.random(2)
    kept = max(round(share * len(frames)), 1)
    if edit == "resized":
        size = (max(round(width * share**2), 1), max(round(height * share**2), 1))
        return [np.asarray(Image.fromarray(frame).resize(size)) for frame in frames]
    if edit == "cropped":
        top, left = (offsets * (1 - share) * (height, width)).astype(int)
        return [
            f[top : top + round(share * height), left : left + round(share * width)] for f in frames
        ]
    if edit == "mirrored":
        return [frame[:, ::-1] for frame in frames]
    if edit == "trimmed":
        return frames[round(offsets[0] * (len(frames) - kept)) :][:kept]
    if edit == "slower rate":
        return [frames[number] for number in media.even_numbers(len(frames), kept)]
    return frames


def _with_copies(settings: CalibrateSettings, clip: media.Clip) -> list[tuple[Bytes, Reel]]:
    """The middle frame and the reel of a clip, and then of its copies."""
    read = media.read_frames(clip.part(0, _LONGEST), max_side=READ_SIDE, grey=True)
    frames = [frame.pixels for frame in read]
    random = np.random.default_rng([settings.seed, zlib.crc32(frames[0].tobytes())])
    made, first = [frames], int(random.integers(len(_EDITS)))
    for copy in range(settings.copies):
        edited = _edited(frames, _EDITS[(first + copy) % len(_EDITS)], random)
        encoded = media.encode_clip(edited, fps=25, crf=int(random.integers(20, 31)))
        made.append([frame.pixels for frame in media.read_frames(encoded, grey=True)])
    return [(each[len(each) // 2], reel_of(each, len(each))) for each in made]


def made_groups(
    originals: Manifest, settings: CalibrateSettings
) -> tuple[pl.DataFrame, Integers, Integers]:
    """The hashes, sources and families of each original, followed by its copies."""
    described = []

    def reels() -> Iterator[Reel]:
        make = partial(_with_copies, settings)
        for made in media.map_clips(originals, make, description="Making copies"):
            described.append(media.describe_images(Image.fromarray(middle) for middle, _ in made))
            yield from (reel for _, reel in made)

    footage = Footage.of(reels())
    every, sources = np.arange(len(footage)), Forest(len(footage))
    for first, second in find_copies(footage, every, every).select("first", "second").rows():
        sources.join(first, second)
    return pl.concat(described), sources.roots(), sources.roots()
