"""A withdrawn id follows its dataset, and spares the same id in another."""

import hashlib
import json

import polars as pl
import pytest

from datakit import splits
from datakit.manifest import Manifest, write_manifest
from datakit.manifest.model import ManifestInfo
from datakit.splits.versions.withdrawing import undo_withdrawal


def refilmed(rows):
    """The same names and ids, on other bytes."""
    digests = [hashlib.sha256(digest.encode()).hexdigest() for digest in rows["sha256"]]
    return rows.with_columns(sha256=pl.Series(digests))


@pytest.fixture
def store(tmp_path):
    (tmp_path / "dvc.yaml").touch()

    def write(name, rows, *, folder=None, **records):
        manifest = Manifest(rows, ManifestInfo(name=name, records=records))
        return write_manifest(manifest, tmp_path / (folder or name) / "samples.parquet").file

    return write


@pytest.fixture
def first(store, takes):
    file = store("first", takes(5))
    splits.withdraw(file, {"signer_id": ["3"]})
    return file


def gone(file):
    return set(splits.open_manifest(file).samples.filter(excluded_reason="withdrawn")["sample_id"])


def test_another_dataset_loses_only_copies(first, store, takes, edited, tmp_path):
    assert not gone(store("twin", refilmed(takes(5))))
    other = store("other", edited(takes(["001", "003"]), "001-A0", sha256=takes([3])["sha256"][0]))
    assert gone(other) == {"001-A0"}
    assert splits.freeze(splits.open_manifest(other), tmp_path / "split").record.withdrawn == 1


def test_a_name_that_any_dataset_may_have_counts_only_in_its_folder(store, takes):
    splits.withdraw(store("data", takes(5), folder="a"), {"signer_id": ["3"]})
    assert not gone(store("data", refilmed(takes(5)), folder="b"))
    assert len(gone(store("data", takes([3], first=7), folder="a/later"))) == 6


def test_new_takes_are_covered_under_the_same_or_another_name(first, store, takes):
    later = takes([3], first=7)
    assert gone(store("first", later, folder="elsewhere")) == set(later["sample_id"])
    assert gone(store("renamed", pl.concat([takes([0, 1, 2, 4]), later]))) == set(
        later["sample_id"]
    )


@pytest.mark.parametrize("signers", [[3], [0, 1, 2, 4]])
def test_crops_are_covered(first, store, takes, signers):
    rows = refilmed(pl.concat([takes(signers), takes([3], first=7)]))
    crops = rows.with_columns(source_id="sample_id", sample_id=pl.col("sample_id") + "-0")
    assert gone(store("crops", crops)) == set(crops.filter(signer_id="3")["sample_id"])


def test_tracing_carries_the_id_both_ways(first, store, takes):
    traced = store("traced", refilmed(takes([3, 4], first=7)), trace={"sources": "first"})
    assert len(gone(traced)) == 6
    splits.withdraw(traced, {"signer_id": ["4"]})
    assert len(gone(first)) == 12


def test_a_merge_keeps_each_datasets_signers_apart(first, store, takes):
    added = takes([2, 3], repeats=3).with_columns(
        signer_id="first/" + pl.col("signer_id"), sample_id="first/" + pl.col("sample_id")
    )
    merged = store("merged", pl.concat([refilmed(takes(5)), added]))
    assert gone(merged) == set(added.filter(signer_id="first/3")["sample_id"])


def test_a_table_without_hashes_is_known_by_its_rows(store, takes):
    splits.withdraw(store("first", takes(5).drop("sha256")), {"signer_id": ["3"]})
    assert len(gone(store("renamed", takes(6, repeats=3).drop("sha256")))) == 9
    assert not gone(store("other", takes(5, first=7).drop("sha256")))


def test_an_entry_without_a_dataset_covers_all_until_it_is_undone(store, takes, tmp_path):
    rows = takes([3])
    entry = {"key": "signer_id", "value": "3", "samples": rows["sample_id"].to_list()}
    entry["hashes"] = rows["sha256"].to_list()
    (tmp_path / "withdrawn.jsonl").write_text(json.dumps(entry))
    first, other = store("first", takes(5)), store("other", takes(["001", "003"]))
    splits.withdraw(first, {"signer_id": ["4"]})
    assert len(gone(other)) == 6
    undo_withdrawal(first, {"signer_id": ["3"]}, reason="It meant only the first dataset")
    splits.withdraw(first, {"signer_id": ["3"]})
    assert (len(gone(first)), len(gone(other))) == (12, 0)


def test_undoing_in_one_dataset_leaves_the_others_withdrawal(first, store, takes):
    twin = store("twin", refilmed(takes(5)))
    assert splits.withdraw(twin, {"signer_id": ["3"]}).added == 1
    undo_withdrawal(twin, {"signer_id": ["3"]}, reason="A mistake")
    assert (len(gone(first)), len(gone(twin))) == (6, 0)


@pytest.mark.parametrize(("same_looks", "lost"), [(8, 6), (1, 0)])
def test_a_resized_and_renamed_copy_is_known_by_its_looks(store, takes, same_looks, lost):
    rows = takes([3, 4]).with_columns(phash=pl.int_range(pl.len()).cast(pl.String).str.zfill(16))
    splits.withdraw(store("large", rows), {"signer_id": ["3"]})
    looks = pl.when(pl.int_range(pl.len()).reverse() < same_looks).then("phash")
    small = refilmed(rows).with_columns(looks, sample_id="small-" + pl.col("sample_id"))
    assert len(gone(store("small", small))) == lost


def test_a_person_with_two_ids_is_withdrawn_under_both(store, takes):
    person = pl.col("signer_id").replace({"1": "3"}).alias("decided_person")
    splits.withdraw(store("signs", takes(5).with_columns(person)), {"signer_id": ["3"]})
    assert len(gone(store("signs", takes(5, first=7), folder="later"))) == 12
