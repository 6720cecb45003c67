"""The content columns of clips, from one pass over each file."""

import hashlib
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain, groupby

import numpy as np
import polars as pl
from av.video.frame import VideoFrame
from isal import isal_zlib
from PIL import Image

from datakit.media.describing import IMAGE_CODE, described_once, streamed_key
from datakit.media.hashing import PIXEL_COLUMNS, perceptual_hashes
from datakit.media.members import UnreadableMedia, Zipped, typical_size
from datakit.media.pixels import BLANK_RANGE, Pixels
from datakit.media.video.clip import CLIP_COLUMNS, Clip, span_sha256
from datakit.media.video.decoding import Decoded, decoded_frames, stamps_of
from datakit.media.video.frames import frames_at
from datakit.media.video.watching import Watcher, current_watcher
from datakit.runtime.cache import open_cache
from datakit.runtime.parallel import MAX_THREADS, job_count, map_batches, scheduler_address

_COLUMNS = pl.Schema(
    {"sha256": pl.String(), **PIXEL_COLUMNS, **CLIP_COLUMNS, "problem": pl.String()}
)
_PLANAR = ("yuv420p", "yuvj420p", "yuv422p", "yuvj422p", "yuv444p", "yuvj444p", "gray")
# Timestamps rounded to a millisecond, or a camera's jitter, do not make a rate variable.
_VARIABLE = 1.5
_BATCH_BYTES = 1 << 20

Row = dict[str, str | int | float | bool | None]


def describe_clips(clips: Sequence[Clip]) -> pl.DataFrame:
    """One row a clip: sha256, the columns of an image and of `CLIP_COLUMNS`, and problem.

    A clip with an `end` is taken as a span. A clip that cannot be used has the reason in `problem`.
    """
    by_file: dict[int, list[int]] = {}
    for position, clip in enumerate(clips):
        by_file.setdefault(id(clip.video), []).append(position)
    order = [position for some in by_file.values() for position in some]
    known = open_cache("clips", depends_on=(*IMAGE_CODE, "av"))
    rows = described_once(known, [clips[at] for at in order], keys=_keys, describe=_described)
    return rows[np.argsort(order)]


def _by_file(clips: Sequence[Clip]) -> list[list[Clip]]:
    return [list(some) for _, some in groupby(clips, key=lambda clip: id(clip.video))]


def _key(clip: Clip, content: str | None) -> str | None:
    return content and f"{content} {clip.start} {clip.end} {clip.sign}"


def _file_keys(clips: Sequence[Clip]) -> list[str | None]:
    content = streamed_key(clips[0].video.member)
    return [_key(clip, content) for clip in clips]


def _keys(clips: Sequence[Clip]) -> Iterable[str | None]:
    files = _by_file(clips)
    parts = map_batches(_file_keys, files, description="Looking for changes", threads=True)
    return chain.from_iterable(parts)


def _described(clips: Sequence[Clip]) -> Iterator[pl.DataFrame]:
    files = _by_file(clips)
    step = _BATCH_BYTES // typical_size([some[0].video.member for some in files])
    step = max(min(step, len(files) // (4 * MAX_THREADS)), 1)
    batches = [files[start : start + step] for start in range(0, len(files), step)] or [[]]
    threads = -(-job_count() // min(len(batches), MAX_THREADS))
    # A cluster's workers cannot reach this machine's temporary file.
    watcher = None if scheduler_address() else current_watcher()
    describe = partial(_describe_files, threads=threads, watcher=watcher)
    return map_batches(describe, batches, description="Reading clips", threads=True)


def _describe_files(
    files: Sequence[Sequence[Clip]], *, threads: int, watcher: Watcher | None
) -> pl.DataFrame:
    rows = [row for clips in files for row in _describe_file(clips, threads, watcher)]
    return pl.DataFrame(rows, schema={**_COLUMNS, "key": pl.String})


def _describe_file(clips: Sequence[Clip], threads: int, watcher: Watcher | None) -> list[Row]:
    video, member = clips[0].video, clips[0].video.member
    try:
        # Or it would be downloaded or inflated for its hash, and again for each span.
        video = video.copied() if member.is_remote or isinstance(member, Zipped) else video
        digest = video.member.sha256()
    except UnreadableMedia as problem:
        return [{"problem": problem.reason} for _ in clips]
    rows: list[Row] = []
    for clip in clips:
        try:
            row = _identity(clip, digest)
            row |= _watched(replace(clip, video=video), threads, watcher, str(row["sha256"]))
            rows.append(row | {"key": _key(clip, member.tag or digest)})
        except UnreadableMedia as problem:
            rows.append({"problem": problem.reason})
    clips[0].video.stamps = None
    return rows


def _identity(clip: Clip, digest: str) -> Row:
    if clip.end is None:
        return {"sha256": digest}
    sha256 = span_sha256(digest, clip.start, clip.end)
    return {"sha256": sha256, "file_sha256": digest, "span_start": clip.start, "span_end": clip.end}


def _watched(clip: Clip, threads: int, watcher: Watcher | None, sha256: str) -> Row:
    if watcher:
        # Only a decode without the watcher says that the fault is the clip's. If it was the
        # watcher's, the step that wants this clip meets it again.
        with suppress(Exception):
            return _describe(clip, threads, watcher, sha256)
    return _describe(clip, threads, None, sha256)


def _describe(clip: Clip, threads: int, watcher: Watcher | None, sha256: str) -> Row:
    if clip.end is not None and not 0 <= clip.start < clip.end:
        raise UnreadableMedia("a span that holds no frame")
    frames = decoded_frames(clip, threads=threads)
    first, tally, kept = next(frames), _Tally(), {}
    expected = _expected_frames(clip, first)

    def tallied() -> Iterator[Decoded]:
        for decoded in chain([first], frames):
            tally.add(decoded)
            if decoded.number == _middle(clip, expected):
                kept[decoded.number] = decoded
            yield decoded
        if tally.count != expected:
            raise _Miscounted

    passing = tallied()
    with suppress(_Miscounted):
        if watcher and expected:
            sign = _sign(clip, expected)
            seen = watcher.watch(replace(clip, end=clip.start + expected, sign=sign), passing)
            deque(passing, maxlen=0)
            watcher[sha256, *(sign or (0, expected))] = seen
        else:
            deque(passing, maxlen=0)
    count = tally.count
    # Annotators' tools differ on whether an interval includes its end.
    if clip.end is not None and clip.start + count < clip.end - 1:
        raise UnreadableMedia(f"a span that ends at frame {clip.end}, after the video does")
    middle = _middle(clip, count)
    poster = kept[middle].pixels() if middle in kept else frames_at(clip, [middle])[0]
    sign = _sign(clip, count)
    row = _poster_columns(poster) | tally.columns()
    return row | ({"sign_start": sign[0], "sign_end": sign[1]} if sign else {})


class _Miscounted(Exception):
    """A clip had not the expected frames, so a watcher chose the wrong ones and must give up."""


def _expected_frames(clip: Clip, decoded: Decoded) -> int:
    """Guess the clip's length, so that its middle frame can be kept in passing."""
    if clip.end is not None:
        return clip.end - clip.start
    return decoded.stated_frames or len(stamps_of(clip.video))


def _sign(clip: Clip, count: int) -> tuple[int, int] | None:
    """The sign interval, provided that it lies in the clip."""
    if clip.sign and 0 <= clip.sign[0] < min(clip.sign[1], count) and clip.sign[1] <= count + 1:
        return clip.sign[0], min(clip.sign[1], count)
    return None


def _middle(clip: Clip, count: int) -> int:
    return sum(_sign(clip, count) or (0, count)) // 2


def _poster_columns(poster: Pixels) -> Row:
    grey = np.asarray(Image.fromarray(poster).convert("L"))
    phash, dct_hash = perceptual_hashes(grey)
    return {"phash": phash, "dct_hash": dct_hash, "brightness": round(float(np.mean(grey)), 2)}


class _Tally:
    """What a clip's frames add up to, in constant memory."""

    def __init__(self) -> None:
        self._digest = hashlib.sha256()
        self._blank = True
        self._time, self._shortest, self._longest = 0.0, np.inf, 0.0

    def add(self, decoded: Decoded) -> None:
        self._last, self.count = decoded, decoded.number + 1
        planes = _planes(decoded.frame)
        # SHA-256 over every pixel would take longer than decoding does.
        self._digest.update(np.array([isal_zlib.crc32(p) for p in planes], "<u4").tobytes())
        self._blank = self._blank and all(np.ptp(plane) <= BLANK_RANGE for plane in planes)
        if decoded.number:
            gap, self._time = decoded.time - self._time, decoded.time
            self._shortest, self._longest = min(self._shortest, gap), max(self._longest, gap)

    def columns(self) -> Row:
        last, display = self._last, self._last.display
        shape = display.width, display.height, display.transposed, display.flip_x, display.flip_y
        self._digest.update(repr(shape).encode())
        fps = last.number / last.time if last.number else last.nominal_rate
        # Matroska rounds times to a millisecond, which would turn 15 into 14.997.
        if abs(last.number / last.nominal_rate - last.time) <= 1e-3:
            fps = last.nominal_rate
        return {
            "pixel_sha256": self._digest.hexdigest(),
            "width": display.width,
            "height": display.height,
            "blank": self._blank,
            "frames": last.number + 1,
            "fps": round(fps, 3),
            "duration": round((last.number + 1) / fps, 3),
            "variable_rate": bool(self._longest > _VARIABLE * self._shortest),
            "rotation": display.rotation,
        }


def _planes(frame: VideoFrame) -> list[Pixels]:
    """A frame's planes, brightness first, without the padding that ends each line."""
    if frame.format.name not in _PLANAR:
        frame = frame.reformat(format="yuv444p")
    lines = (np.frombuffer(p, np.uint8).reshape(-1, p.line_size) for p in frame.planes)  # type: ignore[call-overload]
    return [
        np.ascontiguousarray(padded[: plane.height, : plane.width])
        for padded, plane in zip(lines, frame.planes, strict=True)
    ]
