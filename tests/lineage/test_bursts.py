"""Sources among the frames of a burst, of which only edited copies are present."""

import io
from random import Random

import numpy as np
import polars as pl
import pytest
from PIL import Image, ImageFilter
from scipy import ndimage

from datakit import lineage
from datakit.lineage.groups import UnionFind
from datakit.lineage.images.bursts import join_still


def moved(photo, step):
    """The photograph with its middle shifted by `step` pixels."""
    y, x = np.mgrid[: photo.height, : photo.width]
    shift = step * np.exp(-((x - 64) ** 2 + (y - 64) ** 2) / 600)
    grey = np.asarray(photo.convert("L"))
    return Image.fromarray(ndimage.map_coordinates(grey, [y, x + shift], mode="nearest"))


def edited(frame, random):
    turned = frame.rotate(random.uniform(-8, 8), Image.BICUBIC).crop((10, 10, 118, 118))
    file = io.BytesIO()
    turned.filter(ImageFilter.GaussianBlur(1)).save(file, "JPEG", quality=random.randint(60, 80))
    return Image.open(file)


def test_a_burst_is_one_family_and_each_frame_a_source(dataset, groups, scene):
    photo, random = scene(0, (128, 128)), Random(0)
    copies = {f"{n}{c}": edited(moved(photo, 0.8 * n), random) for n in range(4) for c in "abc"}
    result = lineage.link(dataset(copies), lineage.LinkSettings(scenes=False))
    assert groups(result) == {frozenset(copies)}
    assert groups(result, "source_id") == {frozenset(f"{n}{c}" for c in "abc") for n in range(4)}


def joined(motions, apart=()):
    rows = [(*ends, motion) for ends, motion in motions.items()]
    forest = UnionFind(5, apart)
    join_still(pl.DataFrame(rows, ["child", "parent", "motion"], orient="row"), forest)
    return [forest.size(row) for row in range(5)]


FRAMES = {(0, 1): 0.006, (2, 3): 0.006, (0, 2): 0.2, (0, 3): 0.2, (1, 2): 0.2, (1, 3): 0.2}


@pytest.mark.parametrize(
    ("to_second", "sizes"), [(0.2, [3, 3, 2, 2, 3]), (0.02, [2, 2, 2, 2, 1])], ids=["copy", "wall"]
)
def test_a_crop_that_is_still_toward_two_frames_stays_alone(to_second, sizes):
    crop = {(4, 0): 0.018, (4, 1): 0.018, (4, 2): to_second, (4, 3): to_second}
    assert joined(FRAMES | crop) == sizes


def test_a_decision_parts_still_images():
    assert joined(FRAMES, apart=[(0, 1)]) == [1, 1, 2, 2, 1]
