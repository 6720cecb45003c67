"""The clean split, its score and the next command, on downloads with awkward splits."""

import shlex

import polars as pl
import pytest

import datakit as api
from datakit.checks import overlap


def classes(split, numbers):
    return {f"{split}/{'ab'[n % 2]}/{n}.png": n for n in numbers}


@pytest.fixture
def tabled(draw_photos, tmp_path):
    """24 images, of which the last six are test and the very last repeats the first."""

    def write(**columns):
        folder = draw_photos(tmp_path / "photos", {f"img/{n}.png": n % 23 for n in range(24)})
        rows = {
            "file": [f"{n}.png" for n in range(24)],
            "label": ["ab"[n % 23 % 2] for n in range(24)],
            "split": ["train"] * 18 + ["test"] * 6,
        }
        rows |= {name: [cell(n) for n in range(24)] for name, cell in columns.items()}
        pl.DataFrame(rows).write_csv(folder / "meta.csv")
        return folder

    return write


def follow(datakit, audit, *, alternative=False):
    advice = next(line.text for line in audit.lines if line.topic == "Next")
    if alternative:
        advice = audit.lines[-1].text.partition(": ")[2]
    return [datakit(*shlex.split(command)[1:]) for command in advice.split(" && ")]


@pytest.mark.parametrize(
    ("columns", "by"),
    [
        ({}, []),
        ({"label": lambda n: ["a|b", "a", "b"][n % 3]}, []),
        ({"recording_id": lambda n: f"v{n // 6}" if n % 2 else None}, []),
        ({"signer": lambda n: n // 2 % 3, "site": lambda n: n // 6}, ["site"]),
    ],
    ids=["plain", "several labels", "a partly known key", "a key left out"],
)
def test_the_next_command_lays_the_clean_split_out(datakit, tabled, tmp_path, columns, by):
    audit = api.audit(tabled(**columns), out=tmp_path / "my out", by=by)
    assert {result.exit_code for result in follow(datakit, audit, alternative=bool(by))} == {0}
    written = list((tmp_path / "my out/data").rglob("*.png"))
    assert len(written) == sum(audit.summary.clean.splits.values())
    assert len({path.read_bytes() for path in written}) == len(written)


def test_a_suspected_person_is_measured_and_comes_next(datakit, tabled, tmp_path):
    audit = api.audit(tabled(patient_id=lambda n: n // 2 % 5), out=tmp_path / "out")
    assert "patient_id crosses the parts, in 6 of 6 test samples" in audit.summary.unchecked[0]
    assert "signers: 3 of 5 cross" in follow(datakit, audit)[0].stdout


def test_a_table_without_media_is_frozen_next(datakit, tabled, tmp_path):
    audit = api.audit(tabled(signer=lambda n: n // 4) / "meta.csv", out=tmp_path / "out")
    assert follow(datakit, audit)[0].exit_code == 0
    assert datakit("check", tmp_path / "out/frozen").exit_code == 0


def test_one_copy_does_not_cost_a_test_set_whose_people_are_unknown(tabled):
    clean = api.audit(tabled(signer=lambda n: n // 3 if n < 18 else None)).summary.clean
    assert (clean.intact, clean.set_aside) == (("test",), 1)


def test_intervals_resample_the_key_that_by_names(tabled):
    audit = api.audit(tabled(clinic=lambda n: n // 2), by="clinic")
    assert audit.summary.baselines.models[0].clean.groups == 3


def test_the_split_that_leaks_is_scored_with_its_whole_leak(draw_photos, tmp_path):
    names = classes("train", range(16)) | classes("val", range(6)) | classes("test", range(20, 24))
    baselines = api.audit(draw_photos(tmp_path, names)).summary.baselines
    assert (baselines.split, baselines.train_rows) == ("val", 10)
    assert baselines.models[0].published.estimate == 1 > baselines.models[0].clean.estimate


def test_a_validation_split_that_repeats_test_is_given_up(draw_photos, tmp_path):
    names = classes("train", range(8)) | classes("val", [8, 9, 10]) | classes("test", [8, 9, 10])
    assert api.audit(draw_photos(tmp_path, names)).summary.clean.splits == {"train": 8, "test": 3}


def test_without_a_leak_there_is_no_drop_and_no_unlabelled_sample_is_dealt(draw_photos, tmp_path):
    names = classes("train", range(16)) | {f"pred/{n}.png": n for n in range(20, 24)}
    audit = api.audit(draw_photos(tmp_path, names))
    assert audit.summary.baselines.models[0].drop is None
    assert not audit.repaired.samples.drop_nulls("split")["label"].has_nulls()


def test_numbered_folds_are_mended_and_scored_as_folds(tabled):
    audit = api.audit(tabled(kfold=lambda n: n % 3), columns={"split": "kfold"})
    assert list(audit.summary.clean.splits) == ["fold0", "fold1", "fold2"]
    assert overlap(audit.repaired.samples, "lineage_id").shared_groups == 0
    assert audit.summary.baselines.split is None


def test_a_roboflow_name_that_unrelated_pictures_share_links_nothing(draw_photos, tmp_path):
    names = {
        f"{'train' if n < 8 else 'test'}/{'ab'[n % 2]}/image_jpg.rf.{n:032x}.jpg": n
        for n in range(12)
    }
    assert api.audit(draw_photos(tmp_path, names)).verdict == "no copies found, people unknown"


def test_splits_with_labels_of_their_own_keep_them(datakit, draw_photos, tmp_path):
    names = {f"{'train' if n < 9 else 'test'}/id{n // 3}/{n}.png": n % 14 for n in range(15)}
    audit = api.audit(draw_photos(tmp_path / "photos", names), out=tmp_path / "out")
    changed = audit.repair.changes.drop_nulls("reason")
    assert changed["path", "label", "new_split"].rows() == [("test/id4/14.png", "id4", None)]
    assert follow(datakit, audit)[0].exit_code == 0
    assert len(list((tmp_path / "out/data/test").rglob("*.png"))) == 5


def test_copies_whose_several_labels_differ_are_shown(tabled):
    audit = api.audit(tabled(label=lambda n: ["a|b", "a", "b", "a|c"][n % 4]))
    assert "whose labels differ: 1." in repr(audit)
    assert "labelled a + b, a + c" in audit.html()


@pytest.mark.parametrize("leak", [{}, {"train/a/99.png": 10}], ids=["no leak", "a leak"])
def test_one_picture_under_two_labels_leaves_the_test_set(draw_photos, tmp_path, leak):
    names = classes("train", range(8)) | classes("test", range(8, 14)) | leak
    audit = api.audit(draw_photos(tmp_path, names | {"test/b/8.png": 8, "test/b/99.png": 9}))
    assert audit.summary.clean.contradictory == 2
    assert "test has 6 samples in 5 independent groups" in repr(audit)


@pytest.mark.parametrize("leaks", [1, 3], ids=["cheap", "costs half of train"])
def test_an_anomaly_dataset_keeps_its_defects_out_of_train(draw_photos, tmp_path, leaks):
    names = {f"train/good/{n}.png": n for n in range(6)}
    names |= {f"test/good/{n}.png": n for n in range(6 - leaks, 7)}
    names |= {f"test/{('bent', 'broken')[n % 2]}/{n}.png": n for n in range(10, 16)}
    defects = api.audit(draw_photos(tmp_path, names)).repaired.samples.filter(
        pl.col("label") != "good"
    )
    assert defects["split"].to_list() == ["test"] * 6
