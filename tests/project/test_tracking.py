"""Raw data under DVC, a first run on few people, shared derivatives, releases and upgrades."""

import shutil
import subprocess
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import polars as pl
import pytest
from ruamel.yaml import YAML

from datakit import open_manifest
from datakit.project import template
from datakit.project.demo import DemoSettings, draw_demo
from datakit.project.params import read_params
from datakit.publish.export.record import read_record
from datakit.runtime.parsing import read_yaml

REPOSITORY = Path(__file__).parents[2]
SPLIT = "manifests/photos/splits/grouped"


def files(folder):
    found = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in found}


def set_params(**sections):
    path = Path("params.yaml")
    YAML().dump({**YAML().load(path), **sections}, path)


def draw(path, signers=4):
    draw_demo(Path(path), DemoSettings(signers=signers, letters=2, bursts=1, takes=1, copies=0))


@pytest.fixture
def photos(tmp_path, monkeypatch):
    """A folder and a zip of one dataset. `dvc add` is slow to start, so the walkthrough runs it."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(template, "add_to_dvc", lambda directory: directory / "data/raw.dvc")
    draw("photos")
    draw("photos.zip")
    return files("photos")


@pytest.fixture
def address(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("data", ["photos", "photos.zip", "{web}/photos.zip?a=b/c", "{uri}/photos"])
def test_a_folder_an_archive_and_a_url_give_the_same_files(datakit, photos, address, data):
    data = data.format(web=address, uri=Path.cwd().as_uri())
    assert datakit("init", "project", "--data", data, "--track").exit_code == 0
    params = read_params(Path("project"))
    assert (params.dataset, params.raw) == ("photos", Path("data/raw"))
    assert files("project/data/raw") == photos and not Path("project/data/raw").is_symlink()


@pytest.mark.parametrize("data", ["photos", "photos.zip"])
def test_linked_data_is_tracked_where_it_was_and_the_original_stays(datakit, photos, data):
    archive = Path("photos.zip").read_bytes()
    datakit("init", "project", "--data", data)
    params = read_params(Path("project"))
    for _ in range(2):
        assert datakit("init", "project", "--track").exit_code == 0
    assert read_params(Path("project")) == params and not ("project" / params.raw).is_symlink()
    assert files("project/data/raw") == (photos if data == "photos" else {data: archive})
    assert (files("photos"), Path("photos.zip").read_bytes()) == (photos, archive)


def test_tracking_replaces_no_data_and_makes_no_partial_copy(datakit, photos):
    Path("mine/data/raw").mkdir(parents=True)
    Path("mine/data/raw/only.png").write_text("mine")
    assert "already there" in datakit("init", "mine", "--data", "photos", "--track").stderr
    assert files("mine") == {"data/raw/only.png": b"mine"}
    with zipfile.ZipFile("photos.zip", "a") as archive:
        archive.writestr("../outside.png", "")
    assert "cannot be copied" in datakit("init", "new", "--data", "photos.zip", "--track").stderr
    assert "no data to track" in datakit("init", "new", "--track").stderr
    assert (
        "Add --track" in datakit("init", "new", "--data", Path("photos").absolute().as_uri()).stderr
    )
    assert not Path("new").exists()


def test_data_that_a_stage_writes_is_not_tracked(datakit, photos):
    datakit("init")
    set_params(raw="data/crops.zip", prepare={"crops": {"raw": "photos"}})
    draw("data/crops.zip")
    assert "A stage writes" in datakit("init", "--track").stderr


def test_a_clone_is_told_how_to_get_its_data(datakit, photos, monkeypatch):
    datakit("init", "project", "--data", "photos")
    monkeypatch.chdir("project")
    Path("data/raw").unlink()
    assert "datakit init --data PATH" in datakit("stage", "watch").stderr
    Path("data/raw.dvc").touch()
    assert "dvc pull" in datakit("stage", "watch").stdout
    assert "dvc pull" in datakit("init", "--data", "../photos").stderr


def test_an_upgrade_keeps_the_maintainers_stages_and_lets_git_see_tracked_data(datakit, photos):
    datakit("init")
    today = read_yaml(Path("dvc.yaml"))
    pipeline = read_yaml(Path(__file__).parent / "dvc-0.2.0.yaml")
    pipeline["stages"]["augment"]["do"]["deps"].append("mine.py")
    pipeline["stages"]["export"], pipeline["vars"] = {"cmd": "make mine"}, ["mine.yaml"]
    YAML().dump(pipeline, Path("dvc.yaml"))
    Path(".gitignore").write_text("/data/\nsecrets.txt\n")
    assert [bool(datakit("init", "--json").json["written"]) for _ in range(2)] == [True, False]
    upgraded = read_yaml(Path("dvc.yaml"))
    assert all(upgraded["stages"][n] == pipeline["stages"][n] for n in ("augment", "export"))
    assert "export-release" in upgraded["stages"]
    assert all(upgraded["stages"][n] == today["stages"][n] for n in ("prepare", "curate"))
    assert upgraded["stages"]["curate"]["outs"] == [{"data/curated": {"cache": False}}]
    assert upgraded["vars"] == ["mine.yaml", {"releases": {}}]
    paths = ["data/raw", "data/raw.dvc", "dvc_plots/index.html", "secrets.txt"]
    ignored = subprocess.check_output(["git", "check-ignore", *paths], text=True).split()
    assert {*paths} - {*ignored} == {"data/raw.dvc"}


@pytest.fixture(scope="module")
def first_run(datakit, tmp_path_factory):
    """A project on four people, with the splits that `init` writes."""
    root = tmp_path_factory.mktemp("first")
    draw(root / "data/raw")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(root)
        datakit("init", "--data", "data/raw")
        set_params(dataset="photos", link={"rule": "dct:0"})
        for stage in ("ingest", "link", "freeze grouped", "freeze random", "augment"):
            assert datakit("stage", *stage.split()).exit_code == 0
    return root


@pytest.fixture
def project(first_run, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(first_run, tmp_path / "project"))


def grow(datakit):
    draw("data/raw", signers=6)
    for stage in ("ingest", "link", "freeze grouped"):
        assert datakit("stage", *stage.split()).exit_code == 0


def test_automatic_folds_suit_the_data_and_keep_their_number(datakit, project):
    assert open_manifest(SPLIT).samples["split"].n_unique() == 4
    grow(datakit)
    assert open_manifest(f"{SPLIT}/v1.1.parquet").samples["split"].n_unique() == 4
    set_params(splits={"grouped": {"folds": "auto", "major": 2}, "seven": {"folds": 7}})
    for _ in range(2):
        assert datakit("stage", "freeze", "grouped").exit_code == 0
    assert open_manifest(SPLIT).samples["split"].n_unique() == 5
    assert "7 independent groups" in datakit("stage", "freeze", "seven").stderr


@pytest.mark.parametrize(
    "hook", read_yaml(REPOSITORY / ".pre-commit-hooks.yaml"), ids=lambda hook: hook["id"]
)
def test_the_hooks_accept_a_new_project(datakit, project, hook):
    subprocess.run(["git", "add", "-A"], check=True)
    changed = Path().glob("manifests/*/splits/*/v*.parquet") if "files" in hook else ()
    assert datakit(*hook["entry"].split()[1:], *hook["args"], *changed).exit_code == 0


def test_splits_share_the_derivatives_that_each_would_make_alone(datakit, project):
    [archive] = Path("data").rglob("*.zip")
    with zipfile.ZipFile(archive) as stored:
        assert len(stored.namelist()) == 8
    for split in ("grouped", "random"):
        datakit(
            "augment",
            Path(SPLIT).with_name(split),
            "--out",
            "alone.parquet",
            "--params",
            "params.yaml:augment",
        )
        shared = open_manifest(f"data/augmented/{split}/samples.parquet")
        assert shared.samples.equals(open_manifest("alone.parquet").samples)
        assert shared.media_path("derived").samefile(archive)


def test_the_shared_derivatives_are_erased_for_a_sample_that_one_split_trains_on(datakit, project):
    tested = open_manifest(Path(SPLIT).with_name("random")).samples.filter(split="test")
    command = ("withdraw", SPLIT, "--sample", tested["sample_id"][0], "--json")
    assert not datakit(*command).json["undecided"]
    assert datakit(*command, "--erase").json["verified"] and not list(Path("data").rglob("*.zip"))


def test_a_release_follows_params_alone(datakit, project):
    def release(**settings):
        set_params(releases={"hub": settings})
        outcome = datakit("stage", "export", "hub")
        return outcome.stderr or read_record(Path("exports/hub"))

    grow(datakit)
    first = release(splits="grouped/v1.0", keep=["path"], manifest_only=True)
    assert [config.name for config in first.configs] == ["grouped-v1.0"]
    assert first.settings.manifest_only and first.settings.keep == ("path",)
    second = release()
    assert [config.name for config in second.configs] == ["grouped-v1.1"]
    assert not (second.settings.manifest_only or second.settings.keep)
    assert "'gruoped', which is not frozen" in release(splits=["gruoped"])
    assert "releases.hub.repository" in datakit("push", "exports/hub").stderr
    # An export that cannot be renewed must not pass for current.
    Path(".datakit/pseudonym.key").unlink()
    assert "Restore the key" in release()


def test_an_old_version_is_exported_after_its_files_were_renamed(datakit, project):
    def export(out):
        outcome = datakit("export", f"{SPLIT}/v1.0.parquet", "--out", out)
        return outcome.stderr or read_record(Path(out)).fingerprint

    before = export("exports/before")
    first, second = open_manifest(SPLIT).samples.select(pl.col("path").head(2))["path"]
    Path("data/raw", first).rename("data/raw/renamed.png")
    assert export("exports/after") == before
    Path("data/raw", second).unlink()
    assert f"lacks 1 file of the manifest: {second}" in export("exports/never")


def test_data_that_a_pipeline_in_a_subfolder_writes_may_be_absent(datakit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("photos").mkdir()
    assert datakit("init", "mine", "--data", "photos").exit_code == 0
    monkeypatch.chdir("mine")
    Path("data/raw").unlink()
    assert "data is missing" in datakit("stage", "watch").stderr
    Path("fetch").mkdir()
    Path("fetch/dvc.yaml").write_text("stages: {get: {cmd: sh get.sh, outs: [../data/raw]}}")
    assert datakit("stage", "watch").exit_code == 0
