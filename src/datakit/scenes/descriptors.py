"""Describe how a picture looks in ways that outlast a change of pose: colour, light and grain."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from itertools import accumulate
from typing import Any

import cv2
import numpy as np
import polars as pl
from numpy.typing import NDArray
from PIL import ExifTags, Image

from datakit import media
from datakit.features.pictures import MEASURES, measure_pictures
from datakit.manifest import Manifest
from datakit.media.extracts import Extract, content_keys
from datakit.media.video.clip import is_clip
from datakit.runtime.cache import Cache, Positions, in_order, open_cache
from datakit.runtime.compiling import compiled
from datakit.runtime.parallel import slices
from datakit.scenes.result import CLIP_CACHE

Bytes = NDArray[np.uint8]
Sums = NDArray[np.float64]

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

# Dithering shares a value between its two nearest bins, at the cost of one addition.
_DITHER = np.random.default_rng(0).integers(0, 256, (3, SIDE, SIDE), np.int16)
_LEVELS = np.arange(256)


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
# Where each view starts in a descriptor.
_COLOUR, _TINT, _QUARTERS, _GRAIN, _SHARPNESS, _SHAPE, _LENGTH = accumulate(
    VIEWS.values(), initial=0
)


@partial(compiled, nogil=True)
def _count(lab: Bytes, angles: NDArray[np.int16], strengths: Sums, sums: Sums) -> None:
    """Add up each picture's histograms. The two tables are by gradient, and too large to embed."""
    for picture in range(len(lab)):
        pixels, out = lab[picture], sums[picture]
        for y in range(SIDE):
            up, down = max(y - 1, 0), min(y + 1, SIDE - 1)
            for x in range(SIDE):
                back, on = max(x - 1, 0), min(x + 1, SIDE - 1)
                level, a, b = np.int64(pixels[y, x, 0]), pixels[y, x, 1], pixels[y, x, 2]
                first, second, third = _DITHER[0, y, x], _DITHER[1, y, x], _DITHER[2, y, x]
                light, tone = (_LIGHT[level] + first) >> 8, (_TONE[level] + first) >> 8
                hue = ((_HUE[a] + second) >> 8) * _HUES + ((_HUE[b] + third) >> 8)
                out[_COLOUR + light * _HUES * _HUES + hue] += 1
                out[_TINT + tone] += a - 128.0
                out[_TINT + _TONES + tone] += b - 128.0
                out[_QUARTERS + (2 * y // SIDE * 2 + 2 * x // SIDE) * _TONES + tone] += 1

                above, below = np.int64(pixels[up, x, 0]), np.int64(pixels[down, x, 0])
                left, right = np.int64(pixels[y, back, 0]), np.int64(pixels[y, on, 0])
                bar = level + 1
                pattern = (pixels[up, back, 0] > bar) + 2 * (above > bar)
                pattern += 4 * (pixels[up, on, 0] > bar) + 8 * (right > bar)
                pattern += 16 * (pixels[down, on, 0] > bar) + 32 * (below > bar)
                pattern += 64 * (pixels[down, back, 0] > bar) + 128 * (left > bar)
                out[_GRAIN + pattern] += 1
                energy = (_ENERGY[abs(4 * level - above - right - below - left)] + second) >> 8
                out[_SHARPNESS + light * _ENERGIES + energy] += 1
                gradient = (right - left + 255) * 511 + below - above + 255
                angle = ((angles[gradient] + third) >> 8) % _ANGLES
                cell = _GRID * y // SIDE * _GRID + _GRID * x // SIDE
                out[_SHAPE + cell * _ANGLES + angle] += strengths[gradient]


def _roots(histograms: NDArray[Any]) -> Any:
    return 255 * np.sqrt(histograms / histograms.sum(axis=1, keepdims=True))


def describe(squares: Bytes) -> Bytes:
    """The descriptor of each RGB square. Whole numbers make it the same on every processor."""
    # A few at a time, so that their sums stay in the processor's cache.
    return np.concatenate([_describe_few(squares[some]) for some in slices(len(squares), 32)])


def _describe_few(squares: Bytes) -> Bytes:
    stacked = cv2.cvtColor(squares.reshape(-1, SIDE, 3), cv2.COLOR_RGB2Lab)
    lab = np.asarray(stacked, np.uint8).reshape(squares.shape)
    sums = np.zeros((len(lab), _LENGTH))
    _count(lab, _ANGLE, _STRENGTH, sums)
    colour, tint, quarters, grain, sharpness, shape = np.hsplit(
        sums, [_TINT, _QUARTERS, _GRAIN, _SHARPNESS, _SHAPE]
    )
    tones = quarters.reshape(-1, 4, _TONES).sum(axis=1) + 16
    parts = [
        _roots(colour),
        128 + 3 * (tint / np.tile(tones, 2)),
        *map(_roots, (quarters, grain, sharpness)),
        2 * np.sqrt(shape),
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
    descriptors = describe(squares)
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


def read_descriptors(manifest: Manifest, columns: Sequence[str]) -> pl.DataFrame:
    """Some columns of what is seen of each sample. Ask only for those needed, as some are wide.

    They are its `descriptor`, the `camera` and `time` of its EXIF, and the `MEASURES`.
    """
    # The wide columns are filled in place, since sorting the parts would copy them twice.
    wide = {
        name: np.empty((len(manifest), dtype.size), np.uint8)
        for name, dtype in (_SCHEMA | MEASURES).items()
        if name in columns and isinstance(dtype, pl.Array)
    }
    narrow = []
    for positions, rows in _parts(manifest):
        for name, column in wide.items():
            column[positions] = rows[name].to_numpy()
        narrow.append((positions, rows.select(~pl.selectors.array())))
    filled = (pl.Series(name, column) for name, column in wide.items())
    return in_order(narrow).with_columns(filled).select(columns)


def _parts(manifest: Manifest) -> Iterator[tuple[Positions, pl.DataFrame]]:
    of_clips = manifest.samples.select(is_clip()).to_series().to_numpy()
    for is_wanted, read in ((of_clips, _parts_of_clips), (~of_clips, DESCRIPTORS.parts)):
        if len(wanted := np.flatnonzero(is_wanted)):
            yield from ((wanted[at], rows) for at, rows in read(manifest.taken(wanted)))


def _parts_of_clips(manifest: Manifest) -> Iterator[tuple[Positions, pl.DataFrame]]:
    from datakit.media.video.loading import map_clips

    def compute(rows: Positions) -> Iterator[pl.DataFrame]:
        return map_clips(manifest.taken(rows), _describe_clip, description="Describing scenes")

    known = clip_cache()
    # Linking describes the clips that it decodes.
    known.include_kept()
    return known.get_or_compute(content_keys(manifest.samples), compute)


def clip_cache() -> Cache:
    return open_cache(CLIP_CACHE, depends_on=(*_CODE, "datakit.media", "PIL", "av", "polars"))
