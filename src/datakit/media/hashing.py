"""What the pixels say about an image: its hashes, its size, and whether it is blank."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np
import polars as pl
import xxhash
from numpy.typing import NDArray
from PIL import Image

from datakit.manifest.schema import COLUMNS
from datakit.media.decoding import BLOCK_BYTES, ImageFilePages, Page
from datakit.media.pixels import (
    Levels,
    Pixels,
    Values,
    are_blank,
    is_widened,
    resize_grey,
    scale_by_depth,
    to_grey,
)
from datakit.media.scans import Scan, is_flat

_NAMES = ("pixel_sha256", "preview_sha256", "phash", "dct_hash", "width", "height", "blank")
PIXEL_COLUMNS = pl.Schema({name: COLUMNS[name] for name in _NAMES})

# Only a dataset with scans has these.
SCAN_COLUMNS = pl.Schema({"scan_format": pl.String(), "slice_count": pl.Int32()})

_PHASH_SIDE = 32
_DCT_SIDE = 28
# Far above the rounding error of a DCT, and far below what one grey level changes.
_ROUNDING = 1e-6
# Pillow keeps four bytes for each pixel.
_STRIP_PIXELS = BLOCK_BYTES // 4
_STACK_PIXELS = 1 << 16
# SHA-256 over a photo's pixels takes half as long as decoding it, so it covers their checksum.
_CHECKSUMMED_PIXELS = 1 << 20


@cache
def _cosines(side: int, *, orthonormal: bool) -> Levels:
    """The first eight rows of the DCT-II matrix."""
    rows = np.cos(np.pi * np.arange(8)[:, None] * (np.arange(side) + 0.5) / side)
    if orthonormal:
        rows *= np.sqrt(2 / side)
        rows[0] /= np.sqrt(2)
    return rows


def _low_frequencies(grey: Levels, *, orthonormal: bool) -> Levels:
    count, side, _ = grey.shape
    cosines = _cosines(side, orthonormal=orthonormal)
    across = (grey.reshape(-1, side) @ cosines.T).reshape(count, side, 8)
    return (cosines @ across).reshape(count, 64)


def _hex(bits: NDArray[np.bool_]) -> list[str]:
    return np.packbits(bits).tobytes().hex(" ", 8).split()


def _phash(thumbnails: Levels) -> list[str]:
    terms = _low_frequencies(thumbnails, orthonormal=False)
    ordered = np.sort(terms, axis=1)
    hashes = _hex(terms > ordered[:, 31:32])
    # In a flat or symmetric image terms tie at the median, and ImageHash's own rounding decides.
    for tied in np.flatnonzero(ordered[:, 32] - ordered[:, 31] < _ROUNDING):
        import imagehash

        hashes[tied] = str(imagehash.phash(Image.fromarray(thumbnails[tied].astype(np.uint8))))
    return hashes


def _dct_hash(grey: Levels) -> list[str]:
    terms = _low_frequencies(grey, orthonormal=True)
    median = np.sort(terms[:, 1:], axis=1)[:, 31:32]
    return _hex(terms > median + _ROUNDING)


def perceptual_hashes(grey: Pixels) -> tuple[str, str]:
    """The `phash` and `dct_hash` of one grey picture."""
    thumbnail = resize_grey(grey[None], _PHASH_SIDE)
    return _phash(thumbnail)[0], _dct_hash(thumbnail)[0]


def _heading(width: int, height: int, channels: int) -> bytes:
    return f"{width}x{height}x{channels}\n".encode()


def sha256_of_each(stack: Pixels, *, heading: bytes = b"") -> list[str]:
    data, size = stack.tobytes(), math.prod(stack.shape[1:])
    starts = range(0, len(data), size)
    return [hashlib.sha256(heading + data[start : start + size]).hexdigest() for start in starts]


class _PixelDigest:
    """The `pixel_sha256` of one picture, from its lines in order."""

    def __init__(self, width: int, height: int, channels: int) -> None:
        self._sha256 = hashlib.sha256(_heading(width, height, channels))
        self._checksum = xxhash.xxh3_128() if width * height > _CHECKSUMMED_PIXELS else None
        self.update = (self._checksum or self._sha256).update

    def finish(self) -> str:
        if self._checksum:
            self._sha256.update(self._checksum.digest())
        return self._sha256.hexdigest()


def _digests(stack: Pixels) -> list[str]:
    height, width, channels = (*stack.shape[1:], 1)[:3]
    if width * height <= _CHECKSUMMED_PIXELS:
        return sha256_of_each(stack, heading=_heading(width, height, channels))
    digests = [_PixelDigest(width, height, channels) for _ in stack]
    for digest, pixels in zip(digests, stack, strict=True):
        digest.update(pixels.data)
    return [digest.finish() for digest in digests]


def _pixel_sha256(stack: Pixels, grey: Pixels) -> list[str]:
    as_grey = _digests(grey)
    if stack.ndim == 3:
        return as_grey
    # A grey picture is the same picture when it is saved as RGB.
    coloured = (stack != grey[..., None]).any(axis=(1, 2, 3))
    as_rgb = _digests(stack)
    return [
        rgb if colour else one for rgb, one, colour in zip(as_rgb, as_grey, coloured, strict=True)
    ]


def values_sha256(values: Values) -> str:
    """A digest of stored values that is the same whichever number type or file format held them."""
    checksum, step = xxhash.xxh3_128(), max(_STRIP_PIXELS // values.shape[1], 1)
    if values.ndim == 3 and (values == values[..., :1]).all():
        values = values[..., 0]
    for top in range(0, len(values), step):
        strip = values[top : top + step].astype("<f8")
        # One bit pattern for every NaN, and for both zeros.
        checksum.update(np.where(np.isnan(strip), np.nan, strip + 0.0).tobytes())
    return hashlib.sha256(f"{values.shape} values\n".encode() + checksum.digest()).hexdigest()


def _page_sha256(page: Page) -> str:
    if page.values is not None:
        return values_sha256(page.values)
    stack = np.asarray(page.preview)[None]
    return _pixel_sha256(stack, to_grey(stack))[0]


def _slice_sha256(values: Values) -> str:
    """The digest that the same slice has as an image file."""
    if values.shape[2:] in ((), (3,)):
        levels = scale_by_depth(values)
        if levels is values or is_widened(values, levels):
            return _page_sha256(Page(Image.fromarray(levels)))
    return values_sha256(values)


def _joined(digests: Sequence[str]) -> str:
    if len(set(digests)) == 1:
        return digests[0]
    return hashlib.sha256(" ".join(digests).encode()).hexdigest()


class Descriptions:
    """Collects images in any order, and gives their columns in the order of their positions."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._positions: list[int] = []
        self._exact: list[str] = []
        self._phash: list[str] = []
        self._dct: list[str] = []
        self._widths: list[int] = []
        self._heights: list[int] = []
        self._blank: list[bool] = []
        self._previews: dict[int, str] = {}
        self.scans: dict[int, tuple[str, int]] = {}

    def add_stack(self, positions: Sequence[int], stack: Pixels) -> None:
        """Add equal-sized images, (n, height, width) or (n, height, width, 3)."""
        height, width = stack.shape[1:3]
        step = max(_STACK_PIXELS // (height * width), 1)
        for start in range(0, len(stack), step):
            pixels = np.ascontiguousarray(stack[start : start + step])
            grey = to_grey(pixels)
            self._exact += _pixel_sha256(pixels, grey)
            self._add_grey(grey)
            # Colours of equal brightness are flat in grey.
            for at in np.flatnonzero(self._blank[-len(grey) :]) - len(grey):
                self._blank[at] = bool(are_blank(pixels[at][None])[0])
        self._positions += positions

    def add_image(self, position: int, image: Image.Image) -> None:
        """Add an image in mode L or RGB. A photo is hashed in strips, and never copied whole."""
        width, height = image.size
        grey = np.empty((1, height, width), np.uint8)
        digest, colour = _PixelDigest(width, height, 3), False
        step = max(_STRIP_PIXELS // width, 1) if width * height > 4 * _STRIP_PIXELS else height
        for top in range(0, height, step):
            box = (0, top, width, min(top + step, height))
            strip = image if step == height else image.crop(box)
            lines = grey[0, top : top + step]
            lines[:] = np.asarray(strip.convert("L"))
            if strip.mode == "RGB":
                channels = np.frombuffer(data := strip.tobytes(), np.uint8).reshape(-1, 3).T
                colour = colour or any((each != lines.ravel()).any() for each in channels)
                if colour or step < height:
                    digest.update(data)
        self._exact += [digest.finish()] if colour else _pixel_sha256(grey, grey)
        self._add_grey(grey)
        self._blank[-1] = self._blank[-1] and Page(image).is_blank
        self._positions.append(position)

    def add_pages(self, pages: Mapping[int, Page]) -> None:
        """Add equal-sized pages by their stored values, of which 8 bits would lose some."""
        shown = (page.picture(for_linking=True).convert("L") for page in pages.values())
        self._add_grey(np.stack([*map(np.asarray, shown)]))
        self._blank[-len(pages) :] = [page.is_blank for page in pages.values()]
        previews = np.stack([np.asarray(page.preview) for page in pages.values()])
        digests = _pixel_sha256(previews, to_grey(previews))
        for at in np.flatnonzero(~are_blank(previews)).tolist():
            self._previews[len(self._exact) + at] = digests[at]
        self._exact += map(_page_sha256, pages.values())
        self._positions += pages

    def add_file(self, position: int, file: ImageFilePages, sha256: str) -> None:
        """Add a file by the stored values of all its pages, or by its bytes if some are unread."""
        digests, blanks = zip(*((_page_sha256(p), p.is_blank) for p in file), strict=True)
        digest = _joined(digests) if file.is_whole else sha256
        self.add_image(position, file.picture(for_linking=True))
        self._exact[-1], self._blank[-1] = digest, all(blanks) and file.is_whole
        self._widths[-1], self._heights[-1] = file.first.preview.size
        self._add_preview(Page(file.first.preview))

    def add_scan(self, position: int, scan: Scan) -> None:
        """Add a scan by the measured values of all its slices."""
        digest_of = _slice_sha256 if len(scan.volume) == 1 else values_sha256
        slices = (scan.measured(each) for volume in scan.volumes() for each in volume)
        digests, blanks = zip(*((digest_of(each), is_flat(each)) for each in slices), strict=True)
        self.add_image(position, scan.picture())
        self._exact[-1], self._blank[-1] = _joined(digests), all(blanks)
        self.scans[position] = scan.format, len(scan.volume)
        if scan.preview:
            self._add_preview(Page(scan.preview))

    def _add_preview(self, page: Page) -> None:
        if (preview := _page_sha256(page)) != self._exact[-1] and not page.is_blank:
            self._previews[len(self._exact) - 1] = preview

    def scan_columns(self) -> pl.DataFrame:
        """The `SCAN_COLUMNS` of each position, null where no scan was added."""
        if not self.scans:
            return SCAN_COLUMNS.to_frame().clear(self._count)
        rows = [self.scans.get(position, (None, None)) for position in range(self._count)]
        return pl.DataFrame(rows, SCAN_COLUMNS, orient="row")

    def _add_grey(self, grey: Pixels) -> None:
        count, height, width = grey.shape
        thumbnails = resize_grey(grey, _PHASH_SIDE)
        self._phash += _phash(thumbnails)
        as_published = height == width == _DCT_SIDE
        self._dct += _dct_hash(grey.astype(np.float64) if as_published else thumbnails)
        self._widths += [width] * count
        self._heights += [height] * count
        self._blank += are_blank(grey).tolist()

    def frame(self) -> pl.DataFrame:
        """One row a position, null where no image was added."""
        columns = [self._exact, self._phash, self._dct, self._widths, self._heights, self._blank]
        columns.insert(1, [self._previews.get(at) for at in range(len(self._exact))])
        added = pl.DataFrame(columns, schema=PIXEL_COLUMNS, orient="col")
        if self._positions == list(range(self._count)):
            return added
        order: list[int | None] = [None] * self._count
        for index, position in enumerate(self._positions):
            order[position] = index
        return added.select(pl.all().gather(pl.Series(order, dtype=pl.UInt32)))
