"""Files that hold many pictures, each addressed by its row, and the blocks they are read in."""

import math
import posixpath
import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
import polars as pl

from datakit.errors import InputError
from datakit.media.array_files import ARRAY_DAMAGE, HDF5, array_format, open_array_file, open_npy
from datakit.media.members import Member, damaged
from datakit.media.pixels import Pixels, Values
from datakit.media.scans import MIN_SIDE
from datakit.media.stores import Store
from datakit.tables.reading import table_suffix

# `train.parquet#label` is one column of that file, which is read as a table of its own.
COLUMN_OF_TABLE = r"(?is)^(.+\.parquet)#(.+)$"


@dataclass(frozen=True)
class RowBlock:
    """Rows as a stack of pixels or as encoded files, with the table's other columns.

    `problems` gives the reason for each row of the stack that holds no picture. `stored` gives
    the values of each row that the stack's 8 bits lose some of.
    """

    images: Pixels | Sequence[Member]
    fields: pl.DataFrame
    problems: Mapping[int, str] = field(default_factory=dict)
    stored: Mapping[int, Values] = field(default_factory=dict)


class PixelTable(Protocol):
    @property
    def class_names(self) -> Mapping[str, Sequence[str]]: ...

    def blocks(self) -> Iterator[RowBlock]: ...


def square_shape(values: int) -> tuple[int, ...] | None:
    """The square picture, grey or RGB, that has this many values.

    >>> square_shape(784), square_shape(2352), square_shape(100_001)
    ((28, 28), (28, 28, 3), None)
    """
    for channels in ((), (3,)):
        side = math.isqrt(values // math.prod(channels))
        if side >= MIN_SIDE and side * side * math.prod(channels) == values:
            return (side, side, *channels)
    return None


class Unflattener:
    """Folds rows of values into pictures.

    Colour comes pixel by pixel, or plane by plane as in CIFAR. No header says which, so the first
    rows decide for the table: neighbours in a picture are alike.
    """

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._shape = shape
        self._planar: bool | None = None

    def __call__(self, rows: Values) -> Values:
        pictures = rows.reshape(len(rows), *self._shape)
        if len(self._shape) == 2:
            return pictures
        planes = rows.reshape(len(rows), 3, *self._shape[:2]).transpose(0, 2, 3, 1)
        if self._planar is None:
            self._planar = _roughness(planes[:64]) < _roughness(pictures[:64])
        return planes if self._planar else pictures


def _roughness(pictures: Values) -> int:
    levels = pictures.astype(np.int64)
    return sum(int(np.abs(np.diff(levels, axis=axis)).sum()) for axis in (1, 2))


@contextmanager
def naming_damage(name: str) -> Iterator[None]:
    try:
        yield
    # Arrow too reports a damaged file as a ValueError.
    except ARRAY_DAMAGE as error:
        raise damaged(error, file=name) from error


def _arrays_in(store: Store, folder: str) -> dict[str, Member]:
    prefix = posixpath.join(folder, "")
    start, end = (bisect_left(store.names, edge) for edge in (prefix, prefix + "\U0010ffff"))
    files = (name.removeprefix(prefix) for name in store.names[start:end] if name.endswith(".npy"))
    return {f: store.member(prefix + f) for f in files if "/" not in f}


def _open(store: Store, name: str) -> PixelTable | None:
    # Imported here, because each format builds on this module.
    from datakit.media.pixel_arrays import as_table, is_named_like_part
    from datakit.media.pixel_csv import open_csv

    column = None
    if name not in store and (found := re.match(COLUMN_OF_TABLE, name)):
        name, column = found.groups()
    member = store.member(name)
    folder, base = posixpath.split(name)
    if table_suffix(name) in (".csv", ".tsv"):
        return open_csv(member, name)
    if table_suffix(name) == ".parquet":
        from datakit.media.pixel_parquet import open_parquet

        return open_parquet(member, column)
    if not base.lower().endswith(".npy"):
        return as_table(open_array_file(member, name)) if array_format(name) else None
    if not is_named_like_part(base):
        return None
    parts = _arrays_in(store, folder).items()
    return as_table([open_npy(m, part) for part, m in parts if is_named_like_part(part)], only=base)


def is_pixel_table(store: Store, name: str) -> bool:
    """Whether the file's header announces pictures.

    A damaged file of arrays counts, so that reading it names the damage, as `read_table` does for
    other tables. One that may be a single sample or a model's weights does not.
    """
    try:
        with naming_damage(name):
            return _open(store, name) is not None
    except InputError:
        return array_format(name) not in (None, HDF5) and not name.lower().endswith(".npy")


def open_pixel_table(store: Store, name: str) -> PixelTable:
    with naming_damage(name):
        table = _open(store, name)
    if table is None:
        raise InputError(
            "It holds no pictures.",
            remedy="Give a CSV of pixels, or a NumPy, IDX, HDF5 or Parquet file of images.",
            file=name,
        )
    return table


def read_blocks(table: PixelTable, name: str) -> Iterator[RowBlock]:
    with naming_damage(name):
        yield from table.blocks()
