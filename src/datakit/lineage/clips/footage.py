"""Clips as they are compared: a few frames for the image matcher, and all of them in miniature."""

import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import cv2
import numpy as np
from PIL import Image

from datakit import media
from datakit.lineage.arrays import Bytes, Integers
from datakit.lineage.kernels.grids import HIDDEN
from datakit.lineage.pictures import READ_SIDE, Pictures, shrunk
from datakit.lineage.poses import IDENTITY
from datakit.manifest import Manifest

SIDE = 64
KEY_FRAMES = 7
# A longer clip keeps evenly spaced frames, which bounds the memory and the time of a comparison.
MOST_FRAMES = 1024
_MOTION_GAIN = 4


class Reel(NamedTuple):
    """`stills` are the key frames, then a picture of where the clip moves."""

    miniatures: Bytes
    stills: list[Bytes]


def reel_of(greys: Iterable[Bytes], count: int) -> Reel:
    """From a clip's `count` grey frames, of which only one is held at a time."""
    kept = set(media.even_numbers(count, min(count, MOST_FRAMES)))
    keys = media.even_numbers(count, KEY_FRAMES)
    miniatures, stills = [], []
    for number, grey in enumerate(greys):
        if number in kept:
            miniatures.append(cv2.resize(grey, (SIDE, SIDE), interpolation=cv2.INTER_AREA))
        if number in keys:
            stills += [shrunk(Image.fromarray(grey))] * keys.count(number)
    stack = np.stack(miniatures)
    # From grey, as the image matcher takes black for paint.
    motion = (32 + _MOTION_GAIN * stack.std(axis=0, dtype=np.float32)).clip(0, 250)
    stills += stills[-1:] * (KEY_FRAMES - len(stills))
    return Reel(stack, [*stills, motion.astype(np.uint8)])


def read_reel(clip: media.Clip) -> Reel:
    frames = media.read_frames(clip, max_side=READ_SIDE, grey=True)
    return reel_of((frame.pixels for frame in frames), media.frame_count(clip))


def read_reels(manifest: Manifest) -> Iterator[Reel]:
    return media.map_clips(manifest, read_reel, description="Reading clips")


@dataclass(frozen=True)
class Footage:
    """Many reels in temporary files. Clip `n` has the `STILLS` pictures from `n * STILLS` on."""

    STILLS = KEY_FRAMES + 1

    pictures: Pictures
    miniatures: Bytes
    starts: Integers

    @classmethod
    def of(cls, reels: Iterable[Reel]) -> Self:
        counts = [0]
        with tempfile.TemporaryFile() as file:

            def stills() -> Iterator[Bytes]:
                for reel in reels:
                    file.write(np.maximum(reel.miniatures, HIDDEN + 1).data)
                    counts.append(len(reel.miniatures))
                    yield from reel.stills

            pictures = Pictures.of(stills())
            file.write(bytes(SIDE * SIDE))  # An empty file cannot be mapped.
            file.flush()
            miniatures = np.asarray(np.memmap(file, np.uint8, "r+")).reshape(-1, SIDE, SIDE)
        return cls(pictures, miniatures, np.cumsum(counts))

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, clip: int) -> Bytes:
        return self.miniatures[self.starts[clip] : self.starts[clip + 1]]

    def frames(self, rows: Integers) -> Pictures:
        """These rows of `miniatures`, for the image matcher."""
        layout = np.column_stack([rows * SIDE * SIDE, np.full((len(rows), 2), SIDE)])
        return Pictures(self.miniatures.reshape(-1), layout, np.tile(IDENTITY, (len(rows), 1, 1)))

    def stills(self, clips: Integers, *places: int) -> Integers:
        """The rows in `pictures` of these clips' stills at these places."""
        return (clips[:, None] * self.STILLS + places).ravel()
