"""What DVC cannot see in the raw data, and the step from the demo to one's own data."""

import shutil
from contextlib import chdir
from pathlib import Path

import pytest
from PIL import Image

from datakit.project.params import read_params
from datakit.runtime.parsing import read_yaml


@pytest.fixture
def watch(datakit, new_project, tmp_path, monkeypatch):
    """Enters a project, and returns a function that names the lists that differ from last time."""
    project = new_project(tmp_path / "project")
    dataset = {"raw": "data/raw"}
    project.set(dataset="mine", **dataset, others={"more": dataset}, prepare={"small": dataset})
    monkeypatch.chdir(project.folder)
    for label in "ab":
        Path("data/raw", label).mkdir(parents=True)
        Image.new("L", (8, 8), ord(label)).save(f"data/raw/{label}/1.png")

    def changed(**sections):
        project.set(**sections)
        before = files("data/watched")
        assert datakit("stage", "watch").exit_code == 0
        return {path.stem for path, now in files("data/watched").items() if now != before.get(path)}

    changed()
    return changed


@pytest.mark.parametrize("hidden", [None, "link", "project"])
def test_data_that_dvc_cannot_see_is_watched(watch, tmp_path, hidden):
    readers = {"ingest", "ingest-other.more", "prepare.small"} if hidden else set()
    if hidden == "link":
        Path("data/raw/a").symlink_to(Path("data/raw/a").rename(tmp_path / "far"))
        (tmp_path / "far/loop").symlink_to(tmp_path / "far")
    if hidden == "project":
        Path("data/raw/a/.dvc").mkdir()
    assert watch() == readers
    Path("data/raw/a/1.png").touch()
    assert watch() == set()
    Image.new("L", (8, 8), 1).save("data/raw/a/1.png")
    assert watch() == readers


def test_a_link_to_another_folder_of_the_data_is_watched(watch):
    for name in "0z":
        Path("data/raw", name).symlink_to("a")
        assert "ingest" in watch()


def test_a_models_code_and_weights_are_watched_without_being_run(watch):
    sources = {
        "nets/__init__.py": "raise SystemExit",
        "nets/small.py": "import numpy, datakit.baselines\nfrom .parts.layers import block",
        "nets/parts/layers.py": "def block():\n    from helpers import *",
        "helpers.py": "import nets.small",
        "weights.safetensors": "1",
        "unrelated.py": "",
    }
    Path("nets/parts").mkdir(parents=True)
    for name, text in sources.items():
        Path(name).write_text(text)
    fitting = {"models": ["nets.small:make"], "model": {"pretrained": "weights.safetensors"}}
    users = {"evaluate", "analyse.mine"}
    assert watch(evaluate=fitting, analyses={"mine": {"ladder": fitting}}) == users
    assert len(Path("data/watched/evaluate.txt").read_text().splitlines()) == len(sources)
    for name, text in sources.items():
        Path(name).write_text(f"{text}\n# Edited")
        assert watch() == (set() if name == "unrelated.py" else users), name


@pytest.mark.parametrize("command", ["init", "stage ingest"])
def test_a_pipeline_from_0_2_0_gains_the_watch_stage(datakit, watch, command):
    today = read_yaml(Path("dvc.yaml"))
    stored = (Path(__file__).parent / "dvc-0.2.0.yaml").read_text() + "# Mine\n"
    Path("dvc.yaml").write_text(stored)
    assert ["dvc.yaml" in datakit(*command.split()).stdout for _ in range(2)] == [True, False]
    upgraded = read_yaml(Path("dvc.yaml"))
    assert all(upgraded["stages"][name] == today["stages"][name] for name in ("watch", "ingest"))
    assert (upgraded == today) == (command == "init")
    assert "# Mine\n" in Path("dvc.yaml").read_text()


def test_results_say_when_a_pipeline_from_0_2_0_cannot_see_its_data(datakit, watch, tmp_path):
    watch(splits={})
    shutil.copy(Path(__file__).parent / "dvc-0.2.0.yaml", "dvc.yaml")
    assert not datakit("results").stderr
    Path("data/raw/a").symlink_to(Path("data/raw/a").rename(tmp_path / "far"))
    with chdir(tmp_path):
        assert "Run `datakit init`" in datakit("results", "project").stderr
    assert datakit("init").exit_code == 0
    assert not datakit("results").stderr


@pytest.fixture(scope="module")
def toured(new_project, datakit, tmp_path_factory):
    project = new_project(tmp_path_factory.mktemp("toured"))
    project.set(demo={"demo": {"signers": 2, "letters": 2, "bursts": 1}}, link={"rule": "dct:0"})
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(project.folder)
        for stage in ("demo demo", "ingest", "link", "freeze signer", "augment signer"):
            assert datakit("stage", *stage.split()).exit_code == 0
    return project


@pytest.fixture
def project(toured, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(toured.folder, tmp_path / "copy"))
    shutil.unpack_archive("data/demo.zip", "data/raw")
    return type(toured)(Path.cwd())


def files(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize(("folder", "name"), [("mine", "mine"), ("demo", "my-demo")])
def test_other_data_takes_the_demos_place(datakit, project, folder, name):
    before = files("manifests/demo")
    assert "demo is not used" not in datakit("stage", "ingest").stdout
    assert datakit("init", "--data", shutil.move("data/raw", f"../{folder}")).exit_code == 0
    params = read_params()
    assert (params.dataset, params.demo, list(params.splits)) == (name, {}, ["random", "signer"])
    assert "demo is not used" in datakit("stage", "ingest").stdout
    assert files("manifests/demo") == before


def test_the_demo_is_not_published_with_your_own_data(datakit, project):
    project.set(dataset="mine", raw="data/raw", splits={"people": {"folds": 2}})
    before = files("manifests/demo")
    Path("data/augmented/signer/notes.txt").touch()
    for stage in ("ingest", "link", "freeze people", "augment people", "check"):
        assert datakit("stage", *stage.split()).exit_code == 0
    exported = datakit("export", ".", "--out", "exports/mine", "--json").json["record"]
    assert [config["name"] for config in exported["configs"]] == ["people-v1.0"]
    assert datakit("datasheet", "--json").json["path"] == "datasheets/mine.md"
    assert [path.name for path in files("data/augmented/signer")] == ["notes.txt"]
    assert files("manifests/demo") == before


def test_a_renamed_dataset_is_not_dealt_afresh_unasked(datakit, project):
    project.set(dataset="mine", raw="data/raw")
    for stage in ("ingest", "link", "freeze signer"):
        assert datakit("stage", *stage.split()).exit_code == 0
    project.set(dataset="renamed")
    assert "made afresh" in datakit("stage", "ingest").stderr
    assert datakit("init").exit_code == datakit("stage", "ingest").exit_code == 0
