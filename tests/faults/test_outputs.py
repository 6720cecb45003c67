"""Outputs under real kills, runs at once, and places that cannot be replaced."""

import errno
import io
import os
import shutil
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from datakit import InputError, publish
from datakit.publish.export.record import read_record
from datakit.runtime.files import atomic_folder, atomic_path, write_text

KILLED_BETWEEN_RENAMES = """
import os, pathlib, signal, sys
from datakit.runtime.files import atomic_folder
rename = pathlib.Path.replace
pathlib.Path.replace = lambda *paths: rename(*paths) and os.kill(os.getpid(), signal.SIGKILL)
with atomic_folder(pathlib.Path(sys.argv[1])) as draft:
    (draft / "new").touch()
"""


@pytest.fixture
def out(tmp_path):
    write_text(tmp_path / "out/old", "kept")
    return tmp_path / "out"


def names(folder):
    return sorted(path.name for path in folder.rglob("*"))


def test_a_folder_that_a_kill_left_aside_comes_back(out):
    assert subprocess.run([sys.executable, "-c", KILLED_BETWEEN_RENAMES, out]).returncode == -9
    assert not out.exists()
    with pytest.raises(RuntimeError), atomic_folder(out):
        raise RuntimeError
    assert names(out.parent) == ["old", "out"]


@pytest.mark.parametrize("failure", [KeyboardInterrupt, PermissionError])
@pytest.mark.parametrize("failing", ["out", "draft"])
def test_a_failure_at_either_rename_keeps_the_old_folder(out, monkeypatch, failure, failing):
    def rename(source, target, original=Path.replace):
        if source.name == failing:
            raise failure
        return original(source, target)

    monkeypatch.setattr(Path, "replace", rename)
    with pytest.raises(failure), atomic_folder(out) as draft:
        (draft / "new").touch()
    assert names(out.parent) == ["old", "out"]


def test_writers_of_one_output_take_turns(out):
    def add(number):
        with atomic_folder(out) as draft:
            shutil.copytree(out, draft, dirs_exist_ok=True)
            (draft / str(number)).touch()

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(add, range(30)))
    assert names(out.parent) == sorted(["old", "out", *map(str, range(30))])


def test_two_exports_at_once_keep_both_configs_under_one_key(project):
    project.finish(f"split {project.samples} --out {project.split}-folds --by signer_id --folds 2")
    shutil.rmtree(project.root / ".datakit")
    (project.root / "pseudonyms.json").unlink()
    schemes = [project.root / f"{project.split}{suffix}" for suffix in ("", "-folds")]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda scheme: publish.export_dataset(scheme, project.root / "new"), schemes))
    assert len(read_record(project.root / "new").configs) == 2
    assert (project.root / ".datakit/pseudonym.key").stat().st_mode & 0o077 == 0


def test_the_current_folder_is_not_replaced_under_its_shell(out, monkeypatch):
    monkeypatch.chdir(out)
    with pytest.raises(InputError, match="current folder"), atomic_folder(Path()):
        pass


def test_a_pipe_is_not_replaced_by_a_file(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(InputError, match="pipe"), atomic_path(tmp_path / "pipe"):
        pass


@pytest.mark.parametrize("out", ["12:30/m.parquet", "~m.parquet", f"{'long' * 60}.parquet"])
def test_an_output_may_have_any_name(project, out):
    project.finish(f"ingest raw --out {out}")
    project.finish(f"split {out} --by signer_id --out 'new [1]'")


def test_an_audit_replaces_no_file_of_the_users(project):
    write_text(project.root / "notes/split.csv", "mine")
    assert "split.csv" in project.run("audit raw --out notes").stderr
    assert names(project.root / "notes") == ["split.csv"]


def test_a_full_temporary_folder_is_not_taken_for_a_damaged_clip(datakit, tmp_path, monkeypatch):
    av, clip = pytest.importorskip("av"), io.BytesIO()
    with av.open(clip, "w", "mp4") as container:
        stream = container.add_stream("libx264", rate=5, width=16, height=16)
        frame = av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8), format="rgb24")
        container.mux([*stream.encode(frame), *stream.encode()])
    with zipfile.ZipFile(tmp_path / "clips.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for label in "ab":
            archive.writestr(f"{label}/1.mp4", clip.getvalue())

    def full(*arguments):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr("tempfile.SpooledTemporaryFile.write", full)
    outcome = datakit("ingest", tmp_path / "clips.zip", "--out", tmp_path / "m.parquet")
    assert outcome.exit_code == 2
    assert "TMPDIR" in outcome.stderr


def test_a_label_that_the_console_cannot_show_is_spelt_out(tmp_path):
    (tmp_path / "Я.csv").write_text("id,label\n1,a\n")
    command = [sys.executable, "-m", "datakit", "ingest", "Я.csv", "--out", "Я.parquet"]
    legacy = os.environ | {"PYTHONIOENCODING": "cp1252"}
    printed = subprocess.run(command, cwd=tmp_path, env=legacy, capture_output=True, check=True)
    assert rb"\u042f.parquet" in printed.stdout


@pytest.mark.parametrize("exists", [False, True])
def test_elan_files_that_a_killed_run_began_do_not_stop_the_next(tmp_path, exists):
    from datakit.fingerspelling import elan

    def copying(*_):
        shutil.copytree(tmp_path / "whole", tmp_path / "killed", dirs_exist_ok=True)

    spans = {"input": "", "span_start": 0, "span_end": 5, "fps": 25.0}
    rows = pl.DataFrame({"path": ["a.npy", "b/c.npy"], **spans})
    (tmp_path / ("whole/elan" if exists else "whole")).mkdir(parents=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(elan, "_annotate", copying)
        elan.write_elan(rows, tmp_path / "whole/elan", model="m")
    written = elan.write_elan(rows, tmp_path / "killed/elan", model="m")
    assert sorted((tmp_path / "killed").rglob("*.eaf")) == written
