"""The template's pipeline, under the real DVC and git."""

import json
import os
import re
import shutil
import signal

import pyarrow.parquet as pq
import pytest

VERSION = "manifests/demo/splits/signer/v1.0.parquet"


@pytest.fixture(scope="module")
def finished(new_project, tmp_path_factory):
    project = new_project(tmp_path_factory.mktemp("finished"))
    project.run("dvc repro && git add -A && git commit -qm first")
    return project


@pytest.fixture
def project(finished, tmp_path):
    return type(finished)(shutil.copytree(finished.folder, tmp_path / "copy"))


def stages_run(printed):
    """Besides `watch`, which always runs."""
    return set(re.findall(r"Running stage '(\w+)", printed)) - {"watch"}


def test_the_leak_is_there_to_be_found(finished, datakit):
    splits = datakit("results", finished.folder, "--json").json["splits"]
    scores = {name: split["scores"]["knn"]["macro_f1"] for name, split in splits.items()}
    assert scores["random"] > scores["signer"] + 0.2
    versions = finished.folder / "manifests/demo/splits"
    assert datakit("check", versions / "random").exit_code == 1
    assert datakit("check", versions / "signer").exit_code == 0
    assert "signer" in (finished.folder / "datasheets/demo.md").read_text()


def test_scores_of_another_version_are_not_shown(project, datakit):
    folder = project.folder / "manifests/demo"
    datakit("split", folder / "samples.parquet", "--out", folder / "splits/signer", "--major", 2)
    result = datakit("results", project.folder)
    assert result.exit_code == 2 and "not the scores of the newest version" in result.stderr


def test_dvc_shows_the_metrics_and_plots(project):
    assert "knn.macro_f1" in project.run("dvc metrics show")
    plots = json.loads(project.run("dvc plots show --json"))
    assert any(name.endswith("signer/confusion/knn.csv") for name in plots["data"])


def test_a_second_run_does_nothing_and_leaves_git_clean(finished):
    assert stages_run(finished.run("dvc repro")) == set()
    assert finished.run("git status --porcelain") == ""


def test_a_model_setting_or_its_code_reruns_only_evaluation_and_the_datasheet(project):
    code = "from sklearn.dummy import DummyClassifier as Any\ndef make(): return Any(strategy={!r})"
    (project.folder / "mine.py").write_text(code.format("prior"))
    project.set(evaluate={"models": ["mine:make"], "model": {"size": 8}})
    assert stages_run(project.run("dvc repro")) == {"evaluate", "datasheet"}
    scores = project.folder / "results/scores/signer/metrics.json"
    before = scores.read_text()
    (project.folder / "mine.py").write_text(code.format("stratified"))
    assert stages_run(project.run("dvc repro evaluate@signer")) == {"evaluate"}
    assert scores.read_text() != before


def test_a_clone_rebuilds_the_same_bytes(finished, tmp_path):
    clone = finished.clone(tmp_path / "clone")
    assert "ingest" in stages_run(clone.run("dvc repro"))
    assert clone.run("git status --porcelain") == ""


def test_a_clone_pulls_what_is_large_and_has_the_versions_from_git(project, tmp_path):
    project.run(f"dvc remote add -d store '{tmp_path / 'remote'}' && dvc push && git commit -qam r")
    clone = project.clone(tmp_path / "clone")
    assert (clone.folder / VERSION).read_bytes() == (project.folder / VERSION).read_bytes()
    assert not (clone.folder / "data").exists()
    assert stages_run(clone.run("dvc pull && dvc repro")) == {"curate", "augment"}
    assert clone.run("git status --porcelain") == ""
    clone.run("datakit evaluate data/augmented/signer/samples.parquet --model knn")


def test_an_edited_version_stops_the_run_before_training(project):
    table = pq.read_table(project.folder / VERSION)
    pq.write_table(table.slice(1), project.folder / VERSION)
    printed = project.run("dvc repro", succeeds=False)
    assert "v1.0.parquet" in printed
    assert "evaluate" not in stages_run(printed)


def test_a_failed_expectation_stops_the_run_before_training(project):
    wide = {
        "type": "expect_column_values_to_be_between",
        "kwargs": {"column": "width", "min_value": 99},
    }
    project.set(check={"expectations": [wide]})
    assert stages_run(project.run("dvc repro", succeeds=False)) == {"check"}


def test_a_killed_run_loses_no_version_and_the_next_one_finishes(project):
    frozen = (project.folder / VERSION).read_bytes()
    project.set(demo={"demo": {"signers": 5, "letters": 4, "bursts": 1}})
    # exec, or DVC would find its own unreaped process still holding the lock.
    with project.start("exec dvc repro") as process:
        next(line for line in process.stdout if "stage freeze signer" in line)
        os.killpg(process.pid, signal.SIGKILL)
    assert (project.folder / VERSION).read_bytes() == frozen
    project.run("dvc repro")
    assert (project.folder / VERSION).read_bytes() == frozen
    assert (project.folder / VERSION).with_name("v1.1.parquet").is_file()


def test_a_new_link_to_a_folder_is_ingested_and_so_is_a_change_behind_it(
    new_project, demo_folder, tmp_path
):
    project = new_project(tmp_path / "project")
    project.set(dataset="mine", raw="data/raw", demo={})
    shutil.copytree(demo_folder / "test", project.folder / "data/raw/test")
    project.run("dvc repro ingest")
    linked = shutil.copytree(demo_folder / "train", tmp_path / "elsewhere")
    (project.folder / "data/raw/train").symlink_to(linked)
    assert stages_run(project.run("dvc repro ingest")) == {"ingest"}
    next(linked.rglob("*.png")).unlink()
    assert stages_run(project.run("dvc repro ingest")) == {"ingest"}
