"""Open the tables and lists in a dataset."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import polars as pl

from datakit.errors import InputError
from datakit.ingest.inventory import Inventory
from datakit.ingest.objects import OBJECTS
from datakit.ingest.paths.names import (
    BYTES_TRIED,
    LIST_WORDS,
    TEXT_SUFFIXES,
    divides,
    folder_of,
    name_of,
    split_of,
    starts_with_media,
    stem_of,
    suffix_of,
    without_split,
    words,
)
from datakit.ingest.record import is_document
from datakit.ingest.tables.fields import as_splits, choose_headers, is_export, may_be_split
from datakit.ingest.tables.lists import read_document, read_list
from datakit.media.kinds import is_pose_file, is_video, is_visual
from datakit.media.listing import is_archive
from datakit.runtime.spreadsheets import without_apostrophe
from datakit.tables.reading import is_table, read_table

_TEMPLATE = re.compile(r"submission", re.IGNORECASE)
_YAML_OR_MATLAB = (".yaml", ".yml", ".mat")
_FILE_AND_MORE = re.compile(r"\S+\.[A-Za-z]\w{2,3}\s+\S")
_MAX_MATLAB_BYTES = 2**22
_EXPORTED_LISTS = {
    "labels": pl.List(pl.String),
    "companions": pl.List(pl.String),
    "objects": OBJECTS,
}


@dataclass(frozen=True)
class Sheet:
    """A table under its own headers.

    Attributes:
        name: Its file.
        table: Its rows.
        split: The split that its name, or the user, gives it.
        is_list: Whether it was lines of text or a document, and so had no header row.
        is_guess: Whether it is tried on the chance that it lists the files, and may be left out.
    """

    name: str
    table: pl.DataFrame
    split: str | None = None
    is_list: bool = False
    is_guess: bool = False

    @cached_property
    def split_header(self) -> str | None:
        return choose_headers(self.table, {}).get("split") or next(
            (name for name in self.table.columns if divides(name) and may_be_split(name)), None
        )

    @property
    def has_splits(self) -> bool:
        return bool(self.split or self.split_header)


def _is_usual(name: str) -> bool:
    """Tell whether a file is a table, or a text file that is named like `train.txt`."""
    if suffix_of(name) not in TEXT_SUFFIXES:
        return is_table(name)
    rest = {word for word in without_split(stem_of(name)) if not word.isdigit()}
    return rest <= LIST_WORDS and any(not word.isdigit() for word in words(stem_of(name)))


def _may_list_files(inventory: Inventory, name: str) -> bool:
    """Tell whether any other file is named for a split, or starts with the names of media."""
    suffix = suffix_of(name)
    with suppress(InputError, OSError):
        if suffix in _YAML_OR_MATLAB:
            return divides(name) and inventory.store.member(name).size < _MAX_MATLAB_BYTES
        if suffix not in TEXT_SUFFIXES or is_document(name):
            return False
        if divides(name) or _split_of_list(name):
            return True
        with inventory.store.open(name) as file:
            return starts_with_media(file.read(BYTES_TRIED))
    return False


def _split_of_list(name: str) -> str | None:
    """Return the split that a file is named for, or that of its folder in `splits/train/`."""
    folder = folder_of(name)
    is_among_splits = any(divides(part) for part in folder_of(folder).split("/"))
    return split_of(stem_of(name)) or (split_of(name_of(folder)) if is_among_splits else None)


def open_sheets(inventory: Inventory) -> tuple[list[Sheet], dict[str, InputError]]:
    """Open every table that may describe the samples. Also return the errors of the broken."""
    store = inventory.store
    names = inventory.others(lambda name: not is_video(name) and inventory.allows_table(name))
    files = [name for name in store.names if is_visual(name)] if names else []
    media = {*map(stem_of, files), *map(name_of, files)}
    is_given_alone = (
        not store.path.is_dir()
        and not (is_archive(store.path.name) or is_pose_file(store.path.name))
        and len(store.names) - len(inventory.outside) == 1
    )
    sheets: list[Sheet] = []
    failures: dict[str, InputError] = {}
    elan = [name for name in names if suffix_of(name) == ".eaf"]
    for name in (name for name in names if suffix_of(name) != ".eaf"):
        is_text = suffix_of(name) in TEXT_SUFFIXES
        is_chosen = name in inventory.given_tables or name in inventory.outside or is_given_alone
        is_guess = False
        if not is_chosen and not (is_text and name in inventory.given_splits):
            # A file named after one image describes that image, and is no table of them all.
            is_guess = not _is_usual(name)
            if stem_of(name) in media or (is_guess and not _may_list_files(inventory, name)):
                continue
            if _TEMPLATE.search(name_of(name)):
                inventory.skip(
                    [name], "a submission template, whose labels are placeholders", harmless=True
                )
                continue
        try:
            sheet = open_sheet(inventory, name, as_list=is_text and (is_guess or bool(media)))
            sheets.append(replace(sheet, is_guess=is_guess))
        except InputError as error:
            if is_chosen or name in inventory.given_splits:
                raise
            if not is_guess:
                failures[name] = error
            elif not is_text:
                inventory.skip([name], f"not a list of the files: {error.cause}")
    is_asked = inventory.settings.tiers or inventory.settings.prefix
    if elan and (is_asked or all(sheet.is_guess for sheet in sheets)):
        return [_elan_sheet(inventory, elan)], {}
    return sheets, failures


def _elan_sheet(inventory: Inventory, names: list[str]) -> Sheet:
    from datakit.ingest.tables.elan import read_elan

    table = read_elan(inventory, names)
    for name in names[1:]:
        inventory.take_table(name)
    return Sheet(names[0], table)


def open_sheet(inventory: Inventory, name: str, *, as_list: bool = False) -> Sheet:
    """Open one table, and remember what it says of splits in `inventory.split_lists`."""
    data, where = inventory.store.read(name), inventory.where(name)
    split = inventory.given_splits.get(name) or _split_of_list(name)
    table = read_list(inventory, name) if as_list else read_document(inventory, name, data)
    is_list = table is not None
    if table is None:
        if suffix_of(name) in _YAML_OR_MATLAB:
            remedy = "List the files of each part under `train`, `val` and `test`."
            raise InputError("It holds no lists of files.", remedy=remedy, file=where)
        table = _flattened(_read_rows(inventory, name, data, header=True))
        is_one_column = table.width == 1 and suffix_of(name) in (".csv", ".tsv")
        if is_one_column and _FILE_AND_MORE.match(table.columns[0]):
            # Its cells are parted by spaces.
            table, is_list = read_list(inventory, name), True
    sheet = Sheet(name, _as_exported(table), split, is_list)
    if sheet.has_splits:
        is_bare = not is_list and table.width == 1 and suffix_of(name) in TEXT_SUFFIXES
        _remember_splits(
            inventory, replace(sheet, table=read_list(inventory, name)) if is_bare else sheet
        )
    return sheet


def _remember_splits(inventory: Inventory, sheet: Sheet) -> None:
    table, header = sheet.table, sheet.split_header
    entries = next((c for c in table if c.name != header and c.dtype == pl.String), None)
    if entries is not None and not (header and table[header].dtype.is_nested()):
        splits = as_splits(table[header]) if header else pl.lit(sheet.split)
        inventory.split_lists[sheet.name] = entries.to_frame("entry").with_columns(split=splits)


def without_header(inventory: Inventory, sheet: Sheet) -> Sheet:
    """Read a table again, with its first line as a row."""
    data = inventory.store.read(sheet.name)
    return replace(sheet, table=_read_rows(inventory, sheet.name, data, header=False))


def _read_rows(inventory: Inventory, name: str, data: bytes, *, header: bool) -> pl.DataFrame:
    skipped = inventory.skipped_rows[name] = []
    where, strip = inventory.where(name), not inventory.as_typed
    return read_table(data, name=where, header=header, strip=strip, skipped=skipped)


def _flattened(table: pl.DataFrame) -> pl.DataFrame:
    """Make one row for each sample, where JSON nests samples under their class."""
    nested = [
        name
        for name, dtype in table.schema.items()
        if isinstance(dtype, pl.List) and isinstance(dtype.inner, pl.Struct)
    ]
    holds_samples = {"instances", "samples", "images", "videos", "items", "data", "files"}
    if len(nested) == 1 and (nested[0].lower() in holds_samples or table.width == 1):
        rows = table.filter(pl.col(nested[0]).list.len() > 0).explode(nested)
        return rows.drop(rows[nested[0]].struct.fields, strict=False).unnest(nested)
    return table


def _as_exported(table: pl.DataFrame) -> pl.DataFrame:
    """Undo what datakit's CSV adds: apostrophes against formulas, and lists written as JSON."""
    if not is_export(table):
        return table
    table = table.with_columns(without_apostrophe(pl.col(pl.String)))
    for name, dtype in _EXPORTED_LISTS.items():
        if table.schema.get(name) == pl.String:
            with suppress(pl.exceptions.PolarsError):
                table = table.with_columns(pl.col(name).str.json_decode(dtype))
    return table
