"""Segmentation masks: their pixels' classes, how to tell one from a picture, and their columns."""

import hashlib
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from PIL import Image

from datakit.errors import InputError
from datakit.manifest import Manifest
from datakit.manifest.schema import has_masks
from datakit.media.decoding import decode_paletted, decode_stored, decoding_many, decoding_one
from datakit.media.describing import IMAGE_CODE, content_keys, described_once, map_members
from datakit.media.loading import read_encoded
from datakit.media.members import Member, UnreadableMedia
from datakit.media.pixel_tables import open_pixel_table, read_blocks
from datakit.media.remote import fetched
from datakit.media.scans import open_scan
from datakit.media.stores import Store
from datakit.runtime.cache import open_cache
from datakit.runtime.parallel import map_batches

Classes = NDArray[np.int32]

# A colour is this plus 0xRRGGBB. A grey stays its level, so that it is one class in every file.
COLOUR = 1 << 24
WHITE = 255

# The most values that a mask may have, and the pixels in a row that they then span on average.
_RUNS = ((8, 1), (64, 3), (4096, 10))
_MAX_CLASSES = 256
_JPEG_NOISE = 32
_TINY = 32
_DESCRIBED = pl.Schema(
    {
        "sha256": pl.String(),
        "classes": pl.List(pl.String),
        "palette": pl.List(pl.Struct({"index": pl.String, "colour": pl.String})),
        "colours": pl.List(pl.String),
        "shape": pl.List(pl.Int32),
        "is_mask": pl.Boolean(),
        "is_textured": pl.Boolean(),
        "problem": pl.String(),
        "key": pl.String(),
    }
)


@dataclass(frozen=True)
class Mask:
    """A file's pixels or voxels, read as classes. `is_soft` says that they were thresholded."""

    pixels: Classes
    is_soft: bool = False

    @cached_property
    def _runs(self) -> tuple[Classes, NDArray[np.intp], NDArray[Any]]:
        """Each value, its runs of equal neighbours, and its pixels. Runs are few to sort."""
        starts, lengths = _runs_of(line := self.pixels.ravel())
        values, which, runs = np.unique(line[starts], return_inverse=True, return_counts=True)
        return values, runs, np.bincount(which, lengths)

    @property
    def values(self) -> Classes:
        return self._runs[0]

    @cached_property
    def is_textured(self) -> bool:
        """Whether most neighbours differ, as a photograph's do."""
        line = self.pixels.ravel()
        return line.size > _TINY and 2 * int(np.count_nonzero(line[1:] != line[:-1])) > line.size

    @property
    def is_plausible(self) -> bool:
        """Whether it has few values in flat areas. A scan's flat background does not count."""
        if self.is_textured:
            return False
        values, runs, areas = self._runs
        rest = np.arange(len(values)) != areas.argmax()
        return any(
            len(values) <= most and areas[rest].sum() >= span * runs[rest].sum()
            for most, span in _RUNS
        )

    @property
    def classes(self) -> list[str] | None:
        """The name of each value that occurs, or None where those are too many to be classes."""
        if self.is_textured or len(self.values) > _MAX_CLASSES:
            return None
        return [class_name(value) for value in self.values.tolist()]

    def sharpened(self, *, is_lossy: bool) -> "Mask":
        """Make it black and white again, if JPEG or resizing blurred the edges between those."""
        if self.is_textured:
            return self
        values, runs, areas = self._runs
        between = (values > 0) & (values < WHITE)
        is_grey = (values > _JPEG_NOISE) & (values < WHITE - _JPEG_NOISE)
        # Classes 0 to 18 beside 255 for "ignore" are near black and white too, but lie in areas.
        is_blurred = is_lossy or areas[between].sum() < 3 * runs[between].sum()
        if (
            values[-1] <= WHITE
            and between.sum() > 2
            and (values[between] > WHITE // 2).any()
            and is_blurred
            and 10 * areas[is_grey].sum() < self.pixels.size
        ):
            return Mask((self.pixels > WHITE // 2).astype(np.int32) * WHITE, is_soft=True)
        return self


def _runs_of(line: NDArray[np.generic]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    starts = np.flatnonzero(np.r_[True, line[1:] != line[:-1]])
    return starts, np.diff(starts, append=line.size)


def class_name(value: int) -> str:
    """Spell a mask's value as `mask_classes` does.

    >>> class_name(7), class_name(COLOUR + 0x804080), class_value("#804080") - COLOUR == 0x804080
    ('7', '#804080', True)
    """
    return f"#{value - COLOUR:06x}" if value >= COLOUR else str(value)


def colour_name(red: int, green: int, blue: int) -> str:
    return str(red) if red == green == blue else class_name(COLOUR | red << 16 | green << 8 | blue)


def class_value(name: str) -> int:
    return COLOUR + int(name[1:], 16) if name.startswith("#") else int(name)


def decode_mask(data: bytes) -> Mask:
    """Read a file as classes: a palette's indices, grey levels, colours or voxels, upright."""
    with decoding_one():
        scan = open_scan(data)
    if scan:
        volume = scan.measured(scan.volume[..., 0] if scan.volume.ndim > 3 else scan.volume)
        stored, is_lossy = volume[0] if len(volume) == 1 else volume, False
    else:
        stored, is_lossy = decode_stored(data)
        stored = _one_band(stored, is_lossy=is_lossy) if stored.ndim == 3 else stored
    if stored.dtype.kind == "f":
        stored = np.nan_to_num(stored).clip(-COLOUR, COLOUR - 1)
        is_share = stored.max() <= 1 and (np.abs(stored - np.rint(stored)) > 0.01).any()
        stored = np.rint(stored * WHITE if is_share else stored)
    return Mask(stored.astype(np.int32, copy=False)).sharpened(is_lossy=is_lossy)


def _one_band(bands: NDArray[np.uint8], *, is_lossy: bool) -> NDArray[np.generic]:
    # Converting one pixel of each run is several times quicker on a large mask.
    packed = np.asarray(Image.fromarray(bands).convert("RGBA")).reshape(-1, 4)
    starts, lengths = _runs_of(packed.view(np.uint32).ravel())
    red, green, blue, alpha = packed[starts].T.astype(np.int32)
    colours, tint = COLOUR | red << 16 | green << 8 | blue, abs(red - green) | abs(blue - green)
    if alpha.min() < WHITE and np.ptp(colours) == 0:
        values = alpha
    else:
        is_grey = (tint == 0) | (is_lossy and tint.max() < _JPEG_NOISE)
        values = np.where(is_grey, green, colours)
    return np.repeat(values, lengths).reshape(bands.shape[:2])


def encode_mask(pixels: Classes) -> bytes:
    """Write a PNG from which `decode_mask` gives the same classes."""
    stored: NDArray[np.generic]
    if pixels.max() >= COLOUR:
        colours = np.where(pixels >= COLOUR, pixels, pixels * 0x010101)
        stored = np.stack([colours >> 16, colours >> 8, colours], axis=2).astype(np.uint8)
    else:
        stored = pixels.astype(np.uint8 if pixels.min() >= 0 and pixels.max() <= WHITE else "<u2")
    Image.fromarray(stored).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def _palette(image: Image.Image) -> dict[str, str]:
    """The colour of each index that is in use."""
    used = np.flatnonzero(image.histogram())
    swatch = image.crop((0, 0, len(used), 1))
    swatch.putdata(used.tolist())
    colours = np.asarray(swatch.convert("RGB"))[0].tolist()
    return {str(index): colour_name(*colour) for index, colour in zip(used, colours, strict=True)}


def _in_colour(image: Image.Image) -> Image.Image:
    return image.convert("RGBA" if image.has_transparency_data else "RGB")


def _colours(image: Image.Image) -> list[str] | None:
    """The classes that a mask with a palette would have if it were saved as colours."""
    pixels = _one_band(np.asarray(_in_colour(image)), is_lossy=False)
    return Mask(pixels.astype(np.int32, copy=False)).sharpened(is_lossy=False).classes


def _describe_palette(data: bytes) -> dict[str, object]:
    image = decode_paletted(data)
    pairs = _palette(image).items() if image else ()
    # Where each index is its own grey, the palette says nothing.
    if not image or all(index == colour for index, colour in pairs):
        return {}
    return {"palette": [{"index": i, "colour": c} for i, c in pairs], "colours": _colours(image)}


def _describe(members: Sequence[Member]) -> pl.DataFrame:
    rows: list[dict[str, object]] = []
    for member in fetched(members):
        try:
            mask = decode_mask(data := member.read())
        except UnreadableMedia as problem:
            rows.append({"problem": problem.reason})
            continue
        sha256 = hashlib.sha256(data).hexdigest()
        looks = {"is_mask": mask.is_plausible, "is_textured": mask.is_textured}
        content = {"sha256": sha256, "classes": mask.classes, "shape": list(mask.pixels.shape)}
        rows.append({**content, **looks, **_describe_palette(data), "key": member.tag or sha256})
    return pl.DataFrame(rows, _DESCRIBED)


def describe_masks(store: Store, names: Sequence[str]) -> pl.DataFrame:
    """Give a row for each name. A mask with a `palette` has `colours` beside its `classes`."""
    described = described_once(
        open_cache("masks", depends_on=IMAGE_CODE),
        [store.find(name) for name in names],
        keys=content_keys,
        describe=partial(map_members, _describe, doing="Reading masks"),
    )
    return described.insert_column(0, pl.Series("path", names, pl.String))


def describe_mask_column(store: Store, name: str) -> pl.DataFrame:
    """Do `describe_masks` for each `row` of a Parquet column, as in `train.parquet#label`."""
    blocks = (block.images for block in read_blocks(open_pixel_table(store, name), name))
    cells = (images for images in blocks if isinstance(images, Sequence))
    with decoding_many():
        parts = list(map_batches(_describe, cells, description="Reading masks", threads=True))
    rows = pl.concat([_describe([]), *parts]).drop("key")
    return rows.with_columns(path=pl.lit(name), row=pl.int_range(pl.len()))


def mask_files(manifest: Manifest) -> Manifest:
    """Build a manifest of the masks themselves, with a row for each sample that has one."""
    rows = manifest.samples.drop_nulls("mask_sha256")
    # The mask of a table's row is in the same row.
    files = rows.select("media_root", "row", "mask_classes", path="mask_path", sha256="mask_sha256")
    return manifest.with_samples(files)


def read_mask_files(files: Manifest) -> Iterator[bytes]:
    """Read `mask_files`. One whose classes are its palette's colours comes as a PNG of those."""
    recorded = files.samples["mask_classes"].to_list()
    for data, classes in zip(read_encoded(files), recorded, strict=True):
        image = decode_paletted(data)
        if image and classes != [*_palette(image)] and classes == _colours(image):
            _in_colour(image).save(file := io.BytesIO(), "PNG", compress_level=1)
            yield file.getvalue()
        else:
            yield data


def read_masks(manifest: Manifest) -> Iterator[Classes | None]:
    """Decode each sample's segmentation mask to the class of each pixel.

    A class is a grey level, a palette's index or a colour, as `mask_classes` has it. A colour is
    `2**24 + 0xRRGGBB`. A black and white mask whose edges were blurred is 0 and 255 again.

    Args:
        manifest: The samples. Their media must be readable.

    Yields:
        For each row, an upright array of int32 at the mask's own size, or None if it has no mask.
        A volume's has the shape (slices, height, width).

    Raises:
        InputError: A mask is missing, has changed since it was ingested, or cannot be decoded.
    """
    if not has_masks(manifest.samples):
        yield from [None] * len(manifest)
        return
    contents = read_mask_files(mask_files(manifest))
    for name, sha256 in manifest.samples.select("mask_path", "mask_sha256").iter_rows():
        try:
            yield decode_mask(next(contents)).pixels if sha256 else None
        except UnreadableMedia as problem:
            raise InputError(problem.cause, remedy="Restore the mask.", file=name) from problem
