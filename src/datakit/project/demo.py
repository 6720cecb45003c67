"""Drawing the demo: a dataset that leaks through signers, bursts of takes and edited copies.

Its pictures are cartoon hands. The shapes are invented, and belong to no sign language.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from pydantic import Field

from datakit.augment import AugmentSettings
from datakit.augment.derivatives import file_writer
from datakit.augment.edits import derive, encode
from datakit.runtime.settings import Settings

_TEST_SHARE = 0.2
_SLIGHT_EDITS = AugmentSettings(
    combine=True, rotation=4, brightness=0.04, translation=0.015, resampling=0.2, noise=0.015
)

SIDE = 64
_CANVAS = 3 * SIDE

# How far each finger is stretched, from the thumb to the little finger.
SHAPES = {
    "point": (0, 1, 0, 0, 0),
    "two": (0, 1, 1, 0, 0),
    "three": (0, 1, 1, 1, 0),
    "open": (1, 1, 1, 1, 1),
    "fist": (0, 0, 0, 0, 0),
    "corner": (1, 1, 0, 0, 0),
    "phone": (1, 0, 0, 0, 1),
    "four": (0, 1, 1, 1, 1),
}
_KNUCKLES = ((-0.8, 0.25), (-0.66, -0.7), (-0.22, -0.85), (0.24, -0.8), (0.68, -0.6))
_DIRECTIONS = np.array([-58, -12, -2, 9, 24])
_LENGTHS = np.array([1.25, 1.55, 1.7, 1.55, 1.25])
_PALE, _DEEP = np.array([246, 208, 180]), np.array([112, 72, 48])

Floats = NDArray[np.float64]


class DemoSettings(Settings):
    """The demo's size. Each signer shows `letters` shapes, each in `bursts` of similar `takes`."""

    signers: int = Field(10, ge=1, le=1000)
    """How many people are drawn."""
    letters: int = Field(len(SHAPES), ge=1, le=len(SHAPES))
    """How many labels there are."""
    bursts: int = Field(3, ge=1, le=100)
    """How often each signer shows each letter."""
    takes: int = Field(2, ge=1, le=100)
    """Near-identical frames in each burst."""
    copies: int = Field(2, ge=0, le=100)
    """Edited copies of each frame."""
    seed: int = Field(0, ge=0)
    """The same seed gives the same pictures."""


def draw_demo(path: Path, settings: DemoSettings) -> None:
    """Write the demo to a folder or a zip. Copies are made before its random split, so it leaks."""
    edits = _SLIGHT_EDITS.model_copy(update={"copies": settings.copies})
    rows = []
    with file_writer(path) as add:
        for number, (photo, fields) in enumerate(_photographs(settings)):
            random = np.random.default_rng([settings.seed, number])
            copies = [copy.image for copy in derive(photo, fields["source_id"], edits)]
            for index, image in enumerate([photo, *copies]):
                split = "test" if random.uniform() < _TEST_SHARE else "train"
                data, suffix = encode(image)
                name = f"{split}/{fields['label']}/{number:05}-{index}{suffix}"
                add(name, data)
                rows.append({"file_name": name, **fields})
        add("metadata.csv", pl.DataFrame(rows).write_csv().encode())


def _photographs(settings: DemoSettings) -> Iterator[tuple[Image.Image, dict[str, str]]]:
    for number in range(1, settings.signers + 1):
        random = np.random.default_rng([settings.seed, number, 1])
        signer, signer_id = Signer.invented(random), f"signer{number:02}"
        for shape, burst in product(list(SHAPES)[: settings.letters], range(settings.bursts)):
            held = signer.habit.varied(random, 0.9)
            for take in range(settings.takes):
                photo = signer.photograph(shape, held.varied(random, 0.3), random)
                source_id = f"{signer_id}-{shape}-{burst}-{take}"
                yield photo, {"label": shape, "signer_id": signer_id, "source_id": source_id}


@dataclass(frozen=True)
class Pose:
    """Where the hand is, in shares of the frame and in degrees."""

    centre: Floats
    palm: float
    tilt: float
    spread: Floats
    reach: Floats

    def varied(self, random: Generator, amount: float) -> Self:
        return replace(
            self,
            centre=self.centre + random.normal(0, 0.025 * amount, 2),
            palm=self.palm * (1 + random.normal(0, 0.04 * amount)),
            tilt=self.tilt + random.normal(0, 5 * amount),
            spread=self.spread + random.normal(0, 4 * amount, 5),
            reach=self.reach + random.normal(0, 0.05 * amount, 5),
        )


@dataclass(frozen=True)
class Signer:
    """One person's look: their skin, sleeve, room, and way of holding a hand."""

    skin: Floats
    sleeve: Floats
    room: Image.Image
    finger: float
    habit: Pose

    @classmethod
    def invented(cls, random: Generator) -> Self:
        upright = Pose(np.array([0.52, 0.62]), 0.17, 0, np.zeros(5), np.ones(5))
        return cls(
            skin=_PALE + (_DEEP - _PALE) * random.uniform(),
            sleeve=random.uniform(20, 170, 3),
            room=_room(random),
            finger=random.uniform(0.38, 0.5),
            habit=upright.varied(random, 1.3),
        )

    def photograph(self, shape: str, pose: Pose, random: Generator) -> Image.Image:
        canvas = self.room.copy()
        pen = _Pen(ImageDraw.Draw(canvas), pose)
        pen.stroke((0, 0.5), (0, 4), 1.15, self.skin * 0.93)
        pen.stroke((0, 2.15), (0, 4), 1.5, self.sleeve)
        pen.stroke((0, -0.05), (0, 0.2), 1.9, self.skin)
        for finger, (x, y) in reversed(list(enumerate(_KNUCKLES))):
            angle = math.radians(_DIRECTIONS[finger] + pose.spread[finger])
            length = (_LENGTHS[finger] if SHAPES[shape][finger] else -0.55) * pose.reach[finger]
            tip = (x + length * math.sin(angle), y - length * math.cos(angle))
            pen.stroke((x, y), tip, self.finger, self.skin)
        pixels = np.asarray(canvas.reduce(_CANVAS // SIDE)) + random.normal(0, 1.5, (SIDE, SIDE, 3))
        return Image.fromarray(pixels.round().clip(0, 255).astype(np.uint8))


def _room(random: Generator) -> Image.Image:
    """An unevenly lit wall, with a few things hung on it."""
    paint = random.uniform(150, 225) + random.normal(0, 12, 3)
    wall = (paint + random.normal(0, 12, (4, 4, 1))).clip(0, 255).astype(np.uint8)
    room = Image.fromarray(wall).resize((_CANVAS, _CANVAS), Image.Resampling.BICUBIC)
    for _ in range(3):
        corner = random.uniform(-0.1, 0.9, 2) * _CANVAS
        box = np.concatenate([corner, corner + random.uniform(0.1, 0.3, 2) * _CANVAS])
        colour = tuple(int(channel) for channel in paint * random.uniform(0.7, 0.95, 3))
        ImageDraw.Draw(room).rectangle(box.round().tolist(), colour)
    return room


@dataclass(frozen=True)
class _Pen:
    """Draws in the hand's own frame, where the palm's radius is 1."""

    draw: ImageDraw.ImageDraw
    pose: Pose

    def stroke(
        self, start: tuple[float, float], end: tuple[float, float], width: float, colour: Floats
    ) -> None:
        cos, sin = math.cos(math.radians(self.pose.tilt)), math.sin(math.radians(self.pose.tilt))
        turned = np.array([start, end]) @ np.array([[cos, sin], [-sin, cos]])
        ends = [(x, y) for x, y in ((self.pose.centre + self.pose.palm * turned) * _CANVAS).round()]
        for outline, shade in ((4, 0.6), (0, 1)):
            fill = tuple(int(channel * shade) for channel in colour)
            thickness = round(width * self.pose.palm * _CANVAS) + outline
            self.draw.line(ends, fill, thickness)
            for point in ends:
                self.draw.circle(point, thickness / 2 - 0.5, fill)
