"""Pascal VOC: an XML file of objects for each image, and lists of the splits in ImageSets."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from xml.etree import ElementTree

from datakit.ingest.inventory import Inventory
from datakit.ingest.layouts import annotations
from datakit.ingest.layouts.annotations import Annotations
from datakit.ingest.layouts.base import Labels, Layout
from datakit.ingest.objects import Object
from datakit.ingest.paths.matching import FileIndex, Mention, named_files
from datakit.ingest.paths.names import folder_of, name_of
from datakit.ingest.splits import DeclaredSplits

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
# What labelling tools write for every object, and which says nothing.
_UNSET = ("", "0", "Unspecified")
_IMAGE_SET = re.compile(r"(?i)(.*/)?ImageSets/(?P<task>[^/]+)/[^/]+")
_CLASS_LIST = re.compile(r".+_(trainval|train|val|test)\.txt")
_MEMBERSHIP = re.compile(r"(.+?)\s+(?:-1|0|1)")


def _read_labels(inventory: Inventory, images: Sequence[str]) -> Labels | None:
    found = Annotations(inventory, images)
    for name in inventory.waiting_with(".xml"):
        # The <filename> inside is often stale, so the file's own name finds the image.
        if (path := found.image_of(name)) is None:
            continue
        with found.reading_one(name, "Pascal VOC"):
            root = ElementTree.fromstring(inventory.store.read(name))
            if root.tag == "annotation":
                found.objects[path] = [_object(element) for element in root.findall("object")]
                inventory.take_label_file(name)
                with suppress(ValueError):
                    found.sizes[path] = _number(root, "size/width"), _number(root, "size/height")
    return found.labels()


def _number(element: ElementTree.Element, path: str) -> float:
    return float(element.findtext(path, ""))


def _object(element: ElementTree.Element) -> Object:
    """Read an <object>. Elements such as `difficult` become `attributes`, as in CVAT's COCO."""
    attributes: dict[str, Any] = {
        child.tag: value
        for child in element
        if child.tag not in ("name", "bndbox", "robndbox", "attributes")
        and (value := _value(child)) not in _UNSET
    }
    for each in element.findall("attributes/attribute"):
        attributes[each.findtext("name", "")] = each.findtext("value", "")
    if (turned := element.find("robndbox")) is not None:
        # roLabelImg: a centre, a size, and radians clockwise.
        x, y, width, height, angle = (_number(turned, n) for n in ("cx", "cy", "w", "h", "angle"))
        box = [x - width / 2, y - height / 2, width, height]
        attributes["rotation"] = math.degrees(angle)
    else:
        left, top, right, bottom = (_number(element, f"bndbox/{corner}") for corner in _CORNERS)
        box = [left, top, right - left, bottom - top]
    return annotations.box(element.findtext("name"), box, attributes=attributes)


def _value(element: ElementTree.Element) -> object:
    return [{child.tag: _value(child)} for child in element] or (element.text or "").strip()


def _read_image_sets(inventory: Inventory, images: Sequence[str]) -> DeclaredSplits | None:
    """Read the lists in ImageSets whose flags would pass for labels in a side table.

    These are each class's `<class>_<split>.txt`, and the lists of other tasks than `Main`.
    """
    index, chosen = FileIndex(images), inventory.chosen - inventory.outside.keys()
    lists = {n: m["task"] for n in inventory.waiting_with(".txt") if (m := _IMAGE_SET.fullmatch(n))}
    if "Main" in lists.values():
        others = [name for name, task in lists.items() if task != "Main" and name not in chosen]
        reason = "lists the images of another task than Main; --table can choose it"
        inventory.skip(others, reason, harmless=True)
    members: dict[str, dict[str, str]] = {}
    for name in inventory.others(lambda name: name in lists and name not in chosen):
        if not (named := _CLASS_LIST.fullmatch(name_of(name))):
            continue
        rows = [_MEMBERSHIP.fullmatch(line) for line in inventory.read_lines(name)]
        if all(rows):
            inventory.take_label_file(name)
            if f"{folder_of(name)}/{named[1]}.txt" not in lists:
                members.setdefault(named[1], {}).update({row[1]: name for row in rows if row})
    # Where a split has no list of its own, each class's list names all of its images.
    if "train" in members or any(name_of(name) == "train.txt" for name in lists):
        members.pop("trainval", None)
    pairs = [
        (path, split)
        for split, stems in members.items()
        for path in named_files(
            inventory, index, list(map(Mention, stems)), table=min(stems.values(), default="")
        )
        if path
    ]
    return DeclaredSplits.of(pairs, is_complete=False) if pairs and not chosen else None


LAYOUT = Layout(
    name="Pascal VOC", splits=_read_image_sets, labels=_read_labels, export_format="coco"
)
