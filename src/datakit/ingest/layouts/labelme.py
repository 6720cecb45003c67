"""LabelMe: a JSON file of shapes and flags for each image. X-AnyLabeling writes the same."""

import base64
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from datakit.ingest.inventory import Inventory
from datakit.ingest.layouts import annotations
from datakit.ingest.layouts.annotations import Annotations
from datakit.ingest.layouts.base import Labels, Layout
from datakit.ingest.objects import Object, Size
from datakit.ingest.paths.matching import Mention
from datakit.ingest.paths.names import folder_of, grouped
from datakit.media.decoding import decode_image
from datakit.tables.reading import read_json

# LabelMe's name for a region that is neither object nor background, which COCO calls a crowd.
_IGNORED = "__ignore__"
_AREAS = ("polygon", "circle", "rotation", "oriented_rectangle")


def _read_labels(inventory: Inventory, images: Sequence[str]) -> Labels | None:
    found = Annotations(inventory, images)
    for name, data in found.files(".json", b'"shapes"', b'"imagePath"'):
        with found.reading_one(name, "LabelMe"):
            record = read_json(data, name=name)
            if (path := _image(found, name, record["imagePath"])) is None:
                inventory.skip([name], "annotates an image that is missing", damaged=True)
                continue
            with suppress(LookupError, TypeError):
                found.sizes[path] = float(record["imageWidth"]), float(record["imageHeight"])
            flags = record.get("flags") or {}
            tags = [flag for flag, is_set in flags.items() if is_set]
            found.objects[path] = _objects(record["shapes"], found.sizes.get(path))
            found.tags[path] = tags
            inventory.take_label_file(name)
    return found.labels()


def _image(found: Annotations, name: str, stated: str) -> str | None:
    """Find the file's image. `imagePath` goes stale when both are renamed, so it comes second."""
    [named] = found.index.find([Mention(stated)], near=folder_of(name))
    return found.image_of(name) or (named[0] if len(named) == 1 else None)


def _objects(shapes: Sequence[Mapping[str, Any]], size: Size | None) -> list[Object]:
    """Make an object of each shape, or of the outlines that share a label and a `group_id`."""

    def instance(position: int, shape: Mapping[str, Any]) -> object:
        is_part = shape.get("group_id") is not None and _kind(shape) in _AREAS
        return (shape["label"], shape["group_id"]) if is_part else position

    drawn = ((instance(at, shape), shape) for at, shape in enumerate(shapes) if shape["points"])
    return [_object(parts, size) for parts in grouped(drawn).values()]


def _kind(shape: Mapping[str, Any]) -> str:
    return shape.get("shape_type") or "polygon"


def _object(parts: Sequence[Mapping[str, Any]], size: Size | None) -> Object:
    shape, kind = parts[0], _kind(parts[0])
    label, points = shape["label"], shape["points"]
    said = {key: shape.get(key) for key in ("group_id", "description")}
    extra: dict[str, Any] = {
        "attributes": (shape.get("flags") or {})
        | {key: value for key, value in said.items() if value not in (None, "")},
        "iscrowd": 1 if label == _IGNORED else None,
    }
    if kind == "rectangle":
        return annotations.box_around(label, points, **extra)
    if kind == "mask" and size:
        inside = np.asarray(decode_image(base64.b64decode(shape["mask"])).convert("L")) > 0
        return annotations.mask(label, inside, points[0], size, **extra)
    if kind in _AREAS:
        return annotations.polygon(label, list(map(_outline, parts)), **extra)
    return annotations.open_shape(label, kind, points, **extra)


def _outline(shape: Mapping[str, Any]) -> Any:
    if _kind(shape) != "circle":
        return shape["points"]
    (x, y), on_rim = shape["points"]
    radius = math.dist((x, y), on_rim)
    return annotations.ellipse(x, y, radius, radius)


LAYOUT = Layout(name="LabelMe", labels=_read_labels, export_format="coco")
