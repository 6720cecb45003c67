"""The dataset's files while they are being read: each is used or listed, and none twice."""

import os
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import filterfalse
from pathlib import Path

import polars as pl

from datakit.errors import InputError
from datakit.ingest.paths.names import TEXT_SUFFIXES, divides, name_of, starts_with_media, suffix_of
from datakit.ingest.record import LOCKED, NotRead, is_document
from datakit.ingest.settings import IngestSettings
from datakit.ingest.splits import DeclaredSplits
from datakit.media.kinds import is_image
from datakit.media.listing import member_name
from datakit.media.stores import Store, open_store
from datakit.runtime.paths import url_of
from datakit.runtime.text import listed
from datakit.tables.headers import plain_header, plain_headers
from datakit.tables.reading import read_text

# How the store's reasons begin where samples may have been lost.
_DAMAGE = (*LOCKED, "a broken link")
_HARMLESS = ("a hidden or system file", "an archive whose files are unpacked")

Overview = list[tuple[str, str]]


class Inventory:
    """Tracks which of a dataset's files are used, and collects notes for the user.

    Readers claim files from here. What nobody claims is listed as not read.
    """

    def __init__(self, location: Path, settings: IngestSettings, *, as_typed: bool = False) -> None:
        self.location, store = location, open_store(location)
        self.outside = _outside_files(store, [*settings.tables, *settings.splits.values()])
        notes = {name_of(note): note for note in store.beside if _is_list(store, note)}
        notes = {
            name: n for name, n in notes.items() if not (name in store or name in self.outside)
        }
        self.store = store = (
            store.with_files(self.outside, notes) if self.outside or notes else store
        )
        self.settings = settings
        self.as_typed = as_typed
        self.wrapper = f"{store.wrapper}/" if store.wrapper else ""
        names = {path: name for name, path in self.outside.items()}
        splits = {split: names.get(Path(path), path) for split, path in settings.splits.items()}
        self.given_splits = _given_splits(store, splits)
        self.split_folders = _given_folders(store, splits)
        inside = (path for path in settings.tables if Path(path) not in names)
        self.given_tables = {n for p in inside for n in select_files(store, p, option="--table")}
        # The files that the user named.
        self.chosen = {*self.given_tables, *self.given_splits, *self.outside}
        # Whoever gives a verdict refuses a reading that may be wrong, and may show it first.
        self.is_strict = False
        self.on_overview: Callable[[Overview], None] | None = None
        # The `entry` and `split` of each row, in every table that was seen to have splits.
        self.split_lists: dict[str, pl.DataFrame] = {}
        self.has_settled_splits = False
        self.not_read = [
            NotRead(
                name=name,
                reason=reason,
                damaged=reason.startswith(_DAMAGE),
                harmless=reason.startswith(_HARMLESS),
            )
            for name, reason in store.skipped.items()
        ]
        self.declared = DeclaredSplits()
        self.tables: list[str] = []
        # Rows whose file is absent or cannot be decoded. Their people still cross the splits.
        self.lost: list[pl.DataFrame] = []
        self.skipped_rows: dict[str, list[str]] = {}
        self.notes: list[str] = []
        self.label_files = 0
        self.companions = 0
        self.mask_names: dict[str, str] = {}
        self.companion_examples: list[str] = []
        # Every header of the tables in use, to tell a mistyped --column from one that applies.
        self.headers: dict[str, None] = {}
        self._waiting = dict.fromkeys(store.names)
        self._others = list(filterfalse(is_image, store.names))
        for path in settings.exclude:
            files = select_files(store, path, option="--exclude")
            self.skip(
                filter(self._waiting.__contains__, files), "left out with --exclude", harmless=True
            )

    @property
    def has_letters(self) -> bool:
        """Whether the labels are letter sequences, as the user or their header says."""
        if self.settings.letters is not None:
            return self.settings.letters
        given = self.settings.columns.get("label")
        headers = set(map(plain_header, self.headers))
        # Beside images, a column of `letters` holds classes.
        is_timed = any("start" in name or "begin" in name for name in headers)
        label = {plain_header(given)} if given else headers & {"label"} or headers
        return is_timed and not label.isdisjoint(plain_headers("letters"))

    @property
    def has_segments(self) -> bool:
        """Whether an interval is a sample even where it is its video's only one."""
        return self.has_letters or self.has_elan

    @property
    def has_elan(self) -> bool:
        return any(name.lower().endswith(".eaf") for name in self.tables)

    def waiting(self, is_wanted: Callable[[str], object] = bool) -> list[str]:
        """Return the files that are not yet accounted for."""
        return list(filter(is_wanted, self._waiting))

    def others(self, is_wanted: Callable[[str], object]) -> list[str]:
        """List the waiting files that are not named as images, of which there may be a million."""
        return [name for name in self._others if name in self._waiting and is_wanted(name)]

    def waiting_with(self, *suffixes: str) -> list[str]:
        return self.others(lambda name: name.lower().endswith(suffixes))

    def allows_table(self, name: str) -> bool:
        return not self.given_tables or name in self.chosen

    def take(self, names: Iterable[str]) -> None:
        for name in names:
            self._waiting.pop(name, None)

    def take_table(self, name: str, headers: Iterable[str] = ()) -> None:
        if name in self._waiting or name not in self.tables:
            self.tables.append(name)
        self.take([name])
        self.headers |= dict.fromkeys(headers)

    def take_label_file(self, name: str) -> None:
        self.take([name])
        self.label_files += 1

    def skip(
        self, names: Iterable[str], reason: str, *, damaged: bool = False, harmless: bool = False
    ) -> None:
        """List files as not read. Unless they are known to be `harmless`, nothing is "clean"."""
        names = list(dict.fromkeys(names))
        for name in filter(self.store.__contains__, names if damaged else ()):
            # A disk that is pulled out midway must not pass for so many damaged files.
            self.store.member(name).confirm()
        self.take(names)
        self.not_read += [
            NotRead(name=name, reason=reason, damaged=damaged, harmless=harmless) for name in names
        ]

    def doubt(self, problem: InputError) -> None:
        """Raise what would make a verdict wrong, or note it where only a manifest is wanted."""
        if self.is_strict:
            raise problem
        self.notes.append(f"{problem.cause} {problem.remedy}")

    def keep_rows(self, rows: pl.DataFrame, has_media: pl.Series | pl.Expr) -> pl.DataFrame:
        """Keep the rows that have their media, and remember the others in `lost`."""
        self.lose(rows.filter(~has_media))
        return rows.filter(has_media)

    def lose(self, rows: pl.DataFrame) -> None:
        if rows.height:
            self.lost.append(rows)

    def keep_readable(self, described: pl.DataFrame) -> pl.DataFrame:
        """List the files or rows that have a `problem`, and return the others."""
        for entry in described.filter(pl.col("problem").is_not_null()).iter_rows(named=True):
            row = entry.get("row")
            name = entry["path"] if row is None else f"{entry['path']}, row {row}"
            self.skip([name], entry["problem"], damaged=True)
        self.take(described["path"].unique())
        return described.filter(pl.col("problem").is_null()).drop("problem")

    def read_text(self, name: str) -> str:
        return read_text(self.store.read(name), name=self.where(name))

    def read_lines(self, name: str) -> tuple[str, ...]:
        """Read a list of classes or files, one on each line."""
        return tuple(filter(None, map(str.strip, self.read_text(name).splitlines())))

    def where(self, name: str) -> str:
        """Spell a file's place for a message."""
        if name in self.outside:
            return str(self.outside[name])
        path = self.store.path
        if path.name != name or path.is_dir():
            path /= self.store.full_name(name)
        return url_of(path) or str(path)


def _is_list(store: Store, note: str) -> bool:
    """Tell whether a text file beside the dataset's only folder lists its files or splits."""
    with suppress(InputError):
        is_text = suffix_of(note) in TEXT_SUFFIXES and not is_document(note)
        return is_text and (divides(note) or starts_with_media(store.read_beside(note)))
    return False


def _outside_files(store: Store, paths: Iterable[str]) -> dict[str, Path]:
    """Name the files among `paths` that lie outside the dataset. One inside it goes first."""
    found: dict[str, Path] = {}
    for path in dict.fromkeys(paths):
        is_inside = any(name in store for name in _spellings(store, path))
        if os.path.isfile(path) and not is_inside and Path(path).resolve() != store.path.resolve():  # noqa: PTH113 (never raises)
            name = unicodedata.normalize("NFC", Path(path).name)
            while name in store or name in found:
                name = f"_{name}"
            found[name] = Path(path)
    return found


def _spellings(store: Store, path: str) -> list[str]:
    """Spell `path` from the dataset's root, with and without its wrapping folders."""
    typed, root = Path(path).absolute().resolve(), store.path.resolve()
    if typed.is_relative_to(root) and typed != root:
        path = typed.relative_to(root).as_posix()
    name = (member_name(path) or "").rstrip("/")
    folders = store.wrapper.split("/")
    wrappers = ("/".join(folders[start:]) + "/" for start in range(len(folders)))
    return [name, *(f"{name}/".removeprefix(wrapper)[:-1] for wrapper in wrappers)] if name else []


def select_files(store: Store, path: str, *, option: str) -> list[str]:
    """Return the file at `path`, those in the folder at `path`, or those that fit it as a glob."""
    for spelling in _spellings(store, path):
        folder = f"{spelling}/".lstrip("/")
        found = [name for name in store.names if name == spelling or name.startswith(folder)]
        if found := found or [name for name in store.names if fnmatchcase(name, spelling)]:
            return found
    top = dict.fromkeys(name.partition("/")[0] for name in store.names)
    raise InputError(
        f"{option} names {path!r}, which is not in the dataset. It holds {listed(top, most=8)}.",
        remedy="Check the path. Only a single table or list may lie outside the dataset.",
        file=store.path,
    )


def _given_splits(store: Store, splits: Mapping[str, str]) -> dict[str, str]:
    """Return the split of each file that `--split` covers. A folder inside another overrules it."""
    chosen = {split: select_files(store, path, option="--split") for split, path in splits.items()}
    assigned: dict[str, str] = {}
    for split in sorted(chosen, key=lambda split: -len(chosen[split])):
        for earlier in {assigned[name] for name in chosen[split] if name in assigned}:
            if not set(chosen[split]) < set(chosen[earlier]):
                raise InputError(
                    f"--split gives the same files to {earlier!r} and to {split!r}.",
                    remedy="Give each part its own folder, table or list.",
                    file=store.path,
                )
        assigned |= dict.fromkeys(chosen[split], split)
    return assigned


def _given_folders(store: Store, splits: Mapping[str, str]) -> dict[str, str]:
    """Return the split of each folder that `--split` names."""
    return {
        spelling: split
        for split, path in splits.items()
        for spelling in _spellings(store, path)
        if any(name.startswith(f"{spelling}/") for name in store.names)
    }
