"""Taking the metadata out of a video by copying its packets into a fresh container."""

import io
import re

import av
import numpy as np
from av.container import InputContainer
from av.stream import Stream

from datakit.media.members import InMemory
from datakit.media.video.clip import Video
from datakit.media.video.decoding import open_video

# Where a demuxer's first name is not the muxer to write with.
_MUXERS = {"mpegvideo": "mpeg2video", "mpeg": "vob"}
_REPEATABLE = {"fflags": "+bitexact"}
# Camcorders put the time and place into H.264 itself, as user data under this UUID and name.
_CAMERA_RECORD = re.compile(
    rb"\x05(\xff*[^\xff])" + re.escape(bytes.fromhex("17ee8c60f84d11d98cd60800200c9a66") + b"MDPM")
)
# The bytes up to 3 stay, as they are part of the stream's framing.
_BLANKED = bytes(range(4)).ljust(256, b"\xff")
# A frame is a run of 80-byte blocks, each of a kind that its first three bits tell.
_BLOCK = 80
_SUBCODE, _VIDEO_NOTES, _AUDIO = 1, 2, 3
# Where each kind has its packs: a byte for the type, and four of data.
_PACKS = {_SUBCODE: range(6, 51, 8), _VIDEO_NOTES: range(3, 78, 5), _AUDIO: range(3, 8, 5)}
_SOUND_FORMAT, _PICTURE_FORMAT = (0x50, 0x51), (0x60, 0x61)
_NO_PACK = 0xFF


def scrub_video(data: bytes, *, name: str, keep_audio: bool, keep_tags: bool) -> bytes:
    """Copy a video without its tags, chapters, covers, subtitles and data. Rotation is kept."""
    written = io.BytesIO()
    with (
        open_video(Video(InMemory(data), name)) as (source, picture),
        av.open(written, "w", _muxer(source, data), container_options=_REPEATABLE) as target,
    ):
        streams = (picture, *(source.streams.audio if keep_audio else ()))
        copies = {s.index: target.add_stream_from_template(s, opaque=True) for s in streams}
        if keep_tags:
            target.metadata.update(source.metadata)
        is_dv = picture.codec_context.name == "dvvideo"
        for packet in source.demux(streams):
            if packet.size:
                if is_dv and packet.stream_index == picture.index:
                    frame = bytes(packet)
                    packet.update(scrub_dv_frame(frame, keep_audio=keep_audio, keep_tags=keep_tags))
                elif not keep_tags:
                    _blank_camera_records(packet)
                packet.stream = copies[packet.stream_index]
                target.mux(packet)
    return written.getvalue()


def _blank_camera_records(packet: "av.Packet[Stream]") -> None:
    data = bytearray(packet)
    for found in _CAMERA_RECORD.finditer(bytes(packet)):
        start = end = found.end(1)
        for _ in range(sum(found[1])):
            # The stated size leaves out the 3 that follows every two zeros.
            end += 1 + data.startswith(b"\0\0\3", end - 1)
        data[start:end] = data[start:end].translate(_BLANKED)
        packet.update(bytes(data))


def _muxer(source: InputContainer, data: bytes) -> str:
    name = source.format.name.split(",")[0]
    if name == "mov":
        return "mp4" if data[4:8] == b"ftyp" and data[8:10] != b"qt" else "mov"
    if name == "matroska" and b"webm" in data[:64]:
        return "webm"
    return _MUXERS.get(name, name)


def scrub_dv_frame(frame: bytes, *, keep_audio: bool, keep_tags: bool) -> bytes:
    whole = len(frame) - len(frame) % _BLOCK
    blocks = np.frombuffer(frame[:whole], np.uint8).reshape(-1, _BLOCK).copy()
    kinds = blocks[:, 0] >> 5
    if not keep_tags:
        for kind, starts in _PACKS.items():
            for start in starts:
                is_format = np.isin(blocks[:, start], (*_SOUND_FORMAT, *_PICTURE_FORMAT))
                blocks[(kinds == kind) & ~is_format, start : start + 5] = _NO_PACK
    if not keep_audio:
        blocks[kinds == _AUDIO, 3:8] = _NO_PACK
        blocks[kinds == _AUDIO, 8:] = 0
    return blocks.tobytes().ljust(len(frame), b"\0")
