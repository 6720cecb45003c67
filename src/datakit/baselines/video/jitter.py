"""Jittered sampling: in training, each frame is drawn anew from its own stretch of the clip."""

import io
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from PIL import Image

from datakit import media
from datakit.baselines.model import Array, Pixels
from datakit.baselines.video.inputs import ClipFrames, SampledClip
from datakit.manifest import Manifest

# Frames that are kept of each stretch. Keeping all would make the cache grow with a clip's length.
_CHOICES = 4
_QUALITY = 95


@dataclass(frozen=True)
class ChoiceFrames(ClipFrames):
    """Several evenly spread frames from around each of those that `ClipFrames` takes.

    Each is a JPEG's bytes. Frames that are large enough to crop would fill a disk as pixels.
    """

    def _frames(self, clip: "media.Clip") -> Array:
        return np.array([_jpeg(frame) for frame in super()._frames(clip)])

    def _numbers(self, length: int) -> list[int]:
        from datakit.media.video.frames import even_numbers

        is_stepped = self.sampling == "step" and length >= self.count
        covered = length - length % self.count if is_stepped else length
        first = (length - covered) // 2
        return [first + number for number in even_numbers(covered, self.count * _CHOICES)]


def _jpeg(frame: Pixels) -> bytes:
    Image.fromarray(frame).save(file := io.BytesIO(), "JPEG", quality=_QUALITY, subsampling=0)
    return file.getvalue()


@dataclass
class _Choices:
    """A manifest's `ChoiceFrames`. Only training reads them, so they are decoded on first use."""

    frames: ChoiceFrames
    manifest: Manifest

    @cached_property
    def rows(self) -> Array:
        return self.frames.load(self.manifest)


@dataclass(frozen=True, kw_only=True)
class _JitteredClip(SampledClip):
    choices: _Choices
    row: int


@dataclass(frozen=True)
class JitteredFrames(ClipFrames):
    """`ClipFrames` from whose rows `jittered` can draw other frames."""

    def load(self, manifest: Manifest) -> Array:
        choices = _Choices(ChoiceFrames(self.count, self.side, self.sampling), manifest)
        clips = (
            _JitteredClip(clip.source, clip.seconds, choices=choices, row=row)
            for row, clip in enumerate(super().load(manifest))
        )
        return np.fromiter(clips, object)


def jittered(clip: SampledClip, random: np.random.Generator) -> Pixels:
    """Draw a frame from each stretch of a clip. A plain array of frames has no others to give."""
    if not isinstance(clip, _JitteredClip):
        return np.asarray(clip)
    files = np.asarray(clip.choices.rows[clip.row])
    starts = np.arange(0, len(files), _CHOICES)
    drawn = files[starts + random.integers(_CHOICES, size=len(starts))]
    return np.stack([np.asarray(Image.open(io.BytesIO(file))) for file in drawn])
