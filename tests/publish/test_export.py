import hashlib
import io
import json
import tracemalloc

import av
import datasets
import mlcroissant
import numpy as np
import polars as pl
import pyarrow.parquet as pq
import pytest
from huggingface_hub import DatasetCard
from PIL import Image

from datakit import media, publish, splits
from datakit.manifest import write_manifest
from datakit.manifest.ids import GROUP_KEYS
from datakit.manifest.storage import read_manifest
from datakit.media.describing import describe_images
from datakit.splits.versions.record import thaw


def load(folder, config=None):
    return datasets.load_dataset(str(folder), config)


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def loaded_pictures(loaded):
    return sorted(
        (
            split,
            rows.features["label"].int2str(row["label"]),
            row["image"].size,
            row["image"].tobytes(),
        )
        for split, rows in loaded.items()
        for row in rows
    )


def frozen_pictures(folder):
    version = splits.open_manifest(folder).usable()
    fields = version.samples.select("split", "label").iter_rows()
    images = media.read_images(version)
    return sorted((*row, im.size, im.tobytes()) for row, im in zip(fields, images, strict=True))


def freeze_table(project, rows, *options):
    """Freeze the raw folder under another table, by signer."""
    pl.DataFrame(rows).write_csv(project.raw / "metadata.csv")
    project.run("ingest", project.raw, "--out", project.samples)
    project.run(
        "split", project.samples, "--out", project.split("other"), "--by", "signer_id", *options
    )


def test_it_loads_with_the_same_pixels_labels_and_splits(project):
    project.export()
    loaded = load(project.out)
    assert list(loaded) == ["train", "test"]
    assert loaded["train"].features["label"] == datasets.ClassLabel(names=["A", "B", "N"])
    assert loaded["train"][0]["image"].size == (24, 32)
    assert loaded_pictures(loaded) == frozen_pictures(project.split())
    assert not set(loaded["train"]["signer_id"]) & set(loaded["test"]["signer_id"])
    for row in loaded["test"].cast_column("image", datasets.Image(decode=False)):
        assert hashlib.sha256(row["image"]["bytes"]).hexdigest() == row["sha256"]


def test_exporting_twice_gives_the_same_bytes(project):
    project.export()
    first = contents(project.out)
    project.export()
    assert contents(project.out) == first


def test_the_card_is_the_datasheet_under_front_matter(project):
    (project.root / "datasheets").mkdir()
    (project.root / "datasheets/hands.answers.yaml").write_text("title: No\nlicence: CC BY 4.0\n")
    record = project.export()["record"]
    card = DatasetCard.load(project.out / "README.md")
    assert (card.data.pretty_name, card.data.license) == ("No", "cc-by-4.0")
    assert card.data.task_categories == ["image-classification"]
    assert "## Motivation" in card.text
    assert record["fingerprint"] in card.text
    assert record["configs"][0]["version_fingerprint"] != record["configs"][0]["fingerprint"]
    assert all(
        f"]({plot})" in card.text and (project.out / plot).exists() for plot in record["plots"]
    )


def test_each_scheme_and_version_is_a_config_and_a_leaky_one_is_passed_over(project):
    project.grow()
    project.run("split", project.samples, "--out", project.split("random"), "--leaky")
    result = project.run(
        "export", project.root / "manifests/hands", "--out", project.out, "--all-versions", "--json"
    ).json
    assert result["skipped"] == ["random"]
    names = ["signer-v1.0", "signer-v1.1", "source-v1.0", "source-v1.1"]
    assert [sum(load(project.out, name).num_rows.values()) for name in names] == [30, 36, 30, 36]
    assert load(project.out)["train"].config_name == "signer-v1.1"


def test_a_re_export_never_serves_cached_rows_or_a_withdrawn_person(project):
    project.export()
    assert sum(load(project.out, "signer-v1.0").num_rows.values()) == 30
    project.grow()
    project.withdraw("Maryam")
    result = project.export()
    assert result["withdrawn"] == {"signer-v1.1": 6, "signer-v1.0": 6}
    assert loaded_pictures(load(project.out)) == frozen_pictures(project.split())
    assert sum(load(project.out, "signer-v1.0").num_rows.values()) == 24
    assert sum(pq.read_metadata(path).num_rows for path in project.out.rglob("*.parquet")) == 54


def test_a_withdrawal_that_empties_a_fold_does_not_block_the_export(project):
    project.run(
        "split", project.samples, "--out", project.split("folds"), "--by", "signer_id", "--folds", 5
    )
    project.withdraw("Maryam")
    project.export(split="folds")
    assert list(load(project.out).num_rows.values()) == [6] * 4


def test_an_untouched_earlier_config_stays_although_its_files_were_corrected(project, datakit):
    project.export()
    before = loaded_pictures(load(project.out))
    Image.linear_gradient("L").convert("RGB").save(project.raw / "Maryam/Maryam-A0.jpg")
    project.freeze()
    project.export()
    assert loaded_pictures(load(project.out, "signer-v1.0")) == before
    assert loaded_pictures(load(project.out)) == frozen_pictures(project.split()) != before
    project.withdraw("Takeshi")
    assert "--replace" in datakit("export", project.split(), "--out", project.out).stderr


def test_other_files_in_the_folder_stay(project):
    project.export()
    (project.out / "LICENSE").write_text("mine")
    (project.out / ".git/refs").mkdir(parents=True)
    project.export("--replace", split="source")
    assert (project.out / "LICENSE").read_text() == "mine"
    assert (project.out / ".git/refs").is_dir()
    assert [folder.name for folder in (project.out / "data").iterdir()] == ["source-v1.0"]


@pytest.mark.parametrize("out", ["raw", "raw/export", "manifests", ".", "notes"])
def test_it_never_writes_over_other_things(project, datakit, out):
    (project.root / "notes").mkdir()
    (project.root / "notes/README.md").write_text("mine")
    before = contents(project.root)
    assert datakit("export", project.split(), "--out", out).exit_code == 2
    assert contents(project.root) == before


def test_a_leaky_split_is_refused_but_may_be_laid_out_on_request(project, datakit):
    project.run("split", project.samples, "--out", project.split("random"), "--leaky")
    export = ("export", project.split("random"), "--out", project.out)
    assert datakit(*export).exit_code == datakit(*export, "--format", "folders").exit_code == 1
    assert datakit(*export, "--allow-leaky").exit_code == 2
    assert not project.out.exists()
    project.run(*export, "--format", "folders", "--allow-leaky")
    assert len(list(project.out.rglob("*.jpg"))) == 30


def test_an_altered_version_is_refused(project, datakit):
    path = project.split() / "v1.0.parquet"
    table = pq.read_table(path)
    path.unlink()
    pq.write_table(table.slice(1), path)
    assert datakit("export", path, "--out", project.out).exit_code == 1
    assert not project.out.exists()


def test_a_changed_file_stops_it_and_the_earlier_export_stays(project, datakit):
    project.export()
    before = contents(project.out)
    Image.new("RGB", (8, 8)).save(project.raw / "Takeshi/Takeshi-B1.jpg")
    refused = datakit("export", project.split(), "--out", project.out)
    assert refused.exit_code != 0
    assert "Takeshi-B1.jpg" in refused.stderr
    assert contents(project.out) == before


def test_an_unfrozen_manifest_is_refused_with_the_next_step(project, datakit):
    refused = datakit("export", project.samples, "--out", project.out)
    assert refused.exit_code == 2
    assert "datakit split" in refused.stderr


def test_split_names_that_datasets_rejects_are_mended(project):
    sides = dict(zip(project.names, ["train", "train", "train", "test-unseen", "no"], strict=True))
    samples = read_manifest(project.samples)
    samples = samples.with_samples(
        samples.samples.with_columns(split=pl.col("signer_id").replace(sides))
    )
    splits.freeze(
        samples, project.split("by person"), splits.SplitSettings(by="signer_id", adopt=True)
    )
    project.export(split="by person")
    assert set(load(project.out, "by-person-v1.0")) == {"train", "test_unseen", "no"}


@pytest.mark.parametrize("with_images", [False, True])
def test_video_is_embedded_without_tags_or_sound(project, make_clip, with_images):
    images = read_manifest(project.samples)
    rows = images.samples.to_dicts() if with_images else []
    for seed, name in enumerate(project.names):
        data, path = make_clip(seed=seed, rotation=90), f"{name}/{name}.MP4"
        (project.raw / path).write_bytes(data)
        sha256 = hashlib.sha256(data).hexdigest()
        rows.append(
            {
                "sample_id": name,
                "path": path,
                "sha256": sha256,
                "label": "A",
                "label_index": 0,
                "signer_id": name,
            }
        )
    clips = images.with_samples(pl.DataFrame(rows))
    splits.freeze(clips, project.split("clips"), splits.SplitSettings(by="signer_id"))
    project.export(split="clips")
    assert b"Maryam" not in b"".join(contents(project.out).values())
    loaded = datasets.concatenate_datasets(list(load(project.out).values()))
    assert loaded.features["video"] == datasets.Video()
    assert ("image" in loaded.features) == with_images
    loaded = loaded.cast_column("video", datasets.Video(decode=False))
    videos = [row["video"] for row in loaded if row.get("image") is None]
    assert len(videos) == 5 == sum(row["video"] is not None for row in loaded)
    assert videos[0]["path"].endswith(".mp4")
    with av.open(io.BytesIO(videos[0]["bytes"])) as clip:
        assert len(clip.streams) == 1
        assert [frame.rotation for frame in clip.decode()] == [90] * 6


def test_a_video_that_is_too_large_gets_a_remedy(project, make_clip, datakit, monkeypatch):
    (raw := project.root / "videos").mkdir()
    for seed in range(2):
        (raw / f"{seed}.mp4").write_bytes(make_clip(seed=seed))
    (raw / "table.csv").write_text("file_name,label,signer_id\n0.mp4,x,1\n1.mp4,x,2\n")
    project.run("ingest", raw, "--out", project.samples)
    project.run("split", project.samples, "--out", project.split("clips"), "--folds", 2)
    monkeypatch.setattr("datakit.media.loading.MAX_FILE_BYTES", 100)
    refused = datakit("export", project.split("clips"), "--out", project.out, "--json")
    assert "into spans" in refused.json["error"]["remedy"]


def test_the_slovo_clip_is_exported_without_its_location(project, real_data, make_clip):
    raw = project.root / "videos"
    raw.mkdir()
    original = next((real_data / "slovo").glob("*.mp4")).read_bytes()
    (raw / "a.mp4").write_bytes(original)
    (raw / "b.mp4").write_bytes(make_clip())
    (raw / "table.csv").write_text("file_name,label,signer_id\na.mp4,x,1\nb.mp4,x,2\n")
    project.run("ingest", raw, "--out", project.samples)
    project.run("split", project.samples, "--out", project.split("clips"), "--folds", 2)

    def locations(*options):
        project.export(*options, split="clips")
        found = set()
        for cell in pl.read_parquet(project.out / "data/*/*.parquet")["video"]:
            with av.open(io.BytesIO(cell["bytes"])) as clip:
                found.add(clip.metadata.get("location"))
        return found - {None}

    assert not locations()
    assert locations("--keep-metadata")


def test_several_labels_no_label_and_nested_columns_load(project):
    manifest = read_manifest(project.samples)
    samples = manifest.samples.with_columns(
        label=None,
        labels=pl.when(pl.col("label") != "B").then(pl.concat_list("label", pl.lit("B"))),
        boxes=pl.concat_list(pl.struct(left=0.5, name="label")),
        kind=pl.col("gender").cast(pl.Categorical),
    )
    tagged = manifest.with_samples(samples).with_label_map(manifest.label_map)
    splits.freeze(tagged, project.split("tags"), splits.SplitSettings(by="signer_id"))
    project.export("--keep", "boxes,kind", split="tags")
    for test in (load(project.out)["test"], publish.load_split(project.split("tags"))["test"]):
        assert test.features["labels"] == datasets.List(datasets.ClassLabel(names=list("ABN")))
        found = {(row["boxes"][0]["name"], str(row["labels"]), row["kind"]) for row in test}
        expected = {"A": "[0, 1]", "B": "None", "N": "[2, 1]"}
        assert found == {(*pair, "nonbinary") for pair in expected.items()}


def test_memory_does_not_grow_with_the_media(project, monkeypatch):
    from datakit.publish.export import shards

    rows = [
        {"file_name": f"{n}.bmp", "label": "AB"[n % 2], "signer_id": n // 40} for n in range(200)
    ]
    for name in project.names:
        for path in (project.raw / name).iterdir():
            path.unlink()
    for seed, row in enumerate(rows):
        pixels = np.random.default_rng(seed).integers(0, 256, (400, 400), np.uint8)
        Image.fromarray(pixels).save(project.raw / row["file_name"])
    freeze_table(project, rows)
    monkeypatch.setattr(shards, "_GROUP_BYTES", 1_000_000)
    publish.export_dataset(project.split("other"), project.out)
    tracemalloc.start()
    publish.export_dataset(project.split("other"), project.out)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    files = [pq.read_metadata(path) for path in project.out.rglob("*.parquet")]
    assert max(f.row_group(n).num_rows for f in files for n in range(f.num_row_groups)) == 6
    assert peak < 200 * 400 * 400 / 4


@pytest.mark.filterwarnings("ignore:ConjunctiveGraph is deprecated", "ignore:The inplace keyword")
@pytest.mark.parametrize("megabytes", [300, 0.004])
def test_croissant_is_valid_and_reads_back(project, megabytes):
    answers = project.root / "answers.yaml"
    answers.write_text(
        "consent: Given in writing.\nlicence: mit\npublished: 2024-05-01\nmisuses: Spying\n"
    )
    settings = publish.ExportSettings(shard_megabytes=megabytes, keep=("gender",))
    result = publish.export_dataset(project.split(), project.out, settings, answers=answers)
    assert (len(result.record.config().shards) > 2) == (megabytes < 1)
    described = mlcroissant.Dataset(project.out / "croissant.json")
    assert described.metadata.ctx.is_v1_1()
    assert described.metadata.data_collection == "Given in writing."
    assert "Spying" in described.metadata.data_limitations
    assert described.metadata.data_social_impact is None
    names = [row["labels/name"] for row in described.records("labels")]
    read = sorted(
        (
            split,
            names[row[f"signer-v1.0_{split}/label"]],
            row[f"signer-v1.0_{split}/sample_id"].decode(),
            row[f"signer-v1.0_{split}/image"].size,
        )
        for split in ("train", "test")
        for row in described.records(f"signer-v1.0_{split}")
    )
    assert read == sorted(
        (split, "ABN"[row["label"]], row["sample_id"], (32, 24))
        for split, rows in load(project.out).items()
        for row in rows
    )


@pytest.mark.parametrize("name", ["massey", "sign-mnist"])
@pytest.mark.slow
def test_real_data_round_trips_through_load_dataset_and_audit(real_data, datakit, tmp_path, name):
    def run(*arguments):
        outcome = datakit(*arguments)
        assert outcome.exit_code == 0, outcome.stdout + outcome.stderr

    key = "signer_id" if name == "massey" else "phash"
    run("ingest", real_data / name, "--out", tmp_path / "m.parquet")
    run("split", tmp_path / "m.parquet", "--out", tmp_path / "split", "--by", key)
    run("export", tmp_path / "split", "--out", tmp_path / "out")
    if name == "massey":
        run("audit", tmp_path / "out", "--out", tmp_path / "back")
    else:
        # The audit's first step alone, as linking these rows takes a minute.
        run("ingest", tmp_path / "out", "--out", tmp_path / "back/manifest.parquet")
    frozen = splits.open_manifest(tmp_path / "split").usable().samples
    back = read_manifest(tmp_path / "back/manifest.parquet").samples
    facts = ["pixel_sha256", "label", "label_index", "split"]
    assert back.select(facts).sort(facts).equals(frozen.select(facts).sort(facts))
    loaded = load(tmp_path / "out")
    assert loaded.num_rows == dict(frozen["split"].value_counts().iter_rows())
    some = loaded["test"].select(range(100))
    assert set(describe_images(list(some["image"]))["pixel_sha256"]) <= set(
        frozen.filter(split="test")["pixel_sha256"]
    )
    assert json.loads((tmp_path / "out/export.json").read_text())["configs"][0]["keys"] == [key]


def test_a_layout_is_refused_only_for_a_leak_or_an_alteration(project, datakit):
    stored = thaw(read_manifest(project.split() / "v1.0.parquet"))
    keyless = stored.with_samples(stored.samples.drop(GROUP_KEYS))
    edited = keyless.with_samples(keyless.samples.with_columns(label_index=0))
    for name, each in {"keyless.parquet": keyless, "edited.parquet": edited}.items():
        write_manifest(each, name)
    options = ("--format", "csv", "--out", project.out)
    assert datakit("export", "edited.parquet", *options).exit_code == 1
    assert "unknown is not clean" in project.run("export", "keyless.parquet", *options).stdout


def test_a_version_that_crosses_under_todays_ids_is_not_exported(project, datakit):
    project.export()
    sides = project.sides()
    manifest = read_manifest(project.samples)
    corrected = pl.col("signer_id").replace(sides["test"][0], sides["train"][0])
    write_manifest(manifest.with_samples(manifest.samples.with_columns(corrected)), project.samples)
    refused = datakit("export", project.split(), "--out", "other")
    assert refused.exit_code == 1 and "as samples.parquet has them now" in refused.stderr
    # What was exported before can still be cleared of a withdrawn person.
    project.withdraw(sides["train"][1])
    assert project.export(split="source")["withdrawn"]["signer-v1.0"] == 6


def test_a_version_that_drops_a_key_unexplained_is_not_exported(project, datakit):
    weaker = ("split", project.samples, "--out", project.split(), "--by", "source_id", "--major", 2)
    project.run(*weaker)
    refused = datakit("export", project.split(), "--out", project.out)
    assert refused.exit_code == 1 and "no longer keeps signer_id disjoint" in refused.stderr
    project.run(*weaker, "--drop-key", "signer_id=Each device has one owner")
    assert project.export()["record"]["default"] == "signer-v2.1"
