"""CVAT's XML: shapes and tags under each <image>, or under each <track> of a video's frames."""

import math
from collections.abc import Sequence
from typing import Any
from xml.etree.ElementTree import Element, fromstring

import numpy as np

from datakit.ingest.inventory import Inventory
from datakit.ingest.layouts import annotations
from datakit.ingest.layouts.annotations import Annotations
from datakit.ingest.layouts.base import Labels, Layout
from datakit.ingest.objects import Object, Size
from datakit.ingest.paths.matching import Mention
from datakit.ingest.paths.names import folder_of, grouped, split_names, split_of

_CUBOID = [f"{axis}{at}{face}" for face in "12" for at in ("tl", "bl", "tr", "br") for axis in "xy"]
_MAX_MASK_PIXELS = 2**28


def _read_labels(inventory: Inventory, images: Sequence[str]) -> Labels | None:
    found = Annotations(inventory, images)
    for name, data in found.files(".xml", b"<annotations"):
        with found.reading(name, "CVAT XML"):
            root = fromstring(data)
            if root.find("image[@name]") is not None:
                _read_images(found, name, root.findall("image"))
            elif not _read_tracks(found, name, root.findall("track")):
                continue
            # A skeleton's points are listed as labels too.
            labels = (each for each in root.findall("meta//label") if each.find("parent") is None)
            found.names += [label.findtext("name", "").strip() for label in labels]
    return found.labels()


def _read_images(found: Annotations, name: str, images: Sequence[Element]) -> None:
    subsets = {image.get("subset", "") for image in images} - {""}
    # A task outside any project is in the subset `default`, which divides nothing.
    splits = split_names(subsets) if any(map(split_of, subsets)) else {}
    entries = ((_entry(found, image.attrib["name"], image), image) for image in images)
    own = [splits.get(image.get("subset", "")) for image in images]
    for path, image in found.listed_in(name, entries, own):
        size = found.sizes[path] = float(image.get("width", 0)), float(image.get("height", 0))
        shapes = (shape for shape in image if shape.tag != "tag")
        found.objects[path] = [_object(shape, shape.attrib["label"], size) for shape in shapes]
        found.tags[path] = [tag.attrib["label"].strip() for tag in image.findall("tag")]


def _entry(found: Annotations, image: str, owner: Element) -> str:
    """Put an image's name in the folder of its subset, where a project's export has one."""
    inside = f"{owner.get('subset', '')}/{image}"
    is_there = "subset" in owner.attrib and found.index.has_ending(inside)
    return inside if is_there else image


def _read_tracks(found: Annotations, name: str, tracks: Sequence[Element]) -> bool:
    """Read a video's tracks, if its frames were exported as images."""
    frames = grouped(
        (_entry(found, f"frame_{int(shape.attrib['frame']):06d}", track), (track, shape))
        for track in tracks
        for shape in track
        if "frame" in shape.attrib and shape.get("outside") != "1"
    )
    if not any(found.index.find(list(map(Mention, frames)), near=folder_of(name))):
        return False
    for path, shapes in found.listed_in(name, frames.items()):
        found.objects[path] = [
            _object(shape, track.attrib["label"], None, track_id=track.get("id"))
            for track, shape in shapes
        ]
    return True


def _numbers(shape: Element, *keys: str) -> list[float]:
    return [float(shape.attrib[key]) for key in keys]


def _points(shape: Element) -> list[float]:
    return [float(number) for number in shape.attrib["points"].replace(";", ",").split(",")]


def _object(shape: Element, label: str, size: Size | None, **attributes: Any) -> Object:
    """Read a shape. What else is said of it becomes `attributes`, as in CVAT's own COCO."""
    attributes |= {"occluded": True} if shape.get("occluded") == "1" else {}
    attributes |= {each.get("name", ""): each.text or "" for each in shape.findall("attribute")}
    degrees = float(shape.get("rotation", 0))
    match shape.tag:
        case "box":
            attributes |= {"rotation": degrees} if degrees else {}
            corners = _numbers(shape, "xtl", "ytl", "xbr", "ybr")
            return annotations.box_around(label, corners, attributes=attributes)
        case "polygon":
            return annotations.polygon(label, [_points(shape)], attributes=attributes)
        case "ellipse":
            x, y, x_radius, y_radius = _numbers(shape, "cx", "cy", "rx", "ry")
            outline = annotations.ellipse(x, y, x_radius, y_radius, math.radians(degrees))
            return annotations.polygon(label, [outline], attributes=attributes)
        case "mask":
            return _mask(shape, label, size, attributes)
        case "skeleton":
            points = [number for part in shape.findall("points") for number in _points(part)]
        case "cuboid":
            points = _numbers(shape, *_CUBOID)
        case _:
            points = _points(shape)
    return annotations.open_shape(label, shape.tag, points, attributes=attributes)


def _mask(shape: Element, label: str, size: Size | None, attributes: dict[str, Any]) -> Object:
    """Read run lengths that go along the rows of the mask's own box, starting outside it."""
    left, top, width, height = _numbers(shape, "left", "top", "width", "height")
    runs = [int(run) for run in shape.attrib["rle"].split(",")]
    if not (size and min(size) and sum(runs) == width * height <= _MAX_MASK_PIXELS):
        return annotations.box(label, (left, top, width, height), attributes=attributes, rle=runs)
    inside = np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(int(height), int(width))
    return annotations.mask(label, inside, (left, top), size, attributes=attributes)


LAYOUT = Layout(name="CVAT", labels=_read_labels, export_format="coco")
