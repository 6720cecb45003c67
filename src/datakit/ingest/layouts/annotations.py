"""What the readers of annotation files share: finding the files, and collecting their objects."""

import json
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from textwrap import shorten
from typing import Any, TypeVar
from xml.etree import ElementTree

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from datakit.errors import InputError
from datakit.ingest.inventory import Inventory
from datakit.ingest.layouts.base import Labels
from datakit.ingest.objects import Object, Size, fit_to_images, in_pixels, objects_frame
from datakit.ingest.paths.matching import FileIndex, Mention, named_files
from datakit.ingest.paths.names import folder_of, name_of, split_in_path, split_of, stem_of
from datakit.ingest.record import ObjectClasses
from datakit.ingest.samples import overlay
from datakit.manifest.labels import LabelMap, natural_order
from datakit.tables.reading import read_json

Record = TypeVar("Record")

_MALFORMED = (
    *(AttributeError, LookupError, TypeError, ValueError, OverflowError, RecursionError),
    *(ElementTree.ParseError, pl.exceptions.PolarsError),
)
_FILES_TRIED = 20
_ELLIPSE_CORNERS = 32


class Annotations:
    """Collects each image's objects and tags, and turns them into `Labels`.

    Attributes:
        names: The classes in the publisher's order. Others follow in natural order.
        objects: Each image's objects. An empty list is a background image.
        tags: The labels of each image as a whole.
        sizes: The size that the annotations state for each image.
    """

    def __init__(self, inventory: Inventory, images: Sequence[str]) -> None:
        self.inventory, self.images = inventory, images
        self.index = FileIndex(images)
        self.names: list[str] = []
        self.objects: dict[str, list[Object]] = {}
        self.tags: dict[str, list[str]] = {}
        self.sizes: dict[str, Size] = {}
        self._splits: dict[tuple[str, str], None] = {}

    def files(self, suffix: str, *marks: bytes) -> Iterator[tuple[str, bytes]]:
        """Yield the name and content of each waiting file that holds all of `marks`."""
        inventory = self.inventory

        def marked(name: str) -> bytes | None:
            with suppress(InputError):
                data = inventory.store.read(name)
                return data if all(mark in data for mark in marks) else None
            return None

        names = inventory.waiting_with(suffix)
        stems = set(map(stem_of, self.images)) if names else set()
        # There may be a million files that are each named after an image. A few speak for all.
        own = [name for name in names if stem_of(name) in stems]
        if not any(map(marked, own[:: 1 + len(own) // _FILES_TRIED])):
            names = [name for name in names if stem_of(name) not in stems]
        for name in names:
            if (stem_of(name) in stems or inventory.allows_table(name)) and (data := marked(name)):
                yield name, data

    def json_files(self, *marks: bytes) -> Iterator[tuple[str, Any]]:
        """Yield the name and value of each waiting JSON file that holds all of `marks`."""
        for name, data in self.files(".json", *marks):
            # A damaged one is reported when it is tried as a table.
            with suppress(InputError):
                yield name, read_json(data, name=name)

    def image_of(self, name: str) -> str | None:
        """Find the image that an annotation file is named after."""
        folder = folder_of(name)
        mention = Mention(stem_of(name), split_in_path(folder), (name_of(folder),))
        [found] = self.index.find([mention], near=folder)
        return found[0] if len(found) == 1 else None

    def listed_in(
        self, name: str, entries: Iterable[tuple[str, Record]], splits: Sequence[str | None] = ()
    ) -> list[tuple[str, Record]]:
        """Claim a file of image names and their records. Return those whose image is here.

        They join the split that `splits` or the file's name gives them.
        """
        inventory, entries = self.inventory, list(entries)
        named = inventory.given_splits.get(name) or split_of(stem_of(name))
        splits = [split or named for split in splits or [None] * len(entries)]
        mentions = [
            Mention(entry, split_of(split or "") or split_in_path(name))
            for (entry, _), split in zip(entries, splits, strict=True)
        ]
        paths = named_files(inventory, self.index, mentions, table=name)
        inventory.take_table(name)
        self._splits |= {(p, s): None for p, s in zip(paths, splits, strict=True) if p and s}
        return [(path, record) for path, (_, record) in zip(paths, entries, strict=True) if path]

    @contextmanager
    def reading(self, name: str, format: str) -> Iterator[None]:
        """Turn a fault in a file that describes many images into an `InputError`."""
        try:
            with np.errstate(all="ignore"):
                yield
        except _MALFORMED as error:
            raise InputError(
                f"It is not valid {format}: {_in_words(error)}.",
                remedy="Export it again, or leave it out with --exclude.",
                file=self.inventory.where(name),
            ) from error

    @contextmanager
    def reading_one(self, name: str, format: str) -> Iterator[None]:
        """List one image's annotation file as damaged if it has a fault, and go on."""
        try:
            with np.errstate(all="ignore"):
                yield
        except (*_MALFORMED, InputError) as error:
            cause = error.cause if isinstance(error, InputError) else _in_words(error)
            self.inventory.skip([name], f"not a {format} annotation: {cause}", damaged=True)

    def labels(self, *, are_fractions: bool = False) -> Labels | None:
        """Return all that was collected, or None if no image was annotated."""
        if not (paths := [*{**self.objects, **self.tags}]):
            return None
        drawn = {entry["label"] for entries in self.objects.values() for entry in entries}
        tagged = {tag for tags in self.tags.values() for tag in tags}
        names = tuple(dict.fromkeys(filter(None, [*self.names, *natural_order(drawn | tagged)])))
        tags = pl.Series("labels", [self.tags.get(p, []) for p in paths], pl.List(pl.String))
        splits = pl.DataFrame(
            [*self._splits], {"path": pl.String, "split": pl.String}, orient="row"
        )
        if not drawn:
            rows = pl.DataFrame([pl.Series("path", paths), tags])
            return Labels(overlay(rows, splits), LabelMap(names=names))
        numbers = {name: n for n, name in enumerate(n for n in names if n not in tagged - drawn)}
        for entries in self.objects.values():
            for entry in entries:
                entry["class_id"] = numbers[entry["label"]]
        rows = objects_frame({path: self.objects.get(path, []) for path in paths})
        return Labels(
            overlay(rows.with_columns(pl.col("labels").list.concat(tags)), splits),
            LabelMap(names=names),
            ObjectClasses(names={number: name for name, number in numbers.items()}),
            in_pixels
            if are_fractions
            else partial(fit_to_images, self.inventory, stated=self.sizes),
        )


def _in_words(error: Exception) -> str:
    """Say what a parser's error means to the file's owner."""
    if isinstance(error, KeyError):
        return f"an entry lacks {error}"
    detail = shorten(str(error), 120, placeholder=" ...")
    if isinstance(error, ElementTree.ParseError):
        return f"its XML is damaged or cut short ({detail})"
    return f"a value is missing or of the wrong kind ({detail})"


def box(label: object, numbers: Iterable[Any], **extra: Any) -> Object:
    """Make an object from its x, y, width and height. Empty values of `extra` are dropped."""
    place = [round(float(number), 6) for number in numbers]
    if len(place) != 4 or not math.isfinite(sum(place)):
        raise ValueError(f"the box {place}")
    extra = {key: value for key, value in extra.items() if value not in (None, "", {}, [])}
    return Object(
        label=("" if label is None else str(label).strip()) or "object",
        class_id=0,
        box=place,
        extra=json.dumps(extra, ensure_ascii=False) if extra else None,
    )


def box_around(label: object, corners: ArrayLike, **extra: Any) -> Object:
    """Make an object from the smallest box that holds these pairs of x and y."""
    pairs = np.array(corners, float).reshape(-1, 2)
    return box(label, (*pairs.min(axis=0), *np.ptp(pairs, axis=0)), **extra)


def polygon(label: object, outlines: Sequence[ArrayLike], **extra: Any) -> Object:
    """Make an object from its outlines, which become COCO's `segmentation`."""
    parts = [np.array(outline, float).reshape(-1, 2).round(3) for outline in outlines]
    areas = (abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2 for x, y in map(np.transpose, parts))
    if drawn := [part.ravel().tolist() for part in parts if len(part) > 2]:
        extra |= {"segmentation": drawn, "area": round(float(sum(areas)), 3)}
    return box_around(label, np.concatenate(parts), **extra)


def open_shape(label: object, kind: str, points: ArrayLike, **extra: Any) -> Object:
    """Make an object from points or a line, which keep keys of their own since COCO has none."""
    flat = np.array(points, float).ravel().round(3).tolist()
    return box_around(label, flat, shape_type=kind, points=flat, **extra)


def ellipse(
    x: float, y: float, x_radius: float, y_radius: float, radians: float = 0
) -> NDArray[Any]:
    """Return the outline of an ellipse that is turned clockwise about its centre."""
    steps = np.linspace(0, 2 * np.pi, _ELLIPSE_CORNERS, endpoint=False)
    rim = (x_radius * np.cos(steps) + 1j * y_radius * np.sin(steps)) * np.exp(1j * radians)
    return np.column_stack([x + rim.real, y + rim.imag])


def mask(
    label: object, inside: NDArray[np.bool_], corner: Size, size: Size, **extra: Any
) -> Object:
    """Make an object from the pixels of a patch whose top left is at `corner` in the image.

    They become COCO's run lengths, which go down each column of the whole image.
    """
    left, top, width, height = map(int, (*corner, *size))
    inside = inside[max(-top, 0) : height - top, max(-left, 0) : width - left]
    left, top = max(left, 0), max(top, 0)
    columns, rows = np.nonzero(np.diff(np.pad(inside.T, ((0, 0), (1, 1))), axis=1))
    edges = np.concatenate([[0], (left + columns) * height + top + rows, [width * height]])
    runs = {"counts": np.diff(edges).tolist(), "size": [height, width]}
    place = (left, top, *inside.shape[::-1])
    return box(label, place, segmentation=runs, area=int(inside.sum()), **extra)
