"""Whatever is thrown together is either read, with every file accounted for, or explained."""

import itertools

from hypothesis import given
from hypothesis import strategies as st

from datakit.errors import InputError

FOLDERS = st.lists(st.sampled_from(["train", "test", "a", "images", "masks", "user_1"]), max_size=3)
IMAGES = st.sampled_from(["1.png", "2.png", "1.jpg", "1_mask.png", "x.mp4"])
TABLES = st.sampled_from(["train.csv", "test.csv", "t.csv", "val.txt", "1.txt"])
HEADERS = ["id", "path", "label", "labels", "split", "signer", "sample_id", "width", "patient_id"]
CELLS = st.sampled_from(["1", "2", "1.png", "a/1.png", "x.mp4", "train", "test", "a|b", "", "../x"])


def paths(names):
    return st.builds(lambda folders, name: "/".join([*folders, name]), FOLDERS, names)


@st.composite
def tables(draw):
    header = draw(st.lists(st.sampled_from(HEADERS), min_size=1, max_size=3, unique=True))
    rows = draw(st.lists(st.tuples(*[CELLS] * len(header)), max_size=3))
    return "\n".join(",".join(row) for row in (header, *rows))


RUNS = itertools.count()


@given(st.sets(paths(IMAGES), max_size=6), st.dictionaries(paths(TABLES), tables(), max_size=2))
def test_a_folder_and_its_zip_agree(lay_out, zipped, read, images, texts):
    folder = lay_out(*images, texts, {"LICENSE": "x"}, root=f"run{next(RUNS)}")

    def outcome(path):
        try:
            samples = read(path).samples
        except InputError as error:
            return error.remedy
        if samples["pixel_sha256"].count():
            assert samples["sample_id"].is_unique().all()
        return samples.rows()

    assert outcome(folder) == outcome(zipped(folder, wrapped=True))


def test_what_lies_beside_a_test_folder_is_train(lay_out, read):
    result = read(lay_out("images/1.png images/2.png images/3.png test/4.png"))
    assert result.samples["split"].to_list() == ["train"] * 3 + ["test"]


def test_a_rare_name_that_fits_two_files_means_the_folder_of_the_others(lay_out, read):
    names = [f"{n}.png" for n in range(30)]
    table = {"legend.csv": "image,label\n" + "".join(f"{name},a\n" for name in names)}
    labels = read(lay_out(*(f"images/{name}" for name in names), "test/7.png", table))
    assert labels.by_path("label")["images/7.png"] == "a"
    assert labels.by_path("label")["test/7.png"] is None


def test_weights_beside_a_dataset_hide_no_samples_but_other_tensors_may(lay_out, read):
    files = {"Models/unet.pth": b"0", "best.onnx": b"1", "processed/extra.pt": b"2"}
    result = read(lay_out("cat/1.png dog/1.png", files))
    assert [entry.name for entry in result.record.unread] == ["processed/extra.pt"]


def test_words_that_differ_by_case_are_pointed_out_and_can_be_joined(lay_out, read):
    table = {"legend.csv": "image,label\n1.png,FEAR\n2.png,fear\n3.png,a\n4.png,A\n"}
    folder = lay_out("1.png 2.png 3.png 4.png", table)
    assert "classes: FEAR/fear." in " ".join(read(folder).record.notes)
    joined = read(folder, labels={"FEAR": "fear", "fear": "fear", "a": "a", "A": "A"})
    assert joined.samples["label"].n_unique() == 3 and not joined.record.notes


def test_the_configurations_of_other_datasets_are_passed_over(lay_out, read):
    own = "train: train/images\nval: val/images\nnames: [hand]\n"
    other = "train: images/train2017\nval: images/val2017\nnames: [person]\n"
    files = {"data.yaml": own, "yolov5/data/coco.yaml": other, "train/labels/1.txt": "0 .5 .5 1 1"}
    assert not read(lay_out("train/images/1.png val/images/2.png", files)).record.notes
