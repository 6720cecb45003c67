"""A split may not quietly promise less, outlive its ids, or take back a withdrawal."""

import json
from pathlib import Path

import polars as pl
import pytest

from datakit import checks, splits
from datakit.manifest import Manifest, write_manifest
from datakit.splits.versions.record import VersionRecord

pytestmark = pytest.mark.usefixtures("without_great_expectations")

FOLDER = Path("manifests/set/splits/people")
SAMPLES = Path("manifests/set/samples.parquet")
LIST = Path("withdrawn.jsonl")
FAMILIES = [f"f{row // 2 % 2}" for row in range(16)]


def failed(report):
    return {finding.check for finding in report.failures}


def commit(git):
    git("add", ".")
    git("commit", "-m", "Change")


def against(datakit):
    return datakit("check", "manifests", "--allow-leaky", "--against", "main")


@pytest.fixture
def dropped(git, freeze, clean):
    manifest = write_manifest(clean(signers=4, lineage_id=FAMILIES), SAMPLES)
    freeze(FOLDER, manifest)
    commit(git)
    return freeze(FOLDER, manifest, major=2, by=["lineage_id"])


def test_a_dropped_key_fails_until_a_version_explains_it(datakit, dropped):
    assert failed(checks.check(dropped)) == {"promise"} and against(datakit).exit_code == 1
    assert "--drop-key" in datakit("split", SAMPLES, "--out", FOLDER).stdout
    datakit("split", SAMPLES, "--out", FOLDER, "--drop-key", "signer_id=one user per device")
    result = against(datakit)
    assert result.exit_code == 0 and "v2.1 gives up signer_id (one user per" in result.stdout


def test_a_further_version_does_not_hide_the_drop(dropped, freeze, clean):
    manifest = clean(signers=4, lineage_id=FAMILIES)
    assert failed(checks.check(freeze(FOLDER, manifest, major=3, by=["lineage_id"]))) == {"promise"}
    assert checks.check(
        freeze(FOLDER, manifest, major=4, drop_keys={"lineage_id": "undone"})
    ).passed


def test_a_drop_that_an_earlier_release_froze_fails_only_where_it_is_new(
    datakit, git, freeze, clean, monkeypatch
):
    freeze(FOLDER)
    commit(git)
    with monkeypatch.context() as patch:
        patch.setattr(VersionRecord, "gives_up", lambda *_: ())
        freeze(FOLDER, clean(signers=4, lineage_id=FAMILIES), major=2, by=["lineage_id"])
    assert checks.check(FOLDER).passed and against(datakit).exit_code == 1
    commit(git)
    freeze(FOLDER, clean(signers=5, lineage_id=[*FAMILIES, *"gggg"]), by=["lineage_id"])
    assert against(datakit).exit_code == 0


def test_a_key_that_becomes_partly_unknown_is_dropped(freeze, clean, tmp_path):
    freeze(tmp_path)
    grown = freeze(tmp_path, clean(signers=5, signer_id={19: None}), unknown="independent")
    assert failed(checks.check(grown)) == {"promise"}


@pytest.mark.parametrize("key", ["sample_id", "path", "sha256"])
def test_a_split_by_sample_is_leaky_where_a_known_key_crosses(freeze, clean, tmp_path, key):
    report = checks.check(freeze(tmp_path / "a", clean(signer_id=["p"] * 12), by=[key]))
    assert not report.passed and report.leaky and "Leaks through: signer_id" in report.verdict
    assert checks.check(freeze(tmp_path / "b", clean(signer_id=[None] * 12), by=[key])).passed


def test_a_stored_split_by_sample_keeps_its_status(git, freeze, clean, monkeypatch):
    manifest = write_manifest(clean(signer_id=["p"] * 12), SAMPLES)
    with monkeypatch.context() as patch:
        patch.setattr("datakit.splits.versions.freezing._is_not_independent", lambda _: False)
        stored = freeze(FOLDER, manifest, by=["sample_id"])
    assert freeze(FOLDER, manifest, by=["sample_id"]) == stored and checks.check(stored).passed


def test_a_version_fails_once_the_manifest_beside_it_shows_a_leak(git, freeze, clean):
    pins = {"pin": {"train": {"signer_id": "p0"}, "test": {"signer_id": "p3"}}}
    version = freeze(FOLDER, write_manifest(clean(signers=4), SAMPLES), **pins)
    write_manifest(clean(signers=5, signer_id=dict.fromkeys(range(4), "renamed")), SAMPLES)
    assert checks.check(version).passed
    corrected = write_manifest(clean(signers=4, signer_id={0: "P3"}), SAMPLES)
    (finding,) = checks.check(version).failures
    assert (finding.check, finding.key, finding.rows) == ("current", "signer_id", 5)
    assert checks.check(freeze(FOLDER, corrected)).passed


@pytest.mark.parametrize(("by", "passed"), [(None, False), (["lineage_id"], True)])
def test_signers_that_were_unknown_fail_a_split_by_every_key(git, freeze, clean, by, passed):
    version = freeze(FOLDER, clean(signers=4, signer_id=[None] * 16, lineage_id=FAMILIES), by=by)
    write_manifest(clean(signers=4, lineage_id=FAMILIES), SAMPLES)
    report = checks.check(version)
    assert report.passed == passed
    assert [f.key for f in (*report.failures, *report.warnings)] == ["signer_id"]


@pytest.fixture
def withdrawn(git, freeze):
    splits.withdraw(freeze(FOLDER), {"signer_id": ["p0"]})
    commit(git)


def edit_entry(**changes):
    LIST.write_text(json.dumps(json.loads(LIST.read_text()) | changes))


@pytest.mark.parametrize(
    "change",
    [
        lambda: LIST.write_text(""),
        LIST.unlink,
        lambda: edit_entry(hashes=[]),
        lambda: edit_entry(versions=["another"]),
        Path("manifests/dvc.yaml").touch,
    ],
)
def test_a_withdrawal_may_not_vanish(datakit, withdrawn, change):
    change()
    result = against(datakit)
    assert result.exit_code == 1 and "signer_id='p0'" in result.stdout


def test_its_reason_may_be_reworded(datakit, withdrawn):
    edit_entry(reason="asked")
    assert against(datakit).exit_code == 0


def test_undoing_is_recorded_and_counts_once(datakit, git, withdrawn):
    undo = ("withdraw", FOLDER, "--signer", "P0", "--undo")
    assert datakit(*undo).exit_code == 2
    assert datakit(*undo, "--reason", "consented again").exit_code == 0
    result = against(datakit)
    assert result.exit_code == 0 and "consented again" in result.stdout
    assert len(splits.open_manifest(FOLDER).usable()) == 16

    assert splits.withdraw(FOLDER, {"signer_id": ["p0"]}).added == 1
    commit(git)
    assert len(splits.open_manifest(FOLDER).usable()) == 12
    LIST.write_text("\n".join(LIST.read_text().splitlines()[:2]))
    assert against(datakit).exit_code == 1


def test_two_ids_that_were_decided_to_be_one_person_count_as_one_signer(tmp_path):
    rows = pl.DataFrame({"signer_id": [f"p{n // 2}" for n in range(12)]}).with_row_index(
        "sample_id"
    )
    rows = rows.with_columns(pl.col("sample_id").cast(pl.String), label=pl.lit("x"))
    settings = splits.SplitSettings(by=["signer_id"], folds=2)
    first = splits.freeze(Manifest(rows), tmp_path / "signer", settings)
    one, other = first.manifest.samples.unique("split")["signer_id"]
    decided = rows.with_columns(decided_person=pl.col("signer_id").replace(one, other))
    write_manifest(Manifest(decided), tmp_path / "samples.parquet")

    def failures(path):
        return [(f.check, f.key) for f in checks.check(path, engine="polars").failures]

    assert failures(first.path) == [("current", "decided_person")]
    for folder in ("signer", "afresh"):
        frozen = splits.freeze(Manifest(decided), tmp_path / folder, settings)
        theirs = frozen.manifest.samples.filter(decided_person=other)
        assert theirs["split"].drop_nulls().n_unique() == 1 and not failures(frozen.path)
    crossing = first.manifest.samples.select("sample_id", "split").join(decided, "sample_id")
    assert not checks.check_manifest(Manifest(crossing), engine="polars").passed
