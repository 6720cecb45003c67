import io
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageFilter

from datakit.ingest import IngestRecord, IngestSettings, read_dataset
from datakit.ingest.record import describe_skipped
from datakit.media import read_masks
from datakit.media.masks import COLOUR, decode_mask, encode_mask


def masks_of(folder):
    return dict(read_dataset(folder).samples.select("path", "mask_path").rows())


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("img/{}.jpg", "ann/{}.png"),
        ("{}.jpg", "{}.png"),
        ("train/f{}.png", "train_labels/f{}_L.png"),
        ("train/{}.png", "trainannot/{}.png"),
        ("leftImg8bit/val/ulm/u_{}_leftImg8bit.png", "gtFine/val/ulm/u_{}_gtFine_labelIds.png"),
        ("imagesTr/eye_{}_0000.png", "labelsTr/eye_{}.png"),
        ("images/{}_training.tif", "1st_manual/{}_manual1.gif"),
        ("case{}/scan.png", "case{}/organ.png"),
        ("photo/{}.png", "road/{}.png"),
        ("{}.png", "fläche/{}.png"),
    ],
)
def test_a_mask_belongs_to_its_image(pairs, image, mask):
    folder = pairs(image, mask, range(6))
    assert masks_of(folder) == {image.format(n): mask.format(n) for n in range(6)}


def test_a_folder_for_each_patient_is_a_hint_and_no_label(pairs):
    for name in ("TCGA_41", "TCGA_52", "TCGA_63"):
        folder = pairs(f"{name}/{{}}.tif", f"{name}/{{}}_mask.tif", range(2))
    manifest = read_dataset(folder)
    assert not manifest.label_map.names
    assert "TCGA_41" in str(manifest.record(IngestRecord).hints[0])


def test_objects_that_share_their_defects_names(pairs, save, scene):
    for name in ("bottle", "grid"):
        save(f"{name}/train/good/0.png", scene(9)[0])
        folder = pairs(f"{name}/test/bent/{{}}.png", f"{name}/ground_truth/bent/{{}}_mask.png")
    found = masks_of(folder)
    assert len(found) == 10
    assert not read_dataset(folder).record(IngestRecord).hints
    assert found["grid/test/bent/2.png"] == "grid/ground_truth/bent/2_mask.png"


@pytest.mark.parametrize("place", ["labels", "ann"])
@pytest.mark.parametrize("absent", [2, 7])
def test_a_mask_without_its_image_goes_to_no_other(pairs, place, absent):
    for kind in ("bent", "torn"):
        folder = pairs(f"img/{kind}/h_{{}}.png", f"{place}/{kind}/h_{{}}.png", range(10))
    (folder / f"img/bent/h_{absent}.png").unlink()
    rows = read_dataset(folder).samples.select("path", "companions").rows()
    assert len(rows) == 19
    assert all(masks == [path.replace("img", place)] for path, masks in rows)


@pytest.mark.parametrize("flat", ["drawing", "blank"])
def test_flat_pictures_numbered_like_the_photographs_are_a_class(save, scene, flat):
    for n in range(8):
        save(f"photo/{n}.png", scene(n)[0])
        folder = save(f"{flat}/{n}.png", scene(100 + n)[1] * (255 if flat == "drawing" else 0))
    manifest = read_dataset(folder)
    assert (len(manifest), set(manifest.samples["label"])) == (16, {"photo", flat})


def test_a_second_encoding_of_each_picture_is_no_mask(save, scene):
    for name in (f"{n}.{suffix}" for n in range(4) for suffix in ("jpg", "png")):
        folder = save(name, scene(int(name[0]))[0])
    assert len(read_dataset(folder)) == 8


def test_the_reading_is_stated_and_can_be_refused(pairs):
    folder = pairs("{}.jpg", "{}.png")
    record = read_dataset(folder).record(IngestRecord)
    assert "4 files, such as 0.png for 0.jpg" in " ".join(describe_skipped(record))
    assert len(read_dataset(folder, IngestSettings(masks=False))) == 8


def test_a_picture_or_a_broken_file_among_the_masks_is_listed(pairs, save, scene):
    pairs("images/{}.jpg", "masks/{}.png", range(6))
    save("masks/0.png", scene(50)[0])
    manifest = read_dataset(save("masks/1.png", "broken"))
    unread = {entry.name: entry.damaged for entry in manifest.record(IngestRecord).unread}
    assert unread == {"masks/0.png": False, "masks/1.png": True}
    assert [mask is None for mask in read_masks(manifest)] == [True] * 2 + [False] * 4


def test_of_several_masks_the_one_of_classes_is_chosen(pairs, save):
    for split, town in (("train", "ulm"), ("val", "bonn")):
        image, mask = (f"{k}/{split}/{town}/{town}_{{}}_{k}" for k in ("leftImg8bit", "gtFine"))
        for kind in ("color", "instanceIds", "labelIds"):
            pairs(f"{image}.png", f"{mask}_{kind}.png", range(2))
        folder = save(f"{mask.format(0)}_polygons.json", "{}")
    (folder / "gtFine/val/bonn/bonn_1_gtFine_labelIds.png").unlink()
    manifest = read_dataset(folder)
    endings = manifest.samples["mask_path"].str.extract(r"_(\w+?)\.png").str.slice(-8)
    assert endings.to_list() == [*["labelIds"] * 3, None]
    assert manifest.samples["folder"].to_list() == ["ulm", "ulm", "bonn", "bonn"]
    assert not manifest.label_map.names
    assert not manifest.record(IngestRecord).unread


def test_labels_that_are_paths_name_masks(pairs, save):
    pairs("scans/{}.png", "drawn/x{}.png", values=(0, 1))
    rows = [{"label": f"./drawn/x{n}.png", "image": f"./scans/{n}.png"} for n in range(4)]
    content = {"labels": {"0": "air", "1": "organ"}, "training": rows}
    manifest = read_dataset(save("dataset.json", json.dumps(content)))
    assert manifest.samples["mask_path"].to_list() == [f"drawn/x{n}.png" for n in range(4)]
    assert not manifest.label_map.names
    assert manifest.record(IngestRecord).mask_names == {"0": "air", "1": "organ"}


def encoded(image, kind="PNG"):
    image.save(file := io.BytesIO(), kind)
    return file.getvalue()


def test_every_way_to_store_an_outline_gives_its_pixels(scene):
    inside = np.kron(scene(0)[1], np.ones((4, 4), np.uint8))
    grey = Image.fromarray(inside * 255)
    alpha = Image.new("RGBA", grey.size)
    alpha.putalpha(grey)
    files = [grey, grey.convert("1"), grey.convert("RGB"), grey.convert("RGBA"), alpha]
    files += [grey.filter(ImageFilter.GaussianBlur(0.6))]
    for data in (*map(encoded, files), encoded(grey.convert("RGB"), "JPEG")):
        mask = decode_mask(data)
        assert len(mask.classes) == 2
        assert np.array_equal(mask.pixels > 0, inside)


def test_small_classes_beside_ignore_are_not_thresholded():
    pixels = np.repeat(np.array([[0, 1, 2, 3, 18, 255]] * 9, np.uint8), 8, axis=1)
    assert np.array_equal(decode_mask(encoded(Image.fromarray(pixels))).pixels, pixels)


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([0, 1, 7, 128, 255]), min_size=1, max_size=5), st.integers(0, 2))
def test_a_written_mask_reads_back(values, extra):
    values = [*values, (0, 26001, COLOUR + 0x804080)[extra]]
    pixels = np.repeat(np.array([values] * 4, np.int32), 6, axis=1)
    assert np.array_equal(decode_mask(encode_mask(pixels)).pixels, pixels)


def test_a_mask_that_was_saved_resized_is_still_found(save, scene):
    for n in range(4):
        picture, classes = scene(n)
        save(f"Training_Images/{n}.jpg", picture.repeat(2, axis=0).repeat(2, axis=1))
        folder = save(f"Ground_Truth/{n}.png", classes * 255)
    assert masks_of(folder)["Training_Images/3.jpg"] == "Ground_Truth/3.png"
