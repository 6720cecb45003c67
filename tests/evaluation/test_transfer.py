import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from datakit.errors import InputError
from datakit.evaluation import TransferSettings, transfer
from datakit.evaluation.analyses.external import (
    audit_folders,
    audit_order,
    central_frames,
    central_positions,
    centre_crop,
    depth_crop,
    join_labels,
    subject_codes,
)
from datakit.evaluation.analyses.transfer import majority_votes
from datakit.manifest.labels import LabelMap

NAMES = "ABCDEFGHIKLM"
SETTINGS = TransferSettings(models=("pixel-svm",), control="pixel-svm", crops=("full",))


@pytest.fixture(scope="module")
def home(draw_dataset, tmp_path_factory):
    folder = tmp_path_factory.mktemp("home")
    return draw_dataset(folder, signers=3, labels=NAMES, photos=6, copies=1, personal=0)


@pytest.fixture(scope="module")
def abroad(draw_dataset, tmp_path_factory):
    """The same signs in lower case, with a label map in another order."""
    folder = tmp_path_factory.mktemp("abroad")
    drawn = draw_dataset(
        folder, signers=3, labels=NAMES.lower(), photos=5, copies=1, look=1, personal=0
    )
    return drawn.with_label_map(LabelMap(names=tuple(reversed(NAMES.lower()))))


def test_labels_join_by_name_and_subjects_vote(home, abroad):
    result = transfer(home, abroad, SETTINGS)
    (score,), (control,) = result.scores, result.controls
    assert (result.frames, result.subjects, score.units.groups) == (180, 3, 36)
    assert score.units.estimate > score.frame_accuracy > 0.6
    assert [check.passed for check in result.audit] == [True] * 4
    assert result.passed
    assert list(control.by_subject) == ["s0", "s1", "s2"]
    assert control.mean > 0.6


def test_a_shifted_translation_is_caught(datakit, stored, home, abroad):
    shifted = zip(NAMES.lower(), NAMES[1:] + NAMES[0], strict=True)
    flags = [part for theirs, ours in shifted for part in ("--label", f"{theirs}={ours}")]
    paths = stored(home), stored(abroad, "abroad")
    result = datakit("transfer", *paths, "--model", "pixel-svm", "--crop", "full", *flags)
    assert result.exit_code == 1
    assert "from the label A on, predictions look shifted by -1" in result.stdout


def test_each_part_of_the_audit_can_fail(home, abroad, edit):
    def failed(internal, external):
        result = transfer(internal, external, SETTINGS.model_copy(update={"control": None}))
        return [check.name for check in result.audit if not check.passed]

    assert failed(home.filter(pl.col("label") != "C"), abroad) == ["training labels"]
    assert failed(edit(home, label_index=pl.col("label_index") + 1), abroad) == ["training labels"]
    assert failed(home, edit(abroad, label=pl.col("label").shift(1, fill_value="a"))) == [
        "external folders"
    ]
    joined = join_labels(abroad, home.label_map, {})
    out_of_step = joined.manifest.samples.select("sample_id", pl.col("label").reverse())
    assert audit_order(out_of_step, abroad, joined).passed is False


def test_a_label_without_a_counterpart_must_be_translated_or_skipped(home, abroad, edit):
    odd = edit(abroad, label=pl.col("label").replace({"a": "space", "b": "bee"}))
    with pytest.raises(InputError, match="'bee', 'space' are not among"):
        transfer(home, odd, SETTINGS)
    result = transfer(
        home, odd, SETTINGS.model_copy(update={"labels": {"space": None, "bee": "B"}})
    )
    assert (result.frames, result.labels["bee"]) == (165, "B")
    assert "External labels left out: space." in result.notes


def test_case_is_not_ignored_where_it_tells_labels_apart(home, abroad, edit):
    with pytest.raises(InputError, match="'a' are not among"):
        transfer(home, edit(abroad, label=pl.col("label").replace("b", "A")), SETTINGS)


def test_saved_models_score_like_fresh_ones(
    datakit, stored, home, abroad, edit, tmp_path, files_in
):
    split = edit(home, split=pl.col("signer_id").replace_strict({"s2": "test"}, default="train"))
    paths = stored(split), stored(abroad, "abroad")
    datakit("evaluate", paths[0], "--model", "knn", "--out", tmp_path / "fit", "--save-models")
    saved = tmp_path / "fit" / "models" / "knn.safetensors"
    datakit("transfer", *paths, "--saved", saved, "--out", tmp_path / "saved")
    fresh = datakit("transfer", *paths, "--model", "knn", "--out", tmp_path / "fresh", "--json")
    assert files_in(tmp_path / "saved") == files_in(tmp_path / "fresh")
    assert "confusion/knn-centre.csv" in files_in(tmp_path / "fresh")
    assert fresh.json["notes"] == ["No depth crop: 180 of its 180 frames have no depth map."]


def test_a_signer_without_a_decided_person_stays_one_subject():
    samples = pl.DataFrame({"signer_id": [*"abcc"], "decided_person": ["p", "p", None, None]})
    assert subject_codes(samples).tolist() == [0, 0, 2, 2]


def test_a_tied_vote_goes_to_the_more_confident():
    frames = pl.DataFrame(
        {
            "label": list("AAABBBB"),
            "prediction": list("XXYXXYY"),
            "confidence": [0.1, 0.1, 0.9, 0.5, 0.5, 0.5, 0.6],
        }
    ).with_columns(model=0, crop=0, group=0, signer_id=0)
    assert majority_votes(frames)["prediction"].to_list() == ["X", "Y"]


@given(st.integers(1, 600), st.integers(1, 40))
def test_frames_come_from_the_central_half_and_never_twice(length, count):
    chosen = central_positions(length, count)
    assert len(set(chosen)) == len(chosen) >= min(count, length / 2)
    assert len(chosen) <= count
    assert length // 4 <= chosen.min() <= chosen.max() < length - length // 4


def test_frame_ten_comes_after_frame_nine(drawn, edit):
    sequence = drawn.filter(pl.col("signer_id") == "s0", pl.col("label") == "A")
    numbered = edit(sequence, path=pl.Series([f"f{n}.png" for n in range(14, 5, -1)]))
    assert central_frames(numbered, 1).samples["path"].to_list() == ["f10.png"]


def test_the_depth_crop_finds_the_near_object_that_the_centre_misses():
    pixels = np.zeros((60, 200), np.uint8)
    pixels[20:50, 10:40] = 255
    depth = np.where(pixels > 0, 800.0, 2000.0)[::2, ::2]
    depth[:, 60:] = 0
    depth[0, 50] = 790
    image = Image.fromarray(pixels)
    assert np.asarray(centre_crop(image)).max() == 0
    crop = np.asarray(depth_crop(image, depth))
    assert (crop.shape, crop.sum()) == ((42, 42), pixels.sum())
    assert depth_crop(image, depth * 0) == centre_crop(image)


def test_massey_transfers_to_pugeault_with_its_depth_maps(datakit, real_data, tmp_path):
    paths = [tmp_path / f"{name}.parquet" for name in ("massey", "pugeault")]
    for path in paths:
        datakit("ingest", real_data / path.stem, "--out", path)
    report = datakit("transfer", *paths, "--frames", 20, "--json").json
    assert [score["crop"] for score in report["scores"]] == ["full", "centre", "depth"]
    assert (report["frames"], report["subjects"], report["controls"]) == (96, 1, [])
    assert [check["passed"] for check in report["audit"]] == [True] * 4


def test_frames_that_are_copies_of_training_images_fail_the_audit(home, edit):
    split = edit(home, split=pl.col("signer_id").replace_strict({"s0": "train"}, default="test"))
    result = transfer(split, home, SETTINGS.model_copy(update={"control": None}))
    assert result.audit[-1].detail == "Exact copies of training images: 72 test rows."
    assert not result.passed


def test_the_interval_for_new_subjects_knows_that_subjects_differ(home, abroad, edit):
    # One subject's labels are all wrong, which Wilson's interval takes for 12 separate errors.
    wrong = pl.col("label").replace(list(NAMES.lower()), list(NAMES.lower()[::-1]))
    odd = edit(abroad, label=pl.when(pl.col("signer_id") == "s0").then(wrong).otherwise("label"))
    (score,) = transfer(home, odd, SETTINGS.model_copy(update={"control": None})).scores
    assert (score.over_subjects.estimate, score.over_subjects.groups) == (score.units.estimate, 3)
    assert score.over_subjects.low < 0.2 < 0.4 < score.units.low


def test_a_subjects_folder_is_not_taken_for_a_labels(abroad, edit):
    subject = pl.col("signer_id").replace_strict({"s0": "A", "s1": "B", "s2": "C"})
    by_subject = edit(abroad, signer_id=subject, path=pl.format("{}/{}.png", subject, "sample_id"))
    assert audit_folders(by_subject).passed is None
