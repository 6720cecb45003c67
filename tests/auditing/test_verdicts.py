import json
import shutil
from itertools import product

import numpy as np
import polars as pl
import pytest
from PIL import Image

import datakit as api
from datakit.manifest.storage import read_manifest
from datakit.media.video.frames import encode_clip

PEOPLE = {"train": (1, 2, 3, 4), "test": (5, 6, 7)}


@pytest.fixture
def photos(draw_photos, tmp_path):
    """A split that shares neither a picture nor a person."""
    names = [
        f"{split}/{label}/user_{person}_{take}.png"
        for split, people in PEOPLE.items()
        for label, person, take in product("ab", people, range(2))
    ]
    return draw_photos(tmp_path / "photos", {name: n for n, name in enumerate(names)})


PATTERN = "{split}/{label}/user_{signer_id}_{}.png"


def test_the_demo_leaks_and_its_repair_does_not(datakit, demo_audit):
    out, result = demo_audit
    assert (result.exit_code, result.json["verdict"]) == (1, "leaks")
    assert result.json == json.loads((out / "summary.json").read_text())
    assert result.json["baselines"]["models"][0]["drop"]["interval"]["estimate"] > 0.1
    assert datakit("check", out / "manifest.parquet").exit_code == 1
    assert datakit("check", out / "repaired.parquet").exit_code == 0

    changes = pl.read_csv(out / "split.csv")
    repaired = read_manifest(out / "repaired.parquet").samples
    assert changes["path", "new_split"].rows() == repaired["path", "split"].rows()
    changed = changes["old_split"].ne_missing(changes["new_split"])
    assert changes["reason"].is_not_null().to_list() == changed.to_list()


def test_recorded_people_on_one_side_each_are_clean(photos):
    audit = api.audit(photos, pattern=PATTERN)
    assert audit.verdict == "clean for these keys"
    assert "signers" in audit.headline
    assert audit.summary.baselines.models[0].drop is None


@pytest.mark.parametrize("name", ["more.rar", "cut.zip"])
def test_an_archive_that_was_not_opened_withholds_clean(photos, name):
    (photos / name).write_bytes(b"Rar!")
    audit = api.audit(photos, pattern=PATTERN)
    assert audit.verdict == "no copies found, people unknown"
    assert any(name in gap for gap in audit.summary.unchecked)


def test_copies_of_pictures_stored_as_0_and_1_leak(tmp_path):
    pictures = np.random.default_rng(0).integers(0, 2, (9, 8, 8), np.uint8)
    np.savez(tmp_path / "bits.npz", x_train=pictures[:6], x_test=pictures[5:])
    assert api.audit(tmp_path / "bits.npz").verdict == "leaks"


def test_a_path_that_looks_like_a_person_withholds_clean(datakit, photos, tmp_path):
    result = datakit("audit", photos, "--out", tmp_path / "out")
    assert result.exit_code == 0
    assert "no copies found, people unknown" in result.stdout
    assert "--pattern" in result.stdout
    assert result.stderr == ""


def test_an_edited_copy_leaks_and_the_test_set_is_kept(datakit, photos, tmp_path):
    with Image.open(photos / "test/a/user_5_0.png") as original:
        original.crop((2, 1, 46, 47)).resize((40, 40)).save(photos / "train/a/copy.jpg")
    result = datakit("audit", photos, "--out", tmp_path / "out")
    assert result.exit_code == 1
    assert "1 of 12 (8.3%) test samples" in result.stdout
    assert result.stdout.count("1 group crosses") == 1
    changed = pl.read_csv(tmp_path / "out/split.csv").drop_nulls("reason")
    assert changed["path", "new_split"].rows() == [("train/a/copy.jpg", None)]


def test_without_a_split_it_says_what_a_random_one_would_leak(draw_photos, tmp_path):
    names = {f"{'ab'[n % 2]}/{n}-{copy}.png": n for n in range(20) for copy in range(6)}
    audit = api.audit(draw_photos(tmp_path, names))
    assert audit.verdict == "no published split"
    exposure = audit.summary.leakage.exposures[0]
    assert exposure.touched == exposure.samples == 24
    assert (
        audit.repaired.samples.select(pl.col("split").n_unique().over("sha256")).max().item() == 1
    )


def test_one_family_for_each_label_gets_no_score(datakit, draw_photos, tmp_path):
    names = {f"{label}/{copy}.png": n for n, label in enumerate("abc") for copy in range(5)}
    earlier = draw_photos(tmp_path / "earlier", {name: n for n, name in enumerate(names)})
    datakit("audit", earlier, "--out", tmp_path / "out")
    assert (tmp_path / "out/split.csv").exists()
    folder = draw_photos(tmp_path / "photos", names)
    summary = datakit("audit", folder, "--out", tmp_path / "out", "--json").json
    assert "Each label's samples form one group" in summary["no_clean_split"]
    assert summary["baselines"] is None
    assert not (tmp_path / "out/split.csv").exists()


def test_unlabelled_images_are_checked_and_not_scored(draw_photos, tmp_path):
    names = {f"train/{n}.png": n for n in range(8)} | {"test/a.png": 0, "test/b.png": 9}
    audit = api.audit(draw_photos(tmp_path, names))
    assert audit.verdict == "leaks"
    assert "no label" in audit.summary.no_score


def test_damaged_files_are_counted_in_the_verdict(datakit, photos, tmp_path):
    (photos / "train/a/cut.png").write_bytes((photos / "test/a/user_5_0.png").read_bytes()[:99])
    printed = datakit("audit", photos, "--out", tmp_path / "out").stdout
    assert "1 corrupt or missing file" in printed
    assert "cut.png" in (tmp_path / "out/report.html").read_text()


def test_a_table_without_media_is_judged_by_its_keys(tmp_path):
    rows = [f"{n},{'ab'[n % 2]},p{n // 4},{'test' if n > 17 else 'train'}" for n in range(24)]
    (tmp_path / "t.csv").write_text("\n".join(["id,label,patient,split", *rows]))
    audit = api.audit(tmp_path / "t.csv", by=["Patient"])
    assert audit.verdict == "leaks"
    assert audit.summary.leakage.leaking == ("patient",)
    assert audit.summary.baselines is None
    assert "No sample was found to have a copy" not in audit.html()


@pytest.mark.parametrize(
    ("options", "message"), [(["--by", "nobody"], "names no column"), ([], "overlaps the input")]
)
def test_bad_usage_writes_nothing(datakit, photos, tmp_path, options, message):
    out = tmp_path / "out" if options else photos / "out"
    result = datakit("audit", photos, "--out", out, *options)
    assert (result.exit_code, list(out.glob("[!.]*"))) == (2, [])
    assert not (photos / "out").exists()
    assert message in result.stderr


def test_a_manifest_of_ones_own_is_not_taken_for_an_earlier_audit(datakit, photos, tmp_path):
    own = tmp_path / "out/manifest.parquet"
    datakit("ingest", photos, "--pattern", PATTERN, "--out", own)
    before = own.read_bytes()
    assert "which no audit wrote" in datakit("audit", photos, "--out", own.parent).stderr
    assert own.read_bytes() == before


def test_a_second_audit_recalls_the_first_unless_pictures_are_left_out(
    photos, tmp_path, monkeypatch
):
    out = tmp_path / "out"
    first = api.audit(photos, out=out)
    with monkeypatch.context() as patch:
        patch.setattr("datakit.lineage.images.verification.verify_pairs", None)
        assert api.audit(photos, out=out).summary == first.summary
    private = api.audit(photos, out=out, thumbnails=False, seed=3)
    assert not list(out.rglob("*.arrow"))
    assert "--seed 3 --no-thumbnails --pattern" in repr(private)


def test_what_was_not_compared_is_named(draw_photos, tmp_path):
    names = {
        f"{'train' if n < 8 else 'test'}/{'ab'[n % 2]}/user_{n % 3}_{n}.png": n for n in range(12)
    }
    folder = draw_photos(tmp_path, names)
    (folder / "test/a/clip.mp4").write_bytes(encode_clip([np.zeros((16, 16), "u1")], fps=4))
    crossing, unread = api.audit(folder).summary.unchecked
    assert "An id in the paths crosses the parts, in 4 of 4 test samples" in crossing
    assert "1 image or video is not among the samples" in unread


@pytest.mark.parametrize(
    ("name", "verdict", "samples", "signers", "scored"),
    [
        pytest.param("sign-mnist", "leaks", 34_627, 0, True, marks=pytest.mark.slow),
        ("roboflow-flowers", "no copies found, people unknown", 1_152, 0, True),
        ("massey", "no published split", 600, 5, True),
        ("pugeault", "no published split", 192, 1, False),
    ],
)
def test_real_downloads(real_data, tmp_path, name, verdict, samples, signers, scored):
    archive = shutil.make_archive(tmp_path / "download", "zip", real_data, name)
    audit = api.audit(archive)
    found = audit.manifest.samples
    assert (audit.verdict, len(found)) == (verdict, samples)
    assert found["signer_id"].drop_nulls().n_unique() == signers
    assert (audit.summary.baselines is not None) == scored
    assert set(found["sample_id"]) == set(api.read_dataset(real_data / name).samples["sample_id"])
