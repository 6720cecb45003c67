"""Leave out what is no sample: second copies, other folds, figures and a program's output."""

import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache
from itertools import groupby
from statistics import median

import polars as pl

from datakit.errors import InputError
from datakit.ingest.inventory import Inventory
from datakit.ingest.paths.folders import Place, read_folders
from datakit.ingest.paths.names import (
    ILLUSTRATIONS,
    folder_of,
    grouped,
    is_container,
    is_data_file,
    name_of,
    split_in_path,
    split_of,
    stem_of,
    words,
)
from datakit.media.kinds import is_video, is_visual

_MAX_DEPTH, _MANY_CLASSES = 3, 10
_OUTPUT_FOLDER = re.compile(
    r"(?i)(.*?/)??(docs?|([^/]*[ _-])?(figures|figs|plots|outputs?|results?))/"
)
# Where Ultralytics writes its plots and predictions.
_TRAINING_RUN = re.compile(r"(^|/)runs/((detect|segment|classify|pose|obb)/|(train|val)/exp\d*/)")
_RENDERING_WORDS = {
    *("visualization", "visualisation", "visualizations", "viz", "overlay", "overlays")
}
_FOLD_WITH_SPLITS = re.compile(r"(?i)(?:^|/)(fold[ _-]?\d+)/(?:train|val|test)\w*/")


def skip_mirrors(inventory: Inventory) -> None:
    """Leave out the second copy of a tree or table.

    Copies between splits or between classes stay: those are what an audit is looking for.
    """
    _skip_trees(inventory)
    _skip_tables(inventory)


def _skip_trees(inventory: Inventory) -> None:
    others = set(inventory.others(lambda name: not is_video(name)))
    media = [name for name in inventory.waiting() if name not in others]
    holders = {name[: name.rfind("/") + 1] for name in media}
    folders = {
        "".join(f"{part}/" for part in holder.split("/")[:depth])
        for holder in holders
        for depth in range(min(holder.count("/"), _MAX_DEPTH) + 1)
    }

    @cache
    def contents(folder: str) -> set[str]:
        start, end = (bisect_left(media, edge) for edge in (folder, folder + "\U0010ffff"))
        return {name[len(folder) :] for name in media[start:end]}

    namesakes: dict[tuple[str, ...], list[str]] = defaultdict(list)
    skipped: list[str] = []
    for folder in sorted(folders, key=lambda folder: (folder.count("/"), folder)):
        if folder.startswith(tuple(skipped)):
            continue
        # `train/`, `Train/` and `train/train/` are one name.
        key = tuple(part for part, _ in groupby(folder.casefold().split("/")))
        originals = [*namesakes[key], *([] if folder in holders else _wrapped_by(folder))]
        namesakes[key].append(folder)
        for original in originals:
            inside = contents(folder)
            if inside <= contents(original) and all(
                _same_bytes(inventory, folder + name, original + name) for name in sorted(inside)
            ):
                _skip_copy(inventory, folder, original, inside)
                skipped.append(folder)
                break


def _wrapped_by(folder: str) -> list[str]:
    """List the folders above this one of which it may be a copy, unpacked into itself."""
    parts = folder.split("/")[:-1]
    return [
        "".join(f"{part}/" for part in parts[:depth])
        for depth in range(len(parts))
        if not any(map(split_of, parts[depth:]))
    ]


def _skip_copy(inventory: Inventory, folder: str, original: str, media: set[str]) -> None:
    def is_copy(name: str) -> bool:
        inner = name.removeprefix(folder)
        return inner != name and (inner in media or _same_bytes(inventory, name, original + inner))

    inventory.skip(
        inventory.waiting(is_copy),
        f"in {folder}, a second copy of {original or './'}",
        harmless=True,
    )


def _same_bytes(inventory: Inventory, first: str, second: str) -> bool:
    store = inventory.store
    try:
        return second in store and store.read(first) == store.read(second)
    except InputError:
        return False


def _skip_tables(inventory: Inventory) -> None:
    def title(name: str) -> tuple[str, str | None]:
        split = inventory.given_splits.get(name) or split_in_path(name)
        return name_of(name).casefold().removesuffix(".gz"), split

    tables = sorted(inventory.others(is_data_file), key=lambda n: (n.count("/"), n))
    namesakes = grouped((title(name), name) for name in tables if inventory.allows_table(name))
    for first, *others in namesakes.values():
        for name in others:
            # Equal tables in sibling folders each describe their own folder's files.
            is_nested = name.startswith(first.removesuffix(name_of(first)))
            is_spare = is_nested or not _has_media(inventory, name)
            if is_spare and _same_table(inventory, name, first):
                inventory.skip([name], f"a second copy of {first}", harmless=True)


def _has_media(inventory: Inventory, table: str) -> bool:
    folder = f"{folder_of(table)}/"
    return any(map(is_visual, inventory.waiting(lambda name: name.startswith(folder))))


def _same_table(inventory: Inventory, first: str, second: str) -> bool:
    """Tell whether two tables are equal but for compression and line endings."""
    try:
        return _same_bytes(inventory, first, second) or (
            inventory.read_text(first) == inventory.read_text(second)
        )
    except InputError:
        return False


def keep_one_fold(inventory: Inventory, images: list[str]) -> list[str]:
    """Keep the first fold, where `fold1/` and `fold2/` each divide the whole dataset."""
    folds = {name: found[1] for name in images if (found := _FOLD_WITH_SPLITS.search(name))}
    if len(set(folds.values())) < 2 or len(folds) < len(images):
        return images
    first = min(folds.values(), key=lambda fold: (len(fold), fold))
    inventory.notes.append(f"Only {first} is read. Give another fold's folder to read that one.")
    inventory.skip(
        (n for n, fold in folds.items() if fold != first), f"in a fold other than {first}"
    )
    return [name for name in images if folds.get(name, first) == first]


def without_renderings(inventory: Inventory, images: Sequence[str]) -> Sequence[str]:
    """Leave out pictures that tools drew: samples with their labels, and plots of training."""
    folders = set(map(folder_of, images))
    runs = {folder for folder in folders if _TRAINING_RUN.search(f"{folder}/")}
    drawn = {f for f in folders if not _RENDERING_WORDS.isdisjoint(words(name_of(f)))}
    if not folders - runs - drawn or not (runs or drawn):
        return images
    stems = {stem_of(name) for name in images if folder_of(name) not in runs | drawn}

    # In a class that is called `overlay`, files merely share their numbers with the others.
    has_image_folder = any(is_container(name_of(folder)) for folder in folders - runs - drawn)
    shown = [
        name
        for name in (images if has_image_folder else ())
        if folder_of(name) in drawn
        and not stems.isdisjoint((stem_of(name), stem_of(name).rpartition("_")[0]))
    ]
    outputs = [name for name in images if folder_of(name) in runs]
    inventory.skip(shown, "a sample with its labels drawn on it", harmless=True)
    inventory.skip(outputs, "the output of a training run", harmless=True)
    skipped = {*shown, *outputs}
    return [name for name in images if name not in skipped]


def without_illustrations(inventory: Inventory, images: Sequence[str]) -> list[str]:
    """Leave out the folders of figures and of a program's output."""
    images = _without_outputs(inventory, images)
    paths = pl.Series(images, dtype=pl.String)
    shown = paths.str.contains(ILLUSTRATIONS)
    if not 0 < 20 * shown.sum() <= len(paths):
        return list(images)
    sizes = Counter(path.partition("/")[0] for path in images if "/" in path)
    if len(sizes) >= _MANY_CLASSES:
        # A folder about as full as the many beside it is a class, whatever its name.
        least = median(sizes.values()) / 2
        shown &= pl.Series([sizes[path.partition("/")[0]] < least for path in images])
    inventory.skip(paths.filter(shown), "an illustration")
    return paths.filter(~shown).to_list()


def _without_outputs(inventory: Inventory, images: Sequence[str]) -> Sequence[str]:
    """Leave out folders such as `results/` that lie apart from the parts and classes."""
    folders = set(map(folder_of, images))
    parents = {f: found[1] or "" for f in folders if (found := _OUTPUT_FOLDER.match(f"{f}/"))}
    others = [name for name in images if folder_of(name) not in parents] if parents else images
    if not 0 < 3 * (len(images) - len(others)) < len(images):
        return images
    places = read_folders(others, splits=inventory.split_folders)
    if 2 * sum(places[folder_of(name)] != Place() for name in others) <= len(others):
        return images
    classes = {place.label for place in places.values()}

    @cache
    def is_among_classes(parent: str) -> bool:
        beside = (f.removeprefix(parent).split("/")[0] for f in places if f.startswith(parent))
        return not classes.isdisjoint([*parent.split("/"), *beside])

    apart = {f for f, up in parents.items() if not (split_in_path(f"{f}/") or is_among_classes(up))}
    shown = {name for name in images if folder_of(name) in apart} - inventory.given_splits.keys()
    inventory.skip(sorted(shown), "a figure or a program's output, apart from the samples")
    return [name for name in images if name not in shown]
