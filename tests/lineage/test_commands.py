import polars as pl
import pytest
from PIL import ImageOps

from datakit.manifest import write_manifest


@pytest.fixture
def manifest(scene, dataset, tmp_path):
    images = {f"p{seed}": scene(seed, (32, 32)) for seed in range(8)}
    images["copy"] = ImageOps.mirror(images["p0"])
    made = dataset(images, split=["train"] * 8 + ["test"], signer_id=list("111122223"))
    write_manifest(made, tmp_path / "m.parquet")
    return tmp_path / "m.parquet"


def test_link_lists_what_to_review_and_heeds_the_decisions_beside_it(datakit, manifest):
    out = manifest.with_name("linked.parquet")
    shown = datakit("link", manifest, "--out", out, "--sizes").stdout
    assert "Families in more than one part: 1" in shown
    assert "Links between different people, to review: 1" in shown
    links = pl.read_parquet(out.with_suffix(".links.parquet"))
    assert links.select("level", "transform").rows() == [("source", "mirror")]
    manifest.with_name("decisions.txt").write_text("not same p0 copy\n")
    assert datakit("link", manifest, "--out", out, "--json").json["families"] == 9


@pytest.mark.parametrize("rule", ["dct", "phash:99", "sift:1"])
def test_an_unknown_rule_is_a_usage_error(datakit, manifest, rule):
    outcome = datakit("link", manifest, "--out", manifest.with_name("o.parquet"), "--rule", rule)
    assert outcome.exit_code == 2
    assert "phash:BITS" in outcome.stderr


def test_link_does_not_overwrite_its_input(datakit, manifest):
    before = manifest.read_bytes()
    assert datakit("link", manifest, "--out", manifest).exit_code == 2
    assert manifest.read_bytes() == before


def test_trace_writes_its_matches(datakit, manifest, scene, dataset, tmp_path):
    write_manifest(dataset({"photo": scene(0, (64, 64))}), tmp_path / "s.parquet")
    arguments = ("--sources", tmp_path / "s.parquet", "--out", tmp_path / "t.parquet", "--json")
    found = datakit("trace", manifest, *arguments).json
    assert (found["traced"], found["abstained"]) == (2, 7)
    matches = pl.read_parquet(found["matches_file"]).select("sample_id", "original")
    assert matches.rows() == [("copy", "photo"), ("p0", "photo")]


def test_calibrate_scores_every_rule_and_says_what_it_stands_for(datakit, manifest):
    found = datakit("calibrate", manifest, "--images", 8, "--json").json
    scores = {score["rule"]: score for score in found["made"]}
    assert list(scores) == ["dct:0", "dct:2", "dct:4", "dct:6", "align", "align (lineage)"]
    assert scores["dct:0"]["sensitivity"] < 0.5 < 0.9 < scores["align (lineage)"]["sensitivity"]
    assert "only stand in" in datakit("calibrate", manifest, "--images", 2).stdout


@pytest.mark.parametrize(("sources", "verified"), [("aabb", True), ("abab", False)])
def test_calibrate_holds_the_groups_to_recorded_sources(
    datakit, scene, dataset, tmp_path, sources, verified
):
    photos = [scene(seed, (32, 32)) for seed in range(2)]
    images = [each for photo in photos for each in (photo, ImageOps.mirror(photo))]
    made = dataset(dict(zip("wxyz", images, strict=True)), source_id=list(sources))
    write_manifest(made, tmp_path / "m.parquet")
    found = datakit("calibrate", tmp_path / "m.parquet", "--json").json
    assert found["recorded"][4]["precision"] == float(verified)
    assert found["source_groups"] is verified
    assert ("similarity groups" in found["verdict"]) is not verified
