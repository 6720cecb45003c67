import numpy as np
import polars as pl
import pytest
from PIL import Image

import datakit
from datakit.layouts import export_layout
from datakit.media import read_masks
from datakit.media.masks import class_value

LAND, WATER = (132, 41, 246), (226, 169, 41)
COLOURS = ["#8429f6", "#e2a929"]


@pytest.fixture
def dataset(pairs, scene):
    """Two masks with a palette, which is reversed in the second or not, and two of `plain`."""

    def write(palette, *, is_reversed, plain):
        folder = pairs("train/img/{}.png", "train/masks/{}.png", range(4), plain or (0, 1))
        for n in range(2 if plain else 4):
            flips = is_reversed and n == 1
            mask = Image.fromarray(1 - scene(n)[1] if flips else scene(n)[1])
            mask.putpalette(np.ravel(palette[::-1] if flips else palette).tolist())
            mask.save(folder / f"train/masks/{n}.png")
        return folder

    return write


@pytest.mark.parametrize(
    ("palette", "is_reversed", "plain", "classes"),
    [
        ([LAND, WATER], False, [LAND, WATER], COLOURS),
        ([LAND, WATER], True, None, COLOURS),
        ([(0, 0, 0), (255, 255, 255)], False, [0, 255], ["0", "255"]),
        ([(0, 0, 0), (128, 0, 0)], False, None, ["0", "1"]),
        ([(0, 0, 0), (128, 0, 0)], False, [0, 1], ["0", "1"]),
    ],
)
def test_a_class_has_one_value_however_its_masks_are_saved(
    dataset, scene, tmp_path, palette, is_reversed, plain, classes
):
    manifest = datakit.read_dataset(dataset(palette, is_reversed=is_reversed, plain=plain))
    assert manifest.samples["mask_classes"].to_list() == [classes] * 4
    export_layout(manifest, tmp_path / "out", "masks")
    exported = pl.read_csv(tmp_path / "out/samples.csv").sort("path")["mask_path"]
    for n, (pixels, name) in enumerate(zip(read_masks(manifest), exported, strict=True)):
        assert (pixels == np.array([*map(class_value, classes)])[scene(n)[1]]).all()
        assert (np.asarray(Image.open(tmp_path / "out" / name)) == scene(n)[1]).all()


def test_the_loaders_give_a_palettes_colours(dataset, scene, tmp_path):
    pytest.importorskip("torch")
    manifest = datakit.read_dataset(dataset([LAND, WATER], is_reversed=True, plain=[LAND, WATER]))
    manifest = manifest.with_samples(manifest.samples.with_columns(split=pl.lit("train")))
    datakit.write_manifest(manifest, file := tmp_path / "samples.parquet")
    masks = [scene(n)[1] for n in range(4)]
    loaded = {np.asarray(row["mask"]).tobytes() for row in datakit.load_split(file)["train"]}
    assert loaded == {np.array([LAND, WATER], np.uint8)[mask].tobytes() for mask in masks}
    tensors = [mask.tolist() for _, mask in datakit.torch_dataset(file, masks=True)]
    assert sorted(tensors) == sorted(mask.tolist() for mask in masks)
