import io
import json

import pytest
from scipy.io import savemat

from datakit.errors import InputError
from datakit.ingest import IngestSettings
from datakit.ingest.read import read_for_verdict

NUMBERS = range(1, 9)
IMAGES = " ".join(f"images/case_{n:02d}.png" for n in NUMBERS)
TRAIN, VAL, TEST = [1, 2, 3, 4], [5, 6], [7, 8]
SPLITS = ["train"] * 4 + ["val"] * 2 + ["test"] * 2
PARTS = {"train": TRAIN, "val": VAL, "test": TEST}


def names(numbers, form="case_{:02d}.png"):
    return [form.format(n) for n in numbers]


def lines(numbers, form="case_{:02d}.png"):
    return "".join(f"{name}\n" for name in names(numbers, form))


def coded(codes, mark=" "):
    return "".join(
        f"{name}{mark}{code}\n" for name, code in zip(names(NUMBERS), codes, strict=False)
    )


def matlab(**arrays):
    savemat(encoded := io.BytesIO(), arrays)
    return encoded.getvalue()


def strictly(folder, **settings):
    return read_for_verdict(folder, IngestSettings(**settings), None).manifest


@pytest.mark.parametrize(
    "files",
    [
        {"list_eval_partition.txt": coded("00001122")},
        {"splits.txt": "# name, split\n" + coded("11112233", "\t")},
        {"which.txt": coded(SPLITS)},
        {"eval.csv": "image_id,partition\n" + coded("00001122", ",")},
        {"t.csv": "file,split\n" + coded("00001122", ",")},
        {f"Flickr_8k.{split}Images.txt": lines(part) for split, part in PARTS.items()},
        {f"{split}_ids.txt": lines(part, "{}") for split, part in PARTS.items()},
        {"val_list.txt": lines(VAL[:1]), "dev_list.txt": lines(VAL[1:]), "train.txt": lines(TRAIN)}
        | {"test.txt": lines(TEST)},
        {"train_test_split.yaml": "".join(f"{split}: {part}\n" for split, part in PARTS.items())},
        {"setid.mat": matlab(trnid=TRAIN, valid=VAL, tstid=TEST)},
        {"a.json": {split: [[n, 0, "x"] for n in names(part)] for split, part in PARTS.items()}},
        {"a.json": {"splits": {split: {"x": names(part)} for split, part in PARTS.items()}}},
        {
            "dataset.json": {
                "labels": {"0": "a"},
                "training": [{"label": 1, "image": [f"./images/{n}"]} for n in names(TRAIN)],
                "validation": [{"image": f"./images/{n}", "label": 0} for n in names(VAL)],
                "test": names(TEST, "./images/case_{:02d}.png"),
            }
        },
        {"meta.csv": "file,patient\n" + coded("aabbccdd", ",")}
        | {"train_patients.txt": "a\nb\n", "val_patients.txt": "c\n", "test_patients.txt": "d\n"},
    ],
    ids=lambda files: next(iter(files)),
)
def test_a_split_is_read_in_any_usual_form(lay_out, read, files):
    result = read(lay_out(IMAGES, files))
    assert result.samples["split"].to_list() == SPLITS
    assert not result.record.unread


def test_each_class_may_have_its_own_lists(lay_out, read):
    lists = {"cat_train": [1, 2, 3], "cat_test": [4], "dog_train": [5, 6, 7], "dog_test": [8]}
    result = read(lay_out(IMAGES, {f"lists/{n}.txt": lines(part) for n, part in lists.items()}))
    assert result.samples.select("label", "split").rows() == [
        tuple(name.split("_")) for name, part in lists.items() for _ in part
    ]


def test_hmdb_codes_one_for_train_and_two_for_test(lay_out, read):
    files = "run/a.png run/b.png run/c.png sit/d.png sit/e.png"
    lists = {
        "splits/run_test_split1.txt": "a.png 1 \nb.png 2 \nc.png 0 \n",
        "splits/sit_test_split1.txt": "d.png 2 \ne.png 1 \n",
    }
    splits = read(lay_out(files, lists)).samples["split"].to_list()
    assert splits == ["train", "test", None, "test", "train"]


ROUNDS = [([3, 4, 5, 6], [1, 2]), ([1, 2, 5, 6], [3, 4]), ([1, 2, 3, 4], [5, 6])]
FOLDS = [f"fold{n // 2}" for n in range(6)]


def rounds_as_lists(rounds):
    parts = [dict(zip(("train", "val", "test"), (*each, TEST), strict=True)) for each in rounds]
    return {f"{s}{n}.txt": lines(part) for n, each in enumerate(parts) for s, part in each.items()}


@pytest.mark.parametrize(
    ("files", "rest"),
    [
        (rounds_as_lists(ROUNDS), "test"),
        (
            {
                "splits_final.json": [
                    {"train": names(train, "case_{:02d}"), "val": names(val, "case_{:02d}")}
                    for train, val in ROUNDS
                ]
            },
            None,
        ),
        ({"t.csv": "file,kfold\n" + coded("001122", ",")}, None),
    ],
)
def test_the_rounds_of_a_cross_validation_become_folds(lay_out, read, files, rest):
    assert read(lay_out(IMAGES, files)).samples["split"].to_list() == [*FOLDS, rest, rest]


def test_a_round_that_lists_a_file_twice_is_the_one_read(lay_out, read):
    rounds = [*ROUNDS[:2], ([1, 2, 3, 4, 5], [5, 6])]
    samples = read(lay_out(IMAGES, rounds_as_lists(rounds))).samples
    assert sorted(samples.filter(path="images/case_05.png")["split"]) == ["train", "val"]


def test_a_list_may_name_cases_with_several_files(lay_out, read):
    files = "x/p1_0.png x/p1_1.png x/p10_0.png x/p2_0.png"
    result = read(lay_out(files, {"train.txt": "p1\np2\n", "test.txt": "p10\n"}))
    assert result.by_path("split", "case")["x/p1_1.png"] == ("train", "p1")
    assert result.by_path("split")["x/p10_0.png"] == "test"


def test_the_rest_is_train_where_only_the_test_set_is_listed(lay_out, read):
    splits = read(lay_out(IMAGES, {"testing_list.txt": lines(TEST)})).samples["split"]
    assert splits.to_list() == ["train"] * 6 + ["test"] * 2


def test_nnunet_names_its_splits_in_two_letters(lay_out, read):
    result = read(lay_out("imagesTr/a_0000.png imagesTs/b_0000.png"))
    assert result.samples.select("split", "label").rows() == [("train", None), ("test", None)]


def test_celeba_gives_attributes_and_a_hint_for_its_people(lay_out, read):
    attributes = "8\nHat Beard\n" + coded(["1 -1", "-1  1"] * 4, "  ")
    files = {"list_attr.txt": attributes, "identity_faces.txt": coded("11223344")}
    result = read(lay_out(IMAGES, files))
    assert result.samples["label"].to_list() == ["Hat", "Beard"] * 4
    assert result.record.hints[0].option == "--column signer_id=identity"


def test_a_name_may_have_lost_a_sign_that_its_list_still_has(lay_out, read):
    files = {"train.txt": "a%1.png\nb.png\n", "test.txt": "c.png\n"}
    result = read(lay_out("x/a_1.png x/b.png x/c.png", files))
    assert result.by_path("split")["x/a_1.png"] == "train"


@pytest.mark.parametrize(
    ("files", "option", "settings"),
    [
        ({"splits.pkl": "?"}, "--exclude splits.pkl", {"exclude": ["splits.pkl"]}),
        # Positions from 0, where the files count from 1.
        ({"train.txt": "0\n1\n2\n", "test.txt": "0\n"}, "--split train=", {"exclude": ["*.txt"]}),
        (
            {"a.json": {"train": [*"uvwx"], "test": ["y"]}},
            "--exclude a.json",
            {"exclude": ["a.json"]},
        ),
        (
            {"partition.txt": coded("01111122")},
            "--split-code 1=train",
            {"split_codes": {"1": "train", "0": "test"}},
        ),
        (
            {"t.csv": "file,partition\n" + coded("AAAABBBB", ",")},
            "--column split=partition",
            {"columns": {"split": "partition"}},
        ),
    ],
)
def test_a_split_that_is_not_understood_stops_an_audit(lay_out, read, files, option, settings):
    folder = lay_out(IMAGES, files)
    with pytest.raises(InputError, match=option):
        strictly(folder)
    assert any(option in note for note in read(folder).record.notes)
    assert len(strictly(folder, **settings)) == 8


@pytest.mark.parametrize(
    "files",
    [
        {"train_log.txt": "loss 3\n", "test_log.txt": "loss 4\n", "requirements-dev.txt": "a\n"},
        {"config.json": {"train": {"batch_size": 4}, "test": {"batch_size": 1}}, "train.py": ""},
        {"train.yaml": "lr: 1\n", "test_results.csv": "epoch,loss\n1,2\n"},
    ],
)
def test_logs_and_settings_are_no_split(lay_out, files):
    assert len(strictly(lay_out(IMAGES, files))) == 8


def test_ids_give_splits_to_a_table_without_media(lay_out, read):
    table = "id,signer,label\na,1,x\nb,1,y\nc,2,x\n"
    result = read(lay_out({"meta.csv": table, "train.txt": "a\nb\n", "test.txt": "c\n"}))
    assert result.samples["split"].to_list() == ["train", "train", "test"]


def test_tables_of_rounds_become_folds_without_media(lay_out, read):
    tables = {
        f"{split}_subset{n}.csv": "file,label\n" + lines(part, "{}.jpg,a")
        for n, each in enumerate(ROUNDS)
        for split, part in zip(("train", "test"), each, strict=True)
    }
    assert read(lay_out(tables)).samples["split"].to_list() == FOLDS


def test_json_lines_of_records_stay_a_table(lay_out, read):
    rows = [{"file": n, "label": "a", "test_scores": [1]} for n in names(NUMBERS)]
    result = read(lay_out(IMAGES, {"t.json": "\n".join(map(json.dumps, rows))}))
    assert result.samples["label"].count() == 8
    assert not result.samples["split"].count()


def test_a_further_held_out_list_of_training_files_is_a_leak(lay_out, read):
    lists = {"train.txt": lines(TRAIN), "test.txt": lines(TEST), "test_hard.txt": lines([1])}
    samples = read(lay_out(IMAGES, lists)).samples
    assert sorted(samples.filter(path="images/case_01.png")["split"]) == ["test", "train"]


def test_the_annotation_of_an_image_called_test_is_no_split(lay_out, read):
    notes = {f"test_{n}.txt": "188 209 107 24 99" for n in range(3)}
    result = read(lay_out("test_0.png test_1.png test_2.png", notes))
    assert (result.record.notes, set(result.not_read)) == ((), set(notes))
