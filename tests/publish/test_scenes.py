"""Inferred scenes group a person's samples, so an export must not give them away unasked."""

import json

import polars as pl
import pytest

from datakit import splits
from datakit.manifest import write_manifest
from datakit.manifest.storage import read_manifest


def freeze_by_scene(project, scene):
    """Freeze `scenes`, with a scene for each person and no signer ids."""
    manifest = read_manifest(project.samples)
    samples = manifest.samples.with_columns(
        scene_id=scene, signer_id=None, signer_basis=None, recording_id=None
    )
    manifest = write_manifest(manifest.with_samples(samples), project.samples)
    splits.freeze(manifest, project.split("scenes"), splits.SplitSettings(by="scene_id"))


@pytest.fixture
def scenes(project):
    freeze_by_scene(project, "scene-" + pl.min("sample_id").over("signer_id"))
    return project


def rows(project):
    return pl.read_parquet(project.out / "data/*/*.parquet")


def described(project):
    croissant = json.loads((project.out / "croissant.json").read_text())
    return (project.out / "README.md").read_text(), str(croissant)


@pytest.mark.parametrize("options", [(), ("--manifest-only",), ("--real-ids",)])
def test_no_published_column_groups_a_persons_samples(scenes, options):
    assert "scene_id" in scenes.export(*options, split="scenes")["columns_left_out"]
    published = rows(scenes)
    ids = [published[name].drop_nulls() for name in published.columns if name.endswith("_id")]
    assert all(column.is_unique().all() for column in ids) and "scene_id" not in published
    for text in described(scenes):
        assert "Inferred scenes are not published" in text and "scene-" not in text


@pytest.mark.parametrize("options", [(), ("--real-ids",)])
def test_kept_scenes_quote_no_sample_not_even_a_withdrawn_one(scenes, options):
    scenes.run("withdraw", scenes.samples, "--sample", "Maryam-A0")
    scenes.export("--keep", "scene_id,path", *options, split="scenes")
    published = rows(scenes).with_columns(person=pl.col("path").str.split("/").list.first())
    assert published.n_unique("scene_id") == published.n_unique(["scene_id", "person"]) == 5
    assert published["scene_id"].str.contains("^scene-[0-9a-f]{20}$").all()
    for text in described(scenes):
        assert "scene_id is inferred from pixels" in text and "as they are: path." in text


def test_the_datasheet_says_that_scenes_are_inferred_and_are_not_people(scenes):
    scenes.export(split="scenes")
    card, _ = described(scenes)
    assert "| scene_id | 5 | 30 | inferred from pixels" in card
    assert "| inferred scene_id |" in card
    supported, unsupported = card.split("Does not support claims about")
    assert "New scenes, which need not be new people: no scene is in two parts." in supported
    assert "New people: the signer is unknown" in unsupported


@pytest.mark.parametrize("keep", ["", "scene_id"])
def test_apply_advises_a_check_that_passes(scenes, keep):
    scenes.export("--manifest-only", f"--keep={keep}", split="scenes")
    advice = scenes.run("apply", scenes.out, scenes.raw, "--out", "theirs.parquet").stdout
    assert ("--by scene_id" in advice) == bool(keep)
    scenes.run(*advice.split("Next: datakit ")[1].split())
    assert read_manifest("theirs.parquet").has_inferred_scenes == bool(keep)


@pytest.mark.parametrize("prefix", ["kitchen ", "scene-000", None])
def test_a_datasets_own_scene_ids_stay_a_recorded_key(project, prefix):
    number = pl.col("signer_id").rank("dense")
    freeze_by_scene(project, prefix + number.cast(pl.String) if prefix else number)
    project.export(split="scenes")
    assert rows(project)["scene_id"].str.contains("^scene-[0-9a-f]{20}$").all()
    assert "inferred scene" not in described(project)[0].lower()
