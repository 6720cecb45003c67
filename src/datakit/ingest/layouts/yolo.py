"""YOLO: a text file of objects for each image, and a data.yaml read as Ultralytics reads it."""

import json
import math
import posixpath
import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from os.path import commonprefix
from typing import Any
from unicodedata import normalize

import yaml
from pydantic import ValidationError

from datakit.errors import InputError
from datakit.ingest.inventory import Inventory
from datakit.ingest.layouts.base import Labels, Layout
from datakit.ingest.objects import Object, in_pixels, objects_frame
from datakit.ingest.paths.matching import FileIndex, Mention, named_files
from datakit.ingest.paths.names import folder_of, name_of, suffix_of, without_suffix
from datakit.ingest.record import ObjectClasses
from datakit.ingest.splits import YAML_NULLS, DeclaredSplits
from datakit.runtime.parsing import parse_yaml
from datakit.runtime.settings import describe_invalid
from datakit.runtime.text import listed
from datakit.tables.reading import read_text

# Ultralytics' IMG_FORMATS. It passes over any other file in a split's folder or list.
_SUFFIXES = (
    *(".avif", ".bmp", ".dng", ".heic", ".heif", ".jp2", ".jpeg", ".jpg", ".mpo", ".png"),
    *(".tif", ".tiff", ".webp"),
)
_YAML = (".yaml", ".yml")
_SPLIT_KEY = re.compile(r"""\b(train|val|validation|test)["']?\s*:""")
_CLASSES_KEY = re.compile(r"""\b(names|nc)["']?\s*:""")

_LAST_IMAGES = re.compile(r"^(.*/)?(?:images|JPEGImages)/", re.IGNORECASE)
_NAME_LISTS = ("classes.txt", "obj.names", "classes.names", "_darknet.labels")
# An export names every class up to the highest, so a timestamp must not pass for one.
_MAX_CLASSES = 1_000_000
_MAX_FRACTION = 2
# An export writes these anew. `download` is a script, which Ultralytics would run.
_REWRITTEN = (
    *("path", "train", "val", "validation", "test", "minival", "masks_dir", "download"),
    *("names", "nc", "kpt_shape"),
)


@dataclass(frozen=True)
class DataYaml:
    """A YAML file with `names` or `nc`. Its values are the text that was typed."""

    name: str
    text: str
    values: Mapping[str, Any]


def _find_data_yamls(inventory: Inventory, *keys: re.Pattern[str]) -> list[DataYaml]:
    """Find the YOLO configurations: the one in use, --table's choice, `data.yaml`, then others.

    Only files that have all of `keys` are parsed, as any other YAML may lie beside a dataset.
    """

    def preference(name: str) -> tuple[bool, bool, int]:
        return name not in inventory.given_tables, name_of(name) != "data.yaml", name.count("/")

    found = []
    followed = [name for name in inventory.tables if name.lower().endswith(_YAML)]
    for name in (*followed, *sorted(inventory.waiting_with(*_YAML), key=preference)):
        text = ""
        with suppress(InputError):
            text = inventory.read_text(name)
        if not all(key.search(text) for key in keys):
            continue
        values = parse_yaml(text, file=inventory.where(name), as_text=True)
        if isinstance(values, dict) and values.keys() & {"names", "nc"}:
            found.append(DataYaml(name, text, values))
    return found


def _read_splits(inventory: Inventory, images: Sequence[str]) -> DeclaredSplits | None:
    """Read each data.yaml's splits. Of several that divide the same images, the first counts."""
    pairs: list[tuple[str, str]] = []
    followed: list[str] = []
    for config in _find_data_yamls(inventory, _CLASSES_KEY, _SPLIT_KEY):
        entries = _entries(inventory, config)
        places = {entry: _locate(inventory, config, entry, entries) for _, entry in entries}
        # A copy of YOLO's own code brings the files of a dozen other datasets.
        if followed and all(place is None for place in places.values()):
            continue
        # Side by side they divide one dataset. In folders of their own, each has its own.
        if folder_of(config.name) in map(folder_of, followed):
            reason = f"another division than that of {followed[0]}; --table can choose it"
            inventory.skip([config.name], reason)
            continue
        files = {p: _images_at(inventory, p, images) for p in places.values() if p is not None}
        own = [(n, s) for s, e in entries if (p := places[e]) is not None for n in files[p]]
        if not {name for name, _ in pairs}.isdisjoint(name for name, _ in own):
            inventory.skip([config.name], f"another division than that of {followed[0]}")
            continue
        _account_for_missing(inventory, config, entries, places)
        if own:
            pairs += own
            followed.append(config.name)
            inventory.take_table(config.name)
    return DeclaredSplits.of(pairs, is_complete=False) if pairs else None


def _entries(inventory: Inventory, config: DataYaml) -> list[tuple[str, str]]:
    """Return each split, with each folder or list that it names."""
    values = {"val": config.values.get("validation", ""), **config.values}
    entries = []
    for split in ("train", "val", "test"):
        value = values.get(split, "")
        for entry in value if isinstance(value, list) else [] if value in YAML_NULLS else [value]:
            if not isinstance(entry, str):
                raise InputError(
                    f"Its `{split}:` is neither a path nor a list of paths.",
                    remedy="Name a folder of images, or a text file that lists them.",
                    file=inventory.where(config.name),
                )
            entries.append((split, entry))
    return entries


def _locate(
    inventory: Inventory, config: DataYaml, entry: str, entries: Sequence[tuple[str, str]]
) -> str | None:
    """Return the folder or list that an entry means, if it is in the dataset."""
    names = inventory.store.names
    for place in _readings(config, entry, [other for _, other in entries]):
        at = bisect_left(names, f"{place}/")
        is_folder = at < len(names) and names[at].startswith(f"{place}/")
        if is_folder or place == "." or place in inventory.store:
            return place
    return None


def _readings(config: DataYaml, entry: str, entries: Sequence[str]) -> Iterator[str]:
    """Yield where an entry may lie: in Ultralytics' order, then as if the dataset had moved."""

    def joined(*parts: str) -> str:
        return posixpath.normpath(posixpath.join(*(part.replace("\\", "/") for part in parts)))

    root = config.values.get("path")
    root = root if isinstance(root, str) and root not in YAML_NULLS else ""
    # `path` is relative to the author's working or datasets folder, which may be any above.
    bases = [folder_of(config.name)]
    while bases[-1]:
        bases.append(folder_of(bases[-1]))
    # Roboflow writes `../train/images` for a folder beside the file, and Ultralytics allows it.
    spellings = [joined(r, e) for r in (root, "") for e in (entry, entry.removeprefix("../"))]
    # Leading folders that the entries share are the author's own, such as /content/datasets.
    parts, others = spellings[0].split("/"), [joined(root, other).split("/") for other in entries]
    others.remove(parts)
    shared = max((len(commonprefix([parts, other])) for other in others), default=len(parts) - 1)  # noqa: RUF071
    spellings += ["/".join(parts[start:]) for start in range(1, min(shared + 1, len(parts)))]
    return (normalize("NFC", joined(base, spelling)) for spelling in spellings for base in bases)


def _images_at(inventory: Inventory, place: str, images: Sequence[str]) -> list[str]:
    if place not in inventory.store:
        folder = "" if place == "." else f"{place}/"
        return [name for name in images if name.startswith(folder) and suffix_of(name) in _SUFFIXES]
    lines = [line for line in inventory.read_lines(place) if suffix_of(line) in _SUFFIXES]
    if place not in inventory.given_splits:
        inventory.take_table(place)
    found = named_files(inventory, FileIndex(images), list(map(Mention, lines)), table=place)
    return list(filter(None, found))


def _account_for_missing(
    inventory: Inventory,
    config: DataYaml,
    entries: Sequence[tuple[str, str]],
    places: Mapping[str, str | None],
) -> None:
    """List the absent parts of a split as missing. A wholly absent split gets only a note."""
    found = {split for split, entry in entries if places[entry] is not None}
    absent = [(split, entry) for split, entry in entries if places[entry] is None]
    lost = (entry for split, entry in absent if split in found)
    inventory.skip(lost, f"missing, although {config.name} names it", damaged=True)
    if whole := [f"`{split}: {entry}`" for split, entry in absent if split not in found]:
        inventory.notes.append(f"{config.name} names what is not in the dataset: {listed(whole)}.")


def _read_labels(inventory: Inventory, images: Sequence[str]) -> Labels | None:
    texts = {without_suffix(name).casefold(): name for name in inventory.waiting_with(".txt")}
    label_files = {}
    for image in images if texts else ():
        stem = without_suffix(image).casefold()
        if name := texts.get(_LAST_IMAGES.sub(r"\1labels/", stem)) or texts.get(stem):
            label_files[image] = name
    parsed = {image: _parse(inventory, name) for image, name in label_files.items()}
    # Captions are text files beside images too.
    if sum(lines is None for lines in parsed.values()) >= sum(map(bool, parsed.values())):
        return None
    # Other formats have five numbers on a line too, but in pixels.
    boxes = [entry["box"] or () for entries in parsed.values() for entry in entries or ()]
    if 2 * sum(max(box[:4]) > _MAX_FRACTION for box in boxes) > len(boxes):
        return None
    declared = _declared_classes(inventory)
    used = {entry["class_id"] for entries in parsed.values() for entry in entries or ()}
    classes = declared or ObjectClasses(names={index: str(index) for index in sorted(used)})
    objects = {}
    for image, name in label_files.items():
        if (entries := parsed[image]) is None:
            reason = "unreadable, or not YOLO lines of a class and coordinates"
            inventory.skip([name], reason, damaged=True)
            continue
        objects[image] = [_named(entry, classes, name) for entry in entries]
    for name in {label_files[image] for image in objects}:
        inventory.take_label_file(name)
    lost = (name for name in inventory.waiting_with(".txt") if "/labels/" in f"/{name}")
    inventory.skip(lost, "labels an image that is missing", damaged=True)
    return Labels(objects_frame(objects), classes.label_map, classes, in_pixels)


def _parse(inventory: Inventory, name: str) -> list[Object] | None:
    """Return the file's objects, not yet named, or None if it is not YOLO."""
    try:
        lines = read_text(inventory.store.read(name), name=name).splitlines()
        return [_object(line.split()) for line in lines if line.strip()]
    except (ValueError, InputError):
        return None


def _object(cells: list[str]) -> Object:
    index, *numbers = map(float, cells)
    is_class = index.is_integer() and 0 <= index < _MAX_CLASSES
    if len(numbers) < 4 or not is_class or not math.isfinite(sum(numbers)):
        raise ValueError(cells)
    extra = json.dumps({"yolo": " ".join(cells[1:])})
    return Object(label="", class_id=int(index), box=numbers, extra=extra)


def _named(entry: Object, classes: ObjectClasses, file: str) -> Object:
    if entry["class_id"] not in classes.names:
        raise InputError(
            f"It uses class {entry['class_id']}, but {len(classes.names)} classes are named.",
            remedy="Add the class to the dataset's list of names, or correct the line.",
            file=file,
        )
    numbers = entry["box"] or []
    # Keypoints, or a confidence, follow a box. Polygons and rotated boxes are corners alone.
    if classes.kpt_shape or len(numbers) < 6 or len(numbers) % 2:
        x, y, width, height = numbers[:4]
        box = [x - width / 2, y - height / 2, width, height]
    else:
        xs, ys = numbers[::2], numbers[1::2]
        box = [min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys)]
    return {**entry, "label": classes.names[entry["class_id"]], "box": box}


def _declared_classes(inventory: Inventory) -> ObjectClasses | None:
    for config in _find_data_yamls(inventory, _CLASSES_KEY):
        if classes := _from_yaml(inventory, config):
            inventory.take_table(config.name)
            return classes
    lists = inventory.others(lambda name: name_of(name).lower() in _NAME_LISTS)
    declared = {name: inventory.read_lines(name) for name in lists}
    if len(set(declared.values())) > 1:
        raise InputError(
            f"Its lists of class names differ: {', '.join(lists)}.",
            remedy="Number the classes in one way throughout.",
            file=inventory.store.path,
        )
    for name in lists:
        inventory.take_table(name)
    return ObjectClasses(names=dict(enumerate(declared[lists[0]]))) if lists else None


def _other_keys(config: DataYaml) -> str:
    """Copy the keys that an export does not write anew, with their spelling and types."""
    try:
        root: Any = yaml.compose(config.text, Loader=yaml.SafeLoader)
    except yaml.YAMLError:
        # Ultralytics reads with this library, so it cannot have used those keys either.
        return ""
    root.value = [
        (key, value)
        for key, value in root.value
        if key.value not in _REWRITTEN
        and not (isinstance(value.value, str) and value.value.startswith("images/"))
    ]
    root.flow_style = False
    return str(yaml.serialize(root, allow_unicode=True)) if root.value else ""


def _from_yaml(inventory: Inventory, config: DataYaml) -> ObjectClasses | None:
    name, names = config.name, config.values.get("names")
    if not names or names in YAML_NULLS:
        return None
    numbered = dict(enumerate(names)) if isinstance(names, list) else names
    try:
        classes = ObjectClasses(
            names=numbered, kpt_shape=config.values.get("kpt_shape"), yolo_keys=_other_keys(config)
        )
    except ValidationError as error:
        raise InputError(
            f"Its class names cannot be read: {describe_invalid(error)}",
            remedy="Write `names:` as a list, or as a map from class numbers to names.",
            file=inventory.where(name),
        ) from error
    shape = classes.kpt_shape or [1, 2]
    if shape[1:] not in ([2], [3]) or not all(0 <= n < _MAX_CLASSES for n in classes.names):
        raise InputError(
            "A class number or `kpt_shape` is out of range.",
            remedy="Count classes from 0, and write `kpt_shape: [POINTS, 2]` or `[POINTS, 3]`.",
            file=inventory.where(name),
        )
    return classes


LAYOUT = Layout(name="YOLO", splits=_read_splits, labels=_read_labels, export_format="yolo")
