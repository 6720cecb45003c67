"""Extract keypoints from clips with MediaPipe, which runs in an environment of its own."""

import subprocess
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from datakit import media
from datakit.errors import InputError
from datakit.manifest import Manifest
from datakit.media.keypoints import NOSE, Points
from datakit.media.video.clip import has_clips, is_clip, whole_videos
from datakit.media.video.frames import Frame
from datakit.runtime.files import atomic_path
from datakit.runtime.parallel import job_count
from datakit.runtime.progress_bars import progress

_WORKER = Path(__file__).with_name("mediapipe_worker.py")
_MAX_SIDE = 960
_ANSWER_BYTES = 75 * 2 * 4
_FACE_FRAMES = 3
# A worker takes seconds to start, and about 600 MB.
_MIN_CLIPS_PER_WORKER, _MAX_WORKERS = 8, 8
_SET_UP = (
    "Give MediaPipe an environment of its own: python -m venv mediapipe-env && "
    "mediapipe-env/bin/pip install mediapipe==0.10.21, then --mediapipe mediapipe-env/bin/python. "
    "That release needs Python 3.12 or older. A later one needs --task, which 0.10.21 does not."
)
# A .task file is a zip of networks, and these tell which task it serves.
_TASK_NETWORKS = {"body": "hand_roi_refinement.tflite", "hands": "hand_detector.tflite"}


@dataclass(frozen=True)
class MediaPipe:
    """The Python that has MediaPipe, its .task files if it needs any, and the rate to read at."""

    python: Path
    tasks: Sequence[Path] = ()
    allow_metrics: bool = False
    fps: float | None = None


class Extracted(NamedTuple):
    """How many clips got a file, and how many got none for want of a model of hands alone."""

    written: int = 0
    faceless: int = 0


def extract_poses(manifest: Manifest, folder: Path, mediapipe: MediaPipe) -> Extracted:
    """Write SHA256.npy for each usable clip that has none yet."""
    if not has_clips(manifest.samples):
        raise InputError("It has no clips.", remedy="Ingest videos.", file=manifest.file)
    if not mediapipe.python.is_file():
        raise InputError("There is no such program.", remedy=_SET_UP, file=mediapipe.python)
    tasks = _task_files(mediapipe)
    done = [path.stem for path in folder.glob("*.npy")]
    sha256 = pl.col("sha256")
    todo = manifest.usable().filter(is_clip())
    if manifest.label_map.sequences:
        # A detector of fingerspelling also reads the frames between the words.
        todo = todo.with_samples(whole_videos(todo.samples))
    todo = todo.filter(~sha256.is_in(done), sha256.is_first_distinct())
    if not len(todo):
        return Extracted()
    if not todo.samples["sha256"].str.contains("^[0-9a-f]{64}$").all():
        cause = "Its sha256 column, which names the keypoint files, holds other text."
        raise InputError(cause, remedy="Ingest the videos again.", file=manifest.file)
    workers = min(job_count(), _MAX_WORKERS, 1 + len(todo) // _MIN_CLIPS_PER_WORKER)
    shares = [todo.with_samples(todo.samples[first::workers]) for first in range(workers)]
    with (
        progress("Extracting poses", total=len(todo)) as advance,
        ThreadPoolExecutor(workers) as pool,
    ):
        written = sum(pool.map(partial(_extract_all, folder, mediapipe, tasks, advance), shares))
    if not written and not done:
        remedy = "Give --task hand_landmarker.task, which finds hands without a body."
        raise InputError("No clip shows a face.", remedy=remedy, file=manifest.file)
    return Extracted(written, len(todo) - written)


def _task_files(mediapipe: MediaPipe) -> dict[str, Path]:
    """Tell which .task file reads bodies and which hands, once the user has agreed to their use."""
    if mediapipe.tasks and not mediapipe.allow_metrics:
        raise InputError(
            "With --task, MediaPipe sends Google metrics on its use and speed, though no frames. "
            "It has no setting that stops this.",
            remedy="Read https://goo.gle/mediapipe-privacy and agree with --allow-metrics, or use "
            "MediaPipe 0.10.21 without --task.",
        )
    files: dict[str, Path] = {}
    for file in mediapipe.tasks:
        try:
            with zipfile.ZipFile(file) as bundle:
                networks = bundle.namelist()
        except zipfile.BadZipFile:
            networks = []
        kind = next((kind for kind, own in _TASK_NETWORKS.items() if own in networks), None)
        if kind is None or kind in files:
            raise InputError(
                f"It is a second model of {kind}." if kind else "It is no model that datakit uses.",
                remedy="Give MediaPipe's holistic_landmarker.task, hand_landmarker.task, or both.",
                file=file,
            )
        files[kind] = file
    return files


def _extract_all(
    folder: Path,
    mediapipe: MediaPipe,
    tasks: dict[str, Path],
    advance: Callable[[int], None],
    todo: Manifest,
) -> int:
    # -I, or this package's modules and PYTHONPATH would shadow the environment's.
    command = [str(mediapipe.python.absolute()), "-I", str(_WORKER)]
    command += [f"{kind}={file}" for kind, file in tasks.items()]
    pipe, written = subprocess.PIPE, 0
    with tempfile.TemporaryFile() as log:
        try:
            with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=log) as worker:
                for name, clip in zip(todo.samples["sha256"], media.read_clips(todo), strict=True):
                    if model := _model_for(worker, clip, [*(tasks or _TASK_NETWORKS)]):
                        frames = media.read_frames(clip, max_side=_MAX_SIDE)
                        points = interpolated(_ask(worker, model, thinned(frames, mediapipe.fps)))
                        with atomic_path(folder / f"{name}.npy") as draft:
                            np.save(draft, points)
                        written += 1
                    advance(1)
        except BrokenPipeError as error:
            log.seek(0)
            cause = f"MediaPipe stopped: {_last_error(log.read().decode(errors='replace'))}"
            raise InputError(cause, remedy=_SET_UP, file=mediapipe.python) from error
    return written


def _last_error(log: str) -> str:
    """Find the line that says why a worker ended, among the notes that MediaPipe logs after it."""
    lines = log.strip().splitlines() or ["it gave no reason"]
    return next((line for line in reversed(lines) if "Error: " in line), lines[-1])


def _model_for(
    worker: "subprocess.Popen[bytes]", clip: media.Clip, models: Sequence[str]
) -> str | None:
    # Holistic finds hands through the body. Shown hands alone, it invents a body and misses them.
    if "body" in models:
        for pixels in media.sample_frames(clip, _FACE_FRAMES, max_side=_MAX_SIDE):
            if not np.isnan(_ask(worker, "face", [Frame(0, 0, pixels)])[0][NOSE]).all():
                return "body"
    return "hands" if "hands" in models else None


def _ask(
    worker: "subprocess.Popen[bytes]", model: str, frames: Iterable[Frame]
) -> dict[int, Points]:
    """Have a model read the frames as one clip, and return their points by frame number."""
    assert worker.stdin and worker.stdout
    worker.stdin.write(f"{model}\n".encode())
    found = {}
    for number, time, pixels in frames:
        worker.stdin.write(b"%d %d %d\n" % (*pixels.shape[:2], 1000 * time) + pixels.tobytes())
        worker.stdin.flush()
        if len(answer := worker.stdout.read(_ANSWER_BYTES)) < _ANSWER_BYTES:
            raise BrokenPipeError
        found[number] = np.frombuffer(answer, "<f4").reshape(75, 2)
    return found


def thinned(frames: Iterable[Frame], fps: float | None) -> Iterator[Frame]:
    """Keep the first frame of every 1/fps seconds, and the last frame. Without `fps`, keep all."""
    period, skipped = -1, None
    for frame in frames:
        own = int(frame.time * fps + 1e-6) if fps else frame.number
        skipped = frame if own == period else None
        if skipped is None:
            yield frame
        period = own
    if skipped is not None:
        yield skipped


def interpolated(found: dict[int, Points]) -> Points:
    """Give every frame its points, from those of some frames by their numbers.

    A point moves in a straight line. If it was found at one end only, the nearer end decides.
    """
    points = np.stack([*found.values()])
    at = np.interp(np.arange(max(found) + 1), [*found], np.arange(len(found)))
    before, after = points[np.floor(at).astype(int)], points[np.ceil(at).astype(int)]
    share = (at % 1).astype(np.float32)[:, None, None]
    between = before + share * (after - before)
    nearer = np.where(share <= 0.5, before, after)
    return np.asarray(np.where(np.isnan(between), nearer, between))
