"""BRISQUE (Mittal et al., 2012), by the brisque package, whose wheel holds the trained model."""

import warnings
from functools import cache
from itertools import chain
from typing import Any

import numpy as np
import polars as pl
from PIL import Image

from datakit import media
from datakit.manifest import Manifest

SMALLEST_SIDE = 32
_LARGEST_SIDE = 1024
_FRAMES_A_CLIP = 3


@cache
def _scorer() -> Any:
    from brisque import BRISQUE

    scorer = BRISQUE(url=False)
    # It calls float() on arrays of one number, which NumPy refuses from 2.4.
    scale = scorer.scale_features
    scorer.scale_features = lambda features: scale(np.hstack(list(features)))
    return scorer


def brisque(image: Image.Image) -> float:
    """From 0, the best, to 100. NaN for a tiny or a blank image."""
    pixels = np.asarray(image.convert("RGB"))
    if min(image.size) < SMALLEST_SIDE or (pixels == pixels[0, 0]).all():
        return np.nan
    # It imports a deprecated part of SciPy, and divides by zero where a fit has no pixels.
    with warnings.catch_warnings(action="ignore"):
        return float(np.clip(_scorer().score(pixels), 0, 100))


def _of_images(images: list[Image.Image]) -> list[float]:
    return [brisque(image) for image in images]


def _of_clip(clip: media.Clip) -> float | None:
    frames = media.sample_frames(clip, _FRAMES_A_CLIP, max_side=_LARGEST_SIDE)
    scores = np.array([brisque(Image.fromarray(frame)) for frame in frames])
    return None if np.isnan(scores).all() else float(np.nanmean(scores))


def brisque_scores(manifest: Manifest) -> pl.Series:
    """A clip's is the mean over frames spread through its sign."""
    clips = manifest.samples.select(media.is_clip()).to_series()
    scores, doing = pl.repeat(None, len(manifest), dtype=pl.Float64, eager=True), "Scoring quality"
    if not clips.all():
        batches = media.map_images(
            manifest.filter(~clips), _of_images, description=doing, max_side=_LARGEST_SIDE
        )
        scores.scatter((~clips).arg_true(), list(chain.from_iterable(batches)))
    if clips.any():
        found = media.map_clips(manifest.filter(clips), _of_clip, description=doing)
        scores.scatter(clips.arg_true(), pl.Series(list(found), dtype=pl.Float64))
    return scores.alias("brisque")
