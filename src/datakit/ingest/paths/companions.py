"""Masks and depth maps, which belong to an image and are not samples."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from datakit.ingest.inventory import Inventory
from datakit.ingest.masks import role_examples, with_masks
from datakit.ingest.paths.mask_rules import pair_by_content
from datakit.ingest.paths.names import (
    COMPANION_WORDS,
    folder_of,
    grouped,
    is_container,
    name_of,
    split_of,
    without_split,
    without_suffix,
    words,
)
from datakit.media.kinds import is_image, is_video
from datakit.media.members import UnreadableMedia

# Words in which the paths of an image and its companion may differ.
_ROLE_WORDS = COMPANION_WORDS | {
    *("image", "images", "img", "imgs", "jpeg", "jpegimages", "color", "colour", "rgb", "photos"),
    *("frames", "input", "original", "raw", "ground", "map", "maps", "class", "object"),
}
# The second mask of `a.png` is `a_mask_1.png`.
_NUMBERED = re.compile(r"(?<=mask)[_-]?\d$", re.IGNORECASE)
# "With mask" and "no mask" are classes of photographs.
_CLASS_OF_MASK = re.compile(r"(with|without|no|non|face)[ _-]?masks?", re.IGNORECASE)
# Roles that are spelt without a break between words: CamVid's, then Cityscapes'.
_JOINED_ROLES = (
    (re.compile(r"(?<=[a-z])(?=annot(?:/|$))"), "_"),
    (re.compile(r"leftImg8bit"), "image"),
    (re.compile(r"gt(?:Fine|Coarse)(?:_[A-Za-z]+$)?"), "gt"),
)
_PAIRS_COMPARED = 5
_MANY_CLASSES = 10


def find_companions(inventory: Inventory, files: Sequence[str]) -> dict[str, str]:
    """Pair companions with their images by name, and the other masks by their content.

    A companion whose image is absent gets an empty name.
    """
    if not inventory.settings.masks:
        return {}
    named = _named_companions(inventory, files)
    others = [name for name in files if is_image(name) and name not in named]
    found = pair_by_content(inventory.store, others)
    pairs = named | found
    # What a name tied to a mask belongs to that mask's image.
    return {name: found.get(image, image) for name, image in pairs.items()}


def _named_companions(inventory: Inventory, files: Sequence[str]) -> dict[str, str]:
    """Pair companions with their images, but not classes such as `Coupe GT` with `Coupe`."""
    pairs = pair_companions(files)
    by_name = grouped((name_of(own), pair) for pair in pairs.items() if (own := _own_folder(*pair)))
    paired = {folder for pair in pairs.items() for name in pair for folder in _folders(name)}
    unpaired: dict[str, int] = defaultdict(int)
    for folder in {f for name in (files if by_name else ()) for f in _folders(name)} - paired:
        name = name_of(folder)
        unpaired[folder_of(folder)] += not (is_container(name) or split_of(name))
    classes = {
        name
        for name, found in by_name.items()
        if _is_named_as_class(*found[0], unpaired) and not _look_different(inventory, found)
    }
    return {c: i for c, i in pairs.items() if classes.isdisjoint(folder_of(c).split("/"))}


def _folders(path: str) -> list[str]:
    return [path[:at] for at, mark in enumerate(path) if mark == "/"]


def _own_folder(path: str, other: str) -> str | None:
    """Return the outermost folder that holds `path`, and stands beside one that holds `other`."""
    pairs = zip(_folders(path), _folders(other), strict=False)
    return next((own for own, theirs in pairs if own != theirs), None)


def _is_named_as_class(companion: str, image: str, unpaired: Mapping[str, int]) -> bool:
    """Whether the folders' names say more than their roles, or other classes stand beside them."""
    own, theirs = _own_folder(companion, image) or "", _own_folder(image, companion) or ""
    peers = unpaired[folder_of(own)]
    if split_of(name_of(theirs)) or (is_container(name_of(theirs)) and peers < _MANY_CLASSES):
        return False
    names = (name_of(own), name_of(theirs))
    first, second = ({w for w in without_split(name) if not w.isdigit()} for name in names)
    is_named = bool(first - _ROLE_WORDS) and second.isdisjoint(_ROLE_WORDS)
    return bool(first & COMPANION_WORDS) and (is_named or peers > 1)


def _look_different(inventory: Inventory, pairs: Sequence[tuple[str, str]]) -> bool:
    """Tell whether the pairs are different kinds of picture, as a mask and its image are."""
    compared = pairs[:: 1 + len(pairs) // _PAIRS_COMPARED]
    differ = [_richness(inventory, mask) < _richness(inventory, image) for mask, image in compared]
    return 2 * sum(differ) > len(differ)


def _richness(inventory: Inventory, name: str) -> int:
    """Rate a picture: 0 for flat areas, 1 for shades of grey, 2 for colours or unknown."""
    from datakit.media.decoding import decode_image

    if is_video(name):
        return 2
    try:
        image = decode_image(inventory.store.read(name), max_side=512).convert("RGB")
    except UnreadableMedia:
        return 2
    pixels = np.asarray(image, np.int16)
    if (np.abs(np.diff(pixels, axis=1)).max(axis=2, initial=0) > 0).mean() < 0.1:
        return 0
    return 1 if np.ptp(pixels, axis=2).max() < 8 else 2


def _parse(path: str) -> tuple[int, tuple[str, ...]]:
    """Count the words that mark a companion, and return those that identify the picture."""
    for pattern, plain in _JOINED_ROLES:
        path = pattern.sub(plain, path)
    parts = _CLASS_OF_MASK.sub(r"\1", path).split("/")
    spelled = [word for part in parts for word in words(part)]
    marks = sum(word in COMPANION_WORDS for word in spelled)
    return marks, tuple(word for word in spelled if word not in _ROLE_WORDS)


def pair_companions(files: Sequence[str]) -> dict[str, str]:
    """Pair each companion with the image whose path is the same but for words like `mask`.

    A companion whose image is absent gets an empty name.

    >>> pair_companions(["images/1.jpg", "masks/1.png", "with_mask/1.jpg", "without_mask/1.jpg"])
    {'masks/1.png': 'images/1.jpg'}
    """
    text = "\n".join(files).lower()
    if not any(word in text for word in COMPANION_WORDS):
        return {}
    stems = {name: without_suffix(name) for name in files}
    parsed = {name: _parse(stem) for name, stem in stems.items()}
    # The least marked file of each picture. Folders above the nearest may differ, as with
    # `ground_truth/crack/0_mask.png` and `test/crack/0.png`.
    images: dict[tuple[str, ...], str] = {}
    nearby: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for name in sorted(files, key=lambda name: parsed[name][0]):
        images.setdefault(parsed[name][1], name)
        if not parsed[name][0]:
            nearby[_near_key(stems[name])].append(name)
    pairs = {}
    for name, (marks, key) in parsed.items():
        if not marks:
            continue
        candidates = [images[key], images.get(_parse(_NUMBERED.sub("", stems[name]))[1])]
        if _parse(name_of(stems[name]))[0] and len(near := nearby[_near_key(stems[name])]) == 1:
            candidates += near
        if image := next((c for c in candidates if c and parsed[c][0] < marks), None):
            pairs[name] = image
    return pairs | dict.fromkeys(_orphans(files, pairs), "")


def _near_key(stem: str) -> tuple[str, ...]:
    return _parse(f"{name_of(folder_of(stem))}/{name_of(stem)}")[1]


def _orphans(files: Sequence[str], pairs: Mapping[str, str]) -> list[str]:
    """Find files without an image that are named and placed like companions that have one."""

    def kind(name: str) -> tuple[str, int]:
        return folder_of(name), _parse(without_suffix(name))[0]

    kinds = set(map(kind, pairs))
    if not kinds:
        return []
    images = set(pairs.values())
    return [n for n in files if n not in pairs and n not in images and kind(n) in kinds]


def attach_companions(
    inventory: Inventory, samples: pl.DataFrame, pairs: Mapping[str, str]
) -> pl.DataFrame:
    """Name each sample's companions in the list column `companions`, and find its mask."""
    kept = set(samples["path"])
    waiting = inventory.waiting(pairs.__contains__)
    inventory.skip(
        (n for n in waiting if pairs[n] not in kept), "a mask or depth map without its image"
    )
    attached = [name for name in waiting if pairs[name] in kept]
    if not attached:
        return samples
    inventory.take(attached)
    inventory.companions += len(attached)
    lists = pl.DataFrame({"path": [pairs[name] for name in attached], "companions": attached})
    inventory.companion_examples = role_examples({name: pairs[name] for name in attached})
    lists = lists.group_by("path").agg("companions")
    return with_masks(inventory, samples.join(lists, on="path", how="left", maintain_order="left"))
