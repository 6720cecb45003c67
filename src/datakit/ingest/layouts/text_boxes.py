"""Boxes in pixels, in text files: MOTChallenge, KITTI, and the lists of Keras YOLO."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from datakit.ingest.inventory import Inventory
from datakit.ingest.layouts import annotations
from datakit.ingest.layouts.annotations import Annotations
from datakit.ingest.layouts.base import Labels, Layout
from datakit.ingest.objects import Object
from datakit.ingest.paths.names import folder_of, grouped, name_of, stem_of
from datakit.ingest.samples import overlay

_MOT_CLASSES: tuple[str, ...] = (
    *("pedestrian", "person on vehicle", "car", "bicycle", "motorbike", "non motorized vehicle"),
    *("static person", "distractor", "occluder", "occluder on the ground", "occluder full"),
    *("reflection", "crowd"),
)
# MOT17 ships each video three times, once for each detector.
_DETECTOR = re.compile(r"-(DPM|FRCNN|SDP)$")
_KITTI_LINE = re.compile(rb"(\xef\xbb\xbf)?\s*[^\W\d]\S*( +-?[\d.]+){14,15}[ \r]*(\n|$)")
_KITTI_REST = ("truncated", "occluded", "alpha", *"hwlxyz", "rotation_y", "score")
_CORNER_BOXES = re.compile(r"(?P<path>.+?\.[A-Za-z]\w{2,3})(?P<boxes>(\s+(-?[\d.]+,){4}\d+)*)")
_CORNER_BOX = re.compile(rb"\.[A-Za-z]\w{2,3} (-?[\d.]+,){4}\d+(\s|$)")


def _read_mot(inventory: Inventory, images: Sequence[str]) -> Labels | None:
    """Read each sequence: its frames in `img1/`, beside `seqinfo.ini` or `gt/gt.txt`."""
    marks = inventory.others(lambda name: f"/{name}".endswith(("/seqinfo.ini", "/gt/gt.txt")))
    roots = {folder_of(name.removesuffix("/gt.txt")) for name in marks}
    frames = (path for path in images if roots and stem_of(path).isdecimal())
    sequences = grouped((folder_of(folder_of(path)), path) for path in frames)
    found, recordings = Annotations(inventory, images), dict[str, str | None]()
    for root in sorted(roots & sequences.keys()):
        video = _DETECTOR.sub("", name_of(inventory.wrapper + root)) or None
        recordings |= dict.fromkeys(sequences[root], video)
        if (name := posixpath.join(root, "gt/gt.txt")) in marks:
            with found.reading(name, "MOTChallenge ground truth"):
                _read_tracks(found, name, sequences[root])
        others = {posixpath.join(root, name) for name in ("det/det.txt", "seqinfo.ini")}
        reason = "describes the video or a detector's output"
        inventory.skip(inventory.others(others.__contains__), reason, harmless=True)
    if not recordings:
        return None
    schema = {"path": pl.String, "recording_id": pl.String}
    rows = pl.DataFrame([*recordings.items()], schema, orient="row")
    # One video cannot be kept on one side, so its frames are not tied together.
    rows = rows if rows["recording_id"].n_unique() > 1 else rows.drop("recording_id")
    labels = found.labels()
    return replace(labels, rows=overlay(rows, labels.rows)) if labels else Labels(rows)


def _read_tracks(found: Annotations, name: str, frames: Sequence[str]) -> None:
    """Read lines of frame, track, x, y, width, height, whether it counts, class and visibility."""
    inventory, classes = found.inventory, _MOT_CLASSES
    for listing in inventory.others(f"{folder_of(name)}/labels.txt".__eq__):
        found.names += (classes := inventory.read_lines(listing))
        inventory.take_table(listing)
    paths = {int(stem_of(path)): path for path in frames}
    found.objects |= {path: [] for path in frames}
    missing = set()
    for line in inventory.read_lines(name):
        frame, track, *cells = map(float, line.replace(",", " ").split())
        if int(frame) not in paths:
            missing.add(int(frame))
            continue
        # The 2015 form ends in three world coordinates instead, and has only pedestrians.
        kind = int(cells[5]) if len(cells) in (6, 7) and cells[5] > 0 else 1
        attributes = {"track_id": int(track)} | (
            {"visibility": cells[6]} if len(cells) == 7 else {}
        )
        label = classes[kind - 1] if kind <= len(classes) else kind
        ignored = 1 if cells[4:5] == [0] else None
        entry = annotations.box(label, cells[:4], attributes=attributes, iscrowd=ignored)
        found.objects[paths[int(frame)]].append(entry)
    inventory.take_table(name)
    absent = (f"{folder_of(frames[0])}/{frame:06d}" for frame in sorted(missing))
    inventory.skip(absent, f"missing, although {name} names it", damaged=True)


def _read_kitti(inventory: Inventory, images: Sequence[str]) -> Labels | None:
    found = Annotations(inventory, images)
    folders = grouped((folder_of(n), n) for n in inventory.waiting_with(".txt"))
    for names in folders.values():
        if not any(_KITTI_LINE.match(inventory.store.read(name)) for name in names[:5]):
            continue
        for name in names:
            if path := found.image_of(name):
                with found.reading_one(name, "KITTI"):
                    found.objects[path] = list(map(_kitti_object, inventory.read_lines(name)))
                    inventory.take_label_file(name)
    return found.labels()


def _kitti_object(line: str) -> Object:
    label, *cells = line.split()
    numbers = list(map(float, cells))
    rest = dict(zip(_KITTI_REST, numbers[:3] + numbers[7:], strict=False))
    ignored = 1 if label == "DontCare" else None
    return annotations.box_around(label, numbers[3:7], attributes=rest, iscrowd=ignored)


def _read_box_lists(inventory: Inventory, images: Sequence[str]) -> Labels | None:
    """Read lines such as `a.jpg 10,20,30,40,0 5,5,9,9,1`: corners, then a class's number."""
    found = Annotations(inventory, images)
    for name, data in found.files(".txt", b","):
        if not _CORNER_BOX.search(data):
            continue
        lines = [_CORNER_BOXES.fullmatch(line) for line in inventory.read_lines(name)]
        if not all(lines):
            continue
        classes = _classes_beside(inventory, name)
        found.names += classes
        rows = ((line["path"], line["boxes"].split()) for line in lines if line)
        with found.reading(name, "Keras YOLO text"):
            for path, boxes in found.listed_in(name, rows):
                found.objects[path] = [_corner_box(text, classes) for text in boxes]
    return found.labels()


def _classes_beside(inventory: Inventory, name: str) -> tuple[str, ...]:
    for listing in (posixpath.join(folder_of(name), n) for n in ("_classes.txt", "classes.txt")):
        if listing in inventory.store:
            inventory.take_table(listing)
            return inventory.read_lines(listing)
    return ()


def _corner_box(text: str, classes: Sequence[str]) -> Object:
    *corners, number = text.split(",")
    return annotations.box_around(classes[int(number)] if classes else number, corners)


MOT = Layout(name="MOTChallenge", labels=_read_mot, export_format="coco")
KITTI = Layout(name="KITTI", labels=_read_kitti, export_format="coco")
KERAS_YOLO = Layout(name="Keras YOLO", labels=_read_box_lists, export_format="coco")
