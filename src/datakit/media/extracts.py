"""What is computed from each sample's small picture, with one decode for all of it.

Linking, scenes and the quick baselines each declare an `Extract`. Inside `extracting`, whichever
step first decodes a sample computes every extract, and the later steps find theirs in the cache.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from datakit.manifest import Manifest
from datakit.media.loading import Picture, grey_squares, map_pictures, shrink_picture
from datakit.media.pixels import Pixels
from datakit.runtime.cache import Cache, Positions, in_order, open_cache, remembering

# Pictures are decoded no larger than this, which for a JPEG is much faster.
READ_SIDE = 256
# Polars hashes the keys, and only promises the same hash within one version.
_CODE = ("datakit.media", "PIL", "numpy", "polars")
_SQUARE_SIDE = 28
_COLUMN = "extract:"


@dataclass(frozen=True)
class Extract:
    """A row of values for each picture.

    Attributes:
        name: The name of its cache.
        compute: Gives the rows of some pictures. It must pickle, to run in the pool.
        depends_on: The packages that decide those rows, beside the decoders.
        max_side: The pictures are shrunk to this side first, which is at most `READ_SIDE`.
    """

    name: str
    compute: Callable[[Sequence[Picture]], pl.DataFrame]
    depends_on: tuple[str, ...] = ()
    max_side: int = READ_SIDE

    def parts(self, manifest: Manifest) -> Iterator[tuple[Positions, pl.DataFrame]]:
        """Yield the rows of a manifest's samples in parts, each with its positions."""
        if (unread := _unread.get()) and self in unread:
            unread.remove(self)
        compute = partial(_extracted, (self, *unread_extracts()))
        is_known, known = manifest.samples["sha256"].is_not_null(), self._cache()
        keys = pl.select(pl.when(is_known).then(content_keys(manifest.samples))).to_series()

        def decode(rows: Positions) -> Iterator[pl.DataFrame]:
            some, start = manifest.taken(rows), 0
            for found in map_pictures(
                some, compute, description="Reading images", max_side=READ_SIDE
            ):
                _keep(keys[rows[start : start + len(found)]], found)
                start += len(found)
                yield found[self._column].struct.unnest()

        known.include_kept()
        return known.get_or_compute(keys, decode)

    def table(self, manifest: Manifest) -> pl.DataFrame:
        """The rows of a manifest's samples, in its order."""
        return in_order(self.parts(manifest))

    @property
    def _column(self) -> str:
        return _COLUMN + self.name

    def _cache(self) -> Cache:
        return open_cache(self.name, depends_on=_CODE + self.depends_on)


# The extracts that no step has asked for yet.
_unread: ContextVar[list[Extract] | None] = ContextVar("extracts", default=None)


@contextmanager
def extracting(*extracts: Extract) -> Iterator[None]:
    """Compute these for every picture that this block ingests or reads for an extract."""
    token = _unread.set(list(extracts))
    try:
        with remembering(*(each.name for each in extracts)):
            yield
            # So that tidying drops them. They include the pictures of withdrawn samples.
            for each in unread_extracts():
                each._cache().include_kept()
    finally:
        _unread.reset(token)


def unread_extracts() -> tuple[Extract, ...]:
    """The extracts that are worth computing for any picture that is decoded now."""
    return tuple(_unread.get() or ())


def content_keys(samples: pl.DataFrame) -> pl.Series:
    """A digest of each image or clip, under which what is read from it is cached."""
    # A row of pixels is hashed without its shape.
    keys = samples.select(pl.coalesce("sha256", "pixel_sha256"), "width", "height").hash_rows()
    if "sign_start" not in samples:
        return keys
    # A clip shows the middle of its sign.
    of_signs = samples.select(keys.alias("key"), "sign_start", "sign_end").hash_rows()
    return keys.zip_with(samples["sign_start"].is_null(), of_signs)


def _extracted(extracts: Sequence[Extract], pictures: Sequence[Picture]) -> pl.DataFrame:
    """A column for each extract. Images are shrunk in place, so the largest goes first."""
    columns = []
    for extract in sorted(extracts, key=lambda each: -each.max_side):
        if extract.max_side < READ_SIDE:
            pictures = [shrink_picture(picture, extract.max_side) for picture in pictures]
        columns.append(extract.compute(pictures).to_struct(extract._column))
    return pl.DataFrame(columns)


def _keep(keys: pl.Series, found: pl.DataFrame) -> None:
    for extract in unread_extracts():
        if extract._column in found:
            extract._cache().keep(keys, found[extract._column].struct.unnest())


@dataclass(frozen=True)
class Harvest:
    """The extracts of the images that an ingest decoded, at these `positions` of a batch."""

    positions: list[int]
    found: pl.DataFrame

    @classmethod
    def of(cls, extracts: Sequence[Extract], pictures: dict[int, Picture]) -> "Harvest":
        found = _extracted(extracts, [*pictures.values()]) if pictures else pl.DataFrame()
        return cls([*pictures], found)

    def keep(self, described: pl.DataFrame) -> None:
        """Store them for the steps to come. `described` has the batch's content columns."""
        if self.positions:
            _keep(content_keys(described)[self.positions], self.found)


def _as_squares(pictures: Sequence[Picture]) -> pl.DataFrame:
    return pl.DataFrame({"square": grey_squares(pictures, _SQUARE_SIDE).reshape(len(pictures), -1)})


SQUARES = Extract("squares", _as_squares)


def read_squares(manifest: Manifest) -> Pixels:
    """What the quick baselines see of each sample: a small grey square."""
    squares = np.empty((len(manifest), _SQUARE_SIDE, _SQUARE_SIDE), np.uint8)
    for positions, rows in SQUARES.parts(manifest):
        squares[positions] = rows["square"].to_numpy().reshape(-1, _SQUARE_SIDE, _SQUARE_SIDE)
    return squares
