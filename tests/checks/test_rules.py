"""Each rule fails on the fault that it is for, names the rows, and lets the others pass."""

import polars as pl
import pytest

from datakit.checks import CheckReport, CheckSettings, check_manifest
from datakit.errors import InputError
from datakit.manifest.labels import LabelMap

HASH = "a" * 64
FOLDS = [f"fold{row // 4}" for row in range(12)]


def failed(report):
    return {finding.check for finding in report.failures}


def test_a_sound_table_passes_and_says_what_it_covers(clean, judged):
    report = judged(clean())
    assert report.passed and not report.tolerated and not report.warnings
    assert report.splits == {"train": 8, "test": 4}
    assert report.covered == ("signer_id", "sha256")
    assert report.unchecked == ("lineage_id", "source_id", "recording_id")
    assert "Keys checked: signer_id, exact copies." in report.verdict
    assert all(finding.expectation.startswith("expect_") for finding in report.findings)


@pytest.mark.parametrize(
    ("check", "changes", "names", "rows"),
    [
        ("ids-known", {"sample_id": {3: None}}, (), 1),
        ("ids-unique", {"sample_id": {9: "s00"}}, ("s00",), 2),
        ("hash-format", {"sha256": {1: "abc"}}, ("abc",), 1),
        ("hash-format", {"pixel_sha256": {1: HASH + "\n"}}, (HASH + "\n",), 1),
        ("basis", {"signer_basis": {0: "recorded", 1: "similar"}}, ("similar",), 1),
        ("placement", {"split": {0: None}}, (), 1),
        ("placement", {"excluded_reason": {0: "blurred"}}, (), 1),
        ("labels-mapped", {"label": {0: "C"}}, ("C",), 1),
        ("labels-mapped", {"labels": {0: ["A", "C"]}}, ("C",), 1),
        ("label-index", {"label_index": {0: 1}}, ("A",), 1),
        ("label-index", {"label_index": {0: None}}, ("A",), 1),
        ("label-index", {"label": {0: None}}, (), 1),
        ("key-known", {"signer_id": {0: None}}, (), 1),
        ("key-known", {"signer_id": {0: "Unknown ", 8: "-1"}}, ("-1", "Unknown "), 2),
        ("disjoint", {"signer_id": {8: "p0"}}, ("p0",), 5),
        ("disjoint", {"source_id": [*"aabbccddaeff"]}, ("a",), 3),
        ("copies", {"sha256": {0: HASH, 8: HASH.upper()}}, (HASH,), 2),
        (
            "copies",
            {"sha256": {0: HASH, 8: "b" * 64}, "pixel_sha256": {0: HASH, 8: HASH}},
            (HASH,),
            2,
        ),
        (
            "copies",
            {"sha256": {0: HASH, 8: HASH}, "pixel_sha256": {0: HASH, 8: "b" * 64}},
            (HASH,),
            2,
        ),
        ("files", {"sha256": [None] * 12, "path": {8: "0.png"}}, ("0.png",), 2),
        ("copies", {"sha256": {0: HASH, 8: HASH}, "blank": {0: True, 8: True}}, (HASH,), 2),
        ("parents", {"parent_id": {8: "s00"}}, ("s00",), 2),
        ("parents", {"sample_id": {0: "7"}, "parent_id": {8: "7.0"}}, ("7",), 2),
        ("parents", {"parent_id": {0: "unlisted", 8: "unlisted"}}, ("unlisted",), 2),
        (
            "parents",
            {"parent_id": {0: "s01", 8: "s00"}, "split": {0: None}, "excluded_reason": {0: "x"}},
            ("s01",),
            2,
        ),
    ],
)
def test_a_fault_fails_its_own_check_alone(clean, judged, check, changes, names, rows):
    report = judged(clean(**changes))
    (finding,) = report.failures
    assert (finding.check, finding.names, finding.rows) == (check, names, rows)
    assert finding.examples[0].samples and finding.remedy
    assert not report.passed and not report.tolerated


def test_a_leak_names_rows_on_both_sides(clean, judged):
    report = judged(clean(signer_id={8: "p0"}))
    (offender,) = report.failures[0].examples
    assert offender.splits == {"train": 4, "test": 1}
    assert [(s.sample_id, s.position) for s in offender.samples[:2]] == [("s00", 1), ("s08", 9)]
    assert "Leaks through: signer_id." in report.verdict
    assert CheckReport.model_validate_json(report.model_dump_json()) == report


def test_look_alike_ids_fail_until_declared_distinct(clean, judged):
    spellings = ["P0", " p0", "p00", "p0.0"]
    manifest = clean(signer_id=dict(enumerate(spellings, start=8)))
    (finding,) = judged(manifest).failures
    assert (finding.check, set(finding.names)) == ("look-alike-ids", {"p0", *spellings})
    assert judged(manifest, settings=CheckSettings(distinct=["signer_id"])).passed


def test_declaring_ids_distinct_excuses_no_true_leak(clean, judged):
    settings = CheckSettings(distinct=["signer_id"])
    assert failed(judged(clean(signer_id={8: "p0"}), settings=settings)) == {"disjoint"}


@pytest.mark.parametrize(
    "changes",
    [
        {"signer_id": {0: "P0"}},
        {"sha256": {0: HASH, 1: HASH}},
        {"pixel_sha256": {0: HASH, 8: HASH}, "blank": {0: True, 8: True}},
        {"sha256": [None] * 12, "path": {8: "0.png"}, "row": {0: 0, 8: 1}},
        {"parent_id": {1: "s00", 9: "s08", 2: "-1", 10: "-1"}},
        {
            "signer_id": {0: "p2", 1: None},
            "split": {0: None, 1: None},
            "excluded_reason": {0: "x", 1: "x"},
        },
        {"label": [None] * 12, "label_index": [None] * 12},
        {"label": [None] * 12, "label_index": [None] * 12, "labels": [["A", "B"], [], None] * 4},
        {"label": {8: None}, "label_index": {8: None}},
        {"sha256": [None] * 12, "path": {0: "n/a", 8: "n/a"}},
        {"split": FOLDS},
    ],
)
def test_what_is_no_fault_passes(clean, changes):
    assert check_manifest(clean(**changes), engine="polars").passed


def test_unknown_is_not_clean(clean, judged):
    assert failed(judged(clean(signers=0))) == {"rows", "two-splits", "something-to-check"}
    assert failed(judged(clean(split=["train"] * 12))) == {"two-splits"}
    assert failed(judged(clean(split=["train"] * 8 + ["Train "] * 4))) == {"split-names"}
    assert failed(judged(clean(), by=["source_id"])) == {"key-known"}
    nobody = clean(signer_id=["unknown"] * 12)
    assert failed(judged(nobody)) == {"something-to-check"}
    assert judged(nobody, by=["sha256"]).passed
    assert failed(judged(clean(sha256={0: None}), by=["sha256"])) == {"key-known"}


def test_a_missing_fold_is_an_empty_split(clean, judged):
    (finding,) = judged(clean(split=[name.replace("2", "3") for name in FOLDS])).failures
    assert finding.check == "empty-splits" and "'fold2'" in finding.message


def test_a_key_that_was_not_asked_for_is_named_when_it_crosses(clean, judged):
    report = judged(clean(recording_id=["r"] * 12, sha256={0: None}), by=["Signer_ID"])
    assert report.passed and report.crossing == ("recording_id",)
    assert "does not cover these, which cross parts: recording_id" in report.verdict
    assert "exact copies (where known)" in report.verdict


def test_any_column_can_be_a_key(clean, judged):
    report = judged(clean(id=[1] * 4 + [2] * 8), by=["id"])
    assert [(f.key, f.names) for f in report.failures] == [("id", ("2",))]


@pytest.mark.parametrize("key", ["speaker", "split", "labels"])
def test_a_key_that_names_no_ids_is_a_usage_error(clean, judged, key):
    with pytest.raises(InputError, match="signer_id"):
        judged(clean(), by=[key])


def test_a_shift_of_the_indices_is_called_one(clean, judged):
    (finding,) = judged(clean(label_index=[1, 2] * 6)).failures
    assert "Shifted by +1 from 'A' on" in finding.message


def relabelled(manifest, labels):
    samples = manifest.samples.with_columns(label=pl.Series(labels))
    return manifest.with_samples(samples).with_label_map(LabelMap.of(labels))


@pytest.mark.parametrize("labels", [["й", "и\u0306"], ["A", "A "], ["A", "\xa0A"]])
def test_labels_that_differ_in_form_or_outer_spaces_fail(clean, judged, labels):
    (finding,) = judged(relabelled(clean(), labels * 6)).failures
    assert (finding.check, set(finding.names)) == ("label-form", set(labels))


@pytest.mark.parametrize("labels", [["С", "с"], ["ice cream", "icecream"]])
def test_labels_that_differ_in_case_or_inner_spacing_are_reported(clean, judged, labels):
    report = judged(relabelled(clean(), labels * 6))
    assert report.passed
    assert [(f.check, set(f.names)) for f in report.warnings] == [("label-case", set(labels))]


def test_a_class_without_samples_is_reported(clean, judged):
    report = judged(clean().with_label_map(LabelMap(names=("A", "J", "B"))))
    assert report.passed and "'J'" in report.warnings[0].message


def test_a_label_absent_from_train_fails_unless_that_is_the_task(clean, judged):
    manifest = relabelled(clean(), [*"ABABABABABAC"])
    assert [(f.check, f.names) for f in judged(manifest).failures] == [("labels-in-train", ("C",))]
    zero_shot = judged(manifest, settings=CheckSettings(unseen_labels=True))
    assert zero_shot.passed and zero_shot.warnings[0].names == ("C",)


def test_one_of_several_labels_absent_from_train_fails(clean, judged):
    manifest = clean(label=["A"] * 12, label_index=[0] * 12, labels={8: ["A", "B"]})
    assert [(f.check, f.names) for f in judged(manifest).failures] == [("labels-in-train", ("B",))]


def test_a_label_in_one_fold_is_reported(clean, judged):
    report = judged(relabelled(clean(split=FOLDS), [*"ABABABABABAC"]))
    assert report.passed
    assert [(f.check, f.names) for f in report.warnings] == [("labels-in-train", ("C",))]


@pytest.mark.parametrize(
    ("column", "first", "second", "check"),
    [
        ("signer_id", "Straße", "STRASSE", "look-alike-ids"),
        ("signer_id", "ΟΔΟΣ", "οδοσ", "look-alike-ids"),
        ("signer_id", "İpek", "ipek", "look-alike-ids"),
        ("signer_id", "7,0", "7", "look-alike-ids"),
        ("signer_id", "7", "#REF!", "key-known"),
        ("signer_id", "7", "\\N", "key-known"),
        ("path", "a/b.png", "./a//b.png", "files"),
        ("path", "a/./b.png", ".\\a\\b.png", "files"),
    ],
)
def test_what_other_tools_make_of_an_id_or_a_path_hides_no_leak(
    clean, column, first, second, check
):
    manifest = clean(**{column: {0: first, 11: second}}, sha256=[None] * 12)
    assert [f.check for f in check_manifest(manifest, engine="polars").failures] == [check]
