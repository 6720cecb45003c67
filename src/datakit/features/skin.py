"""Apparent skin tone: the individual typology angle in the middle of a hand's box, or a face."""

from functools import cache
from importlib import resources
from typing import Any

import numpy as np
import polars as pl
from PIL import Image, ImageOps

from datakit import media
from datakit.features.boxes import box_sides
from datakit.features.caveats import SKIN_COLUMNS
from datakit.manifest import Manifest
from datakit.runtime import map_batches

_EDGES = (-30, 10, 28, 41, 55)
_TONES = ("dark", "brown", "tan", "intermediate", "light", "very light")
_SEARCH_SIDE = 400
_SMALLEST_FACE = 24
# Left, top, right and bottom within a box: in a face, the nose and cheeks.
_MIDDLE = np.array([0.3, 0.45, 0.7, 0.7])
# Skin of any tone is reddish. Below this a*, the picture is grey or the patch is something else.
_LEAST_RED = 2

Box = tuple[float, ...]


@cache
def _detector() -> Any:
    from skimage.feature import Cascade

    # By its path in the wheel, as scikit-image's own accessor may download.
    return Cascade(str(resources.files("skimage.data") / "lbpcascade_frontalface_opencv.xml"))


def _largest_face(image: Image.Image) -> Box | None:
    scale = max(1.0, max(image.size) / _SEARCH_SIDE)
    small = image.convert("L").resize([max(1, round(side / scale)) for side in image.size])
    faces = _detector().detect_multi_scale(
        np.asarray(ImageOps.equalize(small)),
        scale_factor=1.15,
        step_ratio=1,
        min_size=(_SMALLEST_FACE,) * 2,
        max_size=(min(small.size),) * 2,
    )
    if not faces:
        return None
    face = max(faces, key=lambda each: each["width"])
    sides = face["c"], face["r"], face["c"] + face["width"], face["r"] + face["height"]
    return tuple(scale * side for side in sides)


def typology_angle(image: Image.Image, hand: Box | None = None) -> float:
    """In degrees, from the median CIELAB colour. NaN where no skin is found."""
    from skimage.color import rgb2lab

    box = hand or _largest_face(image)
    if box is None:
        return np.nan
    corner, size = np.tile(box[:2], 2), np.tile(np.subtract(box[2:], box[:2]), 2)
    left, top, right, bottom = (corner + size * _MIDDLE).astype(int)
    patch = np.asarray(image.crop((left, top, right + 1, bottom + 1)).convert("RGB"))
    lightness, red, yellow = np.median(rgb2lab(patch), axis=(0, 1))
    if red < _LEAST_RED:
        return np.nan
    # Under blue light skin has no yellow, and the plain arctangent would swap light and dark.
    return float(np.degrees(np.arctan2(lightness - 50, max(yellow, 0))))


def _angle_of(sample: tuple[Image.Image, Box | None]) -> float:
    return typology_angle(*sample)


def skin_tones(manifest: Manifest) -> list[pl.Series]:
    """A clip is judged by its middle frame."""
    hands = (None if None in box else box for box in box_sides(manifest.samples).iter_rows())
    samples = zip(media.read_images(manifest), hands, strict=True)
    found = map_batches(_angle_of, samples, description="Estimating skin tone", total=len(manifest))
    angles = pl.Series(SKIN_COLUMNS[0], list(found), pl.Float64).fill_nan(None)
    tones = [None if angle is None else _TONES[np.digitize(angle, _EDGES)] for angle in angles]
    return [angles, pl.Series(SKIN_COLUMNS[1], tones, pl.String)]
