"""Boxes, polygons and keypoints, in the pixels of the upright image, kept for export."""

import json
import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypedDict

import numpy as np
import polars as pl
from numpy.typing import NDArray
from PIL import ExifTags, Image

from datakit.ingest.inventory import Inventory
from datakit.ingest.record import ObjectClasses
from datakit.runtime.text import counted, listed

OBJECTS = pl.List(
    pl.Struct(
        {"label": pl.String, "class_id": pl.Int64, "box": pl.List(pl.Float64), "extra": pl.String}
    )
)

Size = tuple[float, float]

# For each EXIF orientation, the map from stored to shown coordinates, both as fractions.
_UPRIGHT = {
    1: [[1, 0, 0], [0, 1, 0]],
    2: [[-1, 0, 1], [0, 1, 0]],
    3: [[-1, 0, 1], [0, -1, 1]],
    4: [[1, 0, 0], [0, -1, 1]],
    5: [[0, 1, 0], [1, 0, 0]],
    6: [[0, -1, 1], [1, 0, 0]],
    7: [[0, -1, 1], [-1, 0, 1]],
    8: [[0, 1, 0], [-1, 0, 1]],
}
_FIRST_SIDEWAYS = 5
# Annotation tools let a box pass the edge a little.
_OVERHANG = 1.02


class Object(TypedDict):
    """One annotated object in an image.

    `box` is x, y, width and height from the top left. `extra` is the rest, as JSON.
    """

    label: str
    class_id: int
    box: list[float] | None
    extra: str | None


def rotation_of(extra: Mapping[str, Any]) -> float:
    """The degrees by which a box is turned clockwise about its centre, as CVAT records them."""
    try:
        angle = float(extra["attributes"]["rotation"])
    except (LookupError, TypeError, ValueError):
        return 0.0
    return angle % 360 if math.isfinite(angle) else 0.0


def objects_frame(objects: Mapping[str, Sequence[Object]]) -> pl.DataFrame:
    """Build a row for each image, with its `objects` and `labels`. No objects is background."""
    flat = pl.DataFrame(
        [entry for entries in objects.values() for entry in entries],
        schema=pl.Struct(OBJECTS.inner.fields).to_schema(),  # type: ignore[union-attr]
    )
    owners = pl.Series("path", [p for p, entries in objects.items() for _ in entries], pl.String)
    lists = flat.with_columns(owners).group_by("path").agg(objects=pl.struct(flat.columns))
    paths = pl.Series("path", list(objects), pl.String).to_frame()
    return with_object_labels(
        paths.join(lists, on="path", how="left", maintain_order="left").with_columns(
            pl.col("objects").fill_null(pl.lit([], OBJECTS))
        )
    )


def with_object_labels(images: pl.DataFrame) -> pl.DataFrame:
    return images.with_columns(labels=pl.col("objects").list.eval(pl.element().struct["label"]))


def in_pixels(samples: pl.DataFrame) -> pl.DataFrame:
    """Scale boxes that are fractions of their image."""
    rows = samples.select("objects", "width", "height").with_row_index("sample")
    each = rows.filter(pl.col("objects").list.len() > 0).explode("objects")
    box = pl.col("objects").struct["box"]
    scaled = pl.concat_list(
        box.list.get(index) * pl.col(side) for index, side in enumerate(("width", "height") * 2)
    )
    lists = each.group_by("sample").agg(scaled=pl.col("objects").struct.with_fields(box=scaled))
    joined = rows.join(lists, on="sample", how="left", maintain_order="left")
    return samples.with_columns(joined.select(objects=pl.coalesce("scaled", "objects")).to_series())


def classes_in(samples: pl.DataFrame) -> ObjectClasses | None:
    """Return the classes of objects that came from a table of boxes."""
    if "objects" not in samples:
        return None
    entries = samples["objects"].filter(samples["objects"].list.len() > 0).explode().struct.unnest()
    return ObjectClasses(
        names=dict(entries.select("class_id", "label").unique().sort("class_id").rows())
    )


def with_classes_renamed(
    samples: pl.DataFrame, classes: ObjectClasses, aliases: Mapping[str, str]
) -> tuple[pl.DataFrame, ObjectClasses]:
    """Translate the objects' classes. Those that get one name merge, and later ones move up."""
    if "objects" not in samples or aliases.keys().isdisjoint(classes.names.values()):
        return samples, classes
    renamed = {old: aliases.get(name, name) for old, name in sorted(classes.names.items())}
    ids = dict(zip(dict.fromkeys(renamed.values()), renamed, strict=False))
    categories: dict[str, str] = {}
    for category in map(json.loads, classes.categories):
        name = aliases.get(str(category["name"]), str(category["name"]))
        categories.setdefault(name, json.dumps(category | {"id": ids[name], "name": name}))
    label = pl.field("label").replace(aliases)
    entry = pl.element().struct.with_fields(
        label=label, class_id=label.replace_strict(ids, return_dtype=pl.Int64)
    )
    changes = {
        "names": {at: name for name, at in ids.items()},
        "categories": [*categories.values()],
    }
    samples = samples.with_columns(pl.col("objects").list.eval(entry))
    return samples, classes.model_copy(update=changes)


def fit_to_images(
    inventory: Inventory, samples: pl.DataFrame, stated: Mapping[str, Size]
) -> pl.DataFrame:
    """Convert `objects` from the size that an annotation file `stated` to the upright image.

    A stated size may also be merely wrong. The boxes tell: they must fit the frame they are in.
    """
    shown = {path: (w, h) for path, w, h in samples.select("path", "width", "height").iter_rows()}
    stated = {path: size for path, size in stated.items() if path in shown and min(size) > 0}
    differing = [path for path, size in stated.items() if size != shown[path]]
    if not differing:
        return samples
    objects = dict(samples.select("path", "objects").drop_nulls().iter_rows())
    votes = {
        path: _fit(objects[path], stated[path]) - _fit(objects[path], shown[path])
        for path in differing
    }
    majority, moves = sum(votes.values()), {}
    for path in differing:
        is_turned = stated[path] == shown[path][::-1]
        orientation = _orientation(inventory, path) if is_turned else 1
        # Boxes that all fit the smaller of two frames were drawn in that one.
        is_stated = (votes[path] or majority or np.prod(shown[path]) - np.prod(stated[path])) >= 0
        if is_stated and is_turned == (orientation >= _FIRST_SIDEWAYS):
            moves[path] = orientation
    if any(orientation > 1 for orientation in moves.values()):
        # The tool ignored EXIF, and so it did for the turns that leave the size as it is.
        for path in stated.keys() - differing:
            orientation, (width, height) = _orientation(inventory, path), shown[path]
            if orientation > 1 and (orientation < _FIRST_SIDEWAYS or width == height):
                moves[path] = orientation
    dropped = Counter[str]()
    for path, orientation in moves.items():
        matrix = np.diag(shown[path]) @ _UPRIGHT[orientation] / (*stated[path], 1)
        objects[path] = [_moved(entry, matrix, dropped) for entry in objects[path]]
    _note(inventory, moves, [path for path in differing if path not in moves], dropped)
    return samples.with_columns(
        pl.Series("objects", [objects.get(path) for path in samples["path"]], OBJECTS)
    )


def _fit(objects: Sequence[Object], size: Size) -> bool:
    boxes = (entry["box"] for entry in objects if entry["box"])
    return all(
        x + w <= size[0] * _OVERHANG and y + h <= size[1] * _OVERHANG for x, y, w, h in boxes
    )


def _orientation(inventory: Inventory, path: str) -> int:
    # The image has been decoded, and damaged EXIF was then read as upright too.
    with suppress(Exception), inventory.store.open(path) as file, Image.open(file) as image:
        if (orientation := image.getexif().get(ExifTags.Base.Orientation)) in _UPRIGHT:
            return int(orientation)
    return 1


def _moved(entry: Object, matrix: NDArray[Any], dropped: Counter[str]) -> Object:
    """Apply an affine map to an object. Keys that cannot follow are counted in `dropped`."""

    def points(numbers: Any) -> NDArray[Any]:
        return np.asarray(np.reshape(numbers, (-1, 2)) @ matrix[:, :2].T + matrix[:, 2]).round(3)

    def keypoints(numbers: Any) -> list[float]:
        rows = np.array(numbers, float).reshape(-1, 3)
        rows[:, :2] = points(rows[:, :2]) * (rows[:, 2:] > 0)
        return [n for x, y, flag in rows.tolist() for n in (x, y, int(flag))]

    scale = float(np.linalg.det(matrix[:, :2]))
    box, extra = entry["box"], json.loads(entry["extra"] or "{}")
    if box:
        corners = points([box[0], box[1], box[0] + box[2], box[1] + box[3]])
        box = [*corners.min(axis=0).tolist(), *np.ptp(corners, axis=0).tolist()]
    conversions: dict[str, Callable[[Any], object]] = {
        "area": lambda area: round(area * abs(scale), 3),
        "keypoints": keypoints,
        "segmentation": lambda outlines: [points(each).ravel().tolist() for each in outlines],
        **dict.fromkeys(("bbox", "points"), lambda numbers: points(numbers).ravel().tolist()),
    }
    for key in conversions.keys() & extra.keys():
        try:
            extra[key] = conversions[key](extra[key])
        # A run-length mask, or a box whose fifth number is an angle in no agreed convention.
        except (TypeError, ValueError):
            del extra[key]
            dropped[key] += 1
    if scale < 0 and (angle := rotation_of(extra)):
        extra["attributes"]["rotation"] = -angle % 360
    return {**entry, "box": box, "extra": json.dumps(extra, ensure_ascii=False) if extra else None}


def _note(
    inventory: Inventory, moves: Mapping[str, int], unmoved: Sequence[str], dropped: Counter[str]
) -> None:
    outcomes = {
        "ignore the EXIF rotation, and are turned with the image": [
            path for path, orientation in moves.items() if orientation > 1
        ],
        "were made at another size, and are scaled to the image": [
            path for path, orientation in moves.items() if orientation == 1
        ],
        "state another size than the image has, and are left as they are": unmoved,
    }
    for outcome, paths in outcomes.items():
        if paths:
            images = f"{counted(len(paths), 'image')}, such as {min(paths)},"
            inventory.notes.append(f"The annotations of {images} {outcome}.")
    if dropped:
        keys = (f"`{key}` of {counted(count, 'object')}" for key, count in sorted(dropped.items()))
        inventory.notes.append(f"Left out, as it cannot be moved with its box: {listed(keys)}.")
