"""What the practice page asks its server."""

import threading
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import polars as pl
from flask import Blueprint, Response, abort, request
from pydantic import Field, FiniteFloat, Json
from werkzeug.exceptions import NotFound

from datakit import media
from datakit.browser.pictures import playable, read_clip
from datakit.browser.practice.examples import Examples
from datakit.browser.practice.progress import Progress
from datakit.browser.practice.recogniser import Recogniser
from datakit.browser.practice.settings import PracticeSettings
from datakit.browser.practice.watching import Watcher
from datakit.evaluation.output import file_stems
from datakit.manifest import Manifest
from datakit.media import Frame
from datakit.media.decoding import encode_png
from datakit.media.video.clip import has_clips
from datakit.runtime.files import local_folder
from datakit.runtime.paths import project_root
from datakit.runtime.settings import Settings
from datakit.splits.versions.withdrawals import find_withdrawals

PAGE = "practice.html"
_RGBA = 4
# The browser shrinks a picture only this far. The rest is done as it was in training.
_OVERSAMPLING = 4
_MOST_STREAMS = 4
_SHOWN_SIDE = 480


class _Arrival(Settings):
    """The query of some frames. `stream` changes whenever the page starts another source."""

    stream: str
    times: Json[Annotated[list[FiniteFloat], Field(min_length=1)]]
    left_handed: bool = False
    forgiving: bool = False


class _Turn(Settings):
    letter: str
    is_right: bool


class _Choice(Settings):
    among: list[str] = Field(min_length=1)


def practice_routes(recogniser: Recogniser, settings: PracticeSettings) -> Blueprint:
    """Make the page's routes. Fails at once if the file of progress cannot be read."""
    routes = Blueprint("practice", __name__)
    current = _heeding_withdrawals(recogniser)
    size = frame_size(recogniser)
    _add_course(routes, current, size)
    _add_camera(routes, current, size, settings.hold)
    _add_progress(routes, recogniser.course.letters, settings.progress or _own_file(recogniser))
    return routes


def _heeding_withdrawals(recogniser: Recogniser) -> Callable[[], Recogniser]:
    """Give the recogniser, made anew as at a start if someone has withdrawn since."""
    lock = threading.Lock()

    def current() -> Recogniser:
        nonlocal recogniser
        with lock:
            course = recogniser.course
            if find_withdrawals(course.manifest_path) != course.withdrawals:
                recogniser = Recogniser(course.reopen())
            return recogniser

    return current


def frame_size(recogniser: Recogniser) -> tuple[int, int]:
    """The width and height of the frames to send, shaped as the training samples are."""
    shape = recogniser.examples.samples.select((pl.col("width") / pl.col("height")).median())
    aspect, side = shape.item() or 1, recogniser.inputs.max_side
    if not recogniser.reads_clips:
        side = min(side, _OVERSAMPLING * recogniser.course.saved.model.size)
    return max(round(side * min(aspect, 1)), 1), max(round(side / max(aspect, 1)), 1)


def _add_course(
    routes: Blueprint, current: Callable[[], Recogniser], size: tuple[int, int]
) -> None:
    examples_of = lru_cache(1)(Examples)

    def chosen() -> dict[str, Manifest]:
        examples, letter = examples_of(current()), request.args["letter"]
        return {"templates": examples.templates(letter), "attempts": examples.attempts(letter)}

    @routes.get("/api/course")
    def describe() -> dict[str, Any]:
        recogniser = current()
        course = recogniser.course
        return {
            "dataset": course.taught.info.name,
            "model": course.saved.name,
            "letters": course.letters,
            "reads_clips": recogniser.reads_clips,
            "frame_size": size,
            "calibration": recogniser.summary(),
        }

    @routes.get("/api/examples")
    def list_examples() -> dict[str, Any]:
        return {
            kind: [
                {"id": sample["sample_id"].item(), "is_clip": has_clips(sample)}
                for sample in examples.samples.iter_slices(1)
            ]
            for kind, examples in chosen().items()
        }

    @routes.get("/api/example")
    def show_example() -> Response:
        for examples in chosen().values():
            if len(sample := examples.filter(pl.col("sample_id") == request.args["id"])):
                return _as_file(sample)
        raise NotFound("This sample is not an example of the letter.")


def _as_file(sample: Manifest) -> Response:
    """Encode afresh, which any browser can show and which leaves the file's metadata behind."""
    if not has_clips(sample.samples):
        picture = next(media.read_images(sample, max_side=_SHOWN_SIDE))
        return Response(encode_png(np.asarray(picture)), mimetype="image/png")
    sign, fps = read_clip(sample, 0).sign_part(), sample.samples["fps"].item()
    return Response(playable(sign, fps, side=_SHOWN_SIDE), mimetype="video/mp4")


def _add_camera(
    routes: Blueprint, current: Callable[[], Recogniser], size: tuple[int, int], hold: float | None
) -> None:
    (width, height), lock = size, threading.Lock()
    watcher_of = lru_cache(_MOST_STREAMS)(lambda recogniser, stream: Watcher(recogniser, hold=hold))

    @routes.post("/api/frames")
    def read_frames() -> dict[str, Any]:
        arrival = _Arrival.model_validate(request.args.to_dict())
        data, count = np.frombuffer(request.get_data(), np.uint8), len(arrival.times)
        if len(data) != count * height * width * _RGBA:
            abort(400, f"Each frame must be {width} by {height} pixels of RGBA.")
        pixels = data.reshape(count, height, width, _RGBA)[..., :3]
        frames = [Frame(n, time, pixels[n]) for n, time in enumerate(arrival.times)]
        with lock:
            watcher = watcher_of(current(), arrival.stream)
            reading, accepted = watcher.see(
                frames, left_handed=arrival.left_handed, forgiving=arrival.forgiving
            )
        return {**vars(reading), "held": watcher.steadiness.held, "accepted": accepted}


def _own_file(recogniser: Recogniser) -> Path:
    folder, name = recogniser.course.manifest_path.parent, recogniser.course.taught.info.name
    stem = file_stems([name])[name]
    return local_folder(project_root(folder) or folder) / "practice" / f"{stem}.json"


def _add_progress(routes: Blueprint, letters: tuple[str, ...], file: Path) -> None:
    Progress.read(file)
    lock = threading.Lock()

    @routes.get("/api/progress")
    def show_progress() -> dict[str, Any]:
        return Progress.read(file).model_dump()

    @routes.post("/api/turn")
    def record_turn() -> dict[str, Any]:
        turn = _Turn.model_validate(request.get_json())
        if turn.letter not in letters:
            abort(400, "The model has no such letter.")
        with lock:
            progress = Progress.read(file).after(
                turn.letter, is_right=turn.is_right, alphabet_size=len(letters)
            )
            progress.write(file)
        return progress.model_dump()

    @routes.post("/api/next")
    def next_letter() -> dict[str, str]:
        among = _Choice.model_validate(request.get_json()).among
        return {"letter": Progress.read(file).next_letter(among)}
