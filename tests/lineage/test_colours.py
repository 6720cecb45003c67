"""Colour as a second opinion on tiny pictures."""

import numpy as np
import pytest
from PIL import Image, ImageDraw

from datakit import lineage


@pytest.fixture
def families(dataset, groups):
    return lambda images: groups(lineage.link(dataset(images), lineage.LinkSettings(scenes=False)))


@pytest.fixture
def tiny(scene):
    """A photograph whose grey levels have a share of another's, in the colours of a third."""

    def draw(other, colours):
        grey = Image.blend(scene(0, (32, 32)), scene(other, (32, 32)), 0.22).convert("L")
        planes = (
            scene(colours + n, (32, 32)).convert("L").point(lambda v: 96 + v // 4) for n in (0, 1)
        )
        return Image.merge("YCbCr", (grey, *planes)).convert("RGB")

    return draw


def test_a_near_miss_is_a_copy_only_if_its_colours_agree(families, tiny):
    assert families({"a": tiny(1, 10), "b": tiny(2, 10)}) == {frozenset("ab")}
    assert families({"a": tiny(1, 10), "b": tiny(2, 20)}) == set()


def aircraft(sky, length):
    image = Image.new("RGB", (256, 256), sky)
    outline = np.array([(0, -70), (1, 45), (0.5, 20), (0, 65), (-0.4, 10), (-1, 55)])
    ImageDraw.Draw(image).polygon((outline * (length, 1) + 128).ravel().tolist(), "#202020")
    return image.resize((32, 32), Image.LANCZOS)


def test_silhouettes_that_fit_once_stretched_need_the_same_colours(families):
    blue = aircraft("#70a0e0", 100)
    assert families({"a": blue, "b": aircraft("#70a0e0", 85)}) == {frozenset("ab")}
    assert families({"a": blue, "b": aircraft("#c0b8a0", 85)}) == set()
