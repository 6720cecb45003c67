"""Describe how a picture looks in ways that outlast a change of pose: colour, light and grain."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import cv2
import numpy as np
import polars as pl
from numpy.typing import NDArray
from PIL import ExifTags, Image

from datakit import media
from datakit.features.pictures import measure_pictures
from datakit.manifest import Manifest
from datakit.media.extracts import Extract
from datakit.media.video.clip import CLIP_COLUMNS, is_clip
from datakit.runtime.cache import Cache, open_cache

Bytes = NDArray[np.uint8]

SIDE = 64
CLIP_FRAMES = 3
READ_SIDE = 2 * SIDE
_CODE = ("datakit.scenes", "datakit.features", "cv2")
_LIGHTS, _HUES, _TONES, _ENERGIES, _ANGLES, _GRID = 6, 11, 16, 8, 6, 8

# The parts of a descriptor, in order, with their lengths.
VIEWS = {
    "colour": _LIGHTS * _HUES * _HUES,  # A joint histogram in Lab.
    "tint": _TONES * 2,  # The mean colour at each level of lightness.
    "light": 4 * _TONES,  # Lightness in each quarter of the picture.
    "grain": 256,  # Local binary patterns.
    "sharpness": _LIGHTS * _ENERGIES,  # Fine contrast at each level of lightness.
    "shape": _GRID * _GRID * _ANGLES,  # Oriented gradients.
}
_SCHEMA = pl.Schema(
    {
        "descriptor": pl.Array(pl.UInt8, sum(VIEWS.values())),
        "camera": pl.String(),
        "time": pl.Int64(),
    }
)

_Y, _X = np.mgrid[:SIDE, :SIDE]
# Dithering shares a value between its two nearest bins, at the cost of one addition.
_DITHER = np.random.default_rng(0).integers(0, 256, (3, SIDE, SIDE), np.int16)
_LEVELS = np.arange(256)
_RING = ((0, 0), (0, 1), (0, 2), (1, 2), (2, 2), (2, 1), (2, 0), (1, 0))


def _scale(positions: NDArray[Any], bins: int) -> NDArray[np.int16]:
    """A look-up table from positions between 0 and 1 to 256ths of a bin."""
    return np.asarray(np.rint(positions.clip(0, 1) * (bins - 1) * 256), np.int16)


_LIGHT, _TONE = _scale(_LEVELS / 255, _LIGHTS), _scale(_LEVELS / 255, _TONES)
# Skin and walls differ near grey, so the bins are narrowest there.
_HUE = _scale(0.5 + np.arcsinh((_LEVELS - 128) / 8) / 4.6, _HUES)
_ENERGY = _scale(np.log1p(2 * np.arange(1024)) / 5.6, _ENERGIES)
_DX, _DY = np.mgrid[-255:256, -255:256]
_ANGLE = np.rint(np.arctan2(_DY, _DX) % np.pi / np.pi * _ANGLES * 256).astype(np.int16).ravel()
_STRENGTH = np.rint(16 * np.hypot(_DX, _DY) ** 0.5).ravel()
_QUARTER = (2 * _Y // SIDE * 2 + 2 * _X // SIDE) * _TONES
_CELL = (_GRID * _Y // SIDE * _GRID + _GRID * _X // SIDE) * _ANGLES


def _histograms(bins: NDArray[Any], length: int, weights: NDArray[Any] | None = None) -> Any:
    """A histogram for each picture of a stack."""
    shifted = bins + length * np.arange(len(bins))[:, None, None]
    flat = None if weights is None else weights.ravel()
    return np.bincount(shifted.ravel(), flat, len(bins) * length).reshape(len(bins), length)


def _roots(histograms: NDArray[Any]) -> Any:
    return 255 * np.sqrt(histograms / histograms.sum(axis=1, keepdims=True))


def describe(squares: Bytes) -> Bytes:
    """The descriptor of each RGB square. Whole numbers make it the same on every processor."""
    stacked = cv2.cvtColor(squares.reshape(-1, SIDE, 3), cv2.COLOR_RGB2Lab)
    lab = np.asarray(stacked, np.uint8).reshape(squares.shape)
    lightness, a, b = (np.ascontiguousarray(lab[..., channel]) for channel in range(3))
    light, tone = ((scale.take(lightness) + _DITHER[0]) >> 8 for scale in (_LIGHT, _TONE))
    hue = ((_HUE.take(a) + _DITHER[1]) >> 8) * _HUES + ((_HUE.take(b) + _DITHER[2]) >> 8)
    quarters = _histograms(tone + _QUARTER, VIEWS["light"])
    tones = quarters.reshape(-1, 4, _TONES).sum(axis=1) + 16
    tints = [_histograms(tone, _TONES, channel - 128.0) / tones for channel in (a, b)]

    padded = np.pad(lightness.astype(np.int16), ((0, 0), (1, 1), (1, 1)), mode="edge")
    centre, ring = padded[:, 1:-1, 1:-1], [padded[:, y : y + SIDE, x : x + SIDE] for y, x in _RING]
    above, right, below, left = ring[1::2]
    patterns = sum((other > centre + 1) * np.uint8(1 << bit) for bit, other in enumerate(ring))
    energy = (_ENERGY.take(np.abs(4 * centre - above - right - below - left)) + _DITHER[1]) >> 8
    gradient = (right - left + 255).astype(np.int32) * 511 + (below - above + 255)
    angle = ((_ANGLE.take(gradient) + _DITHER[2]) >> 8) % _ANGLES
    parts = [
        _roots(_histograms(light * _HUES**2 + hue, VIEWS["colour"])),
        128 + 3 * np.hstack(tints),
        _roots(quarters),
        _roots(_histograms(np.asarray(patterns), VIEWS["grain"])),
        _roots(_histograms(light * _ENERGIES + energy, VIEWS["sharpness"])),
        2 * np.sqrt(_histograms(_CELL + angle, VIEWS["shape"], _STRENGTH.take(gradient))),
    ]
    return np.asarray(np.rint(np.hstack(parts)).clip(0, 255), np.uint8)


def square(picture: Image.Image | Bytes, side: int = SIDE) -> Bytes:
    """The picture stretched to an RGB square."""
    image = Image.fromarray(picture) if isinstance(picture, np.ndarray) else picture
    return np.asarray(image.resize((side, side), Image.Resampling.BILINEAR).convert("RGB"))


def _camera_and_time(picture: Image.Image | Bytes) -> tuple[str | None, int | None]:
    if isinstance(picture, Image.Image) and "exif" in picture.info:
        # Pillow raises nearly any type on damaged metadata, which only costs this evidence.
        with suppress(Exception):
            exif, tag = picture.getexif(), ExifTags.Base
            photo = exif.get_ifd(ExifTags.IFD.Exif)
            taken = datetime.strptime(photo[tag.DateTimeOriginal][:19], "%Y:%m:%d %H:%M:%S")
            camera = (exif.get(tag.Make), exif.get(tag.Model), photo.get(tag.BodySerialNumber))
            return ascii(camera), int(taken.replace(tzinfo=UTC).timestamp())
    return None, None


def _describe_images(pictures: Sequence[Image.Image | Bytes]) -> pl.DataFrame:
    squares = np.stack([square(picture) for picture in pictures])
    # In small stacks, which stay in the processor's cache.
    descriptors = np.concatenate(
        [describe(squares[at : at + 8]) for at in range(0, len(squares), 8)]
    )
    cameras, times = zip(*map(_camera_and_time, pictures), strict=True)
    rows = pl.DataFrame({"descriptor": descriptors, "camera": cameras, "time": times}, _SCHEMA)
    return rows.hstack(measure_pictures(pictures, squares))


DESCRIPTORS = Extract("scenes", _describe_images, _CODE, READ_SIDE)


def frames_to_describe(clip: media.Clip) -> list[int]:
    """The numbers of a few frames, spread over a clip's sign interval or else over all of it."""
    from datakit.media.video.frames import even_numbers, frame_count

    sign = clip.sign_part()
    return [sign.start - clip.start + at for at in even_numbers(frame_count(sign), CLIP_FRAMES)]


def _describe_clip(clip: media.Clip) -> pl.DataFrame:
    from datakit.media.video.frames import frames_at

    return describe_frames([*frames_at(clip, frames_to_describe(clip), max_side=READ_SIDE)])


def describe_frames(frames: Sequence[Bytes]) -> pl.DataFrame:
    """A clip's row of `read_descriptors`, from its `frames_to_describe`."""
    squares, middle = np.stack([square(frame) for frame in frames]), len(frames) // 2
    descriptor = np.rint(describe(squares).mean(axis=0, keepdims=True)).astype(np.uint8)
    rows = pl.DataFrame({"descriptor": descriptor, "camera": [None], "time": [None]}, _SCHEMA)
    return rows.hstack(measure_pictures([frames[middle]], squares[[middle]]))


def read_descriptors(manifest: Manifest) -> pl.DataFrame:
    """Each sample's `descriptor`, with the `camera` and `time` of its EXIF where it has any.

    The columns of `measure_pictures` follow, so that an audit need not decode anything again.
    """
    of_clips = manifest.samples.select(is_clip()).to_series().to_numpy()
    kinds = [rows for rows in (np.flatnonzero(of_clips), np.flatnonzero(~of_clips)) if len(rows)]
    parts = [
        (_read_clips if of_clips[rows[0]] else DESCRIPTORS.table)(manifest.taken(rows))
        for rows in kinds
    ]
    return parts[0] if len(parts) == 1 else pl.concat(parts)[np.concatenate(kinds).argsort()]


def _read_clips(manifest: Manifest) -> pl.DataFrame:
    from datakit.media.video.loading import map_clips

    def compute(rows: NDArray[np.int64]) -> Iterator[pl.DataFrame]:
        return map_clips(manifest.taken(rows), _describe_clip, description="Describing scenes")

    known = clip_cache()
    # Linking describes the clips that it decodes.
    known.include_kept()
    return known.table(content_keys(manifest), compute)


def clip_cache() -> Cache:
    return open_cache("clip-scenes", depends_on=(*_CODE, "datakit.media", "PIL", "av", "polars"))


def content_keys(manifest: Manifest) -> pl.Series:
    """A key for each sample's picture, under which work on it is cached."""
    content = ("sha256", "width", "height", *CLIP_COLUMNS)
    return manifest.samples.select(pl.selectors.by_name(content, require_all=False)).hash_rows()
