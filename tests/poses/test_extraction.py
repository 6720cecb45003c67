import os
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from datakit import ingest, media, poses
from datakit.manifest.labels import LabelMap
from datakit.manifest.storage import read_manifest
from datakit.media.keypoints import HANDS, NOSE
from datakit.media.video.frames import Frame
from datakit.poses.extract import MediaPipe, extract_poses, interpolated, thinned
from datakit.poses.samples import attach_poses

# `make test` installs it there, if this Python has a wheel of it.
MEDIAPIPE = Path(
    os.environ.get("DATAKIT_MEDIAPIPE", Path(__file__).parents[2] / ".venv-mediapipe/bin/python")
)
needs_mediapipe = pytest.mark.skipif(not MEDIAPIPE.is_file(), reason="needs MediaPipe 0.10.21")

# Both of MediaPipe's APIs, as later releases report to Google and so must not run in a test.
# It finds a face in bright frames only, and always one hand.
STAND_IN = """
import runpy, sys
from types import SimpleNamespace as N

def part(count, x):
    return N(landmark=[N(x=x, y=0.5 + n / 100) for n in range(count)])

def model(process):
    return lambda **_: N(reset=lambda: None, process=process)

def body(pixels):
    print("chatter on stdout")
    return N(face_landmarks=pixels.mean() > 120, pose_landmarks=part(33, 0.5),
             left_hand_landmarks=part(21, 0.5), right_hand_landmarks=None)

def hands(pixels):
    side = N(classification=[N(label="Left")])
    return N(multi_hand_landmarks=[part(21, 0.25)], multi_handedness=[side])

solutions = N(holistic=N(Holistic=model(body)), hands=N(Hands=model(hands)))
sys.modules["mediapipe.python.solutions"] = solutions

def landmarker(find):
    def create(options):
        times = [-1]
        def detect_for_video(pixels, time):
            assert options.mode == "video" and time > times[-1]
            times.append(time)
            return find(pixels)
        return N(detect=find, detect_for_video=detect_for_video, close=lambda: None)
    return N(create_from_options=create)

def options(file, mode, **_):
    return N(file=file, mode=mode)

def task_body(pixels):
    return N(**{name: getattr(own, "landmark", own) for name, own in vars(body(pixels)).items()})

def task_hands(pixels):
    return N(hand_landmarks=[part(21, 0.25).landmark], handedness=[[N(category_name="Right")]])

vision = N(RunningMode=N(IMAGE="image", VIDEO="video"),
           HolisticLandmarkerOptions=options, HolisticLandmarker=landmarker(task_body),
           HandLandmarkerOptions=options, HandLandmarker=landmarker(task_hands))
sys.modules["mediapipe"] = N(tasks=N(BaseOptions=str, vision=vision), ImageFormat=N(SRGB=1),
                             Image=lambda _, pixels: pixels)
del sys.argv[:2]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


@pytest.fixture
def extract(datakit, videos, tmp_path):
    manifest = tmp_path / "m.parquet"
    datakit("ingest", videos, "--out", manifest)
    return lambda python, *more, folder=tmp_path / "keypoints": datakit(
        "poses", manifest, folder, "--out", manifest, "--mediapipe", python, *more, "--json"
    )


@pytest.fixture
def task(tmp_path):
    def option(network):
        with zipfile.ZipFile(tmp_path / f"{network}.task", "w") as bundle:
            bundle.writestr(f"{network}.tflite", "")
        return "--task", tmp_path / f"{network}.task"

    return option


def program(path, text):
    path.write_text(f"#!{sys.executable}\n{text}")
    path.chmod(0o755)
    return path


@pytest.mark.parametrize("tasks", [False, True])
def test_a_faceless_clip_gets_hands_alone_and_none_is_read_twice(extract, task, tmp_path, tasks):
    python = program(tmp_path / "python", STAND_IN)
    models = *task("hand_detector"), *task("hand_roi_refinement"), "--allow-metrics"
    counts = extract(python, *(models if tasks else ("--fps", "4"))).json
    assert (counts["extracted"], counts["without_shoulders"]) == (4, 2)
    bright, _, dark, _ = poses.read_poses(read_manifest(tmp_path / "m.parquet"))
    assert bright.points.shape == (6, 27, 2) and bright.fps == 10
    assert bright.points[0, HANDS["left"]][0].tolist() == [32, 16]
    assert dark.points[0, HANDS["right"]][0].tolist() == [16, 16]
    assert np.isnan(dark.points[:, :17]).all()
    next((tmp_path / "keypoints").iterdir()).unlink()
    assert extract(python).json["extracted"] == 1


def test_a_python_that_cannot_serve_is_explained(extract, videos, tmp_path):
    broken = program(tmp_path / "python", "import no_mediapipe")
    for python, cause in [(broken, "no_mediapipe"), (tmp_path / "absent", "no such program")]:
        error = extract(python).json["error"]
        assert cause in error["cause"] and "mediapipe==0.10.21" in error["remedy"]
    assert "only ever read" in extract(broken, folder=videos / "keypoints").json["error"]["cause"]


def test_tasks_start_only_with_consent_and_a_model_that_fits(extract, task, tmp_path):
    python = program(tmp_path / "python", f"open({str(tmp_path / 'started')!r}, 'w')")
    assert "--allow-metrics" in extract(python, *task("hand_detector")).json["error"]["remedy"]
    for models in (task("pose_detector"), ("--task", python), task("hand_detector") * 2):
        error = extract(python, *models, "--allow-metrics").json["error"]
        assert "holistic_landmarker.task" in error["remedy"]
    assert not (tmp_path / "started").exists()


def test_a_faceless_clip_waits_for_the_model_of_hands(extract, task, tmp_path):
    python = program(tmp_path / "python", STAND_IN)
    counts = extract(python, *task("hand_roi_refinement"), "--allow-metrics").json
    assert (counts["with_poses"], counts["without_face"]) == (2, 2)
    counts = extract(python, *task("hand_detector"), "--allow-metrics").json
    assert (counts["with_poses"], counts["extracted"]) == (4, 2)


def test_a_video_of_spelled_words_is_read_whole_and_once(videos, tmp_path):
    (videos / "words.csv").write_text(
        "path,start_frame,end_frame,label\nyes/ann.mp4,0,2,AB\nyes/ann.mp4,3,6,BCA\n"
    )
    manifest = ingest.read_dataset(videos)
    manifest = manifest.with_label_map(LabelMap(names=("a", "b", "c"), sequences=True))
    extract_poses(manifest, tmp_path / "poses", MediaPipe(program(tmp_path / "python", STAND_IN)))
    assert [len(np.load(file)) for file in (tmp_path / "poses").glob("*.npy")] == [6]
    words = poses.read_poses(attach_poses(manifest.usable(), tmp_path / "poses"))
    assert sorted(len(pose.points) for pose in words) == [2, 3]


@given(st.integers(1, 80), st.floats(1, 40))
def test_steady_motion_is_restored_from_any_rate(length, fps):
    path = np.arange(length, dtype=np.float32)[:, None, None] * np.ones((3, 2), np.float32)
    kept = list(thinned((Frame(n, n / 25, path[n]) for n in range(length)), fps))
    assert len(kept) <= length / 25 * fps + 2
    restored = interpolated({frame.number: frame.pixels for frame in kept})
    np.testing.assert_allclose(restored, path, atol=1e-4)


def test_a_hand_that_appears_between_two_read_frames_appears_half_way():
    points = interpolated({0: np.full((1, 2), np.nan), 5: np.ones((1, 2))})
    assert np.isnan(points[:, 0, 0]).tolist() == [True] * 3 + [False] * 3


@needs_mediapipe
def test_mediapipe_follows_a_portrait_across_the_frame(tmp_path):
    from skimage.data import astronaut

    frames = [astronaut()[:400, 40 - 10 * n : 440 - 10 * n] for n in range(5)]
    media.write_clip(tmp_path / "clip.mp4", frames, fps=10)
    manifest = ingest.read_dataset(tmp_path / "clip.mp4")
    extract_poses(manifest, tmp_path / "poses", MediaPipe(MEDIAPIPE, fps=5))
    (pose,) = poses.read_poses(attach_poses(manifest, tmp_path / "poses"))
    # Her nose is near (224, 126) in the photograph, and her face is 90 pixels wide.
    np.testing.assert_allclose(pose.points[0, NOSE], (224 - 40, 126), atol=15)
    np.testing.assert_allclose(np.diff(pose.points[:, NOSE], axis=0), [(10, 0)] * 4, atol=4)


@needs_mediapipe
def test_mediapipe_finds_a_real_signer(real_data, tmp_path):
    manifest = ingest.read_dataset(min((real_data / "wlasl").rglob("*.mp4")))
    extract_poses(manifest, tmp_path, MediaPipe(MEDIAPIPE))
    manifest = attach_poses(manifest, tmp_path)
    assert manifest.samples["shoulders_found"][0] > 0.9 and manifest.samples["hands_found"][0] > 0.3
    points = np.nanmean(poses.normalised(next(poses.read_poses(manifest)).points)[:, :5], axis=0)
    assert points[NOSE, 1] < -0.2 and points[3, 0] > 0.4
