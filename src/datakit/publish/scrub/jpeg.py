"""JPEG: keep the tables, the scans and what decides colour."""

import re
import struct
from collections.abc import Iterator

from datakit.publish.scrub.orientation import EXIF_PREFIX, orientation_exif

_START, _END = b"\xff\xd8", b"\xff\xd9"
_JFIF, _EXIF, _ICC, _ADOBE, _LAST_APP, _COMMENT = 0xE0, 0xE1, 0xE2, 0xEE, 0xEF, 0xFE
_SCAN = 0xDA
# Stuffed bytes, fill bytes and restart markers belong to a scan, and do not end it.
_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")


def scrub_jpeg(data: bytes) -> bytes:
    """Also drops what follows the image: previews, depth maps, a motion photo's video."""
    kept, had_exif = [], False
    for marker, segment in _segments(data):
        had_exif |= marker == _EXIF
        kept.append(_needed_part(marker, segment))
    kept = [segment for segment in kept if segment]
    if had_exif and (exif := orientation_exif(data)):
        after_jfif = int(kept[0][1] == _JFIF)
        kept.insert(after_jfif, _segment(_EXIF, EXIF_PREFIX + exif))
    return b"".join([_START, *kept, _END])


def _segments(data: bytes) -> Iterator[tuple[int, bytes]]:
    found = _MARKER.search(data, len(_START))
    while found and found[0] != _END:
        start, marker = found.start(), found[0][1]
        end = start + 2 + struct.unpack_from(">H", data, start + 2)[0]
        found = _MARKER.search(data, end)
        if marker == _SCAN:
            end = found.start() if found else len(data)
        yield marker, data[start:end]


def _needed_part(marker: int, segment: bytes) -> bytes:
    if not (_JFIF <= marker <= _LAST_APP or marker == _COMMENT):
        return segment
    body = segment[4:]
    if marker == _JFIF and body.startswith(b"JFIF\0"):
        without_thumbnail = body[:12].ljust(14, b"\0")
        return _segment(marker, without_thumbnail)
    if marker == _ADOBE and body.startswith(b"Adobe"):
        return _segment(marker, body[:12])
    return segment if marker == _ICC and body.startswith(b"ICC_PROFILE\0") else b""


def _segment(marker: int, body: bytes) -> bytes:
    return struct.pack(">BBH", 0xFF, marker, len(body) + 2) + body
