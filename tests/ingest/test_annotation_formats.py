import base64
import io
import json

import numpy as np
import pytest
from PIL import Image

from datakit.errors import InputError

IMAGES = "images/1.jpg images/2.jpg"
BOX = [2.0, 1.0, 4.0, 6.0]


def labelme(*shapes, **keys):
    size = {"imageWidth": 20, "imageHeight": 10}
    return {"shapes": list(shapes), "imagePath": "..\\old\\name.jpg", **size, **keys}


def shape(kind, points, **keys):
    return {"label": "nut", "shape_type": kind, "points": points, **keys}


def cvat(inside, name="1.jpg", subset="default"):
    return f'<image id="0" name="{name}" subset="{subset}" width="20" height="10">{inside}</image>'


def xml(*parts):
    return {"annotations.xml": f"<annotations>{''.join(parts)}</annotations>"}


def via(**attributes):
    region = {"shape_attributes": attributes, "region_attributes": {"note": "", "class": "nut"}}
    return {"1.jpg99": {"filename": "1.jpg", "regions": [region]}}


def objects(result):
    found = result.samples["objects"][0].to_list()
    return [(each["label"], each["box"], json.loads(each["extra"] or "{}")) for each in found]


CENTRED = {"label": "nut", "coordinates": {"x": 4, "y": 4, "width": 4, "height": 6}}
RELATIVE = {"label": 1, "bounding_box": [0.1, 0.1, 0.2, 0.6]}


@pytest.mark.parametrize(
    ("layout", "files"),
    [
        ("LabelMe", {"labels/1.json": labelme(shape("rectangle", [[6, 7], [2, 1]]))}),
        ("LabelMe", {"images/1.json": labelme(shape(None, [[2, 1], [6, 1], [6, 7]])), "a.md": ""}),
        ("CVAT", xml(cvat('<box label="nut" xtl="2" ytl="1" xbr="6" ybr="7"/>'))),
        ("CVAT", xml(cvat('<ellipse label="nut" cx="4" cy="4" rx="2" ry="3"/>'))),
        ("CVAT", xml(cvat('<polyline label="nut" points="2,1;6,7"/>'))),
        ("Create ML", {"a.json": [{"image": "1.jpg", "annotations": [CENTRED]}]}),
        ("Create ML", {"a.json": [{"imagefilename": "1.jpg", "annotation": [CENTRED]}]}),
        ("FiftyOne", {"labels.json": {"classes": ["bolt", "nut"], "labels": {"1": [RELATIVE]}}}),
        ("VGG Image Annotator", {"v.json": via(name="rect", x=2, y=1, width=4, height=6)}),
        (
            "VGG Image Annotator",
            {
                "v.json": {
                    "_via_img_metadata": via(
                        name="polygon", all_points_x=[2, 6, 6], all_points_y=[1, 1, 7]
                    )
                }
            },
        ),
        ("KITTI", {"label_2/1.txt": "nut 0.00 0 -1.5 2 1 6 7 2.8 2.6 12.3 0.4 1.4 69.4 -1.5\n"}),
        ("Keras YOLO", {"_annotations.txt": "1.jpg 2,1,6,7,1\n2.jpg\n", "_classes.txt": "a\nnut"}),
    ],
)
def test_every_format_gives_the_same_box(lay_out, read, layout, files):
    result = read(lay_out(IMAGES, files))
    [(label, box, _)] = objects(result)
    assert (result.record.layout, label, box) == (layout, "nut", pytest.approx(BOX))
    assert len(result.samples) == 2
    assert not result.record.unread


def test_labelme_joins_the_outlines_of_one_group_and_reads_flags(lay_out, read):
    parts = [shape("polygon", [[x, 1], [x + 2, 1], [x + 2, 3]], group_id=0) for x in (2, 8)]
    record = labelme(*parts, flags={"dark": True, "wet": False})
    result = read(lay_out("1.jpg 2.jpg 3.jpg", {"1.json": record, "2.json": labelme()}))
    [(_, box, extra)] = objects(result)
    assert (box, len(extra["segmentation"]), extra["area"]) == ([2, 1, 8, 2], 2, 4)
    assert result.by_path("labels") == {"1.jpg": ["dark", "nut"], "2.jpg": [], "3.jpg": None}


@pytest.mark.parametrize("seed", range(3))
def test_a_drawn_mask_becomes_cocos_run_lengths(lay_out, read, seed):
    patch = np.random.default_rng(seed).random((10, 4)) < 0.6
    edges = np.flatnonzero(np.diff(patch.ravel(), prepend=False))
    runs = ", ".join(map(str, np.diff([0, *edges, patch.size])))
    Image.fromarray(patch).save(encoded := io.BytesIO(), "PNG")
    drawn = shape("mask", [[3, 0], [6, 9]], mask=base64.b64encode(encoded.getvalue()).decode())
    forms = [
        xml(cvat(f'<mask label="nut" rle="{runs}" left="3" top="0" width="4" height="10"/>')),
        {"labels/1.json": labelme(drawn)},
    ]
    for number, files in enumerate(forms):
        [(_, _, extra)] = objects(read(lay_out(IMAGES, files, root=str(number))))
        counts = extra["segmentation"]["counts"]
        whole = np.repeat(np.arange(len(counts)) % 2, counts).reshape(20, 10).T
        assert np.array_equal(whole, np.pad(patch, ((0, 0), (3, 13))))


def test_cvat_gives_subsets_and_tags(lay_out, read):
    images = [cvat(f'<tag label="{tag}"/>', subset=s) for s, tag in (("Train", "a"), ("Test", "b"))]
    result = read(lay_out("images/Train/1.jpg images/Test/1.jpg", xml(*images)))
    assert result.samples.select("split", "label").rows() == [("test", "b"), ("train", "a")]


def test_cvat_tracks_annotate_the_frames(lay_out, read):
    boxes = (f'<box frame="{n}" outside="{n}" xtl="2" ytl="1" xbr="6" ybr="7"/>' for n in (0, 1))
    track = f'<track id="7" label="nut">{"".join(boxes)}</track>'
    result = read(lay_out("images/frame_000000.PNG images/frame_000001.PNG", xml(track)))
    assert objects(result) == [("nut", BOX, {"attributes": {"track_id": "7"}})]
    assert result.samples["label"].to_list() == ["nut", None]


def test_an_image_in_the_annotations_of_two_splits_is_two_samples(lay_out, read):
    record = [{"image": "1.jpg", "annotations": [CENTRED]}]
    result = read(lay_out(IMAGES, {"train.json": record, "test.json": record}))
    assert sorted(result.samples.filter(path="images/1.jpg")["split"]) == ["test", "train"]


def test_fiftyone_classes_keep_their_order(lay_out, read):
    labels = {"classes": ["dog", "cat"], "labels": {"1": 1, "2": {"label": 0}, "3": None}}
    result = read(lay_out("data/1.jpg data/2.jpg data/3.jpg", {"labels.json": labels}))
    assert result.samples["label"].to_list() == ["cat", "dog", None]
    assert result.manifest.label_map.names == ("dog", "cat")


def test_mot_sequences_are_recordings(lay_out, read):
    videos = ("test/MOT17-01-DPM", "train/MOT17-02-DPM", "train/MOT17-02-SDP")
    files = {f"{video}/seqinfo.ini": "[Sequence]\n" for video in videos}
    files[f"{videos[1]}/gt/gt.txt"] = "1,5,2,1,4,6,1,3,0.5\n"
    files[f"{videos[1]}/det/det.txt"] = "1,-1,2,1,4,6,0.9\n"
    result = read(lay_out(" ".join(f"{video}/img1/000001.jpg" for video in videos), files))
    assert result.samples.select("split", "recording_id", "label").rows() == [
        ("test", "MOT17-01", None),
        ("train", "MOT17-02", "car"),
        ("train", "MOT17-02", None),
    ]
    assert result.samples["objects"][1][0]["box"] == BOX
    assert not result.record.unread


def test_webdataset_records_and_captions_become_columns(lay_out, read):
    files = {f"train-0000/{n}.json": {"label": n, "user": "u", "path": "x"} for n in "ab"}
    files["train-0000/a.txt"] = "a red car"
    result = read(lay_out("train-0000/a.jpg train-0000/b.jpg", files))
    assert result.samples.select("label", "caption").rows() == [("a", "a red car"), ("b", None)]
    assert result.record.hints[0].option == "--column signer_id=user"
    assert not result.record.unread


def test_records_in_a_folder_of_their_own_become_columns(lay_out, read):
    files = {f"key/{n}.json": {"patient": f"p{n // 2}"} for n in range(4)}
    result = read(lay_out(*(f"img/{n}.jpg" for n in range(4)), files))
    assert result.samples["patient"].to_list() == ["p0", "p0", "p1", "p1"]
    assert not result.record.unread


def test_a_record_apart_is_not_given_to_a_namesake(lay_out, read):
    records = {"meta/1.json": {"n": 1}, "cat/2.json": {"n": 2}, "meta/3.json": {"n": 3}}
    result = read(lay_out("cat/1.jpg dog/1.jpg dog/2.jpg dog/3.jpg", records))
    assert {*result.not_read} == {"meta/1.json", "cat/2.json", "meta/3.json"}


def test_boxes_with_text_are_no_captions_and_are_called_annotations(lay_out, read):
    files = {"1.txt": "1,2,9,2,9,8,1,8,THANK YOU AND GOODBYE", "2.txt": "2.jpg\t4\t5\t6\t7\tAB"}
    result = read(lay_out("1.jpg 2.jpg", files))
    assert "caption" not in result.samples
    assert result.not_read == dict.fromkeys(files, "a sample's annotation, in an unknown format")


def test_corners_in_pixels_are_not_yolo(lay_out, read):
    result = read(lay_out(IMAGES, {"labels/1.txt": "466 441 493 470 3\n"}))
    assert "objects" not in result.samples
    assert [entry.name for entry in result.record.unread] == ["labels/1.txt"]


def test_unknown_annotations_withhold_clean_and_do_not_stop_an_audit(lay_out, read):
    for suffixes in (("mat", "seg"), ("yaml",)):
        files = {f"{s}/{n}.{s}": "?" for s in suffixes for n in range(10)}
        images = " ".join(f"image/{n}.jpg" for n in range(10))
        record = read(lay_out(images, files, root=suffixes[0])).record
        assert (len(record.unread), record.mostly_unread) == (len(files), False)


def test_renderings_and_training_runs_are_no_samples(lay_out, read):
    drawn = "AnnotationsVisualization/1.jpg runs/detect/train/val_batch0_pred.jpg"
    result = read(lay_out(IMAGES, drawn))
    assert (result.samples["path"].to_list(), result.record.unread) == (IMAGES.split(), ())


def test_a_broken_annotation_is_named(lay_out, read):
    broken = {"labels/1.json": labelme(shape("rectangle", [[1, "x"]]))}
    assert read(lay_out(IMAGES, broken)).record.damaged[0].name == "labels/1.json"
    with pytest.raises(InputError, match=r"annotations\.xml: It is not valid CVAT XML"):
        read(lay_out(IMAGES, xml(cvat('<box label="nut"/>')), root="other"))


@pytest.mark.parametrize("folder", ["img", "key"])
@pytest.mark.parametrize(
    ("broken", "why"), [('{"label": "ca', "cannot be read"), ("", "unknown format")]
)
def test_an_image_whose_record_is_broken_stays_a_sample(lay_out, read, folder, broken, why):
    files = {f"{folder}/{n}.json": {"label": "cat"} if n else broken for n in range(4)}
    result = read(lay_out(*(f"img/{n}.jpg" for n in range(4)), files))
    assert result.samples["label"].to_list() == [None, "cat", "cat", "cat"]
    (unread,) = result.record.unread
    assert unread.name.endswith("0.json")
    assert why in unread.reason
