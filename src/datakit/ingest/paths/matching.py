"""Find the file that a table's cell names, and list the cells that name none."""

import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import polars as pl

from datakit.errors import InputError
from datakit.ingest.inventory import Inventory
from datakit.ingest.paths.names import (
    COMPANION_WORDS,
    folder_of,
    name_of,
    split_in_path,
    stem_of,
    without_suffix,
    words,
)
from datakit.ingest.record import is_media
from datakit.media.kinds import is_video, kind_of
from datakit.media.listing import member_name
from datakit.runtime.text import listed
from datakit.tables.headers import plain_header

_FILE_WORDS = {"id", "image", "img", "file", "filename", "name", "path", "video", "photo", "frame"}
_UNSAFE = re.compile(r"""[%:*?"<>|&#']""")
_NUMBER = r"^\s*[-+\d.eE]*\s*$"
_MOST_AMBIGUOUS = 0.05


@dataclass(frozen=True)
class Mention:
    """A path as a table has it, with what may tell files of one name apart."""

    text: str
    split: str | None = None
    folders: tuple[str, ...] = ()


def _clean(text: str) -> str:
    return posixpath.normpath(unicodedata.normalize("NFC", text.strip()).replace("\\", "/"))


def loose_name(name: str) -> str:
    """Drop a name's case, its extension, and the zeros that a spreadsheet takes off a number."""
    is_media = kind_of(name) is not None
    stem = without_suffix(name) if is_media else name
    return re.sub(r"(^|/)0+(?=\d+$)", r"\1", stem.casefold())


def points_outside(text: str, near: str) -> bool:
    """Tell whether a path, read from the folder `near`, leaves the dataset."""
    return member_name(posixpath.normpath(posixpath.join(near, _clean(text)))) is None or bool(
        re.match(r"[a-zA-Z]:/", _clean(text))
    )


class FileIndex:
    """A dataset's files, found by the end of their path. Nothing else is ever opened.

    >>> index = FileIndex(["train/cat/1.jpg", "test/cat/1.jpg"])
    >>> index.find([Mention("1", split="test"), Mention(r"C:\\data\\train\\cat\\1.JPG")])
    [['test/cat/1.jpg'], ['train/cat/1.jpg']]
    """

    def __init__(self, files: Sequence[str], *, masks: Container[str] = ()) -> None:
        self._masks = masks
        self._files = dict.fromkeys(files)
        self._tails: dict[tuple[int, bool], dict[str, list[str]]] = {}

    @cached_property
    def _loose_names(self) -> set[str]:
        return {loose_name(name_of(name)) for name in self._files}

    @cached_property
    def _folder_names(self) -> set[str]:
        folders = set(map(folder_of, self._files))
        return {name for folder in folders for name in folder.casefold().split("/")}

    def __len__(self) -> int:
        """The number of files that are not masks."""
        return sum(name not in self._masks for name in self._files)

    def count_beside(self, texts: Iterable[str], *, near: str) -> int:
        """Count the files, masks aside, in the folders of those that these cells name."""
        found = self.find(list(map(Mention, texts)), near=near)
        folders = {folder_of(files[0]) for files in found if files}
        return sum(folder_of(name) in folders for name in self._files if name not in self._masks)

    def are_folders(self, texts: Iterable[str]) -> bool:
        return any(text.casefold() in self._folder_names for text in texts)

    def is_mask(self, text: str) -> bool:
        return any(name in self._masks for name in self.find([Mention(text)])[0])

    def has_ending(self, path: str) -> bool:
        """Tell whether some file's path ends in this one, with or without its extension."""
        return bool(self._ending(_clean(path).casefold().split("/"), loose=False))

    def count_named(self, texts: Iterable[str]) -> int:
        """Count roughly how many files these cells name."""
        return len({loose_name(name_of(_clean(text))) for text in texts} & self._loose_names)

    def find(self, mentions: Sequence[Mention], *, near: str = "") -> list[list[str]]:
        """Return the files that each mention may mean, in a table that is in the folder `near`."""
        found = [self._find(mention, near, loose=False) for mention in mentions]
        # Loose matching would take a missing file for its namesake in another folder, so it is
        # only for tables written before the folders were renamed or the images converted.
        if not any(found):
            found = [self._find(mention, near, loose=True) for mention in mentions]
        named = {name for files in found for name in files}
        return [
            files or [name for name in self._respelt(mention, near) if name not in named]
            for mention, files in zip(mentions, found, strict=True)
        ]

    def _respelt(self, mention: Mention, near: str) -> list[str]:
        """Find `007.jpg` for a spreadsheet's `7`, or a name that lost signs such as `%`."""
        if mention.text.strip().isdecimal():
            return self._find(mention, near, loose=True)
        if not _UNSAFE.search(name := name_of(_clean(mention.text))):
            return []
        folder = _clean(mention.text).removesuffix(name)
        tries = (replace(mention, text=folder + _UNSAFE.sub(sign, name)) for sign in ("_", ""))
        return next(filter(None, (self._find(each, near, loose=False) for each in tries)), [])

    def _find(self, mention: Mention, near: str, *, loose: bool) -> list[str]:
        path = _clean(mention.text)
        for exact in (posixpath.normpath(posixpath.join(near, path)), path):
            if exact in self._files:
                return [exact]
        parts = (loose_name(path) if loose else path.casefold()).split("/")
        for _ in mention.folders:
            longer = ([folder.casefold(), *parts] for folder in mention.folders)
            parts = next((tail for tail in longer if self._ending(tail, loose)), parts)
        for start in range(len(parts)):
            files = self._ending(parts[start:], loose)
            if start and not loose:
                # The table may know folders above the dataset's root, but none inside it.
                files = [name for name in files if name.count("/") == len(parts) - start - 1]
            if files:
                return self._narrow(files, path, mention.split, near)
        return []

    def _ending(self, parts: Sequence[str], loose: bool) -> list[str]:
        depth = len(parts)
        if (depth, loose) not in self._tails:
            tails = self._tails[depth, loose] = defaultdict(list)
            for name in self._files:
                tail = "/".join(name.casefold().split("/")[-depth:])
                for key in {loose_name(tail)} if loose else {tail, without_suffix(tail)}:
                    tails[key].append(name)
        return self._tails[depth, loose].get("/".join(parts), [])

    def _narrow(self, files: list[str], path: str, split: str | None, near: str) -> list[str]:
        if split and self._splits_share_names:
            files = [name for name in files if _folder_split(name) in (split, None)]
        if len(files) > 1:
            files = [name for name in files if name not in self._masks] or files
            files = [name for name in files if name.startswith(f"{near}/")] or files
            files = [n for n in files if name_of(path) in (name_of(n), stem_of(n))] or files
        return files

    @cached_property
    def _splits_share_names(self) -> bool:
        """Tell whether files in different splits have the same name.

        If so, `train.csv` never means a file in `test/`, even where its own is missing.
        """
        splits: dict[str, str] = {}
        return any(
            (split := _folder_split(name)) and splits.setdefault(name_of(name), split) != split
            for name in self._files
        )


def _folder_split(path: str) -> str | None:
    # The outermost, because a class inside it may be called `test` too.
    return next(filter(None, map(split_in_path, folder_of(path).split("/"))), None)


def file_columns(table: pl.DataFrame, index: FileIndex) -> list[str]:
    """Return the columns that name files, the one that names most first."""
    counts = {}
    for column in table:
        if column.dtype != pl.String and not column.dtype.is_integer():
            continue
        cells = column.drop_nulls().cast(pl.String)
        is_id = plain_header(column.name) in ("imageid", "column1") or _FILE_WORDS & {
            *words(column.name)
        }
        # Counts and class numbers name `3.jpg` by accident.
        if is_id or not cells.head(100).str.contains(_NUMBER).all():
            distinct = cells.unique()
            named = index.count_named(distinct)
            has_suffixes = distinct.head(100).str.contains(r"\.[A-Za-z]\w{2,3}\s*$").any()
            if named and (is_id or has_suffixes or 2 * len(distinct) > len(cells)):
                counts[column.name] = (named, has_suffixes, len(distinct))
    return sorted(counts, key=counts.__getitem__, reverse=True)


def named_files(
    inventory: Inventory,
    index: FileIndex,
    mentions: Sequence[Mention],
    *,
    table: str,
    list_missing: bool = True,
) -> list[str | None]:
    """Return the file that each mention means. Those that mean none are listed as missing."""
    distinct = list(dict.fromkeys(mentions))
    found = dict(zip(distinct, index.find(distinct, near=folder_of(table)), strict=True))
    _refuse_outside(inventory, found, table)
    found = _in_usual_folders(_in_named_folder(inventory, found, table))
    for mention, files in found.items():
        if len(files) > 1:
            raise InputError(
                f"It names {mention.text!r}, which could be {listed(files, most=3)}.",
                remedy="Write each file's folder in the table, or leave the table out by naming"
                " the others with --table.",
                file=inventory.where(table),
            )
    if list_missing:
        # A video among images is listed as a video, not as a missing image.
        absent = [m for m, files in found.items() if not files and not is_video(m.text)]
        # Nor is a file missing that is here in a format that cannot be decoded.
        others = FileIndex(inventory.others(is_media) if absent else []).find(
            absent, near=folder_of(table)
        )
        missing = (m.text for m, files in zip(absent, others, strict=True) if not files)
        inventory.skip(missing, f"missing, although {table} names it", damaged=True)
    return [next(iter(found[mention]), None) for mention in mentions]


def _in_named_folder(
    inventory: Inventory, found: dict[Mention, list[str]], table: str
) -> dict[Mention, list[str]]:
    """Take names that fit several files to mean the one folder that their table is named after."""
    title = f" {' '.join(words(stem_of(table)))} "

    def is_meant(folder: str) -> bool:
        spelled = words(name_of(folder))
        # `fold1.csv` is not about the class `1`, nor `labels.csv` about the masks in `labels/`.
        is_telling = any(w[1:].isalpha() and w not in COMPANION_WORDS for w in spelled)
        return is_telling and f" {' '.join(spelled)} " in title

    folders = {folder_of(name) for files in found.values() if files[1:] for name in files}
    named = list(filter(is_meant, folders))
    if len(named) != 1:
        return found
    inventory.notes.append(f"{table} is taken to describe the folder {named[0]}.")
    return _within(found, {*named})


def _within(found: dict[Mention, list[str]], folders: set[str]) -> dict[Mention, list[str]]:
    return {
        mention: [name for name in files if folder_of(name) in folders] or files
        for mention, files in found.items()
    }


def _in_usual_folders(found: dict[Mention, list[str]]) -> dict[Mention, list[str]]:
    """Take the few names that fit several files to mean the folders of all the other names."""
    certain = [files[0] for files in found.values() if len(files) == 1]
    if _MOST_AMBIGUOUS * len(certain) < sum(len(files) > 1 for files in found.values()):
        return found
    return _within(found, set(map(folder_of, certain)))


def _refuse_outside(inventory: Inventory, found: dict[Mention, list[str]], table: str) -> None:
    """Raise for a path outside the dataset, unless most paths are from the author's machine."""
    near = folder_of(table)
    suspects = (m for m in found if ".." in m.text or ":" in m.text or m.text.lstrip()[:1] in "/\\")
    outside = [mention for mention in suspects if points_outside(mention.text, near)]
    is_habit = 2 * len(outside) > len(found) and any(found[mention] for mention in outside)
    if outside and not is_habit:
        raise InputError(
            f"It names {outside[0].text!r}, which is outside the dataset.",
            remedy="Give a folder that holds the table and its files, or correct the path.",
            file=inventory.where(table),
        )
