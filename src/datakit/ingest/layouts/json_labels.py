"""JSON files that list each image with its labels: Create ML, FiftyOne and VGG Image Annotator."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from datakit.ingest.inventory import Inventory
from datakit.ingest.layouts import annotations
from datakit.ingest.layouts.annotations import Annotations
from datakit.ingest.layouts.base import Labels, Layout
from datakit.ingest.objects import Object
from datakit.tables.headers import plain_header, plain_headers


def _read_create_ml(inventory: Inventory, images: Sequence[str]) -> Labels | None:
    found = Annotations(inventory, images)
    for name, records in found.json_files(b'"coordinates"', b'"annotation', b'"image'):
        if not (isinstance(records, list) and isinstance(records[0], dict)):
            continue
        # Apple's tools have used both spellings.
        if records[0].keys().isdisjoint(("image", "imagefilename")):
            continue
        with found.reading(name, "Create ML"):
            entries = ((each.get("image") or each["imagefilename"], each) for each in records)
            for path, record in found.listed_in(name, entries):
                boxes = record.get("annotations") or record.get("annotation") or ()
                found.objects[path] = list(map(_centred_box, boxes))
    return found.labels()


def _centred_box(entry: Mapping[str, Any]) -> Object:
    x, y, width, height = (float(entry["coordinates"][k]) for k in ("x", "y", "width", "height"))
    return annotations.box(entry["label"], (x - width / 2, y - height / 2, width, height))


def _read_fiftyone(inventory: Inventory, images: Sequence[str]) -> Labels | None:
    found = Annotations(inventory, images)
    for name, document in found.json_files(b'"labels"'):
        is_plain = isinstance(document, dict) and document.keys() <= {"classes", "labels"}
        targets = document.get("labels") if is_plain else None
        if not (isinstance(targets, dict) and found.index.count_named(targets)):
            continue
        with found.reading(name, "FiftyOne JSON"):
            classes = document.get("classes") or []
            found.names += map(str, classes)
            for path, target in found.listed_in(name, targets.items()):
                if target is not None:
                    _add_targets(found, path, target, classes)
    return found.labels(are_fractions=True)


def _add_targets(found: Annotations, path: str, targets: Any, classes: Sequence[str]) -> None:
    """Read a class, a record with one, or a list of either. A record with a box is an object."""
    found.objects[path], found.tags[path] = [], []
    for target in targets if isinstance(targets, list) else [targets]:
        record = target if isinstance(target, dict) else {"label": target}
        label = record["label"]
        label = classes[label] if classes and isinstance(label, int) and label >= 0 else label
        if "bounding_box" in record:
            extra = {"attributes": record.get("attributes"), "score": record.get("confidence")}
            found.objects[path].append(annotations.box(label, record["bounding_box"], **extra))
        elif label is not None:
            found.tags[path].append(str(label))


def _read_via(inventory: Inventory, images: Sequence[str]) -> Labels | None:
    found = Annotations(inventory, images)
    for name, document in found.json_files(b'"filename"', b'"shape_attributes"'):
        with found.reading(name, "VGG Image Annotator JSON"):
            is_map = isinstance(document, dict)
            records = document.get("_via_img_metadata", document).values() if is_map else document
            for path, record in found.listed_in(name, ((r["filename"], r) for r in records)):
                # The first version numbers the regions in a mapping.
                regions = record["regions"]
                regions = regions.values() if isinstance(regions, dict) else regions
                found.objects[path] = [_region(r) for r in regions if r["shape_attributes"]]
    return found.labels()


def _region(region: Mapping[str, Any]) -> Object:
    shape, said = region["shape_attributes"], dict(region.get("region_attributes") or {})
    # Users name the attributes themselves. The class is one named so, or else the first.
    named = (key for key in said if plain_header(key) in (*plain_headers("label"), "name"))
    label = said.pop(next(named, next(iter(said), None)), None)
    if isinstance(label, dict):
        label = next((option for option, is_ticked in label.items() if is_ticked), None)
    kind = shape["name"]
    if kind == "rect":
        numbers = (shape[key] for key in ("x", "y", "width", "height"))
        return annotations.box(label, numbers, attributes=said)
    if kind == "point":
        return annotations.open_shape(label, kind, [shape["cx"], shape["cy"]], attributes=said)
    if kind in ("circle", "ellipse"):
        x_radius, y_radius = (shape.get(key, shape.get("r")) for key in ("rx", "ry"))
        points = annotations.ellipse(
            shape["cx"], shape["cy"], x_radius, y_radius, shape.get("theta", 0)
        )
    else:
        points = np.column_stack([shape["all_points_x"], shape["all_points_y"]])
    if kind == "polyline":
        return annotations.open_shape(label, kind, points, attributes=said)
    return annotations.polygon(label, [points], attributes=said)


CREATE_ML = Layout(name="Create ML", labels=_read_create_ml, export_format="coco")
FIFTYONE = Layout(name="FiftyOne", labels=_read_fiftyone)
VIA = Layout(name="VGG Image Annotator", labels=_read_via, export_format="coco")
