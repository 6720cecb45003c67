"""Annotation tables: one row for each sample, with or without the videos that they name."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from datakit.errors import InputError
from datakit.ingest.inventory import Inventory
from datakit.ingest.layouts.base import Layout, Reading
from datakit.ingest.media_files import (
    MAX_ILLUSTRATIONS,
    MediaFiles,
    as_keypoint_samples,
    with_clips,
)
from datakit.ingest.overview import show_overview
from datakit.ingest.paths.companions import attach_companions, find_companions
from datakit.ingest.paths.matching import FileIndex, Mention, file_columns, named_files
from datakit.ingest.paths.names import folder_of, grouped, split_in_path, stem_of, suffix_of
from datakit.ingest.paths.patterns import (
    folder_fields,
    with_given_splits,
    with_named_recordings,
    with_row_pattern,
)
from datakit.ingest.presets import TablePreset, derive, presets_of
from datakit.ingest.published import settle_splits
from datakit.ingest.samples import has_label, stacked, with_folder_classes
from datakit.ingest.splits import as_folds, complete_schemes, which_scheme
from datakit.ingest.tables.fields import choose_headers, to_fields
from datakit.ingest.tables.sheets import Sheet, open_sheets, without_header
from datakit.ingest.tables.spans import interval_columns, with_intervals, with_table_spans
from datakit.manifest.ids import GROUP_KEYS
from datakit.manifest.labels import LabelMap
from datakit.media.kinds import is_video
from datakit.runtime.text import counted, listed
from datakit.tables.headers import find_field, plain_header

_TELLING_FIELDS = {"label", "labels", "split", "path", "sample_id", *GROUP_KEYS}
_MEDIA_FILE = r"(?i)\.(jpe?g|png|bmp|webp|tiff?|gif|mp4|mov|avi|webm|mkv)\s*$"


@dataclass(frozen=True)
class AnnotationTable:
    """A sheet, with the header of each field that it holds."""

    sheet: Sheet
    preset: TablePreset | None
    headers: dict[str, str]

    @property
    def fields(self) -> set[str]:
        return _TELLING_FIELDS & {*self.headers, *(["split"] if self.sheet.split else [])}


def _read_samples(inventory: Inventory, files: MediaFiles) -> Reading | None:
    if files.keypoints:
        return _read_with_keypoints(inventory, files.keypoints)
    if not (tables := _find_tables(inventory, files)):
        return None
    reading = _with_videos(inventory, _read_tables(inventory, tables), inventory.others(is_video))
    samples, preset = with_row_pattern(inventory, reading.samples), reading.preset
    if reading.has_media:
        samples = settle_splits(inventory, samples)
        show_overview(inventory, samples, "videos with a table")
        samples = with_clips(inventory, with_named_recordings(samples, []), preset)
        return replace(reading, layout="videos with a table", samples=samples)
    if preset:
        # Without the videos, a preset still knows its intervals.
        return replace(reading, samples=with_intervals(inventory, samples, {}, preset=True))
    return replace(reading, samples=with_table_spans(inventory, samples))


def _read_with_keypoints(inventory: Inventory, files: list[str]) -> Reading | None:
    """Read a known dataset's tables, or one of spans. Any other is a side table of the files."""
    tables = _candidates(inventory, open_sheets(inventory)[0])
    if not any(table.preset or _lists_segments(inventory, table.sheet) for table in tables):
        return None
    reading = _read_tables(inventory, tables)
    if not reading.preset:
        reading = replace(reading, samples=with_table_spans(inventory, reading.samples))
    reading = _with_videos(inventory, reading, files)
    if not reading.has_media:
        return reading
    samples = as_keypoint_samples(inventory, reading.samples)
    return replace(reading, layout="keypoints with a table", samples=samples)


def _lists_segments(inventory: Inventory, sheet: Sheet) -> bool:
    has_letters = inventory.settings.letters or find_field(sheet.table, "letters")
    return bool((has_letters or suffix_of(sheet.name) == ".eaf") and interval_columns(sheet.table))


def read_tables_alone(inventory: Inventory) -> Reading | None:
    """Read the annotation tables, if there are any, without looking at any media."""
    sheets, failures = open_sheets(inventory)
    tables = _candidates(inventory, sheets)
    _refuse_broken(inventory, failures, has_tables=bool(tables))
    return replace(_read_tables(inventory, tables), layout=LAYOUT.name) if tables else None


def _find_tables(inventory: Inventory, files: MediaFiles) -> list[AnnotationTable]:
    """Find the tables, if their rows and not the media files are the samples."""
    images, videos = files.images, files.videos
    if files.are_mixed or len(images) > max(MAX_ILLUSTRATIONS, len(videos)):
        return []
    if not (files.images_share_a_folder or videos):
        return []
    sheets, failures = open_sheets(inventory)
    index = FileIndex(images)
    if images and any(file_columns(sheet.table, index) for sheet in sheets):
        return []
    if images:
        # A list of classes may well be longer than a few images.
        sheets = [s for s in sheets if s.has_splits or not (s.is_list and s.table.width == 1)]
    tables = _candidates(inventory, sheets)
    if videos:
        index = FileIndex(videos)
        # Lists for each class, or of codes, are put together as they are for images.
        if any(s.is_guess and s.has_splits and file_columns(s.table, index) for s in sheets):
            return []
        tables = _with_whole_paths(tables, index)
        is_named = any(t.preset or file_columns(t.sheet.table, index) for t in tables)
        is_named = is_named or any(suffix_of(t.sheet.name) == ".eaf" for t in tables)
        # A table of the people, say, or notes without labels or ids, beside folders of videos.
        telling = (t.sheet.table for t in tables if t.fields - {"path"})
        if not is_named and all(table.height < len(videos) for table in telling):
            return []
    if images:
        tables = [t for t in tables if t.fields and t.sheet.table.height > len(images)]
    if tables or not images:
        _refuse_broken(inventory, failures, has_tables=bool(tables))
    return tables


def _candidates(inventory: Inventory, sheets: Sequence[Sheet]) -> list[AnnotationTable]:
    """Recognise the dataset's own tables. Beside those, one from outside only adds columns."""
    sheets = [sheet for sheet in sheets if not sheet.is_guess]
    sheets = [sheet for sheet in sheets if not _only_divides(inventory, sheet, sheets)]
    added = inventory.outside.keys() - inventory.given_splits.keys()
    return [_recognise(inventory, s) for s in [s for s in sheets if s.name not in added] or sheets]


def _only_divides(inventory: Inventory, sheet: Sheet, others: Sequence[Sheet]) -> bool:
    """Tell whether a sheet is a bare list of the ids in a wider table, which holds the samples."""
    if inventory.as_typed or sheet.table.width > 1 or sheet.name not in inventory.split_lists:
        return False
    entries = inventory.split_lists[sheet.name]["entry"]
    wider = (other.table for other in others if other.table.width > 1 and not other.has_splits)
    return any(entries.is_in(c.implode()).all() for t in wider for c in t.select(pl.col(pl.String)))


def _recognise(inventory: Inventory, sheet: Sheet) -> AnnotationTable:
    presets = presets_of(TablePreset, inventory.settings.preset)
    preset = next((preset for preset in presets if _fits(preset, sheet.table)), None)
    has_file_as_header = any(re.search(_MEDIA_FILE, name) for name in sheet.table.columns)
    if (preset and preset.first_cell) or (has_file_as_header and not sheet.is_list):
        sheet = without_header(inventory, sheet)
    given = dict(inventory.settings.columns)
    if preset:
        taken = set(map(plain_header, given.values()))
        given = {f: h for f, h in preset.columns.items() if plain_header(h) not in taken} | given
    headers = choose_headers(sheet.table, given)
    free = (c for c in sheet.table if c.dtype == pl.String and c.name not in headers.values())
    files = (c.name for c in free if c.count() and c.head(20).str.contains(_MEDIA_FILE).all())
    if "path" not in headers and preset is None and (header := next(files, None)):
        headers["path"] = header
    return AnnotationTable(sheet, preset, headers)


def _fits(preset: TablePreset, table: pl.DataFrame) -> bool:
    if preset.first_cell:
        if table.width != len(preset.columns) or not re.match(preset.first_cell, table.columns[0]):
            return False
        return bool(table.to_series().cast(pl.String).str.contains(preset.first_cell).all())
    headers, wanted = ([*map(plain_header, each)] for each in (table.columns, preset.headers))
    return headers[: len(wanted)] == wanted if preset.headers_lead else {*wanted} <= {*headers}


def _read_tables(inventory: Inventory, tables: Sequence[AnnotationTable]) -> Reading:
    """Read the tables that describe the samples, keeping row order and values as typed."""
    chosen = _choose(inventory, tables)
    preset = chosen[0].preset
    frames = []
    for table in chosen:
        sheet = table.sheet
        rows = to_fields(sheet.table, table.headers, file=inventory.where(sheet.name))
        # One table called `test.csv` is not yet a division into splits.
        is_named = sheet.split and "split" not in rows and len(chosen) > 1
        if sheet.name in inventory.declared.files and sheet.name not in inventory.given_splits:
            rows = inventory.declared.assign_table(sheet.name, rows)
        elif is_named or sheet.name in inventory.given_splits:
            rows = rows.with_columns(split=pl.lit(sheet.split))
        frames.append(derive(rows, preset))
        inventory.take_table(sheet.name, sheet.table.columns)
    samples = stacked(frames)
    names: tuple[str, ...] = ()
    if preset and preset.lists_classes_in_order and "label" not in inventory.settings.columns:
        names = tuple(samples["label"].drop_nulls().unique(maintain_order=True))
    return Reading(samples, preset=preset, classes=LabelMap(names=names), has_media=False)


def _choose(inventory: Inventory, tables: Sequence[AnnotationTable]) -> list[AnnotationTable]:
    """Choose the tables that belong together, and list the others as not read."""
    by_name = {table.sheet.name: table for table in tables}
    named = [name for name in by_name if name in {*inventory.given_splits, *inventory.given_tables}]
    named += [name for name in by_name if name in inventory.declared.files and name not in named]
    if not named:
        best = max(map(_worth, tables))
        names = [name for name, table in by_name.items() if _worth(table)[0] == best[0]]
        splits = {name: {split} for name in names if (split := by_name[name].sheet.split)}
        schemes = complete_schemes(splits)
        if folds := _as_folds(inventory, [[by_name[n] for n in scheme] for scheme in schemes]):
            others = sorted({name for scheme in schemes for name in scheme} - folds.keys())
            inventory.skip(others, "lists the other folds", harmless=True)
            by_name = {name: t for name, t in by_name.items() if name not in others} | folds
        named = list(folds) or _one_scheme(inventory, schemes)
        named = named or _one_family(inventory, [t for t in tables if _worth(t) == best])
    chosen = [by_name[name] for name in named]
    reason = f"another table than {listed(named, most=3)}; --table can choose it"
    for name, table in by_name.items():
        if name not in named:
            inventory.skip([name], reason, harmless=_repeats(table, chosen))
    return chosen


def _as_folds(
    inventory: Inventory, schemes: Sequence[Sequence[AnnotationTable]]
) -> dict[str, AnnotationTable]:
    """Return the held-out table of each round as a fold, if the tables are a cross-validation."""
    tables = [table for scheme in schemes for table in scheme]
    keys = {t.sheet.name: t.headers.get("path") or t.headers.get("sample_id") for t in tables}
    # Held-out tables without the labels of the others cannot stand for them.
    are_alike = len({frozenset(table.fields) for table in tables}) == 1
    if inventory.as_typed or not (are_alike and all(keys.values())):
        return {}

    def rows(sheet: Sheet) -> pl.DataFrame:
        return sheet.table.select(path=keys[sheet.name], split=pl.lit(sheet.split)).cast(pl.String)

    folds = as_folds([pl.concat(rows(table.sheet) for table in scheme) for scheme in schemes])
    return {
        table.sheet.name: replace(table, sheet=replace(table.sheet, split=names[table.sheet.split]))
        for scheme, names in zip(schemes, folds or (), strict=False)
        for table in scheme
        if table.sheet.split in names
    }


def _repeats(table: AnnotationTable, chosen: Sequence[AnnotationTable]) -> bool:
    """Whether every row says what a row of the chosen tables says, as in a subset or their sum."""
    headers = [header for field, header in table.headers.items() if field in _TELLING_FIELDS]
    alike = [
        other.sheet.table
        for other in chosen
        if table.sheet.split in (None, other.sheet.split)
        and {*headers} <= {*other.sheet.table.columns}
    ]
    if not (headers and alike) or any(table.sheet.table[h].dtype.is_nested() for h in headers):
        return False
    rows, *known = (t.select(headers).cast(pl.String) for t in (table.sheet.table, *alike))
    return rows.join(pl.concat(known), on=headers, how="anti", nulls_equal=True).is_empty()


def _worth(table: AnnotationTable) -> tuple[bool, int]:
    return table.preset is not None, len(table.fields)


def _one_scheme(inventory: Inventory, schemes: list[list[str]]) -> list[str]:
    if len(schemes) > 1:
        # Tables alone may be of several datasets. Beside videos, they divide those.
        if inventory.as_typed or not inventory.others(is_video):
            raise _ambiguous(inventory, [scheme[0] for scheme in schemes])
        inventory.notes.append(which_scheme(len(schemes), schemes[0]))
    return schemes[0] if schemes else []


def _one_family(inventory: Inventory, tables: Sequence[AnnotationTable]) -> list[str]:
    """Choose the tables with the same headers, except those contained in a larger one."""
    families = grouped((frozenset(map(plain_header, t.sheet.table.columns)), t) for t in tables)
    if len(families) > 1 and not all(table.sheet.split for table in tables):
        raise _ambiguous(inventory, [family[0].sheet.name for family in families.values()])
    largest = max(tables, key=lambda table: table.sheet.table.height)
    return [t.sheet.name for t in tables if t is largest or not _is_within(t, largest)]


def _is_within(table: AnnotationTable, larger: AnnotationTable) -> bool:
    keys = [table.headers[field] for field in ("sample_id", "path") if field in table.headers]
    keys = [key for key in keys if key in larger.sheet.table]
    if not keys or table.sheet.split != larger.sheet.split:
        return False
    ids, known = (t.sheet.table.select(keys).cast(pl.String) for t in (table, larger))
    return all(ids[key].is_in(known[key].implode()).all() for key in keys)


def _ambiguous(inventory: Inventory, names: list[str]) -> InputError:
    return InputError(
        f"Several tables could describe its samples: {listed(names)}.",
        remedy="Give the path of one table, or choose with `datakit ingest --table`.",
        file=inventory.store.path,
    )


def _with_whole_paths(tables: Sequence[AnnotationTable], index: FileIndex) -> list[AnnotationTable]:
    """Put the folder before each file name, where each folder has its own table."""
    are_apart = len({folder_of(table.sheet.name) for table in tables}) > 1
    placed = [_in_own_folder(table, index) for table in tables if are_apart]
    if sum(map(bool, placed)) < 2:
        return list(tables)
    return [new or old for new, old in zip(placed, tables, strict=True)]


def _in_own_folder(table: AnnotationTable, index: FileIndex) -> AnnotationTable | None:
    sheet, near = table.sheet, folder_of(table.sheet.name)
    if table.preset or not near or not (columns := file_columns(sheet.table, index)):
        return None
    cells = sheet.table[columns[0]].cast(pl.String)
    found = index.find([Mention(cell or "") for cell in cells], near=near)
    paths = pl.Series([files[0] if len(files) == 1 else None for files in found], dtype=pl.String)
    paths = paths.set(~paths.str.starts_with(f"{near}/"), None)
    if 2 * paths.count() <= len(paths):
        return None
    header = table.headers.get("path", "path")
    rows = sheet.table.with_columns(paths.fill_null(f"{near}/" + cells).alias(header))
    return AnnotationTable(replace(sheet, table=rows), None, table.headers | {"path": header})


def _with_videos(inventory: Inventory, reading: Reading, videos: list[str]) -> Reading:
    """Fill `path` in the rows whose video, or the keypoint file for it, is among `videos`."""
    preset = reading.preset if isinstance(reading.preset, TablePreset) else None
    companions = find_companions(inventory, videos) | _other_forms(videos, preset)
    index = FileIndex([name for name in videos if name not in companions])
    names = _video_names(reading.samples, preset, index) if videos else None
    if names is None:
        return reading
    samples = reading.samples.with_columns(path=names)
    # A lone `train.csv` is no division into splits, and still means the files of `train/`.
    lone = split_in_path(inventory.tables[0]) if len(inventory.tables) == 1 else None
    splits = samples["split"] if "split" in samples else [lone] * samples.height
    mentions = [Mention(name or "", split) for name, split in zip(names, splits, strict=True)]
    found = named_files(inventory, index, mentions, table=inventory.tables[0], list_missing=False)
    paths = pl.Series("path", found, pl.String)
    if not paths.count():
        return reading
    if 2 * paths.count() > len(paths):
        missing = names.filter(paths.is_null()).drop_nulls()
        inventory.skip(missing, "missing, although a table names it", damaged=True)
        samples = inventory.keep_rows(samples, paths.is_not_null())
        samples = samples.with_columns(paths.drop_nulls())
    else:
        inventory.notes.append(
            f"The video is here for {paths.count():,} of {counted(len(paths), 'row')}."
            " The others are kept as annotations."
        )
        samples = samples.with_columns(paths)
    if preset is None and not (inventory.given_tables or inventory.has_segments):
        unlisted = _unlisted_splits(inventory, samples, [n for n in videos if n not in companions])
        samples = stacked([samples, unlisted])
    samples = _with_folder_fields(inventory, samples)
    if inventory.declared.files.keys().isdisjoint(inventory.tables):
        samples = inventory.declared.assign(samples, but=inventory.given_splits)
    samples = attach_companions(inventory, with_given_splits(inventory, samples), companions)
    return replace(reading, samples=samples, has_media=True)


def _other_forms(videos: list[str], preset: TablePreset | None) -> dict[str, str]:
    if preset is None or preset.video_folder is None:
        return {}
    stems = {name: stem_of(name) for name in videos}
    chosen = {stem: name for name, stem in stems.items() if preset.video_folder in name.split("/")}
    return {name: chosen[stem] for name, stem in stems.items() if chosen.get(stem, name) != name}


def _video_names(
    samples: pl.DataFrame, preset: TablePreset | None, index: FileIndex
) -> pl.Series | None:
    if preset and preset.video is not None:
        return samples.select(path=preset.video).to_series()
    columns = file_columns(samples.drop("label", "split", "signer_id", strict=False), index)
    return samples[columns[0]].cast(pl.String) if columns else None


def _unlisted_splits(
    inventory: Inventory, samples: pl.DataFrame, videos: list[str]
) -> pl.DataFrame:
    """Find the videos of split folders that no table covers, as in a competition's `test/`."""
    folders = folder_fields(inventory, videos).drop_nulls("split")
    is_listed = pl.col("path").is_in(samples["path"].implode())
    unlisted = folders.filter(is_listed.any(), ~is_listed.any().over("split"))
    return unlisted.select("path", *{"split"} & {*samples.columns})


def _with_folder_fields(inventory: Inventory, samples: pl.DataFrame) -> pl.DataFrame:
    """Take labels and splits from the videos' folders, where the table has none at all."""
    wanted = [] if has_label(samples).any() else ["label"]
    wanted += [] if "split" in samples else ["split"]
    folders = folder_fields(inventory, samples["path"].drop_nulls().unique().sort().to_list())
    samples = with_folder_classes(samples, folders)
    return samples.drop(wanted, strict=False).join(
        folders.select("path", *wanted), on="path", how="left", maintain_order="left"
    )


def _refuse_broken(
    inventory: Inventory, failures: dict[str, InputError], *, has_tables: bool
) -> None:
    """Raise for a table that cannot be read, unless it is stray JSON or text beside others."""
    for name, error in failures.items():
        if suffix_of(name) not in (".json", ".txt") or not has_tables:
            raise error
        inventory.skip([name], f"not a readable table: {error.cause}")


LAYOUT = Layout(name="annotation table", samples=_read_samples)
