import io
import tempfile
from contextlib import nullcontext

import numpy as np
import polars as pl
import pytest
from PIL import Image
from polars.testing import assert_frame_equal

from datakit import ingest, media
from datakit.lineage.images.pictures import GREYS
from datakit.media import extracts
from datakit.media.decoding import decode_small_png
from datakit.media.extracts import SQUARES, extracting, read_squares
from datakit.runtime import caching
from datakit.runtime.cache import cache_folder, cached_files
from datakit.scenes.descriptors import DESCRIPTORS

EXTRACTS = (DESCRIPTORS, GREYS, SQUARES)
RANDOM = np.random.default_rng(0)


def drawn(width, height, mode="RGB"):
    coarse = Image.fromarray(RANDOM.integers(0, 256, (9, 9, 3), np.uint8))
    return coarse.resize((width, height)).convert(mode)


def encoded(image, kind="png", **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mixed")
    turned = Image.Exif()
    turned[0x0112] = 6
    drawn(28, 28, "L").save(folder / "small.png")
    drawn(40, 30).save(folder / "colour.png")
    drawn(300, 200, "RGBA").save(folder / "alpha.png")
    drawn(511, 300).save(folder / "middle.jpg")
    drawn(1100, 700).save(folder / "large.jpg", exif=turned)
    drawn(2400, 60).save(folder / "strip.jpg")
    drawn(60, 60).save(folder / "pages.gif", append_images=[drawn(60, 60), drawn(60, 60)])
    Image.fromarray(np.asarray(drawn(300, 90, "L")) + np.uint16(900)).save(folder / "deep.png")
    (folder / "broken.png").write_bytes(encoded(drawn(20, 20))[:60])
    return folder


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    pixels = pl.DataFrame(RANDOM.integers(0, 256, (6, 64)), [f"pixel{n}" for n in range(64)])
    file = tmp_path_factory.mktemp("table") / "train.csv"
    pixels.select(pl.lit(1).alias("label"), pl.all()).write_csv(file)
    return file


@pytest.mark.parametrize("is_cached", [False, True])
@pytest.mark.parametrize("dataset", ["folder", "table"])
def test_ingest_gives_each_step_what_it_would_decode(
    dataset, is_cached, request, tmp_path, monkeypatch
):
    path = request.getfixturevalue(dataset)
    manifest = ingest.read_dataset(path)
    alone = [extract.table(manifest) for extract in EXTRACTS]
    monkeypatch.delattr(extracts, "map_pictures")
    with caching(tmp_path, "set") if is_cached else nullcontext(), extracting(*EXTRACTS):
        manifest = ingest.read_dataset(path)
        for extract, expected in zip(EXTRACTS, alone, strict=True):
            assert_frame_equal(extract.table(manifest), expected)


def test_the_first_step_to_decode_serves_the_others(folder, monkeypatch):
    manifest = ingest.read_dataset(folder)
    expected = DESCRIPTORS.table(manifest)
    with extracting(*EXTRACTS):
        GREYS.table(manifest)
        monkeypatch.delattr(extracts, "map_pictures")
        assert_frame_equal(DESCRIPTORS.table(manifest.taken(np.array([5, 0]))), expected[[5, 0]])


def test_a_picture_that_no_step_used_leaves_the_cache(folder, tmp_path):
    with caching(tmp_path, "set"), extracting(GREYS):
        GREYS.table(ingest.read_dataset(folder).taken(np.array([0, 1])))
    files = [
        file for file in cached_files(cache_folder(tmp_path)) if file.parent.name == GREYS.name
    ]
    assert sum(len(pl.read_ipc(file)) for file in files) == 2


def test_an_extract_that_no_step_read_leaves_the_cache(folder, tmp_path):
    with caching(tmp_path, "set"), extracting(GREYS, SQUARES):
        GREYS.table(ingest.read_dataset(folder))
    names = {file.parent.name for file in cached_files(cache_folder(tmp_path))}
    assert names == {"images", GREYS.name}


def test_without_a_cache_a_killed_run_would_leave_no_pictures(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with extracting(*EXTRACTS):
        GREYS.table(ingest.read_dataset(folder))
        assert not list(tmp_path.iterdir())


def test_the_squares_of_small_images_are_those_that_models_load(table):
    manifest = ingest.read_dataset(table)
    assert np.array_equal(read_squares(manifest), media.load_pixels(manifest, 28))


@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_a_small_png_decodes_as_in_pillow_or_is_left_to_it(mode):
    image = drawn(12, 7, mode)
    data = encoded(image)
    assert np.array_equal(decode_small_png(data), image)
    for at in range(len(data)):
        assert decode_small_png(data[:at]) is None
        pixels = decode_small_png(data[:at] + bytes([data[at] ^ 4]) + data[at + 1 :])
        assert pixels is None or np.array_equal(pixels, image)
    assert decode_small_png(encoded(image, transparency=image.getpixel((0, 0)))) is None
    assert decode_small_png(encoded(image.convert("P"))) is None
