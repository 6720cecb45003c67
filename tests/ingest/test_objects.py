import json

import pytest

from datakit.errors import InputError
from datakit.ingest.record import ObjectClasses
from datakit.layouts import export_layout


def objects(result, path):
    return result.by_path("objects")[path]


def test_yolo_keeps_the_declared_classes_and_every_line(lay_out, read):
    files = {
        "data.yaml": "train: ../train/images\nnames: [unused, no, '007']\n",
        "train/labels/1.txt": "2 0.5 0.5 0.5 0.2\r\n1 0.1 0.1 0.6 0.1 0.6 0.9\n",
        "train/labels/2.txt": "",
        "train/labels/gone.txt": "1 0.5 0.5 1 1\n",
        "valid/labels/1.txt": "1 0.5 0.5 1 1\n",
    }
    result = read(lay_out("train/images/1.jpg train/images/2.jpg valid/images/1.png", files))
    assert result.record.layout == "YOLO"
    assert result.manifest.label_map.names == ("unused", "no", "007")
    box, polygon = objects(result, "train/images/1.jpg")
    assert (box["label"], box["class_id"], box["box"]) == ("007", 2, [5, 4, 10, 2])
    assert polygon["box"] == pytest.approx([2, 1, 10, 8])
    assert json.loads(polygon["extra"]) == {"yolo": "0.1 0.1 0.6 0.1 0.6 0.9"}
    assert list(result.by_path("split", "labels").values()) == [
        ("train", ["007", "no"]),
        ("train", []),
        ("val", ["no"]),
    ]
    assert [entry.name for entry in result.record.damaged] == ["train/labels/gone.txt"]


def test_darknet_with_one_class_an_image_is_classification_too(lay_out, read):
    files = {
        "obj.names": "dog\ncat\n",
        "obj/1.txt": "1 .5 .5 1 1\n1 .2 .2 .1 .1",
        "obj/2.txt": "0 .5 .5 1 1",
        "train.txt": "data/obj/1.jpg\n",
        "test.txt": "data/obj/2.jpg\n",
    }
    result = read(lay_out("obj/1.jpg obj/2.jpg", files))
    assert list(result.by_path("split", "label", "label_index").values()) == [
        ("train", "cat", 1),
        ("test", "dog", 0),
    ]


def test_keypoints_follow_a_box(lay_out, read):
    files = {
        "d.yaml": "kpt_shape: [1, 2]\nnames:\n  0: hand\n",
        "labels/1.txt": "0 .5 .5 1 1 .1 .1",
    }
    result = read(lay_out("images/1.jpg", files))
    assert objects(result, "images/1.jpg")[0]["box"] == [0, 0, 20, 10]
    assert result.manifest.record(ObjectClasses).kpt_shape == [1, 2]


def test_a_yolo_class_without_a_name_is_an_error(lay_out, read):
    with pytest.raises(InputError, match=r"1\.txt: It uses class 4"):
        read(lay_out("1.jpg", {"classes.txt": "a\n", "1.txt": "4 .5 .5 1 1"}))


def test_captions_beside_images_are_not_yolo(lay_out, read):
    result = read(lay_out("a/1.jpg b/1.jpg", {"a/1.txt": "a red car", "b/1.txt": "2 cats"}))
    assert result.record.layout == "class folders"


def coco(files, categories, annotations):
    return {
        "images": [{"id": n, "file_name": name} for n, name in enumerate(files)],
        "categories": [{"id": n, "name": name} for n, name in categories.items()],
        "annotations": [
            {"id": n, "image_id": image, "category_id": c, "bbox": [1, 2, 3, 4], "iscrowd": 0}
            for n, (image, c) in enumerate(annotations)
        ],
    }


@pytest.mark.parametrize("place", ["{}/_annotations.coco.json", "annotations/instances_{}.json"])
def test_coco_keeps_its_category_ids_and_further_keys(lay_out, read, place):
    files = {
        place.format("train"): coco(["1.jpg", "2.jpg", "9.jpg"], {3: "dog", 7: "cat"}, [(0, 7)]),
        place.format("valid"): coco(["1.jpg"], {3: "dog", 7: "cat"}, [(0, 3)]),
    }
    result = read(lay_out("train/1.jpg train/2.jpg valid/1.jpg", files))
    assert result.record.layout == "COCO"
    assert objects(result, "train/1.jpg") == [
        {"label": "cat", "class_id": 7, "box": [1, 2, 3, 4], "extra": '{"iscrowd": 0}'}
    ]
    assert objects(result, "train/2.jpg") == []
    assert result.by_path("split", "label", "label_index")["valid/1.jpg"] == ("val", "dog", 0)
    assert result.manifest.record(ObjectClasses).names == {3: "dog", 7: "cat"}
    assert [entry.name for entry in result.record.damaged] == ["9.jpg"]


def test_coco_files_that_number_classes_differently_agree_by_name(lay_out, read):
    files = {
        "train.json": coco(["1.jpg", "2.jpg"], {0: "cat", 1: "dog"}, [(0, 0), (1, 1)]),
        "test.json": coco(["2.jpg"], {0: "dog"}, [(0, 0)]),
        "all.json": coco(["1.jpg", "2.jpg"], {0: "cat", 1: "dog"}, [(0, 0), (1, 1)]),
    }
    samples = read(lay_out("img/1.jpg img/2.jpg", files)).samples
    rows = sorted(samples.select("path", "split", "label").rows())
    assert rows == [
        ("img/1.jpg", "train", "cat"),
        ("img/2.jpg", "test", "dog"),
        ("img/2.jpg", "train", "dog"),
    ]


def test_broken_coco_is_explained(lay_out, read):
    with pytest.raises(InputError, match="not valid COCO"):
        read(lay_out("1.jpg", {"a.json": coco(["1.jpg"], {0: "cat"}, [(0, 5)])}))


def test_pascal_voc(lay_out, read):
    box = "<bndbox><xmin>1</xmin><ymin>2</ymin><xmax>4</xmax><ymax>8</ymax></bndbox>"
    files = {
        "Annotations/1.xml": f"<annotation><object><name>cat</name>{box}</object></annotation>",
        "Annotations/2.xml": "<annotation>",
        "ImageSets/Main/train.txt": "1\n",
        "ImageSets/Main/val.txt": "2\n",
        "ImageSets/Main/cat_train.txt": "1  1\n",
    }
    result = read(lay_out("JPEGImages/1.jpg JPEGImages/2.jpg", files))
    assert objects(result, "JPEGImages/1.jpg")[0]["box"] == [1, 2, 3, 6]
    assert list(result.by_path("split", "label").values()) == [("train", "cat"), ("val", None)]
    assert [entry.name for entry in result.record.damaged] == ["Annotations/2.xml"]


@pytest.mark.parametrize(
    "damage",
    [
        {"annotations": [7]},
        {"images": [{"id": 1, "file_name": None}]},
        {"annotations": [{"image_id": 1, "category_id": 1, "bbox": [1, 2]}]},
    ],
)
def test_malformed_coco_is_explained(lay_out, read, damage):
    whole = {"images": [{"id": 1, "file_name": "1.jpg"}], "categories": [{"id": 1, "name": "a"}]}
    with pytest.raises(InputError, match="not valid COCO"):
        read(lay_out("1.jpg", {"coco.json": json.dumps(whole | damage)}))


@pytest.mark.parametrize(
    "files",
    [
        {"1.txt": "0 .5 .5 1 1", "2.txt": "0 .5 .5 1 1", "3.txt": "1700000000 .5 .5 1 1"},
        {"1.xml": "<annotation/>", "3.xml": "<?xml version='1.0' encoding='x'?><annotation/>"},
    ],
)
def test_an_impossible_label_file_is_listed(lay_out, read, files):
    damaged = read(lay_out("1.jpg 2.jpg 3.jpg", files)).record.damaged
    assert [entry.name for entry in damaged] == [max(files)]


@pytest.mark.parametrize("text", ["names: {1700000000: a}", "names: [a]\nkpt_shape: [0, 0]"])
def test_impossible_yolo_classes_are_explained(lay_out, read, text):
    with pytest.raises(InputError, match="out of range"):
        read(lay_out("1.jpg", {"1.txt": "0 .5 .5 1 1", "data.yaml": text}))


def test_coco_ids_match_whether_they_are_numbers_or_text(lay_out, read):
    document = coco(["1.png", "2.png"], {1: "cat"}, [("0", "1"), (7, 1)])
    result = read(lay_out("1.png 2.png", {"a.json": document}))
    assert result.by_path("label") == {"1.png": "cat", "2.png": None}
    assert "a.json annotates 1 image that it does not list: 7." in result.record.notes


def test_voc_files_find_namesakes_by_their_folder(lay_out, read):
    box = "<bndbox><xmin>0</xmin><ymin>0</ymin><xmax>1</xmax><ymax>1</ymax></bndbox>"
    xml = "<annotation><object><name>{}</name>" + box + "</object></annotation>"
    files = {"xml/day/1.xml": xml.format("cat"), "xml/night/1.xml": xml.format("owl")}
    result = read(lay_out("images/day/1.png images/night/1.png", files))
    assert result.by_path("label") == {"images/day/1.png": "cat", "images/night/1.png": "owl"}


def test_a_declared_class_that_no_sample_has_is_named(lay_out, read):
    document = {
        "images": [{"id": 1, "file_name": "1.jpg"}],
        "categories": [{"id": 0, "name": "pieces"}, {"id": 1, "name": "rook"}],
        "annotations": [{"id": 1, "image_id": 1, "category_id": 1, "bbox": [1, 1, 2, 2]}],
    }
    result = read(lay_out("1.jpg", {"coco.json": document}))
    assert result.record.notes == ("Declared as a label, but on no object: pieces.",)


def test_given_labels_rename_and_merge_the_classes_of_boxes(lay_out, read, tmp_path):
    names = {1: "rook", 2: "castle", 3: "pawn"}
    document = {
        "images": [{"id": 1, "file_name": "1.jpg"}],
        "categories": [{"id": n, "name": name} for n, name in names.items()],
        "annotations": [{"image_id": 1, "category_id": n, "bbox": [n, 1, 2, 2]} for n in names],
    }
    folder = lay_out("train/1.jpg", {"train/coco.json": document})
    result = read(folder, labels={"rook": "tower", "castle": "tower", "pawn": "pawn"})
    assert result.samples["labels"].to_list() == [["pawn", "tower"]]
    assert [each["label"] for each in result.samples["objects"][0]] == ["tower", "tower", "pawn"]
    export_layout(result.manifest, tmp_path / "out", "coco")
    written = json.loads((tmp_path / "out/annotations/instances_train.json").read_text())
    assert written["categories"] == [{"id": 1, "name": "tower"}, {"id": 2, "name": "pawn"}]
    assert [each["category_id"] for each in written["annotations"]] == [1, 1, 2]
