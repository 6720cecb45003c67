"""The objects in each image, whichever way the dataset recorded them."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from datakit.ingest import BOX, ObjectClasses
from datakit.manifest import Manifest


@dataclass(frozen=True)
class Object:
    """`box` is x, y, width and height in pixels. `extra` holds what only the source format has."""

    class_id: int
    box: Sequence[float] | None
    extra: Mapping[str, Any]


@dataclass(frozen=True)
class Picture:
    """An exported image. `objects` is None where nobody annotated it, and empty for background."""

    name: str
    width: int
    height: int
    objects: Sequence[Object] | None


def has_boxes(samples: pl.DataFrame) -> bool:
    return any(name in samples and samples[name].count() for name in ("objects", BOX[0]))


def object_classes(manifest: Manifest) -> ObjectClasses:
    """The publisher's own numbering where there is one, else the label map's."""
    if declared := manifest.record(ObjectClasses):
        return declared
    if "objects" in manifest.samples:
        entries = manifest.samples["objects"].explode().drop_nulls().struct.unnest()
        return ObjectClasses(names=dict(entries.select("class_id", "label").unique().rows()))
    return ObjectClasses(names=dict(enumerate(manifest.label_map.names or ["object"])))


def _objects(row: Mapping[str, Any], classes: Mapping[str, int]) -> list[Object] | None:
    if "objects" in row:
        return row["objects"] and [
            Object(entry["class_id"], entry["box"], json.loads(entry["extra"] or "{}"))
            for entry in row["objects"]
        ]
    corners = [row.get(side) for side in BOX]
    box = None
    if None not in corners:
        left, top, right, bottom = (float(corner or 0) for corner in corners)
        box = [left, top, right - left, bottom - top]
    labels = row["labels"] or [row["label"] or (box and "object")]
    return [Object(classes[label], box, {}) for label in labels if label in classes] or None


def pictures(samples: pl.DataFrame, classes: ObjectClasses) -> Iterator[Picture]:
    """From exported samples, whose `path` is their new one."""
    ids = {name: class_id for class_id, name in classes.names.items()}
    wanted = ("path", "width", "height", "label", "labels", "objects", *BOX)
    for row in samples.select(name for name in wanted if name in samples).iter_rows(named=True):
        name = row["path"].rpartition("/")[2]
        yield Picture(name, row["width"], row["height"], _objects(row, ids))
