import shutil
from itertools import islice

import numpy as np
import polars as pl
import pytest

from datakit import baselines, evaluation, ingest, media
from datakit.baselines import ClipFrames, ModelSettings, WindowSettings
from datakit.baselines.video.jitter import JitteredFrames, jittered
from datakit.baselines.windows import camera_frames, slide
from datakit.errors import InputError
from datakit.evaluation.analyses.evaluate import write_evaluation
from datakit.manifest import write_manifest

NAMES = ["down", "up"]
FPS = 5


@pytest.fixture(scope="module")
def folder(tmp_path_factory, motions):
    """Clips, a model that `evaluate` saved, and a video of four falls and four rises in turn."""
    folder = tmp_path_factory.mktemp("clips")
    for split, (clips, labels) in {"train": motions(12), "test": motions(2, seed=1)}.items():
        for number, (clip, label) in enumerate(zip(clips, labels, strict=True)):
            media.write_clip(folder / f"data/{split}/{NAMES[label]}/{number}.mp4", clip, fps=FPS)
    manifest = write_manifest(ingest.read_dataset(folder / "data"), folder / "samples.parquet")
    model = ModelSettings(pretrained=False, frames=4, frame_size=32)
    settings = evaluation.EvaluateSettings(models=("frozen-tiny",), model=model, save_models=True)
    write_evaluation(evaluation.evaluate(manifest, settings), folder / "scores")
    shutil.copy(folder / "scores/models/frozen-tiny.safetensors", folder / "model")
    clips, _ = motions(4, seed=2)
    media.write_clip(folder / "long.mp4", np.concatenate(clips[[0, 4, 1, 5, 2, 6, 3, 7]]), fps=FPS)
    return folder


@pytest.fixture(scope="module")
def saved(folder):
    return baselines.load_model(folder / "model")


def test_a_clip_a_folder_and_a_manifest_repeat_what_evaluate_said(datakit, folder):
    inputs = folder / "data/test/up/2.mp4", folder / "data", folder / "samples.parquet"
    rows = pl.DataFrame(datakit("predict", folder / "model", *inputs, "--json").json["predictions"])
    assert rows["prediction"][0] == "up"
    both = pl.read_parquet(folder / "scores/predictions.parquet").join(rows, on="sample_id")
    assert len(both) == 8
    assert both["prediction_right"].to_list() == both["label"].to_list()
    np.testing.assert_allclose(both["probability"], both["confidence"], atol=1e-3)


def test_a_long_video_in_a_folder_is_listed_and_gets_no_label(saved, folder, tmp_path):
    shutil.copy(folder / "long.mp4", tmp_path)
    shutil.copy(folder / "data/test/up/2.mp4", tmp_path)
    result = baselines.predict_files(saved, [tmp_path])
    assert result.rows["path"].to_list() == ["2.mp4"]
    assert [(entry.name, entry.reason[:11]) for entry in result.not_read] == [
        ("long.mp4", "lasts 6.4 s")
    ]


def test_a_window_finds_each_motion_in_a_long_video(datakit, folder, tmp_path):
    arguments = "predict", folder / "model", folder / "long.mp4"
    lines = datakit(*arguments, "--stride", 0.8).stdout.splitlines()
    assert [line.split("\t")[2] for line in lines] == NAMES * 4
    assert lines[1].split("\t")[1] == "0.80-1.60"
    assert datakit(*arguments, "--sliding", "--out", tmp_path / "p.csv").exit_code == 0
    windows = pl.read_csv(tmp_path / "p.csv")
    np.testing.assert_allclose(windows["start"], np.arange(29) / FPS)
    assert windows["prediction"].gather_every(4).to_list() == NAMES * 4


def test_the_end_of_a_video_is_seen_and_a_doubtful_window_gets_no_label(saved, folder):
    def windows(**asked):
        return list(
            baselines.slide_over_video(saved, f"{folder}/long.mp4", WindowSettings(**asked))
        )

    assert [window.end for window in windows(stride=5)] == [0.8, 5.8, 6.4]
    assert [(window.start, window.end) for window in windows(window=60)] == [(0, 6.4)]
    doubted = windows(min_probability=0.9)
    assert {window.prediction for window in doubted} == {None, *NAMES}
    assert all((window.prediction is None) == (window.probability < 0.9) for window in doubted)


def test_a_source_that_runs_ahead_is_answered_at_its_newest_frame(saved, folder):
    frames = media.read_frames(folder / "long.mp4")
    bursts = [list(islice(frames, count)) for count in (4, 20, 8)]
    found = [(window.end, window.prediction) for window in slide(saved, bursts)]
    assert found == [(0.8, "down"), (4.8, "up"), (6.4, "up")]


def test_the_capture_gives_every_frame_in_rgb_and_within_the_size(tmp_path):
    red = np.broadcast_to(np.uint8([250, 0, 0]), (6, 32, 64, 3))
    media.write_clip(tmp_path / "red.mp4", red.copy(), fps=FPS)
    arrivals = camera_frames(str(tmp_path / "red.mp4"), max_side=32)
    frames = [frame for arrived in arrivals for frame in arrived]
    assert [frame.number for frame in frames] == list(range(6))
    np.testing.assert_allclose(frames[-1].pixels, red[0, :16, :32], atol=8)
    with pytest.raises(InputError, match="gives no picture"):
        next(camera_frames(str(tmp_path / "unplugged.mp4"), max_side=32))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("long.mp4", "Add --sliding"),
        ("data --sliding", "not a video file"),
        ("long.mp4 --window 0", "window"),
        ("long.mp4 --seconds 3", "limits a camera"),
        ("long.mp4 --camera 0", "not both"),
        ("", "Files or a camera"),
    ],
)
def test_bad_usage_is_explained(datakit, folder, monkeypatch, arguments, cause):
    monkeypatch.chdir(folder)
    result = datakit("predict", "model", *arguments.split())
    assert result.exit_code == 2
    assert cause in result.stderr


def test_clips_are_decoded_once_for_each_way_of_sampling(folder, tmp_path):
    data = shutil.copytree(folder / "data/test", tmp_path / "data")
    manifest = write_manifest(ingest.read_dataset(data), tmp_path / "samples.parquet")
    whole = np.asarray(ClipFrames(4, 32).load(manifest)[0])
    signs = manifest.with_samples(manifest.samples.with_columns(sign_start=2, sign_end=4))
    sign = ClipFrames(4, 32).load(signs)[0]
    np.testing.assert_array_equal(sign, whole[[2, 2, 3, 3]])
    assert sign.seconds == pytest.approx(2 / FPS)
    shutil.rmtree(data)
    np.testing.assert_array_equal(ClipFrames(4, 32).load(manifest)[0], whole)
    with pytest.raises(InputError):
        ClipFrames(2, 32).load(manifest)


def test_jitter_draws_each_frame_from_its_own_half_of_the_clip(folder):
    manifest, random = ingest.read_dataset(folder / "data/test"), np.random.default_rng(0)
    every = np.asarray(ClipFrames(4, 32).load(manifest)[3])
    clip = JitteredFrames(2, 32).load(manifest)[3]
    np.testing.assert_array_equal(clip, every[[1, 3]])
    drawn = np.array([jittered(clip, random) for _ in range(40)], int)
    errors = abs(drawn[:, :, None] - every).mean(axis=(3, 4, 5))
    assert set(map(tuple, errors.argmin(axis=2).tolist())) == {(0, 2), (0, 3), (1, 2), (1, 3)}
    assert errors.min(axis=2).max() < 2


def test_tsm_crops_frames_that_have_the_detail_of_its_square(tmp_path):
    stripes = np.tile(np.repeat(np.array([0, 255], np.uint8), 2), (4, 72, 32))
    media.write_clip(tmp_path / "a/wide.mp4", stripes, fps=FPS)
    model = baselines.make_model("tsm-tiny", ModelSettings(frame_size=56, frames=2))
    (clip,) = model.inputs.load(ingest.read_dataset(tmp_path))
    frames = jittered(clip, np.random.default_rng(0))
    assert frames.shape == (2, 72, 128, 3) and frames.std() > 120


def test_the_cache_can_be_off_and_mends_itself(folder, tmp_path, monkeypatch):
    manifest = write_manifest(ingest.read_dataset(folder / "data/test"), tmp_path / "m.parquet")
    with monkeypatch.context() as changed:
        changed.setenv("DATAKIT_CACHE", "off")
        expected = np.asarray(ClipFrames(4, 32).load(manifest)[0])
    assert not list(tmp_path.rglob("*.npy"))
    (outdated := tmp_path / ".datakit/cache/decoded-clips-0").mkdir(parents=True)
    clip = ClipFrames(4, 32).load(manifest)[0]
    assert not outdated.exists()
    clip.source.write_bytes(clip.source.read_bytes()[:200])
    with pytest.raises(InputError, match="cache was damaged"):
        np.asarray(clip)
    np.testing.assert_array_equal(ClipFrames(4, 32).load(manifest)[0], expected)


def test_clips_without_a_hash_share_no_frames(folder, tmp_path):
    manifest = write_manifest(ingest.read_dataset(folder / "data/test"), tmp_path / "m.parquet")
    known = pl.when(pl.int_range(pl.len()) > 1).then("sha256")
    unhashed = manifest.with_samples(manifest.samples.with_columns(sha256=known))
    first, second, *_ = ClipFrames(4, 32).load(unhashed)
    assert not np.array_equal(first, second)
