"""COCO: JSON files of images, annotations and categories."""

import json
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from typing import Any

import polars as pl

from datakit.ingest.inventory import Inventory
from datakit.ingest.layouts.annotations import Annotations
from datakit.ingest.layouts.base import Labels, Layout
from datakit.ingest.objects import Object, fit_to_images, objects_frame
from datakit.ingest.paths.matching import Mention, named_files
from datakit.ingest.paths.names import name_of, split_in_path, split_of, stem_of
from datakit.ingest.record import ObjectClasses
from datakit.ingest.samples import overlay, stacked
from datakit.ingest.tables.fields import BOX, MEASURED, as_splits, choose_headers
from datakit.manifest.ids import GROUP_KEYS
from datakit.manifest.schema import FIXED_COLUMNS
from datakit.runtime.text import counted, listed
from datakit.tables.headers import plain_header, plain_headers
from datakit.tables.reading import read_json

_IMAGE_LIST = re.compile(rb'"images"\s*:\s*\[')
_OWN_KEYS = ("id", "image_id", "category_id", "bbox")
_OWN_IMAGE_KEYS = ("id", "file_name", "width", "height")
# Lists beside the images, with the key by which an image or annotation refers to an entry.
_REFERRED = {"licenses": "license", "videos": "video_id"}


@dataclass
class _Gathered:
    """What the files say together. Each may number its categories, licences and videos anew."""

    categories: dict[int, dict[str, Any]] = field(default_factory=dict)
    shared: dict[str, Any] = field(default_factory=dict)
    images: dict[str, dict[str, Any]] = field(default_factory=dict)


def _read_labels(inventory: Inventory, images: Sequence[str]) -> Labels | None:
    found, gathered = Annotations(inventory, images), _Gathered()
    frames: list[pl.DataFrame] = []
    seen: set[tuple[str, str | None]] = set()
    files = found.files(".json", b'"categories"', b'"images"')
    # COCO itself ships keypoints and captions for the images that `instances` describes.
    for name in sorted((name for name, _ in files), key=lambda n: "instances" not in name_of(n)):
        if not _IMAGE_LIST.search(data := inventory.store.read(name)):
            continue
        document = read_json(data, name=inventory.where(name))
        with found.reading(name, "COCO"):
            frame = _read_file(found, name, document, gathered)
        annotated = set(frame.select("path", "split").iter_rows())
        if annotated and annotated <= seen:
            inventory.skip(
                [name], "annotates images that another COCO file describes", harmless=True
            )
            continue
        seen |= annotated
        inventory.take_table(name)
        frames.append(frame)
        kept = {"images", "annotations", "categories", "info", *_REFERRED}
        if unread := sorted(document.keys() - kept):
            inventory.notes.append(f"Of {name}, these keys are not kept: {listed(unread)}.")
    if not frames:
        return None
    categories = gathered.categories
    columns, image_columns, json_keys = _image_columns(inventory, gathered.images)
    classes = ObjectClasses(
        names={key: str(categories[key]["name"]) for key in sorted(categories)},
        categories=[json.dumps(categories[key], ensure_ascii=False) for key in sorted(categories)],
        coco_keys=json.dumps({k: v for k, v in gathered.shared.items() if v}, ensure_ascii=False),
        image_columns=image_columns,
        json_keys=json_keys,
    )
    sizes = {}
    for path, image in gathered.images.items():
        with suppress(LookupError, TypeError, ValueError):
            sizes[path] = float(image["width"]), float(image["height"])
    rows = _one_row_each(stacked(frames))
    # An image's own `split` counts only where the files' names give none.
    columns = columns.drop("split", strict=False) if rows["split"].count() else columns
    fit = partial(fit_to_images, inventory, stated=sizes)
    return Labels(overlay(rows, columns), classes.label_map, classes, fit)


def _image_columns(
    inventory: Inventory, images: Mapping[str, Mapping[str, Any]]
) -> tuple[pl.DataFrame, dict[str, str], list[str]]:
    """Make a table of the images' other keys. Also return their columns and the JSON ones."""
    keys = dict.fromkeys(k for image in images.values() for k in image if k not in _OWN_IMAGE_KEYS)
    cells = {key: [image.get(key) for image in images.values()] for key in keys}
    json_keys = [k for k in keys if any(not isinstance(cell, str | None) for cell in cells[k])]
    for key in json_keys:
        cells[key] = [
            cell if isinstance(cell, str | None) else json.dumps(cell, ensure_ascii=False)
            for cell in cells[key]
        ]
    table = pl.DataFrame(cells, dict.fromkeys(keys, pl.String))
    inventory.headers |= keys
    given = inventory.settings.columns
    headers = choose_headers(table, given, without=("path", *MEASURED))
    fields = {h: f for f, h in headers.items() if f in given or f in ("split", *GROUP_KEYS)}
    names: dict[str, str] = {}
    for key in keys:
        name = fields.get(key, key)
        # A sample's id comes from its path, whatever `uuid` an image has.
        is_id = plain_header(name) in plain_headers("id")
        is_taken = is_id or name in (*FIXED_COLUMNS, *BOX, "objects", "companions")
        name = f"table_{name}" if is_taken and key not in fields else name
        while name in names.values():
            name = f"table_{name}"
        names[key] = name
    columns = [as_splits(c) if names[c.name] == "split" else c for c in table]
    named = [column.alias(name) for column, name in zip(columns, names.values(), strict=True)]
    return pl.DataFrame([pl.Series("path", [*images], pl.String), *named]), names, json_keys


def _merge_shared(document: Any, shared: dict[str, Any]) -> None:
    """Add a file's licences and videos to the others', under new ids where theirs are taken."""
    shared["info"] = shared.get("info") or document.get("info")
    for name, reference in _REFERRED.items():
        known = {str(entry["id"]): entry for entry in shared.setdefault(name, [])}
        entries = document.get(name) if isinstance(document.get(name), list) else []
        entries = [entry for entry in entries if isinstance(entry, dict) and "id" in entry]
        taken = {*known, *(str(entry["id"]) for entry in entries)}
        free = (number for number in count(1) if str(number) not in taken)
        new_ids = {}
        for entry in entries:
            if (namesake := known.get(str(entry["id"]))) is None:
                shared[name].append(entry)
            elif namesake != entry:
                new_ids[str(entry["id"])] = number = next(free)
                shared[name].append({**entry, "id": number})
        for row in (*document["images"], *(document.get("annotations") or ())) if new_ids else ():
            if (old := str(row.get(reference))) in new_ids:
                row[reference] = new_ids[old]


def _read_file(found: Annotations, name: str, document: Any, gathered: _Gathered) -> pl.DataFrame:
    _merge_shared(document, gathered.shared)
    inventory, categories = found.inventory, gathered.categories
    # As text, because tools write an id as a number in one list and as a string in another.
    classes = {str(entry["id"]): _register(entry, categories) for entry in document["categories"]}
    by_image: dict[str, list[Object]] = defaultdict(list)
    for entry in document.get("annotations") or ():
        # Panoptic files list a picture's segments under one annotation.
        for part in entry.get("segments_info", [entry]):
            class_id = classes[str(part["category_id"])]
            by_image[str(entry["image_id"])].append(_object(part, class_id, categories))
    strays = sorted(by_image.keys() - {str(image["id"]) for image in document["images"]})
    if strays:
        images = counted(len(strays), "image")
        inventory.notes.append(
            f"{name} annotates {images} that it does not list: {listed(strays)}."
        )
    stem = stem_of(name)
    split = inventory.given_splits.get(name) or split_of(stem)
    # `instances_train2017.json` describes the folder `train2017`.
    clues = split or split_in_path(name), (stem.partition("_")[2],)
    mentions = [Mention(image["file_name"], *clues) for image in document["images"]]
    paths = named_files(inventory, found.index, mentions, table=name)
    objects: dict[str, list[Object]] = defaultdict(list)
    for path, image in zip(paths, document["images"], strict=True):
        if path is not None:
            objects[path] += by_image[str(image["id"])]
            gathered.images.setdefault(path, image)
    return objects_frame(objects).with_columns(split=pl.lit(split, pl.String))


def _register(category: dict[str, Any], categories: dict[int, dict[str, Any]]) -> int:
    """Give a category its id in the whole dataset, as files may number names differently."""
    own = int(category["id"])
    if own in categories and categories[own]["name"] == category["name"]:
        return own
    namesakes = [key for key, known in categories.items() if known["name"] == category["name"]]
    if own in categories:
        own = namesakes[0] if namesakes else max(categories) + 1
    categories.setdefault(own, {**category, "id": own, "name": category["name"]})
    return own


def _object(entry: dict[str, Any], class_id: int, categories: dict[int, dict[str, Any]]) -> Object:
    rest = {key: value for key, value in entry.items() if key not in _OWN_KEYS}
    box = [float(number) for number in entry.get("bbox") or ()]
    if 0 < len(box) < 4:
        raise ValueError(f"the bbox {entry['bbox']!r}")
    if len(box) > 4:
        # A rotated box's angle follows. It goes back out as it came.
        rest["bbox"] = box
    return Object(
        label=str(categories[class_id]["name"]),
        class_id=class_id,
        box=box[:4] or None,
        extra=json.dumps(rest, ensure_ascii=False) if rest else None,
    )


def _one_row_each(images: pl.DataFrame) -> pl.DataFrame:
    """Keep one row for each image, or one for each split where several list it."""
    in_a_split = pl.col("split").is_not_null()
    return images.filter(in_a_split | ~in_a_split.any().over("path")).unique(
        ["path", "split"], keep="first", maintain_order=True
    )


LAYOUT = Layout(name="COCO", labels=_read_labels, export_format="coco")
