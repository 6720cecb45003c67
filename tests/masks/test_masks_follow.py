import io
import json

import nibabel
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import datakit
from datakit.augment import AugmentSettings, augment
from datakit.errors import InputError
from datakit.ingest import IngestRecord
from datakit.layouts import export_layout
from datakit.media import read_images, read_masks
from datakit.publish import export_dataset
from datakit.splits import SplitSettings, assign, withdraw


def bright(image):
    return np.asarray(image.convert("L")) > 120


@pytest.fixture
def version(pairs, save, scene, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pairs("train/img/{}.png", "train/ann/{}.png", range(5))
    pairs("test/img/{}.png", "test/ann/{}.png", range(5, 8))
    manifest = datakit.read_dataset(save("test/img/8.png", scene(8)[0]))
    datakit.freeze(manifest, tmp_path / "split", SplitSettings(adopt=True, by=("sha256",)))
    return tmp_path / "split"


def test_the_masks_layout_has_class_indices_under_each_images_name(version, tmp_path):
    withdraw(version, {"path": ["train/img/0.png"]})
    result = export_layout(datakit.open_manifest(version), out := tmp_path / "out", "masks")
    masks = sorted(out.glob("annotations/*/*"))
    assert [mask.stem for mask in masks] == list("5671234")
    for mask in masks:
        image = Image.open(out / "images" / mask.parent.name / mask.name)
        assert np.array_equal(Image.open(mask), bright(image).astype(int))
    assert (out / "class_names.txt").read_text() == "background\nforeground\n"
    assert any("no mask for 1 image" in note for note in result.notes)
    back = datakit.read_dataset(out).samples
    assert (back.height, back["mask_sha256"].count()) == (8, 7)


def test_colours_are_numbered_as_the_legend_lists_them(pairs, save, tmp_path):
    pairs("train/{}.png", "train_labels/{}_L.png", values=[(0, 0, 0), (128, 64, 128)])
    folder = save("class_dict.csv", "name,r,g,b\nRoad,128,64,128\nCar,64,0,128\nVoid,0,0,0\n")
    export_layout(datakit.read_dataset(folder), out := tmp_path / "out", "masks")
    assert (out / "class_names.txt").read_text() == "Road\nCar\nVoid\n"
    is_road = bright(Image.open(out / "images/train/2.png"))
    assert np.array_equal(Image.open(out / "annotations/train/2.png"), np.where(is_road, 0, 2))


@pytest.mark.parametrize(
    ("values", "written"), [((0, 128, 255), [0, 1, 2]), ((0, 1, 255), [0, 1, 255])]
)
def test_white_is_a_class_among_even_greys_and_ignored_among_indices(
    save, scene, tmp_path, values, written
):
    picture, classes = scene(0)
    classes[-3:] = 2
    save("train/images/0.png", picture)
    folder = save("train/masks/0.png", np.array(values, np.uint8)[classes])
    export_layout(datakit.read_dataset(folder), out := tmp_path / "out", "masks")
    assert np.array_equal(Image.open(out / "annotations/train/0.png"), np.take(written, classes))


def test_a_changed_mask_is_refused(version, save, scene, tmp_path):
    save("train/ann/1.png", scene(40)[1])
    for layout in ("masks", "csv"):
        with pytest.raises(InputError, match="changed since"):
            export_layout(datakit.open_manifest(version), tmp_path / "out", layout)


def test_the_hub_export_embeds_masks_and_drops_withdrawn_ones(version, tmp_path):
    withdraw(version, {"path": ["test/img/5.png"]})
    export_dataset(version, out := tmp_path / "hub")
    rows = [row for shard in out.rglob("*.parquet") for row in pq.read_table(shard).to_pylist()]
    assert (len(rows), sum(row["mask"] is None for row in rows)) == (8, 1)
    for row in (row for row in rows if row["mask"]):
        image, mask = (Image.open(io.BytesIO(row[name]["bytes"])) for name in ("image", "mask"))
        assert np.array_equal(bright(image), bright(mask))
    assert "image-segmentation" in (out / "README.md").read_text()
    assert "| mask | Its segmentation mask | 7 |" in (out / "README.md").read_text()


def test_the_loaders_give_masks(version):
    row = datakit.load_split(version)["train"][0]
    assert np.array_equal(bright(row["image"]), bright(row["mask"]))
    pytest.importorskip("torch")
    loaded = datakit.torch_dataset(version, "test", masks=True)
    for at, name in enumerate(loaded.samples["mask_path"]):
        image, mask = loaded[at]
        assert (mask == ((image.mean(axis=0) > 0.5).long() if name else -100)).all()


def test_a_derivatives_mask_moves_with_it(version, tmp_path):
    strong = AugmentSettings(
        copies=2, edits=("rotation", "translation"), combine=True, rotation=60, translation=0.2
    )
    manifest = augment(version, tmp_path / "more.parquet", strong).manifest
    derived = manifest.filter(pl.col("parent_id").is_not_null())
    assert len(derived) == 10
    for image, mask in zip(read_images(derived), read_masks(derived), strict=True):
        assert set(np.unique(mask)) == {0, 255}
        assert (bright(image) != (mask > 0)).mean() < 0.02
    export_layout(manifest, tmp_path / "out", "masks")
    assert len(list(tmp_path.glob("out/annotations/train/*"))) == 15


def test_rare_classes_of_the_masks_are_spread():
    names = [f"{n:02}" for n in range(60)]
    classes = [["0", str(1 + n // 3)] if n < 18 else ["0"] for n in range(60)]
    columns = dict.fromkeys(("sample_id", "lineage_id", "mask_path", "mask_sha256"), names)
    manifest = datakit.Manifest(pl.DataFrame({**columns, "mask_classes": classes}))
    folds = assign(manifest, SplitSettings(folds=3)).samples.explode("mask_classes")
    assert set(folds.group_by("mask_classes").agg(pl.n_unique("split"))["split"]) == {3}


def test_a_volumes_mask_is_paired_and_copied(scene, tmp_path):
    folder = tmp_path / "scans"
    for n in range(3):
        (picture, mask), split = scene(n), "train" if n else "test"
        for place, values in (("images", picture[..., 0] * 3.1), ("outlines", mask * 2)):
            (folder / split / place).mkdir(parents=True, exist_ok=True)
            volume = nibabel.Nifti1Image(np.stack([values] * 9, axis=2), np.eye(4))
            volume.to_filename(folder / f"{split}/{place}/h_{n}.nii.gz")
    manifest = datakit.read_dataset(folder)
    assert manifest.samples["mask_classes"].to_list() == [["0", "2"]] * 3
    export_layout(manifest, tmp_path / "out", "masks")
    copy = tmp_path / "out/annotations/train/h_1.nii.gz"
    assert copy.read_bytes() == (folder / "train/outlines/h_1.nii.gz").read_bytes()


def test_the_masks_layout_fits_a_small_mask_to_its_image(pairs, save, scene, tmp_path):
    pairs("test/images/{}.png", "test/masks/{}.png", [1])
    picture, classes = scene(0)
    save("train/images/0.png", picture.repeat(2, axis=0).repeat(2, axis=1))
    export_layout(datakit.read_dataset(save("train/masks/0.png", classes)), tmp_path / "o", "masks")
    mask = Image.open(tmp_path / "o/annotations/train/0.png")
    assert np.array_equal(mask, classes.repeat(2, axis=0).repeat(2, axis=1))


def test_the_hub_export_reads_back_with_its_masks(version, tmp_path):
    export_dataset(version, tmp_path / "hub")
    back = datakit.read_dataset(tmp_path / "hub")
    assert (len(back), back.samples["mask_sha256"].count()) == (9, 8)
    for image, mask in zip(read_images(back), read_masks(back), strict=True):
        assert mask is None or np.array_equal(bright(image), mask > 0)


def cell(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return {"bytes": file.getvalue(), "path": None}


@pytest.fixture
def parquet(tmp_path):
    def write(split, **columns):
        features = {name: {"_type": "Image"} for name in columns}
        metadata = {"huggingface": json.dumps({"info": {"features": features}})}
        (folder := tmp_path / "download").mkdir(exist_ok=True)
        pq.write_table(pa.table(columns, metadata=metadata), folder / f"{split}.parquet")
        return folder

    return write


def test_masks_in_parquet_cells_follow_their_rows(parquet, scene, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for split, numbers in (("train", range(5)), ("test", range(5, 8))):
        pictures, masks = (list(map(cell, each)) for each in zip(*map(scene, numbers), strict=True))
        masks[1] = {"bytes": b"cut short", "path": None} if split == "train" else None
        folder = parquet(split, label=masks, pixel_values=pictures, parts=[pictures] * len(masks))
    (folder / "id2label.json").write_text('{"0": "wall", "1": "door"}')
    manifest = datakit.read_dataset(folder)
    record = manifest.record(IngestRecord)
    assert [entry.name for entry in record.not_read] == ["train.parquet#label, row 1"]
    assert "The files in 'parts' are not read" in record.notes[-1]
    datakit.freeze(manifest, tmp_path / "split", SplitSettings(adopt=True, by=("sha256",)))
    for layout in ("masks", "csv"):
        export_layout(datakit.open_manifest(tmp_path / "split"), out := tmp_path / layout, layout)
        written = list(out.glob("annotations/*/*.png"))
        assert len(written) == 6
        for mask in written:
            image = Image.open(out / "images" / mask.parent.name / mask.name)
            assert np.array_equal(Image.open(mask), bright(image))
    assert (tmp_path / "masks/class_names.txt").read_text() == "wall\ndoor\n"
    row = datakit.load_split(tmp_path / "split")["train"][0]
    assert np.array_equal(bright(row["image"]), row["mask"])
    more = augment(tmp_path / "split", tmp_path / "more.parquet", AugmentSettings(copies=1))
    assert sum(mask is not None for mask in read_masks(more.manifest)) == 6 + 4


def test_a_second_column_of_pictures_is_no_mask(parquet, scene):
    pictures = [cell(scene(n)[0]) for n in range(4)]
    manifest = datakit.read_dataset(parquet("train", image=pictures, target=pictures[::-1]))
    assert "mask_path" not in manifest.samples
    assert "'target' are not read" in " ".join(manifest.record(IngestRecord).notes)


def test_values_in_hardly_any_mask_are_counted_apart(pairs):
    pairs("img/{}.png", "masks/{}.png", range(101))
    record = datakit.read_dataset(pairs("img/{}.png", "masks/{}.png", [0], (7, 255))).record
    assert "with 3 classes in all, 1 of them in under 1% of masks." in record(IngestRecord).notes[0]
