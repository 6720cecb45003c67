"""Measure pictures: their quality, and the apparent skin tone of a hand or a face."""

from functools import cache
from importlib import resources
from itertools import chain
from typing import Any

import numpy as np
import polars as pl
from PIL import Image, ImageOps

from datakit import media
from datakit.features.hands import box_sides
from datakit.manifest import Manifest
from datakit.media.loading import map_images
from datakit.media.video.clip import is_clip
from datakit.runtime.parallel import map_batches

SKIN_COLUMNS = ("apparent_skin_ita", "apparent_skin_tone")
SKIN_CAVEAT = (
    "Apparent skin tone is an estimate from pixels, which lighting and the camera confound. "
    "It is not race or ethnicity, and nobody reported it."
)

MIN_SIDE = 32
_MAX_SIDE = 1024
_FRAMES_PER_CLIP = 3

_EDGES = (-30, 10, 28, 41, 55)
_TONES = ("dark", "brown", "tan", "intermediate", "light", "very light")
_SEARCH_SIDE = 400
_MIN_FACE_SIDE = 24
# Left, top, right and bottom within a box: in a face, the nose and cheeks.
_MIDDLE = np.array([0.3, 0.45, 0.7, 0.7])
# Skin of any tone is reddish. Below this a*, the picture is grey or the patch is something else.
_MIN_RED = 2

Box = tuple[float, ...]


def _image_scores(images: list[Image.Image]) -> list[float]:
    # Here, so that reading the settings does not wait for OpenCV and SciPy.
    from datakit.features.brisque import brisque

    return [brisque(image) if min(image.size) >= MIN_SIDE else np.nan for image in images]


def _clip_score(clip: media.Clip) -> float | None:
    frames = media.sample_frames(clip, _FRAMES_PER_CLIP, max_side=_MAX_SIDE)
    scores = np.array(_image_scores([Image.fromarray(frame) for frame in frames]))
    return None if np.isnan(scores).all() else float(np.nanmean(scores))


def brisque_scores(manifest: Manifest) -> pl.Series:
    """Score each sample's quality. A clip gets the mean over frames spread through its sign."""
    from datakit.media.video.loading import map_clips

    clips = manifest.samples.select(is_clip()).to_series()
    scores, doing = pl.repeat(None, len(manifest), dtype=pl.Float64, eager=True), "Scoring quality"
    if not clips.all():
        batches = map_images(
            manifest.filter(~clips), _image_scores, description=doing, max_side=_MAX_SIDE
        )
        scores.scatter((~clips).arg_true(), list(chain.from_iterable(batches)))
    if clips.any():
        found = map_clips(manifest.filter(clips), _clip_score, description=doing)
        scores.scatter(clips.arg_true(), pl.Series(list(found), dtype=pl.Float64))
    return scores.alias("brisque")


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
        min_size=(_MIN_FACE_SIDE,) * 2,
        max_size=(min(small.size),) * 2,
    )
    if not faces:
        return None
    face = max(faces, key=lambda each: each["width"])
    sides = face["c"], face["r"], face["c"] + face["width"], face["r"] + face["height"]
    return tuple(scale * side for side in sides)


def typology_angle(image: Image.Image, hand: Box | None = None) -> float:
    """The individual typology angle of a hand's box or a face, in degrees, or NaN without skin."""
    from skimage.color import rgb2lab

    box = hand or _largest_face(image)
    if box is None:
        return np.nan
    corner, size = np.tile(box[:2], 2), np.tile(np.subtract(box[2:], box[:2]), 2)
    left, top, right, bottom = (corner + size * _MIDDLE).astype(int).tolist()
    patch = np.asarray(image.crop((left, top, right + 1, bottom + 1)).convert("RGB"))
    lightness, red, yellow = np.median(rgb2lab(patch), axis=(0, 1))
    if red < _MIN_RED:
        return np.nan
    # Under blue light skin has no yellow, and the plain arctangent would swap light and dark.
    return float(np.degrees(np.arctan2(lightness - 50, max(yellow, 0))))


def _angle_of(sample: tuple[Image.Image, Box | None]) -> float:
    return typology_angle(*sample)


def skin_tones(manifest: Manifest) -> list[pl.Series]:
    """Estimate each sample's skin angle and tone. A clip is judged by its middle frame."""
    hands = (None if None in box else box for box in box_sides(manifest.samples).iter_rows())
    samples = zip(media.read_images(manifest), hands, strict=True)
    found = map_batches(_angle_of, samples, description="Estimating skin tone", total=len(manifest))
    angles = pl.Series(SKIN_COLUMNS[0], list(found), pl.Float64).fill_nan(None)
    tones = [None if angle is None else _TONES[np.digitize(angle, _EDGES)] for angle in angles]
    return [angles, pl.Series(SKIN_COLUMNS[1], tones, pl.String)]
