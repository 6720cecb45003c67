import json

import polars as pl
import pytest

from datakit.errors import InputError
from datakit.manifest import Manifest
from datakit.manifest.labels import LabelMap
from datakit.splits import NoHonestSplit, SplitSettings, freeze

PINNED = {"pin": {"test": {"signer_id": "0"}}}


@pytest.fixture
def refreeze(tmp_path):
    def run(*tables, **settings):
        rows = pl.concat(tables, how="diagonal")
        return freeze(
            Manifest(rows), tmp_path / "split", SplitSettings(**settings) if settings else None
        )

    return run


def cells(result, column="split"):
    return dict(result.manifest.samples["sample_id", column].rows())


def changed(result):
    return {change: count for change, count in result.changes.counts.items() if count}


def test_unchanged_input_writes_nothing(takes, refreeze):
    first = refreeze(takes(5), seed=3)
    (first.path.parent / "current.json").unlink()
    again = refreeze(takes(5).reverse())
    assert (again.written, again.path.name) == (False, "v1.0.parquet")
    current = json.loads((first.path.parent / "current.json").read_text())
    assert current == {"version": "1.0", "fingerprint": first.record.fingerprint}


def test_another_decoder_changes_nothing(takes, refreeze):
    refreeze(takes(5).with_columns(phash=pl.lit("00")))
    assert not refreeze(takes(5).with_columns(phash=pl.lit("01"))).written


def test_the_same_input_gives_the_same_bytes(takes, tmp_path):
    for name, rows in (("a", takes(5)), ("b", takes(5).reverse())):
        freeze(Manifest(rows), tmp_path / name)
    for name in ("v1.0.parquet", "versions.json", "current.json"):
        assert (tmp_path / "a" / name).read_bytes() == (tmp_path / "b" / name).read_bytes()


def test_new_samples_join_their_groups_and_new_groups_restore_the_ratios(
    takes, refreeze, splits_of
):
    first = refreeze(takes(5), **PINNED)
    grown = refreeze(takes(5), takes(["00"], repeats=1, first=5), takes(range(5, 15)))
    assert (grown.record.version, grown.record.parent) == ("1.1", first.record.fingerprint)
    assert cells(first).items() <= cells(grown).items()
    assert splits_of(grown.manifest)["00"] == {"test"}
    assert grown.summary.splits["test"].groups == {"signer_id": 3}
    assert changed(grown) == {"added": 63} and not grown.changes.comparable


def test_only_the_sample_that_bridges_is_set_aside(takes, edited, refreeze):
    old = takes(5).with_columns(source_id="sample_id")
    refreeze(old, **PINNED)
    new = takes([9]).with_columns(source_id="sample_id")
    for sample, source in {"9-A0": "1-A0", "9-A1": "2-A0", "9-B0": "0-A0"}.items():
        new = edited(new, sample, source_id=source)
    direct = takes([1], labels="A", repeats=1, first=7).with_columns(source_id=pl.lit("0-B0"))
    grown = refreeze(old, new, direct)
    assert {sample for sample, split in cells(grown).items() if not split} == {"9-B0", "1-A7"}
    assert grown.summary.set_aside == {"would bridge two splits": 2}
    assert not refreeze(old, new, direct).written


def test_a_correction_sets_the_training_side_aside_until_it_is_undone(takes, edited, refreeze):
    first = refreeze(takes(5), **PINNED)
    corrected = refreeze(edited(takes(5), "0-A0", signer_id="1"))
    assert changed(corrected) == {"regrouped": 1, "set_aside": 6}
    assert cells(corrected)["0-A0"] == "test" and corrected.changes.comparable
    assert cells(refreeze(takes(5))) == cells(first)


def test_a_signer_goes_on_growing_after_a_stray_sample_was_set_aside(takes, edited, refreeze):
    refreeze(takes(5), **PINNED)
    corrected = edited(takes(5), "1-A0", signer_id="0")
    assert cells(refreeze(corrected))["1-A0"] is None
    assert cells(refreeze(corrected, takes([0], first=2)))["0-A2"] == "test"


def test_under_folds_a_correction_drops_the_smaller_side(takes, edited, refreeze):
    refreeze(takes(4), folds=4)
    corrected = refreeze(edited(edited(takes(4), "0-A0", signer_id="1"), "3-A0", signer_id="2"))
    assert {sample for sample, split in cells(corrected).items() if not split} == {"0-A0", "3-A0"}


def test_new_classes_are_numbered_last_and_wait_for_a_training_sample(takes, edited, refreeze):
    refreeze(takes(5, labels="BD"), **PINNED)
    rows = [edited(takes(5, labels="BD"), "1-B0", label="D"), takes([0], labels="A")]
    waiting = refreeze(*rows)
    assert waiting.manifest.label_map == LabelMap(names=("B", "D", "A"))
    assert (cells(waiting)["0-A0"], cells(waiting, "label_index")["0-A0"]) == (None, 2)
    assert changed(waiting) == {"added": 2, "relabelled": 1}
    assert cells(refreeze(*rows, takes([2], labels="A")))["0-A0"] == "test"


def test_samples_are_known_by_content_when_ids_shift(takes, refreeze):
    rows = takes(1, repeats=10).with_columns(sample_id=pl.int_range(30).cast(pl.String))
    first = refreeze(rows, leaky=True)
    shifted = rows.with_columns(sample_id=pl.int_range(1, 31).cast(pl.String))
    grown = refreeze(takes([1], "A", 1).with_columns(sample_id=pl.lit("0")), shifted)
    by_content = [dict(each.manifest.samples["sha256", "split"].rows()) for each in (first, grown)]
    assert by_content[0].items() <= by_content[1].items()
    assert changed(grown) == {"added": 1, "renamed": 30}


def test_changed_pixels_keep_their_split_and_spoil_the_comparison(takes, edited, refreeze):
    first = refreeze(takes(5), **PINNED)
    grown = refreeze(edited(takes(5), "0-A0", sha256="f" * 64))
    assert cells(grown) == cells(first) and changed(grown) == {"changed_pixels": 1}
    assert (grown.changes.comparable, grown.changes.shared_tested) == (False, 5)


def test_inferred_groups_are_known_by_their_members(takes, refreeze):
    rows = takes(5).rename({"signer_id": "lineage_id"})
    first = refreeze(rows)
    shifted = (pl.col("lineage_id").cast(int) + 1).cast(pl.String)
    grown = refreeze(takes(5, repeats=3).rename({"signer_id": "lineage_id"}).with_columns(shifted))
    assert cells(first).items() <= cells(grown).items() and changed(grown) == {"added": 15}
    assert not grown.summary.set_aside


def test_a_new_signer_gets_a_new_fold_when_each_is_left_out(takes, refreeze, splits_of):
    refreeze(takes([1, 2]), leave_one_out=True)
    assert splits_of(refreeze(takes(3)).manifest) == {
        "1": {"fold0"},
        "2": {"fold1"},
        "0": {"fold2"},
    }


def test_a_clean_published_split_is_adopted_and_followed(takes, edited, refreeze, splits_of):
    rows = edited(takes(3).with_columns(split=pl.lit("train")), "2", key="signer_id", split="test")
    with pytest.raises(NoHonestSplit, match="leaks through signer_id"):
        refreeze(edited(rows, "2-A0", split="train"), adopt=True)
    assert cells(refreeze(rows, adopt=True)) == dict(rows["sample_id", "split"].rows())
    more = pl.concat([takes([3]), takes([0], first=2)]).with_columns(split=pl.lit("test"))
    found = splits_of(refreeze(rows, more).manifest)
    assert (found["3"], found["0"]) == ({"test"}, {"train"})


def test_parts_that_were_swapped_after_adopting_stay_and_are_named(takes, edited, refreeze):
    trained = takes(3).with_columns(split=pl.lit("train"))
    first = refreeze(edited(trained, "2", key="signer_id", split="test"), adopt=True)
    swapped = refreeze(edited(trained, "1", key="signer_id", split="test"))
    assert not first.notes and not swapped.written
    assert f"{2 * trained.height // 3} samples in another part" in swapped.notes[0]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"seed": 1}, "seed was 0 and is now 1"),
        ({"folds": 3}, "was train=0.8,test=0.2 and is now 3 folds"),
        ({"by": "sample_id"}, "by was signer_id and is now sample_id"),
        ({"leaky": True}, "leaky was false"),
    ],
)
def test_other_settings_need_a_new_major_number(takes, refreeze, settings, message):
    first = refreeze(takes(5))
    with pytest.raises(InputError, match=f"(?s){message}.*--major 2"):
        refreeze(takes(5), **settings)
    second = refreeze(takes(5), major=2, **settings)
    assert (second.record.version, second.record.parent) == ("2.0", first.record.fingerprint)
    assert not refreeze(takes(5), major=2, **settings).written
    assert refreeze(takes(6), **settings).record.version == "2.1"
    with pytest.raises(InputError, match="closed"):
        refreeze(takes(6), major=1)


def test_a_pin_cannot_move_what_is_frozen(takes, refreeze):
    refreeze(takes(5), **PINNED)
    with pytest.raises(InputError, match="would move frozen samples"):
        refreeze(takes(5), pin={"test": {"signer_id": "1"}})


def test_deleting_one_of_two_copies_is_no_partial_download(takes, edited, refreeze):
    refreeze(edited(takes(5), "0-A0", sha256=takes(5)["sha256"][1]))
    assert changed(refreeze(takes(5)[1:])) == {"removed": 1}


def test_a_partial_download_is_refused(takes, edited, refreeze):
    refreeze(takes(5))
    for rows in (takes(5)[1:], edited(takes(5), "0-A0", sha256=None, excluded_reason="missing")):
        with pytest.raises(InputError, match=r"lacks 1 frozen sample.*0-A0"):
            refreeze(rows)
    assert changed(refreeze(edited(takes(5), "0-A0", excluded_reason="blurred"))) == {
        "set_aside": 1
    }


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ({"sample_id": "0-A1"}, "same sample_id: 0-A1"),
        ({"sample_id": None}, "sample_id"),
        ({"label": "A "}, "outer spaces"),
        ({"sha256": "abc"}, "sha256 holds 'abc'"),
        ({"media_root": "derived"}, "already augmented"),
    ],
)
def test_what_the_gate_would_reject_is_not_frozen(takes, edited, refreeze, tmp_path, cell, message):
    with pytest.raises(InputError, match=message):
        refreeze(edited(takes(5), "0-A0", **cell))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "content",
    [
        {"sha256": "copy", "signer_id": "0"},
        {"sha256": "f" * 64, "signer_id": "1"},
        {"sha256": "f" * 64, "lineage_id": "1-A0"},
    ],
    ids=["copy", "same signer", "same family"],
)
def test_a_test_file_overwritten_from_train_carries_nothing_across(
    takes, edited, refreeze, content
):
    rows = takes(5).with_columns(lineage_id="sample_id")
    first = refreeze(rows, **PINNED)
    if content["sha256"] == "copy":
        content = {"sha256": rows.filter(sample_id="1-A0")["sha256"].item()}
    rows = edited(rows, "0-A0", **content)
    assert cells(refreeze(rows)) == cells(first) | {"0-A0": None}
    later = refreeze(rows, takes([1], first=2).with_columns(lineage_id="sample_id"))
    assert (cells(later)["0-A0"], cells(later)["1-A0"], cells(later)["1-A2"]) == (
        None,
        "train",
        "train",
    )


def test_a_derivative_follows_a_parent_that_is_set_aside(takes, edited, refreeze):
    refreeze(takes(5), **PINNED)
    rows = edited(takes(5), "0-A0", excluded_reason="blurred")
    rows = edited(rows, "1-A0", excluded_reason="blurred")
    children = takes([8, 9], "A", 1).with_columns(parent_id=pl.Series(["0-A0", "1-A0"]))
    grown = cells(refreeze(rows, children, takes([0], first=2)))
    assert (grown["8-A0"], grown["9-A0"]) == ("test", "train")


def test_ids_that_passed_to_other_files_are_refused_without_hashes(takes, refreeze):
    def numbered(rows):
        return rows.select("label", "signer_id", path="sample_id").with_row_index("sample_id")

    refreeze(numbered(takes(range(1, 6))))
    with pytest.raises(InputError, match="ids of 30 frozen files now name other files"):
        refreeze(numbered(takes(6)))
    assert changed(refreeze(numbered(takes(range(1, 7))))) == {"added": 6}


def test_renumbered_rows_are_told_from_corrections_without_paths(takes, edited, refreeze):
    rows = takes(5).select("label", "signer_id")
    numbered = rows.with_row_index("sample_id")
    refreeze(numbered)
    earlier = takes([9]).select(rows.columns)
    for other in (pl.concat([rows.head(1), rows]), pl.concat([earlier, rows]), rows.reverse()):
        with pytest.raises(InputError, match="numbered anew"):
            refreeze(other.with_row_index("sample_id"))
    for names in ({"1": "x", "2": "y"}, {"1": "2", "2": "1"}):
        swapped = numbered.with_columns(pl.col("signer_id").replace(names))
        assert changed(refreeze(swapped)) == {"regrouped": 12}
    relabelled = swapped.with_columns(pl.col("label").replace({"A": "B", "B": "A"}))
    assert changed(refreeze(relabelled)) == {"relabelled": 20}
    misfiled = edited(edited(relabelled, 0, signer_id="4", label="C"), 29, label="A")
    assert refreeze(misfiled, relabelled.with_columns(pl.col("sample_id") + 30)).written


def test_a_newly_published_split_is_not_dealt_into_the_old_ones(takes, edited, refreeze):
    rows = edited(takes(3).with_columns(split=pl.lit("train")), "2", key="signer_id", split="test")
    refreeze(rows, adopt=True)
    with pytest.raises(InputError, match="not frozen: val"):
        refreeze(rows, takes([3]).with_columns(split=pl.lit("val")))


def test_one_picture_under_two_labels_is_never_held_out_until_it_is_corrected(
    takes, edited, tmp_path
):
    def aside(rows):
        frozen = freeze(Manifest(rows), tmp_path, SplitSettings(folds=2))
        ids = frozen.manifest.samples.filter(pl.col("split").is_null())["sample_id"]
        return frozen.record.version, set(ids)

    rows = edited(takes(4), "0-B0", sha256=takes(1)["sha256"][0])
    assert aside(rows) == aside(rows) == ("1.0", {"0-A0", "0-B0"})
    twin = rows.filter(sample_id="1-A0").with_columns(sample_id=pl.lit("new"), label=pl.lit("C"))
    assert aside(pl.concat([rows, twin])) == ("1.1", {"0-A0", "0-B0", "new"})
    assert aside(pl.concat([edited(rows, "0-B0", label="A"), twin])) == ("1.2", {"new"})
