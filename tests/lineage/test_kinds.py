"""Pictures that are no photographs, and copies that one affine fit of masked pictures misses."""

import io
from dataclasses import replace
from random import Random

import numpy as np
import pytest
from matplotlib.font_manager import findfont
from PIL import Image, ImageDraw, ImageFont, ImageOps

from datakit import ingest, lineage
from datakit.auditing.against import OtherDataset, compare_datasets
from datakit.lineage.index import PictureIndex


def words(random, count):
    return " ".join("".join(random.choices("abdeghilmnoprstu", k=6)) for _ in range(count))


def as_jpeg(image):
    file = io.BytesIO()
    image.save(file, "JPEG", quality=85)
    return Image.open(file)


def form(seed):
    page, random = Image.new("L", (300, 384), 255), Random(seed)
    draw, font = ImageDraw.Draw(page), ImageFont.load_default(8)
    draw.rectangle((15, 15, 285, 50), 60)
    for row in range(14):
        draw.line((15, 110 + 18 * row, 285, 110 + 18 * row), 0)
    for row in range(3):
        draw.text((20, 114 + 18 * row), words(random, 3), 0, font)
    return page


@pytest.fixture
def families(dataset, groups):
    settings = lineage.LinkSettings(scenes=False)
    return lambda images: groups(lineage.link(dataset(images), settings))


def test_forms_on_one_template_are_joined_only_to_their_own_copies(families):
    pages = {f"form{seed}": form(seed) for seed in range(8)}
    copies = {"saved": as_jpeg(form(0)), "smaller": form(1).resize((240, 307))}
    assert families(pages | copies) == {
        frozenset({"form0", "saved"}),
        frozenset({"form1", "smaller"}),
    }


@pytest.mark.parametrize("size", [(400, 48), (2400, 40)])
def test_lines_of_text_are_found_when_saved_again(families, size):
    lines = {}
    for seed in range(3):
        line, font = Image.new("L", size, 255), ImageFont.load_default(28)
        ImageDraw.Draw(line).text((4, 4), words(Random(seed), 30), 0, font)
        lines |= {f"line{seed}": line, f"copy{seed}": as_jpeg(line)}
    assert families(lines) == {frozenset({f"line{n}", f"copy{n}"}) for n in range(3)}


def test_a_short_text_on_a_long_line_is_found_when_resized(tmp_path):
    line, font = Image.new("L", (960, 64), 255), ImageFont.truetype(findfont("cmr10"), 38)
    ImageDraw.Draw(line).text((4, 32), "aymrosae vn", 0, font, "lm")
    line.save(tmp_path / "line.jpg", quality=95)
    line.resize((1103, 74)).save(tmp_path / "copy.jpg", quality=90)
    linked = lineage.link(ingest.read_dataset(tmp_path)).manifest.samples
    assert linked["lineage_id"].unique_counts().to_list() == [2]


def negative(photo):
    return photo, ImageOps.invert(photo)


def cut_out(photo):
    mask = Image.new("L", photo.size)
    ImageDraw.Draw(mask).polygon(
        [(20, 30), (70, 10), (115, 50), (80, 70), (90, 115), (25, 95)], 255
    )
    shape = Image.composite(photo.convert("RGBA"), Image.new("RGBA", photo.size), mask)
    return shape, as_jpeg(shape.convert("RGB"))


def in_perspective(photo):
    matrix = (1.25, 0.15, -12, 0.02, 1.3, -6, 0.0006, 0.002)
    return photo, photo.transform(photo.size, Image.Transform.PERSPECTIVE, matrix, Image.BICUBIC)


@pytest.mark.parametrize("edit", [negative, cut_out, in_perspective])
def test_a_copy_is_found_beside_a_stranger_with_the_same_edit(families, scene, edit):
    first, second = edit(scene(0, (128, 128)))
    images = {"first": first, "second": second, "other": edit(scene(1, (128, 128)))[1]}
    assert families(images) == {frozenset({"first", "second"})}


def test_tiles_that_overlap_by_a_fifth_are_one_family_and_tiles_that_touch_are_not(families):
    levels = np.random.default_rng(0).integers(30, 226, (24, 90), np.uint8)
    whole = Image.fromarray(levels).resize((480, 128), Image.Resampling.BICUBIC)
    tiles = {f"at{left}": whole.crop((left, 0, left + 128, 128)) for left in (0, 102, 204, 332)}
    assert families(tiles) == {frozenset({"at0", "at102", "at204"})}


def test_a_faint_tile_is_found_at_the_stride_of_the_others(families):
    levels = np.random.default_rng(0).normal(size=(24, 101)).astype("f4")
    blotches = np.asarray(Image.fromarray(levels).resize((536, 128), Image.Resampling.BICUBIC))
    whole = Image.fromarray((128 + blotches * np.where(np.arange(536) < 380, 30, 1.5)).astype("u1"))
    tiles = {f"at{left}": whole.crop((left, 0, left + 128, 128)) for left in range(0, 409, 102)}
    assert families(tiles) == {frozenset(tiles)}


def screen(seed):
    """A few lines on a dark panel, which a coarse fit would stretch onto another screen's."""
    image, random = Image.new("L", (512, 384), 34), Random(seed)
    draw, font = ImageDraw.Draw(image), ImageFont.load_default(10)
    draw.rectangle((0, 0, 102, 384), 110)
    for row in range(12):
        draw.text((5, 40 + 20 * row), words(Random(-row), 1), 255, font)
        draw.line((102, 55 + 24 * row, 512, 55 + 24 * row), 128)
    for row in range(random.randint(3, 12)):
        draw.text((112, 39 + 24 * row), words(random, random.randint(1, 6)), 220, font)
    return image


def test_screens_of_one_program_are_joined_only_to_their_own_copies(families):
    screens = {f"screen{seed}": screen(seed) for seed in range(16)}
    assert families(screens | {"saved": as_jpeg(screen(0))}) == {frozenset({"screen0", "saved"})}


def traced(ours, theirs):
    return lineage.trace(ours, theirs).matches.select("sample_id", "original")


def compared(ours, theirs, index=None):
    linked = lineage.link(ours, lineage.LinkSettings(scenes=False)).manifest
    return compare_datasets(linked, OtherDataset(theirs, index)).matches["sample_id", "other_id"]


def compared_by_index(ours, theirs):
    return compared(ours, theirs, replace(PictureIndex.of(theirs), closeups=None))


@pytest.mark.parametrize("search", [traced, compared, compared_by_index])
def test_another_dataset_is_searched_as_link_would(dataset, scene, search):
    theirs = {f"form{seed}": form(seed) for seed in range(6)}
    ours = {f"stranger{seed}": form(seed) for seed in range(6, 12)} | {"form0+": as_jpeg(form(0))}
    for seed, edit in enumerate([negative, cut_out, in_perspective]):
        theirs[edit.__name__], ours[f"{edit.__name__}+"] = edit(scene(seed, (128, 128)))
    found = dict(search(dataset(ours), dataset(theirs)).rows())
    assert found == {name: name[:-1] for name in ours if name.endswith("+")}
