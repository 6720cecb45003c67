"""From a file's bytes to upright 8-bit pixels, and back to PNG."""

import io
import logging
import re
import struct
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.util import find_spec
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFile, ImageOps, ImageSequence, PngImagePlugin, UnidentifiedImageError

from datakit.errors import InputError
from datakit.media.members import UnreadableMedia, damaged
from datakit.media.pixels import (
    MAX_PIXELS,
    Pixels,
    Values,
    are_blank,
    is_washed_out,
    is_widened,
    scale_by_depth,
    stretch,
)
from datakit.media.scans import (
    NUMPY_SIGNATURE,
    Scan,
    has_dicom_preamble,
    is_flat,
    open_scan,
    require_library,
    scan_suffix,
)

# Pillow knows more, some of which start another program to decode.
IMAGE_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "WEBP", "TIFF", "AVIF", "JPEG2000")
PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
# Up to this size, images are handled faster as a stack of arrays than one by one.
SMALL_PIXELS = 96 * 96

_SUFFIXES = {"JPEG": ".jpg", "MPO": ".jpg", "TIFF": ".tif", "JPEG2000": ".jp2", "HEIF": ".heic"}
# Pillow shrinks a reused block to fit. If a photo's blocks were larger than the strips in which it
# is hashed, one thread's strips would give away the memory that another is about to decode into.
BLOCK_BYTES, _REUSED_BLOCKS = 1 << 18, 1024
_ORIENTATION = 0x0112
_SUBFILE_TYPE, _BITS_PER_SAMPLE, _SAMPLES_PER_PIXEL = 254, 258, 277
_THUMBNAIL_OR_MASK = 0b101
_SIGNATURE = re.compile(
    rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|BM....\0\0\0\0|II[*+]\0|MM\0[*+]|RIFF....WEBP|P[1-6]\s+[\d#]"
    rb"|....ftyp(?:avif|heic|heix|mif1)|\0\0\0\x0cjP  ",
    re.DOTALL,
)
# The header of a grey or RGB image, and straight after it the pixels.
_BARE_PNG = re.compile(
    re.escape(PNG_SIGNATURE) + rb"\0\0\0\rIHDR(....)(....)\x08[\0\x02]\0\0\0....(....)IDAT",
    re.DOTALL,
)
_PNG_END = b"\0\0\0\0IEND\xaeB`\x82"
_HEIF = re.compile(rb"....ftyp(?:he[iv][cxms]|mif1|msf1)", re.DOTALL)
_TIFF = re.compile(rb"II[*+]\0|MM\0[*+]")
_TOO_LARGE = f"larger than the limit of {MAX_PIXELS:,} pixels"
_IMPOSTORS = {
    b"version https://git-lfs": "a Git LFS pointer, not the file (run `git lfs pull`)",
    b"/annex/objects": "a git-annex pointer, not the file (run `git annex get`)",
    b"<!doctype html": "a web page, not an image",
    b"<html": "a web page, not an image",
}

# Pillow refuses twice its limit, and only warns below that.
if Image.MAX_IMAGE_PIXELS is not None:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
# It also refuses a PNG with over a megabyte of metadata in one chunk, as Photoshop writes them.
PngImagePlugin.MAX_TEXT_CHUNK = max(PngImagePlugin.MAX_TEXT_CHUNK, PngImagePlugin.MAX_TEXT_MEMORY)
# It logs an error for each TIFF with many bands, which tifffile then reads.
logging.getLogger("PIL.TiffImagePlugin").addHandler(logging.NullHandler())


class _UnknownFormat(UnreadableMedia):
    """Pillow does not understand the file's header."""


def has_image_signature(head: bytes) -> bool:
    return _SIGNATURE.match(head) is not None or has_dicom_preamble(head)


def why_not_media(data: bytes) -> str | None:
    """What a failed download left in a file's place, if it did."""
    head = data[:64].lstrip().lower()
    found = (reason for start, reason in _IMPOSTORS.items() if head.startswith(start))
    return next(found, None) if data else "an empty file"


def _why_unknown(data: bytes) -> str:
    if data.startswith(NUMPY_SIGNATURE):
        return "an array, not a picture (the model stgcn reads keypoints)"
    if has_image_signature(data):
        return "corrupt or truncated (its header is damaged)"
    return why_not_media(data) or "corrupt, or not an image in a known format"


def _open_heif(data: bytes) -> Image.Image:
    require_library("pillow_heif", extra="heic", holds="a HEIC image")
    from pillow_heif import HeifImageFile

    return HeifImageFile(io.BytesIO(data))


def _open(data: bytes) -> Image.Image:
    try:
        image: Image.Image = Image.open(io.BytesIO(data), formats=IMAGE_FORMATS)
    except UnidentifiedImageError as error:
        if not _HEIF.match(data):
            raise _UnknownFormat(_why_unknown(data)) from error
        image = _open_heif(data)
    except Image.DecompressionBombError as error:
        raise UnreadableMedia(_TOO_LARGE) from error
    if image.width * image.height > MAX_PIXELS:
        raise UnreadableMedia(f"{image.width} × {image.height} is {_TOO_LARGE}")
    return image


def _is_deep(image: Image.Image) -> bool:
    return image.mode in ("I", "F") or image.mode.startswith("I;16")


def flatten(image: Image.Image) -> Image.Image:
    """The image as it looks on a page, in mode L or RGB."""
    if _is_deep(image):
        return Image.fromarray(scale_by_depth(np.asarray(image)))
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    if not image.has_transparency_data:
        return image if image.mode == mode else image.convert(mode)
    layer = image.convert("RGBA")
    # A white drawing would vanish on white.
    for background in ("white", "black"):
        page = Image.new("RGB", image.size, background)
        page.paste(layer, mask=layer)
        if page.convert("L").getextrema() != (255, 255):
            break
    return page.convert(mode)


def _upright(image: Image.Image) -> Image.Image:
    # Damaged metadata does not spoil the pixels, and viewers ignore it too.
    with suppress(SyntaxError, ValueError, TypeError, AttributeError, struct.error):
        if image.getexif().get(_ORIENTATION, 1) != 1:
            ImageOps.exif_transpose(image, in_place=True)
    return image


@contextmanager
def decoding_one() -> Iterator[None]:
    """Turn whatever a decoder raises into the reason why the file cannot be used."""
    try:
        yield
    except (UnreadableMedia, MemoryError):
        raise
    except InputError as error:
        raise UnreadableMedia(error.cause.rstrip(".")) from error
    except Exception as error:  # Decoders raise nearly any type on damaged input.
        raise damaged(error) from error


@contextmanager
def decoding_many() -> Iterator[None]:
    """Silence Pillow's warnings, and let it reuse memory: mapping a photo's afresh is slow.

    Training scripts often let it pad truncated images, which would then pass for whole ones. All
    these settings are the whole process's, so they go around a pool of threads, not inside it.
    """
    memory: Any = Image.core  # type: ignore[attr-defined]
    blocks, block_bytes = memory.get_blocks_max(), memory.get_block_size()
    pads = ImageFile.LOAD_TRUNCATED_IMAGES
    memory.set_block_size(BLOCK_BYTES)
    memory.set_blocks_max(max(blocks, _REUSED_BLOCKS))
    ImageFile.LOAD_TRUNCATED_IMAGES = False
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        memory.set_block_size(block_bytes)
        memory.set_blocks_max(blocks)
        ImageFile.LOAD_TRUNCATED_IMAGES = pads


@dataclass(frozen=True)
class Page:
    """One page of an image file, or one row of an array.

    `preview` is the page in 8-bit grey or RGB, scaled by its depth. `values` are the stored values,
    kept only where the preview loses some of them.
    """

    preview: Image.Image
    values: Values | None = None

    @classmethod
    def of(cls, image: Image.Image) -> "Page":
        preview = flatten(image)
        if _is_deep(image):
            values = np.asarray(image)
            return cls(preview, None if is_widened(values, np.asarray(preview)) else values)
        page = cls(preview)
        if image.has_transparency_data and page.is_blank:
            # A fourth band that is no alpha, such as infrared, can hide a whole picture.
            hidden = np.asarray(image.convert("RGBA"))
            return page if are_blank(hidden[None])[0] else cls(preview, hidden)
        return page

    @cached_property
    def is_blank(self) -> bool:
        if self.values is not None:
            return is_flat(self.values)
        extrema = np.reshape(self.preview.getextrema(), (-1, 2))
        return bool(are_blank(extrema.T[None, None])[0])

    @cached_property
    def _colours(self) -> Values | None:
        """The stored values in grey or RGB. A fourth band is shown only if the others are flat."""
        if (values := self.values) is None or values.ndim == 2 or values.shape[2] == 3:
            return values
        return values[..., 3] if (values[..., :3] == values[0, 0, :3]).all() else values[..., :3]

    @cached_property
    def is_lost(self) -> bool:
        """Whether the preview hides the picture, as it does one in a narrow range of 16 bits."""
        if self._colours is None or self.is_blank:
            return False
        levels = np.asarray(self.preview.convert("L" if self._colours.ndim == 2 else "RGB"))
        if levels.shape != self._colours.shape or are_blank(levels[None])[0]:
            return True
        return is_washed_out(self._colours, levels)

    def picture(self, *, for_linking: bool = False) -> Image.Image:
        """The preview, or the stretched values where it is lost or copies are being sought."""
        if self._colours is not None and (for_linking or self.is_lost):
            return Image.fromarray(stretch(self._colours))
        return self.preview


def _deep_colours(data: bytes, number: int) -> Values:
    """A page's colours at their full depth. Pillow keeps only the high byte of each."""
    import cv2

    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    buffer, wanted = np.frombuffer(data, np.uint8), (number, number + 1)
    is_read, pages = cv2.imdecodemulti(buffer, cv2.IMREAD_UNCHANGED, range=wanted)
    if not is_read or pages[0].ndim != 3:
        raise ValueError("its bands cannot be read at their full depth")
    return without_flat_alpha(pages[0][..., [2, 1, 0, 3][: pages[0].shape[2]]])


def is_thumbnail(page: Image.Image) -> bool:
    """Whether a TIFF marks this page as a smaller copy or a mask of another."""
    return bool(getattr(page, "tag_v2", {}).get(_SUBFILE_TYPE, 0) & _THUMBNAIL_OR_MASK)


def without_flat_alpha(values: Values) -> Values:
    has_four = values.ndim == 3 and values.shape[2] == 4
    return values[..., :3] if has_four and (values[..., 3] == values[0, 0, 3]).all() else values


class ImageFilePages:
    """The pages or frames of an image file, for a caller inside `decoding_many`.

    A large JPEG may come out smaller, with at least `enough` pixels along its longer side.
    `is_whole` turns false when some stored values cannot be read, though the `first` page can.
    """

    def __init__(self, data: bytes, *, enough: int | None = None) -> None:
        self._data, self.is_whole = data, True
        with decoding_one():
            image = _open(data)
            if enough and image.format != "HEIF" and (longest := max(image.size)) > enough:
                # A JPEG decodes several times faster at a half, a quarter or an eighth of its size.
                width, height = (-(-side * enough // longest) for side in image.size)
                image.draft(None, (width, height))
            # A phone's JPEG (MPO) or HEIC also holds previews and depth maps of its one photo.
            is_photo = image.format in ("MPO", "HEIF")
            self.has_more = not is_photo and getattr(image, "is_animated", False)
            self.first = self._page(image)

    def _page(self, image: Image.Image) -> Page:
        tags = getattr(image, "tag_v2", {})
        is_deep_colour = image.mode in ("RGB", "RGBA") and (
            self._data[24] == 16
            if image.format == "PNG"
            else max(tags.get(_BITS_PER_SAMPLE, [8])) > 8
        )
        self.is_whole &= tags.get(_SAMPLES_PER_PIXEL, 1) <= len(image.getbands())
        image.load()
        page = Page.of(_upright(image))
        if not is_deep_colour:
            return page
        try:
            with decoding_one():
                values = _deep_colours(self._data, image.tell())
        except UnreadableMedia:
            self.is_whole = False
            return page
        is_exact = is_widened(values, np.asarray(page.preview.convert("RGB")))
        return page if is_exact else Page(page.preview, values)

    def __iter__(self) -> Iterator[Page]:
        """Every page in order."""
        yield self.first
        if not self.has_more:
            return
        image, pixels = _open(self._data), 0
        try:
            with decoding_one():
                for frame in islice(ImageSequence.Iterator(image), 1, None):
                    if (pixels := pixels + frame.width * frame.height) > MAX_PIXELS:
                        raise UnreadableMedia(_TOO_LARGE)
                    if not is_thumbnail(frame):
                        page = self._page(frame)
                        yield Page(page.preview.copy(), page.values)
        except UnreadableMedia:
            self.is_whole = False

    def picture(self, *, for_linking: bool = False) -> Image.Image:
        """The first page that is not blank, or for linking the middle one: covers are shared."""
        page = self.first
        if self.has_more:
            place = sum(not each.is_blank for each in self) // 2 if for_linking else 0
            page = next(islice((each for each in self if not each.is_blank), place, None), page)
        return page.picture(for_linking=for_linking)


def open_picture(data: bytes, *, enough: int | None = None) -> ImageFilePages | Scan:
    """Decode an image file or a scan, by its content, for a caller inside `decoding_many`."""
    with decoding_one():
        if scan := open_scan(data):
            return scan
        if not _TIFF.match(data):
            return ImageFilePages(data, enough=enough)
        from datakit.media.bands import open_bands

        try:
            file = ImageFilePages(data)
        except _UnknownFormat:
            return open_bands(data)
        if file.is_whole or not find_spec("tifffile"):
            return file
        return replace(open_bands(data), preview=file.first.preview)


def decode_small_png(data: bytes) -> Pixels | None:
    """The pixels of a small 8-bit PNG that holds nothing else, or None for any other file.

    On such a file Pillow spends most of its time in Python, and libspng is several times faster.
    """
    if not (found := _BARE_PNG.match(data)) or not data.endswith(_PNG_END):
        return None
    width, height, length = (int.from_bytes(field) for field in found.groups())
    if width * height > SMALL_PIXELS or len(data) != found.end() + length + 4 + len(_PNG_END):
        return None
    import imagecodecs

    try:
        return np.asarray(imagecodecs.spng_decode(data))
    except imagecodecs.SpngError:  # Pillow then says what is wrong.
        return None


def decodes_smaller(data: bytes, size: tuple[int, int], enough: int) -> bool:
    """Whether asking for `enough` pixels may give another picture than decoding the whole."""
    return data.startswith(b"\xff\xd8") and max(size) >= 2 * enough


def decode_quietly(
    data: bytes, *, enough: int | None = None, for_linking: bool = False
) -> Image.Image:
    """The picture in an image file, for a caller inside `decoding_many`."""
    return open_picture(data, enough=enough).picture(for_linking=for_linking)


def shrink(image: Image.Image, max_side: int | None) -> Image.Image:
    if max_side:
        image.thumbnail((max_side, max_side), Image.Resampling.LANCZOS, reducing_gap=3)
    return image


def decode_image(data: bytes, *, max_side: int | None = None) -> Image.Image:
    """The first page that is not blank: upright, in mode L or RGB, and within `max_side`."""
    with decoding_many():
        return shrink(decode_quietly(data, enough=max_side), max_side)


def decode_depth(data: bytes) -> NDArray[np.float32]:
    """A depth map's own values, upright and not rescaled."""
    with decoding_many(), decoding_one():
        image = _open(data)
        if len(image.getbands()) > 1 or image.mode == "P":
            raise UnreadableMedia("a colour image, not a depth map")
        image.load()
        return np.asarray(_upright(image), dtype=np.float32)


def decode_stored(data: bytes) -> tuple[NDArray[Any], bool]:
    """The first page's own values, upright, with a palette's indices. Also whether it is a JPEG."""
    with decoding_one():
        image = _open(data)
        image.load()
        return np.asarray(_upright(image)), image.format in ("JPEG", "MPO")


def decode_paletted(data: bytes) -> Image.Image | None:
    """The upright first page, if its pixels are indices into a palette."""
    with suppress(UnreadableMedia), decoding_one():
        if (image := _open(data)).mode == "P":
            image.load()
            return _upright(image)
    return None


def image_suffix(data: bytes) -> str:
    """The extension that suits a file's content."""
    if data.startswith(PNG_SIGNATURE):
        return ".png"
    if suffix := scan_suffix(data) or (".tif" if _TIFF.match(data) else None):
        return suffix
    with warnings.catch_warnings(action="ignore"), decoding_one():
        kind = _open(data).format or ""
    return _SUFFIXES.get(kind, f".{kind.lower()}")


def _chunk(kind: bytes, body: bytes) -> bytes:
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def encode_png(pixels: Pixels) -> bytes:
    """Grey or RGB pixels as PNG. On tiny images this is several times faster than Pillow."""
    height, width = pixels.shape[:2]
    lines = np.zeros((height, 1 + pixels.size // height), np.uint8)
    lines[:, 1:] = pixels.reshape(height, -1)
    header = struct.pack(">IIBB3x", width, height, 8, 2 if pixels.ndim == 3 else 0)
    # Under a kilobyte, compressing costs more time than the few bytes saved are worth.
    body = zlib.compress(lines.tobytes(), 1 if lines.size > 1024 else 0)
    return PNG_SIGNATURE + _chunk(b"IHDR", header) + _chunk(b"IDAT", body) + _chunk(b"IEND", b"")
