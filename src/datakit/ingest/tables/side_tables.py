"""Read the tables and lists that describe a dataset's files, or its folders of files."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from datakit.errors import InputError
from datakit.ingest.hints import group_named_by
from datakit.ingest.inventory import Inventory
from datakit.ingest.paths.matching import FileIndex, Mention, file_columns, named_files
from datakit.ingest.paths.names import (
    folder_of,
    grouped,
    name_of,
    split_in_path,
    stem_of,
    suffix_of,
    without_suffix,
)
from datakit.ingest.tables.fields import (
    BOX,
    MEASURED,
    choose_headers,
    is_export,
    may_be_split,
    to_fields,
)
from datakit.ingest.tables.groups import with_a_row_for_each_file
from datakit.ingest.tables.lists import has_split_keys
from datakit.ingest.tables.sheets import Sheet, open_sheets, without_header
from datakit.manifest.schema import FIXED_COLUMNS
from datakit.media.kinds import is_image
from datakit.runtime.text import listed
from datakit.tables.columns import find_column
from datakit.tables.headers import plain_header
from datakit.tables.reading import read_json, read_table, read_text

_MASK = "\0mask"
_FILES_TRIED = 20
_BOX_IN_TEXT = re.compile(r"(?<![\w.])(\d+(\.\d+)?[\t ,]+){3}\d")


@dataclass(frozen=True)
class SideTable:
    """Rows whose `path` is one of the dataset's files. `companions` is what other columns name.

    The `absent` rows name a file that is not among them, or none.
    """

    name: str
    rows: pl.DataFrame
    companions: Mapping[str, str]
    has_split_column: bool
    absent: pl.DataFrame


def find_side_tables(
    inventory: Inventory, files: Sequence[str], masks: Mapping[str, str], *, labelled: bool
) -> list[SideTable]:
    """Read the tables that name the files. `labelled` says whether these have labels already."""
    sheets, failures = open_sheets(inventory)
    sheets = with_a_row_for_each_file(inventory, sheets, [n for n in files if n not in masks])
    sheets += _sidecar_sheets(inventory, files)
    tables, index = [], FileIndex(files, masks=masks)
    for sheet in sheets:
        try:
            if table := _read(inventory, sheet, index, labelled):
                tables.append(table)
        except InputError as error:
            if not sheet.is_guess:
                raise
            inventory.skip([sheet.name], f"not a list of the files: {error.cause}")
    for name, failure in failures.items():
        # A broken table that may hold labels, people or parts must not pass for a stray file.
        data = inventory.store.read(name)
        signs = (_mentions_a_file(data, files), not labelled or _lists_parts(data, files))
        if all(signs) if suffix_of(name) in (".json", ".txt") else any(signs):
            raise failure
        inventory.skip([name], f"not a readable table: {failure.cause}")
    for name in inventory.waiting(inventory.given_tables.__contains__):
        raise InputError(
            "No column of this table names the dataset's images.",
            remedy="Name the files' column with --column path=HEADER.",
            file=inventory.where(name),
        )
    # A table from outside may still be joined on another column.
    unused = {sheet.name for sheet in sheets if not sheet.is_guess} - inventory.outside.keys()
    inventory.skip(inventory.others(unused.__contains__), "names none of the images")
    return tables


def _read(inventory: Inventory, sheet: Sheet, index: FileIndex, labelled: bool) -> SideTable | None:
    given = inventory.settings.columns
    named = file_columns(sheet.table, index)
    header = find_column(sheet.table, given["path"]) if "path" in given else None
    if header is None and (not named or _is_coincidence(inventory, sheet, named[0], index)):
        return None
    if header is None and not sheet.is_list and _is_file_name(named[0], sheet, index):
        sheet = without_header(inventory, sheet)
        named = file_columns(sheet.table, index)
    header = header or min(named, key=lambda name: _names_masks(sheet.table[name], index))
    table = _without_pairs(inventory, sheet, header, named)
    table = table.drop(MEASURED, strict=False) if is_export(table) else table
    headers = choose_headers(table, {**given, "path": header}, without=MEASURED)
    if headers.get("label") in named and _are_pictures(table[headers["label"]]):
        # As in the Medical Segmentation Decathlon, where a label is a mask's path.
        named = [_MASK if name == headers["label"] else name for name in named]
        table = table.rename({headers.pop("label"): _MASK})
    elif not (
        labelled or {"label", "labels"} & {*headers} or _is_remark(inventory, sheet, header, index)
    ):
        table, headers = _with_unnamed_labels(inventory, sheet.name, table, headers)
    rows = to_fields(table, headers, file=inventory.where(sheet.name))
    if "split" not in rows or sheet.name in inventory.given_splits:
        rows = rows.with_columns(split=pl.lit(sheet.split, pl.String))
    if plain_header(header) in ("id", "imageid") and not rows["path"].str.contains(r"[./]").any():
        rows = rows.with_columns(id=pl.col("path"))
    pathless, rows = rows.filter(pl.col("path").is_null()), rows.drop_nulls("path")
    skipped = inventory.skipped_rows.setdefault(sheet.name, [])
    skipped += [f"a row without its {header!r}"] * pathless.height
    paths = named_files(inventory, index, _mentions(sheet, rows, index), table=sheet.name)
    if not any(paths):
        raise InputError(
            f"None of the files in its column {header!r}, such as {rows['path'][0]!r}, is here.",
            remedy="Name the files' column with --column path=HEADER, or choose other tables"
            " with --table.",
            file=inventory.where(sheet.name),
        )
    found = pl.Series(paths, dtype=pl.String)
    absent = pl.concat([rows.filter(found.is_null()), pathless])
    rows = rows.with_columns(path=found).drop_nulls("path")
    inventory.take_table(sheet.name, table.columns)
    _note_unknown_shapes(inventory, sheet.name, table)
    if headers.keys() <= {"path", "split"} and "signer_id" not in given:
        _note_unused(inventory, sheet.name, table.drop(*headers.values(), *named, strict=False))
    others = [name for name in named if name in rows and name not in FIXED_COLUMNS]
    companions = _companions(rows, others, index, sheet)
    if "companions" in rows:
        companions |= dict(
            rows.select("companions", "path").explode("companions").drop_nulls().rows()
        )
    rows, absent = (each.drop("companions", _MASK, strict=False) for each in (rows, absent))
    return SideTable(sheet.name, rows, companions, "split" in headers, absent)


def _without_pairs(
    inventory: Inventory, sheet: Sheet, header: str, named: Sequence[str]
) -> pl.DataFrame:
    """List the files of a table of pairs. Its other cells are true of a pair, and of no file."""
    table = sheet.table
    if len(named) < 2 or header not in named:
        return table
    files = table.select(pl.col(header, *(n for n in named if n != header)).cast(pl.String))
    first, second = files.get_columns()[:2]
    # Each side recurs with other partners, unlike a file with its original or its masks.
    has_partners = 4 * files[:, :2].n_unique() > 5 * max(first.n_unique(), second.n_unique())
    if not (has_partners and second.is_in(first.implode()).any()):
        return table
    inventory.notes.append(
        f"{sheet.name} lists pairs of files, so only its files and parts are read."
    )
    splits = table.select(filter(None, [sheet.split_header]))
    listed = (column.alias(header).to_frame().with_columns(splits) for column in files)
    return pl.concat(listed).unique(maintain_order=True)


def _is_remark(inventory: Inventory, sheet: Sheet, header: str, index: FileIndex) -> bool:
    """Tell whether a table leaves out most files of its folders, as a list of corrections does."""
    if sheet.has_splits or sheet.name in inventory.chosen:
        return False
    cells = sheet.table[header].cast(pl.String).drop_nulls().unique(maintain_order=True)
    some = cells.gather_every(1 + len(cells) // _FILES_TRIED)
    return 2 * len(cells) < index.count_beside(some, near=folder_of(sheet.name))


def _names_masks(column: pl.Series, index: FileIndex) -> bool:
    cells = column.drop_nulls().cast(pl.String).head(1)
    is_named = "mask" in column.name.lower() or plain_header(column.name) == "label"
    return is_named or any(map(index.is_mask, cells))


def _are_pictures(column: pl.Series) -> bool:
    return column.dtype == pl.String and all(map(is_image, column.drop_nulls().head(100)))


def _note_unknown_shapes(inventory: Inventory, name: str, table: pl.DataFrame) -> None:
    lists = {header: d.inner for header, d in table.schema.items() if isinstance(d, pl.List)}
    if not is_export(table) and (found := [repr(h) for h, d in lists.items() if d == pl.Struct]):
        inventory.notes.append(
            f"In {name}, {listed(found)} may hold annotations in a format that is not known. They"
            " are kept as a column, and give no labels or boxes."
        )


def _note_unused(inventory: Inventory, name: str, table: pl.DataFrame) -> None:
    """Point out the columns that may hold labels or people under unknown headers."""
    plain_columns = (c for c in table if not c.dtype.is_nested() and not group_named_by(c.name))
    plain_columns = (c for c in plain_columns if not may_be_split(c.name))
    if repeating := [repr(c.name) for c in plain_columns if 1 < c.n_unique() <= len(c) / 2]:
        inventory.notes.append(
            f"{name} gives neither labels nor people. If they are in {listed(repeating)}, add"
            " --column label=HEADER or --column signer_id=HEADER"
        )


def _is_coincidence(inventory: Inventory, sheet: Sheet, header: str, index: FileIndex) -> bool:
    """Tell whether a column names files by chance, as classes 0 to 9 name 0.jpg to 9.jpg."""
    cells = sheet.table[header].cast(pl.String).drop_nulls().unique()
    if sheet.split or sheet.name in inventory.chosen or cells.str.contains(r"[./\\]").any():
        return False
    named = index.count_named(cells)
    is_doubtful = cells.str.contains(r"^\d+$").all() or 2 * named < len(cells)
    return is_doubtful and 5 * sheet.table.height < len(index)


def _is_file_name(header: str, sheet: Sheet, index: FileIndex) -> bool:
    """Tell whether the first line is a row. Its file may be missing, as any row's may."""
    first = sheet.table[header].cast(pl.String).drop_nulls()[0]
    suffix = first.rpartition(".")[2].lower()
    return bool(index.count_named([header])) or header.lower().endswith(f".{suffix}")


def _mentions(sheet: Sheet, rows: pl.DataFrame, index: FileIndex) -> list[Mention]:
    nearest = split_in_path(folder_of(sheet.name))
    text = rows.select(pl.col(pl.String).exclude("path", "split"))
    # A path may be spread over columns: the person's folder, the class's folder, the file.
    folders = [column for column in text if index.are_folders(column.head(100).drop_nulls())]
    return [
        Mention(path, split or nearest, tuple(filter(None, cells)))
        for path, split, *cells in zip(rows["path"], rows["split"], *folders, strict=True)
    ]


def _companions(
    rows: pl.DataFrame, columns: Sequence[str], index: FileIndex, sheet: Sheet
) -> dict[str, str]:
    """Find the files that are named beside a sample, as masks are, and never as a sample."""
    samples, pairs = set(rows["path"]), {}
    for column in columns:
        cells = rows.select("path", pl.col(column).cast(pl.String)).drop_nulls()
        found = index.find([Mention(text) for text in cells[column]], near=folder_of(sheet.name))
        for sample, files in zip(cells["path"], found, strict=True):
            if len(files) == 1 and files[0] not in samples:
                pairs[files[0]] = sample
    return pairs


def _with_unnamed_labels(
    inventory: Inventory, name: str, table: pl.DataFrame, headers: dict[str, str]
) -> tuple[pl.DataFrame, dict[str, str]]:
    """Take labels from the only other column, or from one of 1 and 0 (or -1) for each class."""
    others = [c for c in table if c.name not in headers.values() and not c.dtype.is_nested()]
    if set(BOX) & headers.keys() or any(group_named_by(c.name) for c in others):
        return table, headers
    if (
        len(others) == 1
        and others[0].n_unique() < table.height
        and not may_be_split(others[0].name)
    ):
        inventory.notes.append(f"The labels are taken from {others[0].name!r} in {name}.")
        return table, {**headers, "label": others[0].name}
    flags = {c.name: c.cast(pl.String).str.strip_chars().cast(float, strict=False) for c in others}
    if (
        len(flags) < 2
        or any(map(may_be_split, flags))
        or not all(flag.is_in([-1.0, 0.0, 1.0]).fill_null(False).all() for flag in flags.values())
    ):
        return table, headers
    present = (pl.when(flag == 1).then(pl.lit(label.strip())) for label, flag in flags.items())
    table = table.drop(flags).with_columns(labels=pl.concat_list(present).list.drop_nulls())
    return table, {**headers, "labels": "labels"}


def _lists_parts(data: bytes, files: Sequence[str]) -> bool:
    """Tell a broken list of each part's files from settings, which have keys like `train` too."""
    some = files[:: 1 + len(files) // _FILES_TRIED]
    return has_split_keys(data) and any(name_of(name).encode() in data for name in some)


def _mentions_a_file(data: bytes, files: Sequence[str]) -> bool:
    data = data.lower()
    suffixes = {suffix_of(name) for name in files} - {""}
    return any(suffix.encode() in data for suffix in suffixes)


def _sidecar_sheets(inventory: Inventory, files: Sequence[str]) -> list[Sheet]:
    """Make one table of the `1.json` and `1.txt` of each `1.jpg`, named after the first."""
    names = inventory.waiting_with(".json", ".txt")
    owners = _owners(names, files) if names else {}
    records: dict[str, dict[str, Any]] = {}
    taken, nested, broken = [], set(), {}
    for name in names:
        if not (path := owners.get(without_suffix(name))) or name in inventory.chosen:
            continue
        # An image whose record gives nothing still has a row, and so stays a sample.
        row = records.setdefault(path, {"path": path})
        try:
            record = _record(inventory, name)
        except InputError as error:
            broken[name] = error.cause.removesuffix(".")
            continue
        if record:
            nested |= {key for key, value in record.items() if isinstance(value, dict)}
            flat = {k: v for k, v in record.items() if not isinstance(v, dict)}
            row |= {"table_path" if key == "path" else key: value for key, value in flat.items()}
            taken.append(name)
    for name, cause in broken.items():
        inventory.skip([name], f"a sample's record, which cannot be read: {cause}")
    if not taken:
        return []
    for name in taken[1:]:
        inventory.take_label_file(name)
    if nested:
        inventory.notes.append(f"Of the images' JSON files, not kept: {listed(sorted(nested))}.")
    rows = sorted(records.values(), key=lambda row: len(row) == 1)
    return [Sheet(taken[0], read_table(json.dumps(rows).encode(), name="all.json"))]


def _owners(names: Sequence[str], files: Sequence[str]) -> dict[str, str]:
    """Map names without their suffix to the file beside them, or else to their only namesake."""
    owners = {key: path for path in files for key in (path, without_suffix(path))}
    namesakes = grouped((stem_of(path), path) for path in files)
    taken = set(map(folder_of, files))
    for folder, held in grouped((folder_of(name), name) for name in names).items():
        found = {without_suffix(name): namesakes.get(stem_of(name), []) for name in held}
        # A name may match by chance, but not all in a folder that holds no samples.
        if folder not in taken and len(found) > 1 and all(len(f) == 1 for f in found.values()):
            owners |= {key: path for key, (path,) in found.items()}
    return owners


def _record(inventory: Inventory, name: str) -> dict[str, Any] | None:
    """Read plain values or a caption. Shapes and rows of numbers are left unread."""
    data = inventory.store.read(name)
    if suffix_of(name) == ".txt":
        text = read_text(data, name=name).strip()
        is_prose = sum(map(str.isalpha, text)) > sum(map(str.isdigit, text))
        return {"caption": text} if is_prose and not _BOX_IN_TEXT.search(text) else None
    record = read_json(data, name=name)
    if isinstance(record, dict):
        items = (i for value in record.values() if isinstance(value, list) for i in value)
        return None if any(isinstance(item, dict | list) for item in items) else record
    return None
