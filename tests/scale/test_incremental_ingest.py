import os
import shutil

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from datakit import media
from datakit.media import describing
from datakit.media.video import describing as describing_clips
from datakit.runtime import cache
from datakit.runtime.cache import Cache


@pytest.fixture
def decoded(monkeypatch):
    """The names of the files that are decoded."""
    names, describe = [], describing._describe_members

    def spy(extracts, members):
        names.extend(os.path.basename(member.path) for member in members)  # noqa: PTH119
        return describe(extracts, members)

    monkeypatch.setattr(describing, "_describe_members", spy)
    return names


def segments(folder):
    return sorted((folder / ".datakit" / "cache").rglob("*.arrow"))


def test_only_new_files_are_decoded_and_the_manifest_is_as_from_scratch(
    tmp_path, draw, ingested, decoded
):
    data, out = draw(tmp_path / "data", range(30)), tmp_path / "out" / "m.parquet"
    ingested(data, out)
    draw(data, [30, 35])
    (data / "a" / "0.png").unlink()
    (data / "a" / "1.png").rename(data / "b" / "moved.png")
    (data / "a" / "broken.png").write_bytes(b"no image")
    decoded.clear()
    ingested(data, out)
    assert sorted(decoded) == ["30.png", "35.png", "broken.png"]
    ingested(data, tmp_path / "fresh" / "m.parquet")
    assert out.read_bytes() == (tmp_path / "fresh" / "m.parquet").read_bytes()


def test_a_change_that_keeps_size_and_time_is_seen(tmp_path, draw, ingested):
    data, out = draw(tmp_path / "data", range(10), suffix="bmp"), tmp_path / "out" / "m.parquet"
    file = data / "a" / "0.bmp"
    before, status = ingested(data, out).samples, file.stat()
    file.write_bytes(file.read_bytes()[:-64] + bytes(64))
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    after = ingested(data, out).samples
    assert after.filter(after["pixel_sha256"] != before["pixel_sha256"])["path"].to_list() == [
        "a/0.bmp"
    ]


def test_an_interrupted_run_resumes(tmp_path, draw, ingested, decoded, monkeypatch):
    data, out = draw(tmp_path / "data", range(20)), tmp_path / "out" / "m.parquet"
    monkeypatch.setattr(describing, "_BATCH_FILES", 4)
    monkeypatch.setattr(cache, "_SECONDS_BETWEEN_WRITES", -1)
    describe = describing._describe_members

    def stopping(extracts, members):
        if len(decoded) == 12:
            # All that a killed process would leave.
            shutil.copytree(out.parent, tmp_path / "killed")
            raise KeyboardInterrupt
        return describe(extracts, members)

    with monkeypatch.context() as patch, pytest.raises(AssertionError):
        patch.setattr(describing, "_describe_members", stopping)
        ingested(data, out)
    decoded.clear()
    resumed = ingested(data, tmp_path / "killed" / "m.parquet")
    assert len(decoded) == 8
    assert resumed.samples.equals(ingested(data, tmp_path / "fresh" / "m.parquet").samples)


@pytest.mark.parametrize("mishap", ["deleted", "altered", "cut short", "new code", "off"])
def test_a_cache_that_cannot_be_trusted_is_not_used(
    tmp_path, draw, ingested, decoded, monkeypatch, mishap
):
    data, out = draw(tmp_path / "data", range(10)), tmp_path / "out" / "m.parquet"
    first = ingested(data, out).samples
    (segment,) = segments(out.parent)
    stored = segment.read_bytes()
    if mishap == "deleted":
        shutil.rmtree(out.parent / ".datakit" / "cache")
    elif mishap == "altered":
        assert first["phash"][0].encode() in stored
        segment.write_bytes(stored.replace(first["phash"][0].encode(), b"0" * 16))
    elif mishap == "cut short":
        segment.write_bytes(stored[:100])
    elif mishap == "new code":
        monkeypatch.setattr(cache, "code_version", lambda *modules: "0" * 16)
    else:
        monkeypatch.setenv("DATAKIT_CACHE", "off")
    decoded.clear()
    assert ingested(data, out).samples.equals(first)
    assert len(decoded) == 10
    assert len(segments(out.parent)) == 1


def test_a_cache_that_cannot_be_written_stops_nothing(tmp_path, draw, ingested, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("DATAKIT_CACHE", str(tmp_path / "file"))
    assert len(ingested(draw(tmp_path / "data", range(10)), tmp_path / "out" / "m.parquet")) == 10


def test_only_changed_tables_are_read_again(tmp_path, ingested, monkeypatch):
    def write(name, seed):
        pixels = np.random.default_rng(seed).integers(256, size=(6, 784))
        table = pl.DataFrame(pixels, schema=[f"pixel{n + 1}" for n in range(784)])
        table.insert_column(0, pl.Series("label", [0, 1] * 3)).write_csv(data / name)

    data, out, read = tmp_path / "data", tmp_path / "out" / "m.parquet", []
    data.mkdir()
    write("train.csv", 0)
    write("test.csv", 1)
    ingested(data, out)
    write("test.csv", 2)
    describe = describing._describe_table
    monkeypatch.setattr(
        describing, "_describe_table", lambda s, n: read.append(n) or describe(s, n)
    )
    ingested(data, out)
    assert read == ["test.csv"]
    ingested(data, tmp_path / "fresh" / "m.parquet")
    assert out.read_bytes() == (tmp_path / "fresh" / "m.parquet").read_bytes()


def test_only_new_clips_are_decoded(tmp_path, ingested, monkeypatch):
    def write(number):
        frames = np.random.default_rng(number).integers(256, size=(3, 32, 32, 3), dtype=np.uint8)
        (data / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        media.write_clip(data / "ab"[number % 2] / f"{number}.mp4", frames, fps=5)

    data, out, read = tmp_path / "data", tmp_path / "out" / "m.parquet", []
    for number in range(4):
        write(number)
    ingested(data, out)
    write(4)
    describe = describing_clips._describe
    monkeypatch.setattr(
        describing_clips,
        "_describe",
        lambda clip, *rest: read.append(clip.video.name) or describe(clip, *rest),
    )
    ingested(data, out)
    assert read == ["a/4.mp4"]
    ingested(data, tmp_path / "fresh" / "m.parquet")
    assert out.read_bytes() == (tmp_path / "fresh" / "m.parquet").read_bytes()


@given(runs=st.lists(st.lists(st.integers(0, 12), max_size=10), min_size=2, max_size=3))
def test_a_memo_holds_exactly_what_the_last_run_needed(tmp_path_factory, runs):
    folder, held = tmp_path_factory.mktemp("memo"), set()
    for run in runs:
        memo, keys, recalled = Cache(folder, "0" * 16), pl.Series(run, dtype=pl.Int64), set()
        for positions, rows in memo.recall(keys):
            assert rows["square"].to_list() == [run[at] ** 2 for at in positions]
            recalled |= set(positions)
        assert recalled == {at for at, key in enumerate(run) if key in held}
        new = keys.filter(~keys.is_in(list(held)))
        memo.keep(new, pl.DataFrame({"square": new * new}))
        memo.tidy()
        held = set(run)


def test_a_pipeline_stage_remembers_though_dvc_deletes_its_output(
    tmp_path, draw, datakit, decoded, monkeypatch
):
    data, project = draw(tmp_path / "signs", range(10)), tmp_path / "project"
    assert datakit("init", project, "--data", data).exit_code == 0
    monkeypatch.chdir(project)
    assert datakit("stage", "ingest").exit_code == 0
    shutil.rmtree(project / "data" / "ingested")
    draw(data, [10])
    decoded.clear()
    assert datakit("stage", "ingest").exit_code == 0
    assert decoded == ["10.png"]
