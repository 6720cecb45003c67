"""Splits keep inferred scenes apart where no person is recorded, or say that they cannot."""

import numpy as np
import polars as pl
import pytest

from datakit import checks
from datakit.manifest import Manifest
from datakit.splits import NoHonestSplit, RepairSettings, SplitSettings, assign, freeze, repair

NO_NEW_PERSON = "no split of this data can measure a new person"


def frames(scene_of, count=60, labels="ABC", seed=0, **columns):
    """Numbered frames of each label, in families of two, scattered over train/ and test/."""
    rng = np.random.default_rng(seed)
    rows = pl.DataFrame(
        {"label": label, "frame": n, "scene": scene_of(label, n), "lineage_id": f"{label}{n // 2}"}
        for n in range(count)
        for label in labels
    )
    rows = rows.with_columns(
        split=pl.Series(np.where(rng.random(rows.height) < 0.2, "test", "train")),
        sample_id=pl.format("{}{}", "frame", "label").str.reverse(),
    )
    scene_id = "scene-" + pl.col("sample_id").min().over("scene")
    path = pl.format("{}/{}/{}.png", "split", "label", "frame")
    return Manifest(rows.with_columns(scene_id=scene_id, path=path).with_columns(**columns))


def five(_, frame):
    return frame // 2 % 5


def one(*_):
    return 0


def runs(manifest):
    """The most stretches of frames with one split that any label has."""
    rows = manifest.samples.sort("frame").group_by("label").agg(pl.col("split").rle_id().max() + 1)
    return rows["split"].max()


def test_scenes_are_kept_apart_and_called_inferred(tmp_path, splits_of):
    frozen, repaired = freeze(frames(five), tmp_path), repair(frames(five))
    assert frozen.record.keys == repaired.keys == ("lineage_id", "scene_id")
    for result, notes in ((frozen, frozen.summary.notes), (repaired, repaired.notes)):
        assert {len(each) for each in splits_of(result.manifest, "scene_id").values()} == {1}
        assert "is inferred" in notes[0]


def test_recorded_signers_decide_only_if_every_sample_has_one(tmp_path):
    signer = (pl.col("frame") // 12).cast(pl.String)
    assert freeze(frames(five, signer_id=signer), tmp_path / "all").record.keys == (
        "lineage_id",
        "signer_id",
    )
    some = frames(five, signer_id=pl.when(pl.col("scene") == 0).then(signer))
    record = freeze(some, tmp_path / "some", SplitSettings(unknown="independent")).record
    assert (record.keys, record.partial_keys) == (("lineage_id", "scene_id"), ("signer_id",))


def test_a_datasets_own_scene_column_is_no_default_key():
    assert repair(frames(five, scene_id=pl.col("scene"))).keys == ("lineage_id",)


def test_a_version_frozen_without_scenes_keeps_its_keys_and_says_that_they_cross(tmp_path):
    freeze(frames(five, scene_id=None), tmp_path)
    again = freeze(frames(five), tmp_path)
    assert not again.written and "scenes lie in several parts" in again.summary.notes[0]
    assert freeze(frames(five, count=70), tmp_path).record.keys == ("lineage_id",)


@pytest.mark.parametrize(
    "scene_of",
    [one, lambda label, n: label == "A" and n < 4, lambda label, _: label],
    ids=["one", "one and strays", "one for each label"],
)
@pytest.mark.parametrize(
    "settings", [{}, {"folds": 3}, {"ratios": {"train": 60, "val": 20, "test": 20}}]
)
def test_one_scene_is_cut_into_contiguous_blocks(tmp_path, scene_of, settings):
    frozen = freeze(frames(scene_of), tmp_path, SplitSettings(**settings))
    assert runs(frozen.manifest) == len(frozen.record.splits)
    assert {n: size.share for n, size in frozen.summary.splits.items()} == pytest.approx(
        frozen.record.settings.shares
    )
    assert frozen.record.keys == ("lineage_id",) and NO_NEW_PERSON in frozen.summary.notes[0]
    assert checks.check_manifest(frozen.manifest, engine="polars").passed


def test_blocks_ignore_row_order_and_test_labels_with_two_families():
    few = frames(one, count=4, labels="ABCDE")
    split = assign(few).samples
    assert split.filter(split="train")["label"].n_unique() == 5 and "test" in split["split"]
    assert assign(few.with_samples(few.samples.reverse())).samples.reverse().equals(split)


def test_new_frames_form_blocks_of_their_own(tmp_path):
    first = freeze(frames(one), tmp_path).manifest.samples
    grown = freeze(frames(one, count=120), tmp_path)
    assert grown.manifest.filter(pl.col("frame") < 60).samples["split"].equals(first["split"])
    assert runs(grown.manifest) == 4 and NO_NEW_PERSON in grown.summary.notes[0]


@pytest.mark.parametrize("seed", range(3))
def test_a_repair_of_one_scene_holds_out_blocks_once_and_for_all(seed):
    result = repair(frames(one, seed=seed))
    assert runs(result.manifest) == 2 and result.groups["test"].scarcest_groups >= 3
    assert result.manifest.samples.filter(split="test")["label"].n_unique() == 3
    assert result.keys == ("lineage_id",) and NO_NEW_PERSON in result.notes[0]
    assert repair(result.manifest).changes.is_empty()


def test_a_kept_test_set_of_one_scene_is_not_called_a_test_of_new_people():
    result = repair(frames(one), RepairSettings(keep="test"))
    assert result.moved == 0 and NO_NEW_PERSON in result.notes[0]


@pytest.mark.parametrize(
    ("scene_of", "settings", "message"),
    [(five, {"folds": 6}, "Use --folds 5"), (one, {"by": "scene_id"}, NO_NEW_PERSON)],
)
def test_too_few_scenes_are_refused_with_the_way_out(scene_of, settings, message):
    with pytest.raises(NoHonestSplit, match=message):
        assign(frames(scene_of), SplitSettings(**settings))


@pytest.mark.parametrize(("stray", "keys"), [("", 2), ("A1", 1)])
def test_adopting_promises_scenes_only_if_none_crosses(tmp_path, stray, keys):
    is_tested = (pl.col("scene") == 0) | (pl.col("lineage_id") == stray)
    published = frames(
        five, split=pl.when(is_tested).then(pl.lit("test")).otherwise(pl.lit("train"))
    )
    assert len(freeze(published, tmp_path, SplitSettings(adopt=True)).record.keys) == keys


@pytest.mark.parametrize(
    ("columns", "note"),
    [
        ({}, "scenes lie in several parts"),
        ({"scene_id": None}, "Nothing says who"),
        ({"scene_id": None, "signer_id": pl.col("scene")}, "signer_id crosses"),
    ],
)
def test_a_repair_says_what_its_keys_leave_open(columns, note):
    (found,) = repair(frames(five, **columns), RepairSettings(by="lineage_id")).notes
    assert note in found
