"""AVIF and JPEG 2000, which are made of boxes."""

import io
import struct
from collections.abc import Iterator
from typing import NamedTuple

_JP2_HEADERS = {b"jP  ", b"ftyp", b"jp2h"}
_COMMENT, _FIRST_TILE = b"\xff\x64", b"\xff\x90"
_METADATA_ITEMS = {b"Exif", b"mime", b"uri "}


class _Box(NamedTuple):
    kind: bytes
    start: int
    body: int
    end: int


def _boxes(data: bytes, position: int, end: int) -> Iterator[_Box]:
    while position + 8 <= end:
        size, kind = struct.unpack_from(">I4s", data, position)
        body = position + 8
        if size == 1:
            size, body = int.from_bytes(data[body : body + 8]), body + 8
        following = min(end, max(body, position + size)) if size else end
        yield _Box(kind, position, body, following)
        position = following


def scrub_jp2(data: bytes) -> bytes:
    kept = []
    for box in _boxes(data, 0, len(data)):
        if box.kind == b"jp2c":
            stream = scrub_codestream(data[box.body : box.end])
            kept.append(struct.pack(">I4s", len(stream) + 8, box.kind) + stream)
        elif box.kind in _JP2_HEADERS:
            kept.append(data[box.start : box.end])
    return b"".join(kept)


def scrub_codestream(data: bytes) -> bytes:
    """Drop the comments in a JPEG 2000 codestream's main header."""
    kept, position = [data[:2]], 2
    while not data.startswith(_FIRST_TILE, position):
        marker, length = struct.unpack_from(">2sH", data, position)
        if marker != _COMMENT:
            kept.append(data[position : position + 2 + length])
        position += 2 + length
    return b"".join([*kept, data[position:]])


def scrub_avif(data: bytes) -> bytes:
    """Blank the EXIF and XMP items where they lie, as the file is full of absolute offsets.

    Orientation is a property of the picture's own item, so it stays.
    """
    top = {box.kind: box for box in _boxes(data, 0, len(data))}
    if b"moov" in top:
        raise ValueError("it is an animated AVIF")
    inner = {box.kind: box for box in _boxes(data, top[b"meta"].body + 4, top[b"meta"].end)}
    blanked, unwanted = bytearray(data), set()
    info = inner[b"iinf"]
    for entry in _boxes(data, info.body + (8 if data[info.body] else 6), info.end):
        id_end = entry.body + (8 if data[entry.body] > 2 else 6)
        kind = slice(id_end + 2, id_end + 6)
        if data[kind] in _METADATA_ITEMS:
            unwanted.add(int.from_bytes(data[entry.body + 4 : id_end]))
            # Readers pass over an item of a type that they do not know.
            blanked[kind] = b"skip"
    for item, start, end in _extents(data, inner):
        if item in unwanted:
            blanked[start:end] = bytes(len(data[start:end]))
    return bytes(blanked)


def _extents(data: bytes, boxes: dict[bytes, _Box]) -> Iterator[tuple[int, int, int]]:
    """Each item's byte ranges, from the item location box (ISO 14496-12, 8.11.3)."""
    stream = io.BytesIO(data[boxes[b"iloc"].body : boxes[b"iloc"].end])

    def number(size: int) -> int:
        return int.from_bytes(stream.read(size))

    version = number(4) >> 24
    offset_size, length_size = divmod(number(1), 16)
    base_size, index_size = divmod(number(1), 16)
    id_size = 4 if version == 2 else 2
    for _ in range(number(id_size)):
        item = number(id_size)
        is_inline = version > 0 and number(2) & 15 == 1
        number(2)
        base = number(base_size) + (boxes[b"idat"].body if is_inline else 0)
        for _ in range(number(2)):
            number(index_size if version else 0)
            start = base + number(offset_size)
            yield item, start, start + number(length_size)
