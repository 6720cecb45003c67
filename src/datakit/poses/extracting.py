"""Keypoints from clips, by MediaPipe in an environment of its own."""

import subprocess
import tempfile
from pathlib import Path
from typing import IO

import numpy as np
import polars as pl

from datakit import media
from datakit.errors import InputError
from datakit.manifest import Manifest
from datakit.poses.skeleton import Points
from datakit.runtime import atomic_path, progress

_WORKER = Path(__file__).with_name("mediapipe_worker.py")
_MAX_SIDE = 960
_ANSWER_BYTES = 75 * 2 * 4
_SET_UP = (
    "MediaPipe needs NumPy 1, so give it an environment of its own: "
    "python -m venv mediapipe-env && mediapipe-env/bin/pip install mediapipe==0.10.21, "
    "then --mediapipe mediapipe-env/bin/python."
)


def extract_poses(manifest: Manifest, folder: Path, *, python: Path) -> int:
    """Write SHA256.npy for each usable clip that has none yet, and return how many were written."""
    if not media.has_clips(manifest.samples):
        raise InputError("It has no clips.", remedy="Ingest videos.", file=manifest.file)
    if not python.is_file():
        raise InputError("There is no such program.", remedy=_SET_UP, file=python)
    done = [path.stem for path in folder.glob("*.npy")]
    sha256 = pl.col("sha256")
    todo = manifest.usable().filter(media.is_clip(), ~sha256.is_in(done))
    todo = todo.filter(sha256.is_first_distinct())
    if not len(todo):
        return 0
    with tempfile.TemporaryFile() as log:
        pipe = subprocess.PIPE
        # -I, or this package's modules and PYTHONPATH would shadow the environment's.
        command = [python, "-I", _WORKER]
        try:
            with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=log) as worker:
                assert worker.stdin and worker.stdout
                _extract_all(todo, folder, worker.stdin, worker.stdout)
        except BrokenPipeError as error:
            log.seek(0)
            last = log.read().decode(errors="replace").strip().rpartition("\n")[2]
            raise InputError(f"MediaPipe stopped: {last}", remedy=_SET_UP, file=python) from error
    return len(todo)


def _extract_all(todo: Manifest, folder: Path, frames: IO[bytes], answers: IO[bytes]) -> None:
    with progress("Extracting poses", total=len(todo)) as advance:
        for sha256, clip in zip(todo.samples["sha256"], media.read_clips(todo), strict=True):
            points = _extract(clip, b"body\n", frames, answers)
            # Holistic finds hands through the body, so it finds none in a clip of hands alone.
            if np.isnan(points[:, 0]).mean() > 0.5:
                points = _extract(clip, b"hands\n", frames, answers)
            with atomic_path(folder / f"{sha256}.npy") as draft:
                np.save(draft, points)
            advance(1)


def _extract(clip: media.Clip, model: bytes, frames: IO[bytes], answers: IO[bytes]) -> Points:
    frames.write(model)
    found = []
    for frame in media.read_frames(clip, max_side=_MAX_SIDE):
        frames.write(b"%d %d\n" % frame.pixels.shape[:2] + frame.pixels.tobytes())
        frames.flush()
        found.append(answers.read(_ANSWER_BYTES))
        if len(found[-1]) < _ANSWER_BYTES:
            raise BrokenPipeError
    return np.frombuffer(b"".join(found), "<f4").reshape(-1, 75, 2)
