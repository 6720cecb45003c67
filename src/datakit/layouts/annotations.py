"""Write the samples' objects as COCO or YOLO files, and name what each cannot hold."""

import cmath
import json
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from ruamel.yaml import YAML
from ruamel.yaml.scalarstring import DoubleQuotedScalarString as Quoted

from datakit.ingest.objects import rotation_of
from datakit.ingest.record import ObjectClasses
from datakit.ingest.tables.fields import BOX
from datakit.manifest import Manifest
from datakit.manifest.schema import FOLD_NAME
from datakit.runtime.parsing import parse_yaml
from datakit.runtime.text import counted, listed

_VISIBLE = 2

_LOSSES = {
    "boxed": "Outlines and keypoints became plain boxes for {}. The COCO layout keeps them.",
    "left out": "YOLO has no form for crowds or objects without a box: {} left out.",
    "no area": "Boxes that have no area inside their image are left out: {}.",
    "unturned": "COCO defines no fifth number of a bbox, so its angle is left out for {}.",
}
# Keys of an annotation that follow from its box, or that a note of their own covers.
_ACCOUNTED = ("yolo", "area", "iscrowd", "bbox", "segmentation", "keypoints", "num_keypoints")


@dataclass(frozen=True)
class Object:
    """One annotated object in an exported image.

    `box` is x, y, width and height in pixels. `extra` holds what only the source format has.
    """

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
    keys: Mapping[str, Any]
    """What a COCO file said of the image besides its name and size."""


def has_boxes(samples: pl.DataFrame) -> bool:
    return any(name in samples and samples[name].count() for name in ("objects", BOX[0]))


def object_classes(manifest: Manifest) -> ObjectClasses:
    """Return the publisher's own numbering where there is one, else the label map's."""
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
    """Yield the picture of each exported sample, whose `path` is its new one."""
    ids = {name: class_id for class_id, name in classes.names.items()}
    wanted: tuple[str, ...] = ("path", "width", "height", "label", "labels", "objects", *BOX)
    wanted = tuple(dict.fromkeys((*wanted, *classes.image_columns.values())))
    for row in samples.select(name for name in wanted if name in samples).iter_rows(named=True):
        name = row["path"].rpartition("/")[2]
        yield Picture(name, row["width"], row["height"], _objects(row, ids), _keys(row, classes))


def _keys(row: Mapping[str, Any], classes: ObjectClasses) -> dict[str, Any]:
    keys = {k: row[name] for k, name in classes.image_columns.items() if row.get(name) is not None}
    for key in keys.keys() & classes.json_keys:
        with suppress(TypeError, ValueError):
            keys[key] = json.loads(keys[key])
    return keys


def lost_keys(classes: ObjectClasses, format: str) -> list[str]:
    """Name the source's keys for the whole dataset, where `format` has no place for them."""
    held = {
        "coco": json.loads(classes.coco_keys),
        "yolo": parse_yaml(classes.yolo_keys, file="data.yaml", as_text=True),
    }
    return [
        f"This layout has no place for {listed(keys, most=10)}. The {source.upper()} layout has."
        for source, keys in held.items()
        if keys and source != format
    ]


def _from_yolo(line: str, picture: Picture, kpt_shape: list[int] | None) -> dict[str, object]:
    """Return the keypoints or the outline that follow a YOLO line's class."""
    numbers = np.array(line.split(), dtype=float)
    size = (picture.width, picture.height)
    if kpt_shape and len(numbers) == 4 + np.prod(kpt_shape):
        points = numbers[4:].reshape(kpt_shape)
        is_marked = (points > 0).any(axis=1) & (points >= 0).all(axis=1)
        seen = points[:, 2] if kpt_shape[1] == 3 else _VISIBLE * is_marked
        places = (points[:, :2] * size).round(3).tolist()
        flat = [
            n
            for place, flag in zip(places, np.ravel(seen), strict=True)
            for n in (*place, int(flag))
        ]
        return {"keypoints": flat, "num_keypoints": int(np.count_nonzero(seen))}
    if len(numbers) >= 6 and len(numbers) % 2 == 0:
        xs, ys = (corners := numbers.reshape(-1, 2) * size).T
        area = abs(xs @ np.roll(ys, 1) - ys @ np.roll(xs, 1)) / 2
        return {"segmentation": [corners.round(3).ravel().tolist()], "area": round(area, 3)}
    return {"score": float(numbers[4])} if len(numbers) == 5 else {}


def _annotation(entry: Object, picture: Picture, classes: ObjectClasses) -> dict[str, object]:
    annotation: dict[str, object] = {"category_id": entry.class_id}
    extra, box = dict(entry.extra), entry.box
    if line := extra.pop("yolo", None):
        extra |= _from_yolo(line, picture, classes.kpt_shape)
        box = [round(number, 3) for number in box or ()]
    if box:
        annotation |= {"bbox": box, "area": round(box[2] * box[3], 3), "iscrowd": 0}
    return annotation | extra


def write_coco(
    folder: Path, samples: pl.DataFrame, splits: Mapping[str, str], classes: ObjectClasses
) -> list[str]:
    """Write one file a split. Ids of images and annotations are distinct across them."""
    categories = [json.loads(category) for category in classes.categories] or [
        {"id": class_id, "name": name} for class_id, name in sorted(classes.names.items())
    ]
    # From 1, because pycocotools takes the id 0 for "no match".
    image_ids, annotation_ids = count(1), count(1)
    (folder / "annotations").mkdir(exist_ok=True)
    for split, name in splits.items():
        images, annotations = [], []
        for picture in pictures(samples.filter(split=split), classes):
            image_id = next(image_ids)
            size = {"width": picture.width, "height": picture.height}
            images.append({"id": image_id, "file_name": picture.name, **size, **picture.keys})
            for entry in picture.objects or ():
                ids = {"id": next(annotation_ids), "image_id": image_id}
                annotations.append(ids | _annotation(entry, picture, classes))
        parts = {"images": images, "annotations": annotations, "categories": categories}
        shared = json.loads(classes.coco_keys)
        if "videos" in shared:
            filmed = {str(image.get("video_id")) for image in images}
            shared["videos"] = [video for video in shared["videos"] if str(video["id"]) in filmed]
        text = json.dumps({"info": {}, "licenses": [], **shared, **parts})
        (folder / "annotations" / f"instances_{name}.json").write_bytes(text.encode() + b"\n")
    return []


def _indices(classes: ObjectClasses) -> dict[int, int]:
    """Number the classes from 0 for YOLO, since COCO's ids start anywhere and have gaps."""
    ids = sorted(classes.names)
    return dict(zip(ids, range(len(ids)) if classes.categories else ids, strict=True))


@dataclass
class _Labels:
    """Writes label files, and counts what they cannot hold.

    With `as_corners`, each box is its four corners: Ultralytics refuses files that mix both forms.
    """

    indices: Mapping[int, int]
    as_corners: bool
    losses: Counter[str] = field(default_factory=Counter)
    lost_keys: set[str] = field(default_factory=set)

    def text(self, picture: Picture) -> str:
        lines = ((entry, self._coordinates(entry, picture)) for entry in picture.objects or ())
        return "".join(f"{self.indices[entry.class_id]} {line}\n" for entry, line in lines if line)

    def _coordinates(self, entry: Object, picture: Picture) -> str | None:
        extra = entry.extra
        if "yolo" in extra:
            return str(extra["yolo"])
        if entry.box is None or extra.get("iscrowd"):
            self.losses["left out"] += 1
            return None
        corners = _corners(entry, picture)
        xs, ys = corners[::2], corners[1::2]
        width, height = max(xs) - min(xs), max(ys) - min(ys)
        if not (round(width, 6) > 0 and round(height, 6) > 0):
            self.losses["no area"] += 1
            return None
        self.losses["boxed"] += bool(extra.get("segmentation") or extra.get("keypoints"))
        self.losses["unturned"] += any(extra.get("bbox", ())[4:])
        attributes = extra.get("attributes")
        keys = (
            {**extra, **attributes, "attributes": None} if isinstance(attributes, dict) else extra
        )
        self.lost_keys |= {key for key, value in keys.items() if value and key not in _ACCOUNTED}
        box = (min(xs) + width / 2, min(ys) + height / 2, width, height)
        return " ".join(f"{number:.6f}" for number in (corners if self.as_corners else box))

    def notes(self) -> list[str]:
        counts = sorted((+self.losses).items())
        notes = [_LOSSES[kind].format(counted(count, "object")) for kind, count in counts]
        if self.as_corners:
            notes.append("Some boxes are rotated, so each box is its four corners, as in YOLO OBB.")
        if keys := sorted(self.lost_keys - {"rotation"}):
            named = listed(keys, most=10)
            notes.append(f"YOLO has no place for the objects' {named}. The COCO layout has.")
        return notes


def _corners(entry: Object, picture: Picture) -> list[float]:
    """Return the x and y of a box's corners, clockwise, as fractions of the image."""
    x, y, width, height = entry.box or ()
    centre = complex(x + width / 2, y + height / 2)
    turn = cmath.rect(1, math.radians(rotation_of(entry.extra)))
    signs = ((-1, -1), (1, -1), (1, 1), (-1, 1))
    points = (centre + complex(a * width, b * height) / 2 * turn for a, b in signs)
    fractions = (n for p in points for n in (p.real / picture.width, p.imag / picture.height))
    # One number outside 0 to 1 makes Ultralytics drop the whole image.
    return [min(max(0.0, fraction), 1.0) for fraction in fractions]


def _configs(splits: Mapping[str, str]) -> dict[str, dict[str, object]]:
    """Build data.yaml, or under folds one file for each fold, which trains on the rest."""
    places = {split: Quoted(f"images/{folder}") for split, folder in splits.items()}
    folds = list(filter(FOLD_NAME.fullmatch, places))
    if "train" not in places and len(folds) > 1:
        beside = {split: place for split, place in places.items() if split not in folds}
        return {
            f"{splits[held]}.yaml": {
                **beside,
                "train": [places[fold] for fold in folds if fold != held],
                "val": places[held],
            }
            for held in folds
        }
    val = next((split for split in ("val", "valid", "validation", "dev") if split in places), "")
    others = {s: place for s, place in places.items() if s not in ("train", val)}
    return {"data.yaml": {"train": places.get("train"), "val": places.get(val), **others}}


def write_yolo(
    folder: Path, samples: pl.DataFrame, splits: Mapping[str, str], classes: ObjectClasses
) -> list[str]:
    """Write the labels and the configuration, and return notes on what YOLO cannot hold."""
    indices = _indices(classes)
    entries = (entry for picture in pictures(samples, classes) for entry in picture.objects or ())
    writer = _Labels(indices, as_corners=any(rotation_of(entry.extra) for entry in entries))
    for split, name in splits.items():
        (labels := folder / "labels" / name).mkdir(parents=True)
        for picture in pictures(samples.filter(split=split), classes):
            if picture.objects is not None:
                path = labels / f"{picture.name.rpartition('.')[0]}.txt"
                path.write_bytes(writer.text(picture).encode())
    known = {indices[class_id]: name for class_id, name in classes.names.items()}
    # Quoted, because Ultralytics reads YAML 1.1, where the letter N is false.
    names = {i: Quoted(known.get(i, str(i))) for i in range(max(known, default=-1) + 1)}
    pose = {"kpt_shape": classes.kpt_shape} if classes.kpt_shape else {}
    notes = writer.notes()
    for file_name, config in _configs(splits).items():
        with (folder / file_name).open("w", encoding="utf-8", newline="\n") as file:
            YAML(pure=True).dump({**config, "nc": len(names), "names": names, **pose}, file)
            file.write(classes.yolo_keys)
        if config["val"] is None:
            notes.append(
                "There is no val part. Make one for choosing a checkpoint: "
                "choosing it on the test part inflates the test score."
            )
    return notes
