"""Predictions for a window that slides over a long video or a camera's frames."""

import time
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import astuple, dataclass
from itertools import count
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Event
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from datakit import media
from datakit.baselines.model import FrameInputs
from datakit.baselines.storage import SavedModel
from datakit.errors import InputError
from datakit.media.kinds import is_video
from datakit.runtime.settings import Settings, option

if TYPE_CHECKING:
    from cv2 import VideoCapture

_STRIDES_PER_WINDOW = 4
# An image model reads one frame, so its window only says how often to look.
_SECONDS_FOR_IMAGES = 1.0
# Frame times are rounded fractions, and must not miss a boundary by their last digit.
_SLACK = 1e-4
_COLUMNS = {
    "input": pl.String,
    "start": pl.Float64,
    "end": pl.Float64,
    "prediction": pl.String,
    "probability": pl.Float64,
}
_POLL_SECONDS = 0.1


class WindowSettings(Settings):
    """How a window slides, in seconds.

    Unset, `window` is the model's median training clip, and `stride` a quarter of it. A window
    whose best label is less likely than `min_probability` gets none.
    """

    window: float | None = option(
        None,
        "The window's length. By default, that of the median training clip.",
        metavar="SECONDS",
        gt=0,
        le=60,
    )
    stride: float | None = option(
        None,
        "The time between windows. By default, a quarter of one.",
        metavar="SECONDS",
        gt=0,
        allow_inf_nan=False,
    )
    min_probability: float = option(0.5, "Below this, a window gets no label.", ge=0, le=1)


@dataclass(frozen=True)
class Window:
    """One window's prediction. `start` and `end` are seconds after the source's first frame."""

    start: float
    end: float
    prediction: str | None
    probability: float | None


def frame_inputs(saved: SavedModel) -> FrameInputs:
    if not isinstance(saved.model.inputs, FrameInputs):
        raise InputError(
            f"The model {saved.name} does not read frames.", remedy="Give a model of clips."
        )
    return saved.model.inputs


def window_seconds(saved: SavedModel) -> float:
    return saved.model.clip_seconds or _SECONDS_FOR_IMAGES


class RecentFrames:
    """The frames of the last `seconds`, and always the newest one."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.frames: deque[media.Frame] = deque()

    def add(self, frames: Iterable["media.Frame"]) -> float:
        """Add newer frames, drop those that leave the window, and return when it ends."""
        recent = self.frames
        recent.extend(frames)
        # A frame is taken to last as long as the one before it did.
        end = 2 * recent[-1].time - recent[-min(2, len(recent))].time
        while len(recent) > 1 and recent[0].time < end - self.seconds - _SLACK:
            recent.popleft()
        return end


def slide_over_video(
    saved: SavedModel, video: Path | str, settings: WindowSettings | None = None
) -> Iterator[Window]:
    """Predict for a window that slides along a video. Memory holds one window at a time.

    Args:
        saved: What `load_model` returned.
        video: A video file.
        settings: The window's length and stride, and the least probability to report.

    Returns:
        Each window with its label, computed as it is asked for.

    Raises:
        InputError: The file is not a readable video, or the model does not read frames.
    """
    video = Path(video)
    if not video.is_file() or not is_video(video.name):
        cause = "This is not a video file." if video.exists() else "There is no such file."
        raise InputError(cause, remedy="A window slides over video files only.", file=video)
    frames = media.read_frames(video, max_side=frame_inputs(saved).max_side)
    return slide(saved, ([frame] for frame in frames), settings)


def slide(
    saved: SavedModel,
    arrivals: Iterable[Sequence["media.Frame"]],
    settings: WindowSettings | None = None,
) -> Iterator[Window]:
    """Predict once a stride, and at the end if frames are left.

    Frames that arrive together give one prediction at most, so a live source never runs ahead.
    """
    settings = settings or WindowSettings()
    window = settings.window or window_seconds(saved)
    stride = settings.stride or window / _STRIDES_PER_WINDOW
    recent = RecentFrames(window)
    due, answered = window, True
    for frames in arrivals:
        end = recent.add(frames)
        if answered := end + _SLACK >= due:
            due += stride * (1 + (end + _SLACK - due) // stride)
            yield _predict(saved, recent.frames, end, settings.min_probability)
    if not answered:
        yield _predict(saved, recent.frames, end, settings.min_probability)


def _predict(
    saved: SavedModel, frames: Sequence["media.Frame"], end: float, least: float
) -> Window:
    row = frame_inputs(saved).of_frames([frame.pixels for frame in frames])
    probabilities = saved.model.predict_proba(row)[0]
    best = None if saved.model.votes else round(float(probabilities.max()), 4)
    label = saved.labels[probabilities.argmax()] if best is None or best >= least else None
    return Window(round(frames[0].time, 3), round(end, 3), label, best)


def window_table(windows: Iterable[tuple[str, Window]]) -> pl.DataFrame:
    """Make a row for each pair of an input's name and a window of it."""
    return pl.DataFrame([(name, *astuple(w)) for name, w in windows], _COLUMNS, orient="row")


def camera_frames(
    camera: int | str, *, max_side: int, seconds: float | None = None
) -> Generator[list["media.Frame"], None, None]:
    """Yield the frames that arrived since the last time, until `seconds` pass or none come.

    `camera` is what OpenCV's `VideoCapture` opens: 0 is the first camera.
    """
    import cv2  # Slow to import, and only a camera needs it.

    capture, stop = cv2.VideoCapture(camera), Event()
    arrived: SimpleQueue[media.Frame] = SimpleQueue()
    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(_read_camera, capture, arrived, stop, max_side, seconds)
        try:
            while not (reading.done() and arrived.empty()):
                # Without a timeout, Ctrl-C would not be noticed on Windows.
                with suppress(Empty):
                    first = arrived.get(timeout=_POLL_SECONDS)
                    yield [first, *(arrived.get() for _ in range(arrived.qsize()))]
        finally:
            stop.set()
    if not reading.result():
        raise InputError(
            f"Camera {camera} gives no picture.",
            remedy="Check its number (the first is 0), that no other program is using it, and "
            "that the terminal may use cameras.",
        )


def _read_camera(
    capture: "VideoCapture",
    arrived: SimpleQueue["media.Frame"],
    stop: Event,
    max_side: int,
    seconds: float | None,
) -> int:
    """Queue frames, and return their count. Time runs from the first, as cameras start slowly."""
    import cv2

    started = None
    try:
        for number in count():
            found, picture = capture.read()
            now = time.monotonic()
            started = started or now
            if not found or stop.is_set() or (seconds and now - started > seconds):
                break
            if (scale := max_side / max(picture.shape[:2])) < 1:
                picture = cv2.resize(
                    picture, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA
                )
            arrived.put(media.Frame(number, now - started, np.array(picture[..., ::-1], np.uint8)))
    finally:
        capture.release()
    return number
