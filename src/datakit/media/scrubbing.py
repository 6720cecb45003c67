"""Taking the metadata out of image files without touching their coded pixels."""

import io
import re
import struct
import warnings
import zlib
from collections.abc import Callable, Iterator
from itertools import accumulate
from typing import NamedTuple

from PIL import ExifTags, Image, ImageSequence, TiffTags
from PIL.ExifTags import Base as Tag
from PIL.TiffImagePlugin import ImageFileDirectory_v2, TiffImageFile

from datakit.media.decoding import is_thumbnail

_PNG_DRAWING = {
    *(b"IHDR", b"PLTE", b"IDAT", b"IEND", b"tRNS", b"bKGD", b"pHYs", b"sBIT"),
    *(b"gAMA", b"cHRM", b"sRGB", b"iCCP", b"cICP", b"mDCV", b"cLLI"),
    *(b"acTL", b"fcTL", b"fdAT"),
}
_PNG_MAY_ORIENT = {b"eXIf", b"tEXt", b"zTXt", b"iTXt"}

_WEBP_DRAWING = {b"VP8 ", b"VP8L", b"VP8X", b"ALPH", b"ANIM", b"ANMF", b"ICCP"}
_WEBP_EXIF_FLAG, _WEBP_XMP_FLAG = 0x08, 0x04

_GIF_DRAWING = (b"\x2c", b"\x21\xf9", b"\x21\xff\x0bNETSCAPE2.0", b"\x21\xff\x0bICCRGBG1012")

_NETPBM_FIELD = re.compile(rb"((?:\s|#[^\r\n]*)*)(\S+?)(?=[\s#])")

EXIF_PREFIX = b"Exif\0\0"
_START, _END = b"\xff\xd8", b"\xff\xd9"
_JFIF, _EXIF, _ICC, _ADOBE, _LAST_APP, _COMMENT = 0xE0, 0xE1, 0xE2, 0xEE, 0xEF, 0xFE
_SCAN = 0xDA
# Stuffed bytes, fill bytes and restart markers belong to a scan, and do not end it.
_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")

_TIFF_STRUCTURE = (
    *(Tag.ImageWidth, Tag.ImageLength, Tag.BitsPerSample, Tag.SamplesPerPixel, Tag.SampleFormat),
    *(Tag.Compression, Tag.Predictor, Tag.T4Options, Tag.T6Options, Tag.JPEGTables, Tag.FillOrder),
    *(Tag.PlanarConfiguration, Tag.RowsPerStrip, Tag.TileWidth, Tag.TileLength, Tag.ExtraSamples),
    *(Tag.PhotometricInterpretation, Tag.ColorMap, Tag.InkSet, Tag.InterColorProfile),
    *(Tag.YCbCrCoefficients, Tag.YCbCrSubSampling, Tag.YCbCrPositioning, Tag.ReferenceBlackWhite),
    *(Tag.XResolution, Tag.YResolution, Tag.ResolutionUnit),
)
_OLD_JPEG = 6

_JP2_HEADERS = {b"jP  ", b"ftyp", b"jp2h"}
_JP2_COMMENT, _FIRST_TILE = b"\xff\x64", b"\xff\x90"
_METADATA_ITEMS = {b"Exif", b"mime", b"uri "}


def scrub_png(data: bytes) -> bytes:
    kept, position, kind, may_orient = [data[:8]], 8, b"", False
    while kind != b"IEND" and position + 8 <= len(data):
        length, kind = struct.unpack_from(">I4s", data, position)
        if kind in _PNG_DRAWING:
            kept.append(data[position : position + length + 12])
        may_orient |= kind in _PNG_MAY_ORIENT
        position += length + 12
    if may_orient and (exif := orientation_exif(data)):
        body = b"eXIf" + exif
        kept.insert(2, len(exif).to_bytes(4) + body + zlib.crc32(body).to_bytes(4))
    return b"".join(kept)


def scrub_webp(data: bytes) -> bytes:
    kept, position = bytearray(), 12
    end = min(len(data), 8 + int.from_bytes(data[4:8], "little"))
    while position + 8 <= end:
        kind, length = struct.unpack_from("<4sI", data, position)
        following = position + 8 + length + length % 2
        if kind in _WEBP_DRAWING:
            kept += data[position:following]
        position = following
    if kept.startswith(b"VP8X"):
        kept[8] &= ~(_WEBP_EXIF_FLAG | _WEBP_XMP_FLAG)
        if exif := orientation_exif(data):
            kept[8] |= _WEBP_EXIF_FLAG
            kept += struct.pack("<4sI", b"EXIF", len(exif)) + exif
    return struct.pack("<4sI4s", b"RIFF", len(kept) + 4, b"WEBP") + kept


def scrub_gif(data: bytes) -> bytes:
    position = 13 + _gif_palette_size(data[10])
    kept = [data[:position]]
    while data[position : position + 1] in (b"\x21", b"\x2c"):
        start = position
        is_frame = data[position] == 0x2C
        position += 11 + _gif_palette_size(data[position + 9]) if is_frame else 2
        while data[position]:
            position += data[position] + 1
        position += 1
        if data.startswith(_GIF_DRAWING, start):
            kept.append(data[start:position])
    return b"".join([*kept, b"\x3b"])


def _gif_palette_size(flags: int) -> int:
    return 3 * 2 ** ((flags & 7) + 1) if flags & 0x80 else 0


def scrub_bmp(data: bytes) -> bytes:
    """The only text that a BMP can hold is the path of a linked colour profile."""
    if int.from_bytes(data[14:18], "little") < 124 or data[70:74] != b"KNIL":
        return data
    offset, size = struct.unpack_from("<II", data, 126)
    blanked = bytearray(data)
    blanked[14 + offset : 14 + offset + size] = bytes(len(data[14 + offset : 14 + offset + size]))
    blanked[70:74] = b"BGRs"
    return bytes(blanked)


def scrub_netpbm(data: bytes) -> bytes:
    """Drop the comments between the header's fields."""
    kept, position = [data[:2]], 2
    for _ in range(2 if data[:2] in (b"P1", b"P4") else 3):
        if (field := _NETPBM_FIELD.match(data, position)) is None:
            raise ValueError("its header is incomplete")
        kept += [b"\n" if b"#" in field[1] else field[1], field[2]]
        position = field.end()
    return b"".join([*kept, data[position:]])


def scrub_image(data: bytes) -> bytes:
    """An image file without its metadata. Raises `ValueError` for a format that is not known."""
    for signature, scrub in _IMAGE_SCRUBBERS.items():
        if signature.match(data):
            return scrub(data)
    raise ValueError("datakit does not know where this format keeps it")


def orientation_exif(data: bytes) -> bytes | None:
    """A TIFF block with the image's orientation and nothing else, or None if it is upright.

    Read through Pillow, which also finds it in XMP and in PNG text, as it does when decoding.
    """
    with warnings.catch_warnings(action="ignore"), Image.open(io.BytesIO(data)) as image:
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    if orientation not in range(2, 9):
        return None
    one_short = (ExifTags.Base.Orientation, 3, 1, int(orientation))
    return b"MM\0*" + struct.pack(">IH HHIH2x I", 8, 1, *one_short, 0)


def scrub_jpeg(data: bytes) -> bytes:
    """Remove a JPEG's metadata, and any previews, depth maps or video that follow the image."""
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


def scrub_tiff(data: bytes) -> bytes:
    """Copy each page's strips or tiles under a directory of structural tags alone.

    Thumbnails and pages of another size are left out: in a slide scan they show its label.
    """
    order = "<" if data[:2] == b"II" else ">"
    clean, link = bytearray(struct.pack(f"{order}2sHI", data[:2], 42, 0)), 4
    with warnings.catch_warnings(action="ignore"):
        image = TiffImageFile(io.BytesIO(data))
        size = image.size
        for page in ImageSequence.Iterator(image):
            if page.tell() and (page.size != size or is_thumbnail(page)):
                continue
            # A directory starts at an even offset, which the one before it points to.
            clean += bytes(len(clean) % 2)
            struct.pack_into(f"{order}I", clean, link, start := len(clean))
            clean += _tiff_page(image, data, start)
            link = start + 2 + 12 * struct.unpack_from(f"{order}H", clean, start)[0]
    return bytes(clean)


def _tiff_page(image: TiffImageFile, data: bytes, start: int) -> bytes:
    """The current page's directory and pixels, to be written at `start`."""
    tags, orientation = image.tag_v2, image.getexif().get(Tag.Orientation, 1)
    if tags.get(Tag.Compression) == _OLD_JPEG:
        raise ValueError("it is a TIFF with the obsolete kind of JPEG compression")
    directory = ImageFileDirectory_v2(prefix=tags.prefix)
    for tag in filter(tags.__contains__, _TIFF_STRUCTURE):
        directory.tagtype[tag] = tags.tagtype[tag]
        directory[tag] = tags[tag]
    is_tiled = Tag.StripOffsets not in tags
    offsets = Tag.TileOffsets if is_tiled else Tag.StripOffsets
    sizes = Tag.TileByteCounts if is_tiled else Tag.StripByteCounts
    parts = [data[at : at + size] for at, size in zip(tags[offsets], tags[sizes], strict=True)]
    if orientation in range(2, 9):
        directory[Tag.Orientation] = int(orientation)
    directory.tagtype[offsets] = directory.tagtype[sizes] = TiffTags.LONG
    directory[sizes] = tuple(map(len, parts))
    directory[offsets] = places = tuple(accumulate(map(len, parts[:-1]), initial=0))
    if is_tiled:
        # Pillow moves strip offsets past the directory by itself, but not tile offsets.
        first = start + len(directory.tobytes(start))
        directory[offsets] = tuple(first + place for place in places)
    return b"".join([directory.tobytes(start), *parts])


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
        if marker != _JP2_COMMENT:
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


# By content, because extensions lie.
_IMAGE_SCRUBBERS: dict[re.Pattern[bytes], Callable[[bytes], bytes]] = {
    re.compile(rb"\x89PNG"): scrub_png,
    re.compile(rb"\xff\xd8\xff"): scrub_jpeg,
    re.compile(rb"(?s)RIFF....WEBP"): scrub_webp,
    re.compile(rb"II[*+]\0|MM\0[*+]"): scrub_tiff,
    re.compile(rb"GIF8[79]a"): scrub_gif,
    re.compile(rb"BM"): scrub_bmp,
    re.compile(rb"P[1-6f][\s#]"): scrub_netpbm,
    re.compile(rb"(?s)....ftyp(avi[fs]|hei[cxms]|mif1|msf1)"): scrub_avif,
    re.compile(rb"\0\0\0\x0cjP  "): scrub_jp2,
    re.compile(rb"\xff\x4f\xff\x51"): scrub_codestream,
}
