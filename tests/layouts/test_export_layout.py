import hashlib
import json
from collections import Counter

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from ruamel.yaml import YAML

from datakit.errors import InputError
from datakit.ingest import read_dataset
from datakit.layouts import export_layout
from datakit.layouts.export import LAYOUTS
from datakit.manifest.labels import LabelMap
from datakit.media.export_names import folder_names
from datakit.tables.reading import read_table

BOX = "2 0.5 0.5 0.25 0.5\n"
POLYGON = "0 0.1 0.1 0.9 0.1 0.9 0.9 0.1 0.9\n"


def draw(root, *names):
    for name in names:
        seed = int.from_bytes(hashlib.sha256(name.encode()).digest()[:4])
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        pixels = np.random.default_rng(seed).integers(0, 256, (20, 40, 3), np.uint8)
        Image.fromarray(pixels).save(root / name)
    return root


def put(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def files_in(folder):
    return {
        p.relative_to(folder).as_posix(): p.read_bytes() for p in folder.rglob("*") if p.is_file()
    }


def changed(manifest, **columns):
    return manifest.with_samples(manifest.samples.with_columns(**columns))


def read_yaml_1_1(path):
    yaml = YAML(typ="safe", pure=True)
    return yaml.load("%YAML 1.1\n---\n" + path.read_text())


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def pets(tmp_path):
    names = [
        f"{s}/{c}/{n}"
        for s in ("train", "test")
        for c in ("cat", "dog")
        for n in ("1.jpg", "2.png")
    ]
    return read_dataset(draw(tmp_path / "pets", *names))


@pytest.fixture
def yolo(tmp_path):
    root = draw(tmp_path / "yolo", *(f"images/{n}.jpg" for n in ("train/a", "train/b", "val/c")))
    labels = {
        "labels/train/a.txt": BOX + POLYGON,
        "labels/train/b.txt": "",
        "labels/val/c.txt": BOX,
    }
    put(root, {"data.yaml": "names: [N, unused, A]\n", **labels})
    return read_dataset(root)


CATEGORIES = [{"id": 3, "name": "hand", "supercategory": "body"}, {"id": 90, "name": "face"}]
OUTLINED = {
    "category_id": 90,
    "bbox": [30, 5, 20, 10],
    "area": 7.5,
    "segmentation": [[1, 2, 3, 4, 5, 6]],
}
CROWD = {"category_id": 3, "bbox": [0, 0, 4, 4], "iscrowd": 1}


@pytest.fixture
def coco(tmp_path):
    root = draw(tmp_path / "coco", "train/a.jpg", "test/b.jpg")
    for split, name in (("train", "a.jpg"), ("test", "b.jpg")):
        notes = [{"id": n, "image_id": 7, **entry} for n, entry in enumerate((OUTLINED, CROWD))]
        document = {
            "images": [{"id": 7, "file_name": name}],
            "annotations": notes,
            "categories": CATEGORIES,
        }
        put(root, {f"{split}/_annotations.coco.json": json.dumps(document)})
    return read_dataset(root)


@pytest.mark.parametrize("layout", [name for name in LAYOUTS if name != "masks"])
@pytest.mark.parametrize("dataset", ["pets", "yolo", "coco"])
def test_an_export_reads_back_with_the_same_bytes_splits_and_labels(dataset, layout, out, request):
    manifest = request.getfixturevalue(dataset)
    if layout == "folders" and dataset != "pets":
        with pytest.raises(InputError, match="belong in several"):
            export_layout(manifest, out, layout)
        assert not out.exists()
        return
    export_layout(manifest, out, layout)
    columns = ["sample_id", "sha256", "split", "label", "label_index"]
    again = read_dataset(out).samples
    assert sorted(again.select(columns).rows()) == sorted(manifest.samples.select(columns).rows())


@pytest.mark.parametrize("layout", [name for name in LAYOUTS if name != "masks"])
def test_the_same_samples_in_any_order_give_the_same_files(pets, layout, tmp_path):
    export_layout(pets, tmp_path / "a", layout)
    export_layout(pets.with_samples(pets.samples.reverse()), tmp_path / "b", layout)
    assert files_in(tmp_path / "a") == files_in(tmp_path / "b")


def test_files_of_one_name_moved_into_one_folder_are_all_kept(pets, out):
    result = export_layout(changed(pets, split=pl.lit("train")), out, "folders")
    images = [data for name, data in files_in(out).items() if name.startswith("train/")]
    assert result.splits == {"train": 8}
    assert {hashlib.sha256(data).hexdigest() for data in images} == set(pets.samples["sha256"])


def test_set_aside_samples_and_held_out_derivatives_are_left_out(pets, out):
    is_png = pl.col("path").str.ends_with(".png")
    manifest = changed(
        pets,
        excluded_reason=pl.when(pl.col("path") == "train/cat/1.jpg").then(pl.lit("withdrawn")),
        media_root=pl.when(is_png).then(pl.lit("derived")),
    ).with_media(pets.media_path(), root="derived")
    result = export_layout(manifest, out, "folders", allow_leaky=True)
    assert (result.splits, result.left_out) == ({"test": 2, "train": 3}, 3)
    assert b"train/cat/1.jpg" not in (out / "samples.csv").read_bytes()


def test_hostile_labels_stay_inside_the_export_and_stay_text(pets, out, tmp_path):
    labels = ["../../up", "=1+1", "CON", "a/b", "С", "с", "..", "x" * 400]
    manifest = changed(pets, label=pl.Series(labels)).with_label_map(LabelMap.of(labels))
    result = export_layout(manifest, out, "folders")
    table = read_table(out / "samples.csv")
    assert sorted(p.name for p in tmp_path.iterdir()) == ["out", "pets"]
    assert len({path.split("/")[1].casefold() for path in table["path"]}) == 8
    assert all(path.count("/") == 2 and (out / path).is_file() for path in table["path"])
    assert "'=1+1" in table["label"]
    assert any("cannot name a folder" in note for note in result.notes)


@given(st.lists(st.text(max_size=4) | st.sampled_from(["a", "A", "a.", "a_", "nul"]), unique=True))
def test_any_labels_get_distinct_plain_folders(labels):
    names = list(folder_names(labels).values())
    assert len({name.casefold() for name in names}) == len(labels)
    assert all(name and name[0] != "." and not set(name) & set("/\\\0") for name in names)


def test_every_split_has_every_class_folder(pets, out):
    result = export_layout(pets.filter(~pl.col("path").str.starts_with("test/cat")), out, "folders")
    assert sorted(p.name for p in (out / "test").iterdir()) == ["cat", "dog"]
    assert "test/cat" in result.notes[0]


def test_rows_of_pixels_become_lossless_pngs(tmp_path, out):
    pixels = np.random.default_rng(0).integers(0, 256, (3, 8, 8), np.uint8)
    np.savez(tmp_path / "digits.npz", x_train=pixels, y_train=[10, 2, 2])
    result = export_layout(read_dataset(tmp_path / "digits.npz"), out, "folders")
    with Image.open(out / "train/10/digits-0.png") as image:
        assert (np.asarray(image) == pixels[0]).all()
    assert (out / "classes.txt").read_text() == "2\n10\n"
    assert "alphabetically" in result.notes[0]


def test_the_masks_layout_needs_masks(pets, out):
    with pytest.raises(InputError, match="No sample has a mask"):
        export_layout(pets, out, "masks")


def test_masks_follow_their_image(tmp_path, out):
    names = [f"{s}/{kind}/{s}1.png" for s in ("train", "test") for kind in ("images", "masks")]
    manifest = read_dataset(draw(tmp_path / "cells", *names))
    export_layout(manifest, out, "csv")
    mask = (tmp_path / "cells/test/masks/test1.png").read_bytes()
    assert (out / "annotations/test/test1.png").read_bytes() == mask
    assert len(read_dataset(out)) == 2


class TestYolo:
    def test_lines_indices_and_background_images_survive(self, yolo, out):
        export_layout(yolo, out, "yolo")
        assert (out / "labels/train/a.txt").read_text() == BOX + POLYGON
        assert (out / "labels/train/b.txt").read_text() == ""
        assert read_yaml_1_1(out / "data.yaml") == {
            "train": "images/train",
            "val": "images/val",
            "nc": 3,
            "names": {0: "N", 1: "unused", 2: "A"},
        }

    def test_coco_boxes_are_clipped_and_renumbered_and_losses_are_named(self, coco, out):
        result = export_layout(coco, out, "yolo")
        assert (out / "labels/train/a.txt").read_text() == "1 0.875000 0.500000 0.250000 0.500000\n"
        assert read_yaml_1_1(out / "data.yaml")["val"] is None
        assert [note.split()[0] for note in result.notes[:3]] == ["Outlines", "YOLO", "There"]

    def test_each_fold_trains_on_the_others(self, yolo, out):
        export_layout(changed(yolo, split=pl.Series(["fold0", "fold1", "fold2"])), out, "yolo")
        config = read_yaml_1_1(out / "fold1.yaml")
        assert (config["train"], config["val"]) == (
            ["images/fold0", "images/fold2"],
            "images/fold1",
        )

    def test_a_test_split_beside_folds_is_never_trained_on(self, yolo, out):
        export_layout(changed(yolo, split=pl.Series(["fold0", "fold1", "test"])), out, "yolo")
        assert read_yaml_1_1(out / "fold1.yaml")["train"] == ["images/fold0"]
        assert not (out / "test.yaml").exists()

    def test_box_columns_become_labels(self, pets, out):
        boxes = {"box_left": 0.0, "box_top": 0.0, "box_right": 20.0, "box_bottom": 10.0}
        export_layout(changed(pets, **boxes), out, "yolo")
        lines = Counter(file.read_text() for file in (out / "labels").rglob("*.txt"))
        assert lines == {f"{index} 0.250000 0.250000 0.500000 0.500000\n": 4 for index in (0, 1)}


class TestCoco:
    def test_annotations_and_categories_survive(self, coco, out):
        export_layout(coco, out, "coco")
        document = json.loads((out / "annotations/instances_train.json").read_text())
        assert document["categories"] == CATEGORIES
        for written, original in zip(document["annotations"], (OUTLINED, CROWD), strict=True):
            assert original.items() <= written.items()
            assert written["image_id"] == document["images"][0]["id"]

    def test_yolo_boxes_and_outlines_become_pixels(self, yolo, out):
        export_layout(yolo, out, "coco")
        box, polygon = json.loads((out / "annotations/instances_train.json").read_text())[
            "annotations"
        ]
        assert (box["category_id"], box["bbox"]) == (2, [15, 5, 10, 10])
        assert (polygon["segmentation"], polygon["area"]) == ([[4, 2, 36, 2, 36, 18, 4, 18]], 512)

    def test_yolo_keypoints_become_pixels(self, tmp_path, out):
        root = draw(tmp_path / "pose", "images/train/a.jpg")
        line = "0 0.5 0.5 1 1 0.25 0.5 2 0 0 0\n"
        put(root, {"data.yaml": "names: [hand]\nkpt_shape: [2, 3]\n", "labels/train/a.txt": line})
        export_layout(read_dataset(root), out, "coco")
        [pose] = json.loads((out / "annotations/instances_train.json").read_text())["annotations"]
        assert (pose["keypoints"], pose["num_keypoints"]) == ([10, 10, 2, 0, 0, 0], 1)


class TestReplacing:
    def test_nothing_of_an_earlier_export_remains(self, pets, yolo, out, tmp_path):
        export_layout(yolo, out, "yolo")
        put(out, {"labels/train.cache": "", "images/.DS_Store": ""})
        export_layout(pets, out, "folders")
        export_layout(pets, tmp_path / "fresh", "folders")
        assert files_in(out) == files_in(tmp_path / "fresh")

    @pytest.mark.parametrize("exported_before", [False, True])
    def test_other_files_are_never_deleted(self, pets, out, exported_before):
        if exported_before:
            export_layout(pets, out, "csv")
        put(out, {"runs/best.pt": "weights"})
        before = files_in(out)
        with pytest.raises(InputError, match=r"runs/best\.pt"):
            export_layout(pets, out, "csv")
        assert files_in(out) == before

    def test_the_dataset_is_not_written_to(self, pets):
        with pytest.raises(InputError, match="overlaps the input"):
            export_layout(pets, pets.media_path() / "export", "csv")

    def test_a_changed_image_leaves_the_earlier_export_whole(self, pets, out):
        export_layout(pets, out, "csv")
        before = files_in(out)
        (pets.media_path() / "train/dog/2.png").write_bytes(b"other")
        with pytest.raises(InputError, match="changed since"):
            export_layout(pets, out, "folders")
        assert files_in(out) == before


def test_a_manifest_without_parts_is_all_train_and_says_so(pets, out):
    result = export_layout(changed(pets, split=pl.lit(None)), out, "csv")
    assert result.splits == {"train": len(pets)}
    assert "all are in train" in result.notes[0]
    with pytest.raises(InputError, match="No sample has a part"):
        export_layout(changed(pets, split=pl.lit(None), excluded_reason=pl.lit("bad")), out, "csv")
