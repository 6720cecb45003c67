"""A camera's frames, read in the background so that a slow model never falls behind."""

import time
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count
from queue import Empty, SimpleQueue
from threading import Event

import cv2
import numpy as np

from datakit.errors import InputError
from datakit.media import Frame

_POLL_SECONDS = 0.1


def camera_frames(
    camera: int | str, *, max_side: int, seconds: float | None = None
) -> Generator[list[Frame], None, None]:
    """Yield the frames that arrived since the last time, until `seconds` pass or none come.

    `camera` is what OpenCV's `VideoCapture` opens: 0 is the first camera.
    """
    capture, stop = cv2.VideoCapture(camera), Event()
    arrived: SimpleQueue[Frame] = SimpleQueue()
    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(_read, capture, arrived, stop, max_side, seconds)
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


def _read(
    capture: cv2.VideoCapture,
    arrived: SimpleQueue[Frame],
    stop: Event,
    max_side: int,
    seconds: float | None,
) -> int:
    """Returns the number of frames. Time runs from the first, as a camera takes a while to wake."""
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
            arrived.put(Frame(number, now - started, np.array(picture[..., ::-1], np.uint8)))
    finally:
        capture.release()
    return number
