import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from datakit import media
from datakit.augment import AugmentSettings
from datakit.augment.edits import derive
from datakit.manifest import write_manifest
from datakit.manifest.schema import is_augmented
from datakit.manifest.storage import read_manifest
from datakit.media.describing import describe_images


@given(st.integers(1, 40), st.integers(1, 40), st.sampled_from([(), (3,)]), st.booleans())
def test_derivatives_keep_size_and_mode_and_repeat(width, height, channels, combine):
    pixels = np.random.default_rng(0).integers(0, 256, (height, width, *channels), np.uint8)
    image, settings = Image.fromarray(pixels), AugmentSettings(combine=combine)
    made = derive(image, "a", settings)
    assert {(each.image.size, each.image.mode) for each in made} == {(image.size, image.mode)}
    assert made == derive(image, "a", settings)
    assert [each.transform for each in made] != [d.transform for d in derive(image, "b", settings)]


def test_moved_images_get_no_dark_border():
    settings = AugmentSettings(edits=["rotation", "translation"], rotation=90, translation=0.5)
    for each in derive(Image.new("L", (60, 20), 200), "a", settings):
        assert each.image.getextrema() == (200, 200)


@pytest.fixture(scope="module")
def ingested(datakit, demo_folder, tmp_path_factory):
    path = tmp_path_factory.mktemp("ingested") / "m.parquet"
    assert datakit("ingest", demo_folder, "--out", path).exit_code == 0
    return path


@pytest.mark.parametrize(
    ("scheme", "edited"),
    [(["--ratios", "train=0.8,test=0.2"], {"train"}), (["--folds", 2], {"fold0", "fold1"})],
)
def test_each_derivative_sits_with_its_training_parent(datakit, ingested, tmp_path, scheme, edited):
    datakit("split", ingested, "--by", "signer_id", *scheme, "--out", tmp_path / "split")
    out = tmp_path / "augmented.parquet"
    assert datakit("augment", tmp_path / "split", "--out", out, "--copies", 2).exit_code == 0

    manifest = read_manifest(out)
    made, originals = manifest.filter(is_augmented()), manifest.samples.filter(~is_augmented())
    pairs = made.samples.join(originals, left_on="parent_id", right_on="sample_id")
    assert len(pairs) == len(made) == 2 * originals["split"].is_in(edited).sum()
    for column in ("split", "label", "signer_id", "source_id"):
        assert pairs[column].to_list() == pairs[f"{column}_right"].to_list()
    assert pairs.filter(pl.col("pixel_sha256") == pl.col("pixel_sha256_right")).is_empty()
    assert pairs["transform"].str.contains(r"^(rotation|tone)\(").all()
    described = describe_images(media.read_images(made))
    assert described["pixel_sha256"].to_list() == made.samples["pixel_sha256"].to_list()
    assert datakit("check", out).exit_code == 0


def test_a_derivative_has_its_parents_scene(datakit, ingested, tmp_path):
    manifest = read_manifest(ingested)
    scenes = manifest.samples.with_columns(
        scene_id="scene-" + pl.min("sample_id").over("signer_id")
    )
    write_manifest(manifest.with_samples(scenes), tmp_path / "m.parquet")
    datakit("split", tmp_path / "m.parquet", "--by", "scene_id", "--out", tmp_path / "split")
    datakit("augment", tmp_path / "split", "--out", tmp_path / "a.parquet", "--copies", 1)
    made = read_manifest(tmp_path / "a.parquet").samples.filter(is_augmented())
    of_parent = dict(scenes.select("sample_id", "scene_id").iter_rows())
    assert made["scene_id"].to_list() == [of_parent[name] for name in made["parent_id"]] != []
    assert datakit("check", tmp_path / "a.parquet").exit_code == 0


def test_augmenting_before_freezing_is_refused(datakit, ingested, tmp_path):
    result = datakit("augment", ingested, "--out", tmp_path / "a.parquet")
    assert result.exit_code == 2
    assert "not a frozen version" in result.stderr


def test_held_out_splits_are_never_augmented(datakit, ingested, tmp_path):
    manifest = read_manifest(ingested)
    first = manifest.samples["signer_id"].min()
    split = pl.when(signer_id=first).then(pl.lit("test")).otherwise(pl.lit("val"))
    held_out = manifest.with_samples(manifest.samples.with_columns(split=split))
    write_manifest(held_out, tmp_path / "m.parquet")
    datakit("split", tmp_path / "m.parquet", "--adopt", "--out", tmp_path / "split")
    result = datakit("augment", tmp_path / "split", "--out", tmp_path / "a.parquet")
    assert result.exit_code == 2
    assert "no training part, only val, test" in result.stderr
