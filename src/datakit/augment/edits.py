"""The edits that make a derivative of one image, and their settings."""

import hashlib
import io
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal, NamedTuple, cast, get_args

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageEnhance

from datakit.media.masks import Classes
from datakit.runtime.settings import Settings, option

Edit = Literal["rotation", "tone", "translation", "resampling", "noise"]

_MAX_LOSSLESS_SIDE = 512


class AugmentSettings(Settings):
    """How derivatives are made.

    Each of an image's `copies` takes the next of `edits` in turn, or all of them if `combine`.
    Every strength is an upper bound, and each derivative draws its own value below it.
    """

    copies: int = option(5, "Derivatives of each training image.", ge=0, le=1000)
    edits: tuple[Edit, ...] = option(
        get_args(Edit), "An edit to make.", flag="--edit", min_length=1
    )
    combine: bool = option(False, "Apply every edit to each copy, not one in turn.")
    seed: int = option(0, "The same seed gives the same result.", ge=0)
    rotation: float = option(10, "The largest rotation, in degrees either way.", ge=0, le=180)
    brightness: float = option(0.15, "The largest change in brightness, as a share.", ge=0, lt=1)
    contrast: float = option(0.15, "The largest change in contrast, as a share.", ge=0, lt=1)
    translation: float = option(0.08, "The largest shift, as a share of each side.", ge=0, le=0.5)
    resampling: float = option(0.4, "Shrink by at most this share, then enlarge again.", ge=0, lt=1)
    noise: float = option(0.03, "The most noise: its deviation, as a share of white.", ge=0, le=1)


class Move(NamedTuple):
    """A turn, and a shift in pixels."""

    degrees: float = 0
    x: float = 0
    y: float = 0


class Derivative(NamedTuple):
    image: Image.Image
    transform: str
    moves: tuple[Move, ...] = ()


_Editor = Callable[[Image.Image, Generator, AugmentSettings], Derivative]


def derive(image: Image.Image, name: str, settings: AugmentSettings) -> list[Derivative]:
    """Make the edited copies of an L or RGB image, at its size.

    They depend on the seed and on `name` alone, never on which other images are edited.
    """
    return [derive_copy(image, name, copy, settings) for copy in range(settings.copies)]


def derive_copy(
    image: Image.Image, name: str, copy: int, settings: AugmentSettings, *, frame: int = 0
) -> Derivative:
    """Make one edited copy. A clip's frames, counted from 1, get equal edits and fresh noise."""
    identity = int.from_bytes(hashlib.sha256(name.encode()).digest()[:16])
    random = np.random.default_rng([settings.seed, identity, copy])
    turn, steps, moves = copy % len(settings.edits), [], list[Move]()
    edits: dict[Edit, _Editor] = {**_EDITS, "noise": partial(_noise, frame=frame)}
    for edit in settings.edits if settings.combine else settings.edits[turn : turn + 1]:
        image, step, moved = edits[edit](image, random, settings)
        steps.append(step)
        moves += moved
    return Derivative(image, " ".join(steps), tuple(moves))


def moved_mask(pixels: Classes, moves: Sequence[Move], size: tuple[int, int]) -> Classes:
    """Move a mask as its image of this size was moved. No two classes are blended."""
    mask = Image.fromarray(pixels)
    if moves and mask.size != size:
        mask = mask.resize(size, Image.Resampling.NEAREST)
    for move in moves:
        mask = _moved(mask, move, Image.Resampling.NEAREST)
    return np.asarray(mask)


def encode(image: Image.Image) -> tuple[bytes, str]:
    """Encode an image as bytes and a suffix: PNG, or JPEG where PNG would be huge."""
    file = io.BytesIO()
    if max(image.size) <= _MAX_LOSSLESS_SIDE:
        image.save(file, "PNG", compress_level=1)
        return file.getvalue(), ".png"
    image.save(file, "JPEG", quality=95)
    return file.getvalue(), ".jpg"


def _signed_strength(random: Generator, bound: float) -> float:
    """Draw a strength of either sign, at least a fifth of `bound`, so no edit is a mere copy."""
    return round(float(random.choice((-1, 1)) * random.uniform(0.2, 1) * bound), 3)


def _moved(
    image: Image.Image, move: Move, resampling: Image.Resampling = Image.Resampling.BILINEAR
) -> Image.Image:
    """Turn and shift. Edges are repeated, as a black corner would mark every derivative."""
    (width, height), (degrees, x, y) = image.size, move
    reach = math.hypot(width, height) * abs(math.sin(math.radians(degrees) / 2))
    margin = math.ceil(reach + max(abs(x), abs(y))) + 2
    pixels = np.asarray(image)
    padded = np.pad(pixels, [(margin, margin)] * 2 + [(0, 0)] * (pixels.ndim - 2), mode="edge")
    # Pillow types the shift as whole pixels, and puts it in an affine matrix as it is.
    shift = cast(tuple[int, int], (x, y))
    moved = Image.fromarray(padded).rotate(degrees, resampling, translate=shift)
    return moved.crop((margin, margin, margin + width, margin + height))


def _rotation(image: Image.Image, random: Generator, settings: AugmentSettings) -> Derivative:
    move = Move(degrees=_signed_strength(random, settings.rotation))
    return Derivative(_moved(image, move), f"rotation(degrees={move.degrees:g})", (move,))


def _tone(image: Image.Image, random: Generator, settings: AugmentSettings) -> Derivative:
    brightness = 1 + _signed_strength(random, settings.brightness)
    contrast = 1 + _signed_strength(random, settings.contrast)
    toned = ImageEnhance.Contrast(ImageEnhance.Brightness(image).enhance(brightness))
    step = f"tone(brightness={brightness:g},contrast={contrast:g})"
    return Derivative(toned.enhance(contrast), step)


def _translation(image: Image.Image, random: Generator, settings: AugmentSettings) -> Derivative:
    x, y = (_signed_strength(random, settings.translation * side) for side in image.size)
    move = Move(x=x, y=y)
    return Derivative(_moved(image, move), f"translation(x={x:g},y={y:g})", (move,))


def _resampling(image: Image.Image, random: Generator, settings: AugmentSettings) -> Derivative:
    scale = 1 - abs(_signed_strength(random, settings.resampling))
    width, height = (max(1, round(side * scale)) for side in image.size)
    small = image.resize((width, height), Image.Resampling.BILINEAR)
    restored = small.resize(image.size, Image.Resampling.BILINEAR)
    return Derivative(restored, f"resampling(scale={scale:g})")


def _noise(
    image: Image.Image, random: Generator, settings: AugmentSettings, *, frame: int = 0
) -> Derivative:
    sigma = abs(_signed_strength(random, settings.noise * 255))
    pixels = np.asarray(image)
    grain = np.random.default_rng([int(random.integers(1 << 62)), frame]) if frame else random
    noisy = pixels + sigma * grain.standard_normal(pixels.shape, dtype=np.float32)
    rounded = np.rint(noisy).clip(0, 255).astype(np.uint8)
    return Derivative(Image.fromarray(rounded), f"noise(sigma={sigma:g})")


_EDITS: dict[Edit, _Editor] = {
    "rotation": _rotation,
    "tone": _tone,
    "translation": _translation,
    "resampling": _resampling,
    "noise": _noise,
}
