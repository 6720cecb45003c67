import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from datakit.errors import InputError
from datakit.ingest import read_dataset
from datakit.ingest.paths.folders import read_folders

# Each case: folder, split, label. A dash is null.
LAYOUTS = {
    "classes": "cat - cat; dog - dog",
    "any case": "Training/a train a; Training/b train b; DEV/a val a; Testing/b test b",
    "a label named test": "cat - cat; test - test; NA - NA; null - null",
    "two classes, one named test": "cat - cat; test - test",
    "train and test among classes": "cat - cat; dog - dog; test - test; train - train",
    "test inside a split": "train/test train test; train/a train a; test/test test test",
    "split words in class names": "bullet_train - bullet_train; test_tube - test_tube; car - car",
    "no splits from substrings": "latest/a - a; contest/b - b; latest/b - b; contest/a - a",
    "doubled": "x_train/x_train/A train A; x_train/x_train/B train B; x_test/x_test test -",
    "with a folder to predict": "seg_train/seg_train/a train a; seg_train/seg_train/b train b;"
    " seg_test/seg_test/a test a; seg_test/seg_test/b test b; seg_pred/seg_pred - -",
    "splits inside classes": "cat/train train cat; cat/test test cat; dog/train train dog;"
    " dog/test test dog",
    "flat splits": "train2017 train -; val2017 val -; test2017 test -",
    "containers": "train/images train -; valid/images val -",
    "containers above": "images/train train -; images/val val -",
    "containers in classes": "train/n1/images train n1; train/n2/images train n2; val/images val -",
    "parts of a download": "ham_images_part_1 - -; ham_images_part_2 - -",
    "two test sets": "train/a train a; train/b train b; test_a/a test_a a; test_b/a test_b a",
    "val beside dev": "train/a train a; train/b train b; val/a val a; dev/a dev a",
    "folds": "fold0/a fold0 a; fold0/b fold0 b; Fold_1/a fold1 a; Fold_1/b fold1 b",
    "people above classes": "user_1/0 - 0; user_1/1 - 1; user_2/0 - 0; user_2/1 - 1",
    "people below classes": "a/subject1 - a; a/subject2 - a; b/subject1 - b",
    "people alone": "user_1 - -; user_2 - -",
    "named people": "ann/a - a; ann/b - b; bob/a - a; bob/b - b",
    "clips in classes": "hello/clip_1 - hello; hello/clip_2 - hello; bye/clip_1 - bye",
    "numbered sessions": "00/01_palm - 01_palm; 00/02_fist - 02_fist; 01/01_palm - 01_palm",
    "a hierarchy": "animal/cat - cat; animal/dog - dog; plant/oak - oak",
    "class and part in one name": "FistImages train Fist; FistTest test Fist;"
    " PalmImages train Palm; PalmTest test Palm",
    "part before class": "train_cat train cat; val_cat val cat; train_dog train dog;"
    " val_dog val dog",
    "years are no classes": "train2014 train -; train2017 train -; val2014 val_2014 -;"
    " val2017 val_2017 -",
    "classes at two depths": "no - no; more/no - no; more/yes - yes; again/yes - yes",
    "numbered classes below people": "ann/class1 - class1; ann/class2 - class2;"
    " bob/class1 - class1; bob/class2 - class2",
    "a person lacks a class": "user1/class1 - class1; user1/class2 - class2; user2/class1 - class1",
    "a site lacks a class": "oslo/class1 - class1; oslo/class2 - class2; rome/class1 - class1",
    "each site lacks another": "oslo/class1 - class1; oslo/class2 - class2; rome/class2 - class2;"
    " rome/class3 - class3; bern/class1 - class1",
    "classes counted anew": "Greek/class1 - Greek/class1; Greek/class2 - Greek/class2;"
    " Greek/class3 - Greek/class3; Latin/class1 - Latin/class1; Latin/class2 - Latin/class2;"
    " Thai/class1 - Thai/class1",
    "one class in a part above it": "cat/train train cat; cat/test test cat; dog/test test dog",
    "only a test folder": "cat - cat; dog - dog; test/cat test cat; test/dog test dog",
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_splits_and_labels_come_from_folders(layout):
    rows = [
        [None if cell == "-" else cell for cell in r.split()] for r in LAYOUTS[layout].split(";")
    ]
    places = read_folders(f"{folder}/1.jpg" for folder, _, _ in rows)
    assert [[folder, place.split, place.label] for folder, place in places.items()] == rows


@given(st.sets(st.sampled_from(["a", "b", "test", "train", "val", "007", "NA", "я"]), min_size=3))
def test_any_class_name_survives_inside_split_folders(labels):
    labels = {*labels, "cat"}
    places = read_folders(f"{s}/{label}/1.png" for s in ("train", "test") for label in labels)
    assert all(folder == f"{place.split}/{place.label}" for folder, place in places.items())


@pytest.mark.parametrize("kind", ["zip", "gztar"])
@pytest.mark.parametrize("wrapped", [True, False])
def test_an_archive_gives_the_same_samples_as_its_folder(lay_out, zipped, read, kind, wrapped):
    table = {"v1/people.csv": "file,signer\ntrain\\a\\1.png,07\ntest\\a\\1.png,7\n"}
    folder = lay_out("v1/train/a/1.png v1/train/b/1.png v1/test/a/1.png", table)
    packed = read(zipped(folder, wrapped=wrapped, kind=kind))
    assert packed.samples.equals(read(folder).samples)
    assert packed.by_path("signer_id")["train/a/1.png"] == "07"


def test_both_unicode_forms_give_the_same_ids_and_labels(lay_out, read):
    names = "й/é.png ё/é.png"
    composed = read(lay_out(names, root="nfc")).samples
    decomposed = read(lay_out(unicodedata.normalize("NFD", names), root="nfd")).samples
    assert composed.select("sample_id", "label").equals(decomposed.select("sample_id", "label"))


def test_files_that_are_not_samples_are_listed_and_the_run_goes_on(lay_out, read, draw):
    others = {
        "a/cut.png": draw("cut")[:60],
        "a/lfs.jpg": "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n",
        "a/notes.txt": "hello",
        "a/.DS_Store": "x",
        "b/clip.mp4": "x",
        "b/no_extension": draw("bare"),
    }
    result = read(lay_out("a/1.png b/1.JPG cover.png", others))
    assert result.by_path("label") == {"a/1.png": "a", "b/1.JPG": "b", "b/no_extension": "b"}
    assert {entry.name for entry in result.record.damaged} == {"a/cut.png", "a/lfs.jpg"}
    assert "a video beside" in result.not_read["b/clip.mp4"]
    assert "illustration" in result.not_read["cover.png"]


def test_a_flat_test_folder_takes_labels_from_its_file_names(lay_out, read):
    train = "x_train/x_train/A/1.jpg x_train/x_train/del/1.jpg"
    result = read(lay_out(train, "x_test/x_test/A_test.jpg x_test/x_test/del_test.jpg"))
    assert result.by_path("split", "label")["x_test/x_test/del_test.jpg"] == ("test", "del")


def test_counters_in_a_flat_test_folder_are_not_labels(lay_out, read):
    result = read(lay_out("train/0/a.jpg train/1/a.jpg test/0.jpg test/1.jpg"))
    assert result.by_path("label")["test/0.jpg"] is None


@pytest.mark.parametrize("twin", [str.capitalize, "chest/{}".format, "again/chest/{}".format])
def test_a_tree_stored_twice_is_read_once(lay_out, read, draw, twin):
    names = ["train/a/1.png", "train/b/1.png", "test/a/1.png"]
    result = read(lay_out(*names, {twin(name): draw(name) for name in names}))
    assert len(result.samples) == 3
    assert all("second copy" in reason for reason in result.not_read.values())


def test_copies_between_splits_or_with_other_bytes_are_not_mirrors(lay_out, read, draw):
    same = {f"{top}{name}": draw(name) for top in ("", "test/") for name in ("a/1.png", "b/1.png")}
    assert len(read(lay_out(same)).samples) == 4
    assert len(read(lay_out("a/1.png b/1.png more/a/1.png more/b/1.png", root="o")).samples) == 4


def test_folds_that_each_hold_the_whole_dataset_are_not_a_leak(lay_out, read):
    folds = "fold1/train/a/1.png fold1/test/a/2.png fold2/train/a/2.png fold2/test/a/1.png"
    result = read(lay_out(folds))
    assert result.by_path("split") == {"fold1/train/a/1.png": "train", "fold1/test/a/2.png": "test"}


@pytest.mark.parametrize(
    ("image", "companion"),
    [
        ("a/color_0_{}.png", "a/depth_0_{}.png"),
        ("a/scan{}.tif", "a/scan{}_mask.tif"),
        ("a/scan{}.png", "a/scan{}_mask_1.png"),
        ("images/{}.jpg", "masks/{}.png"),
        ("train_images/{}.jpg", "train_masks/{}.png"),
        ("JPEGImages/{}.jpg", "SegmentationClass/{}.png"),
        ("test/crack/{}.png", "ground_truth/crack/{}_mask.png"),
    ],
)
def test_masks_and_depth_maps_are_companions(lay_out, read, image, companion):
    names = [name.format(n) for n in (1, 2) for name in (image, companion)]
    result = read(lay_out(*names, companion.format(3), {"x.bin": "x"}))
    assert result.by_path("companions") == {names[0]: [names[1]], names[2]: [names[3]]}
    assert "without its image" in result.not_read[companion.format(3)]


@pytest.mark.parametrize("classes", ["mask no_mask", "with_mask without_mask", "mask face"])
def test_a_class_called_mask_is_a_class(lay_out, read, classes):
    result = read(lay_out(*(f"{label}/1.png" for label in classes.split())))
    assert set(result.samples["label"]) == set(classes.split())


def test_roboflow_names_are_hints_and_video_frames_share_a_recording(lay_out, read):
    frame, photo = f"train/a/walk_mp4-12_jpg.rf.{'a' * 32}.jpg", f"test/b/7_jpg.rf.{'b' * 32}.jpg"
    result = read(lay_out(frame, photo))
    assert result.record.layout == "Roboflow export (class folders)"
    assert result.by_path("source_hint", "source_id", "recording_id") == {
        frame: ("walk_mp4-12_jpg", None, "walk_mp4"),
        photo: ("7_jpg", None, None),
    }


def test_the_user_names_splits_by_folder_glob_or_list(lay_out, read):
    folder = lay_out("old/a/1.png old/b/1.png new/a/2.png new/b/2.png", {"hard.txt": "new/b/2.png"})
    result = read(folder, splits={"train": str(folder / "old"), "test": "new/"})
    assert result.by_path("split", "label")["new/a/2.png"] == ("test", "a")
    assert result.by_path("split")["old/b/1.png"] == "train"
    result = read(folder, splits={"train": "*/1.png", "test": "hard.txt"})
    assert list(result.by_path("split").values()) == [None, "test", "train", "train"]


@pytest.mark.parametrize(
    ("splits", "message"),
    [({"test": "nowhere"}, "not in the dataset"), ({"train": "a", "test": "a/"}, "same files")],
)
def test_a_split_that_cannot_be_is_refused(lay_out, read, splits, message):
    with pytest.raises(InputError, match=message):
        read(lay_out("a/1.png b/1.png"), splits=splits)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a/1.mp4": "x", "b/1.mp4": "y"}, "No sample could be read"),
        ({"a.wav": "x"}, "no images, no videos and no table"),
        ({"a/1.png": "x", "b/1.png": "y"}, "No sample could be read"),
    ],
)
def test_a_dataset_without_samples_is_explained(lay_out, files, message):
    with pytest.raises(InputError, match=message):
        read_dataset(lay_out(files))


def test_a_class_may_be_named_like_a_folder_of_illustrations(lay_out, read):
    files = [f"{name}/{n}.png" for name in [*"abcdefghijklmnopqrstuvwxyz", "figs"] for n in "123"]
    result = read(lay_out(" ".join(files), "docs/logo.png"))
    assert result.by_path("label")["figs/1.png"] == "figs"
    assert result.not_read == {"docs/logo.png": "an illustration"}


def test_a_blank_line_in_the_list_of_classes_is_no_class(lay_out, read):
    result = read(lay_out("a/1.png b/2.png", {"classes.txt": "b \n\na\n"}))
    assert result.manifest.label_map.names == ("b", "a")


def test_one_class_in_two_training_folders_keeps_its_label(lay_out, read):
    result = read(lay_out("train_1/cat/1.png train_2/cat/2.png test/cat/3.png test/dog/4.png"))
    assert result.by_path("label")["train_1/cat/1.png"] == "cat"


def test_a_webdataset_s_shards_are_one_split_with_labels(lay_out, read):
    places = {"train-0000/1": "7", "test-0000/2": "7", "test-0001/3": "8"}
    classes = {f"{place}.cls": f"{label}\n" for place, label in places.items()}
    result = read(lay_out(" ".join(f"{place}.jpg" for place in places), classes))
    rows = result.samples.select("split", "label").rows()
    assert rows == [("test", "7"), ("test", "8"), ("train", "7")]


def test_archives_and_media_that_cannot_be_opened_are_told_from_stray_files(lay_out, read):
    names = ("a.rar", "more.7z", "big.zip.001", "b/scan.nrrd.gz", "weights.h5")
    record = read(lay_out("a/1.png b/1.png", dict.fromkeys(names, "x"))).record
    assert [entry.name for entry in record.unopened] == ["b/scan.nrrd.gz", "big.zip.001", "more.7z"]


def test_folders_that_make_up_a_label_are_not_offered_as_people(lay_out, read):
    sizes = {"Greek": 4, "Thai": 3, "Latin": 2}
    files = (f"{a}/character{c}/{n}.png" for a in sizes for c in range(sizes[a]) for n in "12")
    result = read(lay_out(*files))
    assert (len(result.manifest.label_map.names), result.record.hints) == (9, ())


@pytest.mark.parametrize(
    ("folder", "is_sample"),
    [
        ("Layer_Outputs/Cat/first", False),
        ("report/figures", False),
        ("data/cat/results", True),
        ("data/plots", True),
        ("results/test/cat", True),
    ],
)
def test_a_program_s_output_is_no_sample_unless_it_is_in_a_class_or_part(
    lay_out, read, folder, is_sample
):
    files = (f"data/{label}/{n}.png" for label in ("cat", "dog") for n in range(3))
    result = read(lay_out(*files, f"{folder}/x.png"))
    assert (len(result.samples), len(result.record.unread)) == (6 + is_sample, not is_sample)


def test_a_label_that_the_file_names_announce_is_offered(lay_out, read):
    folder = lay_out(*(f"id_{n}_label_{n % 2}.png" for n in range(4)))
    pattern = read(folder).record.notes[0].split("'")[1]
    assert read(folder, pattern=pattern).samples["label"].to_list() == [*"0101"]
