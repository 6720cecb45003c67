"""PNG, WebP, GIF, BMP and Netpbm: keep the parts that draw the picture, and no others."""

import re
import struct
import zlib

from datakit.publish.scrub.orientation import orientation_exif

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
