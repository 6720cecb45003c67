"""Files that hold many pictures, each addressed by its row."""

import posixpath
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import contextmanager
from tokenize import TokenError

from datakit.errors import InputError
from datakit.media.archived import Spool
from datakit.media.array_pixels import is_named_like_part, open_arrays
from datakit.media.csv_pixels import open_csv
from datakit.media.listing import list_archive
from datakit.media.members import Member, UnreadableMedia, damaged
from datakit.media.row_blocks import PixelTable, RowBlock
from datakit.media.stores import Store
from datakit.tables import DAMAGE, table_suffix

# Arrow reports a damaged file as a ValueError. NumPy parses its headers as Python source.
_BAD_TABLE: tuple[type[Exception], ...] = (*DAMAGE, ValueError, SyntaxError, TokenError)


@contextmanager
def _naming_damage(name: str) -> Iterator[None]:
    try:
        yield
    except _BAD_TABLE as error:
        raise damaged(error, file=name) from error


def _parts_in(store: Store, folder: str) -> dict[str, Member]:
    prefix = posixpath.join(folder, "")
    start, end = (bisect_left(store.names, edge) for edge in (prefix, prefix + "\U0010ffff"))
    files = (name.removeprefix(prefix) for name in store.names[start:end] if name.endswith(".npy"))
    return {f: store.member(prefix + f) for f in files if "/" not in f and is_named_like_part(f)}


def _open(store: Store, name: str) -> PixelTable | None:
    member = store.member(name)
    folder, base = posixpath.split(name)
    if table_suffix(name) in (".csv", ".tsv"):
        return open_csv(member, name)
    if table_suffix(name) == ".parquet":
        from datakit.media.parquet_pixels import open_parquet

        return open_parquet(member)
    if base.lower().endswith(".npz"):
        try:
            parts = list_archive(member, name, Spool()).members
        except InputError as error:
            raise UnreadableMedia(f"a bad .npz. {error.cause.rstrip('.')}", file=name) from error
        return open_arrays({part: parts[part] for part in parts if part.endswith(".npy")})
    if base.endswith(".npy") and is_named_like_part(base):
        return open_arrays(_parts_in(store, folder), only=base)
    return None


def is_pixel_table(store: Store, name: str) -> bool:
    """Whether the file's header announces pictures.

    A damaged .npz counts, so that reading it names the damage; `read_table` does so for the rest.
    """
    try:
        with _naming_damage(name):
            return _open(store, name) is not None
    except InputError:
        return name.lower().endswith(".npz")


def open_pixel_table(store: Store, name: str) -> PixelTable:
    with _naming_damage(name):
        table = _open(store, name)
    if table is None:
        raise InputError(
            "It holds no pictures.",
            remedy="Give a CSV with pixel columns, an .npz of images or a Parquet file of images.",
            file=name,
        )
    return table


def read_blocks(table: PixelTable, name: str) -> Iterator[RowBlock]:
    with _naming_damage(name):
        yield from table.blocks()
