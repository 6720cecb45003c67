"""Images as the kernels want them: small, grey, without paint, and stored end to end."""

import math
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Self

import numpy as np
import polars as pl
import xxhash
from PIL import Image

from datakit.lineage.affine import IDENTITY, composed, inverted, pose_column, poses_of
from datakit.lineage.arrays import (
    Bytes,
    Doubles,
    Flags,
    Integers,
    mapped,
)
from datakit.lineage.kernels.grids import HIDDEN, picture_at
from datakit.lineage.kernels.masking import backdrop_share, without_paint
from datakit.manifest import Manifest
from datakit.media import extracts
from datakit.media.loading import map_pictures

# A larger image is shrunk to the area of a square of this side.
SIDE = 128
_MIN_SHRUNK_SIDE = 56
READ_SIDE = extracts.READ_SIDE
# Below this side, different images agree by chance, so only exact copies are linked.
MIN_SIDE = 12
# Below this side, an image has too few keypoints to be found by them.
KEYPOINT_SIDE = 56
# An image of no more pixels than this is compared in full, and has nothing more to show.
SMALL_AREA = 64 * 64


def shrunk_size(width: int, height: int) -> tuple[int, int]:
    scale = min(SIDE / math.sqrt(width * height), 1)
    width, height = (max(round(s * scale), min(s, _MIN_SHRUNK_SIDE)) for s in (width, height))
    return width, height


def shrunk(image: Image.Image | Bytes) -> Bytes:
    """Make an image grey, and shrink it to no more pixels than are ever compared."""
    if isinstance(image, np.ndarray):
        if image.ndim == 2 and image.size <= SIDE**2:
            return np.array(image, order="C")
        image = Image.fromarray(image)
    grey = image if image.mode == "L" else image.convert("L")
    if (size := shrunk_size(*grey.size)) != grey.size:
        grey = grey.resize(size, Image.Resampling.HAMMING, reducing_gap=3)
    return np.frombuffer(bytearray(grey.tobytes()), np.uint8).reshape(grey.height, grey.width)


def grown(mask: Flags, rim: int) -> Flags:
    """Widen a mask by so many pixels on every side."""
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(mask, rim), mask.shape)
    return np.asarray(windows.any(axis=(0, 1)))


def shrink_all(images: Sequence[Image.Image | Bytes]) -> list[Bytes]:
    return [shrunk(image) for image in images]


@dataclass(frozen=True)
class Pictures:
    """Many pictures in a temporary file.

    `layout` holds each one's start, height and width. `windows` holds the pose from its frame to
    its image's, which also has the borders. `backdrops` holds each image's `backdrop_share`.
    `wholes` is the layout of the images with their paint on, where they were masked.
    """

    pixels: Bytes
    layout: Integers
    windows: Doubles
    backdrops: Doubles
    wholes: Integers | None = None

    @classmethod
    def of(cls, greys: Iterable[Bytes]) -> Self:
        """Mask and store pictures that `shrunk` made."""
        boxes, backdrops, starts = [], [], []
        with tempfile.TemporaryFile() as file:
            for given in greys:
                # A picture in 0 and 1 has no contrast to speak of.
                grey = given * np.uint8(255) if given.max() == 1 else given
                picture, box = without_paint(grey)
                boxes.append((*box, grey.shape[1], grey.shape[0]))
                backdrops.append(backdrop_share(grey))
                start = file.tell()
                file.write(picture.data)
                is_masked = picture.shape != grey.shape or picture.min() == HIDDEN
                starts.append((start, file.tell() if is_masked else start))
                if is_masked:
                    file.write(np.maximum(grey, HIDDEN + 1).tobytes())
            pixels = mapped(file)
        near, far, whole = np.array(boxes, np.int64).reshape(-1, 3, 2).transpose(1, 0, 2)
        masked_at, whole_at = np.array(starts, np.int64).reshape(-1, 2).T
        layout = np.ascontiguousarray(np.column_stack([masked_at, (far - near)[:, ::-1]]))
        wholes = np.ascontiguousarray(np.column_stack([whole_at, whole[:, ::-1]]))
        windows = np.zeros((len(boxes), 2, 3))
        windows[:, [0, 1], [0, 1]] = (far - near) / whole
        windows[:, :, 2] = (far + near) / whole - 1
        return cls(pixels, layout, windows, np.array(backdrops), wholes)

    @classmethod
    def unmasked(cls, pictures: Iterable[Bytes]) -> Self:
        """Store pictures as they are. Black in them stands for paint."""
        places, backdrops = [], []
        with tempfile.TemporaryFile() as file:
            for picture in pictures:
                places.append((file.tell(), *picture.shape))
                backdrops.append(0.0 if picture.min() == HIDDEN else backdrop_share(picture))
                file.write(picture.data)
            pixels = mapped(file)
        layout = np.array(places, np.int64).reshape(-1, 3)
        return cls(pixels, layout, np.tile(IDENTITY, (len(layout), 1, 1)), np.array(backdrops))

    @classmethod
    def read(cls, manifest: Manifest) -> "Pictures":
        """Read a manifest's images in its order, from the cache where it has them."""
        if not len(manifest):
            return cls.of(())
        places = []

        def greys() -> Iterator[Bytes]:
            for positions, rows in GREYS.parts(manifest):
                places.append(positions)
                for width, data in rows.iter_rows():
                    yield np.frombuffer(bytearray(data), np.uint8).reshape(-1, width)

        return cls.of(greys()).taken(np.concatenate(places).argsort())

    @classmethod
    def joined(cls, *parts: "Pictures") -> "Pictures":
        """Copy pictures from several files into one, so that the kernels can compare them."""
        layouts = []
        with tempfile.TemporaryFile() as file:
            for part in parts:
                both = np.stack([part.layout, part.bare.layout])
                starts, once, at = np.unique(both[..., 0], return_index=True, return_inverse=True)
                areas = both[..., 1:].prod(axis=2).ravel()[once]
                both[..., 0] = (file.tell() + areas.cumsum() - areas)[at.reshape(2, -1)]
                layouts.append(both)
                for start, area in zip(starts.tolist(), areas.tolist(), strict=True):
                    file.write(part.pixels[start : start + area].data)
            pixels = mapped(file)
        layout, wholes = np.concatenate(layouts, axis=1)
        windows = np.concatenate([part.windows for part in parts])
        backdrops = np.concatenate([part.backdrops for part in parts])
        return cls(pixels, layout, windows, backdrops, wholes)

    def __len__(self) -> int:
        return len(self.layout)

    def __getitem__(self, row: int) -> Bytes:
        return picture_at(self.pixels, self.layout, row)

    def taken(self, rows: Integers) -> "Pictures":
        layout, wholes = self.layout[rows], self.bare.layout[rows]
        return Pictures(self.pixels, layout, self.windows[rows], self.backdrops[rows], wholes)

    @cached_property
    def bare(self) -> "Pictures":
        """The same images, whole and with their paint on."""
        if self.wholes is None:
            return self
        return Pictures(
            self.pixels, self.wholes, np.tile(IDENTITY, (len(self), 1, 1)), self.backdrops
        )

    def between_images(self, pairs: pl.DataFrame) -> pl.Series:
        """Convert each `pose` between two pictures to the pose between their whole images."""
        first, second = (self.windows[pairs[end].to_numpy()] for end in ("first", "second"))
        return pose_column(composed(second, composed(poses_of(pairs), inverted(first))))

    def framed(self, links: pl.DataFrame) -> pl.DataFrame:
        """Convert each `pose` between two whole images to the pose between their pictures."""
        child, parent = (self.windows[links[end].to_numpy()] for end in ("child", "parent"))
        poses = composed(inverted(parent), composed(poses_of(links), child))
        return links.with_columns(pose_column(poses))

    @cached_property
    def keys(self) -> Integers:
        """A digest of each picture, under which work on it is cached."""
        digests = (
            xxhash.xxh3_64_intdigest(self.pixels[start : start + height * width].data, seed=width)
            for start, height, width in zip(*self.layout.T.tolist(), strict=True)
        )
        return np.fromiter(digests, np.uint64, len(self)).view(np.int64)

    @property
    def shortest_sides(self) -> Integers:
        return np.asarray(self.layout[:, 1:].min(axis=1))

    @property
    def areas(self) -> Integers:
        return np.asarray(self.layout[:, 1:].prod(axis=1))


def read_shrunk(manifest: Manifest) -> Iterable[Bytes]:
    batches = map_pictures(manifest, shrink_all, description="Reading images", max_side=READ_SIDE)
    return chain.from_iterable(batches)


def _as_rows(images: Sequence[Image.Image | Bytes]) -> pl.DataFrame:
    greys = shrink_all(images)
    widths = [grey.shape[1] for grey in greys]
    return pl.DataFrame({"width": widths, "pixels": [grey.tobytes() for grey in greys]})


GREYS = extracts.Extract("pictures", _as_rows, ("datakit.lineage",))
