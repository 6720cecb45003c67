"""Clips as they are compared: a few frames for the image matcher, and all of them in miniature."""

import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import cv2
import numpy as np
import polars as pl

from datakit.lineage.affine import IDENTITY
from datakit.lineage.arrays import Bytes, Doubles, Integers, mapped
from datakit.lineage.clips.titles import between_titles
from datakit.lineage.images.pictures import Pictures, shrunk
from datakit.lineage.kernels.grids import HIDDEN

SIDE, THUMBNAIL_SIDE = 64, 16
KEY_FRAMES = 7
# A longer clip keeps evenly spaced frames, which bounds the memory and the time of a comparison.
MAX_FRAMES = 1024
_MOTION_GAIN = 4
_FLAT = 12
# Each cell of a thumbnail is a weighted mean of ten pixels. In 64ths, the sums are exact.
_SOFTENING = np.array(
    [
        np.bincount(
            np.arange(4 * cell - 3, 4 * cell + 7).clip(0, SIDE - 1),
            [1, 3, 6, 10, 12, 12, 10, 6, 3, 1],
            SIDE,
        )
        / 64
        for cell in range(THUMBNAIL_SIDE)
    ],
    np.float32,
)


class Reel(NamedTuple):
    """One clip in `miniatures` and in smaller `thumbnails`, with `stills` for the image matcher.

    The stills are its key frames, and then a picture of where it moves.
    All are without the clip's bars, and `window` is the pose from them to its whole frame.
    `skipped` counts the frames of an opening title. No title is among the pictures.
    """

    miniatures: Bytes
    thumbnails: Bytes
    stills: list[Bytes]
    window: Doubles
    skipped: int = 0

    def frame_number(self, place: int, count: int) -> int:
        """Which of the clip's `count` frames the miniature at this place shows."""
        return sorted(kept_frames(count))[self.skipped + place]


def kept_frames(count: int) -> set[int]:
    from datakit.media.video.frames import even_numbers

    return set(even_numbers(count, min(count, MAX_FRAMES)))


def reel_of(greys: Iterable[Bytes], count: int) -> Reel:
    """Make the reel of a clip from its `count` grey frames."""
    kept = kept_frames(count)
    return reel_of_shrunk([shrunk(grey) for at, grey in enumerate(greys) if at in kept])


def reel_of_shrunk(greys: list[Bytes]) -> Reel:
    whole = _reel(greys)
    shot = between_titles(whole.thumbnails)
    if len(shot) == len(greys):
        return whole
    return _reel(greys[shot.start : shot.stop])._replace(skipped=shot.start)


def _reel(greys: list[Bytes]) -> Reel:
    from datakit.media.video.frames import even_numbers

    frames = np.stack(greys)
    _, height, width = frames.shape
    keys = even_numbers(len(frames), KEY_FRAMES)
    top, left = _bar_depth(frames[keys]), _bar_depth(frames[keys].swapaxes(1, 2))
    frames = frames[:, top : height - top, left : width - left]
    stack = np.stack([cv2.resize(f, (SIDE, SIDE), interpolation=cv2.INTER_AREA) for f in frames])
    miniatures = np.maximum(stack, HIDDEN + 1)
    # From grey, as the image matcher takes black for paint.
    motion = (32 + _MOTION_GAIN * stack.std(axis=0, dtype=np.float32)).clip(0, 250)
    window = IDENTITY * [[1 - 2 * left / width], [1 - 2 * top / height]]
    stills = [*frames[keys], motion.astype(np.uint8)]
    return Reel(miniatures, _thumbnails(miniatures), stills, window)


def _thumbnails(miniatures: Bytes) -> Bytes:
    """Shrink softly, so that a thumbnail shifted by half a cell still matches."""
    return np.asarray(_SOFTENING @ (miniatures @ _SOFTENING.T) + 0.5, np.uint8)


def _bar_depth(frames: Bytes) -> int:
    """Count the rows of a letterbox bar, which is flat at top and bottom and ends in a step."""
    differing = (np.abs(frames.astype(np.int16) - frames[0, 0, 0]) > _FLAT).mean(axis=(0, 2))
    depth = int(np.argmax(np.maximum(differing, differing[::-1]) > 0.05))
    is_bar = 0 < depth < 0.4 * len(differing) - 1 and differing[[depth + 1, -depth - 2]].min() > 0.6
    # The row after the bar is often half bar.
    return depth + 1 if is_bar else 0


@dataclass(frozen=True)
class Footage:
    """Many reels in temporary files. Clip `n` has the `STILLS` pictures from `n * STILLS` on."""

    STILLS = KEY_FRAMES + 1

    pictures: Pictures
    miniatures: Bytes
    thumbnails: Bytes
    starts: Integers
    windows: Doubles

    @classmethod
    def of(cls, reels: Iterable[Reel]) -> Self:
        counts, windows = [0], []
        with tempfile.TemporaryFile() as file, tempfile.TemporaryFile() as small_file:

            def stills() -> Iterator[Bytes]:
                for reel in reels:
                    file.write(reel.miniatures.data)
                    small_file.write(reel.thumbnails.data)
                    counts.append(len(reel.miniatures))
                    windows.append(reel.window)
                    yield from reel.stills

            pictures = Pictures.of(stills())
            miniatures = mapped(file).reshape(-1, SIDE, SIDE)
            thumbnails = mapped(small_file).reshape(-1, THUMBNAIL_SIDE, THUMBNAIL_SIDE)
        starts = np.cumsum(counts)
        return cls(pictures, miniatures, thumbnails, starts, np.reshape(windows, (-1, 2, 3)))

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, clip: int) -> Bytes:
        return self.miniatures[self.starts[clip] : self.starts[clip + 1]]

    @property
    def lengths(self) -> Integers:
        return np.diff(self.starts)

    def frames_of(self, stills: Integers) -> Integers:
        """The rows of `miniatures` that these key frames show."""
        clips, places = np.divmod(stills, self.STILLS)
        offsets = (2 * places + 1) * self.lengths[clips] // (2 * KEY_FRAMES)
        return np.asarray(self.starts[clips] + offsets)

    def frames(self, rows: Integers) -> Pictures:
        """Present these rows of `miniatures` as pictures for the image matcher."""
        layout = np.column_stack([rows * SIDE * SIDE, np.full((len(rows), 2), SIDE)])
        windows = np.tile(IDENTITY, (len(rows), 1, 1))
        # No backdrop counts against a clip, whose motion rules out chance.
        return Pictures(self.miniatures.reshape(-1), layout, windows, np.zeros(len(rows)))

    def between_frames(self, pairs: pl.DataFrame) -> pl.Series:
        """Convert each `pose` between two reels to the pose between their whole frames."""
        return replace(self.pictures, windows=self.windows).between_images(pairs)

    def stills(self, clips: Integers, *places: int) -> Integers:
        """The rows in `pictures` of these clips' stills at these places."""
        return (clips[:, None] * self.STILLS + places).ravel()
