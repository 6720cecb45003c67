from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA

from datakit import media
from datakit.errors import InputError
from datakit.evaluation import LadderSettings, NotScorable, ShiftSettings, distance_shift, ladder
from datakit.evaluation.results import LadderReport


@pytest.fixture(scope="module")
def climbed(by_copy, draw_dataset, tmp_path_factory):
    external = draw_dataset(tmp_path_factory.mktemp("other"), signers=3, labels="abcd", look=1)
    return ladder(by_copy, external=external)


def test_each_leak_is_worth_something_on_equal_training_sizes(climbed):
    rungs = {rung.name: rung for rung in climbed.rungs}
    assert list(rungs) == ["random", "hash", "source", "signer", "published", "external"]
    assert {f.train_rows for rung in climbed.rungs for f in rung.scores["knn"].folds} == {144}
    f1 = {name: rung.scores["knn"].macro_f1 for name, rung in rungs.items()}
    assert f1["random"] > f1["source"] > f1["signer"]
    assert rungs["random"].drops == {}
    for name in ("source", "signer", "external"):
        drop = rungs[name].drops["knn"]
        assert drop.estimate == pytest.approx(f1["random"] - f1[name], abs=2e-6)
        assert drop.low < drop.estimate < drop.high
    assert rungs["signer"].drops["knn"].low > 0
    assert rungs["external"].test_rows == 108


def test_a_rung_keeps_its_own_key_apart_and_resamples_it(climbed):
    rungs = {rung.name: rung for rung in climbed.rungs}
    assert rungs["random"].design.shared["source_id"] > 0.8
    assert rungs["source"].design.shared == {"source_id": 0, "signer_id": 1}
    assert rungs["signer"].design.shared == {"source_id": 0, "signer_id": 0}
    assert [rungs[n].drops["knn"].groups for n in ("source", "signer", "external")] == [72, 6, 3]


def test_absent_rungs_have_a_reason(climbed, drawn, edit):
    assert climbed.skipped["lineage"] == "lineage_id is known for 0 of 216 rows."
    lonely = edit(drawn, signer_id=pl.lit("one"), source_id="sample_id", lineage_id="label")
    skipped = ladder(lonely).skipped
    assert skipped["signer"] == "One signer_id covers 216 of 216 rows."
    assert "repeat the random rung" in skipped["source"]
    assert "Each label lies in one fold" in skipped["lineage"]
    assert skipped["published"] == "It has no split."
    with pytest.raises(NotScorable, match="No rung can be scored"):
        ladder(lonely, LadderSettings(rungs=("signer",)))


def test_rows_of_unknown_people_are_not_passed_off_as_new_people(drawn, edit):
    known = pl.when(pl.col("copy") > 0).then("signer_id").otherwise(pl.lit("unknown"))
    traced = edit(drawn, signer_id=known, signer_basis=pl.lit("traced"))
    _, signer = ladder(traced, LadderSettings(rungs=("random", "signer"))).rungs
    assert (signer.title, signer.test_rows) == ("signer (traced)", 144)
    assert signer.design.shared["source_id"] == 0
    assert signer.scores["knn"].interval.groups == 6


def test_within_leaves_the_published_test_rows_to_their_own_rung(by_signer):
    result = ladder(by_signer, LadderSettings(rungs=("random", "published"), within=("train",)))
    tested = dict(
        result.predictions.group_by("rung").agg(pl.col("signer_id").unique().sort()).rows()
    )
    assert tested == {"random": ["s0", "s1", "s2"], "published": ["s4", "s5"]}


def test_the_command_writes_the_same_table_and_plot_each_time(
    datakit, stored, drawn, tmp_path, files_in
):
    flags = stored(drawn), "--rung", "random,signer", "--model", "knn", "--model", "pixel-svm"
    text = datakit("ladder", *flags, "--out", tmp_path / "a").stdout
    printed = datakit("ladder", *flags, "--out", tmp_path / "b", "--json").json
    written = files_in(tmp_path / "a")
    assert written == files_in(tmp_path / "b")
    report = LadderReport.model_validate_json(written["ladder.json"])
    assert report.model_dump(mode="json") == printed
    drop = report.rungs[1].drops["pixel-svm"].as_points()
    assert drop in text
    assert drop in written["ladder.md"].decode()
    words = {node.text for node in ElementTree.fromstring(written["ladder.svg"]).iter()}
    assert {"knn", "pixel-svm", "random", "signer"} <= words


def test_distances_equal_a_plain_computation_that_fits_on_training_rows(by_signer):
    shift = distance_shift(by_signer, ShiftSettings(size=14, components=8))
    rows = by_signer.samples.join(
        shift.distances, on="sample_id", how="left", maintain_order="left"
    )
    pixels = media.load_pixels(by_signer, 14).reshape(len(rows), -1) / 255
    train = ((rows["split"] == "train") & rows["part"].is_null()).to_numpy()
    points = PCA(8, whiten=True, svd_solver="full").fit(pixels[train]).transform(pixels)
    labels, measured = rows["label"].to_numpy(), rows["part"].is_not_null().to_numpy()
    same = labels[measured, None] == labels[train]
    expected = np.where(same, cdist(points[measured], points[train]), np.inf).min(axis=1)
    assert rows["distance"].drop_nulls().to_numpy() == pytest.approx(expected, abs=1e-4)
    assert (shift.validation.rows, shift.test.rows) == (22, 72)


def test_new_signers_are_far_and_copies_are_near(datakit, stored, by_signer, by_copy, tmp_path):
    assert datakit("shift", stored(by_signer), "--json").json["ratio"] > 5
    assert "times as far" in datakit("shift", stored(by_copy), "--out", tmp_path / "out").stdout
    assert 0.5 < pl.read_json(tmp_path / "out" / "shift.json")["ratio"].item() < 2
    assert (tmp_path / "out" / "shift.svg").is_file()


def test_the_hash_rung_gets_no_help_from_recorded_parents(drawn, edit):
    original = pl.col("sample_id").first().over("source_id")
    parents = pl.when(pl.col("copy") > 0).then(original)
    weak_hash = pl.when(pl.col("photo") == 0).then("source_id").otherwise("sample_id")
    manifest = edit(drawn, parent_id=parents, dct_hash=weak_hash)
    (rung,) = ladder(manifest, LadderSettings(rungs=("hash",))).rungs
    assert 0.5 < rung.design.shared["source_id"] <= 2 / 3 + 1e-6


def test_a_fold_that_holds_out_one_signer_is_named_and_shown(datakit, stored, drawn, tmp_path):
    flags = "--rung", "signer", "--folds", 6, "--model", "knn", "--model", "pixel-svm"
    flags += "--select", "c=0.1,1", "--max-train", 60
    text = datakit("ladder", stored(drawn), *flags, "--out", tmp_path / "out").stdout
    rows = pl.read_parquet(tmp_path / "out" / "predictions.parquet")
    assert rows["fold"].equals(rows["signer_id"])
    (rung,) = LadderReport.model_validate_json((tmp_path / "out/ladder.json").read_text()).rungs
    score = rung.scores["knn"]
    assert f"knn on each alone: s0: {100 * score.folds[0].macro_f1:.2f}, s1: " in text
    assert f"{100 * score.fold_mean:.2f} ± {100 * score.fold_sd:.2f}" in text
    assert rung.differences[0].interval.as_points() in text
    assert "pixel-svm: inner folds chose c=" in text


def test_an_external_set_that_holds_training_images_is_found_out(drawn):
    copied = drawn.filter(pl.col("signer_id") == "s0")
    result = ladder(drawn, LadderSettings(rungs=("published",)), external=copied)
    assert "Exact copies of training images: 36 test rows." in result.rungs[-1].notes


def test_any_column_of_group_ids_can_be_a_rung(drawn, edit):
    clinics = edit(drawn, clinic=pl.col("signer_id").str.tail(1).cast(pl.Int8) // 2)
    (rung,) = ladder(clinics, LadderSettings(rungs=("clinic",))).rungs
    assert rung.design.shared == {"source_id": 0, "signer_id": 0, "clinic": 0}
    assert [fold.name for fold in rung.scores["knn"].folds] == ["0", "1", "2"]
    with pytest.raises(InputError, match="no rung called 'ward'"):
        ladder(clinics, LadderSettings(rungs=("ward",)))


def test_two_ids_that_were_decided_to_be_one_person_are_held_out_together(by_signer, edit):
    decided = edit(by_signer, decided_person=pl.col("signer_id").replace({"s5": "s0", "s4": "s1"}))
    rungs = ladder(decided, LadderSettings(rungs=("signer", "published"), folds=6)).rungs
    signer = rungs[0].scores["knn"]
    assert sorted(fold.test_rows for fold in signer.folds) == [36, 36, 72, 72]
    assert signer.interval.groups == 4
    assert [rung.design.shared["signer_id"] for rung in rungs] == [0, 1]
