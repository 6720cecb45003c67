"""Files of arrays, such as MNIST's and CIFAR's: which to read, and the labels that lie apart."""

from collections.abc import Iterable, Sequence

import polars as pl

from datakit.errors import InputError
from datakit.ingest.inventory import Inventory
from datakit.ingest.paths.names import folder_of, name_of, without_suffix, words
from datakit.ingest.record import is_document
from datakit.media.array_files import (
    CIFAR,
    HDF5,
    array_format,
    open_array_file,
    open_cifar,
    why_closed,
)
from datakit.media.members import UnreadableMedia
from datakit.media.pixel_arrays import (
    IMAGE_ROLES,
    LABEL_ROLES,
    class_names,
    label_array,
    label_column,
)
from datakit.media.pixel_tables import naming_damage

_CLASS_FILES = ("batches.meta", "meta", "batches.meta.txt", "fine_label_names.txt")


def skip_unusable_arrays(inventory: Inventory) -> None:
    """List the files whose library is missing, and those that are also here unpacked."""
    for name in inventory.others(array_format):
        if reason := why_closed(name):
            inventory.skip([name], reason)
        elif name.endswith(".gz") and name.removesuffix(".gz") in inventory.store:
            inventory.skip([name], "the packed copy of a file beside it", harmless=True)


def skip_damaged_arrays(inventory: Inventory, names: Iterable[str]) -> None:
    """List the empty batches and damaged HDF5 among files in which no pictures were found."""
    for name in names:
        member, kind = inventory.store.member(name), array_format(name)
        try:
            if kind == CIFAR and not member.size:
                raise UnreadableMedia("an empty file")
            with naming_damage(name):
                if kind == HDF5 and not is_document(name):
                    open_array_file(member, name)
        except UnreadableMedia as problem:
            inventory.skip([name], problem.reason, damaged=True)


def _subject(path: str) -> tuple[str, ...]:
    """A path's words, but for those in which a file of pictures differs from its labels."""
    # `idx3` and `idx1` count the axes, and some unpackers make a folder of each file.
    parts = (without_suffix(part.split("idx")[0]) for part in path.split("/"))
    spelled = (word for part in parts for word in words(part))
    return tuple(word for word in spelled if word not in (*IMAGE_ROLES, *LABEL_ROLES))


def with_array_labels(inventory: Inventory, name: str, rows: pl.DataFrame) -> pl.DataFrame:
    """Take labels from the file that is named like the pictures', as `train-labels.npz` is."""
    subject = _subject(name)
    partners = [
        other
        for other in inventory.others(array_format)
        if not {*LABEL_ROLES}.isdisjoint(words(other)) and _subject(other) == subject
    ]
    for other in sorted(partners, key=lambda other: array_format(other) != array_format(name)):
        with naming_damage(inventory.where(other)):
            array = label_array(open_array_file(inventory.store.member(other), other))
            if array is None:
                continue
            if (count := array.shape[0]) != rows.height:
                raise InputError(
                    f"It has {count:,} labels, and {name_of(name)} has {rows.height:,} pictures.",
                    remedy="Download both files again, or move this one away.",
                    file=inventory.where(other),
                )
            labels = label_column(array)
        if labels is not None:
            inventory.take_table(other)
            return rows.with_columns(labels)
    return rows


def declared_classes(inventory: Inventory, name: str) -> Sequence[str]:
    """The names of the classes, from an HDF5 file itself or from the `meta` beside a batch."""
    store = inventory.store
    if array_format(name) == HDF5:
        with naming_damage(inventory.where(name)):
            return class_names(open_array_file(store.member(name), name))
    beside = (f"{folder_of(name)}/{file}".lstrip("/") for file in _CLASS_FILES)
    meta = next(filter(store.__contains__, beside), None)
    if array_format(name) != CIFAR or meta is None:
        return ()
    with naming_damage(inventory.where(meta)):
        arrays = open_cifar(store.member(meta), meta)
    inventory.take_table(meta)
    return class_names(arrays) if arrays else inventory.read_lines(meta)


def with_class_names(rows: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
    """Replace each label that is the number of one of these classes with its name."""
    if not names or "label" not in rows:
        return rows
    return rows.with_columns(pl.col("label").replace([*map(str, range(len(names)))], [*names]))
