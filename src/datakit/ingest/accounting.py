"""Account for what was not read: which files matter, and what can still be compared of them."""

import os
import re
from collections.abc import Collection, Container, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import accumulate
from typing import TYPE_CHECKING

import polars as pl

from datakit.errors import InputError
from datakit.ingest.hints import find_hints
from datakit.ingest.inventory import Inventory
from datakit.ingest.paths.folders import read_folders
from datakit.ingest.paths.matching import FileIndex, Mention
from datakit.ingest.paths.names import (
    ILLUSTRATIONS,
    divides,
    folder_of,
    grouped,
    is_data_file,
    name_of,
    split_in_path,
    split_of,
    stem_of,
    suffix_of,
)
from datakit.ingest.paths.patterns import pattern_fields, with_given_splits
from datakit.ingest.record import (
    OTHER_ARCHIVE,
    OTHER_FORMAT,
    OTHER_MEDIA,
    IngestRecord,
    NotRead,
    is_document,
    is_media,
)
from datakit.ingest.samples import has_label, loosely, overlay, stacked, tidied
from datakit.ingest.tables.spans import shared_spans
from datakit.manifest.ids import GROUP_KEYS
from datakit.manifest.schema import conform
from datakit.media.kinds import is_video
from datakit.media.listing import member_name
from datakit.media.stores import Store
from datakit.runtime.text import counted, listed
from datakit.tables.reading import is_table, read_table

if TYPE_CHECKING:
    from datakit.ingest.layouts.base import Reading

_WORD_AND_NUMBER = r"(?:^|/)(?P<word>\p{L}[\p{L}_ ]*?)(?P<mark>[._ -]?)\d+\.\w+$"
_LABEL_MARK = r"(?i)(?:^|[^a-z])((?:label|class)[_ =-])[^/_.]+\.\w+$"
_OTHER_ARCHIVE = re.compile(
    r"\.(rar|7z|z\d\d|tar\.zst|(zip|7z|tar|tar\.gz)\.(\d+|part\w+|a[a-z]))$", re.I
)
_UNPACKED = "an archive that is unpacked beside it"
_NOT_CHOSEN = "not among the tables that --table chose"

_MAX_PREVIEWS = _MAX_SETTINGS = 10
_MAX_LEGENDS, _MAX_LEGEND_BYTES = 20, 2**22
_PREVIEW = re.compile(r"(?i)(preview|cover|logo|teaser|banner|thumbnail|screenshot|demo)\d?")


def close_account(inventory: Inventory, reading: "Reading", samples: pl.DataFrame) -> IngestRecord:
    not_read = left_out(inventory, samples)
    return IngestRecord(
        layout=reading.layout,
        export_format=reading.export_format,
        preset=reading.preset.title if reading.preset else None,
        credit=reading.preset.credit if reading.preset else None,
        files=len(inventory.store.names) + len(inventory.store.skipped),
        tables=tuple(sorted(inventory.tables)),
        label_files=inventory.label_files,
        companions=inventory.companions,
        companion_examples=tuple(inventory.companion_examples),
        mask_names=inventory.mask_names,
        not_read=not_read,
        mostly_unread=is_mostly_unread(inventory, not_read, samples),
        skipped_rows={
            name: tuple(rows)
            for name in sorted(inventory.tables)
            if (rows := inventory.skipped_rows.get(name))
        },
        hints=find_hints(samples),
        notes=tuple(dict.fromkeys((*inventory.notes, *_doubts(inventory, reading, samples)))),
    )


def _why_unused(inventory: Inventory, name: str, stems: Container[str]) -> str:
    if is_video(name):
        return "a video beside the samples, which no table of them names"
    if packed := _OTHER_ARCHIVE.search(name):
        folder = f"{name[: packed.start()]}/"
        is_unpacked = any(other.startswith(folder) for other in inventory.store.names)
        return _UNPACKED if is_unpacked else OTHER_ARCHIVE
    if suffix_of(name) in OTHER_MEDIA:
        return OTHER_FORMAT
    if suffix_of(name) in (".npz", ".npy"):
        return "arrays that are not pictures"
    if is_data_file(name) and not inventory.allows_table(name):
        return _NOT_CHOSEN
    if stem_of(name) in stems and not is_document(name):
        return "a sample's annotation, in an unknown format"
    return "neither an image nor a table of the samples"


def _doubts(inventory: Inventory, reading: "Reading", samples: pl.DataFrame) -> Iterator[str]:
    """Yield a note on each thing that the reading may have missed."""
    unassigned = samples.filter(pl.col("split").is_null(), pl.col("excluded_reason").is_null())
    if samples["split"].count() and unassigned.height:
        example = unassigned["path"][0] or unassigned["sample_id"][0]
        yield f"No part holds {counted(unassigned.height, 'sample')}, such as {example}."
    if idle := _idle_classes(reading):
        yield f"Declared as a label, but on no object: {listed(idle, most=3)}."
    spellings = grouped((n.casefold(), n) for n in samples["label"].drop_nulls().unique().sort())
    # Single letters are classes of their own in either case.
    if twins := [names for word, names in spellings.items() if len(word) > 1 and len(names) > 1]:
        yield (
            f"Labels that differ only by case are separate classes: {listed(map('/'.join, twins))}."
            " To join them, give --labels every label as SPELLING=NAME."
        )
    is_cut = not inventory.has_letters and shared_spans(samples) is not None
    is_varied = 2 * samples["label"].n_unique() > len(samples)
    if is_cut and is_varied and inventory.settings.letters is None:
        yield "Few labels repeat. If they are fingerspelled words, add --letters"
    first = samples["path"].first()
    if isinstance(first, str) and not samples["sha256"].count() and (name := member_name(first)):
        table = inventory.store.path
        if table.is_file() and os.path.isfile(table.parent / name):  # noqa: PTH113 (never raises)
            yield "Its files lie beside it. To read them too, give the folder."
    if first and not has_label(samples).any():
        marks = samples["path"].str.extract(_LABEL_MARK).drop_nulls()
        if 2 * len(marks) > samples.height:
            yield f"If the file names end in a label, add --pattern '{{}}{marks[0]}{{label}}.{{}}'"
        named = samples["path"].str.extract_groups(_WORD_AND_NUMBER).struct.unnest().drop_nulls()
        if 2 * named.height > samples.height and 1 < named["word"].n_unique() <= named.height / 3:
            pattern = f"{{label}}{named['mark'][0]}{{:d}}.{{}}"
            yield f"If {named['word'][0]!r} in the file names is a label, add --pattern '{pattern}'"


def _idle_classes(reading: "Reading") -> list[str]:
    if not reading.object_classes or "objects" not in reading.samples:
        return []
    drawn = {*reading.samples["objects"].explode().struct.field("label").unique()}
    return [name for name in reading.object_classes.label_map.names if name not in drawn]


def left_out(
    inventory: Inventory, samples: pl.DataFrame, *, but: Collection[str] = ()
) -> tuple[NotRead, ...]:
    """List what gave no sample, in order of name, with previews and legends marked as harmless.

    The files in `but` are still to be read.
    """
    entries = list(inventory.not_read)
    unused = inventory.waiting(lambda name: name not in but)
    stems = set(map(stem_of, filter(is_media, samples["path"].drop_nulls()))) if unused else set()
    for name in unused:
        reason = _why_unused(inventory, name, stems)
        entries.append(
            NotRead(name=name, reason=reason, harmless=reason in (_UNPACKED, _NOT_CHOSEN))
        )
    entries.sort(key=lambda entry: entry.name)
    doubtful = [entry.name for entry in entries if entry.may_hold_samples and not entry.damaged]
    pictures = list(filter(is_media, doubtful))
    tables = [name for name in doubtful if is_table(name) or suffix_of(name) == ".txt"]
    if inventory.as_typed:
        # A check of tables does not claim to have looked at the media, or at each one's labels.
        harmless = {n for n in doubtful if not (is_table(n) or split_of(stem_of(n)))} | {*pictures}
    else:
        harmless = _previews(inventory, pictures, samples)
    # YAML holds settings, unless it is a split or there is a file for each sample.
    settings = [n for n in doubtful if suffix_of(n) in (".yaml", ".yml") and not divides(n)]
    harmless |= {*settings} if len(settings) < max(_MAX_SETTINGS, len(samples) / 2) else set()
    harmless |= {n for n in tables[:_MAX_LEGENDS] if _is_legend(inventory.store, n, samples)}
    return tuple(
        entry.model_copy(update={"harmless": True}) if entry.name in harmless else entry
        for entry in entries
    )


def _previews(inventory: Inventory, files: Sequence[str], samples: pl.DataFrame) -> set[str]:
    """Find thumbnails of clips, videos of frames, and a few pictures apart from the samples."""
    if not files:
        return set()
    paths = samples["path"].drop_nulls().unique().to_list()
    named = {name_of(path) for rows in inventory.lost for path in rows["path"].drop_nulls()}
    files = [name for name in files if name_of(name) not in named]
    folders = set(map(folder_of, paths))
    films = {stem_of(path) for path in paths if is_video(path)}
    filmed = {*map(name_of, folders), *samples["recording_id"].drop_nulls().unique()}
    shown = {name for name in files if stem_of(name) in (filmed if is_video(name) else films)}

    def stands_apart(name: str) -> bool:
        folder = folder_of(name)
        is_placed = folder not in folders and (not folder or re.match(ILLUSTRATIONS, name))
        return bool(is_placed or _PREVIEW.fullmatch(stem_of(name))) and not split_in_path(folder)

    apart = {name for name in files if name not in shown and stands_apart(name)}
    return shown | apart if len(apart) <= _MAX_PREVIEWS else shown


def _is_legend(store: Store, name: str, samples: pl.DataFrame) -> bool:
    """Tell whether a table has one row for each label or person, and names no split and no file."""
    if name not in store or split_in_path(name) or store.member(name).size > _MAX_LEGEND_BYTES:
        return False
    try:
        table = read_table(store.read(name), name=name, header=False)
    except InputError:
        return False
    columns = [c.cast(pl.String).drop_nulls() for c in table if not c.dtype.is_nested()]
    labels = pl.concat([samples["label"], samples["labels"].explode()])
    for column in (labels, samples["signer_id"]):
        ids = set(loosely(column.unique()).drop_nulls())
        # A list of class names may go on far beyond the classes in use. Numbers are in any list.
        is_worded = suffix_of(name) == ".txt" and not any(map(str.isdigit, ids))
        if ids and (is_worded or table.height <= 2 * len(ids) + 1):
            keys = [c for c in columns if c.is_unique().all() and ids <= {*loosely(c)}]
            others = (cell for c in columns if all(c is not key for key in keys) for cell in c)
            if keys and not any(split_of(cell) or is_media(cell) for cell in others):
                return True
    return False


def is_mostly_unread(
    inventory: Inventory, entries: Sequence[NotRead], samples: pl.DataFrame
) -> bool:
    """Whether more was left out than read, in files or in bytes, without the user choosing so."""
    store, settings = inventory.store, inventory.settings
    unread = [
        e for e in entries if e.may_hold_samples and (e.name in store or e.name in store.skipped)
    ]
    if not unread or inventory.given_tables or "{label" in (settings.pattern or ""):
        return False
    # An annotation that is named after a sample hides no other sample.
    stems = set(map(stem_of, samples["path"].drop_nulls()))
    unread = [e for e in unread if is_media(e.name) or stem_of(e.name) not in stems]
    listed = {entry.name for entry in entries}
    read = [name for name in store.names if name not in listed]
    # The size of an unknown kind of file, such as a model's weights, says nothing.
    data = (
        e.name for e in unread if is_media(e.name) or is_table(e.name) or e.reason == OTHER_ARCHIVE
    )
    size = sum(_sizes(store, data))
    return len(unread) > len(read) or all(total < size for total in accumulate(_sizes(store, read)))


def _sizes(store: Store, names: Iterable[str]) -> Iterable[int]:
    for name in filter(store.__contains__, names):
        with suppress(OSError):
            yield store.member(name).size


def unread_rows(
    inventory: Inventory, samples: pl.DataFrame, entries: Sequence[NotRead]
) -> pl.DataFrame:
    """Build rows for what gave no sample, with its split, group ids and hash of the bytes.

    A row of `samples` whose file is here undecoded comes again, under its id and with that hash.
    """
    store = inventory.store
    files = [e.name for e in entries if e.may_hold_samples and e.name in store]
    files = [
        name for name in files if not is_table(name) and suffix_of(name) not in (".txt", ".xml")
    ]
    if not (files or inventory.lost):
        return samples.clear()
    lost = conform(tidied(stacked([samples.clear(), *inventory.lost])))
    undecoded = samples.filter(pl.col("sha256").is_null()).drop_nulls("path")
    lost, undecoded = (_with_files(rows, files) for rows in (lost, undecoded))
    undecoded = undecoded.filter(pl.col("path").is_in(files))
    named = {*lost["path"], *undecoded["path"]}
    loose = pl.Series("path", [n for n in files if n not in named and is_media(n)], pl.String)
    rows = _with_path_fields(inventory, stacked([lost, loose.to_frame()]), samples)
    rows = rows.with_columns(
        sample_id=pl.format("unread-{}", pl.int_range(pl.len())),
        is_listed=pl.int_range(pl.len()) < lost.height,
    )
    rows = stacked([rows, undecoded.with_columns(is_listed=True)])
    hashes = {name: _sha256(store, name) for name in {*files} & {*rows["path"]}}
    digests = pl.col("path").replace_strict(hashes, default=None, return_dtype=pl.String)
    rows = rows.with_columns(sha256=pl.coalesce("sha256", digests))
    # A file that no row names is only worth a row where something ties it to another.
    is_copy = pl.col("sha256").is_duplicated() | pl.col("sha256").is_in(samples["sha256"].implode())
    is_tied = pl.col("sha256").is_not_null() & is_copy
    has_group = pl.any_horizontal(pl.col(GROUP_KEYS).is_not_null())
    return rows.filter(pl.col("is_listed") | is_tied | has_group).select(samples.columns)


def _with_files(rows: pl.DataFrame, files: Sequence[str]) -> pl.DataFrame:
    """Replace each `path`, as its table spells it, with the one of `files` that it means."""
    if not files:
        return rows
    mentions = [Mention(path or "", split) for path, split in rows.select("path", "split").rows()]
    found = (names[0] if len(names) == 1 else None for names in FileIndex(files).find(mentions))
    return rows.with_columns(pl.Series("path", found, pl.String).fill_null(rows["path"]))


def _with_path_fields(
    inventory: Inventory, rows: pl.DataFrame, samples: pl.DataFrame
) -> pl.DataFrame:
    """Give rows what their paths would have given them as samples."""
    paths = rows["path"].fill_null("")
    places = read_folders([*samples["path"].drop_nulls(), *paths], splits=inventory.split_folders)
    splits = pl.Series([places[folder_of(path)].split for path in paths], dtype=pl.String)
    rows = rows.with_columns(pl.col("split").fill_null(splits))
    if inventory.settings.pattern is not None and rows.height:
        rows = overlay(rows, pattern_fields(inventory, paths), on=None)
    return with_given_splits(inventory, rows)


def _sha256(store: Store, name: str) -> str | None:
    """Hash a file's bytes. An empty file gets None, since it is a copy of nothing."""
    with suppress(InputError, OSError):
        if (member := store.member(name)).size:
            return member.sha256()
    return None
