import shutil
from pathlib import Path

import polars as pl
import pytest

from datakit import InputError
from datakit.manifest.storage import read_manifest
from datakit.project.demo import DemoSettings, draw_demo
from datakit.project.params import read_params

REPOSITORY = Path(__file__).parents[2]


def test_init_replaces_nothing(datakit, tmp_path):
    (tmp_path / ".gitignore").write_bytes(b"# caf\xe9\nsecrets.txt")
    assert "real paths and ids" in datakit("init", tmp_path).stdout
    params = tmp_path / "params.yaml"
    params.write_text(params.read_text().replace("dataset: demo", "dataset: mine"))
    written = datakit("init", tmp_path, "--json").json["written"]
    assert [Path(path).name for path in written] == ["decisions.txt", "mine.answers.yaml"]
    assert read_params(tmp_path).dataset == "mine"
    assert {b"caf\xe9", b"secrets.txt", b"/data/?*"} <= set(
        (tmp_path / ".gitignore").read_bytes().split()
    )


@pytest.mark.parametrize("name", ["My photos (2)", "My photos (2).zip"])
def test_init_takes_your_own_data(datakit, tmp_path, monkeypatch, name):
    draw_demo(tmp_path / name, DemoSettings(signers=2, letters=2, bursts=1))
    project = tmp_path / "project"
    assert datakit("init", project, "--data", tmp_path / name).exit_code == 0
    assert [path.name for path in (project / "manifests").iterdir()] == ["My-photos-2"]
    assert read_params(project).demo == {}
    assert datakit("init", project, "--data", tmp_path / name).exit_code == 2
    # As in a clone, or after the data has moved.
    (tmp_path / "moved").mkdir()
    moved, params = (tmp_path / name).rename(tmp_path / "moved" / name), read_params(project)
    assert datakit("init", project, "--data", moved).exit_code == 0
    assert read_params(project) == params
    monkeypatch.chdir(project)
    assert "24 samples" in datakit("stage", "ingest").stdout


@pytest.mark.parametrize("name", ["photos", "photos.zip"])
def test_init_needs_no_right_to_make_links(datakit, tmp_path, monkeypatch, name):
    def refuse(*_, **__):
        raise OSError(22, "A required privilege is not held by the client")

    draw_demo(tmp_path / name, DemoSettings(signers=2, letters=2, bursts=1))
    project = tmp_path / "project"
    assert datakit("init", tmp_path / "clone", "--data", tmp_path / name).exit_code == 0
    shutil.move(tmp_path / "clone/data", tmp_path / "not-in-git")
    monkeypatch.setattr(Path, "symlink_to", refuse)
    for folder in (project, tmp_path / "clone"):
        assert datakit("init", folder, "--data", tmp_path / name).exit_code == 0
        assert (read_params(folder).dataset, read_params(folder).raw) == (
            "photos",
            Path("..", name),
        )
    moved = (tmp_path / name).rename(tmp_path / "not-in-git" / name)
    assert datakit("init", project, "--data", moved).exit_code == 0
    monkeypatch.chdir(project)
    assert "24 samples" in datakit("stage", "ingest").stdout


def test_init_writes_nothing_into_the_data(datakit, tmp_path):
    assert datakit("init", tmp_path / "project", "--data", tmp_path).exit_code == 2
    assert datakit("init", tmp_path / "project", "--data", tmp_path / "absent").exit_code == 2
    assert list(tmp_path.iterdir()) == []
    (tmp_path / "data/raw").mkdir(parents=True)
    assert "would write into" in datakit("init", tmp_path, "--data", tmp_path / "data").stderr
    assert datakit("init", tmp_path, "--data", tmp_path / "data/raw").exit_code == 0
    assert list((tmp_path / "data/raw").iterdir()) == []


def test_init_leaves_another_pipeline_alone(datakit, tmp_path):
    (tmp_path / "dvc.yaml").write_text("stages: {}")
    assert datakit("init", tmp_path).exit_code == 2
    assert [path.name for path in tmp_path.iterdir()] == ["dvc.yaml"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("augment: {copys: 2}", "augment.copys: no such setting"),
        ("splits: {a: {folds: 1}}", "splits.a.folds"),
        ("splits: {'a; b': {}}", "only letters"),
        ("trace: {sources: photos}", "'photos' is not among"),
        ("analyses: {a: {}}", "exactly one"),
        ("dataset: again", "duplicate key"),
        ("link:\n\trule: align", "not valid YAML"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, text, message):
    (tmp_path / "params.yaml").write_text(f"dataset: d\nraw: data/raw\n{text}\n")
    with pytest.raises(InputError, match=message) as caught:
        read_params(tmp_path)
    assert caught.value.file.endswith("params.yaml")


@pytest.mark.parametrize("study", sorted((REPOSITORY / "studies").glob("*/params.yaml")), ids=str)
def test_each_study_has_valid_settings(study):
    params = read_params(study.parent)
    if params.splits:
        assert study.with_name("dvc.yaml").read_text() == (REPOSITORY / "dvc.yaml").read_text()


def test_preparing_the_real_photographs(datakit, real_data, tmp_path, monkeypatch):
    params = (REPOSITORY / "studies/sign-mnist-sources/params.yaml").read_text()
    (tmp_path / "params.yaml").write_text(params)
    (tmp_path / "data").mkdir()
    (tmp_path / "data/raw").symlink_to(real_data / "sign-mnist-sources")
    monkeypatch.chdir(tmp_path)
    assert datakit("stage", "prepare", "controlled").exit_code == 0
    assert datakit("stage", "ingest").exit_code == 0
    samples = read_manifest("data/ingested/controlled.parquet").samples
    counts = samples.select(pl.col("sample_id", "source_id", "signer_id", "label").n_unique())
    assert counts.row(0) == (10_080, 1_680, 7, 24)
    assert samples["parent_id"].count() == samples["transform"].count() == 8_400
    assert samples["width", "height"].unique().rows() == [(28, 28)]
