"""Opening a video file, and decoding its frames by number as a player shows them."""

import os
import struct
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import chain, islice
from typing import IO, Any, NamedTuple

import av
import numpy as np
from av.container import InputContainer
from av.video.frame import VideoFrame
from av.video.reformatter import VideoReformatter
from av.video.stream import VideoStream
from numpy.typing import NDArray

from datakit.media.decoding import why_not_media
from datakit.media.members import DiskFile, UnreadableMedia, Zipped, damaged
from datakit.media.pixels import MAX_PIXELS, Pixels
from datakit.media.video.clip import Clip, Video
from datakit.tables.streams import DAMAGE

# FFmpeg goes by content, and a playlist named .mp4 would make it open other files and addresses.
OPEN_OPTIONS = {
    "format_whitelist": "mov,matroska,avi,mpeg,mpegts,mpegvideo,asf,flv",
    "protocol_whitelist": "file",
}
# Old cameras write tags that are not UTF-8. PyAV 18, the last for Python 3.11, must be told to
# bear them, and later releases have no such argument.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__[:3] == "18." else {}
_EBML = b"\x1a\x45\xdf\xa3"
# Nearer than this, decoding up to a frame is quicker than finding it.
_WORTH_A_SEEK = 60
_NO_STAMP = np.iinfo(np.int64).min
# The colour matrices that FFmpeg's scaler converts. It refuses others, which are read as unstated.
_MATRICES, _UNSTATED_MATRIX = (0, 1, 2, 4, 5, 6, 7, 9), 2


@contextmanager
def open_video(video: Video) -> Iterator[tuple[InputContainer, VideoStream]]:
    """The container and its picture stream. Any failure inside becomes `UnreadableMedia`."""
    try:
        with ExitStack() as stack:
            # Each backward seek in a zip's member would inflate it again from its start.
            member = video.copied().member if isinstance(video.member, Zipped) else video.member
            file = stack.enter_context(member.open())
            head = file.read(64)
            if reason := why_not_media(head) or _why_incomplete(file, head):
                raise UnreadableMedia(reason)
            file.seek(0)
            # By name, FFmpeg reads without the interpreter's lock.
            source = f"file:{member.path}" if isinstance(member, DiskFile) else file
            container = av.open(source, "r", container_options=OPEN_OPTIONS, **_ANY_TAGS)
            stack.enter_context(container)
            yield container, _picture_stream(container)
    except UnreadableMedia as problem:
        raise UnreadableMedia(problem.reason, file=video.name) from problem
    except av.FFmpegError as error:
        reason = f"corrupt, or not a video in a known format ({error.strerror})"
        raise UnreadableMedia(reason, file=video.name) from error
    except DAMAGE as error:
        raise damaged(error, file=video.name) from error


def _picture_stream(container: InputContainer) -> VideoStream:
    cover = av.stream.Disposition.attached_pic
    stream = next((s for s in container.streams.video if not s.disposition & cover), None)
    if stream is None:
        raise UnreadableMedia("a file without a picture, such as sound alone")
    if stream.codec_context is None:
        raise UnreadableMedia("a video in a codec that FFmpeg does not decode")
    if stream.codec_context.width * stream.codec_context.height > MAX_PIXELS:
        raise UnreadableMedia(f"larger than the limit of {MAX_PIXELS:,} pixels a frame")
    return stream


def _why_incomplete(file: IO[bytes], head: bytes) -> str | None:
    """Tell a truncated file by the sizes that it states. FFmpeg would end it without a word."""
    size = file.seek(0, os.SEEK_END)
    if head.startswith(_EBML):
        declared = _matroska_end(file, size)
    elif head.startswith(b"RIFF"):
        # A writer that cannot seek back leaves the largest number.
        declared = (int.from_bytes(head[4:8], "little") + 1) % (1 << 32) + 7
    else:
        declared = _mp4_end(file, size) if head[4:8] == b"ftyp" else size
    return f"truncated: it has {size:,} of at least {declared:,} bytes" if declared > size else None


def _mp4_end(file: IO[bytes], size: int) -> int:
    end = 0
    while end + 16 <= size:
        file.seek(end)
        length, kind, long_length = struct.unpack(">I4sQ", file.read(16))
        length = long_length if length == 1 else length
        # Phones append data of their own after the last box.
        if length < 8 or (end + length > size and kind not in (b"mdat", b"moov", b"moof")):
            return size
        end += length
    return end


def _matroska_end(file: IO[bytes], size: int) -> int:
    """Where the elements end. The walk enters those without a size, as a browser writes them."""
    end = 0
    while end < size:
        file.seek(end)
        head = file.read(12).ljust(12, b"\x80")
        name_bytes = 9 - head[0].bit_length()
        if name_bytes > 4 or not head[name_bytes]:
            return size
        length_bytes = 9 - head[name_bytes].bit_length()
        unknown = (1 << 7 * length_bytes) - 1
        length = int.from_bytes(head[name_bytes : name_bytes + length_bytes]) & unknown
        is_stated_segment = head.startswith(b"\x18\x53\x80\x67") and length != unknown
        end += name_bytes + length_bytes + (0 if length == unknown else length)
        if is_stated_segment:
            break
    return end


@dataclass(frozen=True)
class Display:
    """The displayed size, and the steps to it from the stored frame. PyAV takes none of them."""

    width: int
    height: int
    transposed: bool
    flip_x: bool
    flip_y: bool
    _scaler: VideoReformatter = field(default_factory=VideoReformatter, compare=False, repr=False)

    @classmethod
    def of(cls, frame: VideoFrame, pixel_aspect: Fraction) -> "Display":
        stored = frame.side_data.get("DISPLAYMATRIX")
        a, b, _, c, d = memoryview(stored).cast("i")[:5] if stored else (1, 0, 0, 0, 1)
        width = max(round(frame.width * pixel_aspect), 1)
        # The matrix shows the stored point (x, y) at (ax + cy, bx + dy).
        if abs(b) > abs(a):
            return cls(frame.height, width, transposed=True, flip_x=c < 0, flip_y=b < 0)
        return cls(width, frame.height, transposed=False, flip_x=a < 0, flip_y=d < 0)

    @property
    def rotation(self) -> int:
        """Degrees clockwise."""
        return (90 if self.flip_x else 270) if self.transposed else 180 * self.flip_y

    def size_within(self, max_side: int | None) -> tuple[int, int]:
        scale = min((max_side or np.inf) / max(self.width, self.height), 1)
        return max(round(self.width * scale), 1), max(round(self.height * scale), 1)

    def pixels(self, frame: VideoFrame, size: tuple[int, int], *, grey: bool = False) -> Pixels:
        """The frame upright and scaled to (width, height), whatever size it was stored at."""
        width, height = size[::-1] if self.transposed else size
        scaled = self._scaler.reformat(
            frame,
            width,
            height,
            "gray" if grey else "rgb24",
            interpolation="AREA" if width < frame.width else "BICUBIC",
            threads=1,
        )
        pixels = scaled.to_ndarray()
        pixels = pixels.swapaxes(0, 1) if self.transposed else pixels
        pixels = pixels[:: -1 if self.flip_y else 1, :: -1 if self.flip_x else 1]
        return np.ascontiguousarray(pixels, np.uint8)


def stamps_of(video: Video) -> NDArray[np.int64]:
    """The sorted timestamps of the video's packets: one a frame in all but odd files."""
    if video.stamps is None:
        with open_video(video) as (container, stream):
            packets = (p for p in container.demux(stream) if p.size and not p.is_discard)
            stamps = (_NO_STAMP if packet.pts is None else packet.pts for packet in packets)
            video.stamps = np.sort(np.fromiter(stamps, np.int64))
    return video.stamps


def frame_times(video: Video) -> NDArray[np.float64]:
    """The seconds at which each frame starts, and then those at which the last one ends."""
    stamps = stamps_of(video)
    with open_video(video) as (_, stream):
        step, unit = 1 / _nominal_rate(stream), float(stream.time_base or 0)
    if not len(stamps) or stamps[0] == _NO_STAMP:
        return np.arange(max(len(stamps), 1) + 1, dtype=np.float64) * step
    times = (stamps - stamps[0]) * unit
    return np.append(times, times[-1] + step)


def frames_by_time(starts: NDArray[np.float64], times: NDArray[np.float64]) -> NDArray[np.float64]:
    """The frame numbers, with fractions, at these seconds. `starts` is as `frame_times` gives it.

    >>> frames_by_time(np.array([0, 1, 3, 6.0]), np.array([2, 8.0])).tolist()
    [1.5, 4.0]
    """
    late = np.maximum(times - starts[-1], 0) * (len(starts) - 1) / starts[-1]
    return np.asarray(np.interp(times, starts, np.arange(len(starts))) + late)


def _nominal_rate(stream: VideoStream) -> float:
    return float(stream.guessed_rate or stream.average_rate or 25)


class Decoded(NamedTuple):
    """A frame as it is stored, with its number and its seconds from the clip's first frame."""

    number: int
    time: float
    frame: VideoFrame
    display: Display
    nominal_rate: float
    stated_frames: int
    """The video's length by its header, which may be wrong, or 0."""

    def pixels(self, max_side: int | None = None, *, grey: bool = False) -> Pixels:
        return self.display.pixels(self.frame, self.display.size_within(max_side), grey=grey)


def decoded_frames(clip: Clip, *, threads: int = 1) -> Iterator[Decoded]:
    for may_seek in (clip.start >= _WORTH_A_SEEK, False):
        with open_video(clip.video) as (container, stream):
            stream.codec_context.thread_type, stream.codec_context.thread_count = "AUTO", threads
            frames = container.decode(stream)
            numbered = _sought(clip, container, stream) if may_seek else enumerate(frames)
            if numbered is not None:
                end = None if clip.end is None else clip.end - clip.start
                wanted = (frame for number, frame in numbered if number >= clip.start)
                yield from _timed(islice(wanted, end), stream)
                return


def _timed(frames: Iterator[VideoFrame], stream: VideoStream) -> Iterator[Decoded]:
    first = next(frames, None)
    if first is None:
        raise UnreadableMedia("a video without a frame, or shorter than its span")
    aspect = stream.sample_aspect_ratio or 1
    display = Display.of(first, Fraction(aspect.numerator, aspect.denominator))
    rate = _nominal_rate(stream)
    # AVI stores only the order of decoding, which FFmpeg passes off as the times of showing.
    is_avi, unit = stream.container.format.name == "avi", float(stream.time_base or 0)

    def stated_time(frame: VideoFrame) -> float:
        return (frame.dts or 0) * unit if is_avi else frame.time or 0.0

    origin, time = stated_time(first), 0.0
    for number, frame in enumerate(chain([first], frames)):
        if frame.is_corrupt:
            raise UnreadableMedia(f"corrupt, {time:.1f} seconds in")
        if frame.colorspace not in _MATRICES:
            frame.colorspace = _UNSTATED_MATRIX
        if number:
            # Some frames have no time, or come out of order.
            stated = stated_time(frame) - origin
            time = stated if stated > time else time + 1 / rate
        yield Decoded(number, time, frame, display, rate, stream.frames)


def _sought(
    clip: Clip, container: InputContainer, stream: VideoStream
) -> Iterator[tuple[int, VideoFrame]] | None:
    """Numbered frames from the clip's first, or None where timestamps cannot be trusted."""
    if not {"mov", "matroska"} & {*container.format.name.split(",")}:
        return None
    stamps = stamps_of(clip.video)
    first = next(container.decode(stream), None)
    if clip.start >= len(stamps) or first is None or first.pts != stamps[0]:
        return None
    if (stamps[1:] == stamps[:-1]).any():
        return None
    wanted = int(stamps[clip.start])
    container.seek(wanted, stream=stream)
    frames = container.decode(stream)
    found = next((frame for frame in frames if frame.pts is None or frame.pts >= wanted), None)
    if found is None or found.pts != wanted:
        return None
    return enumerate(chain([found], frames), clip.start)
