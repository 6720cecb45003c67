"""Splits and labels, read from the folders that images are in."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from os.path import commonprefix

from datakit.ingest.paths.names import (
    class_in,
    folder_of,
    is_container,
    split_names,
    split_of,
    without_split,
    words,
)
from datakit.manifest.labels import natural_order
from datakit.manifest.schema import TRAIN
from datakit.tables.headers import PERSON_WORDS

Parts = tuple[str, ...]

_PERSON = re.compile(rf"(.*[ _-])?({'|'.join(PERSON_WORDS)}|sub)[ _-]?(id)?[ _-]?\d+", re.I)
_NUMBERED_CLASS = re.compile(r"(class|category|character)[ _-]?\d+", re.I)


@dataclass(frozen=True)
class Place:
    """What one folder says about the images in it."""

    split: str | None = None
    label: str | None = None


@dataclass
class _Folder:
    children: dict[str, "_Folder"] = field(default_factory=lambda: defaultdict(_Folder))

    @property
    def holds_splits(self) -> bool:
        return len(self.children) > 1 and all(map(split_of, self.children))


def read_folders(paths: Iterable[str], *, splits: Mapping[str, str] = {}) -> dict[str, Place]:
    """Find the split and label of each folder that holds `paths`. `splits` overrules.

    >>> read_folders(["x_train/x_train/A/1.jpg", "x_train/x_train/test/1.jpg", "x_test/2.jpg"])
    ... # doctest: +NORMALIZE_WHITESPACE
    {'x_train/x_train/A': Place(split='train', label='A'),
     'x_train/x_train/test': Place(split='train', label='test'),
     'x_test': Place(split='test', label=None)}
    """
    sizes = Counter(map(folder_of, paths))
    parts = {folder: tuple(folder.split("/")) if folder else () for folder in sizes}
    if not splits:
        untangled = _untangled(set(parts.values()))
        parts = {folder: untangled.get(own, own) for folder, own in parts.items()}
    split_folders = _split_folders(_tree(parts.values()))
    split_folders |= {tuple(folder.split("/")): name for folder, name in splits.items()}
    located = {folder: _locate(parts[folder], split_folders) for folder in sizes}
    levels = _class_levels(located)
    labels = _labels_at(_label_level(levels, sizes), levels)
    # A folder that is named for a class is of that class, at whatever depth it lies: `cat/` beside
    # `augmented/cat/`, or the only class of its split.
    classes = {*labels.values()}
    for folder, (_, names) in located.items():
        if folder not in labels and names and names[-1] in classes:
            labels[folder] = names[-1]
    return {folder: Place(split, labels.get(folder)) for folder, (split, _) in located.items()}


def _untangled(folders: set[Parts]) -> dict[Parts, Parts]:
    """Make two levels of folders that are each named for a class and a part.

    >>> found = _untangled({("cat_images",), ("cat_test",), ("DogImages",), ("DogTest",)})
    >>> found["cat_images",], found["DogTest",]
    (('train', 'cat'), ('test', 'Dog'))
    """
    siblings: dict[Parts, dict[Parts, tuple[str, str]]] = defaultdict(dict)
    for parts in filter(None, folders):
        siblings[parts[:-1]][parts] = split_of(parts[-1]) or TRAIN, class_in(parts[-1])
    untangled: dict[Parts, Parts] = {}
    for above, named in siblings.items():
        splits, classes = map(set, zip(*named.values(), strict=True))
        is_full = len(set(named.values())) == len(named) == len(splits) * len(classes)
        is_worded = all(any(map(str.isalpha, name)) for name in classes)
        if is_full and is_worded and TRAIN in splits and min(len(splits), len(classes)) > 1:
            untangled |= {parts: (*above, *place) for parts, place in named.items()}
    return untangled


def _tree(folders: Iterable[Parts]) -> _Folder:
    root = _Folder()
    for parts in folders:
        node = root
        for part in parts:
            node = node.children[part]
    return root


def _split_folders(folder: _Folder, above: Parts = ()) -> dict[Parts, str]:
    """Return the outermost folders that are splits. Below one, `test` is a label."""
    here = split_names(_splits_among(folder.children))
    found = {(*above, name): split for name, split in here.items()}
    for name, child in folder.children.items():
        if name not in here:
            found |= _split_folders(child, (*above, name))
    return found


def _splits_among(siblings: Mapping[str, _Folder]) -> list[str]:
    """Find the siblings that are splits, and not classes called `train` or `test`."""
    named = [name for name, node in siblings.items() if split_of(name) and not node.holds_splits]
    stems = Counter(map(without_split, named))
    # `x_test` beside `x_train` is a split, and `test_tube` is not.
    named = [
        name
        for name in named
        if siblings[name].children
        or stems[stem := without_split(name)] > 1
        or all(word.isdigit() or len(word) == 1 or is_container(word) for word in stem)
    ]
    classes = [
        node
        for name, node in siblings.items()
        if not (split_of(name) and (name in named or node.holds_splits)) and not is_container(name)
    ]
    if any(node.holds_splits for node in classes):
        return []
    if any(siblings[name].children for name in named):
        return named if sum(bool(node.children) for node in classes) <= len(named) else []
    return named if len(classes) < len(named) else []


def _locate(parts: Parts, split_folders: Mapping[Parts, str]) -> tuple[str | None, Parts]:
    """Return a folder's split, and its other parts."""
    for depth in range(len(parts), 0, -1):
        if split := split_folders.get(parts[:depth]):
            return split, (*parts[: depth - 1], *parts[depth:])
    return None, parts


def _class_levels(located: Mapping[str, tuple[str | None, Parts]]) -> dict[str, Parts]:
    """Return each folder's parts, without those that only wrap a split's content."""
    by_split: dict[str | None, list[Parts]] = defaultdict(list)
    for split, parts in located.values():
        # A picture at the top, such as a logo, does not keep a folder from wrapping the others.
        by_split[split] += [parts] if split or parts else []
    shared = {split: len(commonprefix(group)) for split, group in by_split.items()}  # noqa: RUF071
    levels = {folder: parts[shared[split] :] for folder, (split, parts) in located.items()}
    for folder, (split, parts) in located.items():
        # A split may hold one class alone, whose folder is then no wrapper.
        if split and parts and not levels[folder] and len(set(by_split[split])) == 1:
            last = parts[-1]
            is_plain = folder.endswith(f"/{last}") and not (is_container(last) or split_of(last))
            levels[folder] = (last,) if is_plain else ()
    return levels


def _labels_at(level: int | None, levels: Mapping[str, Parts]) -> dict[str, str]:
    """Label the folders that reach a level. Those that each parent counts anew get its name."""
    if level is None:
        return {}
    deep = {folder: parts for folder, parts in levels.items() if len(parts) > level}
    series: dict[str, set[str]] = defaultdict(set)
    for parts in deep.values() if level else ():
        if _NUMBERED_CLASS.fullmatch(parts[level]) and not _is_no_class(parts[level - 1]):
            series[parts[level - 1]].add(parts[level])
    start = level - _are_counted_anew(series.values())
    return {folder: "/".join(parts[start : level + 1]) for folder, parts in deep.items()}


def _are_counted_anew(series: Collection[set[str]]) -> bool:
    """Tell series that start alike and differ in length from classes that some parents lack."""
    lengths = Counter(map(len, series))
    names = natural_order({name for each in series for name in each})
    are_whole = all(each == {*names[: len(each)]} for each in series)
    return len(lengths) > 2 and are_whole and 2 * max(lengths.values()) <= len(series)


def _is_no_class(name: str) -> bool:
    return is_container(name) or _PERSON.fullmatch(name) is not None


def _label_level(levels: Mapping[str, Parts], sizes: Mapping[str, int]) -> int | None:
    """The depth at which folders are classes, and not people, clips or parts of a download."""
    nested = sum(sizes[folder] for folder, parts in levels.items() if parts)
    candidates = []
    for level in range(max(map(len, levels.values()), default=0)):
        deep = {folder: parts for folder, parts in levels.items() if len(parts) > level}
        names = {parts[level] for parts in deep.values()}
        is_usual = 2 * sum(sizes[folder] for folder in deep) > nested
        if is_usual and len(names) > 1 and not _mostly(map(_is_no_class, names)):
            parents = {parts[: level + 1] for parts in deep.values()}
            candidates.append((_class_likeness(names, repeated=len(parents) > len(names)), level))
    return max(candidates)[1] if candidates else None


def _class_likeness(names: set[str], *, repeated: bool) -> int:
    """Rate how much folder names look like classes: words and recurring names beat series."""
    if _mostly(map(_NUMBERED_CLASS.fullmatch, names)):
        return 4
    stems = {tuple(word for word in words(name) if not word.isdigit()) for name in names}
    if len(stems) == 1:
        return int(repeated)
    numbered = _mostly(any(map(str.isdigit, name)) for name in names)
    return 2 if numbered and not repeated else 3


def _mostly(facts: Iterable[object]) -> bool:
    truths = [bool(fact) for fact in facts]
    return 2 * sum(truths) > len(truths)
